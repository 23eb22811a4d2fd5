"""Why chains have not converged: the patterns that more draws will not mend."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ppl.results.diagnostics import diagnose
from ppl.results.elements import Elements
from ppl.results.record import Floats, Integers
from ppl.results.text import listed

_FEWEST_DRAWS = 100  # with fewer, every pattern below also arises by chance
_SUSPECTS = 8  # how many of the worst elements are looked into
_MOST_COMPONENTS = 64  # the largest array that is tried for label switching
_APART = 1.1  # the R-hat from which chains plainly disagree
_STUCK_MOVES = 0.01  # the share of draws in which a stuck chain moves
_DRIFTING_ESS = 5  # a random walk has about 2 effective draws, however long it is
_MIXING_ESS = 20
_VANISHING = 1e-140  # The square of anything much smaller underflows.


def collapse(elements: Elements) -> str | None:
    """Tells of a real unknown whose scale shrinks until only underflow stops it."""
    figures = elements.figures
    drawn = elements.spread(not (each.discrete or each.derived) for each in elements.quantities)
    spiked = np.abs(figures["q50"]) < 1e-9 * figures["sd"]
    for row in np.flatnonzero(drawn & spiked)[:_SUSPECTS]:
        series = elements.series(row)
        if ((series < 0) & (series > -_VANISHING)).any() and series.max() > 0:
            (name,) = elements.names(np.array([row]))
            return (
                f"The scale of {name} shrinks towards 0 until the arithmetic fails, so the "
                "posterior is improper or has been cut off. Give that scale a proper prior that is "
                "not piled up at 0, such as HalfNormal."
            )
    return None


def likely_cause(elements: Elements, failing: Integers, draws: int) -> str | None:
    """The cause and its fix, or None if more draws should do. `failing` has the worst row first."""
    if draws < _FEWEST_DRAWS:
        return None
    suspects = [row for row in failing[:_SUSPECTS] if elements.owner(row).draws is not None]
    causes = (_single_cause(elements, row) for row in suspects)
    return _label_switching(elements, failing) or next(filter(None, causes), None)


def _single_cause(elements: Elements, row: int) -> str | None:
    series, quantity = elements.series(row), elements.owner(row)
    (name,) = elements.names(np.array([row]))
    r_hat = elements.figures["r_hat"][row]
    apart = r_hat > _APART
    still = (series[:, 1:] != series[:, :-1]).mean(axis=1) < _STUCK_MOVES
    if (still.all() and apart) if quantity.discrete or quantity.derived else still.any():
        chains = listed([str(chain + 1) for chain in np.flatnonzero(still)])
        which = f"Chain {chains} is" if still.sum() == 1 else f"Chains {chains} are"
        return (
            f"{which} stuck: {name} hardly ever moves. Look for a constraint that ties it to "
            "other unknowns, a pole in its density, or a flat prior that leaves the posterior "
            "improper. Try other starting values (--init) or another kind of step (--step)."
        )
    own_ess = np.median(diagnose(series[:, None, :])["ess_bulk"])
    # Slow mixing alone would put R-hat² - 1 near 2 / own_ess.
    if apart and own_ess >= _MIXING_ESS and r_hat**2 - 1 > 20 / own_ess:
        return (
            f"The chains are in different modes: each mixes well, but they disagree on {name}. "
            "More draws are unlikely to help. Compare the traces, and rule out the unwanted modes "
            "with a constraint or a more informative prior."
        )
    if apart and own_ess < np.clip(series.shape[1] / 100, _DRIFTING_ESS, _MIXING_ESS):
        return (
            f"The chains are drifting: {name} wanders and does not settle. The posterior may be "
            "improper, or so weakly identified that it mixes very slowly. Give it a proper, more "
            "informative prior, or remove a redundant parameter. A longer run helps only if the "
            "posterior is proper."
        )
    return None


def _label_switching(elements: Elements, failing: Integers) -> str | None:
    """Components that mix badly as they are named, and well once each draw is put in order."""
    for names, series in _possible_components(elements, failing):
        named = diagnose(series.reshape(-1, *series.shape[-2:]))["ess_bulk"].min()
        for axis in range(series.ndim - 2):
            ordered = diagnose(np.sort(series, axis=axis).reshape(-1, *series.shape[-2:]))
            if ordered["ess_bulk"].min() > 10 * named and not (ordered["r_hat"] > _APART).any():
                together = ", ".join(names)
                return (
                    f"This is label switching: the components of {listed(names)} trade places, and "
                    "the chains agree once they are sorted. Monitor quantities that do not depend "
                    f"on the labels, such as min({together}) and max({together}), with --monitor, "
                    "or constrain the components to be in order."
                )
    return None


def _possible_components(
    elements: Elements, failing: Integers
) -> Iterator[tuple[list[str], Floats]]:
    """Small failing arrays, then pairs of failing scalars, as (*shape, chain, draw)."""
    arrays, scalars = [], []
    for quantity, rows in elements.blocks():
        if quantity.draws is None or quantity.discrete or not np.isin(rows, failing).any():
            continue
        if not quantity.shape:
            scalars.append((quantity.name, quantity.draws))
        elif 1 < len(rows) == quantity.free.size <= _MOST_COMPONENTS:
            arrays.append((quantity.name, quantity.draws))
    for name, draws in arrays[:_SUSPECTS]:
        yield [name], np.moveaxis(draws, (0, 1), (-2, -1))
    for (first, one), (second, other) in pairwise(scalars[:_SUSPECTS]):
        yield [first, second], np.stack([one, other])
