"""Staged arrays: f64 or i32 elements behind a pointer, indexed by scalars or vectors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ppl.jit.builder import current
from ppl.jit.control import active_count, active_mask, lane_total, loop, when
from ppl.jit.engine import WIDTH
from ppl.jit.values import (
    INT,
    LANE,
    REAL,
    Kind,
    Operand,
    Value,
    call,
    convert,
    integer,
    real,
    split,
    stage,
)

FAULT_SLOT = 1  # The table entry that points to the flag a checked program raises.
_ELEMENTS = {REAL: "double", INT: "i32"}
_SUFFIXES = {REAL: "f64", INT: "i32"}
_LARGEST_LOCAL = 1 << 16


@dataclass(frozen=True, eq=False)
class Storage:
    """The memory behind an array and its views.

    `place` is a slot of the chain's table, or the name of a pointer in the current function.
    `bounds` is the range of valid indexes, in a checked program.
    """

    place: int | str
    bounds: tuple[Operand, Operand] | None = None
    constant: bool = False

    def pointer(self) -> str:
        return self.place if isinstance(self.place, str) else current().word(self.place, "ptr")

    def aliasing(self) -> str:
        """Metadata that tells LLVM that no two slots overlap."""
        if isinstance(self.place, str):
            return ""
        node, tag = 2 * self.place, 2 * self.place + 1
        current().declare(
            f'!{node} = !{{!"slot {self.place}", !{{!"table"}}}}\n'
            f"!{tag} = !{{!{node}, !{node}, i64 0, i64 {int(self.constant)}}}"
        )
        return f", !tbaa !{tag}"


class Array:
    """A flat array of reals, or of integers that are stored in 32 bits and load as INT."""

    __iter__ = None  # Indexing never raises IndexError, so iterating would never end.

    def __init__(self, kind: Kind, storage: Storage, offset: Operand = 0) -> None:
        self.kind = kind
        self.storage = storage
        self.offset = offset

    def at(self, offset: Operand) -> Array:
        """The view that starts at `offset`."""
        return Array(self.kind, self.storage, self.offset + offset)

    def __getitem__(self, index: Operand) -> Value:
        index = self._position(index)
        if index.width == 1:
            return self._load(index)
        if self.storage.bounds:
            return self._load_by_lane(index)
        return self._load_vector(index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        if self.storage.constant:
            raise TypeError("a constant array cannot be written")
        index = self._position(index)
        value = convert(
            real(value) if self.kind is REAL else integer(value), self.kind, index.width
        )
        if index.width == 1:
            element, address = self._narrow(value), self._checked_address(index)
            current().lines.append(f"store {element}, ptr {address}{self.storage.aliasing()}")
        elif self._is_contiguous(index):
            self._store_vector(split(index)[0], value)
        else:
            with _by_lane(index, value) as (_, position, element_value):
                Array(self.kind, self.storage)[position] = element_value

    def add(self, index: Operand, value: Operand) -> None:
        """`self[index] += value` for each active lane in turn, so indexes may repeat."""
        whole, index, value = Array(self.kind, self.storage), self._position(index), stage(value)
        if index.width == 1:
            whole[index] += lane_total(value)
        elif self._is_contiguous(index):
            whole[index] += value
        else:
            with _by_lane(index, value) as (_, position, term):
                whole[position] += term

    def address(self) -> str:
        """The pointer to this view's first element."""
        return self._address(convert(stage(self.offset), INT))

    def _position(self, index: Operand) -> Value:
        position = stage(index) + self.offset
        if position.kind is not INT:
            raise TypeError("an index must be an integer: use jit.integer")
        return position

    def _is_contiguous(self, index: Value) -> bool:
        return not self.storage.bounds and split(index)[1] is LANE

    def _address(self, index: Value, base: str | None = None) -> str:
        base = base or self.storage.pointer()
        if index.known == 0 and index.width == 1:
            return base
        return current().pure(f"getelementptr {_ELEMENTS[self.kind]}, ptr {base}, {index.typed}")

    def _checked_address(self, index: Value) -> str:
        """An element's address. Out of bounds, raise the flag and use the word after it."""
        address = self._address(index)
        if not self.storage.bounds:
            return address
        builder, (low, high) = current(), self.storage.bounds
        outside = (index < low) | (index >= high)
        flag = builder.word(FAULT_SLOT, "ptr")
        with when(outside):
            builder.lines.append(f"store i64 1, ptr {flag}")
        spare = builder.pure(f"getelementptr i64, ptr {flag}, i64 1")
        return builder.pure(f"select {outside.typed}, ptr {spare}, ptr {address}")

    def _stored_type(self, width: int) -> str:
        element = _ELEMENTS[self.kind]
        return element if width == 1 else f"<{width} x {element}>"

    def _widen(self, ref: str, width: int) -> Value:
        value = Value(ref, self.kind, width)
        if self.kind is INT:
            value.ref = current().pure(f"sext {self._stored_type(width)} {ref} to {value.type}")
        return value

    def _narrow(self, value: Value) -> str:
        if self.kind is REAL:
            return value.typed
        stored = self._stored_type(value.width)
        return f"{stored} {current().pure(f'trunc {value.typed} to {stored}')}"

    def _read(self, instruction: str, width: int) -> Value:
        builder = current()
        emit = builder.pure if self.storage.constant else builder.emit
        return self._widen(emit(instruction + self.storage.aliasing()), width)

    def _load(self, index: Value) -> Value:
        invariant = ", !invariant.load !{}" if self.storage.constant else ""
        address = self._checked_address(index)
        return self._read(f"load {_ELEMENTS[self.kind]}, ptr {address}{invariant}", 1)

    def _load_vector(self, index: Value) -> Value:
        shift, rest = split(index)
        start, vector = self._address(shift), self._stored_type(WIDTH)
        suffix = f"v{WIDTH}{_SUFFIXES[self.kind]}"
        if rest is LANE:
            symbol, source = f"llvm.masked.load.{suffix}.p0", f"ptr {start}"
        else:
            symbol = f"llvm.masked.gather.{suffix}.v{WIDTH}p0"
            source = f"<{WIDTH} x ptr> {self._address(rest, start)}"
        mask, zeros = active_mask().typed, f"{vector} zeroinitializer"
        return self._read(call(symbol, vector, source, "i32 4", mask, zeros), WIDTH)

    def _load_by_lane(self, index: Value) -> Value:
        loaded = _spill(convert(stage(0), self.kind, WIDTH))
        with _by_lane(index) as (lane, position):
            element = self._load(position)
            current().lines.append(f"store {element.typed}, ptr {_lane_address(loaded, lane)}")
        result = Value("", self.kind, WIDTH)
        result.ref = current().emit(f"load {result.type}, ptr {loaded}")
        return result

    def _store_vector(self, start: Value, value: Value) -> None:
        symbol = f"llvm.masked.store.v{WIDTH}{_SUFFIXES[self.kind]}.p0"
        target = f"ptr {self._address(start)}"
        store = call(symbol, "void", self._narrow(value), target, "i32 4", active_mask().typed)
        current().lines.append(store + self.storage.aliasing())


def _spill(vector: Value) -> str:
    builder = current()
    address = builder.allocate(vector.type, 8 * WIDTH)
    builder.lines.append(f"store {vector.typed}, ptr {address}")
    return address


def _lane_address(spilled: str, lane: Value) -> str:
    return current().pure(f"getelementptr i64, ptr {spilled}, {lane.typed}")


@contextmanager
def _by_lane(*values: Value) -> Iterator[list[Value]]:
    """Loop over the active lanes, giving the lane's number and each value's element in it."""
    vectors = [convert(value, max(value.kind, INT), WIDTH) for value in values]
    spilled = [_spill(vector) for vector in vectors]
    with loop(active_count()) as lane:
        elements = [Value("", vector.kind) for vector in vectors]
        for element, address in zip(elements, spilled, strict=True):
            element.ref = current().emit(f"load {element.type}, ptr {_lane_address(address, lane)}")
        yield [lane, *elements]


def local(size: int, kind: Kind = REAL) -> Array:
    """An uninitialised array on the stack of the function under construction."""
    if size > _LARGEST_LOCAL:
        raise ValueError(f"{size} elements are too many for the stack: use Program.buffer")
    builder = current()
    place = builder.allocate(f"[{size} x {_ELEMENTS[kind]}]", 8 * WIDTH)
    return Array(kind, Storage(place, (0, size) if builder.program.checked else None))
