"""Distributions on the real line, and on intervals of it."""

from __future__ import annotations

import math

from sympy import Expr, S

from ppl import jit
from ppl.algebra import (
    Abs,
    Equal,
    Expm1,
    IfElse,
    Less,
    Log,
    Log1mExp,
    Log1p,
    LogPhi,
    Max,
    Softplus,
    Weighted,
)
from ppl.distributions import tails, variates
from ppl.distributions.declaration import POSITIVE, REAL, Domain, Law, Spelling, Staged, scalar
from ppl.distributions.forms import Drawn, Requirement

SPREADS = {
    "precision": Spelling("sd", lambda precision: precision**-S.Half),
    "variance": Spelling("sd", lambda variance: variance**S.Half),
}
RATE = {"rate": Spelling("scale", lambda rate: 1 / rate)}


@scalar("Normal", REAL, SPREADS, mean=REAL, sd=POSITIVE)
def normal(x: Expr, mean: Expr, sd: Expr) -> Law:
    """The Gaussian distribution."""
    return Law(
        -Log(sd) - (x - mean) ** 2 / (2 * sd**2) - tails.LOG_ROOT_TAU,
        log_cdf=LogPhi((x - mean) / sd),
        log_sf=LogPhi((mean - x) / sd),
        draw=lambda at: Drawn(at(mean) + at(sd) * jit.random.normal()),
        draw_between=lambda at, *ends: Drawn(variates.normal_between(at(mean), at(sd), *ends)),
    )


@scalar(
    "StudentT",
    REAL,
    {"precision": Spelling("scale", SPREADS["precision"].convert)},
    df=POSITIVE,
    loc=REAL,
    scale=POSITIVE,
)
def student_t(x: Expr, df: Expr, loc: Expr, scale: Expr) -> Law:
    """Student's t. `precision` is 1/scale²."""
    return Law(
        tails.log_student_density(df, (x - loc) / scale) - Log(scale),
        log_cdf=tails.log_student_cdf(df, (x - loc) / scale),
        log_sf=tails.log_student_cdf(df, (loc - x) / scale),
        draw=lambda at: Drawn(at(loc) + variates.student(at(df), at(scale) * jit.random.normal())),
    )


@scalar("NoncentralT", REAL, df=POSITIVE, noncentrality=REAL, scale=POSITIVE)
def noncentral_t(x: Expr, df: Expr, noncentrality: Expr, scale: Expr) -> Law:
    """`scale` times (Z + noncentrality) / sqrt(V/df), with Z normal and V chi-squared."""

    def draw(at: Staged) -> Drawn:
        return Drawn(at(scale) * variates.student(at(df), at(noncentrality) + jit.random.normal()))

    return Law(
        tails.log_noncentral_t_density(df, noncentrality, x / scale) - Log(scale),
        log_cdf=tails.log_noncentral_t_cdf(df, noncentrality, x / scale),
        log_sf=tails.log_noncentral_t_cdf(df, -noncentrality, -x / scale),
        draw=draw,
    )


@scalar("Cauchy", REAL, loc=REAL, scale=POSITIVE)
def cauchy(x: Expr, loc: Expr, scale: Expr) -> Law:
    """Student's t with one degree of freedom."""
    return Law(
        -Log(scale) - Log1p((x - loc) ** 2 / scale**2) - math.log(math.pi),
        log_cdf=tails.log_cauchy_cdf((x - loc) / scale),
        log_sf=tails.log_cauchy_cdf((loc - x) / scale),
        draw=lambda at: Drawn(at(loc) + at(scale) * jit.random.normal() / jit.random.normal()),
    )


@scalar("Laplace", REAL, RATE, loc=REAL, scale=POSITIVE)
def laplace(x: Expr, loc: Expr, scale: Expr) -> Law:
    """The double exponential. `rate` is 1/scale."""
    smaller_tail = -Abs(x - loc) / scale - math.log(2)

    def draw(at: Staged) -> Drawn:
        return Drawn(at(loc) + at(scale) * (jit.random.exponential() - jit.random.exponential()))

    return Law(
        smaller_tail - Log(scale),
        log_cdf=IfElse(Less(x, loc), smaller_tail, Log1mExp(smaller_tail)),
        log_sf=IfElse(Less(x, loc), Log1mExp(smaller_tail), smaller_tail),
        draw=draw,
    )


@scalar("Logistic", REAL, RATE, loc=REAL, scale=POSITIVE)
def logistic(x: Expr, loc: Expr, scale: Expr) -> Law:
    """Its CDF is ilogit((x - loc)/scale). `rate` is 1/scale."""
    z = (x - loc) / scale
    return Law(
        -Log(scale) + z - 2 * Softplus(z),
        log_cdf=-Softplus(-z),
        log_sf=-Softplus(z),
        draw=lambda at: Drawn(at(loc) + at(scale) * variates.logistic()),
    )


def _exp(z: Expr) -> Expr:
    """SymPy's own would turn exp(1000.5 - x) into a product that overflows."""
    return 1 + Expm1(z)


@scalar("Gumbel", REAL, loc=REAL, scale=POSITIVE)
def gumbel(x: Expr, loc: Expr, scale: Expr) -> Law:
    """The distribution of maxima, with CDF exp(-exp(-(x - loc)/scale))."""
    z = (x - loc) / scale
    return Law(
        -Log(scale) - z - _exp(-z),
        log_cdf=-_exp(-z),
        log_sf=tails.log_failure(-z),
        draw=lambda at: Drawn(at(loc) - at(scale) * jit.log(jit.random.exponential())),
    )


def _bend(z: Expr, shape: Expr) -> Expr:
    """log(1 + shape·z) / shape, with its limit and its slope at shape 0."""
    bent = Log1p(Max(shape * z, S.NegativeOne)) / shape
    return IfElse(Equal(shape, S.Zero), z - shape * z**2 / 2, bent)


def _unbend(y: jit.Value, shape: jit.Value) -> jit.Value:
    return jit.select(shape == 0, y, jit.expm1(shape * y) / shape)


@scalar("GEV", REAL, loc=REAL, scale=POSITIVE, shape=REAL)
def generalized_extreme_value(x: Expr, loc: Expr, scale: Expr, shape: Expr) -> Law:
    """Generalised extreme value. A positive `shape` gives a heavy upper tail; SciPy's is -shape."""
    y, end = _bend((x - loc) / scale, shape), loc - scale / shape

    def draw(at: Staged) -> Drawn:
        return Drawn(at(loc) + at(scale) * _unbend(-jit.log(jit.random.exponential()), at(shape)))

    return Law(
        -Log(scale) - Weighted(1 + shape, y) - _exp(-y),
        log_cdf=-_exp(-y),
        log_sf=tails.log_failure(-y),
        draw=draw,
        support=(
            IfElse(Less(S.Zero, shape), end, S.NegativeInfinity),
            IfElse(Less(shape, S.Zero), end, S.Infinity),
        ),
    )


@scalar("GeneralizedPareto", REAL, loc=REAL, scale=POSITIVE, shape=REAL)
def generalized_pareto(x: Expr, loc: Expr, scale: Expr, shape: Expr) -> Law:
    """Excesses over `loc`, with survival (1 + shape·(x - loc)/scale)^(-1/shape)."""
    y = _bend((x - loc) / scale, shape)
    return Law(
        -Log(scale) - Weighted(1 + shape, y),
        log_sf=-y,
        draw=lambda at: Drawn(at(loc) + at(scale) * _unbend(jit.random.exponential(), at(shape))),
        support=(loc, IfElse(Less(shape, S.Zero), loc - scale / shape, S.Infinity)),
    )


@scalar("Uniform", REAL, lower=REAL, upper=REAL)
def uniform(x: Expr, lower: Expr, upper: Expr) -> Law:
    """Equal density between two bounds."""

    def draw_between(_: Staged, low: jit.Value, high: jit.Value) -> Drawn:
        return Drawn(low + (high - low) * variates.open_uniform())

    return Law(
        -Log(upper - lower),
        log_cdf=Log(x - lower) - Log(upper - lower),
        log_sf=Log(upper - x) - Log(upper - lower),
        draw=lambda at: draw_between(at, at(lower), at(upper)),
        draw_between=draw_between,
        support=(lower, upper),
        requirements=[Requirement(Less(lower, upper), "lower", "must be below upper")],
    )


@scalar("Beta", Domain("", lower=0, upper=1, positive=True), a=POSITIVE, b=POSITIVE)
def beta(x: Expr, a: Expr, b: Expr) -> Law:
    """A probability with mean a/(a + b)."""
    return Law(
        Weighted(a - 1, Log(x)) + Weighted(b - 1, Log(1 - x)) - tails.log_beta(a, b),
        log_cdf=tails.log_beta_cdf(a, b, Log(x) - Log(1 - x)),
        log_sf=tails.log_beta_cdf(b, a, Log(1 - x) - Log(x)),
        draw=lambda at: variates.beta(at(a), at(b)),
    )
