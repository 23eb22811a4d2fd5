import numpy as np
import pytest
from distributions.cases import compiled
from numpy.testing import assert_allclose

from ppl.distributions import CORRELATION, COVARIANCE, SIMPLEX, ZERO_SUM


def log_volume(space, slopes, n):
    """The log Jacobian that the slopes of all of x imply, in the measure of the space."""
    if space is SIMPLEX:
        slopes = slopes[:, :-1]
    elif space is not ZERO_SUM:
        slopes = slopes[:, np.tri(n, k=-(space is CORRELATION), dtype=bool).ravel()]
    return np.linalg.slogdet(slopes @ slopes.T)[1] / 2


def belongs(space, x, n):
    if space in (SIMPLEX, ZERO_SUM):
        return np.isclose(x.sum(), space is SIMPLEX)
    x = x.reshape(n, n)
    unit = space is COVARIANCE or (np.diag(x) == 1).all()
    return unit and np.array_equal(x, x.T) and np.linalg.eigvalsh(x).min() > 0


@pytest.mark.parametrize("n", [1, 2, 5])
@pytest.mark.parametrize(
    "space", [SIMPLEX, ZERO_SUM, COVARIANCE, CORRELATION], ids=lambda s: s.name
)
def test_round_trip_jacobian_and_gradient(space, n):
    size, freedom = n if space in (SIMPLEX, ZERO_SUM) else n * n, space.freedom(n)
    rng = np.random.default_rng(3)
    u, (x_adjoint, log_adjoint) = rng.normal(size=freedom), rng.normal(size=(2, size))

    def body(u, x, log_x, x_adjoint, log_adjoint, back, gradient, work):
        log_jacobian = space.constrain(u, x, log_x, work, n)
        space.unconstrain(x, log_x, back, work, n)
        space.pull_back(u, x, x_adjoint, log_adjoint, gradient, work, n)
        return log_jacobian

    native = compiled(body, 8)

    def run(u):
        (x, log_x), (back, gradient) = np.zeros((2, size)), np.full((2, freedom), np.nan)
        work = np.full(4 * n * n + 8 * n, np.nan)
        log_jacobian = native(u, x, log_x, x_adjoint, log_adjoint, back, gradient, work)
        return x, x @ x_adjoint + log_x @ log_adjoint + log_jacobian, log_jacobian, back, gradient

    def slopes(output):
        steps = 1e-6 * np.eye(freedom)
        return np.array([(run(u + h)[output] - run(u - h)[output]) / 2e-6 for h in steps])

    x, _, log_jacobian, back, gradient = run(u)
    assert belongs(space, x, n)
    assert_allclose(back, u, 1e-9)
    assert log_jacobian == pytest.approx(
        log_volume(space, slopes(0).reshape(freedom, size), n), abs=1e-6
    )
    assert_allclose(gradient, slopes(1), 1e-6, 1e-6)


def test_a_simplex_keeps_elements_that_underflow():
    def body(u, x, log_x, back):
        SIMPLEX.constrain(u, x, log_x, x, 3)
        SIMPLEX.unconstrain(x, log_x, back, x, 3)

    u, x, log_x, back = np.array([-2000.0, 1500.0]), np.zeros(3), np.zeros(3), np.zeros(2)
    compiled(body, 4)(u, x, log_x, back)
    assert_allclose([*x, *log_x, *back], [0, 1, 0, -2000, 0, -1500, *u])
