import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from ppl import jit
from ppl.jit import maths

GENERATOR = np.random.default_rng(3)
POSITIVE = np.concatenate(
    [
        10 ** GENERATOR.uniform(-320, 300, 200),
        10 ** GENERATOR.uniform(-4, 3, 400),
        GENERATOR.uniform(0, 3, 400),
        GENERATOR.uniform(3, 13, 200),
    ]
)
SIGNED = np.concatenate([POSITIVE[POSITIVE < 709], -POSITIVE[POSITIVE < 800], [709.78, -745.0]])
EDGES = np.array([-np.inf, -1e300, -800, -2, -1, -0.0, 0, 5e-324, 1, 710, 1e308, np.inf, np.nan])
CASES = {
    "exp": (mpmath.exp, np.exp, SIGNED),
    "expm1": (mpmath.expm1, np.expm1, SIGNED),
    "log": (mpmath.log, np.log, POSITIVE),
    "log1p": (mpmath.log1p, np.log1p, np.append(POSITIVE, -POSITIVE[POSITIVE < 1])),
    "softplus": (lambda x: mpmath.log1p(mpmath.exp(x)), lambda x: np.logaddexp(0, x), SIGNED),
    "ilogit": (lambda x: 1 / (1 + mpmath.exp(-x)), special.expit, SIGNED),
}


@pytest.fixture(autouse=True, params=["native", "portable"])
def instructions(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(maths, "AVX512", False)


def exactly(function, points):
    with mpmath.workdps(30):
        return np.array([float(function(mpmath.mpf(x))) for x in points])


@pytest.mark.parametrize("name", CASES)
def test_elementary_functions_are_within_four_ulp(elementwise, name):
    exact, _, points = CASES[name]
    expected = exactly(exact, points)
    errors = abs(elementwise(getattr(jit, name), points) - expected) / np.spacing(abs(expected))
    assert errors.max() <= 4


@pytest.mark.parametrize("name", CASES)
def test_elementary_functions_at_the_edges(elementwise, name):
    with np.errstate(all="ignore"):
        assert_allclose(elementwise(getattr(jit, name), EDGES), CASES[name][1](EDGES), rtol=1e-15)


@pytest.mark.parametrize(("name", "exact"), [("lgamma", "loggamma"), ("digamma", "digamma")])
def test_gamma_functions_are_accurate(elementwise, name, exact):
    points = POSITIVE[POSITIVE > 1e-307]
    expected = exactly(getattr(mpmath, exact), points)
    errors = abs(elementwise(getattr(jit, name), points) - expected) / np.maximum(1, abs(expected))
    assert errors.max() <= 1e-14


def test_the_normal_tail_is_accurate(elementwise):
    points = np.append(POSITIVE[POSITIVE < 1e6], 0)
    expected = exactly(lambda a: mpmath.ncdf(-a) * mpmath.exp(a * a / 2), points)
    assert_allclose(elementwise(jit.scaled_normal_tail, points), expected, rtol=1e-14)


def test_gamma_functions_at_the_edges(elementwise):
    inf, nan = np.inf, np.nan
    points = np.array([-inf, -2.5, 0, inf, nan, 1, 2])
    assert_array_equal(elementwise(jit.lgamma, points), [inf, inf, inf, inf, nan, 0, 0])
    assert_array_equal(elementwise(jit.digamma, points[:5]), [nan, nan, -inf, inf, nan])


@pytest.mark.parametrize(
    ("name", "reference", "arity"),
    [
        ("tanh", np.tanh, 1),
        ("pow", np.power, 2),
        ("log_ndtr", special.log_ndtr, 1),
        ("ndtri", special.ndtri, 1),
        ("stdtr", special.stdtr, 2),
        ("betainc", special.betainc, 3),
    ],
)
def test_special_functions_are_borrowed(elementwise, name, reference, arity):
    columns = np.random.default_rng(4).uniform(0.1, 0.9, (arity, 11))
    result = elementwise(lambda *xs: jit.special(name, *xs), *columns)
    assert_allclose(result, reference(*columns), rtol=1e-14)


def test_an_unknown_special_function_is_refused(run):
    with pytest.raises(LookupError, match="ndtr of 2"):
        run(lambda: jit.special("ndtr", 1, 2))
