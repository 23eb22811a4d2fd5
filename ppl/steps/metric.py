"""A map under which a block's posterior is nearly standard normal, fitted in warm-up."""

from __future__ import annotations

import numpy as np

from ppl import jit
from ppl.graph.rows import Array
from ppl.steps.machine import Machine
from ppl.steps.skew import Skew

_DENSE = 64  # coordinates: up to this, every direction is fitted
_LOW_RANK = 24
_ABREAST = 4
_NOTABLE = 2.0  # In a large block, a direction's variance must be off by this factor.
_RIDGE = 0.15
_MOST_REMEMBERED = 4_000_000  # numbers


class Metric:
    """u = skew(centre + scale·(w + Σ stretch·v·(v·w))), for orthonormal directions v.

    With gradients, the fit minimises the Fisher divergence (Seyboldt, Carlson and Carpenter's rule
    in nutpie), which is exact for a Gaussian from very few draws. Without, it matches moments.
    """

    def __init__(self, machine: Machine, size: int, shifted: int):
        """The first `shifted` coordinates are non-centred, and so have no skew to speak of."""
        self.machine, self.size, buffer = machine, size, machine.program.buffer
        rank = size if size <= _DENSE else _LOW_RANK if size <= 20_000 else _ABREAST
        self.most, self.width = rank + -rank % _ABREAST, size + -size % jit.WIDTH
        self.capacity = min(1000 if size <= _DENSE else 100, max(12, _MOST_REMEMBERED // size))
        self.centre, self.scale = buffer(size), buffer(size, fill=1.0)
        self.directions, self.stretch = buffer(self.most * self.width), buffer(self.most)
        self.counts = buffer(2, jit.INT)  # of directions in use, and of draws seen in this window
        self.history = buffer(2 * self.capacity * size)
        self.every = machine.whole(size)
        self.skew = Skew(machine, max(shifted, size - _DENSE), size)
        self._bend = machine.program.function(self._emit_bend, jit.REALS, jit.REALS, jit.BOOL)

    def _emit_bend(self, source: jit.Array, out: jit.Array, undo: jit.Value) -> None:
        """Directions are taken a few at a time, so that their sums do not wait for each other."""
        machine, width = self.machine, self.machine.count(self.width)
        amounts, groups = machine.scratch(self.most), (self.counts[0] + _ABREAST - 1) // _ABREAST
        with jit.loop(groups) as group:
            sums = [(group * _ABREAST + k, jit.Sum()) for k in range(_ABREAST)]
            with machine.rows(self.every) as i:
                here = source[i]
                for k, along in sums:
                    along.add(self.directions[i + k * width] * here)
            for k, along in sums:
                amounts[k] = along.value * self.stretch[k]
        with jit.when(undo), jit.loop(self.counts[0]) as k:
            amounts[k] = -amounts[k] / (1 + self.stretch[k])
        with machine.rows(self.every) as i:
            total = jit.Variable(source[i])
            with jit.loop(groups) as group:
                places = (group * _ABREAST + k for k in range(_ABREAST))
                total.value += sum(amounts[k] * self.directions[i + k * width] for k in places)
            out[i] = total.value

    def colour(self, w: jit.Array, u: jit.Array) -> jit.Value:
        """Set u, and return the part of the log Jacobian that varies."""
        self._bend(w, u, False)
        with self.machine.rows(self.every) as i:
            u[i] = self.centre[i] + self.scale[i] * u[i]
        return self.skew.apply(u)

    def whiten(self, u: jit.Array, w: jit.Array) -> None:
        self.skew.undo(u)
        with self.machine.rows(self.every) as i:
            w[i] = (u[i] - self.centre[i]) / self.scale[i]
        self._bend(w, w, True)

    def pull_back(self, on_u: jit.Array, on_w: jit.Array) -> None:
        jit.copy(on_u, on_w, self.every.stop)
        self.skew.pull_back(on_w)
        with self.machine.rows(self.every) as i:
            on_w[i] *= self.scale[i]
        self._bend(on_w, on_w, False)

    def remember(self, u: jit.Array, gradient: jit.Array) -> None:
        place = (self.counts[1] % self.capacity) * self.machine.count(2 * self.size)
        jit.copy(u, self.history.at(place), self.every.stop)
        jit.copy(gradient, self.history.at(place + self.every.stop), self.every.stop)
        self.counts[1] += 1

    def recall(self, memory: jit.Memory, forget: bool) -> tuple[Array, Array]:
        """The latest draws and their gradients."""
        counts = memory[self.counts]
        kept = memory[self.history].reshape(self.capacity, 2, -1)[: counts[1]]
        counts[1] *= not forget
        kept = kept[np.isfinite(kept).all(axis=(1, 2))]
        return kept[:, 0], kept[:, 1]

    def fit(
        self, memory: jit.Memory, draws: Array, gradients: Array | None, fresh: int, thorough: bool
    ) -> Array:
        """Returns the squared length of each draw under the new map.

        The first `fresh` coordinates are newly defined, to be standard normal. Only a `thorough`
        fit removes skew, and gives a large block directions.
        """
        if thorough:
            self.skew.fit(memory, draws, gradients)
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
        large = self.size > _DENSE
        if not large:
            variances, directions = _spectrum(x, g, _ridge(x, g))
        elif thorough and g is not None:
            variances, directions = _notable_spectrum(x, g, self.most)
        else:
            variances, directions = np.ones(0), x[:0]
        stretch = np.sqrt(variances) - 1
        memory[self.counts][0] = len(stretch)
        memory[self.stretch][:] = np.pad(stretch, (0, self.most - len(stretch)))
        memory[self.directions].reshape(self.most, -1)[: len(stretch), : self.size] = directions
        if gradients is not None and not large and not fresh and len(draws) >= 40:
            slope = gradients.mean(axis=0) * scale
            shift = slope + (variances - 1) * (directions @ slope) @ directions
            centre += scale * shift
            x -= shift
        whitened = x - (x @ directions.T * stretch / (1 + stretch)) @ directions
        return (whitened**2).sum(axis=1)


def _ridge(x: Array, g: Array | None) -> float:
    """Keeps a chain that has hardly moved from flattening its covariance, and moving less still."""
    moves, size = 1 + np.count_nonzero(np.diff(x[:, -1])), x.shape[1]
    if g is None:
        return min(1.0, 2 * size / moves) ** 2
    return 1e-9 if moves > 2 * size else 0.05


def _spectrum(x: Array, g: Array | None, ridge: float) -> tuple[Array, Array]:
    """Variances and directions (as rows) for centred, scaled draws x with gradients g.

    The covariance Σ solves Σ·cov(g)·Σ = cov(x), after `ridge` is added to both.
    """
    padding = ridge * np.eye(x.shape[1])
    covariance = x.T @ x / len(x) + padding
    if g is not None:
        strengths, axes = np.linalg.eigh(g.T @ g / len(g) + padding)
        roots = np.sqrt(np.maximum(strengths, ridge))
        middle, turn = np.linalg.eigh((axes * roots).T @ covariance @ (axes * roots))
        factor = axes / roots @ turn * np.maximum(middle, 1e-30) ** 0.25
        covariance = factor @ factor.T
    variances, directions = np.linalg.eigh(covariance)
    return variances.clip(1e-14, 1e14), directions.T


def _notable_spectrum(x: Array, g: Array, most: int) -> tuple[Array, Array]:
    """With few draws, only a heavy ridge keeps noise from passing for structure. It picks the
    directions, and their variances are then fitted without it."""
    wide = x.shape[1] > 2 * len(x)
    basis = np.linalg.qr(np.concatenate([x, g]).T)[0] if wide else np.eye(x.shape[1])
    variances, directions = _spectrum(x @ basis, g @ basis, _RIDGE * max(1, x.shape[1] / len(x)))
    strength = np.abs(np.log(variances))
    chosen = np.argsort(-strength)[: min(most, len(x) // 3, (strength > np.log(_NOTABLE)).sum())]
    basis = basis @ directions[chosen].T
    variances, directions = _spectrum(x @ basis, g @ basis, 1e-9)
    return variances, directions @ basis.T
