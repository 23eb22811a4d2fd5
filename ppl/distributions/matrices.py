"""Distributions of covariance and correlation matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ppl import jit
from ppl.distributions import variates
from ppl.distributions.conditions import definite, near, positive
from ppl.distributions.forms import ArrayForm, Requirement, array
from ppl.distributions.spaces import CORRELATION, COVARIANCE, multiply_by_transpose

LOG_PI, _LOG_TWO = math.log(math.pi), math.log(2)
_MATRIX_SIZE = {"size": "element(dim(x), 1)"}


def inverse_of(given: str, wanted: str) -> dict[str, str]:
    """The definition of the matrix that a density needs, unless that is the one given."""
    return {} if given == wanted else {wanted: f"inverse({given})"}


def colouring(matrix: jit.Array, n: int, inverted: bool) -> Callable[[jit.Array], None]:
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
    colour, column = colouring(matrix, n, inverted), work.at(n * n)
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
    colouring(scale, n, inverted=False)
    _bartlett(work, n, df)
    with jit.loop(n) as i:
        jit.fill(scale.at(i * n + i + 1), n - 1 - i, 0.0)
        jit.linalg.solve_lower(work, scale.at(i * n), n)
    multiply_by_transpose(scale, x, n)


def _wishart_constant(df: str) -> tuple[str, ...]:
    """The terms of -log(2^(df·size/2)·Γ_size(df/2))."""
    return (
        f"-lgamma(({df} + 1 - (1:size)) / 2)",
        f"-({df}) * size * {_LOG_TWO / 2} - size * (size - 1) * {LOG_PI / 4}",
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
        definitions=_MATRIX_SIZE | inverse_of(matrix, "rate"),
        terms=(
            "(df - size - 1) * logdet(x) / 2",
            "-rate * x / 2",
            "df * logdet(rate) / 2",
            *_wishart_constant("df"),
        ),
        requirements=(_ENOUGH_DEGREES, definite(matrix), definite("x")),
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
        requirements=(_ENOUGH_DEGREES, definite(scale), definite("x")),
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
            f"size * ((df + size - 1) * log(2 * df) / 2 + lgamma((df + size) / 2) - {LOG_PI / 2})",
            *_wishart_constant("df + size - 1"),
        ),
        requirements=(positive(scales), positive(df), definite("x")),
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
            f"size * lgamma(eta + (size - 1) / 2) - size * (size - 1) * {LOG_PI / 4}",
        ),
        requirements=(
            positive(eta),
            definite("x"),
            Requirement(near("diagonal(x)", "1"), "x", "must have a diagonal of 1s"),
        ),
        lower="-1",
        upper="1",
        space=CORRELATION,
        draw=_draw_lkj,
    )
