"""Unknowns that only `sort` reads, whose order the posterior leaves uniform."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppl import jit
from ppl.graph import Application, Graph, ScalarDraw, cells_read, leaves, rows_reading, selected
from ppl.graph.rows import Array, at
from ppl.steps.computing import elements
from ppl.steps.machine import Machine
from ppl.steps.step import Step
from ppl.steps.walker import Register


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
    draw, *others = selected(graph.draws, mask) or [None]
    if (
        others
        or not isinstance(draw, ScalarDraw)
        or not (graph.unknown & ~graph.cyclic)[sets].all()
    ):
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
        self._sets = sets
        self.cells = self.deferred = sets.ravel()

    def emit(self, machine: Machine) -> None:
        planes, self._pending = machine.planes_of(self.cells), Register(machine)
        self._saved = [(plane, machine.program.buffer(len(self.cells))) for plane in planes]
        with jit.when(self._pending.value > 0), machine.rows(machine.whole(len(self.cells))) as k:
            for plane, saved in self._saved:
                plane[machine.column(self.cells, k)] = saved[k]
        self._pending.value = 0.0

    def finish(self, machine: Machine) -> None:
        """The shuffle of Fisher and Yates."""
        self._pending.value, (count, width) = 1.0, self._sets.shape
        with (
            jit.loop(machine.count(count)) as unit,
            elements(machine, self._sets, unit) as (k, cell),
        ):
            place = unit * width + jit.integer(jit.random.uniform() * (k + 1))
            other = machine.column(self.cells, place)
            for plane, saved in self._saved:
                saved[unit * width + k] = plane[cell]
                plane[cell], plane[other] = plane[other], plane[cell]
