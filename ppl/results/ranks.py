"""Quantiles and normal scores of many samples at once, from rows that are already sorted."""

from __future__ import annotations

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ppl.results.record import Floats, Integers


def sort_rows(rows: Floats) -> tuple[Floats, Integers]:
    """Each row in order, and the flat position in `rows` that each value came from."""
    origins = np.argsort(rows, axis=1)
    origins += np.arange(0, rows.size, rows.shape[1])[:, None]
    return rows.take(origins), origins


def quantile(ordered: Floats, probability: float) -> Floats:
    """Each sorted row's quantile, interpolated as NumPy does, but right next to infinities."""
    below, weight = divmod(probability * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(below)], ordered[:, int(below) + (weight > 0)]
    return np.where(low == high, low, low * (1 - weight) + high * weight)


def normal_scores(ordered: Floats, origins: Integers) -> Floats:
    """The normal score of each value's rank in its row, put back at the value's origin.

    Tied values share their mean rank.
    """
    size = ordered.shape[1]
    table = _score_table(size)
    scores = np.empty(ordered.size)
    scores[origins] = np.ascontiguousarray(table[::2])

    repeats = np.zeros(ordered.size + 1, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:-1].reshape(ordered.shape)[:, 1:])
    first, last = np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2).T
    tied = origins.ravel()[repeats[1:] | repeats[:-1]]
    scores[tied] = np.repeat(table[first % size + last % size], last - first + 1)
    return scores.reshape(ordered.shape)


def folded_scores(ordered: Floats, origins: Integers) -> Floats:
    """The normal scores of the distances from each row's median."""
    median = quantile(ordered, 0.5)[:, None]
    # `fmax` puts an infinite value at distance 0, not NaN, from an infinite median.
    distances, positions = sort_rows(np.fmax(np.abs(ordered - median), 0))
    return normal_scores(distances, origins.take(positions))


@lru_cache(maxsize=1)
def _score_table(size: int) -> Floats:
    """Blom's scores for the ranks 1, 1.5, 2, ..., `size`."""
    probabilities = (np.arange(2, size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), dtype=np.float64)
    return np.concatenate([lower, [0.0], -lower[::-1]])
