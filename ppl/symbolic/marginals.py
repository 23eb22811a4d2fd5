"""Integrates out a layer of independent conjugate unknowns, in closed form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np
import sympy
from sympy import Expr, S

from ppl.algebra import Lgamma
from ppl.distributions import ScalarForm, truncated
from ppl.graph import Factor, Graph, Pick, Table, leaves, nodes, reads, rewrite, selected
from ppl.graph.rows import Array, at, full
from ppl.symbolic.conditionals import Conditional, Contribution, splitter, touching
from ppl.symbolic.families import Family, X
from ppl.symbolic.linear import separate
from ppl.symbolic.statistics import Splitter


def marginal(graph: Graph, cells: Array, conditional: Conditional) -> list[Factor] | None:
    """What is left of the factors that read the cells: the terms free of them, and for each cell
    the log normaliser of its conditional. None if that cannot be written as one row a cell."""
    family, mask = conditional.family, graph.mask(cells)
    unit_of = np.full(graph.size, -1)
    unit_of[cells] = np.arange(len(cells))
    joined, factors = Table(len(cells)), []
    prior, evidence = (dict.fromkeys(family.statistics, S.Zero) for _ in range(2))
    paired = _shaped_priors(graph, cells, conditional)
    for each in conditional.contributions:
        if each.limits or isinstance(each.x, Pick) or len(touching(each.factor, mask)) > 1:
            return None
        units = full(unit_of[each.factor.table.columns[each.x]], len(each.factor))
        for statistic, coefficient in each.coefficients.items():
            if (total := _summed(each, coefficient, units, joined)) is None:
                return None
            (prior if each in paired else evidence)[statistic] += total
        rest = splitter(graph, each.factor.table, each.x)(each.factor.density).get(S.One, S.Zero)
        terms = () if each in paired else filter(reads, sympy.Add.make_args(rest))
        factors.append(replace(each.factor, density=sympy.Add(*terms)))
    before, after = (
        list(family.arguments(*totals).values())
        for totals in (prior.values(), [prior[s] + evidence[s] for s in family.statistics])
    )
    log_mass = _truncation(graph, cells, family, joined)
    density = _log_normaliser(family.form, after) + log_mass(after)
    if paired and family.growth is not None:
        more, none = (family.arguments(*c).values() for c in (evidence.values(), [S.Zero] * 2))
        increases = (one - other for one, other in zip(more, none, strict=True))
        density = family.growth(*before, *increases) + log_mass(after) - log_mass(before)
    factors.append(Factor(joined, density, (), cells, conditional.contributions[0].factor.span))
    return [factor for factor in factors if any(map(reads, factor.expressions))]


def _shaped_priors(graph: Graph, cells: Array, conditional: Conditional) -> list[Contribution]:
    """The cells' own priors, if those are of the family and have unknown shapes.

    Their normaliser would cancel most of the conditional's, so the two are taken together.
    """
    family, draws = conditional.family, selected(graph.draws, graph.mask(cells))
    if not all(draw.form.normalised and draw.form.name == family.name for draw in draws):
        return []
    own = [
        each
        for each in conditional.contributions
        if not isinstance(each.x, Pick)
        and (each.factor.table.columns[each.x] == each.factor.owners).all()
    ]
    shapes = (
        node for node in nodes(*(each.factor.density for each in own)) if isinstance(node, Lgamma)
    )
    complete = sum(len(each.factor) for each in own) == len(cells)
    return own if complete and any(map(reads, shapes)) else []


def _log_normaliser(form: ScalarForm, arguments: list[Expr]) -> Expr:
    bound = dict(zip(form.parameters.values(), arguments, strict=True))
    return -Splitter(X)(form.log_density.xreplace({form.x: X}))[S.One].xreplace(bound)


def _truncation(
    graph: Graph, cells: Array, family: Family, table: Table
) -> Callable[[list[Expr]], Expr]:
    """The log of the family's mass within the cells' ranges, as a function of its arguments."""
    form, ends = family.form, (graph.ranges.low[cells], graph.ranges.high[cells])
    cut = bool((ends[0] > float(form.lower)).any()), bool((ends[1] < float(form.upper)).any())
    bounds = [table.known("bound", end ** float(family.power)) for end in compress(ends, cut)]
    within = truncated(form, *cut) if bounds else form
    log_mass = form.log_density - within.log_density
    return lambda given: log_mass.xreplace(
        dict(zip(within.parameters.values(), [*given, *bounds], strict=True))
    )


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
