"""Cycles of `~` statements are full conditionals: this finds the joint that they belong to."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy

from ppl.graph import Graph
from ppl.symbolic.joints import compatibility, gaussian
from ppl.symbolic.joints.extension import Extension
from ppl.symbolic.joints.members import Cycles, owned_by


def recover_joint(graph: Graph) -> Graph:
    """The graph with each cycle's joint log density, up to a constant, among its factors.

    The factors that the cycles' nodes declared move to `conditionals`.
    """
    if not graph.cyclic.any():
        return graph
    cycles, extension = Cycles(graph), Extension(graph)
    cycles.refuse_self_reference()
    with np.errstate(all="ignore"):
        field = gaussian.Field.of(cycles)
        others = cycles.members & ~field.members
        cycles.refuse_unknown_parents(others)
        joint = field.joint(extension) if field.members.any() else []
        if others.any():
            terms, extension = compatibility.checked_joint(cycles, others, extension)
            joint += terms
    declared = owned_by(graph.factors, graph.cyclic)
    checks = [replace(factor, density=sympy.S.Zero) for factor in declared if factor.checks]
    factors = [*owned_by(graph.factors, ~graph.cyclic), *joint, *checks]
    return replace(extension.finished(), factors=factors, conditionals=declared)
