"""Pareto-smoothed importance sampling, for many observations at once.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024, JMLR 25(72)), and the figures
equal ArviZ's. Unlike ArviZ, ratios whose whole tail is one value count as bounded, with k = -inf.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.results.record import Floats

_SHORTEST_TAIL = 5
_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10


@np.errstate(all="ignore")
def leave_one_out(values: Floats, efficiency: float) -> tuple[Floats, Floats]:
    """Each log predictive density and Pareto k, from (observation, draw) log likelihoods.

    `efficiency` is the number of effective draws per draw.
    """
    count, draws = values.shape
    longest = math.ceil(min(draws / 5, 3 * math.sqrt(draws / efficiency)))
    lowest = values.min(axis=1)
    ratios = np.exp(lowest[:, None] - values)
    ratios.partition(-longest - 1, axis=1)
    largest = np.sort(ratios[:, -longest - 1 :], axis=1)
    cutoff, raw = np.maximum(largest[:, :1], np.finfo(float).tiny), largest[:, 1:]

    # Ratios that tie with the cutoff are not in the tail, so tails differ in length.
    lengths = np.count_nonzero(raw > cutoff, axis=1)
    smooth, shape = raw.copy(), np.full(count, np.inf)
    for length in np.unique(lengths[lengths >= _SHORTEST_TAIL]):
        rows = lengths == length
        smooth[rows, -length:], shape[rows] = _smoothed(raw[rows, -length:], cutoff[rows])
    shape[cutoff[:, 0] == 1] = -np.inf

    # A raw ratio times its likelihood is exp(lowest), whichever the draw.
    weighted = draws - longest + np.where(raw > cutoff, smooth / raw, 1).sum(axis=1)
    total = ratios[:, :-longest].sum(axis=1) + smooth.sum(axis=1)
    return lowest + np.log(weighted / total), shape


def _smoothed(tails: Floats, cutoff: Floats) -> tuple[Floats, Floats]:
    """Sorted ratios as the quantiles of their fitted distribution, at most 1, and its shape."""
    length = tails.shape[1]
    shape, scale = _fit_pareto(tails - cutoff)
    shape = (length * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (length + _PRIOR_DRAWS)
    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    quantiles = cutoff + scale * np.expm1(-shape * log_survival) / shape
    return np.where(np.isnan(quantiles), tails, np.minimum(quantiles, 1)), shape[:, 0]


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """The generalised Pareto shape and scale of each sorted row, as columns.

    Zhang and Stephens (2009, Technometrics 51(3)) average θ = -shape / scale over a grid, weighted
    by its profile likelihood.
    """

    def shape_at(theta: Floats) -> Floats:
        return np.log1p(-theta[:, None] * excess).mean(axis=1)

    length = excess.shape[1]
    points, quartile = 30 + math.isqrt(length), excess[:, (length + 2) // 4 - 1]
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1] + steps[:, None] / (3 * quartile)
    shapes = np.array([shape_at(theta) for theta in grid])
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    theta = np.average(grid, axis=0, weights=np.exp(profile - profile.max(axis=0)))
    shape = shape_at(theta)
    return shape[:, None], (-shape / theta)[:, None]
