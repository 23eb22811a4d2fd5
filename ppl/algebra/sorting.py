"""Staged sorting. Ties go by position, and a NaN anywhere makes every result NaN."""

from __future__ import annotations

import math

from ppl import jit
from ppl.jit import Array, Operand, Value

_LONGEST_COUNTED = 16


def _arrange(values: Array, work: Array, n: int) -> Value:
    """Put the positions of the ascending values, from 0, in `work`. NaN if they have no order."""
    invalid = jit.Variable(False)
    with jit.loop(n) as i:
        invalid.value |= jit.isnan(values[i])
        work[i] = i
    with jit.when(~invalid.value):
        (_count_smaller if n <= _LONGEST_COUNTED else _merge_sort)(values, work, n)
    return jit.select(invalid.value, math.nan, 0.0)


def _count_smaller(values: Array, positions: Array, n: int) -> None:
    with jit.loop(n) as i:
        smaller = jit.Variable(0)
        with jit.loop(n) as j:
            smaller.value += jit.select(j < i, values[j] <= values[i], values[j] < values[i])
        positions[smaller.value] = i


@jit.routine
def _merge_sort(values: Array, positions: Array, n: Operand) -> None:
    """Merge runs of doubling length, using the n places after `positions`."""
    merged = positions.at(n)
    with jit.loop(32) as level:
        run = 1 << level
        jit.break_if(run >= n)
        with jit.loop((n + 2 * run - 1) // (2 * run)) as pair:
            start = 2 * run * pair
            middle, stop = jit.minimum(start + run, n), jit.minimum(start + 2 * run, n)
            left, right = jit.Variable(start), jit.Variable(middle)
            with jit.loop(start, stop) as k:
                a, b = (positions[jit.minimum(side.value, stop - 1)] for side in (left, right))
                in_order = values[jit.integer(a)] <= values[jit.integer(b)]
                from_left = (left.value < middle) & ((right.value >= stop) | in_order)
                merged[k] = jit.select(from_left, a, b)
                left.value += from_left
                right.value += ~from_left
        jit.copy(merged, positions, n)


def sort(argument: Array, result: Array, work: Array, n: int) -> None:
    taint = _arrange(argument, work, n)
    with jit.loop(n) as k:
        result[k] = argument[jit.integer(work[k])] + taint


def order(argument: Array, result: Array, work: Array, n: int) -> None:
    taint = _arrange(argument, work, n)
    with jit.loop(n) as k:
        result[k] = work[k] + 1 + taint


def rank(argument: Array, result: Array, work: Array, n: int) -> None:
    taint = _arrange(argument, work, n)
    with jit.loop(n) as k:
        result[jit.integer(work[k])] = k + 1 + taint


def pull_back_sort(
    argument: Array, result: Array, seed: Array, adjoint: Array, work: Array, n: int
) -> None:
    _arrange(argument, work, n)
    with jit.loop(n) as k:
        adjoint[jit.integer(work[k])] += seed[k]
