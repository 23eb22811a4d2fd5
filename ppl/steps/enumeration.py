"""An exact draw of unknowns with finitely many values, by trying each."""

from __future__ import annotations

import numpy as np

from ppl import jit
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.steps.blanket import Blanket, Conditionals
from ppl.steps.machine import Machine
from ppl.steps.sampling import choose, fill, or_impossible
from ppl.steps.step import Step
from ppl.symbolic.conditionals import Refusal

MOST_VALUES = 100_000


def value_count(graph: Graph, cells: Array) -> float:
    return float((graph.ranges.high[cells] - graph.ranges.low[cells]).max()) + 1


class Enumeration(Step):
    """Weights are normalised on the log scale, so the likelihood of every value may underflow."""

    kind = "gibbs"
    family = "Categorical"

    def __init__(self, graph: Graph, cells: Array):
        self.graph, self.cells = graph, cells
        self.count = int(value_count(graph, cells))
        self.reason = f"each of its {self.count} values is tried"

    @staticmethod
    def applies(graph: Graph, cells: Array) -> Enumeration | Refusal:
        if not graph.ranges.whole[cells].all():
            return Refusal("it is continuous")
        if value_count(graph, cells) > MOST_VALUES:
            return Refusal("it has too many values to try")
        return Enumeration(graph, cells)

    def emit(self, machine: Machine) -> None:
        blanket = Blanket(self.graph, self.cells)
        conditionals, cells = Conditionals(machine, blanket), blanket.cells[:, 0]
        low, high = self.graph.ranges.low[cells], self.graph.ranges.high[cells]
        widest = int(np.diff(blanket.batches.starts).max())
        weights, count = machine.scratch(self.count * widest), machine.count(self.count)
        peak, before, uniform = (machine.scratch(len(cells)) for _ in range(3))
        with blanket.batches.each(machine) as batch:
            units = blanket.batches.extent(machine, batch)

            def place(k: jit.Value, unit: jit.Value) -> jit.Value:
                return unit + (k * machine.count(widest) - units.start)

            with machine.rows(units) as unit:
                peak[unit], before[unit] = -np.inf, machine.value[machine.column(cells, unit)]
            with jit.loop(count) as k:
                with machine.rows(units) as unit:
                    value = jit.minimum(machine.column(low, unit) + k, machine.column(high, unit))
                    machine.value[machine.column(cells, unit)] = value
                conditionals.evaluate(batch)
                with machine.rows(units) as unit:
                    inside = machine.column(low, unit) + k <= machine.column(high, unit)
                    log_weight = or_impossible(conditionals.log_density[unit])
                    weights[place(k, unit)] = log_weight = jit.select(inside, log_weight, -np.inf)
                    peak[unit] = jit.maximum(log_weight, peak[unit])
            fill(jit.random.fill_uniform, uniform, units)
            with machine.rows(units) as unit:
                total = jit.Variable(0.0, wide=unit.width > 1)
                with jit.loop(count) as k:
                    weights[place(k, unit)] = weight = jit.exp(weights[place(k, unit)] - peak[unit])
                    total.value += weight
                chosen = choose(
                    count, lambda k: weights[place(k, unit)], uniform[unit] * total.value
                )
                value = jit.select(chosen >= 0, machine.column(low, unit) + chosen, before[unit])
                machine.value[machine.column(cells, unit)] = value
            conditionals.refresh(batch)
