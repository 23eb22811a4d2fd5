"""The draws, full states and running moments of chains that keep in step."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.results import Record
from ppl.results.diagnostics import pool
from ppl.run.legs import Draws, Harvest
from ppl.run.memory import lengthened, require_memory
from ppl.run.program import Engine

MOST_STATES = 1000
STATE_BYTES = 2**27
_BATCHES = 4
_FORESIGHT = 8


@dataclass
class Position:
    """State k follows draw `(k + 1) * stride`. The moments have taken in `seen` draws."""

    thin: int
    count: int = 0
    stride: int = 1
    seen: int = 0
    batch_length: int = 8


class Store:
    """Arrays with a first axis of chains. When states or batches run out, their spacing doubles."""

    def __init__(self, engine: Engine, chains: int, position: Position):
        self.monitors, self.chains, self.at = engine.monitors, chains, position
        affordable = STATE_BYTES // (8 * max(1, engine.unknowns))
        self._most_states = max(1, min(MOST_STATES, affordable) // chains)
        self._draws = np.empty((chains, 0, self.monitors.width))
        self._divergences = np.empty((chains, 0), np.int32)
        self._states = np.empty((chains, self._most_states, engine.unknowns))
        shape = (chains, _BATCHES, 3, self.monitors.running_width)
        require_memory(math.prod(shape), "the running moments", "name fewer arrays with --monitor")
        self._moments = np.zeros(shape)

    def reserve(self, goal: int) -> None:
        """Make room for this many draws a chain."""
        if goal > self._draws.shape[1]:
            require_memory(
                self.chains * goal * (self.monitors.numbers_per_draw + 1),
                f"{goal:,} draws a chain",
                "keep fewer with --draws and --thin, or name fewer quantities with --monitor",
            )
            used = min(self.at.count, self._draws.shape[1])
            self._draws = lengthened(self._draws, used, goal)
            self._divergences = lengthened(self._divergences, used, goal)

    def next_leg(self, most: int, goal: int) -> tuple[Draws, list[Harvest]]:
        """A leg of up to `most` draws, and its place in the store. `advance` must follow it."""
        at = self.at
        kept = at.count // at.stride
        stop = min(at.count + most, self._last_draw_at_stride(goal))
        batch = min(at.seen // at.batch_length, _BATCHES - 1)
        if self.monitors.running:
            stop = min(stop, at.count + (batch + 1) * at.batch_length - at.seen)
        stops = range((kept + 1) * at.stride - at.count, stop - at.count + 1, at.stride)
        harvests = [
            Harvest(
                self._draws[chain, at.count : stop],
                self._divergences[chain, at.count : stop],
                self._states[chain, kept : kept + len(stops)],
                self._moments[chain, batch],
            )
            for chain in range(self.chains)
        ]
        return Draws(at.thin, stops), harvests

    def _last_draw_at_stride(self, goal: int) -> int:
        """A stride too short for the goal is given up early, as most of its states would go."""
        last = (self._most_states + 1) * self.at.stride - 1
        return goal if goal <= last else last // _FORESIGHT

    def make_way(self, goal: int) -> None:
        """Space out the states and batches, if the next draw would find them full."""
        at = self.at
        while at.count >= self._last_draw_at_stride(goal):
            self._drop_odd_states()
        if self.monitors.running and at.seen == _BATCHES * at.batch_length:
            for chain in self._moments:
                with np.errstate(all="ignore"):
                    chain[: _BATCHES // 2] = pool(chain.reshape(_BATCHES // 2, 2, 3, -1))
                chain[_BATCHES // 2 :] = 0
            at.batch_length *= 2

    def advance(self, count: int) -> None:
        self.at.count += count
        self.at.seen += count

    def _drop_odd_states(self) -> None:
        kept = self.at.count // self.at.stride
        self._states[:, : kept // 2] = self._states[:, 1:kept:2]
        self.at.stride *= 2

    def halve(self) -> None:
        """Keep every second one of an even number of draws, with the divergences of both."""
        at = self.at
        if at.stride == 1:
            self._drop_odd_states()
        self._draws = self._draws[:, 1 : at.count : 2].copy()
        pairs = self._divergences[:, : at.count].reshape(self.chains, -1, 2)
        self._divergences = pairs.sum(axis=2, dtype=np.int32)
        at.count, at.stride, at.thin = at.count // 2, at.stride // 2, at.thin * 2

    def clear(self, thin: int) -> None:
        self.at = Position(thin)
        self._moments[...] = 0

    def contents(self) -> dict[str, Any]:
        """The fields of a record, as views."""
        at = self.at
        kept = at.count // at.stride
        return {
            "quantities": self.monitors.quantities(self._draws[:, : at.count], self._moments),
            "divergences": self._divergences[:, : at.count],
            "states": self._states[:, :kept],
            "state_draws": at.stride * np.arange(1, kept + 1) - 1,
            "thin": at.thin,
        }

    def refill(self, record: Record) -> None:
        """The inverse of `contents`."""
        self.reserve(record.draw_count)
        self.monitors.refill(record.quantities, self._draws, self._moments)
        self._divergences[...] = record.divergences
        self._states[:, : record.states.shape[1]] = record.states
