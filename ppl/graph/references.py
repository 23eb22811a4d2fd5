"""Names and indexes: which elements an expression means, and what stands for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl.graph.choices import Choice, choice, choose
from ppl.graph.rows import (
    ONE,
    ZERO,
    Array,
    Position,
    Shape,
    at,
    compact,
    each_at,
    full,
    nearly_whole,
    size_of,
)
from ppl.graph.scope import Scope, Split, Value, broadcast_shapes, describe, mismatch, spell
from ppl.graph.variables import Site, Variable, element_name
from ppl.syntax import tree

_MOST_DEFINERS = 6  # an array in more pieces than this is read from the state
_MOST_SPLITS = 3
_TESTS = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not")

Place = Array | Choice


def range_ends(scope: Scope, node: tree.Range, extent: Array | None) -> tuple[Array, Array]:
    """A range's first value and its length. `extent` is the length of the axis that it indexes."""
    if (node, "ends") not in scope.memory:
        ends = {"the start of a range": node.first, "the end of a range": node.last}
        numbers = [end and scope.whole_numbers(end, what) for what, end in ends.items()]
        scope.memory[node, "ends"] = numbers
    first, last = scope.memory[node, "ends"]
    first, extent = ONE if first is None else first, extent if last is None else last
    if extent is None:
        raise scope.error(node, "this range has no end", help="write it as first:last")
    return first, compact(np.maximum(extent - first + 1, 0))


def _split(node: tree.Index | tree.Call) -> tuple[tree.Expression, tuple[tree.Expression, ...]]:
    """The array and the indexes of `a[i, j]` or `element(a, i, j)`."""
    if isinstance(node, tree.Index):
        return tree.Name(node.name, node.span), node.indexes
    return node.arguments[0], node.arguments[1:]


def _title(array: tree.Expression) -> str:
    return array.name if isinstance(array, tree.Name) else array.span.text


def extents(scope: Scope, node: tree.Index | tree.Call) -> Shape:
    """The indexed array's shape. A single number also answers to `a[1]`."""
    array, indexes = _split(node)
    shape = scope.shape(array)
    if len(shape) == len(indexes):
        return shape
    if (size_of(shape) == 1).all():
        return (ONE,) * len(indexes)
    raise scope.error(
        node,
        f"'{_title(array)}' is {describe(shape)}, so it takes {len(shape)}"
        f" {'index' if len(shape) == 1 else 'indexes'}, not {len(indexes)}",
        help="write ':' for an axis that is taken whole",
    )


def axes(scope: Scope, node: tree.Index | tree.Call) -> tuple[Shape, list[slice]]:
    """The shape of an indexed array, and the axes of it that each index runs over."""
    _, indexes = _split(node)
    gathers = [i for i in indexes if not isinstance(i, tree.Range) and scope.shape(i)]
    paired = len(gathers) > 1 and scope.builder.reading.pairs_indexes
    shape: Shape = ()
    spans: list[slice] = []
    for axis, index in enumerate(indexes):
        if isinstance(index, tree.Range):
            extent = extents(scope, node)[axis] if index.last is None else None
            own: Shape = (range_ends(scope, index, extent)[1],)
        elif paired and index in gathers[1:]:
            spans.append(spans[indexes.index(gathers[0])])
            continue
        elif paired and index is gathers[0]:
            own = broadcast_shapes(scope, node, gathers)
        else:
            own = scope.shape(index)
        spans.append(slice(len(shape), len(shape) + len(own)))
        shape += own
    return shape, spans


def indexed_value(scope: Scope, node: tree.Index | tree.Call, position: Sequence[Place]) -> Value:
    array, indexes = _split(node)
    _, spans = axes(scope, node)
    places: list[Place] = []
    for index, span, extent in zip(indexes, spans, extents(scope, node), strict=True):
        own = position[span]
        if isinstance(index, tree.Range):
            first, count = range_ends(scope, index, extent)
            for end in (first, first + count - 1):
                require_within(scope, index, np.where(count > 0, end, 1), extent, _title(array))
            (place,) = own
            shifted = np.asarray(first - 1 + (place.first if isinstance(place, Choice) else place))
            places.append(replace(place, first=shifted) if isinstance(place, Choice) else shifted)
            continue
        fixed = tuple(place for place in own if not isinstance(place, Choice))
        if len(fixed) < len(own):
            return choose(scope, node, position, lambda part, where: part.value(node, where), node)
        value = scope.broadcast(index, fixed)
        if isinstance(value, np.ndarray):
            require_within(scope, index, value, extent, _title(array), fixed)
            places.append(np.asarray(np.round(value).astype(np.int64) - 1))
        else:
            places.append(choice(scope, index, value, extent, _title(array)))
    rank = len(scope.shape(array))
    return _element(scope, node, array, places if rank == len(places) else [ZERO] * rank)


def _element(
    scope: Scope, node: tree.Expression, array: tree.Expression, places: Sequence[Place]
) -> Value:
    def build(part: Scope, where: Position) -> Value:
        if isinstance(array, tree.Name):
            return named_value(part, array.name, node, where)
        return part.value(array, where)

    fixed = tuple(place for place in places if not isinstance(place, Choice))
    if len(fixed) == len(places):
        return build(scope, fixed)
    match array:
        case tree.Index() | tree.Call("element"):
            return indexed_value(scope, array, places)
    return choose(scope, node, places, build, array)


def require_within(
    scope: Scope,
    index: tree.Expression,
    values: Array,
    extent: Array,
    array: str,
    position: Position = (),
) -> None:
    whole = nearly_whole(values)
    wrong = ~(whole & (values > 0.5) & (values < extent + 0.5))
    if not wrong.any():
        return
    row = int(np.argmax(wrong))
    value, limit = float(at(values, row)), at(extent, row)
    text = spell(index.span.text, scope.counters, row)
    if position and isinstance(index, tree.Name):
        text += f"[{','.join(str(place + 1) for place in each_at(position, row))}]"
    simple = isinstance(index, tree.Range) or scope.builder.names(index) <= scope.counters.keys()
    found = f"index {value:g}" if simple else f"index {text} = {value:g}"
    if not at(whole, row):
        raise scope.gap(index, f"{found} of '{array}' is not a whole number", wrong)
    fix = f"'{array}' has {limit} elements along this axis: check the data and the loop's bounds"
    if value < 1:
        fix = "indexes start at 1" + _below_one(scope, index, value)
    elif limit == 1 and array not in scope.builder.data.arrays:
        fix = f"'{array}' has one element: give its size where it is defined, as in '{array}[1:K]'"
    raise scope.gap(index, f"{found} is outside the range 1..{limit:g} of '{array}'", wrong, fix)


def _below_one(scope: Scope, index: tree.Expression, value: float) -> str:
    """What was probably meant by an index below 1."""
    if isinstance(index, tree.Name | tree.Index) and index.name not in scope.counters:
        return ": add 1 to codes that start at 0"
    if isinstance(index, tree.Call) and index.function in _TESTS:
        return ", and a test is no mask: multiply by it, as in sum(x * (g == 1))"
    return ", and do not count from the end: the last is x[length(x)]" * (value < 0)


def in_array(scope: Scope, node: tree.Expression, position: Position) -> Position:
    """For labels: the place in the array of each range of a slice, and 0 for its other indexes."""
    if not isinstance(node, tree.Index):
        return position
    triples = zip(node.indexes, axes(scope, node)[1], extents(scope, node), strict=True)
    return tuple(
        np.asarray(range_ends(scope, index, extent)[0] - 1 + position[span][0])
        if isinstance(index, tree.Range)
        else ZERO
        for index, span, extent in triples
    )


def element_label(scope: Scope, node: tree.Expression, position: Position) -> str:
    """What explanations call part of an array: `X[:, 2]` where all rows are in its column 2."""
    if not isinstance(node, tree.Name | tree.Index) or all(place.ndim for place in position):
        return scope.builder.label(node)
    shown = [":" if place.ndim else str(place + 1) for place in position]
    if isinstance(node, tree.Index) and len(node.indexes) == len(position):
        return f"{node.name}[{', '.join(map(_index_label, node.indexes, shown))}]"
    return f"{node.name}[{', '.join(shown)}]"


def _index_label(index: tree.Expression, shown: str) -> str:
    return shown if isinstance(index, tree.Range) and shown != ":" else index.span.text or shown


def named_value(scope: Scope, name: str, node: tree.Expression, position: Position) -> Value:
    """An element of a loop counter, of the data or of a variable."""
    builder = scope.builder
    if name in scope.counters:
        return scope.counters[name].astype(float)
    variable = builder.layout.variable(name)
    shape = builder.layout.shape(name, node)
    flat = ZERO
    for place, length in zip(position, shape, strict=True):
        flat = np.asarray(flat * length + place)
    if variable is not None:
        label = element_label(scope, node, position)
        return _variable_value(scope, variable, node, label, compact(flat))
    values = np.asarray(builder.layout.data(name, node)[position])
    _require_defined(scope, node, name, shape, flat, np.isnan(values))
    return values


def _require_defined(
    scope: Scope, node: tree.Expression, name: str, shape: tuple[int, ...], flat: Array, gaps: Array
) -> None:
    if not gaps.any():
        return
    row = int(np.argmax(gaps))
    element = element_name(name, shape, int(at(flat, row)))
    if name in scope.builder.data.arrays:
        cause = f"{element} is missing from the data, and has no distribution"
        fix = f"give '{name}' a distribution with '~', so that missing values are sampled"
    else:
        cause = f"{element} is used but never defined"
        fix = "check the indexes and the loops' bounds"
        variable = scope.builder.layout.variable(name)
        if variable and np.flatnonzero(variable.site >= 0).tolist() == [variable.size - 1]:
            target = variable.sites[0].statement.target.span.text
            fix = f"'{target}' defines that one element, not a size: write a range, as in '1:N'"
    raise scope.gap(node, cause, gaps, fix)


def _variable_value(
    scope: Scope, variable: Variable, node: tree.Expression, label: str, flat: Array
) -> Value:
    """Deterministic elements are written out where they are used, unless they are stored."""
    builder, cells = scope.builder, variable.start + flat
    site_of = np.asarray(variable.site[flat])
    gaps = (site_of < 0) & ~builder.cells.known[cells]
    _require_defined(scope, node, variable.name, variable.shape, flat, gaps)
    present = np.flatnonzero(np.bincount(site_of[site_of >= 0]))
    written_out = [k for k in present if builder.writes_out(variable.sites[k])]
    if not written_out or builder.cells.known[cells].all():
        return scope.read(label, cells)
    labels = compact(np.where(np.isin(site_of, written_out), site_of, -1))
    if labels.ndim == 0:
        return _write_out(scope, variable.sites[int(labels)], np.asarray(variable.element[flat]))
    few = len(written_out) <= _MOST_DEFINERS and scope.splits < _MOST_SPLITS
    if few or scope.options is not None:
        raise Split(full(labels, scope.rows))
    return scope.read(label, cells)


def _write_out(scope: Scope, site: Site, elements: Array) -> Value:
    key = (site, scope.table, elements.tobytes())
    memory = scope.builder.written_out
    if key not in memory:
        instance = np.asarray(site.instance[elements])
        counters = {name: at(values, instance) for name, values in site.counters.items()}
        scope.builder.note_depth(site.depth + 1)
        inner = replace(scope, counters=counters)
        memory[key] = assigned_value(inner, site, each_at(site.position, elements))
    return memory[key]


def assigned_value(scope: Scope, site: Site, position: Position) -> Value:
    assert isinstance(site.statement, tree.Assign)
    return fitted(scope, site.statement.value, site, position)


def fitted(scope: Scope, node: tree.Expression, site: Site, position: Position) -> Value:
    """An element of a right-hand side: broadcast, or matched with axes of length 1 left out."""
    shape = scope.shape(node)
    long = [axis for axis, extent in enumerate(shape) if (extent != 1).any()]
    places = [p for p, extent in zip(position, site.shape, strict=True) if (extent != 1).any()]
    if len(long) != len(places):
        return scope.broadcast(node, position)
    chosen = dict(zip(long, places, strict=True))
    return scope.broadcast(node, tuple(chosen.get(axis, ZERO) for axis in range(len(shape))))


def require_fit(scope: Scope, node: tree.Expression, target: tree.Target, wanted: Shape) -> None:
    """Check that `fitted` can match a right-hand side with its target."""
    shape = scope.shape(node)
    own, room = ([e for e in one if (e != 1).any()] for one in (shape, wanted))
    if len(own) != len(room):
        if own and not scope.builder.reading.broadcasts:
            raise mismatch(scope, (target, wanted), node, ONE)
        own, room = list(shape), [ONE] * len(shape) + list(wanted)
    for length, needed in zip(reversed(own), reversed(room), strict=False):
        if (wrong := (length != needed) & (length != 1)).any():
            raise mismatch(scope, (target, wanted), node, wrong)
