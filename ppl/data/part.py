"""What one source holds, before its labels get the codes that all sources share."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ppl.errors import DataError, Notice

Array = NDArray[np.float64]

MOST_ELEMENTS = 100_000_000
MOST_DIMENSIONS = 32


@dataclass(frozen=True)
class Column:
    """Numbers, or codes from 1 into `labels`; NaN where missing."""

    values: Array
    labels: tuple[str, ...] | None = None

    def recoded(self, labels: tuple[str, ...]) -> Column:
        """The same texts as codes into `labels`, with NaN for a text that is not among them."""
        codes = {label: code for code, label in enumerate(labels, 1)}
        lookup = np.array([np.nan, *(codes.get(label, np.nan) for label in self.labels or ())])
        return Column(np.asarray(lookup[np.nan_to_num(self.values).astype(np.intp)]), labels)

    def equals(self, other: Column) -> bool:
        same_values = np.array_equal(self.values, other.values, equal_nan=True)
        return same_values and self.labels == other.labels


@dataclass(eq=False)
class Part:
    """The columns of one file, sheet, frame or mapping."""

    origin: str
    columns: dict[str, Column] = field(default_factory=dict)
    faults: dict[str, Exception] = field(default_factory=dict)
    is_table: bool = False
    row_names: Column | None = None

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Keep an error raised while reading `name` as its fault."""
        try:
            yield
        except DataError as error:
            self.fail(name, error)

    def fail(self, name: str, error: DataError) -> None:
        self.columns.pop(name, None)
        self.faults[name] = DataError(error.cause, error.place or self.origin, error.help)

    def add(self, name: str, column: Column) -> None:
        """Store a column. A name may come again only with the same values."""
        if name in self.faults or not self.columns.setdefault(name, column).equals(column):
            raise DataError(f"'{name}' is given twice", help="rename or remove one of the two")


def notify(origin: str, message: str) -> None:
    warnings.warn(f"{origin}: {message}", Notice, stacklevel=2)


def check_size(elements: float) -> None:
    """Refuse an array that a few characters of a file ask for, before it is made."""
    if not elements <= MOST_ELEMENTS:
        raise DataError(f"the data would have more than {MOST_ELEMENTS:,} elements")
