"""Runs the loops, finds each array's size, and records which statement defines each element.

Sizes and loop bounds may depend on other definitions, so a variable is laid out on first use.
"""

from __future__ import annotations

import warnings
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ppl.distributions import SIMPLEX, ArrayForm
from ppl.errors import DataError, ModelError, Notice, suggest
from ppl.graph import calls, foreign, references
from ppl.graph.limits import require_room
from ppl.graph.rows import ONE, Array, Shape, at, full
from ppl.graph.scope import Scope, broadcast_shapes, describe
from ppl.graph.statements import Placed
from ppl.graph.table import Table
from ppl.graph.variables import Site, Variable
from ppl.syntax import tree

if TYPE_CHECKING:
    from ppl.graph.builder import Builder


class Layout:
    def __init__(self, builder: Builder, statements: dict[str, list[Placed]]):
        self.builder = builder
        self.statements = statements
        self.variables: dict[str, Variable | None] = {}
        self.root = Scope(builder, {}, Table(1))
        self._loops: dict[tree.Loop, Scope] = {}
        self._declared = {each.name: each for each in builder.reading.declarations}

    def variable(self, name: str) -> Variable | None:
        """None for a name that no statement defines, or that is being laid out."""
        if name in self.statements and name not in self.variables:
            self.variables[name] = None
            self.variables[name] = self._lay_out(name)
        return self.variables.get(name)

    def data(self, name: str, node: tree.Expression) -> Array:
        if (given := self._given(name)) is not None:
            return given
        place = self.builder.place(node)
        if name in self.statements:
            why = "its loops are empty or depend on it"
            cause = f"the size of '{name}' cannot be worked out: {why}"
            raise ModelError(cause, place, "give its target explicit ranges, as in 'x[1:N]'")
        otherwise = foreign.NAMES.advice(name) or "define it, or give it as data"
        fix = suggest(name, [*self.statements, *self.builder.data.arrays], otherwise)
        raise ModelError(f"'{name}' is not defined", place, fix)

    def shape(self, name: str, node: tree.Expression) -> tuple[int, ...]:
        given = self._given_shape(name)
        if given is not None:
            return given
        if variable := self.variable(name):
            return variable.shape
        targets = [placed.statement.target for placed in self.statements.get(name, [])]
        if targets and all(isinstance(target, tree.Name) for target in targets):
            return ()  # A name in a cycle is taken for a number; its statement is checked later.
        return self.data(name, node).shape

    def _given(self, name: str) -> Array | None:
        if name in self.builder.data.faults:
            raise self.builder.data.faults[name]
        return self.builder.data.arrays.get(name)

    def _given_shape(self, name: str) -> tuple[int, ...] | None:
        if (given := self._given(name)) is not None:
            return given.shape
        if name in self._declared:
            sizes = self._declared[name].shape
            return tuple(max(0, int(self.root.whole_numbers(size, "a size"))) for size in sizes)
        return None

    def _enter(self, loops: tuple[tree.Loop, ...]) -> Scope:
        scope = self.root
        for loop in loops:
            if loop not in self._loops and scope.rows:
                shape = scope.shape(loop.values)
                if len(shape) > 1:
                    raise scope.error(loop.values, f"a loop cannot run over {describe(shape)}")
                if not shape and self.builder.reading.warns_of_single_passes:
                    _warn_of_single_pass(loop)
                inner, _, position = scope.expand(shape, loop.values)
                if inner.rows:
                    values = inner.whole_numbers(loop.values, "a loop's range", position)
                    inner = inner.counting({loop.counter: values})
                self._loops[loop] = inner
            scope = self._loops.get(loop, scope)
        return scope

    def _lay_out(self, name: str) -> Variable | None:
        given = self._given_shape(name)
        located = []
        for placed in self.statements[name]:
            with self.builder.working_on(placed.statement.span):
                scope = self._enter(placed.loops)
                if name in scope.counters:
                    raise scope.error(placed.statement.target, f"'{name}' is a loop's counter")
                if scope.rows:
                    located.append(self._locate(scope, placed, given))
        located = [(site, indexes) for site, indexes in located if len(site.instance)]
        if not located:
            return None
        if given is None:
            rank = max(len(indexes) for _, indexes in located)
            ends = ([i.max() for i in indexes] for _, indexes in located if len(indexes) == rank)
            given = tuple(int(max(axis)) for axis in zip(*ends, strict=True))
        place = located[0][0].statement.target.span
        require_room(prod(given), f"'{name}'", place)
        cells = self.builder.cells.allocate(prod(given), place)
        undefined = np.full(len(cells), -1, np.int32)
        start = self.builder.cells.size - len(cells)
        variable = Variable(name, given, start, [], undefined, undefined.copy())
        if name in self.builder.data.arrays:
            values = self.builder.data.arrays[name].reshape(-1)
            self.builder.cells.fix(cells[~np.isnan(values)], values[~np.isnan(values)])
            self.builder.cells.veiled[cells] = name in self.builder.opaque
        formulas_first = sorted(located, key=lambda pair: isinstance(pair[0].statement, tree.Draw))
        for site, indexes in formulas_first:
            self._claim(variable, site, indexes)
        self.builder.cells.veiled[cells[variable.site < 0]] = False
        return variable

    def _locate(
        self, scope: Scope, placed: Placed, given: tuple[int, ...] | None
    ) -> tuple[Site, list[Array]]:
        """A statement's site, and the indexes (from 1) of the elements that it defines."""
        statement, target = placed.statement, placed.statement.target
        whole = tree.Range(None, None, target.span)
        if isinstance(target, tree.Index):
            indexes = target.indexes
        else:
            axes = given if given is not None else self._right_shape(scope, placed)
            indexes = (whole,) * len(axes)
        if given is not None and len(given) != len(indexes) and prod(given) != 1:
            raise DataError(
                f"'{target.name}' is {describe(tuple(map(np.asarray, given)))} in the data,"
                f" but has {len(indexes)} {'index' if len(indexes) == 1 else 'indexes'} here",
                target.span,
            )
        shape, firsts = self._target_shape(scope, placed, indexes, given)
        elements, instance, position = scope.expand(shape, target)
        site = Site(statement, scope.rows, scope.counters, shape, instance, position)
        form = calls.resolve(placed.right).form if isinstance(statement, tree.Draw) else None
        site.simplex = isinstance(form, ArrayForm) and form.space is SIMPLEX
        values, axis = [], 0
        for index, first in zip(indexes, firsts, strict=True):
            rank = 1 if first is not None else len(scope.shape(index))
            own, axis = position[axis : axis + rank], axis + rank
            if first is not None:
                values.append(at(first, instance) + own[0])
            elif elements.rows:
                values.append(elements.whole_numbers(index, "an index on the left", own))
        for k, (index, value) in enumerate(zip(indexes, values, strict=False)):
            extent = np.inf if given is None else given[k] if len(given) == len(indexes) else 1
            references.require_within(elements, index, value, np.asarray(extent), target.name)
        return site, [full(value, elements.rows) for value in values]

    def _target_shape(
        self,
        scope: Scope,
        placed: Placed,
        indexes: tuple[tree.Expression, ...],
        given: tuple[int, ...] | None,
    ) -> tuple[Shape, list[Array | None]]:
        """The target's shape, and the start of each range. Open ends come from the data, or else
        from the right-hand side."""
        shape: Shape = ()
        firsts: list[Array | None] = []
        for k, index in reversed(list(enumerate(indexes))):
            if not isinstance(index, tree.Range):
                shape, firsts = scope.shape(index) + shape, [None, *firsts]
                continue
            extent = None
            if index.last is None and given is not None:
                extent = np.asarray(given[k] if len(given) == len(indexes) else 1)
            elif index.last is None:
                right = self._right_shape(scope, placed)
                if len(right) <= len(shape):
                    cause = f"the size of '{placed.statement.target.name}' is not known"
                    raise scope.error(index, cause, help="write the range in full, as in '1:N'")
                extent = references.range_ends(scope, index, ONE)[0] + right[-1 - len(shape)] - 1
            first, count = references.range_ends(scope, index, extent)
            shape, firsts = (count, *shape), [first, *firsts]
        return shape, firsts

    def _right_shape(self, scope: Scope, placed: Placed) -> Shape:
        if isinstance(placed.statement, tree.Assign):
            return scope.shape(placed.right)
        applied = calls.resolve(placed.right)
        form = applied.form
        if not isinstance(form, ArrayForm):
            return broadcast_shapes(scope, placed.right, applied.arguments)
        batch: Shape = ()
        own: Shape = ()
        pairs = zip(form.parameters.items(), applied.arguments, strict=True)
        for (parameter, rank), argument in pairs:
            shape = scope.shape(argument)
            batch = max(batch, shape[: max(0, len(shape) - rank)], key=len)
            if parameter in form.sized and shape:
                own = shape[-1:] * form.rank
        return batch + own

    def _claim(self, variable: Variable, site: Site, indexes: list[Array]) -> None:
        target, cells = site.statement.target, self.builder.cells
        if len(indexes) == len(variable.shape) and indexes:
            flat = np.ravel_multi_index([index - 1 for index in indexes], variable.shape)
        elif variable.size == 1:
            flat = np.zeros(len(site.instance), np.int64)
        elif not indexes and variable.sites and (variable.site >= 0).all():
            raise _defined_twice(variable.name, variable.sites[0], site)
        else:
            counts = f"{len(indexes)} here and {len(variable.shape)} elsewhere"
            cause = f"the number of indexes of '{variable.name}' is {counts}"
            raise ModelError(cause, target.span)
        site.cells = variable.start + flat
        scope = Scope(self.builder, site.counters, Table(site.instances)).take(site.instance)
        earlier, elements = variable.site[flat], np.arange(len(flat))
        for other in np.unique(earlier[earlier >= 0]):
            row = int(np.argmax(earlier == other))
            self._overlap(scope, variable, site, variable.sites[other], int(flat[row]), row)
        variable.site[flat], variable.element[flat] = len(variable.sites), elements
        variable.sites.append(site)
        if (repeated := variable.element[flat] != elements).any():
            raise _repeated(scope, target, variable.element_name(flat[np.argmax(repeated)]))
        if isinstance(site.statement, tree.Assign) and (clash := cells.known[site.cells]).any():
            element = variable.element_name(flat[np.argmax(clash)])
            fix = "remove it from the data, or use '~' if it is observed"
            if "~" in site.statement.span.text:
                fix = "an observation cannot stand in a link function: transform the data instead"
            raise DataError(f"{element} is defined here and also given as data", target.span, fix)

    def _overlap(
        self, scope: Scope, variable: Variable, site: Site, other: Site, flat: int, row: int
    ) -> None:
        """BUGS lets a transformation of the data be observed. Anything else is defined twice."""
        first, second = other.statement, site.statement
        if (
            self.builder.reading.observes_formulas
            and isinstance(first, tree.Assign)
            and isinstance(second, tree.Draw)
            and self.builder.is_fixed(first.value)
        ):
            self.builder.define(other)
            return
        raise _defined_twice(variable.element_name(flat), other, site)


def _warn_of_single_pass(loop: tree.Loop) -> None:
    text = loop.values.span.text
    message = (
        f"{loop.values.span}: '{text}' is one number, so this loop runs once: "
        f"write 1:{text} to count up to it, or [{text}] if one pass is meant"
    )
    warnings.warn(message, Notice, stacklevel=1)


def _repeated(scope: Scope, target: tree.Target, element: str) -> ModelError:
    fix = "index the target by the counter of every loop"
    for index in tree.parts(target):
        if isinstance(index, tree.Name | tree.Index) and index.name not in scope.counters:
            fix = f"define each element once, over the range 1:max({index.name})"
    return scope.error(target, f"{element} is defined more than once by this statement", help=fix)


def _defined_twice(name: str, *sites: Site) -> ModelError:
    first, second = sorted((site.statement for site in sites), key=lambda each: each.span.start)
    fix = "each element has one definition, and the order of statements does not matter"
    formulas = [each.value for each in (first, second) if isinstance(each, tree.Assign)]
    if len(formulas) == 1 and isinstance(formulas[0], tree.Call):
        fix = "use '=' or '~', not both: to observe log(y), use LogNormal, or give the logs as data"
    cause = f"{name} is already defined, on line {first.span.line}"
    return ModelError(cause, second.target.span, fix)
