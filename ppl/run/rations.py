"""Keeps a step that only helps a chain along from taking most of the sweep's work."""

from __future__ import annotations

from ppl import jit
from ppl.steps.machine import Machine
from ppl.steps.walker import Register

_LEAST_CHANCE = 0.01


class Ration:
    """Runs a step in a random share of the sweeps. The share is fixed once warm-up ends."""

    def __init__(self, machine: Machine, step: jit.Function):
        self._machine, self._step = machine, step
        self._chance, self.spent, self._runs = (
            Register(machine, 1.0),
            Register(machine),
            Register(machine),
        )

    def __call__(self) -> None:
        meter = self._machine.program.work
        assert meter is not None
        with jit.when(jit.random.uniform() < self._chance.value):
            before = meter[0]
            self._step()
            self.spent.value += meter[0] - before
            self._runs.value += 1.0

    def tune(self, memory: jit.Memory, allowance: float) -> None:
        """Let the step take about this much work a sweep."""
        if spent := self.spent.get(memory):
            affordable = allowance * self._runs.get(memory) / spent
            self._chance.set(memory, max(affordable, _LEAST_CHANCE))
