"""The stored cells that hold the sufficient statistics of whole nodes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppl.graph import Application, Formula, Graph, Read, leaves
from ppl.graph.rows import Array, full
from ppl.symbolic.conditionals import cell_reads, entries
from ppl.symbolic.statistics import Splitter


@dataclass(frozen=True)
class Images:
    """Row m of `matrices` holds c·x or c·inverse(x), as `powers[m]` is 1 or -1, for the node x
    numbered `nodes[m]`. The factor c is the ratio of the two cells `ratios[m]`, and free of x.

    Cell `determinants[d]` holds `signs[d]`·logdet(x) and something free of x, for the node
    `determined[d]`.
    """

    matrices: Array
    nodes: Array
    powers: Array
    ratios: Array
    determinants: Array
    determined: Array
    signs: Array

    @property
    def cells(self) -> Array:
        return np.concatenate([self.matrices.ravel(), self.determinants])

    def among(self, mask: Array) -> Images:
        """Without the matrices that have no cell in a mask."""
        kept = mask[self.matrices].any(axis=1)
        fields = ("matrices", "nodes", "powers", "ratios")
        return replace(self, **{name: getattr(self, name)[kept] for name in fields})


class _Image(NamedTuple):
    node: int
    power: int = 1
    ratio: tuple[int, int] = (0, 0)


_Found = dict[tuple[int, ...], _Image]  # by the matrix's cells


def own_images(nodes: Array) -> Images:
    """The nodes alone."""
    count, none = len(nodes), np.zeros(0, int)
    ones, unscaled = np.ones(count, int), np.zeros((count, 2), int)
    return Images(nodes, np.arange(count), ones, unscaled, none, none, none)


def matrix_images(graph: Graph, nodes: Array, side: int) -> Images:
    """The nodes, and the inverses, multiples and log determinants that follow from them."""
    moved = graph.moved_by(nodes.ravel())
    found = {tuple(cells): _Image(k) for k, cells in enumerate(nodes.tolist())}
    determinants: dict[int, _Image] = {}
    multiples = _Multiples(graph, moved)
    for name, inputs, outputs in _applications(graph, moved, side):
        image = found.get(inputs) or multiples.image(inputs, found)
        if image is None:
            continue
        found[inputs] = image
        if name == "inverse":
            found[outputs] = _Image(image.node, -image.power, (image.ratio[1], image.ratio[0]))
        else:
            determinants[outputs[0]] = image
    owners, powers, ratios = map(np.array, zip(*found.values(), strict=True))
    return Images(
        np.array(list(found)),
        owners,
        powers,
        ratios,
        np.array(list(determinants), int),
        np.array([image.node for image in determinants.values()], int),
        np.array([image.power for image in determinants.values()], int),
    )


def _applications(
    graph: Graph, moved: Array, side: int
) -> list[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """Each inverse and log determinant of a moved matrix, after those that it is made from."""
    units = [
        (each.name, tuple(inputs), tuple(outputs))
        for each in graph.computed
        if isinstance(each, Application) and each.name in ("inverse", "logdet")
        for inputs, outputs in zip(each.inputs.tolist(), each.outputs.tolist(), strict=True)
        if each.side == side and moved[outputs[0]]
    ]
    return sorted(units, key=lambda unit: graph.rank[unit[2][0]])


class _Multiples:
    """The moved cells that are another moved cell, their `source`, times a factor that stays.

    Cells that have the same number in `_factor` have the same factor.
    """

    def __init__(self, graph: Graph, moved: Array):
        self._source, self._factor = np.full((2, graph.size), -1)
        for formula in graph.computed:
            if isinstance(formula, Formula) and moved[formula.outputs].any():
                self._add(formula, moved)

    def _add(self, formula: Formula, moved: Array) -> None:
        table, cells = formula.table, formula.outputs[:, 0]
        changing = [read for read in cell_reads(formula.value) if moved[entries(table, read)].any()]
        if len(changing) != 1 or not isinstance(x := changing[0], Read):
            return
        terms = Splitter(x)(formula.value)
        if set(terms) == {x}:
            columns = [full(table.columns[leaf], len(cells)) for leaf in leaves(terms[x])]
            rows = np.column_stack([np.zeros(len(cells)), *columns])
            _, first, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
            self._source[cells], self._factor[cells] = table.columns[x], cells[first[same]]

    def image(self, cells: tuple[int, ...], found: _Found) -> _Image | None:
        """What a matrix is, if it is one multiple of a matrix that is not itself scaled."""
        sources = tuple(self._source[list(cells)].tolist())
        image = found.get(sources)
        if image is None or image.ratio != (0, 0) or np.ptp(self._factor[list(cells)]):
            return None
        return image._replace(ratio=(cells[0], sources[0]))
