"""An exact joint draw of blocks of finite unknowns, by bucket elimination (Dechter 1999)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from ppl import jit
from ppl.graph import Graph
from ppl.graph.arrows import boolean_matrix
from ppl.graph.rows import Array, offsets_of, repeat
from ppl.steps.blanket import Part
from ppl.steps.joint_blanket import JointBlanket, padded
from ppl.steps.machine import Machine
from ppl.steps.sampling import attainable, choose, or_impossible
from ppl.steps.step import Step

# A bucket's scope: a cell, then the later cells that it depends on once earlier ones are summed
# out, in the order of their own buckets.
Scope = tuple[int, ...]


class Elimination(Step):
    """Each bucket tabulates its rows and its messages over its scope, and sums out its own cell.

    Cells are then drawn in the opposite order. Blocks take turns, and may overlap.
    `low` and `high` bound the values that are tried.
    """

    kind = "gibbs"
    family = "Categorical"

    def __init__(self, graph: Graph, blocks: list[list[Scope]], low: Array, high: Array):
        self.graph, self._scopes = graph, list(chain.from_iterable(blocks))
        self.blocks = offsets_of(np.array(list(map(len, blocks))))
        self.block = repeat(np.diff(self.blocks))[0]
        self.members = np.fromiter(chain.from_iterable(self._scopes), np.int64)
        self.starts = offsets_of(np.array(list(map(len, self._scopes))))
        self._own = self.members[self.starts[:-1]]
        self.low = low[self.members]
        self.counts = (high[self.members] - self.low + 1).astype(np.int64)
        self.cells = np.unique(self._own)

    def _children(self) -> csr_array:
        """(bucket × bucket): those whose messages each one takes."""
        blocks, count = self.block.tolist(), len(self._scopes)
        number = {(blocks[k], scope[0]): k for k, scope in enumerate(self._scopes)}
        senders = [k for k, scope in enumerate(self._scopes) if len(scope) > 1]
        takers = [number[blocks[k], self._scopes[k][1]] for k in senders]
        return boolean_matrix(np.array(takers), np.array(senders), (count, count))

    def _parts(self, blanket: JointBlanket) -> Iterator[Part]:
        """In each block, a row belongs to the first bucket whose own cell it reads."""
        own = JointBlanket(self.graph, self._own, factors=[])
        for factor in self.graph.factors_reading(self.graph.moved_by(self.cells)):
            rows, buckets = own.incidence(factor.links, len(factor)).sorted_indices().nonzero()
            first = np.diff(rows, prepend=-1) | np.diff(self.block[buckets], prepend=-1) != 0
            if first.any():
                yield blanket.arrange(factor, rows[first], buckets[first])

    def emit(self, machine: Machine) -> None:
        shape = len(self._scopes), self.graph.size
        scopes = csr_array((np.ones(len(self.members)), self.members, self.starts), shape)
        blanket = JointBlanket.in_turn(self.graph, padded(scopes)[0])
        refresh, parts = blanket.refresher(machine), list(self._parts(blanket))
        tables, children = _Tables(machine, self), self._children()
        first_child, child = map(machine.program.constant, (children.indptr, children.indices))
        blocks = machine.program.constant(self.blocks)
        with jit.loop(machine.count(len(self.blocks) - 1)) as block:
            with jit.loop(blocks[block], blocks[block + 1]) as bucket:
                with tables.filling(bucket) as total:
                    refresh(bucket)
                    for part in parts:
                        extent = part.batches.extent(machine, bucket).one_at_a_time()
                        with machine.each(part.factor.table, extent) as row:
                            total.value += row.log_density(part.factor)
                    with jit.loop(first_child[bucket], first_child[bucket + 1]) as k:
                        total.value += tables.messages[tables.line(child[k])]
            with jit.loop(blocks[block], blocks[block + 1], reverse=True) as bucket:
                tables.draw(bucket)
                refresh(bucket)


class _Tables:
    """A bucket's table has a line for each setting of its later cells, with a weight for each of
    its own values. The line's message is the log of their sum. Blocks reuse the same room."""

    def __init__(self, machine: Machine, step: Elimination):
        self.machine, constant = machine, machine.program.constant
        sizes = np.multiply.reduceat(step.counts, step.starts[:-1])
        ends = np.cumsum(sizes)
        offsets = ends - sizes - (ends - sizes)[step.blocks[step.block]]
        self._sizes, self._offsets, self._starts = map(constant, (sizes, offsets, step.starts))
        self._cells, self._low, self._counts = map(constant, (step.members, step.low, step.counts))
        room = int((offsets + sizes).max())
        self.weights, self.messages = machine.scratch(room), machine.scratch(room)

    def line(self, bucket: jit.Value) -> jit.Value:
        """Where the line starts that the present values of a bucket's later cells choose."""
        first, place = self._starts[bucket], jit.Variable(0)
        with jit.loop(first + 1, self._starts[bucket + 1], reverse=True) as k:
            digit = jit.integer(self.machine.value[self._cells[k]] - self._low[k])
            place.value = place.value * self._counts[k] + digit
        return self._offsets[bucket] + place.value * self._counts[first]

    @contextmanager
    def filling(self, bucket: jit.Value) -> Iterator[jit.Variable]:
        """Loop over the settings of a bucket's scope. The body adds up the log weight of each."""
        first, start, size = self._starts[bucket], self._offsets[bucket], self._sizes[bucket]
        with jit.loop(size) as setting:
            rest = jit.Variable(setting)
            with jit.loop(first, self._starts[bucket + 1]) as k:
                self.machine.value[self._cells[k]] = self._low[k] + rest.value % self._counts[k]
                rest.value //= self._counts[k]
            total = jit.Variable(0.0)
            yield total
            self.weights[start + setting] = attainable(total.value)
        count = self._counts[first]
        with jit.loop(size // count) as line:
            self._normalise(start + line * count, count)

    def _normalise(self, line: jit.Value, count: jit.Value) -> None:
        peak, total = jit.Variable(-np.inf), jit.Variable(0.0)
        with jit.loop(line, line + count) as k:
            peak.value = jit.maximum(self.weights[k], peak.value)
        with jit.loop(line, line + count) as k:
            self.weights[k] = jit.exp(self.weights[k] - peak.value)
            total.value += self.weights[k]
        self.messages[line] = or_impossible(peak.value + jit.log(total.value))

    def draw(self, bucket: jit.Value) -> None:
        first, weights, total = self._starts[bucket], self.weights.at(self.line(bucket)), jit.Sum()
        with jit.loop(self._counts[first]) as k:
            total.add(weights[k])
        chosen = choose(
            self._counts[first], weights.__getitem__, jit.random.uniform() * total.value
        )
        self.machine.value[self._cells[first]] = self._low[first] + jit.maximum(chosen, 0.0)
