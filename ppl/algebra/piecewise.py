"""Functions with corners or steps."""

from __future__ import annotations

import functools
from typing import ClassVar

import numpy as np
from sympy import Expr, S

from ppl import jit
from ppl.algebra import intervals
from ppl.algebra.logic import LessEqual
from ppl.algebra.numbers import is_constant
from ppl.algebra.primitive import Interval, Primitive, all_whole
from ppl.algebra.signs import Signs, is_nonnegative, is_whole, signs


class Sign(Primitive):
    nargs = 1
    is_integer = True
    jumps = increasing = True
    low, high = -1.0, 1.0
    numeric = staticmethod(np.sign)
    staged = staticmethod(lambda x: jit.select(abs(x) > 0.0, jit.copysign(1.0, x), x))
    text = "sign(#1)"

    def possible_signs(self) -> Signs:
        return signs(self.args[0])


class Abs(Primitive):
    nargs = 1
    low = 0.0
    numeric = staticmethod(np.abs)
    staged = staticmethod(abs)
    derivatives = (Sign,)
    text, tex = "|#1|", r"\left|#1\right|"

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        return args[0] if is_nonnegative(args[0]) else None

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        return intervals.magnitude(*boxes)

    def _eval_is_integer(self) -> bool | None:
        return all_whole(self.args)


class Rounding(Primitive):
    nargs = 1
    is_integer = True
    jumps = increasing = True

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        return args[0] if is_whole(args[0]) else None

    def possible_signs(self) -> Signs:
        return signs(self.args[0]) | Signs.ZERO


class Floor(Rounding):
    numeric = staticmethod(np.floor)
    staged = staticmethod(jit.floor)
    text, tex = "floor(#1)", r"\left\lfloor #1 \right\rfloor"


class Ceil(Rounding):
    numeric = staticmethod(np.ceil)
    staged = staticmethod(jit.ceil)
    text, tex = "ceil(#1)", r"\left\lceil #1 \right\rceil"


class Trunc(Rounding):
    numeric = staticmethod(np.trunc)
    staged = staticmethod(jit.trunc)
    text = "trunc(#1)"

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        return Floor(*args) if is_nonnegative(args[0]) else super().reduced(*args)


class Extremum(Primitive):
    """The least or greatest of any number of values, and NaN if one of them is."""

    increasing = selects = True
    #: -1 for the least, 1 for the greatest.
    direction: ClassVar[int]

    @classmethod
    def numeric(cls, *arrays: np.ndarray) -> np.ndarray:
        return functools.reduce(np.maximum if cls.direction > 0 else np.minimum, arrays)

    @classmethod
    def staged(cls, *values: jit.Value) -> jit.Value:
        first, second = values
        wins = first >= second if cls.direction > 0 else first <= second
        return jit.select(wins | jit.isnan(first), first, second)

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        kept = [arg for arg in dict.fromkeys(args) if not is_constant(arg)]
        constants = [arg for arg in args if is_constant(arg)]
        if constants and (limit := cls(*constants)) is not -cls.direction * S.Infinity:
            kept.append(limit)
        if len(kept) == 1:
            return kept[0]
        return cls(*kept) if len(kept) < len(args) else None

    def lowered(self) -> Expr | None:
        """A balanced tree of pairs, whose gradient takes linear time."""
        half = len(self.args) // 2
        if len(self.args) == 2:
            return None
        return self.func(self.func(*self.args[:half]), self.func(*self.args[half:]))

    def fdiff(self, argindex: int = 1) -> Expr:
        """1 for the first argument that attains the extreme, else 0."""
        *before, own = self.args[:argindex]
        after = self.args[argindex:]
        slope = S.One
        if before:
            slope *= 1 - LessEqual(*(own, self.func(*before))[:: self.direction])
        if after:
            slope *= LessEqual(*(self.func(*after), own)[:: self.direction])
        return slope

    def possible_signs(self) -> Signs:
        order = [Signs.NEGATIVE, Signs.ZERO, Signs.POSITIVE][:: self.direction]
        ranks = [[rank for rank, sign in enumerate(order) if sign in signs(a)] for a in self.args]
        first, last = max(map(min, ranks)), max(map(max, ranks))
        return functools.reduce(Signs.__or__, order[first : last + 1])

    def _eval_is_integer(self) -> bool | None:
        return all_whole(self.args)


class Min(Extremum):
    direction = -1
    text, tex = "min(#*)", r"\min\left(#*\right)"


class Max(Extremum):
    direction = 1
    text, tex = "max(#*)", r"\max\left(#*\right)"
