"""Takes the skew out of single coordinates, such as the logarithm of a scale that may be near 0."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.machine import Machine

_LEANS = np.array([-0.6, -0.4, -0.25, -0.15, -0.07, 0.0, 0.07, 0.15, 0.25, 0.4, 0.6])
_FEWEST_DRAWS = 60


class Skew:
    """u = y + lean·width·(√(1 + t²) - 1), where t = (y - pivot)/width, for some coordinates.

    The slope goes from 1 - lean on the far left to 1 + lean on the far right.
    """

    def __init__(self, machine: Machine, start: int, stop: int):
        self.machine, self.section = machine, slice(start, stop)
        self.start, self.every = machine.count(start), machine.whole(stop - start)
        self.pivot, self.lean = (machine.program.buffer(stop - start) for _ in range(2))
        self.width = machine.program.buffer(stop - start, fill=1.0)
        self.active = machine.program.buffer(1, jit.INT)
        self._slope, self._pull = (machine.scratch(stop - start) for _ in range(2))

    def apply(self, y: jit.Array) -> jit.Value:
        """Turn y into u in place, and return the log Jacobian."""
        y, log_jacobian = y.at(self.start), jit.Sum()
        with jit.when(self.active[0] > 0), self.machine.rows(self.every) as i:
            lean, width = self.lean[i], self.width[i]
            t = (y[i] - self.pivot[i]) / width
            root = jit.sqrt(1 + t * t)
            y[i] += lean * width * (root - 1)
            self._slope[i] = slope = 1 + lean * t / root
            self._pull[i] = lean / (width * root * root * root * slope)
            log_jacobian.add(jit.log(slope))
        return log_jacobian.value

    def undo(self, u: jit.Array) -> None:
        u = u.at(self.start)
        with jit.when(self.active[0] > 0), self.machine.rows(self.every) as i:
            t = _straightened((u[i] - self.pivot[i]) / self.width[i], self.lean[i], jit.sqrt)
            u[i] = self.pivot[i] + self.width[i] * t

    def pull_back(self, gradient: jit.Array) -> None:
        """After `apply`, turn a gradient in u into one in y, the log Jacobian's included."""
        gradient = gradient.at(self.start)
        with jit.when(self.active[0] > 0), self.machine.rows(self.every) as i:
            gradient[i] = gradient[i] * self._slope[i] + self._pull[i]

    @np.errstate(all="ignore")
    def fit(self, memory: jit.Memory, draws: Array, gradients: Array | None) -> None:
        """Choose the leans, and turn these draws and gradients into y's."""
        u, (count, size) = draws[:, self.section], draws.shape
        memory[self.active][0] = 0
        if count < _FEWEST_DRAWS or not u.size or not (u.std(axis=0) > 1e-13 * np.abs(u[0])).all():
            return
        pivot, width, leans = np.median(u, axis=0), u.std(axis=0), _LEANS[:, None, None]
        options = _straightened((u - pivot) / width, leans, np.sqrt)
        if gradients is not None:
            root = np.sqrt(1 + options * options)
            slope = 1 + leans * options / root
            slopes = gradients[:, self.section] * slope + leans / (
                width * root * root * root * slope
            )
        if gradients is not None and u.shape[1] == size and count > 3 * size:
            faults = _nonlinearity(options, slopes)
        else:  # A lean must earn its keep against the noise in a sample's skewness.
            faults = _skewness(options) + 3 * np.sqrt(6 / count) * np.abs(_LEANS[:, None])
        best, each = np.argmin(faults, axis=0), np.arange(u.shape[1])
        draws[:, self.section], lean = pivot + width * options[best, :, each].T, _LEANS[best]
        if gradients is not None:
            gradients[:, self.section] = slopes[best, :, each].T
        memory[self.pivot][:], memory[self.width][:], memory[self.lean][:] = pivot, width, lean
        memory[self.active][0] = lean.any()


def _skewness(options: Array) -> Array:
    """(lean × coordinate), of draws laid out as (lean, draw, coordinate)."""
    centred = options.swapaxes(1, 2).copy()
    centred -= centred.mean(axis=2, keepdims=True)
    squares = centred * centred
    return (
        np.abs(np.vecdot(squares, centred)) / squares.sum(axis=2) ** 1.5 * options.shape[1] ** 0.5
    )


def _nonlinearity(options: Array, slopes: Array) -> Array:
    """How much of each coordinate's gradient a regression on all coordinates leaves unexplained.

    For a Gaussian that is nothing, so this needs far fewer draws than skewness does.
    """
    options, slopes = (each - each.mean(axis=1, keepdims=True) for each in (options, slopes))
    plain = options[len(options) // 2]
    inverse = np.linalg.pinv(plain)
    own = inverse.T / np.linalg.norm(inverse, axis=1)  # what no other coordinate explains

    def beyond_others(v: Array) -> Array:
        return v - plain @ (inverse @ v) + own * (own * v).sum(axis=1, keepdims=True)

    t, g = beyond_others(options), beyond_others(slopes)
    return 1 - (t * g).sum(axis=1) ** 2 / ((t * t).sum(axis=1) * (g * g).sum(axis=1))


def _straightened(standard: Any, lean: Any, sqrt: Callable[[Any], Any]) -> Any:
    """t, from (u - pivot)/width: for arrays and for staged values alike."""
    v, shrink = standard + lean, 1 - lean * lean
    return (v - lean * sqrt(v * v + shrink)) / shrink
