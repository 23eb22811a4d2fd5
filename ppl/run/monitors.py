"""Which quantities a run follows, and where each lies in a row of recorded cells."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.errors import UsageError, suggest
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.graph.variables import Variable
from ppl.results import Quantity
from ppl.run.likelihood import Observations

LARGEST_STORED = 5_000  # free elements in an array that nobody named
MOST_STORED = 10_000  # elements in all such arrays
DEVIANCE = "deviance"


@dataclass(frozen=True)
class Monitor:
    """A quantity without its draws, the cells of its free elements, and the others' values."""

    blank: Quantity
    cells: Array
    fixed: Array

    def spread(self, free: Array) -> Array:
        """Values of the free elements, along the last axis, as whole arrays."""
        leading, shape = free.shape[:-1], self.blank.shape
        if free.shape[-1] == self.fixed.size:
            return free.reshape(*leading, *shape)
        if not free.shape[-1]:
            return np.broadcast_to(self.fixed.reshape(shape), (*leading, *shape))
        whole = np.empty((*leading, self.fixed.size))
        whole[...] = self.fixed
        whole[..., self.blank.elements] = free
        return whole.reshape(*leading, *shape)

    def gather(self, whole: Array | None) -> Array:
        """The inverse of `spread`."""
        assert whole is not None
        leading = whole.shape[: whole.ndim - len(self.blank.shape)]
        return whole.reshape(*leading, self.fixed.size)[..., self.blank.elements]


def free_cells(graph: Graph) -> Array:
    """A mask of the unknowns, and of what is computed from them."""
    free = graph.unknown.copy()
    for definition in graph.computed:
        free[definition.outputs] = True
    return free & ~graph.known


def monitors_of(graph: Graph, names: Sequence[str] | None) -> list[Monitor]:
    """The named variables and elements, or else every variable with a free element."""
    free = free_cells(graph)
    continuous = np.flatnonzero(graph.unknown & ~graph.ranges.whole)
    discrete = graph.ranges.whole | ~graph.formulas.downstream(continuous)

    def monitor(name: str, cells: Array, labels: tuple[tuple[str, ...] | None, ...]) -> Monitor:
        own, mask = cells[free[cells]], np.asarray(free[cells])
        blank = Quantity(name, cells.shape, mask, bool(discrete[own].all()), labels)
        blank.derived = bool((~graph.unknown[own] | graph.implied[own]).any())
        fixed = np.where(graph.known[cells], graph.values[cells], np.nan)
        return Monitor(blank, own, fixed.ravel())

    if names is None:
        names = graph.names_of(np.flatnonzero(free))
    found = (each for name in names for each in _resolve(graph, name, names))
    return list({name: monitor(name, cells, labels) for name, cells, labels in found}.values())


def _resolve(
    graph: Graph, text: str, others: Sequence[str]
) -> Iterator[tuple[str, Array, tuple[tuple[str, ...] | None, ...]]]:
    name, bracket, indexes = (piece.strip() for piece in text.partition("["))
    if name not in graph.variables:
        if name in graph.data.arrays:
            raise UsageError(f"cannot monitor '{name}', which is data that never change")
        hint = suggest(name, [*graph.variables, DEVIANCE], "name a variable of the model")
        raise UsageError(f"cannot monitor '{name}': the model does not define it", help=hint)
    variable = graph.variables[name]
    labels = variable.labels or (None,) * len(variable.shape)
    if not bracket:
        yield name, variable.cells.reshape(variable.shape), labels
        return
    elements = select(text, indexes, variable.shape, labels).ravel()
    if name not in others:
        for spelled, flat in zip(_names(variable, labels, elements), elements, strict=True):
            yield spelled, np.asarray(variable.start + flat), ()


def _names(
    variable: Variable, labels: tuple[tuple[str, ...] | None, ...], elements: Array
) -> list[str]:
    return Quantity(variable.name, variable.shape, np.empty(0, bool), False, labels).names(elements)


def select(
    text: str, indexes: str, shape: tuple[int, ...], labels: Sequence[Sequence[str] | None]
) -> Array:
    """The flat positions that `2, 1:3]` picks: each index is a number, label, range or blank."""
    pieces = indexes.removesuffix("]").split(",", len(shape) - 1)
    if not indexes.endswith("]") or len(pieces) != len(shape):
        raise UsageError(f"'{text}' does not index an array with shape {shape}")
    axes = [_axis(text, *each) for each in zip(map(str.strip, pieces), shape, labels, strict=True)]
    return np.arange(np.prod(shape)).reshape(shape)[tuple(axes)]


def _axis(text: str, index: str, length: int, labels: Sequence[str] | None) -> int | slice:
    if labels and index in labels:
        return labels.index(index)
    if match := re.fullmatch(r"(\d{0,18})\s*(:?)\s*(\d{0,18})", index):
        single = bool(match[1]) and not match[2]
        first = int(match[1] or 1)
        last = first if single else int(match[3] or length)
        if 1 <= first <= last <= length and not (single and match[3]):
            return first - 1 if single else slice(first - 1, last)
    hint = suggest(index, labels or (), f"it runs from 1 to {length}")
    raise UsageError(f"'{text}' has no index '{index}'", help=hint)


class Monitors:
    """A recorded row holds the cells of `stored`, those of `running`, and what the deviance reads.

    A stored draw has `width` numbers: the cells of `stored`, then the deviance if it is followed.
    If every unknown is stored, `state_columns` picks a full state from a draw.
    """

    def __init__(self, graph: Graph, names: tuple[str, ...] | None):
        self.observations = None
        if names and DEVIANCE in names and DEVIANCE not in graph.variables:
            self.observations = Observations(graph)
            names = tuple(name for name in names if name != DEVIANCE)
            if not len(self.observations.nodes):
                raise UsageError("there is no deviance, because nothing is observed")
        self._all = monitors_of(graph, names)
        too_large = _too_large(self._all) if names is None else set()
        self.stored = [each for each in self._all if each.blank.name not in too_large]
        self.running = [each for each in self._all if each.blank.name in too_large]
        self.copied = sum(len(each.cells) for each in self.stored)
        self.running_width = sum(len(each.cells) for each in self.running)
        parts = [np.zeros(0, np.int64), *(each.cells for each in [*self.stored, *self.running])]
        if self.observations:
            parts.append(self.observations.cells)
            blank = Quantity(DEVIANCE, (), np.asarray(True), False, (), derived=True)
            deviance = Monitor(blank, np.zeros(1, np.int64), np.zeros(1))
            self.stored.append(deviance)
            self._all.append(deviance)
        self.cells = np.concatenate(parts)
        self.width = self.copied + bool(self.observations)
        column_of = np.full(graph.size, -1)
        column_of[self.cells[: self.copied]] = np.arange(self.copied)
        columns = column_of[graph.unknown]
        self.state_columns = columns if (columns >= 0).all() else None

    @property
    def numbers_per_draw(self) -> int:
        """Counting the copies that fill in the arrays which are only partly free."""
        partial = (each.fixed.size for each in self.stored if 0 < len(each.cells) < each.fixed.size)
        return self.width + sum(partial)

    def quantities(self, draws: Array, moments: Array) -> dict[str, Quantity]:
        """Wholly free quantities get views of the arrays."""
        found = {}
        for monitor, columns in _columns(self.stored):
            values = monitor.spread(draws[..., columns])
            found[monitor.blank.name] = replace(monitor.blank, draws=values)
        for monitor, columns in _columns(self.running):
            values = monitor.spread(moments[..., columns])
            found[monitor.blank.name] = replace(monitor.blank, moments=values)
        return {each.blank.name: found[each.blank.name] for each in self._all}

    def refill(self, quantities: dict[str, Quantity], draws: Array, moments: Array) -> None:
        """The inverse of `quantities`."""
        for monitor, columns in _columns(self.stored):
            draws[..., columns] = monitor.gather(quantities[monitor.blank.name].draws)
        for monitor, columns in _columns(self.running):
            moments[..., columns] = monitor.gather(quantities[monitor.blank.name].moments)


def _columns(monitors: list[Monitor]) -> Iterator[tuple[Monitor, slice]]:
    start = 0
    for monitor in monitors:
        yield monitor, slice(start, start + len(monitor.cells))
        start += len(monitor.cells)


def _too_large(monitors: list[Monitor]) -> set[str]:
    """The budget goes to the smallest arrays first. Scalars are always stored."""
    total, names = 0, set()
    for monitor in sorted(monitors, key=lambda each: each.fixed.size):
        size = monitor.fixed.size
        if size > 1 and (len(monitor.cells) > LARGEST_STORED or total + size > MOST_STORED):
            names.add(monitor.blank.name)
        else:
            total += size
    return names
