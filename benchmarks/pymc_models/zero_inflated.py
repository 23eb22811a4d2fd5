"""The users are summed out, and what depends on a count or on insurance alone is pooled."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.pymc_models import Data


def build(data: Data) -> None:
    visits, insured = data["visits"], data["insured"].astype(int)
    x = np.column_stack([np.ones_like(visits), data["age"], data["chronic"]])
    some = visits > 0
    values, counts = np.unique(visits[some], return_counts=True)
    b = pm.Normal("b", 0, 5, shape=3)
    g = pm.Normal("g", 0, 2, shape=2)
    r = pm.Gamma("r", 2, 0.5)
    psi = pt.sigmoid(g[0] + g[1] * np.arange(2))

    p_zero = pt.exp(-r * pt.log1p(pt.exp(x[~some] @ b) / r))
    pm.Potential("none", pt.log1p(psi[insured[~some]] * (p_zero - 1)).sum())
    log_odds = x[some] @ b - pt.log(r)
    pm.Potential(
        "some",
        (np.bincount(insured[some], minlength=2) * pt.log(psi)).sum()
        + (counts * (pt.gammaln(values + r) - pt.gammaln(r))).sum()
        + (visits[some] * log_odds - (visits[some] + r) * pt.log1p(pt.exp(log_odds))).sum(),
    )
