"""Integrates out a layer of independent conjugate unknowns, in closed form."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np
import sympy
from sympy import Expr, S

from ppl.distributions import truncated
from ppl.graph import Factor, Graph, Pick, Table, leaves, reads, rewrite
from ppl.graph.rows import Array, at, full
from ppl.symbolic.conditionals import Conditional, Contribution, splitter, touching
from ppl.symbolic.families import X
from ppl.symbolic.linear import separate
from ppl.symbolic.statistics import Splitter


def marginal(graph: Graph, cells: Array, conditional: Conditional) -> list[Factor] | None:
    """What is left of the factors that read the cells: the terms free of them, and for each cell
    the log normaliser of its conditional. None if that cannot be written as one row a cell."""
    family, mask = conditional.family, graph.mask(cells)
    unit_of = np.full(graph.size, -1)
    unit_of[cells] = np.arange(len(cells))
    joined, factors = Table(len(cells)), []
    totals = dict.fromkeys(family.statistics, S.Zero)
    for each in conditional.contributions:
        if each.limits or isinstance(each.x, Pick) or len(touching(each.factor, mask)) > 1:
            return None
        units = full(unit_of[each.factor.table.columns[each.x]], len(each.factor))
        for statistic, coefficient in each.coefficients.items():
            if (total := _summed(each, coefficient, units, joined)) is None:
                return None
            totals[statistic] += total
        rest = splitter(graph, each.factor.table, each.x)(each.factor.density).get(S.One, S.Zero)
        factors.append(
            replace(each.factor, density=sympy.Add(*filter(reads, sympy.Add.make_args(rest))))
        )
    form, arguments = family.form, list(family.arguments(*totals.values()).values())
    if conditional.is_truncated(graph, cells):
        ends = graph.ranges.low[cells], graph.ranges.high[cells]
        cut = (ends[0] > float(form.lower)).any(), (ends[1] < float(form.upper)).any()
        form = truncated(form, *map(bool, cut))
        arguments += [
            joined.known("bound", end ** float(family.power)) for end in compress(ends, cut)
        ]
    bound = dict(zip(form.parameters.values(), arguments, strict=True))
    normaliser = -Splitter(X)(form.log_density.xreplace({form.x: X}))[S.One].xreplace(bound)
    factors.append(Factor(joined, normaliser, (), cells, conditional.contributions[0].factor.span))
    return [factor for factor in factors if any(map(reads, factor.expressions))]


def _summed(
    contribution: Contribution, coefficient: Expr, units: Array, joined: Table
) -> Expr | None:
    """Σ over each unit's rows, if the rows of a unit differ only in multipliers from the data."""
    table, total = contribution.factor.table, S.Zero
    first = np.zeros(joined.rows, int)
    first[units] = np.arange(len(units))
    for term in sympy.Add.make_args(coefficient):
        known, rest = separate(term)
        moved = {}
        for leaf in sorted(leaves(rest), key=str):
            column = at(table.columns[leaf], first)
            if (at(column, units) != table.columns[leaf]).any():
                return None
            facts = {"positive" if leaf.is_positive else "real": True}
            moved[leaf] = joined.add(
                type(leaf), leaf.label, column, table.options.get(leaf), **facts
            )
        sums = np.bincount(units, full(table.evaluate(known), table.rows), joined.rows)
        total += joined.known("total", sums) * rewrite(rest, moved.get)
    return total
