"""The stationary distribution of a finite Markov chain, and the power iteration towards it."""

from __future__ import annotations

import os
import warnings
from numbers import Real
from typing import Any

import numpy as np

from ppl.data import read_matrix
from ppl.errors import DataError, Notice, UsageError
from ppl.results.record import Floats
from ppl.results.text import listed

DEFAULT_TOLERANCE = 1e-6
MOST_STEPS = 10_000
_SUM_ERROR = 1e-6


def stationary(matrix: Any) -> Floats:
    """The distribution π with π P = π, for a transition matrix as lists, an array or a file."""
    from ppl.algebra import ROUTINES

    return ROUTINES["stationary"].evaluate(read_chain(matrix)[None])[0]


def read_chain(source: Any) -> Floats:
    """A transition matrix that has exactly one stationary distribution."""
    matrix = read_matrix(source)
    place = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    rows, columns = matrix.shape
    if rows != columns or not rows:
        cause = f"a transition matrix must be square, and this one is {rows} by {columns}"
        raise DataError(cause, place)
    for row, column in np.argwhere(~(matrix >= 0))[:1]:
        value = matrix[row, column]
        shown = "missing" if np.isnan(value) else f"{value:g}, which is no probability"
        raise DataError(f"the entry in row {row + 1}, column {column + 1} is {shown}", place)
    sums = matrix.sum(axis=1)
    for row in np.flatnonzero(abs(sums - 1) > _SUM_ERROR)[:1]:
        fix = "row i holds the probabilities of the moves from state i"
        if (abs(matrix.sum(axis=0) - 1) <= _SUM_ERROR).all():
            fix = "the columns sum to 1, so transpose the matrix"
        raise DataError(f"row {row + 1} sums to {sums[row]:.9g}, not 1", place, fix)
    if len(classes := _closed_classes(matrix)) > 1:
        shown = listed(["{" + listed([str(at + 1) for at in each]) + "}" for each in classes])
        raise DataError(
            f"the chain has {len(classes)} closed classes of states, {shown}, so its stationary "
            "distribution is not unique",
            place,
            "solve each class on its own",
        )
    return matrix


def _closed_classes(matrix: Floats) -> list[list[int]]:
    from scipy.sparse.csgraph import connected_components

    moves = matrix > 0
    _, component = connected_components(moves, connection="strong")
    leaking = component[(moves & (component[:, None] != component)).any(axis=1)]
    closed = np.setdiff1d(component, leaking)
    return sorted(np.flatnonzero(component == each).tolist() for each in closed)


def power_iteration(matrix: Floats, start: Any = None, tolerance: Any = None) -> Floats:
    """The distributions from `start`, uniform by default, up to one that a step barely moves."""
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if not isinstance(tolerance, Real) or not 0 < float(tolerance) < np.inf:
        raise UsageError(f"the tolerance must be a positive number, not {tolerance!r}")
    count = len(matrix)
    start = np.full(count, 1 / count) if start is None else np.asarray(start, float)
    if not (start.shape == (count,) and start.min() >= 0 and abs(start.sum() - 1) <= _SUM_ERROR):
        raise UsageError(f"the start must be {count} probabilities that sum to 1")
    trace = [start]
    for _ in range(MOST_STEPS):
        trace.append(trace[-1] @ matrix)
        if np.linalg.norm(trace[-1] - trace[-2]) <= float(tolerance):
            return np.array(trace)
        # Checking against the last power of two finds a cycle of any length (Brent 1980).
        earlier = trace[(1 << (len(trace) - 1).bit_length() - 1) - 1]
        if np.linalg.norm(trace[-1] - earlier) <= 1e-14:
            break
    warnings.warn(
        f"the iteration has not settled after {len(trace) - 1:,} steps: the chain is periodic or "
        "mixes slowly. The stationary distribution is exact all the same",
        Notice,
        stacklevel=2,
    )
    return np.array(trace)
