"""Expressions that are linear in some cells, as sums of weight × monomial × cell.

A weight is a number. A monomial is a product of functions of the other unknowns, and has a number
in a catalogue, so that whole sparse matrices of them are plain arrays.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from ppl.algebra import IfElse, Weighted
from ppl.graph import Formula, Graph, Leaf, Read, Reduction, Table, leaves, nodes, reads, rewrite
from ppl.graph.rows import Array, at, classes, distinct, full, offsets_of, repeat
from ppl.symbolic.joints.extension import carry, copy_leaf

NO_CELL = -1
_OUTER, _KNOWN, _VARIABLE, _COMPUTED = range(4)
_MOST_PRODUCTS = 512  # A product of sums that has more terms is one monomial.


@dataclass(frozen=True)
class Entries:
    """Expression `row` has the term `weight` × `monomial` × the cell `column`, or × 1 for none."""

    row: Array
    column: Array
    monomial: Array
    weight: Array

    def __getitem__(self, which: Any) -> Entries:
        return Entries(*(getattr(self, field.name)[which] for field in fields(self)))

    def merged(self) -> Entries:
        """With like terms added up, and without those that cancel."""
        order = np.lexsort(
            (self.monomial, self.row * (self.column.max(initial=0) + 2) + self.column)
        )
        keys = (key[order] for key in (self.row, self.column, self.monomial))
        starts = np.flatnonzero(sum(np.diff(key, prepend=-2) != 0 for key in keys))
        first, weight = self[order[starts]], np.add.reduceat(self.weight[order], starts)
        return Entries(first.row, first.column, first.monomial, weight)[weight != 0]


class Catalogue:
    """Monomials, numbered through the rows of one table for each shape that they have."""

    def __init__(self, shapes: list[tuple[Table, Expr]]):
        self.shapes = shapes
        self.starts = offsets_of(np.array([table.rows for table, _ in shapes], int))

    def values(self, state: Array) -> Array:
        parts = (full(table.evaluate(shape, state), table.rows) for table, shape in self.shapes)
        return np.concatenate([np.zeros(0), *parts])

    def varies(self, monomials: Array) -> Array:
        return np.array([shape != 1 for _, shape in self.shapes], bool)[self._shape_of(monomials)]

    def _shape_of(self, monomials: Array) -> Array:
        return np.searchsorted(self.starts, monomials, side="right") - 1

    def tables(
        self, columns: Sequence[Array], count: int
    ) -> Iterator[tuple[Array, Table, list[Expr]]]:
        """Rows that hold several monomials each, by their shapes: rows, table and expressions."""
        shapes = [self._shape_of(column) for column in columns]
        for rows in classes(distinct(shapes, count)[1]):
            table, expressions = Table(len(rows)), []
            for column, numbers in zip(columns, shapes, strict=True):
                source, shape = self.shapes[numbers[rows[0]]]
                within = column[rows] - self.starts[numbers[rows[0]]]
                expressions.append(carry(table, source, within, shape))
            yield rows, table, expressions


@dataclass(frozen=True)
class _Batch:
    table: Table
    leaves: list[Leaf]
    row: Array
    column: Array
    weight: Array


class Expansion:
    """Expands expressions in the drawn cells of one `group` each.

    A computed cell has the highest group of those that it is made from, and -1 is no group.
    `values` is NaN but for the cells that no unknown changes.
    """

    def __init__(self, graph: Graph, group: Array, values: Array):
        self.graph, self.group, self.values = graph, group, values
        self._nonlinear = [np.zeros(0, int)]
        self._batches: dict[tuple[Expr, tuple[int, ...]], list[_Batch]] = {}

    @property
    def nonlinear(self) -> Array:
        """The rows whose expressions are not linear."""
        return np.concatenate(self._nonlinear)

    def add(self, table: Table, expression: Expr, row: Array, group: Array) -> None:
        kinds = {
            leaf: self._kinds(table, leaf, group) for leaf in sorted(reads(expression), key=str)
        }
        for part in classes(distinct(kinds.values(), table.rows)[1]):
            own = table.take(part, expression)
            kind = {leaf: each[part[0]] for leaf, each in kinds.items()}
            numbers = {
                leaf: own.known(leaf.label, self.values[own.columns[leaf]])
                for leaf in kind
                if kind[leaf] == _KNOWN
            }
            inner = {leaf for leaf in kind if kind[leaf] >= _VARIABLE}
            slopes = _slopes(rewrite(expression, numbers.get), inner)
            if slopes is None:
                self._nonlinear.append(row[part])
            for leaf, slope in (slopes or {}).items():
                cells = full(NO_CELL if leaf is None else own.columns[leaf], own.rows)
                if leaf is not None and kind[leaf] == _COMPUTED:
                    self._look_into(own, slope, cells, row[part], group[part])
                else:
                    self._record(own, slope, row[part], cells)

    def _kinds(self, table: Table, leaf: Read, group: Array) -> Array:
        column = full(table.columns[leaf], table.rows)
        if leaf in table.options:
            inner = self.group[table.options[leaf]].max(axis=1)[column] == group
            return np.where(inner, _VARIABLE, _OUTER)
        inside = np.where(self.graph.drawn[column], _VARIABLE, _COMPUTED)
        outside = np.where(np.isnan(self.values[column]), _OUTER, _KNOWN)
        return np.where(self.group[column] == group, inside, outside)

    def _look_into(self, table: Table, slope: Expr, cells: Array, row: Array, group: Array) -> None:
        """Expand slope × cell, where the cells are computed."""
        wanted = self.graph.mask(cells)
        for definition in self.graph.computed:
            if not wanted[definition.outputs].any():
                continue
            unit = np.full(self.graph.size, -1)
            unit[definition.outputs] = np.arange(len(definition))[:, None]
            rows = np.flatnonzero(unit[cells] >= 0)
            units = unit[cells[rows]]
            if isinstance(definition, Formula):
                inner = Table(len(rows))
                value = carry(inner, definition.table, units, definition.value)
            elif isinstance(definition, Reduction) and definition.operation == "+":
                parent, within = repeat(np.diff(definition.offsets)[units])
                rows, inner = rows[parent], Table(len(parent))
                terms = definition.inputs[definition.offsets[units][parent] + within]
                value = inner.add(Read, "term", terms)
            else:
                self._nonlinear.append(row[rows])
                continue
            self.add(inner, carry(inner, table, rows, slope) * value, row[rows], group[rows])

    def _record(self, table: Table, slope: Expr, row: Array, column: Array) -> None:
        for product in _products(slope):
            parts = sympy.Mul.make_args(product)
            number = sympy.Mul(*(part for part in parts if not reads(part)))
            weight = full(table.evaluate(number), table.rows)
            if len(rows := np.flatnonzero(weight != 0)):
                monomial = sympy.Mul(*filter(reads, parts))
                own = table.take(rows, monomial)
                labels = {n: self._label(own, n) for n in nodes(monomial) if isinstance(n, Leaf)}
                order = sorted(labels, key=labels.__getitem__)
                names = {
                    leaf: type(leaf)(f"{labels[leaf]}#{place}", real=True)
                    for place, leaf in enumerate(order)
                }
                options = tuple(id(own.options.get(leaf)) for leaf in order)
                batches = self._batches.setdefault((rewrite(monomial, names.get), options), [])
                batches.append(_Batch(own, order, row[rows], column[rows], weight[rows]))

    def _label(self, table: Table, leaf: Leaf) -> str:
        """The variable that a leaf reads, which is the same however the user indexed it."""
        cell = table.options.get(leaf, table.columns[leaf]).flat[0]
        variable = self.graph.variable_at(int(cell)) if isinstance(leaf, Read) else None
        return variable.name if variable else leaf.label

    def finished(self) -> tuple[Entries, Catalogue]:
        shapes: list[tuple[Table, Expr]] = []
        monomials, start = [np.zeros(0, int)], 0
        for (shape, _), batches in self._batches.items():
            names = sorted(leaves(shape), key=lambda leaf: int(leaf.name.rpartition("#")[2]))
            columns = [
                np.concatenate([full(b.table.columns[b.leaves[k]], len(b.row)) for b in batches])
                for k in range(len(names))
            ]
            first, number = distinct(columns, sum(len(batch.row) for batch in batches))
            table, sample = Table(len(first)), batches[0]
            copies = {
                name: copy_leaf(table, name, at(column, first), sample.table.options.get(leaf))
                for name, leaf, column in zip(names, sample.leaves, columns, strict=True)
            }
            shapes.append((table, self.graph.ranges.sharpen(table, rewrite(shape, copies.get))))
            monomials.append(start + number)
            start += len(first)

        def joined(part: Callable[[_Batch], Array]) -> Array:
            every = itertools.chain.from_iterable(self._batches.values())
            return np.concatenate([np.zeros(0, int), *map(part, every)])

        row, column = joined(lambda batch: batch.row), joined(lambda batch: batch.column)
        entries = Entries(row, column, np.concatenate(monomials), joined(lambda b: b.weight))
        return entries, Catalogue(shapes)


def _slopes(expression: Expr, inner: set[Read]) -> dict[Read | None, Expr] | None:
    """The coefficient of each inner leaf and, under None, of 1. None if they are not all outer."""
    if not reads(expression) & inner:
        return {None: expression}
    if isinstance(expression, Read):
        return {expression: sympy.S.One}
    parts = expression.args
    varying = [part for part in parts if reads(part) & inner]
    if isinstance(expression, sympy.Mul | Weighted) and len(varying) == 1:
        scale = sympy.Mul(*(part for part in parts if part is not varying[0]))
        slopes = _slopes(varying[0], inner)
        return slopes and {leaf: scale * slope for leaf, slope in slopes.items()}
    choice = isinstance(expression, IfElse) and parts[0] not in varying
    if not (choice or expression.is_Add):
        return None
    found = [slopes for part in parts[choice:] if (slopes := _slopes(part, inner))]
    if len(found) < len(parts) - choice:
        return None
    keys = dict.fromkeys(itertools.chain.from_iterable(found))
    if choice:
        return {k: IfElse(parts[0], *(s.get(k, sympy.S.Zero) for s in found)) for k in keys}
    return {key: sympy.Add(*(s[key] for s in found if key in s)) for key in keys}


def _products(expression: Expr) -> list[Expr]:
    """The terms of an expression, with products of sums of unknowns multiplied out."""
    if not reads(expression) or not (expression.is_Add or expression.is_Mul):
        return [expression]
    parts = [_products(part) for part in expression.args]
    if expression.is_Add:
        return [term for part in parts for term in part]
    if np.prod([float(len(part)) for part in parts]) > _MOST_PRODUCTS:
        return [expression]
    return [sympy.Mul(*choice) for choice in itertools.product(*parts)]
