"""The nearest state that meets all the linear constraints, by linear programming."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from ppl.graph.rows import full
from ppl.run.starts_state import State
from ppl.steps.linear_constraints import Linear, fixed_totals

_MOST_NODES = 2000  # of branch and bound
_MARGIN = 0.1


def project(state: State, linear: list[Linear], movable: np.ndarray) -> None:
    """Minimise the sum of the changes, after leaving continuous cells what room there is.

    The programme's variables are each cell's rise, each cell's fall, and that room.
    """
    if not any(each.constraint.fails(state.values).any() for each in linear):
        return
    from scipy.optimize import Bounds, LinearConstraint, milp

    slopes, excess, equal, strict = _system(state, linear, movable)
    cells = np.unique(slopes.indices)
    cells = cells[movable[cells]]
    if not len(cells):
        return
    slopes, whole, here = slopes[:, cells], state.graph.ranges.whole[cells], state.values[cells]
    continuous = abs(slopes) @ ~whole > 0
    stepped = strict & ~continuous & (abs(slopes).sum(axis=1) > 0)
    room = csr_array((continuous & ~equal).astype(float)[:, None])
    rows = LinearConstraint(
        hstack([slopes, -slopes, room]),
        np.where(equal, -excess, -np.inf),
        -excess - stepped * 1e-3,
    )
    reach = np.concatenate([state.box.high[cells] - here, here - state.box.low[cells]])
    costs = np.tile(state.random.uniform(1, 2, len(cells)), 2)
    for share in (0.9, 0.999, 1 - 1e-9):  # of the way to a bound that is never attained
        limits = np.where(np.tile(whole, 2), reach, share * reach)
        solution = milp(
            np.append(costs, -10.0 * len(cells) ** 2),
            constraints=rows,
            integrality=np.append(np.tile(whole, 2), False),
            bounds=Bounds(0, np.append(limits, _MARGIN)),
            options={"node_limit": _MOST_NODES, "mip_rel_gap": 1e9 if whole.any() else 0},
        ).x
        if solution is not None and (solution[-1] > 0 or share > 0.999):
            moved = here + solution[: len(cells)] - solution[len(cells) : -1]
            state.set(cells, np.where(whole, np.round(moved), moved))
            return


def _system(
    state: State, linear: list[Linear], movable: np.ndarray
) -> tuple[csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """The slopes of all rows, and for each its excess and whether it is an equation or strict."""
    blocks = [
        (
            each.slopes,
            full(each.constraint.table.evaluate(each.excess, state.values), len(each.constraint)),
            each.equal,
            each.strict,
        )
        for each in linear
    ]
    totals = fixed_totals(state.graph, movable)
    blocks += [(ones, np.zeros(ones.shape[0]), True, False) for ones in totals]
    slopes, excesses, equal, strict = zip(*blocks, strict=True)
    counts, excess = list(map(len, excesses)), np.concatenate(excesses)
    usable = np.isfinite(excess)
    flags = (np.repeat(flag, counts)[usable] for flag in (equal, strict))
    return vstack(slopes, format="csr")[usable], excess[usable], next(flags), next(flags)
