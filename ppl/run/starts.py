"""Starting values: dispersed, and giving the data positive probability.

An attempt guesses within the bounds that the constraints imply, draws from the prior whatever the
prior rules out, and repairs what is still broken. Later attempts stay nearer the origin.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ppl import jit
from ppl.errors import Error, SamplingError
from ppl.graph import Factor, Graph
from ppl.graph.rows import Array, at
from ppl.plan.tied import exact_blocks
from ppl.run.starts_guess import guess, redraw
from ppl.run.starts_inits import check_totals, pinned_by
from ppl.run.starts_projection import project
from ppl.run.starts_repair import Repair
from ppl.run.starts_state import Kernels, State, evaluated
from ppl.steps.box import Box
from ppl.steps.constraints import constraints_of
from ppl.steps.linear_constraints import Linear, Linearity
from ppl.steps.machine import Machine

_SPREADS = (2.0, 0.5, 0.05, 1e-3, 1e-6, 1e-10, *[2.0, 0.5] * 12)
_NARROWING = 5  # attempts
_IMPLAUSIBLE = -1000.0  # log density of an unknown under its own prior
_ABSURD = -1e6  # mean log density of a node
_REDRAWS = 4
_QUICK_ROUNDS = 8
_BUDGET = 2.0  # about the seconds that repairs may take, for a small model


class Starter:
    """`graph` is the model as written, which messages speak of."""

    def __init__(self, machine: Machine, graph: Graph | None = None):
        self._working, self._graph = machine.graph, graph or machine.graph
        self._kernels = Kernels(machine)
        check_totals(self._graph, np.full(self._graph.size, np.nan))
        self._boxes: dict[bytes, Box] = {}
        self.constraints = constraints_of(machine.graph, self._kernels.factors)

    @cached_property
    def linear(self) -> list[Linear]:
        return Linearity(self._working).split(self.constraints)[0]

    def block_draws(self, box: Box) -> jit.Function:
        machine = self._kernels.machine

        def body() -> None:
            for step in exact_blocks(self._working, self.constraints, box):
                step.emit(machine)

        return machine.once(box, body)

    def start(self, memory: jit.Memory, inits: Mapping[str, Array]) -> None:
        given = pinned_by(self._graph, inits)
        pinned = np.pad(given, (0, self._working.size - len(given)), constant_values=np.nan)
        with np.errstate(all="ignore"):
            if (key := given.tobytes() if inits else b"") not in self._boxes:
                self._boxes[key] = Box(self._working, self.constraints, pinned)
            state = State(self._kernels, memory, self._boxes[key], pinned)
            if not _Search(self, state).succeeds():
                raise _failure(self._graph, state.values, ~np.isnan(given))


class _Search:
    def __init__(self, starter: Starter, state: State):
        self.starter, self.state = starter, state
        self.cells = np.flatnonzero(state.kernels.unknown)
        self.budget, self.exhausted = _BUDGET + 2e-5 * len(self.cells), False

    @cached_property
    def repair(self) -> Repair:
        return Repair(self.state, self.starter.constraints)

    def succeeds(self) -> bool:
        """Leave the best state found in memory. A narrower one must be far better to be taken."""
        state, best, merit = self.state, None, (-np.inf, -np.inf)
        for number, spread in enumerate(_SPREADS):
            guess(state, spread)
            densities = self._follow_priors()
            # Overflow is left to narrower guesses, until those have been tried.
            if self._broken() or (number >= _NARROWING and densities.min() == -np.inf):
                self._mend(rounds=40 * 2**number)
                densities = state.node_densities()
            latest = _merit(densities)
            if latest[0] == 0 and latest[1] >= _ABSURD * np.count_nonzero(densities):
                return True
            if latest[0] > merit[0] or (latest[0] == merit[0] and latest[1] > merit[1] / 10):
                best, merit = state.values[self.cells], latest
            elif merit[0] == latest[0] == 0 and latest[1] > 10 * merit[1]:
                break
            if self.exhausted or (merit[0] == 0 and number >= _NARROWING):
                break
        assert best is not None
        state.set(self.cells, best)
        return merit[0] == 0

    def _broken(self) -> bool:
        return any(each.fails(self.state.values).any() for each in self.starter.constraints)

    def _follow_priors(self) -> Array:
        """Redraw implausible unknowns, and in the end all that follow them. Returns densities."""
        state, graph = self.state, self.state.graph
        best, densities = state.values[self.cells], state.node_densities()
        latest = densities
        for turn in range(1, _REDRAWS + 1):
            nodes = (latest < _IMPLAUSIBLE) & state.free & ~graph.cyclic
            if not nodes.any():
                break
            redraw(
                state,
                graph.parents.downstream(np.flatnonzero(nodes)) if turn == _REDRAWS else nodes,
            )
            latest = state.node_densities()
            if _merit(latest) >= _merit(densities):
                best, densities = state.values[self.cells], latest
        if latest is not densities:
            state.set(self.cells, best)
        return densities

    def _mend(self, rounds: int) -> None:
        state, repair = self.state, self.repair
        repair.rearrange()
        if repair.search(_QUICK_ROUNDS, self.budget):
            return
        repair.attempt(lambda: state.memory.call(self.starter.block_draws(state.box)))
        project(state, self.starter.linear, state.free & (state.box.low < state.box.high))
        repair.spent += 0.05 + 2e-5 * sum(len(each.constraint) for each in self.starter.linear)
        if not repair.search(_QUICK_ROUNDS, self.budget):
            repair.attempt(repair.confine)
            repair.search(rounds, self.budget)
        self.exhausted = repair.spent > self.budget


def _merit(densities: Array) -> tuple[float, float]:
    """Minus the number of impossible nodes, and the log density of the rest."""
    possible = densities > -np.inf
    return -float(np.count_nonzero(~possible)), float(densities[possible].sum())


def _failure(graph: Graph, values: Array, pinned: Array) -> Error:
    """Names a node with zero probability in the best state found: an observed one if possible."""
    state = evaluated(graph, values)
    broken = [
        (factor, int(rows[np.argmax(graph.known[factor.owners[rows]])]))
        for factor in [*graph.conditionals, *graph.active_factors]
        if len(rows := np.flatnonzero(factor.log_densities(state) == -np.inf))
    ]
    if pinned.any():
        cause = "the starting values that were given have zero probability"
        fix = "change them, or leave them out to have them chosen"
    else:
        cause = "no starting values were found that make the data possible"
        fix = "check that the model allows these data, or give starting values with --init"
    if not broken:
        return SamplingError(cause, help=fix)
    factor, row = max(broken, key=lambda each: graph.known[each[0].owners[each[1]]])
    detail = _fault(graph, factor, row, state)
    return SamplingError(
        f"{cause}: {detail.cause}", detail.place, "; ".join(filter(None, [detail.help, fix]))
    )


def _fault(graph: Graph, factor: Factor, row: int, state: Array) -> Error:
    owner = int(factor.owners[row])
    scalar = np.count_nonzero(graph.lead == owner) == 1
    shown = f" = {state[owner]:g}" if scalar else ""
    cause, culprit = f"{graph.node_name(owner)}{shown} has zero probability", factor.density
    for check in factor.checks:
        if not at(factor.table.evaluate(check.holds, state), row) > 0:
            error = graph.failure(factor, row, check, state)
            if check.subject:
                return error
            cause, culprit = error.cause, check.holds
            break
    inputs = graph.inputs_of(factor, row, culprit, state)
    return Error(cause, factor.span, f"here {inputs}" if inputs else None)
