"""What exact draws of scalar unknowns share: sums of coefficients over their blankets."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sympy import Expr

from ppl import jit
from ppl.graph import Graph, Pick
from ppl.graph.rows import Array, full
from ppl.steps.blanket import Blanket
from ppl.steps.machine import Extent, Machine, Row
from ppl.steps.step import Step
from ppl.symbolic.conditionals import Contribution, settled_sums, touching


class Summing(Step):
    """Sums the coefficients of the sufficient statistics for each cell, and draws.

    A conditional that is improper for the present values of the rest leaves its cell as it is,
    which is invariant because those values do not include the cell's own.
    """

    kind = "gibbs"

    def __init__(
        self,
        graph: Graph,
        cells: Array,
        statistics: Sequence[Expr],
        contributions: Sequence[Contribution],
    ):
        self.graph, self.cells = graph, cells
        self._statistics, self._contributions = statistics, contributions

    @abstractmethod
    def _draw(self, machine: Machine, cells: Array, units: Extent, totals: list[jit.Array]) -> None:
        """`totals` are the coefficients, and then the bounds if any row narrows them."""

    def emit(self, machine: Machine) -> None:
        graph, contributions, mask = self.graph, self._contributions, self.graph.mask(self.cells)
        factors = dict.fromkeys(each.factor for each in contributions)
        blanket = Blanket(graph, self.cells, [f for f in factors if len(touching(f, mask)) > 1])
        cells = blanket.cells[:, 0]
        unit_of = np.full(graph.size, len(cells))  # The last total takes what is not ours.
        unit_of[cells] = np.arange(len(cells))
        starts = [settled_sums(contributions, s, unit_of, len(cells)) for s in self._statistics]
        if any(each.limits for each in contributions):
            starts += [graph.ranges.low[cells], graph.ranges.high[cells]]
        totals, refresh = (
            [machine.scratch(len(cells) + 1) for _ in starts],
            blanket.refresher(machine),
        )
        with blanket.batches.each(machine) as batch:
            units = blanket.batches.extent(machine, batch)
            with machine.rows(units) as unit:
                for total, start in zip(totals, starts, strict=True):
                    total[unit] = machine.column(start, unit)
            for contribution in contributions:
                self._add(machine, blanket, batch, contribution, unit_of, totals)
            self._draw(machine, cells, units, totals)
            refresh(batch)

    def _add(
        self,
        machine: Machine,
        blanket: Blanket,
        batch: jit.Value,
        contribution: Contribution,
        unit_of: Array,
        totals: list[jit.Array],
    ) -> None:
        x, factor = contribution.x, contribution.factor
        varying = {totals[self._statistics.index(s)]: c for s, c in contribution.varying.items()}
        if isinstance(x, Pick):
            with machine.each(factor.table, machine.whole(len(factor))) as row:
                unit = machine.column(unit_of, row.address(x))
                for total, coefficient in varying.items():
                    total.add(unit, row(coefficient))
        elif varying:
            owners = full(unit_of[factor.table.columns[x]], len(factor))
            part = blanket.arrange(factor, np.arange(len(factor)), owners)
            blanket.accumulate(
                machine, part, batch, lambda row: [*map(row, varying.values())], [*varying]
            )
        if contribution.limits:
            with machine.each(factor.table, replace(machine.whole(len(factor)), typical=1)) as row:
                _narrow(row, contribution, machine.column(unit_of, row.address(x)), *totals[-2:])


def _narrow(
    row: Row, contribution: Contribution, unit: jit.Value, lower: jit.Array, upper: jit.Array
) -> None:
    for intercept, slope in contribution.limits:
        root = -row(intercept) / row(slope)
        lower[unit] = jit.select((row(slope) > 0) & (root > lower[unit]), root, lower[unit])
        upper[unit] = jit.select((row(slope) < 0) & (root < upper[unit]), root, upper[unit])
