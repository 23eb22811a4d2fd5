"""Whether a run has converged and, if it has not, why and by how much."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ppl.results.causes import collapse, likely_cause
from ppl.results.diagnostics import FEWEST_DRAWS
from ppl.results.elements import Elements
from ppl.results.record import Flags, Floats, Integers, Record
from ppl.results.text import counted, fixed, listed, printable

R_HAT_LIMIT = 1.01
DIVERGENCE_LIMIT = 0.01
"""The share of draws that may be divergent."""
RARE = 0.01
"""A rarer event's probability need only be known as precisely, in absolute terms, as this one's."""

_NAMED = 3  # how many of the worst elements the message names


class Verdict:
    """Requires R-hat ≤ 1.01 and the target ESS of every free element, and few divergences.

    The limits are the same however many elements there are: R-hat - 1 falls as 1 / ESS, so the
    chance that a sound element fails dies away exponentially as the run goes on.

    `shortfall` is the factor by which the draws would have to grow for every element to pass. It is
    finite, and above 1 exactly when there are `failures`, of which the worst comes first. A run
    that diverges or underflows has not converged whatever its shortfall: more draws would not help.
    """

    def __init__(self, record: Record, elements: Elements):
        self._record, self._elements = record, elements
        self._rare = _may_be_constant(elements) & (elements.figures["variety"] < RARE)
        shortfalls = _shortfalls(record, elements, self._rare)
        failing = np.flatnonzero(shortfalls > 1)
        self.failing_rows = failing[np.argsort(-shortfalls[failing], kind="stable")]
        self.shortfall = float(shortfalls.max(initial=0))
        self._too_divergent = record.divergent_count > DIVERGENCE_LIMIT * record.divergences.size
        self._collapse = collapse(elements)
        self.converged = not (len(failing) or self._too_divergent or self._collapse)

    @cached_property
    def failures(self) -> tuple[str, ...]:
        return tuple(self._elements.names(self.failing_rows))

    @cached_property
    def message(self) -> str:
        record, elements, failing = self._record, self._elements, self.failing_rows
        r_hat, ess = judged_figures(elements)
        target = f"R-hat <= {R_HAT_LIMIT} and ESS >= {record.ess_target:,.0f}"
        if len(failing):
            named = failing[:_NAMED]
            worst = list(map(_with_figures, elements.names(named), r_hat[named], ess[named]))
            cause = self._collapse or likely_cause(elements, failing, record.draw_count)
            lines = [
                f"Not converged: {len(failing):,} of {counted(len(elements), 'element')} fell "
                f"short of {target}. Worst: {listed(worst)}.",
                cause or _too_few(record, self.shortfall),
            ]
        elif self._collapse:
            lines = [f"Not converged. {self._collapse}"]
        elif self._too_divergent:
            lines = [f"Not converged: over {DIVERGENCE_LIMIT:.0%} of the draws were divergent."]
        else:
            excused = np.flatnonzero(self._rare & (ess < record.ess_target))
            lines = [f"Converged: {target}.", *_excused(elements, excused)]
        if record.divergent_count:
            lines.append(_divergences(record.divergent_count, record.divergences.size))
        return "\n".join(map(printable, lines))


def judged_figures(elements: Elements) -> tuple[Floats, Floats]:
    """The R-hat and ESS that count for each element: for a discrete one, the bulk figures."""
    figures = elements.figures
    discrete = elements.spread(quantity.discrete for quantity in elements.quantities)
    lesser_ess = np.minimum(figures["ess_bulk"], figures["ess_tail"])
    return (
        np.where(discrete, figures["r_hat_bulk"], figures["r_hat"]),
        np.where(discrete, figures["ess_bulk"], lesser_ess),
    )


def _may_be_constant(elements: Elements) -> Flags:
    return elements.spread(each.discrete or each.derived for each in elements.quantities)


def _shortfalls(record: Record, elements: Elements, rare: Flags) -> Floats:
    # What cannot be computed counts as one effective draw, which is also the worst that can be.
    worst = max(record.ess_target, 2.0)
    if record.draw_count < FEWEST_DRAWS:
        return np.full(len(elements), worst)
    r_hat, ess = judged_figures(elements)
    total = record.chain_count * record.draw_count
    stored = elements.spread(quantity.draws is not None for quantity in elements.quantities)
    derived = elements.spread(quantity.derived for quantity in elements.quantities)

    # An event that was never seen counts as seen once, so a constant needs some draws too.
    allowance = np.clip(np.maximum(elements.figures["variety"], 1 / total) / RARE, 0, 1)
    for_ess = record.ess_target * np.where(rare, allowance, 1) / np.where(stored, ess, total)
    # R-hat is NaN for a constant, and where running moments have overflowed.
    excused = np.isnan(r_hat) & (rare | (derived & ~stored))
    for_r_hat = np.where(excused, 0, (r_hat - 1) / (R_HAT_LIMIT - 1))
    return np.fmin(np.maximum(for_ess, for_r_hat), worst)


def _with_figures(name: str, r_hat: float, ess: float) -> str:
    figures = [("R-hat", r_hat, 3 if r_hat < 2 else 1), ("ESS", np.floor(ess), 0)]
    known = [f"{label} {fixed(value, digits)}" for label, value, digits in figures if value >= 0]
    return f"{name} ({', '.join(known)})" if r_hat >= 0 else name


def _too_few(record: Record, shortfall: float) -> str:
    if record.draw_count < FEWEST_DRAWS:
        return "There are too few draws to judge. Ask for more with --draws, or leave it out."
    enough = float(f"{1.1 * shortfall * record.draw_count:.2g}")
    return f"There are too few draws. About {enough:,.0f} a chain should do (--draws)."


def _excused(elements: Elements, rows: Integers) -> list[str]:
    if not len(rows):
        return []
    return [
        f"A lower ESS is enough for {listed(elements.names(rows))}: under {RARE:.0%} of the draws "
        "differ from the usual value."
    ]


def _divergences(divergent: int, draws: int) -> str:
    return (
        f"{divergent:,} of {counted(draws, 'draw')} ({100 * divergent / draws:.2g}%) followed a "
        "divergent trajectory, so a narrow part of the posterior may have been missed. Try a "
        "non-centred form for group effects, or a more informative prior on their scale."
    )
