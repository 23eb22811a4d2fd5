"""One draw of all the unknowns that are jointly Gaussian given the rest."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array

from ppl import jit
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.steps.computing import gather, scatter
from ppl.steps.layer import Layer
from ppl.steps.machine import Machine
from ppl.steps.sparse import Factorisation
from ppl.symbolic.conditionals import Refusal
from ppl.symbolic.gaussian import Gaussian, gaussian_of

_DENSE = 12  # A weight that reaches one slot in this many is added to all of them, by vectors.
_WORST_LOSS = 1e12  # A pivot that is this much smaller than its diagonal is mostly rounding.


class GaussianBlock(Layer):
    """Factorises the sparse precision matrix Q (Rue 2001, JRSS B 63(2)).

    The marginal density of the other unknowns is the joint at the conditional mean, less
    ½ log det Q. Evaluating it there, and not from moments, keeps large means from cancelling.
    A Q that rounding has made singular has zero density, so a draw near one counts as divergent.
    """

    kind = "gibbs"
    family = "MvNormal"
    reason = "they are jointly Gaussian given the rest"
    differentiable = False

    def __init__(self, gaussian: Gaussian, factorisation: Factorisation):
        self.gaussian, self.factorisation = gaussian, factorisation
        self.cells = gaussian.cells[factorisation.order]

    @staticmethod
    def applies(graph: Graph, cells: Array) -> GaussianBlock | Refusal:
        gaussian = gaussian_of(graph, cells)
        factorisation = (
            Factorisation.of(len(cells), gaussian.row, gaussian.column) if gaussian else None
        )
        if gaussian is None or factorisation is None:
            return Refusal("their precision matrix is too large to factorise")
        return GaussianBlock(gaussian, factorisation)

    def _factorise(self, machine: Machine) -> jit.Value:
        """Returns -½ log det Q, which is NaN unless Q is safely positive definite."""
        size = len(self.cells)
        self._values = machine.scratch(len(self.factorisation.rows))
        self._inverse_pivots, self._x = machine.scratch(size), machine.scratch(size)
        self._strained = machine.scratch(1)
        self._assemble(machine)
        every, diagonal = machine.whole(size), self.factorisation.starts[:-1]
        with machine.rows(every) as k:
            self._x[k] = self._values[machine.column(diagonal, k)]
        self.factorisation.factorise(machine, self._values, self._inverse_pivots)
        total, strained = jit.Sum(), jit.Sum()
        with machine.rows(every) as k:
            inverse = self._inverse_pivots[k]
            strained.add(inverse * self._x[k] > _WORST_LOSS / 8)
            self._inverse_pivots[k] = inverse = jit.select(
                inverse * self._x[k] < _WORST_LOSS, inverse, np.nan
            )
            total.add(jit.log(inverse))
        self._strained[0] = strained.value
        return total.value / 2

    def _assemble(self, machine: Machine) -> None:
        gaussian, slots = self.gaussian, len(self.factorisation.rows)
        count = 1 + sum(table.rows for table, _ in gaussian.weights)
        weights, start = machine.scratch(count, fill=1.0), 1
        for table, expression in gaussian.weights:
            with machine.each(table) as row:
                weights[row.number + machine.count(start)] = row(expression)
            start += table.rows
        where = (gaussian.weight, self.factorisation.slots(gaussian.row, gaussian.column))
        shares = coo_array((gaussian.value, where), (count, slots)).tocsr()
        dense = np.diff(shares.indptr) * _DENSE >= slots
        common, rare = np.flatnonzero(dense), shares[~dense].tocoo()
        matrix = machine.program.constant(shares[dense].toarray())
        with jit.lanes(machine.count(slots)) as slot:
            total = jit.Variable(0.0, wide=True)
            if len(common):
                with jit.loop(machine.count(len(common))) as k:
                    total.value += (
                        weights[machine.column(common, k)] * matrix[slot + k * machine.count(slots)]
                    )
            self._values[slot] = total.value
        if rare.nnz:
            with jit.loop(machine.count(rare.nnz)) as k:
                weight = weights[machine.column(np.flatnonzero(~dense)[rare.row], k)]
                self._values.add(machine.column(rare.col, k), weight * machine.column(rare.data, k))

    def _solve(self, machine: Machine, noisy: jit.Value) -> None:
        """Write the conditional mean, or a draw. An improper conditional leaves the cells alone."""
        every, x = machine.whole(len(self.cells)), self._x
        with jit.when(noisy):
            jit.random.fill_normal(x, every.stop)
            machine.divergences.add(0, self._strained[0] > 0)
        with machine.rows(every) as k:
            x[k] = jit.select(noisy, x[k] * jit.sqrt(self._inverse_pivots[k]), 0.0)
        self.factorisation.substitute(machine, self._values, self._inverse_pivots, x)
        self._unrotate(machine)
        total = jit.Sum()
        with machine.rows(every) as k:
            total.add(x[k])
        with jit.when(jit.isfinite(total.value)), machine.rows(every.one_at_a_time()) as k:
            machine.value[machine.column(self.cells, k)] = x[k]

    def _unrotate(self, machine: Machine) -> None:
        places, matrix = self.gaussian.rotation
        if len(places):
            where = np.argsort(self.factorisation.order)[None, places]
            turned = machine.scratch(len(places))
            coordinates = gather(machine, where, jit.integer(0), self._x)
            jit.linalg.multiply(
                machine.program.constant(matrix), coordinates, turned, *matrix.shape
            )
            scatter(machine, where, jit.integer(0), turned, self._x)

    def _functions(self, machine: Machine) -> tuple[jit.Function, jit.Function]:
        factorise = machine.once((self, "factorise"), lambda: self._factorise(machine))
        return factorise, machine.once(
            (self, "solve"), lambda noisy: self._solve(machine, noisy), jit.BOOL
        )

    def integrate(self, machine: Machine) -> jit.Value:
        factorise, solve = self._functions(machine)
        share = factorise()
        solve(False)
        return share

    def draw(self, machine: Machine) -> None:
        self._functions(machine)[1](True)

    def emit(self, machine: Machine) -> None:
        self._functions(machine)[0]()
        self.draw(machine)
