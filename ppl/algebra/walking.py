"""What the walkers share: one visit to each node, the caller's say, and the forms to compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import sympy
from sympy import Expr, S

from ppl.algebra.conversion import EQUIVALENTS
from ppl.algebra.logarithms import Expm1, Log
from ppl.algebra.numbers import as_float, is_literal, is_reciprocal
from ppl.algebra.primitive import Primitive

Result = TypeVar("Result")

_LARGEST_FACTOR = 1e100
_LARGEST_EXACT = 2**53


def lowered(node: Expr) -> Expr | None:
    """An equal expression to compute in this one's place, if there is a better one."""
    if isinstance(node, Primitive):
        return node.lowered()
    if node.is_Mul:
        return _with_factor_inside_exp(node)
    if node.is_Add and len(node.args) == 2 and node.args[0] is S.One:
        coefficient, rest = node.args[1].as_coeff_Mul()
        if coefficient is S.NegativeOne and isinstance(rest, sympy.exp):
            return -Expm1(rest.exp)
    # SymPy brings its own functions in, as when it differentiates a power.
    build = EQUIVALENTS.get(node.func)
    return build(*node.args) if build else None


def _with_factor_inside_exp(product: Expr) -> Expr | None:
    """Undo SymPy's turning exp(1000.5 - x) into a factor that no float can hold."""
    coefficient, *factors = product.args
    if not coefficient.is_Float or 1 / _LARGEST_FACTOR < abs(float(coefficient)) < _LARGEST_FACTOR:
        return None
    for place, factor in enumerate(factors):
        if isinstance(factor, sympy.exp):
            factors[place] = sympy.exp(factor.exp + Log(abs(coefficient)), evaluate=False)
            return sympy.Mul(sympy.sign(coefficient), *factors, evaluate=False)
    return None


class Walker(Generic[Result]):
    """Gives each node one result. `leaf` is asked first, and declines with None."""

    def __init__(self, leaf: Callable[[Expr], Any]) -> None:
        self.leaf = leaf
        self.values: dict[Expr, Result] = {}

    def visit(self, node: Expr) -> Result:
        if is_literal(node):
            return self._number(as_float(node))
        if not self._is_known(node):
            better = self.lowered(node)
            self.values[node] = self._take_apart(node) if better is None else self.visit(better)
        return self.values[node]

    def lowered(self, node: Expr) -> Expr | None:
        return lowered(node)

    def _is_known(self, node: Expr) -> bool:
        if node not in self.values and (answer := self.leaf(node)) is not None:
            self.values[node] = self._accept(answer)
        return node in self.values

    def _take_apart(self, node: Expr) -> Result:
        if node.is_Add:
            return self._sum(list(map(self.visit, node.args)))
        if node.is_Mul:
            return self._product(node)
        if node.is_Pow:
            return self._power(*node.args)
        if isinstance(node, sympy.exp):
            return self._exp(self.visit(node.exp))
        if isinstance(node, Primitive):
            return self._call(type(node), list(map(self.visit, node.args)))
        raise LookupError(f"the leaf callback gave no value for {node}")

    def _fraction(self, product: Expr) -> tuple[list[Expr], list[Expr]]:
        """A product's factors above and below the line, so that 49/49 is exactly 1."""
        above, below = [], []
        for factor in product.args:
            if factor.is_Rational and factor.q.bit_count() > 1 and factor.q < _LARGEST_EXACT:
                above.append(sympy.Integer(factor.p))
                below.append(sympy.Integer(factor.q))
            elif is_reciprocal(factor) and not self._is_known(factor):
                base, exponent = factor.base, -factor.exp
                power = base if exponent is S.One else sympy.Pow(base, exponent, evaluate=False)
                below.append(power)
            else:
                above.append(factor)
        return above, below

    def _number(self, value: float) -> Result:
        raise NotImplementedError

    def _accept(self, answer: Any) -> Result:
        raise NotImplementedError

    def _sum(self, terms: list[Result]) -> Result:
        raise NotImplementedError

    def _product(self, product: Expr) -> Result:
        raise NotImplementedError

    def _power(self, base: Expr, exponent: Expr) -> Result:
        raise NotImplementedError

    def _exp(self, exponent: Result) -> Result:
        raise NotImplementedError

    def _call(self, function: type[Primitive], arguments: list[Result]) -> Result:
        raise NotImplementedError
