"""From a model's tree and data to the graph of its one valid reading."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.data import Dataset
from ppl.errors import Error, ModelError
from ppl.graph import Graph, build, nodes, statements
from ppl.graph.labels import with_shared_codes
from ppl.run.sampler import Forward
from ppl.run.streams import Use, stream
from ppl.syntax.tree import Draw, Reading, Tree


def choose_reading(tree: Tree, data: Dataset, seed: int) -> tuple[int, Graph]:
    """The number of the valid reading, and its graph, whose data include the prelude's."""
    graphs, faults = {}, []
    data = with_shared_codes(tree.readings[0], data)
    for number, reading in enumerate(tree.readings):
        try:
            graphs[number] = build(reading, _after_prelude(reading, data, seed))
        except Error as fault:
            faults.append(fault)
    if not graphs:
        raise faults[0]
    (number, graph), *others = graphs.items()
    if not all(_same(graph, other) for _, other in others):
        raise ModelError(
            "JAGS and WinBUGS give this different meanings",
            tree.ambiguity,
            "choose one with --dialect jags or --dialect bugs",
        )
    return number, graph


def has_random_prelude(tree: Tree) -> bool:
    placed = statements.flatten(tree.readings[0].prelude)
    return any(isinstance(each.statement, Draw) for each in placed)


def _after_prelude(reading: Reading, data: Dataset, seed: int) -> Dataset:
    if not reading.prelude:
        return data
    graph = build(replace(reading, statements=reading.prelude, prelude=()), data)
    values = graph.values
    if graph.unknown.any():
        forward = Forward(graph, np.zeros(graph.size, bool))
        [values] = forward.run(stream(seed, Use.PRELUDE), np.empty((1, 0)), np.arange(graph.size))
    made = {name: values[each.cells].reshape(each.shape) for name, each in graph.variables.items()}
    origins = dict.fromkeys(made, "the data block") | data.origins
    return replace(data, arrays=data.arrays | made, origins=origins)


def _same(first: Graph, second: Graph) -> bool:
    ours, theirs = list(_contents(first)), list(_contents(second))
    return len(ours) == len(theirs) and all(
        np.array_equal(one, other, equal_nan=True)
        if isinstance(one, np.ndarray) and isinstance(other, np.ndarray)
        else type(one) is type(other) and one == other
        for one, other in zip(ours, theirs, strict=True)
    )


def _contents(graph: Graph) -> Iterator[Any]:
    """All that fixes a graph's joint density and derived values."""
    yield from (graph.values, graph.known, graph.drawn)
    yield [(name, variable.shape) for name, variable in graph.variables.items()]
    formulas = [(factor.table, factor.expressions) for factor in graph.factors]
    for each in graph.computed:
        yield each.outputs
        yield from (link.addresses for link in each.links())
        if hasattr(each, "table") and hasattr(each, "value"):
            formulas.append((each.table, (each.value,)))
    for table, expressions in formulas:
        yield expressions
        for node in nodes(*expressions):
            yield from (part[node] for part in (table.columns, table.options) if node in part)
