"""Cycles of normal nodes whose means are linear in each other.

The slope of a node's log conditional in its own cell is a row of b - Qx. The conditionals are
compatible if Q is symmetric, and the joint is then exp(b'x - x'Qx/2) (Besag, 1974).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ppl.graph import Factor, evaluate_in_turn, reads, selected
from ppl.graph.rows import Array, full
from ppl.symbolic.joints import normaliser, propriety
from ppl.symbolic.joints.compatibility import TOLERANCE
from ppl.symbolic.joints.extension import Extension, in_order
from ppl.symbolic.joints.inertia import ZERO, factorised, inertia
from ppl.symbolic.joints.linear import NO_CELL, Catalogue, Entries, Expansion
from ppl.symbolic.joints.members import Cycles, owned_by
from ppl.symbolic.joints.terms import Writer
from ppl.symbolic.joints.trials import Trials

_SHRINKAGES = (1, 1, 1, 1, 1, 1, 1, 1, 0.3, 0.1, 0.01, 0.001)  # of the parents' trial values


@dataclass
class Field:
    """All Gaussian cycles, as one block-diagonal Q and one b whose rows and columns are cells."""

    cycles: Cycles
    members: Array
    precision: Entries
    shift: Entries
    catalogue: Catalogue

    @classmethod
    def of(cls, cycles: Cycles) -> Field:
        graph = cycles.graph
        normal = cycles.members.copy()
        for draw in cycles.draws:
            normal[draw.outputs] = draw.form.name in ("Normal", "MvNormal")
        normal &= ~cycles.having(cycles.members & ~normal)
        expansion = Expansion(graph, _cycle_behind(cycles), _fixed_values(cycles))
        for factor in owned_by(cycles.conditionals, normal):
            for leaf in sorted(reads(factor.density) - set(factor.table.options), key=str):
                cells = full(factor.table.columns[leaf], len(factor))
                if (graph.lead[cells] == factor.owners).all():
                    slope = factor.density.diff(leaf)
                    expansion.add(factor.table, slope, cells, cycles.number[cells])
        members = normal & ~cycles.having(expansion.nonlinear)
        entries, catalogue = expansion.finished()
        entries = entries[members[entries.row]]
        slopes, shift = entries[entries.column != NO_CELL], entries[entries.column == NO_CELL]
        return cls(
            cycles, members, replace(slopes, weight=-slopes.weight), shift.merged(), catalogue
        )

    def joint(self, extension: Extension) -> list[Factor]:
        self._refuse_asymmetry()
        writer = Writer(self.cycles, self.catalogue, extension)
        upper, b = self._upper, self.shift
        diagonal, pairs = upper[upper.row == upper.column], upper[upper.row != upper.column]
        writer.products(
            diagonal.row, -diagonal.weight / 2, diagonal.monomial, diagonal.row, diagonal.row
        )
        writer.products(pairs.row, -pairs.weight, pairs.monomial, pairs.row, pairs.column)
        writer.products(b.row, b.weight, b.monomial, b.row)
        typical, negative, deficient = self._typical()
        parented = self.members & self.cycles.having(self.cycles.unknown_parents[0])
        self._refuse_unnormalisable(typical, parented, negative, deficient)
        propriety.refuse_improper(self.cycles, typical, self.cycles.having(deficient))
        kept = parented & ~deficient
        within = upper[kept[upper.row] & kept[upper.column]]
        normaliser.write(writer, kept, within, b[kept[b.row]], typical)
        return writer.factors

    @cached_property
    def _trials(self) -> list[Array]:
        """The monomials at some values of the unknown parents, the last ones close to 0."""
        cycles, graph = self.cycles, self.cycles.graph
        trials = Trials(cycles, graph.mask(cycles.unknown_parents[1]))
        free = trials.cells[~trials.whole[trials.cells]]
        free = free[np.bincount(graph.lead)[graph.lead[free]] == 1]
        origin, found = np.clip(0, trials.low[free], trials.high[free]), []
        for shrinkage in _SHRINKAGES if len(trials.cells) else [1]:
            state = trials.anywhere()
            state[free] = origin + shrinkage * (state[free] - origin)
            found.append(self.catalogue.values(trials.settled(state)))
        return found

    def _matrix(self, entries: Entries, monomials: Array) -> csr_array:
        values = entries.weight * monomials[entries.monomial]
        return csr_array((values, (entries.row, entries.column)), (len(self.members),) * 2)

    def _symmetric(self, monomials: Array) -> csr_array:
        matrix = self._matrix(self.precision, monomials)
        return csr_array(matrix + matrix.T) / 2

    @cached_property
    def _upper(self) -> Entries:
        """The upper triangle of (Q + Q')/2."""
        q = self.precision
        weight = np.where(q.row == q.column, q.weight, q.weight / 2)
        ends = np.minimum(q.row, q.column), np.maximum(q.row, q.column)
        return Entries(*ends, q.monomial, weight).merged()

    def _refuse_asymmetry(self) -> None:
        several = len(np.unique(self.precision.monomial)) > 1
        for monomials in self._trials if several else [np.ones_like(self._trials[0])]:
            matrix = self._matrix(self.precision, monomials)
            gaps = (matrix - matrix.T).tocoo()
            if not gaps.nnz:
                continue
            first, second = matrix[gaps.row, gaps.col], matrix[gaps.col, gaps.row]
            roots = np.sqrt(abs(matrix.diagonal()))
            allowed = TOLERANCE * np.maximum(abs(first), abs(second))
            allowed += ZERO * roots[gaps.row] * roots[gaps.col]
            if len(wrong := np.flatnonzero(abs(gaps.data) > allowed)):
                k = min(wrong[:2], key=lambda k: self.cycles.span(gaps.row[k]).start)
                one, other = (self.cycles.graph.cell_name(c[k]) for c in (gaps.row, gaps.col))
                reason = (
                    f"the coefficient of {other} in the mean of {one}, over the variance of {one},"
                    f" is {-first[k]:z.5g}, but the other way round it is {-second[k]:z.5g}"
                )
                if self.catalogue.varies(self.precision.monomial).any():
                    reason += ", at one value of their unknown parents"
                fix = "these two ratios must be equal"
                raise self.cycles.incompatible(gaps.row[k], gaps.col[k], reason, fix)

    def _typical(self) -> tuple[csr_array, Array, Array]:
        """Q and its inertia, with each cycle at the first trial that leaves it semi-definite."""
        size, wanting = len(self.members), self.members
        typical, (negative, deficient) = csr_array((size, size)), np.zeros((2, size), bool)
        for monomials in self._trials:
            pairs, cells = self._symmetric(monomials).tocoo(), np.flatnonzero(wanting)
            invalid = self.cycles.having(pairs.row[~np.isfinite(pairs.data)])
            pairs.data[invalid[pairs.row] | ~wanting[pairs.row]] = 0
            typical = csr_array(typical.multiply(~wanting[:, None]) + pairs)
            typical.eliminate_zeros()
            negative[cells], deficient[cells] = inertia(typical[cells][:, cells])
            negative[cells] |= invalid[cells]
            wanting = self.cycles.having(negative)
            if not wanting.any():
                break
        return typical, negative, deficient | negative

    def _refuse_unnormalisable(
        self, typical: csr_array, parented: Array, negative: Array, deficient: Array
    ) -> None:
        """A singular cycle must be flat along directions that its parents do not change."""
        for cell in np.flatnonzero(parented & negative)[:1]:
            raise self.cycles.refusal(
                cell,
                "is improper, and has no normalising constant for its unknown parents: its"
                " precision matrix has a negative eigenvalue at every value of them that was tried",
                "make the coefficients of the neighbours smaller",
            )
        if not (grounded := parented & deficient).any():
            return
        flat = self._flat_direction(typical, grounded)
        q, b, cycle = self.precision, self.shift, self.cycles.number
        for monomials in self._trials:
            bends = q.weight * monomials[q.monomial] * flat[q.column]
            tilts = b.weight * monomials[b.monomial] * flat[b.row]
            for cell in [
                *q.row[_uncancelled(q.row, bends)][:1],
                *b.row[_uncancelled(cycle[b.row], tilts)][:1],
            ]:
                raise self.cycles.refusal(
                    cell,
                    "has no normalising constant for its unknown parents: its precision matrix is"
                    " singular, and its density is not level along a fixed direction",
                    "in an intrinsic field, write each mean as m[i] plus a weighted average of the"
                    " neighbours' x[j] - m[j]",
                )

    def _flat_direction(self, typical: csr_array, grounded: Array) -> Array:
        """A random vector that Q takes to 0, which its `grounded` cells determine."""
        singular = self.cycles.having(grounded)
        rows_cancel = (abs(typical @ singular) <= ZERO * typical.diagonal()).all()
        if rows_cancel and np.bincount(self.cycles.number[grounded]).max() == 1:
            return singular.astype(float)
        flat = np.where(grounded, np.random.default_rng(0).uniform(1, 2, len(grounded)), 0)
        rest = np.flatnonzero(singular & ~grounded)
        flat[rest] = factorised(typical[rest][:, rest]).solve(-(typical @ flat)[rest])
        return flat


def _uncancelled(sums: Array, terms: Array) -> Array:
    """A mask of the terms whose sum is not 0."""
    return (abs(np.bincount(sums, terms)) > TOLERANCE * np.bincount(sums, abs(terms)))[sums]


def _cycle_behind(cycles: Cycles) -> Array:
    """Each member's cycle, and for each needed cell the last cycle that it is made from."""
    needed, number = np.flatnonzero(cycles.needed), cycles.number.copy()
    pairs = cycles.sources[needed].tocoo()
    np.maximum.at(number, needed[pairs.row], cycles.number[pairs.col])
    return number


def _fixed_values(cycles: Cycles) -> Array:
    """The known values, with those of needed cells whose coefficients are all 0 in the data."""
    graph = cycles.graph
    idle = cycles.needed & (np.diff(cycles.sources.indptr)[: graph.size] == 0)
    state = evaluate_in_turn(
        in_order(selected(graph.computed, idle), graph.size), np.nan_to_num(graph.values)
    )
    return np.where(graph.known | idle, state, np.nan)
