"""What every kind of update has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.machine import Machine

# Warm-up is a series of growing windows, which end at these shares of it.
WINDOW_ENDS = (0.01, 0.025, 0.05, 0.1, 0.17, 0.27, 0.42, 0.62, 0.8, 1.0)


class Step(ABC):
    """An update of some cells that leaves the posterior invariant, and live cells up to date.

    A step is emitted for one machine. All that differs between chains lives in its buffers.
    """

    kind: str
    cells: Array
    reason: str = ""  # why this step, in words for `ppl explain`
    family: str | None = None
    exclusive = False  # whether its cells need no other step, where it is added beside a plan
    occasional = False  # whether it may sit out most sweeps, if it is costly
    deferred: Array = np.zeros(0, np.int64)  # cells that only `finish` brings up to date

    @abstractmethod
    def emit(self, machine: Machine) -> None:
        """Emit one update."""

    def finish(self, machine: Machine) -> None:  # noqa: B027
        """Emit the draw of the deferred cells, which no other step reads."""

    def begin(self, memory: jit.Memory) -> None:  # noqa: B027
        """Prepare one chain, before the first sweep of its warm-up."""

    def tune(self, memory: jit.Memory, window: int) -> None:  # noqa: B027
        """Adapt one chain, at the end of a window of warm-up."""


def tuned(machine: Machine, width: jit.Value, excess: jit.Value, whole: float = 0.0) -> jit.Value:
    """A proposal's width after a Robbins-Monro correction, which is none once warm-up has ended.

    `excess` lies in (-1, 1). `whole` is the least width that moves a whole number, and 0 for reals.
    """
    age = machine.age[0]
    gain = jit.select(age < 0, 0.0, jit.minimum(1.0, 60 / (age + 1)))
    least, most = (whole, 1e12) if whole else (1e-300, 1e300)
    return jit.minimum(jit.maximum(width * (1 + gain * excess), least), most)
