"""What a run's draws are worth, by ArviZ, and whether they can be believed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import hypot

import arviz
import numpy as np
from numpy.typing import NDArray

MOST_RHAT, LEAST_ESS = 1.05, 100
STANDARD_ERRORS = 5  # by which two right means may differ


@dataclass(frozen=True)
class Score:
    """`rate` is the least bulk ESS per second. `means` holds each mean and its standard error."""

    rate: float
    converged: bool
    means: Mapping[str, tuple[float, float]]


def score(draws: Mapping[str, NDArray[np.float64]], seconds: float) -> Score:
    """The score of draws shaped (chain, draw)."""
    ess = np.min([arviz.ess(x, method="bulk") for x in draws.values()])
    converged = ess >= LEAST_ESS and all(arviz.rhat(x) <= MOST_RHAT for x in draws.values())
    means = {name: (x.mean(), arviz.mcse(x).item()) for name, x in draws.items()}
    return Score(ess / seconds, bool(converged), means)


def fault(ours: Score, peers: Iterable[tuple[str, Score]]) -> str | None:
    """Why `ours` scores nothing. Only a peer that has converged can contradict it."""
    if not ours.converged:
        return "not converged"
    for tool, peer in peers:
        for name, (theirs, their_error) in peer.means.items():
            mean, error = ours.means[name]
            if peer.converged and abs(mean - theirs) > STANDARD_ERRORS * hypot(error, their_error):
                return f"{name} is {mean:.4g}, but {theirs:.4g} in {tool}"
    return None
