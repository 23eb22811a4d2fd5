"""Bounds on each unknown outside which the data have zero probability.

This is box consistency (Benhamou, McAllester and Van Hentenryck 1994): a slice at the end of a
cell's interval is cut off when interval arithmetic shows that some condition fails all over it.
"""

from __future__ import annotations

import numpy as np
from sympy import Expr

from ppl import algebra
from ppl.graph import Graph, Leaf, Pick, Read, reads, rows_reading
from ppl.graph.rows import Array, full
from ppl.steps.constraints import Constraint

# Every cut is sound, so running out of effort only leaves some bounds wider.
_EFFORT = 3000  # evaluations of a short table
_SHORT = 20_000  # rows
_MOST_HALVINGS = 100
_MOST_OPTIONS = 2_000_000
_SAMPLE = 1000  # rows
_LARGEST, _REMOTE, _SLIVER = 1e150, 1e3, 1e-15


class Box:
    """`low..high` for each cell. Where `pinned` has a number, the cell is taken to have it."""

    def __init__(self, graph: Graph, constraints: list[Constraint], pinned: Array | None = None):
        self.low, self.high = graph.ranges.low.copy(), graph.ranges.high.copy()
        if pinned is not None:
            self.low, self.high = (
                np.where(np.isnan(pinned), end, pinned) for end in (self.low, self.high)
            )
        self._whole, self._effort, self._changed = graph.ranges.whole, float(_EFFORT), ~graph.known
        while self._changed.any() and self._effort > 0:
            changed, self._changed = self._changed, np.zeros(graph.size, bool)
            for each in constraints:
                self._effort -= len(each) / _SHORT
                if (rows := rows_reading(each.links, len(each), changed)).any():
                    self._narrow(each.where(rows))

    def _narrow(self, constraint: Constraint) -> None:
        for leaf in sorted(reads(constraint.holds) - set(constraint.table.options), key=str):
            for end, other in ((self.low, self.high), (self.high, self.low)):
                if self._effort > 0:
                    self._shave(constraint, leaf, end, other)

    def _shave(self, constraint: Constraint, leaf: Read, end: Array, other: Array) -> None:
        """Rows that fail everywhere cut nothing. Rows that share a cell take turns, by passes."""
        cells = constraint.table.columns[leaf]
        near, far = (each[cells].clip(-_LARGEST, _LARGEST) for each in (end, other))
        # A real's bound is only worth finding if it comes near the origin.
        toward = np.sign(far - near)
        remote = np.where(toward > 0, np.minimum(far, 0), np.maximum(far, 0)) - toward * _REMOTE
        probe = np.where(np.isinf(end[cells]), remote, near + _SLIVER * (far - near).clip(-1, 1))
        rows = self._fails(constraint, leaf, near, np.where(self._whole[cells], near, probe))
        if not rows.any() or not (rows := rows & ~self._fails(constraint, leaf, near, far)).any():
            return
        cells, near, far = (full(each, len(rows)) for each in (cells, near, far))
        if len(numbers := np.flatnonzero(rows)) > _SAMPLE:
            self._changed[cells[rows]], rows[:] = True, False
            rows[numbers[np.unique(cells[numbers], return_index=True)[1]]] = True
            rows[numbers[:: -(len(numbers) // _SAMPLE)]] = True
        cells, near, far = cells[rows], near[rows], far[rows]
        cut = self._first_possible(constraint.where(rows), leaf, near, far)
        (np.maximum if end is self.low else np.minimum).at(end, cells, cut)
        self._changed[cells[np.abs(cut - near) > 1e-3 * np.minimum(np.abs(far - cut), 1)]] = True

    def _first_possible(self, constraint: Constraint, leaf: Read, near: Array, far: Array) -> Array:
        """Where the slice that starts at `near` stops failing, by bisection."""
        bad, good, whole = near, far, self._whole[constraint.table.columns[leaf]]
        for _ in range(_MOST_HALVINGS):
            wide = np.abs(good - bad) > 4 * (1 + np.minimum(np.abs(bad), np.abs(good)))
            geometric = np.sinh((np.arcsinh(bad) + np.arcsinh(good)) / 2)
            middle = np.where(wide, geometric, (bad + good) / 2)
            middle = np.where(whole, np.floor(middle), middle)
            if ((middle == bad) | (middle == good)).all():
                break
            failing = self._fails(constraint, leaf, near, middle)
            bad, good = np.where(failing, middle, bad), np.where(failing, good, middle)
        return good

    def _fails(self, constraint: Constraint, leaf: Read, one: Array, other: Array) -> Array:
        """The rows in which a condition cannot hold while a leaf is between two points."""
        self._effort -= 1 + len(constraint) / _SHORT
        supposed: dict[Expr, tuple[Array, Array]] = {
            leaf: (np.minimum(one, other), np.maximum(one, other))
        }
        return bounds_supposing(constraint, self.low, self.high, supposed)[1] <= 0


def bounds_supposing(
    constraint: Constraint, low: Array, high: Array, supposed: dict[Expr, tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Whether a condition must hold in each row, and whether it can, with some leaves confined."""
    table, most_options = constraint.table, _MOST_OPTIONS / len(constraint)

    def picked(source: Leaf, offset: Expr) -> tuple[Array, Array]:
        """Only the options that the index can reach count."""
        entries = table.options[source][table.columns[source]]
        ends = (low[entries], high[entries]) if isinstance(source, Read) else (entries, entries)
        places = np.arange(entries.shape[-1])
        first, last = (end.clip(0, places[-1])[..., None] for end in algebra.bounds(offset, leaf))
        reached = (first <= places) & (places <= last)
        least = np.fmin.reduce(np.where(reached, ends[0], np.nan), axis=-1)
        return least, np.fmax.reduce(np.where(reached, ends[1], np.nan), axis=-1)

    def leaf(node: Expr) -> tuple[Array, Array] | None:
        if node in supposed:
            return supposed[node]
        if isinstance(node, Pick) and table.options[node.args[0]].shape[1] <= most_options:
            return picked(*node.args)
        return table.bounds(node, low, high) if isinstance(node, Leaf | Pick) else None

    least, most = algebra.bounds(constraint.holds, leaf)
    return full(least, table.rows), full(most, table.rows)
