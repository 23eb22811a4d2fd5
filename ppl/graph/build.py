"""A tree and data to a checked graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
from sympy import Expr

from ppl.data import Dataset
from ppl.errors import DataError, Error, ModelError
from ppl.graph import guards, names
from ppl.graph.arrows import Arrows
from ppl.graph.builder import Builder
from ppl.graph.definitions import Check, Definition, Draw, Factor, Formula, ScalarDraw
from ppl.graph.draws import Nodes, support_checks
from ppl.graph.graph import Graph, cells_read
from ppl.graph.ranges import Ranges, specialise
from ppl.graph.rows import Array, full
from ppl.graph.table import Column, Link, Table, reads
from ppl.syntax import tree

Kind = TypeVar("Kind", bound=Definition)


def build(reading: tree.Reading, data: Dataset) -> Graph:
    """Observed values are folded into their readers, unless that would hide a cycle."""
    try:
        builder = Builder(reading, data)
        if suspects := frozenset(builder.circular & set(data.arrays)):
            try:
                graph = _assemble(Builder(reading, data, suspects))
            except Error:
                pass  # Some loop needs the observed values, or the next attempt says what is wrong.
            else:
                if (graph.cyclic & graph.known).any():
                    return graph
        return _assemble(builder)
    except RecursionError:
        cause = "the definitions are nested too deeply"
        raise ModelError(cause, reading.statements[0].span, "use a loop over an array") from None


def _assemble(builder: Builder) -> Graph:
    nodes = _lower(builder)
    cells, layout = builder.cells, builder.layout
    variables = {name: v for name in layout.statements if (v := layout.variable(name))}
    names.attach_labels(builder.reading, builder.data, variables)
    size = cells.size
    values, known = cells.values[:size].copy(), cells.known[:size].copy()
    unsettled = ((each, ~known[each.outputs[:, 0]]) for each in builder.definitions)
    computed = [d if m.all() else d.take(np.flatnonzero(m)) for d, m in unsettled if m.any()]
    drawn, lead = np.zeros(size, bool), np.arange(size)
    for outputs in [*(d.outputs for d in nodes.draws), *(o for o, _ in nodes.observed_arrays)]:
        drawn[outputs], lead[outputs] = True, outputs[:, :1]
    defined = known | drawn
    for definition in computed:
        defined[definition.outputs], lead[definition.outputs] = True, definition.outputs[:, :1]
    values[~defined] = np.nan

    pending = list(_guards(builder, nodes, computed))
    computed = [_mapped(each, lambda _, e: guards.unguarded(e)) for each in computed]
    ranges = _ranges(nodes, computed, values, known)

    def finish(table: Table, expression: Expr) -> Expr:
        return ranges.sharpen(table, guards.unguarded(expression))

    computed = [_mapped(each, finish) for each in computed]
    draws = [_mapped(each, finish) for each in nodes.draws]
    parents, rank, cyclic, active = _structure(size, nodes, draws, computed, known)
    graph = Graph(
        builder.data, variables, values, known, drawn, lead, ranges, draws, computed, [], [],
        parents, rank, cyclic, active[lead],
    )  # fmt: skip
    _refuse_circular_formulas(graph)
    factors = [_finished(factor, finish) for factor in nodes.factors]
    factors += [factor_of(draw) for draw in draws if isinstance(draw, ScalarDraw)]
    graph.factors = [part for factor in factors for part in _checked(graph, factor)]
    graph.guards = [left for guard in pending if (left := guards.unproven(guard, ranges))]
    return graph


def _lower(builder: Builder) -> Nodes:
    nodes = Nodes()
    variables = [v for name in builder.order if (v := builder.layout.variable(name))]
    for variable in variables:
        for site in variable.sites:
            builder.define(site)
    while sum(map(builder.settle, builder.definitions)):
        pass
    sites = [site for v in variables for site in v.sites if isinstance(site.statement, tree.Draw)]
    for site in sorted(sites, key=lambda site: site.statement.span.start):
        nodes.add(builder, site)
    return nodes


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


def _finished(factor: Factor, change: Callable[[Table, Expr], Expr]) -> Factor:
    checks = tuple(replace(c, holds=change(factor.table, c.holds)) for c in factor.checks)
    return replace(factor, density=change(factor.table, factor.density), checks=checks)


def _ranges(nodes: Nodes, computed: list[Definition], values: Array, known: Array) -> Ranges:
    low, high = np.where(known, values, -np.inf), np.where(known, values, np.inf)
    blank = np.zeros(len(values), bool)
    ranges = Ranges(low, high, known & (values == np.round(values)), blank.copy(), blank.copy())
    for draw in nodes.draws:
        cells = draw.outputs[~known[draw.outputs]]
        ranges.whole[cells] = draw.form.discrete
        ranges.open[cells] = not (draw.form.discrete or getattr(draw.form, "mixed", False))
        if isinstance(draw, ScalarDraw):
            ends = draw.bind(draw.form.lower), draw.bind(draw.form.upper)
            ranges.attained[cells] = not any(map(reads, ends))
        else:
            weights = draw.arguments[0]
            ranges.attained[cells] = not (known[weights] & (values[weights] == 0)).any()
    supports = [
        replace(each, lower=guards.unguarded(each.lower), upper=guards.unguarded(each.upper))
        for each in nodes.supports
    ]
    ranges.narrow(supports, computed, known)
    return ranges


def _structure(
    size: int, nodes: Nodes, draws: list[Draw], computed: list[Definition], known: Array
) -> tuple[Arrows, Array, Array, Array]:
    """The arrows to parents, the cells' ranks, who is in a cycle, and who is active.

    The bounds of a constraint are evidence about them, and are not parents.
    """
    readers: list[tuple[Array, Iterable[Link]]] = [
        (each.outputs, each.links()) for each in computed
    ]
    evidence = [np.zeros(0, int), *(outputs[:, 0] for outputs, _ in nodes.observed_arrays)]
    undrawn = np.zeros(size, bool)
    undrawn[np.concatenate(evidence)] = True
    for factor in nodes.factors:
        if undrawn[factor.owners[0]]:
            readers.append((factor.owners[:, None], factor.links))
    for draw in draws:
        links = draw.links()
        if isinstance(draw, ScalarDraw) and not draw.form.normalised:
            pairs = zip(draw.form.parameters, draw.arguments, strict=True)
            links = draw.table.links(
                *(a for name, a in pairs if not name.startswith("constrained"))
            )
            evidence.append(cells_read(draw.links()))
        readers.append((draw.outputs, links))
        forward = draw.form.normalised and draw.form.draw is not None
        evidence.append(draw.outputs[known[draw.outputs].any(axis=1) | (not forward), 0])
    parents = Arrows(size, readers)
    rank, cyclic = parents.components()
    return (
        parents,
        rank,
        cyclic,
        parents.upstream(np.concatenate([*evidence, np.flatnonzero(cyclic)])),
    )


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


def factor_of(draw: ScalarDraw) -> Factor:
    """The log density of scalar nodes, with all that must hold for it to be valid."""
    form = draw.form
    given = dict(zip(form.parameters, zip(draw.texts, draw.arguments, strict=True), strict=True))
    checks = []
    for requirement in form.requirements:
        text, argument = given[requirement.parameter]
        name = requirement.parameter.rpartition("_")[2]
        subject = f"its {name}" if text == name else f"'{text}' as its {name}"
        checks.append(Check(draw.bind(requirement.holds), subject, argument, requirement.text))
    ends = draw.bind(form.lower), draw.bind(form.upper)
    checks += support_checks(form, draw.x, *ends, isinstance(draw.x, Column))
    return Factor(
        draw.table, draw.bind(form.log_density), tuple(checks), draw.outputs[:, 0], draw.span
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
        if not reads(part.density):
            impossible = full(~(part.table.evaluate(part.density) > -np.inf), len(part))
            for row in np.flatnonzero(impossible)[:1]:
                inputs = graph.inputs_of(part, row, part.density, graph.values)
                cause = f"{graph.node_name(part.owners[row])} has zero probability"
                raise DataError(cause, part.span, f"here {inputs}" if inputs else None)
        yield part
