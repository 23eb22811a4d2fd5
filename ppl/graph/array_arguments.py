"""Fits the value and the arguments of an array distribution to one node at a time.

A node takes the last axes of each. The axes before those are run as loops, and broadcast.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ppl.distributions import ArrayForm
from ppl.graph.rows import Array, Position, Shape, size_of
from ppl.graph.scope import Scope, describe, mismatch
from ppl.syntax import tree

RANKS = ("one number", "a vector", "a matrix")


class Fitted(NamedTuple):
    """One node in each row of `scope`, all of whose sized axes have the length `side`."""

    scope: Scope
    x: tree.Expression
    arguments: list[tree.Expression]
    side: Array


def leading_axes(scope: Scope, array: tree.Expression, rank: int) -> Shape:
    """The axes along which an array holds several values of some rank. A column is one vector."""
    shape = scope.shape(array)
    return shape[: len(shape) - rank] if len(_long_axes(shape)) > rank else ()


def fit(
    scope: Scope,
    form: ArrayForm,
    x: tree.Expression,
    arguments: Sequence[tree.Expression],
    whole: tree.Expression,
    position: Position,
) -> Fitted:
    """The node at a position along the first axes of `whole`."""
    counters = [tree.Name(f"#node{axis}", whole.span) for axis in range(len(position))]
    scope = scope.counting({c.name: p + 1 for c, p in zip(counters, position, strict=True)})
    x = _of_rank(scope, _trailing(scope, x, form.rank, counters, whole), form, "value", form.rank)
    named = {}
    for (name, rank), written in zip(form.parameters.items(), arguments, strict=True):
        argument = _trailing(scope, written, rank, counters, whole)
        if rank == 1 and not scope.shape(argument):  # A number stands for a constant vector.
            length = tree.Call("length", (x,), x.span)
            argument = tree.Call("rep", (argument, length), argument.span)
        named[name] = _of_rank(scope, argument, form, name, rank)
    sized = [x] * bool(form.rank) + [named[name] for name in form.sized]
    return Fitted(scope, x, list(named.values()), _common_side(scope, form, sized))


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if (extent != 1).any()]


def _trailing(
    scope: Scope,
    array: tree.Expression,
    rank: int,
    counters: list[tree.Name],
    whole: tree.Expression,
) -> tree.Expression:
    """The last `rank` axes of an array. Those before them broadcast against the counters."""
    shape = scope.shape(array)
    extra = len(shape) - rank
    if extra <= 0:
        return array
    long = _long_axes(shape)
    indexes: list[tree.Expression] = [tree.Number(1, array.span)] * len(shape)
    own = long if len(long) == rank and array is not whole else range(extra, len(shape))
    for axis in own:
        indexes[axis] = tree.Range(None, None, array.span)
    for axis in (axis for axis in long if axis not in own):
        outer = len(counters) - extra + axis
        if outer < 0:
            raise scope.error(array, f"this must be {RANKS[rank]}, but it is {describe(shape)}")
        if (wrong := shape[axis] != scope.shape(whole)[outer]).any():
            raise mismatch(scope, (whole, scope.shape(whole)), array, wrong)
        indexes[axis] = counters[outer]
    return tree.Call("element", (array, *indexes), array.span)


def _of_rank(
    scope: Scope, array: tree.Expression, form: ArrayForm, name: str, rank: int
) -> tree.Expression:
    """The array, if it has enough axes. A single number has as many as are wanted."""
    shape = scope.shape(array)
    if len(shape) >= rank:
        return array
    if (size_of(shape) != 1).any():
        cause = f"the {name} of {form.name} must be {RANKS[rank]}, not {describe(shape)}"
        raise scope.error(array, cause)
    return tree.Call("element", (array, *[tree.Range(None, None, array.span)] * rank), array.span)


def _common_side(scope: Scope, form: ArrayForm, arrays: Sequence[tree.Expression]) -> Array:
    first = arrays[0], scope.shape(arrays[0])
    side = first[1][0]
    for array in arrays:
        for extent in scope.shape(array):
            if (extent != side).any():
                fix = f"for {form.name} all these axes must have one length"
                raise mismatch(scope, first, array, extent != side, fix)
    return side
