"""The log density of a block of continuous unknowns, on their unconstrained coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ppl import jit
from ppl.graph import (
    ArrayDraw,
    Definition,
    Graph,
    ScalarDraw,
    cells_read,
    rows_reading,
    selected,
)
from ppl.graph.rows import Array
from ppl.steps import sequence
from ppl.steps.adjoints import Adjoints, can_reverse, has_gradient
from ppl.steps.centring import Chained, Shifted
from ppl.steps.computing import compute
from ppl.steps.coordinates import Chart, Scalars, Spaces
from ppl.steps.hierarchy import Effects
from ppl.steps.layer import Layer
from ppl.steps.machine import Extent, Machine
from ppl.steps.sampling import attainable
from ppl.steps.scales import Scale, by_shape
from ppl.symbolic.locations import RESIDUAL


class Block:
    """Continuous unknowns that move together, and layers that are integrated out meanwhile."""

    def __init__(
        self, graph: Graph, cells: Array, layers: Sequence[Layer] = (), centred: bool = False
    ):
        """If `centred`, group effects keep their own values as coordinates."""
        self.graph, self.cells, self.layers, self.centred = graph, cells, tuple(layers), centred
        self.moved = graph.moved_by(cells)
        self.computed = selected(graph.computed, self.moved & graph.live)
        self.hidden = graph.mask(np.concatenate([cells[:0], *(layer.cells for layer in layers)]))
        changing = graph.moved_by(np.concatenate([cells, np.flatnonzero(self.hidden)]))
        masks = (
            (f, rows_reading(f.links, len(f), changing)) for f in graph.factors_reading(changing)
        )
        # Leaving out a few rows would save little, and cost a copy of the table.
        self.whole = [f.where(rows) if rows.mean() < 0.7 else f for f, rows in masks]
        self.factors = self.whole
        for layer in layers:
            self.factors = layer.remaining(self.factors)
        spaces = (d for d in graph.draws if isinstance(d, ArrayDraw) and d.form.space is not None)
        self.nodes = selected(spaces, graph.mask(cells))
        self.size = len(cells) - sum(d.outputs.size - Spaces(d).size for d in self.nodes)

    @cached_property
    def differentiable(self) -> bool:
        return (
            all(layer.differentiable for layer in self.layers)
            and all(has_gradient(f.table, f.density, self.moved) for f in self.whole)
            and all(can_reverse(each, self.moved) for each in self.computed)
        )

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.graph, self.cells, self.hidden)

    @cached_property
    def reads(self) -> Array:
        """A mask of all cells that the density depends on."""
        read = cells_read(link for factor in self.whole for link in factor.links)
        return self.graph.formulas.upstream(read) | self.moved


class Target:
    """Native functions of a block. All that take `u` leave the state at u.

    place(u) gives the log Jacobian; value(u) the log density; gradient(u, out) both that and its
    gradient; and locate(u) sets u from the state.
    """

    def __init__(self, machine: Machine, block: Block, gradients: bool):
        self.machine, self.block, graph = machine, block, block.graph
        draws, self._unread, self.factors, self._moved = [], [], block.factors, block.moved
        if gradients and not block.centred:
            effects = block.effects
            draws, self._unread, self._moved = effects.draws, effects.computed, effects.moved
            self.factors = list(effects.others(block.factors))
        self._arrange(draws)
        centred = graph.mask(block.cells)
        for draw in draws:
            centred[draw.outputs] = False
        for nodes in block.nodes:
            centred[nodes.outputs] = False
        shapes = by_shape(graph, np.flatnonzero(centred))
        scalars = [Scalars(Scale.of(graph, cells)) for cells in shapes]
        self.charts: list[Chart] = [*scalars, *map(Spaces, block.nodes)]
        parts: list[Shifted | Chart] = [*self.shifted.values(), *self.charts]
        sizes = [part.size for part in parts]
        self._starts = dict(zip(parts, map(machine.count, np.cumsum([0, *sizes])), strict=False))
        self.linear = np.repeat([part.linear for part in parts], sizes)
        self.shifted_size = sum(map(len, draws))
        self.place = machine.program.function(self._place, jit.REALS)
        self.locate = machine.program.function(self._locate, jit.REALS)

    def _arrange(self, draws: list[ScalarDraw]) -> None:
        """Order the formulas and the shifted nodes. A chain cannot take turns with others."""
        machine, graph = self.machine, self.block.graph
        definitions: list[Definition] = [*self.block.computed, *self._unread, *draws]
        chains = {draw: chart for draw in draws if (chart := Chained.applies(machine, draw))}
        self._order = sequence.Sequence(graph, definitions, ordered=list(chains))
        if self._order.takes_turns(list(chains)):
            chains, self._order = {}, sequence.Sequence(graph, definitions)
        self.shifted = {draw: chains.get(draw) or Shifted(machine, draw) for draw in draws}

    def _place(self, u: jit.Array) -> jit.Value:
        log_jacobian = jit.Sum()

        def follow(definition: Definition, extent: Extent) -> None:
            if isinstance(definition, ScalarDraw):
                shifted = self.shifted[definition]
                shifted.follow(extent, u.at(self._starts[shifted]), log_jacobian)
            else:
                compute(definition, self.machine, extent)

        for chart in self.charts:
            chart.place(self.machine, u.at(self._starts[chart]), log_jacobian)
        self._order.run(self.machine, follow)
        return log_jacobian.value

    def _locate(self, u: jit.Array) -> None:
        machine = self.machine
        unread = sequence.Sequence(machine.graph, self._unread)
        unread.run(machine, lambda each, extent: compute(each, machine, extent))
        for part, start in self._starts.items():
            part.locate(machine, u.at(start))

    def _begin(self, u: jit.Array) -> jit.Sum:
        total = jit.Sum()
        total.add(self.place(u))
        for layer in self.block.layers:
            total.add(layer.integrate(self.machine))
        return total

    @cached_property
    def value(self) -> jit.Function:
        def body(u: jit.Array) -> jit.Value:
            total = self._begin(u)
            for shifted in self.shifted.values():
                with self.machine.each(shifted.draw.table) as row:
                    shifted.add_prior(row, total)
            for factor in self.factors:
                with self.machine.each(factor.table) as row:
                    total.add(row.log_density(factor))
            return attainable(total.value)

        return self.machine.program.function(body, jit.REALS)

    @cached_property
    def gradient(self) -> jit.Function:
        adjoints = Adjoints(self.machine, self._moved)

        def body(u: jit.Array, out: jit.Array) -> jit.Value:
            def reverse(definition: Definition, extent: Extent) -> None:
                if isinstance(definition, ScalarDraw):
                    start = self._starts[shifted := self.shifted[definition]]
                    shifted.reverse(adjoints, extent, u.at(start), out.at(start))
                elif self._moved[definition.outputs].any():
                    adjoints.reverse(definition, extent)

            total = self._begin(u)
            for each in self.shifted.values():
                terms = [each.prior.location, each.prior.density.xreplace({RESIDUAL: each.draw.x})]
                with adjoints.each(each.draw.table, terms) as (row, pull):
                    each.add_prior(row, total, pull)
            for factor in self.factors:
                with adjoints.each(factor.table, [factor.density]) as (row, pull):
                    total.add(row.log_density(factor))
                    pull(row, factor.density, 1.0)
            for layer in self.block.layers:
                layer.differentiate(self.machine, adjoints)
            self._order.run(self.machine, reverse, reverse=True)
            for chart in self.charts:
                start = self._starts[chart]
                chart.pull_back(adjoints, u.at(start), out.at(start))
            return attainable(total.value)

        return self.machine.program.function(body, jit.REALS, jit.REALS)
