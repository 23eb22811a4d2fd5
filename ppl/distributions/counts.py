"""Distributions on the whole numbers."""

from __future__ import annotations

from sympy import Expr, S, together

from ppl import jit
from ppl.algebra import IfElse, Less, LessEqual, Lgamma, Log, Max, Min, Weighted
from ppl.distributions import tails, variates
from ppl.distributions.declaration import (
    COUNT,
    INTEGER,
    NONNEGATIVE,
    POSITIVE,
    PROBABILITY,
    Law,
    Spelling,
    Staged,
    scalar,
)
from ppl.distributions.forms import Drawn, Requirement
from ppl.distributions.inversion import draw_by_summing
from ppl.distributions.primitives import log_sum


def _log_choose(n: Expr, k: Expr) -> Expr:
    return Lgamma(n + 1) - Lgamma(k + 1) - Lgamma(n - k + 1)


def _guarded(x: Expr, last: Expr, log_cdf: Expr, log_sf: Expr) -> tuple[Expr, Expr]:
    """Tails whose formulas hold for 0 ≤ x < last, extended one step each way."""
    before, after = Less(x, S.Zero), LessEqual(last, x)
    return (
        IfElse(before, S.NegativeInfinity, IfElse(after, S.Zero, log_cdf)),
        IfElse(before, S.Zero, IfElse(after, S.NegativeInfinity, log_sf)),
    )


@scalar("Bernoulli", INTEGER, p=PROBABILITY)
def bernoulli(x: Expr, p: Expr) -> Law:
    """1 with probability `p`, else 0."""
    return Law(
        Weighted(x, Log(p)) + Weighted(1 - x, Log(1 - p)),
        *_guarded(x, S.One, Log(1 - p), Log(p)),
        draw=lambda at: Drawn(jit.real(jit.random.uniform() < at(p))),
        support=(S.Zero, S.One),
    )


@scalar("Binomial", INTEGER, n=COUNT, p=PROBABILITY)
def binomial(x: Expr, n: Expr, p: Expr) -> Law:
    """Successes in `n` trials."""
    logit = Log(p) - Log(1 - p)
    return Law(
        _log_choose(n, x) + Weighted(x, Log(p)) + Weighted(n - x, Log(1 - p)),
        *_guarded(
            x, n, tails.log_beta_cdf(n - x, x + 1, -logit), tails.log_beta_cdf(x + 1, n - x, logit)
        ),
        draw=lambda at: Drawn(jit.random.binomial(at(n), at(p))),
        support=(S.Zero, n),
    )


def _beta_binomial(k: Expr, n: Expr, a: Expr, b: Expr) -> Expr:
    rising = tails.log_rising
    return _log_choose(n, k) + rising(a, k) + rising(b, n - k) - rising(a + b, n)


@scalar("BetaBinomial", INTEGER, n=COUNT, a=POSITIVE, b=POSITIVE)
def beta_binomial(x: Expr, n: Expr, a: Expr, b: Expr) -> Law:
    """Binomial(n, p) with p drawn from Beta(a, b)."""
    return Law(
        _beta_binomial(x, n, a, b),
        log_cdf=log_sum(_beta_binomial, S.Zero, x, n, a, b),
        log_sf=log_sum(_beta_binomial, x + 1, n, n, a, b),
        draw=lambda at: Drawn(jit.random.binomial(at(n), variates.beta(at(a), at(b)).value)),
        support=(S.Zero, n),
    )


@scalar("Poisson", INTEGER, rate=NONNEGATIVE)
def poisson(x: Expr, rate: Expr) -> Law:
    """Counts with mean `rate`."""
    log_cdf, log_sf = tails.log_gamma_sf(x + 1, Log(rate)), tails.log_gamma_cdf(x + 1, Log(rate))
    return Law(
        Weighted(x, Log(rate)) - rate - Lgamma(x + 1),
        *_guarded(x, S.Infinity, log_cdf, log_sf),
        draw=lambda at: Drawn(jit.random.poisson(at(rate))),
        support=(S.Zero, S.Infinity),
    )


@scalar(
    "NegativeBinomial",
    INTEGER,
    {"mean": Spelling("p", lambda n, mean: n / (n + mean))},
    n=POSITIVE,
    p=PROBABILITY,
)
def negative_binomial(x: Expr, n: Expr, p: Expr) -> Law:
    """Failures before success number `n`, which need not be whole. Variance mean + mean²/n."""
    q = together(1 - p)
    logit = Log(p) - Log(q)
    log_cdf, log_sf = tails.log_beta_cdf(n, x + 1, logit), tails.log_beta_cdf(x + 1, n, -logit)
    return Law(
        tails.log_rising(n, x) - Lgamma(x + 1) + n * Log(p) + Weighted(x, Log(q)),
        *_guarded(x, S.Infinity, log_cdf, log_sf),
        draw=lambda at: Drawn(jit.random.poisson(variates.gamma(at(n)).value * at(q / p))),
        support=(S.Zero, S.Infinity),
        requirements=POSITIVE.requirements("p", p) if p.is_Symbol else [],
    )


def _log_ways(k: Expr, good: Expr, bad: Expr, n: Expr, log_odds: Expr) -> Expr:
    return _log_choose(good, k) + _log_choose(bad, n - k) + k * log_odds


def _urn(x: Expr, good: Expr, bad: Expr, n: Expr, log_odds: Expr) -> Law:
    """Fisher's non-central hypergeometric distribution, which is the plain one at even odds."""
    first, last, urn = Max(S.Zero, n - bad), Min(n, good), (good, bad, n, log_odds)
    even = log_odds == 0
    log_total = _log_choose(good + bad, n) if even else log_sum(_log_ways, first, last, *urn)

    def draw(at: Staged) -> Drawn:
        if even:
            return Drawn(jit.random.hypergeometric(at(good), at(bad), at(n)))
        return draw_by_summing(at, x, _log_ways(x, *urn), log_total, first, last)

    return Law(
        _log_ways(x, *urn) - log_total,
        log_cdf=log_sum(_log_ways, first, x, *urn) - log_total,
        log_sf=log_sum(_log_ways, x + 1, last, *urn) - log_total,
        draw=draw,
        support=(first, last),
        requirements=[Requirement(LessEqual(n, good + bad), "n", "must not exceed good + bad")],
    )


@scalar("Hypergeometric", INTEGER, good=COUNT, bad=COUNT, n=COUNT)
def hypergeometric(x: Expr, good: Expr, bad: Expr, n: Expr) -> Law:
    """Good items among `n` drawn without replacement."""
    return _urn(x, good, bad, n, S.Zero)


@scalar("NoncentralHypergeometric", INTEGER, good=COUNT, bad=COUNT, n=COUNT, odds=POSITIVE)
def noncentral_hypergeometric(x: Expr, good: Expr, bad: Expr, n: Expr, odds: Expr) -> Law:
    """Fisher's: the hypergeometric masses, weighted by odds^x."""
    return _urn(x, good, bad, n, Log(odds))


@scalar("DiscreteUniform", INTEGER, lower=INTEGER, upper=INTEGER)
def discrete_uniform(x: Expr, lower: Expr, upper: Expr) -> Law:
    """Each whole number from `lower` to `upper`, both included."""
    size = upper - lower + 1
    return Law(
        -Log(size),
        log_cdf=Log(x - lower + 1) - Log(size),
        log_sf=Log(upper - x) - Log(size),
        draw=lambda at: Drawn(at(lower) + jit.floor(at(size) * jit.random.uniform())),
        support=(lower, upper),
        requirements=[Requirement(LessEqual(lower, upper), "lower", "must not exceed upper")],
    )
