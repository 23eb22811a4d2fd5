"""Whether the children of a Gaussian cycle make up for what its precision matrix lacks.

Normal children with fixed coefficients add their precision. Any other child is taken to hold in
place the cells that it reads, so nothing proper is refused.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, diags_array

from ppl.graph import ScalarDraw, cells_read, rows_reading, selected
from ppl.graph.rows import Array, full
from ppl.symbolic.joints.inertia import inertia
from ppl.symbolic.joints.linear import NO_CELL, Expansion
from ppl.symbolic.joints.members import Cycles, owned_by

_FAINT = 1e-4  # of the cycle's own precision: stands for one that may be as small as one likes


def refuse_improper(cycles: Cycles, precision: csr_array, suspects: Array) -> None:
    """`suspects` marks the cycles whose precision matrices are not positive definite."""
    graph = cycles.graph
    if not (free := suspects & graph.unknown).any():
        return
    added, counted = _from_normal_children(cycles, free, precision.diagonal()[free])
    children = owned_by(graph.active_factors, ~cycles.members & ~counted)
    read = cells_read(link for factor in children for link in factor.links)
    held = graph.formulas.upstream(read) | graph.mask(cycles.outward[1])
    if not len(cells := np.flatnonzero(free & ~held)):
        return
    negative, deficient = inertia(csr_array(precision + added)[cells][:, cells])
    for cell in cells[negative][:1]:
        raise cycles.refusal(
            cell,
            "has an improper posterior: its precision matrix has a negative eigenvalue, so its"
            " density grows without bound",
            "make the coefficients of the neighbours smaller",
        )
    for cell in cells[deficient][:1]:
        raise cycles.refusal(
            cell,
            "has an improper posterior: its precision matrix is singular, and nothing observed"
            " holds its elements in place",
            "make the coefficients of the neighbours smaller, or observe something that depends on"
            " the level of these elements",
        )


def _from_normal_children(cycles: Cycles, free: Array, own: Array) -> tuple[csr_array, Array]:
    """The least precision that normal children add, and a mask of the children counted in it."""
    graph = cycles.graph
    moved = graph.formulas.downstream(np.flatnonzero(free))
    expansion = Expansion(
        graph, np.where(moved, 0, -1), np.where(graph.known, graph.values, np.nan)
    )
    least, counted = np.zeros(graph.size), np.zeros(graph.size, bool)
    for draw in selected(graph.draws, graph.active & ~cycles.members):
        if isinstance(draw, ScalarDraw) and draw.form.name == "Normal":
            nodes, (mean, spread) = draw.outputs[:, 0], draw.arguments
            expansion.add(draw.table, mean, nodes, np.zeros(len(draw), int))
            curvature = draw.bind(-draw.form.log_density.diff(draw.form.x, 2))
            least[nodes] = full(graph.ranges.of(draw.table, curvature)[0], len(draw))
            counted[nodes] = ~rows_reading(draw.table.links(spread), len(draw), moved)
    entries, catalogue = expansion.finished()
    entries = entries[entries.column != NO_CELL]
    counted[expansion.nonlinear] = counted[entries.row[catalogue.varies(entries.monomial)]] = False
    entries = entries[counted[entries.row]]
    design = csr_array((entries.weight, (entries.row, entries.column)), (graph.size,) * 2)
    lengths = design.power(2).sum(axis=1)
    faint = _FAINT * np.median(abs(own)) / np.where(lengths > 0, lengths, 1)
    return design.T @ diags_array(np.fmax(least, faint)) @ design, counted
