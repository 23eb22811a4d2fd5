"""Non-centring, to a degree that each element learns in warm-up.

A node with location m and precision p, about which all else says roughly g·z - h·z²/2, is placed at
z = (p·m + g)/(p + h) + u/√(p + h), where z is its value or the log of that. With h = 0 this is the
non-centred form, and with a large h the centred one. In between, u hardly depends on the parents
(Papaspiliopoulos, Roberts and Sköld 2003; Kleppe 2019).
"""

from __future__ import annotations

import operator

import numpy as np
from sympy import Expr, S

from ppl import jit
from ppl.algebra import Log
from ppl.distributions import Drawn
from ppl.graph import Read, ScalarDraw
from ppl.steps.adjoints import Adjoints, Pull
from ppl.steps.hierarchy import own_reads
from ppl.steps.machine import LOG, VALUE, Extent, Machine, Row
from ppl.symbolic.locations import RESIDUAL, located
from ppl.symbolic.statistics import Splitter, Terms

_MOMENTS = 4  # of z, z², r and r·z, where r is the slope of all but the node's own prior


class Shifted:
    """The coordinates of one statement's nodes. `follow` sets them, once their parents are set.

    It also gives their log prior, from u: z - m may have rounded to zero.
    """

    linear = True

    def __init__(self, machine: Machine, draw: ScalarDraw):
        prior = located(draw)
        assert prior is not None
        self.machine, self.draw, self.size, self.prior = machine, draw, len(draw), prior
        self._z = Log(draw.x) if prior.logged else draw.x
        self.h, self.g = (machine.program.buffer(self.size) for _ in range(2))
        self.variance, self.slope, self.offset, self.residual, self.force, self.on_z = (
            machine.scratch(self.size) for _ in range(6)
        )
        cells, ranges = draw.outputs[:, 0], machine.graph.ranges
        ends = (ranges.low[cells], operator.lt), (ranges.high[cells], operator.gt)
        self._bounds = [pair for pair in ends if np.isfinite(pair[0]).any() and not prior.logged]
        self.moments = machine.program.buffer(_MOMENTS * self.size + 1)

    def follow(self, extent: Extent, u: jit.Array, log_jacobian: jit.Sum) -> None:
        with self.machine.each(self.draw.table, extent) as row:
            slope, offset = self._line(row, u, log_jacobian)
            z, cell = slope * row(self.prior.location) + offset, row.address(self.draw.x)
            if self.prior.logged:
                self.machine.write(self.draw.outputs, cell, Drawn(jit.exp(z), z))
            else:
                self.machine.value[cell] = z

    def _line(self, row: Row, u: jit.Array, log_jacobian: jit.Sum) -> tuple[jit.Value, jit.Value]:
        """z = slope·m + offset"""
        k, precision = row.number, row(self.prior.precision)
        self.variance[k] = variance = jit.select(precision > 0, 1 / (precision + self.h[k]), np.nan)
        self.slope[k] = slope = precision * variance
        self.offset[k] = offset = self.g[k] * variance + u[k] * jit.sqrt(variance)
        log_jacobian.add(jit.log(variance) / 2)
        return slope, offset

    def add_prior(self, row: Row, total: jit.Sum, pull: Pull | None = None) -> None:
        k, density = row.number, self.prior.density
        shrinkage = self.h[k] * self.variance[k]
        residual = self.offset[k] - shrinkage * row(self.prior.location)
        at = row.supposing({RESIDUAL: residual})
        level = at(density)
        for bound, holds in self._bounds:
            level = jit.select(holds(row.column(bound), row(self.draw.x)), level, -np.inf)
        total.add(level)
        if pull is not None:
            self.residual[k] = residual
            self.force[k] = force = at.gradient(density, [RESIDUAL])[RESIDUAL]
            pull(at, density, 1.0)
            pull(row, self.prior.location, -force * shrinkage)

    def locate(self, machine: Machine, u: jit.Array) -> None:
        with machine.each(self.draw.table) as row:
            k, z, precision = row.number, row(self._z), row(self.prior.precision)
            pull = precision * (z - row(self.prior.location)) + self.h[k] * z - self.g[k]
            u[k] = pull / jit.sqrt(precision + self.h[k])

    def reverse(self, adjoints: Adjoints, extent: Extent, u: jit.Array, out: jit.Array) -> None:
        """Pass the nodes' derivatives on to u and to their parents."""
        prior = self.prior
        with adjoints.each(self.draw.table, [prior.location, prior.precision], extent) as (
            row,
            pull,
        ):
            k, on_z = row.number, self._taken(adjoints, row)
            self.on_z[k], variance, residual = on_z, self.variance[k], self.residual[k]
            on_residual, sd = on_z + self.force[k], jit.sqrt(variance)
            out[k] = on_residual * sd
            pull(row, prior.location, on_z * self.slope[k])
            pull(row, prior.precision, variance * (on_residual * (u[k] * sd / 2 - residual) - 0.5))

    def _taken(self, adjoints: Adjoints, row: Row) -> jit.Value:
        cell = row.address(self.draw.x)
        on_x = adjoints.take(VALUE, cell)
        return on_x * row(self.draw.x) + adjoints.take(LOG, cell) if self.prior.logged else on_x

    def observe(self, machine: Machine) -> None:
        """Directly after a gradient, add to the moments that `tune` uses."""
        with machine.each(self.draw.table) as row:
            k, z, slope = row.number, row(self._z), self.on_z[row.number]
            for number, moment in enumerate((z, z * z, slope, slope * z)):
                self.moments.add(k + machine.count(1 + number * self.size), moment)
        self.moments.add(0, 1.0)

    def tune(self, memory: jit.Memory, update: bool) -> None:
        """Regress r on z, which gives g and -h."""
        moments = memory[self.moments]
        with np.errstate(all="ignore"):
            x, xx, r, rx = moments[1:].reshape(_MOMENTS, -1) / moments[0]
            h = np.maximum((r * x - rx) / (xx - x * x), 0.0)
            sound = np.isfinite(h + r) & (xx - x * x > 1e-13 * xx) & update
        memory[self.h][sound] = h[sound]
        memory[self.g][sound] = np.where(h > 0, r + h * x, 0.0)[sound]
        moments[:] = 0


class Chained(Shifted):
    """Nodes whose means are affine in the node of the row before. Only x = carry·previous + rest
    then has to run in order, and it stays in a register."""

    def __init__(self, machine: Machine, draw: ScalarDraw, previous: Expr, terms: Terms):
        super().__init__(machine, draw)
        cells, before = draw.outputs[:, 0], draw.table.columns[previous]
        self.linked = np.r_[False, before[1:] == cells[:-1]].astype(int)
        self.factor, self.rest = terms[previous], terms.get(S.One, S.Zero)
        self.carry, self.running = (machine.scratch(self.size + 1) for _ in range(2))

    @staticmethod
    def applies(machine: Machine, draw: ScalarDraw) -> Chained | None:
        graph, table, prior = machine.graph, draw.table, located(draw)
        assert prior is not None
        cells, own, mean = draw.outputs[:, 0], graph.mask(draw.outputs), prior.location
        inner = own_reads(graph, draw, mean)
        if prior.logged or own_reads(graph, draw, prior.precision):
            return None
        if len(inner) != 1 or not isinstance(inner[0], Read) or not table.columns[inner[0]].ndim:
            return None
        before, terms = table.columns[inner[0]], Splitter(inner[0])(mean)
        in_order = not own[before[0]] and ((before[1:] == cells[:-1]) | ~own[before[1:]]).all()
        affine = set(terms) <= {S.One, inner[0]}
        return Chained(machine, draw, inner[0], terms) if in_order and affine else None

    def follow(self, extent: Extent, u: jit.Array, log_jacobian: jit.Sum) -> None:
        machine = self.machine
        with machine.each(self.draw.table, extent) as row:
            k, linked = row.number, row.column(self.linked) > 0
            slope, offset = self._line(row, u, log_jacobian)
            self.carry[k] = jit.select(linked, slope * row(self.factor), 0.0)
            mean = jit.select(linked, row(self.rest), row(self.prior.location))
            self.running[k] = slope * mean + offset
        self._scan(reverse=False)
        with machine.each(self.draw.table, extent) as row:
            machine.value[row.address(self.draw.x)] = self.running[row.number]

    def _scan(self, reverse: bool) -> None:
        total = jit.Variable(0.0)
        with jit.loop(0, self.machine.count(self.size), reverse=reverse) as k:
            self.running[k] = total.value = self.running[k] + self.carry[k + reverse] * total.value

    def reverse(self, adjoints: Adjoints, extent: Extent, u: jit.Array, out: jit.Array) -> None:
        """Pulling the means back adds to each linked node again what the scan has added."""
        with self.machine.each(self.draw.table, extent) as row:
            self.running[row.number] = adjoints.planes[VALUE][row.address(self.draw.x)]
        self._scan(reverse=True)
        super().reverse(adjoints, extent, u, out)
        with self.machine.each(self.draw.table, extent) as row:
            adjoints.take(VALUE, row.address(self.draw.x))

    def _taken(self, adjoints: Adjoints, row: Row) -> jit.Value:
        return self.running[row.number]
