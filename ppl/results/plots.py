"""Traces and densities as a matplotlib figure, made without pyplot."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl.errors import UsageError, suggest
from ppl.results import panels
from ppl.results.files import PathLike, atomic, check_writable
from ppl.results.record import Floats, Integers, Quantity, Record
from ppl.results.text import counted, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_EXTENSIONS = (".png", ".svg", ".pdf")
_DEFAULT_ROWS, _MOST_ROWS = 10, 40
_LONGEST_LABEL = 32


def plot(record: Record, names: str | Iterable[str] | None = None) -> Figure:
    """A trace and a density for each named quantity or element.

    Without names, scalars come first. Arrays share the rows that are left, from their start.
    """
    stored = [each for each in record.quantities.values() if each.draws is not None]
    if names is None:
        choices = [(each, each.elements) for each in sorted(stored, key=lambda q: bool(q.shape))]
    else:
        choices = [_find(stored, name) for name in ([names] if isinstance(names, str) else names)]
    rows = _share_rows(choices, _DEFAULT_ROWS if names is None else _MOST_ROWS)
    if not rows or not record.draw_count:
        raise UsageError("there are no draws to plot")

    figure, grid = new_figure((10, 0.7 + 1.4 * len(rows)), len(rows), 2, width_ratios=(2, 1))
    figure.set_layout_engine("constrained")
    for (name, series), (left, right) in zip(rows, grid, strict=True):
        panels.trace(left, series)
        panels.density(right, series)
        left.set_title(label(name), loc="left", fontsize=10, **panels.AS_TEXT)
    grid[-1, 0].set_xlabel("draw")
    total = sum(len(elements) for _, elements in choices)
    if total > len(rows):
        figure.suptitle(f"{len(rows)} of {counted(total, 'element')}", fontsize=10)
    return figure


def write_plot(record: Record, path: PathLike, names: str | Iterable[str] | None = None) -> None:
    """Save `plot` in the format that the path's extension names."""
    check_writable(path, extensions=PICTURE_EXTENSIONS)
    picture = render(plot(record, names), Path(path).suffix[1:].lower())
    with atomic(path) as scratch:
        scratch.write_bytes(picture)


def _find(stored: list[Quantity], name: str) -> tuple[Quantity, Integers]:
    for quantity in stored:
        if name == quantity.name:
            return quantity, quantity.elements
        if name.startswith(f"{quantity.name}["):
            known = quantity.names(quantity.elements)
            if name not in known:
                raise UsageError(f"there are no draws of '{name}'", help=suggest(name, known))
            return quantity, quantity.elements[[known.index(name)]]
    hint = suggest(name, [each.name for each in stored], "name it in --monitor to keep its draws")
    raise UsageError(f"there are no draws of '{name}'", help=hint)


def _share_rows(choices: list[tuple[Quantity, Integers]], most: int) -> list[tuple[str, Floats]]:
    """The first elements of each choice, dealt out in turn until there are `most`."""
    turns = sorted(
        (turn, index)
        for index, (_, elements) in enumerate(choices)
        for turn in range(min(most, len(elements)))
    )
    rows = []
    for index, turn in sorted((index, turn) for turn, index in turns[:most]):
        quantity, elements = choices[index]
        element = elements[[turn]]
        rows.append((quantity.names(element)[0], quantity.series(element)[0]))
    return rows


def label(name: str) -> str:
    """A name short enough for an axis."""
    name, half = printable(name), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def new_figure(
    size: tuple[float, float], rows: int = 1, columns: int = 1, **grid_options: Any
) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its 2-D array of lightly drawn axes."""
    figure = _figure_class()(figsize=size)
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=grid_options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8, length=2)
        axes.locator_params(nbins=5)
        for axis in axes.xaxis, axes.yaxis:
            axis.get_offset_text().set_fontsize(8)
    return figure, grid


@cache
def _figure_class() -> type[Figure]:
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        """A figure that shows itself in a notebook where pyplot has not been imported."""

        def _repr_png_(self) -> bytes:
            return render(self, "png")

    return NotebookFigure


def render(figure: Figure, extension: str) -> bytes:
    """The figure as a file's contents. An SVG keeps its text as text, for the viewer's fonts."""
    from matplotlib import rc_context

    image = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        if extension == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format=extension, dpi=130)
    return image.getvalue()
