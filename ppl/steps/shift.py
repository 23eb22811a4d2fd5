"""Metropolis moves along fixed directions, for unknowns that can only change together."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from sympy import S

from ppl import jit
from ppl.algebra import And, LessEqual
from ppl.distributions import Drawn
from ppl.graph import Check, Factor, Graph, Read, Table
from ppl.graph.rows import Array
from ppl.steps.blanket import Conditionals
from ppl.steps.computing import elements
from ppl.steps.joint_blanket import JointBlanket, padded
from ppl.steps.machine import Machine
from ppl.steps.sampling import or_impossible
from ppl.steps.step import Step, gain

_TARGET_ACCEPTANCE = 0.4


class Shift(Step):
    """Adds a random multiple of each row of `directions` (direction × cell) in turn.

    If `whole`, the multiple is a whole number. Otherwise the walk is on the log odds of the
    distances to the two ends of the line, so that it can follow a density into a corner.
    """

    kind = "metropolis"
    exclusive = False

    def __init__(self, graph: Graph, cells: Array, directions: csr_array, whole: bool):
        self.graph, self.cells, self.directions, self.whole = graph, cells, directions, whole

    def _within_ranges(self) -> Factor:
        """A row for each cell, which also keeps directions that share it out of one batch."""
        ranges, cells, table = self.graph.ranges, self.cells, Table(len(self.cells))
        low, high = (
            table.known(name, np.where(ranges.open[cells], np.nextafter(end, other), end))
            for name, end, other in (
                ("low", ranges.low[cells], np.inf),
                ("high", ranges.high[cells], -np.inf),
            )
        )
        x = table.add(Read, "x", cells)
        check = Check(And(LessEqual(low, x), LessEqual(x, high)), "", x, "is outside its range")
        return Factor(table, S.Zero, (check,), cells, self.graph.draws[0].span)

    def emit(self, machine: Machine) -> None:
        if not self.directions.nnz:
            return
        graph, (cells, slopes) = self.graph, padded(self.directions)
        factors = [*graph.factors_reading(graph.moved_by(self.cells)), self._within_ranges()]
        blanket = JointBlanket(graph, cells, factors)
        conditionals = Conditionals(machine, blanket)
        cells, slopes = blanket.cells, slopes[blanket.order].ravel()
        count, size = cells.shape
        widths, level = machine.program.buffer(count, fill=1.0), machine.scratch(count)
        before = machine.scratch(cells.size)
        with blanket.batches.each(machine) as batch:
            units = blanket.batches.extent(machine, batch).one_at_a_time()
            conditionals.evaluate(batch)
            with machine.rows(units) as unit:
                with elements(machine, cells, unit) as (k, cell):
                    before[unit * size + k] = machine.value[cell]
                jump, level[unit] = (
                    widths[unit] * jit.random.normal(),
                    conditionals.log_density[unit],
                )
                if self.whole:
                    multiple = jit.copysign(jit.ceil(abs(jump)), jump)
                else:
                    multiple, log_jacobian = _along(*self._room(machine, cells, slopes, unit), jump)
                    level[unit] -= log_jacobian
                with elements(machine, cells, unit) as (k, cell):
                    change = multiple * machine.column(slopes, unit * size + k)
                    machine.write(self.cells, cell, Drawn(machine.value[cell] + change))
            conditionals.evaluate(batch)
            with machine.rows(units) as unit:
                proposed = conditionals.log_density[unit]
                change = jit.select(proposed < np.inf, proposed - level[unit], -np.inf)
                chance = jit.exp(jit.minimum(or_impossible(change), 0.0))
                with jit.when(jit.random.uniform() >= chance):
                    with elements(machine, cells, unit) as (k, cell):
                        machine.write(self.cells, cell, Drawn(before[unit * size + k]))
                tuned = widths[unit] * (1 + gain(machine) * (chance - _TARGET_ACCEPTANCE))
                widths[unit] = jit.minimum(jit.maximum(tuned, 0.8 if self.whole else 1e-300), 1e12)
            conditionals.refresh(batch)

    def _room(
        self, machine: Machine, cells: Array, slopes: Array, unit: jit.Value
    ) -> tuple[jit.Value, jit.Value]:
        """The multiples of a direction that can be taken away and added within the ranges."""
        ends = self.graph.ranges.low[cells].ravel(), self.graph.ranges.high[cells].ravel()
        back, forth = jit.Variable(np.inf), jit.Variable(np.inf)
        with elements(machine, cells, unit) as (k, cell):
            slope, low, high = (
                machine.column(a, unit * cells.shape[1] + k) for a in (slopes, *ends)
            )
            down, up = machine.value[cell] - low, high - machine.value[cell]
            back.value = jit.minimum(jit.select(slope > 0, down, up) / abs(slope), back.value)
            forth.value = jit.minimum(jit.select(slope > 0, up, down) / abs(slope), forth.value)
        return back.value, forth.value


def _along(back: jit.Value, forth: jit.Value, jump: jit.Value) -> tuple[jit.Value, jit.Value]:
    """The move that adds `jump` to log(back / forth), and its log Jacobian.

    An end at infinity is left out of the ratio, and with two such the move is `jump` itself.
    """
    near, far = jit.minimum(back, forth), jit.maximum(back, forth)
    sign = jit.select(back <= forth, 1.0, -1.0)
    growth = jit.exp(sign * jump)
    shrinkage = (1 + near / far) / (1 + growth * near / far)
    multiple = sign * near * (growth * shrinkage - 1)
    log_jacobian = sign * jump + 2 * jit.log(shrinkage)
    return jit.select(near < np.inf, multiple, jump), jit.select(near < np.inf, log_jacobian, 0.0)
