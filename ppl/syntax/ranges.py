"""The BUGS reading of a range. JAGS takes `1:N-1` as `(1:N) - 1`, and BUGS as `1:(N - 1)`."""

from __future__ import annotations

from ppl.syntax.builder import cover
from ppl.syntax.tree import Call, Expression, Range

_ARITHMETIC = ("+", "neg", "*", "/")


def widen(node: Expression) -> Range | None:
    """An index or a loop's values as BUGS reads them, if that differs from what was parsed."""
    if isinstance(node, Range) or _count_colons(node) != 1:
        return None
    return Range(*_split(node), node.span)


def _count_colons(node: Expression) -> int:
    """How many colons stand outside all brackets."""
    if isinstance(node, Call) and node.function in _ARITHMETIC:
        return sum(map(_count_colons, node.arguments))
    return isinstance(node, Range)


def _split(node: Expression) -> tuple[Expression, Expression]:
    """The text before the one colon of an expression, and the text after it."""
    if isinstance(node, Range):
        assert node.first and node.last
        return node.first, node.last
    assert isinstance(node, Call)
    at = next(i for i, operand in enumerate(node.arguments) if _count_colons(operand))
    before, after = _split(node.arguments[at])
    if node.function == "neg":
        return Call("neg", (before,), cover(node, before)), after
    return (
        chain(node.function, (*node.arguments[:at], before)),
        chain(node.function, (after, *node.arguments[at + 1 :])),
    )


def chain(operator: str, operands: tuple[Expression, ...]) -> Expression:
    """Operands joined by an operator; one alone needs none."""
    if len(operands) == 1:
        return operands[0]
    return Call(operator, operands, cover(operands[0], operands[-1]))
