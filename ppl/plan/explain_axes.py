"""The indexes of a factor's rows, as seen from one element of a variable.

For `x[t]`, the rows of `x[t] ~ Normal(x[t - 1], 1)` in which it is the parent speak of `x[t + 1]`.
Indexes are worked out from the cells that are read, and the user's text fills in the rest.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy
from sympy import Expr, Symbol

from ppl.distributions import ArrayForm
from ppl.graph import Factor, Graph, calls
from ppl.graph.rows import Array, compact, full
from ppl.graph.variables import Site, Variable
from ppl.plan import explain_labels as labels
from ppl.plan.explain_notation import Over
from ppl.symbolic.conditionals import source_of
from ppl.syntax import tree


def site_of(graph: Graph, cell: int) -> tuple[Variable, Site]:
    variable = graph.variable_at(cell)
    assert variable is not None
    return variable, variable.sites[variable.site[cell - variable.start]]


def node_rank(graph: Graph, cell: int) -> int | None:
    """The rank of a cell's node, if it has a distribution that takes arrays."""
    statement = site_of(graph, cell)[1].statement
    form = calls.resolve(statement.distribution).form if isinstance(statement, tree.Draw) else None
    return form.rank if isinstance(form, ArrayForm) else None


def array_named(graph: Graph, name: str) -> Array:
    if (variable := graph.variables.get(name)) is not None:
        return graph.values[variable.start : variable.start + variable.size].reshape(variable.shape)
    return graph.data.arrays.get(name, np.zeros(()))


def _letter(graph: Graph, taken: Collection[str]) -> str:
    letters = itertools.chain("ijklmn", (f"i{n}" for n in itertools.count(1)))
    used = (taken, graph.variables, graph.data.arrays)
    return next(letter for letter in letters if not any(letter in names for names in used))


def indexes_of(variable: Variable, cells: Array) -> list[Array]:
    flat = cells.ravel() - variable.start
    places = np.unravel_index(flat, variable.shape) if variable.shape else ()
    return [place.reshape(cells.shape) + 1 for place in places]


def written_indexes(graph: Graph, text: str, rank: int) -> list[str]:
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
        written = written_indexes(graph, site.statement.target.span.text, len(variable.shape))
        indexes: list[str] = []
        for text, values in zip(written, map(compact, indexes_of(variable, cells)), strict=True):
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
        axes = list(zip(self.indexes, indexes_of(self.variable, self.cells), strict=True))
        if math.prod(int(np.ptp(values)) + 1 for _, values in axes) == len(self.cells):
            ranges = [
                f"{name} in {values.min()}:{values.max()}"
                for (name, values), length in zip(axes, self.variable.shape, strict=True)
                if 0 < np.ptp(values) < length - 1
            ]
            return f", for {', '.join(ranges)}" if ranges else ""
        return f", for {len(self.cells):,} elements such as {graph.cell_name(self.cells[0])}"


@dataclass
class Axis:
    """A whole number for each row, which is written `shown`. One that is not `bound` is summed."""

    values: Array
    shown: str
    bound: bool = False
    counted_by: str = ""  # the text that ends its range, if that starts at 1


class Axes:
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
        target = self.site.statement.target.span.text
        self._written = written_indexes(graph, target, len(self.owner.shape))
        self._form_rank = node_rank(graph, factor.owners[0])
        self._axes: list[Axis] = []
        self._counters: dict[str, Axis] = {}
        self._position: list[tuple[Axis, str]] = []
        self._inner: list[Axis] = []  # axes within an array node's density
        self._lookups: list[tuple[Callable[[], str], str]] = []  # an index, and what it equals
        self._conditions: list[str] = []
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

    def _axis(self, values: Array, shown: str = "", end: re.Match[str] | None = None) -> Axis:
        same = compact(values).ndim == 0
        text = f"{values[0]:g}" if same else shown
        self._axes.append(axis := Axis(values, text, same, end[1] if end else ""))
        return axis

    def _add_statement_axes(self) -> None:
        site, owners, span = self.site, self.factor.owners, self.site.statement.span
        instances = site.instance[self.owner.element[owners - self.owner.start]]
        for name, values in site.counters.items():
            loop = rf"(?s).*\b{re.escape(name)}\s+in\s+1\s*:\s*([\w.]+)\s*[){{]"
            end = re.match(loop, span.source.text[: span.start])
            self._counters[name] = self._axis(full(values, site.instances)[instances], name, end)
        for text, values in zip(self._written, indexes_of(self.owner, owners), strict=True):
            if (start := labels.range_start(text)) is not None:
                end = re.fullmatch(r"1\s*:\s*([\w.]+)", text)
                self._position.append((self._axis(values, "", end), start))

    def _bind(self, x: Expr, cells: Array, rank: int | None) -> None:
        """Write the rows' indexes in terms of the element's, or else state a condition."""
        element, label = self.element, source_of(x).label
        reference = label.rpartition("(")[2].rstrip(")")
        written = written_indexes(self.graph, reference, len(element.indexes))
        places = indexes_of(element.variable, cells)
        for name, text, options in zip(element.indexes[:rank], written, places, strict=False):
            values, whole = options[:, 0], labels.range_start(text) is not None
            looked_up = any(map(self._rank, labels.NAME.findall(text)))
            if (options != options[:, :1]).any() or (whole and self._is_outcome(values)):
                self._lookups.append((partial(self._picked, x, text, options), name))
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
                self._lookups.append((partial(self.text, text), name))

    def _picked(self, x: Expr, text: str, options: Array) -> str:
        """An index that an unknown or an outcome gives, and that takes these values."""
        return self.node if labels.range_start(text) else self.text(text)

    def _is_outcome(self, values: Array) -> bool:
        """Whether an index is the observed value of a node such as a Categorical."""
        owners = self.factor.owners
        observed = self._form_rank == 0 and self.graph.known[owners].all()
        return bool(observed and np.array_equal(self.graph.values[owners], values))

    def _match(self, values: Array, text: str = "") -> tuple[Axis, int] | None:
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
        written = self._written
        ranges = [k for k, text in enumerate(written) if labels.range_start(text) is not None]
        kept = ranges[len(ranges) - (self._form_rank or 0) :]
        if len(kept) == len(written) and not any(written):
            return self.owner.name
        axes = enumerate(zip(written, indexes_of(self.owner, self.factor.owners), strict=True))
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

    @property
    def _summed(self) -> list[str]:
        return [axis.shown for axis in self._axes if not axis.bound]

    @property
    def _where(self) -> str:
        lookups = (f"{index()} = {name}" for index, name in self._lookups)
        return ", ".join([*lookups, *self._conditions])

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
        if body == 1 and not self._where:
            return Symbol(f"count({self.node})")
        return Over(*map(Symbol, (operator, ", ".join(self._summed), self._where)), body)

    def _count(self, count: int) -> Expr:
        """A number of rows, by the names of the loops' bounds if it is their product."""
        ends = [axis.counted_by for axis in self._axes if not axis.bound]
        arrays = [array_named(self.graph, end) for end in ends]
        if all(array.size == 1 for array in arrays) and math.prod(arrays) == count:
            return sympy.Mul(*map(Symbol, ends))
        return sympy.Integer(count)
