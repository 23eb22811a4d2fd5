"""Exponentials, logarithms and gamma functions of scalars and vectors.

Vectors use branch-free polynomials, and scalars use libm where it has the function. `exp`, `log`,
`log1p`, `expm1`, `softplus` and `ilogit` are within 4 ulp. `lgamma` and `digamma` are within 1e-14,
absolutely where the result is below 1 in size and relatively elsewhere, and `scaled_normal_tail`
relatively.
"""

import functools
import math
from collections.abc import Callable, Sequence

from ppl.jit.builder import current
from ppl.jit.engine import AVX512
from ppl.jit.foreign import special
from ppl.jit.functions import CHEAP, call_once_emitted
from ppl.jit.values import (
    INT,
    REAL,
    Operand,
    Value,
    call,
    cast,
    maximum,
    minimum,
    real,
    select,
)

# Chebyshev fits (`mpmath.chebyfit`), constant term first.
# (eʳ - 1 - r) / r² in r, for |r| ≤ ½ log 2.
_EXP = (
    0.5000000000000001, 0.16666666666666669, 0.04166666666662413,
    0.008333333333330062, 0.0013888888917213717, 0.00019841269863053618,
    2.4801521295954376e-05, 2.7557268459997064e-06, 2.7620088445409746e-07,
    2.510038549551032e-08,
)  # fmt: skip
# (2 atanh(s) - 2s) / s³ in s², for |s| ≤ 3 - √8 and for |s| ≤ ⅓.
_ATANH_NARROW = (
    0.666666666666667, 0.39999999999899444, 0.2857142862600327,
    0.22222211130259875, 0.18182889455675105, 0.1533171061820642,
    0.14616585424934123,
)  # fmt: skip
_ATANH_WIDE = (
    0.6666666666666697, 0.39999999999560126, 0.2857142867666099,
    0.2222221255792971, 0.18182261108419787, 0.15373274876357335,
    0.13502342471763581, 0.10322669270465684, 0.16870700661168045,
)  # fmt: skip
# The remainders of Stirling's series in 1/z², for z ≥ 6: lgamma's times z, and digamma's times -z².
_LGAMMA = (
    0.08333333333333232, -0.0027777777751344535, 0.0007936496742199965,
    -0.0005950631658216868, 0.0008291957739407301, -0.0014860066665547894,
)  # fmt: skip
_DIGAMMA = (
    0.08333333333332073, -0.008333333300617156, 0.003968240096259088,
    -0.004164493431794881, 0.007419010684707055, -0.01564810015933563,
)  # fmt: skip
_STIRLING_FROM = 6.0
# Φ(-a) exp(a²/2) / t in 2t - 1, where t = 5 / (a + 5) and a ≥ 0.
_NORMAL_TAIL = (
    0.15383860995001258, 0.13307650057801368, 0.09906112319399875,
    0.06270663133408723, 0.03300407323382147, 0.013823727745090606,
    0.004159013365495872, 0.0005986753149438795, -0.0001595739342207339,
    -0.00010897958933578602, -1.1874850914525268e-05, 9.95177881414558e-06,
    3.335294407532635e-06, -7.944080988292788e-07, -5.519749882043928e-07,
    6.469950447570599e-08, 8.436038429018422e-08, -5.9657187226535785e-09,
    -1.1628151930906424e-08, 4.725561365281301e-10, 1.0302982970664645e-09,
)  # fmt: skip

# log 2 in two parts. The first is short enough for its multiples to be exact.
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds a small real to a whole number, which lands in the sum's low bits.
_ROUNDER = 1.5 * 2.0**52
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


def _kernel(body: Callable[[Value], Value]) -> Callable[[Operand], Value]:
    """Make a formula a pure function, so that LLVM merges and hoists its calls."""

    def expanded(x: Value) -> Value:
        current().inlining = True  # The kernels that this one uses become part of it.
        return body(x)

    @functools.wraps(body)
    def evaluate(x: Operand) -> Value:
        x = real(x)
        if x.width > 1 and current().inlining:
            return body(x)
        return call_once_emitted(expanded, [x], f"noinline {CHEAP}")

    return evaluate


def _libm_or_kernel(body: Callable[[Value], Value]) -> Callable[[Operand], Value]:
    """Use the formula for vectors, and libm's function of the same name for scalars."""
    on_vectors = _kernel(body)

    @functools.wraps(body)
    def evaluate(x: Operand) -> Value:
        x = real(x)
        return special(body.__name__, x) if x.width == 1 else on_vectors(x)

    return evaluate


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme, whose chain of dependent operations is shorter than Horner's."""
    terms: list[Operand] = list(coefficients)
    while len(terms) > 1:
        pairs = [x * terms[i + 1] + terms[i] for i in range(0, len(terms) - 1, 2)]
        terms = [*pairs, *terms[2 * len(pairs) :]]
        x = x * x
    return real(terms[0])


def _avx512(name: str, x: Value, *operands: str) -> Value:
    every_lane = (f"{x.type} zeroinitializer", "i8 -1", "i32 4")
    instruction = call(
        f"llvm.x86.avx512.mask.{name}.pd.512", x.type, x.typed, *operands, *every_lane
    )
    return Value(current().pure(instruction), REAL, x.width)


def _scale(x: Value, k: Value) -> Value:
    """x 2ᵏ, for whole k up to twice the largest exponent."""
    if AVX512:
        return _avx512("scalef", x, k.typed)
    half = (0.5 * k + _ROUNDER) - _ROUNDER
    for part in (half, k - half):
        biased = cast("bitcast", part + (_ROUNDER + _EXPONENT_BIAS), INT)
        x *= cast("bitcast", biased << _MANTISSA_BITS, REAL)
    return x


def _decompose(x: Value) -> tuple[Value, Value]:
    """m in [1, 2) and k with x = m 2ᵏ. k is ∓inf at 0 and inf; one is NaN for NaN or negative x."""
    if AVX512:
        return _avx512("getmant", x, "i32 12"), _avx512("getexp", x)
    subnormal = x < 2.0**-1022
    bits = cast("bitcast", select(subnormal, x * 2.0**64, x), INT)
    fraction = bits & ((1 << _MANTISSA_BITS) - 1)
    m = cast("bitcast", fraction | (_EXPONENT_BIAS << _MANTISSA_BITS), REAL)
    rounder = cast("bitcast", real(_ROUNDER), INT)
    biased = cast("bitcast", (bits >> _MANTISSA_BITS) + rounder, REAL) - _ROUNDER
    k = biased - select(subnormal, _EXPONENT_BIAS + 64.0, _EXPONENT_BIAS)
    return m, select(x > 0, select(x < math.inf, k, x), select(x == 0, -math.inf, math.nan))


def _reduce_exp(x: Value) -> tuple[Value, Value]:
    """q and whole k with eˣ = (1 + q) 2ᵏ."""
    x = minimum(710.0, maximum(-746.0, x))
    k = (x * (1 / math.log(2)) + _ROUNDER) - _ROUNDER
    r = x - k * _LOG2_HIGH - k * _LOG2_LOW
    return r * r * _polynomial(r, _EXP) + r, k


def _reduce_log(x: Value) -> tuple[Value, Value]:
    """f and k with x = (1 + f) 2ᵏ and 1 + f within a factor √2 of 1."""
    m, k = _decompose(x)
    high = m > math.sqrt(2)
    return select(high, 0.5 * m, m) - 1, select(high, k + 1, k)


def _log1p_near_zero(f: Value, coefficients: Sequence[float]) -> Value:
    """log(1 + f) = 2 atanh(s) with s = f / (2 + f). Writing 2s as f - sf keeps f exact."""
    s = f / (2 + f)
    square = s * s
    return s * (square * _polynomial(square, coefficients) - f) + f


@_libm_or_kernel
def exp(x: Value) -> Value:
    q, k = _reduce_exp(x)
    return _scale(1 + q, k)


@_libm_or_kernel
def expm1(x: Value) -> Value:
    q, k = _reduce_exp(x)
    power = _scale(0 * q + 1, k)
    return select(k > 64, _scale(1 + q, k), power * q + (power - 1))


@_libm_or_kernel
def log(x: Value) -> Value:
    f, k = _reduce_log(x)
    return k * math.log(2) + _log1p_near_zero(f, _ATANH_NARROW)


@_libm_or_kernel
def log1p(x: Value) -> Value:
    f, k = _reduce_log(1 + x)
    f = select((k == 0) & (x > -1), x, f)  # Near zero, forming 1 + x would lose digits.
    return k * math.log(2) + _log1p_near_zero(f, _ATANH_NARROW)


@_kernel
def _log1p_of_fraction(x: Value) -> Value:
    return _log1p_near_zero(x, _ATANH_WIDE)


def softplus(x: Operand) -> Value:
    """log(1 + eˣ). It shares its exponential with softplus(-x) and ilogit(±x)."""
    x = real(x)
    return maximum(x, 0.0) + _log1p_of_fraction(exp(-abs(x)))


def ilogit(x: Operand) -> Value:
    """1 / (1 + e⁻ˣ)."""
    x = real(x)
    odds = exp(-abs(x))
    return select(x > 0, 1.0, odds) * (1 / (1 + odds))


def _shift_up(x: Value) -> tuple[Value, Value, Value]:
    """z ≥ 6 and p with Γ(x) = Γ(z) / p, and the derivative of p.

    For small x, p = x (x + 1) ... (x + 5), which is u (u + 4) (u + 6) with u = x (x + 5).
    """
    small = x < _STIRLING_FROM
    u = x * (x + 5)
    product = select(small, u * (u + 4) * (u + 6), 1.0)
    slope = select(small, (2 * x + 5) * ((3 * u + 20) * u + 24), 0.0)
    return select(small, x + _STIRLING_FROM, x), product, slope


@_kernel
def lgamma(x: Value) -> Value:
    """log Γ(x), and +inf for x ≤ 0. It is exactly 0 at 1 and 2."""
    z, product, _ = _shift_up(x)
    inverse = 1 / z
    remainder = inverse * _polynomial(inverse * inverse, _LGAMMA) + 0.5 * math.log(
        math.tau / math.e
    )
    result = (z - 0.5) * (log(z) - 1) - log(product) + remainder
    return select(x <= 0, math.inf, select((x == 1) | (x == 2), 0.0, result))


@_kernel
def digamma(x: Value) -> Value:
    """The derivative of lgamma: -inf at 0, and NaN below."""
    z, product, slope = _shift_up(abs(x))
    inverse = 1 / z
    remainder = inverse * (inverse * _polynomial(inverse * inverse, _DIGAMMA) + 0.5)
    return select(x < 0, math.nan, log(z) - remainder - slope / product)


@_kernel
def scaled_normal_tail(a: Value) -> Value:
    """Φ(-a) exp(a²/2), for a ≥ 0."""
    t = 5 / (a + 5)
    return t * _polynomial(2 * t - 1, _NORMAL_TAIL)
