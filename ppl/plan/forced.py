"""The steps that a user asks for by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppl.errors import UsageError, suggest
from ppl.graph import Graph, reads
from ppl.graph.rows import Array
from ppl.plan import blocks, nodewise
from ppl.plan.blocks import Draft
from ppl.steps.gaussian import GaussianBlock
from ppl.steps.joint import HMC, MOST_FITTED, NUTS, SLICE, WALK
from ppl.steps.slice import Slice
from ppl.steps.step import Step
from ppl.steps.target import Block
from ppl.symbolic.conditionals import Refusal

Forced = Mapping[tuple[str, ...], str]

KINDS = ("gibbs", "metropolis", "slice", "nuts", "hmc")
_WHY = "it was asked for"


def _cells(graph: Graph, names: tuple[str, ...]) -> Array:
    unknowns = [name for name, v in graph.variables.items() if graph.unknown[v.cells].any()]
    for name in names:
        if name not in unknowns:
            fix = suggest(name, unknowns, f"the unknowns are {', '.join(unknowns[:20])}")
            raise UsageError(
                f"'{name}' is not an unknown of the model, so it takes no step", help=fix
            )
    cells = np.concatenate([graph.variables[name].cells for name in names])
    return cells[graph.unknown[cells]]


def activated(graph: Graph, forced: Forced) -> Graph:
    """Nodes that would be drawn forward take part in the sweep, if they are given a step.

    They must not constrain their parents by it, so their parameters have to be provably valid.
    """
    named = [name for names in forced for name in names]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise UsageError(f"'{repeated[0]}' is given more than one step", help="name it once")
    for kind in forced.values():
        if kind not in KINDS:
            fix = suggest(kind, KINDS, f"choose from {', '.join(KINDS)}")
            raise UsageError(f"there is no kind of step '{kind}'", help=fix)
    if not named:
        return graph
    added = graph.parents.upstream(_cells(graph, tuple(named)))[graph.lead] & ~graph.active
    for factor in graph.factors:
        for check in factor.checks if added[factor.owners].any() else ():
            if check.subject and reads(check.holds):
                node = graph.node_name(int(factor.owners[added[factor.owners]][0]))
                raise UsageError(
                    f"nothing observed depends on {node}, and {check.subject} {check.complaint},"
                    " which its parents' priors do not ensure",
                    factor.span,
                    "give the parents priors that keep it valid, or ask for no step",
                )
    return replace(graph, active=graph.active | added) if added.any() else graph


def forced_steps(graph: Graph, forced: Forced) -> list[Step | Draft]:
    steps: list[Step | Draft] = []
    for names, kind in forced.items():
        found = _steps(graph, graph.mask(_cells(graph, names)), kind, together=len(names) > 1)
        if isinstance(found, Refusal):
            cause = f"a {kind} step cannot update {', '.join(names)}: {found.reason}"
            raise UsageError(
                cause, graph.variables[names[0]].span, "ask for another kind, or for none"
            )
        steps += found
    return steps


def _steps(graph: Graph, mask: Array, kind: str, together: bool) -> list[Step | Draft] | Refusal:
    cells, parts = np.flatnonzero(mask), list(nodewise.groups(graph, mask))
    continuous = blocks.movable(graph, mask)[cells].all()
    if sum(len(part) for _, part in parts) < len(cells):
        return Refusal("its elements can only move together, by a step of their own")
    if kind == "gibbs":
        block = blocks.gaussian_block(graph, mask) if together and continuous else None
        if isinstance(block, GaussianBlock) and len(block.cells) == len(cells):
            return [block]
        exact = [nodewise.exact_step(graph, draw, part) for draw, part in parts]
        refusals = (step for step in exact if isinstance(step, Refusal))
        return next(refusals, None) or [step for step in exact if isinstance(step, Step)]
    if kind in ("nuts", "hmc"):
        if not continuous:
            return Refusal("it needs continuous unknowns")
        joint = Block(graph, cells)
        if not joint.differentiable:
            return Refusal("the density has no gradient")
        return [Draft(joint, (NUTS,) if kind == "nuts" else (NUTS, HMC), _WHY, last=True)]
    move = WALK if kind == "metropolis" else SLICE
    if together and continuous and len(cells) <= MOST_FITTED:
        return [Draft(Block(graph, cells), (move,), _WHY)]
    steps: list[Step | Draft] = []
    for draw, part in parts:
        if kind == "slice" and nodewise.is_constrained(draw):
            steps.append(Draft(Block(graph, part), (move,), _WHY))
        else:
            step = (
                Slice(graph, part)
                if kind == "slice"
                else nodewise.metropolis_step(graph, draw, part)
            )
            step.reason = _WHY
            steps.append(step)
    return steps
