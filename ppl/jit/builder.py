"""The text of the function under construction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl.jit.functions import Function
    from ppl.jit.programs import Program
    from ppl.jit.values import Value

_BUILDER: ContextVar[Builder] = ContextVar("function under construction")
current = _BUILDER.get


_FREE = ("getelementptr", "sext", "trunc", "bitcast", "insertelement", "shufflevector")
_INTRINSICS = (("gather", 24), ("sqrt", 8), ("reduce", 10), ("masked", 3))


def _effort(instruction: str) -> int:
    """Roughly how long an instruction takes, in eighths of a nanosecond."""
    if instruction.startswith("call"):
        if "@llvm." not in instruction:
            return 40
        return next((effort for word, effort in _INTRINSICS if word in instruction), 1)
    if instruction.startswith(_FREE) or "!invariant" in instruction:
        return 0
    return 8 if instruction.startswith("fdiv") else 1


class Builder:
    """Collects one function's instructions.

    Names are numbered across the whole program, so a value that strays into another function is
    refused by LLVM and cannot be mistaken for one of that function's own.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.callees: dict[Function, None] = {}
        self.exits: list[tuple[str, tuple[Value, ...]]] = []
        self.loop_ends: list[str] = []
        self.remaining: Value | None = None  # Rows left, inside a vector `lanes`.
        self.narrow = False  # Inside a scalar `lanes` that no vector `lanes` encloses.
        self.inlining = False
        self.when_end = (-1, "")  # The line count after the latest `when`, and its end label.
        self.tally: str | None = None  # The stack word in which work is counted.
        self.effort = 0
        self._numbers = program.numbering
        self._allocations: list[str] = []
        self._known: dict[str, str] = {}
        self._deferred: list[tuple[int, Callable[[], str]]] = []

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def emit(self, instruction: str) -> str:
        """Append an instruction and return the name of its result."""
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        self.effort += _effort(instruction)
        return name

    def pure(self, instruction: str) -> str:
        """Like `emit`, but reuse the result of an identical instruction that dominates this one."""
        name = self._known.get(instruction)
        if name is None:
            name = self._known[instruction] = self.emit(instruction)
        return name

    def defer(self, text: Callable[[], str]) -> None:
        """Reserve this place for instructions that are settled only when the function is whole."""
        self._deferred.append((len(self.lines), text))
        self.lines.append("")

    def allocate(self, type_name: str, alignment: int = 8) -> str:
        """Reserve stack space, once per call however often this place is reached."""
        name = self.name()
        self._allocations.append(f"{name} = alloca {type_name}, align {alignment}")
        return name

    def declare(self, text: str) -> None:
        """Require a module-level line."""
        self.declarations[text] = None

    def word(self, slot: int, type_name: str) -> str:
        """Read one entry of the chain's table."""
        address = self.pure(f"getelementptr inbounds i64, ptr %table, i64 {slot}")
        return self.pure(f"load {type_name}, ptr {address}, align 8, !invariant.load !{{}}")

    @contextmanager
    def scope(self, isolated: bool = False) -> Iterator[None]:
        """A region whose results are not reused after it. An isolated one reuses none itself."""
        known, size = self._known, len(self._known)
        if isolated:
            self._known = {}
        yield
        self._known = known
        for _ in range(len(known) - size):
            known.popitem()

    @contextmanager
    def metered(self) -> Iterator[None]:
        """A region that adds its own effort to the tally each time it is entered."""
        outer, self.effort, place = self.effort, 0, len(self.lines)
        self.lines.append("")
        yield
        if self.tally and self.effort > 2:
            old, new = self.name(), self.name()
            self.lines[place] = (
                f"{old} = load i64, ptr {self.tally}\n{new} = add i64 {old}, {self.effort}\n"
                f"store i64 {new}, ptr {self.tally}"
            )
        self.effort = outer

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _BUILDER.set(self)
        try:
            yield
        finally:
            _BUILDER.reset(token)

    def text(self) -> str:
        for place, text in self._deferred:
            self.lines[place] = text()
        return "\n".join(self._allocations + self.lines)
