"""Simulated data: from the prior, or from a fit."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ppl import results
from ppl.data import Dataset
from ppl.errors import DataError, Notice, UsageError
from ppl.graph import statements
from ppl.graph.labels import with_shared_codes
from ppl.graph.rows import Array
from ppl.model import inputs
from ppl.model.centring import centred_as_fitted
from ppl.model.fit import Fit, as_fit, draws_of, fit_of
from ppl.results import Record, Summary
from ppl.results.diagnostics import COLUMNS
from ppl.results.elements import Elements
from ppl.results.files import PathLike
from ppl.results.numerals import json_array
from ppl.results.table import abridged, shown_part
from ppl.results.text import Parts, Report, counted, listed
from ppl.run import prediction
from ppl.run.memory import require_memory
from ppl.run.monitors import Monitor, monitors_of
from ppl.run.options import Options, path_of
from ppl.run.program import Posterior, Program
from ppl.run.store import MOST_STATES

DEFAULT_DRAWS = 1000
DEFAULT_NUMBERS = 2**25  # A larger model gets fewer draws, unless a number is asked for.
EXTENSIONS = (".csv", ".json", ".nc")
_CHUNK_VALUES = 1 << 18
_SHOWN = ("mean", "sd", "q2.5", "q50", "q97.5")


class Simulation(Report, Mapping[str, Array]):
    """Simulated values by name, each shaped (draw, *shape)."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, record: Record):
        self.record = record

    def __getitem__(self, name: str) -> Array:
        return draws_of(self.record.quantities, name)[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.record.quantities)

    def __len__(self) -> int:
        return len(self.record.quantities)

    @property
    def seed(self) -> int:
        return self.record.seed

    def to_json(self) -> dict[str, Any]:
        """The mean, sd and quantiles of each element."""
        whole = Summary(self.record).to_json()
        figures = whole["parameters"].items()
        parameters = {name: {key: each[key] for key in _SHOWN} for name, each in figures}
        return {"seed": self.seed, "draws": whole["draws"], "parameters": parameters}

    def save(self, path: PathLike) -> None:
        """Write the draws as `.csv`, `.json` or `.nc`."""
        path = path_of("path", path)
        results.check_writable(path, self.record.data.origins.values(), EXTENSIONS)
        match Path(path).suffix.lower():
            case ".csv":
                results.write_csv(self.record, path)
            case ".nc":
                results.save(self.record, path)
            case _:
                self._write_json(path)

    def _write_json(self, path: str) -> None:
        with results.atomic(path) as scratch, scratch.open("wb") as file:
            file.write(b"{")
            for number, (name, draws) in enumerate(self.items()):
                file.write(b"," * bool(number) + json.dumps(name).encode() + b":[")
                step = 1 + _CHUNK_VALUES // max(1, draws[0].size)
                for start in range(0, len(draws), step):
                    file.write(b"," * bool(start) + json_array(draws[start : start + step])[1:-1])
                file.write(b"]")
            file.write(b"}")

    def _parts(self) -> Parts:
        quantities = self.record.quantities
        table, shortened = abridged(Elements(map(shown_part, quantities.values())), quantities)
        columns = [0, *(1 + COLUMNS.index(name) for name in _SHOWN)]
        rows = [[row[column] for column in columns] for row in [["", *COLUMNS], *table]]
        source = self.record.settings["simulated"]
        heading = f"{counted(self.record.draw_count, 'draw')} from the {source}; seed {self.seed}"
        cut = f"Shown in part: {listed(shortened)}. --out writes every element."
        return heading, rows, [cut] * bool(shortened)


def simulate(program: Program, data: Any, settings: Any, fit: Any, options: Options) -> Simulation:
    if fit is None:
        return _from_prior(program, inputs.read(program, data, settings), options)
    fit = as_fit(fit)
    new = inputs.read(program, data, settings, fit.record.data.labels)
    _check_new_data(program, new, fit.record.data)
    return from_fit(program, new, fit, options)


def _check_new_data(program: Program, new: Dataset, saved: Dataset) -> None:
    """Predictions must not come from the wrong values in silence."""
    for name in sorted(program.names & new.labels.keys() & saved.arrays.keys()):
        if name not in saved.labels:
            cause = f"'{name}' held numbers in the fit, and now has {new.labels[name][0]!r}"
            raise DataError(cause, new.origins[name], "write numbers, or TRUE and FALSE")
    unused = [f"'{name}'" for name in new.origins if name not in {*program.names, *saved.origins}]
    if unused:
        message = f"the model does not use {listed(unused)} from the new data"
        warnings.warn(message, Notice, stacklevel=4)


def _from_prior(program: Program, data: Dataset, options: Options) -> Simulation:
    whole = program.given(data, options.seed)
    if whole.observed:
        inputs.posterior_of(program, data, options.seed)
    posterior = prediction.unobserving(whole, prediction.outcomes(whole))
    graph = posterior.graph
    given, states = np.zeros(graph.size, bool), np.empty((1, 1, 0))
    if prediction.needs_chains(graph):
        given = graph.unknown & graph.active
        states = _prior_states(posterior, given, options)
    monitors = monitors_of(graph, options.monitor)
    return _simulation(posterior, given, states, monitors, options, "prior predictive")


def _prior_states(posterior: Posterior, given: Array, options: Options) -> Array:
    """(chain, draw, cell) values of the `given` cells, from chains that are run on the prior."""
    graph, draws = posterior.graph, options.draws or 0
    # A run keeps only so many full states, and more draws than that would repeat them.
    names = tuple(graph.names_of(np.flatnonzero(given))) if draws > MOST_STATES else None
    ess = max(draws, DEFAULT_DRAWS)
    chained = Options(seed=options.seed, ess=ess, monitor=names, quiet=True)
    fit = fit_of(posterior, chained)
    fit.conclude(chained)
    if not names:
        return fit.record.states[..., given[graph.unknown]]
    variables = sorted((graph.variables[name] for name in names), key=lambda each: each.start)
    columns = [
        fit[each.name].reshape(*fit.record.divergences.shape, each.size)[..., given[each.cells]]
        for each in variables
    ]
    return np.concatenate(columns, axis=2)


def from_fit(program: Program, new: Dataset, fit: Fit, options: Options) -> Simulation:
    """Replicates of the fit's data, or predictions where `new` changes them."""
    fitted, saved = fit.posterior, fit.record.data
    outcomes = prediction.outcomes(fitted)
    changed = {name for name in new.origins if _differs(name, new, saved)} & program.names
    made = {each.statement.target.name for each in statements.flatten(fitted.reading.prelude)}
    same_model = program.tree.source.text == fit.record.model_text
    if changed or not same_model:
        data = inputs.overlaid(saved, new, [*made, *(outcomes if changed else ())])
        data = with_shared_codes(program.tree.readings[0], data, saved.labels)
        whole = centred_as_fitted(program, fitted, changed).given(data, fit.seed)
    else:
        whole = fitted
    # Where new outcomes have gaps, only the gaps are predicted, as in a forecast.
    gapped = {name for name in changed & set(new.arrays) if np.isnan(new.arrays[name]).any()}
    posterior = prediction.unobserving(whole, set(prediction.outcomes(whole)) - gapped)
    graph = posterior.graph
    dropped = {*outcomes, *changed}
    given, columns = prediction.carried_over(fitted.graph, graph, dropped)
    if fitted.graph.unknown.any() and not same_model and not given.any():
        raise UsageError("the model has none of the fit's unknowns", help="name the fitted model")
    if changed:
        prediction.warn_of_latents(fitted.graph, dropped)
    redrawn = graph.parents.downstream(np.flatnonzero(graph.unknown & ~given))
    names = options.monitor or graph.names_of(np.flatnonzero(redrawn & ~given & ~graph.known))
    monitors = monitors_of(graph, names or None)
    states = fit.record.states[..., columns]
    return _simulation(posterior, given, states, monitors, options, "posterior predictive")


def _differs(name: str, new: Dataset, saved: Dataset) -> bool:
    both = name in new.arrays and name in saved.arrays
    return not (both and np.array_equal(new.arrays[name], saved.arrays[name], equal_nan=True))


def _simulation(
    posterior: Posterior,
    given: Array,
    states: Array,
    monitors: list[Monitor],
    options: Options,
    source: str,
) -> Simulation:
    size = 1 + sum(each.fixed.size for each in monitors)
    draws = options.draws or max(1, min(DEFAULT_DRAWS, DEFAULT_NUMBERS // size))
    fix = "ask for fewer with --draws or --monitor"
    require_memory(draws * (size + states.shape[2]), f"{draws:,} draws", fix)
    rows, text = prediction.spaced(states, draws), posterior.program.tree.source
    record = Record(
        quantities=prediction.predict(posterior.graph, given, rows, monitors, options.seed),
        seed=options.seed,
        warmup=0,
        thin=1,
        ess_target=0,
        divergences=np.zeros((1, draws), np.int32),
        interrupted=False,
        model_name=text.name,
        model_text=text.text,
        data=posterior.graph.data,
        observed=posterior.observed,
        settings={"simulated": source},
        states=np.empty((1, 0, 0)),
        state_draws=np.empty(0, np.int64),
        checkpoint={},
    )
    return Simulation(record)
