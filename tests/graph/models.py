"""Builds graphs from texts, and evaluates them at given values of their unknowns."""

import numpy as np

from ppl import data, graph, syntax
from ppl.graph import statements
from ppl.graph.rows import full


def build(text, dialect=None, /, **given):
    reading = syntax.parse(text, "test.model", dialect).readings[0]
    statements.check_calls(reading)
    return graph.build(reading, data.read(given))


def state_of(model, **unknowns):
    """All cells, with each formula worked out from these values of the unknowns."""
    state = model.values.copy()
    for name, values in unknowns.items():
        cells = model.variables[name].cells
        values = np.broadcast_to(values, model.variables[name].shape).ravel()
        state[cells] = np.where(model.unknown[cells], values, state[cells])
    for _ in range(model.size + 1):
        before = state.copy()
        for definition in model.computed:
            state[definition.outputs] = definition.evaluate(state)
        if np.array_equal(before, state, equal_nan=True):
            outside = (state < model.ranges.low - 1e-9) | (state > model.ranges.high + 1e-9)
            assert outside[model.unknown].any() or not outside.any(), "a range is unsound"
            return state
    raise AssertionError("the formulas do not settle")


def value_of(model, name, /, **unknowns):
    variable = model.variables[name]
    return state_of(model, **unknowns)[variable.cells].reshape(variable.shape)


def total(factors, state):
    result = 0.0
    for factor in factors:
        if not all(factor.table.evaluate(check.holds, state).all() for check in factor.checks):
            return -np.inf
        result += full(factor.table.evaluate(factor.density, state), len(factor)).sum()
    return result


def log_joint(model, **unknowns):
    """Steps keep each unknown within its range, so no factor need check that."""
    state, ranges = state_of(model, **unknowns), model.ranges
    if ((state < ranges.low) | (state > ranges.high))[model.unknown].any():
        return -np.inf
    return total(model.factors, state)


def guards_hold(model, **unknowns):
    state = state_of(model, **unknowns)
    return all(guard.table.evaluate(guard.holds, state).all() for guard in model.guards)


def names(model, mask):
    """The named elements among some cells."""
    return [model.cell_name(cell) for cell in np.flatnonzero(mask) if model.variable_at(cell)]
