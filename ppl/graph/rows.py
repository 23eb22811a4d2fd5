"""Arithmetic on columns that hold one entry for each row, or one entry (0-d) for all rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[Array, ...]  # the length of each axis, which may differ from row to row
Position = tuple[Array, ...]  # an element of an array, from 0, for each row

ZERO = np.asarray(0)
ONE = np.asarray(1)

_UFUNCS = {"+": np.add, "*": np.multiply, "min": np.minimum, "max": np.maximum}


def at(column: Array, rows: Any) -> Array:
    return np.asarray(column[rows]) if column.ndim else column


def each_at(columns: Iterable[Array], rows: Any) -> tuple[Array, ...]:
    return tuple(at(column, rows) for column in columns)


def full(column: Any, rows: int) -> Array:
    return np.broadcast_to(column, (rows,))


def compact(column: Any) -> Array:
    """The column as 0-d if all its entries are equal."""
    column = np.asarray(column)
    if column.ndim and column.size and column[0] == column[-1] and (column == column[0]).all():
        return np.asarray(column[0])
    return column


def size_of(shape: Shape) -> Array:
    size = ONE
    for extent in shape:
        size = size * extent
    return np.asarray(size)


def unravel(flat: Array, shape: Shape) -> Position:
    """Row-major."""
    position = []
    for extent in shape[:0:-1]:
        flat, last = np.divmod(flat, np.maximum(extent, 1))
        position.append(np.asarray(last))
    return (np.asarray(flat), *position[::-1]) if shape else ()


def offsets_of(counts: Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def repeat(counts: Array) -> tuple[Array, Array]:
    """Give row r `counts[r]` new rows: the row that each came from, and its number within it."""
    parent = np.repeat(np.arange(len(counts)), counts)
    return parent, np.arange(len(parent)) - offsets_of(counts)[parent]


def combine(operation: str, values: Array, offsets: Array) -> Array:
    """Reduce consecutive runs of numbers, none of them empty."""
    with np.errstate(all="ignore"):
        return _UFUNCS[operation].reduceat(values, offsets[:-1])


def nearly_whole(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(values - np.round(values)) < 1e-8)


def distinct(keys: Iterable[Array], rows: int) -> tuple[Array, Array]:
    """Group rows with equal keys, in order of appearance: each group's first row, and each row's
    group."""
    group, first = np.zeros(rows, np.int64), np.zeros(min(rows, 1), np.int64)
    for key in map(compact, keys):
        if key.ndim == 0 or len(first) == rows or np.array_equal(key[first][group], key):
            continue
        if (key[1:] > key[:-1]).all():
            return np.arange(rows), np.arange(rows)
        levels, codes = np.unique(key, return_inverse=True)
        refined = group * len(levels) + codes
        _, first, group = np.unique(refined, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[group]


def classes(labels: Array) -> Iterator[Array]:
    """The rows that have each label."""
    order = np.argsort(labels, kind="stable")
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(labels[order].astype(float))) + 1)


def group_means(keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys, and the mean of the values that have each."""
    distinct, group = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(group, values) / np.bincount(group)
