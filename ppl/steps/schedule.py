"""Rows of a table, in batches that are chosen at run time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from scipy.sparse import csr_array, vstack

from ppl import jit
from ppl.graph.rows import Array, offsets_of
from ppl.steps.machine import Extent, Machine

_COLOURS = 62


class Batches:
    """Consecutive runs of rows, given the batch of each row in ascending order."""

    def __init__(self, batch: Array, count: int, index: Array | None = None):
        self.count, self.rows, self.index = count, len(batch), index
        self.starts = offsets_of(np.bincount(batch, minlength=count))
        self.typical = self.rows / max(1, int(np.count_nonzero(np.diff(self.starts))))

    def extent(self, machine: Machine, batch: jit.Value) -> Extent:
        index = None if self.index is None else machine.program.constant(self.index)
        if self.count == 1 and index is None:
            return machine.whole(self.rows)
        starts = machine.program.constant(self.starts)
        return Extent(starts[batch], starts[batch + 1], self.typical, index)

    @contextmanager
    def each(self, machine: Machine) -> Iterator[jit.Value]:
        if self.count == 1:
            yield jit.integer(0)
            return
        with jit.loop(machine.count(self.count)) as batch:
            yield batch


def colour(incidences: list[csr_array], units: int) -> Array:
    """A batch for each unit, such that no row of any (row × unit) matrix has two from one batch.

    Greedy, in the units' order. Those that find no colour get a batch each.
    """
    shared = [each[np.diff(each.indptr) > 1] for each in incidences]
    shared = [each for each in shared if each.nnz]
    if not shared:
        return np.zeros(units, np.int64)
    if any(np.diff(each.indptr).max() == units for each in shared):
        return np.arange(units)
    by_unit = vstack(shared).T.tocsr()
    colours, taken = np.zeros(units, np.int32), np.zeros((by_unit.shape[1], 2), np.int32)
    program, function = _greedy()
    pattern = (by_unit.indptr.astype(np.int32), by_unit.indices.astype(np.int32))
    program.memory(np.random.default_rng(0)).call(function, units, *pattern, taken, colours)
    crowded = colours == _COLOURS
    return np.unique(colours + np.cumsum(crowded) * crowded, return_inverse=True)[1]


@cache
def _greedy() -> tuple[jit.Program, jit.Function]:
    half = _COLOURS // 2  # A row's colours are bits of two 32-bit words.

    def body(
        units: jit.Value, starts: jit.Array, rows: jit.Array, taken: jit.Array, colours: jit.Array
    ) -> None:
        with jit.loop(units) as unit:
            used, first = jit.Variable(0), jit.Variable(_COLOURS)
            with jit.loop(starts[unit], starts[unit + 1]) as k:
                used.value |= taken[2 * rows[k]] | (taken[2 * rows[k] + 1] << half)
            with jit.loop(_COLOURS) as candidate:
                free = ((used.value >> candidate) & 1) == 0
                first.value = jit.select(free, candidate, _COLOURS)
                jit.break_if(free)
            colours[unit] = first.value
            with jit.when(first.value < _COLOURS), jit.loop(starts[unit], starts[unit + 1]) as k:
                word = 2 * rows[k] + first.value // half
                taken[word] = taken[word] | (jit.integer(1) << (first.value % half))

    program = jit.Program()
    return program, program.function(body, jit.INT, *[jit.INTS] * 4)
