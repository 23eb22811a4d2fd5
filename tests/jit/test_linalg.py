import numpy as np
import pytest
from numpy.testing import assert_allclose

from ppl import jit
from ppl.jit import linalg


@pytest.fixture(params=[(n, checked) for n in (1, 2, 7, 45) for checked in (False, True)], ids=str)
def problem(request, run):
    """A size, a square matrix, a vector, and a way to call routines on them."""
    n, checked = request.param
    generator = np.random.default_rng(n)

    def call(routine, *arguments):
        return run(routine, *arguments, checked=checked)

    return n, generator.normal(size=(n, n)), generator.normal(size=n), call


def test_cholesky_and_its_uses(problem):
    n, root, b, call = problem
    a = root @ root.T + np.eye(n)
    factor = a.copy()
    assert call(linalg.cholesky, factor, n)
    assert_allclose(np.tril(factor), np.linalg.cholesky(a), atol=1e-12)
    call(linalg.solve_lower, factor, x := b.copy(), n)
    call(linalg.solve_upper, factor, x, n)
    assert_allclose(a @ x, b, atol=1e-12)


def test_solve_pivots(problem):
    n, a, _, call = problem
    a[0, 0] = n == 1
    b = np.arange(3.0 * n).reshape(n, 3)
    x = b.copy()
    assert call(linalg.solve, a.copy(), x, n, 3)
    assert_allclose(a @ x, b, atol=1e-9)


def test_products_copies_and_fills(problem):
    n, a, x, call = problem
    assert_allclose(call(linalg.dot, a, x, n), a[0] @ x, atol=1e-12)
    call(jit.fill, out := np.zeros(n + 1), n, 4.0)
    assert list(out) == [4] * n + [0]
    call(jit.copy, x, out, n)
    assert list(out) == [*x, 0]
    call(linalg.multiply, a, x, out, n - 1, n)
    assert_allclose(out, [*a[:-1] @ x, x[-1], 0], atol=1e-12)


@pytest.mark.parametrize("corner", [1.0, np.nan, np.inf])
def test_singular_and_broken_matrices_are_reported(run, corner):
    a = np.array([[1.0, 1.0], [1.0, corner]])
    assert not run(linalg.cholesky, a.copy(), 2)
    assert not run(linalg.solve, a, np.ones(2), 2, 1)
