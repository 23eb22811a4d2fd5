"""Directions in which unknowns can move without changing some linear totals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from ppl.graph.rows import Array, classes

MOST_CELLS = 3000  # in sums that overlap, or that weigh whole numbers unequally
_ALL_PAIRS = 8  # cells
_MOST_LONG, _MOST_DIRECTIONS = 200, 2500
_ROUNDING = 1e-9


def components(rows: csr_array) -> Array:
    """A label for each row, which rows share if a chain of common columns joins them."""
    count = rows.shape[0]
    starts = np.pad(rows.indptr, (0, rows.shape[1]), "edge")
    links = csr_array((np.ones(rows.nnz), rows.indices + count, starts), (len(starts) - 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][:count])


def stacked(parts: list[csr_array], width: int) -> csr_array:
    return csr_array(vstack([csr_array((0, width)), *parts], format="csr"))


def pair_places(length: int) -> Array:
    """All pairs of places in a short row. In a long one, two random tours, which join them all."""
    if length <= _ALL_PAIRS:
        return np.transpose(np.triu_indices(length, 1))
    random = np.random.default_rng(length)
    tours = np.array([random.permutation(length) for _ in range(2)])
    return np.stack([tours.ravel(), np.roll(tours, 1, axis=1).ravel()], axis=1)


def exchanges(rows: csr_array) -> csr_array:
    """Changes to pairs of cells in a row that cancel in it."""
    found, lengths = [], np.diff(rows.indptr)
    for alike in classes(lengths):
        places = (rows.indptr[alike, None, None] + pair_places(lengths[alike[0]])).reshape(-1, 2)
        slopes = rows.data[places][:, ::-1] * [1.0, -1.0]
        slopes /= np.abs(slopes).max(axis=1, keepdims=True)
        entries = slopes.ravel(), rows.indices[places].ravel(), 2 * np.arange(len(places) + 1)
        found.append(csr_array(entries, (len(places), rows.shape[1])))
    return stacked(found, rows.shape[1])


def directions(rows: csr_array, whole: Array) -> csr_array:
    """Directions that leave every row's total alone, and keep whole cells whole.

    Pairs are enough for a lone sum of reals, or of whole numbers with equal weights.
    """
    labels, starts, sizes = components(rows), rows.indptr[:-1], np.abs(rows.data)
    counted = np.add.reduceat(whole[rows.indices].astype(int), starts)
    equal = np.minimum.reduceat(sizes, starts) == np.maximum.reduceat(sizes, starts)
    plain = (counted == 0) | ((counted == np.diff(rows.indptr)) & equal)
    plain &= np.bincount(labels)[labels] == 1
    found, others = [exchanges(rows[plain])], np.flatnonzero(~plain)
    for members in classes(labels[others]):
        system = rows[others[members]]
        cells = np.unique(system.indices)
        if len(cells) > MOST_CELLS:
            raise TooLarge(int(cells[0]))
        local = _solved(system[:, cells].toarray().astype(float).tobytes(), whole[cells].tobytes())
        entries = local.data, cells[local.indices], local.indptr
        found.append(csr_array(entries, (local.shape[0], rows.shape[1])))
    return stacked(found, rows.shape[1])


class TooLarge(Exception):
    """The system that this cell is in has too many others."""


@lru_cache(maxsize=16)
def _solved(system: bytes, flags: bytes) -> csr_array:
    whole = np.frombuffer(flags, bool)
    basis, stepped = _kernel(np.frombuffer(system).reshape(-1, len(whole)), whole)
    reals = basis[~stepped]
    both = [_completed(basis[stepped], _MOST_DIRECTIONS), _completed(reals, 3 * len(reals))]
    return csr_array(np.concatenate(both))


def _kernel(system: Array, whole: Array) -> tuple[Array, Array]:
    """A basis of the solutions of system·x = 0, and which vectors take whole multiples only.

    This is Gaussian elimination where a real cell can be the pivot, and else Euclid's algorithm.
    """
    count = len(system)
    scaled = system / np.abs(system).max(axis=1, keepdims=True) if not whole.any() else system
    vectors, left = np.hstack([scaled.T, np.eye(len(whole))]), np.ones(len(whole), bool)
    for column in vectors.T[:count]:
        while len(active := np.flatnonzero(left & (np.abs(column) > _ROUNDING))):
            sizes = np.abs(column[active])
            pivot = active[np.argmin(np.where(whole[active], sizes, -sizes))]
            others = active[active != pivot]
            ratios = column[others] / column[pivot]
            vectors[others] -= np.outer(
                np.round(ratios) if whole[pivot] else ratios, vectors[pivot]
            )
            left[pivot] = whole[pivot] and len(others) > 0
    return vectors[left, count:], whole[left]


def _completed(basis: Array, most: int) -> Array:
    """The basis, with the shortest vectors that are no sum of others without cancellation.

    If this runs to its end, they include the Graver basis, which joins any two solutions within any
    bounds on the cells (Pottier 1996). Past a certain number, only the very shortest are added.
    """
    if len(basis) < 2 or (basis != np.round(basis)).any():
        return basis
    found, seen = np.zeros((max(most, len(basis)), basis.shape[1])), set[float]()
    found[: len(basis)], count, before = basis, len(basis), 0
    key = np.random.default_rng(0).integers(1, 2**40, basis.shape[1]).astype(float)
    while before < count < most:
        before, shortest = count, (found[:count] ** 2).sum(axis=1).min()
        for vector in _combinations(found[:count], key, seen):
            if count == most or (count >= len(basis) + _MOST_LONG and vector @ vector > shortest):
                break
            if (rest := _remainder(vector, found[:count])).any():
                found[count], count = rest, count + 1
    return found[:count]


def _combinations(vectors: Array, key: Array, seen: set[float]) -> Iterator[Array]:
    """New sums and differences of pairs in which something cancels, the shortest first."""
    products, overlaps = vectors @ vectors.T, np.abs(vectors) @ np.abs(vectors).T
    signs, first, second = np.nonzero(np.triu([overlaps > products, overlaps > -products], 1))
    signs, codes = 1 - 2 * signs, vectors @ key
    lengths = (
        products[first, first] + products[second, second] + 2 * signs * products[first, second]
    )
    names, places = np.unique(np.abs(codes[first] + signs * codes[second]), return_index=True)
    for k in np.argsort(lengths[places], kind="stable"):
        if names[k] not in seen:
            seen.add(names[k])
            yield vectors[first[places[k]]] + signs[places[k]] * vectors[second[places[k]]]


def _remainder(vector: Array, others: Array) -> Array:
    """What is left once all is taken away that fits inside the vector, sign for sign."""
    near = others[~others[:, vector == 0].any(axis=1)]
    near = np.concatenate([near, -near])
    while (fits := ((near * vector >= 0) & (np.abs(near) <= np.abs(vector))).all(axis=1)).any():
        part = near[np.argmax(fits)]
        vector = vector - part * (vector[part != 0] // part[part != 0]).min()
    return vector
