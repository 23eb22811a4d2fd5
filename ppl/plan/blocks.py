"""Plans that move unknowns together, and integrate out what can be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.graph import ArrayDraw, Graph, cells_read, rows_reading
from ppl.graph.rows import Array
from ppl.plan.nodewise import groups
from ppl.steps.conjugate import ConjugateLayer
from ppl.steps.gaussian import GaussianBlock
from ppl.steps.gibbs import Gibbs
from ppl.steps.joint import (
    FITTED,
    FITTED_THRICE,
    HMC,
    LONG_HMC,
    MOST_FITTED,
    NUTS,
    SLICE,
    Joint,
    Move,
)
from ppl.steps.layer import Layer
from ppl.steps.step import Step
from ppl.steps.target import Block
from ppl.symbolic.gaussian import jointly_gaussian


@dataclass(frozen=True)
class Draft:
    """A joint step, before the rest of its plan is known."""

    block: Block
    moves: tuple[Move, ...]
    why: str
    last: bool = False  # whether the last move is to be used, with no trial

    @property
    def cells(self) -> Array:
        return np.concatenate([self.block.cells, *(layer.cells for layer in self.block.layers)])


def draft(block: Block, why: str) -> Draft | None:
    """With every move that could suit the block."""
    fitted = (FITTED, FITTED_THRICE) if block.size <= MOST_FITTED else ()
    if block.differentiable:
        return Draft(block, (NUTS, HMC, LONG_HMC, *fitted), why)
    return Draft(block, (SLICE, *fitted), why) if fitted else None


def finished(graph: Graph, steps: Sequence[Step | Draft]) -> tuple[Step, ...]:
    def joint(own: Draft) -> Joint:
        others = graph.moved_by(cells_of(step for step in steps if step is not own))
        step = Joint(own.block, own.moves, own.why, others)
        if own.last:
            step.move, step.choices = own.moves[-1], ()
        return step

    return tuple(joint(step) if isinstance(step, Draft) else step for step in steps)


def cells_of(steps: Iterable[Step | Draft]) -> Array:
    return np.concatenate([np.zeros(0, int), *(step.cells for step in steps)])


def neighbours(graph: Graph, moved: Array) -> Array:
    """A mask of the unknowns that share a row with any cell of a mask, the mask's own included."""
    read = [np.zeros(0, int)]
    for factor in graph.factors_reading(moved):
        read.append(cells_read(factor.where(rows_reading(factor.links, len(factor), moved)).links))
    return graph.formulas.upstream(np.concatenate(read)) & graph.unknown


def movable(graph: Graph, mask: Array) -> Array:
    """The unknowns of a mask that have unconstrained coordinates, in whole nodes where need be."""
    mask = mask & graph.ranges.open
    for draw in graph.draws:
        if isinstance(draw, ArrayDraw) and draw.form.space is not None:
            mask[draw.outputs] &= mask[draw.outputs].all(axis=1, keepdims=True)
    return mask


def gaussian_block(graph: Graph, mask: Array) -> GaussianBlock | None:
    free = (
        cells for draw, cells in groups(graph, mask) if getattr(draw.form, "space", None) is None
    )
    cells = jointly_gaussian(graph, free)
    block = GaussianBlock.applies(graph, cells) if len(cells) > 1 else None
    return block if isinstance(block, GaussianBlock) else None


def conjugate_layers(graph: Graph, steps: Iterable[Step], taken: Sequence[Layer]) -> list[Layer]:
    """Layers that share no row with each other or with those taken, the largest first."""
    layers = list(taken)
    for step in sorted(steps, key=lambda step: -len(step.cells)):
        if isinstance(step, Gibbs) and len(step.cells) > 1:
            apart = not neighbours(graph, graph.mask(step.cells))[cells_of(layers)].any()
            if apart and (layer := ConjugateLayer.applies(step)):
                layers.append(layer)
    return layers[len(taken) :]
