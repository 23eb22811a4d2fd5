"""The constrained sets that whole nodes live on, each as a smooth image of free reals."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from ppl import jit
from ppl.algebra import LogAddExp

_LEAST_PIVOT = 1e-6  # of a correlation's Cholesky factor: any one, or three typical ones together
_LARGEST_LOG_SD = 150.0


@dataclass(frozen=True)
class Space(ABC):
    """A bijection from `freedom(n)` reals `u` to a vector or matrix `x` with axes of length n.

    The methods are staged. `work` holds 4n² + 8n reals, and carries nothing from call to call.
    Only a simplex touches `log_x` and its adjoint.
    """

    name: str

    def freedom(self, n: int) -> int:
        return n - 1

    @abstractmethod
    def constrain(
        self, u: jit.Array, x: jit.Array, log_x: jit.Array, work: jit.Array, n: int
    ) -> jit.Value:
        """Set `x` from `u`, and return the log Jacobian."""

    @abstractmethod
    def unconstrain(
        self, x: jit.Array, log_x: jit.Array, u: jit.Array, work: jit.Array, n: int
    ) -> None:
        """Set `u` from `x`."""

    @abstractmethod
    def pull_back(
        self,
        u: jit.Array,
        x: jit.Array,
        x_adjoint: jit.Array,
        log_x_adjoint: jit.Array,
        u_adjoint: jit.Array,
        work: jit.Array,
        n: int,
    ) -> None:
        """Set `u_adjoint` to the gradient of f(x, log_x) + log Jacobian, given f's partials."""


def multiply_by_transpose(factor: jit.Array, x: jit.Array, n: int) -> None:
    """Set x = factor · factorᵀ, exactly symmetric."""
    with jit.loop(n) as i, jit.loop(i + 1) as j:
        x[i * n + j] = x[j * n + i] = jit.linalg.dot(factor.at(i * n), factor.at(j * n), n)


class _Simplex(Space):
    """Stick-breaking: u[i] is the logit of the share that x[i] takes of what is left.

    A Dirichlet makes these shares independent. The measure is that of the first n - 1 elements.
    """

    def constrain(
        self, u: jit.Array, x: jit.Array, log_x: jit.Array, work: jit.Array, n: int
    ) -> jit.Value:
        log_left, log_jacobian = jit.Variable(0.0), jit.Variable(0.0)
        with jit.loop(n - 1) as i:
            correction = jit.softplus(-abs(u[i]))
            log_x[i] = log_left.value + jit.minimum(u[i], 0.0) - correction
            log_left.value -= jit.maximum(u[i], 0.0) + correction
        log_x[n - 1] = log_left.value
        with jit.loop(n) as i:
            x[i] = jit.exp(log_x[i])
            log_jacobian.value += log_x[i]
        return log_jacobian.value

    def unconstrain(
        self, x: jit.Array, log_x: jit.Array, u: jit.Array, work: jit.Array, n: int
    ) -> None:
        log_later = jit.Variable(log_x[n - 1])
        with jit.loop(0, n - 1, reverse=True) as i:
            u[i] = log_x[i] - log_later.value
            log_later.value = LogAddExp.staged(log_later.value, log_x[i])

    def pull_back(
        self,
        u: jit.Array,
        x: jit.Array,
        x_adjoint: jit.Array,
        log_x_adjoint: jit.Array,
        u_adjoint: jit.Array,
        work: jit.Array,
        n: int,
    ) -> None:
        def slope_in_log(i: jit.Value | int) -> jit.Value:
            return jit.select(x[i] > 0, x_adjoint[i] * x[i], 0.0) + log_x_adjoint[i] + 1

        later = jit.Variable(slope_in_log(n - 1))
        with jit.loop(0, n - 1, reverse=True) as i:
            own = slope_in_log(i)
            later.value += own
            u_adjoint[i] = own - jit.ilogit(u[i]) * later.value


class _ZeroSum(Space):
    """The Householder reflection that takes the last axis to the direction of (1, ..., 1).

    It is an isometry, so the measure is area on the plane, and each x[i] stays close to u[i].
    """

    def constrain(
        self, u: jit.Array, x: jit.Array, log_x: jit.Array, work: jit.Array, n: int
    ) -> jit.Value:
        total = _total(u, n - 1)
        with jit.loop(n - 1) as i:
            x[i] = u[i] - total / (n + math.sqrt(n))
        x[n - 1] = -total / math.sqrt(n)
        return jit.real(0.0)

    def unconstrain(
        self, x: jit.Array, log_x: jit.Array, u: jit.Array, work: jit.Array, n: int
    ) -> None:
        shift = _total(x, n - 1) / (n + math.sqrt(n)) + x[n - 1] / math.sqrt(n)
        with jit.loop(n - 1) as i:
            u[i] = x[i] - shift

    def pull_back(
        self,
        u: jit.Array,
        x: jit.Array,
        x_adjoint: jit.Array,
        log_x_adjoint: jit.Array,
        u_adjoint: jit.Array,
        work: jit.Array,
        n: int,
    ) -> None:
        # The transpose of an isometry is its inverse.
        self.unconstrain(x_adjoint, log_x_adjoint, u_adjoint, work, n)


def _total(a: jit.Array, n: int) -> jit.Value:
    total = jit.Sum()
    with jit.loop(n) as i:
        total.add(a[i])
    return total.value


@dataclass(frozen=True)
class _PositiveDefinite(Space):
    """Canonical partial correlations tanh(u) (Lewandowski, Kurowicka and Joe 2009).

    They come row by row. If `scaled`, the n log standard deviations follow, so that a change of
    units only shifts `u`. The measure is that of the free elements of the lower triangle.
    """

    scaled: bool

    def freedom(self, n: int) -> int:
        return _triangle(n) + n * self.scaled

    def constrain(
        self, u: jit.Array, x: jit.Array, log_x: jit.Array, work: jit.Array, n: int
    ) -> jit.Value:
        log_jacobian = self._factor(u, work, n)
        multiply_by_transpose(work, x, n)
        if not self.scaled:
            with jit.loop(n) as i:
                x[i * n + i] = 1.0
        return log_jacobian

    def unconstrain(
        self, x: jit.Array, log_x: jit.Array, u: jit.Array, work: jit.Array, n: int
    ) -> None:
        jit.copy(x, work, n * n)
        definite = jit.linalg.cholesky(work, n)
        with jit.loop(n) as i:
            length = jit.Variable(jit.select(definite, work[i * n + i], math.nan))
            with jit.loop(0, i, reverse=True) as j:
                entry = work[i * n + j]
                longer = jit.sqrt(length.value * length.value + entry * entry)
                size = jit.log((abs(entry) + longer) / length.value)
                u[i * (i - 1) // 2 + j] = jit.copysign(size, entry)
                length.value = longer
            if self.scaled:
                u[_triangle(n) + i] = jit.log(length.value)

    def pull_back(
        self,
        u: jit.Array,
        x: jit.Array,
        x_adjoint: jit.Array,
        log_x_adjoint: jit.Array,
        u_adjoint: jit.Array,
        work: jit.Array,
        n: int,
    ) -> None:
        def factor_adjoint(i: jit.Value, j: jit.Value) -> jit.Value:
            total = jit.Variable(0.0)
            with jit.loop(j, n) as k:
                total.value += (x_adjoint[i * n + k] + x_adjoint[k * n + i]) * work[k * n + j]
            return total.value

        self._factor(u, work, n)
        with jit.loop(n) as i:
            diagonal = work[i * n + i]
            # The squared length of the rest of the row, and f's slope as that rest is stretched.
            square = jit.Variable(diagonal * diagonal)
            stretch = jit.Variable(factor_adjoint(i, i) * diagonal)
            with jit.loop(0, i, reverse=True) as j:
                entry, adjoint = work[i * n + j], factor_adjoint(i, j)
                length = jit.sqrt(square.value + entry * entry)
                slope = adjoint * square.value - entry * (stretch.value + n - j)
                u_adjoint[i * (i - 1) // 2 + j] = slope / length
                square.value += entry * entry
                stretch.value += adjoint * entry
            if self.scaled:
                u_adjoint[_triangle(n) + i] = stretch.value + n + 1

    def _factor(self, u: jit.Array, factor: jit.Array, n: int) -> jit.Value:
        """Write the Cholesky factor of x, and return the log Jacobian of u → x."""
        jit.fill(factor, n * n, 0.0)
        log_jacobian, log_volume = jit.Variable(n * math.log(2) * self.scaled), jit.Variable(0.0)
        with jit.loop(n) as i:
            length = jit.Variable(1.0)
            if self.scaled:
                length.value = jit.exp(u[_triangle(n) + i])
                log_jacobian.value += (n + 1) * u[_triangle(n) + i]
            whole = length.value
            with jit.loop(i) as j:
                free = u[i * (i - 1) // 2 + j]
                decay = jit.exp(-abs(free))
                sech = 2 * decay / (1 + decay * decay)
                factor[i * n + j] = length.value * jit.copysign(1 - decay * sech, free)
                length.value *= sech
                log_jacobian.value += (n - j) * jit.log(sech)
            factor[i * n + i] = length.value
            # A matrix that is singular to rounding has an inverse of any sign, and so any density.
            log_volume.value += jit.log(length.value / whole)
            sound = (length.value > _LEAST_PIVOT * whole) & (abs(jit.log(whole)) < _LARGEST_LOG_SD)
            sound &= log_volume.value > math.log(_LEAST_PIVOT) * max(1, n / 3)
            log_jacobian.value = jit.select(sound, log_jacobian.value, -math.inf)
        return log_jacobian.value


def _triangle(n: int) -> int:
    return n * (n - 1) // 2


SIMPLEX: Space = _Simplex("simplex")
ZERO_SUM: Space = _ZeroSum("zero-sum vector")
COVARIANCE: Space = _PositiveDefinite("covariance matrix", scaled=True)
CORRELATION: Space = _PositiveDefinite("correlation matrix", scaled=False)
