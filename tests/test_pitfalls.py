"""Faults that users of Gibbs engines have reported, each run with the default settings."""

import tracemalloc

import numpy as np
import pytest
from harness.moments import assert_mean, assert_moments, moments_of
from harness.moments import sample as sample_native
from scipy import integrate, special, stats

import ppl

normal = stats.norm.pdf


def sample(body, **data):
    return sample_native(f"model {{\n{body}\n}}", data)


def test_the_first_element_of_a_plate_does_not_speak_for_the_rest():
    body = "b ~ dnorm(0,1); for (i in 1:2) { y[i] ~ dnorm(a[i] + x[i]*b, 1) }"
    assert_moments(sample(body, a=[0, 1], x=[1, 2], y=[1, 4])["b"], 7 / 6, 1 / 6)


def test_a_child_of_a_shifted_slice():
    body = "m[1:2] ~ dmnorm(zero, Id); m[3] <- 0; y[1:2] ~ dmnorm(m[2:3], Id)"
    m = sample(body, zero=[0, 0], Id=np.eye(2), y=[2, 5])["m"]
    assert_moments(m[..., 0], 0, 1)
    assert_moments(m[..., 1], 1, 1 / 2)


@pytest.mark.parametrize(
    ("body", "y", "density", "support", "mean"),
    [
        (
            "x ~ dbeta(1,1); p[1] <- x/2; p[2] <- 1 - p[1]; y ~ dcat(p[])",
            *(2, lambda x: 1 - x / 2, (0, 1), 4 / 9),
        ),
        (
            "x ~ dgamma(1,1); y ~ dnorm(x,x)",
            *(2, lambda x: np.exp(-x) * normal(2, x, x**-0.5), (0, 30), 1.2343),
        ),
        ("x ~ dbeta(1,1); y ~ dbern(2*x)", 1, lambda x: x, (0, 0.5), 1 / 3),
        (
            "x ~ dnorm(0,1); y ~ dnorm(x,1) T(0,)",
            *(1, lambda x: normal(x) * normal(1 - x) / special.ndtr(x), (-10, 10), 0.0903),
        ),
    ],
    ids=["scaled beta", "two parameters", "range cuts the support", "truncated child"],
)
def test_false_conjugacy(body, y, density, support, mean):
    exact = moments_of(density, *support)
    assert exact[0] == pytest.approx(mean, abs=1e-4)
    assert_moments(sample(body, y=y)["x"], *exact)


def test_every_state_underflows():
    assert_mean(sample("z ~ dbern(0.5); y ~ dnorm(200*z, 1)", y=100.01)["z"], 0.8808)


def test_a_node_with_two_states():
    fit = sample("z ~ dcat(c(1,1)); m ~ dnorm(0,1); y ~ dnorm((z-1)*m, 1)", y=2)
    assert_mean(fit["z"] - 1, 0.6578)
    assert_moments(fit["m"], 0.6578, 1 + 0.6578 / 2 - 0.6578**2)


def test_an_integer_unknown():
    assert_moments(sample("N ~ dpois(2); y ~ dbin(0.5, N)", y=7)["N"], 8, 1)


def test_central_starts_are_impossible():
    fit = sample("a ~ dunif(0,1); b ~ dunif(0,1); k ~ dcat(c(a, b-a, 1-b))", k=2)
    assert_moments(fit["a"], 1 / 4, 3 / 80)
    assert_moments(fit["b"], 3 / 4, 3 / 80)


def test_the_data_rule_out_a_latent_state():
    body = """p ~ dbeta(1,1); q ~ dbeta(1,1)
    for (i in 1:2) { z[i] ~ dbern(q); for (j in 1:2) { y[i,j] ~ dbern(z[i]*p) } }"""
    fit = sample(body, y=[[1, 0], [0, 0]])
    assert (fit["z[1]"] == 1).all()
    for name, mean in {"z[2]": 3 / 8, "p": 7 / 16, "q": 19 / 32}.items():
        assert_mean(fit[name], mean)


def error_of(body, **data):
    with pytest.raises(ppl.Error) as caught:
        sample(body, **data)
    return str(caught.value)


def test_an_invalid_parameter_is_named():
    message = error_of("for (g in 1:3) {\n t[g] ~ dgamma(n[g]/2, s) }", n=[4, 0, 2], s=1)
    assert all(part in message for part in (":3:", "t[2]", "shape is 0", "n[2]")), message


def test_an_index_error_names_the_entry():
    body = "for (j in 1:2) { m[j] ~ dnorm(0,1) }\nfor (i in 1:3) { y[i] ~ dnorm(m[g[i]], 1) }"
    message = error_of(body, g=[1, 2, 3], y=[0, 0, 0])
    assert all(part in message for part in (":3:", "i = 3", "g[3] = 3", "1..2")), message


def test_a_pole_in_the_density():
    p = sample("p ~ dbeta(1, 0.05); y ~ dnorm(p,1)", y=1)["p"]
    assert_mean(p, 0.9590)
    # With p = 1 - v^20, the prior of v is uniform.
    mass, _ = integrate.quad(lambda v: normal(v**20), 0, 1)
    assert_mean(p > 1 - 1e-12, 1e-12**0.05 * normal(0) / mass)


@pytest.mark.filterwarnings("ignore::ppl.Notice")
def test_a_gamma_draw_with_a_tiny_shape():
    fit = sample("t ~ dgamma(0.001, 0.001); u ~ dnorm(0, t); log.t <- log(t)")
    assert not np.isnan(fit["t"]).any() and not np.isnan(fit["u"]).any()
    assert_moments(fit["log.t"], -993.67, special.polygamma(1, 0.001))


def test_a_dirichlet_draw_with_tiny_shapes():
    w = sample("w ~ ddirch(c(0.001, 0.001, 0.001))")["w"]
    np.testing.assert_allclose(w.sum(axis=-1), 1)
    assert_moments(w[..., 0], 1 / 3, 0.4707**2)


def test_a_converted_parameter():
    assert_moments(sample("x ~ dweib(2, 4)")["x"], 0.4431, 1 / 4 - 0.4431**2)


def test_one_missing_element_of_a_vector():
    x = sample("x[1:2] ~ dmnorm(zero, Q)", zero=[0, 0], Q=[[2, 1], [1, 2]], x=[1, None])["x"]
    assert (x[..., 0] == 1).all()
    assert_moments(x[..., 1], -1 / 2, 1 / 2)


def test_very_many_paths_through_the_graph():
    body = "a[1] ~ dnorm(0,1); for (t in 2:60) { a[t] <- (a[t-1] + a[t-1])/2 }; y ~ dnorm(a[60],1)"
    assert_moments(sample(body, y=1)["a[60]"], 1 / 2, 1 / 2)


def test_a_million_observations():
    y = np.ones(1_000_000)
    tracemalloc.start()
    try:
        fit = sample("m ~ dnorm(0,1); for (i in 1:length(y)) { y[i] ~ dnorm(m,1) }", y=y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 40 * y.nbytes
    assert_moments(fit["m"], 1e6 / (1e6 + 1), 1 / (1e6 + 1))


def test_chains_have_their_own_streams():
    first, second = (sample("m ~ dt(0,1,3); y ~ dnorm(m,1)", y=1)["m"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first[:, -1])) == 4
    correlations = np.corrcoef(first)[np.triu_indices(4, 1)]
    assert np.abs(correlations).max() < 0.2
