"""Independent streams of random numbers, all from one seed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np

_DETOUR = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 2**63], np.uint64)
_MIXING_ROUNDS = 12  # as in SFC64's own seeding


class Use(IntEnum):
    CHAIN = 0
    PRELUDE = 1
    PREDICTION = 2
    DATA_SET = 3
    RESTART = 4


def stream(seed: int, use: Use, number: int = 0) -> np.random.Generator:
    sequence = np.random.SeedSequence(seed, spawn_key=(int(use), number))
    return np.random.Generator(np.random.SFC64(sequence))


@contextmanager
def side_stream(generator: np.random.Generator) -> Iterator[None]:
    """Within the block the generator is reseeded from its state, which is then put back."""
    bits = generator.bit_generator
    saved = bits.state
    bits.state = {**saved, "state": {"state": saved["state"]["state"] ^ _DETOUR}, "has_uint32": 0}
    bits.random_raw(_MIXING_ROUNDS)
    try:
        yield
    finally:
        bits.state = saved
