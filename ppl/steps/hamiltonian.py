"""Hamiltonian moves of a block: the no-U-turn sampler, and trajectories of a tuned length."""

from __future__ import annotations

import numpy as np

from ppl import jit
from ppl.steps.walker import Register, Walker

_DEEPEST = 10
_DIVERGENT = 1000.0  # of energy error
_UNSTEADY = 10.0  # range of the energy along a trajectory, beyond which finer steps are tried
_FINER, _MOST_RETRIES, _MOST_LEAPS = 3, 4, 4096
_STEADY, _STIFF, _WALL = range(3)  # how a trajectory ends


class Hamiltonian:
    """The mass matrix is the identity, because the walker's coordinates are whitened.

    In warm-up the step size follows a Robbins-Monro rule towards the acceptance rate `aim`.
    """

    def __init__(self, walker: Walker):
        self.walker, self.machine = walker, walker.machine
        self.step, self.aim = Register(self.machine, 0.1), Register(self.machine, 0.8)
        self.since = Register(self.machine)  # moves since the metric changed
        self.leaps = Register(self.machine, 3.0)  # time to a U-turn, on average
        self.failures = Register(self.machine)  # divergences in this window
        self._level = self.machine.scratch(1)
        self._leapfrog = self.machine.program.function(
            self._emit_leapfrog, *[jit.REALS] * 3, jit.REAL
        )

    def _emit_leapfrog(
        self, w: jit.Array, p: jit.Array, g: jit.Array, step: jit.Value
    ) -> jit.Value:
        """One step in place. Returns minus the energy, and leaves the log density in `_level`."""
        walker, kinetic = self.walker, jit.Sum()
        with self.machine.rows(walker.every) as i:
            p[i] = half = p[i] + step / 2 * g[i]
            w[i] += step * half
        self._level[0] = level = walker.gradient(w, g)
        with self.machine.rows(walker.every) as i:
            p[i] = whole = p[i] + step / 2 * g[i]
            kinetic.add(whole * whole)
        return jit.maximum(level - kinetic.value / 2, -np.inf)

    def _launch(self, w: jit.Array, p: jit.Array, g: jit.Array) -> jit.Value:
        walker = self.walker
        jit.random.fill_normal(p, walker.every.stop)
        walker.copy(walker.position, w)
        walker.copy(walker.slope, g)
        return walker.level.value - walker.dot(p, p) / 2

    def _adapt(self, acceptance: jit.Value, divergent: jit.Value) -> None:
        self.machine.divergences.add(0, divergent)
        with jit.when(self.machine.age[0] >= 0):
            gain = 2.5 * jit.exp(-0.75 * jit.log(self.since.value + 4))
            change = jit.exp(gain * (acceptance - self.aim.value))
            hopeless = (acceptance < 1e-6) & (self.since.value < 20)
            self.step.value = jit.minimum(self.step.value * jit.select(hopeless, 0.3, change), 1.6)
            self.since.value += 1.0
            self.failures.value += divergent

    def fixed_length(self, reach: jit.Value) -> None:
        """Runs for a random part of the time that NUTS took to turn back, and keeps the end.

        Where the steps are too long for the curvature, it runs again with finer ones. That is
        reversible if the same coarse steps also fail on the way back (Modi, Barnett and Carpenter
        2024), and it lets a chain into a funnel's neck or a narrow tail.
        """
        walker, size = self.walker, self.walker.every.stop
        follow = self.machine.program.function(
            self._follow, *[jit.REALS] * 3, *[jit.REAL] * 2, jit.INT
        )
        point, ghost = ([walker.vector() for _ in range(3)] for _ in range(2))
        start = self._launch(*point)
        walker.copy(point[1], momentum := walker.vector())
        step = self.step.value * (0.85 + 0.3 * jit.random.uniform())
        time = reach * self.leaps.value * (0.3 + 0.45 * jit.random.uniform())
        leaps = jit.integer(jit.minimum(time / step, 2.0**_DEEPEST)) + 1
        fate, gain, cuts = jit.Variable(_STIFF), jit.Variable(0.0), jit.Variable(1)
        chance = jit.Variable(0.0)
        with jit.loop(_MOST_RETRIES + 1) as retry:
            fate.value, gain.value = follow(*point, start, step / cuts.value, leaps * cuts.value)
            chance.value += jit.select(retry == 0, jit.exp(jit.minimum(gain.value, 0.0)), 0.0)
            jit.break_if((fate.value != _STIFF) | (leaps * cuts.value * _FINER > _MOST_LEAPS))
            cuts.value *= _FINER
            for source, target in zip(
                (walker.position, momentum, walker.slope), point, strict=True
            ):
                jit.copy(source, target, size)
        self._adapt(chance.value, fate.value != _STEADY)
        with jit.when((fate.value == _STEADY) & (gain.value > -jit.random.exponential())):
            level, retried = self._level[0], cuts.value > 1
            with jit.loop(_MOST_RETRIES):
                jit.break_if(cuts.value == 1)
                cuts.value //= _FINER
                for source, target in zip(point, ghost, strict=True):
                    jit.copy(source, target, size)
                back, _ = follow(*ghost, start + gain.value, -step / cuts.value, leaps * cuts.value)
                with jit.when(back != _STIFF):
                    jit.leave()
            walker.accept(point[0], level)
            walker.copy(point[2], walker.slope)
            walker.settled.value = ~retried

    def _follow(
        self,
        w: jit.Array,
        p: jit.Array,
        g: jit.Array,
        start: jit.Value,
        step: jit.Value,
        leaps: jit.Value,
    ) -> tuple[jit.Value, jit.Value]:
        """A trajectory in place: how it ends, and the fall in energy."""
        gain, least, most = (jit.Variable(0.0) for _ in range(3))
        with jit.loop(leaps):
            gain.value = self._leapfrog(w, p, g, step) - start
            least.value = jit.minimum(gain.value, least.value)
            most.value = jit.maximum(gain.value, most.value)
            with jit.when(~jit.isfinite(gain.value)):
                jit.leave((_WALL, -np.inf))
            with jit.when(most.value - least.value > _UNSTEADY):
                jit.leave((_STIFF, jit.select(gain.value > 0, 0.0, -np.inf)))
        return jit.integer(_STEADY), gain.value

    def no_u_turn(self) -> None:
        """NUTS with multinomial choice (Hoffman and Gelman 2014; Betancourt 2017), built without
        recursion (Phan, Pradhan and Jankowiak 2019). A subtree has turned when its ends no longer
        move apart."""
        walker, machine, size = self.walker, self.machine, self.machine.count(self.walker.size)
        ends = [machine.scratch(2 * walker.size) for _ in range(3)]  # w, p and g, at either end
        marks = [machine.scratch(_DEEPEST * walker.size) for _ in range(2)]
        chosen, chosen_slope = walker.vector(), walker.vector()
        start = self._launch(*ends)
        for end in ends:
            walker.copy(end, end.at(size))
        mass, chance, leaps = jit.Variable(1.0), jit.Sum(), jit.Variable(0.0)
        broken, divergent, level = jit.Variable(False), jit.Variable(False), jit.Variable(0.0)
        early = (machine.age[0] >= 0) & (machine.age[0] < 50)
        with jit.loop(jit.select(early, 6, _DEEPEST)) as depth:
            forward = jit.random.uniform() < 0.5
            sign = jit.select(forward, 1.0, -1.0)
            w, p, g = (end.at(jit.select(forward, size, 0)) for end in ends)
            added = jit.Variable(0.0)
            with jit.loop(jit.integer(1) << depth) as leaf:
                gain = self._leapfrog(w, p, g, sign * self.step.value) - start
                weight = jit.exp(jit.minimum(gain, 600.0))
                chance.add(jit.minimum(weight, 1.0))
                leaps.value += 1.0
                broken.value = divergent.value = ~(gain > -_DIVERGENT)
                jit.break_if(broken.value)
                added.value += weight
                with jit.when(jit.random.uniform() * added.value < weight):
                    walker.copy(w, chosen)
                    walker.copy(g, chosen_slope)
                    level.value = self._level[0]
                broken.value = self._subtree_turned(leaf, depth, w, p, marks, sign)
                jit.break_if(broken.value)
            jit.break_if(broken.value)
            with jit.when(jit.random.uniform() * mass.value < added.value):
                walker.copy(chosen, walker.position)
                walker.copy(chosen_slope, walker.slope)
                walker.level.value = level.value
            mass.value += added.value
            jit.break_if(self._turned(ends[0], ends[1], ends[0].at(size), ends[1].at(size), 1.0))
        self._adapt(chance.value / leaps.value, divergent.value)
        with jit.when((machine.age[0] >= 0) & ~divergent.value):
            rate = jit.maximum(1 / self.since.value, 0.02)
            self.leaps.value += rate * (leaps.value * self.step.value - self.leaps.value)

    def _subtree_turned(
        self,
        leaf: jit.Value,
        depth: jit.Value,
        w: jit.Array,
        p: jit.Array,
        marks: list[jit.Array],
        sign: jit.Value,
    ) -> jit.Value:
        """An even leaf starts subtrees and is marked. An odd one ends one for each trailing 1."""
        size = self.machine.count(self.walker.size)
        ones, turned = jit.Variable(0), jit.Variable(False)
        with jit.loop(1, depth) as bit:
            ones.value += (leaf >> bit) & 1
        with jit.when((leaf & 1) == 0):
            self.walker.copy(w, marks[0].at(ones.value * size))
            self.walker.copy(p, marks[1].at(ones.value * size))
        with jit.loop(depth) as bit:
            jit.break_if((((leaf >> bit) & 1) == 0) | turned.value)
            place = (ones.value - bit) * size
            turned.value = self._turned(marks[0].at(place), marks[1].at(place), w, p, sign)
        return turned.value

    def _turned(
        self, w0: jit.Array, p0: jit.Array, w1: jit.Array, p1: jit.Array, sign: jit.Operand
    ) -> jit.Value:
        first, last = jit.Sum(), jit.Sum()
        with self.machine.rows(self.walker.every) as i:
            first.add((w1[i] - w0[i]) * p0[i])
            last.add((w1[i] - w0[i]) * p1[i])
        return (sign * first.value < 0) | (sign * last.value < 0)

    def assume_normal(self, memory: jit.Memory) -> None:
        """Take the step size and the time to a U-turn that suit a standard normal."""
        self.step.set(memory, min(1.0, 1.4 * self.walker.size**-0.25))
        self.leaps.set(memory, 4.0)
        self.since.set(memory, 50)

    def tune(self, memory: jit.Memory, late: bool, changed: bool, moves: int) -> None:
        """Late divergences call for smaller steps. A new metric calls for a new search."""
        if late and self.failures.get(memory) > 0.004 * moves:
            self.aim.set(memory, 1 - 0.6 * (1 - self.aim.get(memory)))
        self.failures.set(memory, 0)
        if changed:
            self.since.set(memory, 0)
            self.step.set(memory, max(self.step.get(memory), 0.05))
