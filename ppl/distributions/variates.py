"""Staged samplers that several distributions share."""

from __future__ import annotations

import math
from collections.abc import Callable

from ppl import jit
from ppl.distributions.forms import Drawn

# Every rejection sampler here accepts at least a third of its proposals, so that running out
# has a probability below 1e-80 unless an argument is invalid. The result is then NaN.
_PROPOSALS = 500


def clamp(value: jit.Value, lower: jit.Operand, upper: jit.Operand) -> jit.Value:
    """`value` brought within the bounds. NaN stays NaN."""
    return jit.select(value < lower, lower, jit.select(value > upper, upper, value))


def from_log(log: jit.Value) -> Drawn:
    return Drawn(jit.exp(log), log)


def open_uniform() -> jit.Value:
    """A uniform draw that is neither 0 nor 1."""
    return jit.maximum(jit.random.uniform(), 2.0**-54)


@jit.routine(inline=True)
def split_gamma(shape: jit.Value) -> tuple[jit.Value, jit.Value]:
    """(g, e) such that g·exp(e) is Gamma(shape, 1), where neither underflows.

    Below 1 it uses Gamma(a) = Gamma(a + 1)·U^(1/a) (Stuart 1962). Otherwise e is 0.
    """
    body = jit.random.gamma(jit.select(shape < 1, shape + 1, shape))
    exponent = jit.Variable(0.0)
    with jit.when(shape < 1):
        exponent.value = jit.select(shape > 0, -jit.random.exponential() / shape, math.nan)
    return body, exponent.value


def gamma(shape: jit.Value, rate: jit.Operand = 1.0) -> Drawn:
    body, exponent = split_gamma(shape)
    ordinary = body / rate
    value = jit.Variable(ordinary)
    with jit.when(exponent != 0.0):
        value.value = ordinary * jit.exp(exponent)
    return Drawn(value.value, jit.log(ordinary) + exponent)


def log_of(drawn: Drawn) -> jit.Value:
    return jit.log(drawn.value) if drawn.log is None else drawn.log


def log1m_of(drawn: Drawn) -> jit.Value:
    return jit.log1p(-drawn.value) if drawn.log1m is None else drawn.log1m


def reciprocal(drawn: Drawn) -> Drawn:
    return Drawn(1 / drawn.value, -log_of(drawn))


def beta(a: jit.Value, b: jit.Value) -> Drawn:
    """The share of one gamma draw in the sum of two."""
    (first, first_exponent), (second, second_exponent) = split_gamma(a), split_gamma(b)
    lead = first_exponent - second_exponent
    first_exponent, second_exponent = jit.minimum(lead, 0.0), jit.minimum(-lead, 0.0)
    part, other = jit.Variable(first), jit.Variable(second)
    with jit.when(~(lead == 0.0)):
        shrink = jit.exp(-abs(lead))
        part.value = first * jit.select(lead > 0, 1.0, shrink)
        other.value = second * jit.select(lead > 0, shrink, 1.0)
    total = part.value + other.value
    return Drawn(
        part.value / total,
        jit.log(first / total) + first_exponent,
        jit.log(second / total) + second_exponent,
    )


def logistic() -> jit.Value:
    u = open_uniform()
    return jit.log(u / (1 - u))


def student(df: jit.Value, numerator: jit.Value) -> jit.Value:
    """`numerator` over the root of a mean of `df` squared normals."""
    return numerator / jit.sqrt(gamma(df / 2, df / 2).value)


def try_then(
    tries: jit.Operand,
    plain: Callable[[], Drawn],
    lower: jit.Value,
    upper: jit.Value,
    exact: Callable[[], Drawn],
) -> Drawn:
    """The first of a few `plain` draws that lies within the bounds, or else an `exact` one."""
    value, log, log1m = (jit.Variable(math.nan) for _ in Drawn._fields)
    inside = jit.Variable(False)

    def keep(drawn: Drawn) -> None:
        value.value = drawn.value
        if first.log is not None:
            log.value = log_of(drawn)
        if first.log1m is not None:
            log1m.value = log1m_of(drawn)

    with jit.loop(tries):
        first = plain()
        inside.value = (lower <= first.value) & (first.value <= upper)
        keep(first)
        jit.break_if(inside.value)
    with jit.when(~inside.value):
        keep(exact())
    return Drawn(
        value.value,
        None if first.log is None else log.value,
        None if first.log1m is None else log1m.value,
    )


def _reject(propose: Callable[[], tuple[jit.Value, jit.Value]]) -> jit.Value:
    """The first proposal that is accepted."""
    result = jit.Variable(math.nan)
    with jit.loop(_PROPOSALS):
        proposal, accepted = propose()
        result.value = jit.select(accepted, proposal, math.nan)
        jit.break_if(accepted)
    return result.value


@jit.routine
def normal_between(mean: jit.Value, sd: jit.Value, lower: jit.Value, upper: jit.Value) -> jit.Value:
    """A normal draw within bounds, by the three proposals of Robert (1995, Stat. Comput. 5).

    The interval is mirrored if need be, so that its `far` end lies above the mean.
    """
    mirrored = mean - lower > upper - mean
    unit = jit.select(mirrored, -sd, sd)
    start = jit.select(mirrored, upper, lower)
    near, far = (start - mean) / unit, (jit.select(mirrored, lower, upper) - mean) / unit
    width, peak = (upper - lower) / sd, jit.maximum(near, 0.0)

    def uniform() -> tuple[jit.Value, jit.Value]:
        step = width * jit.random.uniform()
        drop = (near - peak + step) * (near + peak + step) / 2
        return start + unit * step, jit.random.exponential() >= drop

    def plain() -> tuple[jit.Value, jit.Value]:
        z = jit.random.normal()
        return mean + unit * z, (near <= z) & (z <= far)

    def exponential() -> tuple[jit.Value, jit.Value]:
        rate = (near + jit.sqrt(near * near + 4)) / 2
        step = jit.random.exponential() / rate
        miss = step - 1 / rate
        return start + unit * step, (step <= width) & (2 * jit.random.exponential() >= miss * miss)

    result = jit.Variable(math.nan)
    with jit.when(width * jit.maximum(near, 1.0) < 1.5):
        result.value = _reject(uniform)
    with jit.otherwise():
        with jit.when(near < -0.2):
            result.value = _reject(plain)
        with jit.otherwise():
            result.value = _reject(exponential)
    return jit.select(width >= 0, clamp(result.value, lower, upper), math.nan)


def gamma_between(shape: jit.Value, rate: jit.Value, lower: jit.Value, upper: jit.Value) -> Drawn:
    """A draw from x^(shape - 1)·exp(-rate·x) within any bounds that make it integrable."""

    def exact() -> Drawn:
        log = _log_gamma_between(shape, rate, jit.log(jit.maximum(lower, 0.0)), jit.log(upper))
        return Drawn(clamp(jit.exp(log), lower, upper), log)

    tries = jit.select((shape > 0) & (rate > 0), 2, 0)
    return try_then(tries, lambda: gamma(shape, rate), lower, upper, exact)


@jit.routine
def _log_gamma_between(
    shape: jit.Value, rate: jit.Value, lower: jit.Value, upper: jit.Value
) -> jit.Value:
    """A draw of t = log x, whose log density shape·t - rate·eᵗ is concave for every real shape.

    The envelope is flat around the mode, out to where the log density has fallen by about 1, and
    follows the chords from the mode beyond that (Devroye 1986, chapter VII.2).
    """
    log_rate = jit.log(rate)
    mode = clamp(jit.select(shape > 0, jit.log(shape) - log_rate, -math.inf), lower, upper)
    curvature = jit.exp(log_rate + mode)
    slope = shape - curvature

    def log_density(offset: jit.Value) -> jit.Value:
        return shape * offset - jit.select(curvature > 0, curvature * jit.expm1(offset), 0.0)

    def side(sign: int, bend: jit.Value, room: jit.Value) -> tuple[jit.Value, ...]:
        """Where the flat part ends, the chord's rate of decay, and the mass under the chord."""
        reach = jit.minimum(jit.minimum(1 / abs(slope), bend), room)
        drop = -log_density(sign * reach)
        return reach, drop / reach, jit.select(reach < room, jit.exp(-drop) * reach / drop, 0.0)

    quadratic = jit.sqrt(2 / curvature)
    left, left_decay, left_mass = side(-1, quadratic + 1 / curvature, mode - lower)
    right, right_decay, right_mass = side(
        1, jit.minimum(quadratic, jit.log(2 + 2 / curvature)), upper - mode
    )

    def propose() -> tuple[jit.Value, jit.Value]:
        place = jit.random.uniform() * (left_mass + left + right + right_mass) - left_mass - left
        offset, log_envelope = jit.Variable(place), jit.Variable(0.0)
        with jit.when((place < -left) | (place > right)):
            decay = jit.select(place < 0, left_decay, right_decay)
            distance = jit.select(place < 0, left, right) + jit.random.exponential() / decay
            offset.value, log_envelope.value = jit.copysign(distance, place), -decay * distance
        t = mode + offset.value
        under = jit.random.exponential() >= log_envelope.value - log_density(offset.value)
        return t, under & (lower <= t) & (t <= upper)

    return _reject(propose)
