"""Orders a table's rows so that vector loops meet consecutive cells, and need not scatter."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from ppl.algebra import Weighted
from ppl.graph import Factor, Table
from ppl.graph.rows import Array, offsets_of

_SHORTEST = 8  # layer


@dataclass(eq=False)
class Layered(Table):
    """Its rows come in layers of `period`."""

    period: int = 1


def layered(factor: Factor, targets: Array, slack: float = 0.0) -> tuple[Factor, Array]:
    """The factor in layers that each have one row for every target in turn, and its new targets.

    Gaps are filled with rows of weight zero, up to a share `slack`; otherwise nothing changes.
    """
    counts = np.bincount(targets - targets.min())
    depth, period = int(counts.max()), len(counts)
    if (
        depth == 1
        or period < _SHORTEST
        or not counts.all()
        or depth * period > (1 + slack) * len(factor)
    ):
        return factor, targets
    layer = np.arange(depth)[:, None]
    places = offsets_of(counts)[:-1] + np.minimum(layer, counts - 1)
    rows = np.argsort(targets, kind="stable")[places.ravel()]
    part = factor.take(rows)
    table = Layered(**{f.name: getattr(part.table, f.name) for f in fields(Table)}, period=period)
    present = table.known("present", (layer < counts).ravel().astype(float))
    density = part.density if len(rows) == len(factor) else Weighted(present, part.density)
    return replace(part, table=table, density=density), targets[rows]
