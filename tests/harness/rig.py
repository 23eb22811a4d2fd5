"""Joins a model's two readings: rows of the engine's cells, and the reference's named arrays."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ppl import jit, plan
from ppl.distributions import Drawn
from ppl.steps.forward import Completion
from ppl.steps.machine import Machine


class Rig:
    """A state is a row of cells. All emitted code is bounds-checked."""

    def __init__(self, model, graph=None):
        self.model, self.rng = model, np.random.default_rng([model.seed, 3])
        self.graph, self.working = plan.prepare(graph or model.graph(), {})
        self.unknown = np.flatnonzero(self.graph.unknown)
        self.variables = {name: self.graph.variables[name] for name in model.reference.drawn}

    @classmethod
    def with_free_data(cls, model):
        """The observed variables are unknown, and count as evidence, but no step moves them."""
        graph = model.graph(model.inputs)
        given = graph.mask(np.concatenate([graph.variables[n].cells for n in model.observed]))
        factors = [replace(f, evidence=True) if given[f.owners].any() else f for f in graph.factors]
        return cls(model, replace(graph, factors=factors, active=~given))

    def rows_of(self, states):
        count = next(iter(states.values())).shape[-1]
        rows = np.tile(self.working.values, (count, 1))
        for name, variable in self.variables.items():
            rows[:, variable.cells] = states[name].reshape(-1, count).T
        return rows

    def states_of(self, rows):
        """Formulas are left as NaN, for the reference to work out."""
        shapes = self.model.reference.shapes
        states = {name: np.full((*shape, len(rows)), np.nan) for name, shape in shapes.items()}
        for name, variable in self.variables.items():
            states[name] = rows[:, variable.cells].T.reshape(*shapes[name], -1)
        return states

    def log_density(self, rows, active=False):
        """The reference's, of the whole joint or of the nodes that have observed descendants."""
        counted = {
            name: self.graph.active[variable.cells].reshape(self.model.reference.shapes[name])
            for name, variable in self.variables.items()
        }
        states = self.states_of(rows)
        return self.model.reference.log_density(states, counted=counted if active else None)

    @cached_property
    def truth(self):
        return self.rows_of({name: each[..., None] for name, each in self.model.truth.items()})[0]

    def plans(self, forced=None):
        return list(plan.candidates(self.graph, self.working, forced or {}))

    @cached_property
    def machine(self):
        return Machine(self.working, checked=True)

    def memory(self):
        generator = np.random.Generator(np.random.SFC64(self.rng.integers(2**63)))
        return self.machine.program.memory(generator)

    @cached_property
    def load(self):
        """A native function that takes the unknowns from a row, and works out all formulas."""
        machine, graph, cells = self.machine, self.working, self.unknown
        completion = Completion(graph, np.flatnonzero(~graph.drawn & ~graph.known), graph.drawn)

        def body(row):
            with machine.rows(machine.whole(len(cells)).one_at_a_time()) as k:
                cell = machine.column(cells, k)
                machine.write(cells, cell, Drawn(row[cell]))
            completion.emit(machine)

        return machine.program.function(body, jit.REALS)
