"""Local search for a state that breaks no constraint.

Each broken row blames one of its unknowns, and those that share no row try new values together.
A row that stays broken weighs more, which pushes a fault along until it can be mended (the breakout
method of Morris 1993).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack
from sympy import Expr, Float, S

from ppl.algebra import Abs, And, Equal, Less, LessEqual, Min, Or
from ppl.graph import nodes
from ppl.graph.rows import Array, offsets_of
from ppl.run.starts_guess import single_cells, within_box
from ppl.run.starts_state import State
from ppl.steps.box import Box
from ppl.steps.constraints import Constraint
from ppl.steps.joint_blanket import JointBlanket
from ppl.steps.linear_constraints import comparison

_FEW_VALUES, _WIDE = 6, 100
_PATIENCE = 3.0  # weight
_NODE_COST, _ROW_COST, _CALL_COST, _BOX_COST = 1.2e-5, 6e-9, 4e-5, 0.1  # about seconds


def _gap(holds: Expr) -> Expr:
    """How far a condition is from holding, or 0 if there is no telling."""
    if isinstance(holds, Less | LessEqual):
        return holds.args[0] - holds.args[1]
    if isinstance(holds, Equal):
        return Abs(holds.args[0] - holds.args[1])
    if isinstance(holds, And):
        return sum((1 - part) * (1 + _gap(part)) for part in holds.args)
    return Min(*map(_gap, holds.args)) if isinstance(holds, Or) else S.Zero


class Repair:
    """`spent` estimates the work done in seconds, without the clock, so that runs repeat."""

    def __init__(self, state: State, constraints: list[Constraint]):
        self.state, self.spent = state, 0.0
        finite = [
            Constraint(each.table, Less(Abs(each.density), Float(1e300), evaluate=False))
            for each in state.kernels.factors
            if each.density != 0
        ]
        self._stated, self._constraints = constraints, [*constraints, *finite]
        self._gaps = [_gap(each.holds) for each in constraints] + [S.Zero] * len(finite)
        self._starts = offsets_of(np.array([len(each) for each in self._constraints], int))
        forms = map(comparison, self._constraints)
        self._equations = np.repeat([bool(f and f[1]) for f in forms], np.diff(self._starts))
        self._cells = np.flatnonzero(single_cells(state))
        self._blame = csr_array((self._starts[-1], 0), dtype=bool)
        if len(self._cells) and self._constraints:
            blanket = JointBlanket(state.graph, self._cells, factors=[])
            found = [blanket.incidence(each.links, len(each)) for each in self._constraints]
            self._blame = vstack(found, format="csr")
        self._rows = self._blame.T.tocsr()

    def _parts(self, rows: Array) -> list[tuple[Constraint, Expr]]:
        """The constraints on the rows of a mask, each with its gap."""
        masks = np.split(rows, self._starts[1:-1])
        each = zip(self._constraints, self._gaps, masks, strict=True)
        return [(whole.where(mask), gap) for whole, gap, mask in each if mask.any()]

    def _faults(self, parts: list[tuple[Constraint, Expr]]) -> Array:
        """0 for a row that holds, and otherwise 1 + log(1 + gap)."""
        found = [np.zeros(0)]
        for part, gap in parts:
            broken = part.fails(self.state.values)
            size = part.table.evaluate(gap, self.state.values) if broken.any() else 0.0
            found.append(broken * (1 + np.log1p(np.nan_to_num(size, nan=1e300).clip(0))))
            self.spent += len(nodes(part.holds)) * (_NODE_COST + _ROW_COST * len(part))
        self.spent += _CALL_COST + _ROW_COST * self.state.graph.size
        return np.concatenate(found)

    def _all_faults(self) -> Array:
        return self._faults(list(zip(self._constraints, self._gaps, strict=True)))

    def search(self, rounds: int, budget: float) -> bool:
        """Whether every row holds in the end."""
        weights = np.ones(self._starts[-1])
        for _ in range(rounds):
            faults = self._all_faults()
            broken = np.flatnonzero(faults)
            if not len(broken):
                return True
            if self.spent > budget or (np.diff(self._blame.indptr)[broken] == 0).any():
                return False
            weights[broken] += self.state.random.random(len(broken))
            self._improve(self._blamed(broken, weights[broken]), faults, weights)
        return not self._all_faults().any()

    def _blamed(self, broken: Array, weights: Array) -> Array:
        """Units that some broken rows read, no two of which share a row.

        Until a row has long been broken, it spares the units that many other rows depend on.
        """
        random, blame = self.state.random, self._blame[broken]
        burdens = np.diff(self._rows.indptr)[blame.indices]
        patient = np.repeat(weights < _PATIENCE, np.diff(blame.indptr))
        delays = random.exponential(size=blame.nnz) * np.where(patient, burdens**2.0, 1)
        earliest = np.minimum.reduceat(delays, blame.indptr[:-1])
        named = blame.indices[delays == np.repeat(earliest, np.diff(blame.indptr))]
        units, votes = np.unique(named, return_counts=True)
        priority = random.random(len(units)) * (votes if random.random() < 0.5 else 1)
        which, rows = self._rows[units].nonzero()
        highest = np.zeros(self._starts[-1])
        np.maximum.at(highest, rows, priority[which])
        return np.delete(units, which[priority[which] < highest[rows]])

    def _improve(self, units: Array, faults: Array, weights: Array) -> None:
        state, cells, touched = self.state, self._cells[units], self._rows[units]
        rows = np.zeros(len(faults), bool)
        rows[touched.indices] = True
        parts, touched, weights = self._parts(rows), touched[:, rows], weights[rows]
        gaps = np.expm1(touched.multiply(faults[rows]).max(axis=1).toarray().ravel() - 1)
        # A real that only just met an inequality would leave its neighbours no room.
        exact = (touched @ self._equations[rows]) | state.graph.ranges.whole[cells]
        gaps *= np.where(exact, 1, 1.05)
        here = best = state.values[cells]
        least = touched @ (weights * faults[rows])
        for values in self._trials(cells, here, gaps):
            usable = state.inside(cells, values) & (values != here) & (least > 0)
            if usable.any():
                state.set(cells, np.where(usable, values, here))
                cost = np.where(usable, touched @ (weights * self._faults(parts)), np.inf)
                best, least = np.where(cost < least, values, best), np.minimum(cost, least)
        state.set(cells, best)

    def _trials(self, cells: Array, here: Array, gaps: Array) -> Iterator[Array]:
        """Points all over a short range, steps of every size, and last the gap itself."""
        state, random = self.state, self.state.random
        whole, low = state.graph.ranges.whole[cells], state.box.low[cells]
        width = state.box.high[cells] - low
        if whole.all() and (width < _FEW_VALUES).all():
            for step in random.permutation(int(width.max())) + 1:
                yield low + (here - low + step) % (width + 1)
            return
        for _ in range(2):
            anywhere = low + (width + whole) * random.random(len(cells))
            anywhere = np.where(width < _WIDE, anywhere, here * random.random(len(cells)))
            yield np.where(whole, np.floor(anywhere), anywhere)
        sizes = [gaps * random.uniform(1, 2, len(cells))]
        sizes += [(1 + np.abs(here)) * random.uniform(0, 2, len(cells))]
        sizes += [np.exp(random.uniform(-7, 1, len(cells)))]
        for size in [*sizes, gaps]:
            for sign in random.permutation([-1, 1]):
                yield here + sign * np.where(whole, np.ceil(size - 1e-6), size)

    def confine(self) -> None:
        """Guess blamed cells anew, in the bounds that the rest leave them, however narrow."""
        state, broken = self.state, np.flatnonzero(self._all_faults())
        broken = broken[np.diff(self._blame.indptr)[broken] > 0]
        if len(broken):
            cells = self._cells[self._blamed(broken, np.ones(len(broken)))]
            pinned = np.where(state.graph.moved_by(cells), np.nan, state.values)
            box = Box(state.graph, self._stated, pinned)
            values = within_box(replace(state, box=box), cells, 1.0)
            state.set(cells, np.where(state.inside(cells, values), values, state.values[cells]))
            self.spent += _BOX_COST

    def attempt(self, change: Callable[[], None]) -> None:
        """Make a change to the state, and take it back if it breaks more than it mends."""
        before, count = self.state.values[self._cells], np.count_nonzero(self._all_faults())
        change()
        if np.count_nonzero(self._all_faults()) > count:
            self.state.set(self._cells, before)

    def rearrange(self) -> None:
        """Try changes to a whole variable, which single cells take long to match."""
        state, faults = self.state, self._all_faults()
        blamed = self._cells[self._blame[np.flatnonzero(faults)].indices]
        movable, count = state.graph.mask(self._cells), np.count_nonzero(faults)
        for name in state.graph.names_of(blamed):
            variable = state.graph.variables[name]
            cells = variable.cells.reshape(variable.shape or 1)
            chosen = movable[cells]
            best = state.values[cells]
            for values in self._arrangements(cells, chosen):
                if count and state.inside(cells[chosen], values[chosen]).all():
                    state.set(cells[chosen], values[chosen])
                    if 2 * (left := np.count_nonzero(self._all_faults())) < count:
                        best, count = values, left
            state.set(cells[chosen], best[chosen])

    def _arrangements(self, cells: Array, chosen: Array) -> list[Array]:
        """Sorted either way along each axis, and at either end of the box."""
        state, found = self.state, []
        values = state.values[cells]
        for axis in range(cells.ndim):
            places = np.argsort(~chosen, axis, kind="stable")
            for sign in (1, -1):
                ordered = sign * np.sort(np.where(chosen, sign * values, np.inf), axis)
                found.append(np.empty(cells.shape))
                np.put_along_axis(found[-1], places, ordered, axis)
        return [*found, state.box.low[cells], state.box.high[cells]]
