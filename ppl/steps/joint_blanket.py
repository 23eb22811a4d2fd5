"""Blankets for moves that change several nodes at once."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from ppl.graph import Graph, Link
from ppl.graph.rows import Array, repeat
from ppl.steps.blanket import Blanket, Part
from ppl.steps.schedule import Batches


def padded(matrix: csr_array) -> tuple[Array, Array]:
    """Each row's columns and entries, made up to one length by its first column with entry 0."""
    rows, places = repeat(np.diff(matrix.indptr))
    columns = np.repeat(matrix.indices[matrix.indptr[:-1], None], places.max() + 1, axis=1)
    entries = np.zeros(columns.shape)
    columns[rows, places], entries[rows, places] = matrix.indices, matrix.data
    return columns.astype(np.int64), entries


class JointBlanket(Blanket):
    """Units may overlap. A cycle counts by its joint density, as no one conditional covers a unit.

    Unit u was row `order[u]` of the cells that were given.
    """

    @property
    def order(self) -> Array:
        return self._order

    def incidence(self, links: Iterable[Link], rows: int) -> csr_array:
        """(row × unit): the units that each row changes with."""
        return self._incidence(links, rows)[:, self._order]

    def parts(self) -> list[Part]:
        pairs = ((each, self.incidence(each.links, len(each))) for each in self.factors)
        return [self.arrange(each, *found.nonzero()) for each, found in pairs if found.nnz]

    @classmethod
    def in_turn(cls, graph: Graph, cells: Array) -> JointBlanket:
        """Units that keep their order, with a batch each."""
        blanket = cls(graph, cells, factors=[])
        blanket.colours = np.arange(len(cells))
        blanket.batches = Batches(blanket.colours, len(cells))
        return blanket
