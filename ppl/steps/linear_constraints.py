"""The constraints that are linear in the unknowns, as sparse matrices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array
from sympy import Expr, S

from ppl.algebra import Abs, Equal, Less, LessEqual, Weighted
from ppl.distributions import SIMPLEX, ZERO_SUM
from ppl.graph import ArrayDraw, Formula, Graph, Read, Reduction, Table, reads, selected
from ppl.graph.rows import Array, full, repeat
from ppl.steps.constraints import Constraint

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Linear:
    """`excess` must be 0 in each row if `equal`, and otherwise not above it (below, if `strict`).

    `slopes` holds its derivatives, with a column for each cell of the state.
    """

    constraint: Constraint
    excess: Expr
    equal: bool
    strict: bool
    slopes: csr_array


def comparison(constraint: Constraint) -> tuple[Expr, bool] | None:
    """A condition's excess, and whether it must be 0, perhaps but for rounding error."""
    holds, table = constraint.holds, constraint.table
    if not isinstance(holds, Equal | Less | LessEqual):
        return None
    left, right = holds.args
    if isinstance(left, Abs):
        nothing = dict.fromkeys(reads(left), S.Zero)
        level, room = left.args[0].xreplace(nothing), right.xreplace(nothing)
        if not reads(room):
            tight = table.evaluate(room) <= _ROUNDING * np.fmax(1, np.abs(table.evaluate(level)))
            if tight.all():
                return left.args[0], True
    return left - right, isinstance(holds, Equal)


def _terms(expression: Expr) -> list[tuple[Read, Expr]] | None:
    """Each read with its known coefficient, or None if the expression is not of that form."""
    if not reads(expression):
        return []
    if isinstance(expression, Read):
        return [(expression, S.One)]
    if expression.is_Add:
        parts = [_terms(part) for part in expression.args]
        return None if None in parts else [term for part in parts for term in part or ()]
    if expression.is_Mul or isinstance(expression, Weighted):
        varying, *others = sorted(expression.args, key=lambda part: not reads(part))
        if not any(map(reads, others)) and (inner := _terms(varying)) is not None:
            return [(read, np.prod([slope, *others])) for read, slope in inner]
    return None


def _matrix(values: Array, rows: Array, cells: Array, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.asarray(values, float), (rows, cells)), shape)


class Linearity:
    """Sees through the computed cells that are sums of multiples of others."""

    def __init__(self, graph: Graph):
        self.graph, size = graph, graph.size
        self._formulas, self._curved = csr_array((size, size)), graph.live.copy()
        for each in selected(graph.computed, graph.live):
            cells = each.outputs[:, 0]
            if isinstance(each, Formula):
                slopes = self._direct(each.table, each.value)
            elif isinstance(each, Reduction) and each.operation == "+":
                units, _ = repeat(np.diff(each.offsets))
                slopes = _matrix(np.ones(len(units)), units, each.inputs, (len(each), size))
            else:
                slopes = None
            if slopes is not None:
                placed = _matrix(np.ones(len(each)), cells, np.arange(len(each)), (size, len(each)))
                self._formulas, self._curved[cells] = self._formulas + placed @ slopes, False

    def _direct(self, table: Table, expression: Expr) -> csr_array | None:
        if (terms := _terms(expression)) is None:
            return None
        rows, total = np.arange(table.rows), csr_array((table.rows, self.graph.size))
        for read, slope in terms:
            values, cells = table.evaluate(slope), table.columns[read]
            total += _matrix(full(values, len(rows)), rows, full(cells, len(rows)), total.shape)
        return total

    def _expanded(self, slopes: csr_array) -> tuple[csr_array, Array]:
        """Slopes in the unknowns alone, and the rows in which they are constant."""
        total, linear = csr_array(slopes.shape), np.ones(slopes.shape[0], bool)
        while slopes.nnz:
            linear &= abs(slopes) @ self._curved == 0
            total, slopes = total + slopes, slopes @ self._formulas
        total = (total @ diags_array(self.graph.unknown.astype(float))).tocsr()
        total.eliminate_zeros()
        return total, linear

    def split(self, constraints: list[Constraint]) -> tuple[list[Linear], list[Constraint]]:
        """The linear rows, and the others."""
        found, rest = [], []
        for each in constraints:
            form = comparison(each)
            direct = None if form is None else self._direct(each.table, form[0])
            if form is None or direct is None:
                rest.append(each)
                continue
            slopes, linear = self._expanded(direct)
            if linear.any():
                strict = isinstance(each.holds, Less)
                found.append(Linear(each.where(linear), *form, strict, slopes[linear]))
            if not linear.all():
                rest.append(each.where(~linear))
        return found, rest


def fixed_totals(graph: Graph, mask: Array) -> Iterator[csr_array]:
    """A row of ones for each node that has a cell in the mask and whose sum cannot change."""
    for draw in selected(graph.draws, mask):
        if isinstance(draw, ArrayDraw) and draw.form.space in (SIMPLEX, ZERO_SUM):
            rows, places = np.nonzero(graph.unknown[draw.outputs])
            cells = draw.outputs[rows, places]
            yield _matrix(np.ones(len(rows)), rows, cells, (len(draw), graph.size))
