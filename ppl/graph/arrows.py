"""Who reads whom, element by element, as one sparse matrix."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from ppl.graph.definitions import Definition
from ppl.graph.rows import Array
from ppl.graph.table import Link


def boolean_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    where = (np.asarray(rows, np.int32), np.asarray(columns, np.int32))
    return csr_array((np.ones(len(where[0]), bool), where), shape)


class Arrows:
    """Arrows from cells to the cells that they read.

    Where many readers share many cells, they meet in an extra vertex, so that the number of arrows
    is the sum of the two and not their product.
    """

    def __init__(self, cells: int, readers: Iterable[tuple[Array, Iterable[Link]]]):
        """Each reader is a matrix of cells, whose rows are the rows of its links."""
        self.cells = size = cells
        tails, heads = [np.zeros(0, int)], [np.zeros(0, int)]
        for outputs, links in readers:
            first = outputs[:, 0].astype(np.int32)
            tails.append(outputs[:, 1:].ravel())
            heads.append(np.repeat(first, outputs.shape[1] - 1))
            for link in links:
                groups, width = link.addresses.shape
                if width == 1:
                    tails.append(first[link.rows])
                    heads.append(link.addresses[link.group, 0])
                    continue
                tails += [first[link.rows], size + np.repeat(np.arange(groups), width)]
                heads += [size + link.group, link.addresses.ravel()]
                size += groups
        ends = [np.concatenate(parts, dtype=np.int32) for parts in (tails, heads)]
        del tails, heads
        self.matrix = boolean_matrix(ends[0], ends[1], (size, size))
        self._reversed: csr_array | None = None

    @classmethod
    def of(cls, cells: int, definitions: Iterable[Definition]) -> Arrows:
        return cls(cells, ((each.outputs, each.links()) for each in definitions))

    @property
    def reversed(self) -> csr_array:
        if self._reversed is None:
            self._reversed = self.matrix.T.tocsr()
        return self._reversed

    def upstream(self, cells: Array) -> Array:
        """A mask of these cells and all that they read, however indirectly."""
        return self._reach(self.matrix, cells)

    def downstream(self, cells: Array) -> Array:
        return self._reach(self.reversed, cells)

    def _reach(self, matrix: csr_array, cells: Array) -> Array:
        size = matrix.shape[0]
        indices = np.concatenate([matrix.indices, cells]).astype(np.int32)
        starts = np.concatenate([matrix.indptr, [len(indices)]]).astype(np.int32)
        rooted = csr_array((np.ones(len(indices)), indices, starts), (size + 1, size + 1))
        reached = np.zeros(size + 1, bool)
        reached[breadth_first_order(rooted, size, return_predecessors=False)] = True
        return reached[: self.cells]

    def depths(self, among: Array, limit: int) -> Array | None:
        """The longest path from each cell of an acyclic mask, or None if one exceeds the limit."""
        _, rank = connected_components(self.matrix, connection="strong")
        starts, heads = self.matrix.indptr, self.matrix.indices
        vertices = np.concatenate([np.flatnonzero(among), np.arange(self.cells, len(rank))])
        depth = np.zeros(len(rank), np.int64)
        for vertex in vertices[np.argsort(rank[vertices])].tolist():
            depth[vertex] = depth[heads[starts[vertex] : starts[vertex + 1]]].max(initial=0) + 1
            if depth[vertex] > limit:
                return None
        return depth[: self.cells]

    def components(self) -> tuple[Array, Array]:
        """A rank for each cell, above that of all it reads outside its cycle, and who is in one.

        SciPy numbers strong components as it finishes them, which is this order.
        """
        _, rank = connected_components(self.matrix, connection="strong")
        pairs = self.matrix.tocoo()
        assert (rank[pairs.row] >= rank[pairs.col]).all()
        cyclic = np.zeros(len(rank), bool)
        cyclic[pairs.row[rank[pairs.row] == rank[pairs.col]]] = True
        return rank[: self.cells], cyclic[: self.cells]
