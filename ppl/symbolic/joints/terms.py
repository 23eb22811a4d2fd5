"""Writes the factors and stored sums of Gaussian cycles, from arrays of monomials."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import sympy
from sympy import Expr

from ppl.algebra import Less, Log, is_positive
from ppl.graph import Check, Column, Factor, Formula, Read, Reduction, Table, reads
from ppl.graph.rows import Array, classes, offsets_of
from ppl.symbolic.joints.extension import Extension
from ppl.symbolic.joints.linear import Catalogue
from ppl.symbolic.joints.members import Cycles

Build = Callable[[list[Expr], list[Expr], list[Expr]], Expr]


class Writer:
    def __init__(self, cycles: Cycles, catalogue: Catalogue, extension: Extension):
        self.cycles, self.catalogue, self.extension = cycles, catalogue, extension
        self.graph = cycles.graph
        self.factors: list[Factor] = []

    def rows(
        self,
        members: Array,
        build: Build,
        numbers: Sequence[Array] = (),
        monomials: Sequence[Array] = (),
        cells: Sequence[Array] = (),
        positive: Build | None = None,
    ) -> None:
        """A row for each of `members`, built from its numbers, monomials and cells.

        The cycle's precision matrix is definite only where the `positive` expression is.
        """
        for rows, table, shapes in self.catalogue.tables(monomials, len(members)):
            columns = [_number(table, place, each[rows]) for place, each in enumerate(numbers)]
            parts = columns, shapes, [self._read(table, each[rows]) for each in cells]
            holds = Less(0, positive(*parts)) if positive else sympy.S.One
            check = Check(holds, "its cycle's precision matrix", None, "must be positive definite")
            checks, owners = (check,) if holds != 1 else (), self.graph.lead[members[rows]]
            if reads(density := build(*parts)):
                span = self.cycles.span(owners[0])
                self.factors.append(Factor(table, density, checks, owners, span))

    def products(self, members: Array, weights: Array, monomials: Array, *cells: Array) -> None:
        """Rows of weight × monomial × cells. Each factor reads one variable with each leaf."""
        starts = np.sort([variable.start for variable in self.graph.variables.values()])
        kinds = sum(
            np.searchsorted(starts, c, "right") * len(starts) ** k for k, c in enumerate(cells)
        )
        for rows in classes(np.asarray(kinds)):
            self.rows(
                members[rows],
                lambda w, g, x: sympy.Mul(*w, *g, *x),
                [weights[rows]],
                [monomials[rows]],
                [each[rows] for each in cells],
            )

    def logarithms(
        self, members: Array, powers: Array, weights: list[Array], monomials: list[Array]
    ) -> None:
        """Rows of power × log(the sum of weight × monomial), where that sum is positive."""

        def build(numbers: list[Expr], shapes: list[Expr], _: list[Expr]) -> Expr:
            return numbers[0] * Log(combination(numbers[1:], shapes))

        def doubtful(numbers: list[Expr], shapes: list[Expr], _: list[Expr]) -> Expr:
            parts = sympy.Mul.make_args(combination(numbers[1:], shapes))
            return sympy.Mul(*(part for part in parts if not is_positive(part)))

        self.rows(members, build, [powers, *weights], monomials, positive=doubtful)

    def sums(
        self, count: int, which: Array, weights: Array, monomials: Array, member: int
    ) -> Array:
        """Cells for `count` sums of weight × monomial. `which` says what sum each term is in."""
        extension, span = self.extension, self.cycles.span(member)
        terms = extension.allocate(len(which), span)
        for rows, table, (shape,) in self.catalogue.tables([monomials], len(which)):
            if reads(shape):
                value = _number(table, 0, weights[rows]) * shape
                extension.computed.append(Formula(terms[rows, None], span, table, value))
            else:
                terms[rows] = extension.constants(weights[rows], span)
        lengths = np.bincount(which, minlength=count)
        cells = extension.constants(np.zeros(count), span)
        cells[which] = terms
        if (long := lengths > 1).any():
            cells[long] = extension.allocate(long.sum(), span)
            order = np.argsort(which, kind="stable")
            inputs, offsets = terms[order][long[which[order]]], offsets_of(lengths[long])
            extension.computed.append(Reduction(cells[long, None], span, "+", inputs, offsets))
        return cells

    def _read(self, table: Table, cells: Array) -> Expr:
        if cells.max() >= self.graph.size:
            return table.add(Read, "stored", cells)
        variable = self.graph.variable_at(int(cells[0]))
        assert variable is not None
        if self.graph.known[cells].all():
            return table.known(variable.name, self.graph.values[cells])
        return table.add(Read, variable.name, cells)


def _number(table: Table, place: int, values: Array) -> Expr:
    label = f"c{place + 1}"
    return table.known(label, values) if values.min() > 0 else table.add(Column, label, values)


def combination(numbers: Sequence[Expr], monomials: Sequence[Expr]) -> Expr:
    """The sum of number × monomial, with common factors outside, where conjugacy can see them."""
    shared = set.intersection(*(set(sympy.Mul.make_args(each)) for each in monomials))
    common = sympy.Mul(*shared)
    return common * sympy.Add(*(n * m / common for n, m in zip(numbers, monomials, strict=True)))
