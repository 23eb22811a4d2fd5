"""Derives the full conditional of continuous scalar unknowns from the factors that read them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from sympy import Expr, S

from ppl.algebra import And, Less, LessEqual, pretty
from ppl.graph import (
    Factor,
    Graph,
    Leaf,
    Pick,
    Read,
    Table,
    leaves,
    nodes,
    reads,
    rewrite,
    rows_reading,
)
from ppl.graph.rows import Array, classes, distinct, full
from ppl.symbolic.families import Family, X, recognise
from ppl.symbolic.statistics import Splitter


@dataclass(frozen=True)
class Refusal:
    """Why a derivation or a step does not apply."""

    reason: str


@dataclass(frozen=True, eq=False)
class Contribution:
    """What the rows of a factor say about the cells that `x` reads in them.

    Each row adds `coefficients[statistic]` to the log density, and requires `a + b·x ≥ 0` for each
    (a, b) in `limits`.
    """

    factor: Factor
    x: Expr
    coefficients: dict[Expr, Expr]
    limits: tuple[tuple[Expr, Expr], ...]

    @property
    def varying(self) -> dict[Expr, Expr]:
        """The coefficients that have to be summed afresh in each sweep."""
        chosen = isinstance(self.x, Pick)
        return {s: c for s, c in self.coefficients.items() if chosen or reads(c)}


def settled_sums(
    contributions: Iterable[Contribution], statistic: Expr, slot_of: Array, slots: int
) -> Array:
    """The part of a statistic's coefficient that the data settle, summed in each cell's slot."""
    total = np.zeros(slots)
    for each in contributions:
        if statistic in each.coefficients and statistic not in each.varying:
            table = each.factor.table
            owners, terms = (
                slot_of[table.columns[each.x]],
                table.evaluate(each.coefficients[statistic]),
            )
            total += np.bincount(full(owners, table.rows), full(terms, table.rows), slots)
    return total


@dataclass(frozen=True)
class Conditional:
    family: Family
    contributions: tuple[Contribution, ...]


def text_of(expression: Expr) -> str:
    """An expression in the user's own names."""

    def name(node: Expr) -> str | None:
        source = node.args[0] if isinstance(node, Pick) else node
        return source.label if isinstance(source, Leaf) else None

    return pretty(expression, name)


def cell_reads(*expressions: Expr) -> list[Expr]:
    """The reads in some expressions, with a pick standing for the leaf that it picks from."""
    every = nodes(*expressions)
    picks = [node for node in every if isinstance(node, Pick) and isinstance(node.args[0], Read)]
    picked = {pick.args[0] for pick in picks}
    return [*(node for node in every if isinstance(node, Read) and node not in picked), *picks]


def source_of(read: Expr) -> Read:
    return read.args[0] if isinstance(read, Pick) else read


def entries(table: Table, read: Expr) -> Array:
    """The cells that a read can mean: a matrix with a row for each row, or for each group."""
    source = source_of(read)
    return (
        table.options[source] if source in table.options else table.columns[source].reshape(-1, 1)
    )


def touching(factor: Factor, mask: Array) -> list[Expr]:
    """The reads of a factor that can mean a cell of the mask."""
    return [r for r in cell_reads(*factor.expressions) if mask[entries(factor.table, r)].any()]


def substitute(factor: Factor, replacements: dict[Expr, Expr]) -> Factor:
    return factor.mapped(lambda expression: rewrite(expression, replacements.get))


def unaliased(factor: Factor, mask: Array) -> Iterator[Factor]:
    """Divide the rows, so that two leaves never read the same cell of a mask in one row."""
    plain = [read for read in touching(factor, mask) if isinstance(read, Read)]
    if len(plain) < 2:
        yield factor
        return
    cells = np.stack(np.broadcast_arrays(*(factor.table.columns[read] for read in plain)), axis=-1)
    cells = np.where(mask[cells], cells, -1 - np.arange(len(plain))).reshape(-1, len(plain))
    if (np.diff(np.sort(cells, axis=1), axis=1) != 0).all():
        yield factor
        return
    first_equal = np.stack([np.argmax(cells == cells[:, [k]], axis=1) for k in range(len(plain))])
    _, pattern = distinct(first_equal, len(cells))
    for rows in classes(full(pattern, len(factor))):
        same = first_equal[:, rows[0] % len(cells)]
        yield substitute(
            factor.take(rows), {read: plain[k] for read, k in zip(plain, same, strict=True)}
        )


class Declared(Factor):
    """The full conditionals that the nodes of a cycle were given."""


def factors_for(graph: Graph, cells: Array, moved: Array) -> Iterator[Factor]:
    """The factors of these cells' full conditionals. See `counts` for which rows serve whom."""
    cycles = np.unique(graph.rank[cells]) if graph.cyclic[cells].any() else ()
    for factor in graph.factors_reading(moved):
        needed = ~np.isin(graph.rank[factor.owners], cycles if len(cycles) == 1 else ())
        if needed.any():
            yield factor.where(needed)
    own = graph.mask(graph.lead[cells])
    for f in graph.conditionals:
        if own[f.owners].any():
            yield Declared(f.table, f.density, f.checks, f.owners, f.span).where(own[f.owners])


def counts(graph: Graph, factor: Factor, rows: Array, cells: Array) -> Array:
    """Whether rows are terms of the conditionals of cells that they read.

    A node in a cycle has its own declared conditional in place of its cycle's joint.
    """
    owners = factor.owners[rows]
    if isinstance(factor, Declared):
        return graph.lead[cells] == owners
    return ~graph.cyclic[cells] | (graph.rank[cells] != graph.rank[owners])


def derive(graph: Graph, cells: Array) -> Conditional | Refusal:
    """The family of each of these cells given all others, or the term that stands in the way."""
    found = contributions_to(graph, cells, partial(_contribution, graph))
    return found if isinstance(found, Refusal) else _identify(graph, cells, found)


def contributions_to(
    graph: Graph, cells: Array, analyse: Callable[[Factor, Expr], Contribution | Refusal]
) -> list[Contribution] | Refusal:
    """What `analyse` makes of each read of the cells, in the rows that count for them."""
    mask, moved = graph.mask(cells), graph.moved_by(cells)
    contributions = []
    for whole in factors_for(graph, cells, moved):
        if indirect := touching(whole, moved & ~mask):
            return Refusal(f"it acts through {text_of(indirect[0])}")
        for factor in unaliased(whole, mask):
            found = touching(factor, mask)
            picks = any(isinstance(x, Pick) for x in found)
            if picks and (graph.cyclic[cells].any() or _overlap(factor.table, found)):
                return Refusal("an unknown index may choose an element that is also used directly")
            for x in found:
                if (rows := _own_rows(graph, factor, x, mask)) is None:
                    continue
                contribution = analyse(rows, x)
                if isinstance(contribution, Refusal):
                    return contribution
                contributions.append(contribution)
    return contributions


def _overlap(table: Table, found: list[Expr]) -> bool:
    options = np.concatenate([np.unique(entries(table, read)) for read in found])
    return len(np.unique(options)) < len(options)


def _own_rows(graph: Graph, factor: Factor, x: Expr, mask: Array) -> Factor | None:
    if isinstance(x, Pick):
        return factor
    cells = full(factor.table.columns[x], len(factor))
    rows = mask[cells] & counts(graph, factor, np.arange(len(factor)), cells)
    return factor.where(rows) if rows.any() else None


def splitter(graph: Graph, table: Table, x: Expr) -> Splitter:
    def two_values(leaf: Leaf) -> int | None:
        if not leaf.is_integer or leaf in table.options:
            return None
        low, high = graph.ranges.of(table, leaf)
        return int(low.min()) if high.max() - low.min() <= 1 else None

    return Splitter(x, two_values)


def _contribution(graph: Graph, factor: Factor, x: Expr) -> Contribution | Refusal:
    split = splitter(graph, factor.table, x)
    terms = split(factor.density)
    for statistic in terms:
        if statistic != 1 and leaves(rewrite(statistic, {x: S.One}.get)):
            return Refusal(f"its log density has the term {text_of(statistic)}")
    coefficients = {rewrite(s, {x: X}.get): c for s, c in terms.items() if s != 1}
    limits = []
    for check in factor.checks:
        for condition in check.holds.args if isinstance(check.holds, And) else [check.holds]:
            if source_of(x) not in reads(condition):
                continue
            ordered = isinstance(condition, Less | LessEqual)
            margin = split(condition.args[1] - condition.args[0]) if ordered else {condition: S.One}
            if not set(margin) <= {S.One, x}:
                return Refusal(f"its support is cut by {text_of(condition)}")
            limits.append((margin.get(S.One, S.Zero), margin.get(x, S.Zero)))
    return Contribution(factor, x, coefficients, tuple(limits))


def _identify(
    graph: Graph, cells: Array, contributions: list[Contribution]
) -> Conditional | Refusal:
    statistics = dict.fromkeys(s for each in contributions for s in each.coefficients)
    low, high = graph.ranges.low[cells], graph.ranges.high[cells]
    family = recognise(statistics, low.min(), high.max())
    if family is None:
        name = Leaf(f"{graph.names_of(cells)[0]}#")
        listed = ", ".join(text_of(s.xreplace({X: name})) for s in statistics)
        return Refusal(
            f"no family has the statistics {listed}" if listed else "its density is flat"
        )
    conditional = Conditional(family, tuple(contributions))
    cut = any(each.limits for each in contributions)
    if family.name == "Beta":
        proper = not (cut or low.max() > 0 or high.min() < 1) or all(
            _is_above_minus_one(graph, conditional, statistic) for statistic in family.statistics
        )
    else:
        bounded = cut or (low.max() > 0 if family.name == "InverseGamma" else high.min() < np.inf)
        proper = not bounded or _extreme(graph, conditional, family.statistics[1], 1) <= 0
    return (
        conditional if proper else Refusal(f"it is {family.name} only for some values of the rest")
    )


def _is_above_minus_one(graph: Graph, conditional: Conditional, statistic: Expr) -> bool:
    """A coefficient `a - 1` never reaches its bound, where `a` is an unknown shape."""
    least = _extreme(graph, conditional, statistic, 0)
    coefficients = (each.coefficients.get(statistic, S.Zero) for each in conditional.contributions)
    return least > -1 or (least == -1 and any(map(reads, coefficients)))


def _extreme(graph: Graph, conditional: Conditional, statistic: Expr, end: int) -> float:
    """The least (end 0) or greatest (end 1) coefficient that any row can give a statistic."""
    ends = [
        graph.ranges.of(each.factor.table, each.coefficients[statistic])[end].ravel()
        for each in conditional.contributions
        if statistic in each.coefficients
    ]
    return float((np.min, np.max)[end](np.concatenate([[0.0], *ends])))


def by_membership(factor: Factor, mask: Array) -> Iterator[tuple[Factor, list[Expr]]]:
    """The rows that read the mask, in parts in which the same leaves do, and those leaves."""
    for part in unaliased(factor, mask):
        found = touching(part, mask)
        inside = [_rows_inside(part.table, read, mask) for read in found]
        for rows in classes(distinct(inside, len(part))[1]):
            if members := [
                read for read, rows_in in zip(found, inside, strict=True) if rows_in[rows[0]]
            ]:
                yield (part if len(rows) == len(part) else part.take(rows)), members


def _rows_inside(table: Table, read: Expr, mask: Array) -> Array:
    return rows_reading([table.link(source_of(read))], table.rows, mask)


def without(factors: Iterable[Factor], mask: Array) -> Iterator[Factor]:
    """The rows in which no leaf reads the mask."""
    for factor in factors:
        rows = np.ones(len(factor), bool)
        for read in touching(factor, mask):
            rows &= ~_rows_inside(factor.table, read, mask)
        if rows.any():
            yield factor.where(rows)
