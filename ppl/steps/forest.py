"""Forward filtering and backward sampling, on any forest of finite unknowns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np
import sympy

from ppl import jit
from ppl.graph import Factor, Graph
from ppl.graph.rows import Array
from ppl.steps.adjoints import Adjoints
from ppl.steps.layer import Layer
from ppl.steps.machine import Machine, Row
from ppl.steps.sampling import choose, or_impossible
from ppl.symbolic.conditionals import substitute, without
from ppl.symbolic.forests import Forest, Potential, Trees

_UNROLLED = 4  # states: each then has code of its own, in which its value is a constant
_FLOOR = 1e-100

State = int | jit.Value


def _floored(weight: jit.Value) -> jit.Value:
    return jit.select(weight > 0, jit.maximum(weight, _FLOOR), 0.0)


class ForestSum(Layer):
    """Passes messages from the leaves to the roots, and draws from the roots down (Chib 1996).

    Weights are rescaled at every node. Next to an edge, a possible state keeps at least 10⁻¹⁰⁰ of
    its node's weight, so that underflow never makes it impossible.
    """

    kind = "gibbs"
    family = "Categorical"

    def __init__(self, graph: Graph, forest: Forest):
        self.graph, self.forest, self.cells = graph, forest, forest.members.cells
        self.joined = len(forest.distinct.levels) > 2
        self.reason = f"each of its {forest.states} values is tried"
        if self.joined:
            self.kind, self.reason = (
                "ffbs",
                "they form chains, which are filtered and then drawn whole",
            )

    def remaining(self, factors: list[Factor]) -> list[Factor]:
        return list(without(factors, self.graph.mask(self.cells)))

    def integrate(self, machine: Machine) -> jit.Value:
        return machine.once((self, "filter"), lambda: self._filter(machine))()

    def draw(self, machine: Machine) -> None:
        machine.once((self, "draw"), lambda: self._draw(machine))()

    def _states(self) -> Iterator[State]:
        if self.forest.states <= _UNROLLED:
            yield from range(self.forest.states)
        else:
            with jit.loop(self.forest.states) as k:
                yield k

    def _pairs(self) -> Iterator[State]:
        for j in self._states():
            yield from (j * self.forest.states + k for k in self._states())

    def _cases(self, potential: Potential) -> list[Factor]:
        """The factor for each joint state, if there are few; else the factor itself."""
        if self.forest.states > _UNROLLED:
            return [potential.factor]
        values = (
            map(sympy.Integer, range(low, low + self.forest.states)) for low in potential.lows
        )
        return [
            substitute(potential.factor, dict(zip(potential.states, v, strict=True)))
            for v in product(*values)
        ]

    def _each_case(
        self, row: Row, potential: Potential, cases: list[Factor]
    ) -> Iterator[tuple[State, Row, Factor]]:
        count = self.forest.states
        if count <= _UNROLLED:
            yield from ((k, row, case) for k, case in enumerate(cases))
            return
        with jit.loop(count ** len(potential.states)) as k:
            digits = [k] if len(potential.states) == 1 else [k // count, k % count]
            values = (
                jit.real(digit + low) for digit, low in zip(digits, potential.lows, strict=True)
            )
            yield k, row.supposing(dict(zip(potential.states, values, strict=True))), cases[0]

    @contextmanager
    def _children(
        self, machine: Machine, trees: Trees, upward: bool
    ) -> Iterator[tuple[jit.Value, jit.Value]]:
        """Loop over (node, parent): a vector of paths at a time, or else one node at a time."""
        depths, count = len(trees.levels) - 1, len(trees.cells)
        if not trees.paths or count < 3 * depths:
            with jit.loop(
                machine.count(trees.levels[1]), machine.count(count), reverse=upward
            ) as node:
                yield node, machine.column(trees.parent, node)
            return
        levels = machine.program.constant(trees.levels)
        with jit.loop(1, machine.count(depths), reverse=upward) as depth:
            with jit.lanes(levels[depth], levels[depth + 1]) as node:
                yield node, node + (levels[depth - 1] - levels[depth])

    def _filter(self, machine: Machine) -> jit.Value:
        forest, trees = self.forest, self.forest.distinct
        nodes, kinds, count = len(trees.cells), int(forest.kind.max()) + 1, forest.states
        self._weights, self._sums = _Table(machine, count, nodes), machine.scratch(nodes)
        self._edges = _Table(machine, count * count, kinds)
        sizes = self.graph.ranges.high[trees.cells] - self.graph.ranges.low[trees.cells] + 1
        with machine.rows(machine.whole(nodes)) as node:
            for k in self._states():
                self._weights[k][node] = jit.select(k < machine.column(sizes, node), 0.0, -np.inf)
        if self.joined:
            jit.fill(self._edges[0], machine.count(count * count * kinds), 0.0)
        for potential in forest.potentials:
            totals, cases = (
                self._weights if len(potential.states) == 1 else self._edges,
                self._cases(potential),
            )
            with machine.each(potential.factor.table) as row:
                for k, supposed, case in self._each_case(row, potential, cases):
                    totals[k].add(row.column(potential.targets), supposed.log_density(case))
        total = jit.Sum()
        self._exponentiate(machine, self._weights, self._states, forest.copies, total, self._sums)
        if self.joined:
            uses = np.bincount(forest.kind, forest.copies * (trees.parent >= 0))
            self._exponentiate(
                machine, self._edges, self._pairs, uses, total, machine.scratch(kinds)
            )
            self._pass_up(machine, total)
        with machine.rows(machine.whole(nodes)) as node:
            total.add(machine.column(forest.copies, node) * jit.log(self._sums[node]))
        return total.value

    def _exponentiate(
        self, machine: Machine, logs: _Table, states, copies: Array, total: jit.Sum, sums: jit.Array
    ) -> None:  # type: ignore[no-untyped-def]
        """Turn log weights into weights whose greatest is 1."""
        with machine.rows(machine.whole(len(copies))) as place:
            peak, running = (jit.Variable(start, wide=place.width > 1) for start in (-np.inf, 0.0))
            for k in states():
                peak.value = jit.maximum(logs[k][place], peak.value)
            for k in states():
                gap = or_impossible(logs[k][place] - peak.value)
                weight = jit.exp(gap)
                if self.joined:
                    weight = jit.select(gap > -np.inf, jit.maximum(weight, _FLOOR), 0.0)
                logs[k][place] = weight
                running.value += weight
            sums[place] = running.value
            total.add(machine.column(copies, place) * peak.value)

    def _message(self, machine: Machine, j: State, node: jit.Value) -> jit.Value:
        """What a node's subtree says for state j of its parent."""
        message = jit.Variable(0.0, wide=node.width > 1 or getattr(j, "width", 1) > 1)
        for k in self._states():
            message.value += self._joint(machine, j, k, node)
        return message.value

    def _joint(self, machine: Machine, j: State, k: State, node: jit.Value) -> jit.Value:
        edge = self._edges.at(j * self.forest.states + k, machine.column(self.forest.kind, node))
        return edge * _floored(self._weights[k][node] * (1 / self._sums[node]))

    def _pass_up(self, machine: Machine, total: jit.Sum) -> None:
        trees = self.forest.distinct
        with self._children(machine, trees, upward=True) as (node, parent):
            running, before = jit.Variable(0.0, wide=node.width > 1), self._sums[parent]
            for j, message in self._each_message(machine, node):
                weight = self._weights[j][parent]
                self._weights[j][parent] = weight = message * (
                    weight if trees.paths else _floored(weight / before)
                )
                running.value += weight
            self._sums[parent] = running.value
            if not trees.paths:
                total.add(machine.column(self.forest.copies, node) * jit.log(before))

    def _each_message(self, machine: Machine, node: jit.Value) -> Iterator[tuple[State, jit.Value]]:
        """Unrolled messages are all worked out before any store, so that they share their loads."""
        messages = ((j, self._message(machine, j, node)) for j in self._states())
        return iter(list(messages)) if self.forest.states <= _UNROLLED else messages

    def _draw(self, machine: Machine) -> None:
        forest, trees = self.forest, self.forest.members
        count, lows = len(trees.cells), self.graph.ranges.low[trees.cells]
        uniform, drawn = machine.scratch(count), machine.scratch(count)
        jit.random.fill_uniform(uniform, machine.count(count))
        with machine.rows(machine.whole(int(trees.levels[1]))) as root:
            twin = machine.column(forest.twin, root)
            drawn[root] = self._choose(
                lambda k: self._weights[k][twin], uniform[root] * self._sums[twin]
            )
        if self.joined:
            with self._children(machine, trees, upward=False) as (node, parent):
                twin, j = machine.column(forest.twin, node), jit.integer(drawn[parent])
                threshold = uniform[node] * self._message(machine, j, twin)
                drawn[node] = self._choose(lambda k: self._joint(machine, j, k, twin), threshold)
        with machine.rows(machine.whole(count)) as node:
            machine.value[machine.column(trees.cells, node)] = drawn[node] + machine.column(
                lows, node
            )

    def _choose(self, weight, threshold: jit.Value) -> jit.Value:  # type: ignore[no-untyped-def]
        return jit.maximum(choose(self._states(), weight, threshold), 0.0)

    def differentiate(self, machine: Machine, adjoints: Adjoints) -> None:
        """The gradient of a log sum is the expectation of the gradient of its terms."""
        forest, trees, count = self.forest, self.forest.distinct, self.forest.states
        kinds = int(forest.kind.max()) + 1
        expected, crossings = (
            _Table(machine, count, len(trees.cells)),
            _Table(machine, count * count, kinds),
        )
        with machine.rows(machine.whole(int(trees.levels[1]))) as root:
            scale = machine.column(forest.copies, root) / self._sums[root]
            for k in self._states():
                expected[k][root] = self._weights[k][root] * scale
        if self.joined:
            jit.fill(crossings[0], machine.count(count * count * kinds), 0.0)
            with self._children(machine, trees, upward=False) as (node, parent):
                for k in self._states():
                    expected[k][node] = 0.0
                for j, message in self._each_message(machine, node):
                    scale = jit.select(message > 0, expected[j][parent] / message, 0.0)
                    for k in self._states():
                        share = scale * self._joint(machine, j, k, node)
                        expected[k].add(node, share)
                        crossings[j * count + k].add(machine.column(forest.kind, node), share)
        for potential in forest.potentials:
            seeds, cases = (
                expected if len(potential.states) == 1 else crossings,
                self._cases(potential),
            )
            if adjoints.reaches(potential.factor):
                with adjoints.each(potential.factor.table, [case.density for case in cases]) as (
                    row,
                    pull,
                ):
                    for k, supposed, case in self._each_case(row, potential, cases):
                        pull(supposed, case.density, seeds[k][row.column(potential.targets)])


class _Table:
    """A scratch matrix with a row for each state."""

    def __init__(self, machine: Machine, states: int, width: int):
        self._array, self._width = machine.scratch(states * width), machine.count(width)

    def __getitem__(self, state: State) -> jit.Array:
        return self._array.at(state * self._width)

    def at(self, state: State, place: jit.Value) -> jit.Value:
        return self._array[place + state * self._width]
