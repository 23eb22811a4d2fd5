"""Forward filtering and backward sampling, on any forest of finite unknowns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np
import sympy

from ppl import jit
from ppl.graph import Factor, Graph, reads
from ppl.graph.rows import Array
from ppl.steps.adjoints import Adjoints
from ppl.steps.layer import Layer
from ppl.steps.machine import Machine, Row
from ppl.steps.sampling import each, or_impossible
from ppl.symbolic.conditionals import substitute, without
from ppl.symbolic.forests import Forest, Potential, Trees
from ppl.symbolic.pooling import simplified

_UNROLLED = 4  # states: each then has code of its own, in which its value is a constant

State = int | jit.Value


class _Table:
    """A scratch matrix with a row for each state, or pair of states."""

    def __init__(self, machine: Machine, states: int, width: int):
        self.flat, self._width = machine.scratch(states * width), machine.count(width)

    def __getitem__(self, where: tuple[State, jit.Value]) -> jit.Value:
        return self.flat[where[1] + where[0] * self._width]

    def __setitem__(self, where: tuple[State, jit.Value], value: jit.Operand) -> None:
        self.flat[where[1] + where[0] * self._width] = value

    def add(self, state: State, place: jit.Value, value: jit.Value) -> None:
        self.flat.add(place + state * self._width, value)


def _varies(factor: Factor) -> bool:
    return any(map(reads, factor.expressions))


class ForestSum(Layer):
    """Passes messages from the leaves to the roots, and draws from the roots down (Chib 1996).

    All is on the log scale, so no evidence is too lopsided. The upward pass leaves, for each
    node, each state j of its parent and each state k but the last, the log odds of k against all
    later states. A root has its own odds in the rows of j = 0.
    """

    kind = "gibbs"
    family = "Categorical"

    def __init__(self, graph: Graph, forest: Forest):
        self.graph, self.forest, self.cells = graph, forest, forest.members.cells
        self.joined, self.last = len(forest.distinct.levels) > 2, forest.states - 1
        self.kinds = int(forest.kind.max()) + 1
        self.reason = f"each of its {forest.states} values is tried"
        if self.joined:
            self.kind, self.reason = "ffbs", "they form chains, which are filtered and drawn whole"

    def remaining(self, factors: list[Factor]) -> list[Factor]:
        return list(without(factors, self.graph.mask(self.cells)))

    def integrate(self, machine: Machine) -> jit.Value:
        return machine.once((self, "filter"), lambda: self._filter(machine))()

    def draw(self, machine: Machine) -> None:
        machine.once((self, "draw"), lambda: self._draw(machine))()

    def _up_to(self, count: int) -> Iterator[State]:
        return iter(range(count)) if self.forest.states <= _UNROLLED else each(count)

    def _cases(self, potential: Potential) -> list[Factor]:
        """The factor for each joint state, if there are few; else the factor itself."""
        if self.forest.states > _UNROLLED:
            return [potential.factor]
        values = (
            map(sympy.Integer, range(low, low + self.forest.states)) for low in potential.lows
        )
        suppositions = (dict(zip(potential.states, v, strict=True)) for v in product(*values))
        return [simplified(substitute(potential.factor, each)) for each in suppositions]

    def _each_case(
        self, row: Row, potential: Potential, cases: list[Factor]
    ) -> Iterator[tuple[State, Row, Factor]]:
        count = self.forest.states
        if count <= _UNROLLED:
            yield from ((k, row, case) for k, case in enumerate(cases) if _varies(case))
            return
        for k in each(count ** len(potential.states)):
            digits = [k] if len(potential.states) == 1 else [k // count, k % count]
            values = (jit.real(d + low) for d, low in zip(digits, potential.lows, strict=True))
            yield k, row.supposing(dict(zip(potential.states, values, strict=True))), cases[0]

    @contextmanager
    def _children(
        self, machine: Machine, trees: Trees, upward: bool
    ) -> Iterator[tuple[jit.Value, jit.Value]]:
        """Loop over (node, parent): a vector of one depth at a time, or else one node at a time."""
        depths, count = len(trees.levels) - 1, len(trees.cells)
        if count < 2 * depths:
            with jit.loop(
                machine.count(trees.levels[1]), machine.count(count), reverse=upward
            ) as node:
                yield node, machine.column(trees.parent, node)
            return
        levels = machine.program.constant(trees.levels)
        with jit.loop(1, machine.count(depths), reverse=upward) as depth:
            with jit.lanes(levels[depth], levels[depth + 1]) as node:
                shift = levels[depth - 1] - levels[depth]
                yield node, node + shift if trees.paths else machine.column(trees.parent, node)

    def _potentials(self, machine: Machine, arity: int, base: Array) -> _Table:
        """The log weights of nodes (arity 1) or kinds of edge (2), added to `base`."""
        totals = _Table(machine, *base.shape)
        potentials = {p: self._cases(p) for p in self.forest.potentials if len(p.states) == arity}
        for potential, cases in potentials.items():
            for k, case in enumerate(cases):
                if not _varies(case):
                    np.add.at(base[k], potential.targets, case.log_densities())
        with jit.lanes(machine.count(base.size)) as place:
            totals.flat[place] = machine.column(base.ravel(), place)
        for potential, cases in potentials.items():
            with machine.each(potential.factor.table) as row:
                for state, supposed, case in self._each_case(row, potential, cases):
                    totals.add(state, row.column(potential.targets), supposed.log_density(case))
        return totals

    def _filter(self, machine: Machine) -> jit.Value:
        forest, trees, count = self.forest, self.forest.distinct, self.forest.states
        sizes = self.graph.ranges.high[trees.cells] - self.graph.ranges.low[trees.cells] + 1
        weights = self._potentials(
            machine, 1, np.where(np.arange(count)[:, None] < sizes, 0, -np.inf)
        )
        self._odds = _Table(machine, self.last * (count if self.joined else 1), len(trees.cells))
        if self.joined:
            edges = self._potentials(machine, 2, np.zeros((count * count, self.kinds)))
            with self._children(machine, trees, upward=True) as (node, parent):
                kind = machine.column(forest.kind, node)
                for j in self._up_to(count):
                    message = self._log_sum(
                        j, node, lambda k, j=j: edges[j * count + k, kind] + weights[k, node]
                    )
                    weights.add(j, parent, message)
        total = jit.Sum()
        with machine.rows(machine.whole(int(trees.levels[1]))) as root:
            tree = self._log_sum(0, root, lambda k: weights[k, root])
            total.add(machine.column(forest.copies, root) * tree)
        return total.value

    def _log_sum(self, j: State, node: jit.Value, term: Callable[..., jit.Value]) -> jit.Value:
        later = jit.Variable(or_impossible(term(self.last)))
        for step in self._up_to(self.last):
            k = self.last - 1 - step
            own = or_impossible(term(k))
            odds = jit.select(later.value > -np.inf, own - later.value, np.inf)
            self._odds[j * self.last + k, node] = odds
            later.value = jit.maximum(own, later.value) + jit.softplus(-abs(odds))
        return later.value

    def _draw(self, machine: Machine) -> None:
        """A node passes state k if its uniform number is below its chance of a later state."""
        forest, trees, unique = self.forest, self.forest.members, self.forest.distinct
        count, lows = len(trees.cells), self.graph.ranges.low[trees.cells]
        parents = self.forest.states if self.joined else 1
        beyond = _Table(machine, parents * self.last, len(unique.cells))
        drawn = machine.scratch(count)
        with machine.rows(machine.whole(len(unique.cells))) as node:
            for j in self._up_to(parents):
                chance = jit.Variable(1.0, wide=node.width > 1)
                for k in self._up_to(self.last):
                    chance.value *= jit.ilogit(-self._odds[j * self.last + k, node])
                    beyond[j * self.last + k, node] = chance.value

        def draw(node: jit.Value, j: State) -> None:
            state, twin = jit.Variable(0.0, wide=node.width > 1), machine.column(forest.twin, node)
            for k in self._up_to(self.last):
                state.value += drawn[node] < beyond[j * self.last + k, twin]
            drawn[node] = state.value
            value = state.value + machine.column(lows, node)
            machine.value[machine.column(trees.cells, node)] = value

        jit.random.fill_uniform(drawn, machine.count(count))
        with machine.rows(machine.whole(int(trees.levels[1]))) as root:
            draw(root, 0)
        if self.joined:
            with self._children(machine, trees, upward=False) as (node, parent):
                draw(node, jit.integer(drawn[parent]))

    def _shares(
        self, j: State, node: jit.Value, mass: jit.Value
    ) -> Iterator[tuple[State, jit.Value]]:
        """Divide some mass among a node's states, given its parent's."""
        left = jit.Variable(mass, wide=node.width > 1)
        for k in self._up_to(self.last):
            odds = self._odds[j * self.last + k, node]
            yield k, left.value * jit.ilogit(odds)
            left.value *= jit.ilogit(-odds)
        yield self.last, left.value

    def differentiate(self, machine: Machine, adjoints: Adjoints) -> None:
        """The gradient of a log sum is the expectation of the gradient of its terms."""
        forest, trees, count = self.forest, self.forest.distinct, self.forest.states
        expected = _Table(machine, count, len(trees.cells))
        crossings = _Table(machine, count * count if self.joined else 0, self.kinds)
        with machine.rows(machine.whole(int(trees.levels[1]))) as root:
            for k, share in self._shares(0, root, machine.column(forest.copies, root)):
                expected[k, root] = share
        if self.joined:
            jit.fill(crossings.flat, machine.count(count * count * self.kinds), 0.0)
            with self._children(machine, trees, upward=False) as (node, parent):
                for k in self._up_to(count):
                    expected[k, node] = 0.0
                for j in self._up_to(count):
                    for k, share in self._shares(j, node, expected[j, parent]):
                        expected.add(k, node, share)
                        crossings.add(j * count + k, machine.column(forest.kind, node), share)
        for potential in filter(lambda each: adjoints.reaches(each.factor), forest.potentials):
            seeds = expected if len(potential.states) == 1 else crossings
            cases, table = self._cases(potential), potential.factor.table
            with adjoints.each(table, [case.density for case in cases]) as (row, pull):
                for k, supposed, case in self._each_case(row, potential, cases):
                    pull(supposed, case.density, seeds[k, row.column(potential.targets)])
