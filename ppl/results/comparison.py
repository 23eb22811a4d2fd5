"""Models compared by how well each predicts observations that it has not seen.

PSIS-LOO and WAIC are as in Vehtari, Gelman and Gabry (2017, Statistics and Computing 27(5)), on the
log scale, where higher is better. The Pareto smoothing is ArviZ's.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ppl.errors import UsageError
from ppl.results.diagnostics import FEWEST_DRAWS, diagnose
from ppl.results.groups import Group, LogLikelihood, as_arviz, import_arviz
from ppl.results.record import Floats
from ppl.results.text import counted, fixed, html_report, json_number, listed, plain_report

_FEWEST_STATES = 100
_CHUNK_VALUES = 1 << 22
_NEGLIGIBLE = 4  # a smaller difference in elpd, whatever its standard error (Sivula et al. 2020)
_COLUMNS = ("elpd_loo", "se", "p_loo", "elpd_diff", "se_diff", "elpd_waic", "se_waic", "p_waic")


@dataclass(frozen=True)
class Likelihood:
    """A fit's pointwise log likelihood, and the observed values that it is the likelihood of.

    `latent` names the unknowns with a value for each observation that it is conditional on.
    """

    values: LogLikelihood
    observations: Mapping[str, Floats]
    latent: tuple[str, ...] = ()


@dataclass(frozen=True)
class Score:
    """One model's expected log predictive density (elpd). Differences are from the best by LOO."""

    elpd_loo: float
    se: float
    p_loo: float
    elpd_diff: float
    se_diff: float
    elpd_waic: float
    se_waic: float
    p_waic: float
    waic_diff: float
    se_waic_diff: float
    max_pareto_k: float
    high_pareto_k: int


@dataclass(frozen=True)
class Comparison:
    """The models' scores, best first, and what to bear in mind when reading them."""

    scores: dict[str, Score]
    observation_count: int
    latent: dict[str, tuple[str, ...]]
    warnings: tuple[str, ...]

    @property
    def best(self) -> str:
        return next(iter(self.scores))

    @property
    def conclusion(self) -> str:
        rivals = [
            name
            for name, score in self.scores.items()
            if name != self.best and -score.elpd_diff < max(_NEGLIGIBLE, 2 * score.se_diff)
        ]
        if rivals:
            return f"{self.best} scores best, but is not clearly better than {listed(rivals)}."
        return f"{self.best} predicts best." if len(self.scores) > 1 else ""

    def to_json(self) -> dict[str, Any]:
        models = {
            name: {field: json_number(value) for field, value in asdict(score).items()}
            | {"latent": list(self.latent[name])}
            for name, score in self.scores.items()
        }
        return {
            "best": self.best,
            "observations": self.observation_count,
            "models": models,
            "warnings": list(self.warnings),
        }

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        observations = counted(self.observation_count, "observation")
        heading = f"Expected log predictive density of {observations}; higher is better"
        rows = [
            [name, *(fixed(getattr(score, column), 1) for column in _COLUMNS)]
            for name, score in self.scores.items()
        ]
        return heading, [["", *_COLUMNS], *rows], [*filter(None, [self.conclusion]), *self.warnings]

    def __str__(self) -> str:
        return plain_report(*self._parts())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return html_report(*self._parts())


@dataclass(frozen=True)
class _Pointwise:
    """Figures for each observation. `fit` is its log predictive density when it is not left out."""

    fit: Floats
    loo: Floats
    waic: Floats
    pareto_k: Floats
    good_k: float

    @property
    def high_k_count(self) -> int:
        return int(np.count_nonzero(~(self.pareto_k <= self.good_k)))


def compare(candidates: Mapping[str, Likelihood]) -> Comparison:
    """Rank fits to the same observations by PSIS-LOO."""
    if not candidates:
        raise UsageError("there are no fits to compare")
    aligned = {name: _aligned(name, likelihood) for name, likelihood in candidates.items()}
    (first, (values, observations)), *others = aligned.items()
    for name, (other_values, other_observations) in others:
        same = np.array_equal(observations, other_observations, equal_nan=True)
        if not same or values.shape[2] != other_values.shape[2]:
            raise UsageError(
                f"{first} and {name} were fitted to different observations",
                help="fit both to the same values, in the same order and on the same scale",
            )
    pointwise = {name: _pointwise(values) for name, (values, _) in aligned.items()}
    ranking = sorted(pointwise, key=lambda name: -pointwise[name].loo.sum())
    return Comparison(
        scores={name: _score(pointwise[name], pointwise[ranking[0]]) for name in ranking},
        observation_count=values.shape[2],
        latent={name: tuple(candidates[name].latent) for name in ranking},
        warnings=tuple(
            warning
            for name in ranking
            for warning in _warnings(name, pointwise[name], candidates[name].latent)
        ),
    )


def _aligned(name: str, likelihood: Likelihood) -> tuple[Floats, Floats]:
    """All the log likelihoods and observations, in an order that does not depend on their names."""
    observed = {key: np.ravel(each).astype(float) for key, each in likelihood.observations.items()}
    order = sorted(likelihood.values, key=lambda key: (observed[key].tobytes(), key))
    if not any(likelihood.values[key].shape[2] for key in order):
        raise UsageError("this fit has no observations to predict", name)
    values = np.concatenate([likelihood.values[key] for key in order], axis=2)
    chains, kept, _ = values.shape
    if chains * kept < _FEWEST_STATES or kept < FEWEST_DRAWS:
        cause = f"this fit has {counted(chains * kept, 'draw')}, too few to compare by"
        raise UsageError(cause, name, f"sample at least {_FEWEST_STATES}")
    if not np.isfinite(values).all():
        hint = "look for an observation on a pole of its density, or for draws that overflowed"
        raise UsageError("the log likelihood is not finite at every draw", name, hint)
    return values, np.concatenate([observed[key] for key in order])


def _pointwise(values: Floats) -> _Pointwise:
    chains, kept, count = values.shape
    step = 1 + _CHUNK_VALUES // (chains * kept)
    chunks = [_estimates(values[:, :, start : start + step]) for start in range(0, count, step)]
    fit, loo, waic, pareto_k = np.concatenate(chunks, axis=1)
    return _Pointwise(fit, loo, waic, pareto_k, min(1 - 1 / np.log10(chains * kept), 0.7))


def _estimates(values: Floats) -> Floats:
    peak = values.max(axis=(0, 1))
    likelihood = np.exp(values - peak)
    fit = peak + np.log(likelihood.mean(axis=(0, 1)))
    waic = fit - values.var(axis=(0, 1), ddof=1)

    # Where the ratios that PSIS takes for the tail are all equal, it has none to smooth.
    lowest = values.min(axis=(0, 1))
    ratios = np.exp(lowest - values)
    loo, pareto_k = lowest - np.log(ratios.mean(axis=(0, 1))), np.full(len(fit), -np.inf)
    draws = values.shape[0] * values.shape[1]
    tailed = (ratios == 1).sum(axis=(0, 1)) < int(min(draws / 5, 3 * draws**0.5))
    if tailed.any():
        efficiency = _relative_efficiency(likelihood[:, :, tailed])
        loo[tailed], pareto_k[tailed] = _smoothed(values[:, :, tailed], efficiency)
    return np.stack([fit, loo, waic, pareto_k])


def _relative_efficiency(likelihood: Floats) -> float:
    """Effective draws per draw, averaged over up to 100 evenly spaced observations."""
    chains, kept, count = likelihood.shape
    figures = diagnose(np.moveaxis(likelihood[:, :, :: 1 + count // 100], 2, 0))
    return min(1.0, float(figures["ess_bulk"].mean()) / (chains * kept))


def _smoothed(values: Floats, efficiency: float) -> tuple[Floats, Floats]:
    """Each observation's PSIS-LOO estimate and Pareto k."""
    group = Group(chain=np.arange(values.shape[0]), draw=np.arange(values.shape[1]))
    group.add("y", values)
    data = as_arviz({"log_likelihood": group})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the comparison words its own warnings
        result = import_arviz().loo(data, pointwise=True, reff=efficiency)
    estimates = result.elpd_i if hasattr(result, "elpd_i") else result.loo_i
    return np.asarray(estimates), np.asarray(result.pareto_k)


def _total(terms: Floats) -> tuple[float, float]:
    """A sum over the observations, and its standard error."""
    return float(terms.sum()), float(np.sqrt(len(terms) * terms.var()))


def _score(own: _Pointwise, best: _Pointwise) -> Score:
    return Score(
        *_total(own.loo),
        float((own.fit - own.loo).sum()),
        *_total(own.loo - best.loo),
        *_total(own.waic),
        float((own.fit - own.waic).sum()),
        *_total(own.waic - best.waic),
        max_pareto_k=float(own.pareto_k.max()),
        high_pareto_k=own.high_k_count,
    )


def _warnings(name: str, pointwise: _Pointwise, latent: tuple[str, ...]) -> Iterator[str]:
    if pointwise.high_k_count:
        yield (
            f"{name}: Pareto k is above {pointwise.good_k:.2g} for {pointwise.high_k_count:,} of "
            f"{counted(len(pointwise.loo), 'observation')}, so its LOO and WAIC are unreliable. "
            "Those observations sway the fit: check them, or try a likelihood with heavier tails."
        )
    if latent:
        yield (
            f"{name}: the likelihood is conditional on the latent {listed(latent)}, so it scores "
            "a repeat observation of a unit already seen, not a new unit."
        )
