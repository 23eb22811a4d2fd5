"""Branches, bounded loops, SIMD loops, and the variables that carry values through them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ppl.jit.builder import current
from ppl.jit.engine import WIDTH
from ppl.jit.values import (
    BOOL,
    INT,
    LANE,
    REAL,
    Operand,
    Value,
    call,
    convert,
    minimum,
    real,
    select,
    stage,
    truth,
    type_name,
)

_REAL_VECTOR = type_name(REAL, WIDTH)
_VECTOR_LATENCY = 40  # of effort: a short vector loop mostly waits for earlier stores


def _branch(condition: Operand, if_true: str, if_false: str) -> str:
    return f"br {convert(truth(condition), BOOL).typed}, label %{if_true}, label %{if_false}"


def _fall_into(label: str) -> str:
    return f"br label %{label}\n{label}:"


@contextmanager
def when(condition: Operand) -> Iterator[None]:
    """Run the block if a scalar condition holds."""
    builder = current()
    then, other, end = builder.label(), builder.label(), builder.label()
    builder.lines.append(f"{_branch(condition, then, other)}\n{then}:")
    with builder.scope(), builder.metered():
        yield
    builder.lines += [f"br label %{end}\n{other}:", _fall_into(end)]
    builder.when_end = (len(builder.lines), end)


@contextmanager
def otherwise() -> Iterator[None]:
    """Run the block if the `when` directly before it did not run."""
    builder = current()
    place, end = builder.when_end
    if place != len(builder.lines):
        raise SyntaxError("jit.otherwise must directly follow a jit.when block")
    builder.lines[-1] = ""
    builder.when_end = (-1, "")
    with builder.scope(), builder.metered():
        yield
    builder.lines.append(_fall_into(end))


def _limits(start: Operand, stop: Operand | None) -> tuple[Value, Value]:
    if stop is None:
        start, stop = 0, start
    return convert(stage(start), INT), convert(stage(stop), INT)


@contextmanager
def _count(first: Value, limit: Value, step: int) -> Iterator[Value]:
    """The loop `for index in range(first, limit, step)`, tested at its foot."""
    builder = current()
    before, body, foot, end = (builder.label() for _ in range(4))
    index, following = Value(builder.name(), INT), Value(builder.name(), INT)
    within = limit.__gt__ if step > 0 else limit.__lt__
    builder.lines.append(
        f"{_fall_into(before)}\n{_branch(within(first), body, end)}\n{body}:\n"
        f"{index.ref} = phi i64 [{first.ref}, %{before}], [{following.ref}, %{foot}]"
    )
    builder.loop_ends.append(end)
    with builder.scope(), builder.metered():
        yield index
        builder.lines.append(f"{_fall_into(foot)}\n{following.ref} = add nsw {index.typed}, {step}")
        builder.lines.append(f"{_branch(within(following), body, end)}\n{end}:")
    builder.loop_ends.pop()


def loop(
    start: Operand, stop: Operand | None = None, *, reverse: bool = False
) -> AbstractContextManager[Value]:
    """Run the block for each index of `range(start, stop)`, last to first if `reverse`."""
    start, stop = _limits(start, stop)
    return _count(stop - 1, start - 1, -1) if reverse else _count(start, stop, 1)


def break_if(condition: Operand) -> None:
    """Leave the innermost loop if a scalar condition holds."""
    builder = current()
    onward = builder.label()
    builder.lines.append(f"{_branch(condition, builder.loop_ends[-1], onward)}\n{onward}:")


def leave(value: Operand | tuple[Operand, ...] | None = None) -> None:
    """Return from the function. Where one exit has a result, those without return zero."""
    builder = current()
    results = () if value is None else value if isinstance(value, tuple) else (value,)
    label = builder.label()
    builder.exits.append((label, tuple(map(stage, results))))
    builder.lines.append(f"br label %{label}\n{builder.label()}:")


@contextmanager
def lanes(start: Operand, stop: Operand | None = None, *, scalar: bool = False) -> Iterator[Value]:
    """Run the block on `WIDTH` rows at a time, or on one if `scalar`.

    Lanes past `stop` are inactive: they load zero, and neither store nor add to a sum.
    """
    builder = current()
    outer = builder.remaining, builder.narrow
    if builder.remaining is not None and not scalar:
        raise SyntaxError("jit.lanes cannot nest: use jit.loop for one of the two")
    start, stop = _limits(start, stop)
    builder.effort += 0 if scalar else _VECTOR_LATENCY
    with _count(start, stop, 1 if scalar else WIDTH) as row:
        if not scalar:
            builder.remaining = stop - row
        builder.narrow = builder.remaining is None
        yield row if scalar else row + LANE
    builder.remaining, builder.narrow = outer


def active_mask() -> Value:
    """Which lanes are active. Outside `lanes`, all are."""
    remaining = current().remaining
    return convert(stage(True), BOOL, WIDTH) if remaining is None else remaining > LANE


def active_count() -> Value:
    remaining = current().remaining
    return stage(WIDTH) if remaining is None else minimum(remaining, WIDTH)


def any_lane(flag: Operand) -> Value:
    """Whether the flag holds in any active lane."""
    flag = truth(flag)
    if flag.width == 1:
        return flag
    reduction = call(f"llvm.vector.reduce.or.v{WIDTH}i1", "i1", (flag & active_mask()).typed)
    return Value(current().pure(reduction), BOOL)


def _reduction(start: str, vector: str) -> str:
    symbol = f"llvm.vector.reduce.fadd.v{WIDTH}f64"
    instruction = call(symbol, "double", f"double {start}", f"{_REAL_VECTOR} {vector}")
    return instruction.replace("call", "call reassoc", 1)


def lane_total(x: Value) -> Value:
    """The sum of x over the active lanes. Inside `lanes`, a scalar counts once for each."""
    if x.width == 1:
        return x if current().remaining is None else x * active_count()
    active = select(active_mask(), real(x), 0.0)
    return Value(current().pure(_reduction("-0.0", active.ref)), REAL)


class Variable:
    """A mutable number, of the kind and width of its initial value.

    A `wide` one has a value for each lane, which inside `lanes(scalar=True)` is one value.
    """

    def __init__(self, initial: Operand, wide: bool = False) -> None:
        builder, initial = current(), stage(initial)
        self.kind = initial.kind
        self.width = WIDTH if wide and not builder.narrow else initial.width
        self._type = type_name(self.kind, self.width)
        self._address = builder.allocate(self._type, 8 * self.width)
        self._home = builder.remaining
        self.value = initial

    @property
    def value(self) -> Value:
        ref = current().emit(f"load {self._type}, ptr {self._address}")
        return Value(ref, self.kind, self.width)

    @value.setter
    def value(self, new: Operand) -> None:
        builder, new = current(), convert(stage(new), self.kind, self.width)
        if self.width > 1 and builder.remaining is not self._home:
            new = select(active_mask(), new, self.value)
        builder.lines.append(f"store {new.typed}, ptr {self._address}")


class Sum:
    """A real total that starts at zero. Vector terms stay in their lanes until it is read."""

    def __init__(self) -> None:
        builder = current()
        self._scalar = Variable(0.0)
        self._lanes = builder.allocate(_REAL_VECTOR, 8 * WIDTH)
        self._wide = False
        clear = f"store {_REAL_VECTOR} zeroinitializer, ptr {self._lanes}"
        builder.defer(lambda: clear if self._wide else "")

    def add(self, term: Operand) -> None:
        """Add a term. Inside `lanes`, a scalar counts once for each active lane."""
        builder, term = current(), real(term)
        if term.width == 1 and builder.remaining is None:
            self._scalar.value += term
            return
        self._wide = True
        old = Value(builder.emit(f"load {_REAL_VECTOR}, ptr {self._lanes}"), REAL, WIDTH)
        new = select(active_mask(), old + term, old)
        builder.lines.append(f"store {new.typed}, ptr {self._lanes}")

    @property
    def value(self) -> Value:
        # In a loop, a vector term that is emitted after this read can still run before it.
        builder, scalar = current(), self._scalar.value
        vector, total = builder.name(), builder.name()
        wide = f"{vector} = load {_REAL_VECTOR}, ptr {self._lanes}\n"
        wide += f"{total} = {_reduction(scalar.ref, vector)}"
        builder.defer(lambda: wide if self._wide else f"{total} = bitcast {scalar.typed} to double")
        return Value(total, REAL)
