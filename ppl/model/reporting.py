"""Gathers what the report page shows beyond a run's record."""

from __future__ import annotations

import warnings

from ppl import results
from ppl.data import Dataset
from ppl.errors import Error, Notice
from ppl.model.fit import Fit
from ppl.model.simulation import from_fit
from ppl.results.page import Predictive
from ppl.run.options import Options
from ppl.run.prediction import outcomes

_REPLICATES = 200
_MOST_NUMBERS = 2**23


def write_report(fit: Fit, path: str) -> None:
    from ppl.plan import explain

    results.check_writable(path, extensions=(".html", ".htm"))
    posterior = fit.posterior
    forced = {tuple(names): kind for names, kind in fit.record.settings.get("step", ())}
    explanation = explain(posterior.sampler(forced).plan)
    page = results.report(
        fit.record, steps=explanation.steps, graph=explanation.graph, predictive=_checks(fit)
    )
    with results.atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _checks(fit: Fit) -> Predictive:
    """The observations beside their replicates. A model that gives none still gets its page."""
    posterior, arrays = fit.posterior, fit.record.data.arrays
    graph, names = posterior.graph, outcomes(posterior)
    if not names or not fit.record.states.shape[1]:
        return {}
    size = sum(arrays[name].size for name in names)
    draws = max(20, min(_REPLICATES, _MOST_NUMBERS // size))
    options = Options(draws=draws, seed=fit.seed, monitor=names)
    try:
        replicates = from_fit(posterior.program, Dataset(), fit, options)
    except Error as error:
        warnings.warn(f"the report has no predictive check: {error.cause}", Notice, stacklevel=4)
        return {}
    masks = {name: graph.observed[graph.variables[name].cells] for name in names}
    return {
        name: (arrays[name].ravel()[mask], replicates[name].reshape(draws, -1)[:, mask])
        for name, mask in masks.items()
    }
