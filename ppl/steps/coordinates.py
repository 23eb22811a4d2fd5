"""The unconstrained coordinates of a block of continuous unknowns."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ppl import jit
from ppl.graph import ArrayDraw
from ppl.graph.rows import Array
from ppl.steps.adjoints import Adjoints
from ppl.steps.computing import elements, gather, scatter, workspace
from ppl.steps.machine import LOG, VALUE, Machine
from ppl.steps.scales import FREE, Scale


class Chart(ABC):
    """Maps `size` free reals, `u`, onto some cells."""

    size: int
    linear = False  # whether the cells are linear in u

    @abstractmethod
    def place(self, machine: Machine, u: jit.Array, log_jacobian: jit.Sum) -> None: ...

    @abstractmethod
    def locate(self, machine: Machine, u: jit.Array) -> None:
        """The inverse of `place`."""

    @abstractmethod
    def pull_back(self, adjoints: Adjoints, u: jit.Array, gradient: jit.Array) -> None:
        """Take the cells' derivatives, and add that of the log Jacobian."""


class Scalars(Chart):
    def __init__(self, scale: Scale):
        self.scale, self.size, self.linear = scale, len(scale.cells), scale.value == FREE

    def place(self, machine: Machine, u: jit.Array, log_jacobian: jit.Sum) -> None:
        with machine.each(self.scale.table) as row:
            log_jacobian.add(self.scale.write(row, u[row.number]))

    def locate(self, machine: Machine, u: jit.Array) -> None:
        with machine.each(self.scale.table) as row:
            u[row.number] = row(self.scale.free)

    def pull_back(self, adjoints: Adjoints, u: jit.Array, gradient: jit.Array) -> None:
        scale, machine = self.scale, adjoints.machine
        with machine.each(scale.table) as row:
            at = row.supposing({FREE: u[row.number]})
            total = at.gradient(scale.log_jacobian, [FREE])[FREE]
            for plane, output in enumerate(scale.outputs(machine)):
                seed = adjoints.take(plane, row.address(scale.x))
                total += at.gradient(output, [FREE], seed)[FREE]
            gradient[row.number] = total


class Spaces(Chart):
    """Whole nodes on a simplex, or among covariance matrices, and so on."""

    def __init__(self, draw: ArrayDraw):
        assert draw.form.space is not None
        self.cells: Array = draw.outputs
        self.space, self.side = draw.form.space, draw.side
        self.freedom = self.space.freedom(draw.side)
        self.size = len(draw) * self.freedom

    def _planes(self, machine: Machine) -> tuple[int, int]:
        return VALUE, LOG if machine.kept[LOG][self.cells].all() else VALUE

    def place(self, machine: Machine, u: jit.Array, log_jacobian: jit.Sum) -> None:
        x, log_x = (machine.scratch(self.cells.shape[1]) for _ in range(2))
        with jit.loop(machine.count(len(self.cells))) as node:
            work = workspace(machine, self.side)
            log_jacobian.add(
                self.space.constrain(u.at(node * self.freedom), x, log_x, work, self.side)
            )
            scatter(machine, self.cells, node, x, machine.value)
            if LOG in self._planes(machine):
                scatter(machine, self.cells, node, log_x, machine.planes[LOG])

    def locate(self, machine: Machine, u: jit.Array) -> None:
        with jit.loop(machine.count(len(self.cells))) as node:
            x, log_x = (
                gather(machine, self.cells, node, machine.planes[p]) for p in self._planes(machine)
            )
            self.space.unconstrain(
                x, log_x, u.at(node * self.freedom), workspace(machine, self.side), self.side
            )

    def pull_back(self, adjoints: Adjoints, u: jit.Array, gradient: jit.Array) -> None:
        machine = adjoints.machine
        on_x, on_log = (machine.scratch(self.cells.shape[1]) for _ in range(2))
        with jit.loop(machine.count(len(self.cells))) as node:
            with elements(machine, self.cells, node) as (k, cell):
                on_x[k] = adjoints.take(VALUE, cell)
                on_log[k] = adjoints.take(LOG, cell) if LOG in self._planes(machine) else 0.0
            start, x = node * self.freedom, gather(machine, self.cells, node)
            work = workspace(machine, self.side)
            self.space.pull_back(u.at(start), x, on_x, on_log, gradient.at(start), work, self.side)
