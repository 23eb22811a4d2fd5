"""Text columns: the uses that their codes allow, and the axes that take their labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ppl.data import Dataset
from ppl.errors import DataError
from ppl.graph import statements
from ppl.graph.variables import Variable
from ppl.syntax import tree

_OF_CODES = ("Categorical", "DiscreteUniform")
_COUNTING = ("length", "dim", "max", "min")
_MATCHING = ("==", "!=", "equals")

Labels = dict[str, tuple[str, ...]]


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


def with_shared_codes(
    reading: tree.Reading, data: Dataset, fitted: Labels | None = None
) -> Dataset:
    """The data, with one list of labels for the text columns that stand for the same things.

    The labels that a column had in a fit keep their codes.
    """
    every = list(statements.flatten([*reading.prelude, *reading.statements])) if data.labels else []
    arrays, labels = dict(data.arrays), dict(data.labels)
    groups = _sharing_codes(every, labels)
    while group := next((g for g in groups if len({labels[name] for name in g}) > 1), None):
        lists = [labels[name] for name in group]
        kept = max(((fitted or {}).get(name, ()) for name in sorted(group)), key=len)
        shared = (*kept, *sorted(set().union(*lists) - set(kept)))
        codes = {label: code for code, label in enumerate(shared, 1)}
        for name in group:
            recoded = np.array([np.nan, *map(codes.get, labels[name])])
            arrays[name], labels[name] = recoded[np.nan_to_num(arrays[name]).astype(int)], shared
    return replace(data, arrays=arrays, labels=labels)


def _sharing_codes(every: list[statements.Placed], texts: Labels) -> list[set[str]]:
    """The text columns that index one axis, or are compared."""
    groups: dict[object, set[str]] = {}

    def note(key: object, part: tree.Expression) -> None:
        if isinstance(part, tree.Name | tree.Index) and part.name in texts:
            groups.setdefault(key, set()).add(part.name)

    for node in (node for placed in every for node in _nodes(placed)):
        for axis, part in enumerate(tree.parts(node)):
            if isinstance(node, tree.Index):
                note((node.name, axis), part)
            elif isinstance(node, tree.Call) and node.function in _MATCHING:
                note(node, part)
    return list(groups.values())


def _nodes(placed: statements.Placed) -> Iterator[tree.Expression]:
    yield from tree.walk(placed.statement.target)
    yield from tree.walk(placed.right)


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
        for node in (node for node in _nodes(placed) if isinstance(node, tree.Index)):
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
