"""Models with seeded simulated data of any size.

Each function writes `model.model` and a data file into a folder, and returns the arguments that
name them on a command line run there.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.signal import lfilter
from scipy.special import expit

REGRESSION = """
mu ~ Normal(0, 10)
tau ~ HalfNormal(1)
sigma ~ HalfNormal(1)
beta ~ Normal(0, 10)
for j in 1:max(group) {
  alpha[j] ~ Normal(mu, tau)
}
y ~ Normal(alpha[group] + beta*x, sigma)
"""

LOGISTIC = """
a ~ Normal(0, 5)
b[1:P] ~ Normal(0, 2.5)
y ~ Bernoulli(ilogit(a + X @ b))
"""

OCCUPANCY = """
psi ~ Uniform(0, 1)
p[1:T] ~ Uniform(0, 1)
survival[1:T-1] ~ Uniform(0, 1)
colonisation[1:T-1] ~ Uniform(0, 1)
for i in 1:S {
  z[i, 1] ~ Bernoulli(psi)
  for t in 2:T {
    z[i, t] ~ Bernoulli(z[i, t-1]*survival[t-1] + (1 - z[i, t-1])*colonisation[t-1])
  }
  for t in 1:T { for k in 1:K {
    y[i, t, k] ~ Bernoulli(z[i, t]*p[t])
  } }
}
"""

STATE_SPACE = """
rho ~ Uniform(-1, 1)
sigma_x ~ HalfNormal(1)
sigma_y ~ HalfNormal(1)
x[1] ~ Normal(0, 10)
for t in 2:length(y) {
  x[t] ~ Normal(rho*x[t-1], sigma_x)
}
y ~ Normal(x, sigma_y)
"""

ISING = """
for i in 1:n { for j in 1:n {
  x[i, j] ~ Bernoulli(ilogit(1.5*(
    ifelse(i > 1, 2*x[i-1, j] - 1, 0) + ifelse(i < n, 2*x[i+1, j] - 1, 0) +
    ifelse(j > 1, 2*x[i, j-1] - 1, 0) + ifelse(j < n, 2*x[i, j+1] - 1, 0))))
  y[i, j] ~ Bernoulli(0.2 + 0.6*x[i, j])
} }
"""


def scaled(count: int, size: float) -> int:
    return max(2, round(count * size))


def write_model(folder: Path, text: str) -> str:
    (folder / "model.model").write_text(text)
    return "model.model"


def _with_arrays(folder: Path, text: str, data: Mapping[str, ArrayLike]) -> str:
    np.savez(folder / "data.npz", allow_pickle=False, **data)
    return f"{write_model(folder, text)} --data data.npz"


def _with_table(folder: Path, text: str, table: pd.DataFrame) -> str:
    table.to_csv(folder / "data.csv", index=False, float_format="%.5f")
    return f"{write_model(folder, text)} --data data.csv"


def regression_table(rows: int, groups: int, seed: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    group, x = rng.permutation(rows) % groups, rng.normal(size=rows)
    y = rng.normal(rng.normal(1, 0.5, groups)[group] - 0.7 * x, 0.8)
    return pd.DataFrame({"group": group + 1, "x": x, "y": y}).round(5)


def regression(folder: Path, rows: int, groups: int) -> str:
    return _with_table(folder, REGRESSION, regression_table(rows, groups))


def logistic(folder: Path, rows: int, predictors: int) -> str:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, predictors)) + 0.5 * rng.normal(size=(rows, 1))
    y = rng.binomial(1, expit(x @ rng.normal(0, 0.2, predictors) - 0.5))
    return _with_arrays(folder, LOGISTIC, {"P": predictors, "X": x, "y": y})


def occupancy(folder: Path, sites: int, years: int, visits: int) -> str:
    rng = np.random.default_rng(1)
    z = [rng.binomial(1, 0.5, sites)]
    for _ in range(years - 1):
        z.append(rng.binomial(1, np.where(z[-1], rng.uniform(0.7, 0.9), rng.uniform(0.1, 0.3))))
    detection = np.transpose(z) * rng.uniform(0.3, 0.6, years)
    y = rng.binomial(1, detection[:, :, None], (sites, years, visits))
    return _with_arrays(folder, OCCUPANCY, {"S": sites, "T": years, "K": visits, "y": y})


def state_space(folder: Path, steps: int) -> str:
    rng = np.random.default_rng(1)
    x = lfilter([1], [1, -0.95], rng.normal(0, 0.3, steps))
    return _with_table(folder, STATE_SPACE, pd.DataFrame({"y": rng.normal(x, 0.8)}))


def picture(side: int) -> NDArray[np.bool_]:
    """A disc and a rectangle."""
    row, column = np.indices((side, side)) / side
    disc = np.hypot(row - 0.3, column - 0.35) < 0.2
    return disc | ((abs(row - 0.75) < 0.12) & (abs(column - 0.6) < 0.3))


def ising(folder: Path, side: int) -> str:
    """The picture with a fifth of its pixels flipped."""
    flipped = np.random.default_rng(1).random((side, side)) < 0.2
    return _with_arrays(folder, ISING, {"n": side, "y": (picture(side) ^ flipped).astype(int)})


def many_statements(folder: Path, statements: int) -> str:
    """A chain of small regressions of three families, written out five statements at a time."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=20)
    lines = []
    data: dict[str, ArrayLike] = {"x": x}
    for k in range(1, statements // 5 + 1):
        likelihood, data[f"y{k}"] = [
            (f"Normal(eta{k}, s{k})", rng.normal(0.5 * x)),
            (f"Poisson(exp(eta{k}))", rng.poisson(np.exp(0.5 * x))),
            (f"Bernoulli(ilogit(eta{k}))", rng.binomial(1, expit(0.5 * x))),
        ][k % 3]
        lines += [
            f"a{k} ~ Normal({f'a{k - 1}' if k > 1 else 0}, 1)",
            f"s{k} ~ HalfNormal(1)",
            f"b{k} ~ Normal(0, s{k})",
            f"eta{k} = a{k} + b{k}*x",
            f"y{k} ~ {likelihood}",
        ]
    return _with_arrays(folder, "\n".join(lines), data)


def long_predictor(folder: Path, terms: int) -> str:
    """A regression on 1,000 rows, with a named column and coefficient for each term."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(1000, terms))).add_prefix("x")
    y = rng.normal(table @ rng.normal(0, 0.3, terms))
    priors = "".join(f"b{k} ~ Normal(0, 1)\n" for k in range(terms))
    predictor = " + ".join(f"b{k}*x{k}" for k in range(terms))
    text = f"{priors}sigma ~ HalfNormal(1)\ny ~ Normal({predictor}, sigma)\n"
    return _with_table(folder, text, table.assign(y=y))


def transition_matrix(states: int) -> NDArray[np.float64]:
    return np.random.default_rng(1).dirichlet(np.ones(states), states)
