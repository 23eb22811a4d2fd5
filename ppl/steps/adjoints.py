"""Reverse-mode differentiation through tables and computed cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from sympy import Expr

from ppl import jit
from ppl.algebra import differentiable
from ppl.graph import Application, Definition, Factor, Formula, Pick, Reduction, Table
from ppl.graph.rows import Array
from ppl.steps.computing import elements, first_cell, gather, terms, workspace
from ppl.steps.machine import VALUE, Extent, Machine, Row
from ppl.symbolic.conditionals import cell_reads, entries, touching

Pull = Callable[[Row, Expr, jit.Operand], None]


def has_gradient(table: Table, expression: Expr, mask: Array) -> bool:
    moving = [read for read in cell_reads(expression) if mask[entries(table, read)].any()]
    return differentiable(expression, moving)


def can_reverse(definition: Definition, mask: Array) -> bool:
    if isinstance(definition, Formula):
        return has_gradient(definition.table, definition.value, mask)
    return not isinstance(definition, Application) or definition.routine.pull_back is not None


class Adjoints:
    """Sums the derivatives with respect to each plane of the cells in `mask`.

    Whoever reads a sum takes it, and so leaves zero for the next gradient.
    """

    def __init__(self, machine: Machine, mask: Array):
        self.machine, self.mask = machine, mask
        self.planes = [machine.scratch(size) for size in machine.sizes]

    def reaches(self, factor: Factor) -> bool:
        return bool(touching(factor, self.mask))

    def take(self, plane: int, cell: jit.Value) -> jit.Value:
        value = self.planes[plane][cell]
        self.planes[plane][cell] = 0.0
        return value

    @contextmanager
    def each(
        self, table: Table, expressions: Iterable[Expr], extent: Extent | None = None
    ) -> Iterator[tuple[Row, Pull]]:
        """Loop over rows. `pull(row, expression, seed)` adds seed × its gradient, or nothing where
        a staged seed is zero. A cell that all rows share is summed in a register."""
        outside = Row(self.machine, table, jit.integer(0))
        stored = {
            n: kept for e in expressions for n, kept in outside.stored_nodes(e, self.mask).items()
        }
        sums = {node: jit.Sum() for node, (_, read) in stored.items() if _is_shared(table, read)}

        def pull(row: Row, expression: Expr, seed: jit.Operand) -> None:
            wanted = row.stored_nodes(expression, self.mask)
            for node, slope in row.gradient(expression, wanted, seed).items():
                if isinstance(seed, jit.Value):
                    slope = jit.select(seed != 0.0, slope, 0.0)
                plane, read = wanted[node]
                if node in sums:
                    sums[node].add(slope)
                else:
                    self.planes[plane].add(row.address(read), slope)

        with self.machine.each(table, extent) as row:
            yield row, pull
        for node, total in sums.items():
            plane, read = stored[node]
            self.planes[plane].add(outside.address(read), total.value)

    def reverse(self, definition: Definition, extent: Extent) -> None:
        """Pass the derivatives of some computed cells on to the cells that they read."""
        machine = self.machine
        if isinstance(definition, Formula):
            with self.each(definition.table, [definition.value], extent) as (row, pull):
                seed = self.take(VALUE, first_cell(machine, definition, row.number))
                pull(row, definition.value, seed)
            return
        with machine.rows(extent.one_at_a_time()) as unit:
            if isinstance(definition, Reduction):
                self._reduction(definition, unit)
            elif isinstance(definition, Application):
                self._application(definition, unit)

    def _application(self, definition: Application, unit: jit.Value) -> None:
        machine, sums = self.machine, self.planes[VALUE]
        assert definition.routine.pull_back is not None
        slopes = machine.scratch(definition.inputs.shape[1])
        jit.fill(slopes, definition.inputs.shape[1], 0.0)
        argument = gather(machine, definition.inputs, unit)
        result = gather(machine, definition.outputs, unit)
        seeds, side = gather(machine, definition.outputs, unit, sums), definition.side
        definition.routine.pull_back(
            argument, result, seeds, slopes, workspace(machine, side), side
        )
        with elements(machine, definition.outputs, unit) as (_, cell):
            sums[cell] = 0.0
        with elements(machine, definition.inputs, unit) as (k, cell):
            sums.add(cell, slopes[k])

    def _reduction(self, reduction: Reduction, unit: jit.Value) -> None:
        machine, output = self.machine, first_cell(self.machine, reduction, unit)
        seed, result = self.take(VALUE, output), machine.value[output]
        with terms(machine, reduction, unit) as cell:
            if reduction.operation == "*":
                share = jit.select(result != 0.0, seed * result / machine.value[cell], 0.0)
            else:
                share = (
                    seed
                    if reduction.operation == "+"
                    else jit.select(machine.value[cell] == result, seed, 0.0)
                )
            self.planes[VALUE].add(cell, share)


def _is_shared(table: Table, read: Expr) -> bool:
    if isinstance(read, Pick):
        return read.args[1].is_Number and np.ndim(table.columns[read.args[0]]) == 0
    return np.ndim(table.columns[read]) == 0
