"""Non-centring, to a degree that each element learns in warm-up.

A Normal node with mean m and precision p, about which all else says roughly g·x - h·x²/2, is placed
at x = (p·m + g)/(p + h) + u/√(p + h). With h = 0 that is the non-centred form, and with a large h
the centred one. In between, u is nearly standard normal whatever the parents are
(Papaspiliopoulos, Roberts and Sköld 2003; Kleppe 2019).
"""

from __future__ import annotations

import numpy as np
from sympy import Expr

from ppl import jit
from ppl.graph import Graph, ScalarDraw, cells_read
from ppl.graph.rows import Array
from ppl.steps.adjoints import Adjoints
from ppl.steps.coordinates import Chart
from ppl.steps.machine import VALUE, Extent, Machine
from ppl.steps.sequence import selected
from ppl.symbolic.statistics import Splitter

_MOMENTS = (
    4  # of x, x², r and r·x, where r is the slope of the log density but for the node's prior
)


def _precision(draw: ScalarDraw) -> Expr:
    return -2 * Splitter(draw.x)(draw.bind(draw.form.log_density))[draw.x**2]


def hierarchical(graph: Graph, block: Array, moved: Array) -> list[ScalarDraw]:
    """The Normal nodes of a block whose scale moves with it, or that follow such nodes in a chain.

    Scales are worked out first, so none of them may depend on a computed or a shifted cell.
    """
    plain = [d for d in graph.draws if isinstance(d, ScalarDraw) and d.form.name == "Normal"]
    draws = selected([d for d in plain if len(d.arguments) == 2], block & ~graph.cyclic)
    scales = {draw: cells_read(draw.table.links(draw.arguments[1])) for draw in draws}
    draws = [
        d for d, cells in scales.items() if block[cells].any() and not (moved & ~block)[cells].any()
    ]
    in_scales = graph.mask(np.concatenate([np.zeros(0, int), *(scales[draw] for draw in draws)]))
    return [draw for draw in draws if not in_scales[draw.outputs].any()]


class Shifted(Chart):
    """`place` only prepares x = slope·m + offset. `follow` sets x, once its parents are set."""

    def __init__(self, machine: Machine, draw: ScalarDraw):
        self.draw, self.size = draw, len(draw)
        self.mean, self.precision = draw.arguments[0], _precision(draw)
        self.h, self.g = (machine.program.buffer(self.size) for _ in range(2))
        self.slope, self.offset = (machine.scratch(self.size) for _ in range(2))
        self.moments = machine.program.buffer(_MOMENTS * self.size + 1)

    def place(self, machine: Machine, u: jit.Array, log_jacobian: jit.Sum) -> None:
        with machine.each(self.draw.table) as row:
            k, precision = row.number, row(self.precision)
            variance = 1 / (precision + self.h[k])
            self.slope[k] = precision * variance
            self.offset[k] = self.g[k] * variance + u[k] * jit.sqrt(variance)
            log_jacobian.add(jit.log(variance) / 2)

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
            k, residual = row.number, row(self.draw.x) - row(self.mean)
            self.offset[k] = on_x = adjoints.take(VALUE, row.address(self.draw.x))
            variance = 1 / (row(self.precision) + self.h[k])
            gradient[k] = on_x * jit.sqrt(variance)
            pull(
                row,
                self.precision,
                variance * (on_x * (u[k] * jit.sqrt(variance) / 2 - residual) - 0.5),
            )

    def observe(self, machine: Machine) -> None:
        """Directly after a gradient, add to the moments that `tune` uses."""
        with machine.each(self.draw.table) as row:
            k, x = row.number, row(self.draw.x)
            slope = self.offset[k] + row(self.precision) * (x - row(self.mean))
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
