"""The base of every function in an expression, and two short ways to declare one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy import Expr
from sympy.core.function import ArgumentIndexError

from ppl import jit
from ppl.algebra.numbers import as_float, is_constant, number
from ppl.algebra.signs import Signs, between, is_whole, signs

Interval = tuple[np.ndarray, np.ndarray]
Derivatives = Sequence[Callable[..., Expr] | None]
Monotony = bool | Sequence[bool | None] | None


class Primitive(sympy.Function):
    """A real function, with all that the compiler knows about it. It folds on numbers.

    A subclass gives `numeric` and `staged`; everything else has a safe default.
    """

    is_real = True

    #: The function of float arrays, and of staged reals.
    numeric: ClassVar[Callable[..., Any]]
    staged: ClassVar[Callable[..., Any]]
    #: For each argument, the partial derivative as a function of all of them; None if unknown.
    derivatives: ClassVar[Derivatives | None] = None
    #: True if it rises, False if it falls, None if neither: for all arguments or for each.
    increasing: ClassVar[Monotony] = None
    low: ClassVar[float] = -math.inf
    high: ClassVar[float] = math.inf
    attains_limits: ClassVar[bool] = True
    #: Whether it is flat between jumps, so that its zero derivative is no guide to a sampler.
    jumps: ClassVar[bool] = False
    #: Whether it can ignore an argument, whose derivative then counts as 0 even if it is NaN.
    selects: ClassVar[bool] = False
    #: The arguments that are truth values. `numeric` and `staged` get them as booleans.
    conditions: ClassVar[slice] = slice(0)
    #: Printed forms, in which #1 is the first argument and #* is all of them, joined by
    #: `separators`. The default is a call under the class's name.
    text: ClassVar[str | None] = None
    tex: ClassVar[str | None] = None
    separators: ClassVar[tuple[str, str]] = (", ", ", ")

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        if all(map(is_constant, args)):
            return number(float(cls.compute(*(np.float64(as_float(arg)) for arg in args))))
        return cls.reduced(*args)

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        """A simpler form of the function of these arguments, which are not all numbers."""
        return None

    def lowered(self) -> Expr | None:
        """An equal expression that is better to compute with."""
        return None

    @classmethod
    def compute(cls, *arrays: Any) -> np.ndarray:
        """`numeric`, from floats to floats and free of warnings."""
        arguments = list(arrays)
        arguments[cls.conditions] = [array != 0 for array in arrays[cls.conditions]]
        with np.errstate(all="ignore"):
            return np.asarray(cls.numeric(*arguments), dtype=float)

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        """Bounds on the values over a box. An end is NaN where the box leaves the domain."""
        rising = cls.increasing
        directions = rising if isinstance(rising, Sequence) else [rising] * len(boxes)
        lows, highs, known = [], [], np.True_
        for (low, high), direction in zip(boxes, directions, strict=True):
            lows.append(low if direction else high)
            highs.append(high if direction else low)
            if direction is None:
                known = known & (low == high)
        return (
            np.where(known, cls.compute(*lows), cls.low),
            np.where(known, cls.compute(*highs), cls.high),
        )

    def possible_signs(self) -> Signs:
        return between(self.low, self.high, self.attains_limits)

    def fdiff(self, argindex: int = 1) -> Expr:
        if self.jumps:
            return sympy.S.Zero
        derivative = self.derivatives[argindex - 1] if self.derivatives else None
        if derivative is None:
            raise ArgumentIndexError(self, argindex)
        return sympy.S.One * derivative(*self.args)

    @classmethod
    def _should_evalf(cls, arg: Expr) -> int:
        return -1  # `eval` has folded the numbers, and mpmath does not know these functions.

    def _proves(self, claim: Signs) -> bool | None:
        return True if signs(self) in claim else None

    def _eval_is_positive(self) -> bool | None:
        return self._proves(Signs.POSITIVE)

    def _eval_is_nonnegative(self) -> bool | None:
        return self._proves(Signs.NONNEGATIVE)

    def _eval_is_negative(self) -> bool | None:
        return self._proves(Signs.NEGATIVE)

    def _eval_is_nonpositive(self) -> bool | None:
        return self._proves(Signs.NONPOSITIVE)


def all_whole(exprs: Sequence[Expr]) -> bool | None:
    """SymPy's answer to "is it an integer?" for a function that returns one of `exprs`."""
    return all(map(is_whole, exprs)) or None


def declare(
    name: str,
    arity: int,
    *,
    numeric: Callable[..., Any],
    staged: Callable[..., Any],
    **facts: Any,
) -> type[Primitive]:
    """A new function class; `facts` are further attributes of `Primitive`."""
    forms = {"numeric": staticmethod(numeric), "staged": staticmethod(staged)}
    return type(name, (Primitive,), {"__module__": __package__, "nargs": arity, **forms, **facts})


def from_scipy(name: str) -> Callable[..., np.ndarray]:
    """A function of `scipy.special`, which is slow to import and so waits for the first call."""

    def call(*arrays: np.ndarray) -> np.ndarray:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)

    return call


def special(
    name: str,
    arity: int,
    *,
    derivatives: Derivatives | None = None,
    increasing: Monotony = None,
    low: float = -math.inf,
    high: float = math.inf,
) -> type[Primitive]:
    """A new function class that stands for the function of this name in `scipy.special`."""
    return declare(
        name,
        arity,
        numeric=from_scipy(name),
        staged=lambda *values: jit.special(name, *values),
        derivatives=derivatives,
        increasing=increasing,
        low=low,
        high=high,
    )
