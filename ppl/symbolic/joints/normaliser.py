"""The part of a Gaussian cycle's log density that only its parents change: log|Q|/2 - b'Q⁻¹b/2.

A singular cycle comes without one cell for each direction in which it is flat. The determinant of
the rest is a fixed multiple of the pseudo-determinant, and b'Q⁻¹b is the same.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array
from sympy import Expr

from ppl.algebra import ROUTINES
from ppl.graph import Application
from ppl.graph.limits import require_room
from ppl.graph.rows import Array, classes, distinct, offsets_of
from ppl.symbolic.joints.inertia import factorised
from ppl.symbolic.joints.linear import Entries
from ppl.symbolic.joints.terms import Writer, combination

MOST_FOR_EIGENVALUES = 5_000  # cells in a cycle whose Q is a combination of two fixed matrices
MOST_FOR_DETERMINANT = 200  # cells in a cycle whose Q must be factorised in each state
_MOST_WRITTEN_OUT = 24  # monomials of b


@dataclass(frozen=True)
class _Listing:
    """The distinct items of each cycle, in order, and the `place` there of each given item."""

    items: Array
    starts: Array
    place: Array

    @classmethod
    def of(cls, cycle: Array, items: Array, count: int) -> _Listing:
        stride = items.max(initial=0) + 1
        keys, number = np.unique(cycle * stride + items, return_inverse=True)
        starts = offsets_of(np.bincount(keys // stride, minlength=count))
        return cls(keys % stride, starts, number - starts[cycle])

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    def table(self, cycles: Array) -> Array:
        """A row of items for each of some cycles, which have equally many."""
        return self.items[self.starts[cycles, None] + np.arange(self.counts[cycles[0]])]


def write(writer: Writer, kept: Array, upper: Entries, b: Entries, typical: csr_array) -> None:
    """Write the constant for the `kept` cells, on which `typical` is a definite value of Q."""
    if not kept.any():
        return
    blocks = _Blocks(writer, kept, upper, b, typical)
    sizes, kinds = blocks.cells.counts, blocks.scales.counts
    if (kinds == 1).any():
        blocks.write_multiples(kinds == 1)
    rest = np.flatnonzero(kinds > 1)
    keys = [sizes[rest], kinds[rest] == 2, blocks.shifts.counts[rest]]
    for alike in classes(distinct(keys, len(rest))[1]):
        cycles = rest[alike]
        pencil, size = kinds[cycles[0]] == 2, sizes[cycles[0]]
        if size > (limit := MOST_FOR_EIGENVALUES if pencil else MOST_FOR_DETERMINANT):
            raise writer.cycles.refusal(
                blocks.cells.table(cycles)[0, 0],
                f"is too large for its normalising constant to be computed: the limit is {limit:,}"
                " elements when unknown parents enter its precision matrix in this way",
                "fix all the unknowns in the precisions and coefficients but one common scale",
            )
        require_room(len(cycles) * size**2, "these cycles' matrices", writer.cycles.draws[0].span)
        (blocks.write_pencils if pencil else blocks.write_determinants)(cycles)


class _Blocks:
    """Each cycle's cells, the monomials of its Q (`scales`), and those of its b (`shifts`)."""

    def __init__(self, writer: Writer, kept: Array, upper: Entries, b: Entries, typical: csr_array):
        self.writer, self.upper, self.b, self.typical = writer, upper, b, typical
        self.cycle, self.count = writer.cycles.number, writer.cycles.count
        self.cells = _Listing.of(self.cycle[kept], np.flatnonzero(kept), self.count)
        self.scales = _Listing.of(self.cycle[upper.row], upper.monomial, self.count)
        self.shifts = _Listing.of(self.cycle[b.row], b.monomial, self.count)
        self.place = np.zeros(len(kept), int)
        self.place[kept] = self.cells.place

    def write_multiples(self, chosen: Array) -> None:
        """Q is g times a fixed matrix, so its log determinant is rank × log g and a constant."""
        cycles, upper = np.flatnonzero(chosen), self.upper[chosen[self.cycle[self.upper.row]]]
        diagonal = upper[upper.row == upper.column]
        signs = np.sign(np.bincount(self.cycle[diagonal.row], diagonal.weight, self.count))
        first, scale = self.cells.items[self.cells.starts[cycles]], self.scales.table(cycles)[:, 0]
        self.writer.logarithms(first, self.cells.counts[cycles] / 2, [signs[cycles]], [scale])
        shifted = chosen & (self.shifts.counts > 0)
        if shifted.any():
            self._write_quadratic_form(shifted, upper)

    def _write_quadratic_form(self, chosen: Array, upper: Entries) -> None:
        """With b = Bh for monomials h, and Q = gF: a row for each entry of B'F⁻¹B that is not 0."""
        cells = np.sort(self.cells.items[chosen[self.cycle[self.cells.items]]])
        shifts = self.shifts
        half = csr_array((upper.weight, (upper.row, upper.column)), self.typical.shape)
        fixed = (half + half.T - diags_array(half.diagonal()))[cells][:, cells]
        mine = chosen[self.cycle[self.b.row]]
        b, place, width = self.b[mine], shifts.place[mine], shifts.counts[chosen].max()
        row = np.searchsorted(cells, b.row)
        span = self.writer.cycles.span(cells[0])
        require_room(max(len(cells), len(shifts.items)) * width, "this cycle's mean", span)
        local = csr_array((b.weight, (row, place)), (len(cells), width)).toarray()
        where = shifts.starts[self.cycle[b.row]] + place, row
        form = csr_array((b.weight, where), (len(shifts.items), len(cells)))
        form = form @ factorised(fixed).solve(local)
        left, place = np.nonzero(form)
        cycle = np.searchsorted(shifts.starts, left, side="right") - 1
        right, values = shifts.starts[cycle] + place, form[left, place]
        sizes = abs(form[left, left - shifts.starts[cycle]] * form[right, place])
        for rows in (left == right, (left < right) & (values**2 > 1e-28 * sizes)):
            scale = self.scales.items[self.scales.starts[cycle[rows]]]
            self.writer.rows(
                self.cells.items[self.cells.starts[cycle[rows]]],
                lambda c, m, _: c[0] * m[0] * m[1] / m[2],
                [-values[rows] / np.where(left == right, 2, 1)[rows]],
                [shifts.items[left[rows]], shifts.items[right[rows]], scale],
            )

    def _within(self, cycles: Array, cells: Array) -> tuple[Array, Array]:
        """A mask of the cells that are in these cycles, and which of them each of those is in."""
        number = np.full(self.count + 1, -1)
        number[cycles] = np.arange(len(cycles))
        which = number[self.cycle[cells]]
        return which >= 0, which[which >= 0]

    def _stack(self, cycles: Array, rows: Array, columns: Array, values: Array) -> Array:
        """A dense symmetric matrix for each cycle, from entries of at least one triangle."""
        (mine, which), size = self._within(cycles, rows), self.cells.counts[cycles[0]]
        stack = np.zeros((len(cycles), size, size))
        rows, columns = self.place[rows[mine]], self.place[columns[mine]]
        stack[which, rows, columns] = stack[which, columns, rows] = values[mine]
        return stack

    def write_pencils(self, cycles: Array) -> None:
        """Q is g₁F₁ + g₂F₂, and one basis makes both diagonal: a row for each of its vectors."""
        cells = self.cells.table(cycles)
        flat, size = cells.ravel(), cells.shape[1]
        pairs = self.typical[flat][:, flat].tocoo()
        definite = self._stack(cycles, flat[pairs.row], flat[pairs.col], pairs.data)
        parts = (self.upper[self.scales.place == k] for k in range(2))
        fixed = [self._stack(cycles, part.row, part.column, part.weight) for part in parts]
        whitening = np.linalg.inv(np.linalg.cholesky(definite))
        # Either matrix alone may be a multiple of the definite one, which would not fix the basis.
        white = [whitening @ each @ whitening.mT for each in fixed]
        unit = [each / np.linalg.norm(each, axis=(1, 2), keepdims=True) for each in white]
        along = np.trace(unit[0], axis1=1, axis2=2) ** 2 > np.trace(unit[1], axis1=1, axis2=2) ** 2
        vectors = np.linalg.eigh(np.where(along[:, None, None], unit[1], unit[0])).eigenvectors
        spectra = [np.sum(vectors * (each @ vectors), axis=1).ravel() for each in white]
        scales = list(self.scales.table(cycles).repeat(size, axis=0).T)
        self.writer.logarithms(flat, np.full(len(flat), 0.5), spectra, scales)
        if self.shifts.counts[cycles[0]]:
            self._write_projections(cycles, vectors.mT @ whitening, spectra, scales)

    def _write_projections(
        self, cycles: Array, basis: Array, spectra: list[Array], scales: list[Array]
    ) -> None:
        """b'Q⁻¹b is the sum over the basis of (v'b)² / v'Qv."""
        flat, size = self.cells.table(cycles).ravel(), basis.shape[1]
        shifts = self.shifts.table(cycles).repeat(size, axis=0)
        mine, which = self._within(cycles, self.b.row)
        loads = np.zeros((len(cycles), size, shifts.shape[1]))
        loads[which, self.place[self.b.row[mine]], self.shifts.place[mine]] = self.b.weight[mine]
        weights = (basis @ loads).reshape(shifts.shape)

        def build(numbers: list[Expr], shapes: list[Expr], stored: list[Expr]) -> Expr:
            projection = stored[0] if stored else combination(numbers[2:], shapes[2:])
            return -(projection**2) / combination(numbers[:2], shapes[:2]) / 2

        if shifts.shape[1] <= _MOST_WRITTEN_OUT:
            self.writer.rows(flat, build, [*spectra, *weights.T], [*scales, *shifts.T])
            return
        each = np.arange(len(flat)).repeat(shifts.shape[1])
        sums = self.writer.sums(len(flat), each, weights.ravel(), shifts.ravel(), flat[0])
        self.writer.rows(flat, build, spectra, scales, [sums])

    def write_determinants(self, cycles: Array) -> None:
        """Q and b are stored, with the determinant and inverse of Q."""
        writer, cells = self.writer, self.cells.table(cycles)
        size, member = cells.shape[1], cells[0, 0]
        mine, which = self._within(cycles, self.upper.row)
        q = self.upper[mine]
        entry = (which * size + self.place[q.row]) * size + self.place[q.column]
        stored = writer.sums(cells.size * size, entry, q.weight, q.monomial, member)
        stored = stored.reshape(-1, size, size)
        matrices = (np.triu(stored) + np.triu(stored, 1).mT).reshape(len(cycles), -1)

        def applied(name: str, width: int) -> Array:
            span = writer.cycles.span(member)
            outputs = writer.extension.allocate(len(cycles) * width, span).reshape(-1, width)
            writer.extension.computed.append(
                Application(outputs, span, name, ROUTINES[name], int(size), matrices)
            )
            return outputs.ravel()

        writer.rows(
            cells[:, 0],
            lambda _, __, logdet: logdet[0] / 2,
            cells=[applied("logdet", 1)],
            positive=lambda _, __, logdet: logdet[0] + 1e300,  # It is NaN unless Q is definite.
        )
        mine, which = self._within(cycles, self.b.row)
        if mine.any():
            b = self.b[mine]
            entry = which * size + self.place[b.row]
            shift = writer.sums(cells.size, entry, b.weight, b.monomial, member).reshape(-1, size)
            columns = [
                shift.repeat(size),
                np.tile(shift, size).ravel(),
                applied("inverse", size**2),
            ]
            writer.rows(cells.repeat(size), lambda _, __, s: -s[0] * s[1] * s[2] / 2, cells=columns)
