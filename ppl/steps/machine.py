"""A graph's state in native memory, and the loops that evaluate expressions on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Expr

from ppl import jit
from ppl.algebra import Emitter, Log
from ppl.distributions import Drawn
from ppl.graph import Column, Factor, Graph, Pick, Read, Table, leaves, nodes, reads
from ppl.graph.rows import Array, at, compact
from ppl.symbolic.conditionals import cell_reads, entries
from ppl.symbolic.layers import Layered

VALUE, LOG, LOG1M = range(3)
_FEWEST_VECTOR_ROWS = 3
_FEWEST_TILED = 10  # columns
_CACHED = 100_000  # numbers that fit in a core's own cache


@dataclass(frozen=True)
class Extent:
    """The rows `start..stop` of a table, or those that these places of `index` name."""

    start: jit.Operand
    stop: jit.Operand
    typical: float  # number of rows
    index: jit.Array | None = None

    def one_at_a_time(self) -> Extent:
        return replace(self, typical=1)


class Machine:
    """Each cell has a value. A positive unknown also keeps log x, and one in the unit interval
    log(1 - x), because x itself may have rounded them away."""

    def __init__(self, graph: Graph, checked: bool = False):
        self.graph = graph
        self.program = jit.Program(checked, metered=True)
        ranges, scalar = graph.ranges, np.bincount(graph.lead)[graph.lead] == 1
        positive = ranges.open & (ranges.low >= 0) & graph.unknown
        self.kept = (graph.unknown, positive, positive & scalar & (ranges.high <= 1))
        with np.errstate(all="ignore"):
            ends = [1 + int(np.flatnonzero(mask).max(initial=0)) for mask in self.kept[1:]]
            fills = (
                graph.values,
                np.log(graph.values[: ends[0]]),
                np.log1p(-graph.values[: ends[1]]),
            )
        self.planes = tuple(self.program.buffer(len(fill), fill=fill) for fill in fills)
        self.value, self.sizes = self.planes[VALUE], tuple(map(len, fills))
        self._status = self.program.buffer(4)
        self._columns: dict[Any, tuple[Any, Callable[[jit.Value], jit.Value]]] = {}
        self._tiles: dict[tuple[int, ...], tuple[list[Array], jit.Array]] = {}
        self._functions: dict[Any, jit.Function] = {}

    # One number each: warm-up sweeps done (-1 afterwards), divergences, whether an audit failed.
    @property
    def age(self) -> jit.Array:
        return self._status

    @property
    def divergences(self) -> jit.Array:
        return self._status.at(1)

    @property
    def fault(self) -> jit.Array:
        return self._status.at(2)

    def work(self, memory: jit.Memory) -> float:
        """What a chain has run so far, in units of about a nanosecond."""
        assert self.program.work is not None
        return float(memory[self.program.work][0])

    def scratch(self, size: int, kind: jit.Kind = jit.REAL, fill: Any = 0) -> jit.Array:
        """A buffer that carries nothing from one sweep to the next."""
        return self.program.buffer(size, kind, fill, keep=False)

    def count(self, number: int) -> jit.Value:
        return self.program.number(int(number))

    def once(self, key: Any, body: Callable[..., Any], *kinds: jit.Kind) -> jit.Function:
        """The function that is emitted the first time that a key is seen."""
        if key not in self._functions:
            self._functions[key] = self.program.function(body, *kinds)
        return self._functions[key]

    def holds(self, plane: int, cells: Array) -> bool:
        """Whether a plane has the right number for all these cells."""
        kept = self.kept[plane]
        if plane == VALUE or kept[cells].all():
            return True
        last = np.flatnonzero(kept).max(initial=0)
        return bool((kept[cells] | (self.graph.known[cells] & (cells <= last))).all())

    def write(self, cells: Array, address: jit.Value, drawn: Drawn) -> None:
        """Set one of these cells, and its logarithms where they are kept."""
        self.value[address] = drawn.value
        for plane, given, compute in (
            (LOG, drawn.log, jit.log),
            (LOG1M, drawn.log1m, lambda x: jit.log1p(-x)),
        ):
            kept = self.kept[plane][cells]
            if kept.any():
                last = np.flatnonzero(self.kept[plane]).max()
                logarithm = compute(drawn.value) if given is None else given
                if cells.max() <= last:
                    self.planes[plane][address] = logarithm
                else:
                    with jit.when(address <= self.count(last)):
                        self.planes[plane][address] = logarithm

    def planes_of(self, cells: Array) -> list[jit.Array]:
        return [
            plane for k, plane in enumerate(self.planes) if k == VALUE or self.kept[k][cells].all()
        ]

    def column(self, values: Array, row: jit.Value, key: Any = None) -> jit.Value:
        """A row's entry in a column. Constant and consecutive columns are not stored."""
        key = id(values) if key is None else key
        if key not in self._columns:
            self._columns[key] = (values, self._encode(compact(values)))
        return self._columns[key][1](row)

    def _encode(self, values: Array) -> Callable[[jit.Value], jit.Value]:
        if values.ndim == 0:
            number = self.program.number(values.item())
            return lambda _: number
        if values.dtype.kind == "i" and (np.diff(values) == 1).all():
            first = self.count(values[0])
            return lambda row: row + first
        return self.program.constant(values).__getitem__

    def whole(self, rows: int) -> Extent:
        return Extent(0, self.count(rows) if rows != 1 else 1, rows)

    @contextmanager
    def rows(self, extent: Extent) -> Iterator[jit.Value]:
        if isinstance(extent.stop, int) and extent.stop == 1 and extent.index is None:
            yield jit.integer(0)
            return
        scalar = extent.typical < _FEWEST_VECTOR_ROWS
        with jit.lanes(extent.start, extent.stop, scalar=scalar) as row:
            yield row if extent.index is None else extent.index[row]

    @contextmanager
    def each(self, table: Table, extent: Extent | None = None) -> Iterator[Row]:
        wide = [c for c in table.columns.values() if c.ndim and c.dtype.kind == "f"]
        if extent is None and isinstance(table, Layered):
            loop = self._by_layer(table)
        elif extent is None and len(wide) >= _FEWEST_TILED and table.rows * len(wide) > _CACHED:
            loop = self._by_tile(table, wide)
        else:
            loop = self._by_row(table, extent or self.whole(table.rows))
        with loop as row:
            yield row

    @contextmanager
    def _by_row(self, table: Table, extent: Extent) -> Iterator[Row]:
        with self.rows(extent) as number:
            yield Row(self, table, number)

    @contextmanager
    def _by_layer(self, table: Layered) -> Iterator[Row]:
        """Within a layer, a column that is constant or consecutive needs no gather."""

        def shortcut(values: Array) -> jit.Value | None:
            layers = values.reshape(-1, table.period)
            if (layers == layers[:, :1]).all():
                return self.column(layers[:, 0], layer)
            consecutive = values.dtype.kind == "i" and (np.diff(layers) == 1).all()
            return place + self.column(layers[:, 0], layer) if consecutive else None

        period = self.count(table.period)
        with jit.loop(self.count(table.rows // table.period)) as layer, jit.lanes(period) as place:
            yield Row(self, table, place + layer * period, shortcut)

    @contextmanager
    def _by_tile(self, table: Table, columns: list[Array]) -> Iterator[Row]:
        """Many long columns are interleaved, because memory serves one stream much faster."""
        tiles, width = -(-table.rows // jit.WIDTH), jit.WIDTH
        places = {id(column): k for k, column in enumerate({id(c): c for c in columns}.values())}
        if (key := tuple(places)) not in self._tiles:
            packed = np.zeros((tiles, len(places), width))
            for column in columns:
                packed[:, places[id(column)]] = np.resize(column, (tiles, width))
            self._tiles[key] = columns, self.program.constant(packed)

        def shortcut(values: Array) -> jit.Value | None:
            if id(values) not in places:
                return None
            return self._tiles[key][1][lane + (tile * len(places) + places[id(values)]) * width]

        with jit.loop(self.count(tiles)) as tile:
            with jit.lanes(jit.minimum(self.count(table.rows) - tile * width, width)) as lane:
                yield Row(self, table, lane + tile * width, shortcut)

    def copy_out(self, cells: Array, out: jit.Array) -> None:
        if len(cells):
            with self.rows(self.whole(len(cells))) as k:
                out[k] = self.value[self.column(cells, k)]

    def derived(
        self, table: Table, node: Expr, compute: Callable[[], Array], row: jit.Value
    ) -> jit.Value:
        """A row's entry in a column that is worked out from the data once."""
        key = (table, node)
        return self.column(self._columns[key][0] if key in self._columns else compute(), row, key)


class Row(Emitter):
    """Emits expressions for one row of a table, or for a vector of rows."""

    def __init__(
        self,
        machine: Machine,
        table: Table,
        number: jit.Value,
        shortcut: Callable[[Array], jit.Value | None] = lambda _: None,
    ):
        """`shortcut` may know a faster way to a column's entry than by the row's number."""
        super().__init__(self._leaf)
        self.machine, self.table, self.number, self.shortcut = machine, table, number, shortcut
        self.given: dict[Expr, jit.Value] = {}

    def supposing(self, given: dict[Expr, jit.Value]) -> Row:
        """The same row, in which some leaves have other values."""
        other = Row(self.machine, self.table, self.number, self.shortcut)
        other.given = self.given | given
        other.values |= other.given
        return other

    def column(self, values: Array) -> jit.Value:
        entry = self.shortcut(values) if values.ndim else None
        return self.machine.column(values, self.number) if entry is None else entry

    def address(self, read: Expr) -> jit.Value:
        """A leaf's entry: the cell for a read, and the number for a column."""
        table, machine = self.table, self.machine
        if not isinstance(read, Pick):
            return self.column(table.columns[read])
        source, offset = read.args
        options, group = table.options[source], table.columns[source]
        last = options.shape[1] - 1
        if offset.is_Number:
            chosen = min(max(int(offset), 0), last)
            key = Pick(source, offset, evaluate=False), "entry"
            return machine.derived(table, key, lambda: at(options[:, chosen], group), self.number)
        place = jit.minimum(jit.maximum(jit.integer(self(offset)), 0), machine.count(last))
        start = self.column(group) * machine.count(last + 1)
        return machine.column(options.ravel(), start + place, (id(options), "options"))

    def plane_of(self, node: Expr) -> tuple[int, Expr] | None:
        """The plane and the read, if a node is a number that the state keeps."""
        plane, read = VALUE, node
        if isinstance(node, Log):
            argument = node.args[0]
            plane, read = (LOG1M, 1 - argument) if argument.is_Add else (LOG, argument)
        source = read.args[0] if isinstance(read, Pick) else read
        if not isinstance(source, Read) or read in self.given:
            return None
        return (plane, read) if self.machine.holds(plane, entries(self.table, read)) else None

    def _leaf(self, node: Expr) -> jit.Value | None:
        if not reads(node) and leaves(node):
            if isinstance(node, Column):
                return self.address(node)
            return self.machine.derived(
                self.table, node, lambda: self.table.evaluate(node), self.number
            )
        if kept := self.plane_of(node):
            return self.machine.planes[kept[0]][self.address(kept[1])]
        return self.address(node) if isinstance(node, Pick) else None

    def log_density(self, factor: Factor) -> jit.Value:
        """-inf where a check fails. NaN also stands for zero density."""
        value = self(factor.density)
        for check in factor.checks:
            value = jit.select(self.condition(check.holds), value, -np.inf)
        return value

    def stored_nodes(self, expression: Expr, mask: Array) -> dict[Expr, tuple[int, Expr]]:
        """The nodes of an expression that load a plane at cells of a mask."""
        found, present = {}, set(nodes(expression))
        for read in cell_reads(expression):
            if read not in self.given and mask[entries(self.table, read)].any():
                for node in (read, Log(read), Log(1 - read)):
                    if (node in present or node == Log(read)) and (kept := self.plane_of(node)):
                        found[node] = kept
        return found
