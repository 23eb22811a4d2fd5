"""Unknowns that can be drawn exactly, and also integrated out while their parents move."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING

from ppl import jit
from ppl.graph import Factor
from ppl.steps.machine import Machine
from ppl.steps.step import Step

if TYPE_CHECKING:
    from ppl.steps.adjoints import Adjoints


class Layer(Step):
    """On its own, a layer is a Gibbs step. Whoever integrates it out must redraw it before anything
    else conditions on it (van Dyk and Park 2008)."""

    differentiable = True

    def remaining(self, factors: list[Factor]) -> list[Factor]:
        """The factors that, with `integrate`, make up the other unknowns' marginal density."""
        return factors

    def integrate(self, machine: Machine) -> jit.Operand:
        """Emit the layer's share of that density, and prepare for `draw`."""
        return 0.0

    def differentiate(self, machine: Machine, adjoints: Adjoints) -> None:
        """After `integrate`, emit its gradient."""

    @abstractmethod
    def draw(self, machine: Machine) -> None:
        """After `integrate` at the present state, emit an exact draw."""

    def emit(self, machine: Machine) -> None:
        self.integrate(machine)
        self.draw(machine)
