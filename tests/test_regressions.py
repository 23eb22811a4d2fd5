"""Faults that random models and reviews have found, each in the smallest model that shows it."""

import numpy as np
import pytest
from harness.models import Model
from harness.moments import assert_mean, assert_moments, moments_of, sample
from harness.rig import Rig
from scipy import integrate

import ppl
from ppl.steps.target import Target


def test_a_chain_observed_only_at_first_with_known_transitions():
    text = "z[1] ~ Categorical([1, 1]); for i in 2:4 { z[i] ~ Categorical(P[z[i - 1], 1:2]) }"
    fit = sample(text, {"P": [[2, 1], [1, 3]], "z": [1, 2, None, None]})
    assert_mean(fit["z[3]"] - 1, 3 / 4)


def test_a_laplace_prior_is_not_conjugate_to_a_normal():
    with pytest.raises(ppl.UsageError, match="a gibbs step cannot update b"):
        sample("b ~ Laplace(0, 0.5); y ~ Normal(b, 1)", {"y": -1}, step={"b": "gibbs"})


@pytest.mark.parametrize("prior", ["Wishart", "InverseWishart"])
def test_a_covariance_that_is_singular_to_rounding_has_no_great_density(prior):
    text = f"""S[1:3, 1:3] ~ {prior}(8, R[1:3, 1:3])
for i in 1:9 {{ y[i, 1:3] ~ MvNormal(m[1:3], S[1:3, 1:3]) }}"""
    rig = Rig(Model(text, {"R": np.eye(3) + 0.3, "m": np.zeros(3)}, {"y": 0}))
    block = rig.plans({("S",): "nuts"})[0].steps[0].block
    value, memory = Target(rig.machine, block, True).value, rig.memory()
    far = 30 * rig.rng.normal(size=(1000, block.size))
    assert max(memory.call(value, u) for u in far) < memory.call(value, np.zeros(block.size)) + 1000


def test_a_redundant_design_does_not_cut_off_a_small_scale():
    group = np.repeat([1, 2, 3], 10)
    y = group + 1e-3 * np.random.default_rng(1).normal(size=30)
    text = """mu ~ Normal(0, 1000); a[1:3] ~ Normal(0, 1000); s ~ Uniform(0, 1)
y ~ Normal(mu + a[g], s)"""
    squares = sum(10 * y[group == k].var() for k in (1, 2, 3))
    # With the means integrated out, 1/s² is Gamma((30 - 3 - 1)/2, squares/2).
    assert_mean(sample(text, {"g": group, "y": y})["s"] ** -2, 26 / squares)


def test_an_exposure_of_zero_is_an_infinite_offset():
    text = """a ~ Normal(0, 1); z[1:4] ~ Bernoulli(0.5)
y ~ Poisson(ifelse(z == 1, exp(a + log(w)), 1))"""
    fit = sample(text, {"y": [0, 1, 0, 1], "w": [0, 1, 2, 3]})
    assert_mean(fit["z[1]"], 1 / (1 + np.exp(-1)))


def test_a_truncated_layer_whose_family_would_be_improper_is_not_integrated_out():
    y = np.array([2, 2, 3, 2, 5, 2, 3, 9])
    fit = sample("a ~ Gamma(4, 2); x[1:8] ~ Pareto(a, 1); y ~ Poisson(x)", {"y": y})
    x = np.exp(np.linspace(0, 5, 4000))[:, None]

    def density(a):
        terms = integrate.trapezoid(a * x ** (y - a - 1) * np.exp(-x), x, axis=0)
        return a**3 * np.exp(-2 * a) * terms.prod()

    assert_moments(fit["a"], *moments_of(density, 0, 12))


def test_a_sorted_set_that_another_reads_in_order_is_not_shuffled():
    text = """x[1, 1:2] ~ Normal(0, 1)
for t in 2:3 { for j in 1:2 { x[t, j] ~ Normal(x[t - 1, 1], 0.3) }
  c[t, 1:2] = sort(x[t, 1:2]); y[t - 1, 1:2] ~ Normal(c[t, 1:2], 1e6) }"""
    x = sample(text, {"y": np.zeros((2, 2))})["x"]
    assert_moments(x[:, :, 2, 0] - x[:, :, 1, 0], 0, 0.09)


def test_a_branch_that_is_never_chosen_does_not_stop_a_gaussian_draw():
    text = """c ~ Uniform(0.5, 2.5); a ~ Normal(0, 1); b ~ Normal(0, 1)
y ~ Normal(ifelse(x > c, b/x, a), 1e6)"""
    fit = sample(text, {"x": [0, 1, 2, 3], "y": np.zeros(4)}, step={"a,b": "gibbs"})
    assert_moments(fit["b"], 0, 1)
