"""Means and standard deviations of a fit's covariates, held for predictions.

The coefficient of `x - mean(x)` has its meaning from the fitted `x`. Centring new data by their
own mean would give every prediction the wrong origin.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ppl.data import Dataset
from ppl.errors import Error, Notice
from ppl.graph import Graph, build, statements
from ppl.graph.rows import Array
from ppl.run.prediction import ancestry, outcomes, values_read
from ppl.run.program import Posterior, Program
from ppl.syntax import tree

_SUMMARIES = ("mean", "sd")
Loops = dict[str, tree.Loop]  # by counter


def centred_as_fitted(program: Program, fitted: Posterior, changed: Collection[str]) -> Program:
    """The program, with the fitted values for the summaries that `changed` data would move."""
    readings = tuple(_Centring(each, fitted, changed).held() for each in program.tree.readings)
    if all(map(_is_unchanged, readings, program.tree.readings)):
        return program  # with all that it has built
    return Program(replace(program.tree, readings=readings), program.dialect)


def _is_unchanged(new: tree.Reading, old: tree.Reading) -> bool:
    ours, theirs = (statements.flatten([*each.prelude, *each.statements]) for each in (new, old))
    return all(one.right is other.right for one, other in zip(ours, theirs, strict=True))


class _Centring:
    """Only what the observations depend on is held: any other summary is meant of the new data."""

    def __init__(self, reading: tree.Reading, fitted: Posterior, changed: Collection[str]):
        self._reading, self._data = reading, _known_values(fitted.graph)
        behind = ancestry([*reading.prelude, *reading.statements])
        self._moved = {*changed, *(name for name in behind if not behind[name].isdisjoint(changed))}
        self._fitted = set(fitted.observed).union(*(behind.get(n, ()) for n in fitted.observed))
        self._covariates = self._data.arrays.keys() - outcomes(fitted)

    def held(self) -> tree.Reading:
        prelude = self._block(self._reading.prelude, {})
        body = self._block(self._reading.statements, {})
        return replace(self._reading, prelude=prelude, statements=body)

    def _block(self, block: tuple[tree.Statement, ...], loops: Loops) -> tuple[tree.Statement, ...]:
        return tuple(self._statement(each, loops) for each in block)

    def _statement(self, statement: tree.Statement, loops: Loops) -> tree.Statement:
        if isinstance(statement, tree.Loop):
            body = self._block(statement.body, loops | {statement.counter: statement})
            return replace(statement, body=body)
        if statement.target.name not in self._fitted:
            return statement
        right = statements.Placed(statement, ()).right
        right = tree.transform(right, lambda node: self._summary(node, loops))
        if isinstance(statement, tree.Assign):
            return replace(statement, value=right)
        assert isinstance(right, tree.Call)
        return replace(statement, distribution=right)

    def _summary(self, node: tree.Expression, loops: Loops) -> tree.Expression | None:
        if not (isinstance(node, tree.Call) and node.function in _SUMMARIES):
            return None
        counters, arrays = values_read(node) & loops.keys(), values_read(node) - loops.keys()
        if self._moved.isdisjoint(arrays) or not arrays <= self._covariates:
            return None
        if not counters:
            for value in self._evaluate(node, None):
                _notify(f"'{node.span.text}' keeps its value in the fit, {value:.6g}")
                return tree.Number(float(value), node.span)
        elif len(counters) == 1 and _is_column(node.arguments[0]):
            loop = loops[counters.pop()]
            numbers = tuple(tree.Number(float(v), node.span) for v in self._evaluate(node, loop))
            if numbers:
                _notify(f"'{node.span.text}' keeps its values in the fit")
                held = tree.Call("array", numbers, node.span)
                return tree.Call("element", (held, tree.Name(loop.counter, node.span)), node.span)
        else:  # It may as well be of one unit's values as of one covariate's.
            _notify(
                f"'{node.span.text}' is computed from the new data. If it centres or scales a "
                "covariate, give its fitted values as data instead"
            )
        return None

    def _evaluate(self, node: tree.Call, loop: tree.Loop | None) -> Array:
        """The value, or one for each turn of a loop. Empty unless the fit's data settle them."""
        name, span = "the summary", node.span
        statement: tree.Statement = tree.Assign(tree.Name(name, span), node, span)
        if loop is not None:
            target = tree.Index(name, (tree.Name(loop.counter, span),), span)
            statement = replace(loop, body=(tree.Assign(target, node, span),))
        try:
            graph = build(tree.Reading((statement,), dialect=self._reading.dialect), self._data)
        except Error:
            return np.zeros(0)
        values = graph.values[graph.variables[name].cells]
        return values if np.isfinite(values).any() else values[:0]


def _is_column(node: tree.Expression) -> bool:
    """As in `X[:, j]`, where the rows are the units."""
    return (
        isinstance(node, tree.Index)
        and len(node.indexes) > 1
        and isinstance(node.indexes[0], tree.Range)
    )


def _known_values(graph: Graph) -> Dataset:
    """The data, and the variables that are computed from them alone."""
    computed = {
        name: graph.values[variable.cells].reshape(variable.shape)
        for name, variable in graph.variables.items()
        if graph.known[variable.cells].all()
    }
    return replace(graph.data, arrays=graph.data.arrays | computed)


def _notify(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=1)
