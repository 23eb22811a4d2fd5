"""Figures as rows of text, with long arrays cut short."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppl.results.diagnostics import COLUMNS
from ppl.results.elements import Elements
from ppl.results.record import Integers, Quantity
from ppl.results.text import fixed, to_precision

_LONGEST_ARRAY = 30  # a longer one is abbreviated to its first and last few elements
_FIRST, _LAST = 6, 2
_RESOLUTION = 40  # shows an sd to two or three digits


def table(elements: Elements, rows: Integers) -> list[list[str]]:
    """These rows as text, each estimate with the digits that its element's spread calls for."""
    figures = elements.figures[list(COLUMNS)][rows].tolist()
    return [[name, *_cells(each)] for name, each in zip(elements.names(rows), figures, strict=True)]


def _cells(figures: tuple[float, ...]) -> list[str]:
    mean, sd, mcse, low, median, high, bulk, tail, r_hat = figures
    unit = float(np.fmin(sd, high - low if high > low else sd)) / _RESOLUTION
    return [
        *(to_precision(value, max(unit, sd / _RESOLUTION)) for value in (mean, sd)),
        to_precision(mcse, mcse / 10),
        *(to_precision(value, unit) for value in (low, median, high)),
        *(fixed(np.floor(ess), 0) for ess in (bulk, tail)),
        fixed(r_hat, 3),
    ]


def shown_part(quantity: Quantity) -> Quantity:
    """The quantity with only those elements free that `abridged` shows."""
    free, elements = np.array(quantity.free), quantity.elements
    if len(elements) > _LONGEST_ARRAY:
        free.flat[elements[_FIRST:-_LAST]] = False
    return replace(quantity, free=free)


def abridged(
    elements: Elements, whole: Mapping[str, Quantity]
) -> tuple[list[list[str]], list[str]]:
    """The table with its long arrays cut short, and the names of those arrays.

    `elements` need only hold the `shown_part` of each of the `whole` quantities.
    """
    lines, shortened = [], []
    for quantity, rows in elements.blocks():
        count = np.count_nonzero(whole[quantity.name].free)
        if count <= _LONGEST_ARRAY:
            lines += table(elements, rows)
            continue
        gap = [f"... {count - _FIRST - _LAST:,} more", *[""] * len(COLUMNS)]
        lines += [*table(elements, rows[:_FIRST]), gap, *table(elements, rows[-_LAST:])]
        shortened.append(quantity.name)
    return lines, shortened
