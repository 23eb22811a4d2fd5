"""Reads a model, in either dialect, into one tree with source spans."""

from __future__ import annotations

from ppl.errors import ModelError, Source, UsageError
from ppl.syntax.bugs import is_bugs
from ppl.syntax.limits import MAX_CHARACTERS, check_size
from ppl.syntax.lowering import DIALECTS, read_bugs
from ppl.syntax.native import NATIVE, read_native
from ppl.syntax.printer import show
from ppl.syntax.tree import Expression, Tree

__all__ = ["parse", "parse_expression", "show"]


def parse(text: str, name: str = "model", dialect: str | None = None) -> Tree:
    """The tree of a model, which messages call `name`.

    `dialect`, "jags" or "bugs", chooses between the readings of a text in the BUGS dialect.
    """
    if dialect not in (None, *DIALECTS):
        raise UsageError(f"there is no dialect '{dialect}'", help="choose 'jags' or 'bugs'")
    source = _source(text, name)
    if is_bugs(source.text):
        return read_bugs(source, dialect)
    return Tree(source, (read_native(source),))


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
