"""Unknown indexes must stay inside their arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy
from sympy import Expr

from ppl.algebra import And, IfElse, IsInteger, LessEqual, Not, Or
from ppl.errors import ModelError
from ppl.graph.choices import IndexUse, Patchy, Subscript
from ppl.graph.ranges import Ranges
from ppl.graph.rows import Array, at, full
from ppl.graph.table import Pick, Read, Table, nodes, rewrite


@dataclass(frozen=True)
class Guard:
    """An index that must lie in 1..extent, and pick what is `defined`, where it is `reached`."""

    table: Table
    index: Expr
    extent: Expr
    reached: Expr
    use: IndexUse
    defined: Expr = sympy.S.One

    @property
    def holds(self) -> Expr:
        inside = LessEqual(1, self.index), LessEqual(self.index, self.extent), IsInteger(self.index)
        return Or(Not(self.reached), And(*inside, self.defined))

    def error(self, row: int, verb: str, value: float) -> ModelError:
        use, extent = self.use, float(at(self.table.evaluate(self.extent), row))
        found = f"the index '{use.span.text}' {verb} {value:g}"
        if use.gap and 1 <= value <= extent:
            fix = f"define every element that it can pick ({use.gap})"
            return ModelError(f"{found}, where '{use.array}' has no value", use.span, fix)
        fix = "give the index a distribution that keeps it inside the array"
        if value == 0:
            fix = f"indexes start at 1: write '{use.span.text} + 1', or else {fix}"
        return ModelError(f"{found}, but '{use.array}' has the range 1..{extent:g}", use.span, fix)


def unguarded(expression: Expr) -> Expr:
    def rule(node: Expr) -> Expr | None:
        if isinstance(node, Patchy):
            return unguarded(node.args[0])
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
        elif isinstance(node, Patchy):
            offset, defined, subscript, tag = node.args
            index, extent, index_tag = subscript.args
            use = replace(uses[int(tag)], span=uses[int(index_tag)].span)
            picked = Pick(defined, unguarded(offset))
            yield Guard(table, unguarded(index), extent, reached[node], use, picked)


def unproven(guard: Guard, ranges: Ranges) -> Guard | None:
    """The guard if it has to run. An index whose own support leaves its array is an error."""
    table = guard.table
    parts = {name: getattr(guard, name) for name in ("index", "reached", "defined")}
    guard = replace(guard, **{name: ranges.sharpen(table, e) for name, e in parts.items()})
    if guard.use.gap:
        return _unproven_gap(guard, ranges)
    if ranges.verdict(table, guard.holds)[0].all():
        return None
    if (source := _source(guard)) is not None:
        low, high = (full(end, table.rows) for end in ranges.of(table, guard.index))
        extent = full(table.evaluate(guard.extent), table.rows)
        if ranges.open[table.columns[source]].any():
            cause = f"the index '{guard.use.span.text}' is not a whole number"
            raise ModelError(cause, guard.use.span, "give it a discrete distribution, or round it")
        outside = ranges.attained[table.columns[source]] & ((low < 1) | (high > extent))
        if outside.any():
            row = int(np.argmax(outside))
            value = min(0.0, high[row]) if low[row] < 1 else max(extent[row] + 1, low[row])
            raise guard.error(row, "can be", value)
    return guard


def _source(guard: Guard) -> Read | None:
    """The cell that an index is but for a shift, if it is always reached."""
    rest = guard.index.as_coeff_Add()[1]
    return rest if guard.reached == 1 and isinstance(rest, Read) else None


def _unproven_gap(guard: Guard, ranges: Ranges) -> Guard | None:
    table, (defined, offset) = guard.table, guard.defined.args
    missing = table.options[defined] == 0
    group = full(table.columns[defined], table.rows)
    low, high = (
        full(end, table.rows).clip(0, missing.shape[1] - 1).astype(int)
        for end in ranges.of(table, offset)
    )
    through: Array = missing.cumsum(axis=1)
    exposed = through[group, high] - through[group, low] + missing[group, low] > 0
    if not exposed.any():
        return None
    if (source := _source(guard)) is not None and offset == guard.index - 1:
        for row in np.flatnonzero(exposed & ranges.attained[table.columns[source]])[:1]:
            value = low[row] + np.argmax(missing[group[row], low[row] :]) + 1
            raise guard.error(int(row), "can be", float(value))
    return guard
