"""Turns `~` statements into nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import sympy
from sympy import Expr

from ppl.algebra import IsInteger, LessEqual
from ppl.distributions import ArrayForm, ScalarForm
from ppl.errors import Span
from ppl.graph import calls, macros, references
from ppl.graph import rows as rowwise
from ppl.graph.builder import Builder
from ppl.graph.definitions import ArrayDraw, Check, Draw, Factor, ScalarDraw
from ppl.graph.rows import Array, at, each_at, full
from ppl.graph.scope import Scope, describe
from ppl.graph.table import Column, Read, Table
from ppl.graph.variables import Site
from ppl.syntax import tree


@dataclass(frozen=True)
class Support:
    """Bounds on the cells `cells[row, :]`."""

    table: Table
    cells: Array
    lower: Expr
    upper: Expr


@dataclass
class Nodes:
    """The nodes of a model. Scalar draws get their factors later, when signs are known."""

    draws: list[Draw] = field(default_factory=list)
    factors: list[Factor] = field(default_factory=list)
    supports: list[Support] = field(default_factory=list)
    observed_arrays: list[tuple[Array, Span]] = field(default_factory=list)

    def add(self, builder: Builder, site: Site) -> None:
        assert isinstance(site.statement, tree.Draw)
        with builder.working_on(site.statement):
            applied = calls.resolve(site.statement.distribution)
            instances = Scope(builder, site.counters, Table(site.instances))
            if isinstance(applied.form, ArrayForm):
                self._add_arrays(instances, site, applied.form, applied.arguments)
            else:
                self._add_scalars(instances, site, site.statement.distribution)

    def _add_scalars(self, instances: Scope, site: Site, call: tree.Call) -> None:
        target, cells = site.statement.target, instances.builder.cells
        for argument in calls.resolve(call).arguments:
            references.require_fit(instances, argument, target, site.shape)
        for elements in rowwise.classes(cells.known[site.cells]):
            observed = cells.known[site.cells[elements[0]]]
            unconstrained = observed and call.function == "Constrained"
            applied = calls.resolve(call.arguments[0] if unconstrained else call)
            assert isinstance(applied.form, ScalarForm)

            def build(
                scope: Scope, rows: Array, chosen=elements, nodes=applied.arguments
            ) -> tuple[Expr, ...]:
                position = each_at(site.position, chosen[rows])
                return tuple(
                    scope.symbolic(n, references.fitted(scope, n, site, position)) for n in nodes
                )

            for scope, rows, arguments in instances.take(site.instance[elements]).pieces(build):
                own, table, label = site.cells[elements[rows]], scope.table, target.span.text
                x = (
                    table.add(Column, label, cells.values[own])
                    if observed
                    else table.add(Read, label, own)
                )
                texts = tuple(argument.span.text for argument in applied.arguments)
                draw = ScalarDraw(
                    own[:, None], site.statement.span, applied.form, table, x, arguments, texts
                )
                self.draws.append(draw)
                if not observed:
                    ends = draw.bind(applied.form.lower), draw.bind(applied.form.upper)
                    self.supports.append(Support(table, draw.outputs, *ends))

    def _add_arrays(
        self, instances: Scope, site: Site, form: ArrayForm, arguments: tuple[tree.Expression, ...]
    ) -> None:
        """Leading axes of the target, beyond the distribution's own, are run as loops."""
        target, cells = site.statement.target, instances.builder.cells
        batch = len(site.shape) - form.rank
        if batch < 0:
            wanted = "a vector" if form.rank == 1 else "a matrix"
            example = f"{target.name}[{', '.join(['1:K'] * form.rank)}]"
            cause = f"{form.name} gives {wanted}, but this target is {describe(site.shape)}"
            raise instances.error(target, cause, help=f"write its ranges, as in '{example}'")
        scope, parent, position = instances.expand(site.shape[:batch], target)
        counters = [tree.Name(f"#node{axis}", target.span) for axis in range(batch)]
        scope = scope.counting({c.name: p + 1 for c, p in zip(counters, position, strict=True)})
        x = _trailing(scope, target, form.rank, counters, target)
        ranks = form.parameters.values()
        own = [
            _trailing(scope, a, rank, counters, target)
            for a, rank in zip(arguments, ranks, strict=True)
        ]
        sizes = full(rowwise.size_of(each_at(site.shape[batch:], parent)), scope.rows)
        starts = rowwise.offsets_of(sizes)[:-1]
        own, sides = _matched(scope, form, own, x)
        known = np.concatenate([[0], np.cumsum(cells.known[site.cells])])
        observed = known[starts + sizes] - known[starts] == sizes
        for rows in rowwise.classes(
            np.where(sizes > 0, 2 * full(sides, scope.rows) + observed, -1)
        ):
            if sizes[rows[0]]:
                outputs = site.cells[starts[rows, None] + np.arange(sizes[rows[0]])]
                self._add_array_nodes(
                    scope.take(rows), site, form, own, x, outputs, int(at(sides, rows[0]))
                )

    def _add_array_nodes(
        self,
        scope: Scope,
        site: Site,
        form: ArrayForm,
        arguments: list[tree.Expression],
        x: tree.Expression,
        outputs: Array,
        side: int,
    ) -> None:
        builder, span, owners = scope.builder, site.statement.span, outputs[:, 0]
        bound = macros.bindings(form, arguments, x)
        ends = [
            macros.instantiate(text, bound) if text else None for text in (form.lower, form.upper)
        ]
        self._add_requirements(scope, span, form, bound, owners)
        inner, node, position = scope.expand(scope.shape(x), x)

        def limits(part: Scope, rows: Array) -> list[Expr]:
            place = each_at(position, rows)
            return [
                part.symbolic(end, part.broadcast(end, place)) if end else default
                for end, default in zip([*ends, x], (-sympy.oo, sympy.oo, None), strict=True)
            ]

        for part, rows, (lower, upper, value) in inner.pieces(limits):
            self.supports.append(Support(part.table, outputs.reshape(-1, 1)[rows], lower, upper))
            checks = support_checks(form, value, lower, upper, builder.cells.known[outputs].any())
            self.factors.append(Factor(part.table, sympy.S.Zero, checks, owners[node[rows]], span))
        for text in form.terms:
            term = macros.instantiate(text, bound)
            inner, node, position = scope.expand(scope.shape(term), term)
            for part, rows, value in inner.pieces(
                lambda part, rows, term=term, position=position: part.value(
                    term, each_at(position, rows)
                )
            ):
                density = part.symbolic(term, value)
                self.factors.append(Factor(part.table, density, (), owners[node[rows]], span))
        if builder.cells.known[outputs].all() and site.statement.target.name not in builder.opaque:
            self.observed_arrays.append((outputs, span))
            return
        stored = [_argument_cells(scope, argument) for argument in arguments]
        for rows in rowwise.classes(
            rowwise.distinct([sizes for sizes, _ in stored], scope.rows)[1]
        ):
            inputs = tuple(gather(rows) for _, gather in stored)
            self.draws.append(ArrayDraw(outputs[rows], span, form, side, inputs))

    def _add_requirements(
        self,
        scope: Scope,
        span: Span,
        form: ArrayForm,
        bound: dict[str, tree.Expression],
        owners: Array,
    ) -> None:
        for requirement in form.requirements:
            holds = macros.instantiate(f"min({requirement.holds})", bound)
            subject = ""
            if requirement.parameter != "x":
                subject = f"its {requirement.parameter} '{scope.builder.label(bound[requirement.parameter])}'"
            for part, rows, value in scope.pieces(lambda part, _, holds=holds: part.value(holds)):
                check = Check(part.symbolic(holds, value), subject, None, requirement.text)
                self.factors.append(Factor(part.table, sympy.S.Zero, (check,), owners[rows], span))


def support_checks(
    form: ScalarForm | ArrayForm, x: Expr, lower: Expr, upper: Expr, observed: bool
) -> tuple[Check, ...]:
    """Every step keeps discrete unknowns whole, so only observations are checked for that."""
    checks = [
        Check(LessEqual(lower, x), "", x, f"is below the support of {form.name}"),
        Check(LessEqual(x, upper), "", x, f"is above the support of {form.name}"),
    ]
    if observed and form.discrete:
        checks.append(Check(IsInteger(x), "", x, f"must be a whole number for {form.name}"))
    return tuple(checks)


def _argument_cells(
    scope: Scope, argument: tree.Expression
) -> tuple[Array, Callable[[Array], Array]]:
    """An argument's size in each row, and a function that gives its cells for rows of one size."""

    def gather(rows: Array) -> Array:
        cells, group = scope.take(rows).store_array(argument)
        return cells[group] if len(cells) > 1 else cells

    return rowwise.size_of(scope.shape(argument)), gather


def _trailing(
    scope: Scope, array: tree.Expression, rank: int, counters: list[tree.Name], target: tree.Target
) -> tree.Expression:
    """The last `rank` axes of an array. Those before them broadcast against the counters."""
    shape = scope.shape(array)
    extra = len(shape) - rank
    if extra <= 0:
        return array
    long = [axis for axis, extent in enumerate(shape) if (extent != 1).any()]
    one, whole = tree.Number(1, array.span), tree.Range(None, None, array.span)
    if len(long) == rank and array is not target:
        indexes = [whole if axis in long else one for axis in range(len(shape))]
    else:
        leading = ([None] * extra + counters)[len(counters) :]
        if any(counter is None and axis in long for axis, counter in enumerate(leading)):
            wanted = ("one number", "a vector", "a matrix")[rank]
            raise scope.error(array, f"this must be {wanted}, but it is {describe(shape)}")
        indexes = [c if c and axis in long else one for axis, c in enumerate(leading)] + [
            whole
        ] * rank
        outer = scope.shape(target)[: len(counters)]
        for axis, (length, needed) in enumerate(
            zip(shape[:extra][::-1], outer[::-1], strict=False)
        ):
            if extra - 1 - axis in long and (length != needed).any():
                cause = f"the shapes do not match: this is {describe(shape)}, and the target {describe(scope.shape(target))}"
                raise scope.error(array, cause)
    return tree.Call("element", (array, *indexes), array.span)


def _matched(
    scope: Scope, form: ArrayForm, arguments: list[tree.Expression], x: tree.Expression
) -> tuple[list[tree.Expression], Array]:
    """Check that the axes that must have one length do. A number stands for a constant vector."""
    named = dict(zip(form.parameters, arguments, strict=True))
    for name, rank in form.parameters.items():
        argument, shape = named[name], scope.shape(named[name])
        if rank == 1 and not shape:
            length = tree.Call("length", (x,), x.span)
            named[name] = tree.Call("rep", (argument, length), argument.span)
        elif len(shape) < rank:
            raise scope.error(
                argument, f"the {name} of {form.name} must be a matrix, not {describe(shape)}"
            )
    first, *others = [x] * bool(form.rank) + [named[name] for name in form.sized]
    side = scope.shape(first)[0]
    for array in [first, *others]:
        for extent in scope.shape(array):
            if (extent != side).any():
                row = int(np.argmax(extent != side))
                raise scope.error(
                    array,
                    f"the shapes do not match: '{first.span.text}' is {describe(scope.shape(first), row)}"
                    f" and '{array.span.text}' is {describe(scope.shape(array), row)}",
                    row,
                    f"for {form.name} all these axes must have one length",
                )
    return list(named.values()), side
