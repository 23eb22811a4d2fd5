"""A table: the rows on which one SymPy expression is evaluated.

The leaves of an expression are columns of its table, so no SymPy term exists for each observation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol

from ppl import algebra
from ppl.graph.rows import ZERO, Array, at, compact, full

_CACHED_ROWS = 1 << 15


class Leaf(Symbol):
    """A column of a table, named by the user's text and a serial number."""

    @property
    def label(self) -> str:
        return str(self.name).rpartition("#")[0]


class Column(Leaf):
    """A known number for each row."""


class Read(Leaf):
    """A cell of the state for each row: its column holds addresses."""


class Pick(sympy.Function):
    """`Pick(leaf, offset)`: the one of a row's options that an unknown index chooses."""

    def _eval_is_real(self) -> bool:
        return True

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive

    def _eval_is_nonnegative(self) -> bool | None:
        return self.args[0].is_nonnegative

    def _eval_is_integer(self) -> bool | None:
        return self.args[0].is_integer


@lru_cache(maxsize=1 << 16)
def leaves(expression: Expr) -> frozenset[Leaf]:
    if isinstance(expression, Leaf):
        return frozenset([expression])
    return frozenset().union(*map(leaves, expression.args))


@lru_cache(maxsize=1 << 16)
def reads(expression: Expr) -> frozenset[Read]:
    return frozenset(leaf for leaf in leaves(expression) if isinstance(leaf, Read))


@lru_cache(maxsize=1 << 16)
def written_size(expression: Expr) -> int:
    """The number of nodes in an expression, counting shared parts each time."""
    return 1 + sum(map(written_size, expression.args))


def nodes(*expressions: Expr) -> list[Expr]:
    """Every distinct subexpression, each after its own parts, in a repeatable order."""
    found: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in found:
            for part in node.args:
                visit(part)
            found[node] = None

    for expression in expressions:
        visit(expression)
    return list(found)


def rewrite(expression: Expr, rule: Callable[[Expr], Expr | None]) -> Expr:
    """Replace the outermost subexpressions for which `rule` gives something."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            new = rule(node)
            if new is None:
                parts = tuple(map(visit, node.args))
                new = node if parts == node.args else node.func(*parts)
            done[node] = new
        return done[node]

    return visit(expression)


def signs(low: Array, whole: Any, attained: Any) -> dict[str, bool]:
    """SymPy's assumptions for values within bounds, which continuous ones never attain."""
    least = np.min(low, initial=np.inf)
    facts = {"integer": True} if whole else {"real": True}
    if least > 0 or (least == 0 and not attained):
        return facts | {"positive": True}
    return facts | {"nonnegative": True} if least == 0 else facts


@dataclass(frozen=True)
class Link:
    """Row `rows[j]` of some table reads the cells `addresses[group[j], :]`."""

    rows: Array
    group: Array
    addresses: Array

    def reading(self, cells: Array) -> Array:
        """The rows that read any cell of a mask."""
        return self.rows[np.asarray(cells[self.addresses].any(axis=1))[self.group]]


@dataclass(eq=False)
class Table:
    """For a leaf that is picked from, `columns` says which row of its `options` to pick from."""

    rows: int
    columns: dict[Leaf, Array] = field(default_factory=dict)
    options: dict[Leaf, Array] = field(default_factory=dict)
    _similar: dict[Any, list[Leaf]] = field(default_factory=dict, repr=False)
    _serial: int = 0

    def add(
        self, kind: type[Leaf], label: str, column: Any, options: Array | None = None, **facts: bool
    ) -> Leaf:
        """The leaf for a column. Reads of the same cells are one leaf, however spelled."""
        column = compact(column)
        key = (kind, kind is Column and label, options is None, column.ndim, column.flat[0].item())
        similar = self._similar.setdefault(key, [])
        for leaf in similar:
            if np.array_equal(self.columns[leaf], column) and (
                options is None or np.array_equal(self.options[leaf], options)
            ):
                return leaf
        self._serial += 1
        leaf = kind(f"{label}#{self._serial}", **(facts or {"real": True}))
        similar.append(leaf)
        self.columns[leaf] = column
        if options is not None:
            self.options[leaf] = options
        return leaf

    def known(self, label: str, values: Any) -> Leaf:
        """A column of numbers, with the signs that they have."""
        return self.add(Column, label, values, None, **signs(values, False, True))

    def take(self, rows: Any, *expressions: Expr) -> Table:
        """Some rows, of the columns that the expressions use."""
        rows = np.arange(self.rows)[rows] if isinstance(rows, slice) else rows
        used = frozenset().union(*map(leaves, expressions))
        columns = {
            leaf: compact(at(column, rows)) for leaf, column in self.columns.items() if leaf in used
        }
        options = {leaf: table for leaf, table in self.options.items() if leaf in used}
        return Table(len(rows), columns, options, _serial=self._serial)

    def _parts(self, expression: Expr) -> list[Table]:
        """Views of a long table's rows, few enough for a formula's terms to stay in the cache."""
        if self.rows <= 2 * _CACHED_ROWS or not expression.args:
            return []
        columns = {leaf: self.columns[leaf] for leaf in leaves(expression)}
        if not any(column.ndim for column in columns.values()):
            return []
        spans = (
            slice(k, min(k + _CACHED_ROWS, self.rows)) for k in range(0, self.rows, _CACHED_ROWS)
        )
        return [
            Table(s.stop - s.start, {leaf: at(c, s) for leaf, c in columns.items()}, self.options)
            for s in spans
        ]

    def evaluate(self, expression: Expr, state: Array | None = None) -> Array:
        """The expression's value in each row. Reads need a state."""
        if parts := self._parts(expression):
            return np.concatenate([part.evaluate(expression, state) for part in parts], axis=-1)

        def leaf(node: Expr) -> Array | None:
            if isinstance(node, Pick):
                source, offset = node.args
                options = self.options[source]
                chosen = np.nan_to_num(self.evaluate(offset, state)).clip(0, options.shape[1] - 1)
                entries = options[self.columns[source], chosen.astype(int)]
            elif isinstance(node, Leaf):
                source, entries = node, self.columns[node]
            else:
                return None
            if isinstance(source, Read):
                assert state is not None
                return np.asarray(state[entries])
            return np.asarray(entries, float)

        return np.asarray(algebra.evaluate(expression, leaf), float)

    def bounds(self, expression: Expr, low: Array, high: Array) -> tuple[Array, Array]:
        """An interval for the expression in each row, given one for each cell."""
        if not self.options and (parts := self._parts(expression)):
            ends = (
                [full(e, part.rows) for e in part.bounds(expression, low, high)] for part in parts
            )
            least, most = map(np.concatenate, zip(*ends, strict=True))
            return least, most

        def leaf(node: Expr) -> tuple[Array, Array] | None:
            source = node.args[0] if isinstance(node, Pick) else node
            if not isinstance(source, Leaf):
                return None
            entries = self.options.get(source, self.columns[source])
            ends = (low[entries], high[entries]) if isinstance(source, Read) else (entries, entries)
            if source not in self.options:
                return np.asarray(ends[0], float), np.asarray(ends[1], float)
            group = self.columns[source]
            return np.fmin.reduce(ends[0], axis=1)[group], np.fmax.reduce(ends[1], axis=1)[group]

        least, most = algebra.bounds(expression, leaf)
        return np.asarray(least), np.asarray(most)

    @cached_property
    def _numbers(self) -> Array:
        """Those of the rows, which all links share."""
        return np.arange(self.rows)

    def link(self, leaf: Leaf, rows: Array | None = None) -> Link:
        column = self.columns[leaf] if rows is None else at(self.columns[leaf], rows)
        rows = self._numbers if rows is None else rows
        if leaf in self.options:
            return Link(rows, full(column, len(rows)), self.options[leaf])
        group = self._numbers[: len(rows)] if column.ndim else full(ZERO, len(rows))
        return Link(rows, group, column.reshape(-1, 1))

    def links(self, *expressions: Expr) -> Iterator[Link]:
        """The cells that each row reads. A coefficient that is 0 in the data reads nothing."""
        shared = []
        for leaf, matters in self._relevance(expressions).items():
            if matters.all() and leaf not in self.options and self.columns[leaf].ndim == 0:
                shared.append(self.columns[leaf])
            elif matters.all():
                yield self.link(leaf)
            elif matters.any():
                yield self.link(leaf, np.flatnonzero(full(matters, self.rows)))
        if shared:
            yield Link(self._numbers, full(ZERO, self.rows), np.array([shared]))

    def _relevance(self, expressions: Iterable[Expr]) -> dict[Read, Array]:
        matters: dict[Expr, Array] = dict.fromkeys(expressions, np.asarray(True))
        for node in reversed(nodes(*matters)):
            if not reads(node):
                continue
            inside = matters[node]
            weights = node.args[:1] if isinstance(node, algebra.Weighted) else ()
            for part in node.args if node.is_Mul else weights:
                if isinstance(part, Column):
                    inside = inside & compact(self.columns[part] != 0)
            for part in node.args:
                matters[part] = matters[part] | inside if part in matters else inside
        return {leaf: rows for leaf, rows in matters.items() if isinstance(leaf, Read)}
