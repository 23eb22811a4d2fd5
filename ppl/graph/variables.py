"""The model's named arrays, and the cells of the state that hold their elements."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ppl.errors import Span
from ppl.graph.limits import require_room
from ppl.graph.rows import Array, Position, Shape
from ppl.syntax import tree


class Cells:
    """The state as it is laid out. `values` holds where `known`.

    A `veiled` cell is an observation that is read like an unknown, so that its cycles show.
    """

    def __init__(self) -> None:
        self.size = 0
        self.values = np.zeros(64)
        self.known = np.zeros(64, bool)
        self.veiled = np.zeros(64, bool)

    def allocate(self, count: int, place: Span) -> Array:
        start, self.size = self.size, self.size + count
        require_room(self.size, "the model", place)
        if self.size > len(self.values):
            self.values = np.pad(self.values, (0, self.size))
            self.known = np.pad(self.known, (0, self.size))
            self.veiled = np.pad(self.veiled, (0, self.size))
        return np.arange(start, self.size)

    def are_settled(self, addresses: Array) -> bool:
        """Whether all these cells can be read as plain numbers."""
        return bool(self.known[addresses].all() and not self.veiled[addresses].any())

    def fix(self, addresses: Array, values: Array) -> None:
        self.values[addresses] = values
        self.known[addresses] = True


@dataclass(eq=False)
class Site:
    """A statement with its loops run: its instances, and the elements that they define.

    Element e belongs to `instance[e]`, has `position` within its target, and lies in `cells[e]`.
    """

    statement: tree.Draw | tree.Assign
    instances: int
    counters: dict[str, Array]
    shape: Shape
    instance: Array
    position: Position
    cells: Array = field(init=False)
    started: bool = False
    finished: bool = False
    stored: bool = False  # read from the state, where others are written out in their readers
    depth: int = 0  # of the definitions written out in this one
    simplex: bool = False


@dataclass(eq=False)
class Variable:
    """Flat element k lies in cell `start + k`, and is element `element[k]` of site `site[k]`."""

    name: str
    shape: tuple[int, ...]
    start: int
    sites: list[Site]
    site: Array
    element: Array
    labels: tuple[tuple[str, ...] | None, ...] = ()

    @property
    def size(self) -> int:
        return len(self.site)

    @property
    def cells(self) -> Array:
        return np.arange(self.start, self.start + self.size)

    @property
    def span(self) -> Span:
        return self.sites[0].statement.span

    def element_name(self, flat: int) -> str:
        return element_name(self.name, self.shape, flat)


def element_name(name: str, shape: tuple[int, ...], flat: int) -> str:
    if not shape:
        return name
    return f"{name}[{','.join(str(k + 1) for k in np.unravel_index(flat, shape))}]"
