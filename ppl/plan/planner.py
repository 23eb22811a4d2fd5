"""The plans that are worth trying for a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ppl.graph import Graph
from ppl.plan.nodewise import nodewise
from ppl.plan.plan import Plan


Forced = Mapping[tuple[str, ...], str]


def prepare(graph: Graph, forced: Forced) -> tuple[Graph, Graph]:
    if graph.cyclic.any():
        from ppl.symbolic.cycles import recover_joint

        graph = recover_joint(graph)
    return graph, graph


def candidates(graph: Graph, working: Graph, forced: Forced) -> Iterator[Plan]:
    yield Plan(graph, tuple(nodewise(working, working.active)), "node by node")
