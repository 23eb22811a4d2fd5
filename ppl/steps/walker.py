"""A block's position in whitened coordinates: what every joint move starts from and ends with."""

from __future__ import annotations

from functools import cached_property

from ppl import jit
from ppl.steps.machine import Machine
from ppl.steps.metric import Metric
from ppl.steps.target import Target


class Register:
    """One number that a chain keeps."""

    def __init__(self, machine: Machine, initial: float = 0.0, keep: bool = True):
        self.array = machine.program.buffer(1, fill=initial, keep=keep)

    @property
    def value(self) -> jit.Value:
        return self.array[0]

    @value.setter
    def value(self, new: jit.Operand) -> None:
        self.array[0] = jit.real(new)

    def get(self, memory: jit.Memory) -> float:
        return float(memory[self.array][0])

    def set(self, memory: jit.Memory, new: float) -> None:
        memory[self.array][0] = new


class Walker:
    """`position` has log density `level` and, during moves that use it, gradient `slope`.

    `settled` says that the state, and what the layers have prepared, are those of `position`.
    """

    def __init__(self, machine: Machine, target: Target):
        self.machine, self.target, self.size = machine, target, target.block.size
        self.metric = Metric(machine, self.size, target.shifted_size)
        self.every = machine.whole(self.size)
        self.position, self.slope = (machine.program.buffer(self.size) for _ in range(2))
        self.level, self.settled = Register(machine), Register(machine, keep=False)
        self.u, self.on_u = machine.scratch(self.size), machine.scratch(self.size)

    def colour(self, w: jit.Array) -> jit.Value:
        """Set `u` from a whitened point."""
        return self.machine.once(
            (self, "colour"), lambda w: self.metric.colour(w, self.u), jit.REALS
        )(w)

    def vector(self) -> jit.Array:
        return self.machine.scratch(self.size)

    def copy(self, source: jit.Array, target: jit.Array) -> None:
        with self.machine.rows(self.every) as i:
            target[i] = source[i]

    def dot(self, a: jit.Array, b: jit.Array) -> jit.Value:
        total = jit.Sum()
        with self.machine.rows(self.every) as i:
            total.add(a[i] * b[i])
        return total.value

    @cached_property
    def value(self) -> jit.Function:
        def body(w: jit.Array) -> jit.Value:
            self.settled.value = 0.0
            return self.colour(w) + self.target.value(self.u)

        return self.machine.program.function(body, jit.REALS)

    @cached_property
    def gradient(self) -> jit.Function:
        def body(w: jit.Array, out: jit.Array) -> jit.Value:
            self.settled.value = 0.0
            level = self.colour(w) + self.target.gradient(self.u, self.on_u)
            self.metric.pull_back(self.on_u, out)
            return level

        return self.machine.program.function(body, jit.REALS, jit.REALS)

    def accept(self, w: jit.Array, level: jit.Value) -> None:
        """Move to the point that was evaluated last."""
        self.copy(w, self.position)
        self.level.value, self.settled.value = level, 1.0
