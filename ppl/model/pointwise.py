"""A fit's pointwise log likelihood, computed for a few observations at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from ppl.graph import Graph
from ppl.results import Likelihood
from ppl.results.record import Floats
from ppl.run.likelihood import Observations
from ppl.run.memory import require_memory
from ppl.run.sampler import Forward
from ppl.run.streams import Use, stream

_CHUNK_VALUES = 1 << 18
_WHAT, _FIX = "the pointwise log likelihood", "fit fewer observations"


@dataclass(frozen=True)
class _Terms:
    """Of one variable's `nodes`. `values` is (chain, kept, cell), for the cells that are read."""

    observations: Observations
    nodes: range
    values: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.values.shape[:2], len(self.nodes)

    def __getitem__(self, index: tuple[EllipsisType, slice], /) -> Floats:
        nodes, (chains, kept, cells) = self.nodes[index[1]], self.values.shape
        rows = self.values.reshape(chains * kept, cells)
        result = np.empty((len(nodes), len(rows)))
        step = 1 + _CHUNK_VALUES // max(1, len(rows))
        for start in range(0, len(nodes), step):
            part = slice(start, start + step)
            result[part] = self.observations.pointwise(rows, nodes[part]).T
        return result.T.reshape(chains, kept, len(nodes))


def likelihood_at(graph: Graph, states: Floats) -> Likelihood:
    """The log likelihood at (chain, kept, cell) values of the unknowns."""
    observations, (chains, kept, size) = Observations(graph), states.shape
    cells, rows = observations.cells, states.reshape(chains * kept, size)
    require_memory(len(rows) * len(cells), _WHAT, _FIX)
    values = Forward(graph, graph.unknown).run(stream(0, Use.PREDICTION), rows, cells)
    terms, seen = {}, {}
    for name, nodes in observations.by_variable():
        terms[name] = _Terms(observations, nodes, values.reshape(chains, kept, len(cells)))
        own = graph.variables[name].cells
        seen[name] = graph.values[own[graph.observed[own]]]
    return Likelihood(terms, seen, observations.latent())


def in_full(likelihood: Likelihood) -> dict[str, Floats]:
    """For each observed variable, (chain, kept, observation)."""
    require_memory(sum(math.prod(each.shape) for each in likelihood.values.values()), _WHAT, _FIX)
    return {name: each[..., :] for name, each in likelihood.values.items()}
