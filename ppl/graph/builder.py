"""Turns the expressions of a tree into values, and `=` statements into definitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from ppl import algebra
from ppl.data import Dataset
from ppl.errors import ModelError, Span
from ppl.graph import arrays, functions, macros, probabilities, references, settling, statements
from ppl.graph.choices import IndexUse
from ppl.graph.definitions import Definition
from ppl.graph.layout import Layout
from ppl.graph.limits import MOST_OPERATIONS
from ppl.graph.rows import Array, Position, Shape, compact, each_at
from ppl.graph.scope import Scope, Split, Value, broadcast_shapes, require_uniform
from ppl.graph.table import Table, written_size
from ppl.graph.variables import Cells, Site
from ppl.syntax import tree

_DEEPEST = 8  # definitions written out inside each other; the next is read from the state
_LARGEST = 5_000  # nodes in a formula that is written out in another
_MOST_CASES = 12  # of a definition that is written out in another
_MOST_PENDING = 12  # definitions of a recursion that wait for each other


class Builder:
    """One pass over a model. Observed values of `opaque` variables are not folded in."""

    def __init__(self, reading: tree.Reading, data: Dataset, opaque: frozenset[str] = frozenset()):
        self.reading, self.data, self.opaque = reading, data, opaque
        self.cells = Cells()
        self.definitions: list[Definition] = []
        self.index_uses: list[IndexUse] = []
        self.remembered: dict[Any, Array] = {}
        self.inverted: dict[bytes, Array] = {}
        self.written_out: dict[Any, Value] = {}
        self.statement: Span | None = None
        by_name: dict[str, list[statements.Placed]] = {}
        for placed in statements.flatten(reading.statements):
            by_name.setdefault(placed.statement.target.name, []).append(placed)
        self.layout = Layout(self, by_name)
        self.order, self.circular = statements.order(by_name)
        self._varying = self._varying_names(by_name)
        self._names: dict[tree.Expression, frozenset[str]] = {}
        self._macros: dict[tree.Call, tree.Expression] = {}
        self._effort = 0
        self._defining: list[Site] = []

    def _varying_names(self, by_name: dict[str, list[statements.Placed]]) -> set[str]:
        """The names that may depend on an unknown, or on a recursion that is not yet run."""

        def unknown(name: str) -> bool:
            complete = name in self.data.arrays and not np.isnan(self.data.arrays[name]).any()
            drawn = any(isinstance(placed.statement, tree.Draw) for placed in by_name[name])
            recursive = name in self.circular and not complete
            return name in self.opaque or recursive or (drawn and not complete)

        def inputs(name: str) -> set[str]:
            formulas = (each for each in by_name[name] if isinstance(each.statement, tree.Assign))
            return set().union(*(each.mentions() for each in formulas))

        varying = set(filter(unknown, by_name))
        uses = {name: inputs(name) for name in by_name}
        while more := {name for name in self.order if uses[name] & varying} - varying:
            varying |= more
        return varying

    def names(self, node: tree.Expression) -> frozenset[str]:
        if node not in self._names:
            own = [node.name] if isinstance(node, tree.Name | tree.Index) else []
            self._names[node] = frozenset(own).union(*map(self.names, tree.parts(node)))
        return self._names[node]

    def is_fixed(self, node: tree.Expression) -> bool:
        """Whether the names alone show that the data settle an expression."""
        return not self.names(node) & self._varying

    def place(self, node: tree.Expression) -> Span:
        return self.statement if macros.is_built_in(node) and self.statement else node.span

    def label(self, node: tree.Expression) -> str:
        """What explanations call a value."""
        return macros.label(node)

    @contextmanager
    def working_on(self, statement: Span | None) -> Iterator[None]:
        before = self.statement, self._effort
        self.statement, self._effort = statement, 0
        yield
        self.statement, self._effort = before

    def shape(self, scope: Scope, node: tree.Expression) -> Shape:
        if node not in scope.memory:
            scope.memory[node] = tuple(map(compact, self._shape(scope, node)))
        return scope.memory[node]

    def _shape(self, scope: Scope, node: tree.Expression) -> Shape:
        match node:
            case tree.Name(name) if name not in scope.counters:
                return tuple(map(np.asarray, self.layout.shape(name, node)))
            case tree.Range():
                return (references.range_ends(scope, node, None)[1],)
            case tree.Index():
                return references.axes(scope, node)[0]
            case tree.Call(function) if function in macros.FUNCTIONS:
                if function == "inprod":
                    arrays.require_inner_product(scope, node)
                return scope.shape(self._expanded(node))
            case tree.Call(function) if function in functions.OF_DISTRIBUTIONS:
                return probabilities.shape(scope, node)
            case tree.Call(_, arguments):
                if whole := functions.array_function(node):
                    return whole.shape(scope, node)
                return broadcast_shapes(scope, node, arguments)
        return ()

    def value(self, scope: Scope, node: tree.Expression, position: Position) -> Value:
        """A formula is built once for each position, and is stored if it grows too large."""
        key = (node, *(id(place) if place.ndim else (int(place),) for place in position))
        if key in scope.memory:
            return scope.memory[key][0]
        self._effort += 1
        if self._effort > MOST_OPERATIONS:
            cause = f"this takes more than {MOST_OPERATIONS:,} operations to write out"
            raise ModelError(cause, self.statement, "give the inner parts names of their own")
        value = self._value_in_parts(scope, node, position)
        if not isinstance(value, np.ndarray):
            if written_size(value) > _LARGEST:
                cells = self.cells.allocate(scope.rows, self.place(node))
                scope.assign(cells, value, self.place(node))
                value = scope.read(self.label(node), cells)
            scope.memory[key] = value, position  # Holding the position keeps its ids its own.
        return value

    def _value_in_parts(self, scope: Scope, node: tree.Expression, position: Position) -> Value:
        try:
            return self._value(scope, node, position)
        except Split as split:
            if not self.is_fixed(node):
                raise
            values = np.empty(scope.rows)
            for rows in split.parts():
                values[rows] = scope.take(rows).value(node, each_at(position, rows))
            return compact(values)

    def _value(self, scope: Scope, node: tree.Expression, position: Position) -> Value:
        match node:
            case tree.Number(number):
                return np.asarray(float(number))
            case tree.Name(name):
                return references.named_value(scope, name, node, position)
            case tree.Range():
                return arrays.range_value(scope, node, position)
            case tree.Index():
                return references.indexed_value(scope, node, position)
        if node.function in macros.FUNCTIONS:
            return scope.value(self._expanded(node), position)
        if node.function in functions.OF_DISTRIBUTIONS:
            return probabilities.value(scope, node, position)
        if whole := functions.array_function(node):
            scope.shape(node)
            return whole.value(scope, node, position)
        if node.function == "ifelse":
            return self._branch(scope, node, position)
        values = [scope.broadcast(argument, position) for argument in node.arguments]
        return self.apply(scope, node.function, node.arguments, values)

    def _branch(self, scope: Scope, node: tree.Call, position: Position) -> Value:
        """Where the data settle the condition, the other branch is not looked at."""
        test, *branches = node.arguments
        condition = scope.broadcast(test, position)
        if isinstance(condition, np.ndarray):
            (which,) = require_uniform(np.asarray(condition == 0))
            return scope.broadcast(branches[which], position)
        values = (scope.symbolic(branch, scope.broadcast(branch, position)) for branch in branches)
        return algebra.IfElse(condition, *values)

    def apply(
        self, scope: Scope, function: str, nodes: Sequence[tree.Expression], values: Sequence[Value]
    ) -> Value:
        """An element-wise function of values."""
        if len(values) == 1 and function in ("+", "*", "min", "max"):
            return values[0]
        numbers = [value for value in values if isinstance(value, np.ndarray)]
        if len(numbers) == len(values):
            return functions.compute(function, numbers)
        if function == "*" and any(not number.any() for number in numbers):
            return np.asarray(0.0)
        operands = (scope.symbolic(node, value) for node, value in zip(nodes, values, strict=True))
        result = functions.ELEMENTWISE[function].build(*operands)
        return np.asarray(float(result)) if result.is_Number else result

    def _expanded(self, node: tree.Call) -> tree.Expression:
        if node not in self._macros:
            parameters, text = macros.FUNCTIONS[node.function]
            bound = dict(zip(parameters, node.arguments, strict=True))
            self._macros[node] = macros.instantiate(text, bound)
        return self._macros[node]

    def writes_out(self, site: Site) -> bool:
        """Whether readers of a site's elements get its formula, and not its cells."""
        if not isinstance(site.statement, tree.Assign):
            return False
        if len(self._defining) < _MOST_PENDING or site.statement.target.name not in self.circular:
            self.define(site)
        site.stored |= not site.finished  # It is part of a recursion.
        return not site.stored and not self.cells.known[site.cells].all()

    def summary(self, node: tree.Call) -> Array | None:
        """A reduction of whole arrays of data, such as a prior's `mean(y)`, closes no cycle."""
        if self._summariser is None:
            return None
        with self._summariser.working_on(self.statement):
            value = Scope(self._summariser, {}, Table(1)).value(node)
        return value if isinstance(value, np.ndarray) else None

    @cached_property
    def _summariser(self) -> Builder | None:
        arrays = ((name, self.data.arrays[name]) for name in self.opaque)
        whole = {name for name, array in arrays if array.size > 1 and not np.isnan(array).any()}
        return Builder(self.reading, self.data, self.opaque - whole) if whole else None

    def note_depth(self, depth: int = _DEEPEST) -> None:
        """By default, the definition in hand is too involved to be written out in its readers."""
        if self._defining:
            self._defining[-1].depth = max(self._defining[-1].depth, depth)

    def define(self, site: Site) -> None:
        """Give the elements of an `=` statement their values or their formulas."""
        statement = site.statement
        if site.started or not isinstance(statement, tree.Assign):
            return

        def build(scope: Scope, rows: Array) -> Value:
            return references.assigned_value(scope, site, each_at(site.position, rows))

        site.started = True
        self._defining.append(site)
        begin = len(self.definitions)
        with self.working_on(statement.span):
            instances = Scope(self, site.counters, Table(site.instances))
            references.require_fit(instances, statement.value, statement.target, site.shape)
            pieces = list(instances.take(site.instance).pieces(build))
            for scope, rows, value in pieces:
                scope.assign(site.cells[rows], value, statement.span)
        self._defining.pop()
        site.finished = True
        if site.stored:
            settling.settle_all(self.cells, self.definitions[begin:])
        site.stored |= site.depth >= _DEEPEST or len(pieces) > _MOST_CASES

    def add(self, definition: Definition) -> None:
        """Store a value, and work it out where its inputs are known."""
        self.definitions.append(definition)
        settling.settle(self.cells, definition)
