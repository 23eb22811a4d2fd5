"""A chain's state while its starting values are chosen."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl import jit
from ppl.graph import Definition, Graph, evaluate_in_turn, node_densities, selected
from ppl.graph.rows import Array
from ppl.steps.box import Box
from ppl.steps.computing import compute, first_cell
from ppl.steps.machine import LOG, LOG1M, Extent, Machine
from ppl.steps.sequence import Sequence


def evaluated(graph: Graph, values: Array) -> Array:
    """A state of a graph, from that of a cheaper form of it, which keeps fewer cells up to date."""
    return evaluate_in_turn(selected(graph.computed, graph.live), values[: graph.size].copy())


class Kernels:
    """The native code that starts need. Draws from the prior are compiled only if asked for."""

    def __init__(self, machine: Machine):
        self.machine, graph = machine, machine.graph
        self.factors = [*graph.active_factors, *graph.conditionals]
        self.unknown = graph.unknown & graph.active
        self.draws = selected(graph.draws, self.unknown)
        order = Sequence(graph, selected(graph.computed, graph.live))

        def refresh() -> None:
            order.run(machine, lambda each, extent: compute(each, machine, extent))

        self.refresh = machine.program.function(refresh) if graph.live.any() else None

    @cached_property
    def redraw(self) -> jit.Function:
        """Draws the nodes whose first cells are marked in an array, parents first."""
        machine, graph = self.machine, self.machine.graph
        draws = [each for each in selected(self.draws, ~graph.cyclic) if each.form.draw]
        computed = selected(graph.computed, graph.active | graph.live)
        order = Sequence(graph, [*computed, *draws])

        def body(marked: jit.Array) -> None:
            def emit(each: Definition, extent: Extent) -> None:
                if each in computed:
                    compute(each, machine, extent)
                    return
                with machine.rows(extent.one_at_a_time()) as unit:
                    with jit.when(marked[first_cell(machine, each, unit)] > 0):
                        compute(each, machine, Extent(unit, unit + 1, 1))

            order.run(machine, emit)

        return machine.program.function(body, jit.INTS)


@dataclass
class State:
    """The values in a chain's memory. Those that the user `pinned` never change."""

    kernels: Kernels
    memory: jit.Memory
    box: Box
    pinned: Array

    def __post_init__(self) -> None:
        machine = self.kernels.machine
        self.graph: Graph = machine.graph
        self.values, self.random = self.memory[machine.value], self.memory.generator
        self.free = self.kernels.unknown & np.isnan(self.pinned)

    def set(self, cells: Array, values: Array) -> None:
        """Change some unknowns, with their logarithms and all that is computed from them."""
        machine = self.kernels.machine
        self.values[cells] = values
        for plane, logarithm in ((LOG, np.log), (LOG1M, lambda x: np.log1p(-x))):
            kept = cells[machine.kept[plane][cells]]
            self.memory[machine.planes[plane]][kept] = logarithm(self.values[kept])
        if self.kernels.refresh is not None:
            self.memory.call(self.kernels.refresh)

    def inside(self, cells: Array, values: Array) -> Array:
        """Whether values are in the box, and off its faces if they are continuous."""
        low, high = self.box.low[cells], self.box.high[cells]
        closed = (low <= values) & (values <= high) & np.isfinite(values)
        return np.where(self.graph.ranges.open[cells], (low < values) & (values < high), closed)

    def node_densities(self) -> Array:
        """Each node's log density, at its first cell."""
        return node_densities(self.kernels.factors, self.values, self.graph.size)
