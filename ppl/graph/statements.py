"""What can be told from a model's names alone, before any loop is run."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ppl.errors import ModelError
from ppl.graph import calls, functions, macros
from ppl.syntax import tree

_OF_SHAPES = ("length", "dim")


@dataclass(frozen=True)
class Placed:
    """A statement within its loops."""

    statement: tree.Draw | tree.Assign
    loops: tuple[tree.Loop, ...]

    @property
    def right(self) -> tree.Expression:
        statement = self.statement
        return statement.distribution if isinstance(statement, tree.Draw) else statement.value

    def expressions(self) -> Iterator[tree.Expression]:
        yield from (loop.values for loop in self.loops)
        yield from tree.parts(self.statement.target)
        yield self.right

    def mentions(self, skipping: Container[str] = ()) -> set[str]:
        """The names that it uses, but for those inside calls of some functions."""
        found = (name for each in self.expressions() for name in _names(each, skipping))
        return set(found) - {loop.counter for loop in self.loops}


def _names(node: tree.Expression, skipping: Container[str]) -> Iterator[str]:
    if isinstance(node, tree.Name | tree.Index):
        yield node.name
    if not (isinstance(node, tree.Call) and node.function in skipping):
        for part in tree.parts(node):
            yield from _names(part, skipping)


def flatten(
    statements: Sequence[tree.Statement], loops: tuple[tree.Loop, ...] = ()
) -> Iterator[Placed]:
    for statement in statements:
        if isinstance(statement, tree.Loop):
            yield from flatten(statement.body, (*loops, statement))
        else:
            yield Placed(statement, loops)


def mentioned(reading: tree.Reading) -> set[str]:
    """Every name that a model defines or uses."""
    placed = list(flatten([*reading.prelude, *reading.statements]))
    sizes = (n for each in reading.declarations for size in each.shape for n in tree.walk(size))
    return {n.name for n in sizes if isinstance(n, tree.Name | tree.Index)}.union(
        *(each.mentions() | {each.statement.target.name} for each in placed)
    )


def upstream(reading: tree.Reading, names: Collection[str]) -> tree.Reading:
    """The part of a model that some names are defined from. It is the model itself, if all."""
    uses: dict[str, set[str]] = {}
    for placed in flatten(reading.statements):
        uses.setdefault(placed.statement.target.name, set()).update(placed.mentions())
    kept = newest = set(names)
    while newest := set().union(*(uses.get(name, ()) for name in newest)) - kept:
        kept = kept | newest
    if kept >= uses.keys():
        return reading
    return replace(reading, statements=tuple(_defining(reading.statements, kept)))


def _defining(statements: Sequence[tree.Statement], names: set[str]) -> Iterator[tree.Statement]:
    for statement in statements:
        if isinstance(statement, tree.Loop):
            yield replace(statement, body=tuple(_defining(statement.body, names)))
        elif statement.target.name in names:
            yield statement


def check_calls(reading: tree.Reading) -> None:
    """Raise the first fault in the use of a function or distribution."""

    def distribution(call: tree.Expression) -> None:
        for argument in calls.resolve(call).arguments:
            expression(argument)

    def expression(node: tree.Expression) -> None:
        parts = tree.parts(node)
        if isinstance(node, tree.Call):
            functions.check_call(node)
            if node.function in functions.OF_DISTRIBUTIONS:
                distribution(parts[0])
                parts = parts[1:]
        for part in parts:
            expression(part)

    for placed in flatten([*reading.prelude, *reading.statements]):
        *others, right = placed.expressions()
        for node in others:
            expression(node)
        (distribution if isinstance(placed.statement, tree.Draw) else expression)(right)
    for placed in flatten(reading.prelude):
        if isinstance(placed.statement, tree.Draw):
            _require_drawable(placed.right)


def _require_drawable(call: tree.Expression) -> None:
    form = calls.resolve(call).form
    if form.draw is None and form.name not in macros.OBSERVABLE:
        cause = "a data block draws its values, and this distribution cannot be drawn from"
        raise ModelError(cause, call.span, "give it a proper one, or move it to the model block")


def order(by_name: dict[str, list[Placed]]) -> tuple[list[str], set[str]]:
    """The defined names, each after those whose values it uses, and those that use each other."""
    names = list(by_name)
    number = {name: k for k, name in enumerate(names)}
    pairs = [
        (number[name], number[other])
        for name, statements in by_name.items()
        for other in sorted(set().union(*(placed.mentions(_OF_SHAPES) for placed in statements)))
        if other in number
    ]
    users, used = np.array(pairs, np.int32).reshape(-1, 2).T
    matrix = coo_array((np.ones(len(users)), (users, used)), (len(names),) * 2)
    # SciPy numbers strong components as it finishes them, so each follows all that it points to.
    _, component = connected_components(matrix, connection="strong")
    circular = {names[k] for k in users[component[users] == component[used]]}
    return [names[k] for k in np.argsort(component, kind="stable")], circular
