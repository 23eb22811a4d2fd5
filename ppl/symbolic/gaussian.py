"""Finds unknowns that are jointly Gaussian given the rest, and their precision matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sympy import Expr, S

from ppl.graph import Factor, Graph, Pick, Table, leaves, reads
from ppl.graph.rows import Array, distinct, full
from ppl.symbolic.conditionals import by_membership, touching
from ppl.symbolic.linear import Form, Product, coefficients, quadratic

_MOST_ENTRIES = 30_000_000


@dataclass(frozen=True)
class Gaussian:
    """The log density of `cells` is -xᵀQx/2 + bᵀx, where Q and b are linear in some weights.

    The weights are the rows of `weights`' tables in turn, after a first that is always 1. Entry e
    adds `value[e]` times weight `weight[e]` to Q[row[e], column[e]], or to b[column[e]] if its row
    is len(cells). Only the lower triangle is listed.
    """

    cells: Array
    weights: list[tuple[Table, Expr]]
    row: Array
    column: Array
    weight: Array
    value: Array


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
    """None if the matrix would take too many entries to assemble."""
    mask = graph.mask(cells)
    place = np.full(graph.size, -1)
    place[cells] = np.arange(len(cells))
    weights: dict[tuple[Table, Expr], tuple[int, Array, Table]] = {}
    count, listed, parts = 1, 0, []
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
                parts.append(_entries(table, term, place, len(cells), start + group))
    if not parts:
        return None
    row, column, weight, value = map(np.concatenate, zip(*parts, strict=True))
    tables = [(table, expression) for (_, expression), (_, _, table) in weights.items()]
    return Gaussian(cells, tables, row, column, weight, value)


def _entries(
    table: Table, term: Product, place: Array, size: int, weight: Array
) -> tuple[Array, ...]:
    def numbers(form: Form) -> tuple[Array, Array]:
        places = [size if key is S.One else place[table.columns[key]] for key in form]
        return np.stack([full(p, table.rows) for p in places], axis=1), coefficients(
            table, form, form
        )

    (i, a), (j, b) = numbers(term.left), numbers(term.right)
    i, j = i[:, :, None], j[:, None, :]
    row, column = np.maximum(i, j), np.minimum(i, j)
    value = a[:, :, None] * b[:, None, :] * np.where(row == size, 1, np.where(i == j, -2, -1))
    kept = (value != 0) & (column < size)
    return (
        row[kept],
        column[kept],
        np.broadcast_to(weight[:, None, None], kept.shape)[kept],
        value[kept],
    )
