"""Chooses among plans, and among a block's moves, by trying them on one chain.

The score is effective draws for each unit of counted work. The trial has a seed of its own and
never reads a clock, so one model with one set of data always gets the same plan.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.plan import Plan
from ppl.results.diagnostics import diagnose
from ppl.run.starts import Starter
from ppl.run.sweeps import Sweeper
from ppl.steps.joint import Joint
from ppl.steps.machine import Machine
from ppl.steps.step import WINDOW_ENDS

_SEED = 20_270_104
_SCOUTS = 4  # starts from which a costly block looks for its highest peak
_GLANCE = 2  # sweeps, whose work says how long a trial can afford to warm up
# (work a sweep that is not exceeded, sweeps of warm-up)
_TRIAL_WARMUPS = ((4e5, 2000), (2e6, 500), (np.inf, 300))
_WARMUPS = ((1e4, 4000), (2e4, 2000), (1e6, 1000), (np.inf, 400))
_UNTRIED_WARMUP = 1000
_WATCHED = 40  # cells
_DRAWS = (100, 2000)  # least and most, for one score
_WORK, _LONG_WORK = 2e7, 1e8  # that a score may take beyond its least draws; and a second look
_CREDIBLE, _DOUBT = 20, 3  # effective draws; even a chain that only drifts shows the second
_MOST_THINNED = 20
_GLIMPSE, _MOST_MIXING = 5, 3  # sweeps, after which a move too costly to win is given up
_TRIFLING, _COSTLY = 5e3, 3e5  # work a sweep
_PATIENCE = 5e9  # work in one trial, after which any plan that moves will do
_POOR_MIXING, _GOOD_MIXING = 0.03, 0.25
_MARGIN = 1.5  # by which a later plan must win, since a short trial flatters one that mixes slowly


def best_of(machine: Machine, plans: Iterator[Plan], starter: Starter) -> tuple[Sweeper, int]:
    """The best plan, and the warm-up for it: longer where sweeps are cheap, for a closer fit."""
    first = Sweeper(machine, next(plans))
    if not _choosing(first):
        if (second := next(plans, None)) is None:
            return first, _UNTRIED_WARMUP
        plans = chain([second], plans)
    trials = [_Trial(first, starter)]
    while not (trials[-1].is_good_enough or trials[-1].is_instant) and (plan := next(plans, None)):
        if not plan.last_resort or max(trial.mixing for trial in trials) < _POOR_MIXING:
            rival = max(trial.score for trial in trials)
            trials.append(_Trial(Sweeper(machine, plan), starter, rival))
    trials = [trial for trial in trials if trial.score or not trial.sweeper.plan.needs_normal]
    best = max(trials, key=lambda trial: trial.score * (_MARGIN if trial is trials[0] else 1))
    if losers := [trial for trial in trials if trial is not best]:
        shares = (f"'{each.sweeper.plan.name}' {_share(each.score, best.score)}" for each in losers)
        verdict = f"Chosen in a trial, by effective draws for the work done: {'; '.join(shares)}."
        best.sweeper.plan = replace(best.sweeper.plan, verdict=verdict)
    return best.sweeper, _affordable(_WARMUPS, best.cost)


def _share(score: float, best: float) -> str:
    return f"reached {score / best:.0%} of it" if score else "was stuck or too costly"


def _affordable(lengths: tuple[tuple[float, int], ...], cost: float) -> int:
    return next(sweeps for most, sweeps in lengths if cost <= most)


def _choosing(sweeper: Sweeper) -> list[Joint]:
    return [step for step in sweeper.plan.steps if isinstance(step, Joint) and step.choices]


def _watched(machine: Machine) -> Array:
    """Continuous unknowns if there are any: some of each variable, and all of the small ones."""
    graph = machine.graph
    active = graph.unknown & graph.active & ~graph.implied
    wanted = active & graph.ranges.open if (active & graph.ranges.open).any() else active
    groups = [v.cells[wanted[v.cells]] for v in graph.variables.values()]
    share = max(4, _WATCHED // max(1, sum(len(cells) > 0 for cells in groups)))
    return np.concatenate(
        [np.zeros(0, int), *(cells[:: -(-len(cells) // share) or 1] for cells in groups)]
    )


class _Trial:
    """`mixing` is effective draws a sweep for the slowest watched cell, `cost` work a sweep."""

    def __init__(self, sweeper: Sweeper, starter: Starter, rival: float = 0.0):
        self._rival = rival
        self.sweeper, machine = sweeper, sweeper.machine
        self._cells = _watched(machine)
        self._record = machine.program.function(self._emit_record, jit.INT, jit.INT, jit.REALS)
        self._memory = memory = machine.program.memory(np.random.Generator(np.random.SFC64(_SEED)))
        self.mixing, self.cost = 0.0, 1.0
        for _ in range(_SCOUTS):
            starter.start(memory, {})
            if not sum(step.scout(memory) for step in _choosing(sweeper)):
                break
        if not self._warm_up():
            return
        if not _choosing(sweeper):
            self.mixing, self.cost = self._measure()
        for step in _choosing(sweeper):
            self._choose(step)

    def _warm_up(self) -> bool:
        """False if the plan needs a normal approximation, and that does not stand."""
        sweeper, memory, before = (
            self.sweeper,
            self._memory,
            self.sweeper.machine.work(self._memory),
        )
        sweeper.warm_up(memory, 0, _GLANCE, _UNTRIED_WARMUP)
        total = _affordable(_TRIAL_WARMUPS, (sweeper.machine.work(memory) - before) / _GLANCE)
        for start, stop in pairwise([_GLANCE, *(round(share * total) for share in WINDOW_ENDS)]):
            if sweeper.plan.needs_normal and not all(
                s.is_normal(memory) for s in _choosing(sweeper)
            ):
                return False
            sweeper.warm_up(memory, start, stop, total)
        sweeper.end_warm_up(memory)
        return True

    def _choose(self, step: Joint) -> None:
        for move in step.choices:
            step.use(self._memory, move)
            mixing, cost = self._measure()
            if step.is_convincing(self._memory) and mixing / cost >= self.score:
                step.move, self.mixing, self.cost = move, mixing, cost
                if self.is_good_enough:
                    break
        step.use(self._memory, step.move)

    @property
    def score(self) -> float:
        return self.mixing / self.cost

    @property
    def _to_beat(self) -> float:
        return max(self.score, self._rival)

    @property
    def is_good_enough(self) -> bool:
        """Whether looking further would probably cost more than it saves."""
        if self.sweeper.machine.work(self._memory) > _PATIENCE:
            return self.mixing > _POOR_MIXING
        return self.mixing > _GOOD_MIXING and self.cost > _COSTLY

    @property
    def is_instant(self) -> bool:
        """Whether a whole run would take less time than compiling another plan."""
        return self.mixing > 2 * _GOOD_MIXING and self.cost < _TRIFLING

    def _emit_record(self, count: jit.Value, thin: jit.Value, out: jit.Array) -> None:
        machine, cells = self.sweeper.machine, self._cells
        with jit.loop(count) as draw:
            self.sweeper.run(thin)
            self.sweeper.finish(machine.graph.mask(cells))
            machine.copy_out(cells, out.at(draw * machine.count(len(cells))))

    def _measure(self) -> tuple[float, float]:
        """A few effective draws say little, so a cheap sweep that mixes slowly runs for longer."""
        size, sweeps, work = self._run(1)
        contender = _CREDIBLE / work > self._to_beat
        if (
            size < _CREDIBLE
            and contender
            and (thin := int(min(_MOST_THINNED, _LONG_WORK / work))) > 2
        ):
            size, sweeps, work = self._run(thin)
        return size * size / (size + _DOUBT) / sweeps, work / sweeps

    def _run(self, thin: int) -> tuple[float, int, float]:
        """Effective draws, sweeps and work.

        Divergences count against a move, and so do tails that mix much worse than the bulk.
        """
        memory, machine, (least, most) = self._memory, self.sweeper.machine, _DRAWS
        out, before = np.empty((most, len(self._cells))), machine.work(memory) - 1
        memory[machine.divergences][0] = 0
        memory.call(self._record, _GLIMPSE, thin, out)
        glimpse = machine.work(memory) - before
        if glimpse * self._to_beat > _MOST_MIXING * _GLIMPSE * thin:
            return 0.0, _GLIMPSE * thin, glimpse
        memory.call(self._record, least - _GLIMPSE, thin, out[_GLIMPSE:])
        count = int(min(most, least + least * thin * _WORK / (machine.work(memory) - before)))
        memory.call(self._record, count - least, thin, out[least:])
        figures = diagnose(np.ascontiguousarray(out[:count].T[:, None]))
        sizes = np.fmin(figures["ess_bulk"], 2.5 * figures["ess_tail"])
        stuck = (figures["variety"] == 0) & machine.graph.ranges.open[self._cells]
        size = np.where(stuck, 0.0, np.nan_to_num(sizes, nan=count)).min(
            initial=_MOST_MIXING * count
        )
        trust = 1 / (1 + (memory[machine.divergences][0] / (0.002 * count * thin)) ** 2)
        return size * trust, count * thin, machine.work(memory) - before
