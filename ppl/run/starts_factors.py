"""Starts a factor model, whose observations lie about `nu[j] + loading[j] * trait[i]`.

A marker is an observation whose loading is given, which fixes the sign of its latent value. From a
blind guess the other loadings can turn the latent values against their markers, into a mode of no
mass. Where there are no markers the guess stands, and the chains show that the sign is free.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sympy import Add, Expr, Mul

from ppl.graph import Graph, Read, ScalarDraw
from ppl.graph.rows import Array, full, group_means
from ppl.run.starts_state import State
from ppl.symbolic.locations import LOCATIONS

_SHARED_BY = 5  # latent values for each loading, at least
_SHRINKAGE = 0.02  # of the guess at a loading


@dataclass(frozen=True)
class _Indicators:
    """The observed rows of a statement, and the terms of their location."""

    draw: ScalarDraw
    terms: tuple[Expr, ...]

    def cells(self, leaf: Read) -> Array:
        return full(self.draw.table.columns[leaf], len(self.draw))


def follow_markers(state: State, values: Array) -> None:
    """Put intercepts at their data's means, latent values at their markers, and loadings near 0."""
    statements = list(_indicators(state.graph))
    loadings, latents = _roles(state, statements)
    if not latents.any():
        return
    placed = np.full(len(values), np.nan)
    for each in statements:
        _place(state.graph, each, latents, placed)
    if np.isfinite(placed[latents]).any():
        placed[loadings] = values[loadings] * _SHRINKAGE
        cells = np.flatnonzero(state.free & np.isfinite(placed))
        cells = cells[state.inside(cells, placed[cells]) & ~state.graph.ranges.whole[cells]]
        values[cells] = placed[cells]


def _indicators(graph: Graph) -> Iterator[_Indicators]:
    for draw in graph.draws:
        if isinstance(draw, ScalarDraw) and not draw.form.name.startswith("Log"):
            for name, argument in zip(draw.form.parameters, draw.arguments, strict=True):
                if name in LOCATIONS and graph.known[draw.outputs].any():
                    yield _Indicators(draw, Add.make_args(argument))


def _read_in(term: Expr) -> list[Read]:
    return [factor for factor in Mul.make_args(term) if isinstance(factor, Read)]


def _roles(state: State, statements: list[_Indicators]) -> tuple[Array, Array]:
    """Masks of the loadings, and of the latent values of either sign that they multiply."""
    graph = state.graph
    loadings, latents = np.zeros((2, graph.size), bool)
    signed = state.free & (state.box.low < 0) & (state.box.high > 0)
    for each in statements:
        for pair in (pair for pair in map(_read_in, each.terms) if len(pair) == 2):
            masks = (graph.mask(each.cells(leaf)) & signed for leaf in pair)
            few, many = sorted(masks, key=np.count_nonzero)
            if 0 < _SHARED_BY * few.sum() <= many.sum():
                loadings, latents = loadings | few, latents | many
    return loadings, latents


def _place(graph: Graph, each: _Indicators, latents: Array, placed: Array) -> None:
    """Write into `placed` the intercepts of some indicators, and the values that they mark."""
    bare = (each.cells(term) for term in each.terms if isinstance(term, Read))
    intercepts = [cells for cells in bare if not latents[cells].any()]
    if len(intercepts) != 1:
        return
    given, outputs = np.where(graph.known, graph.values, np.nan), each.draw.outputs[:, 0]
    seen = graph.known[outputs]
    cells, means = group_means(intercepts[0][seen], given[outputs][seen])
    placed[cells] = means
    deviations = given[outputs] - placed[intercepts[0]]
    for term in each.terms:
        for leaf in _read_in(term):
            marked = deviations / each.draw.table.evaluate(term / leaf, given)
            rows = latents[each.cells(leaf)] & np.isfinite(marked)
            placed[each.cells(leaf)[rows]] = marked[rows]
