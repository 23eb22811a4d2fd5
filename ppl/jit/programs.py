"""A program's functions and data, and the memory in which one chain runs them.

Every function takes a hidden first argument, the chain's table. Each 64-bit slot of it holds a
number, or the address of a constant, a buffer or a function that is already compiled.
"""

from __future__ import annotations

import ctypes
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.jit.arrays import FAULT_SLOT, Array, Storage
from ppl.jit.builder import current
from ppl.jit.engine import Code, compile_module
from ppl.jit.functions import ELEMENT_KINDS, Function, Shape, module_text
from ppl.jit.values import BOOL, INT, REAL, Kind, Value

GENERATOR_SLOT = 0
_ALIGNMENT = 64
_DTYPES: dict[Kind, np.dtype] = {REAL: np.dtype(np.float64), INT: np.dtype(np.int32)}
_C_TYPES: dict[Kind, Any] = {REAL: ctypes.c_double, INT: ctypes.c_int64, BOOL: ctypes.c_bool}


def _aligned(size: int, kind: Kind, fill: float | np.ndarray) -> np.ndarray:
    """A new array with cache lines of its own, so that no two chains write to the same line."""
    length = size * _DTYPES[kind].itemsize
    raw = np.zeros(length + 2 * _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    array = raw[start : start + length].view(_DTYPES[kind])
    array[:] = np.ravel(fill)
    return array


@dataclass(frozen=True)
class _Buffer:
    size: int
    kind: Kind
    fill: float | np.ndarray
    keep: bool


class _Number(Value):
    """A value that lives in the table, and so can be used in any function."""

    __slots__ = ("_slot",)

    def __init__(self, slot: int, kind: Kind) -> None:
        self._slot, self.kind, self.width, self.known, self.parts = slot, kind, 1, None, None

    @property
    def ref(self) -> str:  # type: ignore[override]
        return current().word(self._slot, self.type)


class Program:
    """Functions and the arrays they share. If `checked`, every array access is bounds-checked.

    If `metered`, `work[0]` counts what has run, in units of about a nanosecond. Unlike a clock, it
    gives the same figure every time.
    """

    def __init__(self, checked: bool = False, metered: bool = False) -> None:
        self.checked = checked
        self.numbering = itertools.count()
        self.routines: dict[tuple[Callable[..., Any], tuple[Shape, ...]], Function] = {}
        self.slots: list[int | _Buffer] = [0, 0]  # The generator's slot and the fault flag's.
        self._constants: dict[int, tuple[Array, np.ndarray, np.ndarray]] = {}
        self._pending: list[Function] = []
        self._entries: dict[Function, Callable[..., Any]] = {}
        self._code: list[Code] = []
        self._lock = threading.RLock()
        self.work = self.buffer(1) if metered else None

    def constant(self, values: np.ndarray) -> Array:
        """A flat, read-only copy that all chains share. One ndarray object is copied once."""
        if id(values) not in self._constants:
            kind = REAL if values.dtype.kind == "f" else INT
            copy = _aligned(values.size, kind, values)
            if kind is INT and not np.array_equal(copy, values.ravel()):
                raise OverflowError("an integer array must fit in 32 bits")
            array = self._array(kind, copy.size, copy.ctypes.data)
            # Holding the original stops its id from being reused.
            self._constants[id(values)] = (array, values, copy)
        return self._constants[id(values)][0]

    def number(self, x: float | np.number) -> Value:
        """A scalar that is read at run time, so that the machine code does not depend on it."""
        if isinstance(x, float | np.floating):
            return _Number(self._slot(int(np.float64(x).view(np.int64))), REAL)
        return _Number(self._slot(int(x)), INT)

    def buffer(
        self, size: int, kind: Kind = REAL, fill: float | np.ndarray = 0, keep: bool = True
    ) -> Array:
        """A writable array for each chain. Snapshots leave it out unless `keep`."""
        return self._array(kind, int(size), _Buffer(int(size), kind, np.array(fill), keep))

    def function(self, body: Callable[..., Any], *kinds: Kind) -> Function:
        """Emit `body` now, with staged arguments of these kinds."""
        shapes = [Shape(kind) for kind in kinds]
        function = Function(self, body, shapes, "sweep", "noinline", exported=True)
        self._pending.append(function)
        return function

    def compile(self) -> None:
        """Compile, as one module, the functions defined since the last compile."""
        with self._lock:
            if not self._pending:
                return
            functions, self._pending = self._pending, []
            code = compile_module(module_text(functions), [f.symbol for f in functions])
            self._code.append(code)
            for function in functions:
                address = code.address(function.symbol)
                function.slot = self._slot(address)
                self._entries[function] = self._prototype(function)(address)

    def entry(self, function: Function) -> Callable[..., Any]:
        """The function as ctypes calls it, compiled if need be."""
        with self._lock:
            if function not in self._entries:
                self.compile()
            return self._entries[function]

    def memory(self, generator: np.random.Generator) -> Memory:
        """Allocate one chain's buffers."""
        return Memory(self, generator)

    def _slot(self, content: int | _Buffer) -> int:
        with self._lock:
            self.slots.append(content)
            return len(self.slots) - 1

    def _array(self, kind: Kind, size: int, content: int | _Buffer) -> Array:
        bounds = (0, self.number(size)) if self.checked else None
        return Array(kind, Storage(self._slot(content), bounds, constant=isinstance(content, int)))

    def _prototype(self, function: Function) -> Any:
        array = [ctypes.c_void_p] + [ctypes.c_int64] * (2 if self.checked else 0)
        arguments: list[Any] = [ctypes.c_void_p]
        for shape in function.shapes:
            arguments += array if shape.kind in ELEMENT_KINDS else [_C_TYPES[shape.kind]]
        result = _C_TYPES[function.results[0].kind] if function.results else None
        return ctypes.CFUNCTYPE(result, *arguments)


class Memory:
    """One chain's buffers and generator. One thread at a time may use it."""

    def __init__(self, program: Program, generator: np.random.Generator) -> None:
        self.generator = generator
        self._program = program
        self._buffers: dict[int | str, np.ndarray] = {}
        self._kept: list[np.ndarray] = []
        self._fault = np.zeros(2, np.int64)  # The flag, and a word that absorbs bad accesses.
        self._table = np.zeros(FAULT_SLOT + 1, np.int64)
        self._table[FAULT_SLOT] = self._fault.ctypes.data
        self._catch_up()

    def __getitem__(self, array: Array) -> np.ndarray:
        """A buffer, or a view of one at a fixed offset, as NumPy sees it."""
        self._catch_up()
        return self._buffers[array.storage.place][array.offset :]

    def call(self, function: Function, *arguments: Any) -> Any:
        """Run a function with the GIL released. Arrays are passed as contiguous ndarrays."""
        if len(function.results) > 1:
            raise TypeError(f"{function.name} returns several values, so Python cannot call it")
        entry = self._program.entry(function)
        self._catch_up()
        self._table[GENERATOR_SLOT] = self.generator.bit_generator.ctypes.bit_generator.value
        passed = [self._table.ctypes.data]
        for shape, argument in zip(function.shapes, arguments, strict=True):
            passed += self._pass(shape.kind, argument)
        result = entry(*passed)
        if self._fault[0]:
            self._fault[:] = 0
            raise IndexError(f"{function.name} went outside an array")
        return result

    def snapshot(self) -> list[np.ndarray]:
        """Copies of the buffers that were made with `keep`."""
        self._catch_up()
        return [buffer.copy() for buffer in self._kept]

    def restore(self, snapshot: Sequence[np.ndarray]) -> None:
        """Put a snapshot back. Buffers made since it was taken stay as they are."""
        self._catch_up()
        buffers = self._kept[: len(snapshot)]
        if [saved.shape for saved in snapshot] != [buffer.shape for buffer in buffers]:
            raise ValueError("the snapshot is of another program")
        for buffer, saved in zip(buffers, snapshot, strict=True):
            buffer[:] = saved

    def _pass(self, kind: Kind, argument: Any) -> list[Any]:
        if kind not in ELEMENT_KINDS:
            return [argument]
        dtype = _DTYPES[ELEMENT_KINDS[kind]]
        if argument.dtype != dtype or not argument.flags.c_contiguous:
            raise TypeError(f"expected a contiguous array of {dtype}")
        return [argument.ctypes.data, *([0, argument.size] if self._program.checked else [])]

    def _catch_up(self) -> None:
        """Extend the table with the slots that the program has gained."""
        known = len(self._table)
        if added := self._program.slots[known:]:
            words = [self._word(slot, content) for slot, content in enumerate(added, known)]
            self._table = np.append(self._table, words)

    def _word(self, slot: int, content: int | _Buffer) -> int:
        if isinstance(content, int):
            return content
        buffer = self._buffers[slot] = _aligned(content.size, content.kind, content.fill)
        if content.keep:
            self._kept.append(buffer)
        return buffer.ctypes.data
