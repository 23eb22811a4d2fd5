"""The interval in which each cell lies, and what that proves.

Signs let logarithms split, which conjugacy rests on, and a check that always holds is not run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy
from sympy import Expr

from ppl import algebra
from ppl.graph.definitions import Application, Definition, Factor, Formula, Reduction
from ppl.graph.draws import Support
from ppl.graph.rows import Array, classes, combine, compact, full
from ppl.graph.table import Column, Leaf, Pick, Read, Table, leaves, nodes, reads, rewrite, signs

_MOST_PASSES = 30  # Each pass is sound, so stopping early only leaves some bounds wider.


@dataclass
class Ranges:
    """Closed bounds for each cell. An `open` cell is continuous, and never on its bounds.

    An `attained` cell is known to take every whole value within them.
    """

    low: Array
    high: Array
    whole: Array
    open: Array
    attained: Array

    def narrow(
        self, supports: Sequence[Support], computed: Sequence[Definition], known: Array
    ) -> None:
        for _ in range(_MOST_PASSES):
            changed = False
            for cells, low, high in self._candidates(supports, computed):
                low = np.where(self.whole[cells], np.ceil(low - 1e-9), low)
                high = np.where(self.whole[cells], np.floor(high + 1e-9), high)
                tighter = ~known[cells] & ((low > self.low[cells]) | (high < self.high[cells]))
                if tighter.any():
                    changed, cells = True, cells[tighter]
                    self.low[cells] = np.fmax(self.low[cells], low[tighter])
                    self.high[cells] = np.fmin(self.high[cells], high[tighter])
            if not changed:
                return

    def _candidates(
        self, supports: Sequence[Support], computed: Sequence[Definition]
    ) -> Iterator[tuple[Array, Array, Array]]:
        for support in supports:
            low, _ = self.of(support.table, support.lower)
            _, high = self.of(support.table, support.upper)
            yield support.cells[:, 0], low, high
        for definition in computed:
            cells = definition.outputs[:, 0]
            match definition:
                case Formula(table=table, value=value):
                    self.whole[cells] |= algebra.is_whole(self.sharpen(table, value))
                    yield cells, *self.of(table, value)
                case Reduction(operation=operation, inputs=inputs, offsets=offsets):
                    self.whole[cells] |= np.logical_and.reduceat(self.whole[inputs], offsets[:-1])
                    if operation != "*" or (self.low[inputs] >= 0).all():
                        ends = (self.low[inputs], self.high[inputs])
                        low, high = (combine(operation, end, offsets) for end in ends)
                        yield cells, low, high
                case Application(routine=routine):
                    self.whole[definition.outputs] = routine.integer
                    low, high = np.asarray(routine.low), np.asarray(routine.high)
                    yield definition.outputs.ravel(), low, high

    def of(self, table: Table, expression: Expr) -> tuple[Array, Array]:
        return table.bounds(expression, self.low, self.high)

    def sharpen(self, table: Table, expression: Expr) -> Expr:
        """The expression over leaves that know their signs."""
        sharper = {leaf: self._signed(table, leaf) for leaf in sorted(leaves(expression), key=str)}
        return rewrite(expression, sharper.get)

    def _signed(self, table: Table, leaf: Leaf) -> Leaf:
        entries = table.options.get(leaf, table.columns[leaf])
        if isinstance(leaf, Read):
            low = self.low[entries]
            may_be_zero = not (self.open[entries] | (low > 0)).all()
            facts = signs(low, self.whole[entries].all(), may_be_zero)
        else:
            finite = np.isfinite(entries).all()
            whole = finite and (entries == np.round(entries)).all()
            facts = signs(entries, whole, True) if finite else {"extended_real": True}
        signed = type(leaf)(leaf.name, **facts)
        table.columns[signed] = table.columns[leaf]
        if leaf in table.options:
            table.options[signed] = table.options[leaf]
        return signed

    def verdict(self, table: Table, condition: Expr) -> tuple[Array, Array]:
        """The rows in which a condition always holds, and those in which it never does."""
        if reads(condition):
            low, high = self.of(table, condition)
        else:
            low = high = np.nan_to_num(table.evaluate(condition))
        return full(low > 0, table.rows), full(high <= 0, table.rows)


def _is_discrete(node: Expr) -> bool:
    return bool(node.is_integer) if isinstance(node, Read) else getattr(node, "jumps", False)


def zero_wins(table: Table, expression: Expr) -> Expr:
    """Make 0 times an infinite logarithm 0, as in `y * log(p)` where both can be exactly 0."""

    def may_be_infinite(node: Expr) -> bool:
        if isinstance(node, algebra.Log | algebra.Log1p):
            exact = any(isinstance(part, Column) or _is_discrete(part) for part in nodes(node))
            return exact and not algebra.is_positive(node.args[0])
        if node.is_Add or node.is_Mul or isinstance(node, algebra.IfElse | Pick):
            return any(map(may_be_infinite, node.args))
        if isinstance(node, Column):
            return bool(np.isinf(table.options.get(node, table.columns[node])).any())
        return node.is_Number and bool(node.is_infinite)

    def rule(node: Expr) -> Expr | None:
        if not node.is_Mul or not may_be_infinite(node):
            return None
        wild, tame = sympy.sift(node.args, may_be_infinite, binary=True)
        term = sympy.Mul(*(zero_wins(table, part) for part in wild))
        return algebra.Weighted(sympy.Mul(*tame), term)

    return rewrite(expression, rule)


def specialise(factor: Factor) -> Iterator[Factor]:
    """Divide a factor's rows by the branches that the data choose."""
    branches = (node for node in nodes(*factor.expressions) if isinstance(node, algebra.IfElse))
    condition = next((node.args[0] for node in branches if not reads(node.args[0])), None)
    if condition is None:
        yield factor
        return
    truths = full(compact(factor.table.evaluate(condition) != 0), len(factor))
    for rows in classes(truths):
        chosen = partial(_with_branch, condition, bool(truths[rows[0]]))
        yield from specialise(factor.mapped(chosen).take(rows))


def _with_branch(condition: Expr, holds: bool, expression: Expr) -> Expr:
    def rule(node: Expr) -> Expr | None:
        if isinstance(node, algebra.IfElse) and node.args[0] == condition:
            return rewrite(node.args[1 if holds else 2], rule)
        return None

    return rewrite(expression, rule)
