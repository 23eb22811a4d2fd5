"""Finds the group effects of a block: the nodes whose scale moves with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from sympy import Expr, S

from ppl.graph import ArrayDraw, Factor, Graph, ScalarDraw, cells_read, reads, selected
from ppl.graph.rows import Array
from ppl.steps.adjoints import can_reverse
from ppl.symbolic.conditionals import cell_reads, entries
from ppl.symbolic.locations import conditioned, located

_FAR = 10.0  # Bounds such as T(-16, 16) only guard a link against overflow, and are seldom met.
_LONGEST_VECTOR = 6


def own_reads(graph: Graph, draw: ScalarDraw, expression: Expr) -> list[Expr]:
    """The reads by which a statement's nodes depend on others of them."""
    own = graph.mask(draw.outputs)
    return [read for read in cell_reads(expression) if own[entries(draw.table, read)].any()]


class Effects:
    """`draws` read no `hidden` cell. A short multivariate normal is there element by element.

    `computed` are the formulas that they read and no factor does. `moved` marks the cells that
    change with the block, those formulas' included.
    """

    def __init__(self, graph: Graph, cells: Array, hidden: Array):
        self.graph, self._block = graph, graph.mask(cells) & ~graph.cyclic
        self._changing, self._hidden = graph.formulas.downstream(cells), hidden
        groups = [*([each] for each in self._free_scalars()), *self._short_vectors()]
        self.draws = [draw for each in groups if all(map(self._qualifies, each)) for draw in each]
        needed = graph.needed_for(cells_read(link for d in self.draws for link in d.links()))
        self.computed = selected(graph.computed, needed & ~graph.live)
        self.moved = self._changing & (needed | graph.live | graph.drawn)

    def _free_scalars(self) -> Iterator[ScalarDraw]:
        ranges = self.graph.ranges
        for draw in selected(self.graph.draws, self._block):
            if isinstance(draw, ScalarDraw) and (prior := located(draw)):
                low = 0 if prior.logged else -_FAR
                free = (ranges.low <= low) & (ranges.high >= (np.inf if prior.logged else _FAR))
                if not any(map(reads, map(draw.bind, (draw.form.lower, draw.form.upper)))):
                    yield from selected([draw], free)

    def _short_vectors(self) -> Iterator[list[ScalarDraw]]:
        """Their rows may have been pooled, so all of a statement's nodes must be in the block."""
        for draw in selected(self.graph.draws, self.graph.active):
            if not isinstance(draw, ArrayDraw) or draw.form.name != "MvNormal":
                continue
            if draw.side <= _LONGEST_VECTOR and self._block[draw.outputs].all():
                yield list(conditioned(draw))

    def _qualifies(self, draw: ScalarDraw) -> bool:
        graph, prior = self.graph, located(draw)
        assert prior is not None
        if not self._changing[cells_read(draw.table.links(prior.precision))].any():
            return False
        behind = graph.formulas.upstream(cells_read(draw.links()))
        smooth = all(can_reverse(d, self._changing) for d in selected(graph.computed, behind))
        return smooth and not self._hidden[behind].any()

    def others(self, factors: Iterable[Factor]) -> Iterator[Factor]:
        """The factors, with only the checks left of the effects' own priors."""
        effects = self.graph.mask(
            np.concatenate([np.zeros(0, int), *(d.outputs[:, 0] for d in self.draws)])
        )
        for factor in factors:
            own = effects[factor.owners] & (not factor.evidence)
            if not own.all():
                yield factor.where(~own)
            if own.any() and factor.checks:
                yield replace(factor.where(own), density=S.Zero)
