"""The conditions under which a model's density is positive, read off its factors."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy
from sympy import Expr, S

from ppl.algebra import (
    And,
    Equal,
    IfElse,
    Ilogit,
    Less,
    Log,
    Max,
    Min,
    Not,
    NotEqual,
    Or,
    Phi,
    Predicate,
    Weighted,
)
from ppl.graph import (
    Column,
    Factor,
    Formula,
    Graph,
    Link,
    Pick,
    Read,
    Reduction,
    Table,
    reads,
    rewrite,
    selected,
)
from ppl.graph.ranges import Ranges
from ppl.graph.rows import Array, full

_MARGIN = 1e-12


@dataclass(frozen=True, eq=False)
class Constraint:
    """`holds` must be true in each row, or the density is zero."""

    table: Table
    holds: Expr

    def __len__(self) -> int:
        return self.table.rows

    @cached_property
    def links(self) -> tuple[Link, ...]:
        return tuple(self.table.links(self.holds))

    def where(self, mask: Array) -> Constraint:
        if mask.all():
            return self
        return Constraint(self.table.take(np.flatnonzero(mask), self.holds), self.holds)

    def fails(self, state: Array) -> Array:
        return full(~(self.table.evaluate(self.holds, state) > 0), len(self))


def _negated(test: Expr) -> Expr:
    return Equal(*test.args) if isinstance(test, NotEqual) else Not(test)


def _positive(value: Expr) -> Expr:
    if isinstance(value, Predicate):
        return value
    return _negated(1 - value) if isinstance(1 - value, Predicate) else Less(S.Zero, value)


def _needs(term: Expr) -> Iterator[Expr]:
    """Conditions without which a log density is -inf."""
    if term is S.NegativeInfinity:
        yield S.Zero
    elif isinstance(term, Log):
        yield _positive(term.args[0])
    elif isinstance(term, Pick) and isinstance(term.args[0], Column):  # a table of logarithms
        yield Less(sympy.Float(-1e300), term)
    elif isinstance(term, Weighted):
        weight, inner = term.args
        yield from (Or(Equal(weight, S.Zero), each) for each in _needs(inner))
    elif isinstance(term, IfElse):
        condition, *branches = term.args
        first, second = (And(S.One, *_needs(branch)) for branch in branches)
        yield condition if (first, second) == (1, 0) else IfElse(condition, first, second)
    elif term.is_Add or (term.is_Mul and not term.could_extract_minus_sign()):
        for part in term.args:
            yield from _needs(part)


def _simplest(graph: Graph, table: Table, holds: Expr) -> Iterator[Constraint]:
    """A condition as its separate parts, in the rows that the data do not settle."""
    if not reads(holds):
        return
    if isinstance(holds, And | Min):
        for part in holds.args:
            yield from _simplest(graph, table, part)
    elif isinstance(holds, Or) and not all(map(reads, holds.args)):
        settled = Or(*(part for part in holds.args if not reads(part)))
        rest = Or(*filter(reads, holds.args))
        if len(rows := np.flatnonzero(full(table.evaluate(settled) == 0, table.rows))):
            yield from _simplest(graph, table.take(rows, rest), rest)
    elif isinstance(holds, Read) and not graph.drawn[table.columns[holds]].any():
        yield from _stored(graph, graph.mask(table.columns[holds]))
    else:
        yield Constraint(table, holds)


def _stored(graph: Graph, cells: Array) -> Iterator[Constraint]:
    """The conditions whose truth is kept in the computed cells of a mask."""
    for each in selected(graph.computed, cells):
        if isinstance(each, Formula):
            yield from _simplest(graph, each.table, each.value)
        elif isinstance(each, Reduction) and each.operation == "min":
            yield from _stored(graph, graph.mask(each.inputs))
        else:
            table = Table(each.outputs.size)
            yield Constraint(table, table.add(Read, "condition", each.outputs.ravel()))


def off_limits(expression: Expr) -> Expr:
    """The expression, with functions kept away from the limits that they only approach."""

    def rule(node: Expr) -> Expr | None:
        if not isinstance(node, Ilogit | Phi | sympy.exp):
            return None
        above = Max(node.func(off_limits(node.args[0])), sympy.Float(_MARGIN))
        return above if isinstance(node, sympy.exp) else Min(above, sympy.Float(1 - _MARGIN))

    return rewrite(expression, rule)


def interior(graph: Graph) -> Ranges:
    """Ranges that leave out the bounds which continuous cells never attain."""
    ranges = copy.deepcopy(graph.ranges)
    cells = np.flatnonzero(ranges.open & graph.unknown)
    margin = _MARGIN * np.minimum(ranges.high[cells] - ranges.low[cells], 1)
    ranges.low[cells] = np.fmax(ranges.low[cells] + margin, -1 / _MARGIN**2)
    ranges.high[cells] = np.fmin(ranges.high[cells] - margin, 1 / _MARGIN**2)
    computed = [
        replace(each, value=off_limits(each.value)) if isinstance(each, Formula) else each
        for each in selected(graph.computed, graph.live)
    ]
    ranges.narrow([], computed, graph.known)
    return ranges


def constraints_of(graph: Graph, factors: Iterable[Factor]) -> list[Constraint]:
    """The rows of each condition that interval arithmetic does not prove."""
    found = [
        constraint
        for factor in factors
        for holds in dict.fromkeys([*(c.holds for c in factor.checks), *_needs(factor.density)])
        for constraint in _simplest(graph, factor.table, holds)
    ]
    if not found:
        return []
    ranges = interior(graph)
    proofs = ((each, ranges.verdict(each.table, off_limits(each.holds))[0]) for each in found)
    return [each.where(~proven) for each, proven in proofs if not proven.all()]
