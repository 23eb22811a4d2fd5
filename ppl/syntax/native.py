"""Reads the native language, whose grammar is `model.lark`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lark import v_args

from ppl.errors import ModelError, Source
from ppl.syntax.builder import Block, Builder, Word, cover, make_call, without_words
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
    Habit(
        r"(?<=_lp[dm]f\()[^|\n]*\||^[^~=|\n]*\|(?=[^~=\n]*~)",
        "there is no '|' for conditioning",
        "write y ~ Normal(mu, 1), or logpdf(Normal(mu, 1), y) for the value of its density",
    ),
    Habit(r"\.T\b|(?<=[\w)\]])'", "this is not how to transpose", "write transpose(X)"),
    Habit(r"\.[*/^]", "this is not an operator", "'*', '/' and '^' work element by element"),
    Habit(r"\[[^][\n]*\bfor\b", "a list cannot hold a loop", "write for i in 1:N { x[i] = ... }"),
    Habit(r"\) *\[", "only a name can be indexed", "write element(expression, i)"),
    Habit(
        r"\bfor +\w+ +in\b[^{\n]*, *\w+ +in\b|\bfor +\w+ *,",
        "a loop has one counter",
        "nest the loops: for i in 1:N { for j in 1:M { ... } }",
    ),
    Habit(r"&&?|\|\|?|!(?!=)", "this is not an operator", "write 'and', 'or' or 'not'"),
    Habit(r"/\*", "'/*' does not start a comment", "start comments with '#'"),
    Habit(
        r"^ *(import|from|def) +\w.*|^ *with +\w.*|\b(pm|pymc|np|numpy|dist|numpyro)\.\w+",
        "this looks like Python",
        "write statements alone, with no imports or prefixes: mu ~ Normal(0, 1)",
    ),
    Habit(
        r"\bfor\b.*(\brange\(.*|: *(#.*)?$)\s*.*|\bfor *\(? *\w+ *="
        r"|\bfor\b.*\.\..*|\bfor\b[^{\n]*~",
        "this is not how a loop is written",
        "write: for i in 1:N { ... }",
    ),
    Habit(
        r"(?<=[\w)]):[\w +-]+:",
        "a range has no step",
        "scale a plain one, as in 2 * (1:N) - 1",
    ),
    Habit(r"\b[^\W\d]\w*\.\w+", "a name cannot contain '.'", f"use '_', or {_WRAP}"),
    Habit(
        r"(?<=\)) *[TIC] *[(\[]",
        "bounds cannot follow a distribution",
        "write Truncated(Normal(0, 1), lower=0), or Censored(...) for censored observations",
    ),
    Habit(
        r"(^|(?<=[{;])) *\w+\([^~=\n]*~",
        "a function cannot stand on the left",
        "to observe log(y), use LogNormal; or transform the data, or give a new name its '~'",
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

    def draw(self, target: Target, tilde: Word, distribution: Call) -> Draw | Block:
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
