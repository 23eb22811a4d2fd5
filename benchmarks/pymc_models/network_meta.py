"""The random effects are non-centred, and the binomial coefficients are dropped."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.pymc_models import Data


def build(data: Data) -> None:
    trials, drug = int(data["S"]), data["drug"].astype(int) - 1
    effects = pm.Normal("effects", 0, 10, shape=int(data["K"]) - 1)
    d = pm.Deterministic("d", pt.concatenate([np.zeros(1), effects]))
    tau = pm.Uniform("tau", 0, 2)
    mu = pm.Normal("mu", 0, 10, shape=trials)
    z = pm.StudentT("z", nu=4, shape=trials)
    delta = pm.Deterministic("delta", d[drug[:, 1]] - d[drug[:, 0]] + tau * z)
    for arm, eta in enumerate([mu, mu + delta]):
        events, patients = data["r"][:, arm].copy(), data["n"][:, arm].copy()
        pm.Potential(f"arm{arm}", (events * eta - patients * pt.softplus(eta)).sum())
