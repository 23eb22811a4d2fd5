"""An expression's value on NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from ppl.algebra.primitive import Primitive
from ppl.algebra.walking import Walker


def evaluate(expr: Expr, leaf: Callable[[Expr], ArrayLike | None]) -> np.ndarray:
    """The value as floats. `leaf` is offered each node but numbers, and declines with None."""
    with np.errstate(all="ignore"):
        return np.asarray(_Evaluator(leaf).visit(expr))


class _Evaluator(Walker[np.ndarray]):
    def _accept(self, answer: Any) -> np.ndarray:
        return np.asarray(answer, dtype=float)

    def _number(self, value: float) -> np.ndarray:
        return np.asarray(value)

    def _sum(self, terms: list[np.ndarray]) -> np.ndarray:
        return functools.reduce(np.add, terms)

    def _product(self, product: Expr) -> np.ndarray:
        above, below = self._fraction(product)
        value = functools.reduce(np.multiply, map(self.visit, above or [product.identity]))
        return value / functools.reduce(np.multiply, map(self.visit, below)) if below else value

    def _power(self, base: Expr, exponent: Expr) -> np.ndarray:
        return np.power(self.visit(base), self.visit(exponent))

    def _exp(self, exponent: np.ndarray) -> np.ndarray:
        return np.exp(exponent)

    def _call(self, function: type[Primitive], arguments: list[np.ndarray]) -> np.ndarray:
        return function.compute(*arguments)
