"""Finds unknowns that are jointly Gaussian given the rest, and their precision matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sympy import Expr, S

from ppl.graph import Factor, Graph, Pick, Table, leaves, reads
from ppl.graph.rows import Array, distinct, full
from ppl.symbolic.conditionals import by_membership, touching
from ppl.symbolic.linear import Form, coefficients, quadratic

_MOST_ENTRIES = 30_000_000
_MOST_ROTATED = 40
_ILL, _SINGULAR = 3e-2, 1e-12  # shares of a column that lies outside the span of those before it


class Forms(NamedTuple):
    """Row r is Σ values[r, k]·x[places[r, k]], where the place past the last has the constant 1."""

    places: Array
    values: Array


class Rotation(NamedTuple):
    """The unknowns at `places` are `matrix` times the coordinates there.

    Q squares the condition number of a design, which a covariate such as a time stamp cannot bear.
    """

    places: Array
    matrix: Array

    @staticmethod
    def of(products: list[tuple[Forms, Forms]], size: int) -> Rotation:
        """Makes the columns that many rows share orthogonal, if they are nearly dependent."""
        uses = np.bincount(
            np.concatenate([right.places.ravel() for _, right in products]), minlength=size
        )
        places = np.sort(np.argsort(-uses[:size], kind="stable")[:_MOST_ROTATED])
        places = places if size <= _MOST_ROTATED else places[uses[places] > 4 * np.median(uses)]
        plain = Rotation(places, np.eye(len(places)))
        triangles = [np.zeros((len(places),) * 2)]
        for left, right in products:
            if np.array_equal(left.places, right.places) and np.isin(right.places, places).any():
                scaled = Forms(
                    right.places,
                    np.sign(right.values) * np.sqrt(np.abs(left.values * right.values)),
                )
                triangles.append(np.asarray(np.linalg.qr(plain.columns(scaled), mode="r")))
        triangle = np.linalg.qr(np.concatenate(triangles), mode="r")
        pivots, lengths = np.abs(np.diag(triangle)), np.linalg.norm(triangle, axis=0)
        if (pivots >= _ILL * lengths).all() or not (pivots > _SINGULAR * lengths).all():
            return Rotation(places[:0], np.eye(0))
        return Rotation(places, np.linalg.inv(triangle))

    def columns(self, forms: Forms) -> Array:
        matches = (
            np.where(forms.places == place, forms.values, 0).sum(axis=1) for place in self.places
        )
        return np.stack(list(matches), axis=1) @ self.matrix

    def applied(self, forms: Forms) -> Forms:
        rotated = np.isin(forms.places, self.places)
        if not rotated.any():
            return forms
        places = np.broadcast_to(self.places, (len(rotated), len(self.places)))
        values = np.where(rotated, 0, forms.values)
        return Forms(np.hstack([forms.places, places]), np.hstack([values, self.columns(forms)]))


@dataclass(frozen=True)
class Gaussian:
    """The log density of `cells` is -xᵀQx/2 + bᵀx, where Q and b are linear in some weights.

    The weights are the rows of `weights`' tables in turn, after a first that is always 1. Entry e
    adds `value[e]` times weight `weight[e]` to Q[row[e], column[e]], or to b[column[e]] if its row
    is len(cells). Only the lower triangle is listed. All this is in the coordinates of `rotation`.
    """

    cells: Array
    weights: list[tuple[Table, Expr]]
    row: Array
    column: Array
    weight: Array
    value: Array
    rotation: Rotation


def _is_quadratic(factor: Factor, mask: Array) -> bool:
    found = touching(factor, mask)
    if any(isinstance(read, Pick) for read in found):
        return False
    checked = any(not reads(check.holds).isdisjoint(found) for check in factor.checks)
    return not checked and quadratic(factor.density, set(found)) is not None


def jointly_gaussian(graph: Graph, groups: Iterable[Array]) -> Array:
    """The cells of as many of the groups as are Gaussian together, preferring large groups."""

    def fits(cells: Array, mask: Array) -> bool:
        return all(_is_quadratic(f, mask) for f in graph.factors_reading(graph.mask(cells)))

    ranges = graph.ranges
    eligible = [
        cells
        for cells in groups
        if ranges.open[cells].all()
        and np.isinf([ranges.low[cells], ranges.high[cells]]).all()
        and graph.moved_by(cells).sum() == len(cells)
        and graph.factors_reading(graph.mask(cells))
    ]
    every = np.concatenate([np.zeros(0, int), *eligible])
    if fits(every, graph.mask(every)):
        return every
    block = np.zeros(graph.size, bool)
    for cells in sorted(eligible, key=len, reverse=True):
        if fits(cells, block | graph.mask(cells)):
            block[cells] = True
    return np.flatnonzero(block)


def gaussian_of(graph: Graph, cells: Array) -> Gaussian | None:
    """None if the matrix would take too many entries to assemble, or any that are not finite."""
    mask = graph.mask(cells)
    place = np.full(graph.size + 1, len(cells))
    place[cells] = np.arange(len(cells))
    weights: dict[tuple[Table, Expr], tuple[int, Array, Table]] = {}
    count, listed, products, numbers = 1, 0, [], []
    for whole in graph.factors_reading(mask):
        for factor, variables in by_membership(whole, mask):
            table = factor.table
            for term in quadratic(factor.density, set(variables)) or ():
                if term.weight != 1 and (table, term.weight) not in weights:
                    used = (table.columns[leaf] for leaf in sorted(leaves(term.weight), key=str))
                    first, group = distinct(used, table.rows)
                    weights[table, term.weight] = count, group, table.take(first, term.weight)
                    count += len(first)
                start, group, _ = weights.get(
                    (table, term.weight), (0, np.zeros(table.rows, int), table)
                )
                listed += table.rows * len(term.left) * len(term.right)
                if listed > _MOST_ENTRIES:
                    return None
                products.append((_forms(table, term.left, place), _forms(table, term.right, place)))
                numbers.append(start + group)
    # The data may make nonsense of a branch that is never chosen.
    if not products or not all(np.isfinite(f.values).all() for pair in products for f in pair):
        return None
    rotation = Rotation.of(products, len(cells))
    parts = (
        _entries(rotation.applied(left), rotation.applied(right), len(cells), number)
        for (left, right), number in zip(products, numbers, strict=True)
    )
    row, column, weight, value = map(np.concatenate, zip(*parts, strict=True))
    tables = [(table, expression) for (_, expression), (_, _, table) in weights.items()]
    return Gaussian(cells, tables, row, column, weight, value, rotation)


def _forms(table: Table, form: Form, place: Array) -> Forms:
    places = [place[-1 if key is S.One else table.columns[key]] for key in form]
    stacked = np.stack([full(each, table.rows) for each in places], axis=1)
    return Forms(stacked, coefficients(table, form, form))


def _entries(left: Forms, right: Forms, size: int, weight: Array) -> tuple[Array, ...]:
    i, j = left.places[:, :, None], right.places[:, None, :]
    row, column = np.maximum(i, j), np.minimum(i, j)
    value = left.values[:, :, None] * right.values[:, None, :]
    value *= np.where(row == size, 1, np.where(i == j, -2, -1))
    kept = (value != 0) & (column < size)
    weight = np.broadcast_to(weight[:, None, None], kept.shape)
    return row[kept], column[kept], weight[kept], value[kept]
