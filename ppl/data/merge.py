"""Several sources as one dataset: shared codes for labels, and group-level tables joined by key."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.data.dataset import Dataset
from ppl.data.part import Array, Column, Part, notify
from ppl.errors import DataError, closest

Wanted = Collection[str] | None
_MOST_COMPARED = 20  # new labels, with the fitted ones


@dataclass(frozen=True)
class _Key:
    """A column that several parts share.

    Each of `tables` has one row for a value, and is to list them as `order` does (None: as it
    stands). The dataset takes the column itself from `keeper`. `present` holds the values
    that occur, which may be fewer than the labels of a saved run.
    """

    name: str
    tables: list[Part]
    order: Array | None
    present: Array
    keeper: Part


def merge(parts: list[Part], known_labels: Mapping[str, Sequence[str]], wanted: Wanted) -> Dataset:
    """Combine the parts, which are changed on the way."""
    for part in parts:
        _name_row_names(part, parts)
    keys = []
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        holders = [part for part in parts if name in part.columns]
        _share_codes(name, holders, known_labels.get(name), _is_used(name, wanted))
        if key := _as_key(name, holders, _is_used(name, wanted)):
            keys.append(key)
    for part in parts:
        _join(part, [key for key in keys if part in key.tables], wanted)
    return _collect(parts, wanted)


def _is_used(name: str, wanted: Wanted) -> bool:
    return wanted is None or name in wanted


def _name_row_names(part: Part, parts: list[Part]) -> None:
    """Row names that are the labels of another part's column stand for that column."""
    if part.row_names is None or not part.row_names.labels:
        return
    names = set(part.row_names.labels)
    for other in parts:
        for name, column in other.columns.items():
            labels = column.labels or ()
            if name not in part.columns and 2 * len(names.intersection(labels)) > len(labels):
                part.columns[name] = part.row_names


def _share_codes(name: str, holders: list[Part], known: Sequence[str] | None, used: bool) -> None:
    """Recode the text columns called `name` with one table."""
    for part in holders if known else ():
        part.columns[name] = _as_labels(part.columns[name], known or ())
    seen = {label for part in holders for label in part.columns[name].labels or ()}
    new = sorted(seen.difference(known or ()))
    if used:
        _report_lookalikes(name, sorted(seen), holders[0].origin)
    if used and new and known is not None:
        _report_new(name, new, known, holders[0].origin)
    for part in holders:
        if part.columns[name].labels is not None:
            part.columns[name] = part.columns[name].recoded((*(known or ()), *new))


def _as_labels(column: Column, known: Sequence[str]) -> Column:
    """Numbers that all spell fitted labels, as 12 does among A, B and 12, are not their codes."""
    if column.labels is not None:
        return column
    distinct, codes = np.unique(column.values, return_inverse=True)
    texts = tuple(repr(each).removesuffix(".0") for each in distinct[~np.isnan(distinct)].tolist())
    if not texts or not set(texts) <= set(known):
        return column
    return Column(np.where(np.isnan(column.values), np.nan, codes + 1), texts)


def _report_new(name: str, new: list[str], known: Sequence[str], origin: str) -> None:
    """A label that a fit lacks is a new group, unless it looks like a misspelling."""
    for label in new[:_MOST_COMPARED]:
        match = closest(label, known)
        if match and re.findall(r"\d+", match) == re.findall(r"\d+", label):
            raise DataError(
                f"'{name}' has the label {label!r}, which the fitted data did not have",
                origin,
                f"did you mean '{match}'? A new group needs a label unlike the fitted ones",
            )
    notify(origin, f"each '{name}' that was not fitted, such as {new[0]!r}, is a new group")


def _report_lookalikes(name: str, labels: list[str], origin: str) -> None:
    first_spelling: dict[str, str] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := first_spelling.setdefault(plain, label)) != label:
            notify(origin, f"'{name}' has both {other!r} and {label!r}, which count as two labels")
            return


def _as_key(name: str, holders: list[Part], used: bool) -> _Key | None:
    columns = [part.columns[name] for part in holders]
    if len(holders) < 2 or len({column.labels for column in columns}) > 1:
        return None
    labels, longest = columns[0].labels, max(column.values.size for column in columns)
    tables = [part for part in holders if _has_one_row_each(part, name, longest)]
    if not tables or (labels is None and all(column.equals(columns[0]) for column in columns)):
        return None
    present = np.unique(np.concatenate([column.values.ravel() for column in columns]))
    present = present[~np.isnan(present)]
    order = present if labels is None else np.arange(1.0, len(labels) + 1)
    shortest = min(tables, key=lambda table: len(table.columns[name].values))
    if used and len(tables) == len(holders) and len(shortest.columns[name].values) < len(order):
        tables.remove(shortest)  # A few observations, no two from one group.
    others = [part for part in holders if part not in tables]
    keeper = (others or tables)[0]
    if labels is None:
        if any(len(table.columns[name].values) < len(order) for table in tables):
            return None
        if used and not np.array_equal(order, np.arange(1, len(order) + 1)):
            return None
    if used:
        return _Key(name, tables, order, present, keeper)
    # The model never sees the codes, so rows need only agree with those of the first table.
    return _Key(name, tables, None if others else keeper.columns[name].values, present, keeper)


def _has_one_row_each(part: Part, name: str, longest: int) -> bool:
    """Whether the column can be the key of a table that has other columns to reorder."""
    column = part.columns[name]
    values = column.values
    if values.ndim != 1 or not values.size:
        return False
    if np.isnan(values).any() or len(np.unique(values)) < len(values):
        return False
    if column.labels is None and not part.is_table and len(values) == longest:
        return False
    if column.labels is None and (values != np.floor(values)).any():
        return False
    return part.is_table or len(_columns_of_length(part, len(values))) > 1


def _columns_of_length(part: Part, length: int) -> list[str]:
    return [name for name, column in part.columns.items() if column.values.shape[:1] == (length,)]


def _join(part: Part, keys: list[_Key], wanted: Wanted) -> None:
    """Reorder a table by its key, and leave each key's own column to its keeper."""
    ordering = [key for key in keys if key.order is not None]
    ordering = [key for key in ordering if _is_used(key.name, wanted)] or ordering
    rows = [_rows(part, key) for key in ordering]
    for key, other in zip(ordering[1:], rows[1:], strict=True):
        if not np.array_equal(rows[0], other):
            raise DataError(
                f"the table could be joined by '{ordering[0].name}' or by '{key.name}'",
                part.origin,
                "remove or rename one of the two columns",
            )
    if ordering:
        _reorder(part, ordering[0], rows[0])
    for key in keys:
        if part is not key.keeper:
            part.columns.pop(key.name, None)
            part.faults.pop(key.name, None)


def _rows(part: Part, key: _Key) -> np.ndarray:
    """The table's row for each value in the key's order, or -1."""
    row_of = {value: row for row, value in enumerate(part.columns[key.name].values.tolist())}
    assert key.order is not None
    return np.array([row_of.get(value, -1) for value in key.order.tolist()], dtype=np.intp)


def _reorder(part: Part, key: _Key, rows: np.ndarray) -> None:
    assert key.order is not None
    labels = part.columns[key.name].labels or ()
    names = _columns_of_length(part, len(part.columns[key.name].values))
    absent = key.order[(rows < 0) & np.isin(key.order, key.present)]
    for name in names:
        column = part.columns[name]
        if absent.size:
            cause = f"'{name}' has no row for the {key.name} {labels[int(absent[0]) - 1]!r}"
            fix = "check the spelling in both tables, or add a row, with NA for what is not known"
            part.fail(name, DataError(cause, help=fix))
        else:
            values = column.values[rows]
            values[rows < 0] = np.nan
            part.columns[name] = Column(values, column.labels)


def _collect(parts: list[Part], wanted: Wanted) -> Dataset:
    whole, origins = Part(""), dict[str, str]()
    for part in parts:
        for name, column in part.columns.items():
            origins.setdefault(name, part.origin)
            if whole.columns.setdefault(name, column).equals(column):
                continue
            error = DataError(
                f"'{name}' is given different values in {origins[name]} and in {part.origin}",
                help="remove or rename one. To join two tables by it, one must list each of its "
                "values once, as labels or as the numbers from 1",
            )
            if _is_used(name, wanted):
                raise error
            notify(part.origin, f"'{name}' differs from that in {origins[name]}, and joins nothing")
            whole.faults[name] = error
        for name, fault in part.faults.items():
            origins.setdefault(name, part.origin)
            whole.faults.setdefault(name, fault)
    columns = {name: each for name, each in whole.columns.items() if name not in whole.faults}
    return Dataset(
        {name: column.values for name, column in columns.items()},
        {name: column.labels for name, column in columns.items() if column.labels is not None},
        origins,
        whole.faults,
    )
