"""Prints trees in the native syntax, with just the brackets that keep their shape."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import indent

from ppl.syntax.tree import (
    Assign,
    Call,
    Draw,
    Expression,
    Index,
    Loop,
    Name,
    Number,
    Range,
    Reading,
    Statement,
    Tree,
)

_OR, _AND, _NOT, _COMPARISON, _RANGE, _SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(10)
_LEVELS = {"or": _OR, "and": _AND, "*": _PRODUCT, "/": _PRODUCT, "@": _PRODUCT}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def show(node: Tree | Reading | Statement | Expression) -> str:
    """Native text for a node. What only BUGS can say is set off by comments."""
    match node:
        case Tree(_, (reading,)):
            return show(reading)
        case Tree(_, readings):
            return "".join(f"# read as {r.dialect}\n{show(r)}" for r in readings)
        case Reading(statements, prelude, declarations):
            shapes = "".join(f"# var {d.name}[{_list(d.shape)}]\n" for d in declarations)
            data = f"# data\n{_lines(prelude)}# model\n" if prelude else ""
            return shapes + data + _lines(statements)
        case Draw(target, distribution):
            return f"{show(target)} ~ {show(distribution)}"
        case Assign(target, value):
            return f"{show(target)} = {show(value)}"
        case Loop(counter, values, body):
            return f"for {counter} in {show(values)} {{\n{indent(_lines(body), '  ')}}}"
    return _expression(node)[0]


def _lines(statements: Iterable[Statement]) -> str:
    return "".join(f"{show(statement)}\n" for statement in statements)


def _list(nodes: Iterable[Expression]) -> str:
    return ", ".join(map(show, nodes))


def _operand(node: Expression | None, loosest: int) -> str:
    if node is None:
        return ""
    text, level = _expression(node)
    return text if level >= loosest else f"({text})"


def _expression(node: Expression) -> tuple[str, int]:
    """The text of an expression, and how tightly it binds."""
    match node:
        case Number(value):
            return repr(float(value)).removesuffix(".0"), _ATOM
        case Name(name):
            return name, _ATOM
        case Index(name, indexes):
            return f"{name}[{_list(indexes)}]", _ATOM
        case Range(first, last):
            return f"{_operand(first, _SUM)}:{_operand(last, _SUM)}", _RANGE
    return _call(node)


def _call(call: Call) -> tuple[str, int]:
    match call.function, call.arguments:
        case "array", elements:
            return f"[{_list(elements)}]", _ATOM
        case "neg", (operand,):
            return f"-{_operand(operand, _SIGNED)}", _SIGNED
        case "not", (operand,):
            return f"not {_operand(operand, _NOT)}", _NOT
        case "^", (base, exponent):
            return f"{_operand(base, _ATOM)}^{_operand(exponent, _SIGNED)}", _POWER
        case "+", (first, *rest):
            return _operand(first, _PRODUCT) + "".join(map(_later_term, rest)), _SUM
        case operator, operands if operator in _COMPARISONS:
            return f" {operator} ".join(_operand(side, _RANGE) for side in operands), _COMPARISON
        case operator, (first, *rest) if operator in _LEVELS:
            level = _LEVELS[operator]
            texts = [_operand(first, level), *(_operand(other, level + 1) for other in rest)]
            return f" {operator} ".join(texts), level
    named = (f"{name}={show(value)}" for name, value in call.keywords)
    return f"{call.function}({', '.join([*map(show, call.arguments), *named])})", _ATOM


def _later_term(term: Expression) -> str:
    match term:
        case Call("neg", (operand,)):
            return f" - {_operand(operand, _PRODUCT)}"
    return f" + {_operand(term, _PRODUCT)}"
