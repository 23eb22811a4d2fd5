"""A tree and data to a checked graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from sympy import Expr

from ppl.data import Dataset
from ppl.distributions import ArrayForm
from ppl.errors import DataError, Error, ModelError
from ppl.graph import calls, guards, labels, settling, statements
from ppl.graph.array_draws import add_arrays
from ppl.graph.arrows import Arrows
from ppl.graph.builder import Builder
from ppl.graph.censoring import Censoring
from ppl.graph.choices import without_idle_picks
from ppl.graph.definitions import Definition, Factor, Formula, ScalarDraw, selected
from ppl.graph.draws import Nodes, add_scalars, factor_of
from ppl.graph.graph import Graph, cells_read
from ppl.graph.ranges import Ranges, specialise, zero_wins
from ppl.graph.rows import Array, full
from ppl.graph.scope import Scope
from ppl.graph.table import Column, Link, Table, reads
from ppl.syntax import tree

Kind = TypeVar("Kind", bound=Definition)


def build(reading: tree.Reading, data: Dataset) -> Graph:
    """Observed values are folded into their readers, unless that would hide a cycle."""
    labels.check_labels(reading, data)
    try:
        builder = Builder(reading, data)
        suspects = frozenset(builder.circular & set(data.arrays))
        return _with_observed_cycle(reading, data, suspects) or _assemble(builder)
    except RecursionError:
        cause = "the definitions are nested too deeply"
        raise ModelError(cause, reading.statements[0].span, "use a loop over an array") from None


def _with_observed_cycle(
    reading: tree.Reading, data: Dataset, suspects: frozenset[str]
) -> Graph | None:
    """The graph in which some observations are read like unknowns, if any lies on a cycle."""
    if not suspects:
        return None
    # What lies downstream of the suspects closes no cycle of theirs, and is often the larger part.
    needed = statements.upstream(reading, suspects)
    try:
        graph = _assemble(Builder(needed, data, suspects))
        on_cycle = graph.cyclic & graph.known
        if not on_cycle.any():
            return None
        if innocent := suspects & _reading_themselves(graph, on_cycle):
            return _with_observed_cycle(reading, data, suspects - innocent)
        return graph if needed is reading else _assemble(Builder(reading, data, suspects))
    except Error:
        return None  # Some loop needs the observed values, or the plain graph says what is wrong.


def _reading_themselves(graph: Graph, cells: Array) -> set[str]:
    """The variables with a node among its own parameters, as in `Multinomial(sum(y), p)`.

    That is no full conditional, so the value there is plain data.
    """
    found = set()
    for draw in graph.draws:
        units = np.flatnonzero(cells[draw.outputs].any(axis=1))
        for unit in np.unique(np.concatenate([units[:1], units[-1:]])):
            node = draw.take(np.array([unit]))
            if graph.formulas.upstream(cells_read(node.links()))[node.outputs].any():
                found |= set(graph.names_of(node.outputs[0]))
    return found


def _assemble(builder: Builder) -> Graph:
    nodes = _lower(builder)
    cells, layout = builder.cells, builder.layout
    variables = {name: v for name in layout.statements if (v := layout.variable(name))}
    labels.attach_labels(builder.reading, builder.data, variables)
    values, known = cells.values[: cells.size].copy(), cells.known[: cells.size].copy()
    computed = selected(builder.definitions, ~known)
    drawn, lead = np.zeros(cells.size, bool), np.arange(cells.size)
    for outputs in [*(draw.outputs for draw in nodes.draws), *nodes.undrawn]:
        drawn[outputs], lead[outputs] = True, outputs[:, :1]
    defined = known | drawn
    for definition in computed:
        defined[definition.outputs], lead[definition.outputs] = True, definition.outputs[:, :1]
    values[~defined] = np.nan

    pending = list(_guards(builder, nodes, computed))
    computed = [_mapped(each, lambda _, e: guards.unguarded(e)) for each in computed]
    ranges = _ranges(nodes, computed, values, known)
    # The signs that observations happen to have must not simplify their cycle away.
    veiled = cells.veiled[: cells.size]
    possible = _ranges(nodes, computed, values, known & ~veiled) if veiled.any() else ranges

    def finish(table: Table, expression: Expr) -> Expr:
        plain = without_idle_picks(table, guards.unguarded(expression))
        return zero_wins(table, possible.sharpen(table, plain))

    computed = [_mapped(each, finish) for each in computed]
    nodes.draws = [_mapped(each, finish) for each in nodes.draws]
    nodes.factors = [factor.mapped(partial(finish, factor.table)) for factor in nodes.factors]
    nodes = _censored(nodes, computed, Censoring.find(nodes, values, known, ranges))
    parents, rank, cyclic, active = _structure(nodes, computed, known)
    graph = Graph(
        builder.data, variables, values, known, drawn, lead, ranges, nodes.draws, computed, [], [],
        parents, rank, cyclic, active[lead],
    )  # fmt: skip
    _refuse_circular_formulas(graph)
    graph.guards = [left for guard in pending if (left := guards.unproven(guard, ranges))]
    scalars = (factor_of(draw) for draw in nodes.draws if isinstance(draw, ScalarDraw))
    graph.factors = [part for f in (*nodes.factors, *scalars) for part in _checked(graph, f)]
    return graph


def _lower(builder: Builder) -> Nodes:
    nodes = Nodes()
    variables = filter(None, map(builder.layout.variable, builder.order))
    sites = [site for variable in variables for site in variable.sites]
    for site in sites:
        builder.define(site)
    settling.settle_all(builder.cells, builder.definitions)
    for site in sorted(sites, key=lambda site: site.statement.span.start):
        if isinstance(statement := site.statement, tree.Draw):
            applied = calls.resolve(statement.distribution)
            instances = Scope(builder, site.counters, Table(site.instances))
            with builder.working_on(statement.span):
                if isinstance(applied.form, ArrayForm):
                    add_arrays(nodes, instances, site, applied.form, applied.arguments)
                else:
                    add_scalars(nodes, instances, site, statement.distribution)
    settling.settle_all(builder.cells, builder.definitions)
    return nodes


def _censored(nodes: Nodes, computed: list[Definition], censoring: Censoring) -> Nodes:
    """Split every censored value, and then only those that this leaves to be drawn forward."""
    if not censoring.candidates.any():
        return nodes
    hopeful = censoring.split(nodes, censoring.candidates)
    *_, active = _structure(hopeful, computed, censoring.known)
    return censoring.split(nodes, censoring.candidates & ~active)


def _expressions(definition: Definition) -> tuple[Expr, ...]:
    if isinstance(definition, ScalarDraw):
        return definition.arguments
    return (definition.value,) if isinstance(definition, Formula) else ()


def _guards(builder: Builder, nodes: Nodes, computed: list[Definition]) -> Iterator[guards.Guard]:
    for each in [*nodes.draws, *computed]:
        if isinstance(each, ScalarDraw | Formula):
            yield from guards.guards_in(each.table, _expressions(each), builder.index_uses)
    for factor in nodes.factors:
        yield from guards.guards_in(factor.table, [factor.density], builder.index_uses)


def _mapped(definition: Kind, change: Callable[[Table, Expr], Expr]) -> Kind:
    if isinstance(definition, Formula):
        return replace(definition, value=change(definition.table, definition.value))
    if isinstance(definition, ScalarDraw):
        x, *arguments = (change(definition.table, e) for e in (definition.x, *definition.arguments))
        return replace(definition, x=x, arguments=tuple(arguments))
    return definition


def _ranges(nodes: Nodes, computed: list[Definition], values: Array, known: Array) -> Ranges:
    low, high = np.where(known, values, -np.inf), np.where(known, values, np.inf)
    blank = np.zeros(len(values), bool)
    ranges = Ranges(low, high, known & (values == np.round(values)), blank.copy(), blank.copy())
    is_computed = blank
    for definition in computed:
        is_computed[definition.outputs] = True
    for draw in nodes.draws:
        cells = draw.outputs[~known[draw.outputs]]
        ranges.whole[cells] = draw.form.discrete
        ranges.open[cells] = not (draw.form.discrete or getattr(draw.form, "mixed", False))
        if isinstance(draw, ScalarDraw):
            ends = draw.bind(draw.form.lower), draw.bind(draw.form.upper)
            ranges.attained[cells] = not any(map(reads, ends))
        else:
            weights = draw.arguments[0]
            positive = np.where(known[weights], values[weights] > 0, ~is_computed[weights])
            ranges.attained[cells] = draw.form.name == "Categorical" and positive.all()
    supports = [
        replace(each, lower=guards.unguarded(each.lower), upper=guards.unguarded(each.upper))
        for each in nodes.supports
    ]
    ranges.narrow(supports, computed, known)
    return ranges


def _structure(
    nodes: Nodes, computed: list[Definition], known: Array
) -> tuple[Arrows, Array, Array, Array]:
    """The arrows to parents, the cells' ranks, who is in a cycle, and who is active.

    The bounds of a constraint are evidence about them, and are not parents.
    """
    readers: list[tuple[Array, Iterable[Link]]] = [(d.outputs, d.links()) for d in computed]
    evidence = [np.zeros(0, int), *(outputs[:, 0] for outputs in nodes.undrawn)]
    undrawn = np.zeros(len(known), bool)
    undrawn[np.concatenate(evidence)] = True
    for factor in nodes.factors:
        if factor.evidence:
            evidence.append(cells_read(factor.links))
        elif undrawn[factor.owners[0]]:
            readers.append((factor.owners[:, None], factor.links))
    for draw in nodes.draws:
        links = draw.links()
        if isinstance(draw, ScalarDraw) and not draw.form.normalised:
            pairs = zip(draw.form.parameters, draw.arguments, strict=True)
            links = draw.table.links(*(a for p, a in pairs if not p.startswith("constrained")))
            evidence.append(cells_read(draw.links()))
        readers.append((draw.outputs, links))
        forward = draw.form.normalised and draw.form.draw is not None
        evidence.append(draw.outputs[known[draw.outputs].any(axis=1) | (not forward), 0])
    parents = Arrows(len(known), readers)
    rank, cyclic = parents.components()
    active = parents.upstream(np.concatenate([*evidence, np.flatnonzero(cyclic)]))
    return parents, rank, cyclic, active


def _refuse_circular_formulas(graph: Graph) -> None:
    if not graph.cyclic.any():
        return
    circular = graph.formulas.components()[1]
    for variable in graph.variables.values():
        for flat in np.flatnonzero(circular[variable.cells])[:1]:
            raise ModelError(
                f"{variable.element_name(flat)} is defined in terms of itself",
                variable.sites[variable.site[flat]].statement.span,
                "'=' states what a value is and never changes it: use a new name, or an index",
            )


def _checked(graph: Graph, factor: Factor) -> Iterator[Factor]:
    """The factor without the checks that always hold. One that never does is an error."""
    needed = []
    for check in factor.checks:
        always, never = graph.ranges.verdict(factor.table, check.holds)
        if never.any():
            state = np.clip(np.nan_to_num(graph.values), graph.ranges.low, graph.ranges.high)
            kind = ModelError if check.subject else DataError
            raise graph.failure(factor, int(np.argmax(never)), check, state, kind)
        if not always.all():
            needed.append(check)
    if not needed and factor.density == 0:
        return
    for part in specialise(replace(factor, checks=tuple(needed))):
        if graph.known[cells_read(map(part.table.link, reads(part.density)))].all():
            density = full(part.table.evaluate(part.density, graph.values), len(part))
            if not part.checks and not density.any():
                continue
            for row in np.flatnonzero(~(density > -np.inf))[:1]:
                told = not isinstance(part.density, Column)
                inputs = told and graph.inputs_of(part, row, part.density, graph.values)
                cause = f"{graph.node_name(part.owners[row])} has zero probability"
                raise DataError(cause, part.span, f"here {inputs}" if inputs else None)
        yield part
