"""Seeded states at which the declared conditionals are tried, and densities at those states."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from ppl.distributions import spaces
from ppl.graph import ArrayDraw, ScalarDraw, evaluate_in_turn, selected
from ppl.graph.rows import Array, full
from ppl.symbolic.joints.extension import in_order
from ppl.symbolic.joints.members import Cycles

_SEED = 1964
_MARGIN = 0.01  # Levels stay this far inside (0, 1), so that no trial value is extreme.
_LEAST_POSITIVE = 1e-3


def spread(levels: Array, low: Array, high: Array, whole: Array) -> Array:
    """Values within bounds that rise with levels in [0, 1], and are of order 1 if they may be."""
    levels = np.clip(levels, _MARGIN, 1 - _MARGIN)
    values = low + levels * (high - low + whole)
    loose = np.flatnonzero(~np.isfinite(values))
    normal, least, most = ndtri(levels[loose]), low[loose], high[loose]
    one_sided = np.where(np.isfinite(least), least + np.exp(normal), most - np.exp(-normal))
    values[loose] = np.where(np.isfinite(one_sided), one_sided, normal)
    return np.where(whole, np.floor(values), values)


class Trials:
    """States in which some `cells` vary.

    The graph's expressions were simplified by the signs of observed values, so those keep them.
    """

    def __init__(self, cycles: Cycles, varied: Array):
        graph = self.graph = cycles.graph
        self.random = np.random.default_rng(_SEED)
        self.cells = np.flatnonzero(varied)
        self.draws = selected(graph.draws, graph.mask(graph.lead[self.cells]))
        self.computed = in_order(selected(graph.computed, cycles.needed), graph.size)
        self.low, self.high = graph.ranges.low.copy(), graph.ranges.high.copy()
        self.whole = graph.ranges.whole.copy()
        for draw in selected(self.draws, graph.known):
            if isinstance(draw, ScalarDraw):
                self._release(draw)

    def _release(self, draw: ScalarDraw) -> None:
        cells, ranges = draw.outputs[:, 0], self.graph.ranges
        values, least = self.graph.values[cells], 1 if draw.form.discrete else _LEAST_POSITIVE
        floor = np.where(values < 0, -np.inf, np.minimum(values, least))
        self.low[cells] = np.fmax(ranges.of(draw.table, draw.bind(draw.form.lower))[0], floor)
        self.high[cells] = ranges.of(draw.table, draw.bind(draw.form.upper))[1]
        self.whole[cells] = draw.form.discrete

    def settled(self, state: Array) -> Array:
        return evaluate_in_turn(self.computed, state)

    def at_levels(self, levels: Array | float, given: Array | None = None) -> Array:
        """A state within the cells' ranges, and within their supports in a `given` state."""
        cells, (low, high) = self.cells, self._bounds(given)
        state = np.nan_to_num(self.graph.values)  # A cell with a coefficient of 0 is still read.
        state[cells] = spread(full(levels, len(cells)), low[cells], high[cells], self.whole[cells])
        for draw in self.draws:
            if isinstance(draw, ArrayDraw) and draw.form.rank:
                values = self._onto_space(draw, state)
                state[draw.outputs] = np.where(
                    self.graph.known[draw.outputs], state[draw.outputs], values
                )
        return self.settled(state)

    def anywhere(self, given: Array | None = None) -> Array:
        return self.at_levels(self.random.random(len(self.cells)), given)

    def mixed(self, state: Array, other: Array, nodes: Array) -> Array:
        """The state, but with the other's values for the nodes in a mask."""
        return self.settled(np.where(nodes[self.graph.lead], other, state))

    def _bounds(self, given: Array | None) -> tuple[Array, Array]:
        if given is None:
            return self.low, self.high
        low, high = self.low.copy(), self.high.copy()
        for draw in self.draws:
            if isinstance(draw, ScalarDraw):
                cells, ends = draw.outputs[:, 0], (draw.form.lower, draw.form.upper)
                least, most = (draw.table.evaluate(draw.bind(end), given) for end in ends)
                if draw.form.discrete:
                    least, most = np.ceil(least), np.floor(most)
                low[cells] = np.fmin(np.fmax(low[cells], least), high[cells])
                high[cells] = np.fmax(np.fmin(high[cells], most), low[cells])
        return low, high

    def _onto_space(self, draw: ArrayDraw, state: Array) -> Array:
        """Values for nodes whose elements constrain each other."""
        values, space, side = state[draw.outputs], draw.form.space, draw.side
        if draw.form.name == "Multinomial":
            totals = np.nan_to_num(state[draw.arguments[0][:, 0]]).clip(0).astype(int)
            return self.random.multinomial(totals, self.random.dirichlet([1] * side, len(draw)))
        if space is spaces.SIMPLEX:
            return values / values.sum(axis=1, keepdims=True)
        if space is spaces.ZERO_SUM:
            return values - values.mean(axis=1, keepdims=True)
        if space is spaces.COVARIANCE or space is spaces.CORRELATION:
            roots = self.random.normal(size=(len(draw), side, 2 * side + 2))
            unit = np.linalg.norm(roots, axis=2, keepdims=True)
            roots /= unit if space is spaces.CORRELATION else np.sqrt(2 * side + 2)
            return (roots @ roots.mT).reshape(len(draw), -1)
        return values
