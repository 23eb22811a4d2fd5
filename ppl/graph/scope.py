"""Rows of a statement, on which expressions of the tree become values.

An array is never built: a scope is asked for the element at some position in each row. The answer
is a column of numbers if the data settle it, or else a SymPy expression over the scope's table.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from sympy import Expr

from ppl import algebra
from ppl.errors import ModelError, Span
from ppl.graph import rows as rowwise
from ppl.graph.definitions import Formula
from ppl.graph.limits import LARGEST_INDEX, MOST_PIECES, require_room
from ppl.graph.rows import ONE, ZERO, Array, Position, Shape, at, compact, each_at, full, size_of
from ppl.graph.table import Column, Read, Table, reads
from ppl.syntax import tree

if TYPE_CHECKING:
    from ppl.graph.builder import Builder

Value: TypeAlias = Array | Expr
Result = TypeVar("Result")


class Split(Exception):
    """Rows with different labels need different expressions."""

    def __init__(self, labels: Array):
        self.labels = labels

    def parts(self) -> list[Array]:
        return list(rowwise.classes(self.labels))


class Gap(ModelError):
    """Some rows have no value. Among an unknown index's options, these may never be picked."""

    options: Array | None = None


@dataclass(frozen=True, eq=False)
class Scope:
    builder: Builder
    counters: dict[str, Array]
    table: Table
    splits: int = 0  # how often these rows have been split already
    options: Array | None = None  # under an unknown index: the option that each row is part of
    # The shapes and formulas that have been worked out for these rows and counters.
    memory: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def rows(self) -> int:
        return self.table.rows

    def take(self, rows: Array) -> Scope:
        counters = {name: at(values, rows) for name, values in self.counters.items()}
        options = None if self.options is None else at(self.options, rows)
        return Scope(self.builder, counters, Table(len(rows)), options=options)

    def counting(self, counters: dict[str, Array]) -> Scope:
        columns = {name: np.asarray(values) for name, values in counters.items()}
        return replace(self, counters=self.counters | columns)

    def expand(self, shape: Shape, node: tree.Expression) -> tuple[Scope, Array, Position]:
        """A row for each element of an array: the scope, the row it came from and its position."""
        sizes = np.prod([full(extent, self.rows) for extent in shape or [1]], axis=0, dtype=float)
        require_room(sizes.sum(), f"'{node.span.text}'", self.builder.place(node))
        parent, flat = rowwise.repeat(sizes.astype(np.int64))
        return self.take(parent), parent, rowwise.unravel(flat, each_at(shape, parent))

    def distinct(self, node: tree.Expression, keys: Iterable[Array] = ()) -> tuple[Array, Array]:
        """Group the rows in which an expression, and some further keys, mean the same."""
        names = self.builder.names(node)
        used = [values for name, values in self.counters.items() if name in names]
        traced = [] if self.options is None else [self.options]
        return rowwise.distinct([*used, *keys, *traced], self.rows)

    def pieces(
        self, build: Callable[[Scope, Array], Result]
    ) -> Iterator[tuple[Scope, Array, Result]]:
        """Call `build` on the rows, dividing them for as long as it asks."""
        pending, attempts = [(np.arange(self.rows), 0)] if self.rows else [], 0
        while pending:
            rows, splits = pending.pop()
            whole = replace(self, table=Table(self.rows))
            scope = replace(self.take(rows) if splits else whole, splits=splits)
            attempts += 1
            if attempts > MOST_PIECES:
                raise ModelError(
                    f"this statement has more than {MOST_PIECES:,} different cases",
                    self.builder.statement,
                    "write its alternatives as arithmetic on data, or as indexes into an array",
                )
            try:
                result = build(scope, rows)
            except Split as split:
                pending += [(rows[part], splits + 1) for part in reversed(split.parts())]
            else:
                yield scope, rows, result

    def shape(self, node: tree.Expression) -> Shape:
        return self.builder.shape(self, node)

    def value(self, node: tree.Expression, position: Position = ()) -> Value:
        return self.builder.value(self, node, position)

    def broadcast(self, node: tree.Expression, position: Position) -> Value:
        """The element that broadcasting puts at a position of a larger array."""
        return self.value(node, self.within(node, position))

    def within(self, node: tree.Expression, position: Position) -> Position:
        shape = self.shape(node)
        if len(shape) == 1 < len(position) and not self.builder.reading.broadcasts:
            position = (np.asarray(sum(position)),)  # All the axes but one have length 1.
        padded = (ZERO,) * len(shape) + position
        own = padded[len(padded) - len(shape) :]
        return tuple(
            place if (extent != 1).all() else compact(place * (extent != 1))
            for place, extent in zip(own, shape, strict=True)
        )

    def symbolic(self, node: tree.Expression, value: Value) -> Expr:
        """A value as an expression. Numbers written in the model stay numbers; data are columns."""
        if not isinstance(value, np.ndarray):
            return value
        if value.ndim == 0 and not self.builder.names(node):
            return algebra.number(float(value))
        return self.table.add(Column, self.builder.label(node), value.astype(float))

    def scalar(self, node: tree.Expression, what: str) -> Value:
        if (size_of(shape := self.shape(node)) != 1).any():
            raise self.error(node, f"{what} must be one number, not {describe(shape)}")
        return self.broadcast(node, ())

    def whole_numbers(self, node: tree.Expression, what: str, position: Position = ()) -> Array:
        """A value that the data must settle, such as a loop's bound."""

        def build(scope: Scope, rows: Array) -> Value:
            place = each_at(position, rows)
            value = scope.value(node, place) if place else scope.scalar(node, what)
            if not isinstance(value, np.ndarray):
                raise self.error(
                    node,
                    f"{what} must be known from the data, but '{node.span.text}' is not",
                    help="run over the largest range, and switch terms off with ifelse",
                )
            return value

        values = self.numbers(build)
        whole = rowwise.nearly_whole(values)
        if (wrong := ~whole | (np.abs(values) > LARGEST_INDEX)).any():
            row = int(np.argmax(wrong))
            found = f"{spell(node.span.text, self.counters, row)} is {at(values, row):g}"
            demand = f"below {LARGEST_INDEX:,}" if at(whole, row) else "a whole number"
            raise self.gap(node, f"{what} must be {demand}, but {found}", wrong)
        return compact(np.round(values).astype(np.int64))

    def numbers(self, build: Callable[[Scope, Array], Value]) -> Array:
        """Gather a value that is known in every row."""
        values = np.empty(self.rows)
        for _, rows, value in self.pieces(build):
            values[rows] = value
        return compact(values)

    def store(self, node: tree.Expression, build: Callable[[Scope, Array], Value]) -> Array:
        """The cell that holds a value in each row, which is new unless the value is a cell's."""
        addresses = np.empty(self.rows, np.int64)
        place = self.builder.place(node)
        for scope, rows, value in self.pieces(build):
            if isinstance(value, Read):
                addresses[rows] = scope.table.columns[value]
            else:
                count = value.size if isinstance(value, np.ndarray) else len(rows)
                addresses[rows] = cells = self.builder.cells.allocate(count, place)
                scope.assign(cells, value, place)
        return addresses

    def assign(self, cells: Array, value: Value, place: Span) -> None:
        """Give a cell for each row its number or its formula."""
        if not isinstance(value, np.ndarray) and not reads(value):
            value = self.table.evaluate(value)
        if isinstance(value, np.ndarray):
            self.builder.cells.fix(cells, value)
        else:
            self.builder.definitions.append(Formula(cells[:, None], place, self.table, value))

    def nonzero(self, array: tree.Expression) -> tuple[Array, Array]:
        """For each element of an array: whether the data let it be other than 0, and its row."""
        inner, parent, position = self.expand(self.shape(array), array)

        def build(part: Scope, rows: Array) -> Array:
            value = part.value(array, each_at(position, rows))
            if isinstance(value, Read):
                cells, addresses = self.builder.cells, part.table.columns[value]
                return np.where(cells.known[addresses], cells.values[addresses], 1.0)
            return value if isinstance(value, np.ndarray) else ONE

        return full(inner.numbers(build) != 0, inner.rows), parent

    def store_array(self, node: tree.Expression) -> tuple[Array, Array]:
        """The cells of an array of one size: a matrix, and the row of it for each row."""
        first, group = self.distinct(node)
        scope = self.take(first)

        def build() -> Array:
            inner, _, position = scope.expand(scope.shape(node), node)
            cells = inner.store(node, lambda part, rows: part.value(node, each_at(position, rows)))
            return cells.reshape(len(first), -1)

        return scope.remember(node, (), build), group

    def remember(self, node: tree.Expression, keys: Position, build: Callable[[], Array]) -> Array:
        """Build cells for an expression once, however often it is written out."""
        used = [self.counters[name] for name in sorted(self.builder.names(node) & {*self.counters})]
        contents = (full(column, self.rows).tobytes() for column in (*used, *keys))
        key = (node, len(keys), *contents)
        if key not in self.builder.remembered:
            self.builder.remembered[key] = build()
        return self.builder.remembered[key]

    def read(self, label: str, addresses: Array) -> Value:
        cells = self.builder.cells
        if cells.are_settled(addresses):
            return compact(cells.values[addresses])
        return self.table.add(Read, label, addresses)

    def error(
        self, node: tree.Expression, cause: str, row: int | None = None, help: str | None = None
    ) -> ModelError:
        shown = [name for name in self.counters if name[0].isalpha()] if row is not None else []
        when = ", ".join(f"{name} = {at(self.counters[name], row):g}" for name in shown)
        located = f"{cause}, when {when}" if when else cause
        return ModelError(located, self.builder.place(node), help)

    def gap(self, node: tree.Expression, cause: str, wrong: Array, help: str | None = None) -> Gap:
        """The error for the first of some wrong rows."""
        gap = Gap(*self.error(node, cause, int(np.argmax(wrong)), help).args)
        gap.options = None if self.options is None else at(self.options, full(wrong, self.rows))
        return gap


def spell(text: str, counters: dict[str, Array], row: int) -> str:
    """The user's text, with the loop counters of one row filled in."""

    def fill(word: re.Match[str]) -> str:
        return f"{at(counters[word[0]], row):g}" if word[0] in counters else word[0]

    return re.sub(r"[\w.]+", fill, text)


def describe(shape: Shape, row: int = 0) -> str:
    lengths = [int(at(extent, row)) for extent in shape]
    if len(lengths) < 2:
        return f"a vector of {lengths[0]}" if lengths else "one number"
    return f"a {' × '.join(map(str, lengths))} array"


def require_uniform(*columns: Array) -> tuple[int, ...]:
    """The one value of each column, after splitting the rows if need be."""
    for column in map(compact, columns):
        if column.ndim:
            raise Split(column)
    return tuple(int(compact(column)) for column in columns)


def mismatch(
    scope: Scope,
    first: tuple[tree.Expression, Shape],
    second: tree.Expression,
    wrong: Array,
    fix: str = "index both to the same length",
) -> ModelError:
    (node, shape), row = first, int(np.argmax(wrong))
    cause = (
        f"the shapes do not match: '{scope.builder.label(node)}' is {describe(shape, row)}"
        f" and '{scope.builder.label(second)}' is {describe(scope.shape(second), row)}"
    )
    if len(shape) == 1 < len(scope.shape(second)) and "*" in second.span.text:
        fix += "; '*' works element by element, and a matrix product is written with '@'"
    return scope.error(second, cause, row, fix)


def broadcast_shapes(
    scope: Scope, node: tree.Expression, parts: Iterable[tree.Expression]
) -> Shape:
    """The shape that several operands make together, row by row."""
    join = _stretched if scope.builder.reading.broadcasts else _alike
    result: Shape = ()
    widest = node
    for part in parts:
        if shape := scope.shape(part):
            joined, clash = join(result, shape)
            if clash.any():
                raise mismatch(scope, (widest, result), part, clash)
            widest, result = part if len(shape) >= len(result) else widest, joined
    return result


def _stretched(left: Shape, right: Shape) -> tuple[Shape, Array]:
    """NumPy's rule, and the rows that break it."""
    rank = max(len(left), len(right))
    pairs = list(zip(*((ONE,) * (rank - len(one)) + one for one in (left, right)), strict=True))
    clash = np.asarray(sum((a != b) & (a != 1) & (b != 1) for a, b in pairs) > 0)
    return tuple(compact(np.where(a == 1, b, a)) for a, b in pairs), clash


def _alike(left: Shape, right: Shape) -> tuple[Shape, Array]:
    """The rule of JAGS: only a single number is repeated, and a column is a vector."""
    short, long = sorted((left, right), key=len)
    sizes = size_of(short), size_of(long)
    if len(short) == 1 < len(long) and (sizes[0] != 1).any():
        is_line = np.asarray(sum(extent != 1 for extent in long) <= 1)
        if (sizes[1] != 1).any():
            return long, ~((sizes[0] == 1) | (is_line & (sizes[0] == sizes[1])))
    joined, clash = _stretched(left, right)
    for size in sizes:
        clash = clash | ((size != 1) & (size != size_of(joined)))
    return joined, clash
