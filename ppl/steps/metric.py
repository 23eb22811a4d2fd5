"""An affine map under which a block's posterior is nearly standard normal, fitted in warm-up."""

from __future__ import annotations

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.machine import Machine

_DENSE = 48  # coordinates: up to this, every direction is fitted
_LOW_RANK = 24
_NOTABLE = 2.5  # In a large block, a direction's variance must be off by this factor.
_MOST_REMEMBERED = 4_000_000  # numbers


class Metric:
    """u = centre + scale·(w + Σ stretch·v·(v·w)), for orthonormal directions v.

    With gradients, the fit minimises the Fisher divergence (Seyboldt, Carlson and Carpenter's rule
    in nutpie), which is exact for a Gaussian from very few draws. Without, it matches moments.
    """

    def __init__(self, machine: Machine, size: int):
        self.machine, self.size, buffer = machine, size, machine.program.buffer
        self.most = size if size <= _DENSE else _LOW_RANK if size <= 20_000 else 4
        self.capacity = min(400 if size <= _DENSE else 100, max(12, _MOST_REMEMBERED // size))
        self.centre, self.scale = buffer(size), buffer(size, fill=1.0)
        self.directions, self.stretch = buffer(self.most * size), buffer(self.most)
        self.counts = buffer(2, jit.INT)  # of directions in use, and of draws seen in this window
        self.history = buffer(2 * self.capacity * size)
        self.every = machine.whole(size)
        self._bend = machine.program.function(self._emit_bend, jit.REALS, jit.REALS, jit.BOOL)

    def _emit_bend(self, source: jit.Array, out: jit.Array, undo: jit.Value) -> None:
        machine, width = self.machine, self.machine.count(self.size)
        amounts = machine.scratch(self.most)
        with jit.loop(self.counts[0]) as k:
            along = jit.Sum()
            with machine.rows(self.every) as i:
                along.add(self.directions[i + k * width] * source[i])
            amounts[k] = along.value * self.stretch[k]
        with jit.when(undo), jit.loop(self.counts[0]) as k:
            amounts[k] = -amounts[k] / (1 + self.stretch[k])
        with machine.rows(self.every) as i:
            total = jit.Variable(source[i])
            with jit.loop(self.counts[0]) as k:
                total.value += amounts[k] * self.directions[i + k * width]
            out[i] = total.value

    def colour(self, w: jit.Array, u: jit.Array) -> None:
        self._bend(w, u, False)
        with self.machine.rows(self.every) as i:
            u[i] = self.centre[i] + self.scale[i] * u[i]

    def whiten(self, u: jit.Array, w: jit.Array) -> None:
        with self.machine.rows(self.every) as i:
            w[i] = (u[i] - self.centre[i]) / self.scale[i]
        self._bend(w, w, True)

    def pull_back(self, on_u: jit.Array, on_w: jit.Array) -> None:
        with self.machine.rows(self.every) as i:
            on_w[i] = self.scale[i] * on_u[i]
        self._bend(on_w, on_w, False)

    def remember(self, u: jit.Array, gradient: jit.Array) -> None:
        place = (self.counts[1] % self.capacity) * self.machine.count(2 * self.size)
        jit.copy(u, self.history.at(place), self.every.stop)
        jit.copy(gradient, self.history.at(place + self.every.stop), self.every.stop)
        self.counts[1] += 1

    def forget(self, memory: jit.Memory) -> tuple[Array, Array]:
        """The window's draws and their gradients."""
        counts = memory[self.counts]
        kept = memory[self.history].reshape(self.capacity, 2, -1)[: counts[1]]
        counts[1] = 0
        kept = kept[np.isfinite(kept).all(axis=(1, 2))]
        return kept[:, 0], kept[:, 1]

    def fit(self, memory: jit.Memory, draws: Array, gradients: Array | None, fresh: int) -> Array:
        """The first `fresh` coordinates are newly defined, to be standard normal. Returns the
        squared length of each draw under the new map."""
        centre, scale = memory[self.centre], memory[self.scale]
        with np.errstate(all="ignore"):
            spread = draws.std(axis=0)
            fitted = spread if gradients is None else np.sqrt(spread / gradients.std(axis=0))
        moved = np.isfinite(fitted) & (spread > 1e-15 * np.abs(draws[0]))
        scale[:] = np.where(moved, fitted, scale / 10)
        centre[:] = draws.mean(axis=0)
        x = (draws - centre) / scale
        g = None if gradients is None else (gradients - gradients.mean(axis=0)) * scale
        if fresh:
            centre[:fresh], scale[:fresh], x[:, :fresh] = 0.0, 1.0, 0.0
            if g is not None:
                g[:, :fresh] = 0.0
        variances, directions = _spectrum(x, g)
        notable = np.abs(np.log(variances)) > np.log(1.0 if self.size <= _DENSE else _NOTABLE)
        chosen = np.argsort(-np.abs(np.log(variances)))[: min(self.most, notable.sum())]
        stretch, directions = np.sqrt(variances[chosen]) - 1, directions[chosen]
        memory[self.counts][0] = len(chosen)
        memory[self.stretch][: len(chosen)] = stretch
        memory[self.directions][: directions.size] = directions.ravel()
        if gradients is not None and self.size <= _DENSE and not fresh and len(draws) >= 40:
            slope = gradients.mean(axis=0) * scale
            shift = slope + (variances[chosen] - 1) * (directions @ slope) @ directions
            centre += scale * shift
            x -= shift
        whitened = x - (x @ directions.T * stretch / (1 + stretch)) @ directions
        return (whitened**2).sum(axis=1)


def _spectrum(x: Array, g: Array | None) -> tuple[Array, Array]:
    """Variances and directions (as rows) for centred, scaled draws x with gradients g.

    The covariance Σ solves Σ·cov(g)·Σ = cov(x), within the span of the two.
    """
    count, size = x.shape
    if g is None:
        variances, directions = np.linalg.eigh((x.T @ x + 1e-3 * np.eye(size) / count) / count)
        return (
            (variances, directions.T) if count > 2 * size + 4 else (np.ones(0), np.zeros((0, size)))
        )
    basis = np.eye(size) if size <= 2 * count else np.linalg.qr(np.concatenate([x, g]).T)[0]
    ridge = np.eye(basis.shape[1]) * (1e-9 if count > 2 * size else 1e-2 if count < size else 1e-4)
    x, g = x @ basis, g @ basis
    strengths, axes = np.linalg.eigh(g.T @ g / count + ridge)
    root, inverse_root = axes * np.sqrt(strengths), axes / np.sqrt(strengths)
    middle, turn = np.linalg.eigh(root.T @ (x.T @ x / count + ridge) @ root)
    factor = inverse_root @ turn * np.maximum(middle, 1e-30) ** 0.25
    variances, directions = np.linalg.eigh(factor @ factor.T)
    return variances.clip(1e-14, 1e14), (basis @ directions).T
