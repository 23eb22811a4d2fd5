"""Unknown indexes. Every option is worked out, and the index picks among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import sympy
from sympy import Expr

from ppl import algebra
from ppl.errors import Span
from ppl.graph.rows import Array, at, compact
from ppl.graph.scope import Scope, Split, Value
from ppl.graph.table import Column, Pick, Read, leaves, nodes
from ppl.syntax import tree

_MOST_BRANCHES = 64


class Subscript(sympy.Function):
    """`Subscript(index, extent, tag)` is index - 1, which has yet to be checked for range."""

    def _eval_is_real(self) -> bool:
        return True


@dataclass(frozen=True)
class IndexUse:
    """What a subscript's tag stands for."""

    span: Span
    array: str

    def expects(self, extent: float) -> str:
        return f"the range of '{self.array}' is 1..{extent:g}"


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
    uses = scope.builder.index_uses
    uses.append(IndexUse(scope.builder.place(node), array))
    limit = scope.table.add(Column, f"length({array})", extent.astype(float))
    return Choice(Subscript(index, limit, len(uses) - 1), np.asarray(0), extent)


def choose(
    scope: Scope,
    node: tree.Expression,
    places: Sequence[Array | Choice],
    build: Callable[[Scope, tuple[Array, ...]], Value],
    counted: tree.Expression,
) -> Value:
    """The value of `build` at places of which some are unknown.

    Beyond the places, `build` may depend on the loop counters that `counted` mentions.
    """
    choices = [place for place in places if isinstance(place, Choice)]
    widths = [each.width for each in choices]
    offset = sum(each.offset * prod(widths[k + 1 :]) for k, each in enumerate(choices))

    def settle(rows: Array | slice, option: Array) -> tuple[Array, ...]:
        digits = iter(np.unravel_index(option, widths))
        return tuple(
            np.asarray(at(place.first, rows) + np.minimum(next(digits), at(place.count, rows) - 1))
            if isinstance(place, Choice)
            else at(place, rows)
            for place in places
        )

    keys = [
        key
        for place in places
        for key in ((place.first, place.count) if isinstance(place, Choice) else (place,))
    ]
    first, group = scope.distinct(counted, keys)
    options, parent, (option,) = scope.take(first).expand((np.asarray(prod(widths)),), node)
    settled = settle(first[parent], option)
    label = scope.builder.label(node)
    with scope.builder.among_options():
        try:
            value = build(options, settled)
        except Split:
            value = None
        if isinstance(value, np.ndarray):
            value = options.table.add(Column, label, value)
        if value is None or any(isinstance(part, Pick | Subscript) for part in nodes(value)):
            if prod(widths) <= _MOST_BRANCHES:
                every = (settle(slice(None), np.asarray(k)) for k in range(prod(widths)))
                return _branches(scope, label, offset, [build(scope, one) for one in every])
            cells = options.store(
                node, lambda part, rows: build(part, tuple(at(s, rows) for s in settled))
            )
            value = options.table.add(Read, label, cells)
    picked = {}
    for leaf in sorted(leaves(value), key=str):
        entries = np.broadcast_to(options.table.columns[leaf], options.rows).reshape(len(first), -1)
        name = label if leaf == value else leaf.label
        if (entries == entries[:, :1]).all():
            if leaf == value and isinstance(leaf, Column):
                return compact(entries[group, 0])
            picked[leaf] = scope.table.add(type(leaf), name, entries[group, 0])
        else:
            picked[leaf] = Pick(scope.table.add(type(leaf), name, group, entries), offset)
    return value.xreplace(picked)


def _branches(scope: Scope, label: str, offset: Expr, values: list[Value]) -> Expr:
    *others, result = (
        scope.table.add(Column, label, value) if isinstance(value, np.ndarray) else value
        for value in values
    )
    for option, value in reversed(list(enumerate(others))):
        result = algebra.IfElse(algebra.Equal(offset, option), value, result)
    return result
