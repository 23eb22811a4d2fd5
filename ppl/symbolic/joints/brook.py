"""Brook's lemma (1964), for all nodes at once.

Go from a reference state r to a state x, one node at a time. Then log p(x) - log p(r) is the sum
over nodes i of

    log p(x_i | x before i, r after i) - log p(r_i | x before i, r after i).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sympy import Expr

from ppl.errors import Span
from ppl.graph import (
    Application,
    Check,
    Definition,
    Factor,
    Formula,
    Read,
    Reduction,
    Table,
    selected,
)
from ppl.graph.limits import require_room
from ppl.graph.rows import Array, distinct, full
from ppl.symbolic.joints.extension import Extension, carry, copy_leaf
from ppl.symbolic.joints.members import Cycles


class Path:
    """The states between the reference and the current one.

    At cut k, the cells whose `turn` is below k are current, as are those whose turn is -1.
    `reference` gives the cells that hold other cells' reference values. A computed cell that is
    made of both kinds gets a shadow, shared by all the cuts that divide its sources alike.
    """

    def __init__(
        self, cycles: Cycles, turn: Array, extension: Extension, reference: Callable[[Array], Array]
    ):
        graph = self.graph = cycles.graph
        self.turn, self.extension, self.reference = turn, extension, reference
        self.definitions = selected(graph.computed, cycles.needed)
        self.width = np.bincount(graph.lead, minlength=graph.size)
        needed = np.flatnonzero(cycles.needed)
        pairs = cycles.sources[needed].tocoo()
        self.stride = int(turn.max()) + 2
        keys = needed[pairs.row] * self.stride + turn[pairs.col]
        self.keys = np.sort(keys[turn[pairs.col] >= 0])
        self.starts = np.searchsorted(self.keys, np.arange(graph.size + 1) * self.stride)
        self.shadows = np.full(len(self.keys), -1)
        self.undefined: list[Array] = []

    def terms(self, conditionals: list[Factor], checked: bool) -> list[Factor]:
        """Each node's term. If `checked`, it is -inf where the node's own move is not allowed.

        What does not depend on a node's own value cancels, normalising constants included.
        """
        terms = [self._term(factor, checked) for factor in conditionals]
        while self.undefined:
            self._define_shadows()
        return [term for term in terms if term.checks or term.density != 0]

    def _term(self, factor: Factor, checked: bool) -> Factor:
        table, turn = Table(len(factor)), self.turn[factor.owners]
        after, before = (
            self._viewer(table, factor.table, cut, factor.span) for cut in (turn + 1, turn)
        )
        checks = [Check(after(c.holds), "", None, c.complaint) for c in factor.checks if checked]
        density = after(factor.density) - before(factor.density)
        return Factor(table, density, tuple(checks), factor.owners, factor.span)

    def _viewer(self, table: Table, source: Table, cut: Array, span: Span) -> Callable[..., Expr]:
        """A function that carries expressions into `table`, as each row sees them at its cut."""
        seen: dict[Read, Expr] = {}

        def look(leaf: Read) -> Expr:
            column = full(source.columns[leaf], table.rows)
            if leaf not in source.options:
                return copy_leaf(table, leaf, self._addresses(column, cut, span))
            first, group = distinct([column, cut], table.rows)
            require_room(len(first) * source.options[leaf].shape[1], "this cycle's choices", span)
            options = self._addresses(source.options[leaf][column[first]], cut[first, None], span)
            return copy_leaf(table, leaf, group, options)

        def read(leaf: Read) -> Expr:
            if leaf not in seen:
                seen[leaf] = look(leaf)
            return seen[leaf]

        return lambda expression: carry(table, source, slice(None), expression, read)

    def _addresses(self, cells: Array, cut: Array, span: Span) -> Array:
        addresses, late = cells.copy(), self.turn[cells] >= cut
        if len(self.keys):
            unit = self.graph.lead[cells]
            split = np.searchsorted(self.keys, unit * self.stride + cut)
            some_late, some_early = split < self.starts[unit + 1], split > self.starts[unit]
            late |= some_late & ~some_early
            both = some_late & some_early
            addresses[both] = self._shadows(split[both], span) + (cells - unit)[both]
        addresses[late] = self.reference(cells[late])
        return addresses

    def _shadows(self, splits: Array, span: Span) -> Array:
        new = np.unique(splits[self.shadows[splits] < 0])
        if len(new):
            widths = self.width[self.keys[new] // self.stride]
            cells = self.extension.allocate(widths.sum(), span)
            self.shadows[new] = cells[np.cumsum(widths) - widths]
            self.undefined.append(new)
        return self.shadows[splits]

    def _define_shadows(self) -> None:
        splits, self.undefined = np.concatenate(self.undefined), []
        cells, cuts = np.divmod(self.keys[splits], self.stride)
        for definition in self.definitions:
            unit = np.full(self.graph.size, -1)
            unit[definition.outputs[:, 0]] = np.arange(len(definition))
            if (own := unit[cells] >= 0).any():
                outputs = self.shadows[splits[own], None] + np.arange(definition.outputs.shape[1])
                shadow = self._at_cuts(definition, unit[cells[own]], cuts[own])
                self.extension.computed.append(replace(shadow, outputs=outputs))

    def _at_cuts(self, definition: Definition, units: Array, cuts: Array) -> Definition:
        span = definition.span
        if isinstance(definition, Reduction):
            require_room(np.diff(definition.offsets)[units].sum(), "this cycle's sums", span)
        part = definition.take(units)
        if isinstance(part, Formula):
            table = Table(len(part))
            value = self._viewer(table, part.table, cuts, span)(part.value)
            return replace(part, table=table, value=value)
        assert isinstance(part, Reduction | Application)
        each = cuts.repeat(np.diff(part.offsets)) if isinstance(part, Reduction) else cuts[:, None]
        return replace(part, inputs=self._addresses(part.inputs, each, span))
