"""Estimates and convergence figures, for many elements at once.

R-hat and the effective sample sizes are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner
(2021, Bayesian Analysis 16(2)), and equal ArviZ's. Unlike ArviZ, a single chain gets an R-hat from
its two halves, and NaN is ranked with +inf, so that the mixing of its element can still be judged.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ppl.results.ranks import folded_scores, normal_scores, quantile, sort_rows
from ppl.results.record import Floats, Quantity

Figures = NDArray[np.void]
"""One entry an element, with the fields of `FIGURES`. NaN stands for "cannot be computed"."""

COLUMNS = ("mean", "sd", "mcse", "q2.5", "q50", "q97.5", "ess_bulk", "ess_tail", "r_hat")
# `variety` is the share of draws that differ from the median: 0 for a constant.
FIGURES = np.dtype(
    [(name, np.float64) for name in (*COLUMNS, "r_hat_bulk", "variety", "infinite", "invalid")]
)
FEWEST_DRAWS = 4

_CHUNK_VALUES = 1 << 17  # large enough to hide the cost of a call, small enough for the cache
_DIRECT_LAGS = (12, 40)  # beyond the last, the Fourier transform is the cheaper way


def diagnose_all(quantities: Sequence[Quantity]) -> Figures:
    """The figures of every free element of these quantities, in order."""
    parts = [_blank(0)]
    pending: list[Floats] = []
    for quantity in quantities:
        for series in _chunks(quantity):
            pending.append(series)
            if sum(part.size for part in pending) >= _CHUNK_VALUES // 2:
                parts += _drain(pending)
        if quantity.draws is None:
            parts += [*_drain(pending), _diagnose_moments(quantity)]
    return np.concatenate(parts + _drain(pending))


def _chunks(quantity: Quantity) -> Iterator[Floats]:
    if quantity.draws is None:
        return
    chains, draws = quantity.draws.shape[:2]
    elements, step = quantity.elements, 1 + _CHUNK_VALUES // max(1, chains * draws)
    for start in range(0, len(elements), step):
        yield quantity.series(elements[start : start + step])


def _drain(pending: list[Floats]) -> list[Figures]:
    """Diagnose the pending series together, which spares small quantities a pass each."""
    parts = [diagnose(np.concatenate(pending))] if pending else []
    pending.clear()
    return parts


def _blank(count: int) -> Figures:
    return np.full(count, np.nan, dtype=FIGURES)


@np.errstate(all="ignore")
def diagnose(series: Floats) -> Figures:
    """The figures of draws laid out as (element, chain, draw)."""
    count, _, draws = series.shape
    figures = _blank(count)
    if series.size == 0:
        return figures
    figures["infinite"] = np.isinf(series).sum(axis=(1, 2)) if np.isinf(series).any() else 0
    figures["invalid"] = np.isnan(series).sum(axis=(1, 2)) if np.isnan(series).any() else 0
    invalid = figures["invalid"] > 0
    if invalid.any():
        series = np.where(np.isnan(series), np.inf, series)

    ordered = np.sort(series.reshape(count, -1), axis=1)
    for name, probability in ("q2.5", 0.025), ("q50", 0.5), ("q97.5", 0.975):
        figures[name] = quantile(ordered, probability)
    figures["variety"] = (ordered != figures["q50"][:, None]).mean(axis=1)
    standard = _fill_moments(figures, series, ordered)
    if draws >= FEWEST_DRAWS:
        figures["mcse"] = figures["sd"] / np.sqrt(effective_size(_split(standard)))
        _fill_mixing(figures, _split(series), ordered)
    for name in "mean", "q2.5", "q50", "q97.5":
        figures[name][invalid] = np.nan
    return figures


def _fill_moments(figures: Figures, series: Floats, ordered: Floats) -> Floats:
    """Set the mean and sd, and return the draws centred and scaled so that squares are safe."""
    _, exponent = np.frexp(np.maximum(-ordered[:, 0], ordered[:, -1]))
    scale = np.ldexp(1.0, exponent - 1)
    centre = np.nan_to_num(figures["q50"] / scale, posinf=0, neginf=0)
    standard = series.reshape(ordered.shape) / scale[:, None]
    standard -= centre[:, None]
    mean = standard.mean(axis=1)
    standard -= mean[:, None]
    figures["mean"] = (centre + mean) * scale
    figures["sd"] = np.sqrt(np.vecdot(standard, standard) / (ordered.shape[1] - 1)) * scale
    return standard.reshape(series.shape)


def _fill_mixing(figures: Figures, halves: Floats, ordered: Floats) -> None:
    ranking = sort_rows(halves.reshape(len(halves), -1))
    scores = normal_scores(*ranking).reshape(halves.shape)
    folded = folded_scores(*ranking).reshape(halves.shape)
    figures["r_hat_bulk"] = _score_r_hat(scores)
    figures["r_hat"] = np.fmax(figures["r_hat_bulk"], _score_r_hat(folded))
    figures["ess_bulk"] = effective_size(scores)
    low, high = (halves <= quantile(ordered, tail)[:, None, None] for tail in (0.05, 0.95))
    figures["ess_tail"] = np.minimum(effective_size(low), effective_size(high))


def _split(series: Floats) -> Floats:
    """Each chain as two, without the middle draw of an odd number."""
    count, chains, draws = series.shape
    if draws % 2:
        series = np.delete(series, draws // 2, axis=2)
    return series.reshape(count, 2 * chains, draws // 2)


def _score_r_hat(scores: Floats) -> Floats:
    # Scores are of order 1, so their variance may be taken in one pass.
    length = scores.shape[2]
    means = scores.mean(axis=2)
    variances = (np.vecdot(scores, scores) - length * means**2) / (length - 1)
    within = variances.mean(axis=1)
    return _r_hat(means.var(axis=1, ddof=1), np.where(within > 1e-13, within, 0), length)


def _r_hat(between: Floats, within: Floats, length: float | Floats) -> Floats:
    """R-hat from the variance of the chains' means and the mean of their variances."""
    return np.sqrt((length - 1) / length + between / within)


def effective_size(halves: NDArray[np.float64 | np.bool_]) -> Floats:
    """The effective size of (element, half chain, draw), from only as many lags as each needs."""
    count, chains, length = halves.shape
    centred = halves.astype(np.float64)
    means = centred.mean(axis=2)
    centred -= means[:, :, None]
    between = means.var(axis=1, ddof=1)
    most_lags = max(2, (length - 1) // 2 * 2)

    sizes, pending = np.empty(count), np.arange(count)
    for lags in *(lags for lags in _DIRECT_LAGS if lags < most_lags), most_lags:
        covariance = autocovariance(centred, lags)
        total = covariance[:, :1] + between[pending, None]
        correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / total
        correlation[:, 0] = 1
        time, ended = _autocorrelation_time(correlation)
        size = chains * length / np.maximum(time, 1 / np.log10(chains * length))
        sizes[pending] = np.where(total[:, 0] == 0, chains * length, size)
        if ended.all():
            break
        pending, centred = pending[~ended], centred[~ended]
    return sizes


def autocovariance(centred: Floats, lags: int) -> Floats:
    """The first `lags` autocovariances of (element, chain, draw), averaged over the chains."""
    _, chains, length = centred.shape
    if lags <= _DIRECT_LAGS[-1]:
        products = [
            np.vecdot(centred[..., lag:], centred[..., : length - lag]) for lag in range(lags)
        ]
        sums = np.sum(products, axis=2).T
    else:
        padded = 1 << (length + lags - 2).bit_length()
        spectrum = np.fft.rfft(centred, padded)
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        sums = np.fft.irfft(power, padded)[:, :lags]
    return sums / (chains * length)


def _autocorrelation_time(correlation: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Geyer's (1992) initial monotone sequence estimate, and whether it ended within these lags."""
    pairs = correlation[:, 0::2] + correlation[:, 1::2]
    positive = pairs > 0
    ended = np.asarray(~positive.all(axis=1))
    last = np.where(ended, positive.argmin(axis=1), pairs.shape[1] - 1)
    before_last = np.arange(pairs.shape[1]) < last[:, None]
    total = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=before_last)
    # The even lag of the last pair is added once, which steadies antithetic chains.
    rows = np.arange(len(pairs))
    even = correlation[rows, 2 * last]
    return 2 * total - 1 + np.where(pairs[rows, last] >= 0, even, np.maximum(even, 0)), ended


@np.errstate(all="ignore")
def _diagnose_moments(quantity: Quantity) -> Figures:
    """The mean, sd and classical split R-hat, which are all that running moments give."""
    assert quantity.moments is not None
    elements = quantity.elements
    figures = _blank(len(elements))
    moments = quantity.moments.reshape(*quantity.moments.shape[:3], quantity.free.size)
    step = 1 + _CHUNK_VALUES // max(1, moments.shape[0] * moments.shape[1])
    for start in range(0, len(elements), step):
        batches = moments[..., elements[start : start + step]]
        _fill_from_batches(figures[start : start + step], batches)
    return figures


def _fill_from_batches(figures: Figures, batches: Floats) -> None:
    batches = batches[:, batches[0, :, 0, 0] > 0]
    if batches.shape[1] == 0:
        return
    filled = batches[0, :, 0, 0].cumsum()
    middle = 1 + int(np.abs(filled - filled[-1] / 2).argmin())
    halves = np.concatenate(
        [pool(part) for part in np.split(batches, [middle], axis=1) if part.size]
    )
    count, figures["mean"], squares = pool(halves[None])[0]
    figures["sd"] = np.sqrt(squares / (count - 1))
    figures["variety"] = squares != 0
    if len(halves) > 1:
        counts, means, squares = halves.transpose(1, 0, 2)
        between = (means - means[0]).var(axis=0, ddof=1)
        within = (squares / (counts - 1)).mean(axis=0)
        figures["r_hat"] = figures["r_hat_bulk"] = _r_hat(between, within, counts.mean(axis=0))


def pool(batches: Floats) -> Floats:
    """Merge each chain's batches into one (Chan, Golub and LeVeque 1983). Constants stay exact."""
    counts, means, squares = batches.transpose(2, 1, 0, 3)
    count, offsets = counts.sum(axis=0), means - means[0]
    shift = (counts * offsets).sum(axis=0) / count
    spread = (squares + counts * (offsets - shift) ** 2).sum(axis=0)
    return np.stack([count, means[0] + shift, spread], axis=1)
