"""Where informative priors put their nodes. A start far from there can end in a mode of no mass."""

from __future__ import annotations

import numpy as np

from ppl.graph import Draw, ScalarDraw, cells_read, evaluate_in_turn, selected
from ppl.graph.rows import Array
from ppl.run.starts_state import State
from ppl.symbolic.locations import LOCATIONS, SCALE_POWERS

_REACH = 1.5  # scales from the centre
_PEAKED = 5.0  # the Gamma shape, or Poisson rate, below which a prior counts as vague
_ON_LOG_SCALE = ("LogNormal", "Gamma")


def heed_priors(state: State, movable: Array, spread: float) -> None:
    """Guess anew, parents first, the cells of a mask that lie far out in their priors."""
    graph, movable = state.graph, movable & state.free & ~state.graph.cyclic
    for draw in sorted(state.kernels.draws, key=lambda draw: graph.rank[draw.outputs[0, 0]]):
        cells = draw.outputs
        if not movable[cells].any() or (found := _centre_and_scale(state, draw)) is None:
            continue
        (centre, scale), logged = found, draw.form.name in _ON_LOG_SCALE
        here = np.log(state.values[cells]) if logged else state.values[cells]
        far = movable[cells] & (np.abs(here - centre) > _REACH * scale)
        moved = centre + scale * min(spread, _REACH) * state.random.uniform(-1, 1, cells.shape)
        moved = np.exp(moved) if logged else np.round(moved) if draw.form.discrete else moved
        if (far := far & state.inside(cells, moved)).any():
            state.set(cells[far], moved[far])


def _centre_and_scale(state: State, draw: Draw) -> tuple[Array, Array] | None:
    """Both are of the logarithm for the families `_ON_LOG_SCALE`. A vague prior's scale is NaN."""
    name, names = draw.form.name, draw.form.parameters
    location = next((each for each in LOCATIONS if each in names), None)
    spelling = next((each for each in SCALE_POWERS if each in names), None)
    if spelling is None or not (location or name in ("Gamma", "Poisson")):
        return None
    given = _arguments(state, draw)
    if name == "Poisson":
        rate = given["rate"]
        return rate, np.where(rate < _PEAKED, np.nan, np.sqrt(rate))
    size, power = given[spelling], SCALE_POWERS[spelling]
    if not isinstance(draw, ScalarDraw):
        size, power = size[:, :: draw.side + 1], np.sign(power) / 2
    if name == "Gamma":
        shape = given["shape"]
        return np.log(shape * size**power), np.where(shape < _PEAKED, np.nan, shape**-0.5)
    return given[str(location)], size**power


def _arguments(state: State, draw: Draw) -> dict[str, Array]:
    """The value of each parameter, with a row for each node or one for all."""
    graph, values = state.graph, state.values
    if isinstance(draw, ScalarDraw):
        found = [draw.table.evaluate(each, values).reshape(-1, 1) for each in draw.arguments]
    else:
        stale = graph.needed_for(cells_read(draw.links())) & ~graph.live
        values = evaluate_in_turn(selected(graph.computed, stale), values.copy())
        found = [values[cells] for cells in draw.arguments]
    return dict(zip(draw.form.parameters, found, strict=True))
