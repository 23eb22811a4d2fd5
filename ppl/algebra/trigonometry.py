"""Circular and hyperbolic functions and their inverses, by way of the C library."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sympy import Expr, sqrt

from ppl import jit
from ppl.algebra import intervals
from ppl.algebra.primitive import Interval, Primitive, declare

_QUARTER_TURN = math.pi / 2
_TURN = 2 * math.pi


def _declare(name: str, derivative: Callable[[Expr], Expr], **facts: Any) -> type[Primitive]:
    return declare(
        name.capitalize(),
        1,
        numeric=getattr(np, name),
        staged=lambda x: jit.special(name, x),
        derivatives=(derivative,),
        text=f"{name}(#1)",
        **facts,
    )


def _wave(function: np.ufunc, crest: float) -> dict[str, Any]:
    def interval(box: Interval) -> Interval:
        low, high = intervals.hull(*map(function, box))
        return (
            np.where(intervals.reaches(box, crest + math.pi, _TURN), -1.0, low),
            np.where(intervals.reaches(box, crest, _TURN), 1.0, high),
        )

    return {"interval": staticmethod(interval), "low": -1.0, "high": 1.0}


def _tan_interval(box: Interval) -> Interval:
    pole = intervals.reaches(box, _QUARTER_TURN, math.pi)
    return np.where(pole, -np.inf, np.tan(box[0])), np.where(pole, np.inf, np.tan(box[1]))


def _cosh_interval(box: Interval) -> Interval:
    low, high = intervals.magnitude(box)
    return np.cosh(low), np.cosh(high)


Sin: type[Primitive] = _declare("sin", lambda x: Cos(x), **_wave(np.sin, _QUARTER_TURN))
Cos: type[Primitive] = _declare("cos", lambda x: -Sin(x), **_wave(np.cos, 0.0))
Tan: type[Primitive] = _declare(
    "tan", lambda x: 1 + Tan(x) ** 2, interval=staticmethod(_tan_interval)
)
Sinh: type[Primitive] = _declare("sinh", lambda x: Cosh(x), increasing=True)
Cosh: type[Primitive] = _declare("cosh", Sinh, interval=staticmethod(_cosh_interval), low=1.0)
Tanh = _declare("tanh", lambda x: Cosh(x) ** -2, increasing=True, low=-1.0, high=1.0)
Asin = _declare(
    "asin", lambda x: 1 / sqrt(1 - x**2), increasing=True, low=-_QUARTER_TURN, high=_QUARTER_TURN
)
Acos = _declare("acos", lambda x: -1 / sqrt(1 - x**2), increasing=False, low=0.0, high=math.pi)
Atan = _declare(
    "atan", lambda x: 1 / (1 + x**2), increasing=True, low=-_QUARTER_TURN, high=_QUARTER_TURN
)
Asinh = _declare("asinh", lambda x: 1 / sqrt(x**2 + 1), increasing=True)
Acosh = _declare("acosh", lambda x: 1 / sqrt(x**2 - 1), increasing=True, low=0.0)
Atanh = _declare("atanh", lambda x: 1 / (1 - x**2), increasing=True)

BY_NAME = {
    function.__name__.lower(): function
    for function in (Sin, Cos, Tan, Sinh, Cosh, Tanh, Asin, Acos, Atan, Asinh, Acosh, Atanh)
}
