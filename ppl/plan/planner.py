"""The plans that are worth trying for a graph, the most promising first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sympy import Tuple

from ppl.graph import Graph, nodes
from ppl.graph.rows import Array
from ppl.plan import blocks
from ppl.plan.blocks import Draft, cells_of
from ppl.plan.forced import Forced, activated, forced_steps
from ppl.plan.nodewise import best_step, groups
from ppl.plan.plan import Plan
from ppl.plan.tied import tied_steps
from ppl.steps.forest import ForestSum
from ppl.steps.hierarchy import own_reads
from ppl.steps.layer import Layer
from ppl.steps.shuffle import shuffles
from ppl.steps.step import Step
from ppl.steps.target import Block
from ppl.symbolic.cycles import recover_joint
from ppl.symbolic.forests import forests
from ppl.symbolic.pooling import pooled

_FEW = 8  # unknowns: if all have exact steps, those are tried first
_MOST_COLLAPSED = 12  # coordinates above a Gaussian block, for which slices are quick enough
_LARGE = 300  # unknowns, from which on the coordinates above them may be close to normal
_MOST_TERMS = 6_000  # in all the blankets of a node-by-node plan that is merely an alternative


def prepare(graph: Graph, forced: Forced) -> tuple[Graph, Graph]:
    """The graph with the joint of its cycles, and the cheaper equal that steps work on."""
    graph = activated(recover_joint(graph), forced)
    return graph, pooled(graph)


def candidates(graph: Graph, working: Graph, forced: Forced) -> Iterator[Plan]:
    planner = _Planner(working, forced_steps(working, forced))
    for name, steps, last_resort, needs_normal in planner.outlines():
        every = blocks.finished(working, [*planner.given, *steps, *planner.tied])
        yield Plan(graph, (*shuffles(graph), *every), name, last_resort, needs_normal)


class Outline(NamedTuple):
    name: str
    steps: list[Step | Draft]
    last_resort: bool = False
    needs_normal: bool = False


class _Planner:
    def __init__(self, graph: Graph, given: list[Step | Draft]):
        self.graph, self.given = graph, given
        mask = graph.active & graph.unknown & ~graph.mask(cells_of(given))
        self.forests: list[Layer] = [ForestSum(graph, forest) for forest in forests(graph, mask)]
        mask[cells_of(self.forests)] = False
        self.tied = tied_steps(graph, mask)
        mask[cells_of(step for step in self.tied if step.exclusive)] = False
        self.mask, self._derived = mask, dict[bytes, Step]()
        self.continuous = blocks.movable(graph, mask & ~graph.mask(cells_of(self.tied)))

    @cached_property
    def singles(self) -> list[Step]:
        return self._singles_but(np.zeros(0, int))

    def _singles_but(self, taken: Array) -> list[Step]:
        """Plans share the step for a set of cells, and so its derivation and its code."""
        found = []
        for draw, cells in groups(self.graph, self.mask & ~self.graph.mask(taken)):
            if (key := cells.tobytes()) not in self._derived:
                self._derived[key] = best_step(self.graph, draw, cells)
            found.append(self._derived[key])
        return found

    def outlines(self) -> Iterator[Outline]:
        """Plans are worked out only as the trial asks for them."""
        count = self.continuous.sum()
        plain = count <= _FEW and all(step.kind == "gibbs" for step in self.singles)
        if plain and not self.forests:
            yield Outline("node by node", [*self.singles])
        gaussian = blocks.gaussian_block(self.graph, self.continuous)
        collapsed = self._collapsed(gaussian) if gaussian else None
        if isinstance(collapsed, Draft) and collapsed.block.size > _MOST_COLLAPSED:
            if len(collapsed.cells) == self.mask.sum() > _LARGE and not self.forests:
                yield Outline("Gaussian block", [collapsed], needs_normal=True)
            collapsed = None
        blocked = collapsed is not None and 2 * len(collapsed.cells) > count
        if collapsed is not None and blocked:
            yield Outline("Gaussian block", [collapsed, *self._gibbs_and_block(collapsed.cells)])
        # A collapsed block that leaves nothing over needs no gradients.
        complete = collapsed is not None and len(collapsed.cells) == count and not self.forests
        if not complete and (joint := self._marginal()):
            blocked = True
            yield from self._together(joint)
        if blocked and self._is_sprawling:
            return
        exact = cells_of(step for step in self.singles if step.kind == "gibbs")
        inexact = np.count_nonzero(self.continuous & ~self.graph.mask(exact))
        if inexact and not complete and (self.forests or self.mask.sum() > 3 * inexact):
            yield Outline("Gibbs steps and a block", self._gibbs_and_block(exact[:0]))
        if gaussian is not None and not complete and not inexact:
            yield Outline(
                "Gaussian block and Gibbs steps", [gaussian, *self._gibbs_and_block(gaussian.cells)]
            )
        promising = not blocked or not inexact or self._has_walls()
        if self.forests or not plain:
            yield Outline("node by node", [*self.forests, *self.singles], not promising)

    def _together(self, joint: Draft) -> Iterator[Outline]:
        """A learnt degree of centring can suit a walk of second order worse than none."""
        name, block, rest = (
            "all continuous unknowns together",
            joint.block,
            self._singles_but(joint.cells),
        )
        yield Outline(name, [joint, *rest])
        if block.differentiable and (draws := block.effects.draws):
            walks = any(len(own_reads(self.graph, d, Tuple(*d.arguments))) > 1 for d in draws)
            centred = Block(self.graph, block.cells, block.layers, centred=True)
            yield Outline(f"{name}, centred", [replace(joint, block=centred), *rest], not walks)

    def _collapsed(self, gaussian: Layer) -> Step | Draft | None:
        """The block, integrated out while the unknowns that shape it move."""
        graph, own = self.graph, self.graph.mask(gaussian.cells)
        above = blocks.neighbours(graph, own)
        above = blocks.movable(
            graph, graph.mask(graph.lead[above])[graph.lead] & self.continuous & ~own
        )
        if not above.any():
            return gaussian
        block = Block(graph, np.flatnonzero(above), [gaussian])
        return blocks.draft(block, "the Gaussian unknowns below them are integrated out")

    def _marginal(self) -> Draft | None:
        graph = self.graph
        layers = list(self.forests)
        if not self._is_sprawling:
            free = (step for step in self.singles if self.continuous[step.cells].all())
            layers = [*layers, *blocks.conjugate_layers(graph, free, layers)]
        cells = np.flatnonzero(self.continuous & ~graph.mask(cells_of(layers)))
        if not len(cells):
            return None
        why = "the layer below them is integrated out" if layers else "they are correlated"
        return blocks.draft(Block(graph, cells, layers), why)

    def _gibbs_and_block(self, taken: Array) -> list[Step | Draft]:
        """Exact steps where there are any, and one block of the other continuous unknowns."""
        steps = self._singles_but(taken)
        loose = [s for s in steps if s.kind != "gibbs" and self.continuous[s.cells].all()]
        joint = loose and blocks.draft(
            Block(self.graph, cells_of(loose)), "they have no known conditional"
        )
        if not joint:
            return [*self.forests, *steps]
        return [*self.forests, *(step for step in steps if step not in loose), joint]

    @cached_property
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
