"""Tree nodes from the rules that the two grammars have in common."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

from lark import Token, Transformer, v_args

from ppl.errors import ModelError, Span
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
    Statement,
    Target,
)

_OPERATORS = {"**": "^", "%*%": "@", "&&": "and", "&": "and", "||": "or", "|": "or", "!": "not"}


class Word(Token):
    """A token that knows its source, which leaves the builders with no state of their own."""

    span: Span


class Keyword(NamedTuple):
    name: Word
    value: Expression


class Block(NamedTuple):
    statements: tuple[Statement, ...]
    span: Span


def cover(first: Any, last: Any) -> Span:
    """The span from the start of one word or node to the end of another."""
    return Span(first.span.source, first.span.start, last.span.stop)


def without_words(children: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(child for child in children if not isinstance(child, Word))


def slots(bracketed: Sequence[Any]) -> Iterator[Any]:
    """What stands between the brackets and commas of a list, with a Span for each blank."""
    for before, child in pairwise(bracketed):
        if not isinstance(child, Word):
            yield child
        elif isinstance(before, Word):
            yield Span(child.span.source, before.span.stop, child.span.start)


def indexes_in(bracketed: Sequence[Any]) -> tuple[Expression, ...]:
    """A blank index is the whole of its axis."""
    return tuple(Range(None, None, s) if isinstance(s, Span) else s for s in slots(bracketed))


def _flattened(*items: Statement | Block) -> tuple[Statement, ...]:
    nested = (item.statements if isinstance(item, Block) else (item,) for item in items)
    return tuple(chain.from_iterable(nested))


def make_call(function: str, bracketed: Sequence[Any], span: Span) -> Call:
    """A call from its list of arguments, which may end in a comma."""
    items = list(slots(bracketed))
    if isinstance(items[-1], Span):
        items.pop()
    arguments: list[Expression] = []
    keywords: dict[str, Expression] = {}
    for item in items:
        if isinstance(item, Span):
            raise ModelError("a value is missing here", item, "add it, or remove the extra comma")
        if isinstance(item, Keyword):
            if item.name in keywords:
                raise ModelError(f"'{item.name}' is given twice", item.name.span, "remove one")
            keywords[str(item.name)] = item.value
        elif keywords:
            raise ModelError(
                "an argument without a name follows a named one",
                item.span,
                "name this argument too, or move it forward",
            )
        else:
            arguments.append(item)
    return Call(function, tuple(arguments), span, tuple(keywords.items()))


@v_args(inline=True)
class Builder(Transformer):
    """Each method takes the children of the rule of its name, punctuation included."""

    def number(self, word: Word) -> Number:
        value = float(word.removesuffix("L"))
        if math.isinf(value):
            raise ModelError("this number is too large", word.span, "the largest is about 1e308")
        return Number(value, word.span)

    def name(self, word: Word) -> Name:
        return Name(str(word), word.span)

    def group(self, opening: Word, inner: Expression, closing: Word) -> Expression:
        return replace(inner, span=cover(opening, closing))

    def call(self, name: Word, *bracketed: Any) -> Call:
        return make_call(str(name), bracketed, cover(name, bracketed[-1]))

    def keyword(self, name: Word, _equals: Word, value: Expression) -> Keyword:
        return Keyword(name, value)

    def index(self, name: Word, *bracketed: Any) -> Index:
        return Index(str(name), indexes_in(bracketed), cover(name, bracketed[-1]))

    def range(self, first: Expression, _colon: Word, last: Expression) -> Range:
        return Range(first, last, cover(first, last))

    def unary(self, operator: Word, operand: Expression) -> Expression:
        span = cover(operator, operand)
        if operator == "+":
            return replace(operand, span=span)
        return Call("neg" if operator == "-" else "not", (operand,), span)

    def binary(self, left: Expression, operator: Word, right: Expression) -> Call:
        return Call(_OPERATORS.get(operator, str(operator)), (left, right), cover(left, right))

    def sum(self, first: Expression, *rest: Any) -> Call:
        pairs = zip(rest[::2], rest[1::2], strict=True)
        terms = [term if sign == "+" else self.unary(sign, term) for sign, term in pairs]
        return Call("+", (first, *terms), cover(first, rest[-1]))

    def product(self, result: Expression, *rest: Any) -> Expression:
        pairs = zip(rest[::2], rest[1::2], strict=True)
        for operator, run in groupby(pairs, key=lambda pair: pair[0]):
            factors = [factor for _, factor in run]
            if operator == "*":
                result = Call("*", (result, *factors), cover(result, factors[-1]))
            else:
                for factor in factors:
                    result = self.binary(result, operator, factor)
        return result

    def draw(self, target: Target, _tilde: Word, distribution: Call) -> Draw | Block:
        return Draw(target, distribution, cover(target, distribution))

    def assign(self, target: Target, _arrow: Word, value: Expression) -> Assign:
        return Assign(target, value, cover(target, value))

    def block(self, *children: Any) -> Block:
        return Block(_flattened(*without_words(children)), cover(children[0], children[-1]))

    def loop(self, *children: Any) -> Loop:
        counter = next(word for word in children if word.type == "NAME")
        values, body = without_words(children)
        return Loop(str(counter), values, _flattened(body), cover(children[0], body))
