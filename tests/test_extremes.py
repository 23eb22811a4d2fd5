"""Values at the edges of floating point give the right posterior, with the default settings."""

import numpy as np
import pytest
from harness.moments import assert_mean, assert_moments, moments_of, sample
from scipy import special, stats

NOISE = np.random.default_rng(0).normal(size=30)
EVERY_STEP = pytest.mark.parametrize("kind", [None, "metropolis", "slice", "nuts"])
NO_GRADIENT = pytest.mark.parametrize("kind", [None, "metropolis", "slice"])


def forcing(kind, names):
    return {"step": {names: kind}} if kind else {}


def assert_log_gamma(values, shape, rate):
    assert_moments(values, special.digamma(shape) - np.log(rate), special.polygamma(1, shape))


@NO_GRADIENT
def test_a_tiny_gamma_shape(kind):
    text = "t ~ Gamma(0.001, 0.001); y ~ Poisson(t); l = log(t)"
    assert_log_gamma(sample(text, {"y": 0}, monitor="l", **forcing(kind, "t"))["l"], 0.001, 1.001)


@NO_GRADIENT
def test_tiny_beta_shapes(kind):
    text = "p ~ Beta(0.001, 0.002); y ~ Binomial(3, p); l = log(1 - p)"
    values = sample(text, {"y": 3}, monitor="l", **forcing(kind, "p"))["l"]
    mean, variance = (special.polygamma(k, 0.002) - special.polygamma(k, 3.003) for k in (0, 1))
    assert_moments(values, mean, variance)


@pytest.mark.parametrize("kind", [None, "metropolis", "nuts"])
def test_tiny_dirichlet_shapes(kind):
    text = "w[1:3] ~ Dirichlet([0.002, 0.002, 0.002]); y ~ Categorical(w); l = log(w[3])"
    values = sample(text, {"y": [1, 1, 2]}, monitor="l", **forcing(kind, "w"))["l"]
    mean, variance = (special.polygamma(k, 0.002) - special.polygamma(k, 3.006) for k in (0, 1))
    assert_moments(values, mean, variance)


def test_a_layer_with_tiny_shapes():
    text = "b ~ Gamma(2, 1); t[1:3] ~ Gamma(0.001, b); y ~ Poisson(t)"
    exact = moments_of(lambda b: b**1.003 * np.exp(-b) / (1 + b) ** 4.003, 0, 60)
    assert_moments(sample(text, {"y": [0, 0, 4]}, monitor="b")["b"], *exact)


def test_a_pole_at_zero():
    v = sample("t ~ Gamma(0.05, 1); y ~ Normal(t, 1); v = t^0.05", {"y": 1})["v"]
    assert_moments(v, *moments_of(lambda v: np.exp(-(v**20) - (1 - v**20) ** 2 / 2), 0, 1.3))


@pytest.mark.parametrize(("centre", "unit"), [(1e9, 1), (0, 1e9), (0, 1e-9), (1, 1e-9)])
@pytest.mark.parametrize("kind", [None, "nuts"])
def test_data_that_are_huge_or_tiny(centre, unit, kind):
    text = "m ~ Flat(); log_sd ~ Flat(); y ~ Normal(m, exp(log_sd))"
    fit = sample(text, {"y": centre + unit * NOISE}, **forcing(kind, "m,log_sd"))
    squares, n = NOISE.var() * len(NOISE), len(NOISE)
    assert_moments((fit["m"] - centre) / unit, NOISE.mean(), squares / n / (n - 3))
    assert_log_gamma(-2 * (fit["log_sd"] - np.log(unit)), (n - 1) / 2, squares / 2)


def test_a_covariate_near_a_billion():
    x = np.arange(30.0) - 14.5
    fit = sample("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b*x, 1)", {"x": 1e9 + x, "y": NOISE + x})
    assert_moments(fit["b"], 1 + NOISE @ x / (x @ x), 1 / (x @ x))


def test_counts_near_a_billion():
    fit = sample("l ~ Flat(); y ~ Poisson(exp(l))", {"y": [1e9, 1e9 + 40_000]})
    assert_log_gamma(fit["l"], 2e9 + 40_000, 2)


@EVERY_STEP
def test_truncation_40_sd_out(kind):
    text = "x ~ Truncated(Normal(0, 1), lower=40); y ~ Normal(x, 1)"
    exact = stats.truncnorm(40 * 2**0.5, np.inf, scale=0.5**0.5)
    assert_moments(sample(text, {"y": 0}, **forcing(kind, "x"))["x"], exact.mean(), exact.var())


@pytest.mark.parametrize("law", ["Truncated", "Censored"])
def test_an_observation_40_sd_out(law):
    fit = sample(f"m ~ Normal(0, 0.1); y ~ {law}(Normal(m, 1), lower=40, upper=41)", {"y": 41})

    def log_likelihood(m):
        if law == "Censored":
            return special.log_ndtr(m - 41)
        mass = special.log_ndtr(m - 40)
        return -((41 - m) ** 2) / 2 - mass - np.log1p(-np.exp(special.log_ndtr(m - 41) - mass))

    def density(m):
        return np.exp(-50 * m**2 + log_likelihood(m) - log_likelihood(0))

    assert_moments(fit["m"], *moments_of(density, -1, 1.5))


@pytest.mark.parametrize("sign", [1, -1])
@EVERY_STEP
def test_logits_of_800(sign, kind):
    """The unlikely outcomes each tilt the prior by exp(∓b), and the likely one says nothing."""
    text = "b ~ Normal(0, 1); y ~ Bernoulli(ilogit(x + b))"
    data = {"x": [800 * sign] * 3, "y": [sign < 0, sign < 0, sign > 0]}
    assert_moments(sample(text, data, **forcing(kind, "b"))["b"], -2 * sign, 1)


def test_a_softmax_of_800():
    text = "b ~ Normal(0, 1); y ~ Categorical(softmax([b - 800, 800, 0]))"
    assert_moments(sample(text, {"y": 1})["b"], 1, 1)


def test_a_hidden_chain_whose_weights_all_underflow():
    text = """z[1] ~ Categorical([1, 1])
    for t in 2:3 { z[t] ~ Categorical(P[z[t - 1], :]) }
    y ~ Normal(100*z, 1)"""
    # Each of the first two observations favours a different state by 5,000 in the log.
    fit = sample(text, {"P": [[1, 0], [0, 1]], "y": [100, 200, 150.01]})
    assert_mean(fit["z[1]"] - 1, special.expit(1))


@pytest.mark.parametrize("kind", [None, "nuts"])
def test_a_nearly_singular_covariance(kind):
    rho = 1 - 1e-10
    text = "x[1:2] ~ MvNormal([0, 0], S); y ~ Normal(x[1], 1)"
    x = sample(text, {"S": [[1, rho], [rho, 1]], "y": 1}, **forcing(kind, "x"))["x"]
    assert_moments(x[..., 0], 1 / 2, 1 / 2)
    assert_moments(x[..., 1] - rho * x[..., 0], 0, 1 - rho**2)


def test_a_nearly_singular_wishart():
    text = "Q[1:2, 1:2] ~ Wishart(3, rate=R); for i in 1:30 { y[i, :] ~ MvNormal(m, precision=Q) }"
    y = NOISE[:, None] + 1e-5 * NOISE[::-1, None] * [1, -1]
    rate = 1e-10 * np.eye(2)
    scale = np.linalg.inv(rate + y.T @ y)[0, 0]
    fit = sample(text, {"R": rate, "m": [0, 0], "y": y})
    assert_moments(fit["Q[1,1]"], 33 * scale, 66 * scale**2)


def test_collinear_columns_under_vague_priors():
    text = "b[1:2] ~ Normal(0, 1e5); y ~ Normal(b[1] + b[2], 0.01)"
    b = sample(text, {"y": NOISE / 100})["b"]
    assert_moments(b.sum(axis=-1), NOISE.mean() / 100, 1e-4 / 30)
    assert_moments(b[..., 0] - b[..., 1], 0, 2e10)


@EVERY_STEP
@pytest.mark.filterwarnings("ignore::ppl.Notice")
def test_invalid_proposals_are_rejected(kind):
    text = "r ~ Normal(1, 1); y ~ Poisson(sqrt(r))"
    exact = moments_of(lambda r: stats.norm.pdf(r, 1) * r**3 * np.exp(-np.sqrt(r)), 0, 12)
    assert_moments(sample(text, {"y": 6}, **forcing(kind, "r"))["r"], *exact)
