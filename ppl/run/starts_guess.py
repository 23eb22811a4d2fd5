"""First guesses at starting values, which need no compiled code.

A vague prior says nothing of where the posterior is, and draws from it overflow. So guesses are
spread around the origin of each unknown's unconstrained scale, or around the data that it locates,
unless an informative prior lies elsewhere.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from ppl.distributions import CORRELATION, COVARIANCE, SIMPLEX, ZERO_SUM
from ppl.graph import ArrayDraw, Pick, Read, ScalarDraw, selected
from ppl.graph.rows import Array, full, group_means
from ppl.run.starts_factors import follow_markers
from ppl.run.starts_priors import heed_priors
from ppl.run.starts_state import State
from ppl.symbolic.locations import LOCATIONS

_NARROW = 20.0  # an interval that guesses cover from end to end


def guess(state: State, spread: float) -> None:
    """Set every unknown, within `spread` of its centre on the unconstrained scale."""
    cells = np.flatnonzero(state.kernels.unknown)
    values = state.values.copy()
    values[cells] = within_box(state, cells, spread)
    placed = _follow_data(state, values, spread)
    follow_markers(state, values)
    values = np.where(np.isnan(state.pinned), values, state.pinned)
    for draw in state.kernels.draws:
        if isinstance(draw, ArrayDraw) and draw.form.space is not None:
            nodes = _constrained(state, draw, values[draw.outputs], spread)
            values[draw.outputs] = np.where(state.free[draw.outputs], nodes, values[draw.outputs])
    state.set(cells, values[cells])
    heed_priors(state, ~placed, spread)


def within_box(state: State, cells: Array, spread: float) -> Array:
    """A guess for each cell, as near the origin as its bounds allow."""
    low, high = state.box.low[cells], state.box.high[cells]
    uniform = state.random.random(len(cells))
    free = spread * (2 * uniform - 1)
    nearest = np.clip(0, low, high)
    distance = np.exp(free) * np.maximum(1, 1e-9 * np.abs(nearest))
    reals = np.select(
        [high - low <= _NARROW + 1e-8 * np.abs(nearest), low > -spread, high < spread],
        [low + (high - low) * expit(free), low + distance, high - distance],
        free,
    )
    counts = np.where(np.isfinite(high - low), low + (high - low + 1) * uniform, reals)
    return np.where(state.graph.ranges.whole[cells], np.floor(counts), reals).clip(low, high)


def _follow_data(state: State, values: Array, spread: float) -> Array:
    """Move the locations of nodes that are observed, or have been so moved, among their values.

    Returns a mask of the cells that the data have placed.
    """
    graph = state.graph
    placed = graph.known.copy()
    for draw in sorted(graph.draws, key=lambda draw: -graph.rank[draw.outputs[0, 0]]):
        rows = placed[draw.outputs[:, 0]]
        if not isinstance(draw, ScalarDraw) or not rows.any():
            continue
        named = dict(zip(draw.form.parameters, draw.arguments, strict=True))
        location = next((named[name] for name in LOCATIONS if name in named), None)
        source = location.args[0] if isinstance(location, Pick) else location
        if not isinstance(source, Read) or draw.form.name.startswith("Log"):
            continue
        data, entries = values[draw.outputs[rows, 0]], full(draw.table.columns[source], len(draw))
        groups, centres = group_means(entries[rows], data)
        cells = draw.table.options[source][groups] if source != location else groups[:, None]
        noise = state.random.uniform(-0.5, 0.5, cells.shape) * spread * (data.std() or 1)
        moved = centres[:, None] + noise
        fits = state.free[cells] & ~graph.ranges.whole[cells] & state.inside(cells, moved)
        values[cells[fits]], placed[cells[fits]] = moved[fits], True
    return placed


def _constrained(state: State, draw: ArrayDraw, nodes: Array, spread: float) -> Array:
    """Points of a space. A vector's free elements make up what the others leave of its total."""
    free, space, side = state.free[draw.outputs], draw.form.space, draw.side
    noise = state.random.uniform(-0.5, 0.5, nodes.shape) * spread
    given = np.where(free, 0, nodes).sum(axis=1, keepdims=True)
    if space is SIMPLEX:
        shares = np.exp(noise / 2) * free
        return np.asarray((1 - given) * shares / shares.sum(axis=1, keepdims=True))
    if space is ZERO_SUM:
        excess = given + (noise * free).sum(axis=1, keepdims=True)
        return np.asarray(noise - excess / free.sum(axis=1, keepdims=True))
    assert space in (CORRELATION, COVARIANCE)
    square = -1, side, side
    noise, free, nodes = noise.reshape(square), free.reshape(square), nodes.reshape(square)
    diagonal = np.arange(side)
    matrices = (noise + noise.swapaxes(1, 2)) / (4 * side)  # Diagonally dominant, so definite.
    matrices[:, diagonal, diagonal] = 1
    if space is COVARIANCE:
        # A free variance must outweigh the covariances that are given.
        least = np.abs(np.where(free, 0, nodes)).sum(axis=2) * side
        variances = np.where(free, np.exp(noise) + least[..., None] ** 2 / spread, nodes)
        scales = np.sqrt(variances[:, diagonal, diagonal])
        matrices *= scales[:, :, None] * scales[:, None, :]
    mirrored = np.where(free.swapaxes(1, 2), matrices, nodes.swapaxes(1, 2))
    return mirrored.reshape(len(draw), -1)


def redraw(state: State, nodes: Array) -> None:
    """Draw the nodes of a mask from their priors, as far as the box allows."""
    graph = state.graph
    cells, before = np.flatnonzero(state.kernels.unknown), state.values.copy()
    held = graph.mask(graph.lead[~state.free])
    state.memory.call(state.kernels.redraw, (nodes & ~held).astype(np.int32))
    drawn, whole = state.values[cells], graph.ranges.whole[cells]
    drawn = np.where(whole, drawn.clip(state.box.low[cells], state.box.high[cells]), drawn)
    outside = graph.mask(graph.lead[cells[~state.inside(cells, drawn)]])[graph.lead[cells]]
    state.set(cells, np.where(outside, before[cells], drawn))


def single_cells(state: State) -> Array:
    """A mask of the free cells that need not keep a whole node in its space."""
    single = state.free & (state.box.low < state.box.high)
    for draw in selected(state.kernels.draws, single):
        if isinstance(draw, ArrayDraw) and draw.form.space is not None:
            single[draw.outputs] = False
    return single
