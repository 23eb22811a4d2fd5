"""Code that gives cells their values from their definitions: formulas, and draws from the prior."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import singledispatch

import numpy as np

from ppl import jit
from ppl.distributions import SIMPLEX
from ppl.graph import Application, ArrayDraw, Definition, Formula, Reduction, ScalarDraw
from ppl.graph.rows import Array
from ppl.steps.machine import LOG, Extent, Machine

_JOINS = {"*": lambda a, b: a * b, "min": jit.minimum, "max": jit.maximum}


@contextmanager
def elements(
    machine: Machine, cells: Array, unit: jit.Value
) -> Iterator[tuple[jit.Value, jit.Value]]:
    """Loop over a unit's row in a matrix of cells, which may have one row for all: (k, cell)."""
    rows, width = cells.shape
    with jit.loop(width) as k:
        place = k if rows == 1 else unit * width + k
        yield k, machine.column(cells.ravel(), place, (id(cells), "flat"))


def gather(
    machine: Machine, cells: Array, unit: jit.Value, source: jit.Array | None = None
) -> jit.Array:
    packed = machine.scratch(cells.shape[1])
    with elements(machine, cells, unit) as (k, cell):
        packed[k] = (machine.value if source is None else source)[cell]
    return packed


def scatter(
    machine: Machine, cells: Array, unit: jit.Value, packed: jit.Array, plane: jit.Array
) -> None:
    with elements(machine, cells, unit) as (k, cell):
        plane[cell] = packed[k]


def workspace(machine: Machine, side: int) -> jit.Array:
    """Room enough for any routine, draw or transform on arrays of one side."""
    return machine.scratch(4 * side * side + 8 * side)


def first_cell(machine: Machine, definition: Definition, unit: jit.Value) -> jit.Value:
    return machine.column(definition.outputs[:, 0], unit, (definition, "outputs"))


@singledispatch
def compute(definition: Definition, machine: Machine, extent: Extent) -> None:
    """Emit the code that sets the cells of some units."""
    raise NotImplementedError


@compute.register
def _formula(formula: Formula, machine: Machine, extent: Extent) -> None:
    with machine.each(formula.table, extent) as row:
        machine.value[first_cell(machine, formula, row.number)] = row(formula.value)


@contextmanager
def terms(machine: Machine, reduction: Reduction, unit: jit.Value) -> Iterator[jit.Value]:
    """Loop over the cells that a unit reduces."""
    offsets = machine.program.constant(reduction.offsets)
    with jit.lanes(offsets[unit], offsets[unit + 1], scalar=reduction.operation != "+") as k:
        yield machine.column(reduction.inputs, k)


@compute.register
def _reduction(reduction: Reduction, machine: Machine, extent: Extent) -> None:
    with machine.rows(extent.one_at_a_time()) as unit:
        if reduction.operation == "+":
            total = jit.Sum()
            with terms(machine, reduction, unit) as cell:
                total.add(machine.value[cell])
            result = total.value
        else:
            running = jit.Variable({"*": 1.0, "min": np.inf, "max": -np.inf}[reduction.operation])
            with terms(machine, reduction, unit) as cell:
                running.value = _JOINS[reduction.operation](machine.value[cell], running.value)
            result = running.value
        machine.value[first_cell(machine, reduction, unit)] = result


@compute.register
def _application(application: Application, machine: Machine, extent: Extent) -> None:
    result = machine.scratch(application.outputs.shape[1])
    with machine.rows(extent.one_at_a_time()) as unit:
        argument = gather(machine, application.inputs, unit)
        application.routine.emit(
            argument, result, workspace(machine, application.side), application.side
        )
        scatter(machine, application.outputs, unit, result, machine.value)


@compute.register
def _scalar_draw(draw: ScalarDraw, machine: Machine, extent: Extent) -> None:
    assert draw.form.draw is not None
    with machine.each(draw.table, extent.one_at_a_time()) as row:
        drawn = draw.form.draw(*map(row, draw.arguments))
        machine.write(draw.outputs, first_cell(machine, draw, row.number), drawn)


@compute.register
def _array_draw(draw: ArrayDraw, machine: Machine, extent: Extent) -> None:
    """Observed elements keep their values."""
    form, width = draw.form, draw.outputs.shape[1]
    assert form.draw is not None
    x, log_x = machine.scratch(width), machine.scratch(width)
    with machine.rows(extent.one_at_a_time()) as unit:
        packed = [gather(machine, cells, unit) for cells in draw.arguments]
        ranks = form.parameters.values()
        arguments = [array if rank else array[0] for array, rank in zip(packed, ranks, strict=True)]
        form.draw(x, log_x, workspace(machine, draw.side), draw.side, *arguments)
        with elements(machine, draw.outputs, unit) as (k, cell):
            known = machine.graph.known[draw.outputs].astype(int).ravel()
            with jit.when(machine.column(known, unit * width + k) == 0):
                machine.value[cell] = x[k]
                if machine.kept[LOG][draw.outputs].any():
                    machine.planes[LOG][cell] = log_x[k] if form.space is SIMPLEX else jit.log(x[k])
