"""Sums, products, extremes and matrix products.

A short one is written out term by term, where every later pass can see into it. A long one is
stored: its terms and its result get cells of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sympy import Expr

from ppl.algebra import IfElse
from ppl.graph import references
from ppl.graph import rows as rowwise
from ppl.graph.choices import Choice, choice, choose
from ppl.graph.definitions import Reduction
from ppl.graph.rows import ONE, Array, Position, Shape, at, combine, compact, each_at, full, size_of
from ppl.graph.scope import Scope, Split, Value, describe
from ppl.graph.table import Column, Leaf, Read, leaves
from ppl.graph.variables import Site
from ppl.syntax import show, tree

_SHORT = 24  # terms: always written out
_LONG = 256  # terms: written out only in a table that has many rows
_MOST_LENGTHS = 12
_RAGGED_PRODUCT = 4  # factors: products of different lengths are stored past this
_MOST_LIFTED = 3  # unknown indexes, whose options multiply

Locate = Callable[[Scope, Position, Array], Position]


@dataclass(frozen=True)
class Series:
    """Term k is the product of the factors, each at the position that it locates."""

    operation: str
    count: Array
    factors: tuple[tuple[tree.Expression, Locate], ...]

    def term(self, scope: Scope, position: Position, k: Array) -> Value:
        places = [(node, locate(scope, position, k)) for node, locate in self.factors]
        values = [scope.value(node, place) for node, place in places]
        if not all(isinstance(value, np.ndarray) for value in values):
            values = [_named(scope, *pair, v) for pair, v in zip(places, values, strict=True)]
        return scope.builder.apply(scope, "*", [node for node, _ in self.factors], values)


def _named(scope: Scope, node: tree.Expression, place: Position, value: Value) -> Value:
    """A column of coefficients gets a label that tells it from its neighbours in the sum."""
    if not isinstance(value, np.ndarray) or not value.ndim:
        return value
    label = references.element_label(scope, node, references.in_array(scope, node, place))
    return scope.table.add(Column, label, value)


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
        fix = "the last axis on the left and the first on the right must have one length"
        for operand, length in zip(node.arguments, (right[0], left[-1]), strict=True):
            if isinstance(operand, tree.Index):
                references.extents(scope, operand)  # Too few indexes are the likelier fault.
            if isinstance(operand, tree.Name) and not scope.shape(operand):
                fix = f"to make it a vector, define it as '{operand.name}[1:{at(length, row)}]'"
        first, second = (describe(scope.shape(operand), row) for operand in node.arguments)
        raise scope.error(node, f"{first} cannot multiply {second}", row, fix)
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


def _indexed(node: tree.Expression) -> Iterator[tree.Index]:
    """The indexed names in an expression, but for those that `ifelse` may pass over."""
    if isinstance(node, tree.Index):
        yield node
    branches = isinstance(node, tree.Call) and node.function == "ifelse"
    for part in tree.parts(node)[: 1 if branches else None]:
        yield from _indexed(part)


def lifted(scope: Scope, node: tree.Call, position: Position) -> Value | None:
    """`f(a[z, :])` as `f(a[k, :])` for every k, picked by z: the work is not done for each row."""
    found = {
        show(index): (part, axis, index)
        for part in _indexed(node)
        for axis, index in enumerate(part.indexes)
        if not isinstance(index, tree.Range)
        and not scope.builder.is_fixed(index)
        and not scope.shape(index)
        and not isinstance(scope.value(index), np.ndarray)
    }
    if not 0 < len(found) <= _MOST_LIFTED:
        return None
    part, axis, index = next(iter(found.values()))
    extent = references.extents(scope, part)[axis]
    unknown = choice(scope, index, scope.value(index), extent, part.name)
    return _for_each_option(scope, node, position, index, unknown)


def _for_each_option(
    scope: Scope, node: tree.Call, position: Position, index: tree.Expression, unknown: Choice
) -> Value:
    counter, text = tree.Name(f"#{len(scope.counters)}", index.span), show(index)

    def counted(part: tree.Expression) -> tree.Expression | None:
        return counter if type(part) is type(index) and show(part) == text else None

    general = tree.transform(node, counted)

    def build(inner: Scope, places: Position) -> Value:
        return inner.counting({counter.name: places[0] + 1}).value(general, places[1:])

    return choose(scope, node, (unknown, *position), build, general)


@dataclass(frozen=True)
class _Terms:
    """Some terms of a series: row j of `scope` is term `k[j]` of the distinct row `parent[j]`."""

    scope: Scope
    position: Position
    parent: Array
    k: Array

    @classmethod
    def of(cls, scope: Scope, node: tree.Call, position: Position, counts: Array) -> _Terms:
        inner, parent, (k,) = scope.expand((counts,), node)
        return cls(inner, position, parent, k)

    def builder(self, series: Series) -> Callable[[Scope, Array], Value]:
        return lambda part, rows: series.term(
            part, each_at(self.position, self.parent[rows]), self.k[rows]
        )

    def numbers(self, series: Series) -> Array:
        return full(self.scope.numbers(self.builder(series)), len(self.k))

    def where(self, kept: Array) -> _Terms:
        scope = self.scope.take(np.flatnonzero(kept))
        return _Terms(scope, self.position, self.parent[kept], self.k[kept])


def reduce(scope: Scope, node: tree.Call, position: Position, series: Series) -> Value:
    if (picked := lifted(scope, node, position)) is not None:
        return picked
    first, group = scope.distinct(node, position)
    unique, here = scope.take(first), each_at(position, first)
    counts = full(at(series.count, first), len(first))
    if scope.builder.is_fixed(node):
        values = _Terms.of(unique, node, here, counts).numbers(series)
        return compact(_totals(unique, node, series.operation, values, counts)[group])
    once = node.function != "@" and not scope.builder.names(node) & scope.counters.keys()
    if once and (summary := scope.builder.summary(node)) is not None:
        return summary
    if series.operation == "+" and _whole_simplexes(unique, node, here, series, counts):
        return np.asarray(1.0)
    if sparse := _without_zeros(unique, node, here, series, counts):
        counts = np.bincount(sparse.parent, minlength=len(first))
    longest, offsets = counts.max(), rowwise.offsets_of(counts)
    short = longest <= _SHORT or (longest <= _LONG and 4 * len(first) >= longest)
    if longest == 0:
        return compact(_totals(unique, node, series.operation, np.zeros(0), counts))
    if short and counts.min() == longest:
        steps = (sparse.k[offsets[:-1] + j] if sparse else j for j in range(longest))
        parts = [series.term(scope, position, at(compact(step), group)) for step in steps]
        return scope.builder.apply(scope, series.operation, [node] * len(parts), parts)
    if series.operation == "*" and longest > _RAGGED_PRODUCT:
        scope.builder.note_depth()
        short = False
    few = short and len(np.unique(counts)) <= _MOST_LENGTHS and not scope.splits
    if few or counts.min() == 0:
        raise Split((counts if few else counts == 0)[group])

    def store() -> Array:
        terms = sparse or _Terms.of(unique, node, here, counts)
        inputs, place = terms.scope.store(node, terms.builder(series)), scope.builder.place(node)
        cells = scope.builder.cells.allocate(len(first), place)
        scope.builder.add(Reduction(cells[:, None], place, series.operation, inputs, offsets))
        return cells

    return scope.read(scope.builder.label(node), unique.remember(node, here, store)[group])


def _coefficients(
    scope: Scope, node: tree.Expression, locate: Locate
) -> Iterator[tuple[tree.Expression, Locate]]:
    """The factors of a factor that the data settle, such as `W` in `rho * W / d`."""

    def locator(factor: tree.Expression) -> Locate:
        return lambda part, position, k: part.within(factor, locate(part, position, k))

    if scope.builder.is_fixed(node):
        yield node, locate
    elif isinstance(node, tree.Call) and node.function in ("*", "/", "neg"):
        for factor in node.arguments[: None if node.function == "*" else 1]:
            yield from _coefficients(scope, factor, locator(factor))


def _without_zeros(
    scope: Scope, node: tree.Call, position: Position, series: Series, counts: Array
) -> _Terms | None:
    """The terms of a sum whose coefficients in the data are not 0, if at least half are."""
    fixed = tuple(each for factor in series.factors for each in _coefficients(scope, *factor))
    if series.operation != "+" or not fixed:
        return None
    # One dense row settles the matter, so a sample of the rows is looked at first.
    for rows in (np.arange(0, scope.rows, 1 + scope.rows // 16), np.arange(scope.rows)):
        terms = _Terms.of(scope.take(rows), node, each_at(position, rows), counts[rows])
        kept = terms.numbers(Series("+", series.count, fixed)) != 0
        if 2 * np.bincount(terms.parent[kept], minlength=1).max() > counts.max():
            return None
    return terms.where(kept)


def _totals(scope: Scope, node: tree.Call, operation: str, values: Array, counts: Array) -> Array:
    if operation in ("min", "max") and not counts.all():
        raise scope.gap(node, f"an empty array has no {operation}imum", counts == 0)
    totals = np.full(len(counts), float(operation == "*"))
    if len(values):
        totals[counts > 0] = combine(operation, values, rowwise.offsets_of(counts[counts > 0]))
    return totals


def _whole_simplexes(
    scope: Scope, node: tree.Call, position: Position, series: Series, counts: Array
) -> bool:
    """Whether each sum runs over one whole node on the simplex, and so is 1."""
    builder = scope.builder
    variables = map(builder.layout.variable, sorted(builder.names(series.factors[0][0])))
    sites = [site for v in variables if v is not None for site in v.sites if site.simplex]
    if not sites or len(series.factors) > 1 or counts.min() != counts.max() or not counts.all():
        return False
    terms = _Terms.of(scope, node, position, counts)
    part, rows, value = next(terms.scope.pieces(terms.builder(series)))
    if len(rows) < len(terms.k) or isinstance(value, np.ndarray):
        return False

    def by_sum(leaf: Leaf) -> Array:
        return full(part.table.columns[leaf], len(rows)).reshape(len(counts), -1)

    def is_whole(term: Expr) -> bool:
        if isinstance(term, IfElse):
            test, *branches = term.args
            steady = not any(np.ptp(by_sum(leaf), axis=1).any() for leaf in leaves(test))
            return steady and all(map(is_whole, branches))
        return isinstance(term, Read) and _are_nodes(by_sum(term), sites)

    return is_whole(value)


def _are_nodes(cells: Array, sites: list[Site]) -> bool:
    """Whether each row of cells is a vector node of one of the sites."""
    whole = np.zeros(len(cells), bool)
    for site in sites:
        if site.shape and (site.shape[-1] == cells.shape[1]).all():
            simplexes = site.cells.reshape(-1, cells.shape[1])
            simplexes = simplexes[np.argsort(simplexes[:, 0])]
            nearest = np.searchsorted(simplexes[:, 0], cells[:, 0]).clip(max=len(simplexes) - 1)
            whole |= (simplexes[nearest] == cells).all(axis=1)
    return bool(whole.all())


OPERATIONS = {"sum": "+", "prod": "*", "min": "min", "max": "max"}
