"""Maps between a bounded scalar and the whole real line."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Expr, S

from ppl import jit
from ppl.algebra import And, IfElse, Ilogit, Less, Log, Softplus
from ppl.distributions import Drawn
from ppl.graph import Graph, Read, Table
from ppl.graph.rows import Array, classes
from ppl.steps.machine import LOG, LOG1M, Machine, Row

FREE = Read("free#0", real=True)  # the unconstrained value, which is always supposed


def shape_of(graph: Graph, cells: Array) -> Array:
    """A code that cells share if one formula serves their bounds."""
    low, high = graph.ranges.low[cells], graph.ranges.high[cells]
    facts = (np.isfinite(low), low >= 0, low == 0, np.isfinite(high), high <= 1, high == 1)
    return 2 ** np.arange(len(facts)) @ np.array(facts)


def by_shape(graph: Graph, cells: Array) -> list[Array]:
    return [cells[rows] for rows in classes(shape_of(graph, cells))]


@dataclass(frozen=True)
class Scale:
    """For cells of one shape: x as a function of FREE, the log of its derivative, and FREE from x.

    With the bounds 0 and 1, log x and log(1 - x) come out exact however extreme FREE is.
    """

    cells: Array
    table: Table
    x: Read
    value: Expr
    log_jacobian: Expr
    free: Expr

    @staticmethod
    def of(graph: Graph, cells: Array) -> Scale:
        table = Table(len(cells))
        lows, highs = graph.ranges.low[cells], graph.ranges.high[cells]
        x = table.add(Read, "x", cells, None, **{"positive" if lows[0] >= 0 else "real": True})
        low = S.Zero if lows[0] == 0 else table.known("low", lows)
        high = S.One if highs[0] == 1 else table.known("high", highs)
        below, above = np.isfinite(lows[0]), np.isfinite(highs[0])
        if below and above:
            width = high if low == 0 else table.known("width", highs - lows)
            value, free = low + width * Ilogit(FREE), Log(x - low) - Log(high - x)
            log_jacobian = -Softplus(FREE) - Softplus(-FREE)
        elif below or above:
            value = low + sympy.exp(FREE) if below else high - sympy.exp(FREE)
            free, log_jacobian = Log(x - low if below else high - x), FREE
        else:
            value, free, log_jacobian = FREE, x, S.Zero
        # A value that rounds onto its bound could not be mapped back.
        inside = [Less(low, value)] * bool(below and low != 0)
        inside += [Less(value, high)] * bool(above and (low, high) != (0, 1))
        if inside:
            log_jacobian = IfElse(And(*inside), log_jacobian, -sympy.oo)
        return Scale(cells, table, x, value, log_jacobian, free)

    def outputs(self, machine: Machine) -> list[Expr]:
        """What goes in each plane that the cells keep."""
        kept = [machine.kept[plane][self.cells].all() for plane in (LOG, LOG1M)]
        logs = (Log(self.value), Log(1 - self.value))
        return [self.value, *(log for log, wanted in zip(logs, kept, strict=True) if wanted)]

    def write(self, row: Row, free: jit.Value) -> jit.Value:
        """Set a row's cell from its unconstrained value, and return the log Jacobian."""
        at = row.supposing({FREE: free})
        drawn = Drawn(*map(at, self.outputs(row.machine)))
        row.machine.write(self.cells, row.address(self.x), drawn)
        return at(self.log_jacobian)
