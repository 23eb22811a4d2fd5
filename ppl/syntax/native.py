"""Reads the native language, whose grammar is `model.lark`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lark import v_args

from ppl.errors import ModelError, Source
from ppl.syntax.builder import Builder, Word, cover, make_call, without_words
from ppl.syntax.limits import check_size
from ppl.syntax.mistakes import Habit
from ppl.syntax.parser import Parser
from ppl.syntax.tree import Call, Draw, Range, Reading, Target
from ppl.syntax.vocabulary import DISTRIBUTIONS

_WRAP = "put a BUGS or JAGS model inside 'model { ... }'"
_CONTINUING = {"SIGN", "TIMES", "COMPARE", "CIRCUMFLEX", "COLON", "AND", "OR", "NOT", "IN"}
_CONTINUING |= {"TILDE", "EQUAL"}

_HABITS = (
    Habit(r"<-", "'<-' is BUGS notation", f"write '=', or {_WRAP}"),
    Habit(r"\*\*", "'**' is not an operator", "write powers with '^'"),
    Habit(r"%\*%", "'%*%' is not an operator", "write matrix products with '@'"),
    Habit(r"&&?|\|\|?|!(?!=)", "this is not an operator", "write 'and', 'or' or 'not'"),
    Habit(r"/\*", "'/*' does not start a comment", "start comments with '#'"),
    Habit(
        r"^ *(import|from|def) +\w.*|^ *with +\w.*|\b(pm|pymc|np|numpy|dist|numpyro)\.\w+",
        "this looks like Python",
        "write statements alone, with no imports or prefixes: mu ~ Normal(0, 1)",
    ),
    Habit(
        r"\bfor\b.*(\brange\(.*|: *(#.*)?$)\s*.*|\bfor *\(? *\w+ *=",
        "this is not how a loop is written",
        "write: for i in 1:N { ... }",
    ),
    Habit(r"\b[^\W\d]\w*\.\w+", "a name cannot contain '.'", f"use '_', or {_WRAP}"),
    Habit(
        r"(?<=\)) *[TIC] *[(\[]",
        "bounds cannot follow a distribution",
        "write Truncated(Normal(0, 1), lower=0), or Censored(...) for censored observations",
    ),
    Habit(
        r"(^|(?<=[{;])) *(log|logit|probit|cloglog) *\(",
        "a function cannot stand on the left",
        "apply its inverse on the right, as in p = ilogit(...)",
    ),
    Habit(
        r"^ *[-+*/^@](?!/)",
        "a statement cannot start with an operator",
        "to go on with a line, end it with the operator",
    ),
)


@v_args(inline=True)
class _NativeBuilder(Builder):
    def model(self, *children: Any) -> Reading:
        return Reading(without_words(children))

    def draw(self, target: Target, tilde: Word, distribution: Call) -> Draw:
        if rules := DISTRIBUTIONS.get(distribution.function):
            raise ModelError(
                f"'{distribution.function}' is a BUGS distribution",
                distribution.span,
                f"{_WRAP}, or write {rules[0].template}",
            )
        return super().draw(target, tilde, distribution)

    def array(self, *bracketed: Any) -> Call:
        call = make_call("array", bracketed, cover(bracketed[0], bracketed[-1]))
        if call.keywords or not call.arguments:
            raise ModelError("an array is a list of values", call.span, "write it as [1, 2, 3]")
        return call

    def open_range(self, *children: Any) -> Range:
        first, last = (None if isinstance(c, Word) else c for c in (children[0], children[-1]))
        return Range(first, last, cover(children[0], children[-1]))


def _join_lines(words: Iterator[Word], brackets: list[Word]) -> Iterator[Word]:
    """Drop the line ends inside brackets, after an operator and before a loop's body."""
    line_end, goes_on = None, True
    for word in words:
        if word != "\n":
            if line_end and word != "{":
                yield line_end
            line_end, goes_on = None, word.type in _CONTINUING
            yield word
        elif not (line_end or goes_on or (brackets and brackets[-1] != "{")):
            line_end = word


NATIVE = Parser("model.lark", ("model", "expression"), _NativeBuilder(), _join_lines, _HABITS)


def read_native(source: Source) -> Reading:
    reading = NATIVE.parse(source, "model")
    check_size(reading.statements)
    return reading
