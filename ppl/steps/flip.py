"""An exact draw of unknowns with two values, from their log odds."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from sympy import Expr, Integer

from ppl import jit
from ppl.graph import Factor, Graph, Pick, nodes, reads, rewrite
from ppl.graph.rows import Array
from ppl.steps.machine import Extent, Machine
from ppl.steps.sampling import fill
from ppl.steps.summing import Summing
from ppl.symbolic.conditionals import Contribution, Refusal, contributions_to
from ppl.symbolic.families import X
from ppl.symbolic.pooling import simplified


class Flip(Summing):
    """Much of the two densities cancels, and what the data settle is summed beforehand."""

    family = "Categorical"
    reason = "each of its 2 values is tried"

    @staticmethod
    def applies(graph: Graph, cells: Array) -> Flip | None:
        low, high = graph.ranges.low[cells], graph.ranges.high[cells]
        if not (
            graph.ranges.whole[cells] & (low == low[0]) & (high == low + 1) & (low > -1e15)
        ).all():
            return None
        found = contributions_to(graph, cells, partial(_log_odds, int(low[0])))
        return None if isinstance(found, Refusal) else Flip(graph, cells, [X], found)

    def _draw(self, machine: Machine, cells: Array, units: Extent, totals: list[jit.Array]) -> None:
        uniform, low = machine.scratch(len(cells)), float(self.graph.ranges.low[cells[0]])
        fill(jit.random.fill_uniform, uniform, units)
        with machine.rows(units) as unit:
            chance, cell = jit.ilogit(totals[0][unit]), machine.column(cells, unit)
            value = jit.select(uniform[unit] < chance, low + 1, low)
            machine.value[cell] = jit.select(jit.isnan(chance), machine.value[cell], value)


def _log_odds(low: int, factor: Factor, x: Expr) -> Contribution | Refusal:
    if isinstance(x, Pick) or any(x in reads(check.holds) for check in factor.checks):
        return Refusal("its values must be tried in the state")
    scale, density = factor.density.as_independent(x, as_Add=False)  # as when annealing
    no, yes = (rewrite(density, {x: Integer(value)}.get) for value in (low, low + 1))
    if any(node.is_number and node.is_Atom and not node.is_finite for node in nodes(no, yes)):
        return Refusal("one of its values can be impossible")
    odds = scale * simplified(replace(factor, density=yes - no)).density
    return Contribution(replace(factor, density=x * odds), x, {X: odds}, ())
