"""The things that give cells of the state their values, and the terms of the joint density.

Each is one statement, or one part of one, with a unit for each instance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from sympy import Expr

from ppl.algebra import Routine
from ppl.distributions import ArrayForm, ScalarForm
from ppl.errors import DataError, Error, Span
from ppl.graph.rows import Array, combine, full, offsets_of, repeat
from ppl.graph.table import Link, Table


@dataclass(frozen=True, eq=False)
class Definition:
    """Unit u writes the cells `outputs[u, :]`."""

    outputs: Array
    span: Span

    def __len__(self) -> int:
        return len(self.outputs)

    def links(self) -> Iterator[Link]:
        """The cells that each unit reads."""
        raise NotImplementedError

    def take(self, units: Array) -> Self:
        raise NotImplementedError

    def evaluate(self, state: Array) -> Array:
        """What a computed definition writes, in the shape of `outputs`."""
        raise NotImplementedError


Kind = TypeVar("Kind", bound=Definition)


def selected(definitions: Iterable[Kind], mask: Array) -> list[Kind]:
    """The units that write any cell of a mask."""
    chosen = ((each, mask[each.outputs].any(axis=1)) for each in definitions)
    return [
        d if units.all() else d.take(np.flatnonzero(units)) for d, units in chosen if units.any()
    ]


def evaluate_in_turn(definitions: Iterable[Definition], state: Array) -> Array:
    """Bring the outputs of ordered definitions up to date, in place."""
    for each in definitions:
        state[each.outputs] = each.evaluate(state)
    return state


def _whole(inputs: Array, units: int) -> Link:
    """Units read rows of `inputs`, or all read its only row."""
    return Link(np.arange(units), np.arange(units) % len(inputs), inputs)


@dataclass(frozen=True, eq=False)
class Formula(Definition):
    table: Table
    value: Expr

    def links(self) -> Iterator[Link]:
        return self.table.links(self.value)

    def take(self, units: Array) -> Self:
        return replace(self, outputs=self.outputs[units], table=self.table.take(units, self.value))

    def evaluate(self, state: Array) -> Array:
        return full(self.table.evaluate(self.value, state), len(self))[:, None]


@dataclass(frozen=True, eq=False)
class Reduction(Definition):
    """The sum, product, least or greatest of the cells `inputs[offsets[u] : offsets[u + 1]]`."""

    operation: str
    inputs: Array
    offsets: Array

    def links(self) -> Iterator[Link]:
        units, _ = repeat(np.diff(self.offsets))
        yield Link(units, np.arange(len(units)), self.inputs[:, None])

    def take(self, units: Array) -> Self:
        counts = np.diff(self.offsets)[units]
        parent, within = repeat(counts)
        inputs = self.inputs[self.offsets[units][parent] + within]
        return replace(self, outputs=self.outputs[units], inputs=inputs, offsets=offsets_of(counts))

    def evaluate(self, state: Array) -> Array:
        return combine(self.operation, state[self.inputs], self.offsets)[:, None]


@dataclass(frozen=True, eq=False)
class Application(Definition):
    """A routine such as `inverse`, on arrays whose axes have length `side`."""

    name: str
    routine: Routine
    side: int
    inputs: Array

    def links(self) -> Iterator[Link]:
        yield _whole(self.inputs, len(self))

    def take(self, units: Array) -> Self:
        return replace(self, outputs=self.outputs[units], inputs=self.inputs[units])

    def evaluate(self, state: Array) -> Array:
        stack = state[self.inputs].reshape(len(self), *[self.side] * self.routine.rank)
        return self.routine.evaluate(stack).reshape(len(self), -1)


@dataclass(frozen=True, eq=False)
class ScalarDraw(Definition):
    """Nodes with a scalar distribution. `x` is their value, and `texts` spells the arguments."""

    form: ScalarForm
    table: Table
    x: Expr
    arguments: tuple[Expr, ...]
    texts: tuple[str, ...]

    def bind(self, expression: Expr) -> Expr:
        """One of the form's expressions, for these nodes."""
        bound = dict(zip(self.form.parameters.values(), self.arguments, strict=True))
        return expression.xreplace(bound | {self.form.x: self.x})

    def links(self) -> Iterator[Link]:
        return self.table.links(*self.arguments)

    def take(self, units: Array) -> Self:
        table = self.table.take(units, self.x, *self.arguments)
        return replace(self, outputs=self.outputs[units], table=table)


@dataclass(frozen=True, eq=False)
class ArrayDraw(Definition):
    """Nodes whose value or parameters are arrays. Each argument's cells have one row or many."""

    form: ArrayForm
    side: int
    arguments: tuple[Array, ...]

    def links(self) -> Iterator[Link]:
        return (_whole(cells, len(self)) for cells in self.arguments)

    def take(self, units: Array) -> Self:
        arguments = tuple(cells[units] if len(cells) > 1 else cells for cells in self.arguments)
        return replace(self, outputs=self.outputs[units], arguments=arguments)


Draw = ScalarDraw | ArrayDraw


@dataclass(frozen=True)
class Check:
    """A condition on a row. Where it fails, `subject` (whose value is `value`) `complaint`."""

    holds: Expr
    subject: str
    value: Expr | None
    complaint: str
    fix: str | None = None

    def refusal(self, shown: str, place: Span, kind: type[Error] = DataError) -> Error:
        """The error for a check on a node's own value, which has no subject."""
        fix = self.fix or "check the data, or choose a distribution that allows this value"
        return kind(f"{shown} {self.complaint}", place, fix)


@dataclass(frozen=True, eq=False)
class Factor:
    """Terms of the joint log density, one for each row, and -inf where a check fails.

    `owners` holds the first cell of the node that each row belongs to. A factor that is
    `evidence` says where its owners lie, and so counts even though they are drawn forward.
    """

    table: Table
    density: Expr
    checks: tuple[Check, ...]
    owners: Array
    span: Span
    evidence: bool = False

    def __len__(self) -> int:
        return self.table.rows

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (self.density, *(check.holds for check in self.checks))

    @cached_property
    def links(self) -> tuple[Link, ...]:
        return tuple(self.table.links(*self.expressions))

    def take(self, rows: Any) -> Factor:
        shown = (check.value for check in self.checks if check.value is not None)
        table = self.table.take(rows, *self.expressions, *shown)
        return replace(self, table=table, owners=self.owners[rows])

    def mapped(self, change: Callable[[Expr], Expr]) -> Factor:
        """The factor with its density and its conditions changed."""
        checks = tuple(replace(check, holds=change(check.holds)) for check in self.checks)
        return replace(self, density=change(self.density), checks=checks)

    def where(self, mask: Array) -> Factor:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def log_densities(self, state: Array | None = None) -> Array:
        """Each row's term, and -inf unless it is finite and its checks hold."""
        values = self.table.evaluate(self.density, state)
        valid = np.isfinite(values)
        for check in self.checks:
            valid = valid & (self.table.evaluate(check.holds, state) > 0)
        return full(np.where(valid, values, -np.inf), len(self))


def node_densities(factors: Iterable[Factor], state: Array, size: int) -> Array:
    """The sum of each node's rows, at its first cell."""
    totals = np.zeros(size)
    for factor in factors:
        np.add.at(totals, factor.owners, factor.log_densities(state))
    return totals
