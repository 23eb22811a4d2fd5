"""Single plots, each drawn on the axes it is given. `series` is always (chain, draw)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.results.diagnostics import autocovariance
from ppl.results.ranks import normal_scores, sort_rows
from ppl.results.record import Flags, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999", "#000000")
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The properties under which matplotlib draws a user's text as it stands."""

_BLUE, _GREY, _RED = COLOURS[0], COLOURS[6], "#e00000"
_LARGEST = 1e150  # matplotlib's own arithmetic overflows on values much beyond this
_MOST_POINTS = 2000
_MOST_BARS = 60
_DENSITY_BINS, _RANK_BINS, _LAGS = 160, 20, 30


def colour(chain: int) -> str:
    return COLOURS[chain % len(COLOURS)]


def drawable(values: Floats) -> Floats:
    """The values, with NaN for those that no axis can show."""
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def trace(axes: Axes, series: Floats) -> None:
    step = 1 + series.shape[1] // (_MOST_POINTS + 1)
    numbers = np.arange(1, series.shape[1] + 1, step)
    for chain, values in enumerate(drawable(series[:, ::step])):
        axes.plot(numbers, values, color=colour(chain), linewidth=0.5, alpha=0.7, rasterized=True)
    axes.margins(x=0)


def density(axes: Axes, series: Floats) -> None:
    """Each chain's density, or its probabilities if the draws are a few whole numbers."""
    points, heights, whole = _distributions(series)
    for chain, values in enumerate(heights):
        axes.plot(points, values, color=colour(chain), linewidth=1, marker="." if whole else "")
    _finish_distribution(axes, whole)


def predictive_check(axes: Axes, observed: Floats, replicated: Floats) -> None:
    """The distribution of the observations, over those of some replicated data sets."""
    points, heights, whole = _distributions(np.vstack([observed, replicated]))
    axes.plot(points, heights[1:].T, color=_BLUE, linewidth=0.7, alpha=0.25, rasterized=True)
    axes.plot(points, heights[0], color="black", linewidth=1.8, marker="o" if whole else "")
    _finish_distribution(axes, whole)


def _finish_distribution(axes: Axes, whole: bool) -> None:
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5, integer=whole, min_n_ticks=1)


def _distributions(samples: Floats) -> tuple[Floats, Floats, bool]:
    """Shared points, each row's height at them, and whether those are probabilities of values."""
    samples = drawable(samples)
    values = samples[~np.isnan(samples)]
    if not len(values):
        return np.empty(0), np.empty((len(samples), 0)), False
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    whole = np.ptp(values) <= _MOST_BARS and np.array_equal(values, np.round(values))
    if whole or low == high:
        points = np.arange(values.min(), values.max() + 1) if whole else np.array([low])
        return points, np.array([(row == points[:, None]).mean(axis=1) for row in samples]), True
    standard = (samples - low) / (high - low)
    heights = np.array([_smooth(row[(row >= 0) & (row <= 1)]) for row in standard])
    return low + (high - low) * (np.arange(_DENSITY_BINS) + 0.5) / _DENSITY_BINS, heights, False


def _smooth(values: Floats) -> Floats:
    """A binned kernel density on [0, 1] by Silverman's rule, reflected to keep hard bounds."""
    if not len(values):
        return np.zeros(_DENSITY_BINS)
    counts, _ = np.histogram(values, _DENSITY_BINS, (0, 1))
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34)
    width = max(1, 0.9 * spread * len(values) ** -0.2 * _DENSITY_BINS)
    kernel = np.exp(-0.5 * (np.arange(-_DENSITY_BINS, _DENSITY_BINS + 1) / width) ** 2)
    smooth = np.convolve(np.pad(counts, _DENSITY_BINS, "symmetric"), kernel, "valid")
    return smooth / smooth.sum()


def ranks(axes: Axes, series: Floats) -> None:
    """Each chain's histogram of ranks among all draws, which is level if the chains agree."""
    # Ties are broken at random, so that a discrete quantity has level histograms too.
    lots = np.random.default_rng(0).random(series.size)
    order = np.lexsort((lots, series.ravel())).argsort().reshape(series.shape)
    counts = np.array([np.histogram(row, _RANK_BINS, (0, series.size))[0] for row in order])
    scale, edges = 0.9 / counts.max(), np.linspace(0, 1, _RANK_BINS + 1)
    for chain, heights in enumerate(counts):
        axes.stairs(heights * scale - chain, edges, baseline=-chain, fill=True, color=colour(chain))
    axes.hlines(counts.mean() * scale - np.arange(len(counts)), 0, 1, "black", ":", linewidth=0.6)
    axes.set(xticks=[0, 1], xticklabels=["low", "high"], yticks=[])
    axes.spines["left"].set_visible(False)


def autocorrelation(axes: Axes, series: Floats) -> None:
    """Each chain's autocorrelation, of the normal scores from which the bulk ESS is found."""
    scores = normal_scores(*sort_rows(series.reshape(1, -1))).reshape(series.shape)
    centred = (scores - scores.mean(axis=1, keepdims=True))[:, None, :]
    for chain, values in enumerate(autocovariance(centred, min(_LAGS + 1, series.shape[1]))):
        if values[0] > 1e-13:
            axes.plot(values / values[0], color=colour(chain), linewidth=1)
    axes.axhline(0, color=_GREY, linewidth=0.6)
    axes.set_ylim(min(-0.2, axes.get_ylim()[0]), 1.05)


def pair(axes: Axes, across: Floats, up: Floats, divergent: Flags) -> None:
    """One quantity against another, with the divergent draws in red."""
    x, y = drawable(across.ravel()), drawable(up.ravel())
    for chosen, shade, alpha in (~divergent, _BLUE, 0.25), (divergent, _RED, 0.9):
        at = np.flatnonzero(chosen)
        at = at[:: 1 + len(at) // (_MOST_POINTS + 1)]
        axes.plot(x[at], y[at], ".", color=shade, alpha=alpha, markersize=4, mew=0, rasterized=True)
    axes.locator_params(nbins=4)


def forest(axes: Axes, names: list[str], intervals: Floats) -> None:
    """A named line for each column of (low, middle, high)."""
    low, middle, high = drawable(intervals)
    rows = -np.arange(len(names))
    axes.hlines(rows, low, high, _BLUE, linewidth=1.4)
    axes.plot(middle, rows, "o", color=_BLUE, markersize=4)
    axes.set_yticks(rows, names, **AS_TEXT)
    axes.set_ylim(rows[-1] - 0.6, 0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=9)
    axes.grid(axis="x", linewidth=0.4, alpha=0.5)


def caterpillar(axes: Axes, intervals: Floats, marks: Floats | None = None) -> None:
    """Many columns of (low, middle, high) in order of their middles, each with a mark if given."""
    order = np.argsort(intervals[1])
    places = np.unique(np.linspace(0, len(order) - 1, _MOST_POINTS).round().astype(int))
    low, middle, high = drawable(intervals[:, order[places]])
    width = float(np.clip(150 / len(places), 0.3, 3))
    axes.vlines(places + 1, low, high, _BLUE, linewidth=width, alpha=0.35, rasterized=True)
    dots, shade = (middle, _BLUE) if marks is None else (drawable(marks[order[places]]), "black")
    axes.plot(places + 1, dots, ".", color=shade, markersize=2 + 2 * width, mew=0, rasterized=True)
    if marks is not None:
        outside = (dots < low) | (dots > high)
        axes.plot(places[outside] + 1, dots[outside], "o", color="firebrick", fillstyle="none")
    axes.locator_params(axis="x", nbins=5, integer=True, min_n_ticks=1)
