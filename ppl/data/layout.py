"""How a table is laid out, judged from its first lines: delimiter, header row, decimal mark."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from ppl.data.cells import MISSING, number
from ppl.errors import DataError, Source

SPACES = " "
_ONE_COLUMN = "\x1f"  # A delimiter that no text holds.
_DELIMITERS = ("\t", ";", "|", ",", SPACES, _ONE_COLUMN)
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 500_000
_COMMA_NUMBER = re.compile(r"[-+−]?[\d.]*,\d+(?:[eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+−]?[\d,]*\.\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(?:[.,]\d{3})+")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`names` has an empty name for each unnamed column; `sample` is the first rows below it.

    `above` holds every row before the header, and the values start after `lines` lines.
    """

    delimiter: str
    names: Row
    above: list[Row]
    sample: list[Row]
    lines: int

    def decimal(self, text: str) -> str:
        """The decimal mark. `1,234` alone shows a comma only where semicolons part the cells."""
        cells = [cell for row in self.sample for cell in row]
        commas = [cell for cell in cells if _COMMA_NUMBER.fullmatch(cell)]
        points = [cell for cell in cells if _POINT_NUMBER.fullmatch(cell)]
        if self.delimiter == ";" and not points:
            return "," if re.search(r",\d", text) else "."
        for_comma, for_point = (
            sum(not _THOUSANDS.fullmatch(cell) for cell in each) for each in (commas, points)
        )
        return "," if for_comma > for_point else "."


def prepared(text: str, delimiter: str) -> str:
    """The text with the padding of a table aligned by spaces taken off its line ends."""
    if delimiter != SPACES:
        return text
    return "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))


def split_rows(text: str, delimiter: str) -> Iterator[tuple[Row, int]]:
    """Each row, with the number of lines read up to its end."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        yield [cell.strip() for cell in row], reader.line_num


def matches(names: Iterable[str], wanted: Collection[str]) -> int:
    """How many wanted names are among `names`, but for case and punctuation."""
    return len(set(map(_plain, names)).intersection(map(_plain, wanted)) - {""})


def find_layout(source: Source, wanted: Collection[str] | None, delimiter: str | None) -> Layout:
    """The layout that fits best. With `wanted` None, the table needs no header."""
    end = source.text.find("\n", _SAMPLE_CHARACTERS + source.text.find("\n"))
    head = source.text[: end if end > 0 else None]
    if declared := re.match(r'"?sep=([^\w\s"]|\t)"?\n', head):
        delimiter, head = declared[1], head[declared.end() - 1 :]
    candidates = [each for each in _DELIMITERS if each in head or each == _ONE_COLUMN]
    layouts = [_layout(head, each, wanted) for each in ([delimiter] if delimiter else candidates)]
    if found := [layout for layout in layouts if layout and (delimiter or _fit(layout))]:
        return max(found, key=lambda layout: (matches(layout.names, wanted or ()), _fit(layout)))
    if wanted is None:
        raise DataError("found no rows of numbers", source.name, "write decimals, a row to a line")
    raise DataError(
        "found no table with a row of column names above rows of values",
        source.name,
        "name the columns in the first row; a file may also be JSON, an R dump or a BUGS list",
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _is_word(cell: str) -> bool:
    return number(cell) is None and number(cell, ",") is None


def _layout(head: str, delimiter: str, wanted: Collection[str] | None) -> Layout | None:
    try:
        found = itertools.islice(split_rows(prepared(head, delimiter), delimiter), _SAMPLE_ROWS)
        rows, ends = zip(*found, strict=True)
    except (csv.Error, ValueError):
        return None
    index = _header_index(rows, wanted or ())
    if wanted is None:
        return _matrix_layout(rows, ends, delimiter)
    if index is None or not (sample := [row for row in rows[index + 1 :] if any(row)]):
        return None
    names = _uncommented(rows[index], delimiter)
    first_line = head.split("\n", ends[index] + 1)[ends[index]]
    if _has_row_names(names, sample, delimiter, first_line.startswith('"')):
        names = ["", *names]
    return Layout(delimiter, names, list(rows[:index]), sample, ends[index])


def _uncommented(row: Row, delimiter: str) -> Row:
    """A header without the `#` that NumPy's savetxt puts before it."""
    if row[0] == "#" and delimiter == SPACES:
        return row[1:]
    return [row[0].removeprefix("# "), *row[1:]]


def _header_index(rows: tuple[Row, ...], wanted: Collection[str]) -> int | None:
    """The row with the most wanted names, then the most words, and the first of equals."""
    widths = sorted(len(row) for row in rows if any(row))
    scores, lone = {}, _lone_header(rows)
    for index, row in enumerate(rows[:-1]):
        words = [cell for cell in row if _is_word(cell)]
        if not words:
            continue
        numbers = sum(cell not in MISSING for cell in row) - len(words)
        named = matches(words, wanted) if index == 0 or not numbers else 0
        if len(words) > numbers or named:
            width = widths[(len(widths) - 1) // 2]
            is_plain = not row[0].startswith("#")
            fits = len(row) <= width + 1 or not is_plain
            breadth = min(len(words) + (not row[0]), width) - numbers
            scores[index] = (named * fits, is_plain, breadth, index == lone)
    return max(scores, key=scores.__getitem__, default=None)


def _lone_header(rows: tuple[Row, ...]) -> int | None:
    """In a lone column of numbers, the last word above them: any before it are a title."""
    cells = {index: row[0] for index, row in enumerate(rows) if any(row)}
    numbers = [index for index, cell in cells.items() if not _is_word(cell)]
    if not numbers or any(len(row) > 1 for row in rows):
        return None
    return max((index for index in cells if index < numbers[0]), default=None)


def _has_row_names(names: Row, sample: list[Row], delimiter: str, quoted: bool) -> bool:
    """Whether the header is one name short, as R's write.table leaves it."""
    firsts = [row[0] for row in sample]
    if any(len(row) != len(names) + 1 for row in sample) or len(set(firsts)) < len(firsts):
        return False
    counted = firsts == [str(row) for row in range(1, len(firsts) + 1)]
    counted = counted and (len(names) > 1 or delimiter != ",")  # or it is a decimal comma
    return any(row[-1] for row in sample) and (quoted or counted or all(map(_is_word, firsts)))


def _matrix_layout(rows: tuple[Row, ...], ends: tuple[int, ...], delimiter: str) -> Layout | None:
    """The rows from the first one of numbers. States may be named by numbers, too."""

    def is_values(row: Row) -> bool:
        cells = [cell for cell in row if cell]
        return bool(cells) and 2 * sum(map(_is_word, cells)) <= len(cells) and len(row) >= narrowest

    narrowest = min(2, len(rows))
    start = next((index for index, row in enumerate(rows) if is_values(row)), None)
    if start is None:
        return None
    top, height = rows[start], sum(map(any, rows[start:]))
    counts = [[str(k + base) for k in range(len(top))] for base in (0, 1)]
    has_corner = not top[0] and any(row and row[0] for row in rows[start + 1 :])
    is_header = has_corner or (top in counts and height == len(top) + 1)
    is_header = is_header or (_is_word(top[0]) and height == len(top))
    has_corner = has_corner or (start > 0 and rows[start - 1][:1] == [""] and any(rows[start - 1]))
    start += is_header
    if not (sample := [row for row in rows[start:] if any(row)]):
        return None
    width = max(len(row) - (not row[-1]) for row in sample)
    firsts = [row[0] for row in sample]
    counted = firsts in ([str(k + base) for k in range(width - 1)] for base in (0, 1))
    first = int(all(map(_is_word, firsts)) or counted or (has_corner and any(firsts)))
    names = [""] * first + [f"column {k + 1}" for k in range(first, width)]
    return Layout(delimiter, names, list(rows[:start]), sample, ends[start - 1] if start else 0)


def _fit(layout: Layout) -> float:
    """How well the rows agree with the header, from 0 to 1.

    A true delimiter ranks above spaces, which also occur in labels, and both above a lone column.
    """
    width, cells = len(layout.names), [cell for row in layout.sample for cell in row]
    if layout.delimiter == _ONE_COLUMN:
        splits = [cell for cell in cells if re.search(r"[,;\t|]|\d +\d", cell) and _is_word(cell)]
        return 0.3 if 2 * len(splits) <= len(cells) else 0
    if width < 2:
        return 0
    shares = [1 if len(row) == width else 0.5 if len(row) > 1 else 0.35 for row in layout.sample]
    agreement = sum(shares) / len(shares)
    if layout.delimiter != SPACES:
        return agreement
    if agreement <= 0.5:
        return 0
    return 0.1 if all(map(_is_word, cells)) else 0.4 * agreement
