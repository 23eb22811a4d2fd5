"""The array functions that are not scalar expressions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl import jit
from ppl.algebra import matrices, sorting, subsets
from ppl.jit import Array


@dataclass(frozen=True)
class Routine:
    """A function of one vector (`rank` 1) or square matrix (2) of side n.

    Each of the result's `result_rank` axes has length n, and an invalid argument makes it all NaN.

    - `emit(argument, result, work, n)` stages it on row-major arrays; `work` holds 2n² + 4n reals.
    - `pull_back(argument, result, result_adjoint, argument_adjoint, work, n)` adds to
      `argument_adjoint`. It is None where there is no derivative.
    - `evaluate` applies it to each of a stack of constant arguments.
    """

    rank: int
    result_rank: int
    emit: Callable[[Array, Array, Array, int], None]
    evaluate: Callable[[np.ndarray], np.ndarray]
    pull_back: Callable[[Array, Array, Array, Array, Array, int], None] | None = None
    low: float = -math.inf
    high: float = math.inf
    integer: bool = False


def _where_valid(
    is_valid: Callable[[np.ndarray], np.ndarray], function: Callable[[np.ndarray], np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    def evaluate(stack: np.ndarray) -> np.ndarray:
        stack = np.asarray(stack, dtype=float)
        with np.errstate(all="ignore"):
            valid = is_valid(stack)
            found = function(stack[valid])
        result = np.full((len(stack), *found.shape[1:]), np.nan)
        result[valid] = found
        return result

    return evaluate


def _is_ordered(stack: np.ndarray) -> np.ndarray:
    return ~np.isnan(stack).any(axis=1)


def _is_invertible(stack: np.ndarray) -> np.ndarray:
    return np.isfinite(stack).all(axis=(1, 2)) & np.isfinite(np.linalg.slogdet(stack).logabsdet)


def _is_symmetric(stack: np.ndarray) -> np.ndarray:
    diagonal = np.linalg.diagonal(stack)[:, None]
    return matrices.mirrors(stack, stack.mT, diagonal, diagonal.mT, np.sqrt).all(axis=(1, 2))


def _is_definite(stack: np.ndarray) -> np.ndarray:
    """Judged on a unit diagonal, so that the variables' scales do not matter."""
    scales = np.sqrt(np.linalg.diagonal(stack))[:, None]
    spectra = _eigenvalues(stack / scales / scales.mT)
    return (spectra > 0).all(axis=1) & _is_invertible(stack)


def _order(stack: np.ndarray) -> np.ndarray:
    return np.argsort(stack, kind="stable") + 1


def _stationary(stack: np.ndarray) -> np.ndarray:
    rows, n = stack.shape[:2]
    program, function = _stationary_program(n)
    chains, result = np.ascontiguousarray(stack, dtype=float), np.empty((rows, n))
    program.memory(np.random.default_rng(0)).call(function, chains, result, np.empty(n * n), rows)
    return result


@functools.lru_cache(16)
def _stationary_program(n: int) -> tuple[jit.Program, jit.Function]:
    def each_row(chains: Array, result: Array, work: Array, rows: jit.Value) -> None:
        with jit.loop(rows) as row:
            matrices.stationary(chains.at(row * n * n), result.at(row * n), work, n)

    program = jit.Program()
    return program, program.function(each_row, jit.REALS, jit.REALS, jit.REALS, jit.INT)


_inverse = _where_valid(_is_invertible, np.linalg.inv)
_logdet = _where_valid(_is_definite, lambda stack: np.linalg.slogdet(stack).logabsdet)
_eigenvalues = _where_valid(_is_symmetric, np.linalg.eigvalsh)
_rank = _where_valid(_is_ordered, lambda stack: _order(_order(stack)))

ROUTINES: dict[str, Routine] = {
    "inverse": Routine(2, 2, matrices.inverse, _inverse, matrices.pull_back_inverse),
    "logdet": Routine(2, 0, matrices.logdet, _logdet, matrices.pull_back_logdet),
    "stationary": Routine(
        2, 1, matrices.stationary, _stationary, matrices.pull_back_stationary, low=0.0, high=1.0
    ),
    "eigenvalues": Routine(2, 1, matrices.eigenvalues, _eigenvalues),
    "sort": Routine(1, 1, sorting.sort, _where_valid(_is_ordered, np.sort), sorting.pull_back_sort),
    "order": Routine(1, 1, sorting.order, _where_valid(_is_ordered, _order), low=1.0, integer=True),
    "rank": Routine(1, 1, sorting.rank, _rank, low=1.0, integer=True),
    "log_subset_sums": Routine(1, 1, subsets.emit_sums, subsets.evaluate_sums),
}
