"""Integrates out a layer of independent conjugate unknowns, in closed form."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np
import sympy
from sympy import Expr, S

from ppl.algebra import Lgamma, is_positive
from ppl.distributions import truncated
from ppl.graph import Factor, Graph, Pick, Table, leaves, nodes, reads, rewrite, selected
from ppl.graph.rows import Array, at, full
from ppl.symbolic.conditionals import Conditional, Contribution, splitter, touching
from ppl.symbolic.families import Family, X
from ppl.symbolic.linear import separate
from ppl.symbolic.statistics import Splitter, Terms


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
    density = _Normaliser(graph, cells, family, joined).of(evidence, prior if paired else None)
    if density is None:
        return None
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


class _Normaliser:
    """The log integral of a family's kernel over the cells' ranges."""

    def __init__(self, graph: Graph, cells: Array, family: Family, table: Table):
        self._graph, self._family, self._table = graph, family, table
        form, ends = family.form, (graph.ranges.low[cells], graph.ranges.high[cells])
        cut = bool((ends[0] > float(form.lower)).any()), bool((ends[1] < float(form.upper)).any())
        self._bounds = [table.known("bound", e ** float(family.power)) for e in compress(ends, cut)]
        self._within = truncated(form, *cut) if self._bounds else form

    def of(self, evidence: Terms, prior: Terms | None) -> Expr | None:
        """For these coefficients, or else its rise when they are added to a prior's.

        A truncated kernel can be integrable where the family is not. It then has no formula.
        """
        family, form = self._family, self._family.form
        after = self._arguments({s: c + (prior or {}).get(s, 0) for s, c in evidence.items()})
        if self._bounds and not all(self._is_positive(each, prior is not None) for each in after):
            return None
        if prior is None or family.growth is None:
            constant = Splitter(X)(form.log_density.xreplace({form.x: X}))[S.One]
            return self._log_mass(after) - self._bound(constant, after)
        before, origin = self._arguments(prior), self._arguments(dict.fromkeys(prior, S.Zero))
        increases = (a - b for a, b in zip(self._arguments(evidence), origin, strict=True))
        return family.growth(*before, *increases) + self._log_mass(after) - self._log_mass(before)

    def _arguments(self, coefficients: Terms) -> list[Expr]:
        return list(self._family.arguments(*coefficients.values()).values())

    def _is_positive(self, argument: Expr, has_positive_term: bool) -> bool:
        least = self._graph.ranges.of(self._table, argument)[0].min()
        return is_positive(argument) or bool(least >= 0 if has_positive_term else least > 0)

    def _log_mass(self, arguments: list[Expr]) -> Expr:
        return self._bound(self._family.form.log_density - self._within.log_density, arguments)

    def _bound(self, expression: Expr, arguments: list[Expr]) -> Expr:
        parameters = self._within.parameters.values()
        return expression.xreplace(dict(zip(parameters, [*arguments, *self._bounds], strict=True)))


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
