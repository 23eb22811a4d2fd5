"""Slice sampling, one unknown at a time."""

from __future__ import annotations

from ppl import jit
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.steps.machine import Machine
from ppl.steps.sampling import fill
from ppl.steps.sitewise import Sites
from ppl.steps.step import Step, tuned

_MOST_SHRINKS = 200


class Slice(Step):
    """Shrinks an interval that is placed at random around the present value (Neal 2003).

    It does not step out: warm-up tunes the width to several times the slice's, and each try halves
    the excess. A whole number k stands for the interval [k, k + 1).
    """

    kind = "slice"

    def __init__(self, graph: Graph, cells: Array):
        self.graph, self.cells = graph, cells

    def emit(self, machine: Machine) -> None:
        sites = Sites(machine, self.graph, self.cells)
        width = machine.program.buffer(len(self.cells), fill=4.0)
        left, right, centre, tried, done, uniform = (
            machine.scratch(len(self.cells)) for _ in range(6)
        )
        with sites.blanket.batches.each(machine) as batch:
            units = sites.begin(batch)
            with machine.rows(units.one_at_a_time()) as unit:
                centre[unit] = sites.origin[unit] + (0.0 if sites.scale else jit.random.uniform())
                left[unit] = centre[unit] - width[unit] * jit.random.uniform()
                right[unit], done[unit] = left[unit] + width[unit], 0.0
                sites.level[unit] -= jit.random.exponential()
            with jit.loop(_MOST_SHRINKS) as shrinks:
                fill(jit.random.fill_uniform, uniform, units)
                with machine.rows(units) as unit:
                    point = left[unit] + uniform[unit] * (right[unit] - left[unit])
                    tried[unit] = jit.select(done[unit] > 0, tried[unit], point)
                    sites.place(unit, tried[unit])
                sites.conditionals.evaluate(batch)
                waiting = jit.Sum()
                with machine.rows(units) as unit:
                    inside = (done[unit] == 0) & (sites.log_density(unit) > sites.level[unit])
                    done[unit] = jit.select(inside, shrinks + 1.0, done[unit])
                    below = tried[unit] < centre[unit]
                    left[unit] = jit.select(below, tried[unit], left[unit])
                    right[unit] = jit.select(below, right[unit], tried[unit])
                    waiting.add(done[unit] == 0)
                jit.break_if(waiting.value == 0)
            with machine.rows(units) as unit:
                sites.keep_if(unit, done[unit] > 0)
                tries = jit.select(done[unit] > 0, jit.minimum(done[unit], 6.0), 6.0)
                width[unit] = tuned(
                    machine, width[unit], 0.25 * (3 - tries), 0 if sites.scale else 4
                )
            sites.conditionals.refresh(batch)
