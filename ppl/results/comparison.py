"""Models compared by how well each predicts observations that it has not seen.

PSIS-LOO and WAIC are as in Vehtari, Gelman and Gabry (2017, Statistics and Computing 27(5)), on the
log scale, where higher is better.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from types import EllipsisType
from typing import Any, Protocol

import numpy as np

from ppl.errors import UsageError
from ppl.results.diagnostics import FEWEST_DRAWS, diagnose
from ppl.results.psis import leave_one_out
from ppl.results.record import Floats
from ppl.results.text import Parts, Report, counted, fixed, json_number, listed

_FEWEST_STATES = 100
_CHUNK_VALUES = 1 << 21
_NEGLIGIBLE = 4  # a smaller difference in elpd, whatever its standard error (Sivula et al. 2020)
_COLUMNS = ("elpd_loo", "se", "p_loo", "elpd_diff", "se_diff", "elpd_waic", "se_waic", "p_waic")


class Terms(Protocol):
    """(chain, kept, observation) log likelihoods, which may be computed only as they are read."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: tuple[EllipsisType, slice], /) -> Floats: ...


@dataclass(frozen=True)
class Likelihood:
    """A fit's pointwise log likelihood, and the observed values that it is the likelihood of.

    `latent` names the unknowns with a value for each observation that it is conditional on.
    """

    values: Mapping[str, Terms]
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


@dataclass(frozen=True, repr=False)
class Comparison(Report):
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

    def _parts(self) -> Parts:
        observations = counted(self.observation_count, "observation")
        heading = f"Expected log predictive density of {observations}; higher is better"
        rows = [
            [name, *(fixed(getattr(score, column), 1) for column in _COLUMNS)]
            for name, score in self.scores.items()
        ]
        return heading, [["", *_COLUMNS], *rows], [*filter(None, [self.conclusion]), *self.warnings]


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
    (first, (terms, observations)), *others = aligned.items()
    for name, (other_terms, other_observations) in others:
        same = np.array_equal(observations, other_observations, equal_nan=True)
        if not same or _count(terms) != _count(other_terms):
            raise UsageError(
                f"{first} and {name} were fitted to different observations",
                help="fit both to the same values, in the same order and on the same scale",
            )
    pointwise = {name: _pointwise(name, terms) for name, (terms, _) in aligned.items()}
    ranking = sorted(pointwise, key=lambda name: -pointwise[name].loo.sum())
    return Comparison(
        scores={name: _score(pointwise[name], pointwise[ranking[0]]) for name in ranking},
        observation_count=_count(terms),
        latent={name: tuple(candidates[name].latent) for name in ranking},
        warnings=tuple(
            warning
            for name in ranking
            for warning in _warnings(name, pointwise[name], candidates[name].latent)
        ),
    )


def _count(terms: list[Terms]) -> int:
    return sum(each.shape[2] for each in terms)


def _aligned(name: str, likelihood: Likelihood) -> tuple[list[Terms], Floats]:
    """All the log likelihoods and observations, in an order that does not depend on their names."""
    observed = {key: np.ravel(each).astype(float) for key, each in likelihood.observations.items()}
    order = sorted(likelihood.values, key=lambda key: (observed[key].tobytes(), key))
    terms = [likelihood.values[key] for key in order]
    if not _count(terms):
        raise UsageError("this fit has no observations to predict", name)
    chains, kept, _ = terms[0].shape
    if chains * kept < _FEWEST_STATES or kept < FEWEST_DRAWS:
        cause = f"this fit has {counted(chains * kept, 'draw')}, too few to compare by"
        raise UsageError(cause, name, f"sample at least {_FEWEST_STATES}")
    return terms, np.concatenate([observed[key] for key in order])


def _pointwise(name: str, terms: list[Terms]) -> _Pointwise:
    """Only a chunk of the observations is in memory at once."""
    chains, kept, _ = terms[0].shape
    step, estimates = 1 + _CHUNK_VALUES // (chains * kept), []
    for each in terms:
        for start in range(0, each.shape[2], step):
            values = each[..., start : start + step]
            if not np.isfinite(values).all():
                raise UsageError(
                    "the log likelihood is not finite at every draw",
                    name,
                    "look for an observation on a pole of its density, or draws that overflowed",
                )
            estimates.append(_estimates(np.ascontiguousarray(np.moveaxis(values, 2, 0))))
    fit, loo, waic, pareto_k = np.concatenate(estimates, axis=1)
    return _Pointwise(fit, loo, waic, pareto_k, min(1 - 1 / np.log10(chains * kept), 0.7))


def _estimates(series: Floats) -> Floats:
    """The fields of `_Pointwise`, from (observation, chain, kept) log likelihoods."""
    values = series.reshape(len(series), -1)
    peak = values.max(axis=1)
    likelihood = np.exp(series - peak[:, None, None])
    fit = peak + np.log(likelihood.mean(axis=(1, 2)))
    loo, pareto_k = leave_one_out(values, _relative_efficiency(likelihood))
    return np.stack([fit, loo, fit - values.var(axis=1, ddof=1), pareto_k])


def _relative_efficiency(likelihood: Floats) -> float:
    """Effective draws per draw, averaged over up to 100 evenly spaced observations."""
    count, chains, kept = likelihood.shape
    figures = diagnose(likelihood[:: 1 + count // 100])
    return min(1.0, float(figures["ess_bulk"].mean()) / (chains * kept))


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
