"""Blocks of finite unknowns that are cheap enough to draw exactly, and an order for each."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import islice, pairwise
from math import prod

import numpy as np
from scipy.sparse import csr_array

from ppl.graph.rows import Array, classes
from ppl.plan.tied_directions import components, pair_places
from ppl.steps.elimination import Scope

# Limits on the entries of one bucket's table.
_WHOLE_TABLE, _LOCAL_TABLE, _LARGEST_TABLE = 1024, 128, 250_000
_ALL_TABLES = 50_000  # A small component may exceed the first limit, within this total.
_WIDEST_ROW = 10  # cells
_LOCAL_SIZES = (64, 32, 16, 8, 4)


def _lists(matrix: csr_array) -> list[list[int]]:
    entries = matrix.indices.tolist()
    return [entries[start:stop] for start, stop in pairwise(matrix.indptr.tolist())]


class Blocks:
    """`ties` and `terms` say which cells each constraint and each term of the density reads.

    A set of cells that ties join is one block if its tables are small. Otherwise it is covered by
    overlapping blocks, so that every tie is well inside one, and `exact` is false.
    """

    def __init__(self, ties: csr_array, terms: csr_array, counts: Array):
        self._counts, self.exact = counts.tolist(), True
        self._terms, self._terms_of = _lists(terms), _lists(terms.T.tocsr())
        rows = _lists(ties)
        self.found: list[list[Scope]] = []
        for members in classes(components(ties)):
            self.found += self._cover([rows[k] for k in members])

    def _size(self, cells: set[int] | list[int]) -> int:
        return prod(self._counts[cell] for cell in cells)

    def _cover(self, ties: list[list[int]]) -> Iterator[list[Scope]]:
        cells = set().union(*ties)
        if whole := self._ordered(cells, max(_WHOLE_TABLE, _ALL_TABLES // len(cells))):
            yield whole
            return
        pieces = [piece for tie in ties for piece in self._pieces(tie)]
        pieces_of: dict[int, list[int]] = {cell: [] for cell in cells}
        for number, piece in enumerate(pieces):
            for cell in piece:
                pieces_of[cell].append(number)
        covered: set[int] = set()
        for number, piece in enumerate(pieces):
            if number not in covered:
                near = list(islice(_outwards(piece, pieces, pieces_of), _LOCAL_SIZES[0]))
                block = self._largest(near, len(piece))
                self.exact &= len(block) == len(cells)
                core = max(len(piece), 2 * len(block) // 3)
                inner = cells if len(block) == len(cells) else set(near[:core])
                covered.update(
                    k for c in inner for k in pieces_of[c] if inner.issuperset(pieces[k])
                )
                yield block

    def _pieces(self, tie: list[int]) -> list[list[int]]:
        """A tie, or pairs of its cells if they are too many to try together."""
        if len(tie) <= _WIDEST_ROW and self._size(tie) <= _LARGEST_TABLE:
            return [tie]
        return np.array(tie)[pair_places(len(tie))].tolist()

    def _largest(self, near: list[int], least: int) -> list[Scope]:
        """A block of the first `least` cells, and as many of the next as come cheaply."""
        limit = max(_LOCAL_TABLE, self._size(near[:least]))
        sizes = [*(size for size in _LOCAL_SIZES if size > least), least]
        return next(filter(None, (self._ordered(set(near[:size]), limit) for size in sizes)))

    def _ordered(self, cells: set[int], limit: int) -> list[Scope] | None:
        """Buckets, always taking the one with the smallest table, or None if that is too large."""
        scopes = {cell: {cell} for cell in cells}
        for term in set().union(*(self._terms_of[cell] for cell in cells)):
            inside = cells.intersection(self._terms[term])
            if len(inside) > limit.bit_length():
                return None
            for cell in inside:
                scopes[cell] |= inside

        def cost(cell: int) -> int:
            return (
                self._size(scopes[cell]) if len(scopes[cell]) <= limit.bit_length() else limit + 1
            )

        queue, done = sorted((cost(cell), cell) for cell in cells), dict[int, set[int]]()
        while len(done) < len(cells):
            size, cell = heapq.heappop(queue)
            if cell in done or size != cost(cell):
                continue
            if size > limit:
                return None
            done[cell] = scopes[cell]
            for other in done[cell] - {cell}:
                scopes[other] |= done[cell]
                scopes[other].remove(cell)
                heapq.heappush(queue, (cost(other), other))
        turn = {cell: number for number, cell in enumerate(done)}
        return [tuple(sorted(scope, key=turn.__getitem__)) for scope in done.values()]


def _outwards(
    start: list[int], pieces: list[list[int]], pieces_of: dict[int, list[int]]
) -> Iterator[int]:
    """Cells in breadth-first order."""
    queue, seen = list(start), set(start)
    yield from start
    for cell in queue:
        for other in (other for number in pieces_of[cell] for other in pieces[number]):
            if other not in seen:
                seen.add(other)
                queue.append(other)
                yield other
