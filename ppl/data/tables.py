"""Delimited text and data frames as columns."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from ppl.data.cells import MISSING, interpret, number
from ppl.data.layout import SPACES, Layout, find_layout, prepared, split_rows
from ppl.data.part import Column, Part, notify
from ppl.data.values import mapping_part, to_column
from ppl.errors import DataError, Source

_UNNAMED = re.compile(r"|Unnamed: \d+")
_NOTE = re.compile(r"#|```|(?:sources?|notes?)\b.*[: ]", re.IGNORECASE)
_COMMENT_LINE = re.compile(r"^#(?:[ #].*|[^ ,;|\t\n]*)$", re.MULTILINE)
_QUOTED_GAP = re.compile(r'^""$', re.MULTILINE)  # how pandas writes NaN in a lone column
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum):?", re.IGNORECASE)
_LONGEST_FOOTER = 20


def frame_part(frame: Any, origin: str) -> Part:
    """A pandas or Polars frame. A named index is a column, and an unnamed one is row names."""
    if hasattr(frame, "collect") and not hasattr(frame, "index"):
        frame = frame.collect()
    if not hasattr(frame, "index"):
        part = mapping_part(((name, frame[name]) for name in frame.columns), origin)
    else:
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        indexes = [(name, frame.index.get_level_values(name)) for name in levels]
        part = mapping_part([*indexes, *frame.items()], origin)
        if not levels and frame.index.inferred_type == "string":
            part.row_names = mapping_part([("", frame.index)], origin).columns.get("")
    part.is_table = True
    return part


def text_part(source: Source, wanted: Collection[str] | None, delimiter: str | None = None) -> Part:
    """A table of delimited text. With `wanted` None it is a matrix, which needs no header."""
    layout = find_layout(source, wanted, delimiter)
    body = prepared(source.text, layout.delimiter).split("\n", layout.lines)[-1].rstrip("\n")
    if len(layout.names) > 1 and "#" in body:
        body = _COMMENT_LINE.sub("", body)
    if len(layout.names) == 1:
        body = _QUOTED_GAP.sub("NA", body)
    decimal = layout.decimal(body)
    if wanted is not None:
        _report_skipped_values(layout, source.name)
    try:
        frame = _parse(body, layout, decimal, source.name)
        frame = _without_footer(frame, source.name)
        frame = _without_blank_rows(frame, body, layout, source.name)
    except csv.Error as error:
        raise DataError(f"cannot read the table: {error}", source.name) from None
    _check_widths(frame, layout, source.name)

    part = Part(source.name, is_table=True)
    for position, name in enumerate(layout.names):
        if not _UNNAMED.fullmatch(name):
            with part.reading(name):
                part.add(name, _column(name, frame[position], decimal))
        elif position == 0:
            part.row_names = mapping_part([("", frame[0])], source.name).columns.get("")
    return part


def _parse(body: str, layout: Layout, decimal: str, origin: str) -> Any:
    """A frame whose index is the row numbers that a spreadsheet shows, blank rows included."""
    import pandas as pd

    first_row = layout.lines + 1
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=layout.delimiter,
                decimal=decimal,
                names=range(max(len(layout.names), *map(len, layout.sample))),
                na_values=MISSING,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except (ValueError, OverflowError) as error:
        if long_row := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(int(long_row[1]) + layout.lines, origin) from None
        if quote := re.search(r"inside string starting at row (\d+)", str(error)):
            cause = f"a quotation mark in row {int(quote[1]) + first_row} is never closed"
            raise DataError(cause, origin, "close it or remove it") from None
        raise DataError(f"cannot read the table: {str(error).strip()}", origin) from None
    frame.index = pd.RangeIndex(first_row, first_row + len(frame))
    return frame


def _column(name: str, series: Any, decimal: str) -> Column:
    if series.dtype.kind in "biuf":
        return to_column(name, series)
    codes, distinct = series.factorize()
    # pandas types a long column in chunks, so a chunk's numbers can lie beside another's text.
    cells = [
        cell if isinstance(cell, str) else str(cell).removesuffix(".0").replace(".", decimal)
        for cell in distinct.tolist()
    ]
    codes = np.where(codes < 0, len(cells), codes)
    return interpret(name, [*cells, ""], codes, lambda k: f"row {series.index[k]}", decimal)


def _report_skipped_values(layout: Layout, origin: str) -> None:
    for row in layout.above:
        is_numeric = any(cell not in MISSING and number(cell) is not None for cell in row)
        if is_numeric and len(row) == len(layout.names):
            notify(origin, f"row {layout.lines} was taken as the header, and those above skipped")
            return


def _without_footer(frame: Any, origin: str) -> Any:
    """Drop the notes and the row of totals below a table."""
    tail = frame.tail(min(_LONGEST_FOOTER, len(frame) - 1))
    rows = [
        [cell for cell, empty in zip(cells, gaps, strict=True) if not empty]
        for cells, gaps in zip(tail.to_numpy(object), tail.isna().to_numpy(), strict=True)
    ]
    start = len(rows)
    for index in reversed(range(len(rows))):
        row = rows[index]
        if not row:
            continue
        first = str(row[0]).strip()
        is_text = len(row) == 1 and number(first) is None and number(first, ",") is None
        is_apart = frame.shape[1] > 1 and index > 0 and not rows[index - 1]
        is_total = _TOTAL.fullmatch(first) and frame.isin([row[0]]).to_numpy().sum() == 1
        if is_total or (is_text and (is_apart or _NOTE.match(first))):
            start = index
        elif not is_text:
            break
    if start == len(rows):
        return frame
    notify(origin, f"skipped the notes or totals from row {tail.index[start]} on")
    return frame.loc[: tail.index[start] - 1]


def _without_blank_rows(frame: Any, body: str, layout: Layout, origin: str) -> Any:
    """Drop rows with nothing written in them. A row of NA stays, as does a gap in a lone column."""
    gaps = frame.isna().to_numpy()
    if not (gaps[:, -1] if layout.delimiter == SPACES else gaps.all(axis=1)).any():
        return frame
    widths = [len(row) * any(row) for row, _ in split_rows(body, layout.delimiter)]
    widths = (widths + [0] * len(frame))[: len(frame)]
    for row, width in zip(frame.index, widths, strict=True):
        if layout.delimiter == SPACES and 0 < width < len(layout.names):
            cause = f"row {row} has {width} cells, but the header has {len(layout.names)}"
            raise DataError(cause, origin, "write NA for a missing value")
    keep = np.array(widths) > 0
    inside = np.maximum.accumulate(keep) & np.maximum.accumulate(keep[::-1])[::-1]
    if not (blank := frame.index[inside & ~keep]).empty:
        if len(layout.names) == 1:
            notify(origin, f"read blank rows as missing values, from row {blank[0]}")
            return frame[inside]
        notify(origin, f"skipped blank rows, from row {blank[0]}; write NA for missing values")
    return frame[keep]


def _check_widths(frame: Any, layout: Layout, origin: str) -> None:
    is_long = frame.iloc[:, len(layout.names) :].notna().any(axis=1)
    if is_long.any():
        raise _too_many_cells(is_long.idxmax(), origin)


def _too_many_cells(row: int, origin: str) -> DataError:
    return DataError(
        f"row {row} has more cells than the header has names",
        origin,
        "name every column, and put quotation marks around a cell that holds the delimiter",
    )
