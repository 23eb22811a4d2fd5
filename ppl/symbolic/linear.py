"""Expressions that are linear or quadratic in some reads, with the data kept apart."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, S

from ppl.algebra import IfElse, Weighted
from ppl.graph import Table, reads
from ppl.graph.rows import Array, full

Form = dict[Expr, Expr]  # read to coefficient, which the data settle; the key 1 has the constant
Linear = dict[Expr, Form]  # Σ weight·form, where a weight depends on other unknowns or is 1


class Product(NamedTuple):
    """weight·left·right"""

    weight: Expr
    left: Form
    right: Form


def separate(expression: Expr) -> tuple[Expr, Expr]:
    """A product's factors that the data settle, and the others."""
    factors = sympy.Mul.make_args(expression)
    known = sympy.Mul(*(factor for factor in factors if not reads(factor)))
    return known, sympy.Mul(*filter(reads, factors))


def _scaled(form: Form, factor: Expr) -> Form:
    return form if factor == 1 else {key: factor * value for key, value in form.items()}


def linear(node: Expr, variables: Collection[Expr]) -> Linear | None:
    if reads(node).isdisjoint(variables):
        known, weight = separate(node)
        return {weight: {S.One: known}}
    if node in variables:
        return {S.One: {node: S.One}}
    moving = [part for part in node.args if not reads(part).isdisjoint(variables)]
    rest = [part for part in node.args if reads(part).isdisjoint(variables)]
    if node.is_Mul and len(moving) == 1 and (inner := linear(moving[0], variables)):
        known, factor = separate(sympy.Mul(*rest))
        return {factor * weight: _scaled(form, known) for weight, form in inner.items()}
    if isinstance(node, IfElse) and reads(condition := node.args[0]).isdisjoint(variables):
        yes, no = (linear(branch, variables) for branch in node.args[1:])
        if yes is None or no is None or not reads(condition):
            return None
        chosen = {IfElse(condition, weight, 0): form for weight, form in yes.items()}
        return chosen | {IfElse(condition, 0, weight): form for weight, form in no.items()}
    if not node.is_Add:
        return None
    total: Linear = {}
    offsets = (sympy.Add(*(p for p in rest if not reads(p))), sympy.Add(*filter(reads, rest)))
    for part in [*moving, *(offset for offset in offsets if offset != 0)]:
        if (terms := linear(part, variables)) is None:
            return None
        for weight, form in terms.items():
            merged = total.setdefault(weight, {})
            merged |= {key: merged.get(key, S.Zero) + value for key, value in form.items()}
    return total


def quadratic(node: Expr, variables: Collection[Expr]) -> list[Product] | None:
    """The terms of an expression that depend on the variables, if they are at most quadratic."""
    if reads(node).isdisjoint(variables):
        return []
    if node.is_Add:
        parts = [quadratic(part, variables) for part in node.args]
        return None if None in parts else [term for part in parts for term in part or ()]
    if isinstance(node, IfElse) and reads(node.args[0]).isdisjoint(variables):
        condition, yes, no = node.args[0], *(quadratic(part, variables) for part in node.args[1:])
        if yes is None or no is None:
            return None
        return [term._replace(weight=IfElse(condition, term.weight, 0)) for term in yes] + [
            term._replace(weight=IfElse(condition, 0, term.weight)) for term in no
        ]
    factors = node.args if node.is_Mul or isinstance(node, Weighted) else (node,)
    moving = [factor for factor in factors if not reads(factor).isdisjoint(variables)]
    known, weight = separate(sympy.Mul(*(f for f in factors if reads(f).isdisjoint(variables))))
    if len(moving) == 1 and moving[0].is_Pow and moving[0].exp == 2:
        moving = [moving[0].base] * 2
    if len(moving) == 1 and moving[0] is not node and moving[0] not in variables:
        inner = quadratic(moving[0], variables)
        return inner and [Product(weight * w, _scaled(a, known), b) for w, a, b in inner]
    left, right, *more = (
        linear(factor, variables) for factor in [*moving, S.One][: max(2, len(moving))]
    )
    if more or left is None or right is None:
        return None
    return [
        Product(weight * u * v, _scaled(a, known), b)
        for u, a in left.items()
        for v, b in right.items()
        if {*a, *b} != {S.One}
    ]


def coefficients(table: Table, form: Form, keys: Collection[Expr]) -> Array:
    """(row × key)"""
    return np.stack(
        [full(table.evaluate(form.get(key, S.Zero)), table.rows) for key in keys], axis=1
    )
