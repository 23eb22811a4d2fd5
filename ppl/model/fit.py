"""A finished run: its draws, and all that is worked out from them."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl import results
from ppl.errors import ConvergenceWarning, DataError, Notice, UsageError, suggest
from ppl.results import Comparison, Likelihood, Quantity, Record, Summary
from ppl.results.files import PathLike
from ppl.results.record import Floats
from ppl.results.summary import UnknownElementError
from ppl.run.options import Options, path_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppl.run.program import Posterior

_RESUME_OPTIONS = ("draws", "ess", "jobs", "executor", "checkpoint", "check", "quiet")


def draws_of(quantities: Mapping[str, Quantity], text: str) -> Floats:
    """The (chain, draw, ...) draws of a quantity, or of a part of one such as `theta[2]`."""
    text = str(text)
    name, bracket, indexes = (text, "", "") if text in quantities else text.partition("[")
    if name not in quantities:
        hint = suggest(name, quantities, "only what was monitored is stored")
        raise UnknownElementError(f"there are no draws of '{text}'", help=hint)
    quantity = quantities[name]
    if quantity.draws is None:
        cause = f"'{name}' was too large to store, so it has only a running mean, sd and R-hat"
        raise UnknownElementError(cause, help="read them in summary(), or name it in monitor")
    if not bracket:
        return quantity.draws
    from ppl.run.monitors import select

    elements = select(text, indexes, quantity.shape, quantity.labels)
    return quantity.draws.reshape(*quantity.draws.shape[:2], quantity.free.size)[..., elements]


class Fit(Mapping[str, Floats]):
    """Draws by name, each shaped (chain, draw, *shape)."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, record: Record, summary: Summary | None = None, posterior: Posterior | None = None
    ):
        self.record, self._summary, self._posterior = record, summary, posterior
        self.checkpointed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.record, self._summary)

    def __getitem__(self, name: str) -> Floats:
        return draws_of(self.record.quantities, name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, each in self.record.quantities.items() if each.draws is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def seed(self) -> int:
        return self.record.seed

    @property
    def interrupted(self) -> bool:
        return self.record.interrupted

    @property
    def converged(self) -> bool:
        return self.summary().converged

    @property
    def capped(self) -> bool:
        """Whether the run stopped at its cap, short of the target ESS."""
        return bool(self.record.settings.get("course", {}).get("capped"))

    @property
    def posterior(self) -> Posterior:
        """The model with its data, built again for a fit that was loaded."""
        if self._posterior is None:
            from ppl.run.program import parsed

            record, settings = self.record, self.record.settings
            program = parsed(record.model_text, record.model_name, settings.get("dialect"))
            if settings.get("reading") not in range(len(program.tree.readings)):
                cause = "this file holds draws, but no fitted model"
                raise UsageError(cause, help="use ppl sample")
            posterior = program.given_again(record.data, settings["reading"])
            if posterior.graph.unknown.sum() != record.states.shape[2]:
                raise DataError("the saved states do not fit the saved model", help="sample again")
            self._posterior = posterior
        return self._posterior

    def summary(self) -> Summary:
        if self._summary is None:
            self._summary = Summary(self.record)
        return self._summary

    def conclude(self, options: Options) -> None:
        """Save the last checkpoint, and warn of draws that should not be trusted."""
        if options.checkpoint is not None:
            from ppl.run.driver import save_checkpoint

            self.checkpointed = save_checkpoint(self.record, options.checkpoint)
        if self.interrupted:
            count = self.record.draw_count
            warnings.warn(f"interrupted after {count:,} draws a chain", Notice, stacklevel=3)
        elif options.check and not self.converged:
            if self.capped:
                sweeps = self.record.warmup + self.record.draw_count * self.record.thin
                message = f"the run stopped at its cap, after {sweeps:,} sweeps a chain"
                warnings.warn(message, Notice, stacklevel=3)
            warnings.warn(self.summary().verdict.message, ConvergenceWarning, stacklevel=3)

    def resume(self, **options: Any) -> Fit:
        """A longer fit: to a new total of `draws`, to `ess`, or else to where this one was going.

        `jobs`, `executor`, `checkpoint`, `check` and `quiet` are as for `Model.sample`.
        """
        from ppl.run import driver

        checked = Options.of(options, _RESUME_OPTIONS)
        _check_checkpoint(checked, ())
        fit = Fit(*driver.resume(self.posterior, self.record, checked), self.posterior)
        fit.conclude(checked)
        return fit

    def likelihood(self) -> Likelihood:
        """The log likelihood of each observation at each kept state, and the observations."""
        from ppl.model.pointwise import likelihood_at

        return likelihood_at(self.posterior.graph, self.record.states)

    def log_likelihood(self) -> Mapping[str, Floats]:
        """For each observed variable, (chain, kept state, observation)."""
        from ppl.model.pointwise import in_full

        return in_full(self.likelihood())

    def to_arviz(self, log_likelihood: bool = False) -> Any:
        return results.to_arviz(self.record, self.log_likelihood() if log_likelihood else None)

    def plot(self, names: str | Iterable[str] | None = None) -> Figure:
        """Traces and densities."""
        return results.plot(self.record, names)

    def save(self, path: PathLike, log_likelihood: bool = False) -> None:
        """Write the whole run as `.nc`, or the draws as `.csv`."""
        path = path_of("path", path)
        results.check_writable(path, self.record.data.origins.values(), saved_as(log_likelihood))
        if Path(path).suffix.lower() == ".csv":
            results.write_csv(self.record, path)
        else:
            results.save(self.record, path, self.log_likelihood() if log_likelihood else None)

    def save_coda(self, prefix: PathLike) -> list[str]:
        """Write the index and chain files of BUGS and JAGS, and return their names."""
        return results.write_coda(self.record, path_of("prefix", prefix))

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page on the run."""
        from ppl.model.reporting import write_report

        write_report(self, path_of("path", path))


def saved_as(log_likelihood: bool) -> tuple[str, ...]:
    """The extensions of the formats that can hold a run."""
    return (".nc",) if log_likelihood else (".nc", ".csv")


def _check_checkpoint(options: Options, inputs: Iterable[str]) -> None:
    if options.checkpoint is not None:
        results.check_writable(options.checkpoint, inputs, (".nc",))


def fit_of(posterior: Posterior, options: Options) -> Fit:
    from ppl.model.inputs import read_inits
    from ppl.run import driver

    _check_checkpoint(options, posterior.graph.data.origins.values())
    if not posterior.graph.unknown.any():
        message = "the model has no unknowns, so there is nothing to sample"
        warnings.warn(message, Notice, stacklevel=3)
    inits = read_inits(options.init, options.chains)
    engine = posterior.engine(options.step, options.monitor)
    return Fit(*driver.sample(engine, options, inits), posterior)


def load(path: PathLike) -> Fit:
    """The fit that `Fit.save` or `--out RUN.nc` wrote."""
    return Fit(results.load(path_of("path", path)))


def as_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit | str | os.PathLike):
        raise UsageError(f"expected a fit or its file, not a value of type {type(fit).__name__}")
    return fit if isinstance(fit, Fit) else load(fit)


def compare(*fits: Any, **named: Any) -> Comparison:
    """Rank fits to the same observations by PSIS-LOO and WAIC.

    Each is a fit or its file. Give them in turn, in a list, by keyword or in a mapping by name.
    """
    if len(fits) == 1 and isinstance(fits[0], Mapping) and not isinstance(fits[0], Fit):
        named = {str(name): fit for name, fit in fits[0].items()} | named
        fits = ()
    elif len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    names = [fit.record.model_name if isinstance(fit, Fit) else str(fit) for fit in fits]
    if len({*names, *named}) < len(names) + len(named):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    given = dict(zip(names, fits, strict=True)) | named
    candidates = {name: as_fit(fit) for name, fit in given.items()}
    for name, fit in candidates.items():
        if not fit.converged:
            message = f"{name} has not converged, so its scores may be wrong"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return results.compare({name: fit.likelihood() for name, fit in candidates.items()})
