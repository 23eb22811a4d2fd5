"""Named arrays: what every kind of data file is read into."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Dataset:
    """Float arrays by name, with NaN for missing values.

    A text column holds codes from 1, and `labels[name][code - 1]` is the text. `origins` names the
    file that each array came from. `faults` holds the columns that could not be read, which are
    errors only for a model that uses them.
    """

    arrays: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    faults: dict[str, Exception] = field(default_factory=dict)
