"""Turns the expressions of a tree into values, and `=` statements into definitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppl import algebra
from ppl.data import Dataset
from ppl.errors import Span
from ppl.graph import arrays, functions, macros, probabilities, references, settling, statements
from ppl.graph.choices import IndexUse
from ppl.graph.definitions import Definition
from ppl.graph.layout import Layout
from ppl.graph.rows import Array, Position, Shape, compact, each_at
from ppl.graph.scope import Scope, Split, Value, broadcast_shapes, require_uniform
from ppl.graph.table import Table
from ppl.graph.variables import Cells, Site
from ppl.syntax import tree

_DEEPEST = 8  # definitions written out inside each other; the next is read from the state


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
        self._shapes: dict[Any, tuple[Any, Shape]] = {}
        self._defining: list[Site] = []

    def _varying_names(self, by_name: dict[str, list[statements.Placed]]) -> set[str]:
        """The names that may depend on an unknown, or on a recursion that is not yet run."""

        def unknown(name: str) -> bool:
            complete = name in self.data.arrays and not np.isnan(self.data.arrays[name]).any()
            drawn = any(isinstance(placed.statement, tree.Draw) for placed in by_name[name])
            recursive = name in self.circular and not complete
            return name in self.opaque or recursive or (drawn and not complete)

        varying = set(filter(unknown, by_name))
        uses = {
            name: set().union(
                *(p.mentions() for p in placed if isinstance(p.statement, tree.Assign))
            )
            for name, placed in by_name.items()
        }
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
        if macros.is_built_in(node) and isinstance(node, tree.Call):
            parts = [self.label(part) for part in node.arguments]
            if node.function == "element":
                return parts[0]
            if node.function.isidentifier() and node.function != "neg":
                return f"{node.function}({', '.join(parts)})"
            return f"-{parts[0]}" if node.function == "neg" else f" {node.function} ".join(parts)
        return node.span.text

    @contextmanager
    def working_on(self, statement: tree.Draw | tree.Assign) -> Iterator[None]:
        before, self.statement = self.statement, statement.span
        yield
        self.statement = before

    def shape(self, scope: Scope, node: tree.Expression) -> Shape:
        key = (node, id(scope.counters))
        if key not in self._shapes:  # The counters are held, so that their id stays theirs.
            self._shapes[key] = (scope.counters, tuple(map(compact, self._shape(scope, node))))
        return self._shapes[key][1]

    def _shape(self, scope: Scope, node: tree.Expression) -> Shape:
        match node:
            case tree.Name(name) if name not in scope.counters:
                return tuple(map(np.asarray, self.layout.shape(name, node)))
            case tree.Range():
                return (references.range_ends(scope, node, None)[1],)
            case tree.Index():
                return references.axes(scope, node)[0]
            case tree.Call(function) if function in macros.FUNCTIONS:
                return scope.shape(self._expanded(node))
            case tree.Call(function) if function in functions.OF_DISTRIBUTIONS:
                return probabilities.shape(scope, node)
            case tree.Call(_, arguments):
                whole = functions.array_function(node)
                return (
                    whole.shape(scope, node) if whole else broadcast_shapes(scope, node, arguments)
                )
        return ()

    def value(self, scope: Scope, node: tree.Expression, position: Position) -> Value:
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
        self.define(site)
        site.stored |= not site.finished  # It is being defined, so it is recursive.
        return not site.stored and not self.cells.known[site.cells].all()

    def note_depth(self, depth: int) -> None:
        if self._defining:
            self._defining[-1].depth = max(self._defining[-1].depth, depth)

    def define(self, site: Site) -> None:
        """Give the elements of an `=` statement their values or their formulas."""
        statement = site.statement
        if site.started or not isinstance(statement, tree.Assign):
            return
        site.started = True
        self._defining.append(site)
        begin = len(self.definitions)
        with self.working_on(statement):
            instances = Scope(self, site.counters, Table(site.instances))
            references.require_fit(instances, statement.value, statement.target, site.shape)
            for scope, rows, value in instances.take(site.instance).pieces(
                lambda part, rows: references.assigned_value(
                    part, site, each_at(site.position, rows)
                )
            ):
                scope.assign(site.cells[rows], value, statement.span)
        self._defining.pop()
        site.finished = True
        if site.stored:
            settling.settle_all(self.cells, self.definitions[begin:])
        site.stored |= site.depth >= _DEEPEST

    def add(self, definition: Definition) -> None:
        """Store a value, and work it out where its inputs are known."""
        self.definitions.append(definition)
        settling.settle(self.cells, definition)
