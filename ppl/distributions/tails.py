"""Special functions on the log scale, which keep their accuracy where a probability underflows.

SciPy's incomplete gamma and beta functions serve while they can. Beyond that, a few levels of
their continued fractions have converged (DLMF 8.9.1, 8.9.2 and 8.17.22).
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache

from sympy import Expr, S, exp, sqrt

from ppl.algebra import (
    Abs,
    Atan,
    Cosh,
    Floor,
    GammaP,
    IfElse,
    Less,
    Lgamma,
    Log,
    Log1mExp,
    Log1p,
    Max,
    Min,
    Or,
    Sinh,
    Softplus,
    Weighted,
    special,
)
from ppl.distributions.primitives import Formula, log_sum, opaque

LOG_ROOT_TAU = math.log(math.tau) / 2

_LARGE = 10**9
_LOG_TINY = S(-600)
_LOG_HUGE = S(700)
_LEVELS = range(1, 7)
_NODES, _SPACING = S(80), 0.06

_GammaQ = special("gammaincc", 2)
_BetaI = special("betainc", 3)
_NoncentralT = special("nctdtr", 3)


def log_beta(a: Expr, b: Expr) -> Expr:
    return Lgamma(a) + Lgamma(b) - Lgamma(a + b)


def log_rising(a: Expr, x: Expr) -> Expr:
    """log Γ(a + x) - log Γ(a), where a large `a` would leave rounding error for a sampler to climb.

    Past `_LARGE` it goes on by its expansion x·log a + x(x - 1)/2a.
    """
    near, far = Min(a, S(_LARGE)), Max(a, S(_LARGE))
    beyond = x * (Log(far) - Log(S(_LARGE))) + x * (x - 1) / 2 * (1 / far - S.One / _LARGE)
    return Lgamma(near + x) - Lgamma(near) + beyond


def log_difference(a: Expr, b: Expr) -> Expr:
    """log(eᵃ - eᵇ), and -inf where that is not positive."""
    return IfElse(Less(b, a), a + Log1mExp(b - a), S.NegativeInfinity)


@opaque(slope=lambda value, t: exp(t - exp(t) - value))
def log_failure(t: Expr) -> Expr:
    """log(1 - exp(-H)), for the cumulative hazard H = eᵗ."""
    return IfElse(Less(t, _LOG_TINY), t, Log1mExp(-exp(t)))


def _fraction(first: Expr, levels: Iterable[tuple[Expr, Expr]]) -> Expr:
    """first + a₁/(b₁ + a₂/(b₂ + ...)), from the pairs (a, b)."""
    rest = S.Zero
    for above, below in reversed(list(levels)):
        rest = above / (below + rest)
    return first + rest


def _log_or(probability: Expr, t: Expr, far: Expr) -> Expr:
    """log `probability`, or `far` where that or its argument eᵗ is about to underflow."""
    return IfElse(Or(Less(Log(probability), _LOG_TINY), Less(t, _LOG_TINY)), far, Log(probability))


def log_gamma_density(shape: Expr, t: Expr) -> Expr:
    """The log density of Gamma(shape, 1) at eᵗ."""
    return Weighted(shape - 1, t) - exp(t) - Lgamma(shape)


def _log_gamma_front(shape: Expr, t: Expr) -> Expr:
    return shape * t - exp(t) - Lgamma(shape)


def _far_gamma_cdf(shape: Expr, t: Expr) -> Expr:
    levels = []
    for m in _LEVELS:
        levels += [(-(shape + m - 1) * exp(t), shape + 2 * m - 1), (m * exp(t), shape + 2 * m)]
    return _log_gamma_front(shape, t) - Log(_fraction(shape, levels))


@opaque(slope=lambda value, shape, t: exp(_log_gamma_front(shape, t) - value))
def log_gamma_cdf(shape: Expr, t: Expr) -> Expr:
    """log P(X ≤ eᵗ) for X ~ Gamma(shape, 1)."""
    return _log_or(GammaP(shape, exp(t)), t, _far_gamma_cdf(shape, t))


@opaque(slope=lambda value, shape, t: -exp(_log_gamma_front(shape, t) - value))
def log_gamma_sf(shape: Expr, t: Expr) -> Expr:
    """log P(X > eᵗ) for X ~ Gamma(shape, 1)."""
    t = Min(t, _LOG_HUGE)
    levels = [(m * (shape - m), exp(t) + 2 * m + 1 - shape) for m in _LEVELS]
    far_above = _log_gamma_front(shape, t) - Log(_fraction(exp(t) + 1 - shape, levels))
    near_zero = Log1mExp(shape * t - Lgamma(shape + 1))
    return _log_or(_GammaQ(shape, exp(t)), t, IfElse(Less(t, _LOG_TINY), near_zero, far_above))


def _log_beta_front(a: Expr, b: Expr, t: Expr) -> Expr:
    return -a * Softplus(-t) - b * Softplus(t) - log_beta(a, b)


@opaque(slope=lambda value, a, b, t: exp(_log_beta_front(a, b, t) - value))
def log_beta_cdf(a: Expr, b: Expr, t: Expr) -> Expr:
    """log P(logit X ≤ t) for X ~ Beta(a, b), computed from the side of the mean that t is on."""
    flip = Less(Log((a + 1) / (b + 1)), t)
    a, b, t = IfElse(flip, b, a), IfElse(flip, a, b), IfElse(flip, -t, t)
    x, levels = 1 / (1 + exp(-t)), []
    for m in _LEVELS:
        odd, even = -(a + m - 1) * (a + b + m - 1) * x, m * (b - m) * x
        levels += [(odd, a + 2 * m - 1), (even, a + 2 * m)]
    near = _log_or(_BetaI(a, b, x), t, _log_beta_front(a, b, t) - Log(_fraction(a, levels)))
    return IfElse(flip, Log1mExp(near), near)


def log_student_density(df: Expr, z: Expr) -> Expr:
    log_constant = log_rising(df / 2, S.Half) - Log(df) / 2 - math.log(math.pi) / 2
    return log_constant - (df + 1) * Log1p(z**2 / df) / 2


@opaque(slope=lambda value, df, z: exp(log_student_density(df, z) - value))
def log_student_cdf(df: Expr, z: Expr) -> Expr:
    smaller = log_beta_cdf(df / 2, S.Half, Log(df) - 2 * Log(Abs(z))) - math.log(2)
    return IfElse(Less(z, S.Zero), smaller, Log1mExp(smaller))


@opaque(slope=lambda value, z: exp(-value) / (math.pi * (1 + z**2)))
def log_cauchy_cdf(z: Expr) -> Expr:
    smaller = Atan(1 / Abs(z)) / math.pi
    return IfElse(Less(z, S.Zero), Log(smaller), Log1p(-smaller))


def _noncentral_t_node(k: Expr, df: Expr, shift: Expr, z: Expr, peak: Expr) -> Expr:
    """One term of the trapezoid rule for ∫ s·φ(zs - shift)·p(s) ds, with log s a sinh of k."""
    width = 1 / sqrt((df + z**2) * peak**2 + df + 1)
    log_s = Log(peak) + width * Sinh(_SPACING * k)
    log_integrand = (df + 1) * log_s - (df * exp(2 * log_s) + (z * exp(log_s) - shift) ** 2) / 2
    return log_integrand + Log(_SPACING * width * Cosh(_SPACING * k))


@opaque()
def log_noncentral_t_density(df: Expr, shift: Expr, z: Expr) -> Expr:
    """By quadrature over the denominator s, since the usual series cancels where z·shift < 0."""
    peak = 2 * (df + 1) / (sqrt((z * shift) ** 2 + 4 * (df + z**2) * (df + 1)) - z * shift)
    log_constant = math.log(2) + df * Log(df / 2) / 2 - Lgamma(df / 2) - LOG_ROOT_TAU
    return log_constant + log_sum(_noncentral_t_node, -_NODES, _NODES, df, shift, z, peak)


@opaque(slope=lambda value, *arguments: exp(log_noncentral_t_density(*arguments) - value))
def log_noncentral_t_cdf(df: Expr, shift: Expr, z: Expr) -> Expr:
    """SciPy's, which is accurate only to about 1e-16 absolutely where z < 0 < shift."""
    return Log(_NoncentralT(df, shift, z))


@cache
def poisson_mixture(component: Formula) -> Formula:
    """(shape, mean, t) → log E exp(component(shape + J, t)), for J ~ Poisson(mean)."""

    def _term(j: Expr, shape: Expr, mean: Expr, t: Expr) -> Expr:
        return Weighted(j, Log(mean)) - mean - Lgamma(j + 1) + component(shape + j, t)

    @opaque()
    def log_poisson_mixture(shape: Expr, mean: Expr, t: Expr) -> Expr:
        # The terms that matter lie around and between the peaks of J's prior and its posterior.
        peak = (sqrt(shape**2 + 4 * mean * exp(Min(t, _LOG_HUGE / 2))) - shape) / 2
        top = Min(Max(peak, mean), mean + 50 * sqrt(mean) + 1000)
        first = Floor(Max(S.Zero, Min(peak, mean) - 9 * sqrt(mean)))
        return log_sum(_term, first, top + 9 * sqrt(top) + 20, shape, mean, t)

    return log_poisson_mixture
