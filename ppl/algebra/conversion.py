"""SymPy's own functions in terms of ours."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr, S

from ppl.algebra import trigonometry
from ppl.algebra.elementwise import power
from ppl.algebra.logarithms import Log
from ppl.algebra.logic import And, Equal, IfElse, Less, LessEqual, Not, NotEqual, Or
from ppl.algebra.numbers import is_literal
from ppl.algebra.piecewise import Abs, Ceil, Floor, Max, Min, Sign
from ppl.algebra.primitive import Primitive
from ppl.algebra.special_functions import Digamma, GammaP, Lgamma, LogAbsGamma, Phi
from ppl.errors import UsageError


def _exp(x: Expr) -> Expr:
    return sympy.exp(x, evaluate=False)


def _gamma(x: Expr) -> Expr:
    """Γ(x) for positive x, in the form whose logarithm does not overflow."""
    return _exp(Lgamma(x))


def _piecewise(*pieces: tuple[Expr, Expr]) -> Expr:
    result = S.NaN
    for value, condition in reversed(pieces):
        result = IfElse(condition, value, result)
    return result


def _polygamma(order: Expr, x: Expr) -> Expr:
    if not (order.is_Integer and order >= 0):
        raise UsageError("polygamma needs a fixed whole order", help="write it as 0, 1, 2...")
    variable = sympy.Dummy(real=True)
    return Digamma(variable).diff(variable, order).xreplace({variable: x})


#: For each of SymPy's classes, what to build from its arguments.
EQUIVALENTS: dict[type, Callable[..., Any]] = {
    sympy.log: lambda x, base=S.Exp1: Log(x) / Log(base),
    sympy.Abs: Abs,
    sympy.sign: Sign,
    sympy.floor: Floor,
    sympy.ceiling: Ceil,
    sympy.Min: Min,
    sympy.Max: Max,
    sympy.Mod: lambda x, divisor: x - divisor * Floor(x / divisor),
    sympy.re: lambda x: x,
    sympy.im: lambda x: S.Zero,
    sympy.conjugate: lambda x: x,
    sympy.Heaviside: lambda x, at_zero: Less(0, x) + at_zero * Equal(x, 0),
    sympy.loggamma: LogAbsGamma,
    sympy.gamma: _gamma,
    sympy.factorial: lambda n: _gamma(n + 1),
    sympy.binomial: lambda n, k: _exp(Lgamma(n + 1) - Lgamma(k + 1) - Lgamma(n - k + 1)),
    sympy.beta: lambda a, b: _exp(Lgamma(a) + Lgamma(b) - Lgamma(a + b)),
    sympy.lowergamma: lambda shape, x: _gamma(shape) * GammaP(shape, x),
    sympy.polygamma: _polygamma,
    sympy.erf: lambda x: 2 * Phi(math.sqrt(2) * x) - 1,
    sympy.erfc: lambda x: 2 * Phi(-math.sqrt(2) * x),
    sympy.Piecewise: _piecewise,
    sympy.functions.elementary.piecewise.ExprCondPair: lambda *pair: pair,
    sympy.logic.boolalg.BooleanTrue: lambda: S.One,
    sympy.logic.boolalg.BooleanFalse: lambda: S.Zero,
    sympy.ITE: IfElse,
    sympy.And: And,
    sympy.Or: Or,
    sympy.Not: Not,
    sympy.Eq: Equal,
    sympy.Ne: NotEqual,
    sympy.Lt: Less,
    sympy.Le: LessEqual,
    sympy.Gt: lambda left, right: Less(right, left),
    sympy.Ge: lambda left, right: LessEqual(right, left),
    **{getattr(sympy, name): function for name, function in trigonometry.BY_NAME.items()},
}
_ARITHMETIC = {sympy.Add: sympy.Add, sympy.Mul: sympy.Mul, sympy.Pow: power, sympy.exp: _exp}


def from_sympy(expr: Expr | float) -> Expr:
    """An expression that was written with SymPy's functions, in terms of ours."""

    @functools.cache
    def convert(node: Expr) -> Expr:
        if node.is_Symbol or (is_literal(node) and node is not sympy.I):
            return node
        ours = node.func if isinstance(node, Primitive) else _ARITHMETIC.get(node.func)
        build = ours or EQUIVALENTS.get(node.func)
        if build is None:
            raise UsageError(
                f"SymPy's {node.func.__name__} cannot be compiled",
                help="use real arithmetic, elementary and gamma functions, erf and Piecewise",
            )
        return build(*map(convert, node.args))

    if isinstance(expr, int | float):
        return sympy.Number(expr)
    if not isinstance(expr, sympy.Basic):
        raise UsageError(f"expected a SymPy expression, not {type(expr).__name__}")
    return convert(expr)
