"""Integrates layers out of the reference's joint by brute force."""

import itertools
import math

import numpy as np
from scipy import special
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_MOST_STATES = 4000
_STEP = 0.12
_GRID = np.sinh(np.arange(-35, 36) * _STEP)
_GRID_WEIGHTS = np.log(np.sqrt(1 + _GRID**2) * _STEP)


def log_marginal(rig, row, layers):
    """The log density of the active nodes without these layers, or None if that is too dear.

    Groups of cells that share no term are integrated one at a time, the rest staying as in `row`.
    """
    level = rig.log_density(row[None], active=True)[0]
    total, grids = level, []
    for layer in layers:
        if layer.family == "MvNormal":
            total += _gaussian(rig, row, layer.cells) - level
            continue
        for cells in _groups(rig.graph, layer.cells):
            axes = [_axis(rig.graph, row, cell) for cell in cells]
            if math.prod(len(values) for values, _ in axes) > _MOST_STATES:
                return None
            values, weights = (
                np.array(list(itertools.product(*each))) for each in zip(*axes, strict=True)
            )
            grids.append((np.tile(row, (len(values), 1)), weights.sum(axis=1)))
            grids[-1][0][:, cells] = values
    if grids:
        levels = rig.log_density(np.concatenate([rows for rows, _ in grids]), active=True)
        parts = np.split(levels, np.cumsum([len(rows) for rows, _ in grids])[:-1])
        for part, (_, weights) in zip(parts, grids, strict=True):
            total += special.logsumexp(part + weights, b=np.isfinite(part)) - level
    return total


def _groups(graph, cells):
    """The connected parts of the cells, where those that one node's terms read are joined."""
    mask, pairs = graph.mask(cells), []
    for factor in graph.active_factors:
        for link in factor.links:
            read = link.addresses[link.group]
            owners = np.broadcast_to(factor.owners[link.rows, None], read.shape)
            pairs.append([owners[mask[read]], read[mask[read]]])
    ends = np.concatenate(pairs, axis=1)
    joined = coo_array((np.ones(ends.shape[1]), tuple(ends)), (graph.size, graph.size))
    labels = connected_components(joined, directed=False)[1][cells]
    return [cells[labels == label] for label in np.unique(labels)]


def _axis(graph, row, cell):
    """A cell's values, and the log weights that sum or integrate over them."""
    low, high, x = graph.ranges.low[cell], graph.ranges.high[cell], row[cell]
    if graph.ranges.whole[cell]:
        return np.arange(low, high + 1), np.zeros(int(high - low) + 1)
    if np.isfinite(high):
        shares = special.expit(special.logit((x - low) / (high - low)) + _GRID)
        with np.errstate(divide="ignore"):
            widths = np.log((high - low) * shares * (1 - shares))
        return low + (high - low) * shares, widths + _GRID_WEIGHTS
    return low + (x - low) * np.exp(_GRID), np.log(x - low) + _GRID + _GRID_WEIGHTS


def _gaussian(rig, row, cells):
    """Differences give a quadratic's slope and curvature exactly."""
    size = len(cells)
    first, second = np.triu_indices(size)
    unit = np.eye(size)
    rows = np.tile(row, (1 + size + len(first), 1))
    rows[1:, cells] += np.concatenate([unit, unit[first] + unit[second]])
    level, singles, doubles = np.split(rig.log_density(rows, active=True), [1, 1 + size])
    precision = np.zeros((size, size))
    precision[first, second] = singles[first] + singles[second] - doubles - level
    precision[second, first] = precision[first, second]
    slope = singles - level + np.diag(precision) / 2
    gain = slope @ np.linalg.solve(precision, slope) - np.linalg.slogdet(precision)[1]
    return level[0] + gain / 2
