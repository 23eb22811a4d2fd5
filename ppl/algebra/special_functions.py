"""The normal distribution function, the gamma function, and what their derivatives need."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from ppl import jit
from ppl.algebra import intervals
from ppl.algebra.logic import IfElse, Less
from ppl.algebra.primitive import Interval, Primitive, declare, from_scipy, special
from ppl.algebra.signs import is_nonnegative
from ppl.algebra.trigonometry import Tan

_ROOT_HALF = math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LGAMMA_LOWEST_AT = 1.4616321449683623
_LGAMMA_OVERFLOWS = 2.5e305
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_DIRECT_TERMS = 10


def _normal_tail(x: jit.Value) -> tuple[jit.Value, jit.Value]:
    """Two factors of Φ(-|x|). All the functions of Φ at ±x share them."""
    return jit.scaled_normal_tail(abs(x)), jit.exp(-0.5 * (x * x))


def _phi(x: jit.Value) -> jit.Value:
    scaled, bell = _normal_tail(x)
    return jit.select(x < 0, scaled * bell, 1 - scaled * bell)


def _inverse_mills(x: jit.Value) -> jit.Value:
    scaled, bell = _normal_tail(x)
    return jit.select(x < 0, 1.0, bell) / (_ROOT_TWO_PI * jit.select(x < 0, scaled, _phi(x)))


def _log_phi(x: jit.Value) -> jit.Value:
    scaled, bell = _normal_tail(x)
    return jit.select(x < 0, jit.log(scaled) - 0.5 * (x * x), jit.log1p(-scaled * bell))


class Phi(Primitive):
    nargs = 1
    increasing = True
    low, high, attains_limits = 0.0, 1.0, False
    numeric = staticmethod(from_scipy("ndtr"))
    staged = staticmethod(_phi)
    derivatives = (lambda x: sympy.exp(-(x**2) / 2) / _ROOT_TWO_PI,)
    text, tex = "Phi(#1)", r"\Phi\left(#1\right)"


class InverseMills(Primitive):
    """φ(x)/Φ(x), which stays accurate far into the tail where both underflow."""

    nargs = 1
    increasing = False
    low, attains_limits = 0.0, False
    numeric = staticmethod(lambda x: 2 / _ROOT_TWO_PI / from_scipy("erfcx")(-_ROOT_HALF * x))
    staged = staticmethod(_inverse_mills)
    derivatives = (lambda x: -InverseMills(x) * (x + InverseMills(x)),)
    text = "inverse_mills(#1)"


class LogPhi(Primitive):
    nargs = 1
    increasing = True
    high, attains_limits = 0.0, False
    numeric = staticmethod(from_scipy("log_ndtr"))
    staged = staticmethod(_log_phi)
    derivatives = (InverseMills,)
    text, tex = "log(Phi(#1))", r"\log\Phi\left(#1\right)"


class Probit(Primitive):
    nargs = 1
    increasing = True
    numeric = staticmethod(from_scipy("ndtri"))
    staged = staticmethod(lambda p: jit.special("ndtri", p))
    derivatives = (lambda p: _ROOT_TWO_PI * sympy.exp(Probit(p) ** 2 / 2),)
    text, tex = "probit(#1)", r"\Phi^{-1}\left(#1\right)"


@functools.cache
def _hurwitz_zeta(order: int) -> type[Primitive]:
    """Σ (x + k)^-order over k ≥ 0, for positive x. Digamma's derivatives are multiples of these."""

    def staged(x: jit.Value) -> jit.Value:
        # The Euler-Maclaurin formula (DLMF 25.11.43), after the first terms.
        def power(base: jit.Value) -> Any:
            return math.prod([base] * (order - 1), start=base)

        direct = sum(power(1.0 / (x + k)) for k in range(_DIRECT_TERMS))
        small = 1.0 / (x + _DIRECT_TERMS)
        series: Any = 0.0
        for k, bernoulli in reversed(list(enumerate(_BERNOULLI_NUMBERS, 1))):
            weight = math.perm(order + 2 * k - 2, 2 * k - 1) / math.factorial(2 * k)
            series = series * small * small + bernoulli * weight
        leading = math.prod([small] * (order - 1)) / (order - 1)
        total = direct + leading + power(small) * (0.5 + series * small)
        return jit.select(x >= 0.0, total, math.nan)

    return declare(
        f"zeta{order}",
        1,
        numeric=lambda x: np.where(x >= 0, from_scipy("zeta")(order, x), np.nan),
        staged=staged,
        derivatives=(lambda x: -order * _hurwitz_zeta(order + 1)(x),),
        increasing=False,
        low=0.0,
        text=f"zeta({order}, #1)",
        tex=rf"\zeta\left({order}, #1\right)",
    )


class Digamma(Primitive):
    """The derivative of `Lgamma`, which is NaN below 0."""

    nargs = 1
    increasing = True
    numeric = staticmethod(lambda x: np.where(x < 0, np.nan, from_scipy("digamma")(np.abs(x))))
    staged = staticmethod(jit.digamma)
    derivatives = (lambda x: _hurwitz_zeta(2)(x),)
    text, tex = "digamma(#1)", r"\psi\left(#1\right)"


class Lgamma(Primitive):
    """log Γ(x) as densities need it: +∞ from 0 down."""

    nargs = 1
    staged = staticmethod(jit.lgamma)
    derivatives = (Digamma,)
    text, tex = "lgamma(#1)", r"\log\Gamma\left(#1\right)"

    @staticmethod
    def numeric(x: np.ndarray) -> np.ndarray:
        """One call of `math.lgamma` for each distinct value, as counts have few."""
        distinct, positions = np.unique(x, return_inverse=True)
        distinct = np.where((distinct <= 0) | (distinct > _LGAMMA_OVERFLOWS), np.inf, distinct)
        return np.array(list(map(math.lgamma, distinct.tolist())))[positions].reshape(np.shape(x))

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        ((low, high),) = boxes
        lowest = np.clip(_LGAMMA_LOWEST_AT, low, high)
        return intervals.hull(*map(cls.compute, (low, lowest, high)))


class LogAbsGamma(Primitive):
    """log |Γ(x)|, the language's `lgamma`. It becomes the faster `Lgamma` where x ≥ 0 is proven."""

    nargs = 1
    staged = staticmethod(lambda x: jit.special("gammaln", x))
    derivatives = (lambda x: IfElse(Less(x, 0), _reflected_digamma(x), Digamma(x)),)
    text, tex = Lgamma.text, Lgamma.tex

    @staticmethod
    def numeric(x: np.ndarray) -> np.ndarray:
        return from_scipy("gammaln")(x) if np.any(x < 0) else Lgamma.numeric(x)

    @classmethod
    def reduced(cls, *args: Expr) -> Expr | None:
        return Lgamma(*args) if is_nonnegative(args[0]) else None

    @classmethod
    def interval(cls, *boxes: Interval) -> Interval:
        return intervals.choose(boxes[0][0] >= 0, Lgamma.interval(*boxes), super().interval(*boxes))


def _reflected_digamma(x: Expr) -> Expr:
    return Digamma(1 - x) - sympy.pi / Tan(sympy.pi * x)


def _gamma_density(shape: Expr, x: Expr) -> Expr:
    return sympy.exp((shape - 1) * sympy.log(x) - x - Lgamma(shape))


GammaP = special(
    "gammainc", 2, derivatives=(None, _gamma_density), increasing=(False, True), low=0.0, high=1.0
)
