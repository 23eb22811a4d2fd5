"""Staged code for an expression."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import sympy
from sympy import Expr, S

from ppl import jit
from ppl.algebra.differentiation import partial_derivative, relevant_nodes
from ppl.algebra.logarithms import Log
from ppl.algebra.logic import Weighted
from ppl.algebra.primitive import Primitive
from ppl.algebra.signs import is_nonnegative, is_whole
from ppl.algebra.walking import Walker

_LARGEST_UNROLLED_POWER = 16
_STRANDS = 4


def _scalars_first(join: Callable[..., jit.Value], values: Iterable[jit.Value]) -> jit.Value:
    """Combine values in the order that lets LLVM hoist the scalar part out of a SIMD loop."""
    ordered = sorted(map(jit.real, values), key=lambda value: value.width)
    return functools.reduce(join, ordered) if ordered else jit.real(1.0)


def _multiply(factors: Iterable[jit.Value]) -> jit.Value:
    return _scalars_first(operator.mul, factors)


def _truth(value: jit.Value) -> jit.Value:
    return value if value.kind is jit.BOOL else value != 0


def _repeated_product(base: jit.Value, count: int) -> jit.Value:
    if count == 1:
        return base
    squares = _repeated_product(base * base, count // 2)
    return squares * base if count % 2 else squares


def _is_unrolled(exponent: Expr) -> bool:
    if not exponent.is_Number:
        return False
    return float(exponent) % 0.5 == 0 and abs(float(exponent)) <= _LARGEST_UNROLLED_POWER


class Emitter(Walker[jit.Value]):
    """Emits each node once. `leaf` is offered each node but numbers, and declines with None.

    `values` is the memo, which the caller may fill beforehand. It holds tests as booleans. What it
    holds can be used only inside the block that emitted it, so a block needs its own emitter.
    """

    def __call__(self, expr: Expr) -> jit.Value:
        """The expression's value, as a real."""
        return jit.real(self.visit(expr))

    def condition(self, expr: Expr) -> jit.Value:
        """Whether the expression is nonzero, as a boolean."""
        return _truth(self.visit(expr))

    def gradient(
        self, expr: Expr, targets: Iterable[Expr], seed: jit.Operand = 1.0
    ) -> dict[Expr, jit.Value]:
        """`seed` times the derivative with respect to each target, in one reverse pass.

        A target may be any node, and what is inside it is not followed. Whatever lies under a
        branch not taken or a zero weight adds exactly 0, and so do functions that jump.
        """
        wanted = dict.fromkeys(targets)
        nodes = relevant_nodes(expr, wanted, self.lowered)
        shares: dict[Expr, list[jit.Value]] = {expr: [jit.real(seed)]}
        guarded: set[Expr] = set()
        for node, (form, places) in reversed(nodes.items()):
            if node in wanted:
                continue
            adjoint = _scalars_first(operator.add, shares[node])
            selects = form is node and getattr(node, "selects", False)
            guard = selects or node in guarded
            for child, slope in self._slopes(node, form, places):
                share = _multiply([adjoint, *slope])
                if slope and guard:
                    cut = (adjoint == 0.0) | (slope[0] == 0.0) if selects else adjoint == 0.0
                    share = jit.select(cut, 0.0, share)
                shares.setdefault(child, []).append(share)
                if guard:
                    guarded.add(child)
        zero = [jit.real(0.0)]
        return {node: _scalars_first(operator.add, shares.get(node, zero)) for node in wanted}

    def _slopes(
        self, node: Expr, form: Expr, places: list[int]
    ) -> list[tuple[Expr, list[jit.Value]]]:
        """Each relevant child, with the factors of the node's derivative with respect to it."""
        if form is not node:
            return [(form, [])]
        if node.is_Add:
            return [(node.args[place], []) for place in places]
        if node.is_Mul:
            return self._product_slopes(node, places)
        return [(node.args[place], [self._partial(node, place)]) for place in places]

    def _product_slopes(
        self, product: Expr, places: list[int]
    ) -> list[tuple[Expr, list[jit.Value]]]:
        """The products of all other factors, from running products taken from both ends."""
        moving = [product.args[place] for place in places]
        skipped = set(places)
        fixed = [factor for place, factor in enumerate(product.args) if place not in skipped]
        slopes = [[self(sympy.Mul(*fixed, evaluate=False))] if fixed else [] for _ in moving]
        for order in (range(len(moving)), range(len(moving))[::-1]):
            running: list[jit.Value] = []
            for passed, place in itertools.pairwise(order):
                running = [_multiply([*running, self(moving[passed])])]
                slopes[place] += running
        return list(zip(moving, slopes, strict=True))

    def _partial(self, node: Expr, place: int) -> jit.Value:
        slope, meanings = partial_derivative(node, place)
        if slope is None:
            raise TypeError(f"{node.func} has no derivative in argument {place + 1}")
        return Emitter(lambda part: self.visit(meanings[part]) if part in meanings else None)(slope)

    def lowered(self, node: Expr) -> Expr | None:
        """A varying power goes by way of its base's logarithm, unless it must be exactly whole."""
        varying = node.is_Pow and not node.exp.is_Number
        if varying and is_nonnegative(node.base) and not all(map(is_whole, node.args)):
            return sympy.exp(Weighted(node.exp, Log(node.base), evaluate=False), evaluate=False)
        return super().lowered(node)

    def _number(self, value: float) -> jit.Value:
        return jit.real(value)

    def _accept(self, answer: Any) -> jit.Value:
        return answer if isinstance(answer, jit.Value) else jit.real(answer)

    def _sum(self, terms: list[jit.Value]) -> jit.Value:
        """A long sum runs in several strands, so that its additions overlap."""
        if len(terms) > 3 * _STRANDS:
            terms = [_scalars_first(operator.add, terms[k::_STRANDS]) for k in range(_STRANDS)]
        return _scalars_first(operator.add, terms)

    def _product(self, product: Expr) -> jit.Value:
        """At most one division for each row, and none if the divisor is the same for all rows."""
        numerators, denominators = self._fraction(product)
        above, below = [*map(self, numerators)], [*map(self, denominators)]
        if not below:
            return _multiply(above)
        divisor = _multiply(below)
        # A ratio of whole numbers must be exact, as it may be rounded to an index.
        if divisor.width > 1 or all(map(is_whole, numerators + denominators)):
            return _multiply(above) / divisor
        scale = _multiply(value for value in above if value.width == 1) / divisor
        return _multiply([scale, *(value for value in above if value.width > 1)])

    def _power(self, base: Expr, exponent: Expr) -> jit.Value:
        if not _is_unrolled(exponent):
            return jit.special("pow", self(base), self(exponent))
        count, half = divmod(abs(float(exponent)), 1)
        factors = [_repeated_product(self(base), int(count))] if count else []
        value = _multiply([*factors, jit.sqrt(self(base))] if half else factors)
        return 1.0 / value if exponent < S.Zero else value

    def _exp(self, exponent: jit.Value) -> jit.Value:
        return jit.exp(exponent)

    def _call(self, function: type[Primitive], arguments: list[jit.Value]) -> jit.Value:
        tested = range(len(arguments))[function.conditions]
        return function.staged(
            *(_truth(x) if place in tested else jit.real(x) for place, x in enumerate(arguments))
        )
