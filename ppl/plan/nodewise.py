"""The plain plan: for each statement's unknowns, the best step that updates them one at a time."""

from __future__ import annotations

from collections.abc import Iterator

from ppl.graph import ArrayDraw, Draw, Graph
from ppl.graph.rows import Array, classes
from ppl.steps.arrays import ArrayGibbs, ArrayMetropolis
from ppl.steps.enumeration import Enumeration, value_count
from ppl.steps.flip import Flip
from ppl.steps.gibbs import Gibbs
from ppl.steps.metropolis import Metropolis
from ppl.steps.scales import shape_of
from ppl.steps.step import Step
from ppl.symbolic.conditionals import Refusal

_FEW_VALUES = 40


def groups(graph: Graph, mask: Array) -> Iterator[tuple[Draw, Array]]:
    """The unknowns of a mask, divided by statement and so that one piece of code serves each part.

    Constrained nodes come whole. Those that are discrete or partly observed are left out.
    """
    for draw in sorted(graph.draws, key=lambda draw: graph.rank[draw.outputs[0, 0]]):
        if is_constrained(draw):
            whole = mask[draw.outputs].any(axis=1) & graph.unknown[draw.outputs].all(axis=1)
            if whole.any() and not draw.form.discrete:
                yield draw, draw.outputs[whole].ravel()
            continue
        cells = draw.outputs[mask[draw.outputs] & graph.unknown[draw.outputs]]
        for rows in classes(2 * shape_of(graph, cells) + graph.cyclic[cells]):
            yield draw, cells[rows]


def is_constrained(draw: Draw) -> bool:
    """Whether a node's elements cannot change one at a time."""
    if not isinstance(draw, ArrayDraw) or draw.form.rank == 0:
        return False
    return draw.form.space is not None or draw.form.discrete


def exact_step(graph: Graph, draw: Draw, cells: Array) -> Step | Refusal:
    if isinstance(draw, ArrayDraw) and is_constrained(draw):
        return ArrayGibbs.applies(graph, draw, cells)
    if graph.ranges.whole[cells].all():
        return Flip.applies(graph, cells) or Enumeration.applies(graph, cells)
    return Gibbs.applies(graph, cells)


def metropolis_step(graph: Graph, draw: Draw, cells: Array) -> Step:
    if isinstance(draw, ArrayDraw) and is_constrained(draw):
        return ArrayMetropolis(graph, draw, cells)
    return Metropolis(graph, cells)


def best_step(graph: Graph, draw: Draw, cells: Array) -> Step:
    """Counts with many values are better walked than enumerated. Labels and positions are not."""
    step = exact_step(graph, draw, cells)
    unordered = isinstance(draw, ArrayDraw) or draw.form.name == "DiscreteUniform"
    if isinstance(step, Enumeration) and not unordered and value_count(graph, cells) > _FEW_VALUES:
        step = Refusal("it has too many values to try")
    if isinstance(step, Step):
        return step
    walk = metropolis_step(graph, draw, cells)
    walk.reason = step.reason
    return walk


def nodewise(graph: Graph, mask: Array) -> list[Step]:
    return [best_step(graph, draw, cells) for draw, cells in groups(graph, mask)]
