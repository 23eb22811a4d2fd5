"""The posterior mode, by simulated annealing on tempered conditionals (Geman and Geman 1984).

The sampler's own steps run on a graph whose log density is multiplied by one more cell, the
coldness. It never multiplies a Jacobian, so in the cold the mode is on the variables' own scale.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ppl.errors import Notice
from ppl.graph import Factor, Graph, Read
from ppl.graph.rows import Array
from ppl.plan import Plan, prepare
from ppl.plan.blocks import cells_of, movable
from ppl.plan.nodewise import nodewise
from ppl.plan.tied import tied_steps
from ppl.run.starts import Starter
from ppl.run.starts_state import evaluated
from ppl.run.sweeps import Sweeper
from ppl.steps.forest import ForestSum
from ppl.steps.forward import Completion
from ppl.steps.laplace import derived_slopes, summit
from ppl.steps.machine import Machine
from ppl.steps.step import Step
from ppl.steps.target import Block, Target
from ppl.symbolic.forests import forests
from ppl.symbolic.joints.extension import Extension

_FROZEN = 1e12
# Most sweeps go where the choice between modes is made.
_SCHEDULE = np.concatenate([np.geomspace(0.3, 10, 50), np.geomspace(20, _FROZEN, 25)])
_COLD_SWEEPS, _FEWEST_SWEEPS, _MOST_SWEEPS = 20, 150, 3000
_STAGES_PER_NOTE = 5
_MOST_RUNS, _MOST_CLIMBS = 12, 4
_WORK = 7e8  # about nanoseconds
_PROGRESS = 1e-9  # in log density
_NEAR, _COLLAPSED = 1e-6, 1e-40  # distances from a bound


@dataclass(frozen=True)
class Mode:
    """The joint log density, and every variable with an unknown element (NaN where undefined).

    For a cycle of full conditionals, the density is known only up to a constant.
    """

    log_density: float
    values: dict[str, Array]


def anneal(
    graph: Graph,
    seed: int | None = None,
    sweeps: int | None = None,
    inits: Mapping[str, Array] | None = None,
) -> Mode:
    """The best state of several runs of `sweeps` each, as many as about a second allows."""
    written, working = prepare(replace(graph, active=np.ones(graph.size, bool)), {})
    state = written.values
    if written.unknown.any():
        annealer = _Annealer(written, working, np.random.Generator(np.random.SFC64(seed)))
        state = evaluated(written, annealer.search(sweeps, inits or {}))
    for guard in written.guards:
        if not guard.table.evaluate(guard.holds, state).all():
            raise Completion(written, np.zeros(0, int), written.drawn).error(state)
    _warn_of_pole(written, state)
    unknown = (v for v in graph.variables.values() if graph.unknown[v.cells].any())
    values = {v.name: state[v.cells].reshape(v.shape) for v in unknown}
    return Mode(_total(written.factors, state), values)


def _total(factors: list[Factor], state: Array) -> float:
    return float(sum(factor.log_densities(state).sum() for factor in factors))


def _tempered(graph: Graph) -> tuple[Graph, int]:
    """The graph with a coldness, which is 1 until it is changed in memory, and its cell."""
    extension = Extension(graph)
    [cell] = extension.constants(np.ones(1), graph.draws[0].span)
    longer = extension.finished()
    ranges = longer.ranges
    ranges.low[cell], ranges.high[cell], ranges.whole[cell] = _SCHEDULE[0], _FROZEN, False

    def temper(factor: Factor) -> Factor:
        factor = factor.take(slice(None))
        coldness = factor.table.add(Read, "coldness", cell, positive=True)
        return replace(factor, density=coldness * factor.density)

    factors, conditionals = (
        list(map(temper, f)) for f in (graph.active_factors, graph.conditionals)
    )
    return replace(longer, factors=factors, conditionals=conditionals), int(cell)


def _steps(graph: Graph) -> tuple[Step, ...]:
    """Chains are drawn whole, and then site by site, which loses nothing to underflow."""
    mask = graph.unknown.copy()
    chains = [step for each in forests(graph, mask) if (step := ForestSum(graph, each)).joined]
    tied = tied_steps(graph, mask & ~graph.mask(cells_of(chains)))
    mask[cells_of(step for step in tied if step.exclusive)] = False
    return (*chains, *nodewise(graph, mask), *tied)


class _Annealer:
    def __init__(self, written: Graph, working: Graph, generator: np.random.Generator):
        graph, self._cell = _tempered(working)
        self._factors, self._machine = working.active_factors, Machine(graph)
        self._starter = Starter(self._machine, written)
        self._sweeper = Sweeper(self._machine, Plan(written, _steps(graph), "annealing"))
        self._target = None
        cells = np.flatnonzero(movable(graph, graph.unknown))
        if len(cells) and (block := Block(graph, cells)).differentiable:
            self._target = Target(self._machine, block, gradients=True)
        self._memory = self._machine.program.memory(generator)
        self._planes = [self._memory[plane] for plane in self._machine.planes]
        self._values = self._planes[0]
        self._best, self._level = self._planes, -np.inf

    def search(self, sweeps: int | None, inits: Mapping[str, Array]) -> Array:
        """Only a run that ends higher than all before it is polished."""
        fresh, work, record = self._memory.snapshot(), 0.0, -np.inf
        found: list[tuple[float, Array]] = []
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            for _ in range(_MOST_RUNS):
                self._memory.restore(fresh)
                self._starter.start(self._memory, inits)
                warnings.simplefilter("ignore", Notice)  # Once is enough.
                self._cool(sweeps)
                if self._level > record + _PROGRESS or not found:
                    record = self._level
                    self._polish()
                    found.append((self._level, self._best[0]))
                if (work := work + self._machine.work(self._memory)) > _WORK:
                    break
        return max(found, key=lambda each: each[0])[1]

    def _cool(self, sweeps: int | None) -> None:
        self._level = -np.inf
        self._note()
        if sweeps is None:
            self._sweep(1.0, 1)
            affordable = _WORK / (1 + self._machine.work(self._memory))
            sweeps = int(np.clip(affordable, _FEWEST_SWEEPS, _MOST_SWEEPS))
        ends = np.floor(np.linspace(0, sweeps, len(_SCHEDULE) + 1))
        for stage, count in enumerate(np.diff(ends), 1):
            self._sweep(_SCHEDULE[stage - 1], int(count))
            if stage % _STAGES_PER_NOTE == 0:
                self._note()

    def _polish(self) -> None:
        for _ in range(_MOST_CLIMBS):
            before = self._level
            for plane, saved in zip(self._planes, self._best, strict=True):
                plane[:] = saved
            self._sweep(_FROZEN, _COLD_SWEEPS)
            self._note()
            self._climb()
            if self._level < before + _PROGRESS:
                break

    def _sweep(self, coldness: float, count: int) -> None:
        """Steps tune themselves afresh at each coldness."""
        self._values[self._cell], self._memory[self._machine.age][0] = coldness, 0
        self._memory.call(self._sweeper.run, count)

    def _note(self) -> None:
        """Keep the present state if it is the best of this run."""
        if (level := _total(self._factors, self._values)) >= self._level:
            self._best, self._level = [plane.copy() for plane in self._planes], level

    def _climb(self) -> None:
        """Follow gradients along ridges, where moves of one unknown at a time stall."""
        if self._target is None:
            return
        memory, start = self._memory, np.zeros(self._target.block.size)

        slopes = derived_slopes(memory, self._target, _FROZEN)
        memory.call(self._target.locate, start)
        memory.call(self._target.place, summit(slopes, start, ftol=0, gtol=1e-10, maxfun=1500))
        self._note()


def _warn_of_pole(graph: Graph, state: Array) -> None:
    """The density has no maximum if it keeps its pace of growth right next to a bound."""
    ranges, single = graph.ranges, np.bincount(graph.lead)[graph.lead] == 1
    for end in (ranges.low, ranges.high):
        close = graph.unknown & ranges.open & (single | (end == 0)) & (np.abs(state - end) < _NEAR)
        for name in graph.names_of(np.flatnonzero(close)):
            cells = graph.variables[name].cells
            cells, back = cells[close[cells]], state.copy()
            levels = []
            for growth in (1e10 if np.abs(back - end)[cells].max() < _COLLAPSED else 1, 2, 2):
                back[cells] = end[cells] + growth * (back[cells] - end[cells])
                levels.append(_total(graph.factors, evaluated(graph, back)))
            first, second = -np.diff(levels)
            if first > 1e-3 and second < 1.5 * first:
                warnings.warn(
                    f"the density grows without limit as {graph.cell_name(cells[0])} nears"
                    f" {end[cells[0]]:g}, so there is no mode; sample the posterior instead",
                    Notice,
                    stacklevel=3,
                )
                return
