"""Finds the distribution of a node, for BUGS's `cumulative`, `density` and `deviance`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ppl.errors import ModelError
from ppl.syntax.printer import show
from ppl.syntax.templates import substitute
from ppl.syntax.tree import (
    Call,
    Draw,
    Expression,
    Index,
    Loop,
    Name,
    Number,
    Statement,
    Target,
    walk,
)

Loops = tuple[Loop, ...]


def draws(statements: Sequence[Statement], loops: Loops = ()) -> Iterator[tuple[Draw, Loops]]:
    """Each `~` statement, with the loops around it."""
    for statement in statements:
        if isinstance(statement, Loop):
            yield from draws(statement.body, (*loops, statement))
        elif isinstance(statement, Draw):
            yield statement, loops


def distribution_of(
    node: Target, loops: Loops, candidates: Sequence[tuple[Draw, Loops]]
) -> Expression:
    """The distribution of a node that is named inside `loops`, in terms of their counters.

    The candidates are the `~` statements for its array. Without the data, only the text can
    choose among them: the same target in a loop around the node, or else the only one that fits.
    """
    for draw, around in candidates:
        if (
            around == loops[: len(around)]
            and show(draw.target) == show(node)
            and not _names(draw.distribution) & _counters(loops[len(around) :])
        ):
            return _uncensored(draw.distribution)
    fitting = [(draw, around) for draw, around in candidates if not _differs(draw.target, node)]
    if len(fitting) == 1 and (distribution := _move(*fitting[0], node, loops)):
        return distribution
    raise ModelError(
        f"cannot tell which '~' statement defines '{node.span.text}'",
        node.span,
        "put this next to that statement, and write the node with the same indexes",
    )


def _move(draw: Draw, around: Loops, node: Target, loops: Loops) -> Expression | None:
    """A statement's distribution with the node's indexes in place of its counters."""
    values: dict[str, Expression] = {}
    for own, wanted in zip(_indexes(draw.target), _indexes(node), strict=True):
        if isinstance(own, Name) and own.name in _counters(around) - values.keys():
            values[own.name] = wanted
        elif show(own) != show(wanted) or _names(own) & _counters(around):
            return None
    if (_names(draw.distribution) - values.keys()) & _counters(around + loops):
        return None
    return substitute(_uncensored(draw.distribution), values)


def _differs(target: Target, node: Target) -> bool:
    """Whether two references surely name different elements."""
    return len(_indexes(target)) != len(_indexes(node)) or any(
        isinstance(own, Number) and isinstance(wanted, Number) and own.value != wanted.value
        for own, wanted in zip(_indexes(target), _indexes(node), strict=True)
    )


def _uncensored(distribution: Expression) -> Expression:
    while isinstance(distribution, Call) and distribution.function in ("I", "C"):
        distribution = distribution.arguments[0]
    return distribution


def _indexes(target: Target) -> tuple[Expression, ...]:
    return target.indexes if isinstance(target, Index) else ()


def _counters(loops: Loops) -> set[str]:
    return {loop.counter for loop in loops}


def _names(expression: Expression) -> set[str]:
    return {part.name for part in walk(expression) if isinstance(part, Name | Index)}
