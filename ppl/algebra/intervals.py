"""Arithmetic on closed intervals, held as pairs of arrays."""

from __future__ import annotations

import functools

import numpy as np

from ppl.algebra.primitive import Interval


def hull(*points: np.ndarray) -> Interval:
    return functools.reduce(np.minimum, points), functools.reduce(np.maximum, points)


def product(left: Interval, right: Interval) -> Interval:
    """Bounds on a product. An infinite end is only approached, so 0·∞ is 0."""
    return hull(*(np.where((a == 0) | (b == 0), 0.0, a * b) for a in left for b in right))


def magnitude(box: Interval) -> Interval:
    low, high = box
    return np.maximum(np.maximum(low, -high), 0.0), np.maximum(-low, high)


def reciprocal(box: Interval) -> Interval:
    """Bounds on 1/x. An end at zero is approached from inside the interval."""
    low, high = box
    pole = (low < 0) & (high > 0)
    return (
        np.where(pole | (high == 0), -np.inf, 1 / high),
        np.where(pole | (low == 0), np.inf, 1 / low),
    )


def quotient(above: Interval, below: Interval) -> Interval:
    """Bounds on a quotient, which round as the quotient does wherever the ends are ordinary."""
    corners = hull(*(a / b for a in above for b in below))
    ordinary = ((below[0] > 0) | (below[1] < 0)) & ~np.isnan(corners[0])
    return choose(ordinary, corners, product(above, reciprocal(below)))


def power(base: Interval, exponent: Interval) -> Interval:
    """Bounds on a power where it is valid: a negative base needs a whole exponent."""
    low, high = base
    least, most = hull(*(b**e for b in magnitude(base) for e in exponent))
    fixed = exponent[0] == exponent[1]
    parity = np.where(fixed, np.abs(exponent[0]) % 2, np.nan)
    odd = low ** np.abs(exponent[0]), high ** np.abs(exponent[0])
    odd = choose(exponent[0] < 0, reciprocal(odd), odd)
    valid = hull(*(np.maximum(b, 0.0) ** e for b in base for e in exponent))
    partial = choose(fixed, valid, (-most, most))
    return choose((low >= 0) | (parity == 0), (least, most), choose(parity == 1, odd, partial))


def choose(condition: np.ndarray, chosen: Interval, other: Interval) -> Interval:
    return np.where(condition, chosen[0], other[0]), np.where(condition, chosen[1], other[1])


def truth(box: Interval) -> Interval:
    """Whether a value is certainly nonzero, and whether it is possibly so."""
    low, high = box
    return (low > 0) | (high < 0), (low != 0) | (high != 0)


def reaches(box: Interval, point: float, period: float) -> np.ndarray:
    """Whether the interval holds `point` plus a multiple of `period`, erring towards yes."""
    first, last = ((end - point) / period for end in box)
    slack = 1e-14 * (1 + np.maximum(np.abs(first), np.abs(last)))
    return ~(np.ceil(first - slack) > last + slack)
