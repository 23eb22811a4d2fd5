"""Excel workbooks. A sheet is turned into CSV text, so that every table has one reader."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Collection
from typing import Any

from ppl.data.layout import matches
from ppl.data.part import Part, check_size, notify
from ppl.data.tables import text_part
from ppl.errors import DataError, Source


def sheets(content: bytes, path: str) -> list[Source]:
    """The visible sheets that hold anything. A formula gives the value saved with it."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, not values
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sources = [Source(f"{path}[{sheet.title}]", _as_csv(sheet)) for sheet in visible]
    return [source for source in sources if source.text.strip(', "\n')]


def sheet_parts(sources: list[Source], path: str, wanted: Collection[str] | None) -> list[Part]:
    """The sheets that have a wanted column, or else the first that holds a table."""
    parts, errors = [], []
    for source in sources:
        try:
            parts.append(text_part(source, wanted, delimiter=","))
        except DataError as error:
            errors.append(error)
    if not parts:
        raise errors[0] if errors else DataError("the workbook is empty", path)
    if chosen := [part for part in parts if matches([*part.columns, *part.faults], wanted or ())]:
        return chosen
    first = next((part for part in parts if _has_numbers(part)), parts[0])
    if len(sources) > 1:
        notify(first.origin, f"of {len(sources)} sheets, only this one was read")
    return [first]


def _has_numbers(part: Part) -> bool:
    return any(column.labels is None for column in part.columns.values())


def _as_csv(sheet: Any) -> str:
    sheet.reset_dimensions()  # The stated ones are often wrong.
    text, cells = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    for row in sheet.iter_rows(values_only=True):
        check_size(cells := cells + len(row) + 1)
        texts = ["" if cell is None else str(cell).removesuffix(" 00:00:00") for cell in row]
        writer.writerow(texts if any(texts) else [])
    return text.getvalue()
