"""The log likelihood of each observed node, at many states at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from ppl.graph import Factor, Graph, reads
from ppl.graph.rows import Array

_CHUNK_VALUES = 1 << 18


class _States:
    """Some cells of many states. Indexed by addresses as one state is, it gives a row for each."""

    def __init__(self, values: Array, column_of: Array):
        self._values, self._column_of = values, column_of

    def __getitem__(self, addresses: Array) -> Array:
        columns = self._column_of[addresses]
        if columns.ndim == 2:
            return np.take_along_axis(self._values, columns, axis=1)
        return self._values.take(np.atleast_1d(columns), axis=1)


class Observations:
    """The nodes with an observed element. Their densities are functions of `cells`."""

    def __init__(self, graph: Graph):
        self.graph = graph
        self.nodes = np.unique(graph.lead[graph.observed])
        is_node = graph.mask(self.nodes)
        masks = (
            (factor, is_node[factor.owners]) for factor in graph.factors if factor.density != 0
        )
        self._factors = [factor.where(mask) for factor, mask in masks if mask.any()]
        read = np.zeros(graph.size, bool)
        for factor in self._factors:
            for leaf in reads(factor.density):
                read[factor.table.options.get(leaf, factor.table.columns[leaf])] = True
        self.cells = np.flatnonzero(read)
        self._column_of = np.cumsum(read) - 1

    def _terms(self, factor: Factor, values: Array) -> Iterator[tuple[slice, Array]]:
        """Runs of states, each with its (state, row) log densities."""
        step = 1 + _CHUNK_VALUES // len(factor)
        for start in range(0, len(values), step):
            part = values[start : start + step]
            states = cast(Any, _States(part, self._column_of))
            terms = factor.table.evaluate(factor.density, states)
            yield slice(start, start + step), np.broadcast_to(terms, (len(part), len(factor)))

    def pointwise(self, values: Array) -> Array:
        """(state, node), from the (state, cell) values of `cells`."""
        result = np.zeros((len(values), len(self.nodes)))
        for factor in self._factors:
            nodes, node_of = np.unique(factor.owners, return_inverse=True)
            rows = np.arange(len(factor))
            gather = csr_array((np.ones(len(rows)), (node_of, rows)))
            columns = np.searchsorted(self.nodes, nodes)
            for states, terms in self._terms(factor, values):
                result[states, columns] += (gather @ terms.T).T
        return result

    def deviance(self, values: Array) -> Array:
        total = np.zeros(len(values))
        for factor in self._factors:
            for states, terms in self._terms(factor, values):
                total[states] += np.ascontiguousarray(terms).sum(axis=1)
        return -2 * total

    def by_variable(self) -> Iterator[tuple[str, slice]]:
        """Each observed variable, and where its nodes lie among `nodes`."""
        for name, variable in self.graph.variables.items():
            first, last = np.searchsorted(self.nodes, variable.start + np.array([0, variable.size]))
            if last > first:
                yield name, slice(first, last)

    def latent(self) -> tuple[str, ...]:
        """The unknowns read that are discrete, missing data, or as many as the observations."""
        graph = self.graph
        counts = {name: nodes.stop - nodes.start for name, nodes in self.by_variable()}
        read = graph.formulas.upstream(self.cells) & graph.unknown
        found = []
        for name, variable in graph.variables.items():
            cells = variable.cells[read[variable.cells]]
            per_unit = (
                len(cells) >= max(counts.values(), default=0) or graph.ranges.whole[cells].all()
            )
            if (len(cells) > 1 and per_unit) or (len(cells) and name in counts):
                found.append(name)
        return tuple(found)
