"""Unknown indexes must stay inside their arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Expr

from ppl.algebra import And, IfElse, IsInteger, LessEqual, Not, Or
from ppl.errors import ModelError
from ppl.graph.choices import IndexUse, Subscript
from ppl.graph.ranges import Ranges
from ppl.graph.rows import at, full
from ppl.graph.table import Read, Table, nodes, reads, rewrite


@dataclass(frozen=True)
class Guard:
    """An index that must lie in 1..extent in the rows where it is `reached`."""

    table: Table
    index: Expr
    extent: Expr
    reached: Expr
    use: IndexUse

    @property
    def holds(self) -> Expr:
        inside = And(
            LessEqual(1, self.index), LessEqual(self.index, self.extent), IsInteger(self.index)
        )
        return Or(Not(self.reached), inside)

    def error(self, row: int, verb: str, value: float) -> ModelError:
        extent = at(self.table.evaluate(self.extent), row)
        return ModelError(
            f"the index '{self.use.span.text}' {verb} {value:g}, but {self.use.expects(extent)}",
            self.use.span,
            "give the index a distribution that keeps it inside the array",
        )


def unguarded(expression: Expr) -> Expr:
    def rule(node: Expr) -> Expr | None:
        return unguarded(node.args[0]) - 1 if isinstance(node, Subscript) else None

    return rewrite(expression, rule)


def guards_in(
    table: Table, expressions: Sequence[Expr], uses: Sequence[IndexUse]
) -> Iterator[Guard]:
    every = nodes(*expressions)
    if not any(isinstance(node, Subscript) for node in every):
        return
    reached: dict[Expr, Expr] = dict.fromkeys(expressions, sympy.S.One)
    for node in reversed(every):
        paths = [reached[node]] * len(node.args)
        if isinstance(node, IfElse):
            test = unguarded(node.args[0])
            paths[1:] = And(reached[node], test), And(reached[node], Not(test))
        for part, path in zip(node.args, paths, strict=True):
            always = 1 in (path, reached.get(part))
            reached[part] = sympy.S.One if always else Or(reached.get(part, sympy.S.Zero), path)
        if isinstance(node, Subscript):
            index, extent, tag = node.args
            yield Guard(table, unguarded(index), extent, reached[node], uses[int(tag)])


def unproven(guard: Guard, ranges: Ranges) -> Guard | None:
    """The guard if it has to run. An index whose own support leaves its array is an error."""
    table = guard.table
    index, reached = ranges.sharpen(table, guard.index), ranges.sharpen(table, guard.reached)
    guard = Guard(table, index, guard.extent, reached, guard.use)
    if ranges.verdict(table, guard.holds)[0].all():
        return None
    rest = index.as_coeff_Add()[1]
    if reached == 1 and isinstance(rest, Read) and reads(index) == {rest}:
        low, high = (full(end, table.rows) for end in ranges.of(table, index))
        extent = full(table.evaluate(guard.extent), table.rows)
        if not rest.is_integer:
            cause = f"the index '{guard.use.span.text}' is not a whole number"
            raise ModelError(cause, guard.use.span, "give it a discrete distribution, or round it")
        outside = ranges.attained[table.columns[rest]] & ((low < 1) | (high > extent))
        if outside.any():
            row = int(np.argmax(outside))
            value = min(0.0, high[row]) if low[row] < 1 else max(extent[row] + 1, low[row])
            raise guard.error(row, "can be", value)
    return guard
