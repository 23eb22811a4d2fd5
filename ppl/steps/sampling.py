"""Small random choices that several steps make."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ppl import jit
from ppl.steps.machine import Extent


def fill(kind: Callable[[jit.Array, jit.Operand], None], array: jit.Array, extent: Extent) -> None:
    """Draw random numbers into the places of an extent, for a vector loop to use."""
    kind(array.at(extent.start), jit.integer(extent.stop) - extent.start)


def or_impossible(log_density: jit.Value) -> jit.Value:
    """NaN means that some parameter was invalid, and so that the density is zero."""
    return jit.maximum(log_density, -np.inf)


def attainable(log_density: jit.Value) -> jit.Value:
    """A pole counts as zero density too, since a chain could never leave it."""
    return jit.select(log_density < np.inf, log_density, -np.inf)


def each(count: jit.Operand) -> Iterator[jit.Value]:
    """A native loop, for a `for` statement."""
    with jit.loop(count) as k:
        yield k


def choose(
    count: jit.Operand, weight: Callable[[jit.Value], jit.Value], threshold: jit.Value
) -> jit.Value:
    """The first option at which the running total of the weights passes a threshold.

    Rounding cannot choose an option of weight zero. The result is -1 if there is no other.
    """
    chosen, left = jit.Variable(-1.0, wide=threshold.width > 1), jit.Variable(threshold)
    with jit.loop(count) as k:
        share = weight(k)
        chosen.value = jit.select((left.value >= 0) & (share > 0), jit.real(k), chosen.value)
        left.value -= share
    return chosen.value
