"""The free elements of a run in one numbered list, with their figures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ppl.results.diagnostics import diagnose_all
from ppl.results.record import Flags, Floats, Integers, Quantity


class Elements:
    """Rows of figures, one for each free element. Names are made only for the rows asked for."""

    def __init__(self, quantities: Iterable[Quantity]):
        self.quantities = [quantity for quantity in quantities if np.any(quantity.free)]
        self.figures = diagnose_all(self.quantities)
        self._positions = [quantity.elements for quantity in self.quantities]
        self._starts = np.cumsum([0, *map(len, self._positions)])

    def __len__(self) -> int:
        return len(self.figures)

    def blocks(self) -> Iterator[tuple[Quantity, Integers]]:
        """Each quantity with its rows."""
        for index, quantity in enumerate(self.quantities):
            yield quantity, np.arange(self._starts[index], self._starts[index + 1])

    def spread(self, flags: Iterable[bool]) -> Flags:
        """One flag a quantity, repeated for each of its rows."""
        return np.repeat(np.fromiter(flags, dtype=bool), np.diff(self._starts))

    def owner(self, row: int) -> Quantity:
        return self.quantities[self._owners(np.array([row]))[0]]

    def series(self, row: int) -> Floats:
        """One element's draws, as (chain, draw)."""
        index = self._owners(np.array([row]))[0]
        return self.quantities[index].series(self._positions[index][[row - self._starts[index]]])[0]

    def names(self, rows: Integers) -> list[str]:
        owners, names = self._owners(rows), np.empty(len(rows), dtype=object)
        order = np.argsort(owners, kind="stable")
        indexes, firsts = np.unique(owners[order], return_index=True)
        for index, own in zip(indexes, np.split(order, firsts)[1:], strict=True):
            positions = self._positions[index][rows[own] - self._starts[index]]
            names[own] = self.quantities[index].names(positions)
        return names.tolist()

    def _owners(self, rows: Integers) -> Integers:
        return np.searchsorted(self._starts, rows, side="right") - 1
