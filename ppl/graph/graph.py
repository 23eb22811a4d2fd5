"""The checked graphical model, and the questions that later passes ask of it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from sympy import Expr

from ppl.data import Dataset
from ppl.distributions.spaces import CORRELATION, SIMPLEX, ZERO_SUM
from ppl.errors import Error, ModelError
from ppl.graph.arrows import Arrows, boolean_matrix
from ppl.graph.definitions import ArrayDraw, Check, Definition, Draw, Factor
from ppl.graph.guards import Guard
from ppl.graph.ranges import Ranges
from ppl.graph.rows import Array, at
from ppl.graph.scope import spell
from ppl.graph.table import Column, Link, Read, leaves, reads
from ppl.graph.variables import Variable


def cells_read(links: Iterable[Link]) -> Array:
    """All that some links read, perhaps with repeats."""
    parts = [np.zeros(0, np.int64)]
    for link in links:
        used = np.zeros(len(link.addresses), bool)
        used[link.group] = True
        parts.append(link.addresses[used].ravel())
    return np.concatenate(parts)


def rows_reading(links: Iterable[Link], rows: int, cells: Array) -> Array:
    """A mask of the rows that read any cell of a mask."""
    reading = np.zeros(rows, bool)
    for link in links:
        reading[link.reading(cells)] = True
    return reading


@dataclass(eq=False)
class Graph:
    """The state is a row of cells: the variables' elements, then stored intermediate values.

    Arrays that are not otherwise described have an entry for each cell. A node is named by its
    first cell, its `lead`. `rank` orders parents before children, and is shared within a cycle.
    A cell is `active` if anything observed lies downstream; the others are drawn forward.
    """

    data: Dataset
    variables: dict[str, Variable]
    values: Array  # where known
    known: Array
    drawn: Array  # defined by `~`
    lead: Array
    ranges: Ranges
    draws: list[Draw]  # but for wholly observed nodes with array parameters
    computed: list[Definition]
    factors: list[Factor]  # their sum is the joint log density
    guards: list[Guard]
    parents: Arrows
    rank: Array
    cyclic: Array
    active: Array
    # Once a cycle's joint is among the factors: the full conditionals that its nodes declared.
    conditionals: list[Factor] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.values)

    @cached_property
    def unknown(self) -> Array:
        return self.drawn & ~self.known

    @cached_property
    def observed(self) -> Array:
        return self.drawn & self.known

    @cached_property
    def implied(self) -> Array:
        """A mask of the unknowns that cannot vary.

        Each is all that is left of a fixed total, or lies on the diagonal of a correlation matrix.
        """
        implied = np.zeros(self.size, bool)
        for draw in self.draws:
            if not isinstance(draw, ArrayDraw):
                continue
            unknown = self.unknown[draw.outputs]
            if draw.form.space in (SIMPLEX, ZERO_SUM):
                implied[draw.outputs] = unknown & (unknown.sum(axis=1, keepdims=True) == 1)
            elif draw.form.space is CORRELATION:
                implied[draw.outputs] = unknown & np.eye(draw.side, dtype=bool).ravel()
        return implied

    @cached_property
    def active_factors(self) -> list[Factor]:
        """The terms that steps see: those of active nodes that depend on some unknown."""
        varying = (factor for factor in self.factors if any(map(reads, factor.expressions)))
        masks = ((factor, self.active[factor.owners] | factor.evidence) for factor in varying)
        return [factor.where(mask) for factor, mask in masks if mask.any()]

    @cached_property
    def formulas(self) -> Arrows:
        """What each computed cell reads."""
        return Arrows.of(self.size, self.computed)

    @cached_property
    def live(self) -> Array:
        """The computed cells that steps keep up to date, because an active factor reads them."""
        if not self.computed:
            return np.zeros(self.size, bool)
        factors = [*self.active_factors, *self.conditionals]
        read = cells_read(link for factor in factors for link in factor.links)
        return self.needed_for(read)

    def needed_for(self, cells: Array) -> Array:
        """The computed cells among these and behind them, with whole units."""
        needed = self.formulas.upstream(cells)
        return needed[self.lead] & ~self.drawn & ~self.known

    def mask(self, cells: Array) -> Array:
        mask = np.zeros(self.size, bool)
        mask[cells] = True
        return mask

    def moved_by(self, cells: Array) -> Array:
        """A mask of these cells and of the live cells that change with them."""
        if not self.live.any():
            return self.mask(cells)
        return self.mask(cells) | (self.formulas.downstream(cells) & self.live)

    @cached_property
    def _readers(self) -> csr_array:
        read = [cells_read(factor.links) for factor in self.active_factors]
        numbers = np.repeat(np.arange(len(read)), [len(cells) for cells in read])
        return boolean_matrix(np.concatenate([np.zeros(0), *read]), numbers, (self.size, len(read)))

    def factors_reading(self, cells: Array) -> list[Factor]:
        """The active factors that read any cell of a mask."""
        numbers = np.unique(self._readers[np.flatnonzero(cells)].indices)
        return [self.active_factors[number] for number in numbers]

    @cached_property
    def _by_start(self) -> list[Variable]:
        return sorted(self.variables.values(), key=lambda variable: variable.start)

    def variable_at(self, cell: int) -> Variable | None:
        place = bisect_right(self._by_start, cell, key=lambda variable: variable.start) - 1
        variable = self._by_start[place]
        return variable if variable.start <= cell < variable.start + variable.size else None

    def names_of(self, cells: Array) -> list[str]:
        """The variables that have any of these cells, in the model's order."""
        mask = self.mask(cells)
        return [v.name for v in self.variables.values() if mask[v.start : v.start + v.size].any()]

    def cell_name(self, cell: int) -> str:
        variable = self.variable_at(cell)
        return variable.element_name(cell - variable.start) if variable else "an intermediate value"

    def node_name(self, lead: int) -> str:
        """`x[3]`, or `p[2,1] to p[2,4]` for a node of several elements."""
        last = int(np.flatnonzero(self.lead == lead)[-1])
        return self.cell_name(lead) + (f" to {self.cell_name(last)}" if last != lead else "")

    def failure(
        self, factor: Factor, row: int, check: Check, state: Array, kind: type[Error] = ModelError
    ) -> Error:
        """The error for a row in which a check fails."""
        node, table = self.node_name(int(factor.owners[row])), factor.table
        value = None if check.value is None else at(table.evaluate(check.value, state), row)
        if not check.subject:
            shown = node if value is None else f"{node} = {value:g}"
            return check.refusal(shown, factor.span, kind)
        shown = "" if value is None else f" is {value:g}, but"
        blamed = check.holds if check.value is None else check.value
        settled = isinstance(check.holds, Column)  # by the data, so that its parts are gone
        inputs = "" if settled else self.inputs_of(factor, row, blamed, state)
        cause = f"for {node}, {check.subject}{shown} {check.complaint}"
        return kind(cause, factor.span, f"here {inputs}" if inputs else check.fix)

    def inputs_of(self, factor: Factor, row: int, expression: Expr, state: Array) -> str:
        """The values that an expression is made from in one row, by name."""
        table, shown = factor.table, {}
        for leaf in sorted(leaves(expression) - set(table.options), key=str):
            entry = at(table.columns[leaf], row)
            if isinstance(leaf, Read) and self.variable_at(int(entry)):
                shown[self.cell_name(int(entry))] = state[entry]
            elif not isinstance(leaf, Read):
                shown[self._spelled(leaf.label, int(factor.owners[row]))] = entry
        return ", ".join(f"{name} = {value:g}" for name, value in list(shown.items())[:12])

    def _spelled(self, text: str, owner: int) -> str:
        variable = self.variable_at(owner)
        assert variable is not None
        site = variable.sites[variable.site[owner - variable.start]]
        return spell(text, site.counters, site.instance[variable.element[owner - variable.start]])
