"""Simulation-based calibration (Talts and others 2018) of whole runs, with the default settings."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

import ppl

GUILTY = 1e-4


def ranks(model, compiled):
    """Where the truth lies among the draws of each unknown's last element, from 0 to 1."""
    fit = compiled.sample(model.data, seed=model.seed, quiet=True, jobs=1)
    rng = np.random.default_rng([model.seed, 4])
    for name in model.reference.drawn:
        if name not in model.observed:
            truth = model.truth[name]
            excess = fit[name].reshape(-1, truth.size)[:, -1] - truth.flat[-1]
            below, level = np.sum(excess < 0), np.sum(excess == 0)
            yield (below + rng.random() * (level + 1)) / (len(excess) + 1)


def p_value(model, runs):
    """That the ranks are uniform: their normal scores have mean 0 and mean square 1."""
    compiled = ppl.compile(model.text)
    found = [list(ranks(replace(model, seed=seed), compiled)) for seed in range(runs)]
    scores = special.ndtri(found)
    tails = [
        stats.norm.cdf(scores.sum(axis=0), scale=np.sqrt(runs)),
        stats.chi2.cdf((scores**2).sum(axis=0), runs),
    ]
    return min(1.0, 2 * np.size(tails) * min(np.min(tails), 1 - np.max(tails)))
