"""A model's graph laid out in layers, parents above children (Sugiyama, Tagawa and Toda 1981)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import fmean

from ppl.results.plots import label

NODE_HEIGHT = 32
_LAYER_HEIGHT, _GAP, _MARGIN, _LETTER_WIDTH = 84, 28, 34, 8.5
_SWEEPS = 4

Edge = tuple[str, str]
Route = list[Hashable]
"""An edge's ends, the upper first, with a waypoint between them for each layer that it crosses."""


@dataclass(frozen=True)
class Node:
    """A box, placed by its centre."""

    text: str
    kind: str
    x: float
    y: float
    width: float


@dataclass(frozen=True)
class Arrow:
    """An SVG path with a head at its end, at its start, or at both."""

    path: str
    forward: bool
    backward: bool


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    nodes: list[Node]
    arrows: list[Arrow]


def lay_out(nodes: Iterable[tuple[str, str]], edges: Iterable[Edge]) -> Drawing:
    """Place (name, kind) nodes and (parent, child) edges, which may form cycles and loops."""
    kinds = dict(nodes)
    links = dict.fromkeys((a, b) for a, b in edges if a in kinds and b in kinds)
    depths, downward = _layer(list(kinds), list(links))
    routes: list[Route] = [
        [a, *((a, b, depth) for depth in range(depths[a] + 1, depths[b])), b] for a, b in downward
    ]
    levels: dict[Hashable, int] = {name: depths[name] for name in kinds}
    for (a, _), route in zip(downward, routes, strict=True):
        levels |= {point: depths[a] + at for at, point in enumerate(route)}
    widths: dict[Hashable, float] = {name: 28 + _LETTER_WIDTH * len(label(name)) for name in kinds}
    x = _spread(levels, routes, widths)
    y = {point: NODE_HEIGHT + level * _LAYER_HEIGHT for point, level in levels.items()}

    boxes = {name: Node(label(name), kinds[name], x[name], y[name], widths[name]) for name in kinds}
    arrows = [
        Arrow(_path([(x[point], y[point]) for point in route]), (a, b) in links, (b, a) in links)
        for (a, b), route in zip(downward, routes, strict=True)
    ]
    arrows += [Arrow(_loop(boxes[a]), True, False) for a, b in links if a == b]
    width = max((x[point] + widths.get(point, 0) / 2 for point in x), default=0) + _MARGIN
    return Drawing(width, max(y.values(), default=0) + NODE_HEIGHT, list(boxes.values()), arrows)


def _layer(names: list[str], edges: list[Edge]) -> tuple[dict[str, int], list[Edge]]:
    """Each node's depth, and the edges turned to point downwards, which breaks the cycles."""
    # Outside a cycle, a child has more ancestors than its parent.
    ancestors = {name: {name} | {a for a, b in edges if b == name} for name in names}
    for middle, name in product(names, names):
        if middle in ancestors[name]:
            ancestors[name] |= ancestors[middle]
    order = {name: at for at, name in enumerate(sorted(names, key=lambda n: len(ancestors[n])))}
    turned = ((a, b) if order[a] < order[b] else (b, a) for a, b in edges if a != b)
    downward = list(dict.fromkeys(turned))

    depths: dict[str, int] = {}
    for name in order:
        depths[name] = max((depths[a] + 1 for a, b in downward if b == name), default=0)
    # Each node then sinks to just above its highest child, which keeps edges short.
    for name in reversed(order):
        depths[name] = min((depths[b] - 1 for a, b in downward if a == name), default=depths[name])
    return depths, downward


def _spread(
    levels: dict[Hashable, int], routes: list[Route], widths: dict[Hashable, float]
) -> dict[Hashable, float]:
    """Each point's place across the page: near the mean of its neighbours', and clear of others."""
    above, below = defaultdict(list), defaultdict(list)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        below[upper].append(lower)
        above[lower].append(upper)
    layers = [[at for at in levels if levels[at] == level] for level in sorted({*levels.values()})]
    x = dict.fromkeys(levels, 0.0)
    for sweep, neighbours in [(layers, above), (layers[::-1], below)] * _SWEEPS:
        for layer in sweep:
            wanted = {at: fmean(x[other] for other in neighbours[at] or [at]) for at in layer}
            x |= _pack(wanted, widths)
    left = min((x[point] - widths.get(point, 0) / 2 for point in x), default=0)
    return {point: round(place - left + _MARGIN, 1) for point, place in x.items()}


def _pack(wanted: dict[Hashable, float], widths: dict[Hashable, float]) -> dict[Hashable, float]:
    """Push overlapping points apart, keeping their order and their mean."""
    places, edge = {}, -float("inf")
    for point in sorted(wanted, key=wanted.__getitem__):
        half = (widths.get(point, 0) + _GAP) / 2
        places[point] = max(wanted[point], edge + half)
        edge = places[point] + half
    shift = fmean(places.values()) - fmean(wanted.values())
    return {point: place - shift for point, place in places.items()}


def _path(points: Sequence[tuple[float, float]]) -> str:
    """From the bottom of the first box to the top of the last, straight through other layers."""
    half = NODE_HEIGHT / 2
    parts: list[str] = []
    for (x0, y0), (x1, y1) in pairwise(points):
        # Ends lean towards each other, so that the arrows at a box do not all meet in one point.
        lean = max(-12, min(12, (x1 - x0) / 8))
        start, end = x0 + lean * (not parts), x1 - lean * ((x1, y1) == points[-1])
        parts.append(f"{start:.1f},{y0 + half} {end:.1f},{y1 - half}")
    return "M" + " ".join(parts)


def _loop(node: Node) -> str:
    return f"M{node.x + node.width / 2 - 2:.1f},{node.y - 7} c24,-16 24,30 0,14"
