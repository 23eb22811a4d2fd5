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
from ppl.graph import Graph, build, macros, statements
from ppl.run.prediction import ancestry, outcomes, values_read
from ppl.run.program import Posterior, Program
from ppl.syntax import tree

_SUMMARIES = ("mean", "sd")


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
        prelude, body = self._block(self._reading.prelude), self._block(self._reading.statements)
        return replace(self._reading, prelude=prelude, statements=body)

    def _block(
        self, block: tuple[tree.Statement, ...], counters: frozenset[str] = frozenset()
    ) -> tuple[tree.Statement, ...]:
        return tuple(self._statement(each, counters) for each in block)

    def _statement(self, statement: tree.Statement, counters: frozenset[str]) -> tree.Statement:
        if isinstance(statement, tree.Loop):
            body = self._block(statement.body, counters | {statement.counter})
            return replace(statement, body=body)
        if statement.target.name not in self._fitted:
            return statement
        right = statements.Placed(statement, ()).right
        right = macros.transform(right, lambda node: self._summary(node, counters))
        if isinstance(statement, tree.Assign):
            return replace(statement, value=right)
        assert isinstance(right, tree.Call)
        return replace(statement, distribution=right)

    def _summary(self, node: tree.Expression, counters: frozenset[str]) -> tree.Number | None:
        if not (isinstance(node, tree.Call) and node.function in _SUMMARIES):
            return None
        read = values_read(node)
        if self._moved.isdisjoint(read - counters) or not read - counters <= self._covariates:
            return None
        if read & counters:  # It may as well be of one unit's values as of one covariate's.
            _notify(
                f"'{node.span.text}' is computed from the new data. If it centres or scales a "
                "covariate, give its fitted values as data instead"
            )
            return None
        value = self._evaluate(node)
        if not np.isfinite(value):
            return None
        _notify(f"'{node.span.text}' keeps its value in the fit, {value:.6g}")
        return tree.Number(value, node.span)

    def _evaluate(self, node: tree.Call) -> float:
        """NaN unless the fit's data settle it."""
        name = "the summary"
        statement = tree.Assign(tree.Name(name, node.span), node, node.span)
        try:
            graph = build(tree.Reading((statement,), dialect=self._reading.dialect), self._data)
        except Error:
            return np.nan
        return float(graph.values[graph.variables[name].start])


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
