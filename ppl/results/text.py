"""Numbers, lists and tables as people read them."""

from __future__ import annotations

import html
import math
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence

Table = Sequence[Sequence[str]]
"""Rows of cells. The first row holds the headings, and the first column the names."""
Parts = tuple[str, Table, Sequence[str]]
"""A heading, a table, and the remarks under it."""

MISSING = "-"
_LINE_WIDTH = 100


def fixed(value: float, decimals: int) -> str:
    return MISSING if math.isnan(value) else f"{value:z.{decimals}f}"


def to_precision(value: float, unit: float) -> str:
    """`value` down to the decimal place of the leading digit of `unit`."""
    if not (math.isfinite(value) and math.isfinite(unit) and unit > 0):
        return MISSING if math.isnan(value) else f"{value:z.4g}"
    place, leading = math.floor(math.log10(unit)), math.floor(math.log10(abs(value) or unit))
    if place >= -7 and leading < 12:
        return fixed(value, max(0, -place))
    return f"{value:.{min(max(leading - place, 1), 15)}e}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b, c, d and 7 more`."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def printable(text: str) -> str:
    """A user's text with spaces for the characters that would drive a terminal or end a line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else " " for letter in text)


class Report(ABC):
    """A result that shows itself as a table, in a terminal or a notebook."""

    @abstractmethod
    def _parts(self) -> Parts: ...

    def __repr__(self) -> str:
        return _plain_report(*self._parts())

    def _repr_html_(self) -> str:
        return _html_report(*self._parts())


def _plain_report(heading: str, table: Table, remarks: Sequence[str]) -> str:
    wrapped = [
        textwrap.fill(printable(remark), _LINE_WIDTH, break_on_hyphens=False) for remark in remarks
    ]
    return "\n\n".join(filter(None, [heading, _plain_table(table), "\n".join(wrapped)]))


def _plain_table(table: Table) -> str:
    """Names aligned on the left and the other cells on the right."""
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [pad + cell for pad, cell in zip(pads[1:], row[1:], strict=True)]
        lines.append("  ".join([row[0] + pads[0], *cells]).rstrip())
    return "\n".join(lines)


def _width(cell: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF") - bool(unicodedata.combining(letter))
        for letter in cell
    )


def _html_report(heading: str, table: Table, remarks: Sequence[str]) -> str:
    """The same for a notebook, with all the text escaped."""

    def cells(tag: str, row: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)

    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in table[1:])
    head = f"<thead><tr>{cells('th', table[0])}</tr></thead>"
    # The two classes stop Jupyter and MathJax from typesetting text between dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{cells("p", [heading])}'
        f"<table>{head}<tbody>{body}</tbody></table>{cells('p', remarks)}</div>"
    )


def json_number(value: float) -> float | None:
    """Strict JSON has no NaN or infinity."""
    return value if math.isfinite(value) else None
