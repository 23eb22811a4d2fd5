"""The log likelihood of each observed node, at many states at once."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from ppl.graph import Factor, Graph, reads
from ppl.graph.rows import Array

_CHUNK_VALUES = 1 << 18


class _States:
    """Some cells of many states. Indexed by addresses as one state is, it gives a row for each.

    `column_of` is -1 for a cell that the states leave out, because its value is in `known`.
    """

    def __init__(self, values: Array, column_of: Array, known: Array):
        self._values, self._column_of, self._known = values, column_of, known

    def __getitem__(self, addresses: Array) -> Array:
        columns = self._column_of[addresses]
        is_known = columns < 0
        if is_known.all():
            return self._known[addresses]
        if columns.ndim == 2:
            values = np.take_along_axis(self._values, columns, axis=1)
        else:
            values = self._values.take(np.atleast_1d(columns), axis=1)
        return np.where(is_known, self._known[addresses], values) if is_known.any() else values


class Observations:
    """The nodes with an observed element. Their densities are functions of `cells`."""

    def __init__(self, graph: Graph):
        self.graph = graph
        self.nodes = np.unique(graph.lead[graph.observed])
        is_node = graph.mask(self.nodes)
        varying = [factor for factor in graph.factors if factor.density != 0]
        masks = ((factor, is_node[factor.owners]) for factor in varying)
        self._factors = [factor.where(mask) for factor, mask in masks if mask.any()]
        read = np.zeros(graph.size, bool)
        for factor in self._factors:
            for leaf in reads(factor.density):
                read[factor.table.options.get(leaf, factor.table.columns[leaf])] = True
        read &= ~graph.known
        self.cells = np.flatnonzero(read)
        self._column_of = np.where(read, np.cumsum(read) - 1, -1)

    def _terms(self, factor: Factor, values: Array) -> Iterator[tuple[slice, Array]]:
        """Runs of states, each with its (state, row) log densities."""
        step = 1 + _CHUNK_VALUES // len(factor)
        for start in range(0, len(values), step):
            part = values[start : start + step]
            states = cast(Any, _States(part, self._column_of, self.graph.values))
            terms = factor.table.evaluate(factor.density, states)
            yield slice(start, start + step), np.broadcast_to(terms, (len(part), len(factor)))

    @cached_property
    def _by_owner(self) -> list[tuple[Factor, Array, Array]]:
        """Each factor, its rows in the order of their nodes, and those nodes' places in `nodes`."""
        orders = ((factor, np.argsort(factor.owners, kind="stable")) for factor in self._factors)
        return [
            (factor, order, np.searchsorted(self.nodes, factor.owners[order]))
            for factor, order in orders
        ]

    def pointwise(self, values: Array, chosen: range) -> Array:
        """(state, node) for a run of `nodes`, from the (state, cell) values of `cells`."""
        result = np.zeros((len(chosen), len(values)))
        for factor, order, places in self._by_owner:
            rows = slice(*places.searchsorted([chosen.start, chosen.stop]))
            nodes, node_of = np.unique(places[rows] - chosen.start, return_inverse=True)
            if len(nodes):
                gather = csr_array((np.ones(len(node_of)), (node_of, np.arange(len(node_of)))))
                for states, terms in self._terms(factor.take(order[rows]), values):
                    result[nodes, states] += gather @ terms.T
        return result.T

    def deviance(self, values: Array) -> Array:
        total = np.zeros(len(values))
        for factor in self._factors:
            for states, terms in self._terms(factor, values):
                total[states] += np.ascontiguousarray(terms).sum(axis=1)
        return -2 * total

    def by_variable(self) -> Iterator[tuple[str, range]]:
        """Each observed variable, and where its nodes lie among `nodes`."""
        for name, variable in self.graph.variables.items():
            first, last = np.searchsorted(self.nodes, variable.start + np.array([0, variable.size]))
            if last > first:
                yield name, range(first, last)

    def latent(self) -> tuple[str, ...]:
        """The unknowns read that are discrete, missing data, or as many as the observations."""
        graph = self.graph
        counts = {name: len(nodes) for name, nodes in self.by_variable()}
        read = graph.formulas.upstream(self.cells) & graph.unknown
        most, found = max(counts.values(), default=0), []
        for name, variable in graph.variables.items():
            cells = variable.cells[read[variable.cells]]
            per_unit = len(cells) >= most or graph.ranges.whole[cells].all()
            if (len(cells) > 1 and per_unit) or (len(cells) and name in counts):
                found.append(name)
        return tuple(found)
