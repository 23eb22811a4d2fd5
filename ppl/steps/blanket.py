"""The Markov blankets of some unknowns, arranged so that independent ones are updated together.

This is the general path: whatever the model, an unknown's blanket gives its conditional density.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ppl import jit
from ppl.graph import Factor, Graph, Link, selected
from ppl.graph.arrows import boolean_matrix
from ppl.graph.limits import require_room
from ppl.graph.rows import Array
from ppl.steps import sequence
from ppl.steps.computing import compute
from ppl.steps.machine import Machine, Row
from ppl.steps.schedule import Batches, colour
from ppl.symbolic.conditionals import counts, factors_for

_MOST_COPIED = 8_000_000  # numbers; larger tables are reached through an index


@dataclass(frozen=True)
class Part:
    """Rows of a factor in batches, and the unit that each place in the batches counts for."""

    factor: Factor
    units: Array
    batches: Batches


class Blanket:
    """A unit is a row of `cells`: the cells that change together. Those in one batch share no
    factor, so they are independent given the rest. Units are numbered batch by batch.
    """

    def __init__(self, graph: Graph, cells: Array, factors: Iterable[Factor] | None = None):
        """Only `factors`, if given, can keep units out of one batch."""
        self.graph = graph
        cells = cells.reshape(len(cells), -1)
        moved = graph.moved_by(cells.ravel())
        self._slots = np.where(moved, np.cumsum(moved) - 1, -1)
        self._computed = selected(graph.computed, moved & graph.live)
        self._influence = self._closure(cells, int(moved.sum()))
        self.factors = list(
            factors_for(graph, cells.ravel(), moved) if factors is None else factors
        )
        self._incidences = [self._incidence(each.links, len(each)) for each in self.factors]
        colours = colour(self._incidences, len(cells))
        self._order = np.argsort(colours, kind="stable")
        self._place = np.argsort(self._order)
        self.cells, self.colours = cells[self._order], colours[self._order]
        self.batches = Batches(self.colours, int(colours.max()) + 1)

    def __len__(self) -> int:
        return len(self.cells)

    def _direct(self, links: Iterable[Link], rows: int, slots: int) -> csr_array:
        """(row × moved cell)"""
        total = csr_array((rows, slots), dtype=bool)
        for link in links:
            found = self._slots[link.addresses]
            groups, places = np.nonzero(found >= 0)
            if len(groups):
                cells = boolean_matrix(groups, found[groups, places], (len(found), slots))
                total = total + boolean_matrix(link.rows, link.group, (rows, len(found))) @ cells
        return total

    def _closure(self, cells: Array, slots: int) -> csr_array:
        """(moved cell × unit): the units that each cell changes with."""
        units = np.repeat(np.arange(len(cells)), cells.shape[1])
        reached = frontier = boolean_matrix(self._slots[cells.ravel()], units, (slots, len(cells)))
        step = csr_array((slots, slots), dtype=bool)
        for each in self._computed:
            owners = np.repeat(np.arange(len(each)), each.outputs.shape[1])
            outputs = boolean_matrix(self._slots[each.outputs.ravel()], owners, (slots, len(each)))
            step = step + outputs @ self._direct(each.links(), len(each), slots)
        while step.nnz and frontier.nnz:
            frontier = (step @ frontier) > reached
            reached = reached + frontier
            require_room(
                reached.nnz, "the dependence of formulas on unknowns", self._computed[0].span
            )
        return reached

    def _incidence(self, links: Iterable[Link], rows: int) -> csr_array:
        """(row × unit)"""
        return self._direct(links, rows, self._influence.shape[0]) @ self._influence

    def parts(self) -> list[Part]:
        """Every row that counts for a unit. In a cycle, only the unit's own conditional does."""
        graph, parts = self.graph, []
        for factor, incidence in zip(self.factors, self._incidences, strict=True):
            rows, units = incidence.nonzero()
            units = self._place[units]
            if (own := counts(graph, factor, rows, self.cells[units, 0])).any():
                parts.append(self.arrange(factor, rows[own], units[own]))
        return parts

    def arrange(self, factor: Factor, rows: Array, units: Array) -> Part:
        order = np.lexsort((rows, self.colours[units]))
        rows, units, count = rows[order], units[order], self.batches.count
        if len(rows) > len(factor) and len(rows) * len(factor.table.columns) > _MOST_COPIED:
            return Part(factor, units, Batches(self.colours[units], count, rows))
        same = len(rows) == len(factor) and np.array_equal(rows, np.arange(len(rows)))
        return Part(
            factor if same else factor.take(rows), units, Batches(self.colours[units], count)
        )

    def accumulate(
        self,
        machine: Machine,
        part: Part,
        batch: jit.Value,
        terms: Callable[[Row], Sequence[jit.Value]],
        totals: Sequence[jit.Array],
    ) -> None:
        """Add each row's terms to the totals of its unit."""
        extent = part.batches.extent(machine, batch)
        sums = [jit.Sum() for _ in totals] if self.batches.count == len(self) else None
        with machine.rows(replace(extent, index=None)) as place:
            row = Row(
                machine, part.factor.table, place if extent.index is None else extent.index[place]
            )
            for k, term in enumerate(terms(row)):
                if sums is None:
                    totals[k].add(machine.column(part.units, place), term)
                else:
                    sums[k].add(term)
        for total, each in zip(totals, sums or (), strict=False):
            total.add(batch, each.value)

    def refresher(self, machine: Machine) -> Callable[[jit.Value], None]:
        """A function of a batch, which brings the cells that are computed from it up to date."""
        if not self._computed:
            return lambda _: None
        members = []
        for each in self._computed:
            rows, units = self._influence[self._slots[each.outputs[:, 0]]].nonzero()
            pairs = np.unique(
                rows * np.int64(self.batches.count) + self.colours[self._place[units]]
            )
            members.append(np.divmod(pairs, self.batches.count))
        order = sequence.Sequence(self.graph, self._computed, members, self.batches.count)

        def body(batch: jit.Value) -> None:
            order.run(machine, lambda each, extent: compute(each, machine, extent), batch)

        return machine.program.function(body, jit.INT)


def _log_density(factor: Factor, row: Row) -> list[jit.Value]:
    return [row.log_density(factor)]


class Conditionals:
    """Native functions of a batch. `evaluate` leaves each unit's conditional log density, up to a
    constant, in `log_density`, after bringing computed cells up to date as `refresh` does."""

    def __init__(self, machine: Machine, blanket: Blanket):
        self.log_density = machine.scratch(len(blanket))
        self.refresh = blanket.refresher(machine)

        def body(batch: jit.Value) -> None:
            self.refresh(batch)
            with machine.rows(blanket.batches.extent(machine, batch)) as unit:
                self.log_density[unit] = 0.0
            for part in blanket.parts():
                terms = partial(_log_density, part.factor)
                blanket.accumulate(machine, part, batch, terms, [self.log_density])

        self.evaluate = machine.program.function(body, jit.INT)
