"""Unknowns that only `sort` reads, whose order the posterior leaves uniform."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppl import jit
from ppl.graph import Application, Graph, ScalarDraw, cells_read, leaves, rows_reading, selected
from ppl.graph.rows import Array, at
from ppl.steps.machine import Machine
from ppl.steps.step import Step


def shuffles(graph: Graph) -> Iterator[Shuffle]:
    live = selected(graph.computed, graph.live)
    for each in live:
        if isinstance(each, Application) and each.name == "sort":
            sets, mask = each.inputs, graph.mask(each.inputs)
            readers = sum(rows_reading(other.links(), len(other), mask).sum() for other in live)
            if mask.sum() == sets.size and readers == len(sets) and _exchangeable(graph, sets):
                yield Shuffle(sets)


def _exchangeable(graph: Graph, sets: Array) -> bool:
    """Whether the cells of each row have one prior, and no other factor reads them."""
    mask = graph.mask(sets)
    draws = selected(graph.draws, mask)
    if len(draws) != 1 or not isinstance(draw := draws[0], ScalarDraw):
        return False
    if not (graph.unknown & ~graph.cyclic)[sets].all() or mask[cells_read(draw.links())].any():
        return False
    row_of = np.zeros(graph.size, int)
    row_of[draw.outputs[:, 0]] = np.arange(len(draw))
    columns = (draw.table.columns[leaf] for each in draw.arguments for leaf in leaves(each))
    alike = all((at(c, row_of[sets]) == at(c, row_of[sets[:, :1]])).all() for c in columns)
    strangers = (f.where(~mask[f.owners]) for f in graph.active_factors if not mask[f.owners].all())
    return alike and not any(mask[cells_read(each.links)].any() for each in strangers)


class Shuffle(Step):
    """Permutes each row of `sets` at random, for the stored draw alone.

    The next sweep puts them back first, so that other steps stay in the order they are tuned to.
    """

    kind = "gibbs"
    reason = "only their sorted values are used, so each stored draw has them in a random order"

    def __init__(self, sets: Array):
        self._width = sets.shape[1]
        self.cells = self.deferred = sets.ravel()

    def emit(self, machine: Machine) -> None:
        count = len(self.cells)
        self._partners = machine.program.buffer(count, jit.INT, np.arange(count))
        with jit.loop(0, machine.count(count), reverse=True) as place:
            self._swap(machine, place)
            self._partners[place] = place

    def finish(self, machine: Machine) -> None:
        """The shuffle of Fisher and Yates."""
        with jit.loop(machine.count(len(self.cells))) as place:
            choices = place % self._width + 1
            self._partners[place] = place - jit.integer(jit.random.uniform() * choices)
            self._swap(machine, place)

    def _swap(self, machine: Machine, place: jit.Value) -> None:
        one, other = (machine.column(self.cells, k) for k in (place, self._partners[place]))
        for plane in machine.planes_of(self.cells):
            plane[one], plane[other] = plane[other], plane[one]
