"""Independent streams of random numbers, all from one seed."""

from __future__ import annotations

from enum import IntEnum

import numpy as np


class Use(IntEnum):
    CHAIN = 0
    PRELUDE = 1
    PREDICTION = 2
    DATA_SET = 3


def stream(seed: int, use: Use, number: int = 0) -> np.random.Generator:
    sequence = np.random.SeedSequence(seed, spawn_key=(int(use), number))
    return np.random.Generator(np.random.SFC64(sequence))
