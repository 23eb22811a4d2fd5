"""Staged functions: defining them, calling them, and gathering them into a module."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from ppl.jit.arrays import Array, Storage
from ppl.jit.builder import Builder, current
from ppl.jit.control import leave
from ppl.jit.values import (
    BOOL,
    INT,
    INTS,
    LANE,
    REAL,
    REALS,
    Kind,
    Operand,
    Value,
    convert,
    stage,
    type_name,
)

if TYPE_CHECKING:
    from ppl.jit.programs import Program

Body = TypeVar("Body", bound=Callable[..., Any])

PURE = "nounwind willreturn memory(none)"
CHEAP = f"{PURE} speculatable"  # May also be computed early, ahead of the test that guards it.
ELEMENT_KINDS = {REALS: REAL, INTS: INT}
# Every slot that a function names exists before it runs, so LLVM may read the table early.
_TABLE = "ptr noalias readonly align 8 dereferenceable(1073741824) %table"


class Shape(NamedTuple):
    """The type of an argument or a result. A contiguous vector travels as its first lane."""

    kind: Kind
    width: int = 1
    contiguous: bool = False

    @staticmethod
    def of(argument: Array | Operand) -> Shape:
        if isinstance(argument, Array):
            return Shape(REALS if argument.kind is REAL else INTS)
        value = stage(argument)
        return Shape(value.kind, value.width, _first_lane(value) is not None)

    @property
    def type(self) -> str:
        return type_name(self.kind, self.width)


def _first_lane(value: Value) -> Value | None:
    return value.parts[0] if value.parts and value.parts[1] is LANE else None


class Function:
    """An emitted function. Calling it inside another staged function emits the call.

    An exported function is compiled once and can be called from Python. Any other is copied into
    each module that uses it. `name` is for people, and never reaches the IR.
    """

    def __init__(
        self,
        program: Program,
        body: Callable[..., Any],
        shapes: Sequence[Shape],
        name: str,
        attributes: str,
        exported: bool = False,
    ) -> None:
        self.name = name
        self.shapes = shapes
        self.symbol = f"f{next(program.numbering)}"
        self.slot: int | None = None  # Where the table holds its address, once it is compiled.
        self._pure = PURE in attributes
        self._parameters: list[str] = []
        builder = Builder(program)
        with builder.active():
            if program.work is not None and not self._pure:
                builder.tally = builder.allocate("i64")
                builder.lines.append(f"store i64 0, ptr {builder.tally}")
            with builder.metered():
                result = body(*[self._receive(shape) for shape in shapes])
            self._returns_tuple = isinstance(result, tuple)
            leave(result)
            builder.lines.append("unreachable")
            self.results = _result_shapes(results for _, results in builder.exits)
            for label, results in builder.exits:
                self._emit_exit(label, results)
        self.declarations, self.callees = builder.declarations, builder.callees
        self._text = self._definition("" if exported else "internal", attributes, builder.text())

    def __repr__(self) -> str:
        return f"<staged function {self.name}>"

    def __call__(self, *arguments: Array | Operand) -> Any:
        builder = current()
        builder.callees[self] = None
        passed = ["ptr poison" if self._pure else "ptr %table"]
        for shape, argument in zip(self.shapes, arguments, strict=True):
            passed += _send(shape, argument)
        instruction = f"call {self._returns} @{self.symbol}({', '.join(passed)})"
        if not self.results:
            builder.lines.append(instruction)
            return None
        ref = builder.pure(instruction) if self._pure else builder.emit(instruction)
        refs = [ref]
        if len(self.results) > 1:
            places = range(len(self.results))
            refs = [builder.pure(f"extractvalue {self._returns} {ref}, {i}") for i in places]
        values = [Value(r, s.kind, s.width) for r, s in zip(refs, self.results, strict=True)]
        return tuple(values) if self._returns_tuple else values[0]

    def digest(self) -> str:
        """Equal for functions that run the same code on the same slots."""
        texts = (each._text for each in _with_callees([self], lambda _: True))
        return hashlib.sha256("".join(texts).encode()).hexdigest()

    def text(self) -> str:
        """The definition, or once that is compiled, a stub that calls it through the table."""
        if self.slot is None:
            return self._text
        invoke = f"call {self._returns} %code({', '.join(['ptr %table', *self._parameters])})"
        finish = f"%r = {invoke}\nret {self._returns} %r" if self.results else f"{invoke}\nret void"
        lookup = f"%slot = getelementptr i64, ptr %table, i64 {self.slot}\n"
        lookup += "%code = load ptr, ptr %slot\n"
        return self._definition("internal", "alwaysinline", lookup + finish)

    @property
    def _returns(self) -> str:
        types = [shape.type for shape in self.results]
        return f"{{{', '.join(types)}}}" if len(types) > 1 else types[0] if types else "void"

    def _definition(self, linkage: str, attributes: str, body: str) -> str:
        parameters = ", ".join(["ptr %table" if self._pure else _TABLE, *self._parameters])
        extension = "zeroext" if self.results == [Shape(BOOL)] else ""
        return (
            f"define {linkage} {extension} {self._returns} @{self.symbol}({parameters}) "
            f"nounwind {attributes} {{\n{body}\n}}"
        )

    def _parameter(self, kind: Kind, width: int = 1) -> Value:
        value = Value(current().name(), kind, width)
        self._parameters.append(value.typed)
        return value

    def _receive(self, shape: Shape) -> Array | Value:
        if shape.contiguous:
            return self._parameter(INT) + LANE
        if shape.kind not in ELEMENT_KINDS:
            return self._parameter(shape.kind, shape.width)
        builder = current()
        pointer = builder.name()
        self._parameters.append(f"ptr {pointer}")
        bounds = (self._parameter(INT), self._parameter(INT)) if builder.program.checked else None
        return Array(ELEMENT_KINDS[shape.kind], Storage(pointer, bounds))

    def _emit_exit(self, label: str, results: tuple[Value, ...]) -> None:
        builder = current()
        builder.lines.append(f"{label}:")
        results = results or (stage(False),) * len(self.results)
        with builder.scope(isolated=True):
            if builder.tally and builder.program.work is not None:
                effort = Value(builder.emit(f"load i64, ptr {builder.tally}"), INT)
                builder.program.work.add(0, effort * 0.125)
            values = [
                convert(value, shape.kind, shape.width)
                for value, shape in zip(results, self.results, strict=True)
            ]
        packed = values[0].ref if len(values) == 1 else "poison" if values else ""
        for place, value in enumerate(values if len(values) > 1 else []):
            packed = builder.emit(f"insertvalue {self._returns} {packed}, {value.typed}, {place}")
        builder.lines.append(f"ret {self._returns} {packed}")


def _result_shapes(exits: Iterable[tuple[Value, ...]]) -> list[Shape]:
    """The narrowest types that hold what every exit returns."""
    return [
        Shape(max(value.kind for value in column), max(value.width for value in column))
        for column in zip(*filter(None, exits), strict=True)
    ]


def _send(shape: Shape, argument: Array | Operand) -> list[str]:
    if not isinstance(argument, Array) and shape.kind not in ELEMENT_KINDS:
        value = stage(argument)
        first = _first_lane(value)
        if shape.contiguous and first is not None:
            return [first.typed]
        return [convert(value, shape.kind, shape.width).typed]
    if not isinstance(argument, Array) or Shape.of(argument) != shape:
        raise TypeError(f"expected {shape.kind.name}, not {Shape.of(argument).kind.name}")
    bounds = [stage(bound) - argument.offset for bound in argument.storage.bounds or ()]
    return [f"ptr {argument.address()}", *(bound.typed for bound in bounds)]


def module_text(exported: Sequence[Function]) -> str:
    """The IR of these functions and of everything they need."""
    functions = _with_callees(exported, lambda function: function.slot is None)
    declarations = (line for each in functions if each.slot is None for line in each.declarations)
    return "\n".join([*(function.text() for function in functions), *dict.fromkeys(declarations)])


def _with_callees(roots: Sequence[Function], opens: Callable[[Function], bool]) -> list[Function]:
    functions, seen = list(roots), set(roots)
    for function in functions:
        if opens(function):
            functions += [callee for callee in function.callees if callee not in seen]
            seen.update(function.callees)
    return functions


def call_once_emitted(
    body: Callable[..., Any], arguments: Sequence[Array | Operand], attributes: str
) -> Any:
    """Call `body` as a function, emitting it the first time it meets arguments of these types."""
    program = current().program
    shapes = tuple(map(Shape.of, arguments))
    if (body, shapes) not in program.routines:
        program.routines[body, shapes] = Function(program, body, shapes, body.__name__, attributes)
    return program.routines[body, shapes](*arguments)


@overload
def routine(body: Body, /) -> Body: ...
@overload
def routine(*, inline: bool) -> Callable[[Body], Body]: ...
def routine(body: Any = None, /, *, inline: bool = False) -> Any:
    """Emit a Python function once for each combination of argument types, and call it thereafter.

    Given a vector inside `lanes`, the routine keeps its caller's active lanes.
    """
    if body is None:
        return functools.partial(routine, inline=inline)
    attributes = "alwaysinline" if inline else "noinline"

    def in_lanes(remaining: Value, *arguments: Array | Value) -> Any:
        current().remaining = remaining
        return body(*arguments)

    @functools.wraps(body)
    def call(*arguments: Array | Operand) -> Any:
        remaining = current().remaining
        if remaining is not None and any(isinstance(a, Value) and a.width > 1 for a in arguments):
            return call_once_emitted(in_lanes, (remaining, *arguments), attributes)
        return call_once_emitted(body, arguments, attributes)

    return call
