"""Reads a model, in either dialect, into one tree with source spans."""

from __future__ import annotations

from ppl.errors import ModelError, Source
from ppl.syntax.limits import MAX_CHARACTERS, check_size
from ppl.syntax.native import NATIVE
from ppl.syntax.printer import show
from ppl.syntax.tree import Expression, Tree

__all__ = ["parse", "parse_expression", "show"]


def parse(text: str, name: str = "model", dialect: str | None = None) -> Tree:
    """The tree of a model, which messages call `name`."""
    source = _source(text, name)
    reading = NATIVE.parse(source, "model")
    check_size(reading.statements)
    return Tree(source, (reading,))


def parse_expression(text: str, name: str = "expression") -> Expression:
    """The tree of one expression of the native language."""
    expression = NATIVE.parse(_source(text, name), "expression")
    check_size([expression])
    return expression


def _source(text: str, name: str) -> Source:
    if len(text) > MAX_CHARACTERS:
        raise ModelError(
            f"the text is longer than {MAX_CHARACTERS:,} characters",
            name,
            "use loops for repeated statements, and give tables of numbers as data",
        )
    return Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
