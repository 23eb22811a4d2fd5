"""Derives the full conditional of whole simplexes and covariance matrices.

The log density must be linear in the sufficient statistics, with coefficients that none of the
nodes changes. The nodes are then independent given the rest.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from sympy import Add, Expr, S

from ppl.algebra import And, IfElse, Less, Log
from ppl.distributions import COVARIANCE, SIMPLEX
from ppl.graph import ArrayDraw, Factor, Graph, Read, Table, rewrite
from ppl.graph.rows import Array
from ppl.symbolic.conditionals import (
    Contribution,
    Refusal,
    cell_reads,
    entries,
    splitter,
    text_of,
    touching,
)
from ppl.symbolic.families import X
from ppl.symbolic.images import Images, matrix_images, own_images

_LEAST_LOG_DETERMINANT = -1e299  # A check against less than this asks only for definiteness.


@dataclass(frozen=True)
class ArrayConditional:
    """A contribution's one coefficient belongs to the cells that its `x` reads, among `images`."""

    family: str
    images: Images
    contributions: tuple[Contribution, ...]


def derive_array(graph: Graph, draw: ArrayDraw, cells: Array) -> ArrayConditional | Refusal:
    """The family of the nodes that these cells make up, or the term that stands in the way."""
    space, nodes = draw.form.space, cells.reshape(-1, draw.outputs.shape[1])
    assert space is not None
    if space not in (SIMPLEX, COVARIANCE):
        return Refusal(f"no conjugate family is known for a {space.name}")
    moved = graph.moved_by(cells)
    images = own_images(nodes) if space is SIMPLEX else matrix_images(graph, nodes, draw.side)
    contributions = []
    for factor in graph.factors_reading(moved):
        if space is SIMPLEX:
            factor = factor.mapped(partial(_without_totals, graph, factor.table, nodes))
        for found in _contributions(graph, factor, images, moved, space is SIMPLEX):
            if isinstance(found, Refusal):
                return found
            contributions.append(found)
    if space is SIMPLEX:
        return ArrayConditional("Dirichlet", images, tuple(contributions))
    read = [entries(each.factor.table, each.x).ravel() for each in contributions]
    images = images.among(graph.mask(np.concatenate([np.zeros(0, int), *read])))
    if len(set(images.powers)) != 1:
        return Refusal("its log density has terms in both the matrix and its inverse")
    family = "Wishart" if images.powers[0] > 0 else "InverseWishart"
    return ArrayConditional(family, images, tuple(contributions))


def _without_totals(graph: Graph, table: Table, nodes: Array, expression: Expr) -> Expr:
    """The sum of a whole simplex is 1, in whichever branch of `ifelse` it lies."""

    def rule(node: Expr) -> Expr | None:
        if not node.is_Add:
            return None
        if all(isinstance(term, IfElse) for term in node.args):
            tests, *branches = zip(*(term.args for term in node.args), strict=True)
            if len(set(tests)) == 1:
                return IfElse(tests[0], *(rewrite(Add(*terms), rule) for terms in branches))
        if len(node.args) == nodes.shape[1] and all(isinstance(term, Read) for term in node.args):
            cells = np.stack(np.broadcast_arrays(*(table.columns[term] for term in node.args)))
            leads = graph.lead[cells]
            distinct = np.diff(np.sort(cells, axis=0), axis=0).all()
            if distinct and (leads == leads[0]).all() and np.isin(leads, nodes[:, 0]).all():
                return S.One
        return None

    return rewrite(expression, rule)


def _contributions(
    graph: Graph, factor: Factor, images: Images, moved: Array, logarithmic: bool
) -> Iterator[Contribution | Refusal]:
    def changes(expression: Expr, mask: Array = moved) -> bool:
        return any(mask[entries(factor.table, read)].any() for read in cell_reads(expression))

    if indirect := touching(factor, moved & ~graph.mask(images.cells)):
        yield Refusal(f"it acts through {text_of(indirect[0])}")
    statistics = {read: Log(read) if logarithmic else read for read in touching(factor, moved)}
    for x, own in statistics.items():
        terms = splitter(graph, factor.table, x)(factor.density)
        for statistic, coefficient in terms.items():
            if statistic != 1 and (statistic not in statistics.values() or changes(coefficient)):
                term = statistic * (coefficient if changes(coefficient) else S.One)
                yield Refusal(f"its log density has the term {text_of(term)}")
        if own in terms:
            yield Contribution(factor, x, {X: terms[own]}, ())
    for check in factor.checks:
        for condition in check.holds.args if isinstance(check.holds, And) else [check.holds]:
            if changes(condition) and not _is_implied(graph, factor, condition, images):
                yield Refusal(f"its support is cut by {text_of(condition)}")


def _is_implied(graph: Graph, factor: Factor, condition: Expr, images: Images) -> bool:
    """Whether a condition that holds now does so for every value of the nodes."""
    if isinstance(condition, Less) and condition.args[0].is_Number:
        least, (_, read) = condition.args[0], condition.args[1].as_coeff_Mul()
        if least < _LEAST_LOG_DETERMINANT and read in cell_reads(read):
            return not np.isin(entries(factor.table, read), images.matrices).any()
    return bool(graph.ranges.of(factor.table, condition)[0].all())
