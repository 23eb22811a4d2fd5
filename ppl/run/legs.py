"""A leg: the stretch of work that every chain does before any does more.

Chains that keep in step can be stopped, saved and judged between any two legs. No result depends
on where the legs end.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl.graph.rows import Array
from ppl.run.program import Engine
from ppl.run.sampler import Chain
from ppl.run.streams import side_stream

_SCRATCH_VALUES = 1 << 18


class Harvest(NamedTuple):
    """Where one chain puts what a leg gives. `moments` is the (3, element) batch to add to."""

    draws: Array
    divergences: Array
    states: Array
    moments: Array


@dataclass(frozen=True)
class WarmUp:
    total: int
    sweeps: int

    def walk(self, engine: Engine, chain: Chain, harvest: Harvest) -> None:
        chain.warm_up(self.total, self.sweeps)


@dataclass(frozen=True)
class Draws:
    """A full state is kept after each number of draws in `stops`."""

    thin: int
    stops: range

    def walk(self, engine: Engine, chain: Chain, harvest: Harvest) -> None:
        columns = engine.monitors.state_columns
        if columns is not None:
            self._draw(engine, chain, harvest, 0, len(harvest.draws))
            harvest.states[...] = harvest.draws[self.stops.start - 1 :: self.stops.step, columns]
            return
        done = 0
        for number, stop in enumerate(self.stops):
            self._draw(engine, chain, harvest, done, stop)
            # So that the draws do not depend on which states are kept.
            with side_stream(chain.memory.generator):
                harvest.states[number] = chain.state(engine.recorder)[: engine.unknowns]
            done = stop
        if done < len(harvest.draws):
            self._draw(engine, chain, harvest, done, len(harvest.draws))

    def _draw(self, engine: Engine, chain: Chain, harvest: Harvest, start: int, stop: int) -> None:
        monitors = engine.monitors
        draws, divergences = harvest.draws[start:stop], harvest.divergences[start:stop]
        if not (monitors.running or monitors.observations):
            chain.sample(engine.recorder, draws, divergences, self.thin)
            return
        step = 1 + _SCRATCH_VALUES // (1 + len(monitors.cells))
        for first in range(0, len(draws), step):
            block = draws[first : first + step]
            rows = np.empty((len(block), len(monitors.cells)))
            chain.sample(engine.recorder, rows, divergences[first : first + step], self.thin)
            block[:, : monitors.copied] = rows[:, : monitors.copied]
            if monitors.observations:
                block[:, -1] = monitors.observations.deviance(rows[:, monitors.copied :])
            else:
                _accumulate(harvest.moments, rows[:, monitors.copied :])


Leg = WarmUp | Draws


def _accumulate(moments: Array, rows: Array) -> None:
    """Welford's update, a draw at a time so that rounding does not depend on the legs."""
    counts, mean, squares = moments
    count = counts[0]
    with np.errstate(all="ignore"):
        for row in rows:
            count += 1
            row -= mean
            row /= count
            mean += row
            row *= row
            row *= count * (count - 1)
            squares += row
    counts[:] = count
