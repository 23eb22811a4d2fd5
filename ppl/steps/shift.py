"""Metropolis moves along fixed directions, for unknowns that can only change together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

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
from ppl.steps.sampling import attainable, or_impossible
from ppl.steps.step import Step, tuned

_TARGET_ACCEPTANCE = 0.4


class Proposal(NamedTuple):
    """`multiple(cell)` is how far a cell goes, in units of its slope."""

    multiple: Callable[[jit.Value], jit.Value]
    log_jacobian: jit.Operand = 0.0
    tunes: jit.Value | float = 1.0  # whether its fate says anything about the width


class Shift(Step):
    """Adds a random whole multiple of each row of `directions` (direction × cell) in turn."""

    kind = "metropolis"
    exclusive = False
    _narrowest = 0.8

    def __init__(self, graph: Graph, cells: Array, directions: csr_array):
        self.graph, self.cells, self.directions = graph, cells, directions

    def _propose(
        self, machine: Machine, cells: Array, slopes: Array, unit: jit.Value, jump: jit.Value
    ) -> Proposal:
        """`jump` is normal, with the width that the unit has been tuned to."""
        return Proposal(lambda _: jit.copysign(jit.ceil(abs(jump)), jump))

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
        widths, saved = machine.program.buffer(len(cells), fill=1.0), _Saved(machine, cells)
        level, tunes = machine.scratch(len(cells)), machine.scratch(len(cells))
        with blanket.batches.each(machine) as batch:
            units = blanket.batches.extent(machine, batch).one_at_a_time()
            conditionals.evaluate(batch)
            with machine.rows(units) as unit:
                saved.save(unit)
                move = self._propose(
                    machine, cells, slopes, unit, widths[unit] * jit.random.normal()
                )
                level[unit] = conditionals.log_density[unit] - move.log_jacobian
                tunes[unit] = move.tunes
                with elements(machine, cells, unit) as (k, cell):
                    slope = machine.column(slopes, unit * cells.shape[1] + k)
                    moved = machine.value[cell] + move.multiple(cell) * slope
                    machine.write(self.cells, cell, Drawn(moved))
            conditionals.evaluate(batch)
            with machine.rows(units) as unit:
                change = attainable(conditionals.log_density[unit]) - level[unit]
                chance = jit.exp(jit.minimum(or_impossible(change), 0.0))
                with jit.when(jit.random.uniform() >= chance):
                    saved.restore(unit)
                excess = tunes[unit] * (chance - _TARGET_ACCEPTANCE)
                widths[unit] = tuned(machine, widths[unit], excess, self._narrowest)
            conditionals.refresh(batch)


class _Saved:
    """The units' cells as they were, in every plane."""

    def __init__(self, machine: Machine, cells: Array):
        self.machine, self.cells = machine, cells
        self._copies = [
            (plane, machine.scratch(cells.size), kept[cells].astype(int).ravel())
            for plane, kept in zip(machine.planes, machine.kept, strict=True)
            if kept[cells].any()
        ]

    def _places(
        self, unit: jit.Value
    ) -> Iterator[tuple[jit.Array, jit.Value, jit.Array, jit.Value]]:
        with elements(self.machine, self.cells, unit) as (k, cell):
            place = unit * self.cells.shape[1] + k
            for plane, copy, kept in self._copies:
                with jit.when(self.machine.column(kept, place) > 0):
                    yield plane, cell, copy, place

    def save(self, unit: jit.Value) -> None:
        for plane, cell, copy, place in self._places(unit):
            copy[place] = plane[cell]

    def restore(self, unit: jit.Value) -> None:
        for plane, cell, copy, place in self._places(unit):
            plane[cell] = copy[place]


class Leap(Shift):
    """Moves a real by a random amount, and half the time a whole number that confines it."""

    _narrowest = 0.0

    def _propose(
        self, machine: Machine, cells: Array, slopes: Array, unit: jit.Value, jump: jit.Value
    ) -> Proposal:
        stays, tail = jit.random.uniform() < 0.5, jit.random.normal() / jit.random.uniform()
        step = jit.select(stays, 0.0, jit.copysign(jit.ceil(abs(tail) / 3), tail))
        slide = jump / jit.select(stays, 1.0, jit.random.uniform())
        whole = self.graph.ranges.whole[: self.cells.max() + 1].astype(int)
        return Proposal(
            lambda cell: jit.select(machine.column(whole, cell) > 0, step, slide),
            tunes=jit.real(stays),
        )


class Glide(Shift):
    """Adds real multiples. The walk is on the log odds of the distances to the two ends of the
    line, so that it can follow a density into a corner."""

    _narrowest = 0.0

    def _propose(
        self, machine: Machine, cells: Array, slopes: Array, unit: jit.Value, jump: jit.Value
    ) -> Proposal:
        multiple, log_jacobian = _along(*self._room(machine, cells, slopes, unit), jump)
        return Proposal(lambda _: multiple, log_jacobian)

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
