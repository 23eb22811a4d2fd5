"""A factor's expressions in the user's names, and their sums over the rows of one element."""

from __future__ import annotations

import copy
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from sympy import Expr, Mul, Symbol

from ppl import algebra
from ppl.graph import Leaf, Pick, Read, leaves, rewrite
from ppl.graph.macros import operand
from ppl.graph.rows import Array, distinct, full
from ppl.plan import explain_labels as labels
from ppl.plan.explain_axes import Axes, Axis, array_named, indexes_of, node_rank, written_indexes
from ppl.plan.explain_notation import GAP, TEXT, Over, abbreviated, factored, plain, without_minus
from ppl.symbolic.conditionals import cell_reads, source_of

_BUILT_IN = re.compile(r"\b(dim|lgamma)\(")


class Rows(Axes):
    """Labels that come from the formulas of array distributions are taken apart if they can be."""

    @cached_property
    def _varying(self) -> set[Expr]:
        """The symbols so far that differ among one element's rows."""
        return {GAP}

    def total(self, coefficient: Expr) -> Expr:
        """A sum over the element's rows, with constant factors outside and constants counted."""
        term = without_minus(self.shown(coefficient))
        factors = factored(term)
        inside = Mul(*(factor for factor in factors if factor.has(*self._varying)))
        outside = Mul(*(factor for factor in factors if not factor.has(*self._varying)))
        if inside == 1 and not self._where and np.ptp(self._counts) == 0:
            return outside * self._count(int(self._counts[0]))
        if self._where and len(self.factor) == 1:
            return term * Symbol(f"[{self._where}]")
        return outside * self.over("Σ", inside)

    def is_beside(self, other: Rows) -> bool:
        """Whether these are different nodes of one statement, such as its given and missing."""
        alike = self.site is other.site and self.owner is not self.element.variable
        return alike and not np.isin(self.factor.owners, other.factor.owners).any()

    def apart_from(self, other: Rows) -> Rows:
        """These rows, with sums that say that they run over only some of the statement's nodes."""
        given, beside = (self.graph.known[each.factor.owners[0]] for each in (self, other))
        count = len(np.unique(self.factor.owners))
        which = f"{count} of the {self.node}"
        if given != beside:
            which = f"{self.node} {'given' if given else 'missing'}"
        part = copy.copy(self)
        part._conditions = [*self._conditions, which]
        return part

    def shown(self, expression: Expr) -> Expr:
        """An expression of the factor, with symbols that name its leaves."""
        expression = plain(abbreviated(expression, _first_written), self._is_switch)
        # Reads come first, because their cells show which axes there are.
        named = {read: self._leaf(read) for read in cell_reads(expression)}
        return rewrite(expression, lambda node: named.get(node) or self._leaf(node))

    def _is_switch(self, node: Expr) -> bool:
        if not isinstance(node, Read) or not node.is_integer:
            return False
        low, high = self.graph.ranges.of(self.factor.table, node)
        return bool(low.min() >= 0 and high.max() <= 1)

    def _leaf(self, node: Expr) -> Expr | None:
        table, source = self.factor.table, source_of(node)
        if not isinstance(source, Leaf):
            return None
        column = full(table.columns[source], table.rows)
        if isinstance(source, Read):
            cells = table.options[source][column] if node != source else column[:, None]
            return self._symbol(self._stored(node, cells), column)
        if isinstance(node, Pick):
            return self._symbol(self._chosen(source.label), column)
        return self._known(source.label, column)

    def _symbol(self, text: str, column: Array) -> Expr:
        symbol, words = Symbol(text, real=True), set(labels.NAME.findall(text))
        if words & set(self._summed) or (np.ptp(column) and words.isdisjoint(self.element.indexes)):
            self._varying.add(symbol)
        return symbol

    def _is_foreign(self, text: str) -> bool:
        """Whether a text has the counter of another statement, whose formula was written out."""
        known = (self._counters, self.graph.variables, self.graph.data.arrays)
        return any(all(name not in names for names in known) for name in labels.values_in(text))

    def _picked(self, x: Expr, text: str, options: Array) -> str:
        if isinstance(x, Pick) and self._is_foreign(text) and (np.diff(options) == 1).all():
            return TEXT.formula(self.shown(x.args[1] + int(options[0, 0])))
        return super()._picked(x, text, options)

    def _stored(self, read: Expr, cells: Array) -> str:
        """A read has a column of cells for each option. Symmetric matrices get ordered indexes."""
        graph, label = self.graph, source_of(read).label
        variable = graph.variable_at(cells[0, 0])
        if variable is None or variable is not graph.variable_at(cells.max()):
            if not label.startswith("inverse("):
                return self.text(label)
            leads = graph.lead[cells[:, 0]]
            places = np.divmod(cells[:, 0] - leads, math.isqrt((graph.lead == leads[0]).sum()))
            indexes = [self._index(place + 1, "") for place in places]
            return labels.indexed(self.text(label), sorted(indexes) if self._form_rank else indexes)
        written = written_indexes(graph, label, len(variable.shape))
        indexes = [
            self._index(options[:, 0], text)
            if (options == options[:, :1]).all()
            else self._picked(read, text, options)
            for text, options in zip(written, indexes_of(variable, cells), strict=True)
        ]
        if self._form_rank and node_rank(graph, cells[0, 0]) == 2:
            indexes[-2:] = sorted(indexes[-2:])
        return labels.indexed(variable.name, indexes)

    def _chosen(self, label: str) -> str:
        """A number that an unknown index picks."""
        found = labels.reference(label, self._rank)
        if found is None:
            return self.text(label)
        ranged = self.node if self._form_rank == 0 else ":"
        indexes = [ranged if labels.range_start(t) else self.text(t) for t in found[1]]
        return labels.indexed(found[0], indexes)

    def _known(self, label: str, values: Array) -> Expr:
        if self._form_rank and label.endswith(" - 1") and operand(label, "<>=") == label:
            return self._known(label.removesuffix(" - 1"), values + 1) - 1
        if self._form_rank and label.startswith("-") and operand(label[1:]) == label[1:]:
            return -self._known(label[1:], -values)
        if label.startswith("inverse(inverse(") and label.endswith("))"):
            return self._known(label.removeprefix("inverse(inverse(").removesuffix("))"), values)
        found = labels.reference(label, self._rank)
        ranged = found is not None and any(map(labels.range_start, found[1]))
        if np.ptp(values) == 0:
            if not labels.values_in(label) or _BUILT_IN.search(label):
                return algebra.number(float(values[0]))
            if not (ranged or self._is_foreign(label)):
                return self._symbol(self.text(label), values)
        if found and (text := self._looked_up(found[0], values)):
            return self._symbol(text, values)
        if np.ptp(values) == 0:
            return algebra.number(float(values[0]))
        return self._symbol(self._within_node(label, values), values)

    def _within_node(self, label: str, values: Array) -> str:
        """A vector or matrix in an array node's density, with the indexes that it varies with."""
        text, inner = self.text(label), self._inner
        if not (self._form_rank and inner):
            return text
        bare = (labels.reference(name, self._rank) for name in labels.values_in(label, bare=True))
        if label.startswith(("inverse(", "outer(")) or any(b and len(b[1]) == 2 for b in bare):
            inner = (inner * 2)[:2]
        else:
            inner = [axis for axis in inner if self._settles(axis, values)][:1] or inner
        return labels.indexed(labels.bracketed(text), [axis.shown for axis in inner])

    def _settles(self, axis: Axis, values: Array) -> bool:
        keys = [self.factor.owners, axis.values]
        first, group = distinct(keys, len(values))
        return bool((values[first][group] == values).all())

    def _looked_up(self, name: str, values: Array) -> str | None:
        """The element of an array of data that has these values in the rows."""
        array = array_named(self.graph, name)
        moving = [axis for axis in self._axes if np.ptp(axis.values) and axis.values.min() > 0]
        for axes in itertools.product([*moving, None], repeat=array.ndim):
            places = list(itertools.islice(_places(array, axes, values), 2))
            if len(places) == 1 or (places and np.ptp(values)):
                pairs = zip(axes, places[0], strict=True)
                return labels.indexed(name, [str(p) if a is None else a.shown for a, p in pairs])
        return None


def totals(terms: Sequence[tuple[Rows, Expr]]) -> list[Expr]:
    """The total of each coefficient. Parts of a statement whose sums read alike are one sum."""
    sums, found = [rows.total(coefficient) for rows, coefficient in terms], []
    for k, (rows, coefficient) in enumerate(terms):
        others = [j for j, (other, _) in enumerate(terms) if rows.is_beside(other)]
        if not others or not sums[k].has(Over):
            found.append(sums[k])
        elif any(sums[j] != sums[k] for j in others):
            found.append(rows.apart_from(terms[others[0]][0]).total(coefficient))
        elif k < others[0]:
            found.append(sums[k])
    return found


def _first_written(term: Expr) -> int:
    """Leaves are numbered in the order in which the statement has them."""
    return min((int(leaf.name.rpartition("#")[2] or 0) for leaf in leaves(term)), default=0)


def _places(array: Array, axes: tuple[Axis | None, ...], values: Array) -> Iterator[Array]:
    """The constant indexes, from 1, that give these values along with the axes' own."""
    if any(a is not None and a.values.max() > n for a, n in zip(axes, array.shape, strict=True)):
        return
    moving = [None if axis is None else axis.values.astype(int) - 1 for axis in axes]
    row = np.argmax(np.abs(values))
    probe = tuple(slice(None) if m is None else slice(m[row], m[row] + 1) for m in moving)
    for place in np.argwhere(array[probe] == values[row]):
        index = tuple(p if m is None else m for m, p in zip(moving, place, strict=True))
        if (array[index] == values).all():
            yield place + 1
