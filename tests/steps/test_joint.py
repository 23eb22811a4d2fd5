"""Joint steps on shapes that defeat one step size, and on densities that are costly."""

import numpy as np
from harness.moments import assert_mean, assert_moments, moments_of, sample
from scipy import special, stats

import ppl
from ppl.steps import joint


def test_trajectories_reach_the_neck_of_a_funnel():
    # Student t effects are not non-centred, and the observation keeps them in the sweep.
    text = "v ~ Normal(0, 2); x[1:3] ~ StudentT(30, 0, exp(v/2)); y ~ Normal(sum(x), 1e6)"
    fit = sample(text, {"y": 0}, step={"v,x": "hmc"}, draws=60_000)
    assert_moments(fit["v"], 0, 4)
    assert_mean(fit["v"] < -4, stats.norm.cdf(-2))
    assert fit.record.divergent_count < 10


def test_a_costly_block_starts_from_its_mode_and_is_still_exact(monkeypatch):
    settled, settle = [], joint.settle
    monkeypatch.setattr(joint, "settle", lambda *a: settled.append(settle(*a)) or settled[-1])
    rng = np.random.default_rng(1)
    x = rng.normal(size=60_000) / 100
    y = rng.binomial(1, special.expit(x))
    fit = sample("b ~ Laplace(0, 1); y ~ Bernoulli(ilogit(b*x))", {"x": x, "y": y})
    assert settled and all(settled)

    def density(b):
        return np.exp(-abs(b) + (y * b * x - np.logaddexp(0, b * x) + np.log(2)).sum())

    assert_moments(fit["b"], *moments_of(density, -6, 7))


def test_a_truncated_layer_is_integrated_out():
    text = "a ~ Gamma(3, 1); p[1:4] ~ Truncated(Beta(a, 2), upper=0.7); r ~ Binomial(9, p)"
    r = np.array([2, 6, 7, 9])
    fit = sample(text, {"r": r})
    assert "integrated out" in str(ppl.compile(text).explain({"r": r}))

    def density(a):
        def mass(successes, failures):
            shapes = a + successes, 2 + failures
            return special.beta(*shapes) * special.betainc(*shapes, 0.7)

        return stats.gamma.pdf(a, 3) * np.prod(mass(r, 9 - r) / mass(0, 0))

    assert_moments(fit["a"], *moments_of(density, 0, 40))


def test_unknowns_that_only_sort_reads_take_every_order():
    fit = sample("a[1:2] ~ Normal(0, 10); s = sort(a); y ~ Normal(s, 0.1)", {"y": [-5, 5]})
    shrinkage = 100 / 100.01
    assert_moments(fit["s[2]"], 5 * shrinkage, 0.01 * shrinkage)
    assert_mean(fit["a[1]"] < 0, 0.5)
    np.testing.assert_array_equal(np.sort(fit["a"]), fit["s"])
