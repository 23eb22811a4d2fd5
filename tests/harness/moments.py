"""Compares a run's draws with exact moments, in Monte Carlo standard errors."""

import numpy as np
from scipy import integrate

import ppl

_BATCHES = 20  # in each chain


def sample(text, data=None, **options):
    """A run with the default settings, which must converge."""
    fit = ppl.compile(text).sample(data, seed=1, quiet=True, **options)
    assert fit.converged, fit.summary()
    return fit


def assert_mean(values, exact):
    """`values` is (chain, draw). With four chains, a right sampler fails about 1 time in 40,000."""
    assert np.isfinite(values).all()
    excess = values[:, : values.shape[1] // _BATCHES * _BATCHES] - exact
    means = excess.reshape(len(values) * _BATCHES, -1).mean(axis=1)
    error = means.std(ddof=1) / np.sqrt(len(means))
    assert excess.var() > 300 * error**2, "too few effective draws"
    assert abs(means.mean()) < 4.5 * error, f"off by {means.mean() / error:+.1f} standard errors"


def assert_moments(values, mean, variance):
    standard = (values - mean) / np.sqrt(variance)
    assert_mean(standard, 0)
    assert_mean(standard**2, 1)


def moments_of(density, low, high):
    """The mean and variance of an unnormalised density, by quadrature."""
    mass, first, second = (
        integrate.quad(lambda x, k=k: x**k * density(x), low, high)[0] for k in range(3)
    )
    return first / mass, second / mass - (first / mass) ** 2
