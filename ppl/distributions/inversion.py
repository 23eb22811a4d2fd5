"""Quantiles and draws, by solving for the point where a log tail probability meets its target."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from sympy import Expr, S

from ppl import jit
from ppl.algebra import Emitter, Log
from ppl.distributions.declaration import Staged
from ppl.distributions.forms import Drawn, ScalarForm
from ppl.distributions.primitives import MOST_TERMS
from ppl.distributions.variates import clamp, from_log
from ppl.errors import ModelError

_NEWTON_STEPS = 30
_HALVINGS = 130  # Enough to isolate any double, or to gallop out to 2**53 and back.
_LARGEST_COUNT = 2.0**53


def tails_of(form: ScalarForm) -> tuple[Expr, Expr]:
    if form.log_cdf is None or form.log_sf is None:
        raise ModelError(f"this needs the CDF of {form.name}, which has none")
    return form.log_cdf, form.log_sf


def leaves(form: ScalarForm, parameters: Sequence[jit.Operand]) -> dict[Expr, jit.Value | None]:
    return dict(zip(form.parameters.values(), map(jit.real, parameters), strict=True))


def emitter(
    form: ScalarForm, parameters: Sequence[jit.Operand], point: Drawn | None = None
) -> Emitter:
    """Stages the form's expressions at these parameters and, if given, at x = `point`."""
    known = leaves(form, parameters)
    if point is not None:
        known |= zip((form.x, Log(form.x), Log(1 - form.x)), point, strict=True)
    return Emitter(known.get)


@cache
def quantile(form: ScalarForm) -> Callable[..., jit.Value]:
    """The staged function (p, *parameters) → the least x with P(X ≤ x) ≥ p."""
    tails_of(form)

    def staged(p: jit.Operand, *parameters: jit.Operand) -> jit.Value:
        p, at = jit.real(p), emitter(form, parameters)
        lower, upper = at(form.lower), at(form.upper)
        inner = Inversion(form, parameters, jit.log(p), jit.log1p(-p)).solve(lower, upper).value
        return jit.select(p == 0, lower, jit.select(p == 1, upper, inner))

    return staged


@dataclass(frozen=True)
class Inversion:
    """The equation P(X ≤ x) = exp(log_below), or P(X > x) = exp(log_above) if that is smaller."""

    form: ScalarForm
    parameters: Sequence[jit.Operand]
    log_below: jit.Value
    log_above: jit.Value

    def solve(self, lower: jit.Value, upper: jit.Value) -> Drawn:
        """The solution, given bounds on it within the support; NaN if a target is NaN."""
        found = (self._count if self.form.discrete else self._real)(lower, upper)
        valid = ~jit.isnan(self.log_below + self.log_above)
        return found._replace(value=jit.select(valid, clamp(found.value, lower, upper), math.nan))

    def _excess(self, point: Drawn) -> tuple[jit.Value, jit.Value]:
        """A quantity that rises through 0 at the solution, and the log tail that it compares."""
        excess, tail = jit.Variable(0.0), jit.Variable(0.0)
        log_cdf, log_sf = tails_of(self.form)
        with jit.when(self.log_below <= self.log_above):
            tail.value = emitter(self.form, self.parameters, point)(log_cdf)
            excess.value = tail.value - self.log_below
        with jit.otherwise():
            tail.value = emitter(self.form, self.parameters, point)(log_sf)
            excess.value = self.log_above - tail.value
        return excess.value, tail.value

    def _count(self, lower: jit.Value, upper: jit.Value) -> Drawn:
        """Gallop up from the lower bound, then bisect."""
        low = jit.Variable(jit.maximum(lower, -_LARGEST_COUNT))
        high = jit.Variable(jit.minimum(upper, _LARGEST_COUNT))
        stride = jit.Variable(1.0)
        with jit.loop(_HALVINGS):
            jit.break_if(~(low.value < high.value))
            half = jit.floor((high.value - low.value) / 2)
            middle = low.value + jit.minimum(stride.value - 1, half)
            # The slack lets a target that is exactly on a step of the CDF count as reached.
            reached = self._excess(Drawn(middle))[0] >= -1e-13
            high.value = jit.select(reached, middle, high.value)
            low.value = jit.select(reached, low.value, middle + 1)
            stride.value *= 2
        return Drawn(high.value)

    def _real(self, lower: jit.Value, upper: jit.Value) -> Drawn:
        """Newton's method inside a shrinking bracket, which is halved when Newton strays."""
        low = jit.Variable(jit.maximum(self._coordinate(lower), -sys.float_info.max))
        high = jit.Variable(jit.minimum(self._coordinate(upper), sys.float_info.max))
        t = jit.Variable(_between(low.value, high.value))
        with jit.loop(_NEWTON_STEPS + _HALVINGS) as iteration:
            point = self._point(t.value)
            excess, tail = self._excess(point)
            low.value = jit.select(excess < 0, t.value, low.value)
            high.value = jit.select(excess < 0, high.value, t.value)
            log_slope = emitter(self.form, self.parameters, point)(self.form.log_density) - tail
            log_slope += sum(log for log in point[1:] if log is not None)
            newton = t.value - excess * jit.exp(-log_slope)
            jit.break_if((abs(excess) <= 1e-15 * abs(tail)) & jit.isfinite(tail))
            jit.break_if((newton == t.value) & (abs(excess) < 1e-6))
            trusted = (low.value < newton) & (newton < high.value) & (iteration < _NEWTON_STEPS)
            t.value = jit.select(trusted, newton, _between(low.value, high.value))
            jit.break_if((t.value == low.value) | (t.value == high.value))
        return self._point(t.value)

    def _coordinate(self, x: jit.Value) -> jit.Value:
        """The log of a positive x and the logit of a probability, which do not underflow."""
        if (self.form.lower, self.form.upper) == (S.Zero, S.One):
            return jit.log(x) - jit.log1p(-x)
        return jit.log(x) if self.form.lower == S.Zero else x

    def _point(self, t: jit.Value) -> Drawn:
        """The inverse of `_coordinate`. The logs that it fills in sum to log dx/dt."""
        if (self.form.lower, self.form.upper) == (S.Zero, S.One):
            return Drawn(jit.ilogit(t), -jit.softplus(-t), -jit.softplus(t))
        return from_log(t) if self.form.lower == S.Zero else Drawn(t)


def _between(low: jit.Value, high: jit.Value) -> jit.Value:
    """A point that halves the orders of magnitude in an interval, and then its length."""
    small, large = jit.minimum(abs(low), abs(high)), jit.maximum(abs(low), abs(high))
    geometric = jit.sqrt(jit.maximum(small, sys.float_info.min)) * jit.sqrt(large)
    # Most solutions lie within a few orders of magnitude of 1, so look there first.
    geometric = jit.minimum(geometric, jit.maximum(4 * small * small, 1.0))
    geometric = jit.maximum(geometric, jit.minimum(large * large / 4, 1.0))
    middle = jit.select(large > 4 * small, jit.copysign(geometric, low + high), low / 2 + high / 2)
    return jit.select((low < 0) & (high > 0), 0.0, middle)


def draw_by_summing(
    at: Staged, x: Expr, log_weight: Expr, log_total: Expr, lower: Expr, upper: Expr
) -> Drawn:
    """A count x in `lower..upper`, found by adding up exp(log_weight - log_total) from below."""
    known = {symbol: at(symbol) for symbol in log_weight.free_symbols - {x}}
    first, shift, size = at(lower), at(log_total), at(upper - lower + 1)
    left, count = jit.Variable(jit.random.uniform()), jit.Variable(math.nan)
    with jit.loop(MOST_TERMS) as step:
        jit.break_if(~((left.value >= 0) & (step < size)))
        mass = jit.exp(Emitter((known | {x: first + step}).get)(log_weight) - shift)
        count.value = jit.select(mass > 0, first + step, count.value)
        left.value -= mass
    return Drawn(count.value)
