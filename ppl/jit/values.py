"""Staged numbers: using one emits the instruction that will compute the result."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from ppl.jit.builder import current
from ppl.jit.engine import WIDTH


class Kind(IntEnum):
    """What a value or an argument is. Mixed numbers promote to the greater kind."""

    BOOL = 1
    INT = 2
    REAL = 3
    INTS = 4
    REALS = 5


BOOL, INT, REAL, INTS, REALS = Kind

_SCALAR_TYPES = {BOOL: "i1", INT: "i64", REAL: "double"}
_TYPES = {
    1: _SCALAR_TYPES,
    WIDTH: {kind: f"<{WIDTH} x {name}>" for kind, name in _SCALAR_TYPES.items()},
}
_WIDENINGS = {(BOOL, INT): "zext", (BOOL, REAL): "uitofp", (INT, REAL): "sitofp"}
_INTEGER_LIMIT = 2.0**62
_pack_double = struct.Struct(">d").pack


def type_name(kind: Kind, width: int = 1) -> str:
    return _TYPES[width][kind]


class Value:
    """A scalar or a vector of `WIDTH` lanes, known only when the code runs.

    `ref` spells it in the IR. `known` is its number if it is a literal. An integer vector may
    remember `parts`, a scalar and a vector that add up to it, so that arrays can address it well.
    """

    __slots__ = ("kind", "known", "parts", "ref", "width")
    __array_ufunc__ = None  # NumPy scalars then defer to the reflected operators.
    __hash__ = object.__hash__

    def __init__(self, ref: str, kind: Kind, width: int = 1, known: float | None = None) -> None:
        self.ref = ref
        self.kind = kind
        self.width = width
        self.known = known
        self.parts: tuple[Value, Value] | None = None

    @property
    def type(self) -> str:
        return _TYPES[self.width][self.kind]

    @property
    def typed(self) -> str:
        return f"{_TYPES[self.width][self.kind]} {self.ref}"

    def __repr__(self) -> str:
        return f"<staged {self.type}>"

    def __bool__(self) -> bool:
        raise TypeError("a staged value has no truth value yet: use jit.when, jit.select, & or |")

    def __add__(self, other: Operand) -> Value:
        return _add(self, stage(other))

    def __radd__(self, other: Operand) -> Value:
        return _add(stage(other), self)

    def __sub__(self, other: Operand) -> Value:
        return _subtract(self, stage(other))

    def __rsub__(self, other: Operand) -> Value:
        return _subtract(stage(other), self)

    def __mul__(self, other: Operand) -> Value:
        return _multiply(self, stage(other))

    def __rmul__(self, other: Operand) -> Value:
        return _multiply(stage(other), self)

    def __truediv__(self, other: Operand) -> Value:
        return _binary("fdiv contract", *unify(self, stage(other), REAL))

    def __rtruediv__(self, other: Operand) -> Value:
        return stage(other) / self

    def __floordiv__(self, other: Operand) -> Value:
        return _floor_divide(self, stage(other))

    def __rfloordiv__(self, other: Operand) -> Value:
        return _floor_divide(stage(other), self)

    def __mod__(self, other: Operand) -> Value:
        return self - self // other * other

    def __rmod__(self, other: Operand) -> Value:
        return stage(other) % self

    def __neg__(self) -> Value:
        if self.kind is REAL:
            return Value(current().pure(f"fneg {self.typed}"), REAL, self.width)
        return 0 - self

    def __abs__(self) -> Value:
        return _real_intrinsic("fabs", self) if self.kind is REAL else maximum(self, -self)

    def __lt__(self, other: Operand) -> Value:
        return _compare("icmp slt", "fcmp olt", self, other)

    def __le__(self, other: Operand) -> Value:
        return _compare("icmp sle", "fcmp ole", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _compare("icmp sgt", "fcmp ogt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return _compare("icmp sge", "fcmp oge", self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("icmp eq", "fcmp oeq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("icmp ne", "fcmp une", self, other)

    def __and__(self, other: Operand) -> Value:
        return _bitwise("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return _bitwise("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _bitwise("xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Value:
        return self ^ (True if self.kind is BOOL else -1)

    def __lshift__(self, other: Operand) -> Value:
        return _bitwise("shl", self, other, INT)

    def __rlshift__(self, other: Operand) -> Value:
        return stage(other) << self

    def __rshift__(self, other: Operand) -> Value:
        return _bitwise("ashr", self, other, INT)

    def __rrshift__(self, other: Operand) -> Value:
        return stage(other) >> self


Operand: TypeAlias = Value | float | int | bool | np.floating | np.integer | np.bool_
LANE = Value(f"<{', '.join(f'i64 {lane}' for lane in range(WIDTH))}>", INT, WIDTH)


def _literal(number: Any, kind: Kind, width: int = 1) -> Value:
    ref = "0x" + _pack_double(number).hex() if kind is REAL else str(int(number))
    if width > 1:
        ref = f"splat ({_SCALAR_TYPES[kind]} {ref})"
    return Value(ref, kind, width, number)


def stage(x: Operand) -> Value:
    """Any operand as a Value."""
    if isinstance(x, Value):
        return x
    if isinstance(x, (float, np.floating)):
        return _literal(float(x), REAL)
    if isinstance(x, (bool, np.bool_)):
        return _literal(bool(x), BOOL)
    if isinstance(x, (int, np.integer)):
        return _literal(int(x), INT if -(2**63) <= x < 2**63 else REAL)
    raise TypeError(f"expected a number or a staged value, not {type(x).__name__}")


def convert(x: Value, kind: Kind, width: int = 1) -> Value:
    """Promote and broadcast. Anything that would lose information is refused."""
    if x.kind is kind and x.width == width:
        return x
    if x.kind > kind or x.width > width:
        raise TypeError(f"{x.type} does not fit in {type_name(kind, width)}")
    if x.known is not None:
        return _literal(x.known, kind, width)
    if x.kind is not kind:
        x = cast(_WIDENINGS[x.kind, kind], x, kind)
    if x.width == width:
        return x
    builder, vector = current(), type_name(kind, width)
    first = builder.pure(f"insertelement {vector} poison, {x.typed}, i64 0")
    spread = f"shufflevector {vector} {first}, {vector} poison, <{width} x i32> zeroinitializer"
    return Value(builder.pure(spread), kind, width)


def cast(opcode: str, x: Value, kind: Kind) -> Value:
    return Value(current().pure(f"{opcode} {x.typed} to {type_name(kind, x.width)}"), kind, x.width)


def unify(a: Value, b: Value, least: Kind) -> tuple[Value, Value]:
    if a.kind is b.kind and a.width == b.width and a.kind >= least:
        return a, b
    kind, width = max(a.kind, b.kind, least), max(a.width, b.width)
    return convert(a, kind, width), convert(b, kind, width)


def _binary(opcode: str, a: Value, b: Value) -> Value:
    return Value(current().pure(f"{opcode} {a.typed}, {b.ref}"), a.kind, a.width)


def _arithmetic(opcode: str, a: Value, b: Value, fold: Callable[[int, int], int]) -> Value:
    a, b = unify(a, b, INT)
    if a.kind is REAL:
        return _binary(f"f{opcode} contract", a, b)
    if a.known is not None and b.known is not None:
        return _literal(fold(int(a.known), int(b.known)), INT, a.width)
    return _binary(opcode, a, b)


def _is_identity(a: Value, identity: int, b: Value) -> bool:
    return a.known == identity and a.kind is INT and b.kind >= INT and a.width <= b.width


def _add(a: Value, b: Value) -> Value:
    if _is_identity(a, 0, b):
        return b
    if _is_identity(b, 0, a):
        return a
    total = _arithmetic("add", a, b, int.__add__)
    if total.kind is INT and a.width != b.width:
        scalar, vector = (a, b) if a.width == 1 else (b, a)
        shift, rest = split(vector)
        total.parts = (shift + scalar, rest)
    return total


def split(vector: Value) -> tuple[Value, Value]:
    """An integer vector as scalar + vector. The second is `LANE` if the lanes are contiguous."""
    return vector.parts or (stage(0), convert(vector, INT, WIDTH))


def _subtract(a: Value, b: Value) -> Value:
    if _is_identity(b, 0, a):
        return a
    if a.kind is INT and b.kind is INT and a.width > b.width:
        return a + -b
    return _arithmetic("sub", a, b, int.__sub__)


def _multiply(a: Value, b: Value) -> Value:
    if _is_identity(a, 1, b):
        return b
    if _is_identity(b, 1, a):
        return a
    return _arithmetic("mul", a, b, int.__mul__)


def _floor_divide(a: Value, b: Value) -> Value:
    """Python's `//`, except that an integer divided by zero is 0: the hardware would trap."""
    a, b = unify(a, b, INT)
    if a.kind is REAL:
        return floor(a / b)
    traps = (b == 0) | (b == -1)
    divisor = select(traps, 1, b)
    remainder = _binary("srem", a, divisor)
    rounded_up = (remainder != 0) & ((remainder ^ b) < 0)
    return select(traps, a * b, _binary("sdiv", a, divisor) - rounded_up)


def _compare(on_integers: str, on_reals: str, a: Value, b: Operand) -> Value:
    a, b = unify(a, stage(b), INT)
    opcode = on_reals if a.kind is REAL else on_integers
    return Value(current().pure(f"{opcode} {a.typed}, {b.ref}"), BOOL, a.width)


def _bitwise(opcode: str, a: Value, b: Operand, least: Kind = BOOL) -> Value:
    a, b = unify(a, stage(b), least)
    if a.kind is REAL:
        raise TypeError(f"'{opcode}' takes booleans or integers, not reals")
    return _binary(opcode, a, b)


def call(symbol: str, returns: str, *arguments: str, attributes: str = "") -> str:
    """Declare an external function or intrinsic, and give the instruction that calls it."""
    types = ", ".join(
        argument.partition(">")[0] + ">" if argument[0] == "<" else argument.partition(" ")[0]
        for argument in arguments
    )
    current().declare(f"declare {returns} @{symbol}({types}) {attributes}")
    return f"call {returns} @{symbol}({', '.join(arguments)})"


def _real_intrinsic(name: str, *operands: Operand) -> Value:
    values = reals(*operands)
    first = values[0]
    symbol = f"llvm.{name}.f64" if first.width == 1 else f"llvm.{name}.v{WIDTH}f64"
    instruction = call(symbol, first.type, *(value.typed for value in values))
    return Value(current().pure(instruction), REAL, first.width)


def reals(*operands: Operand) -> list[Value]:
    """The operands as reals of one width."""
    values = [stage(operand) for operand in operands]
    width = max(value.width for value in values)
    return [convert(value, REAL, width) for value in values]


def real(x: Operand) -> Value:
    x = stage(x)
    return convert(x, REAL, x.width)


def integer(x: Operand) -> Value:
    """Truncate. NaN gives 0, and reals saturate at ±2⁶², where adding an offset cannot wrap."""
    x = stage(x)
    if x.kind is not REAL:
        return convert(x, INT, x.width)
    bounded = minimum(maximum(x, -_INTEGER_LIMIT), _INTEGER_LIMIT)
    return cast("fptosi", select(isnan(x), 0.0, bounded), INT)


def truth(x: Operand) -> Value:
    x = stage(x)
    return x if x.kind is BOOL else x != 0


def select(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition holds, else `b`. Both are computed."""
    condition, a, b = truth(condition), stage(a), stage(b)
    a, b = unify(convert(a, a.kind, max(a.width, condition.width)), b, BOOL)
    return Value(current().pure(f"select {condition.typed}, {a.typed}, {b.typed}"), a.kind, a.width)


def minimum(a: Operand, b: Operand) -> Value:
    """The smaller, or `b` if either is NaN."""
    return select(stage(a) < b, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """The larger, or `b` if either is NaN."""
    return select(stage(a) > b, a, b)


def isnan(x: Operand) -> Value:
    return real(x) != x


def isfinite(x: Operand) -> Value:
    return abs(real(x)) < math.inf


def sqrt(x: Operand) -> Value:
    return _real_intrinsic("sqrt", x)


def floor(x: Operand) -> Value:
    return _real_intrinsic("floor", x)


def ceil(x: Operand) -> Value:
    return _real_intrinsic("ceil", x)


def trunc(x: Operand) -> Value:
    return _real_intrinsic("trunc", x)


def copysign(magnitude: Operand, sign: Operand) -> Value:
    return _real_intrinsic("copysign", magnitude, sign)
