"""Names what the rows of a factor read, as seen from one element of a variable.

For `x[t]`, the rows of `x[t] ~ Normal(x[t - 1], 1)` in which it is the parent speak of `x[t + 1]`.
Indexes are worked out from the cells that are read, and the user's text fills in the rest.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from sympy import Expr, Symbol

from ppl import algebra
from ppl.distributions import ArrayForm
from ppl.graph import Factor, Graph, Leaf, Pick, Read, calls, rewrite
from ppl.graph.rows import Array, compact, full
from ppl.graph.variables import Site, Variable
from ppl.plan import explain_labels as labels
from ppl.plan.explain_notation import Over, plain, without_minus
from ppl.symbolic.conditionals import cell_reads, source_of
from ppl.syntax import tree

_BUILT_IN = re.compile(r" \+ -|\b(dim|lgamma)\(")


def site_of(graph: Graph, cell: int) -> tuple[Variable, Site]:
    variable = graph.variable_at(cell)
    assert variable is not None
    return variable, variable.sites[variable.site[cell - variable.start]]


def array_named(graph: Graph, name: str) -> Array:
    if (variable := graph.variables.get(name)) is not None:
        return graph.values[variable.start : variable.start + variable.size].reshape(variable.shape)
    return graph.data.arrays.get(name, np.zeros(()))


def _letter(graph: Graph, taken: Collection[str]) -> str:
    letters = itertools.chain("ijklmn", (f"i{n}" for n in itertools.count(1)))
    used = (taken, graph.variables, graph.data.arrays)
    return next(letter for letter in letters if not any(letter in names for names in used))


def _indexes(variable: Variable, cells: Array) -> list[Array]:
    places = np.unravel_index(cells - variable.start, variable.shape) if variable.shape else ()
    return [place + 1 for place in places]


def _written(graph: Graph, text: str, rank: int) -> list[str]:
    """The indexes in a reference's text, which are empty if it does not show them."""
    found = labels.reference(text, lambda name: array_named(graph, name).ndim)
    return found[1] if found and len(found[1]) == rank else [""] * rank


@dataclass(frozen=True)
class Element:
    """Stands for any of some cells of one statement. An index that they share is a number."""

    variable: Variable
    cells: Array
    indexes: tuple[str, ...]

    @staticmethod
    def of(graph: Graph, cells: Array) -> Element:
        variable, site = site_of(graph, cells[0])
        written = _written(graph, site.statement.target.span.text, len(variable.shape))
        indexes: list[str] = []
        for text, values in zip(written, map(compact, _indexes(variable, cells)), strict=True):
            own = text in site.counters and text not in indexes
            letter = text if own else _letter(graph, [*site.counters, *indexes])
            indexes.append(letter if values.ndim else str(values))
        return Element(variable, cells, tuple(indexes))

    @property
    def text(self) -> str:
        return labels.indexed(self.variable.name, list(self.indexes))

    def extent(self, graph: Graph) -> str:
        """Which elements these are, unless the text says it."""
        if len(self.cells) in (1, np.count_nonzero(graph.drawn[self.variable.cells])):
            return ""
        axes = list(zip(self.indexes, _indexes(self.variable, self.cells), strict=True))
        if math.prod(int(np.ptp(values)) + 1 for _, values in axes) == len(self.cells):
            ranges = [
                f"{name} in {values.min()}:{values.max()}"
                for (name, values), length in zip(axes, self.variable.shape, strict=True)
                if 0 < np.ptp(values) < length - 1
            ]
            return f", for {', '.join(ranges)}" if ranges else ""
        return f", for {len(self.cells):,} elements such as {graph.cell_name(self.cells[0])}"


@dataclass
class _Axis:
    """A whole number for each row, which is written `shown`. One that is not `bound` is summed."""

    values: Array
    shown: str
    bound: bool = False
    counted_by: str = ""  # the text that ends its range, if that starts at 1


class Rows:
    """`x` is the read that means the element, and `cells` its cells: a row for each row, with one
    column for each option. Only the first `rank` indexes of the element matter."""

    def __init__(
        self,
        graph: Graph,
        factor: Factor,
        element: Element,
        x: Expr | None = None,
        cells: Array | None = None,
        rank: int | None = None,
    ):
        self.graph, self.factor, self.element, self._cells = graph, factor, element, cells
        self.owner, self.site = site_of(graph, factor.owners[0])
        self._axes: list[_Axis] = []
        self._counters: dict[str, _Axis] = {}
        self._position: list[tuple[_Axis, str]] = []
        self._inner: list[_Axis] = []  # axes within an array node's density
        self._lookups: list[tuple[str | None, str]] = []  # an index's text, and what it equals
        self._conditions: list[str] = []
        self._varying: set[Expr] = set()
        if np.isin(factor.owners, self.site.cells).all():
            self._add_statement_axes()
        if x is not None and cells is not None:
            self._bind(x, cells, rank)
        for axis in self._axes:
            if not axis.bound and axis.shown in ("", *element.indexes):
                axis.shown = self._fresh()

    def _fresh(self) -> str:
        return _letter(self.graph, [*self.element.indexes, *(axis.shown for axis in self._axes)])

    def _rank(self, name: str) -> int:
        array = array_named(self.graph, name)
        return 0 if name in self._counters or array.size == 1 else array.ndim

    def _axis(self, values: Array, shown: str = "", end: re.Match[str] | None = None) -> _Axis:
        same = compact(values).ndim == 0
        text = f"{values[0]:g}" if same else shown
        self._axes.append(axis := _Axis(values, text, same, end[1] if end else ""))
        return axis

    def _add_statement_axes(self) -> None:
        site, owners, span = self.site, self.factor.owners, self.site.statement.span
        instances = site.instance[self.owner.element[owners - self.owner.start]]
        for name, values in site.counters.items():
            loop = rf"(?s).*\b{re.escape(name)}\s+in\s+1\s*:\s*([\w.]+)\s*[){{]"
            end = re.match(loop, span.source.text[: span.start])
            self._counters[name] = self._axis(full(values, site.instances)[instances], name, end)
        written = _written(self.graph, site.statement.target.span.text, len(self.owner.shape))
        for text, values in zip(written, _indexes(self.owner, owners), strict=True):
            if (start := labels.range_start(text)) is not None:
                end = re.fullmatch(r"1\s*:\s*([\w.]+)", text)
                self._position.append((self._axis(values, "", end), start))

    @cached_property
    def _form_rank(self) -> int | None:
        """The rank of the statement's nodes, if its distribution takes arrays."""
        assert isinstance(self.site.statement, tree.Draw)
        form = calls.resolve(self.site.statement.distribution).form
        return form.rank if isinstance(form, ArrayForm) else None

    def _bind(self, x: Expr, cells: Array, rank: int | None) -> None:
        """Write the rows' indexes in terms of the element's, or else state a condition."""
        element, label = self.element, source_of(x).label
        written = _written(self.graph, label.rpartition("(")[2].rstrip(")"), len(element.indexes))
        axes = zip(element.indexes[:rank], written, _indexes(element.variable, cells), strict=False)
        for name, text, options in axes:
            values, whole = options[:, 0], labels.range_start(text) is not None
            looked_up = any(map(self._rank, labels.NAME.findall(text)))
            if (options != options[:, :1]).any() or (whole and self._is_outcome(values)):
                self._lookups.append((None if whole else text, name))
            elif name.isdecimal() and not (looked_up and len(values) > 1):
                continue
            elif (match := self._match(values, text)) and not match[0].bound:
                match[0].shown, match[0].bound = labels.shifted(name, -match[1]), True
            elif match:
                self._conditions.append(f"{labels.shifted(match[0].shown, match[1])} = {name}")
            elif whole:
                self._inner.append(axis := self._axis(values, name))
                axis.shown, axis.bound = name, True
            else:
                self._lookups.append((text, name))

    def _is_outcome(self, values: Array) -> bool:
        """Whether an index is the observed value of a node such as a Categorical."""
        owners = self.factor.owners
        observed = self._form_rank == 0 and self.graph.known[owners].all()
        return bool(observed and np.array_equal(self.graph.values[owners], values))

    def _match(self, values: Array, text: str = "") -> tuple[_Axis, int] | None:
        """The axis that differs from these values by a constant, and that constant."""
        if any(map(self._rank, labels.NAME.findall(text))) and labels.range_start(text) is None:
            return None
        gaps = ((axis, compact(values - axis.values)) for axis in self._axes)
        found = [(axis, int(gap)) for axis, gap in gaps if not gap.ndim and np.ptp(axis.values)]
        return min(found, key=lambda match: abs(match[1]), default=None)

    def text(self, text: str) -> str:
        """Some of the statement's text, for one row."""
        text = labels.renamed(text, {name: axis.shown for name, axis in self._counters.items()})
        if self._form_rank is None:
            position = [(axis.shown, start) for axis, start in self._position]
            text = labels.at_element(text, position, self._rank)
        return labels.tidy(text)

    @property
    def node(self) -> str:
        """The node that a row belongs to."""
        written = _written(self.graph, self.site.statement.target.span.text, len(self.owner.shape))
        ranges = [k for k, text in enumerate(written) if labels.range_start(text) is not None]
        kept = ranges[len(ranges) - (self._form_rank or 0) :]
        if len(kept) == len(written) and not any(written):
            return self.owner.name
        axes = enumerate(zip(written, _indexes(self.owner, self.factor.owners), strict=True))
        indexes = [self.text(t) or ":" if k in kept else self._index(v, t) for k, (t, v) in axes]
        return labels.indexed(self.owner.name, indexes)

    def _index(self, values: Array, text: str) -> str:
        whole = labels.range_start(text) is not None
        if whole and len(values) > 1 and self._is_outcome(values):
            return self.node
        if compact(values).ndim == 0:
            return str(values[0])
        if match := self._match(values, text):
            return labels.shifted(match[0].shown, match[1])
        if not whole:
            return self.text(text)
        axis = self._axis(values, self._fresh())
        for other in self._inner:
            if other.bound and (other.values != values).all():
                self._conditions.append(f"{axis.shown} ≠ {other.shown}")
        self._inner.append(axis)
        return axis.shown

    def _stored(self, label: str, cells: Array) -> str:
        """A read, which has a column of cells for each option."""
        variable, lead = self.graph.variable_at(cells[0, 0]), self.graph.lead[cells]
        if variable is None or variable is not self.graph.variable_at(cells.max()):
            if not label.startswith("inverse("):
                return self.text(label)
            places = np.divmod(
                (cells - lead)[:, 0], math.isqrt((self.graph.lead == lead[0, 0]).sum())
            )
            return labels.indexed(self.text(label), [self._index(p + 1, "") for p in places])
        indexes = []
        written = _written(self.graph, label, len(variable.shape))
        for text, options in zip(written, _indexes(variable, cells), strict=True):
            if (options == options[:, :1]).all():
                indexes.append(self._index(options[:, 0], text))
            else:
                indexes.append(self.node if labels.range_start(text) else self.text(text))
        return labels.indexed(variable.name, indexes)

    def _known(self, label: str, values: Array) -> Expr:
        if label.endswith(" + -1"):
            return self._known(label.removesuffix(" + -1"), values + 1) - 1
        if self._form_rank == 2 and label.startswith("-"):
            return -self._known(label.removeprefix("-"), -values)
        if label.startswith("inverse(inverse(") and label.endswith("))"):
            return self._known(label.removeprefix("inverse(inverse(").removesuffix("))"), values)
        named = any(not label.startswith("(", name.end()) for name in labels.NAME.finditer(label))
        if compact(values).ndim == 0 and (not named or _BUILT_IN.search(label)):
            return algebra.number(float(values[0]))
        text = self._looked_up(label, values) or self.text(label)
        if self._form_rank and self._inner and compact(values).ndim and text == self.text(label):
            inner = [axis.shown for axis in self._inner]
            text = labels.indexed(text, inner * 2 if self._is_square(label) else inner)
        return self._symbol(text, values)

    def _is_square(self, label: str) -> bool:
        return len(self._inner) == 1 and label.startswith(("inverse(", "outer("))

    def _looked_up(self, label: str, values: Array) -> str | None:
        """The element of an array of data that has these values, where ranges leave it open."""
        found = labels.reference(label, self._rank)
        array = array_named(self.graph, found[0] if found else "")
        if not found or len(found[1]) != array.ndim or not any(map(labels.range_start, found[1])):
            return None
        moving = [axis for axis in self._axes if np.ptp(axis.values) and axis.values.min() > 0]
        for axes in itertools.product([*moving, None], repeat=array.ndim):
            for place in _places(array, axes, values):
                names = [str(p) if a is None else a.shown for a, p in zip(axes, place, strict=True)]
                return labels.indexed(found[0], names)
        return None

    def _symbol(self, text: str, column: Array) -> Expr:
        symbol, words = Symbol(text, real=True), set(labels.NAME.findall(text))
        if words & set(self._summed) or (np.ptp(column) and words.isdisjoint(self.element.indexes)):
            self._varying.add(symbol)
        return symbol

    def shown(self, expression: Expr) -> Expr:
        """An expression of the factor, with symbols that name its leaves."""
        table = self.factor.table

        def name(node: Expr) -> Expr | None:
            source = source_of(node)
            if not isinstance(source, Leaf):
                return None
            column = full(table.columns[source], table.rows)
            if isinstance(source, Read):
                cells = table.options[source][column] if node != source else column[:, None]
                return self._symbol(self._stored(source.label, cells), column)
            if isinstance(node, Pick):
                return self._symbol(self._chosen(source.label), column)
            return self._known(source.label, column)

        def is_switch(node: Expr) -> bool:
            if not isinstance(node, Read) or not node.is_integer:
                return False
            low, high = self.graph.ranges.of(table, node)
            return bool(low.min() >= 0 and high.max() <= 1)

        expression = plain(expression, is_switch)
        named = {read: name(read) for read in cell_reads(expression)}
        return rewrite(expression, lambda node: named.get(node) or name(node))

    def _chosen(self, label: str) -> str:
        found = labels.reference(label, self._rank)
        if found is None:
            return self.text(label)
        indexes = [self.node if labels.range_start(t) else self.text(t) for t in found[1]]
        return labels.indexed(found[0], indexes)

    @property
    def _summed(self) -> list[str]:
        return [axis.shown for axis in self._axes if not axis.bound]

    @property
    def _where(self) -> str:
        sides = ((self.node if t is None else self.text(t), name) for t, name in self._lookups)
        return ", ".join([*map(" = ".join, sides), *self._conditions])

    @cached_property
    def _counts(self) -> Array:
        """How many rows each cell has."""
        if self._cells is None or self._cells.shape[1] > 1:
            return np.array([len(self.factor)])
        return np.unique(self._cells, return_counts=True)[1]

    def over(self, operator: str, body: Expr) -> Expr:
        """The sum, product, `min` or `max` of a term over the element's rows."""
        if not (self._where or self._counts.max() > 1):
            return body
        return Over(*map(Symbol, (operator, ", ".join(self._summed), self._where)), body)

    def total(self, coefficient: Expr) -> Expr:
        """A sum over the element's rows, with constant factors outside and constants counted."""
        term = without_minus(self.shown(coefficient))
        outside, inside = term.as_independent(*self._varying, as_Add=False)
        content, inside = inside.primitive()
        outside *= content
        if inside.is_Add and all(part.as_coeff_Mul()[0].is_negative for part in inside.args):
            outside, inside = -outside, -inside
        if inside == 1 and not self._where and np.ptp(self._counts) == 0:
            return outside * self._count(int(self._counts[0]))
        if self._where and len(self.factor) == 1:
            return term * Symbol(f"[{self._where}]")
        return outside * self.over("Σ", inside)

    def _count(self, count: int) -> Expr:
        """A number of rows, by the names of the loops' bounds if it is their product."""
        ends = [axis.counted_by for axis in self._axes if not axis.bound]
        arrays = [array_named(self.graph, end) for end in ends]
        if all(array.size == 1 for array in arrays) and math.prod(arrays) == count:
            return sympy.Mul(*map(Symbol, ends))
        return sympy.Integer(count)


def _places(array: Array, axes: tuple[_Axis | None, ...], values: Array) -> Iterator[Array]:
    """The constant indexes, from 1, that give these values along with the axes' own."""
    if any(a is not None and a.values.max() > n for a, n in zip(axes, array.shape, strict=True)):
        return
    row = int(np.argmax(np.abs(values)))
    probe = tuple(
        slice(None) if a is None else slice(v := int(a.values[row]) - 1, v + 1) for a in axes
    )
    for place in np.argwhere(array[probe] == values[row]):
        index = [
            p if a is None else a.values.astype(int) - 1 for a, p in zip(axes, place, strict=True)
        ]
        if (array[tuple(index)] == values).all():
            yield place + 1
