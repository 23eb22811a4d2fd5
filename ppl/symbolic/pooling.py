"""Rewrites factors into cheaper ones with the same sum, up to a constant.

Constant terms go. Rows that differ only in their multipliers merge. Sums of squares shrink to the
triangle of a QR decomposition, which unlike raw moments loses nothing to cancellation.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod

import numpy as np
import sympy
from sympy import Expr, S

from ppl.algebra import Softplus, Weighted
from ppl.graph import Column, Factor, Graph, Pick, Read, Table, leaves, nodes, reads
from ppl.graph.rows import Array, classes, distinct, full, offsets_of
from ppl.symbolic.conditionals import cell_reads
from ppl.symbolic.layers import layered
from ppl.symbolic.linear import coefficients, linear, separate

_WORTHWHILE = 0.75  # of the rows may be left
_LARGEST_LOOKUP = 20_000

Terms = dict[Expr, Array]  # what depends on unknowns, to its multiplier in each row


def pooled(graph: Graph) -> Graph:
    """The graph with its active factors rewritten. Those of cycles must stay with their owners."""
    factors = []
    for factor in graph.factors:
        free = (graph.active[factor.owners] | factor.evidence) & ~graph.cyclic[factor.owners]
        if not free.all():
            factors.append(factor.where(~free))
        if free.any():
            factors += _pool(_tabulated(graph, factor.where(free)))
    return replace(graph, factors=factors)


def _terms(factor: Factor) -> Terms:
    """The key 1 has the constant. A linear predictor stays whole, since other terms compute it."""
    terms: Terms = {}

    def add(core: Expr, multiplier: Array) -> None:
        terms[core] = terms.get(core, 0.0) + multiplier

    def collect(node: Expr, multiplier: Array) -> None:
        known, core = separate(node) if reads(node) else (node, S.One)
        with np.errstate(invalid="ignore"):
            multiplier = np.where(multiplier != 0, multiplier * factor.table.evaluate(known), 0.0)
        if isinstance(core, Weighted) and not reads(core.args[0]):
            collect(core.args[1], multiplier * factor.table.evaluate(core.args[0]))
        elif core.is_Add and (node is factor.density or not _is_polynomial(core)):
            for term in core.args:
                collect(term, multiplier)
        else:
            add(core, multiplier)

    collect(factor.density, np.asarray(1.0))
    for core in [core for core in terms if isinstance(core, Softplus)]:
        mirrored = Softplus(-core.args[0])
        if core in terms and mirrored in terms and _has_finite_data(factor.table, core):
            # softplus(-x) = softplus(x) - x
            multiplier = terms.pop(mirrored)
            add(core, multiplier)
            add(core.args[0], -multiplier)
    return {core: multiplier for core, multiplier in terms.items() if multiplier.any()}


def _groups(table: Table, expressions: Iterable[Expr]) -> tuple[Array, Array]:
    used = frozenset().union(*map(leaves, expressions))
    columns = sorted(
        ((leaf, c) for leaf, c in table.columns.items() if leaf in used),
        key=lambda pair: isinstance(pair[0], Column),
    )
    return distinct((column for _, column in columns), table.rows)


def _pool(factor: Factor) -> Iterator[Factor]:
    terms = _terms(factor)
    terms.pop(S.One, None)
    for core in list(terms) if len(factor) > 2 else ():
        if (smaller := _triangle(factor, core, full(terms[core], len(factor)))) is not None:
            del terms[core]
            yield from smaller
    if terms or factor.checks:
        yield _in_layers(_merged(factor, terms))


def _in_layers(factor: Factor) -> Factor:
    """By the read that takes most cells."""
    table = factor.table
    columns = [
        c
        for leaf, c in table.columns.items()
        if isinstance(leaf, Read) and c.ndim and leaf not in table.options
    ]
    return layered(factor, max(columns, key=np.ptp))[0] if columns else factor


def _merged(factor: Factor, terms: Terms) -> Factor:
    factor = replace(factor, density=sympy.Tuple(*terms))
    first, group = _groups(factor.table, factor.expressions)
    if len(first) > _WORTHWHILE * len(factor):
        first = group = np.arange(len(factor))
    totals = {core: np.bincount(group, full(each, len(factor))) for core, each in terms.items()}
    return _with_terms(factor.take(first), totals)


def simplified(factor: Factor) -> Factor:
    """The same density in each row, with like terms gathered."""
    return _with_terms(factor, _terms(factor))


def _with_terms(factor: Factor, terms: Terms) -> Factor:
    parts = []
    for core, multiplier in terms.items():
        inner = core.args[0] if isinstance(core, Softplus) else core
        finite = multiplier.all() or (
            _is_polynomial(inner) and _has_finite_data(factor.table, inner)
        )
        count = factor.table.add(Column, "count", multiplier, extended_real=True)
        parts.append(count * core if finite else Weighted(count, core))
    return replace(factor, density=sympy.Add(*parts))


def _has_finite_data(table: Table, core: Expr) -> bool:
    """An offset such as the log of an exposure of 0 is infinite."""
    columns = (leaf for leaf in leaves(core) if isinstance(leaf, Column))
    return all(np.isfinite(table.options.get(c, table.columns[c])).all() for c in columns)


def _is_polynomial(core: Expr) -> bool:
    return all(node.is_Atom or node.is_Add or node.is_Mul for node in nodes(core))


def _triangle(factor: Factor, core: Expr, multiplier: Array) -> list[Factor] | None:
    """For a term -c·weight·form², the rows of R in place of those of each group's design matrix."""
    for square in sympy.Mul.make_args(core):
        if not (square.is_Pow and square.exp == 2 and (multiplier <= 0).all()):
            continue
        forms = linear(square.base, reads(square))
        if forms is None or set(forms) != {S.One}:
            continue
        weight = sympy.Mul(*(other for other in sympy.Mul.make_args(core) if other is not square))
        unknowns = [key for key in forms[S.One] if key != 1]
        _, group = _groups(factor.table, [weight, *unknowns])
        sizes = np.bincount(group)
        if np.minimum(sizes, len(unknowns)).sum() + 1 <= _WORTHWHILE * len(factor):
            design = coefficients(factor.table, forms[S.One], [*unknowns, S.One])
            design *= np.sqrt(-multiplier)[:, None]
            return _reduced(factor, weight, unknowns, *_decompose(design, group, sizes))
    return None


def _decompose(design: Array, group: Array, sizes: Array) -> tuple[Array, Array]:
    """The rows of every group's R, each with a row of the group. Equal ranks stay together."""
    order, starts = np.argsort(group, kind="stable"), offsets_of(sizes)
    triangles, origins, ranks = [], [], []
    for groups in classes(sizes):
        members = order[starts[groups, None] + np.arange(sizes[groups[0]])]
        triangle = np.asarray(np.linalg.qr(design[members], mode="r"))
        triangles.append(triangle.reshape(-1, design.shape[1]))
        origins.append(np.repeat(members[:, 0], triangle.shape[1]))
        ranks.append(np.tile(np.arange(triangle.shape[1]), len(groups)))
    origin = np.concatenate(origins)
    place = np.lexsort((origin, np.concatenate(ranks)))
    return np.concatenate(triangles)[place], origin[place]


def _reduced(
    factor: Factor, weight: Expr, unknowns: list[Expr], rows: Array, origin: Array
) -> list[Factor]:
    bare = replace(factor, checks=(), density=sympy.Tuple(weight, *unknowns))
    residual, factors = ~rows[:, :-1].any(axis=1), []
    if not residual.all():
        part = bare.take(origin[~residual])
        *slopes, offset = (
            part.table.known(f"r{k}", column) for k, column in enumerate(rows[~residual].T)
        )
        form = sympy.Add(offset, *(slope * x for slope, x in zip(slopes, unknowns, strict=True)))
        factors.append(replace(part, density=-weight * form**2))
    if residual.any() and reads(weight):
        factors.append(_merged(bare.take(origin[residual]), {weight: -(rows[residual, -1] ** 2)}))
    return factors


def _tabulated(graph: Graph, factor: Factor) -> Factor:
    """A small factor of finite unknowns alone, which picks from data, becomes one lookup."""
    table, unknowns = factor.table, cell_reads(*factor.expressions)
    picks = any(isinstance(node, Pick) for node in nodes(factor.density))
    if not picks or not all(isinstance(read, Read) and read.is_integer for read in unknowns):
        return factor
    ends = [graph.ranges.of(table, read) for read in unknowns]
    lows, counts = (
        [low.min() for low, _ in ends],
        [high.max() - low.min() + 1 for low, high in ends],
    )
    if not unknowns or prod(counts) * table.rows > _LARGEST_LOOKUP:
        return factor
    shape = [int(count) for count in counts]
    row, *digits = np.indices((table.rows, *shape)).reshape(len(shape) + 1, -1)
    every = factor.take(row)
    every.table.columns |= {
        read: np.arange(len(row)) + k * len(row) for k, read in enumerate(unknowns)
    }
    state = np.concatenate([low + digit for low, digit in zip(lows, digits, strict=True)])
    values = every.log_densities(state).reshape(table.rows, -1)
    result = replace(factor, checks=()).take(np.arange(table.rows))
    result.table.columns |= {read: table.columns[read] for read in unknowns}
    lookup = result.table.add(Column, "table", np.arange(table.rows), values, extended_real=True)
    offset = sum((read - int(lows[k])) * prod(shape[k + 1 :]) for k, read in enumerate(unknowns))
    return replace(result, density=Pick(lookup, offset))
