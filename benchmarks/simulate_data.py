"""Write the benchmark models, with seeded simulated data, into a folder.

    python -m benchmarks.simulate_data FOLDER [--size 10]

Each model gets a folder with `model.model`, `model.bug`, `data.json`, `quantities.json` (the
identified quantities on which to judge a sampler) and, where JAGS needs it, `init.json`.
The size multiplies the subjects, trials or areas, and the groups that they fall in.
"""

from __future__ import annotations

import argparse
import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import expit

from benchmarks.workloads import scaled

MODELS = Path(__file__).with_name("models")


@dataclass(frozen=True)
class Study:
    """Data with NaN for missing values, the quantities of interest, and JAGS's starting values."""

    data: Mapping[str, ArrayLike]
    quantities: str
    init: Mapping[str, ArrayLike] = field(default_factory=dict)


def item_response(rng: Generator, size: float) -> Study:
    pupils, items = scaled(300, size), 12
    a, b = rng.lognormal(0.1, 0.3, items), rng.normal(0, 1, items)
    y = rng.binomial(1, expit(a * (rng.normal(size=(pupils, 1)) - b)))
    return Study(
        {"P": pupils, "J": items, "y": y},
        "mu_b sigma_b a[1] a[6] a[12] b[1] b[6] b[12] ability[1]",
    )


def ordinal(rng: Generator, size: float) -> Study:
    n, clinics = scaled(400, size), scaled(15, size)
    clinic, treated, age = (
        rng.integers(clinics, size=n),
        rng.integers(2, size=n),
        rng.normal(size=n),
    )
    pain = -0.8 * treated + 0.4 * age + rng.normal(0, 0.6, clinics)[clinic] + rng.logistic(size=n)
    score = 1 + np.digitize(pain, [-2, -0.7, 0.4, 1.7])
    sizes = {"N": n, "C": clinics, "K": 5}
    return Study(
        {**sizes, "clinic": clinic + 1, "treated": treated, "age": age, "score": score},
        "cut[1] cut[2] cut[3] cut[4] b_treated b_age sigma u[1]",
    )


def zero_inflated(rng: Generator, size: float) -> Study:
    n, r = scaled(500, size), 2.5
    age, chronic, insured = rng.normal(size=n), rng.binomial(1, 0.3, n), rng.binomial(1, 0.6, n)
    user = rng.binomial(1, expit(0.1 + 1.1 * insured))
    visits = user * rng.negative_binomial(r, r / (r + np.exp(1.1 + 0.3 * age + 0.7 * chronic)))
    return Study(
        {"N": n, "age": age, "chronic": chronic, "insured": insured, "visits": visits},
        "b[1] b[2] b[3] g[1] g[2] r",
        {"user": np.ones(n)},
    )


def network_meta(rng: Generator, size: float) -> Study:
    trials, d = scaled(40, size), np.array([0, -0.3, -0.5, -0.8, 0.1, -0.6])
    drug = np.sort([rng.choice(len(d), 2, replace=False) for _ in range(trials)])
    delta = d[drug[:, 1]] - d[drug[:, 0]] + 0.25 * rng.standard_t(4, trials)
    n = rng.integers(40, 300, (trials, 1)) + rng.integers(10, size=(trials, 2))
    r = rng.binomial(n, expit(rng.normal(-1, 0.6, (trials, 1)) + np.outer(delta, [0, 1])))
    return Study(
        {"S": trials, "K": len(d), "drug": drug + 1, "n": n, "r": r},
        "d[2] d[3] d[4] d[5] d[6] tau mu[1] delta[1]",
    )


def disease_map(rng: Generator, size: float) -> Study:
    side = max(6, scaled(8, size**0.5))  # the quantities name area 30
    n, path = side**2, np.eye(side, k=1) + np.eye(side, k=-1)
    w = np.kron(path, np.eye(side)) + np.kron(np.eye(side), path)
    m = w.sum(axis=1)
    phi = np.linalg.solve(np.linalg.cholesky(2 * (np.diag(m) - 0.9 * w)).T, rng.normal(size=n))
    deprivation, expected = rng.normal(size=n), rng.uniform(5, 40, n)
    cases = rng.poisson(expected * np.exp(rng.normal(0.3 * deprivation + phi, 0.2)))
    return Study(
        {"N": n, "W": w, "m": m, "deprivation": deprivation, "expected": expected, "cases": cases},
        "alpha beta tau_space tau_area rho phi[1] log_risk[1] log_risk[30]",
    )


def latent_class(rng: Generator, size: float) -> Study:
    n = scaled(600, size)
    sensitivity, specificity = [0.9, 0.75, 0.8, 0.65, 0.85], np.array([0.85, 0.95, 0.8, 0.9, 0.75])
    population = rng.integers(2, size=n)
    ill = rng.binomial(1, np.array([0.15, 0.45])[population])
    positive = rng.binomial(1, np.where(ill[:, None], sensitivity, 1 - specificity))
    return Study(
        {"N": n, "J": len(sensitivity), "population": population + 1, "positive": positive},
        "prevalence[1] prevalence[2] sensitivity[1] sensitivity[4] specificity[1] specificity[2]",
    )


def pharmacokinetics(rng: Generator, size: float) -> Study:
    n, time = scaled(24, size), np.array([0.25, 0.5, 1, 2, 3.5, 5, 8, 12, 24])
    theta = rng.normal(np.log([2.8, 32, 1.5]), [0.3, 0.2, 0.4], (n, 3))
    clearance, volume, ka = np.exp(theta.T[:, :, None])
    dose, ke = rng.choice([200, 300, 400], n), clearance / volume
    level = dose[:, None] * ka / (volume * (ka - ke)) * (np.exp(-ke * time) - np.exp(-ka * time))
    conc = rng.lognormal(np.log(level), 0.15)
    return Study(
        {"N": n, "J": len(time), "guess": [1, 3.5, 0.5], "dose": dose, "time": time, "conc": conc},
        "mu[1] mu[2] mu[3] omega[1] omega[2] omega[3] sigma theta[1,1]",
    )


def measurement_error(rng: Generator, size: float) -> Study:
    n = scaled(400, size)
    smoker = rng.binomial(1, 0.35, n).astype(float)
    exposure = rng.normal(0.6 * smoker, 1)
    measured = rng.normal(exposure[:, None], 0.7, (n, 2))
    ill = rng.binomial(1, expit(-1 + 0.9 * exposure + 0.6 * smoker))
    smoker[rng.random(n) < 0.2] = np.nan
    measured[rng.random(n) < 0.5, 1] = np.nan
    return Study(
        {"N": n, "smoker": smoker, "measured": measured, "ill": ill},
        "b[1] b[2] b[3] a[1] a[2] tau_exposure tau_error p_smoker",
    )


def frailty(rng: Generator, size: float) -> Study:
    n, hospitals, shape = scaled(400, size), scaled(30, size), 1.4
    hospital = rng.integers(hospitals, size=n)
    treated, age = rng.integers(2, size=n), rng.normal(size=n)
    rate = rng.gamma(3, 1 / 3, hospitals)[hospital] * np.exp(-1.5 - 0.6 * treated + 0.3 * age)
    time, follow_up = rng.exponential(1 / rate) ** (1 / shape), rng.uniform(2, 8, n)
    censored = time > follow_up
    patients = {"hospital": hospital + 1, "treated": treated, "age": age, "follow_up": follow_up}
    outcomes = {"time": np.where(censored, np.nan, time), "censored": censored}
    return Study(
        {"N": n, "H": hospitals, **patients, **outcomes},
        "b[1] b[2] b[3] shape kappa frailty[1]",
        {"time": np.where(censored, follow_up + 1, np.nan), "shape": 1},
    )


def variable_selection(rng: Generator, size: float) -> Study:
    n, predictors = scaled(150, size), 20
    x = 0.8 * rng.normal(size=(n, predictors)) + 0.6 * rng.normal(size=(n, 1))
    y = rng.normal(1 + x[:, :5] @ [1, -0.7, 0.5, 0.3, -0.2], 1)
    return Study(
        {"P": predictors, "X": x, "y": y},
        "alpha tau share size beta[1] beta[2] beta[3] beta[4] beta[5]",
    )


def population_size(rng: Generator, size: float) -> Study:
    animals, augmented, nights = scaled(150, size), scaled(350, size), 8
    caught = rng.binomial(nights, expit(rng.normal(-1, 0.8, animals)))
    seen = caught[caught > 0]
    return Study(
        {"M": augmented, "nights": nights, "caught": np.pad(seen, (0, augmented - len(seen)))},
        "N omega mean_p sigma logit_p[1]",
        {"real": np.ones(augmented)},
    )


def factor_analysis(rng: Generator, size: float) -> Study:
    n, measures = scaled(250, size), np.repeat([0, 1], 4)
    trait = rng.normal(size=(n, 2)) @ np.linalg.cholesky([[1, 0.4], [0.4, 0.8]]).T
    loading = np.array([1, 0.8, 1.2, 0.6, 1, 0.9, 0.7, 1.3])
    y = rng.normal(rng.normal(3, 1, 8) + loading * trait[:, measures], rng.uniform(0.5, 0.9, 8))
    return Study(
        {"N": n, "measures": measures + 1, "y": y},
        "correlation Sigma[1,1] Sigma[2,2] loading[2] loading[3] loading[8] nu[1] tau[1] tau[8]",
        {"loading": [np.nan, 1, 1, 1] * 2, "nu": y.mean(axis=0)},
    )


STUDIES: dict[str, Callable[[Generator, float], Study]] = {
    simulate.__name__: simulate
    for simulate in (
        disease_map,
        factor_analysis,
        frailty,
        item_response,
        latent_class,
        measurement_error,
        network_meta,
        ordinal,
        pharmacokinetics,
        population_size,
        variable_selection,
        zero_inflated,
    )
}


def write_json(path: Path, values: Mapping[str, ArrayLike]) -> None:
    """Write arrays as nested lists, with null for NaN."""
    arrays = {name: np.asarray(value, float).round(6) for name, value in values.items()}
    lists = {name: np.where(np.isnan(x), None, x).tolist() for name, x in arrays.items()}  # type: ignore[call-overload]
    path.write_text(json.dumps(lists) + "\n")


def write_study(name: str, corpus: Path, size: float) -> Path:
    """Write one model's folder and return it. Its data depend on its name and size alone."""
    study, folder = STUDIES[name](np.random.default_rng(list(name.encode())), size), corpus / name
    shutil.copytree(MODELS / name, folder, dirs_exist_ok=True)
    write_json(folder / "data.json", study.data)
    (folder / "quantities.json").write_text(json.dumps(study.quantities.split()) + "\n")
    if study.init:
        write_json(folder / "init.json", study.init)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=float, default=1, help="a multiple of the usual size")
    options = parser.parse_args()
    for name in STUDIES:
        write_study(name, options.folder, options.size)


if __name__ == "__main__":
    main()
