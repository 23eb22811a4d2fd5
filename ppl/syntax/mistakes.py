"""Turns the place where a parser stopped into a cause and a fix."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Set
from typing import NamedTuple

from ppl.errors import ModelError, Span

_CLOSING = {"(": ")", "[": "]", "{": "}"}
_REACH = 200
_LONGEST_QUOTE = 30
_LOOKALIKES = {
    "−–—‐‑‒": "-",
    "∼˜～": "~",
    "×·⋅∗": "*",
    "÷⁄": "/",
    "ˆ": "^",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "←": "<-",
    "（": "(",
    "）": ")",
    "，": ",",
}


class Habit(NamedTuple):
    """A way of writing from another language. It is blamed if the parser stops inside a match."""

    pattern: str
    cause: str
    help: str


_COMMON_HABITS = (
    Habit(
        r"\b(parameters|transformed \w+|generated quantities|functions)\s*\{|\btarget\s*\+="
        r"|\b(int|real|vector|matrix|simplex|array)(\s*<\s*(lower|upper)|(\[.*\])? +\w+\s*[;\[])",
        "this looks like Stan",
        "write only the '~' and '=' statements: there are no declarations of types",
    ),
    Habit(
        r"\b(if|else)\b *[^~=\s].*|\belse\b|\?",
        "there is no 'if' or 'else'",
        "choose between values with ifelse(condition, a, b)",
    ),
    Habit(r"\bwhile\b *[^~=\s].*", "there is no 'while'", "use a 'for' loop over a fixed range"),
    Habit(
        r"[-+*/]=",
        "a variable cannot be updated: each is defined once",
        "give each step an element of its own, or use sum(...)",
    ),
    Habit(
        r"~ *([-(\[0-9.]|[\w.]+ *[-+*/\[])",
        "'~' is not followed by a distribution",
        "put the formula inside one, as in y ~ Normal(a + b * x, sigma), or give a value with '='",
    ),
    Habit(
        r"^ *[\w.]+ *,[^~=\n]*[~=]",
        "a statement has one target",
        "give each a statement of its own, or make them elements of one array",
    ),
    Habit(
        r"[=!]= *[\"']",
        "a model has no quoted text",
        "a text column has codes from 1, in sorted order: compare it with a code, or index by it",
    ),
    Habit(r"//", "'//' does not start a comment", "start comments with '#'"),
    Habit(r"%[%/]*(?![*%])", "there is no remainder operator", "write a - b * floor(a / b)"),
    Habit(r"\] *\[", "an array takes one pair of brackets", "write x[i, j] for x[i][j]"),
    Habit(
        r"[\"'‘’“”`]",
        "a model has no quoted text",
        "write names without quotes, and give labels in the data",
    ),
    Habit(
        r"(?<![\w.])[0-9.]+(?![eE][-+]?[0-9])[^\W\d]|(?<![\w.])[0-9.]+ *\(|\) *\(",
        "an operator is missing",
        "write products with '*', as in 2 * x",
    ),
    Habit(
        r"[<>]=? *[\w.\[\]]+ *[<>]",
        "comparisons do not chain",
        "multiply them: (a < x) * (x < b)",
    ),
)

# The first terminal that the parser could have taken says what kind of thing is missing.
_EXPECTATIONS = (
    ("MODEL", "'model {'", "statements go between 'model {' and its '}'"),
    ("NUMBER", "a value", "a value is a number, a name, a call or an expression in brackets"),
    ("TILDE", "'~' or '='", "a statement is 'name ~ distribution' or 'name = expression'"),
    ("FOR", "a statement", "a statement starts with a name or with 'for'"),
    ("IN", "'in'", "write a loop as: for (i in 1:N) { ... }"),
    ("NAME", "a name", "names start with a letter, and 'for' and 'in' are reserved"),
    ("LPAR", "'('", "a distribution is followed by its arguments in brackets"),
    ("LBRACE", "'{'", "put the statements between '{' and '}'"),
    ("RBRACE", "the end of the statement", "a '~' takes one distribution, and no arithmetic"),
    ("$END", "the end of the model", "is there a '}' too many above?"),
)


def explain(
    place: Span, expected: Set[str], bracket: Span | None, habits: Iterable[Habit]
) -> ModelError:
    """The error for a stop at `place`, inside `bracket`. No terminal fits a stray character."""
    for lookalikes, plain in _LOOKALIKES.items():
        if place.text and place.text in lookalikes:
            return ModelError(f"{_describe(place)} is a typographic sign", place, f"type '{plain}'")
    for habit in (*habits, *_COMMON_HABITS):
        if blamed := _match_around(habit.pattern, place):
            return ModelError(habit.cause, blamed, habit.help)
    if not expected:
        return ModelError(f"{_describe(place)} has no meaning here", place, "remove it")
    if bracket and _is_never_closed(bracket):
        fix = f"add the matching '{_CLOSING[bracket.text]}'"
        return ModelError(f"this '{bracket.text}' is never closed", bracket, fix)
    if place.text in _CLOSING.values() and not (bracket and _CLOSING[bracket.text] == place.text):
        fix = "remove it, or add the bracket that it should close"
        return ModelError(f"this '{place.text}' closes nothing", place, fix)
    return _unexpected(place, expected, in_list=bracket is not None and bracket.text != "{")


def _unexpected(place: Span, expected: Set[str], in_list: bool) -> ModelError:
    found = _describe(place)
    # An operator can follow only where a value has just ended.
    if "SIGN" not in expected or "NUMBER" in expected:
        for terminal, wanted, fix in _EXPECTATIONS:
            if terminal in expected:
                return ModelError(f"expected {wanted}, but found {found}", place, fix)
    missing = "a comma" if in_list else "a line break"
    return ModelError(f"did not expect {found}", place, f"is an operator or {missing} missing?")


def _describe(place: Span) -> str:
    text = place.source.text[place.start : place.stop]
    if text in ("", "\n"):
        return "the end of the line" if text else "the end of the text"
    if len(text) == 1 and not (text.isascii() and text.isprintable()):
        return f"the character U+{ord(text):04X} {unicodedata.name(text, '')}".rstrip()
    return f"'{place.text[:_LONGEST_QUOTE]}'"


def _match_around(pattern: str, place: Span) -> Span | None:
    """A match that includes the start of `place`."""
    window = max(0, place.start - _REACH), place.start + _REACH
    for match in re.compile(pattern, re.MULTILINE).finditer(place.source.text, *window):
        if match.start() <= place.start < match.end():
            return Span(place.source, match.end() - len(match[0].lstrip()), match.end())
    return None


def _is_never_closed(bracket: Span) -> bool:
    steps = {bracket.text: 1, _CLOSING[bracket.text]: -1}
    depth = 0
    for match in re.finditer(r"#.*|[][(){}]", bracket.source.text[bracket.start :]):
        depth += steps.get(match[0], 0)
        if depth == 0:
            return False
    return True
