"""Staged functions of one square, row-major matrix. None of them changes it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from ppl import jit
from ppl.algebra import sorting
from ppl.jit import Array, Operand, Value

_LARGEST_UNROLLED = 3
_ASYMMETRY = 1e-7
_ROW_SUM_ERROR = 1e-6
# A determinant is trusted if cancellation has left this share of its terms.
_SURVIVING_SHARE = 1e-3
_SAFE_RANGE = 1e100
_JACOBI_SWEEPS = 60


def mirrors(entry: Any, mirror: Any, first: Any, second: Any, sqrt: Callable[[Any], Any]) -> Any:
    """Whether two entries are finite and equal to rounding, given their diagonal entries."""
    scale = abs(entry) + sqrt(abs(first)) * sqrt(abs(second))
    return (abs(entry - mirror) <= _ASYMMETRY * scale) & (scale < math.inf)


def _is_symmetric(a: Array, n: int) -> Value:
    symmetric = jit.Variable(True)
    with jit.loop(n) as i:
        symmetric.value &= jit.isfinite(a[i * n + i])
        with jit.loop(i) as j, jit.when(a[i * n + j] != a[j * n + i]):
            entries = a[i * n + j], a[j * n + i], a[i * n + i], a[j * n + j]
            symmetric.value &= mirrors(*entries, jit.sqrt)
    return symmetric.value


def _all_finite(a: Array, size: Operand) -> Value:
    finite = jit.Variable(True)
    with jit.loop(size) as i:
        finite.value &= jit.isfinite(a[i])
    return finite.value


def _is_moderate(x: Value) -> Value:
    return (x > 1 / _SAFE_RANGE) & (x < _SAFE_RANGE)


def inverse(argument: Array, result: Array, work: Array, n: int) -> None:
    done = _invert_by_cofactors(argument, result, n) if 0 < n <= _LARGEST_UNROLLED else False
    with jit.when(done ^ True):
        _invert_by_elimination(argument, result, work, n)


def _invert_by_cofactors(a: Array, result: Array, n: int) -> Value:
    """Cramer's rule; false where cancellation or the range of floats makes it inaccurate."""

    def minor(rows: list[int], columns: list[int]) -> tuple[Any, Any]:
        """A determinant, and the sum of its terms' sizes."""
        if len(rows) < 2:
            entry = entries[rows[0]][columns[0]] if rows else 1.0
            return entry, abs(entry)
        terms, sizes = [], []
        for place, column in enumerate(columns):
            value, size = minor(rows[1:], columns[:place] + columns[place + 1 :])
            entry = entries[rows[0]][column]
            terms.append((-entry if place % 2 else entry) * value)
            sizes.append(abs(entry) * size)
        return functools.reduce(operator.add, terms), functools.reduce(operator.add, sizes)

    places = list(range(n))
    entries = [[a[i * n + j] for j in places] for i in places]
    determinant, size = minor(places, places)
    scale = 1 / determinant
    for i in places:
        for j in places:
            cofactor, _ = minor(places[:j] + places[j + 1 :], places[:i] + places[i + 1 :])
            result[i * n + j] = cofactor * (-scale if (i + j) % 2 else scale)
    trusted = _is_moderate(size) & (abs(determinant) > _SURVIVING_SHARE * size)
    return trusted & _all_finite(result, n * n)


@jit.routine
def _invert_by_elimination(argument: Array, result: Array, work: Array, n: Operand) -> None:
    jit.copy(argument, work, n * n)
    jit.fill(result, n * n, 0.0)
    with jit.loop(n) as i:
        result[i * n + i] = 1.0
    solved = jit.linalg.solve(work, result, n, n)
    with jit.when(~(solved & _all_finite(result, n * n))):
        jit.fill(result, n * n, math.nan)


def pull_back_inverse(
    argument: Array, result: Array, seed: Array, adjoint: Array, work: Array, n: int
) -> None:
    """With R the inverse and G the seed, add -Rᵀ G Rᵀ."""
    with jit.loop(n) as k:
        jit.linalg.multiply(result, seed.at(k * n), work, n, n)
        with jit.loop(n) as i, jit.loop(n) as j:
            adjoint[i * n + j] -= result[k * n + i] * work[j]


def logdet(argument: Array, result: Array, work: Array, n: int) -> None:
    symmetric = _is_symmetric(argument, n)
    done = _logdet_by_pivots(argument, result, n) if 0 < n <= _LARGEST_UNROLLED else False
    with jit.when(done ^ True):
        result[0] = _logdet_by_cholesky(argument, work, n)
    result[0] = jit.select(symmetric, result[0], math.nan)


def _logdet_by_pivots(a: Array, result: Array, n: int) -> Value:
    """One logarithm of the pivots' product; false unless they are all positive and moderate."""
    lower = {(i, j): a[i * n + j] for i in range(n) for j in range(i + 1)}
    for k in range(n):
        for i, j in lower:
            if j > k:
                lower[i, j] -= lower[i, k] / lower[k, k] * lower[j, k]
    pivots = [lower[k, k] for k in range(n)]
    result[0] = jit.log(functools.reduce(operator.mul, pivots))
    return functools.reduce(operator.and_, map(_is_moderate, pivots))


@jit.routine
def _logdet_by_cholesky(argument: Array, work: Array, n: Operand) -> Value:
    jit.copy(argument, work, n * n)
    definite, total = jit.linalg.cholesky(work, n), jit.Sum()
    with jit.loop(n) as i:
        total.add(jit.log(work[i * n + i]))
    return jit.select(definite, 2 * total.value, math.nan)


def pull_back_logdet(
    argument: Array, result: Array, seed: Array, adjoint: Array, work: Array, n: int
) -> None:
    inverse(argument, work, work.at(n * n), n)
    with jit.loop(n) as i, jit.loop(n) as j:
        adjoint[i * n + j] += seed[0] * work[j * n + i]


def eigenvalues(argument: Array, result: Array, work: Array, n: int) -> None:
    diagonal = work.at(n * n)
    jit.copy(argument, work, n * n)
    with jit.when(_is_symmetric(argument, n)):
        _diagonalise(work, n)
        with jit.loop(n) as i:
            diagonal[i] = work[i * n + i]
        sorting.sort(diagonal, result, diagonal.at(n), n)
    with jit.otherwise():
        jit.fill(result, n, math.nan)


@jit.routine
def _diagonalise(a: Array, n: Operand) -> None:
    """The cyclic Jacobi method (Golub and Van Loan, Matrix Computations, section 8.5)."""
    with jit.loop(_JACOBI_SWEEPS):
        rotated = jit.Variable(False)
        with jit.loop(n) as p, jit.loop(p) as q:
            scale = jit.sqrt(abs(a[p * n + p])) * jit.sqrt(abs(a[q * n + q]))
            with jit.when(abs(a[p * n + q]) > 1e-17 * scale):
                _rotate(a, n, p, q)
                rotated.value = True
        jit.break_if(~rotated.value)


def _rotate(a: Array, n: Operand, p: Value, q: Value) -> None:
    """The rotation in the (p, q) plane that makes that entry zero."""
    first, second, entry = a[p * n + p], a[q * n + q], a[p * n + q]
    cotangent = (second - first) / (2 * entry)
    tangent = jit.copysign(1.0, cotangent) / (abs(cotangent) + jit.sqrt(1 + cotangent * cotangent))
    cosine = 1 / jit.sqrt(1 + tangent * tangent)
    with jit.loop(n) as k:
        along_p, along_q = a[p * n + k], a[q * n + k]
        with jit.when((k != p) & (k != q)):
            a[p * n + k] = a[k * n + p] = cosine * (along_p - tangent * along_q)
            a[q * n + k] = a[k * n + q] = cosine * (along_q + tangent * along_p)
    a[p * n + p], a[q * n + q] = first - tangent * entry, second + tangent * entry
    a[p * n + q] = a[q * n + p] = 0.0


def stationary(argument: Array, result: Array, work: Array, n: int) -> None:
    """The elimination of Grassmann, Taksar and Heyman (1985), which never subtracts.

    States are censored from the last down. One that cannot be left stands for a closed class, and
    trades places with state 0, which is never censored. A second one means a second class.
    """
    if n == 0:
        return
    valid, root = jit.Variable(True), jit.Variable(0)
    with jit.loop(n) as i:
        with jit.loop(n) as j:
            work[i * n + j] = argument[i * n + j]
            valid.value &= argument[i * n + j] >= 0
        valid.value &= abs(_total(argument.at(i * n), n) - 1) <= _ROW_SUM_ERROR
    with jit.loop(1, n, reverse=True) as k:
        with jit.when((_total(work.at(k * n), k) == 0) & (root.value == 0)):
            _swap_with_first(work, k, n)
            root.value = k
        valid.value &= _censor(work, k, n)
    _uncensor(work, result, n)
    result[0], result[root.value] = result[root.value], result[0]
    with jit.when(~valid.value):
        jit.fill(result, n, math.nan)


def _total(values: Array, count: Operand) -> Value:
    total = jit.Variable(0.0)
    with jit.loop(count) as i:
        total.value += values[i]
    return total.value


def _swap_with_first(chain: Array, k: Value, n: int) -> None:
    with jit.loop(n) as j:
        chain[j], chain[k * n + j] = chain[k * n + j], chain[j]
    with jit.loop(n) as i:
        chain[i * n], chain[i * n + k] = chain[i * n + k], chain[i * n]


def _censor(chain: Array, k: Value, n: int) -> Value:
    """Route the lower states' visits to k onward, keeping its chance of leaving on the diagonal."""
    chain[k * n + k] = leaving = _total(chain.at(k * n), k)
    with jit.loop(k) as j:
        chain[k * n + j] /= leaving
    with jit.loop(k) as i, jit.loop(k) as j:
        chain[i * n + j] += chain[i * n + k] * chain[k * n + j]
    return leaving > 0


def _uncensor(chain: Array, shares: Array, n: int) -> None:
    """Balance each state's flows in and out, normalising as it goes so that nothing overflows."""
    shares[0] = 1.0
    with jit.loop(1, n) as k:
        entering, leaving = jit.Variable(0.0), chain[k * n + k]
        with jit.loop(k) as i:
            entering.value += shares[i] * chain[i * n + k]
        total = entering.value + leaving
        shares[k] = entering.value / total
        with jit.loop(k) as i:
            shares[i] *= leaving / total


def pull_back_stationary(
    argument: Array, result: Array, seed: Array, adjoint: Array, work: Array, n: int
) -> None:
    """dπ = π dP (I - P + 1π)⁻¹ (Schweitzer 1968), for changes that keep the rows' sums."""
    solution = work.at(n * n)
    jit.copy(seed, solution, n)
    with jit.loop(n) as i, jit.loop(n) as j:
        work[i * n + j] = jit.real(i == j) - argument[i * n + j] + result[j]
    jit.linalg.solve(work, solution, n, 1)
    with jit.loop(n) as i, jit.loop(n) as j:
        adjoint[i * n + j] += result[i] * solution[j]
