"""The conditions under which a model's density is positive, read off its factors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Expr, S

from ppl.algebra import And, Equal, IfElse, Less, Log, Or, Weighted
from ppl.graph import Factor, Graph, Link, Table, reads
from ppl.graph.rows import Array


@dataclass(frozen=True, eq=False)
class Constraint:
    """`holds` must be true in each row, or the node that owns the row has zero density."""

    table: Table
    holds: Expr
    owners: Array

    def __len__(self) -> int:
        return self.table.rows

    @cached_property
    def links(self) -> tuple[Link, ...]:
        return tuple(self.table.links(self.holds))

    def take(self, rows: Array) -> Constraint:
        return Constraint(self.table.take(rows, self.holds), self.holds, self.owners[rows])


def _needs(term: Expr) -> Iterator[Expr]:
    """Conditions without which a log density is -inf."""
    if term is S.NegativeInfinity:
        yield S.Zero
    elif isinstance(term, Log):
        yield Less(S.Zero, term.args[0])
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


def _conjuncts(conditions: Iterable[Expr]) -> Iterator[Expr]:
    for condition in conditions:
        if isinstance(condition, And):
            yield from _conjuncts(condition.args)
        elif reads(condition):
            yield condition


def constraints_of(graph: Graph, factors: Iterable[Factor]) -> list[Constraint]:
    """The rows of each condition that the cells' ranges do not prove."""
    found = []
    for factor in factors:
        conditions = [*(check.holds for check in factor.checks), *_needs(factor.density)]
        for holds in dict.fromkeys(_conjuncts(conditions)):
            always, _ = graph.ranges.verdict(factor.table, holds)
            if not always.all():
                whole = Constraint(factor.table, holds, factor.owners)
                found.append(whole.take(np.flatnonzero(~always)))
    return found
