"""Censored values become likelihoods, and observable functions become formulas."""

import numpy as np
import pytest
from graph.models import build, log_joint, names, state_of, total, value_of
from numpy.testing import assert_allclose
from scipy import stats

import ppl

norm, cdf = stats.norm.logpdf, stats.norm.cdf


def model(body, **given):
    return build(f"model {{ m ~ dflat()  {body} }}", **given)


@pytest.mark.parametrize(
    ("body", "t", "mass"),
    [
        ("t ~ dnorm(m, 1)  k ~ dinterval(t, 1)", 1.5, 1 - cdf(0.3)),
        ("t ~ dnorm(m, 1)  k ~ dinterval(t, c(-1, 2))", 1.5, cdf(1.3) - cdf(-1.7)),
        ("t ~ dnorm(m, 1)  k ~ dinterval(t, c(-m, m))", 0.5, 0.5 - cdf(-1.4)),
        ("t ~ dnorm(m, 1)  k <- 0  k ~ dinterval(t, 1)", 0.5, cdf(0.3)),
        ("t ~ dpois(m)  k ~ dinterval(t, c(1, 3))", 2, stats.poisson.pmf([2, 3], 0.7).sum()),
        ("t ~ dnorm(m, 1) I(1, )", 1.5, 1 - cdf(0.3)),
        ("t ~ dnorm(m, 1) C(, 1)  later ~ dnorm(t, 1)", 0.5, cdf(0.3)),
        ("t ~ dpois(m) I(1, 3)", 1, stats.poisson.pmf([1, 2, 3], 0.7).sum()),
        ("t ~ dnorm(m, 1)  k ~ dround(t, 1)", 1.04, cdf(0.35) - cdf(0.25)),
        ("t ~ dpois(m)  k <- 10  k ~ dround(t, -1)", 5, stats.poisson.pmf(range(5, 15), 0.7).sum()),
    ],
)
def test_steps_see_only_the_mass(body, t, mass):
    graph = model(body, **({} if "k <-" in body else {"k": 1}))
    assert names(graph, graph.unknown & graph.active) == ["m"]
    assert total(graph.active_factors, state_of(graph, m=0.7)) == pytest.approx(np.log(mass))
    values = {"t": t, "later": t} if "later" in body else {"t": t}
    density = stats.poisson.logpmf(t, 0.7) if "dpois" in body else norm(t, 0.7)
    expected = density + norm(0) * ("later" in body)
    assert log_joint(graph, m=0.7, **values) == pytest.approx(expected)


def test_truncation_comes_before_censoring():
    graph = model("t ~ dnorm(m, 1) T(0, )  k ~ dinterval(t, 1)", k=0)
    mass = (cdf(0.3) - cdf(-0.7)) / cdf(0.7)
    assert total(graph.active_factors, state_of(graph, m=0.7)) == pytest.approx(np.log(mass))


@pytest.mark.parametrize(
    "body",
    [
        "t ~ dnorm(m, 1)  k ~ dinterval(t, 1)  y ~ dnorm(t, 1)",
        "t ~ dnorm(m, 1) I(1, )  y ~ dnorm(t, 1)",
        "t ~ dnorm(m, 1)  k ~ dinterval(t, 1)  y ~ dinterval(t, 0)",
        "t ~ dnorm(m, 1)  k ~ dinterval(2 * t, 2)",
    ],
)
def test_a_value_that_is_read_stays_among_the_unknowns(body):
    graph = model(body, k=1, y=1)
    assert sorted(names(graph, graph.unknown & graph.active)) == ["m", "t"]
    expected = norm(1.5, 0.7) + norm(1, 1.5) * ("y ~ dnorm" in body)
    assert log_joint(graph, m=0.7, t=1.5) == pytest.approx(expected)
    assert log_joint(graph, m=0.7, t=0.5) == -np.inf


def test_an_ordering_is_kept():
    graph = model("a ~ dnorm(0, 1) I(, b)  b ~ dnorm(0, 1) I(a, )")
    assert graph.active.all()
    assert log_joint(graph, m=0, a=0, b=1) == pytest.approx(norm([0, 1]).sum())
    assert log_joint(graph, m=0, a=1, b=0) == -np.inf


def test_the_three_spellings_of_censoring_agree():
    given = {
        "t": [0.4, None, 1.1, None],
        "k": [0, 1, 0, 1],
        "c": [2, 0.5, 2, 3],
        "y": [0.4, 0.5, 1.1, 3],
    }
    graphs = [
        model("for (i in 1:4) { t[i] ~ dexp(m)  k[i] ~ dinterval(t[i], c[i]) }", **given),
        model("for (i in 1:4) { t[i] ~ dexp(m) I(c[i], ) }", **given),
        build("m ~ Flat(); y ~ Censored(Exponential(m), upper=c)", **given),
    ]
    for graph in graphs:
        factors = [factor for factor in graph.active_factors if factor.density != 0]
        assert [len(factor) for factor in factors] == [2, 2]
        assert total(factors, state_of(graph, m=0.7)) == pytest.approx(2 * np.log(0.7) - 3.5)


def test_unobserved_observable_functions_are_formulas():
    body = """for (i in 1:3) { k[i] ~ dinterval(m + i, c(2, 3)) }
              r ~ dround(m, 1)  s ~ dsum(m, r)"""
    graph = model(body, k=[0, None, None])
    assert names(graph, graph.unknown) == ["m"]
    assert_allclose(value_of(graph, "k", m=0.26), [0, 1, 2])
    assert_allclose([value_of(graph, name, m=0.26) for name in "rs"], [0.3, 0.56])


@pytest.mark.parametrize(("letter", "mean", "variance"), [("T", 0, 1), ("I", 0.5642, 0.6817)])
def test_truncation_and_censoring_have_different_posteriors(letter, mean, variance):
    text = f"model {{ m ~ dnorm(0, 1)  x ~ dnorm(m, 1) {letter}(0, ) }}"
    fit = ppl.compile(text).sample(draws=4000, seed=1, check=False)
    assert fit["x"].min() >= 0
    for values, exact in ((fit["m"], mean), ((fit["m"] - mean) ** 2, variance)):
        batches = values.reshape(80, -1).mean(axis=1)
        assert abs(batches.mean() - exact) < 4 * stats.sem(batches) < 0.1
