"""Draws from conditionally specified models, against their exact means and variances."""

import itertools

import numpy as np
import pytest
from scipy import stats

import ppl

BATCHES = 40


def sample(text, data=None, **options):
    model = ppl.compile(text)
    return model.sample(
        data, chains=2, warmup=500, draws=10_000, seed=1, jobs=1, check=False, **options
    )


def assert_mean(draws, exact):
    """Within five Monte Carlo standard errors, by batch means."""
    batches = draws.reshape(BATCHES, -1, *draws.shape[2:]).mean(axis=1)
    error = batches.std(axis=0, ddof=1) / np.sqrt(BATCHES)
    np.testing.assert_array_less(abs(batches.mean(axis=0) - exact), 5 * error)


def assert_moments(draws, mean, variance):
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, variance)


def assert_weighted(draws, points, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(points, axis=0, weights=weights)
    assert_moments(draws, mean, np.average((points - mean) ** 2, axis=0, weights=weights))


@pytest.mark.parametrize("step", [{}, {"x1,x2": "metropolis"}], ids=["own", "joint"])
def test_bivariate_normal(step):
    text = """
    rho = 0.8
    x1 ~ Normal(rho*x2, sqrt(1-rho^2))
    x2 ~ Normal(rho*x1, sqrt(1-rho^2))
    """
    fit = sample(text, step=step)
    assert_moments(fit["x1"], 0, 1)
    assert_moments(fit["x2"], 0, 1)
    assert_mean(fit["x1"] * fit["x2"], 0.8)


def test_three_normals_with_a_child():
    fit = sample(
        """
        a ~ Normal(1 + 0.5*b - 0.25*c, precision=2)
        b ~ Normal(a + 0.3*c, precision=1)
        c ~ Normal(-1 - 0.125*a + 0.075*b, precision=4)
        y ~ Normal(a + c, 1)
        """,
        {"y": 2},
    )
    precision = np.array([[2, -1, 0.5], [-1, 1, -0.3], [0.5, -0.3, 4]])
    covariance = np.linalg.inv(precision + np.outer([1, 0, 1], [1, 0, 1]))
    draws = np.stack([fit[name] for name in "abc"], axis=-1)
    assert_moments(draws, covariance @ [2 + 2, 0, -4 + 2], np.diag(covariance))


@pytest.mark.parametrize("step", [{}, {"x,p": "metropolis"}], ids=["own", "joint"])
def test_beta_binomial(step):
    fit = sample("x ~ Binomial(16, p); p ~ Beta(x + 2, 16 - x + 4)", step=step)
    assert_moments(fit["x"], *stats.betabinom.stats(16, 2, 4))
    assert_moments(fit["p"], *stats.beta.stats(2, 4))


def test_ising_field_by_enumeration():
    text = """
    for i in 1:3 { for j in 1:3 {
      s[i, j] = ifelse(i > 1, 2*x[i-1, j] - 1, 0) + ifelse(i < 3, 2*x[i+1, j] - 1, 0) +
                ifelse(j > 1, 2*x[i, j-1] - 1, 0) + ifelse(j < 3, 2*x[i, j+1] - 1, 0)
      x[i, j] ~ Bernoulli(ilogit(0.8*s[i, j]))
      y[i, j] ~ Bernoulli(0.3 + 0.4*x[i, j])
    } }"""
    seen = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1]])
    x = np.reshape(list(itertools.product([0, 1], repeat=9)), (-1, 3, 3))
    spins = 2 * x - 1
    bonds = (spins[:, 1:] * spins[:, :-1]).sum((1, 2)) + (spins[..., 1:] * spins[..., :-1]).sum(
        (1, 2)
    )
    log_weights = 0.4 * bonds + stats.bernoulli.logpmf(seen, 0.3 + 0.4 * x).sum((1, 2))
    draws = sample(text, {"y": seen}, monitor=["x"])["x"]
    assert_weighted(draws, x, log_weights)
    assert_weighted(draws.sum((2, 3)), x.sum((1, 2)), log_weights)


EDGES = sum(np.eye(8, k=k) for k in (-3, -1, 1, 3))
DEGREES, Y = EDGES.sum(axis=1), np.array([1.2, 0.3, 1.9, 2.4, -0.5, 0.8, 2.2, 1.1])


def car(prior, rho, tau, mu=0):
    text = f"""
    {prior}
    for i in 1:8 {{ x[i] ~ Normal({mu} + {rho}*W[i, :] @ (x - {mu})/d[i], precision={tau}*d[i]) }}
    y ~ Normal(x, 0.5)
    """
    return sample(text, {"W": EDGES, "d": DEGREES, "y": Y})


@np.vectorize
def log_evidence(rho, tau, mu=0):
    """The density of y with x integrated out, up to a constant."""
    precision = tau * (np.diag(DEGREES) - rho * EDGES)
    spectrum, posterior = np.linalg.eigvalsh(precision), precision + 4 * np.eye(8)
    ratio = np.log(spectrum[spectrum > 1e-9]).sum() - np.linalg.slogdet(posterior).logabsdet
    return ratio / 2 + 8 * (Y - mu) @ np.linalg.solve(posterior, Y - mu) - 2 * (Y - mu) @ (Y - mu)


def midpoints(low, high):
    return low + (high - low) * (np.arange(1000) + 0.5) / 1000


@pytest.mark.parametrize("rho", [0.9, 1])
def test_car_with_unknown_precision(rho):
    tau = midpoints(0, 15)
    log_weights = stats.gamma.logpdf(tau, 3, scale=0.5) + log_evidence(rho, tau)
    assert_weighted(car("tau ~ Gamma(3, 2)", rho, "tau")["tau"], tau, log_weights)


def test_car_with_unknown_rho():
    rho = midpoints(-1, 1)
    assert_weighted(car("rho ~ Uniform(-2, 2)", "rho", 1)["rho"], rho, log_evidence(rho, 1))


def test_car_with_unknown_mean():
    mu = midpoints(-6, 6)
    log_weights = stats.norm.logpdf(mu) + log_evidence(0.7, 1, mu)
    assert_weighted(car("mu ~ Normal(0, 1)", 0.7, 1, "mu")["mu"], mu, log_weights)
