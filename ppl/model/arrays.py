"""Arrays as strict JSON."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def nested(values: ArrayLike) -> Any:
    """Nested lists, with None for what is not finite, and integers if all the rest are whole."""
    array = np.asarray(values, float)
    finite = np.isfinite(array)
    numbers = np.where(finite, array, 0)
    if (numbers == np.round(numbers)).all() and (abs(numbers) < 2**53).all():
        numbers = numbers.astype(np.int64)
    objects = np.array(numbers, object)
    objects[~finite] = None
    return objects.tolist()
