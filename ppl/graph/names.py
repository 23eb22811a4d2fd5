"""Matches the names in the data with those in the model."""

from __future__ import annotations

import re
import warnings


from ppl.data import Dataset
from ppl.errors import DataError, Notice, closest
from ppl.graph import statements
from ppl.graph.graph import Graph
from ppl.graph.variables import Variable
from ppl.syntax import tree

_MOST_LISTED = 8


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
        if name not in data.arrays and graph.drawn[variable.cells].any()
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
        for axis, loop in shared:
            if found := labels.get(axis) or labels.get(loop):
                labels.setdefault(axis, found)
                labels.setdefault(loop, found)
    for name, variable in variables.items():
        found = (labels.get((name, axis), ()) for axis in range(len(variable.shape)))
        pairs = zip(found, variable.shape, strict=True)
        variable.labels = tuple(each if len(each) == length else None for each, length in pairs)
