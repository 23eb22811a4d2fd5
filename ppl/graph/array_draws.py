"""Turns `~` statements into nodes where the value or a parameter is an array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sympy import Expr, S

from ppl.distributions import CORRELATION, COVARIANCE, ArrayForm, Requirement
from ppl.errors import DataError, Error
from ppl.graph import macros
from ppl.graph.array_arguments import RANKS, fit
from ppl.graph.definitions import ArrayDraw, Check, Factor
from ppl.graph.draws import Nodes, Support, Window, require_numbers, support_checks
from ppl.graph.rows import Array, at, classes, distinct, each_at, full, offsets_of, size_of
from ppl.graph.scope import Scope, describe
from ppl.graph.table import Read, reads
from ppl.graph.variables import Site
from ppl.syntax import tree


def add_arrays(
    nodes: Nodes, instances: Scope, site: Site, form: ArrayForm, written: Sequence[tree.Expression]
) -> None:
    """Leading axes of the target, beyond the distribution's own, are run as loops."""
    target, cells = site.statement.target, instances.builder.cells
    batch = len(site.shape) - form.rank
    if batch < 0:
        example = f"{target.name}[{', '.join(['1:K'] * form.rank)}]"
        cause = f"{form.name} gives {RANKS[form.rank]}, but this target is {describe(site.shape)}"
        raise instances.error(target, cause, help=f"write its ranges, as in '{example}'")
    scope, parent, position = instances.expand(site.shape[:batch], target)
    scope, x, arguments, sides = fit(scope, form, target, written, target, position)
    sizes = full(size_of(each_at(site.shape[batch:], parent)), scope.rows)
    offsets, own = offsets_of(sizes), site.cells
    if form.name in macros.STRUCTURAL_ZEROS and scope.builder.reading.has_structural_zeros:
        bound = macros.bindings(form, arguments, x)
        parameter, reduced = macros.STRUCTURAL_ZEROS[form.name]
        free = _free_elements(scope, bound[parameter], x, own)
        if not free.all():
            bound["kept"] = tree.Call("#nonzero", (bound[parameter],), x.span)
            x, *arguments = (macros.instantiate(text, bound) for text in ("x[kept]", *reduced))
            offsets, own = offsets_of(free)[offsets], own[free]
            sides = sizes = np.diff(offsets)
    observed = np.diff(offsets_of(cells.known[own])[offsets]) == sizes
    for rows in classes(np.where(sizes > 0, 2 * sides + observed, -1)):
        if sizes[rows[0]]:
            outputs = own[offsets[rows, None] + np.arange(sizes[rows[0]])]
            side = int(at(sides, rows[0]))
            _Batch(nodes, scope.take(rows), site, form, arguments, x, outputs, side).add()


def _free_elements(
    scope: Scope, parameter: tree.Expression, x: tree.Expression, own: Array
) -> Array:
    """Fix at 0 the elements whose parameter the data make 0, and give a mask of the others."""
    cells, (free, parent) = scope.builder.cells, scope.nonzero(parameter)
    if (hopeless := np.bincount(parent, free)[parent] == 0).any():
        raise scope.error(parameter, "these must not all be 0", parent[np.argmax(hopeless)])
    if (~free & cells.known[own] & (cells.values[own] != 0)).any():
        raise DataError("an element whose parameter is 0 must be 0 or missing in the data", x.span)
    cells.fix(own[~free], np.asarray(0.0))
    return free


@dataclass(frozen=True)
class _Batch:
    """Nodes of one size, with a row of `scope` and of `outputs` for each."""

    nodes: Nodes
    scope: Scope
    site: Site
    form: ArrayForm
    arguments: Sequence[tree.Expression]
    x: tree.Expression
    outputs: Array
    side: int

    @cached_property
    def bound(self) -> dict[str, tree.Expression]:
        return macros.bindings(self.form, self.arguments, self.x)

    def add(self) -> None:
        builder = self.scope.builder
        observed = builder.cells.known[self.outputs].all()
        if self.form.name in macros.OBSERVABLE and not observed:
            formula = macros.observable(self.form, self.arguments)
            for part, rows, value in self.scope.pieces(lambda part, _: part.value(formula)):
                part.assign(self.outputs[rows, 0], value, self.site.statement.span)
            return
        if self.form.space in (COVARIANCE, CORRELATION) and not observed:
            self._refuse_partly_observed()
        self._add_support()
        for argument in filter(builder.is_fixed, self.arguments):
            self._require_numbers(argument)
        for requirement in self.form.requirements:
            self._add_requirement(requirement)
        for text in self.form.terms:
            self._add_term(macros.instantiate(text, self.bound))
        if observed and self.site.statement.target.name not in builder.opaque:
            self.nodes.undrawn.append(self.outputs)
            if self.form.name == "Interval":
                self.nodes.windows += self._windows()
        else:
            self._add_draws()

    def _refuse_partly_observed(self) -> None:
        if self.scope.builder.cells.known[self.outputs].any():
            target = self.site.statement.target
            raise DataError(
                f"'{target.name}' is partly observed, which {self.form.name} does not allow",
                target.span,
                "give all of the matrix or none, or build it with '=' from scalar unknowns",
            )

    def _require_numbers(self, argument: tree.Expression) -> None:
        scope = self.scope.take(self.scope.distinct(argument)[0])
        inner, _, position = scope.expand(scope.shape(argument), argument)
        for part, _, value in inner.pieces(lambda s, r: s.value(argument, each_at(position, r))):
            require_numbers(part, argument, part.symbolic(argument, value), finite=False)

    def _add_factor(self, scope: Scope, density: Expr, rows: Array, *checks: Check) -> None:
        owners, span = self.outputs[rows, 0], self.site.statement.span
        self.nodes.factors.append(Factor(scope.table, density, checks, owners, span))

    def _add_requirement(self, requirement: Requirement) -> None:
        holds = macros.instantiate(f"min({requirement.holds})", self.bound)
        name = requirement.parameter
        label = macros.label(self.bound[name])
        subject = "" if name == "x" else f"its {name} '{label}'"
        for part, rows, value in self.scope.pieces(lambda part, _: part.value(holds)):
            check = Check(part.symbolic(holds, value), subject, None, requirement.text)
            self._add_factor(part, S.Zero, rows, check)

    def _add_support(self) -> None:
        inner, node, position = self.scope.expand(self.scope.shape(self.x), self.x)
        cells, known = self.outputs.reshape(-1, 1), self.scope.builder.cells.known
        texts = self.form.lower or "log(0)", self.form.upper or "-log(0)", "x"
        wanted = [macros.instantiate(text, self.bound) for text in texts]

        def build(part: Scope, rows: Array) -> list[Expr]:
            place = each_at(position, rows)
            return [part.symbolic(each, part.broadcast(each, place)) for each in wanted]

        for part, rows, (lower, upper, x) in inner.pieces(build):
            self.nodes.supports.append(Support(part.table, cells[rows], lower, upper))
            checks = support_checks(self.form, x, lower, upper, bool(known[cells].any()))
            self._add_factor(part, S.Zero, node[rows], *checks)
            # Terms may index by an observation, so that is checked first.
            for check in (check for check in checks if not reads(check.holds)):
                for row in np.flatnonzero(full(part.table.evaluate(check.holds) == 0, len(rows))):
                    raise self._outside(int(cells[rows[row], 0]), check)

    def _outside(self, cell: int, check: Check) -> Error:
        builder, statement = self.scope.builder, self.site.statement
        variable = builder.layout.variable(statement.target.name)
        assert variable is not None
        name = variable.element_name(cell - variable.start)
        return check.refusal(f"{name} = {builder.cells.values[cell]:g}", statement.span)

    def _add_term(self, term: tree.Expression) -> None:
        inner, node, position = self.scope.expand(self.scope.shape(term), term)
        pieces = inner.pieces(lambda part, rows: part.value(term, each_at(position, rows)))
        for part, rows, value in pieces:
            self._add_factor(part, part.symbolic(term, value), node[rows])

    def _add_draws(self) -> None:
        sizes = [size_of(self.scope.shape(argument)) for argument in self.arguments]
        for rows in classes(distinct(sizes, self.scope.rows)[1]):
            stored = map(self.scope.take(rows).store_array, self.arguments)
            inputs = tuple(cells[group] if len(cells) > 1 else cells for cells, group in stored)
            span = self.site.statement.span
            draw = ArrayDraw(self.outputs[rows], span, self.form, self.side, inputs)
            self.nodes.draws.append(draw)

    def _windows(self) -> Iterator[Window]:
        value, cuts = self.arguments
        for part, rows, read in self.scope.pieces(lambda part, _: part.broadcast(value, ())):
            if isinstance(read, Read):
                owners, (cells, group) = self.outputs[rows, 0], part.store_array(cuts)
                below = part.builder.cells.values[owners].astype(int)
                ends = np.pad(cells, ((0, 0), (1, 1)), constant_values=-1)
                hidden = full(part.table.columns[read], len(rows))
                yield Window(owners, hidden, ends[group, below], ends[group, below + 1])
