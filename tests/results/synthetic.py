"""Records made of simulated draws."""

import numpy as np

from ppl.data.dataset import Dataset
from ppl.results import Likelihood, Quantity, Record


def autoregressive(rng, correlation, shape=(4, 1000)):
    """Stationary standard normal chains, as (chain, draw, ...)."""
    draws = rng.normal(size=shape)
    for at in range(1, shape[1]):
        draws[:, at] = correlation * draws[:, at - 1] + np.sqrt(1 - correlation**2) * draws[:, at]
    return draws


def quantity(name, draws, **changes):
    shape = draws.shape[2:]
    fields = {
        "free": np.ones(shape, dtype=bool),
        "discrete": False,
        "labels": (None,) * len(shape),
        "draws": draws.astype(float),
    }
    return Quantity(name, shape, **(fields | changes))


def running(name, draws, batches=8, **changes):
    """A quantity that keeps only the moments of these draws."""
    moments = [
        np.stack(
            [np.full_like(part[:, 0], part.shape[1]), part.mean(1), part.var(1) * part.shape[1]], 1
        )
        for part in np.array_split(draws, batches, axis=1)
    ]
    made = quantity(name, draws, moments=np.stack(moments, axis=1), **changes)
    made.draws = None
    return made


def record(*quantities, **changes):
    size = next((each.draws.shape[:2] for each in quantities if each.draws is not None), (4, 1000))
    fields = {
        "quantities": {each.name: each for each in quantities},
        "seed": 1,
        "warmup": 500,
        "thin": 1,
        "ess_target": 1000.0,
        "divergences": np.zeros(size, dtype=int),
        "interrupted": False,
        "model_name": "example.model",
        "model_text": "mu ~ Normal(0, 1)\n",
        "data": Dataset(),
        "observed": (),
        "settings": {},
        "states": np.zeros((size[0], 0, 0)),
        "state_draws": np.zeros(0, dtype=int),
        "checkpoint": {},
    }
    return Record(**(fields | changes))


def normal_fit(sd=1.0, count=30):
    """Exact draws for y ~ Normal(mu, sd) with a flat prior, and the likelihood of one in four."""
    rng = np.random.default_rng(1)
    y = rng.normal(size=count)
    mu = rng.normal(y.mean(), sd / np.sqrt(count), (4, 1000))
    kept = np.arange(3, 1000, 4)
    values = -0.5 * ((y - mu[:, kept, None]) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
    run = record(
        quantity("mu", mu),
        data=Dataset({"y": y}),
        observed=("y",),
        states=mu[:, kept, None],
        state_draws=kept,
    )
    return run, Likelihood({"y": values}, {"y": y}, ())
