"""The functions of whole arrays: for each, its shape and its element at a position."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ppl import algebra
from ppl.errors import Notice
from ppl.graph import reductions, references
from ppl.graph import rows as rowwise
from ppl.graph.definitions import Application, Formula
from ppl.graph.rows import ONE, ZERO, Array, Position, Shape, full, size_of
from ppl.graph.scope import Scope, Value, broadcast_shapes, describe, mismatch, require_uniform
from ppl.graph.table import Read, Table
from ppl.syntax import tree


@dataclass(frozen=True)
class ArrayFunction:
    least: int
    most: int | None
    shape: Callable[[Scope, tree.Call], Shape]
    value: Callable[[Scope, tree.Call, Position], Value]


def _scalar(scope: Scope, node: tree.Call) -> Shape:
    return ()


def _ranked(scope: Scope, node: tree.Call, rank: int, argument: int = 0) -> Shape:
    """The shape of an argument that must be a vector or a square matrix."""
    array = node.arguments[argument]
    shape = scope.shape(array)
    if (size_of(shape) == 1).all():
        return (ONE,) * rank
    if len(shape) != rank or (shape[0] != shape[-1]).any():
        wanted = "a vector" if rank == 1 else "a square matrix"
        raise scope.error(array, f"this must be {wanted}, but it is {describe(shape)}")
    return shape


def _literal_shape(scope: Scope, node: tree.Call) -> Shape:
    first, *others = (scope.shape(part) for part in node.arguments)
    for part, shape in zip(node.arguments[1:], others, strict=True):
        differing = ((a != b).any() for a, b in zip(shape, first, strict=False))
        if len(shape) != len(first) or any(differing):
            cause = f"this is {describe(shape)}, but the list begins with {describe(first)}"
            raise scope.error(part, cause)
    return (np.asarray(len(node.arguments)), *first)


def _literal(scope: Scope, node: tree.Call, position: Position) -> Value:
    if all(isinstance(part, tree.Number) for part in node.arguments):
        return np.asarray(np.array([getattr(n, "value", 0.0) for n in node.arguments])[position[0]])
    (part,) = require_uniform(position[0])
    return scope.value(node.arguments[part], position[1:])


def _column_major(scope: Scope, array: tree.Expression, flat: Array) -> Value:
    return scope.value(array, rowwise.unravel(flat, scope.shape(array)[::-1])[::-1])


def _concat_shape(scope: Scope, node: tree.Call) -> Shape:
    return (np.asarray(sum(size_of(scope.shape(part)) for part in node.arguments)),)


def _concat(scope: Scope, node: tree.Call, position: Position) -> Value:
    if all(isinstance(part, tree.Number) for part in node.arguments):
        return _literal(scope, node, position)
    starts = [ZERO]
    for part in node.arguments[:-1]:
        starts.append(starts[-1] + size_of(scope.shape(part)))
    (which,) = require_uniform(np.asarray(sum(position[0] >= start for start in starts) - 1))
    return _column_major(scope, node.arguments[which], np.asarray(position[0] - starts[which]))


def _whole_vector(scope: Scope, vector: tree.Expression, what: str) -> Array:
    """A fixed vector of whole numbers that is the same in every row."""
    require_uniform(scope.distinct(vector)[1])
    inner, _, position = scope.take(np.zeros(1, int)).expand(scope.shape(vector), vector)
    return full(inner.whole_numbers(vector, what, position), inner.rows)


def _rep_shape(scope: Scope, node: tree.Call) -> Shape:
    vector, times = node.arguments
    if not scope.shape(times):
        count = np.maximum(scope.whole_numbers(times, "the number of repeats"), 0)
        return (np.asarray(size_of(scope.shape(vector)) * count),)
    total = tree.Call("sum", (times,), times.span)
    if (size_of(scope.shape(vector)) != size_of(scope.shape(times))).any():
        raise scope.error(times, "there must be one count, or one for each element")
    return (scope.whole_numbers(total, "the number of repeats"),)


def _rep(scope: Scope, node: tree.Call, position: Position) -> Value:
    vector, times = node.arguments
    if not scope.shape(times):
        return _column_major(scope, vector, np.asarray(position[0] % size_of(scope.shape(vector))))
    counts = _whole_vector(scope, times, "the number of repeats")
    if (counts < 0).any():
        raise scope.error(times, "the number of repeats must not be negative")
    which = np.searchsorted(np.cumsum(counts), position[0], side="right")
    return _column_major(scope, vector, np.asarray(which))


def _transpose_shape(scope: Scope, node: tree.Call) -> Shape:
    shape = scope.shape(node.arguments[0])
    return (ONE, *shape) if len(shape) == 1 else shape[::-1]


def _transpose(scope: Scope, node: tree.Call, position: Position) -> Value:
    (array,) = node.arguments
    return scope.value(array, position[::-1][: len(scope.shape(array))])


def _outer(scope: Scope, node: tree.Call, position: Position) -> Value:
    pairs = zip(node.arguments, position, strict=True)
    values = [scope.broadcast(vector, (place,)) for vector, place in pairs]
    return scope.builder.apply(scope, "*", node.arguments, values)


def _diag_shape(scope: Scope, node: tree.Call) -> Shape:
    """As in R: the identity of a size, a diagonal matrix of a vector, or a matrix's diagonal."""
    (argument,) = node.arguments
    if not (shape := scope.shape(argument)):
        return (np.maximum(scope.whole_numbers(argument, "the size of a matrix"), 0),) * 2
    return shape * 2 if len(shape) == 1 else _ranked(scope, node, 2)[:1]


def _diag(scope: Scope, node: tree.Call, position: Position) -> Value:
    (argument,) = node.arguments
    if len(position) == 1:
        return scope.broadcast(argument, position * 2)
    on_diagonal = np.asarray(position[0] == position[1], float)
    if not scope.shape(argument):
        return on_diagonal
    (on,) = require_uniform(on_diagonal)
    return scope.value(argument, position[:1]) if on else np.asarray(0.0)


def _dim(scope: Scope, node: tree.Call, position: Position) -> Value:
    (axis,) = require_uniform(position[0])
    return (scope.shape(node.arguments[0]) or (ONE,))[axis].astype(float)


def _components(scope: Scope, node: tree.Call, position: Position) -> Value:
    adjacent, counts = (_whole_vector(scope, part, "a neighbour list") for part in node.arguments)
    size = len(counts)
    inside = np.isin(adjacent, range(1, size + 1)).all()
    if counts.sum() != len(adjacent) or counts.min() < 0 or not inside:
        cause = f"the neighbour list must hold {counts.sum()} numbers between 1 and {size}"
        raise scope.error(node.arguments[0], cause)
    starts = rowwise.offsets_of(counts)
    pairs = csr_array((np.ones(len(adjacent)), adjacent - 1, starts), (size, size))
    if (pairs - pairs.T).count_nonzero():
        message = (
            f"{scope.builder.statement}: some areas are not neighbours of their own neighbours, "
            "and such pairs get half the precision: list each pair in both directions"
        )
        warnings.warn(message, Notice, stacklevel=1)
    return np.asarray(float(connected_components(pairs, directed=False)[0]))


def _nonzero_shape(scope: Scope, node: tree.Call) -> Shape:
    kept, parent = scope.nonzero(node.arguments[0])
    return (np.bincount(parent[kept], minlength=scope.rows),)


def _nonzero(scope: Scope, node: tree.Call, position: Position) -> Value:
    """The indexes of a vector's elements, but for those that the data make 0."""
    first, group = scope.distinct(node)
    kept, parent = scope.take(first).nonzero(node.arguments[0])
    starts, chosen = np.searchsorted(parent, group), np.flatnonzero(kept)
    return chosen[np.searchsorted(chosen, starts) + position[0]] - starts + 1.0


def _reduction(operation: str) -> ArrayFunction:
    def value(scope: Scope, node: tree.Call, position: Position) -> Value:
        (array,) = node.arguments
        if not scope.shape(array):
            return scope.value(array)
        return reductions.reduce(scope, node, (), reductions.over_elements(scope, operation, array))

    return ArrayFunction(1, 1, _scalar, value)


def require_inner_product(scope: Scope, node: tree.Call) -> None:
    """Broadcasting would sum a matrix times a vector to one number, which is never meant."""
    left, right = node.arguments
    size = size_of(broadcast_shapes(scope, node, node.arguments))
    for operand in node.arguments:
        own = size_of(scope.shape(operand))
        if (wrong := (own != 1) & (own != size)).any():
            fix = "'inprod' gives one number; a matrix times a vector is written with '@'"
            raise mismatch(scope, (left, scope.shape(left)), right, wrong, fix)


def _product(scope: Scope, node: tree.Call, position: Position) -> Value:
    return reductions.reduce(scope, node, position, reductions.over_inner_axis(scope, node))


def _cumsum(scope: Scope, node: tree.Call, position: Position) -> Value:
    """A recursion in cells of its own, so that the work is linear in the length."""
    require_uniform(_ranked(scope, node, 1)[0])
    builder, label = scope.builder, scope.builder.label(node)
    terms, group = scope.store_array(node.arguments[0])
    key, place = ("cumsum", terms.shape, terms.tobytes()), builder.place(node)
    if key not in builder.remembered:
        later = builder.cells.allocate(terms[:, 1:].size, place)
        sums = builder.remembered[key] = np.c_[terms[:, 0], later.reshape(len(terms), -1)]
        if builder.cells.are_settled(terms):
            builder.cells.fix(sums, np.cumsum(builder.cells.values[terms], axis=1))
        elif len(later):
            table = Table(len(later))
            before = table.add(Read, label, sums[:, :-1].ravel())
            term = table.add(Read, builder.label(node.arguments[0]), terms[:, 1:].ravel())
            builder.add(Formula(later[:, None], place, table, before + term))
    return scope.read(label, builder.remembered[key][group, position[0]])


def _routine(name: str) -> ArrayFunction:
    routine = algebra.ROUTINES[name]

    def shape(scope: Scope, node: tree.Call) -> Shape:
        return _ranked(scope, node, routine.rank)[:1] * routine.result_rank

    def value(scope: Scope, node: tree.Call, position: Position) -> Value:
        if (picked := reductions.lifted(scope, node, position)) is not None:
            return picked
        (side,) = require_uniform(_ranked(scope, node, routine.rank)[0])
        inputs, group = scope.store_array(node.arguments[0])
        original = scope.builder.inverted.get(inputs.tobytes()) if routine.rank == 2 else None
        flat = sum(place * side**power for power, place in enumerate(position[::-1]))
        if original is not None and name == "inverse":
            return scope.read(scope.builder.label(node), original[group, flat])
        sign = 1
        if original is not None and name == "logdet":
            inputs, sign = original, -1
        outputs = _applied(scope, node, name, side, inputs)
        result = scope.read(scope.builder.label(node), outputs[group, flat])
        if not isinstance(result, np.ndarray):
            return sign * result
        if np.isnan(result).any():
            (argument,) = node.arguments
            cause = f"'{scope.builder.label(argument)}' {_DEMANDS.get(name, 'must be finite')}"
            raise scope.gap(argument, cause, np.isnan(result))
        return np.asarray(sign * result)

    return ArrayFunction(1, 1, shape, value)


_DEMANDS = {
    "inverse": "must be invertible",
    "logdet": "must be symmetric and positive definite",
    "eigenvalues": "must be symmetric",
    "stationary": "must have rows that sum to 1, and one closed class of states",
}


def _applied(scope: Scope, node: tree.Call, name: str, side: int, inputs: Array) -> Array:
    builder, routine = scope.builder, algebra.ROUTINES[name]
    key = (name, side, inputs.tobytes())
    if key not in builder.remembered:
        place = builder.place(node)
        outputs = builder.cells.allocate(len(inputs) * side**routine.result_rank, place)
        outputs = builder.remembered[key] = outputs.reshape(len(inputs), -1)
        builder.add(Application(outputs, place, name, routine, side, inputs))
        if name == "inverse":
            builder.inverted[outputs.tobytes()] = inputs
    return builder.remembered[key]


def range_value(scope: Scope, node: tree.Range, position: Position) -> Array:
    first, _ = references.range_ends(scope, node, None)
    return np.asarray(first + position[0], float)


ARRAY_FUNCTIONS: dict[str, ArrayFunction] = {
    "array": ArrayFunction(1, None, _literal_shape, _literal),
    "concat": ArrayFunction(1, None, _concat_shape, _concat),
    "rep": ArrayFunction(2, 2, _rep_shape, _rep),
    "transpose": ArrayFunction(1, 1, _transpose_shape, _transpose),
    "element": ArrayFunction(
        2, None, lambda s, n: references.axes(s, n)[0], references.indexed_value
    ),
    "outer": ArrayFunction(2, 2, lambda s, n: _ranked(s, n, 1, 0) + _ranked(s, n, 1, 1), _outer),
    "diagonal": ArrayFunction(
        1, 1, lambda s, n: _ranked(s, n, 2)[:1], lambda s, n, p: s.broadcast(n.arguments[0], p * 2)
    ),
    "diag": ArrayFunction(1, 1, _diag_shape, _diag),
    "length": ArrayFunction(
        1, 1, _scalar, lambda s, n, p: size_of(s.shape(n.arguments[0])).astype(float)
    ),
    "dim": ArrayFunction(
        1, 1, lambda s, n: (np.asarray(max(len(s.shape(n.arguments[0])), 1)),), _dim
    ),
    "cumsum": ArrayFunction(1, 1, lambda s, n: _ranked(s, n, 1), _cumsum),
    "#nonzero": ArrayFunction(1, 1, _nonzero_shape, _nonzero),
    "components": ArrayFunction(2, 2, _scalar, _components),
    "@": ArrayFunction(2, 2, reductions.product_shape, _product),
    **{name: _reduction(operation) for name, operation in reductions.OPERATIONS.items()},
    **{name: _routine(name) for name in algebra.ROUTINES},
}
