"""The posteriors of some of `benchmarks/models`, written by hand in the form that suits NUTS.

Each module has `build(data)`, which declares its variables in the current PyMC model.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Data = Mapping[str, NDArray[np.float64]]
