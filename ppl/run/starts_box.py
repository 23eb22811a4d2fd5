"""Bounds on each unknown outside which the data have zero probability.

This is box consistency (Benhamou, McAllester and Van Hentenryck 1994): a slice at the end of a
cell's interval is cut off when interval arithmetic shows that some condition fails all over it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sympy import Expr

from ppl.graph import Graph, Read, Table, reads, rows_reading
from ppl.graph.rows import Array, full
from ppl.steps.constraints import Constraint

_MOST_PASSES = 200
_LARGEST = 1e300


def _last_true(test: Callable[[Array], Array], yes: Array, no: Array, whole: Array) -> Array:
    """Bisect between points that pass and points that do not, and return the nearest that fail."""
    for _ in range(100):
        wide = np.abs(no - yes) > 4 * (1 + np.minimum(np.abs(yes), np.abs(no)))
        middle = np.where(wide, np.sinh((np.arcsinh(yes) + np.arcsinh(no)) / 2), (yes + no) / 2)
        middle = np.where(whole, np.floor(middle), middle)
        if ((middle == yes) | (middle == no)).all():
            break
        passed = test(middle)
        yes, no = np.where(passed, middle, yes), np.where(passed, no, middle)
    return no


class Box:
    def __init__(self, graph: Graph, constraints: list[Constraint]):
        self.graph = graph
        self.low, self.high = (
            np.clip(end, -_LARGEST, _LARGEST) for end in (graph.ranges.low, graph.ranges.high)
        )
        self._changed = ~graph.known
        for _ in range(_MOST_PASSES):
            changed, self._changed = self._changed, np.zeros(graph.size, bool)
            for each in constraints:
                rows = np.flatnonzero(rows_reading(each.links, len(each), changed))
                for leaf in sorted(reads(each.holds) - set(each.table.options), key=str) * bool(
                    len(rows)
                ):
                    for end in (self.low, self.high):
                        self._shave(each.table.take(rows, each.holds), each.holds, leaf, end)
            if not self._changed.any():
                break

    def _shave(self, table: Table, holds: Expr, leaf: Read, end: Array) -> None:
        cells = full(table.columns[leaf], table.rows)
        rows = np.flatnonzero(self._fails(table, holds, leaf, end[cells], end[cells]))
        if not len(rows):
            return
        table, cells = table.take(rows, holds), cells[rows]
        near, far = end[cells], (self.high if end is self.low else self.low)[cells]
        cut = _last_true(
            lambda point: self._fails(table, holds, leaf, near, point),
            near, far, self.graph.ranges.whole[cells],
        )  # fmt: skip
        (np.maximum if end is self.low else np.minimum).at(end, cells, cut)
        self._changed[cells[np.abs(cut - near) > 1e-3 * np.abs(far - cut).clip(max=1)]] = True

    def _fails(self, table: Table, holds: Expr, leaf: Read, one: Array, other: Array) -> Array:
        """The rows in which a condition cannot hold while a leaf is between two points."""
        columns = table.columns | {leaf: self.graph.size + np.arange(table.rows)}
        low = np.concatenate([self.low, np.minimum(one, other)])
        high = np.concatenate([self.high, np.maximum(one, other)])
        supposed = Table(table.rows, columns, table.options)
        return full(supposed.bounds(holds, low, high)[1] <= 0, table.rows)
