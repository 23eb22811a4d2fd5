"""Matches the names in the data with those in the model."""

from __future__ import annotations

import warnings

from ppl.data import Dataset
from ppl.errors import DataError, Notice, closest
from ppl.graph import statements
from ppl.graph.foreign import plain
from ppl.graph.graph import Graph
from ppl.syntax import tree

_MOST_LISTED = 8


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
    targets = {plain(name): variable for name, variable in unobserved.items()}
    for name in unused:
        if variable := targets.get(plain(name)):
            target = variable.name
            cause = f"the data have '{name}', which is not used, and '{target}' is not observed"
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
