"""Scalar draws by NumPy's C samplers, from the chain's generator.

Every draw is a real. Arguments that a sampler cannot take give NaN and use no random numbers.
"""

import ctypes
import functools
import math

import numpy as np

from ppl.jit.arrays import Array, local
from ppl.jit.builder import current
from ppl.jit.control import lanes, leave, loop, when
from ppl.jit.engine import link
from ppl.jit.functions import routine
from ppl.jit.programs import GENERATOR_SLOT
from ppl.jit.values import INT, REAL, Kind, Operand, Value, call, floor, integer, real, type_name

_LARGEST_COUNT = 1e18  # Leaves a draw room to vary within 64 bits.
_LARGEST_URN = 1e9 - 1  # NumPy's own limit for the hypergeometric.
_BINOMIAL_WORDS = 64  # More 32-bit words than NumPy's `binomial_t` takes.


@functools.cache
def _symbol(sampler: str) -> str:
    library = ctypes.CDLL(np.random._generator.__file__)
    symbol = f"random_{sampler}"
    link(symbol, ctypes.cast(library[symbol], ctypes.c_void_p).value or 0)
    return symbol


def _draw(sampler: str, kind: Kind, *arguments: Value, scratch: Array | None = None) -> Value:
    builder = current()
    passed = [f"ptr {builder.word(GENERATOR_SLOT, 'ptr')}", *(a.typed for a in arguments)]
    # Only the samplers touch the generator, so a draw forces no array to be read again.
    attributes = "nounwind willreturn memory(inaccessiblemem: readwrite)"
    if scratch is not None:
        passed.append(f"ptr {scratch.address()}")
        attributes = "nounwind"
    instruction = call(_symbol(sampler), type_name(kind), *passed, attributes=attributes)
    return real(Value(builder.emit(instruction), kind))


def _require(valid: Value) -> None:
    with when(~valid):
        leave(math.nan)


def _is_count(x: Value, largest: Operand) -> Value:
    return (x >= 0) & (x <= largest) & (floor(x) == x)


def uniform() -> Value:
    """A draw from [0, 1)."""
    return _draw("standard_uniform", REAL)


def normal() -> Value:
    return _draw("standard_normal", REAL)


def exponential() -> Value:
    return _draw("standard_exponential", REAL)


@routine
def gamma(shape: Operand) -> Value:
    """A draw with rate 1."""
    shape = real(shape)
    _require((shape >= 0) & (shape < math.inf))
    return _draw("standard_gamma", REAL, shape)


@routine
def poisson(rate: Operand) -> Value:
    rate = real(rate)
    _require((rate >= 0) & (rate <= _LARGEST_COUNT))
    return _draw("poisson", INT, rate)


@routine
def binomial(n: Operand, p: Operand) -> Value:
    n, p = real(n), real(p)
    _require(_is_count(n, _LARGEST_COUNT) & (p >= 0) & (p <= 1))
    setup = local(_BINOMIAL_WORDS, INT)
    setup[0] = 0  # `has_binomial`: nothing is left from an earlier draw.
    return _draw("binomial", INT, p, integer(n), scratch=setup)


@routine
def hypergeometric(good: Operand, bad: Operand, n: Operand) -> Value:
    """How many of `n` items, drawn without replacement, are good."""
    good, bad, n = real(good), real(bad), real(n)
    _require(
        _is_count(good, _LARGEST_URN) & _is_count(bad, _LARGEST_URN) & _is_count(n, good + bad)
    )
    return _draw("hypergeometric", INT, integer(good), integer(bad), integer(n))


@routine
def fill_normal(array: Array, n: Operand) -> None:
    with loop(n) as i:
        array[i] = normal()


@routine
def fill_uniform(array: Array, n: Operand) -> None:
    """A vector at a time, by SplitMix64 (Steele, Lea and Flood 2014) from one draw as its seed."""

    def shifted(bits: Value, places: int) -> Value:
        return (bits >> places) & ((1 << 64 - places) - 1)

    seed = integer(uniform() * 2.0**53)
    with lanes(n) as i:
        bits = seed + i * (0x9E3779B97F4A7C15 - 2**64)
        bits = (bits ^ shifted(bits, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
        bits = (bits ^ shifted(bits, 27)) * (0x94D049BB133111EB - 2**64)
        array[i] = real(shifted(bits ^ shifted(bits, 31), 11)) * 2.0**-53
