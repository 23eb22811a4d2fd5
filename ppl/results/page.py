"""A run as one HTML page that needs no other file and no script."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.results import panels
from ppl.results.diagnostics import COLUMNS, FEWEST_DRAWS
from ppl.results.layout import NODE_HEIGHT, lay_out
from ppl.results.plots import label, new_figure, render
from ppl.results.record import Floats, Integers, Quantity, Record
from ppl.results.summary import Summary
from ppl.results.table import abridged, table
from ppl.results.text import counted, listed
from ppl.results.verdict import judged_figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Graph = tuple[Sequence[tuple[str, str]], Sequence[tuple[str, str]]]
"""Nodes as (name, "unknown" or "observed" or "derived"), and edges as (parent, child)."""
Predictive = Mapping[str, tuple[Floats, Floats]]
"""For each observed variable, its values and (replicate, value) draws from the fitted model."""

# What the page shows of a large model. It says wherever it leaves something out.
_MOST_TRACES, _MOST_FAILING_TRACES, _MOST_PAIRED = 10, 4, 5
_MOST_FORESTS, _MOST_FOREST_LINES = 8, 40
_MOST_CHECKS, _MOST_CURVES = 6, 40
_MOST_TABLE_ROWS, _MOST_NODES = 10_000, 150
_WIDTH = 10  # inches


@dataclass(frozen=True)
class Picture:
    title: str
    remark: str
    address: str


def report(
    record: Record,
    *,
    steps: Sequence[Mapping[str, Any]] = (),
    graph: Graph = ((), ()),
    predictive: Predictive | None = None,
) -> str:
    """The page's text. `steps` are as `ppl explain --json` gives them."""
    import jinja2

    summary = Summary(record)
    shown = _featured(summary) if record.draw_count >= FEWEST_DRAWS else []
    short_table, shortened = abridged(summary.elements, record.quantities)
    listed_rows = np.arange(min(len(summary), _MOST_TABLE_ROWS))
    arrays = [block for block in summary.elements.blocks() if len(block[1]) > 1]
    checks = [(name, *pair) for name, pair in (predictive or {}).items() if np.size(pair[1])]
    nodes, edges = graph

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template, {"counted": counted, "listed": listed}).render(
        record=record,
        summary=summary,
        failures=set(summary.verdict.failures),
        columns=COLUMNS,
        table=short_table,
        whole_table=table(summary.elements, listed_rows) if shortened else [],
        colours=[panels.colour(chain) for chain in range(record.chain_count)],
        traces=[_chains(summary, row) for row in shown],
        pairs=_pairs(record, summary, shown),
        forests=[_forest(summary, *block) for block in arrays[:_MOST_FORESTS]],
        other_arrays=[quantity.name for quantity, _ in arrays[_MOST_FORESTS:]],
        checks=[_check(*check) for check in checks[:_MOST_CHECKS]],
        other_checks=[name for name, *_ in checks[_MOST_CHECKS:]],
        node_count=len(nodes),
        node_height=NODE_HEIGHT,
        drawing=lay_out(nodes, edges) if 0 < len(nodes) <= _MOST_NODES else None,
        steps=steps,
    )


def _featured(summary: Summary) -> list[int]:
    """The rows to show chain by chain: the worst failures, scalars, and each array's slowest."""
    elements, (_, ess) = summary.elements, judged_figures(summary.elements)
    stored = [
        (quantity, rows[np.argsort(ess[rows], kind="stable")])
        for quantity, rows in elements.blocks()
        if quantity.draws is not None
    ]
    turns = sorted(
        (turn, bool(quantity.shape), quantity.derived, row)
        for quantity, rows in stored
        for turn, row in enumerate(rows[:_MOST_TRACES].tolist())
    )
    failing = summary.verdict.failing_rows
    worst = failing[np.isfinite(ess[failing])][:_MOST_FAILING_TRACES].tolist()
    return list(dict.fromkeys([*worst, *(row for *_, row in turns)]))[:_MOST_TRACES]


def _picture(title: str, remark: str, figure: Figure) -> Picture:
    image = base64.b64encode(render(figure, "svg")).decode("ascii")
    return Picture(title, remark, f"data:image/svg+xml;base64,{image}")


def _figure(
    height: float, rows: int, columns: int, left: float = 0.7, bottom: float = 0.45, **options: Any
) -> tuple[Figure, Any]:
    """A figure as wide as the page. Margins are in inches: fitting them would double the time."""
    margins = {"left": left / _WIDTH, "bottom": bottom / height, "top": 1 - 0.22 / height}
    return new_figure((_WIDTH, height), rows, columns, right=0.98, **margins, **options)


def _chains(summary: Summary, row: int) -> Picture:
    figure, grid = _figure(1.6, 1, 4, bottom=0.38, width_ratios=(2.2, 1.2, 1, 1), wspace=0.22)
    draw = panels.trace, panels.density, panels.ranks, panels.autocorrelation
    for panel, axes in zip(draw, grid[0], strict=True):
        panel(axes, summary.elements.series(row))
    ((name, *_, bulk, tail, r_hat),) = table(summary.elements, np.array([row]))
    return _picture(name, f"R-hat {r_hat}, bulk ESS {bulk}, tail ESS {tail}", figure)


def _pairs(record: Record, summary: Summary, shown: list[int]) -> Picture | None:
    elements = summary.elements
    # One element of each quantity comes before a second of any.
    owners = [elements.owner(row).name for row in shown]
    turns = sorted(range(len(shown)), key=lambda at: owners[:at].count(owners[at]))
    rows = [shown[at] for at in turns if not elements.owner(shown[at]).discrete][:_MOST_PAIRED]
    side = len(rows) - 1
    if side < 1:
        return None
    names, series = elements.names(np.array(rows)), [elements.series(row) for row in rows]
    figure, grid = _figure(
        2 + 1.4 * side, side, side, left=0.9, bottom=0.6, wspace=0.08, hspace=0.1
    )
    for (down, across), axes in np.ndenumerate(grid):
        if across > down:
            axes.remove()
            continue
        panels.pair(axes, series[across], series[down + 1], record.divergences > 0)
        axes.set_xlabel(label(names[across]), fontsize=9, **panels.AS_TEXT)
        axes.set_ylabel(label(names[down + 1]), fontsize=9, **panels.AS_TEXT)
        axes.label_outer()
    return _picture("", "", figure)


def _forest(summary: Summary, quantity: Quantity, rows: Integers) -> Picture:
    figures = summary.elements.figures[rows]
    if quantity.draws is None:
        remark = "mean ± 2 sd"
        intervals = panels.drawable(figures["mean"]) + np.outer([-2, 0, 2], figures["sd"])
    else:
        remark = "median and 95% interval"
        intervals = np.stack([figures["q2.5"], figures["q50"], figures["q97.5"]])
    if len(rows) <= _MOST_FOREST_LINES:
        names = [label(name) for name in summary.elements.names(rows)]
        left = max(0.7, 0.3 + 0.085 * max(map(len, names)))
        figure, grid = _figure(0.7 + 0.2 * len(rows), 1, 1, left=left)
        panels.forest(grid[0, 0], names, intervals)
    else:
        figure, grid = _figure(2.6, 1, 1)
        panels.caterpillar(grid[0, 0], intervals)
        remark += f" of {len(rows):,} elements, from lowest to highest"
    return _picture(quantity.name, remark, figure)


def _check(name: str, observed: Floats, replicated: Floats) -> Picture:
    figure, grid = _figure(2.6, 1, 2, left=0.3, wspace=0.18)
    curves = replicated[:: 1 + (len(replicated) - 1) // _MOST_CURVES]
    panels.predictive_check(grid[0, 0], observed, curves)
    low, high = np.quantile(replicated, [0.025, 0.975], axis=0, method="nearest")
    middle = panels.drawable(replicated).mean(axis=0)
    panels.caterpillar(grid[0, 1], np.stack([low, middle, high]), observed)
    grid[0, 0].set_xlabel(label(name), fontsize=9, **panels.AS_TEXT)
    grid[0, 1].set_ylabel(label(name), fontsize=9, **panels.AS_TEXT)
    grid[0, 1].set_xlabel("observations, in order of predicted mean", fontsize=9)
    inside = np.count_nonzero((low <= observed) & (observed <= high))
    remark = f"{inside:,} of {len(observed):,} within their 95% predictive intervals"
    return _picture(name, remark, figure)
