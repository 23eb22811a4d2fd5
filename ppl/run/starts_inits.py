"""The starting values that a user gives."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import numpy as np

from ppl.distributions import SIMPLEX, ZERO_SUM
from ppl.errors import DataError, Notice, UsageError, closest
from ppl.graph import ArrayDraw, Graph
from ppl.graph.rows import Array
from ppl.graph.variables import Variable

_ROUNDING = 1e-6
_LEAVE_OUT = "change it, or leave it out to have one chosen"


def pinned_by(graph: Graph, inits: Mapping[str, Array]) -> Array:
    """The value that each unknown is to start at, and NaN where one is to be chosen."""
    pinned = np.full(graph.size, np.nan)
    for name, values in inits.items():
        if name in graph.variables:
            variable = graph.variables[name]
            pinned[variable.cells] = _usable(graph, variable, np.asarray(values, float))
        else:
            match = closest(name, graph.variables)
            hint = f"; did you mean '{match}'?" if match else ""
            _ignore(f"'{name}', which the model does not define{hint}")
    if inits:
        _check_supports(graph, pinned)
        check_totals(graph, pinned)
    return pinned


def inits_at(graph: Graph, unknowns: Array) -> dict[str, Array]:
    """A stored state as starting values, but for the nodes that have rounded onto a bound."""
    values, ranges = np.full(graph.size, np.nan), graph.ranges
    values[graph.unknown] = unknowns
    on_edge = ranges.open & ~graph.implied & ((values <= ranges.low) | (values >= ranges.high))
    values[graph.mask(graph.lead[on_edge])[graph.lead] | ~graph.active] = np.nan
    return {name: values[each.cells].reshape(each.shape) for name, each in graph.variables.items()}


def _ignore(what: str) -> None:
    warnings.warn(f"ignored the starting value of {what}", Notice, stacklevel=2)


def _sized(shape: tuple[int, ...]) -> str:
    if len(shape) > 1:
        return f"a {' × '.join(map(str, shape))} array"
    return f"{shape[0]} numbers" if shape and shape[0] != 1 else "one number"


def _usable(graph: Graph, variable: Variable, values: Array) -> Array:
    if values.squeeze().shape != tuple(extent for extent in variable.shape if extent != 1):
        raise UsageError(
            f"the starting value of '{variable.name}' is {_sized(values.shape)},"
            f" but '{variable.name}' is {_sized(variable.shape)}",
            variable.span,
            "give every element, with NA or null for any that is to be chosen",
        )
    unknown = graph.unknown[variable.cells]
    for cell in variable.cells[~unknown & ~np.isnan(values.ravel())][:1]:
        reason = "observed" if graph.drawn[cell] else "not defined by '~'"
        _ignore(f"{graph.cell_name(cell)}, which is {reason}")
    return np.where(unknown, values.ravel(), np.nan)


def _refusal(graph: Graph, cell: int, cause: str) -> UsageError:
    variable = graph.variable_at(cell)
    assert variable is not None
    statement = variable.sites[variable.site[cell - variable.start]].statement
    return UsageError(f"the starting value of {cause}", statement.span, _LEAVE_OUT)


def _check_supports(graph: Graph, pinned: Array) -> None:
    ranges = graph.ranges
    strict = ranges.open & (np.bincount(graph.lead)[graph.lead] == 1) | ranges.open & (pinned == 0)
    faults = {
        "must be finite": np.isinf(pinned),
        "must be a whole number": ranges.whole & (np.floor(pinned) < pinned),
        "is outside its support, {:g} to {:g}": (pinned < ranges.low) | (pinned > ranges.high),
        "is on the edge of its support, {:g} to {:g}": strict
        & ((pinned == ranges.low) | (pinned == ranges.high)),
    }
    for complaint, cells in faults.items():
        for cell in np.flatnonzero(cells)[:1]:
            text = complaint.format(ranges.low[cell], ranges.high[cell])
            raise _refusal(graph, cell, f"{graph.cell_name(cell)}, {pinned[cell]:g}, {text}")


def check_totals(graph: Graph, pinned: Array) -> None:
    """Factors take it for granted that an unknown vector has the sum that its space gives it."""
    for draw in graph.draws:
        if not isinstance(draw, ArrayDraw) or draw.form.space not in (SIMPLEX, ZERO_SUM):
            continue
        total = float(draw.form.space is SIMPLEX)
        nodes = np.where(
            graph.known[draw.outputs], graph.values[draw.outputs], pinned[draw.outputs]
        )
        sums, complete = np.nansum(nodes, axis=1), ~np.isnan(nodes).any(axis=1)
        wrong = np.where(complete, np.abs(sums - total) > _ROUNDING, (total > 0) & (sums >= total))
        for cells in draw.outputs[wrong & graph.unknown[draw.outputs].any(axis=1)][:1]:
            cause = f"{graph.node_name(cells[0])} must sum to {total:g}"
            if np.isnan(pinned[cells]).all():
                raise DataError(f"{cause}, but the data leave nothing for the rest", draw.span)
            raise _refusal(graph, cells[0], cause)
