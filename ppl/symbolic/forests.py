"""Finds finite unknowns whose factors join them at most in pairs, and without loops.

Mixture labels, hidden Markov chains and capture-recapture states are all of this kind.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from sympy import Expr

from ppl.graph import Factor, Graph, Pick, Read, leaves
from ppl.graph.rows import Array, classes, distinct, full, offsets_of
from ppl.symbolic.conditionals import by_membership, cell_reads, entries, substitute, touching
from ppl.symbolic.layers import layered

_MOST_STATES = 200  # unless the nodes are few and unconnected
_MOST_LONE_WEIGHTS = 5_000
_MOST_SEPARATED = 8  # reads in one factor, beyond which its rows are not examined one by one
_MOST_WEIGHTS = 40_000_000


@dataclass(frozen=True, eq=False)
class Potential:
    """Rows that add to the log weights of `targets`: nodes if `states` is one read, and kinds of
    edge if it is (the parent's read, the child's). State 0 of each read has the value in `lows`."""

    factor: Factor
    states: tuple[Expr, ...]
    lows: tuple[int, ...]
    targets: Array


@dataclass(frozen=True)
class Trees:
    """Nodes in order of depth, the deepest trees first. Depth d starts at `levels[d]`.

    In `paths`, the k-th node of each depth is the parent of the k-th node of the next.
    """

    cells: Array
    parent: Array
    levels: Array
    paths: bool


@dataclass(frozen=True)
class Forest:
    """Equal trees are worked out once: `members` are all the nodes, and each is like node `twin`
    of `distinct`, which stands for `copies` of them. Edges with equal potentials share a `kind`."""

    states: int
    members: Trees
    distinct: Trees
    twin: Array
    copies: Array
    kind: Array  # of the edge above each distinct node
    potentials: list[Potential]


def forests(graph: Graph, mask: Array) -> Iterator[Forest]:
    """Those among the unknowns of a mask, one for each number of states."""
    counts = graph.ranges.high - graph.ranges.low + 1
    mask = mask & graph.ranges.whole & (counts <= _MOST_LONE_WEIGHTS) & ~graph.cyclic
    if not mask.any():
        return
    cells, adjacency, tangled = _adjacency(graph, mask)
    trees, tree = connected_components(adjacency, directed=False)
    sizes, edges = np.bincount(tree), np.bincount(tree, np.diff(adjacency.indptr)) / 2
    sound = (edges == sizes - 1) & (np.bincount(tree, tangled) == 0)
    states = np.zeros(trees)
    np.maximum.at(states, tree, counts[cells])
    for count in np.unique(states[sound]).astype(int):
        chosen = (sound & (states == count))[tree]
        among = adjacency[chosen][:, chosen]
        weights = chosen.sum() * count ** (2 if among.nnz else 1)
        if weights <= (_MOST_WEIGHTS if count <= _MOST_STATES else _MOST_LONE_WEIGHTS):
            yield _forest(graph, cells[chosen], among, int(count))


def _adjacency(graph: Graph, mask: Array) -> tuple[Array, csr_array, Array]:
    """The cells, who shares a row with whom, and who is read in a way that cannot be summed."""
    cells, node = np.flatnonzero(mask), np.cumsum(mask) - 1
    tangled = mask & graph.formulas.upstream(np.flatnonzero(graph.live))
    tangled |= mask & (np.bincount(graph.lead)[graph.lead] > 1)
    pairs = [np.zeros((2, 0), int)]
    for whole in graph.factors_reading(mask):
        every = touching(whole, mask)
        crowded = len(every) > _MOST_SEPARATED
        for factor, found in [(whole, every)] if crowded else by_membership(whole, mask):
            if len(found) > 2 or any(isinstance(read, Pick) for read in found):
                for read in found:
                    tangled[entries(factor.table, read)] = True
            elif len(found) == 2:
                pairs.append(
                    node[np.stack([full(factor.table.columns[r], len(factor)) for r in found])]
                )
    first, second = np.concatenate(pairs, axis=1).astype(np.int32)
    adjacency = coo_array((np.ones(len(first)), (first, second)), (len(cells),) * 2)
    return cells, (adjacency + adjacency.T).tocsr(), tangled[cells]


def _rooted(adjacency: csr_array) -> tuple[Array, Array, Array]:
    """Each node's tree, parent (-1 for a root) and depth. A path is rooted at its first end."""
    _, tree = connected_components(adjacency, directed=False)
    by_preference = np.lexsort((np.diff(adjacency.indptr) > 1, tree))
    roots = by_preference[offsets_of(np.bincount(tree))[:-1]]
    depth, parent, _ = dijkstra(
        adjacency, indices=roots, return_predecessors=True, unweighted=True, min_only=True
    )
    return tree, np.maximum(parent, -1), depth.astype(int)


def _arranged(
    cells: Array, tree: Array, parent: Array, depth: Array, chosen: Array
) -> tuple[Trees, Array]:
    """Some whole trees, and the new number of each of their nodes."""
    height = np.zeros(tree.max() + 1, int)
    np.maximum.at(height, tree, depth)
    order = chosen[np.lexsort((tree[chosen], -height[tree[chosen]], depth[chosen]))]
    number = np.full(len(cells) + 1, -1)
    number[order] = np.arange(len(order))
    parents = number[parent[order]]
    paths = np.bincount(parents[parents >= 0]).max(initial=0) <= 1
    levels = offsets_of(np.bincount(depth[order]))
    return Trees(cells[order], parents, levels, bool(paths)), number[:-1]


def _scrambled(*keys: Array) -> Array:
    """A 64-bit hash of each row (the finaliser of SplitMix64)."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return state


def _folded(graph: Graph, factor: Factor) -> Factor:
    """With numbers for reads of known cells, so that equal rows look equal."""
    table = factor.table
    plain = [read for read in cell_reads(*factor.expressions) if isinstance(read, Read)]
    known = [read for read in plain if graph.known[table.columns[read]].all()]
    return substitute(
        factor, {r: table.known(r.label, graph.values[table.columns[r]]) for r in known}
    )


def _potentials(graph: Graph, cells: Array, parent: Array) -> Iterator[Potential]:
    """With the node, or the child of the edge, as the target."""
    mask = graph.mask(cells)
    node = np.cumsum(mask) - 1
    for whole in graph.factors_reading(mask):
        for factor, found in by_membership(whole, mask):
            at = [full(node[factor.table.columns[read]], len(factor)) for read in found]
            lows = [graph.ranges.low[cells[nodes]].astype(int) for nodes in at]
            upward = parent[at[0]] == at[-1]
            for rows in classes(distinct([upward, *lows], len(factor))[1]):
                turn = slice(None, None, -1 if upward[rows[0]] else 1)
                starts = tuple(int(low[rows[0]]) for low in lows)
                yield Potential(
                    _folded(graph, factor.take(rows)),
                    tuple(found[turn]),
                    starts[turn],
                    at[turn][-1][rows],
                )


def _forest(graph: Graph, cells: Array, adjacency: csr_array, states: int) -> Forest:
    tree, parent, depth = _rooted(adjacency)
    potentials = list(_potentials(graph, cells, parent))
    counts = graph.ranges.high[cells] - graph.ranges.low[cells]
    signatures = [_scrambled(counts), np.zeros(len(cells), np.uint64)]  # of each node, and its edge
    for serial, potential in enumerate(potentials):
        table = potential.factor.table
        others = frozenset().union(*map(leaves, potential.factor.expressions)) - {*potential.states}
        _, row = distinct((c for leaf, c in table.columns.items() if leaf in others), table.rows)
        np.add.at(
            signatures[len(potential.states) - 1],
            potential.targets,
            _scrambled(np.array(serial), row),
        )
    by_tree, starts = np.argsort(tree, kind="stable"), offsets_of(np.bincount(tree))
    place = np.empty(len(cells), int)
    place[by_tree] = np.arange(len(cells)) - starts[tree[by_tree]]
    hashes = _scrambled(*signatures, place, np.where(parent < 0, 0, place[parent] + 1))
    originals, like = distinct([np.add.reduceat(hashes[by_tree], starts[:-1])], len(starts) - 1)
    twin = by_tree[starts[originals[like[tree]]] + place]
    kept = twin == np.arange(len(cells))
    members, member = _arranged(cells, tree, parent, depth, np.arange(len(cells)))
    unique, number = _arranged(cells, tree, parent, depth, np.flatnonzero(kept))
    children = np.flatnonzero(kept & (parent >= 0))
    examples, kinds = distinct([signatures[1][children]], len(children))
    kind, example = np.zeros(len(cells), int), np.zeros(len(cells), bool)
    kind[children], example[children[examples]] = kinds, True
    needed = []
    for each in potentials:
        wanted, target = (kept, number) if len(each.states) == 1 else (example, kind)
        rows = np.flatnonzero(wanted[each.targets])
        rows = rows[np.argsort(target[each.targets[rows]], kind="stable")]
        if len(rows):
            factor, targets = layered(each.factor.take(rows), target[each.targets[rows]], slack=0.4)
            needed.append(Potential(factor, each.states, each.lows, targets))
    twins = number[twin][np.argsort(member)]
    by_number = np.flatnonzero(kept)[np.argsort(number[kept])]
    return Forest(
        states, members, unique, twins, np.bincount(twins).astype(float), kind[by_number], needed
    )
