"""The normal approximation at a mode, which spares a costly block most of its warm-up."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.target import Target

Slopes = Callable[[Array], tuple[float, Array]]  # a log density and its gradient

_COSTLY = 5e4  # work for one density, from which on an optimiser is cheap beside warm-up
_NEGLIGIBLE, _VAST = 40.0, 10.0  # logs of a ratio of masses, and of the width of a plateau
_MOST_EVALUATIONS = 300
_NUDGE = 1e-6  # for a gradient by differences
_PROBE = 1e-3  # for a first look at the curvature, which sets the steps of the second


@dataclass(frozen=True)
class Peak:
    """A mode, its log density, and the Cholesky factor of the precision there."""

    mode: Array
    level: float
    root: Array

    @property
    def log_mass(self) -> float:
        return self.level - float(np.log(np.diag(self.root)).sum())

    def draws(self, generator: np.random.Generator) -> tuple[Array, Array]:
        """Draws from the approximation, and its gradients at them."""
        normals = generator.standard_normal((4 * len(self.mode) + 100, len(self.mode)))
        offsets = np.linalg.solve(self.root.T, normals.T).T
        return np.ascontiguousarray(self.mode + offsets), -normals @ self.root.T


def is_costly(memory: jit.Memory, target: Target) -> bool:
    with _borrowed(memory, target) as start:
        before = target.machine.work(memory)
        memory.call(target.value, start)
        return target.machine.work(memory) - before > _COSTLY


@np.errstate(all="ignore")
def climb(memory: jit.Memory, target: Target, gradients: bool, known: Peak | None) -> Peak | None:
    """The peak above the present state, or a `known` one beside which that has no mass.

    A peak of some mass is kept, so that chains in different modes still show them.
    """
    value = partial(memory.call, target.value)
    slopes = derived_slopes(memory, target) if gradients else _by_differences(value)
    with _borrowed(memory, target) as start:
        mode = summit(slopes, start, ftol=1e-9, maxfun=_MOST_EVALUATIONS)
        if known is not None and np.linalg.norm((mode - known.mode) @ known.root) < 1:
            return known
        own = _peak(slopes, mode)
        # A density that falls far faster than its curvature says is at a spike, not a peak.
        if own and not own.level - value(own.draws(memory.generator)[0][0]) < 4 * len(mode) + 20:
            own = None
        log_mass = own.log_mass if own else value(mode) + _VAST * len(mode)
    return known if known is not None and log_mass < known.log_mass - _NEGLIGIBLE else own


@contextmanager
def _borrowed(memory: jit.Memory, target: Target) -> Iterator[Array]:
    """Gives the block's coordinates, and puts the state back afterwards."""
    planes, start = [memory[plane] for plane in target.machine.planes], np.zeros(target.block.size)
    saved = [plane.copy() for plane in planes]
    memory.call(target.locate, start)
    yield start
    for plane, values in zip(planes, saved, strict=True):
        plane[:] = values


def derived_slopes(memory: jit.Memory, target: Target, divisor: float = 1.0) -> Slopes:
    def slopes(u: Array) -> tuple[float, Array]:
        gradient = np.zeros(len(u))
        return memory.call(target.gradient, u, gradient) / divisor, gradient / divisor

    return slopes


def _by_differences(log_density: Callable[[Array], float]) -> Slopes:
    def slopes(u: Array) -> tuple[float, Array]:
        level, steps = log_density(u), _NUDGE * np.maximum(1, np.abs(u))
        return level, (np.array([log_density(u + step) for step in np.diag(steps)]) - level) / steps

    return slopes


def summit(slopes: Slopes, start: Array, **options: float) -> Array:
    """Where L-BFGS, with these options, ends its climb."""
    from scipy.optimize import minimize

    level, _ = slopes(start)
    wall = 1e3 + abs(level) - level  # A line search can back away from a wall of finite height.

    def downhill(u: Array) -> tuple[float, Array]:
        level, gradient = slopes(u)
        if np.isfinite(level) and np.isfinite(gradient).all():
            return -level, -gradient
        return wall, np.zeros(len(u))

    return minimize(
        downhill, start, jac=True, method="L-BFGS-B", options={"maxcor": 20} | options
    ).x


def _peak(slopes: Slopes, mode: Array) -> Peak | None:
    level, gradient = slopes(mode)
    rough = np.diag(_curvature(slopes, mode, gradient, np.full(len(mode), _PROBE)))
    if not (rough > 0).all():
        return None
    precision = _curvature(slopes, mode, gradient, 0.5 / np.sqrt(rough))
    if not np.isfinite(precision).all():
        return None
    try:
        return Peak(
            mode + np.linalg.solve(precision, gradient), level, np.linalg.cholesky(precision)
        )
    except np.linalg.LinAlgError:
        return None


def _curvature(slopes: Slopes, u: Array, gradient: Array, steps: Array) -> Array:
    changes = np.array([gradient - slopes(u + step)[1] for step in np.diag(steps)]) / steps[:, None]
    return (changes + changes.T) / 2
