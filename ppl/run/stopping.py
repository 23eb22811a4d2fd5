"""How long a run with no fixed length goes on. Nothing here looks at the clock."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ppl.results import Summary
from ppl.run.options import DEFAULT_ESS
from ppl.run.store import Store

# For each chain, and for each thousand of the target ESS. 10⁹ of work takes about a second.
MOST_SWEEPS = 4_000_000
MOST_WORK = 6e10

_CHEAP_WORK = 3e8  # a chain's share of a round that nobody waits for
_DIAGNOSIS_WORK = 150  # for each stored number
_ROUND = 40  # divides every goal, so that the draws can be halved three times
_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.25, 1.5, 8.0
_INSPECTED = 10


def _rounded(draws: float) -> int:
    return _ROUND * math.ceil(draws / _ROUND)


@dataclass
class Pursuit:
    """A run towards an ESS: the draws that a chain may store, and the counts at which it stops."""

    capacity: int
    last_sweep: float
    last_work: float

    @classmethod
    def begin(cls, ess: float, store: Store, sweeps: int, work: float) -> Pursuit:
        scale = max(1.0, ess / DEFAULT_ESS)
        capacity = max(2000, _rounded(8 * ess / store.chains), store.at.count)
        return cls(capacity, sweeps + scale * MOST_SWEEPS, work + scale * MOST_WORK)

    def first_goal(self, ess: float, store: Store, sweeps: int, work: float) -> int:
        """Four times the target if that is cheap, and otherwise little more than could do."""
        each = store.at.thin * work / max(sweeps, 1) + _DIAGNOSIS_WORK * store.monitors.width
        least, most = max(100, 1.4 * ess / store.chains), max(1000, 4 * ess / store.chains)
        return _rounded(np.clip(_CHEAP_WORK / max(each, 1), least, most))

    def extend(self, summary: Summary, store: Store, sweeps: int, work: float) -> int | None:
        """The next goal, with the store thinned or emptied for it, or None at the cap."""
        held = store.at.count * store.at.thin
        allowed = min(self.last_sweep - sweeps, (self.last_work - work) * sweeps / max(work, 1))
        if allowed < held / 4:
            return None
        growth = float(np.clip(_MARGIN * summary.verdict.shortfall, _LEAST_GROWTH, _MOST_GROWTH))
        # Where the run must grow many times over, its start costs little to lose.
        if allowed >= 2 * held and (growth == _MOST_GROWTH or _began_astray(summary)):
            wanted, thin = min(growth * held, allowed), store.at.thin
            store.clear(thin * math.ceil(wanted / thin / self.capacity))
            return _rounded(wanted / store.at.thin)
        wanted = min(growth * held, held + allowed)
        while wanted / store.at.thin > self.capacity and store.at.count % 2 == 0:
            store.halve()
        return _rounded(wanted / store.at.thin)


def _began_astray(summary: Summary) -> bool:
    """Whether a failing element's first draws lie far from those of the run's second half."""
    for row in summary.verdict.failing_rows[:_INSPECTED]:
        quantity = summary.elements.owner(row)
        if quantity.draws is not None and not quantity.discrete:
            series = summary.elements.series(row)
            count = series.shape[1]
            low, high = series[:, count // 2 :].min(), series[:, count // 2 :].max()
            with np.errstate(all="ignore"):
                early = np.median(series[:, : 1 + count // 50], axis=1)
                if (np.maximum(low - early, early - high) > (high - low) / 2).any():
                    return True
    return False
