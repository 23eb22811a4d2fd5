"""Refuses arrays that the machine cannot hold."""

from __future__ import annotations

import os

import numpy as np

from ppl.errors import UsageError
from ppl.graph.rows import Array

_GIB = 2**30
_ASSUMED_BYTES = 64 * _GIB  # where the system does not say


def require_memory(numbers: float, what: str, fix: str) -> None:
    """Half of the machine's memory is left for diagnostics, files and other programs."""
    total = _ASSUMED_BYTES
    if hasattr(os, "sysconf"):
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 8 * numbers > total / 2:
        raise UsageError(
            f"{what} would take {8 * numbers / _GIB:,.1f} GiB, and the limit is "
            f"{total / 2 / _GIB:,.1f} GiB, half of this machine's memory",
            help=fix,
        )


def lengthened(array: Array, used: int, length: int) -> Array:
    """An array with a second axis of this length, and the `used` entries along it copied."""
    longer = np.empty((len(array), length, *array.shape[2:]), array.dtype)
    longer[:, :used] = array[:, :used]
    return longer
