"""Works out the stored values that the data settle, such as those of a recursion on data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl.errors import ModelError
from ppl.graph.arrows import Arrows
from ppl.graph.definitions import Definition, Formula, selected
from ppl.graph.guards import unguarded
from ppl.graph.limits import LONGEST_RECURSION
from ppl.graph.rows import Array, classes
from ppl.graph.table import Link, reads
from ppl.graph.variables import Cells


def _inputs(definition: Definition) -> list[Link]:
    """All that is read, even under a zero coefficient: 0 times an unset value may be NaN."""
    if isinstance(definition, Formula):
        return [definition.table.link(leaf) for leaf in reads(definition.value)]
    return list(definition.links())


def _ready(definition: Definition, cells: Cells) -> Array:
    ready = ~cells.known[definition.outputs[:, 0]]
    for link in _inputs(definition):
        if ready.any():
            hidden = ~cells.known[link.addresses] | cells.veiled[link.addresses]
            ready[link.rows[np.asarray(hidden.any(axis=1))[link.group]]] = False
    return ready


def _fix(cells: Cells, definition: Definition, units: Array) -> None:
    part = definition.take(units)
    if isinstance(part, Formula):
        part = replace(part, value=unguarded(part.value))
    cells.fix(part.outputs, part.evaluate(cells.values))


def settle(cells: Cells, definition: Definition) -> None:
    """Work out the units whose inputs are all known."""
    if (ready := _ready(definition, cells)).any():
        _fix(cells, definition, np.flatnonzero(ready))


def settle_all(cells: Cells, definitions: Sequence[Definition]) -> None:
    """Work out every unit that no unknown lies behind, each after those that it reads."""
    if not any(_ready(each, cells).any() for each in definitions):
        return
    pending = selected(definitions, ~cells.known)
    arrows = Arrows(cells.size, ((each.outputs, _inputs(each)) for each in pending))
    defined = np.zeros(cells.size, bool)
    for each in pending:
        defined[each.outputs] = True
    hidden = (~cells.known | cells.veiled)[: cells.size]
    unknown = (hidden & ~defined) | arrows.components()[1]
    settled = defined & ~arrows.downstream(np.flatnonzero(unknown))
    depths = arrows.depths(settled, LONGEST_RECURSION)
    if depths is None:
        raise ModelError(
            f"this recursion on the data is more than {LONGEST_RECURSION:,} steps long",
            max(pending, key=len).span,
            "work it out beforehand, and give the result as data",
        )
    batches = []
    for each in pending:
        own = depths[each.outputs[:, 0]]
        batches += [(own[units[0]], each, units) for units in classes(own) if own[units[0]]]
    for _, each, units in sorted(batches, key=lambda batch: batch[0]):
        _fix(cells, each, units)
