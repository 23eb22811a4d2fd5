"""Matches the names in the data with those in the model."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator

from ppl.data import Dataset
from ppl.errors import DataError, Notice, closest
from ppl.graph import statements
from ppl.graph.graph import Graph
from ppl.graph.variables import Variable
from ppl.syntax import tree

_MOST_LISTED = 8
_OF_CODES = ("Categorical", "DiscreteUniform")
_COUNTING = ("length", "dim", "max", "min")
_MATCHING = ("==", "!=", "equals")


def _plain(name: str) -> str:
    return re.sub(r"[\s._]", "", name).casefold()


def check_unused(reading: tree.Reading, data: Dataset, graph: Graph) -> None:
    """A misspelt column must never sample the prior in silence."""
    used = statements.mentioned(reading)
    unused = [name for name in [*data.arrays, *data.faults] if name not in used]
    if not unused:
        return
    unobserved = {
        name: variable
        for name, variable in graph.variables.items()
        if name not in data.arrays
        and any(isinstance(site.statement, tree.Draw) for site in variable.sites)
    }
    targets = {_plain(name): variable for name, variable in unobserved.items()}
    for name in unused:
        if variable := targets.get(_plain(name)):
            cause = (
                f"the data have '{name}', which is not used, and '{variable.name}' is not observed"
            )
            raise DataError(cause, variable.span, "spell the two names alike")
    listed = ", ".join(f"'{name}'" for name in unused[:_MOST_LISTED])
    listed += f" and {len(unused) - _MOST_LISTED} more" if len(unused) > _MOST_LISTED else ""
    if not graph.observed.any():
        pairs = ((name, closest(name, unobserved)) for name in unused)
        name, match = next((pair for pair in pairs if pair[1]), (unused[0], None))
        fix = "name the observations as in the model, or leave them out to sample the prior"
        raise DataError(
            f"nothing is observed, and the model does not use {listed} from the data",
            unobserved[match].span if match else data.origins.get(name),
            f"did you mean '{match}' to be '{name}'?" if match else fix,
        )
    warnings.warn(f"the model does not use {listed} from the data", Notice, stacklevel=2)


def check_labels(reading: tree.Reading, data: Dataset) -> None:
    """The codes of a text column follow the alphabet, so they must never be taken for amounts."""
    every = list(statements.flatten(reading.statements)) if data.labels else []
    texts = dict(data.labels)
    for placed in every:
        if isinstance(placed.right, tree.Name | tree.Index) and placed.right.name in texts:
            texts[placed.statement.target.name] = texts[placed.right.name]
    for placed in every:
        found = list(_amounts(placed.right, is_amount=False))
        if isinstance(placed.statement, tree.Draw):
            categorical = placed.statement.distribution.function in _OF_CODES
            found += [] if categorical else [placed.statement.target]
        counters = {loop.counter for loop in placed.loops}
        for node in (node for node in found if node.name in texts.keys() - counters):
            labels, text = texts[node.name], node.span.text
            raise DataError(
                f"'{node.name}' holds text, such as '{labels[-1]}', but is used as a number",
                node.span,
                f"use it as an index, as in 'effect[{text}]', or recode it as numbers in the data",
            )


def _amounts(node: tree.Expression, is_amount: bool) -> Iterator[tree.Name | tree.Index]:
    """The names whose values are computed with, and not only counted, matched or indexed by."""
    if isinstance(node, tree.Name | tree.Index):
        yield from [node] * is_amount
    elif isinstance(node, tree.Call):
        counted = node.function in _COUNTING and len(node.arguments) == 1
        for part in tree.parts(node):
            yield from _amounts(part, not counted and node.function not in _MATCHING)


def attach_labels(reading: tree.Reading, data: Dataset, variables: dict[str, Variable]) -> None:
    """An axis takes the labels of a text column that indexes it, and shares them along loops."""
    labels: dict[object, tuple[str, ...]] = {}
    shared: list[tuple[object, object]] = []
    for placed in statements.flatten(reading.statements) if data.labels else ():
        loops = {loop.counter: loop for loop in placed.loops}
        for root in (placed.statement.target, placed.right):
            for node in (node for node in tree.walk(root) if isinstance(node, tree.Index)):
                for axis, index in enumerate(node.indexes):
                    name = index.name if isinstance(index, tree.Name | tree.Index) else ""
                    if name in loops:
                        shared.append(((node.name, axis), loops[name]))
                    elif name in data.labels:
                        labels[node.name, axis] = data.labels[name]
    for _ in range(2):
        for pair in shared:
            if found := labels.get(pair[0]) or labels.get(pair[1]):
                for key in pair:
                    labels.setdefault(key, found)
    for name, variable in variables.items():
        axes = ((labels.get((name, k), ()), length) for k, length in enumerate(variable.shape))
        variable.labels = tuple(each[:size] if len(each) >= size else None for each, size in axes)
