"""The plans that are worth trying for a graph, the most promising first."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ppl.graph import Graph, nodes
from ppl.graph.rows import Array
from ppl.plan import blocks
from ppl.plan.blocks import Draft, cells_of
from ppl.plan.forced import Forced, activated, forced_steps
from ppl.plan.nodewise import groups, nodewise
from ppl.plan.plan import Plan
from ppl.plan.tied import tied_steps
from ppl.steps.forest import ForestSum
from ppl.steps.layer import Layer
from ppl.steps.step import Step
from ppl.steps.target import Block
from ppl.symbolic.cycles import recover_joint
from ppl.symbolic.forests import forests
from ppl.symbolic.pooling import pooled

_MOST_COLLAPSED = 12  # coordinates above a Gaussian block
_MOST_TERMS = 6_000  # in all the blankets of a node-by-node plan that is merely an alternative


def prepare(graph: Graph, forced: Forced) -> tuple[Graph, Graph]:
    """The graph with the joint of its cycles, and the cheaper equal that steps work on."""
    graph = activated(recover_joint(graph), forced)
    return graph, pooled(graph)


def candidates(graph: Graph, working: Graph, forced: Forced) -> Iterator[Plan]:
    planner = _Planner(working, forced_steps(working, forced))
    for name, steps in planner.outlines():
        yield Plan(graph, blocks.finished(working, [*planner.given, *steps, *planner.tied]), name)


Outline = tuple[str, list[Step | Draft]]


class _Planner:
    def __init__(self, graph: Graph, given: list[Step | Draft]):
        self.graph, self.given = graph, given
        mask = graph.active & graph.unknown & ~graph.mask(cells_of(given))
        self.forests: list[Layer] = [ForestSum(graph, forest) for forest in forests(graph, mask)]
        mask[cells_of(self.forests)] = False
        self.tied = tied_steps(graph, mask)
        mask[cells_of(step for step in self.tied if step.exclusive)] = False
        self.mask = mask
        self.continuous = blocks.movable(graph, mask & ~graph.mask(cells_of(self.tied)))

    @cached_property
    def singles(self) -> list[Step]:
        return nodewise(self.graph, self.mask)

    def _others(self, taken: Array) -> list[Step]:
        left = self.mask & ~self.graph.mask(taken)
        if "singles" in vars(self) and all(len({*left[step.cells]}) == 1 for step in self.singles):
            return [step for step in self.singles if left[step.cells[0]]]
        return nodewise(self.graph, left)

    def outlines(self) -> Iterator[Outline]:
        """A Gaussian block that leaves nothing continuous over needs no gradient plan beside it."""
        gaussian = blocks.gaussian_block(self.graph, self.continuous)
        collapsed = gaussian and self._collapsed(gaussian)
        complete = (
            collapsed is not None
            and not self.forests
            and len(collapsed.cells) == self.continuous.sum()
        )
        alternatives = 0
        if collapsed is not None and (complete or 2 * len(collapsed.cells) > self.continuous.sum()):
            alternatives += 1
            yield "Gaussian block", [collapsed, *self._conditional(collapsed.cells)]
        if not complete and (joint := self._marginal()):
            alternatives += 1
            yield "all continuous unknowns together", [joint, *self._others(joint.cells)]
        if alternatives and self._is_sprawling():
            return
        exact = [step for step in self.singles if step.kind == "gibbs"]
        inexact = self.continuous & ~self.graph.mask(cells_of(exact))
        if not alternatives or not inexact.any():
            yield "node by node", [*self.forests, *self.singles]
        elif not complete and (self.forests or self.mask.sum() > 3 * inexact.sum()):
            yield "Gibbs steps and a block", self._conditional(np.zeros(0, int))
        elif self._has_walls():
            yield "node by node", [*self.forests, *self.singles]
        if gaussian is not None and not complete and not inexact.any():
            yield (
                "Gaussian block, then node by node",
                [gaussian, *self._conditional(gaussian.cells)],
            )

    def _collapsed(self, gaussian: Layer) -> Step | Draft | None:
        """The block, integrated out while the unknowns that shape it move, if those are few."""
        graph, own = self.graph, self.graph.mask(gaussian.cells)
        above = blocks.neighbours(graph, own)
        above = blocks.movable(
            graph, graph.mask(graph.lead[above])[graph.lead] & self.continuous & ~own
        )
        if not above.any():
            return gaussian
        block = Block(graph, np.flatnonzero(above), [gaussian])
        if block.size > _MOST_COLLAPSED:
            return None
        return blocks.draft(block, "the Gaussian unknowns below them are integrated out")

    def _marginal(self) -> Draft | None:
        graph = self.graph
        layers = self.forests
        if not self._is_sprawling():
            free = (step for step in self.singles if self.continuous[step.cells].all())
            layers = [*layers, *blocks.conjugate_layers(graph, free, layers)]
        cells = np.flatnonzero(self.continuous & ~graph.mask(cells_of(layers)))
        if not len(cells):
            return None
        why = "the layer below them is integrated out" if layers else "they are correlated"
        return blocks.draft(Block(graph, cells, layers), why)

    def _conditional(self, taken: Array) -> list[Step | Draft]:
        """Exact steps where there are any, and one block of the continuous unknowns that have none."""
        steps = self._others(taken)
        loose = [s for s in steps if s.kind != "gibbs" and self.continuous[s.cells].all()]
        joint = loose and blocks.draft(
            Block(self.graph, cells_of(loose)), "they have no known conditional"
        )
        if not joint:
            return [*self.forests, *steps]
        return [*self.forests, *(step for step in steps if step not in loose), joint]

    def _is_sprawling(self) -> bool:
        """Whether many statements share long formulas, which each single step would repeat."""
        graph = self.graph
        sizes = {factor: len(nodes(factor.density)) for factor in graph.active_factors}
        blankets = (
            graph.factors_reading(graph.mask(cells)) for _, cells in groups(graph, self.mask)
        )
        return sum(sizes[factor] for blanket in blankets for factor in blanket) > _MOST_TERMS

    def _has_walls(self) -> bool:
        """Whether the density drops to zero inside the coordinates' range, where gradients fail."""
        return any(factor.checks for factor in self.graph.factors_reading(self.continuous))
