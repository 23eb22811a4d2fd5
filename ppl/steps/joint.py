"""Moves a block of continuous unknowns together, perhaps with layers integrated out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.hamiltonian import Hamiltonian
from ppl.steps.laplace import Peak, climb, is_costly
from ppl.steps.machine import Machine
from ppl.steps.proposals import Proposals
from ppl.steps.step import WINDOW_ENDS, Step
from ppl.steps.target import Block, Target
from ppl.steps.walker import Register, Walker

MOST_FITTED = 64  # coordinates that one fitted proposal, or slices along every axis, can serve
_MOST_OPENED = 24  # coordinates of a block whose warm-up opens with slices
_MOST_WALKED = 8  # coordinates that a random walk frees quickly; more take a trajectory
_WALK_EVERY, _LEAP_EVERY = 8, 24  # fitted proposals
_SETTLED = 6  # From this window on, the coordinates stay as they are and draws accumulate.
_CENTRING_WINDOWS = range(2, _SETTLED)
_FEWEST_DRAWS = 5
_FEWEST_TRIES = 15  # proposals, on which a normal approximation may be given up
_LEAST_ACCEPTANCE, _PASSABLE_ACCEPTANCE = 0.1, 0.5
_AMPLE_ACCEPTANCE = 0.72  # where HMC is the alternative; where only slices are, less will do


@dataclass(frozen=True)
class Move:
    """A way to move a block. It takes over, after window `after`, from the one that warms up."""

    kind: str
    words: str
    after: int = 0
    repeats: int = 1
    gradients: bool = False
    reach: float = 1.0


NUTS = Move("nuts", "the no-U-turn sampler on derived gradients", gradients=True)
HMC = Move("hmc", "Hamiltonian trajectories of a length that NUTS found", after=7, gradients=True)
LONG_HMC = replace(HMC, words="long Hamiltonian trajectories", reach=1.7)
SLICE = Move("slice", "slices along the axes of a fitted normal")
WALK = Move("metropolis", "a random walk with a fitted covariance")
FITTED = Move("metropolis", "proposals from a t distribution fitted in warm-up", after=5)
FITTED_THRICE = Move("metropolis", "three proposals from a t distribution fitted in warm-up", 5, 3)


class Joint(Step):
    """The first of `moves` warms the block up, and `move`, which a trial may choose, samples.

    `others` is a mask of the cells that the plan's other steps change. If the block's density
    reads none of them, it is remembered between sweeps, and layers are redrawn only when wanted.
    """

    def __init__(self, block: Block, moves: tuple[Move, ...], why: str, others: Array):
        self.block, self.moves, self.move, self._why = block, moves, moves[0], why
        # The cheapest sweeps come first, so that a costly trial can stop early.
        self.choices = (
            (*sorted(moves[1:], key=lambda move: move.gradients), moves[0]) if moves[1:] else ()
        )
        self.cells, self.parts = block.cells, block.layers
        self._alone = not (block.reads & others).any()
        self._lazy = block.layers if self._alone else ()
        self.deferred = np.flatnonzero(block.hidden & self._alone)
        # Slices find the scale of a small block at once, however far out it starts.
        self._opening = SLICE if block.size <= _MOST_OPENED else moves[0]
        self._climbs = False
        self._landmark: Peak | None = None  # the best that the trial's scouts found
        self._emitted = list(dict.fromkeys([self._opening, *moves]))

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.move.kind

    @property
    def reason(self) -> str:  # type: ignore[override]
        return f"{self._why}; moved by {self.move.words}"

    def emit(self, machine: Machine) -> None:
        self._gradients = self.moves[0].gradients
        self.target = Target(machine, self.block, self._gradients)
        self.walker = walker = Walker(machine, self.target)
        self.proposals = Proposals(walker)
        self.hamiltonian = Hamiltonian(walker) if self._gradients else None
        self._current, self._located, self._normal = (Register(machine) for _ in range(3))
        with jit.when(self._located.value == 0):
            self.target.locate(walker.u)
            walker.metric.whiten(walker.u, walker.position)
        stale = self._located.value == 0
        self._located.value = float(self._alone)
        self._emit_moves(machine, stale)
        with jit.when((machine.age[0] >= 0) & (self._normal.value == 0)):
            self._observe(machine)
        eager = [layer for layer in self.block.layers if layer not in self._lazy]
        with jit.when(walker.settled.value == 0):
            walker.colour(walker.position)
            self.target.place(walker.u)
            for layer in eager:
                layer.integrate(machine)
        for layer in eager:
            layer.draw(machine)

    def _emit_moves(self, machine: Machine, stale: jit.Value) -> None:
        walker = self.walker
        for number, move in enumerate(self._emitted):
            with jit.when(self._current.value == number):
                with jit.when(stale):
                    if move.gradients:
                        walker.level.value = walker.gradient(walker.position, walker.slope)
                    else:
                        walker.level.value = walker.value(walker.position)
                with jit.loop(move.repeats):
                    self._emit_move(machine, move)

    def _emit_move(self, machine: Machine, move: Move) -> None:
        hamiltonian, proposals = self.hamiltonian, self.proposals
        if hamiltonian is not None and move.kind == HMC.kind:
            machine.once((self, HMC), hamiltonian.fixed_length, jit.REAL)(move.reach)
        elif hamiltonian is not None and move is NUTS:
            hamiltonian.no_u_turn()
        elif move is SLICE:
            proposals.slice()
        elif move is WALK:
            proposals.walk()
        else:
            machine.once((self, FITTED), lambda: self._emit_fitted(machine))()

    def _emit_fitted(self, machine: Machine) -> None:
        """Now and then other moves follow, which free a chain from where the fit is too thin."""
        self.proposals.fitted()
        walks = self.hamiltonian is None or self.block.size <= _MOST_WALKED
        with jit.when(self.proposals.every(_WALK_EVERY if walks else _LEAP_EVERY)):
            if walks:
                self.proposals.walk()
                self.proposals.far()
            else:
                self.walker.gradient(self.walker.position, self.walker.slope)
                self._emit_move(machine, HMC)

    def _observe(self, machine: Machine) -> None:
        walker = self.walker
        if self._gradients:
            walker.gradient(walker.position, walker.slope)
            for shifted in self.target.shifted.values():
                shifted.observe(machine)
        else:
            walker.colour(walker.position)
        walker.metric.remember(walker.u, walker.on_u)

    def finish(self, machine: Machine) -> None:
        with jit.when(self.walker.settled.value == 0):
            for layer in self._lazy:
                layer.integrate(machine)
        for layer in self._lazy:
            layer.draw(machine)

    def use(self, memory: jit.Memory, move: Move) -> None:
        self._current.set(memory, self._emitted.index(move))
        self._located.set(memory, 0)

    def is_convincing(self, memory: jit.Memory) -> bool:
        """Whether the latest proposals fit so well that a long run should not stick in a tail."""
        wanted = _AMPLE_ACCEPTANCE if self._gradients else _PASSABLE_ACCEPTANCE
        return self.proposals.acceptance(memory) >= wanted

    def scout(self, memory: jit.Memory) -> bool:
        """Look for a better peak from a start. False if this block has no use for one."""
        if not (self._alone and FITTED in self.moves and is_costly(memory, self.target)):
            return False
        found, self._climbs = climb(memory, self.target, self._gradients, self._landmark), True
        if found and (self._landmark is None or found.log_mass > self._landmark.log_mass):
            self._landmark = found
        return True

    def begin(self, memory: jit.Memory) -> None:
        """A costly block starts near a mode, with the curvature there as its metric."""
        if self._climbs and (peak := climb(memory, self.target, self._gradients, self._landmark)):
            draws, gradients = peak.draws(memory.generator)
            memory.call(self.target.place, draws[0])
            self.proposals.fit(memory, self.walker.metric.fit(memory, draws, gradients, 0, False))
            if self.hamiltonian is not None:
                self.hamiltonian.assume_normal(memory)
            self._normal.set(memory, 1)
            self.use(memory, FITTED)

    def is_normal(self, memory: jit.Memory) -> bool:
        return bool(self._normal.get(memory))

    def tune(self, memory: jit.Memory, window: int) -> None:
        """A normal approximation stands for as long as its proposals do well."""
        if self._normal.get(memory) and self.proposals.tried.get(memory) >= _FEWEST_TRIES:
            self._normal.set(memory, self.proposals.acceptance(memory) >= _PASSABLE_ACCEPTANCE)
        if self._normal.get(memory):
            self.use(memory, self.move if window == len(WINDOW_ENDS) - 1 else FITTED)
        else:
            self._learn(memory, window)

    def _learn(self, memory: jit.Memory, window: int) -> None:
        """Fit the coordinates to the window's draws."""
        metric, last = self.walker.metric, window == len(WINDOW_ENDS) - 1
        draws, gradients = metric.recall(memory, forget=window < _SETTLED)
        working = self.proposals.acceptance(memory) >= _LEAST_ACCEPTANCE
        enough = len(draws) >= _FEWEST_DRAWS
        known = len(draws) >= 2 * self.block.size + 20 or self.move.gradients
        move = self.move if window >= self.move.after and working and known else self.moves[0]
        recentre = enough and window in _CENTRING_WINDOWS and len(draws) >= 4 * _FEWEST_DRAWS
        for shifted in self.target.shifted.values():
            shifted.tune(memory, recentre)
        # The last window only tunes the step size to the final metric.
        refit = enough and not (last and move.gradients)
        if refit:
            fresh = self.target.shifted_size if recentre else 0
            lengths = metric.fit(
                memory, draws, gradients if self._gradients else None, fresh, window >= _SETTLED
            )
            self.proposals.fit(memory, lengths)
        if self.hamiltonian is not None:
            self.hamiltonian.tune(memory, window >= _SETTLED, refit, len(draws))
        self.use(memory, move)
