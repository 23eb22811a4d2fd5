"""The censored times and the frailties are integrated out.

The first frailty, which the race scores, is put back with its conditional distribution.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.pymc_models import Data


def build(data: Data) -> None:
    hospital, hospitals = data["hospital"].astype(int) - 1, int(data["H"])
    died = data["censored"] == 0
    log_time = np.log(np.where(died, data["time"], data["follow_up"]))
    x = np.column_stack([np.ones_like(log_time), data["treated"], data["age"]])
    deaths = np.bincount(hospital[died], minlength=hospitals)
    b = pm.Normal("b", 0, 10, shape=3)
    shape = pm.Gamma("shape", 1, 0.5)
    kappa = pm.Gamma("kappa", 2, 0.2)
    pm.Potential(
        "hazards",
        died.sum() * pt.log(shape) + shape * log_time[died].sum() + x[died].sum(axis=0) @ b,
    )
    exposure = pt.zeros(hospitals)[hospital].inc(pt.exp(x @ b + shape * log_time))
    alpha, beta = kappa + deaths, kappa + exposure
    pm.Potential(
        "survival",
        hospitals * (kappa * pt.log(kappa) - pt.gammaln(kappa))
        + (pt.gammaln(alpha) - alpha * pt.log(beta)).sum(),
    )
    pm.Gamma("frailty", alpha[:1], beta[:1], shape=1)
