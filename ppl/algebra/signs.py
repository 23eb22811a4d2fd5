"""What an expression's structure proves about its sign, wherever it has a value.

SymPy's own queries turn to polynomial algebra on sums; these take one pass over the nodes. Signs
are those of exact arithmetic: `exp(x)` is positive although a float may underflow.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Iterable

import sympy
from sympy import Expr

from ppl.algebra.numbers import as_float, is_literal

_REMEMBERED = 2**15


class Signs(enum.Flag):
    """A set of possible signs: `signs(x) in Signs.NONNEGATIVE` proves that x ≥ 0."""

    NEGATIVE = 1
    ZERO = 2
    POSITIVE = 4
    NONPOSITIVE = NEGATIVE | ZERO
    NONNEGATIVE = POSITIVE | ZERO
    NONZERO = NEGATIVE | POSITIVE
    ANY = NEGATIVE | ZERO | POSITIVE


def between(low: float, high: float, attained: bool = True) -> Signs:
    """The signs found in an interval, which is open unless its ends are `attained`."""
    if math.isnan(low) or math.isnan(high):
        return Signs.ANY
    has_zero = low <= 0 <= high if attained else low < 0 < high
    return Signs((low < 0) + 2 * has_zero + 4 * (high > 0))


@functools.lru_cache(_REMEMBERED)
def signs(expr: Expr) -> Signs:
    """The signs that an expression may take."""
    if is_literal(expr):
        return between(as_float(expr), as_float(expr))
    if expr.is_Add:
        return _of_sum(map(signs, expr.args)) & _of_shifted(expr)
    if expr.is_Mul:
        return functools.reduce(of_product, map(signs, expr.args))
    if expr.is_Pow:
        return _of_power(*expr.args)
    if isinstance(expr, sympy.exp):
        return Signs.POSITIVE
    if hasattr(expr, "possible_signs"):
        return expr.possible_signs()
    zero = not (expr.is_positive or expr.is_negative)
    return Signs((not expr.is_nonnegative) + 2 * zero + 4 * (not expr.is_nonpositive))


def is_positive(expr: Expr) -> bool:
    return signs(expr) is Signs.POSITIVE


def is_nonnegative(expr: Expr) -> bool:
    return signs(expr) in Signs.NONNEGATIVE


@functools.lru_cache(_REMEMBERED)
def is_whole(expr: Expr) -> bool:
    """Whether an expression is provably an integer."""
    if expr.is_Add or expr.is_Mul:
        return all(map(is_whole, expr.args))
    if expr.is_Pow:
        return all(map(is_whole, expr.args)) and is_nonnegative(expr.exp)
    return not isinstance(expr, sympy.exp) and bool(expr.is_integer)


def of_product(left: Signs, right: Signs) -> Signs:
    found = (left | right) & Signs.ZERO
    if left & right & Signs.NONZERO:
        found |= Signs.POSITIVE
    if Signs.NEGATIVE in left and Signs.POSITIVE in right:
        found |= Signs.NEGATIVE
    if Signs.POSITIVE in left and Signs.NEGATIVE in right:
        found |= Signs.NEGATIVE
    return found


def _of_sum(terms: Iterable[Signs]) -> Signs:
    directions, zero = Signs(0), Signs.ZERO
    for term in terms:
        directions |= term & Signs.NONZERO
        zero &= term
        if directions is Signs.NONZERO:
            return Signs.ANY
    return directions | zero


def _of_shifted(total: Expr) -> Signs:
    """The signs of `shift + scale*f` from the range of f, as in `1 - Phi(x)` or `count - 1`."""
    if len(total.args) != 2 or not total.args[0].is_Number:
        return Signs.ANY
    scale, term = total.args[1].as_coeff_Mul()
    if hasattr(term, "possible_signs"):
        limits, attained = (term.low, term.high), term.attains_limits
    elif term.is_Symbol and term.is_integer and term.is_positive:
        limits, attained = (1.0, math.inf), True
    else:
        return Signs.ANY
    low, high = sorted(float(total.args[0]) + float(scale) * limit for limit in limits)
    return between(low, high, attained)


def _of_power(base: Expr, exponent: Expr) -> Signs:
    found = signs(base)
    if found in Signs.NONNEGATIVE:
        return found | Signs.POSITIVE
    if not exponent.is_Integer:
        return Signs.ANY
    return found if exponent.p % 2 else Signs.POSITIVE | (found & Signs.ZERO)
