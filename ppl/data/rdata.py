"""R dumps and BUGS data files.

R fills an array first index fastest and BUGS last index fastest, from nearly the same text. A file
whose outermost form is `list(...)` is BUGS's, unless its dimensions are spelled as only R does.
"""

from __future__ import annotations

import functools
from importlib import resources

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput

from ppl.data.part import Part, notify
from ppl.data.rectangular import split_blocks
from ppl.data.rvalues import Arguments, Evaluator, Node, split_name
from ppl.data.values import to_column
from ppl.errors import DataError, Source, Span

_DOUBTS = {
    "rows": "row by row (last index fastest), as BUGS does. If R's dput wrote the file, put "
    "`data <- ` before the list; if it is for BUGS, write `.Data =` to confirm that",
    "columns": "column by column (first index fastest), as R and JAGS do. For the order of BUGS, "
    "write `list(A = structure(.Data = c(...), .Dim = c(2, 3)))`",
}


def r_parts(source: Source) -> list[Part]:
    """A part for each rectangular block, for each list, and for the plain assignments."""
    parts, rest = split_blocks(source)
    assignments: dict[str, Node] = {}
    for statement in _parse(rest):
        name, node = split_name(statement)
        if (entries := _entries(node)) is not None:
            is_bare = name is None and _function(node) == "list"
            part = _part(rest, _named(entries, rest), is_bugs=is_bare)
            part.is_table = _function(node) != "list" and _is_one_length(part)
            parts.append(part)
        elif name is None:
            place = Evaluator(rest).span(node)
            raise DataError("this value has no name", place, "write name <- value")
        else:
            assignments[name] = node
    return [*parts, _part(rest, list(assignments.items()), is_bugs=False)]


def r_value(source: Source) -> np.ndarray:
    """The value of one expression."""
    source = Source(source.name, f"value <- {source.text}")
    first, *others = _parse(source)
    if others:
        raise DataError("there is more than one value")
    return _variable(Evaluator(source), split_name(first)[1])


@functools.cache
def _parser() -> Lark:
    grammar = resources.files("ppl.grammar").joinpath("rdata.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic")


def _parse(source: Source) -> list[Node]:
    try:
        return list(_parser().parse(source.text).children)
    except UnexpectedInput as error:
        start = error.pos_in_stream or 0
        if getattr(getattr(error, "token", None), "type", None) == "$END":
            cause, fix = "the data end too early", "check that every bracket is closed"
        else:
            found = source.text[start : start + 20].split()[0]
            cause = f"unexpected {found!r} in R or BUGS data"
            fix = "data look like y <- c(1, NA) or list(N = 2, y = c(1, NA)); check the commas"
        raise DataError(cause, Span(source, start, start + 1), fix) from None


def _function(node: Node) -> str | None:
    return None if isinstance(node, Token) else str(node.children[0])


def _entries(node: Node) -> list[tuple[str | None, Node]] | None:
    """The members of a list or data frame, or None for any other value."""
    if not isinstance(node, Tree):
        return None
    pairs = Arguments.of(node).pairs
    if _function(node) in ("list", "data.frame"):
        return pairs
    if _function(node) != "structure" or not pairs or _function(pairs[0][1]) != "list":
        return None
    entries = _entries(pairs[0][1]) or []
    names = dict(pairs).get(".Names")  # where R before 4.0 put them
    if isinstance(names, Tree) and len(names.children) == len(entries) + 1:
        texts = [str(name).strip('"') for name in names.children[1:]]
        return [(text, value) for text, (_, value) in zip(texts, entries, strict=True)]
    return entries


def _named(entries: list[tuple[str | None, Node]], source: Source) -> list[tuple[str, Node]]:
    for name, node in entries:
        if name is None:
            raise DataError(
                "this member of the list has no name",
                Evaluator(source).span(node),
                "write name = value, and give each chain's inits a file of their own",
            )
    return [(str(name), node) for name, node in entries]


def _is_one_length(part: Part) -> bool:
    return len({column.values.shape for column in part.columns.values()}) == 1


def _variable(evaluator: Evaluator, node: Node) -> np.ndarray:
    if isinstance(node, Token) and node.type == "NUMBERS" and "," in node:
        raise DataError("several values need c(...) around them", evaluator.span(node))
    return evaluator.value(node)


def _part(source: Source, variables: list[tuple[str, Node]], is_bugs: bool) -> Part:
    part, evaluator = Part(source.name), Evaluator(source, is_bugs)
    doubted: dict[str, list[str]] = {}
    for name, node in variables:
        evaluator.doubts.clear()
        with part.reading(name):
            part.add(name, to_column(name, _variable(evaluator, node)))
            if evaluator.doubts:
                doubted.setdefault(evaluator.doubts[-1], []).append(f"'{name}'")
    for order, names in doubted.items():
        notify(source.name, f"filled {', '.join(names)} {_DOUBTS[order]}")
    return part
