"""Runs a Lark grammar over a source. Nothing here recurses, whatever the text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from ppl.errors import Source, Span
from ppl.syntax.builder import Builder, Word
from ppl.syntax.limits import MAX_DEPTH, too_deep
from ppl.syntax.mistakes import Habit, explain

# One level of nesting keeps fewer than ten symbols waiting on the parser's stack.
_MAX_STACK = 10 * MAX_DEPTH


@dataclass(frozen=True)
class Parser:
    """A grammar, compiled when it is first used.

    `layout` filters the words on their way to the parser, for the rules that depend on context.
    It is given the list of the brackets that are open, which is kept up to date as it runs.
    """

    grammar: str
    starts: tuple[str, ...]
    builder: Builder
    layout: Callable[[Iterator[Word], list[Word]], Iterator[Word]]
    habits: tuple[Habit, ...]

    @cached_property
    def _lark(self) -> Lark:
        return Lark(
            files("ppl.grammar").joinpath(self.grammar).read_text(encoding="utf-8"),
            parser="lalr",
            lexer="basic",
            start=list(self.starts),
            transformer=self.builder,
            keep_all_tokens=True,
        )

    def parse(self, source: Source, start: str) -> Any:
        """What the builder makes of the rule `start`."""
        parser = self._lark.parse_interactive(start=start)
        brackets: list[Word] = []
        end = len(source.text.rstrip())
        try:
            for word in self.layout(self._words(source), brackets):
                parser.feed_token(word)
                if word in ("(", "[", "{"):
                    brackets.append(word)
                elif word in (")", "]", "}"):
                    brackets.pop()
                if len(brackets) > MAX_DEPTH or len(parser.parser_state.value_stack) > _MAX_STACK:
                    raise too_deep(word.span)
            return parser.feed_token(_word("$END", Span(source, end, end)))
        except UnexpectedCharacters as error:
            stray = error.pos_in_stream or 0
            place, expected = Span(source, stray, stray + 1), set()
        except UnexpectedToken as error:
            place, expected = error.token.span, error.expected
        raise explain(place, expected, brackets[-1].span if brackets else None, self.habits)

    def _words(self, source: Source) -> Iterator[Word]:
        for token in self._lark.lex(source.text):
            start = token.start_pos or 0
            yield _word(token.type, Span(source, start, start + len(token)))


def _word(kind: str, span: Span) -> Word:
    word = Word(kind, span.source.text[span.start : span.stop])
    word.span = span
    return word
