"""Bounds on an expression, by interval arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from ppl.algebra import intervals
from ppl.algebra.logic import Predicate
from ppl.algebra.primitive import Interval, Primitive
from ppl.algebra.walking import Walker

_EVERYTHING: Interval = (np.array(-np.inf), np.array(np.inf))


def bounds(expr: Expr, leaf: Callable[[Expr], tuple[ArrayLike, ArrayLike] | None]) -> Interval:
    """A closed interval that holds every value but NaN, up to rounding.

    `leaf` is offered each node but numbers, and gives its interval or None.
    """
    with np.errstate(all="ignore"):
        return _Bounder(leaf).visit(expr).interval


class _Range(NamedTuple):
    interval: Interval
    #: Where a function may be outside its domain, so that no test of the value is decided.
    doubtful: np.ndarray

    def tested(self) -> Interval:
        return intervals.choose(self.doubtful, _EVERYTHING, self.interval)


def _range(ends: Any, parts: Sequence[_Range] = (), limits: Any = _EVERYTHING) -> _Range:
    """The range between these ends, with the limits in place of any NaN."""
    low, high = (np.asarray(end, dtype=float) for end in ends)
    interval = np.where(np.isnan(low), limits[0], low), np.where(np.isnan(high), limits[1], high)
    doubts = (part.doubtful for part in parts)
    return _Range(interval, functools.reduce(np.logical_or, doubts, np.isnan(low) | np.isnan(high)))


class _Bounder(Walker[_Range]):
    def _number(self, value: float) -> _Range:
        return _range((value, value))

    def _accept(self, answer: Any) -> _Range:
        return _range(answer)

    def _sum(self, terms: list[_Range]) -> _Range:
        return _range(map(sum, zip(*(term.interval for term in terms), strict=True)), terms)

    def _product(self, product: Expr) -> _Range:
        above, below = ([*map(self.visit, part)] for part in self._fraction(product))
        ends = _multiplied(above)
        if below:
            ends = intervals.quotient(ends, _multiplied(below))
        return _range(ends, above + below)

    def _power(self, base: Expr, exponent: Expr) -> _Range:
        parts = self.visit(base), self.visit(exponent)
        found = _range(intervals.power(parts[0].interval, parts[1].interval), parts)
        low, high = parts[1].interval
        invalid = (parts[0].interval[0] < 0) & ((low != high) | (low % 1 != 0))
        return _Range(found.interval, found.doubtful | invalid)

    def _exp(self, exponent: _Range) -> _Range:
        return _range(map(np.exp, exponent.interval), [exponent])

    def _call(self, function: type[Primitive], arguments: list[_Range]) -> _Range:
        boxes = [argument.interval for argument in arguments]
        boxes[function.conditions] = [test.tested() for test in arguments[function.conditions]]
        found = _range(function.interval(*boxes), arguments, (function.low, function.high))
        if not issubclass(function, Predicate):
            return found
        low, high = found.interval
        return _range((np.where(found.doubtful, 0.0, low), high))  # NaN fails a comparison.


def _multiplied(factors: list[_Range]) -> Interval:
    one = np.ones(())
    boxes = [factor.interval for factor in factors] or [(one, one)]
    return functools.reduce(intervals.product, boxes)
