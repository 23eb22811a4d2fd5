"""Censored values, which are known only to lie between bounds.

Where nothing else is observed downstream of one, its density is split in two: the mass between the
bounds, which is all that its parents see, and a truncated distribution to draw it from afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sympy import Expr

from ppl.algebra import Floor
from ppl.distributions import ScalarForm, constrained, truncated
from ppl.graph.definitions import Factor, ScalarDraw
from ppl.graph.draws import Nodes, has_tails, parameter_checks
from ppl.graph.ranges import Ranges
from ppl.graph.rows import Array, classes
from ppl.graph.table import Column, Read


@dataclass(frozen=True)
class Censoring:
    """For each cell: the observed node that bounds it, and the cells of the bounds, or else -1."""

    observer: Array
    lower: Array
    upper: Array
    candidates: Array  # a mask of the cells that can be split
    values: Array
    known: Array
    ranges: Ranges

    @classmethod
    def find(cls, nodes: Nodes, values: Array, known: Array, ranges: Ranges) -> Censoring:
        observer, lower, upper = np.full((3, len(known)), -1, np.int32)
        windows = np.zeros(len(known), np.int32)
        for window in nodes.windows:
            cells = window.cells
            observer[cells], lower[cells], upper[cells] = window.owners, window.lower, window.upper
            np.add.at(windows, cells, 1)
        candidates = np.zeros(len(known), bool)
        for draw in nodes.draws:
            if isinstance(draw, ScalarDraw) and draw.form in nodes.truncations:
                candidates[draw.outputs] = windows[draw.outputs] == 0
            elif isinstance(draw, ScalarDraw) and has_tails(draw.form):
                candidates[draw.outputs] = windows[draw.outputs] == 1
        return cls(observer, lower, upper, candidates & ~known, values, known, ranges)

    def split(self, nodes: Nodes, chosen: Array) -> Nodes:
        """The same model, with the densities of some candidates split."""
        replaced = np.zeros(len(chosen), bool)
        replaced[self.observer[chosen & (self.observer >= 0)]] = True
        masks = ((f, ~replaced[f.owners] | (f.density == 0)) for f in nodes.factors)
        factors = [factor.where(mask) for factor, mask in masks if mask.any()]
        result = replace(nodes, draws=[], factors=factors, undrawn=[*nodes.undrawn])
        result.undrawn.append(np.flatnonzero(replaced)[:, None])
        for draw in nodes.draws:
            cells = draw.outputs[:, 0]
            if (kept := ~chosen[cells] & ~replaced[cells]).any():
                result.draws.append(draw if kept.all() else draw.take(np.flatnonzero(kept)))
            if isinstance(draw, ScalarDraw) and chosen[cells].any():
                for cut, form in self._cut(nodes, draw.take(np.flatnonzero(chosen[cells]))):
                    result.draws.append(replace(cut, form=form))
                    result.factors.append(self._mass(cut, form))
        return result

    def _cut(self, nodes: Nodes, draw: ScalarDraw) -> Iterator[tuple[ScalarDraw, ScalarForm]]:
        """Parts of a draw with their bounds as constraints, and the truncated form of each."""
        if draw.form in nodes.truncations:
            yield draw, nodes.truncations[draw.form]
            return
        lower, upper = self.lower[draw.outputs[:, 0]], self.upper[draw.outputs[:, 0]]
        for units in classes(2 * (lower >= 0) + (upper >= 0)):
            part, sides = draw.take(units), (bool(lower[units[0]] >= 0), bool(upper[units[0]] >= 0))
            ends = {}
            if sides[0]:
                end = self._leaf(part, "lower", lower[units])
                ends["lower"] = Floor(end) + 1 if draw.form.discrete else end
            if sides[1]:
                ends["upper"] = self._leaf(part, "upper", upper[units])
            arguments, texts = (*part.arguments, *ends.values()), (*part.texts, *ends)
            form = constrained(draw.form, *sides)
            cut = replace(part, form=form, arguments=arguments, texts=texts)
            yield cut, truncated(draw.form, *sides)

    def _leaf(self, draw: ScalarDraw, label: str, cells: Array) -> Expr:
        kind, column = (Column, self.values[cells]) if self.known[cells].all() else (Read, cells)
        return self.ranges.sharpen(draw.table, draw.table.add(kind, label, column))

    def _mass(self, cut: ScalarDraw, form: ScalarForm) -> Factor:
        """The log mass between the bounds. It belongs to the observer, if there is one."""
        whole = replace(cut, form=form)
        mass = whole.bind(cut.form.log_density - form.log_density)
        cells = cut.outputs[:, 0]
        observed = self.observer[cells[0]] >= 0
        owners = self.observer[cells].astype(np.int64) if observed else cells
        return Factor(cut.table, mass, parameter_checks(whole), owners, cut.span, not observed)
