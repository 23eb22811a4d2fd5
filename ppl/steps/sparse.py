"""A sparse LDLᵀ factorisation whose pattern is analysed once, and then replayed as a list."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, diags_array
from scipy.sparse.linalg import SuperLU, splu

from ppl import jit
from ppl.graph.rows import Array, offsets_of, repeat
from ppl.steps.machine import Machine

_MOST_UPDATES = 6_000_000
_MOST_ORDERED = 250_000  # unknowns


def _superlu(pattern: csc_array, ordering: str) -> SuperLU:
    """Factorise a graph's Laplacian, in which no entry cancels."""
    matrix = (diags_array(pattern.sum(axis=0) + 1e-9) - pattern).tocsc()
    return splu(matrix, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})


def _ordering(pattern: csc_array) -> Array:
    """Minimum degree, which is slow on rows that touch nearly everything: those go last."""
    size = pattern.shape[0]
    hubs = np.diff(pattern.indptr) > max(50, 5 * size**0.5)
    rest = np.flatnonzero(~hubs)
    if len(rest):
        rest = rest[np.argsort(_superlu(pattern[rest][:, rest], "MMD_AT_PLUS_A").perm_c)]
    return np.concatenate([rest, np.flatnonzero(hubs)])


@dataclass(frozen=True)
class Factorisation:
    """The layout of a lower triangle with a right-hand side as its last row, in elimination order.

    Column c takes the slots `starts[c]..starts[c + 1]`: the diagonal, the entries of `rows` below
    it, and the right-hand side. Eliminating it subtracts slot a × slot b / pivot from slot t, for
    each (t, a, b) among its `updates`.
    """

    order: Array
    starts: Array
    rows: Array
    updates: Array
    update_starts: Array

    @staticmethod
    def of(size: int, row: Array, column: Array) -> Factorisation | None:
        """None if the factor would fill in too much."""
        below = (row != column) & (row < size)
        pairs = np.unique(row[below] * np.int64(size) + column[below])
        if size > _MOST_ORDERED or len(pairs) > _MOST_UPDATES / 4:
            return None
        lower = csc_array(
            (np.ones(len(pairs)), tuple(np.array(np.divmod(pairs, size), np.int32))), (size, size)
        )
        pattern = (lower + lower.T).tocsc()
        order = _ordering(pattern)
        decomposition = _superlu(pattern[order][:, order].tocsc(), "NATURAL")
        order = order[np.argsort(decomposition.perm_c)]
        filled = decomposition.L.tocoo()
        keys = np.concatenate(
            [filled.col * np.int64(size + 1) + filled.row, np.arange(size) * (size + 1) + size]
        )
        for _ in range(3):  # Fill that underflowed to zero is put back.
            keys = np.unique(keys)
            columns, rows = np.divmod(keys, size + 1)
            counts = np.bincount(columns)
            if (counts.astype(float) ** 2).sum() / 2 > _MOST_UPDATES:
                return None
            starts, slots = offsets_of(counts), np.arange(len(keys))
            b, step = repeat(
                np.where((rows == columns) | (rows == size), 0, starts[columns + 1] - slots)
            )
            wanted = rows[b] * (size + 1) + rows[b + step]
            target = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            if (keys[target] == wanted).all():
                update_starts = offsets_of(np.bincount(columns[b], minlength=size))
                return Factorisation(
                    order, starts, rows, np.stack([target, b + step, b], axis=1), update_starts
                )
            keys = np.concatenate([keys, wanted])
        return None

    def slots(self, row: Array, column: Array) -> Array:
        """Where entries of the original matrix lie."""
        size = len(self.order)
        position = np.r_[np.argsort(self.order), size]
        row, column = (
            np.maximum(position[row], position[column]),
            np.minimum(position[row], position[column]),
        )
        keys = np.repeat(np.arange(size), np.diff(self.starts)) * (size + 1) + self.rows
        return np.searchsorted(keys, column * (size + 1) + row)

    def factorise(self, machine: Machine, values: jit.Array, inverse_pivots: jit.Array) -> None:
        """In place. This also carries out the forward substitution."""
        starts, updates, ends = map(
            machine.program.constant, (self.starts, self.updates, self.update_starts)
        )
        with jit.loop(machine.count(len(self.order))) as column:
            inverse_pivots[column] = inverse = 1 / values[starts[column]]
            with jit.loop(ends[column], ends[column + 1]) as k:
                product = values[updates[3 * k + 1]] * values[updates[3 * k + 2]]
                values[updates[3 * k]] -= product * inverse

    def substitute(
        self, machine: Machine, values: jit.Array, inverse_pivots: jit.Array, x: jit.Array
    ) -> None:
        """Set x, which holds some v, to Q⁻¹b + L⁻ᵀv."""
        starts, rows = map(machine.program.constant, (self.starts, self.rows))
        with jit.loop(0, machine.count(len(self.order)), reverse=True) as column:
            last = starts[column + 1] - 1
            rest = jit.Variable(values[last])
            with jit.loop(starts[column] + 1, last, reverse=True) as slot:
                rest.value -= values[slot] * x[rows[slot]]
            x[column] += rest.value * inverse_pivots[column]
