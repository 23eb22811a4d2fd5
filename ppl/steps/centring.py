"""Non-centring, to a degree that each element learns in warm-up.

A Normal node with mean m and precision p, about which all else says roughly g·x - h·x²/2, is placed
at x = (p·m + g)/(p + h) + u/√(p + h). With h = 0 that is the non-centred form, and with a large h
the centred one. In between, u is nearly standard normal whatever the parents are
(Papaspiliopoulos, Roberts and Sköld 2003; Kleppe 2019).
"""

from __future__ import annotations

import operator

import numpy as np
from sympy import Expr, S

from ppl import jit
from ppl.graph import Graph, Read, ScalarDraw, cells_read, reads, selected
from ppl.graph.rows import Array
from ppl.steps.adjoints import Adjoints
from ppl.steps.coordinates import Chart
from ppl.steps.machine import VALUE, Extent, Machine, Row
from ppl.symbolic.conditionals import cell_reads, entries
from ppl.symbolic.statistics import Splitter, Terms

_FAR = 10.0  # Bounds such as T(-16, 16) only guard a link against overflow, and are seldom met.
_MOMENTS = 4  # of x, x², r and r·x, where r is the slope of all but the node's own prior


def _precision(draw: ScalarDraw) -> Expr:
    return -2 * Splitter(draw.x)(draw.bind(draw.form.log_density))[draw.x**2]


def hierarchical(graph: Graph, block: Array, moved: Array, hidden: Array) -> list[ScalarDraw]:
    """The Normal nodes of a block whose scale moves with it, and that read no `hidden` cell.

    Scales are worked out first, so none of them may depend on a computed or a shifted cell.
    """
    normal = (d for d in graph.draws if isinstance(d, ScalarDraw) and d.form.name == "Normal")
    free = block & ~graph.cyclic & (graph.ranges.low <= -_FAR) & (graph.ranges.high >= _FAR)
    draws = selected([d for d in normal if not any(map(reads, d.arguments[2:]))], free)
    scales = {
        draw: cells
        for draw in draws
        if block[cells := cells_read(draw.table.links(draw.arguments[1]))].any()
        and not (moved & ~block)[cells].any()
        and not hidden[cells_read(draw.links())].any()
    }
    in_scales = graph.mask(np.concatenate([np.zeros(0, int), *scales.values()]))
    return [draw for draw in scales if not in_scales[draw.outputs].any()]


def own_reads(graph: Graph, draw: ScalarDraw) -> list[Expr]:
    """The reads by which the means of a statement's nodes depend on others of them."""
    own = graph.mask(draw.outputs)
    return [read for read in cell_reads(draw.arguments[0]) if own[entries(draw.table, read)].any()]


class Shifted(Chart):
    """`place` only prepares x = slope·m + offset. `follow` sets x, once its parents are set.

    The chart also gives the square in the nodes' own prior, from u: x - m may have rounded to zero.
    """

    linear = True

    def __init__(self, machine: Machine, draw: ScalarDraw):
        self.draw, self.size = draw, len(draw)
        self.mean, self.precision = draw.arguments[0], _precision(draw)
        self.h, self.g = (machine.program.buffer(self.size) for _ in range(2))
        self.variance, self.slope, self.offset, self.residual = (
            machine.scratch(self.size) for _ in range(4)
        )
        cells, ranges = draw.outputs[:, 0], machine.graph.ranges
        ends = (ranges.low[cells], operator.lt), (ranges.high[cells], operator.gt)
        self._bounds = [(end, holds) for end, holds in ends if np.isfinite(end).any()]
        self.moments = machine.program.buffer(_MOMENTS * self.size + 1)

    def place(self, machine: Machine, u: jit.Array, log_jacobian: jit.Sum) -> None:
        with machine.each(self.draw.table) as row:
            k, precision = row.number, row(self.precision)
            self.variance[k] = variance = 1 / (precision + self.h[k])
            self.slope[k] = precision * variance
            self.offset[k] = self.g[k] * variance + u[k] * jit.sqrt(variance)
            log_jacobian.add(jit.log(variance) / 2)

    def add_prior(self, row: Row, total: jit.Sum) -> jit.Value:
        """Add a row's square, and return its derivative in the mean."""
        k, precision = row.number, row(self.precision)
        shrinkage = self.h[k] * self.variance[k]
        self.residual[k] = residual = self.offset[k] - shrinkage * row(self.mean)
        square = -precision * residual * residual / 2
        for bound, holds in self._bounds:
            square = jit.select(holds(row.column(bound), row(self.draw.x)), square, -np.inf)
        total.add(square)
        return precision * residual * shrinkage

    def follow(self, machine: Machine, extent: Extent) -> None:
        with machine.each(self.draw.table, extent) as row:
            x = self.slope[row.number] * row(self.mean) + self.offset[row.number]
            machine.value[row.address(self.draw.x)] = x

    def locate(self, machine: Machine, u: jit.Array) -> None:
        with machine.each(self.draw.table) as row:
            k, x = row.number, row(self.draw.x)
            pull = row(self.precision) * (x - row(self.mean)) + self.h[k] * x - self.g[k]
            u[k] = pull / jit.sqrt(row(self.precision) + self.h[k])

    def reverse(self, adjoints: Adjoints, extent: Extent) -> None:
        with adjoints.each(self.draw.table, [self.mean], extent) as (row, pull):
            pull(
                row,
                self.mean,
                adjoints.planes[VALUE][row.address(self.draw.x)] * self.slope[row.number],
            )

    def pull_back(self, adjoints: Adjoints, u: jit.Array, gradient: jit.Array) -> None:
        """This must come before the pull-back of the scale's own cells."""
        with adjoints.each(self.draw.table, [self.precision]) as (row, pull):
            k, precision = row.number, row(self.precision)
            residual, variance = self.residual[k], self.variance[k]
            self.offset[k] = on_x = adjoints.take(VALUE, row.address(self.draw.x))
            on_residual, sd = on_x - precision * residual, jit.sqrt(variance)
            gradient[k] = on_residual * sd
            own = -(variance + residual * residual) / 2
            pull(row, self.precision, own + on_residual * variance * (u[k] * sd / 2 - residual))

    def observe(self, machine: Machine) -> None:
        """Directly after a gradient, add to the moments that `tune` uses."""
        with machine.each(self.draw.table) as row:
            k, x = row.number, row(self.draw.x)
            slope = self.offset[k]
            for number, moment in enumerate((x, x * x, slope, slope * x)):
                self.moments.add(k + machine.count(1 + number * self.size), moment)
        self.moments.add(0, 1.0)

    def tune(self, memory: jit.Memory, update: bool) -> None:
        """Regress r on x, which gives g and -h."""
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
        cells, mean, table = draw.outputs[:, 0], draw.arguments[0], draw.table
        own = machine.graph.mask(cells)
        inner = own_reads(machine.graph, draw)
        if len(inner) != 1 or not isinstance(inner[0], Read) or not table.columns[inner[0]].ndim:
            return None
        before, terms = table.columns[inner[0]], Splitter(inner[0])(mean)
        in_order = not own[before[0]] and ((before[1:] == cells[:-1]) | ~own[before[1:]]).all()
        affine = set(terms) <= {S.One, inner[0]}
        return Chained(machine, draw, inner[0], terms) if in_order and affine else None

    def follow(self, machine: Machine, extent: Extent) -> None:
        with machine.each(self.draw.table, extent) as row:
            k, linked = row.number, row.column(self.linked) > 0
            self.carry[k] = jit.select(linked, self.slope[k] * row(self.factor), 0.0)
            mean = jit.select(linked, row(self.rest), row(self.mean))
            self.running[k] = self.slope[k] * mean + self.offset[k]
        self._scan(machine, reverse=False)
        with machine.each(self.draw.table, extent) as row:
            machine.value[row.address(self.draw.x)] = self.running[row.number]

    def _scan(self, machine: Machine, reverse: bool) -> None:
        total = jit.Variable(0.0)
        with jit.loop(0, machine.count(self.size), reverse=reverse) as k:
            self.running[k] = total.value = self.running[k] + self.carry[k + reverse] * total.value

    def reverse(self, adjoints: Adjoints, extent: Extent) -> None:
        """Pulling the mean back adds to each linked node just what the scan has added."""
        machine = adjoints.machine
        with machine.each(self.draw.table, extent) as row:
            self.running[row.number] = adjoints.planes[VALUE][row.address(self.draw.x)]
        self._scan(machine, reverse=True)
        with adjoints.each(self.draw.table, [self.mean], extent) as (row, pull):
            pull(row, self.mean, self.running[row.number] * self.slope[row.number])
