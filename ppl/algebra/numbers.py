"""Between floats and SymPy's numbers."""

from __future__ import annotations

import math

import sympy
from sympy import Expr

_LARGEST_INTEGER = 2**31
_LARGEST_DENOMINATOR = 1024
_ARITHMETIC = (sympy.Add, sympy.Mul, sympy.Pow, sympy.exp)


def number(value: float) -> Expr:
    """The SymPy number equal to a float: exact where it is modest, so that `x**2.0` is `x**2`."""
    value = float(value)
    if math.isnan(value):
        return sympy.nan
    if math.isinf(value):
        return sympy.oo if value > 0 else -sympy.oo
    numerator, denominator = value.as_integer_ratio()
    if abs(numerator) <= _LARGEST_INTEGER and denominator <= _LARGEST_DENOMINATOR:
        return sympy.Rational(numerator, denominator)
    return sympy.Float(value)


def is_literal(expr: Expr) -> bool:
    """Whether this node is a number by itself, such as 2, π or SymPy's unsigned infinity."""
    return expr.is_Number or expr.is_NumberSymbol or expr is sympy.zoo or expr is sympy.I


def is_constant(expr: Expr) -> bool:
    """Whether this is arithmetic on numbers alone, such as `sqrt(2*pi)`."""
    return is_literal(expr) or (isinstance(expr, _ARITHMETIC) and all(map(is_constant, expr.args)))


def as_float(constant: Expr) -> float:
    """A constant's value. Complex numbers, and an infinity that has lost its sign, are NaN."""
    try:
        return float(constant)
    except TypeError:
        return math.nan


def is_reciprocal(factor: Expr) -> bool:
    """Whether this is a power with a negative number for its exponent."""
    return factor.is_Pow and factor.exp.is_Number and bool(factor.exp.is_negative)
