"""Random-walk Metropolis, one unknown at a time: the step that applies to any scalar."""

from __future__ import annotations

from ppl import jit
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.steps.machine import Machine
from ppl.steps.sampling import fill
from ppl.steps.sitewise import Sites
from ppl.steps.step import Step, tuned

_SEPARATION = 0.9
_TARGET_ACCEPTANCE = 0.35


class Metropolis(Step):
    """The proposal is symmetric, with a hump on either side of the present value, since a move to
    nearly the same place is wasted (the Bactrian kernel of Yang and Rodríguez 2013).

    Its width is tuned during warm-up alone. A whole number moves by at least 1.
    """

    kind = "metropolis"

    def __init__(self, graph: Graph, cells: Array):
        self.graph, self.cells = graph, cells

    def emit(self, machine: Machine) -> None:
        sites = Sites(machine, self.graph, self.cells)
        width = machine.program.buffer(len(self.cells), fill=1.0)
        normal, uniform = (machine.scratch(len(self.cells)) for _ in range(2))
        whole = 0.0 if sites.scale else 0.7
        with sites.blanket.batches.each(machine) as batch:
            units = sites.begin(batch)
            fill(jit.random.fill_normal, normal, units)
            fill(jit.random.fill_uniform, uniform, units)
            with machine.rows(units) as unit:
                hump = jit.select(uniform[unit] < 0.5, -_SEPARATION, _SEPARATION)
                jump = width[unit] * (hump + (1 - _SEPARATION**2) ** 0.5 * normal[unit])
                if sites.scale is None:
                    jump = jit.copysign(jit.ceil(abs(jump)), jump)
                sites.place(unit, sites.origin[unit] + jump)
            sites.conditionals.evaluate(batch)
            with machine.rows(units) as unit:
                ratio = jit.exp(sites.log_density(unit) - sites.level[unit])
                # The half of the interval that gave the hump's side says nothing of this number.
                sites.keep_if(unit, 2 * uniform[unit] - jit.floor(2 * uniform[unit]) < ratio)
                chance = jit.minimum(jit.maximum(ratio, 0.0), 1.0)
                width[unit] = tuned(machine, width[unit], chance - _TARGET_ACCEPTANCE, whole)
            sites.conditionals.refresh(batch)
