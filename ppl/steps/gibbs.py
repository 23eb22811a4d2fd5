"""An exact draw of scalar unknowns from a derived full conditional."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sympy import Expr

from ppl import jit
from ppl.algebra import Emitter
from ppl.distributions import Drawn, constrained
from ppl.graph import Graph, Pick, reads
from ppl.graph.rows import Array, full
from ppl.steps.blanket import Blanket
from ppl.steps.machine import Machine, Row
from ppl.steps.step import Step
from ppl.symbolic.conditionals import Conditional, Contribution, Refusal, derive, touching


class Gibbs(Step):
    """Sums the coefficients of the sufficient statistics over the blanket, and draws.

    A conditional that is improper for the present values of the rest leaves its cell as it is,
    which is invariant because those values do not include the cell's own.
    """

    kind = "gibbs"

    def __init__(self, graph: Graph, cells: Array, conditional: Conditional):
        self.graph, self.cells, self.conditional = graph, cells, conditional
        self.family = conditional.family.name
        self.reason = "its full conditional is a known family"

    @staticmethod
    def applies(graph: Graph, cells: Array) -> Gibbs | Refusal:
        conditional = derive(graph, cells)
        return conditional if isinstance(conditional, Refusal) else Gibbs(graph, cells, conditional)

    def emit(self, machine: Machine) -> None:
        contributions, mask = self.conditional.contributions, self.graph.mask(self.cells)
        factors = {each.factor: None for each in contributions}
        blanket = Blanket(
            self.graph, self.cells, [f for f in factors if len(touching(f, mask)) > 1]
        )
        cells, statistics = blanket.cells[:, 0], self.conditional.family.statistics
        unit_of = np.full(self.graph.size, len(cells))  # The last total takes what is not ours.
        unit_of[cells] = np.arange(len(cells))
        fixed = [self._fixed_part(statistic, unit_of, len(cells)) for statistic in statistics]
        ends = [self.graph.ranges.low[cells], self.graph.ranges.high[cells]]
        limited = any(each.limits for each in contributions)
        totals = [machine.scratch(len(cells) + 1) for _ in range(len(fixed) + 2 * limited)]
        refresh = blanket.refresher(machine)
        with blanket.batches.each(machine) as batch:
            units = blanket.batches.extent(machine, batch)
            with machine.rows(units) as unit:
                for total, start in zip(totals, [*fixed, *ends], strict=False):
                    total[unit] = machine.column(start, unit)
            for contribution in contributions:
                self._add(machine, blanket, batch, contribution, unit_of, totals)
            with machine.rows(units.one_at_a_time()) as unit:
                coefficients = [total[unit] for total in totals]
                if not limited and self.conditional.is_truncated(self.graph, cells):
                    coefficients += [machine.column(end, unit) for end in ends]
                drawn = self._draw(coefficients)
                with jit.when(~jit.isnan(drawn.value)):
                    machine.write(cells, machine.column(cells, unit), drawn)
            refresh(batch)

    def _is_fixed(self, contribution: Contribution, coefficient: Expr) -> bool:
        return not isinstance(contribution.x, Pick) and not reads(coefficient)

    def _fixed_part(self, statistic: Expr, unit_of: Array, units: int) -> Array:
        """The part of a coefficient that the data settle."""
        total = np.zeros(units)
        for each in self.conditional.contributions:
            coefficient, table = each.coefficients.get(statistic), each.factor.table
            if coefficient is not None and self._is_fixed(each, coefficient):
                owners = full(unit_of[table.columns[each.x]], table.rows)
                total += np.bincount(owners, full(table.evaluate(coefficient), table.rows), units)
        return total

    def _add(
        self,
        machine: Machine,
        blanket: Blanket,
        batch: jit.Value,
        contribution: Contribution,
        unit_of: Array,
        totals: list[jit.Array],
    ) -> None:
        x, statistics = contribution.x, self.conditional.family.statistics
        varying = {
            totals[statistics.index(statistic)]: coefficient
            for statistic, coefficient in contribution.coefficients.items()
            if not self._is_fixed(contribution, coefficient)
        }
        factor = contribution.factor
        if isinstance(x, Pick):
            extent = machine.whole(len(factor))
            with machine.each(factor.table, extent) as row:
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
                self._narrow(
                    row, contribution, machine.column(unit_of, row.address(x)), *totals[-2:]
                )

    def _narrow(
        self,
        row: Row,
        contribution: Contribution,
        unit: jit.Value,
        lower: jit.Array,
        upper: jit.Array,
    ) -> None:
        for intercept, slope in contribution.limits:
            root = -row(intercept) / row(slope)
            lower[unit] = jit.select((row(slope) > 0) & (root > lower[unit]), root, lower[unit])
            upper[unit] = jit.select((row(slope) < 0) & (root < upper[unit]), root, upper[unit])

    def _draw(self, totals: list[jit.Value]) -> Drawn:
        """`totals` are the coefficients, and then any bounds."""
        family = self.conditional.family
        count, power = len(family.statistics), float(family.power)
        emit = Emitter(dict(zip(family.coefficients, totals, strict=False)).get)
        arguments = [emit(each) for each in family.arguments(*family.coefficients).values()]
        ends = [end if power == 1 else jit.exp(power * jit.log(end)) for end in totals[count:]]
        form = constrained(family.form, True, True) if ends else family.form
        assert form.draw is not None
        drawn = form.draw(*arguments, *ends)
        if power == 1:
            return drawn
        log = (jit.log(drawn.value) if drawn.log is None else drawn.log) / power
        return Drawn(jit.sqrt(drawn.value) if power == 2 else jit.exp(log), log)
