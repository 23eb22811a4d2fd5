"""Distributions of real vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ppl import jit
from ppl.distributions import variates
from ppl.distributions.forms import ArrayForm, Requirement, array
from ppl.distributions.spaces import (
    CORRELATION,
    COVARIANCE,
    SIMPLEX,
    ZERO_SUM,
    multiply_by_transpose,
)

_LOG_TAU, _LOG_PI, _LOG_TWO = math.log(math.tau), math.log(math.pi), math.log(2)
_MATRIX_SIZE = {"size": "element(dim(x), 1)"}
_ROUNDING = 1e-6


def positive(name: str) -> Requirement:
    return Requirement(f"{name} > 0", name, "must be positive")


def _definite(name: str) -> Requirement:
    return Requirement(f"logdet({name}) > -1e300", name, "must be symmetric and positive definite")


def _inverse_of(given: str, wanted: str) -> dict[str, str]:
    return {} if given == wanted else {wanted: f"inverse({given})"}


def _colouring(matrix: jit.Array, n: int, inverted: bool) -> Callable[[jit.Array], None]:
    """Factor a covariance in place, or a precision if `inverted`.

    The result turns a vector of independent unit normals into one with that covariance.
    """
    with jit.when(~jit.linalg.cholesky(matrix, n)):
        jit.fill(matrix, n * n, math.nan)

    def colour(z: jit.Array) -> None:
        if inverted:
            jit.linalg.solve_upper(matrix, z, n)
            return
        with jit.loop(0, n, reverse=True) as i:
            z[i] = jit.linalg.dot(matrix.at(i * n), z, i + 1)

    return colour


def _draw_elliptical(
    x: jit.Array, n: int, centre: jit.Array, matrix: jit.Array, inverted: bool, radius: jit.Operand
) -> None:
    colour = _colouring(matrix, n, inverted)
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
        definitions=_inverse_of(matrix, "precision"),
        terms=(
            "-outer(x - mean, x - mean) * precision / 2",
            f"logdet(precision) / 2 - length(x) * {_LOG_TAU / 2}",
        ),
        requirements=(_definite(matrix),),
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
        definitions=_inverse_of(matrix, "precision"),
        terms=(
            "-(df + length(x)) / 2 * log1p(sum(outer(x - loc, x - loc) * precision) / df)",
            "logdet(precision) / 2",
            "lgamma((df + length(x)) / 2) - lgamma(df / 2)",
            f"-length(x) * (log(df) + {_LOG_PI}) / 2",
        ),
        requirements=(positive(df), _definite(matrix)),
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
        requirements=(
            positive(alpha),
            Requirement(f"abs(sum(x) - 1) <= {_ROUNDING}", "x", "must sum to 1"),
        ),
        lower="0",
        upper="1",
        space=SIMPLEX,
        draw=_draw_dirichlet,
    )


def _bartlett(factor: jit.Array, n: int, df: jit.Value) -> None:
    """The lower Cholesky factor of a draw from Wishart(df, identity)."""
    jit.fill(factor, n * n, 0.0)
    with jit.loop(n) as i:
        jit.random.fill_normal(factor.at(i * n), i)
        root = jit.sqrt(variates.gamma((df - i) / 2, 0.5).value)
        factor[i * n + i] = jit.select(df > n - 1, root, math.nan)


def _draw_wishart(
    inverted: bool,
    x: jit.Array,
    _: jit.Array,
    work: jit.Array,
    n: int,
    df: jit.Value,
    matrix: jit.Array,
) -> None:
    colour, column = _colouring(matrix, n, inverted), work.at(n * n)
    _bartlett(work, n, df)
    with jit.loop(n) as j:
        with jit.loop(n) as i:
            column[i] = work[i * n + j]
        colour(column)
        with jit.loop(n) as i:
            work[i * n + j] = column[i]
    multiply_by_transpose(work, x, n)


def _draw_inverse_wishart(
    x: jit.Array, _: jit.Array, work: jit.Array, n: int, df: jit.Value, scale: jit.Array
) -> None:
    """With scale = LLᵀ and Bartlett's factor A, the draw is (LA⁻ᵀ)(LA⁻ᵀ)ᵀ."""
    _colouring(scale, n, inverted=False)
    _bartlett(work, n, df)
    with jit.loop(n) as i:
        jit.fill(scale.at(i * n + i + 1), n - 1 - i, 0.0)
        jit.linalg.solve_lower(work, scale.at(i * n), n)
    multiply_by_transpose(scale, x, n)


def _wishart_constant(df: str) -> tuple[str, ...]:
    """The terms of -log(2^(df·size/2)·Γ_size(df/2))."""
    return (
        f"-lgamma(({df} + 1 - (1:size)) / 2)",
        f"-({df}) * size * {_LOG_TWO / 2} - size * (size - 1) * {_LOG_PI / 4}",
    )


_ENOUGH_DEGREES = Requirement("df > size - 1", "df", "must exceed the number of rows less 1")


@array("Wishart", "df", "scale", rate="scale")
def wishart(df: str, matrix: str) -> ArrayForm:
    """A positive definite matrix with mean df·scale. `rate` is the inverse of `scale`."""
    return ArrayForm(
        "Wishart",
        {df: 0, matrix: 2},
        rank=2,
        sized=(matrix,),
        definitions=_MATRIX_SIZE | _inverse_of(matrix, "rate"),
        terms=(
            "(df - size - 1) * logdet(x) / 2",
            "-rate * x / 2",
            "df * logdet(rate) / 2",
            *_wishart_constant("df"),
        ),
        requirements=(_ENOUGH_DEGREES, _definite(matrix), _definite("x")),
        space=COVARIANCE,
        draw=partial(_draw_wishart, matrix == "rate"),
    )


@array("InverseWishart", "df", "scale")
def inverse_wishart(df: str, scale: str) -> ArrayForm:
    """Its inverse is Wishart(df, rate=scale)."""
    return ArrayForm(
        "InverseWishart",
        {df: 0, scale: 2},
        rank=2,
        sized=(scale,),
        definitions=_MATRIX_SIZE,
        terms=(
            "-(df + size + 1) * logdet(x) / 2",
            "-scale * inverse(x) / 2",
            "df * logdet(scale) / 2",
            *_wishart_constant("df"),
        ),
        requirements=(_ENOUGH_DEGREES, _definite(scale), _definite("x")),
        space=COVARIANCE,
        draw=_draw_inverse_wishart,
    )


def _draw_scaled_wishart(
    x: jit.Array, log_x: jit.Array, work: jit.Array, n: int, scales: jit.Array, df: jit.Value
) -> None:
    rate = work.at(n * n + n)
    jit.fill(rate, n * n, 0.0)
    with jit.loop(n) as i:
        mixing = variates.gamma(jit.real(0.5)).value * scales[i] * scales[i]
        rate[i * n + i] = jit.select(scales[i] > 0, 2 * df * mixing, math.nan)
    _draw_wishart(True, x, log_x, work, n, df + (n - 1), rate)


@array("ScaledWishart", "scales", "df")
def scaled_wishart(scales: str, df: str) -> ArrayForm:
    """A precision matrix whose standard deviations are `scales` times half-t's with `df`."""
    # Huang and Wand (2013), with the diagonal rate matrix integrated out.
    return ArrayForm(
        "ScaledWishart",
        {scales: 1, df: 0},
        rank=2,
        sized=(scales,),
        definitions=_MATRIX_SIZE,
        terms=(
            "(df - 2) * logdet(x) / 2",
            "-(df + size) * log(df * diagonal(x) + 1 / scales^2) / 2 - log(scales)",
            f"size * ((df + size - 1) * log(2 * df) / 2 + lgamma((df + size) / 2) - {_LOG_PI / 2})",
            *_wishart_constant("df + size - 1"),
        ),
        requirements=(positive(scales), positive(df), _definite("x")),
        space=COVARIANCE,
        draw=_draw_scaled_wishart,
    )


def _draw_lkj(x: jit.Array, log_x: jit.Array, work: jit.Array, n: int, eta: jit.Value) -> None:
    """The canonical partial correlations are independent betas, stretched over (-1, 1)."""
    u = work.at(n * n)
    with jit.loop(n) as i, jit.loop(i) as j:
        shape = jit.select(eta > 0, eta + (n - 2 - j) / 2, math.nan)
        share = variates.beta(shape, shape)
        u[i * (i - 1) // 2 + j] = (variates.log_of(share) - variates.log1m_of(share)) / 2
    CORRELATION.constrain(u, x, log_x, work, n)


@array("LKJ", "eta")
def lkj(eta: str) -> ArrayForm:
    """A correlation matrix with density proportional to det(x)^(eta - 1)."""
    return ArrayForm(
        "LKJ",
        {eta: 0},
        rank=2,
        sized=(),
        definitions=_MATRIX_SIZE,
        terms=(
            "(eta - 1) * logdet(x)",
            "-lgamma(eta + ((1:size) - 1) / 2)",
            f"size * lgamma(eta + (size - 1) / 2) - size * (size - 1) * {_LOG_PI / 4}",
        ),
        requirements=(
            positive(eta),
            _definite("x"),
            Requirement(f"abs(diagonal(x) - 1) <= {_ROUNDING}", "x", "must have a diagonal of 1s"),
        ),
        lower="-1",
        upper="1",
        space=CORRELATION,
        draw=_draw_lkj,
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
    return ArrayForm(
        "RandomWalk",
        {precision: 0, times: 1},
        rank=1,
        sized=(times,),
        terms=(
            "-precision * (x[2:length(x)] - x[1:(length(x) - 1)])^2 / 2",
            f"(length(x) - 1) * (log(precision) - {_LOG_TAU}) / 2 + log(length(x)) / 2",
        ),
        requirements=(
            positive(precision),
            Requirement(
                f"abs(times - element(times, 1) + 1 - (1:length(times))) <= {_ROUNDING}",
                times,
                "must rise in steps of 1",
            ),
        ),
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
            Requirement("weights >= 0", weights, "must not be negative"),
            Requirement("counts > 0", counts, "must be positive, as every area needs a neighbour"),
        ),
        space=ZERO_SUM,
        draw=None,
        normalised=False,
    )
