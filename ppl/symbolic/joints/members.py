"""Who is in which cycle, what each reads, and the words that refusals name them in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from ppl.errors import ModelError, Span
from ppl.graph import Column, Factor, Graph, Read, ScalarDraw, cells_read, selected
from ppl.graph.build import factor_of
from ppl.graph.limits import require_room
from ppl.graph.rows import Array

_MOST_NAMED = 4


def owned_by(factors: Iterable[Factor], nodes: Array) -> list[Factor]:
    """The rows whose owners are in a mask."""
    masks = ((factor, nodes[factor.owners]) for factor in factors)
    return [factor.where(mask) for factor, mask in masks if mask.any()]


class Cycles:
    """`members` marks the cells of the nodes in cycles, and `number` counts cycles from 0.

    Numbers rise from parents to children, and are -1 outside the members.
    """

    def __init__(self, graph: Graph):
        self.graph = graph
        self.members = graph.cyclic[graph.lead] & graph.drawn
        ranks, numbers = np.unique(graph.rank[graph.lead[self.members]], return_inverse=True)
        self.count, self.number = len(ranks), np.full(graph.size, -1)
        self.number[self.members] = numbers
        self.draws = selected(graph.draws, self.members)

    def having(self, cells: Array) -> Array:
        """A mask of all members of the cycles that have any of these cells."""
        chosen = np.zeros(self.count + 1, bool)
        chosen[self.number[cells]] = True
        return chosen[self.number] & self.members

    @cached_property
    def conditionals(self) -> list[Factor]:
        """The members' factors, in a form that holds whatever values the observed ones take."""
        graph = self.graph
        if not (self.members & graph.known).any():
            return owned_by(graph.factors, self.members)
        scalars = [draw for draw in self.draws if isinstance(draw, ScalarDraw)]
        arrays = self.members.copy()
        for draw in scalars:
            arrays[draw.outputs] = False
        return [*(factor_of(_unobserved(d)) for d in scalars), *owned_by(graph.factors, arrays)]

    @cached_property
    def needed(self) -> Array:
        """The computed cells that the members read."""
        graph = self.graph
        links = [link for factor in self.conditionals for link in factor.links]
        links += [link for d in self.draws if not isinstance(d, ScalarDraw) for link in d.links()]
        read = graph.mask(cells_read(links)) & ~graph.drawn & ~graph.known
        return graph.needed_for(np.flatnonzero(read)) if read.any() else read

    @cached_property
    def sources(self) -> csr_array:
        """The drawn cells behind each vertex of `graph.parents` that is needed or drawn."""
        arrows = self.graph.parents.matrix
        extra = (0, arrows.shape[0] - self.graph.size)
        drawn = np.pad(self.graph.drawn, extra)
        passed = np.pad(self.needed, extra, constant_values=True)
        reach = diags_array(passed, dtype=bool) @ arrows + diags_array(drawn, dtype=bool)
        reach = csr_array(reach)
        while not drawn[reach.indices].all():
            steps = np.diff(reach.indptr)[reach.indices].sum()
            require_room(steps, "the sums in this cycle", self.draws[0].span)
            reach = reach @ reach
        return reach

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Pairs of a member node and a drawn cell that its parameters depend on."""
        nodes = np.concatenate([draw.outputs[:, 0] for draw in self.draws])
        pairs = (self.graph.parents.matrix[nodes] @ self.sources).tocoo()
        return nodes[pairs.row], pairs.col

    @cached_property
    def outward(self) -> tuple[Array, Array]:
        """The edges that leave their cycle."""
        node, cell = self.edges
        leaving = self.number[node] != self.number[cell]
        return node[leaving], cell[leaving]

    @cached_property
    def unknown_parents(self) -> tuple[Array, Array]:
        node, cell = self.outward
        return node[self.graph.unknown[cell]], cell[self.graph.unknown[cell]]

    def neighbours(self, of: int) -> Array:
        """The nodes of its cycle that a node reads, or is read by."""
        node, cell = self.edges
        other = self.graph.lead[cell]
        found = np.union1d(other[node == of], node[other == of])
        return found[self.number[found] == self.number[of]]

    def refuse_self_reference(self) -> None:
        node, cell = self.edges
        for edge in np.flatnonzero(node == self.graph.lead[cell])[:1]:
            raise ModelError(
                f"the distribution of {self.graph.node_name(node[edge])} depends on"
                f" {self.graph.cell_name(cell[edge])} itself",
                self.span(node[edge]),
                "a full conditional reads the other elements only: leave this one out of the sum,"
                " or give it a weight of 0 in the data",
            )

    def refuse_unknown_parents(self, members: Array) -> None:
        node, cell = self.unknown_parents
        for edge in np.flatnonzero(members[node])[:1]:
            parent = self.graph.cell_name(cell[edge])
            raise self.refusal(
                node[edge],
                f"depends on the unknown {parent}, but its normalising constant is known only if"
                " it is Gaussian (normal nodes, with means linear in each other)",
                f"give {parent} a fixed value, or write the joint without a cycle",
            )

    def span(self, cell: int) -> Span:
        """The statement that draws a cell."""
        variable = self.graph.variable_at(int(cell))
        assert variable is not None
        return variable.sites[variable.site[cell - variable.start]].statement.span

    def cite(self, cell: int) -> str:
        return f"{self.graph.node_name(self.graph.lead[cell])} (line {self.span(cell).line})"

    def refusal(self, cell: int, complaint: str, fix: str) -> ModelError:
        """An error about the whole cycle that a cell is in."""
        cells = np.flatnonzero(self.number == self.number[cell])
        nodes = np.unique(self.graph.lead[cells])
        named = sorted(nodes[:_MOST_NAMED], key=lambda node: self.span(node).start)
        names = [self.graph.node_name(node) for node in named]
        names += [f"{len(nodes) - _MOST_NAMED:,} more"] * (len(nodes) > _MOST_NAMED)
        lines = sorted({draw.span.line for draw in selected(self.draws, self.graph.mask(cells))})
        where = f"line{'s' * (len(lines) > 1)} {_listed([str(line) for line in lines])}"
        cause = f"the cycle of {_listed(names)} ({where}) {complaint}"
        return ModelError(cause, self.span(cell), fix)

    def incompatible(self, first: int, second: int, reason: str, fix: str) -> ModelError:
        return ModelError(
            f"the conditionals of {self.cite(first)} and {self.cite(second)} belong to no joint"
            f" distribution: {reason}",
            self.span(first),
            f"statements in a cycle are full conditionals, so {fix}",
        )


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _unobserved(draw: ScalarDraw) -> ScalarDraw:
    if not isinstance(draw.x, Column):
        return draw
    table = draw.table.take(slice(None), *draw.arguments)
    return replace(draw, table=table, x=table.add(Read, draw.x.label, draw.outputs[:, 0]))
