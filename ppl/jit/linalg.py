"""Dense linear algebra on row-major arrays. Each routine is emitted once, for any size."""

import math
from collections.abc import Callable

from ppl.jit.arrays import Array
from ppl.jit.control import Sum, Variable, lanes, leave, loop, otherwise, when
from ppl.jit.functions import routine
from ppl.jit.values import Operand, Value, select, sqrt, stage

_SHORT = 12


def _each(n: Operand, body: Callable[[Value], None]) -> None:
    """Run `body` over range(n), in SIMD only if that is long enough to pay.

    A vector load of elements that were just stored one by one waits until they reach the cache.
    """
    with when(stage(n) < _SHORT), loop(n) as i:
        body(i)
    with otherwise(), lanes(n) as i:
        body(i)


def _dot(a: Array, b: Array, n: Operand) -> Value:
    total = Variable(0.0)
    with when(stage(n) < _SHORT), loop(n) as i:
        total.value += a[i] * b[i]
    with otherwise():
        total.value = _long_dot(a, b, n)
    return total.value


def _long_dot(a: Array, b: Array, n: Operand) -> Value:
    total = Sum()
    with lanes(n) as i:
        total.add(a[i] * b[i])
    return total.value


def _subtract_multiple(target: Array, factor: Value, source: Array, n: Operand) -> None:
    _each(n, lambda i: target.__setitem__(i, target[i] - factor * source[i]))


@routine
def copy(source: Array, target: Array, n: Operand) -> None:
    _each(n, lambda i: target.__setitem__(i, source[i]))


@routine
def fill(array: Array, n: Operand, value: Operand) -> None:
    _each(n, lambda i: array.__setitem__(i, value))


@routine
def dot(a: Array, b: Array, n: Operand) -> Value:
    return _dot(a, b, n)


@routine
def multiply(matrix: Array, x: Array, out: Array, rows: Operand, columns: Operand) -> None:
    """out = matrix x. `out` must not overlap `x`."""
    with loop(rows) as i:
        out[i] = _dot(matrix.at(i * columns), x, columns)


@routine
def cholesky(a: Array, n: Operand) -> Value:
    """Overwrite the lower triangle with L, where a = L Lᵀ; false unless a is positive definite.

    The upper triangle is neither read nor written. Going by columns makes consecutive dot
    products independent, so that the processor overlaps them.
    """
    with loop(n) as j:
        pivot_row = a.at(j * n)
        square = pivot_row[j] - _dot(pivot_row, pivot_row, j)
        with when(~((square > 0) & (square < math.inf))):
            leave(False)
        pivot_row[j] = pivot = sqrt(square)
        scale = 1 / pivot
        with loop(j + 1, n) as i:
            row = a.at(i * n)
            row[j] = (row[j] - _dot(row, pivot_row, j)) * scale
    return stage(True)


@routine
def solve_lower(factor: Array, b: Array, n: Operand) -> None:
    """Overwrite b with the solution of L x = b."""
    with loop(n) as i:
        row = factor.at(i * n)
        b[i] = (b[i] - _dot(row, b, i)) / row[i]


@routine
def solve_upper(factor: Array, b: Array, n: Operand) -> None:
    """Overwrite b with the solution of Lᵀ x = b."""
    with loop(n, reverse=True) as i:
        row = factor.at(i * n)
        b[i] = solved = b[i] / row[i]
        _subtract_multiple(b, solved, row, i)


@routine
def _swap(a: Array, b: Array, n: Operand) -> None:
    with loop(n) as i:
        a[i], b[i] = b[i], a[i]


def _pivot_row(a: Array, column: Value, n: Operand) -> Value:
    best = Variable(column)
    with loop(column + 1, n) as i:
        larger = abs(a[i * n + column]) > abs(a[best.value * n + column])
        best.value = select(larger, i, best.value)
    return best.value


@routine
def solve(a: Array, b: Array, n: Operand, m: Operand) -> Value:
    """Overwrite the n × m matrix b with a⁻¹ b, destroying a; false if a is singular.

    This is Gaussian elimination with partial pivoting.
    """
    with loop(n) as k:
        best = _pivot_row(a, k, n)
        _swap(a.at(k * n + k), a.at(best * n + k), n - k)
        _swap(b.at(k * m), b.at(best * m), m)
        pivot = a[k * n + k]
        with when(~((abs(pivot) > 0) & (abs(pivot) < math.inf))):
            leave(False)
        with loop(k + 1, n) as i:
            factor = a[i * n + k] / pivot
            _subtract_multiple(a.at(i * n + k), factor, a.at(k * n + k), n - k)
            _subtract_multiple(b.at(i * m), factor, b.at(k * m), m)
    with loop(n, reverse=True) as k:
        with loop(m) as j:
            b[k * m + j] /= a[k * n + k]
        with loop(k) as i:
            _subtract_multiple(b.at(i * m), a[i * n + k], b.at(k * m), m)
    return stage(True)
