"""The normal approximation at a mode, which spares a costly block most of its warm-up."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.target import Target

Slopes = Callable[[Array], tuple[float, Array]]  # a log density and its gradient

_COSTLY = 5e4  # work for one density, from which on an optimiser is cheap beside warm-up
_MOST_EVALUATIONS = 300
_NUDGE = 1e-6  # for a gradient by differences
_PROBE = 1e-3  # for a first look at the curvature, which sets the steps of the second


def settle(memory: jit.Memory, target: Target, gradients: bool) -> tuple[Array, Array] | None:
    """Draws from the approximation and its gradients at them, with the state left at the first.

    None, with the state as it was, if the density is cheap or the climb ends at no peak.
    """
    size, work = target.block.size, target.machine.work
    value, start = partial(memory.call, target.value), np.zeros(size)
    memory.call(target.locate, start)
    before, state = work(memory), [memory[plane].copy() for plane in target.machine.planes]
    value(start)
    slopes = derived_slopes(memory, target) if gradients else _by_differences(value)
    if work(memory) - before > _COSTLY and (peak := _peak(slopes, start)):
        mode, root = peak
        normals = memory.generator.standard_normal((4 * size + 100, size))
        draws = np.ascontiguousarray(mode + np.linalg.solve(root.T, normals.T).T)
        if value(mode) - value(draws[0]) < 4 * size + 20:
            return draws, -normals @ root.T
    for plane, saved in zip(target.machine.planes, state, strict=True):
        memory[plane][:] = saved
    return None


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


@np.errstate(all="ignore")
def _peak(slopes: Slopes, start: Array) -> tuple[Array, Array] | None:
    """A mode, and the Cholesky factor of the precision there."""
    mode = summit(slopes, start, ftol=1e-9, maxfun=_MOST_EVALUATIONS)
    _, gradient = slopes(mode)
    rough = np.diag(_curvature(slopes, mode, gradient, np.full(len(mode), _PROBE)))
    if not (rough > 0).all():
        return None
    precision = _curvature(slopes, mode, gradient, 0.5 / np.sqrt(rough))
    if not np.isfinite(precision).all():
        return None
    try:
        return mode + np.linalg.solve(precision, gradient), np.linalg.cholesky(precision)
    except np.linalg.LinAlgError:
        return None


def _curvature(slopes: Slopes, u: Array, gradient: Array, steps: Array) -> Array:
    changes = np.array([gradient - slopes(u + step)[1] for step in np.diag(steps)]) / steps[:, None]
    return (changes + changes.T) / 2
