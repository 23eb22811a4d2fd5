"""Unknown indexes. Every option is worked out, and the index picks among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import sympy
from sympy import Expr

from ppl import algebra
from ppl.errors import Span
from ppl.graph.limits import require_room
from ppl.graph.rows import ZERO, Array, Position, at, compact, each_at, full
from ppl.graph.scope import Gap, Scope, Split, Value
from ppl.graph.table import Column, Pick, Read, Table, leaves, nodes, rewrite
from ppl.syntax import tree

_MOST_BRANCHES = 64


class Subscript(sympy.Function):
    """`Subscript(index, extent, tag)` is index - 1, which has yet to be checked for range."""

    def _eval_is_real(self) -> bool:
        return True


class Patchy(sympy.Function):
    """`Patchy(offset, defined, subscript, tag)` is an offset that must pick a 1 from `defined`."""

    def _eval_is_real(self) -> bool:
        return True


@dataclass(frozen=True)
class IndexUse:
    """What a tag stands for: an index into `array`, and why some of its options have no value."""

    span: Span
    array: str
    gap: str | None = None


@dataclass(frozen=True)
class Choice:
    """The position `first + offset`, where the unknown offset is below `count`."""

    offset: Expr
    first: Array
    count: Array

    @property
    def width(self) -> int:
        return int(self.count.max())


def choice(scope: Scope, node: tree.Expression, index: Expr, extent: Array, array: str) -> Choice:
    if not extent.all():
        raise scope.gap(node, f"'{array}' is empty, so it cannot be indexed", extent == 0)
    uses = scope.builder.index_uses
    uses.append(IndexUse(scope.builder.place(node), array))
    limit = scope.table.add(Column, f"length({array})", extent.astype(float))
    return Choice(Subscript(index, limit, len(uses) - 1), np.asarray(0), extent)


class _Menu:
    """The options of some unknown places, for each group of rows that has the same ones.

    Slot k of a group holds option k, or another option if that one is `missing`.
    """

    def __init__(self, scope: Scope, places: Sequence[Array | Choice], counted: tree.Expression):
        self.scope, self.places = scope, places
        self.choices = [place for place in places if isinstance(place, Choice)]
        self.widths = [each.width for each in self.choices]
        self.count = prod(self.widths)
        self.offset = sum(
            each.offset * prod(self.widths[k + 1 :]) for k, each in enumerate(self.choices)
        )
        keys = [
            key
            for place in places
            for key in ((place.first, place.count) if isinstance(place, Choice) else (place,))
        ]
        self.first, self.group = scope.distinct(counted, keys)
        require_room(len(self.first) * self.count, "these options", scope.builder.place(counted))
        self.slots = np.tile(np.arange(self.count), (len(self.first), 1))
        self.missing = np.zeros(self.slots.shape, bool)
        self.gap: Gap | None = None  # Once there is one, rows are traced to their slots.

    def _position(self, rows: Array | slice, options: Array) -> Position:
        digits = iter(np.unravel_index(options, self.widths))
        return tuple(
            np.asarray(at(place.first, rows) + np.minimum(next(digits), at(place.count, rows) - 1))
            if isinstance(place, Choice)
            else at(place, rows)
            for place in self.places
        )

    def every(self) -> tuple[Scope, Position]:
        """A row for each slot of each group."""
        rows = np.repeat(self.first, self.count)
        scope = replace(self.scope.take(rows), options=np.arange(len(rows)) if self.gap else ZERO)
        return scope, self._position(rows, self.slots.ravel())

    def one(self, slot: int) -> tuple[Scope, Position]:
        """One slot, on the original rows."""
        scope = replace(self.scope, options=self.group * self.count + slot if self.gap else ZERO)
        return scope, self._position(slice(None), compact(self.slots[self.group, slot]))

    def drop(self, gap: Gap) -> None:
        """Leave out the options that have no value. A group that has none left is a gap itself."""
        if gap.options is None:  # It lies in another statement.
            raise gap
        if self.gap is not None:
            self.missing[gap.options // self.count, self.slots.ravel()[gap.options]] = True
        self.gap = self.gap or gap
        if (hopeless := np.asarray(self.missing.all(axis=1))).any():
            outer = self.scope.options
            gap.options = None if outer is None else at(outer, hopeless[self.group])
            raise gap
        spare = np.argmin(self.missing, axis=1)[:, None]
        self.slots = np.where(self.missing, spare, np.arange(self.count))

    def guarded_offset(self, node: tree.Expression) -> Expr:
        if self.gap is None:
            return self.offset
        builder = self.scope.builder
        defined = self.scope.table.add(Column, "defined", self.group, 1.0 - self.missing)
        use = IndexUse(builder.place(node), builder.label(node), self.gap.cause)
        builder.index_uses.append(use)
        return Patchy(self.offset, defined, self.choices[0].offset, len(builder.index_uses) - 1)


def choose(
    scope: Scope,
    node: tree.Expression,
    places: Sequence[Array | Choice],
    build: Callable[[Scope, Position], Value],
    counted: tree.Expression,
) -> Value:
    """The value of `build` at places of which some are unknown.

    Beyond the places, `build` may depend on the loop counters that `counted` mentions.
    """
    menu = _Menu(scope, places, counted)
    while True:
        try:
            return _picked(menu, node, build)
        except Gap as gap:
            menu.drop(gap)


def _picked(menu: _Menu, node: tree.Expression, build: Callable[[Scope, Position], Value]) -> Value:
    """One expression with picked leaves if the options share one, and otherwise branches."""
    scope, label = menu.scope, menu.scope.builder.label(node)
    options, position = menu.every()
    try:
        value = build(options, position)
    except Split:
        value = None
    if isinstance(value, np.ndarray):
        value = options.table.add(Column, label, value)
    offset = menu.guarded_offset(node)
    if value is None or any(isinstance(part, Pick | Subscript) for part in nodes(value)):
        if menu.count <= _MOST_BRANCHES:
            return _branches(scope, label, offset, [build(*menu.one(k)) for k in range(menu.count)])
        cells = options.store(node, lambda part, rows: build(part, each_at(position, rows)))
        value = options.table.add(Read, label, cells)
    # An element keeps its pick even among equal options, so that its index is checked.
    reduced = isinstance(node, tree.Call) and node.function != "element"
    checked = menu.gap is not None or menu.count == 1 or not reduced
    picked = {}
    for leaf in sorted(leaves(value), key=str):
        entries = full(options.table.columns[leaf], options.rows).reshape(menu.slots.shape)
        name = label if leaf == value else leaf.label
        if checked or (entries != entries[:, :1]).any():
            picked[leaf] = Pick(scope.table.add(type(leaf), name, menu.group, entries), offset)
        elif leaf == value and isinstance(leaf, Column):
            return compact(entries[menu.group, 0])
        else:
            picked[leaf] = scope.table.add(type(leaf), name, entries[menu.group, 0])
    return value.xreplace(picked)


def without_idle_picks(table: Table, expression: Expr) -> Expr:
    """A pick among equal options is a plain leaf."""

    def rule(node: Expr) -> Expr | None:
        if not isinstance(node, Pick):
            return None
        leaf, options = node.args[0], table.options[node.args[0]]
        if (options != options[:, :1]).any():
            return None
        return table.add(type(leaf), leaf.label, options[table.columns[leaf], 0])

    return rewrite(expression, rule)


def _branches(scope: Scope, label: str, offset: Expr, values: list[Value]) -> Expr:
    *others, result = (
        scope.table.add(Column, label, value) if isinstance(value, np.ndarray) else value
        for value in values
    )
    for option, value in reversed(list(enumerate(others))):
        result = algebra.IfElse(algebra.Equal(offset, option), value, result)
    return result
