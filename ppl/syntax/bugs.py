"""Reads the BUGS dialect, whose grammar is `bugs.lark`, into a tree that keeps its names.

Some calls exist only until the tree is lowered. A pair of brackets is a call of `GROUP`, an index
after one is a call of `ELEMENT`, and bounds are a call of `T`, `I` or `C` on the distribution, with
the keywords lower and upper.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lark import v_args

from ppl.errors import ModelError, Notice, Span
from ppl.syntax.builder import (
    Block,
    Builder,
    Keyword,
    Word,
    cover,
    indexes_in,
    slots,
    without_words,
)
from ppl.syntax.mistakes import Habit
from ppl.syntax.parser import Parser
from ppl.syntax.tree import (
    Assign,
    Call,
    Declaration,
    Draw,
    Expression,
    Index,
    Name,
    Reading,
    Target,
)

GROUP, ELEMENT = "(", "["
OPERATORS = {"+", "*", "/", "^", "@", "<", "<=", ">", ">=", "==", "!=", "neg", "not", "and", "or"}
WRAPPERS = {"T": "Truncated", "I": "Constrained", "C": "Constrained"}

_NOT_NAMED = {GROUP, ELEMENT, "%%", "%/%", *OPERATORS}
_INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
_HEADINGS = ("model", "data", "var", "const", "inits")

_BLANK = r"(?:[\s\u200b\ufeff]|#.*|/\*[\s\S]*?\*/)*+"
_OPENING = re.compile(
    rf"{_BLANK}(?:(?i:model)\b{_BLANK}[{{;\w]|data{_BLANK}{{|(?:var|const)\b{_BLANK}\w|{{"
    r"|(?:[\w.]++\s*+(?:<-|=)\s*+)?(?:function\s*\(|(?P<nimble>(?:nimble::)?nimbleCode\s*\()))"
)
# After the model: the end of an R wrapper, then nothing, or data under a heading of a few words.
_ENDING = re.compile(
    rf"(?:{_BLANK}[;)])*+{_BLANK}(?:\Z|(?P<data>"
    rf"(?:[\w.:]++{_BLANK}){{0,3}}?(?:(?:<-|=)\s*)?list\s*\(|[\w.]+\[[\s,\d]*\]\s*[\w.]))"
)

_HABITS = (
    Habit(r"/\*", "this comment is never closed", "end it with '*/'"),
    Habit(r"[0-9.]+[dD][-+]?[0-9]+\b", "this is not a number", "write 1, 0.5 or 1.0E-3"),
    Habit(r"@", "'@' is not an operator in BUGS", "write matrix products with '%*%'"),
    Habit(
        r"\bfor *(\w+ +in\b|\( *\w+ *=)",
        "this is not how a BUGS loop is written",
        "write: for (i in 1:N) { ... }",
    ),
    Habit(r"< +-", "'<-' has a space in it", "write '<-'"),
    Habit(
        r"(?<=[\[,]) *:|: *[\],]",
        "a range in BUGS needs both of its ends",
        "leave the index blank for the whole extent, as in x[i, ]",
    ),
)


def is_bugs(text: str) -> bool:
    """Whether a text opens as a BUGS model does, and as no native one can."""
    return _OPENING.match(text) is not None


def is_nimble(text: str) -> bool:
    opening = _OPENING.match(text)
    return opening is not None and opening["nimble"] is not None


class _Bounds(NamedTuple):
    letter: str
    items: Sequence[Expression | Span]
    span: Span

    def around(self, distribution: Call, limits: Sequence[Expression | Span]) -> Call:
        if len(limits) != 2:
            raise ModelError(
                f"'{self.letter}' takes a lower and an upper bound",
                self.span,
                f"leave one blank if there is none: dnorm(0, 1) {self.letter}(0, )",
            )
        keywords = tuple(
            (side, limit)
            for side, infinity, limit in zip(
                ("lower", "upper"), ("-Inf", "Inf"), limits, strict=True
            )
            if not isinstance(limit, Span) and limit.span.text != infinity
        )
        span = Span(
            self.span.source,
            min(self.span.start, distribution.span.start),
            max(self.span.stop, distribution.span.stop),
        )
        return Call(self.letter, (distribution,), span, keywords) if keywords else distribution


@v_args(inline=True)
class _BugsBuilder(Builder):
    def program(self, *children: Any) -> Reading:
        *headers, body = without_words(children)
        items = [item for header in headers for item in header]
        return Reading(
            body.statements,
            tuple(item for item in items if not isinstance(item, Declaration)),
            tuple(item for item in items if isinstance(item, Declaration)),
        )

    def prelude(self, _data: Word, body: Block) -> Sequence[Any]:
        return body.statements

    def declarations(self, *children: Any) -> list[Declaration]:
        return [
            Declaration(item.name, item.indexes if isinstance(item, Index) else (), item.span)
            for item in without_words(children)
        ]

    def constants(self, *children: Any) -> list[Assign]:
        keywords: Sequence[Keyword] = without_words(children)
        return [Assign(self.name(name), value, cover(name, value)) for name, value in keywords]

    def group(self, opening: Word, inner: Expression, closing: Word) -> Call:
        return Call(GROUP, (inner,), cover(opening, closing))

    def call(self, name: Word, *bracketed: Any) -> Call:
        if name in OPERATORS:
            fix = "the operators are written -a, !a, a && b and a || b"
            raise ModelError(f"there is no BUGS function called '{name}'", name.span, fix)
        return super().call(name, *bracketed)

    def element(self, array: Call, *bracketed: Any) -> Call:
        return Call(ELEMENT, (array, *indexes_in(bracketed)), cover(array, bracketed[-1]))

    def bounds(self, letter: Word, *bracketed: Any) -> _Bounds:
        span = Span(letter.span.source, letter.span.stop - 1, bracketed[-1].span.stop)
        return _Bounds(letter[-1], list(slots(bracketed)), span)

    def draw(
        self, left: Target | Call, _tilde: Word, distribution: Call, *bounds: _Bounds
    ) -> Draw | Block:
        # Censoring acts on the truncated distribution, whichever is written first.
        for bound in sorted(bounds, key=lambda bound: bound.letter != "T"):
            distribution = bound.around(distribution, bound.items)
        return _drawn(left, distribution, cover(left, bounds[-1] if bounds else distribution))

    def wrapped_draw(self, left: Target | Call, _tilde: Word, bounds: _Bounds) -> Draw | Block:
        distribution, *limits = bounds.items
        if not isinstance(distribution, Call) or distribution.function in _NOT_NAMED:
            fix = f"write dnorm(0, 1) {bounds.letter}(0, )"
            raise ModelError("these bounds have no distribution", bounds.span, fix)
        return _drawn(left, bounds.around(distribution, limits), cover(left, bounds))

    def link(self, link: Call, _arrow: Word, value: Expression) -> Assign:
        return _inverted(link, value, cover(link, value))


def _drawn(left: Target | Call, distribution: Call, span: Span) -> Draw | Block:
    """As in NIMBLE, `logit(p) ~ ...` draws a node `logit_p`, and computes `p` from it."""
    if not isinstance(left, Call):
        return Draw(left, distribution, span)
    target = _linked(left)
    node = replace(target, name=f"{left.function}_{target.name}")
    return Block((Draw(node, distribution, span), _inverted(left, node, span)), span)


def _inverted(link: Call, value: Expression, span: Span) -> Assign:
    target = _linked(link)
    return Assign(target, Call(_INVERSE_LINKS[link.function], (value,), span), span)


def _linked(link: Call) -> Target:
    """The variable inside a link function."""
    if link.function in ("D", "F"):
        cause = f"'{link.function}(...) <-' is not supported"
        raise ModelError(cause, link.span, "there is no 'ode', 'integral' or 'solution'")
    if link.function not in _INVERSE_LINKS:
        fix = f"the link functions are {', '.join(_INVERSE_LINKS)}"
        raise ModelError(f"'{link.function}' cannot stand on the left", link.span, fix)
    match link:
        case Call(_, (Name() | Index() as target,), _, ()):
            return target
    fix = f"write {link.function}(p[i]) <- ..."
    raise ModelError("a link function takes one variable", link.span, fix)


def _find_sections(words: Iterator[Word], brackets: list[Word]) -> Iterator[Word]:
    """Mark the words that head a section, and stop where the model ends."""
    previous = ""
    for word in words:
        if not brackets and word.lower() in _HEADINGS and previous not in (",", "var", "="):
            word.type = word.upper()
        yield word
        previous = word
        source = word.span.source
        if word == "}" and not brackets and (ending := _ENDING.match(source.text, word.span.stop)):
            if ending["data"]:
                warnings.warn(
                    f"{Span(source, *ending.span('data'))}: the text after the model is not read; "
                    "put data and initial values in files of their own, for --data and --init",
                    Notice,
                    stacklevel=1,
                )
            return


BUGS = Parser("bugs.lark", ("program", "expression"), _BugsBuilder(), _find_sections, _HABITS)
