"""Chooses among plans, and among a block's moves, by trying them on one chain.

The score is effective draws for each unit of counted work. The trial has a seed of its own and never
reads a clock, so one model with one set of data always gets the same plan.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.plan import Plan
from ppl.results.diagnostics import diagnose
from ppl.run.starts import Starter
from ppl.run.sweeps import Sweeper
from ppl.steps.joint import Joint
from ppl.steps.machine import Machine

_SEED = 20_270_104
_WARMUP, _USUAL_WARMUP = 500, 1000
_GLANCE = 4  # sweeps, which tell whether a longer warm-up is cheap
_CHEAP = 4e4  # work a sweep
_WATCHED = 64  # cells
_SWEEPS = (100, 2000)  # least and most, for one score
_WORK = 2e7  # that a score may take beyond its least sweeps
_COSTLY = 3e5  # work a sweep, above which a plan that mixes well has no rivals
_GOOD_MIXING = 0.15
_MARGIN = 1.5  # by which a later plan must win, since a short trial flatters one that mixes slowly


def best_of(machine: Machine, plans: Iterable[Plan], starter: Starter) -> tuple[Sweeper, int]:
    """The best plan, and the warm-up for it: longer where sweeps are cheap, for a closer fit."""
    remaining = iter(plans)
    first = Sweeper(machine, next(remaining))
    if not _choosing(first) and (second := next(remaining, None)) is None:
        return first, _USUAL_WARMUP
    rivals = remaining if _choosing(first) else chain([second], remaining)
    trials = [_Trial(first, starter)]
    if trials[0].cost < _COSTLY or trials[0].mixing < _GOOD_MIXING:
        trials += [_Trial(Sweeper(machine, plan), starter) for plan in rivals if plan]
    best = max(trials, key=lambda trial: trial.score * (_MARGIN if trial is trials[0] else 1))
    if losers := [trial for trial in trials if trial is not best]:
        shares = (
            f"'{t.sweeper.plan.name}' reached {t.score / (best.score or 1):.0%} of it"
            for t in losers
        )
        verdict = f"Chosen in a trial, by effective draws for the work done: {'; '.join(shares)}."
        best.sweeper.plan = replace(best.sweeper.plan, verdict=verdict)
    return best.sweeper, _USUAL_WARMUP * int(np.clip(_CHEAP // best.cost, 1, 4))


def _choosing(sweeper: Sweeper) -> list[Joint]:
    return [step for step in sweeper.plan.steps if isinstance(step, Joint) and step.choices]


def _watched(machine: Machine) -> Array:
    """Continuous unknowns if there are any: some of each variable, and all of the small ones."""
    graph = machine.graph
    active = graph.unknown & graph.active
    wanted = active & graph.ranges.open if (active & graph.ranges.open).any() else active
    groups = [v.cells[wanted[v.cells]] for v in graph.variables.values()]
    share = max(4, _WATCHED // max(1, sum(len(cells) > 0 for cells in groups)))
    return np.concatenate(
        [np.zeros(0, int), *(cells[:: -(-len(cells) // share) or 1] for cells in groups)]
    )


class _Trial:
    """`mixing` is effective draws a sweep, for the slowest watched cell, and `cost` work a sweep."""

    def __init__(self, sweeper: Sweeper, starter: Starter):
        self.sweeper, machine = sweeper, sweeper.machine
        self._cells = _watched(machine)
        self._record = machine.program.function(self._emit_record, jit.INT, jit.REALS)
        self._memory = memory = machine.program.memory(np.random.Generator(np.random.SFC64(_SEED)))
        starter.start(memory, {})
        sweeper.warm_up(memory, 0, _GLANCE, _WARMUP)
        total = _WARMUP * (4 if sweeper.work(memory) < 40 * _GLANCE * _CHEAP / 4 else 1)
        sweeper.warm_up(memory, _GLANCE, total, total)
        sweeper.end_warm_up(memory)
        self.mixing, self.cost = self._measure()
        for step in _choosing(sweeper):
            for move in step.choices[1:]:
                step.use(memory, move)
                mixing, cost = self._measure()
                if step.is_convincing(memory) and mixing / cost > self.score:
                    step.move, self.mixing, self.cost = move, mixing, cost
            step.use(memory, step.move)

    @property
    def score(self) -> float:
        return self.mixing / self.cost

    def _emit_record(self, count: jit.Value, out: jit.Array) -> None:
        machine, cells = self.sweeper.machine, self._cells
        with jit.loop(count) as draw:
            self.sweeper.run(1)
            self.sweeper.finish(machine.graph.mask(cells))
            machine.copy_out(cells, out.at(draw * machine.count(len(cells))))

    def _measure(self) -> tuple[float, float]:
        """Divergences count against a move, and so do tails that mix much worse than the bulk."""
        memory, machine, (least, most) = self._memory, self.sweeper.machine, _SWEEPS
        out, before = np.empty((most, len(self._cells))), self.sweeper.work(memory)
        memory[machine.divergences][0] = 0
        memory.call(self._record, least, out)
        count = int(min(most, least + least * _WORK / (self.sweeper.work(memory) - before + 1)))
        memory.call(self._record, count - least, out[least:])
        figures = diagnose(np.ascontiguousarray(out[:count].T[:, None]))
        sizes = np.fmin(figures["ess_bulk"], 2.5 * figures["ess_tail"])
        stuck = (figures["variety"] == 0) & machine.graph.ranges.open[self._cells]
        size = np.where(stuck, 0.0, np.nan_to_num(sizes, nan=count)).min(initial=3 * count)
        trust = 1 / (1 + (memory[machine.divergences][0] / (0.002 * count)) ** 2)
        return size / count * trust, (self.sweeper.work(memory) - before + 1) / count
