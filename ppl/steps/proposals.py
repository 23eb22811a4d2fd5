"""Moves of a block that need no gradient."""

from __future__ import annotations

import math

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.step import tuned
from ppl.steps.walker import Register, Walker

_REFLECTION = -0.5
_MOST_SHRINKS = 150
_SPREADS = (0.7, 0.8, 0.9, 1.0, 1.1, 1.25)


class Proposals:
    def __init__(self, walker: Walker):
        self.walker, self.machine = walker, walker.machine
        self.freedom, self.spread = Register(self.machine, 5.0), Register(self.machine, 1.0)
        self.stride = Register(self.machine, 2.4 / walker.size**0.5)
        self.tried, self.taken = Register(self.machine), Register(self.machine)
        self._proposal = walker.vector()

    def fitted(self) -> None:
        self.taken.value += self._student(self.freedom.value)
        self.tried.value += 1.0

    def far(self) -> None:
        """A Cauchy proposal, which reaches and leaves a long tail that warm-up did not see."""
        self._student(1.0)

    def _student(self, freedom: jit.Operand) -> jit.Value:
        """Metropolis-Hastings with a proposal that is reversible for a Student t.

        Given the t's latent scale it is a Crank-Nicolson step (Cotter and others 2013), here with
        a negative correlation, so that successive draws tend to lie on opposite sides.
        """
        walker, proposal, size = self.walker, self._proposal, self.machine.count(self.walker.size)
        base, before = freedom * self.spread.value, walker.dot(walker.position, walker.position)
        variance = (base + before) / (2 * jit.random.gamma((freedom + size) / 2))
        self._propose(_REFLECTION, jit.sqrt((1 - _REFLECTION**2) * variance))
        ratio = (base + walker.dot(proposal, proposal)) / (base + before)
        return self._decide((freedom + size) / 2 * jit.log(ratio))

    def every(self, count: int) -> jit.Value:
        """Whether the number of fitted proposals so far is a multiple of `count`."""
        return jit.integer(self.tried.value) % count == 0

    def walk(self) -> None:
        """Random-walk Metropolis, with a stride that is tuned in warm-up."""

        def body() -> None:
            self._propose(1.0, self.stride.value)
            excess = 0.5 * (self._decide(0.0) - 0.28)
            self.stride.value = tuned(self.machine, self.stride.value, excess)

        self.machine.once((self, "walk"), body)()

    def _propose(self, correlation: float, sd: jit.Value) -> None:
        walker, proposal = self.walker, self._proposal
        with self.machine.rows(walker.every.one_at_a_time()) as i:
            proposal[i] = correlation * walker.position[i] + sd * jit.random.normal()

    def _decide(self, log_correction: jit.Operand) -> jit.Value:
        level = self.walker.value(self._proposal)
        accepted = level - self.walker.level.value + log_correction > -jit.random.exponential()
        with jit.when(accepted):
            self.walker.accept(self._proposal, level)
        return jit.real(accepted)

    def slice(self) -> None:
        """Slice sampling along each axis, by shrinking an interval of random width (Neal 2003).

        At first the widths range over many orders of magnitude, since the scale is unknown. Not so
        on a log scale, where such a leap could end on a plateau or among rounding errors.
        """
        walker, proposal, age = self.walker, self._proposal, self.machine.age[0]
        early, linear = (age >= 0) & (age < 30), walker.target.linear.astype(int)
        walker.copy(walker.position, proposal)
        with jit.loop(walker.every.stop) as axis:
            origin, floor = walker.position[axis], walker.level.value - jit.random.exponential()
            variety = jit.select(early & (self.machine.column(linear, axis) > 0), 4.0, 0.3)
            width = 5 * jit.exp(variety * jit.random.exponential())
            left = jit.Variable(origin - width * jit.random.uniform())
            right = jit.Variable(left.value + width)
            with jit.loop(_MOST_SHRINKS):
                room = right.value - left.value
                proposal[axis] = point = left.value + jit.random.uniform() * room
                level = walker.value(proposal)
                with jit.when(level > floor):
                    walker.accept(proposal, level)
                jit.break_if(level > floor)
                left.value = jit.select(point < origin, point, left.value)
                right.value = jit.select(point < origin, right.value, point)
            proposal[axis] = walker.position[axis]

    def acceptance(self, memory: jit.Memory) -> float:
        """Of the fitted proposals since the last call; 1 if there were none."""
        tried, taken = self.tried.get(memory), self.taken.get(memory)
        self.tried.set(memory, 0)
        self.taken.set(memory, 0)
        return taken / tried if tried else 1.0

    def fit(self, memory: jit.Memory, squared_lengths: Array) -> None:
        """The t of greatest likelihood for whitened draws, but never one with thin tails."""
        size = self.walker.size
        freedoms = np.repeat(4 + size * np.array([0, 0.5, 1.5]), len(_SPREADS))
        bases, powers = freedoms * np.tile(_SPREADS, 3), (freedoms + size) / 2
        constants = [math.lgamma(power) - math.lgamma(power - size / 2) for power in powers]
        tails = np.log1p(squared_lengths / bases[:, None]).mean(axis=1)
        best = np.argmax(constants - size / 2 * np.log(bases) - powers * tails)
        self.freedom.set(memory, freedoms[best])
        self.spread.set(memory, bases[best] / freedoms[best])
