"""A user's data and starting values, read for one model."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ppl import data as readers
from ppl.data import Dataset
from ppl.errors import Notice, UsageError
from ppl.graph import Graph
from ppl.graph.names import check_unused
from ppl.results.text import counted
from ppl.run.crews import Inits
from ppl.run.program import Posterior, Program
from ppl.syntax import tree


def read(
    program: Program,
    data: Any,
    settings: Any = None,
    labels: Mapping[str, Sequence[str]] | None = None,
) -> Dataset:
    """The data, with `settings` in place of any arrays of the same names."""
    dataset = readers.read(data, wanted=program.names, known_labels=labels)
    if settings is None:
        return dataset
    return overlaid(dataset, readers.read(settings, wanted=program.names, known_labels=labels))


def overlaid(under: Dataset, over: Dataset, without: Collection[str] = ()) -> Dataset:
    """All of `over`, and the rest of `under` but for the names in `without`."""
    hidden = {*over.arrays, *over.faults, *without}

    def merged(field: str) -> dict[str, Any]:
        below = getattr(under, field).items()
        return {name: each for name, each in below if name not in hidden} | getattr(over, field)

    return Dataset(merged("arrays"), merged("labels"), merged("origins"), merged("faults"))


def posterior_of(program: Program, dataset: Dataset, seed: int) -> Posterior:
    posterior = program.given(dataset, seed)
    if not program.names.issuperset([*dataset.arrays, *dataset.faults]):
        check_unused(posterior.reading, dataset, posterior.graph)
    _warn_of_missing_censored(posterior.graph)
    return posterior


def _warn_of_missing_censored(graph: Graph) -> None:
    """BUGS marks a censored value as missing, which here would lose what is known of it."""
    for name, variable in graph.variables.items():
        for site in variable.sites if name in graph.data.arrays else ():
            drawn = isinstance(site.statement, tree.Draw) and site.statement.distribution
            if drawn and drawn.function == "Censored" and graph.unknown[site.cells].any():
                message = (
                    f"the missing values of '{name}' are taken as unknown, not as censored: "
                    "give a censored value as its bound"
                )
                warnings.warn(message, Notice, stacklevel=2)


def read_inits(init: Any, chains: int) -> list[Inits]:
    """Starting values for each chain, from one source for all or a list with one for each."""
    sources = list(init) if isinstance(init, list | tuple) else [] if init is None else [init]
    if len(sources) not in (0, 1, chains):
        raise UsageError(
            f"there are {len(sources)} sets of starting values for {counted(chains, 'chain')}",
            help="give one for all the chains, or one for each",
        )
    inits = [readers.read_inits(source) for source in sources] or [{}]
    return inits * (chains // len(inits))
