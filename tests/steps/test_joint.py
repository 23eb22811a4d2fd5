"""Joint steps on shapes that defeat one step size, and on densities that are costly."""

import numpy as np
import pytest
from harness.moments import assert_mean, assert_moments, moments_of, sample
from scipy import special, stats

import ppl
from ppl.steps import joint


def test_trajectories_reach_the_neck_of_a_funnel():
    # Written as a likelihood, the funnel is not non-centred.
    text = "v ~ Normal(0, 2); x[1:3] ~ Flat(); zero ~ Normal(x, exp(v/2))"
    fit = sample(text, {"zero": [0, 0, 0]}, step={"v,x": "hmc"}, draws=60_000)
    assert_moments(fit["v"], 0, 4)
    assert_mean(fit["v"] < -4, stats.norm.cdf(-2))
    assert fit.record.divergent_count < 10


def test_a_costly_block_starts_from_its_mode_and_is_still_exact(monkeypatch):
    peaks, climb = [], joint.climb
    monkeypatch.setattr(joint, "climb", lambda *a: peaks.append(climb(*a)) or peaks[-1])
    rng = np.random.default_rng(1)
    x = rng.normal(size=60_000) / 100
    y = rng.binomial(1, special.expit(x))
    fit = sample("b ~ Laplace(0, 1); y ~ Bernoulli(ilogit(b*x))", {"x": x, "y": y})
    assert peaks and all(peaks)

    def density(b):
        return np.exp(-abs(b) + (y * b * x - np.logaddexp(0, b * x) + np.log(2)).sum())

    assert_moments(fit["b"], *moments_of(density, -6, 7))


@pytest.mark.parametrize(("tilt", "agreed"), [(0.0, False), (30.0, True)])
def test_only_a_peak_with_no_mass_is_given_up(tilt, agreed):
    rng = np.random.default_rng(1)
    x = rng.normal(size=60_000)
    data = {"x": x, "y": rng.binomial(1, special.expit(x)), "tilt": tilt}
    text = "b ~ Normal(tilt, 1); y ~ Bernoulli(ilogit(b^2*x))"
    starts = [{"b": value} for value in (-1, 1, -2, 2)]
    fit = ppl.compile(text).sample(data, seed=1, draws=200, init=starts, check=False)
    assert (fit["b"] > 0).all(axis=1).tolist() == [agreed, True, agreed, True]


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


@pytest.mark.parametrize("law", ["StudentT(4, 0, s)", "Laplace(0, s)", "LogNormal(0, s/4)"])
def test_effects_of_any_located_family_are_non_centred(law):
    fit = sample(f"s ~ HalfNormal(1); u[1:30] ~ {law}; y ~ Normal(u, 1e9)", {"y": np.zeros(30)})
    assert_moments(fit["s"], *stats.halfnorm.stats())
    assert_mean(fit["s"] < 0.05, stats.halfnorm.cdf(0.05))


@pytest.mark.parametrize("spread", ["S", "precision=inverse(S)"])
def test_short_vectors_of_effects_are_non_centred(spread):
    text = f"""s[1:3] ~ HalfNormal(1); C[1:3, 1:3] ~ LKJ(3); m[1:3] ~ Normal(0, 1)
for i in 1:3 {{ for j in 1:3 {{ S[i, j] = s[i]*s[j]*C[i, j] }} }}
for g in 1:12 {{ b[g, 1:3] ~ MvNormal(2*m, {spread}); y[g] ~ Cauchy(sum(b[g, 1:3]), 1e9) }}"""
    fit = sample(text, {"y": np.zeros(12)})
    assert_moments(fit["s[3]"], *stats.halfnorm.stats())
    assert_mean(fit["s[3]"] < 0.05, stats.halfnorm.cdf(0.05))
    standard = (fit["b"][:, :, 0] - 2 * fit["m"]) / fit["s"]
    assert_moments(standard[..., 2], 0, 1)
    assert_mean(standard[..., 0] * standard[..., 2] * fit["C[1,3]"], 1 / 8)


def test_a_layer_under_a_huge_concentration_loses_nothing_to_rounding():
    text = "k ~ LogNormal(40, 2); p[1:8] ~ Beta(k, 3*k); y ~ Binomial(20, p)"
    fit = sample(text, {"y": [5, 4, 7, 3, 5, 6, 2, 8]}, monitor="k")
    assert_moments(np.log(fit["k"]), 40, 4)
