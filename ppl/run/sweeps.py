"""One plan's sweep as native code, and its warm-up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ppl import jit
from ppl.graph.rows import Array
from ppl.plan import Plan
from ppl.run.rations import Ration
from ppl.steps.machine import Machine
from ppl.steps.step import WINDOW_ENDS


class Sweeper:
    """`run(count)` sweeps. Plans that have a step in common share its code."""

    def __init__(self, machine: Machine, plan: Plan):
        self.machine, self.plan = machine, plan
        steps: list[Callable[[], None]] = []
        for step in plan.steps:
            update = machine.once(step, partial(step.emit, machine))
            steps.append(Ration(machine, update) if step.occasional else update)
        self._rations = [step for step in steps if isinstance(step, Ration)]

        def run(count: jit.Value) -> None:
            with jit.loop(count):
                for step in steps:
                    step()
                machine.age.add(0, machine.age[0] >= 0)

        self.run = machine.program.function(run, jit.INT)

    def finish(self, wanted: Array, done: Array | None = None) -> None:
        """Emit the draws of whatever the sweep leaves out, if it is wanted and not done."""
        for step in self.plan.steps:
            if wanted[step.deferred].any() and (done is None or not done[step.deferred].any()):
                self.machine.once((step, "finish"), partial(step.finish, self.machine))()

    def warm_up(self, memory: jit.Memory, done: int, stop: int, total: int) -> None:
        """Run sweeps `done..stop` of a warm-up, tuning the steps at the end of each window."""
        for step in self.plan.steps if done == 0 < stop else ():
            step.begin(memory)
        for window, share in enumerate(WINDOW_ENDS):
            end = round(share * total)
            if done < min(end, stop):
                memory.call(self.run, min(end, stop) - done)
                done = min(end, stop)
                if done == end:
                    self._tune(memory, window, done)

    def _tune(self, memory: jit.Memory, window: int, sweeps: int) -> None:
        for step in self.plan.steps:
            step.tune(memory, window)
        regular = self.machine.work(memory) - sum(each.spent.get(memory) for each in self._rations)
        for each in self._rations:
            each.tune(memory, regular / sweeps)

    def end_warm_up(self, memory: jit.Memory) -> None:
        memory[self.machine.age][0] = -1
