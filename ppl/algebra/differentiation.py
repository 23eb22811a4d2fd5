"""Which nodes a derivative passes through, and each one's partial derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable

import sympy
from sympy import Expr
from sympy.core.function import ArgumentIndexError

from ppl.algebra.logarithms import Log
from ppl.algebra.logic import Weighted
from ppl.algebra.primitive import Primitive
from ppl.algebra.walking import lowered


def differentiable(expr: Expr, symbols: Iterable[Expr]) -> bool:
    """Whether the expression is continuous in these nodes, with known derivatives."""
    nodes = relevant_nodes(expr, set(symbols), lowered, through_jumps=True)
    return not any(
        getattr(node, "jumps", False) or partial_derivative(node, place)[0] is None
        for node, (_, places) in nodes.items()
        if not (node.is_Add or node.is_Mul)
        for place in places
    )


def relevant_nodes(
    expr: Expr,
    targets: Container[Expr],
    lower: Callable[[Expr], Expr | None],
    through_jumps: bool = False,
) -> dict[Expr, tuple[Expr, list[int]]]:
    """The nodes that depend on a target, children first.

    With each comes the form that is computed in its place or, if that is the node itself, the
    places of its arguments that depend on a target.
    """
    found: dict[Expr, tuple[Expr, list[int]]] = {}

    @functools.cache
    def depends(node: Expr) -> bool:
        if node in targets:
            found[node] = node, []
        elif (form := lower(node)) is not None:
            if depends(form):
                found[node] = form, []
        else:
            followed = range(len(node.args)) if through_jumps else _continuous_places(node)
            if places := [place for place in followed if depends(node.args[place])]:
                found[node] = node, places
        return node in found

    depends(expr)
    return found


def _continuous_places(node: Expr) -> Iterable[int]:
    places = range(len(node.args))
    if not isinstance(node, Primitive):
        return places
    return [] if node.jumps else [place for place in places if place not in places[node.conditions]]


def partial_derivative(node: Expr, place: int) -> tuple[Expr | None, dict[Expr, Expr]]:
    """The derivative in one argument, if known, over stand-ins; and what they stand for.

    Stand-ins keep the work independent of the arguments' size.
    """
    fixed_exponent = node.exp if node.is_Pow and node.exp.is_Number else None
    slope, call = _formula(node.func, len(node.args), place, fixed_exponent)
    return slope, {call: node, **dict(zip(call.args, node.args, strict=False))}


@functools.lru_cache(1024)
def _formula(
    function: type, arity: int, place: int, exponent: Expr | None
) -> tuple[Expr | None, Expr]:
    arguments = sympy.symbols(f"argument:{arity}", cls=sympy.Dummy, real=True)
    if function is sympy.Pow:
        base, power = arguments[0], arguments[1] if exponent is None else exponent
        call = sympy.Pow(base, power, evaluate=False)
        slope = Weighted(call, Log(base)) if place else Weighted(power, base ** (power - 1))
        return slope, call
    if not issubclass(function, (Primitive, sympy.exp)):
        return None, sympy.Tuple()
    call = function(*arguments, evaluate=False)
    try:
        return call.fdiff(place + 1), call
    except ArgumentIndexError:
        return None, call
