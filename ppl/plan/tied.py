"""Joint moves for unknowns that zero probabilities lock together.

A tie is a row of a constraint that reads several unknowns. Linear equations get moves that keep
them true. Other ties get exact draws in blocks if their unknowns have few values, else shifts.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import csr_array, diags_array
from sympy import Expr

from ppl.algebra import Less, LessEqual
from ppl.errors import Error, ModelError
from ppl.graph import Formula, Graph, Reduction, cells_read, nodes, reads, selected
from ppl.graph.arrows import boolean_matrix
from ppl.graph.rows import Array, repeat
from ppl.plan import tied_directions
from ppl.plan.tied_blocks import Blocks
from ppl.plan.tied_directions import components, exchanges, stacked
from ppl.steps.box import Box, bounds_supposing
from ppl.steps.constraints import Constraint, constraints_of, interior, off_limits
from ppl.steps.elimination import Elimination
from ppl.steps.joint_blanket import JointBlanket
from ppl.steps.linear_constraints import Linearity, comparison, fixed_totals
from ppl.steps.shift import Glide, Leap, Shift
from ppl.steps.step import Step

_MOST_VALUES = 500  # of a cell in a block
_FEW = 8  # values of a cell that is no count, and cells in a short inequality
_MOST_LEAPS = 4  # for one real
_MOST_CASES = 64
_LONGEST_SHIFT = 200  # cells


def tied_steps(graph: Graph, mask: Array) -> list[Step]:
    """Steps for the unknowns of a mask, to go beside those that move one node at a time.

    An unknown outside the mask moves too if it is tied to one inside. The cells of a step
    that is `exclusive` need no others.
    """
    mask = mask & graph.unknown & graph.active
    if not mask.any():
        return []
    constraints = constraints_of(graph, graph.factors_reading(graph.moved_by(np.flatnonzero(mask))))
    ties = _Ties(graph, mask, constraints)
    for each in ties.others:
        _refuse_curved_equation(graph, each)
    return [*ties.totals(), *ties.blocks(), *ties.shifts(), *ties.leaps()]


def exact_blocks(graph: Graph, constraints: list[Constraint], box: Box) -> list[Step]:
    """The block draws alone, within a box. A block needs no possible state to start from."""
    ties = _Ties(graph, graph.unknown & graph.active, constraints)
    ties.box = box
    return list(ties.blocks())


def _only(rows: csr_array, cells: Array, least: int = 2) -> csr_array:
    """The entries in the columns of a mask, of the rows that have enough of them."""
    rows = csr_array(rows @ diags_array(cells.astype(float)))
    rows.eliminate_zeros()
    return rows[np.diff(rows.indptr) >= least].sorted_indices()


def _touching(rows: csr_array, cells: Array) -> Array:
    return np.asarray(abs(rows) @ cells > 0)


class _Ties:
    """All matrices have a column for each cell of the state."""

    def __init__(self, graph: Graph, mask: Array, constraints: list[Constraint]):
        self.graph, self.mask, self.constraints = graph, mask, constraints
        self.whole = graph.unknown & graph.active & graph.ranges.whole
        linear, self.others = Linearity(graph).split(constraints) if constraints else ([], [])
        self.equations = self._ours([each.slopes for each in linear if each.equal])
        self._bounds = self._ours([each.slopes for each in linear if not each.equal])
        self.inequalities = _only(self._bounds, self.whole)

    def _ours(self, parts: list[csr_array]) -> csr_array:
        rows = stacked(parts, self.graph.size)
        return rows[_touching(rows, self.mask)]

    @cached_property
    def box(self) -> Box:
        return Box(self.graph, self.constraints)

    @cached_property
    def counts(self) -> Array:
        """The number of values that each cell may have."""
        return np.where(self.graph.ranges.whole, self.box.high - self.box.low + 1, np.inf)

    @cached_property
    def _blanket(self) -> JointBlanket:
        return JointBlanket(
            self.graph, np.flatnonzero(self.graph.unknown & self.graph.active), factors=[]
        )

    def _reading(self, rows: csr_array) -> csr_array:
        entries = np.ones(rows.nnz), self._blanket.cells[rows.indices, 0], rows.indptr
        return csr_array(entries, (rows.shape[0], self.graph.size))

    @cached_property
    def _nonlinear(self) -> csr_array:
        """The cells that each tie reads which is not linear, and has a whole cell."""
        found = []
        for each in self.others if self.whole.any() else ():
            rows = self._reading(self._blanket.incidence(each.links, len(each)))
            several = (np.diff(rows.indptr) > 1) & _touching(rows, self.whole)
            if (several := several & _touching(rows, self.mask)).any():
                found.append(rows[several][~_always_holds(self.graph, each.where(several))])
        return stacked(found, self.graph.size)

    @cached_property
    def curved(self) -> csr_array:
        return _only(self._nonlinear, self.whole)

    def totals(self) -> Iterator[Step]:
        graph, whole = self.graph, self.graph.ranges.whole
        partly_observed = graph.mask(graph.lead[graph.observed])[graph.lead] & self.mask
        spaces = fixed_totals(graph, partly_observed | graph.mask(self.equations.indices))
        rows = stacked([self.equations, *spaces], graph.size)
        if not len(cells := np.unique(rows.indices)):
            return
        moves = _only(rows, self.counts > 1 if whole[cells].any() else graph.unknown, least=1)
        try:
            moves = tied_directions.directions(moves, whole) if moves.nnz else moves
        except tied_directions.TooLarge as error:
            cause = f"is in overlapping sums of over {tied_directions.MOST_CELLS:,} unknowns"
            raise _refusal(graph, error.args[0], cause) from None
        stepped = _touching(moves, whole)
        groups = [(moves[stepped], Shift), (moves[~stepped], Glide)]
        groups = [group for group in groups if group[0].nnz] or groups[:1]
        unmoved = np.setdiff1d(cells, moves.indices)
        for part, kind in groups:
            step = kind(graph, np.union1d(part.indices, unmoved), part)
            step.reason, step.exclusive = "their total is fixed, so they move in exchanges", True
            yield step

    def blocks(self) -> Iterator[Step]:
        """An inequality is no obstacle if each of its cells can go one way that harms no tie."""
        rows, graph = self.inequalities, self.graph
        torn = graph.mask(rows.indices[rows.data > 0]) & graph.mask(rows.indices[rows.data < 0])
        torn[self.curved.indices] = torn[self.equations.indices] = True
        rows = rows[_touching(rows, torn)]
        if not rows.nnz and not self.curved.nnz:
            return
        finite = self.whole & (self.counts > 1) & (self.counts <= _MOST_VALUES)
        ties = _only(
            stacked([self.curved, rows[~_touching(rows, self.counts > _FEW)]], graph.size), finite
        )
        if not ties.nnz:
            return
        rows = stacked([ties, _only(self.equations, finite)], graph.size)
        labels = components(rows)
        ties = rows[np.isin(labels, labels[: ties.shape[0]])]
        cells = np.unique(ties.indices)
        factors = graph.factors_reading(graph.moved_by(cells))
        terms = [self._reading(self._blanket.incidence(each.links, len(each))) for each in factors]
        counts = np.where(finite, self.counts, 0).astype(int)
        blocks = Blocks(ties, _only(stacked(terms, graph.size), graph.mask(cells)), counts)
        step = Elimination(graph, blocks.found, self.box.low, self.box.high)
        how = "jointly" if blocks.exact else "in overlapping blocks"
        # Among inequalities, moves of one cell do most of the work, and far more cheaply.
        exact = blocks.exact or self.equations.nnz > 0
        step.exclusive = exact or any(map(_is_equation, self.others))
        step.occasional = not step.exclusive
        step.reason = f"zero probabilities lock them together, so they are drawn {how}"
        yield step

    def shifts(self) -> Iterator[Step]:
        """Counts that bound each other move in pairs, and all at once."""
        graph, short = self.graph, self.inequalities[np.diff(self.inequalities.indptr) <= _FEW]
        if not short.nnz and not self.curved.nnz:
            return
        free = self.whole & (self.counts > 1)
        rows = stacked(
            [
                short[_touching(short, self.counts > _FEW)],
                self.curved[_touching(self.curved, self.counts > _MOST_VALUES)],
            ],
            graph.size,
        )
        if not (rows := _only(rows.astype(bool), free)).nnz:
            return
        pairs = np.unique(exchanges(rows).indices.reshape(-1, 2), axis=0)
        together = _both(pairs, graph.size)
        labels = components(rows)[repeat(np.diff(rows.indptr))[0]]
        chains = boolean_matrix(labels, rows.indices, (labels.max() + 1, graph.size)).astype(float)
        chains = chains[(np.diff(chains.indptr) > 2) & (np.diff(chains.indptr) <= _LONGEST_SHIFT)]
        for moves in (stacked([together, exchanges(together)], graph.size), chains):
            if moves.nnz:
                step = Shift(graph, np.unique(moves.indices), moves)
                step.reason = "they bound each other, so they also move together"
                yield step

    def leaps(self) -> Iterator[Step]:
        """A real and a whole number that confine each other move as a pair.

        A real that is tied to many could not take them all along, and gets no such move.
        """
        graph = self.graph
        rows = stacked([self._nonlinear, abs(self._bounds)], graph.size)
        rows = rows[(np.diff(rows.indptr) <= _FEW) & _touching(rows, self.whole)]
        scalar = np.bincount(graph.lead)[graph.lead] == 1
        reals = _only(rows, graph.ranges.open & scalar, least=0)
        if not reals.nnz:
            return
        meetings = csr_array(reals.T @ _only(rows, self.whole & (self.counts > 1), least=0))
        pairs = np.transpose(meetings.nonzero())
        if len(pairs := pairs[np.diff(meetings.indptr)[pairs[:, 0]] <= _MOST_LEAPS]):
            step = Leap(graph, np.unique(pairs), _both(pairs, graph.size))
            step.reason = "each confines the other, so they also move together"
            yield step


def _is_equation(constraint: Constraint) -> bool:
    """`dinterval` gives an equation too, but one whose side is an inequality."""
    form = comparison(constraint)
    return bool(form and form[1] and not form[0].has(Less, LessEqual))


def _both(pairs: Array, size: int) -> csr_array:
    rows = np.arange(pairs.size) // 2
    return boolean_matrix(rows, pairs.ravel(), (len(pairs), size)).astype(float)


def _always_holds(graph: Graph, constraint: Constraint) -> Array:
    """The rows that are proven by taking each value of the leaves that have few, in turn."""
    table, ranges = constraint.table, interior(graph)
    constraint, cases = Constraint(table, off_limits(constraint.holds)), dict[Expr, list[Array]]()
    for leaf in sorted(reads(constraint.holds) - set(table.options), key=str):
        cells = table.columns[leaf]
        low, high = ranges.low[cells], ranges.high[cells]
        count = (high - low).max() + 1
        if (
            ranges.whole[cells].all()
            and count * np.prod([*map(len, cases.values())]) <= _MOST_CASES
        ):
            cases[leaf] = [np.minimum(low + k, high) for k in range(int(count))]
    proven = np.ones(table.rows, bool)
    for values in product(*cases.values()):
        supposed = {leaf: (value, value) for leaf, value in zip(cases, values, strict=True)}
        proven &= bounds_supposing(constraint, ranges.low, ranges.high, supposed)[0] > 0
        if not proven.any():
            break
    return proven


def _refuse_curved_equation(graph: Graph, constraint: Constraint) -> None:
    """A smooth equation among reals holds on a curved surface, which no step can follow."""
    form = comparison(constraint)
    if form is None or not form[1]:
        return
    behind = graph.formulas.upstream(cells_read(constraint.links))
    computed = selected(graph.computed, behind)
    expressions = [form[0], *(each.value for each in computed if isinstance(each, Formula))]
    flat = any(
        getattr(n, "jumps", False) or getattr(n, "selects", False) for n in nodes(*expressions)
    )
    flat |= any(isinstance(d, Reduction) and d.operation in ("min", "max") for d in computed)
    cells = np.flatnonzero(behind & graph.unknown)
    if not flat and len(cells) and graph.ranges.open[cells].all():
        raise _refusal(graph, int(cells[0]), "must meet an exact equation that is not linear")


def _refusal(graph: Graph, cell: int, cause: str) -> Error:
    variable = graph.variable_at(cell)
    return ModelError(
        f"{graph.cell_name(cell)} {cause}, so no step can move it",
        variable.span if variable else None,
        "define one unknown from the others with '=', or observe the total with some error",
    )
