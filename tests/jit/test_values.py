import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ppl import jit

REALS = np.array([-np.inf, -7.5, -1.0, 0.0, 0.25, 2.0, 9.0, np.inf, np.nan])
INTEGERS = np.array([-9, -4, -1, 0, 1, 2, 7], np.int32)
COMMON = ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"]


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


@pytest.mark.parametrize("name", COMMON)
@pytest.mark.parametrize("values", [REALS, INTEGERS], ids=["real", "int"])
def test_operators_agree_with_numpy(elementwise, name, values):
    operation = getattr(operator, name)
    with np.errstate(all="ignore"):
        assert_array_equal(elementwise(operation, *pairs(values)), operation(*pairs(values)))


@pytest.mark.parametrize(
    "formula",
    [
        operator.floordiv,
        lambda a, b: a % (2 * b + 1),
        lambda a, b: (a & b) + 3 * (a | b) - 7 * (a ^ ~b),
        lambda a, b: (a << abs(b)) + (-a >> 1) + (1 << abs(b)),
        lambda a, b: ((a > 0) & ~(b > 0)) | ((a < b) ^ True),
        lambda a, b: np.float64(2) * a - (np.int32(3) - b) + 1 * (a > b) + 7 // (2 * b + 1),
        lambda a, b: (a / 2) // 0.75 + (b / 2) % 0.75,
    ],
)
def test_mixed_formulas_agree_with_numpy(elementwise, formula):
    with np.errstate(all="ignore"):
        assert_array_equal(elementwise(formula, *pairs(INTEGERS)), formula(*pairs(INTEGERS)))


@pytest.mark.parametrize("name", ["sqrt", "floor", "ceil", "trunc", "isnan", "isfinite"])
def test_functions_agree_with_numpy(elementwise, name):
    with np.errstate(all="ignore"):
        assert_array_equal(elementwise(getattr(jit, name), REALS), getattr(np, name)(REALS))


def test_the_second_argument_wins_on_nan(elementwise):
    a, b = pairs(REALS)
    assert_array_equal(elementwise(jit.minimum, a, b), np.where(a < b, a, b))
    assert_array_equal(elementwise(jit.maximum, a, b), np.where(a > b, a, b))


def test_integer_truncates_and_saturates(elementwise):
    assert_array_equal(elementwise(jit.integer, REALS), [-(2**62), -7, -1, 0, 0, 2, 9, 2**62, 0])


def test_the_one_quotient_that_overflows_does_not_trap(run):
    assert run(operator.floordiv, -(2**63), -1) == -(2**63)


@pytest.mark.parametrize("misuse", [bool, lambda x: x & 1, lambda x: x + "1"])
def test_misuse_is_refused_while_emitting(run, misuse):
    with pytest.raises(TypeError):
        run(misuse, 1.0)
