"""A layer of independent unknowns whose conditionals are Gamma, inverse Gamma or Beta."""

from __future__ import annotations

from ppl.graph import Factor
from ppl.steps.gibbs import Gibbs
from ppl.steps.layer import Layer
from ppl.steps.machine import Machine
from ppl.symbolic.conditionals import without
from ppl.symbolic.marginals import marginal


class ConjugateLayer(Layer):
    """Normal layers are left to the Gaussian block, and to non-centring."""

    kind = "gibbs"
    reason = "its full conditional is a known family"

    def __init__(self, gibbs: Gibbs, factors: list[Factor]):
        self.gibbs, self.factors = gibbs, factors
        self.cells, self.family = gibbs.cells, gibbs.family

    @staticmethod
    def applies(gibbs: Gibbs) -> ConjugateLayer | None:
        graph, cells = gibbs.graph, gibbs.cells
        if gibbs.family == "Normal" or graph.cyclic[cells].any():
            return None
        factors = marginal(graph, cells, gibbs.conditional)
        return ConjugateLayer(gibbs, factors) if factors else None

    def remaining(self, factors: list[Factor]) -> list[Factor]:
        return [*without(factors, self.gibbs.graph.mask(self.cells)), *self.factors]

    def draw(self, machine: Machine) -> None:
        machine.once(self.gibbs, lambda: self.gibbs.emit(machine))()
