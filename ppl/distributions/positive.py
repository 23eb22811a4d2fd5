"""Distributions on the positive numbers."""

from __future__ import annotations

import math

from sympy import Expr, S, expand_power_base

from ppl import jit
from ppl.algebra import Lgamma, Log, Log1p, LogAddExp, LogPhi, Weighted
from ppl.distributions import tails, variates
from ppl.distributions.declaration import (
    NONNEGATIVE,
    POSITIVE,
    REAL,
    Law,
    Spelling,
    Staged,
    scalar,
)
from ppl.distributions.forms import Drawn
from ppl.distributions.real import SPREADS, cauchy, normal, student_t
from ppl.distributions.variates import from_log, log_of

SCALE = {"scale": Spelling("rate", lambda scale: 1 / scale)}


@scalar("HalfNormal", POSITIVE, SPREADS, sd=POSITIVE)
def half_normal(x: Expr, sd: Expr) -> Law:
    """The absolute value of Normal(0, sd)."""
    whole = normal(x, S.Zero, sd)
    return Law(
        whole.log_density + math.log(2),
        log_cdf=tails.log_gamma_cdf(S.Half, 2 * Log(x / sd) - math.log(2)),
        log_sf=LogPhi(-x / sd) + math.log(2),
        draw=lambda at: Drawn(at(sd) * abs(jit.random.normal())),
        draw_between=whole.draw_between,
    )


@scalar("HalfCauchy", POSITIVE, scale=POSITIVE)
def half_cauchy(x: Expr, scale: Expr) -> Law:
    """The absolute value of Cauchy(0, scale)."""
    return Law(
        cauchy(x, S.Zero, scale).log_density + math.log(2),
        log_cdf=tails.log_cauchy_cdf(-scale / x) + math.log(2),
        log_sf=tails.log_cauchy_cdf(-x / scale) + math.log(2),
        draw=lambda at: Drawn(at(scale) * abs(jit.random.normal() / jit.random.normal())),
    )


@scalar("HalfStudentT", POSITIVE, df=POSITIVE, scale=POSITIVE)
def half_student_t(x: Expr, df: Expr, scale: Expr) -> Law:
    """The absolute value of StudentT(df, 0, scale)."""
    logit = 2 * Log(x / scale) - Log(df)

    def draw(at: Staged) -> Drawn:
        return Drawn(variates.student(at(df), at(scale) * abs(jit.random.normal())))

    return Law(
        student_t(x, df, S.Zero, scale).log_density + math.log(2),
        log_cdf=tails.log_beta_cdf(S.Half, df / 2, logit),
        log_sf=tails.log_beta_cdf(df / 2, S.Half, -logit),
        draw=draw,
    )


@scalar("LogNormal", POSITIVE, SPREADS, mean=REAL, sd=POSITIVE)
def log_normal(x: Expr, mean: Expr, sd: Expr) -> Law:
    """log x is Normal(mean, sd)."""
    logged = normal(Log(x), mean, sd)

    def draw_between(at: Staged, lower: jit.Value, upper: jit.Value) -> Drawn:
        log = variates.normal_between(at(mean), at(sd), jit.log(lower), jit.log(upper))
        return Drawn(variates.clamp(jit.exp(log), lower, upper), log)

    return Law(
        logged.log_density - Log(x),
        logged.log_cdf,
        logged.log_sf,
        draw=lambda at: from_log(at(mean) + at(sd) * jit.random.normal()),
        draw_between=draw_between,
    )


@scalar("Gamma", POSITIVE, SCALE, shape=POSITIVE, rate=POSITIVE)
def gamma(x: Expr, shape: Expr, rate: Expr) -> Law:
    """Mean shape/rate."""
    return Law(
        shape * Log(rate) - Lgamma(shape) + Weighted(shape - 1, Log(x)) - rate * x,
        log_cdf=tails.log_gamma_cdf(shape, Log(rate) + Log(x)),
        log_sf=tails.log_gamma_sf(shape, Log(rate) + Log(x)),
        draw=lambda at: variates.gamma(at(shape), at(rate)),
        draw_between=lambda at, *ends: variates.gamma_between(at(shape), at(rate), *ends),
    )


@scalar("InverseGamma", POSITIVE, shape=POSITIVE, scale=POSITIVE)
def inverse_gamma(x: Expr, shape: Expr, scale: Expr) -> Law:
    """1/x is Gamma(shape, rate=scale)."""

    def draw_between(at: Staged, lower: jit.Value, upper: jit.Value) -> Drawn:
        inverse = variates.gamma_between(at(shape), at(scale), 1 / upper, 1 / abs(lower))
        return Drawn(variates.clamp(1 / inverse.value, lower, upper), -log_of(inverse))

    return Law(
        shape * Log(scale) - Lgamma(shape) - (shape + 1) * Log(x) - scale / x,
        log_cdf=tails.log_gamma_sf(shape, Log(scale) - Log(x)),
        log_sf=tails.log_gamma_cdf(shape, Log(scale) - Log(x)),
        draw=lambda at: variates.reciprocal(variates.gamma(at(shape), at(scale))),
        draw_between=draw_between,
    )


@scalar("Exponential", POSITIVE, SCALE, rate=POSITIVE)
def exponential(x: Expr, rate: Expr) -> Law:
    """Mean 1/rate."""
    return Law(
        Log(rate) - rate * x,
        log_sf=-rate * x,
        draw=lambda at: Drawn(jit.random.exponential() / at(rate)),
        draw_between=gamma(x, S.One, rate).draw_between,
    )


@scalar("ChiSquared", POSITIVE, df=POSITIVE)
def chi_squared(x: Expr, df: Expr) -> Law:
    """Gamma(df/2, 1/2)."""
    return gamma(x, df / 2, S.Half)


@scalar("NoncentralChiSquared", POSITIVE, df=POSITIVE, noncentrality=NONNEGATIVE)
def noncentral_chi_squared(x: Expr, df: Expr, noncentrality: Expr) -> Law:
    """A sum of `df` squared unit normals, whose squared means add up to `noncentrality`."""

    def mixed(component: tails.Formula) -> Expr:
        return tails.poisson_mixture(component)(df / 2, noncentrality / 2, Log(x / 2))

    return Law(
        mixed(tails.log_gamma_density) - math.log(2),
        log_cdf=mixed(tails.log_gamma_cdf),
        log_sf=mixed(tails.log_gamma_sf),
        draw=lambda at: variates.gamma(at(df / 2) + jit.random.poisson(at(noncentrality / 2)), 0.5),
    )


@scalar("F", POSITIVE, df1=POSITIVE, df2=POSITIVE)
def f(x: Expr, df1: Expr, df2: Expr) -> Law:
    """A ratio of mean squares, with `df1` degrees of freedom above and `df2` below."""
    return _gamma_ratio(x, df1 / 2, df2 / 2, df1 / df2)


@scalar("ScaledGamma", POSITIVE, scale=POSITIVE, df=POSITIVE)
def scaled_gamma(x: Expr, scale: Expr, df: Expr) -> Law:
    """A precision whose standard deviation is `scale` times a half-t with `df`."""
    return _gamma_ratio(x, df / 2, S.Half, df * scale**2)


def _gamma_ratio(x: Expr, a: Expr, b: Expr, rate: Expr) -> Law:
    """rate·x is Gamma(a, 1) over Gamma(b, 1)."""

    def draw(at: Staged) -> Drawn:
        return from_log(log_of(variates.gamma(at(a), at(rate))) - log_of(variates.gamma(at(b))))

    return Law(
        a * Log(rate) + Weighted(a - 1, Log(x)) - (a + b) * Log1p(rate * x) - tails.log_beta(a, b),
        log_cdf=tails.log_beta_cdf(a, b, Log(rate) + Log(x)),
        log_sf=tails.log_beta_cdf(b, a, -Log(rate) - Log(x)),
        draw=draw,
    )


@scalar(
    "Weibull",
    POSITIVE,
    {"rate": Spelling("scale", lambda rate, shape: rate ** (-1 / shape))},
    shape=POSITIVE,
    scale=POSITIVE,
)
def weibull(x: Expr, shape: Expr, scale: Expr) -> Law:
    """Survival exp(-(x/scale)^shape), or exp(-rate·x^shape)."""
    hazard = (x / scale) ** shape
    if not scale.is_Symbol:
        hazard = expand_power_base(hazard)  # rate·x^shape, which is linear in the rate
    return Law(
        Log(shape) - shape * Log(scale) + Weighted(shape - 1, Log(x)) - hazard,
        log_cdf=tails.log_failure(shape * Log(x) - shape * Log(scale)),
        log_sf=-hazard,
        draw=lambda at: from_log(at(Log(scale)) + jit.log(jit.random.exponential()) / at(shape)),
    )


@scalar("GeneralizedGamma", POSITIVE, shape=POSITIVE, rate=POSITIVE, power=POSITIVE)
def generalized_gamma(x: Expr, shape: Expr, rate: Expr, power: Expr) -> Law:
    """(rate·x)^power is Gamma(shape, 1)."""
    log_constant = Log(power) + shape * power * Log(rate) - Lgamma(shape)
    return Law(
        log_constant + Weighted(shape * power - 1, Log(x)) - (rate * x) ** power,
        log_cdf=tails.log_gamma_cdf(shape, power * Log(rate * x)),
        log_sf=tails.log_gamma_sf(shape, power * Log(rate * x)),
        draw=lambda at: from_log(log_of(variates.gamma(at(shape))) / at(power) - at(Log(rate))),
    )


@scalar("Pareto", POSITIVE, shape=POSITIVE, scale=POSITIVE)
def pareto(x: Expr, shape: Expr, scale: Expr) -> Law:
    """Survival (scale/x)^shape, from `scale` up."""

    def draw(at: Staged) -> Drawn:
        growth = jit.random.exponential() / at(shape)
        return Drawn(at(scale) * jit.exp(growth), at(Log(scale)) + growth)

    return Law(
        Log(shape) + shape * Log(scale) - (shape + 1) * Log(x),
        log_sf=shape * (Log(scale) - Log(x)),
        draw=draw,
        support=(scale, S.Infinity),
    )


@scalar("InverseGaussian", POSITIVE, mean=POSITIVE, shape=POSITIVE)
def inverse_gaussian(x: Expr, mean: Expr, shape: Expr) -> Law:
    """The Wald distribution, with variance mean³/shape."""
    rising, falling = (shape * x) ** S.Half / mean, (shape / x) ** S.Half
    reflected = 2 * shape / mean + LogPhi(-rising - falling)

    def draw(at: Staged) -> Drawn:
        """Michael, Schucany and Haas (1976), by the larger root, which does not cancel."""
        z = jit.random.normal()
        half = at(mean / (2 * shape)) * z * z
        ratio = 1 + half + jit.sqrt(half * (half + 2))
        larger = jit.random.uniform() * (1 + ratio) < 1
        return Drawn(at(mean) * jit.select(larger, ratio, 1 / ratio))

    return Law(
        Log(shape / x**3) / 2 - shape * (x - mean) ** 2 / (2 * mean**2 * x) - tails.LOG_ROOT_TAU,
        log_cdf=LogAddExp(LogPhi(rising - falling), reflected),
        log_sf=tails.log_difference(LogPhi(falling - rising), reflected),
        draw=draw,
    )
