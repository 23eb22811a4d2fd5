"""Sums, products, extremes and matrix products.

A short one is written out term by term, where every later pass can see into it. A long one is
stored: its terms and its result get cells of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl.graph import macros
from ppl.graph import rows as rowwise
from ppl.graph.choices import choice, choose
from ppl.graph.definitions import Reduction
from ppl.graph.rows import ONE, Array, Position, Shape, at, compact, each_at, full, size_of
from ppl.graph.scope import Scope, Split, Value, describe
from ppl.graph.table import Read
from ppl.syntax import tree

_SHORT = 24  # terms: always written out
_LONG = 256  # terms: written out only in a table that has many rows
_MOST_LENGTHS = 12
_UFUNCS = {"+": np.add, "*": np.multiply, "min": np.minimum, "max": np.maximum}

Locate = Callable[[Scope, Position, Array], Position]


@dataclass(frozen=True)
class Series:
    """Term k is the product of the factors, each at the position that it locates."""

    operation: str
    count: Array
    factors: tuple[tuple[tree.Expression, Locate], ...]

    def term(self, scope: Scope, position: Position, k: Array) -> Value:
        values = [scope.value(node, locate(scope, position, k)) for node, locate in self.factors]
        return scope.builder.apply(scope, "*", [node for node, _ in self.factors], values)


def over_elements(scope: Scope, operation: str, array: tree.Expression) -> Series:
    def locator(factor: tree.Expression) -> Locate:
        return lambda part, _, k: part.within(factor, rowwise.unravel(k, part.shape(array)))

    product = isinstance(array, tree.Call) and array.function == "*"
    factors = tree.parts(array) if product else (array,)
    return Series(operation, size_of(scope.shape(array)), tuple((f, locator(f)) for f in factors))


def _matrices(scope: Scope, node: tree.Call) -> tuple[Shape, Shape]:
    """The shapes of a product's operands. A vector is a column beside a matrix of one row."""
    left, right = (scope.shape(operand) or (ONE,) for operand in node.arguments)
    if len(left) == 1 and len(right) == 2 and (right[0] == 1).all() and (left[0] != 1).any():
        left += (ONE,)
    if len(right) == 1 and len(left) == 2 and (left[1] == 1).all() and (right[0] != 1).any():
        right = (ONE, *right)
    if max(len(left), len(right)) > 2 or (left[-1] != right[0]).any():
        row = int(np.argmax(left[-1] != right[0]))
        raise scope.error(
            node,
            f"the shapes do not match: {describe(left, row)} cannot multiply {describe(right, row)}",
            row,
            "the last axis on the left and the first on the right must have one length",
        )
    return left, right


def product_shape(scope: Scope, node: tree.Call) -> Shape:
    left, right = _matrices(scope, node)
    return left[:-1] + right[1:]


def over_inner_axis(scope: Scope, node: tree.Call) -> Series:
    left, right = _matrices(scope, node)
    a, b = node.arguments
    ranks, cut = (len(scope.shape(a)), len(scope.shape(b))), len(left) - 1

    def in_right(_: Scope, position: Position, k: Array) -> Position:
        return (k, *position[cut:])[len(right) - ranks[1] :]

    factors = ((a, lambda _, position, k: (*position[:cut], k)[: ranks[0]]), (b, in_right))
    return Series("+", left[-1], factors)


def lifted(scope: Scope, node: tree.Call, position: Position) -> Value | None:
    """`f(a[z, :])` as `f(a[k, :])` for every k, picked by z: the work is not done for each row."""
    for part in tree.walk(node):
        if not isinstance(part, tree.Index):
            continue
        for axis, index in enumerate(part.indexes):
            if isinstance(index, tree.Range) or scope.builder.is_fixed(index) or scope.shape(index):
                continue
            if isinstance(value := scope.value(index), np.ndarray):
                continue
            counter = tree.Name(f"#{len(scope.counters)}", index.span)
            text = index.span.text
            general = macros.transform(
                node, lambda n, text=text, new=counter: new if n.span.text == text else None
            )

            def build(inner: Scope, places: Position, new=counter, general=general) -> Value:
                return inner.counting({new.name: places[0] + 1}).value(general, places[1:])

            extent = scope.shape(tree.Name(part.name, part.span))[axis]
            unknown = choice(scope, index, value, extent, part.name)
            return choose(scope, node, (unknown, *position), build, general)
    return None


def reduce(scope: Scope, node: tree.Call, position: Position, series: Series) -> Value:
    if (picked := lifted(scope, node, position)) is not None:
        return picked
    first, group = scope.distinct(node, position)
    unique, here = scope.take(first), each_at(position, first)
    counts = full(at(series.count, first), len(first))
    terms, parent, (k,) = unique.expand((counts,), node)

    def evaluate(series: Series) -> Callable[[Scope, Array], Value]:
        return lambda part, rows: series.term(part, each_at(here, parent[rows]), k[rows])

    if scope.builder.is_fixed(node):
        values = full(terms.numbers(evaluate(series)), len(k))
        return compact(_totals(scope, node, series.operation, values, counts)[group])
    if series.operation == "+" and _whole_simplexes(terms, series, evaluate(series), counts):
        return np.asarray(1.0)
    fixed = tuple(factor for factor in series.factors if scope.builder.is_fixed(factor[0]))
    if series.operation == "+" and fixed:
        kept = full(terms.numbers(evaluate(Series("+", series.count, fixed))) != 0, len(k))
        left = np.bincount(parent[kept], minlength=len(first))
        if 2 * left.max() <= counts.max():
            terms, parent, k, counts = terms.take(np.flatnonzero(kept)), parent[kept], k[kept], left
    longest, offsets = counts.max(), rowwise.offsets_of(counts)
    short = longest <= _SHORT or (longest <= _LONG and 4 * len(first) >= longest)
    if short and counts.min() == longest:
        if longest == 0:
            return compact(_totals(scope, node, series.operation, np.zeros(0), counts))
        steps = (compact(compact(k[offsets[:-1] + j])) for j in range(longest))
        parts = [series.term(scope, position, at(step, group)) for step in steps]
        return scope.builder.apply(scope, series.operation, [node] * len(parts), parts)
    if counts.min() == 0 or (
        short and len(np.unique(counts)) <= _MOST_LENGTHS and not scope.splits
    ):
        raise Split((counts if short else counts == 0)[group])

    def store() -> Array:
        inputs = terms.store(node, evaluate(series))
        place = scope.builder.place(node)
        cells = scope.builder.cells.allocate(len(first), place)
        stored = Reduction(cells[:, None], place, series.operation, inputs, offsets)
        scope.builder.definitions.append(stored)
        scope.builder.settle(stored)
        return cells

    return scope.read(scope.builder.label(node), unique.remember(node, here, store)[group])


def combine(operation: str, values: Array, offsets: Array) -> Array:
    """Reduce consecutive runs of numbers, none of them empty."""
    with np.errstate(all="ignore"):
        return _UFUNCS[operation].reduceat(values, offsets[:-1])


def _totals(scope: Scope, node: tree.Call, operation: str, values: Array, counts: Array) -> Array:
    if operation in ("min", "max") and not counts.all():
        raise scope.error(node, f"an empty array has no {operation}imum")
    totals = np.full(len(counts), float(operation == "*"))
    if len(values):
        totals[counts > 0] = combine(operation, values, rowwise.offsets_of(counts[counts > 0]))
    return totals


def _whole_simplexes(
    terms: Scope, series: Series, term: Callable[[Scope, Array], Value], counts: Array
) -> bool:
    """Whether each sum runs over one whole node on the simplex, and so is 1."""
    layout = terms.builder.layout
    variables = (layout.variable(name) for name in terms.builder.names(series.factors[0][0]))
    sites = [site for v in variables if v is not None for site in v.sites if site.simplex]
    if not sites or len(series.factors) > 1 or counts.min() != counts.max() or not counts.all():
        return False
    scope, rows, value = next(terms.pieces(term))
    if len(rows) < terms.rows or not isinstance(value, Read):
        return False
    cells = full(scope.table.columns[value], terms.rows).reshape(len(counts), -1)
    whole = np.zeros(len(counts), bool)
    for site in sites:
        if (size_of(site.shape) == cells.shape[1]).all():
            simplexes = site.cells.reshape(site.instances, -1)
            simplexes = simplexes[np.argsort(simplexes[:, 0])]
            nearest = np.searchsorted(simplexes[:, 0], cells[:, 0]).clip(max=len(simplexes) - 1)
            whole |= (simplexes[nearest] == cells).all(axis=1)
    return bool(whole.all())


OPERATIONS = {"sum": "+", "prod": "*", "min": "min", "max": "max"}
