"""The rectangular format of BUGS: a header such as `x[] Y[,1] Y[,2]`, rows of numbers, `END`."""

from __future__ import annotations

import math
import re

import numpy as np

from ppl.data.cells import number
from ppl.data.part import MOST_DIMENSIONS, Array, Column, Part, check_size
from ppl.errors import DataError, Source, Span

_HEADING = r"([^\W\d][\w.]*+) *+\[ *+((?:, *+\d{1,9} *+)*+)\]"
HEADER = re.compile(rf"^[ \t]*+(?:{_HEADING}\s*+)++(?![,;])", re.MULTILINE)
_END = re.compile(r"^[ \t]*+(?:END\b|(?=list *\())|END\s*+\Z|\Z", re.MULTILINE)
_COMMENT = re.compile(r"#[^\n]*")


def split_blocks(source: Source) -> tuple[list[Part], Source]:
    """The rectangular blocks, and the source with spaces in their place."""
    parts, kept, position = [], [], 0
    while "[" in source.text and (header := HEADER.search(source.text, position)):
        end = _END.search(source.text, header.end())
        assert end is not None
        parts.append(_block(Span(source, *header.span()), Span(source, header.end(), end.start())))
        lines = source.text[header.start() : end.end()].split("\n")
        kept += [source.text[position : header.start()], "\n".join(" " * len(x) for x in lines)]
        position = end.end()
    return parts, Source(source.name, "".join(kept) + source.text[position:])


def _block(header: Span, body: Span) -> Part:
    headings = re.findall(_HEADING, header.text)
    rows = _rows(body, len(headings))
    columns: dict[str, dict[tuple[int, ...], Array]] = {}
    for (name, indexes), values in zip(headings, rows.T, strict=True):
        index = tuple(int(each) - 1 for each in indexes.split(",")[1:])
        if index in columns.setdefault(name, {}):
            raise DataError(f"the column {name}[{indexes}] is given twice", header)
        columns[name][index] = values
    part = Part(header.source.name)
    for name, pieces in columns.items():
        with part.reading(name):
            part.add(name, Column(_assemble(name, pieces, len(rows), header)))
    return part


def _rows(body: Span, width: int) -> Array:
    """The values, `width` to a row. A long row may go on over several lines."""
    text = _COMMENT.sub(lambda m: " " * len(m[0]), body.source.text[body.start : body.stop])
    cells = text.split()
    counts = [len(line.split()) for line in text.split("\n")]
    if not cells:
        raise DataError("no rows follow the header", body)
    if len(cells) % width or (width in counts and set(counts) - {0, width} and width > 1):
        odd = [line for line, count in enumerate(counts) if count not in (0, width)]
        start = body.start + sum(len(line) + 1 for line in text.split("\n")[: odd[0]])
        raise DataError(
            f"this row has {counts[odd[0]]} values, but the header has {width} columns",
            Span(body.source, start, body.stop),
            "write NA for a missing value",
        )
    values = {cell: number(cell) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is None:
            start = body.start + next(m for m in re.finditer(r"\S+", text) if m[0] == cell).start()
            place = Span(body.source, start, start + len(cell))
            raise DataError(f"{cell[:40]!r} is not a number", place, "write NA if it is missing")
    return np.array([values[cell] for cell in cells], dtype=float).reshape(-1, width)


def _assemble(name: str, pieces: dict[tuple[int, ...], Array], rows: int, header: Span) -> Array:
    ranks = set(map(len, pieces))
    if len(ranks) > 1 or max(ranks) >= MOST_DIMENSIONS or any(-1 in index for index in pieces):
        raise DataError(f"the columns of '{name}' need equally many indexes, from 1", header)
    shape = (rows, *(max(axis) + 1 for axis in zip(*pieces, strict=True)))
    check_size(math.prod(shape))
    array = np.full(shape, np.nan)
    for index, values in pieces.items():
        np.moveaxis(array, 0, -1)[index] = values
    return array
