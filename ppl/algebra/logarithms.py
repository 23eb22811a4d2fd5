"""Logarithms and their relatives, with the rewriting that conjugacy and stability rest on."""

from __future__ import annotations

import math

import numpy as np
import sympy
from sympy import Expr, S

from ppl import jit
from ppl.algebra.logic import IfElse, Weighted
from ppl.algebra.primitive import Primitive
from ppl.algebra.signs import is_nonnegative, is_positive
from ppl.algebra.special_functions import LogPhi, Phi

_LOG_HALF = math.log(0.5)


class Expm1(Primitive):
    nargs = 1
    increasing = True
    low, attains_limits = -1.0, False
    numeric = staticmethod(np.expm1)
    staged = staticmethod(jit.expm1)
    derivatives = (sympy.exp,)
    text = "expm1(#1)"


class Ilogit(Primitive):
    """1 / (1 + exp(-x))."""

    nargs = 1
    increasing = True
    low, high, attains_limits = 0.0, 1.0, False
    numeric = staticmethod(lambda x: np.exp(np.minimum(x, 0.0)) / (1 + np.exp(-np.abs(x))))
    staged = staticmethod(jit.ilogit)
    derivatives = (lambda x: Ilogit(x) * Ilogit(-x),)
    text = "ilogit(#1)"


class Softplus(Primitive):
    """log(1 + exp(x))."""

    nargs = 1
    increasing = True
    low, attains_limits = 0.0, False
    numeric = staticmethod(lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
    staged = staticmethod(jit.softplus)
    derivatives = (Ilogit,)
    text, tex = "log(1 + exp(#1))", r"\log\left(1 + e^{#1}\right)"


class Log1mExp(Primitive):
    """log(1 - exp(x)), by the two forms of Mächler (2012), in a note to Rmpfr."""

    nargs = 1
    increasing = False
    high = 0.0
    derivatives = (lambda x: -1 / Expm1(-x),)
    text, tex = "log(1 - exp(#1))", r"\log\left(1 - e^{#1}\right)"

    @staticmethod
    def numeric(x: np.ndarray) -> np.ndarray:
        return np.where(x > _LOG_HALF, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))

    @staticmethod
    def staged(x: jit.Value) -> jit.Value:
        return jit.select(x > _LOG_HALF, jit.log(-jit.expm1(x)), jit.log1p(-jit.exp(x)))


class LogAddExp(Primitive):
    """log(exp(a) + exp(b))."""

    nargs = 2
    increasing = selects = True
    numeric = staticmethod(np.logaddexp)
    derivatives = (lambda a, b: Ilogit(a - b), lambda a, b: Ilogit(b - a))
    text, tex = "log(exp(#1) + exp(#2))", r"\log\left(e^{#1} + e^{#2}\right)"

    @staticmethod
    def staged(a: jit.Value, b: jit.Value) -> jit.Value:
        gap = jit.select(a == b, 0.0, -abs(a - b))  # Equal infinities have no difference.
        return jit.select(a > b, a, b) + jit.softplus(gap)

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        a, b = args
        return b if a is S.NegativeInfinity else a if b is S.NegativeInfinity else None


class Log1p(Primitive):
    nargs = 1
    increasing = True
    numeric = staticmethod(np.log1p)
    staged = staticmethod(jit.log1p)
    derivatives = (lambda x: 1 / (1 + x),)
    text = "log1p(#1)"

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        """`Log`'s forms where it has one, so that `log1p(-p)` is the statistic `log(1 - p)`."""
        (x,) = args
        if x.is_Add:
            return None
        return Log(1 + x) if (-x).is_Symbol else _log_of_sum(1 + x)


class Log(Primitive):
    """The real logarithm: -∞ at 0 and NaN below. It splits only under proven signs."""

    nargs = 1
    increasing = True
    numeric = staticmethod(np.log)
    staged = staticmethod(jit.log)
    derivatives = (lambda x: 1 / x,)
    text, tex = "log(#1)", r"\log\left(#1\right)"

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        (x,) = args
        if isinstance(x, sympy.exp):
            return x.exp
        if x.is_Float and x.is_positive and not 1e-300 < float(x) < 1e300:
            return sympy.log(x)  # SymPy makes such factors from exp(1000.5 - x).
        return super().eval(x)

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        (x,) = args
        if (log_odds := _log_odds(x)) is not None:
            return -Softplus(-log_odds)
        if isinstance(x, Phi):
            return LogPhi(*x.args)
        if isinstance(x, IfElse):
            return IfElse(x.args[0], Log(x.args[1]), Log(x.args[2]))
        if x.is_Mul:
            return _log_of_product(x)
        if x.is_Pow:
            return _log_of_power(*x.args)
        return _log_of_sum(x) if x.is_Add else None

    def lowered(self) -> Expr | None:
        shift, rest = self.args[0].as_coeff_Add()
        return Log1p(rest, evaluate=False) if float(shift) == 1 else None


def _log_of_product(product: Expr) -> Expr | None:
    coefficient, rest = product.as_coeff_Mul()
    factors = list(sympy.Mul.make_args(rest))
    if coefficient.is_negative:
        factors.append(S.NegativeOne)
    if float(abs(coefficient)) != 1:
        factors.append(abs(coefficient))
    splits = is_nonnegative if all(map(is_nonnegative, factors)) else is_positive
    apart, together = sympy.sift(factors, splits, binary=True)
    if not apart:
        return None
    return sympy.Add(*map(Log, apart), Log(sympy.Mul(*together)))


def _log_of_power(base: Expr, exponent: Expr) -> Expr | None:
    # Unless the exponent is even, a negative base makes both sides NaN.
    if is_positive(base) or (exponent.is_Number and float(exponent) % 2 != 0):
        return exponent * Log(base)
    return Weighted(exponent, Log(base)) if is_nonnegative(base) else None


def _log_of_sum(total: Expr) -> Expr | None:
    """log(c + t), for a number c > 0, as log(c) + log(1 + t/c) if that has a better form."""
    if len(total.args) != 2 or not (total.args[0].is_Number and total.args[0].is_positive):
        return None
    shift, term = total.args
    coefficient, rest = term.as_coeff_Mul()
    ratio = S.NegativeOne if float(coefficient) == -float(shift) else coefficient / shift
    if ratio is S.NegativeOne and rest.is_Symbol:
        return None if total == 1 - rest else Log(shift) + Log(1 - rest)
    found = _log_of_complement(-ratio * rest)
    if found is None and isinstance(rest, sympy.exp) and ratio.is_positive:
        found = Softplus(Log(ratio) + rest.exp)
    return None if found is None else Log(shift) + found


def _log_of_complement(p: Expr) -> Expr | None:
    """A form of log(1 - p) that keeps its accuracy as p nears 1."""
    if (log_odds := _log_odds(p)) is not None:
        return -Softplus(log_odds)
    if isinstance(p, Phi):
        return LogPhi(-p.args[0])
    if isinstance(p, IfElse):
        return IfElse(p.args[0], Log(1 - p.args[1]), Log(1 - p.args[2]))
    return Log1mExp(Log(p)) if _is_exponential(p) else None


def _is_exponential(expr: Expr) -> bool:
    """Whether this is exp(x), or the positive multiple that SymPy makes of exp(0.3 + x)."""
    coefficient, rest = expr.as_coeff_Mul()
    return isinstance(rest, sympy.exp) and coefficient.is_positive


def _log_odds(p: Expr) -> Expr | None:
    """The x for which p is Ilogit(x), or a share a/(a + b) of positive terms with log(a/b) = x."""
    if isinstance(p, Ilogit):
        return p.args[0]
    factors = sympy.Mul.make_args(p)
    for factor in factors:
        if not (factor.is_Pow and factor.exp is S.NegativeOne and factor.base.is_Add):
            continue
        share = sympy.Mul(*(other for other in factors if other != factor))
        rest = factor.base - share
        is_pair = len(factor.base.args) == 2 and not rest.is_Add
        if is_pair and is_positive(share) and is_positive(rest):
            return Log(share) - Log(rest)
    return None
