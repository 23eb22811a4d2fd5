"""The array routines, staged and on constants."""

import numpy as np
import pytest

from ppl import jit
from ppl.algebra import ROUTINES


def staged(name, stack, seed=None):
    """The emitted routine on each argument; or, given a seed, its pull-back."""
    routine, (rows, n) = ROUTINES[name], stack.shape[:2]
    program = jit.Program(checked=True)
    work = program.buffer(2 * n * n + 4 * n)

    def body(argument, result, result_adjoint, adjoint):
        routine.emit(argument, result, work, n)
        if seed is not None:
            routine.pull_back(argument, result, result_adjoint, adjoint, work, n)

    function = program.function(body, *[jit.REALS] * 4)
    memory = program.memory(np.random.default_rng(0))
    results, adjoints = np.zeros((rows, n**routine.result_rank)), np.zeros(stack.shape)
    for argument, result, adjoint in zip(stack, results, adjoints, strict=True):
        memory.call(function, argument.copy(), result, result if seed is None else seed, adjoint)
    return results.reshape(rows, *[n] * routine.result_rank) if seed is None else adjoints


def arguments(name, n, rng):
    if name == "log_subset_sums":
        return rng.exponential(size=(6, n))
    if ROUTINES[name].rank == 1:
        return rng.normal(size=(6, n))
    if name == "stationary":
        return rng.dirichlet(np.full(n, 3.0), (6, n))
    square = rng.normal(size=(6, n, n))
    return square if name == "inverse" else square @ square.mT + np.eye(n)


@pytest.mark.parametrize("n", [1, 2, 3, 19])
@pytest.mark.parametrize("name", ROUTINES)
def test_emitted_code_matches_numpy(name, n):
    stack = arguments(name, n, np.random.default_rng(n))
    stack[0].flat[-1] = np.nan
    stack[1].flat[0] = np.inf
    stack[2] = stack[2].round()
    stack[3] *= -1e150
    stack[4] *= 1e-150
    found = staged(name, stack)
    assert np.isnan(found[0]).all()
    assert np.isfinite(found[5]).all()
    for actual, expected in zip(found, ROUTINES[name].evaluate(stack), strict=True):
        # LAPACK leaves rounding errors where an entry is exactly zero.
        rounding = np.spacing(np.max(np.abs(expected), where=np.isfinite(expected), initial=0))
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=rounding)


@pytest.mark.parametrize("name", ["inverse", "logdet", "sort", "stationary"])
def test_pull_back_matches_finite_differences(name):
    rng, routine = np.random.default_rng(2), ROUTINES[name]
    start, other = arguments(name, 4, rng)[:2, None]
    seed, step = rng.normal(size=4**routine.result_rank), 1e-6 * (other - start)
    change = (routine.evaluate(start + step) - routine.evaluate(start - step)).ravel() @ seed / 2
    assert np.sum(staged(name, start, seed) * step) == pytest.approx(change, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "matrix"),
    [
        ("inverse", [[1, 2], [2, 4]]),
        ("logdet", [[1, 1], [1, 1]]),
        ("logdet", [[-1, 0], [0, -1]]),
        ("logdet", [[2, 1], [0, 2]]),
        ("eigenvalues", [[2, 1], [0, 2]]),
        ("stationary", [[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]]),
        ("stationary", [[0.5, 0.4], [0.5, 0.5]]),
        ("stationary", [[1.5, -0.5], [0.5, 0.5]]),
    ],
)
def test_invalid_matrices_give_nan(name, matrix):
    stack = np.array([matrix], float)
    assert np.isnan(staged(name, stack)).all()
    assert np.isnan(ROUTINES[name].evaluate(stack)).all()


def test_rank_breaks_ties_by_position():
    assert staged("rank", np.array([[5.0, 1, 5, 1]])).tolist() == [[3, 1, 4, 2]]


def test_stationary_is_exact_for_sparse_chains():
    """These have periods, transient states and several closed classes."""
    rng = np.random.default_rng(3)
    weights = rng.random((500, 5, 5)) * (rng.random((500, 5, 5)) < 0.15)
    weights += np.eye(5)[rng.integers(5, size=(500, 5))]
    chains = weights / weights.sum(axis=2, keepdims=True)
    shares = ROUTINES["stationary"].evaluate(chains)
    unique = np.linalg.matrix_rank(chains - np.eye(5), tol=1e-10) == 4
    np.testing.assert_array_equal(np.isfinite(shares).all(axis=1), unique)
    np.testing.assert_allclose((shares[:, None] @ chains)[unique, 0], shares[unique], atol=1e-14)
    np.testing.assert_allclose(shares[unique].sum(axis=1), 1)


def test_stationary_keeps_tiny_probabilities():
    shares = ROUTINES["stationary"].evaluate(np.array([[[1, 1e-200], [3e-200, 1]]]))
    np.testing.assert_allclose(shares, [[0.75, 0.25]])
