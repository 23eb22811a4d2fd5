"""The language's element-wise operators and functions, as builders of expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Expr, S

from ppl.algebra import trigonometry
from ppl.algebra.logarithms import Expm1, Ilogit, Log, Log1p
from ppl.algebra.logic import And, Equal, IfElse, Less, LessEqual, Not, NotEqual, Or
from ppl.algebra.numbers import as_float, is_constant, number
from ppl.algebra.piecewise import Abs, Ceil, Floor, Max, Min, Trunc
from ppl.algebra.primitive import Primitive
from ppl.algebra.signs import Signs, is_positive, signs
from ppl.algebra.special_functions import GammaP, LogAbsGamma, Phi, Probit

# SymPy raises a product's coefficient by itself, which must stay well inside a float's range.
_LARGEST_DIGITS = 100
_LARGEST_EXACT = 1024


class _Bracket(Primitive):
    """Its argument, kept whole."""

    nargs = 1
    increasing = True
    numeric = staged = staticmethod(lambda x: x)
    derivatives = (lambda x: S.One,)
    text, tex = "(#1)", r"\left(#1\right)"


@dataclass(frozen=True)
class Elementwise:
    """A function of between `least` and `most` arguments (None: any number)."""

    least: int
    most: int | None
    build: Callable[..., Expr]


def _folding(numeric: Callable[..., float], symbolic: Callable[..., Expr]) -> Callable[..., Expr]:
    """Numbers are combined as floats: SymPy would go complex, or compute 9^9^9 exactly."""

    def build(*args: Expr) -> Expr:
        if not all(map(is_constant, args)):
            return symbolic(*args)
        with np.errstate(all="ignore"):
            return number(numeric(*(np.float64(as_float(arg)) for arg in args)))

    return build


def _quotient(above: Expr, below: Expr) -> Expr:
    return above * S.Infinity if below is S.Zero else above / below


def _power(base: Expr, exponent: Expr) -> Expr:
    if not exponent.is_Number:
        return sympy.Pow(base, exponent, evaluate=not is_constant(base) or is_positive(base))
    if float(exponent) % 1 and signs(base) is Signs.NEGATIVE:
        return S.NaN
    if float(exponent) % 1 and base.is_Pow and base.exp.is_Integer and base.exp.is_even:
        return Abs(base.base) ** (base.exp * exponent)
    coefficient, _ = base.as_coeff_Mul()
    if coefficient.is_Rational:
        digits = math.log10(max(abs(coefficient.p), coefficient.q))
    else:
        digits = abs(math.log10(abs(float(coefficient)) or 1.0))
    if digits * abs(float(exponent)) > _LARGEST_DIGITS:
        base = _Bracket(base)
    # A number that is later put in the base's place must not be raised exactly either.
    return base ** (sympy.Float(exponent) if abs(float(exponent)) > _LARGEST_EXACT else exponent)


def _round(x: Expr) -> Expr:
    return Floor(x + S.Half)


def _logit(p: Expr) -> Expr:
    return p.args[0] if isinstance(p, Ilogit) else Log(p) - Log1p(-p)


def _icloglog(x: Expr) -> Expr:
    """Written so that `Log` finds stable forms for it and for its complement."""
    return 1 - sympy.exp(-sympy.exp(x))


power = _folding(np.power, _power)

_UNARY: dict[str, Callable[..., Expr]] = {
    "neg": operator.neg,
    "not": Not,
    "exp": _folding(np.exp, lambda x: sympy.exp(x, evaluate=False)),
    "log": Log,
    "log1p": Log1p,
    "expm1": Expm1,
    "sqrt": lambda x: power(x, S.Half),
    "abs": Abs,
    "floor": Floor,
    "ceil": Ceil,
    "round": _round,
    "trunc": Trunc,
    "lgamma": LogAbsGamma,
    "logit": _logit,
    "ilogit": Ilogit,
    "Phi": Phi,
    "probit": Probit,
    "cloglog": lambda p: Log(-Log1p(-p)),
    "icloglog": _folding(lambda x: -np.expm1(-np.exp(x)), _icloglog),
    **trigonometry.BY_NAME,
}
_BINARY: dict[str, Callable[..., Expr]] = {
    "/": _folding(np.divide, _quotient),
    "^": power,
    "<": Less,
    "<=": LessEqual,
    ">": lambda left, right: Less(right, left),
    ">=": lambda left, right: LessEqual(right, left),
    "==": Equal,
    "!=": NotEqual,
    "gammap": GammaP,
}
_VARIADIC: dict[str, Callable[..., Expr]] = {
    "+": _folding(lambda *terms: sum(terms), sympy.Add),
    "*": _folding(lambda *factors: math.prod(factors), sympy.Mul),
    "and": And,
    "or": Or,
    "min": Min,
    "max": Max,
}

ELEMENTWISE: dict[str, Elementwise] = {
    **{name: Elementwise(1, 1, build) for name, build in _UNARY.items()},
    **{name: Elementwise(2, 2, build) for name, build in _BINARY.items()},
    **{name: Elementwise(1, None, build) for name, build in _VARIADIC.items()},
    "ifelse": Elementwise(3, 3, IfElse),
}
