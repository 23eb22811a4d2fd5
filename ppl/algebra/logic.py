"""Tests, which are 0 or 1, and the functions that choose between values."""

from __future__ import annotations

import functools
import operator
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy import Expr, S

from ppl import jit
from ppl.algebra import intervals
from ppl.algebra.numbers import as_float, is_constant
from ppl.algebra.primitive import Interval, Primitive, all_whole
from ppl.algebra.signs import Signs, is_positive, is_whole, of_product, signs

_LONGEST_DIFFERENCE = 16


class Predicate(Primitive):
    """1 where a statement holds, else 0. One `numeric` serves arrays and staged values alike."""

    is_integer = True
    low, high = 0.0, 1.0
    jumps = True

    @classmethod
    def staged(cls, *values: jit.Value) -> jit.Value:
        return cls.numeric(*values)


class Comparison(Predicate):
    """A statement about the sign of `right - left`, which is false if either is NaN."""

    nargs = 2
    holds: ClassVar[Signs]

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        if S.NaN in args:
            return S.Zero
        possible = _signs_of_gap(*args)
        if possible in cls.holds:
            return S.One
        return None if possible & cls.holds else S.Zero

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        (left_low, left_high), (right_low, right_high) = boxes
        possible = (
            (right_low < left_high) * Signs.NEGATIVE.value
            | ((left_low <= right_high) & (right_low <= left_high)) * Signs.ZERO.value
            | (left_low < right_high) * Signs.POSITIVE.value
        )
        return possible & ~cls.holds.value == 0, possible & cls.holds.value != 0


def _signs_of_gap(left: Expr, right: Expr) -> Signs:
    if left is S.Zero:
        return signs(right)
    if right is S.Zero:
        return of_product(Signs.NEGATIVE, signs(left))
    if len(left.args) + len(right.args) > _LONGEST_DIFFERENCE:
        return Signs.ANY
    gap = right - left
    if gap.is_Number:  # Terms were cancelled or absorbed, which is sound only if they are finite.
        terms = (*sympy.Add.make_args(left), *sympy.Add.make_args(right))
        if not all(term.is_Number or (term.is_Symbol and term.is_real) for term in terms):
            return Signs.ANY
    return signs(gap)


class Less(Comparison):
    holds = Signs.POSITIVE
    numeric = staticmethod(operator.lt)
    text, tex = "[#1 < #2]", "[#1 < #2]"


class LessEqual(Comparison):
    holds = Signs.NONNEGATIVE
    numeric = staticmethod(operator.le)
    text, tex = "[#1 ≤ #2]", r"[#1 \le #2]"


class Equal(Comparison):
    holds = Signs.ZERO
    numeric = staticmethod(operator.eq)
    text, tex = "[#1 = #2]", "[#1 = #2]"


class NotEqual(Comparison):
    holds = Signs.NONZERO
    numeric = staticmethod(lambda left, right: (left < right) | (left > right))
    text, tex = "[#1 ≠ #2]", r"[#1 \ne #2]"


class IsInteger(Predicate):
    """Whether a value is a finite whole number."""

    nargs = 1
    numeric = staticmethod(lambda x: x - np.floor(x) == 0)
    text, tex = "[#1 is whole]", r"[#1 \in \mathbb{Z}]"

    @classmethod
    def staged(cls, *values: jit.Value) -> jit.Value:
        return values[0] - jit.floor(values[0]) == 0.0

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        return S.One if is_whole(args[0]) else None


def _decided(condition: Expr) -> bool | None:
    """Whether a condition is nonzero, if that is known."""
    if is_constant(condition):
        return as_float(condition) != 0
    return True if signs(condition) in Signs.NONZERO else None


class Connective(Predicate):
    """A test of any number of conditions, which one `decisive` condition settles."""

    conditions = slice(None)
    decisive: ClassVar[bool]

    @classmethod
    def numeric(cls, *flags: Any) -> Any:
        join = operator.or_ if cls.decisive else operator.and_
        return functools.reduce(join, flags) if flags else not cls.decisive

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        flat = [part for arg in args for part in (arg.args if isinstance(arg, cls) else [arg])]
        verdicts = {part: _decided(part) for part in flat}
        if cls.decisive in verdicts.values():
            return sympy.Integer(cls.decisive)
        open_ = tuple(part for part, verdict in verdicts.items() if verdict is None)
        if len(open_) == 1 and isinstance(open_[0], Predicate):
            return open_[0]
        return None if open_ == args else cls(*open_)

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        certain, possible = zip(*map(intervals.truth, boxes), strict=True)
        return cls.numeric(*certain), cls.numeric(*possible)


class And(Connective):
    decisive = False
    text, tex, separators = "[#*]", "[#*]", (" and ", r" \land ")


class Or(Connective):
    decisive = True
    text, tex, separators = "[#*]", "[#*]", (" or ", r" \lor ")


class Not(Predicate):
    nargs = 1
    conditions = slice(None)
    numeric = staticmethod(operator.invert)
    text, tex = "[not (#1)]", r"[\lnot (#1)]"

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        return S.Zero if _decided(args[0]) else None

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        certain, possible = intervals.truth(boxes[0])
        return ~possible, ~certain


class IfElse(Primitive):
    """`IfElse(c, a, b)` is a where c is nonzero, else b. Only the chosen one need be valid."""

    nargs = 3
    conditions = slice(1)
    selects = True
    numeric = staticmethod(np.where)
    staged = staticmethod(jit.select)
    derivatives = (None, lambda c, a, b: IfElse(c, 1, 0), lambda c, a, b: IfElse(c, 0, 1))
    text = "ifelse(#*)"
    tex = r"\begin{cases} #2 & \text{if } #1 \\ #3 & \text{otherwise} \end{cases}"

    @classmethod
    def eval(cls, condition: Expr, chosen: Expr, other: Expr) -> Expr | None:
        verdict = _decided(condition)
        if verdict or chosen == other:
            return chosen
        return None if verdict is None else other

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        condition, chosen, other = boxes
        certain, possible = intervals.truth(condition)
        either = intervals.choose(possible, intervals.hull(*chosen, *other), other)
        return intervals.choose(certain, chosen, either)

    def possible_signs(self) -> Signs:
        return signs(self.args[1]) | signs(self.args[2])

    def _eval_is_integer(self) -> bool | None:
        return all_whole(self.args[1:])

    def _eval_derivative(self, symbol: Expr) -> Expr:
        condition, chosen, other = self.args
        return IfElse(condition, chosen.diff(symbol), other.diff(symbol))


class Weighted(Primitive):
    """`Weighted(w, t)` is w·t, but exactly 0 where w is 0, even if t is infinite or NaN."""

    nargs = 2
    selects = True
    numeric = staticmethod(lambda weight, term: np.where(weight == 0, 0.0, weight * term))
    staged = staticmethod(lambda weight, term: jit.select(weight == 0.0, 0.0, weight * term))
    derivatives = (lambda weight, term: term, lambda weight, term: weight)

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        weight, term = args
        if _decided(weight) is False:
            return S.Zero
        finite_term = term.is_Number and term.is_finite
        return weight * term if is_constant(weight) or is_positive(weight) or finite_term else None

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        return intervals.product(*boxes)

    def possible_signs(self) -> Signs:
        return of_product(*map(signs, self.args))

    def _eval_derivative(self, symbol: Expr) -> Expr:
        weight, term = self.args
        slope = weight.diff(symbol)
        return Weighted(weight, term.diff(symbol)) + (0 if slope is S.Zero else slope * term)
