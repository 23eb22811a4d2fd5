"""Distributions of real vectors."""

from __future__ import annotations

import math

from ppl import jit
from ppl.distributions import variates
from ppl.distributions.conditions import definite, near, nonnegative, positive
from ppl.distributions.forms import ArrayForm, Requirement, array
from ppl.distributions.matrices import LOG_PI, colouring, inverse_of
from ppl.distributions.spaces import SIMPLEX, ZERO_SUM

_LOG_TAU = math.log(math.tau)


def _draw_elliptical(
    x: jit.Array, n: int, centre: jit.Array, matrix: jit.Array, inverted: bool, radius: jit.Operand
) -> None:
    colour = colouring(matrix, n, inverted)
    jit.random.fill_normal(x, n)
    colour(x)
    with jit.loop(n) as i:
        x[i] = centre[i] + radius * x[i]


@array("MvNormal", "mean", "cov", precision="cov")
def multivariate_normal(mean: str, matrix: str) -> ArrayForm:
    """The multivariate Gaussian distribution."""

    def draw(
        x: jit.Array, _: jit.Array, __: jit.Array, n: int, centre: jit.Array, spread: jit.Array
    ) -> None:
        _draw_elliptical(x, n, centre, spread, matrix == "precision", 1.0)

    return ArrayForm(
        "MvNormal",
        {mean: 1, matrix: 2},
        rank=1,
        sized=(mean, matrix),
        definitions=inverse_of(matrix, "precision"),
        terms=(
            "-outer(x - mean, x - mean) * precision / 2",
            f"logdet(precision) / 2 - length(x) * {_LOG_TAU / 2}",
        ),
        requirements=(definite(matrix),),
        draw=draw,
    )


@array("MvStudentT", "df", "loc", "scale", precision="scale")
def multivariate_t(df: str, loc: str, matrix: str) -> ArrayForm:
    """The multivariate t, with covariance scale·df/(df - 2). `precision` is the inverse scale."""

    def draw(
        x: jit.Array,
        _: jit.Array,
        __: jit.Array,
        n: int,
        degrees: jit.Value,
        centre: jit.Array,
        spread: jit.Array,
    ) -> None:
        radius = variates.student(degrees, jit.real(1.0))
        _draw_elliptical(x, n, centre, spread, matrix == "precision", radius)

    return ArrayForm(
        "MvStudentT",
        {df: 0, loc: 1, matrix: 2},
        rank=1,
        sized=(loc, matrix),
        definitions=inverse_of(matrix, "precision"),
        terms=(
            "-(df + length(x)) / 2 * log1p(sum(outer(x - loc, x - loc) * precision) / df)",
            "logdet(precision) / 2",
            "lgamma((df + length(x)) / 2) - lgamma(df / 2)",
            f"-length(x) * (log(df) + {LOG_PI}) / 2",
        ),
        requirements=(positive(df), definite(matrix)),
        draw=draw,
    )


def _draw_dirichlet(x: jit.Array, log_x: jit.Array, _: jit.Array, n: int, alpha: jit.Array) -> None:
    """Gamma draws over their sum, which is formed after dividing by the largest."""
    top, total = jit.Variable(-math.inf), jit.Variable(0.0)
    with jit.loop(n) as i:
        x[i], log_x[i] = variates.split_gamma(alpha[i])
        top.value = jit.maximum(top.value, log_x[i])
    with jit.loop(n) as i:
        exponent = log_x[i] - top.value
        log_x[i] = jit.log(x[i]) + exponent
        with jit.when(~(exponent == 0.0)):
            x[i] *= jit.exp(exponent)
        total.value += x[i]
    log_total = jit.log(total.value)
    with jit.loop(n) as i:
        x[i] /= total.value
        log_x[i] -= log_total


@array("Dirichlet", "alpha")
def dirichlet(alpha: str) -> ArrayForm:
    """Probabilities that sum to 1, with mean alpha/sum(alpha)."""
    return ArrayForm(
        "Dirichlet",
        {alpha: 1},
        rank=1,
        sized=(alpha,),
        terms=("weighted(alpha - 1, log(x)) - lgamma(alpha)", "lgamma(sum(alpha))"),
        requirements=(positive(alpha), Requirement(near("sum(x)", "1"), "x", "must sum to 1")),
        lower="0",
        upper="1",
        space=SIMPLEX,
        draw=_draw_dirichlet,
    )


def _draw_random_walk(
    x: jit.Array, _: jit.Array, __: jit.Array, n: int, precision: jit.Value, ___: jit.Array
) -> None:
    position, total = jit.Variable(0.0), jit.Variable(0.0)
    with jit.loop(n) as i:
        position.value += jit.random.normal()
        x[i] = position.value
        total.value += position.value
    with jit.loop(n) as i:
        x[i] = (x[i] - total.value / n) / jit.sqrt(precision)


@array("RandomWalk", "precision", "times")
def random_walk(precision: str, times: str) -> ArrayForm:
    """Normal steps of the given precision, at `times` 1 apart, shifted to sum to 0."""
    even = near("times - element(times, 1) + 1", "(1:length(times))")
    return ArrayForm(
        "RandomWalk",
        {precision: 0, times: 1},
        rank=1,
        sized=(times,),
        terms=(
            "-precision * (x[2:length(x)] - x[1:(length(x) - 1)])^2 / 2",
            f"(length(x) - 1) * (log(precision) - {_LOG_TAU}) / 2 + log(length(x)) / 2",
        ),
        requirements=(positive(precision), Requirement(even, times, "must rise in steps of 1")),
        space=ZERO_SUM,
        draw=_draw_random_walk,
    )


@array("IntrinsicCAR", "adjacent", "weights", "counts", "precision")
def intrinsic_car(adjacent: str, weights: str, counts: str, precision: str) -> ArrayForm:
    """The improper spatial prior, summing to 0. Area i has the next counts[i] neighbours listed."""
    return ArrayForm(
        "IntrinsicCAR",
        {adjacent: 1, weights: 1, counts: 1, precision: 0},
        rank=1,
        sized=(counts,),
        terms=(
            # Each pair of neighbours is listed twice.
            "-precision * weights * (x[rep(1:length(counts), counts)] - x[adjacent])^2 / 4",
            "(length(counts) - components(adjacent, counts)) * log(precision) / 2",
        ),
        requirements=(
            positive(precision),
            nonnegative(weights),
            Requirement("counts > 0", counts, "must be positive, as every area needs a neighbour"),
        ),
        space=ZERO_SUM,
        draw=None,
        normalised=False,
    )
