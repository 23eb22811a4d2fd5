"""Cells appended to a graph, and expressions carried from one table to another."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sympy import Expr

from ppl.errors import Span
from ppl.graph import Definition, Graph, Leaf, Read, Table, leaves, rewrite
from ppl.graph.arrows import Arrows
from ppl.graph.limits import require_room
from ppl.graph.ranges import Ranges
from ppl.graph.rows import Array, at


def copy_leaf(table: Table, leaf: Leaf, column: Array, options: Array | None = None) -> Leaf:
    return table.add(type(leaf), leaf.label, column, options, **leaf.assumptions0)


def carry(
    table: Table,
    source: Table,
    rows: Any,
    expression: Expr,
    read: Callable[[Read], Expr] | None = None,
) -> Expr:
    """An expression on some rows of `source`, over columns of `table`. `read` places the reads."""
    copies = {
        leaf: read(leaf)
        if read and isinstance(leaf, Read)
        else copy_leaf(table, leaf, at(source.columns[leaf], rows), source.options.get(leaf))
        for leaf in sorted(leaves(expression), key=lambda leaf: leaf.name)
    }
    return rewrite(expression, copies.get)


def in_order(definitions: Iterable[Definition], size: int) -> list[Definition]:
    """The definitions, divided so that each reads only what earlier ones write."""
    waiting, ordered, pending = list(definitions), [], np.zeros(size, bool)
    for definition in waiting:
        pending[definition.outputs] = True
    while waiting:
        definition = waiting.pop(0)
        ready = np.ones(len(definition), bool)
        for link in definition.links():
            ready[link.reading(pending)] = False
        if ready.any():
            ordered.append(definition if ready.all() else definition.take(np.flatnonzero(ready)))
            pending[ordered[-1].outputs] = False
        if not ready.all():
            waiting.append(definition.take(np.flatnonzero(~ready)))
    return ordered


class Extension:
    """New cells, each a constant or the output of one of the new definitions."""

    def __init__(self, graph: Graph):
        self.graph, self.size = graph, graph.size
        self.computed: list[Definition] = []
        self._levels, self._holders = np.zeros(0), np.zeros(0, int)  # the constants, in order

    def copy(self) -> Extension:
        other = Extension(self.graph)
        other.size, other.computed = self.size, list(self.computed)
        other._levels, other._holders = self._levels, self._holders
        return other

    def allocate(self, count: int, place: Span) -> Array:
        require_room(self.size + count, "the joint density of this cycle", place)
        self.size += count
        return np.arange(self.size - count, self.size)

    def constants(self, values: Array, place: Span) -> Array:
        """Cells that hold these values, one cell for each value."""
        levels, first = np.unique(np.append(self._levels, np.unique(values)), return_index=True)
        new, holders = first >= len(self._levels), np.empty(len(levels), int)
        holders[~new], holders[new] = self._holders, self.allocate(int(new.sum()), place)
        self._levels, self._holders = levels, holders
        return holders[np.searchsorted(levels, values)]

    def padded(self, state: Array) -> Array:
        """A state of the graph, with the new constants and with room for the new definitions."""
        longer = self._longer(state, 0)
        longer[self._holders] = self._levels
        return longer

    def finished(self) -> Graph:
        graph, longer = self.graph, self._longer
        if self.size == graph.size:
            return graph
        values, known = self.padded(graph.values), longer(graph.known, True)
        lead = np.concatenate([graph.lead, np.arange(graph.size, self.size)])
        for definition in self.computed:
            known[definition.outputs], lead[definition.outputs] = False, definition.outputs[:, :1]
        fixed, new = known[graph.size :], values[graph.size :]
        ranges = Ranges(
            longer(graph.ranges.low, np.where(fixed, new, -np.inf)),
            longer(graph.ranges.high, np.where(fixed, new, np.inf)),
            longer(graph.ranges.whole, fixed & (new == np.round(new))),
            longer(graph.ranges.open, False),
            longer(graph.ranges.attained, False),
        )
        depth = Arrows.of(self.size, self.computed).components()[0][graph.size :]
        return replace(
            graph,
            values=values,
            known=known,
            drawn=longer(graph.drawn, False),
            lead=lead,
            ranges=ranges,
            computed=[*graph.computed, *in_order(self.computed, self.size)],
            parents=self._parents(),
            rank=longer(graph.rank, graph.rank.max() + 1 + np.argsort(np.argsort(depth))),
            cyclic=longer(graph.cyclic, False),
            active=longer(graph.active, True),
        )

    def _longer(self, array: Array, rest: Any) -> Array:
        longer = np.empty(self.size, array.dtype)
        longer[: len(array)], longer[len(array) :] = array, rest
        return longer

    def _parents(self) -> Arrows:
        """The graph's arrows and the new ones. Vertices that are not cells stay after the cells."""
        old, size = self.graph.parents.matrix, self.graph.size
        added = self.size - size
        arrows = Arrows.of(old.shape[0] + added, self.computed)
        heads = np.where(old.indices >= size, old.indices + added, old.indices)
        starts = np.insert(old.indptr, size, np.full(added, old.indptr[size]))
        starts = np.pad(starts, (0, arrows.matrix.shape[0] + 1 - len(starts)), "edge")
        arrows.matrix += csr_array((old.data, heads, starts), arrows.matrix.shape)
        arrows.cells = self.size
        return arrows
