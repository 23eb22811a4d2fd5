"""What Metropolis and slice updates of single unknowns share: trying values, and undoing that."""

from __future__ import annotations

import numpy as np

from ppl import jit
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.steps.blanket import Blanket, Conditionals
from ppl.steps.machine import Extent, Machine, Row
from ppl.steps.sampling import attainable, or_impossible
from ppl.steps.scales import FREE, Scale


class Sites:
    """Scalar unknowns of one shape. Continuous ones move on the unconstrained scale.

    `origin` and `level` hold each unit's position and log density at the start of an update.
    """

    def __init__(self, machine: Machine, graph: Graph, cells: Array):
        self.machine, self.blanket = machine, Blanket(graph, cells)
        self.conditionals = Conditionals(machine, self.blanket)
        self.cells = cells = self.blanket.cells[:, 0]
        self.scale = None if graph.ranges.whole[cells].all() else Scale.of(graph, cells)
        self._ends = graph.ranges.low[cells], graph.ranges.high[cells]
        self.origin, self.level, self._correction = (machine.scratch(len(cells)) for _ in range(3))
        self._saved = [(plane, machine.scratch(len(cells))) for plane in machine.planes_of(cells)]

    def begin(self, batch: jit.Value) -> Extent:
        machine, scale = self.machine, self.scale
        units = self.blanket.batches.extent(machine, batch)
        self.conditionals.evaluate(batch)
        with machine.rows(units) as unit:
            cell, level = machine.column(self.cells, unit), self.conditionals.log_density[unit]
            for plane, saved in self._saved:
                saved[unit] = plane[cell]
            origin = machine.value[cell]
            if scale is not None:
                row = Row(machine, scale.table, unit)
                origin = row(scale.free)
                level += row.supposing({FREE: origin})(scale.log_jacobian)
            self.origin[unit], self.level[unit] = origin, or_impossible(level)
        return units

    def place(self, unit: jit.Value, position: jit.Value) -> None:
        """Put a unit at a position. A whole number takes the position's floor."""
        machine = self.machine
        if self.scale is not None:
            self._correction[unit] = self.scale.write(
                Row(machine, self.scale.table, unit), position
            )
            return
        low, high = (machine.column(end, unit) for end in self._ends)
        value = jit.floor(position)
        inside = (low <= value) & (value <= high)
        self._correction[unit] = jit.select(inside, 0.0, -np.inf)
        machine.value[machine.column(self.cells, unit)] = jit.select(
            inside, value, self.origin[unit]
        )

    def log_density(self, unit: jit.Value) -> jit.Value:
        """After `conditionals.evaluate`: the log density of the position that a unit was put at."""
        return attainable(self.conditionals.log_density[unit] + self._correction[unit])

    def keep_if(self, unit: jit.Value, accepted: jit.Value) -> None:
        cell = self.machine.column(self.cells, unit)
        for plane, saved in self._saved:
            plane[cell] = jit.select(accepted, plane[cell], saved[unit])
