"""A log density as a sum of terms `coefficient × statistic(x)`.

Parts that are free of x are never opened, so the work does not grow with a linear predictor, and
`(y - mean)²` is never expanded into terms that cancel.
"""

from __future__ import annotations

from collections.abc import Callable

import sympy
from sympy import Expr, S

from ppl.algebra import Equal, IfElse, Log, Predicate, Weighted, is_positive
from ppl.graph import Leaf, Pick, leaves, nodes, rewrite

Terms = dict[Expr, Expr]  # statistic to coefficient; the statistic 1 has what is free of x

_MOST_TERMS = 12
_DEEPEST_CASES = 3


def _merged(parts: list[Terms]) -> Terms:
    every = dict.fromkeys(statistic for part in parts for statistic in part)
    sums = {s: sympy.Add(*(part[s] for part in parts if s in part)) for s in every}
    return {statistic: total for statistic, total in sums.items() if total != 0}


def _product(left: Terms, right: Terms) -> Terms:
    return _merged([{s * t: a * b} for s, a in left.items() for t, b in right.items()])


def power_of(statistic: Expr, x: Expr) -> Expr | None:
    """k, if the statistic is xᵏ for a number k."""
    base, exponent = statistic.as_base_exp()
    return exponent if base == x and exponent.is_Number else None


class Splitter:
    """Splits expressions by one leaf, or by one pick from a leaf.

    `two_values(leaf)` gives the lower value of a leaf that takes only it and the next, else None.
    """

    def __init__(self, x: Expr, two_values: Callable[[Leaf], int | None] = lambda _: None):
        self.x = x
        self.source = x.args[0] if isinstance(x, Pick) else x
        self.two_values = two_values
        self._done: dict[Expr, Terms] = {}
        self._cases = 0

    def __call__(self, node: Expr) -> Terms:
        if self._is_free(node):
            return {S.One: node} if node != 0 else {}
        if node not in self._done:
            terms = self._split(node) if node != self.x else None
            self._done[node] = {node: S.One} if terms is None or len(terms) > _MOST_TERMS else terms
        return self._done[node]

    def _is_free(self, node: Expr) -> bool:
        return self.source not in leaves(node)

    def _split(self, node: Expr) -> Terms | None:
        if node.is_Add or node.is_Mul:
            free = node.func(*filter(self._is_free, node.args))
            parts = [self(part) for part in node.args if not self._is_free(part)]
            if node.is_Add:
                return _merged([self(free), *parts])
            terms = {S.One: free}
            for part in parts:
                terms = _product(terms, part)
                if len(terms) > _MOST_TERMS:
                    return None
            return terms
        if isinstance(node, Weighted):
            weight, term = node.args
            if not self._is_free(weight):
                return _product(self(weight), self(term))
            return {statistic: Weighted(weight, c) for statistic, c in self(term).items()}
        if isinstance(node, IfElse) and self._is_free(node.args[0]):
            return self._branches(*node.args)
        if node.is_Pow and self._is_free(node.exp):
            return self._power(node.base, node.exp)
        if isinstance(node, sympy.exp):
            return self._exponential(self(node.exp))
        if isinstance(node, Log):
            return self._logarithm(node.args[0]) or self._by_cases(node)
        return None

    def _branches(self, condition: Expr, if_true: Expr, if_false: Expr) -> Terms:
        yes, no = self(if_true), self(if_false)
        return {s: IfElse(condition, yes.get(s, S.Zero), no.get(s, S.Zero)) for s in yes | no}

    def _monomial(self, node: Expr) -> tuple[Expr, Expr] | None:
        """(c, k), if the node is c·xᵏ for a positive x."""
        terms = self(node)
        if len(terms) != 1 or not is_positive(self.x):
            return None
        ((statistic, coefficient),) = terms.items()
        power = power_of(statistic, self.x)
        return None if power is None else (coefficient, power)

    def _power(self, base: Expr, exponent: Expr) -> Terms | None:
        if monomial := self._monomial(base):
            return {self.x ** (monomial[1] * exponent): monomial[0] ** exponent}
        return _product(self(base), self(base)) if exponent == 2 else None

    def _exponential(self, exponent: Terms) -> Terms | None:
        power = exponent.get(Log(self.x), S.Zero)
        if not (power.is_Number and set(exponent) <= {S.One, Log(self.x)}):
            return None
        return {self.x**power: sympy.exp(exponent.get(S.One, S.Zero))}

    def _logarithm(self, argument: Expr) -> Terms | None:
        if monomial := self._monomial(argument):
            return {Log(self.x): monomial[1], S.One: Log(monomial[0])}
        terms = self(argument)
        if set(terms) == {S.One, self.x} and terms[S.One] + terms[self.x] == 0:
            return {Log(1 - self.x): S.One, S.One: Log(terms[S.One])}
        return None

    def _by_cases(self, node: Expr) -> Terms | None:
        """log(1 - p·z), for a z that is 0 or 1, is log(1 - p) or nothing."""
        if self._cases == _DEEPEST_CASES:
            return None
        for part in filter(self._is_free, nodes(node)):
            low = self.two_values(part) if isinstance(part, Leaf) else None
            low = 0 if isinstance(part, Predicate) else low
            if low is not None:
                first, second = (
                    rewrite(node, {part: sympy.Integer(v)}.get) for v in (low, low + 1)
                )
                self._cases += 1
                terms = self._branches(Equal(part, low), first, second)
                self._cases -= 1
                return terms
        return None
