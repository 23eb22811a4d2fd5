"""The answers are one matrix. The difficulties stay centred, as the data pin each one down."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.pymc_models import Data


def build(data: Data) -> None:
    pupils, items = data["y"].shape
    mu_b = pm.Normal("mu_b", 0, 2)
    sigma_b = pm.HalfNormal("sigma_b", 2)
    a = pm.LogNormal("a", 0, 0.5, shape=items)
    b = pm.Normal("b", mu_b, sigma_b, shape=items)
    ability = pm.Normal("ability", 0, 1, shape=pupils)
    sign = np.where(data["y"], -1.0, 1.0)
    pm.Potential("answers", -pt.softplus(sign * a * (ability[:, None] - b)).sum())
