"""Updates of whole nodes whose elements are tied together: simplexes, covariances and the like."""

from __future__ import annotations

import numpy as np

from ppl import jit
from ppl.distributions import DISTRIBUTIONS, SIMPLEX, ArrayForm, Drawn
from ppl.graph import ArrayDraw, Graph
from ppl.graph.rows import Array
from ppl.steps.blanket import Blanket, Conditionals
from ppl.steps.computing import elements, workspace
from ppl.steps.machine import LOG, Machine
from ppl.steps.sampling import attainable, or_impossible
from ppl.steps.step import Step, tuned
from ppl.symbolic.arrays import ArrayConditional, derive_array
from ppl.symbolic.conditionals import Refusal, settled_sums
from ppl.symbolic.families import X

_PARAMETERS = {
    "Dirichlet": ("alpha",),
    "Wishart": ("df", "rate"),
    "InverseWishart": ("df", "scale"),
}
_TARGET_ACCEPTANCE = 0.44


class _Nodes:
    """Moves nodes between the state and packed arrays. A simplex takes its logarithms along."""

    def __init__(self, machine: Machine, draw: ArrayDraw, cells: Array):
        self.machine, self.cells = machine, cells
        self._logarithmic = draw.form.space is SIMPLEX

    def packed(self, count: int = 1) -> tuple[jit.Array, jit.Array]:
        """Room for the values of some nodes, and for their logarithms."""
        size = count * self.cells.shape[1]
        return self.machine.scratch(size), self.machine.scratch(size)

    def load(self, unit: jit.Value, x: jit.Array, log_x: jit.Array) -> None:
        with elements(self.machine, self.cells, unit) as (k, cell):
            x[k] = self.machine.value[cell]
            if self._logarithmic:
                log_x[k] = self.machine.planes[LOG][cell]

    def store(self, unit: jit.Value, x: jit.Array, log_x: jit.Array) -> None:
        with elements(self.machine, self.cells, unit) as (k, cell):
            drawn = Drawn(x[k], log_x[k] if self._logarithmic else None)
            self.machine.write(self.cells, cell, drawn)


class ArrayGibbs(Step):
    """An exact draw of each node. One whose conditional is improper stays as it is."""

    kind = "gibbs"

    def __init__(self, graph: Graph, draw: ArrayDraw, cells: Array, conditional: ArrayConditional):
        self.graph, self.draw, self.cells, self.conditional = graph, draw, cells, conditional
        self.family = conditional.family
        self.reason = "its full conditional is a known family"

    @staticmethod
    def applies(graph: Graph, draw: ArrayDraw, cells: Array) -> ArrayGibbs | Refusal:
        found = derive_array(graph, draw, cells)
        return found if isinstance(found, Refusal) else ArrayGibbs(graph, draw, cells, found)

    def emit(self, machine: Machine) -> None:
        family, side = self.conditional.family, self.draw.side
        form = DISTRIBUTIONS[family].form(_PARAMETERS[family])
        assert isinstance(form, ArrayForm) and form.draw is not None
        nodes = _Nodes(machine, self.draw, self.cells.reshape(-1, side**form.rank).copy())
        (count, width), (x, log_x) = nodes.cells.shape, nodes.packed()
        totals = self._totals(machine)
        parameters = [totals] if form.rank == 1 else self._matrix_parameters(machine, totals, count)
        with machine.rows(machine.whole(count).one_at_a_time()) as unit:
            arguments = [
                array.at(unit * width) if rank else array[unit]
                for array, rank in zip(parameters, form.parameters.values(), strict=True)
            ]
            form.draw(x, log_x, workspace(machine, side), side, *arguments)
            with jit.when(jit.isfinite(x[width - 1])):
                nodes.store(unit, x, log_x)
        Blanket(self.graph, nodes.cells, []).refresher(machine)(jit.integer(0))

    def _totals(self, machine: Machine) -> jit.Array:
        """The coefficient of each cell of the images, plus 1 for a Dirichlet: its alpha."""
        cells = self.conditional.images.cells
        slots = np.full(self.graph.size, len(cells))
        slots[cells] = np.arange(len(cells))
        contributions = self.conditional.contributions
        fixed = settled_sums(contributions, X, slots, len(cells) + 1) + (self.family == "Dirichlet")
        totals = machine.scratch(len(fixed))
        jit.copy(machine.program.constant(fixed), totals, machine.count(len(fixed)))
        for each in contributions:
            for coefficient in each.varying.values():
                with machine.each(each.factor.table) as row:
                    totals.add(machine.column(slots, row.address(each.x)), row(coefficient))
        return totals

    def _matrix_parameters(
        self, machine: Machine, totals: jit.Array, count: int
    ) -> list[jit.Array]:
        """Each node's df and matrix M, where its log density is
        ±(df ∓ (n + 1))·logdet(x)/2 - trace(M·x^±1)/2."""
        images, side = self.conditional.images, self.draw.side
        sign, width = int(images.powers[0]), side * side
        df, matrices = machine.scratch(count), machine.scratch(count * width)
        jit.fill(df, count, sign * (side + 1.0))
        jit.fill(matrices, count * width, 0.0)
        with machine.rows(machine.whole(len(images.signs)).one_at_a_time()) as k:
            weight = machine.column(2.0 * sign * images.signs, k)
            df.add(machine.column(images.determined, k), weight * totals[images.matrices.size + k])
        with machine.rows(machine.whole(len(images.nodes)).one_at_a_time()) as k:
            source = totals.at(k * width)
            target = matrices.at(machine.column(images.nodes, k) * width)
            scale = jit.real(1.0)
            if images.ratios.any():
                above, below = (machine.column(cells, k) for cells in images.ratios.T)
                ratio = machine.value[above] / machine.value[below]
                scale = jit.select(above == below, 1.0, ratio)
            with jit.loop(side) as i, jit.loop(side) as j:
                target.add(i * side + j, -scale * (source[i * side + j] + source[j * side + i]))
        return [df, matrices]


class ArrayMetropolis(Step):
    """Random-walk Metropolis on each free coordinate of a node's space in turn.

    Each coordinate has its own width, which is tuned during warm-up alone.
    """

    kind = "metropolis"

    def __init__(self, graph: Graph, draw: ArrayDraw, cells: Array):
        self.graph, self.draw, self.cells = graph, draw, cells

    def emit(self, machine: Machine) -> None:
        space, side = self.draw.form.space, self.draw.side
        assert space is not None
        blanket = Blanket(self.graph, self.cells.reshape(-1, self.draw.outputs.shape[1]))
        conditionals = Conditionals(machine, blanket)
        nodes = _Nodes(machine, self.draw, blanket.cells)
        (count, size), freedom = blanket.cells.shape, space.freedom(side)
        # Turn 0 moves a spare coordinate, and so finds the density of the starting point.
        turns = freedom + 1
        free, widths = machine.scratch(count * turns), machine.program.buffer(count * turns, fill=1)
        level, origin, log_jacobian = (machine.scratch(count) for _ in range(3))
        proposed, before, work = nodes.packed(), nodes.packed(count), workspace(machine, side)
        with blanket.batches.each(machine) as batch:
            units = blanket.batches.extent(machine, batch).one_at_a_time()
            with jit.loop(machine.count(turns)) as turn:
                with machine.rows(units) as unit:
                    place, u = unit * turns + turn, free.at(unit * turns + 1)
                    x, log_x = (array.at(unit * size) for array in before)
                    nodes.load(unit, x, log_x)
                    with jit.when(turn == 0):
                        space.unconstrain(x, log_x, u, work, side)
                    origin[unit] = free[place]
                    free[place] += widths[place] * jit.random.normal()
                    log_jacobian[unit] = space.constrain(u, *proposed, work, side)
                    nodes.store(unit, *proposed)
                conditionals.evaluate(batch)
                with machine.rows(units) as unit:
                    place = unit * turns + turn
                    total = attainable(conditionals.log_density[unit] + log_jacobian[unit])
                    change = jit.select(turn == 0, -np.inf, or_impossible(total - level[unit]))
                    chance = jit.exp(jit.minimum(change, 0.0))
                    accepted = jit.random.uniform() < chance
                    level[unit] = jit.select(accepted | (turn == 0), total, level[unit])
                    with jit.when(~accepted):
                        free[place] = origin[unit]
                        nodes.store(unit, *(array.at(unit * size) for array in before))
                    widths[place] = tuned(machine, widths[place], chance - _TARGET_ACCEPTANCE)
            conditionals.refresh(batch)
