"""One function a command. Each imports only what it needs."""

from __future__ import annotations

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ppl
from ppl.cli.status import Status
from ppl.errors import ConvergenceWarning, Notice, UsageError

if TYPE_CHECKING:
    from ppl.model.fit import Fit
    from ppl.model.model import Model

_CONNECT_SECONDS = 10


def show(text: object, end: str = "\n") -> None:
    """Print a result. A reader that has gone, as `head` does, is no fault."""
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise UsageError(f"cannot write to standard output: {error.strerror}") from error


def _show(result: Any, arguments: Namespace) -> None:
    show(json.dumps(result.to_json(), allow_nan=False) if arguments.json else result)


def _picked(arguments: Namespace, names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names.split()}


def _model(arguments: Namespace) -> tuple[Model, dict[str, Any]]:
    """The model, and the keywords that give it its data."""
    from ppl.data import parse_setting

    model = ppl.compile(Path(arguments.model), arguments.model, arguments.dialect)
    pairs = (pair for text in arguments.set or () for pair in parse_setting(text).items())
    return model, {"data": arguments.data, "set": dict(pairs) or None}


def _check_writable(arguments: Namespace, path: str | None, extensions: Sequence[str]) -> None:
    from ppl.results import check_writable

    given = vars(arguments)
    inputs = [given.get("model"), given.get("fit")]
    inputs += [*(given.get("data") or ()), *(given.get("init") or ())]
    if arguments.command != "resume":
        inputs.append(given.get("run"))
    if path is not None:
        check_writable(path, filter(None, inputs), extensions)


def _check_outputs(arguments: Namespace, chains: Any) -> None:
    """Find any fault in the files that a run is to write, before it starts."""
    from ppl.model.fit import saved_as
    from ppl.results import PICTURE_EXTENSIONS
    from ppl.run.options import Options

    if arguments.log_likelihood and arguments.out is None:
        raise UsageError("--log-likelihood needs a file to go in", help="add --out RUN.nc")
    _check_writable(arguments, arguments.out, saved_as(arguments.log_likelihood))
    _check_writable(arguments, arguments.plot, PICTURE_EXTENSIONS)
    if arguments.coda is not None:
        count = Options.of({"chains": chains}).chains
        for part in ["index", *(f"chain{chain + 1}" for chain in range(count))]:
            _check_writable(arguments, f"{arguments.coda}{part}.txt", (".txt",))


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--scheduler needs Dask", help="install gibbs-ppl[dask]") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at '{address}': {error}") from error
    with client:
        yield client


def _run(arguments: Namespace, run: Callable[..., Fit], **keywords: Any) -> Status:
    is_saved_run = (arguments.out or "").lower().endswith(".nc")
    keywords |= _picked(arguments, "draws ess jobs quiet")
    if sys.stdout.isatty() and not arguments.json:
        warnings.simplefilter("ignore", ConvergenceWarning)  # The summary says the same.
    with _cluster(arguments.scheduler) as executor:
        fit = run(executor=executor, checkpoint=arguments.out if is_saved_run else None, **keywords)
    status = _deliver(fit, arguments)
    if fit.interrupted and is_saved_run:
        print(f"'ppl resume {arguments.out}' goes on from here", file=sys.stderr)
    return Status.INTERRUPTED if fit.interrupted else status


def _deliver(fit: Fit, arguments: Namespace) -> Status:
    """Write the files, then print the summary, which a fault in writing does not lose."""
    from ppl.results import write_plot

    try:
        if arguments.out is not None and (arguments.log_likelihood or not fit.checkpointed):
            fit.save(arguments.out, arguments.log_likelihood)
        if arguments.coda is not None:
            fit.save_coda(arguments.coda)
        if arguments.plot is not None and fit.record.draw_count:
            write_plot(fit.record, arguments.plot)
    finally:
        _show(fit.summary(), arguments)
    return Status.DONE if fit.converged else Status.NOT_CONVERGED


def sample(arguments: Namespace) -> Status:
    model, data = _model(arguments)
    _check_outputs(arguments, arguments.chains)
    options = _picked(arguments, "init seed chains warmup thin monitor step")
    return _run(arguments, model.sample, **data, **options)


def resume(arguments: Namespace) -> Status:
    from ppl.results.netcdf import has_log_likelihood

    fit = ppl.load(arguments.run)
    if arguments.out is None:
        arguments.out = arguments.run
        arguments.log_likelihood |= has_log_likelihood(arguments.run)
    arguments.data = fit.record.data.origins.values()  # These are inputs too.
    _check_outputs(arguments, fit.record.chain_count)
    return _run(arguments, fit.resume)


def summary(arguments: Namespace) -> Status:
    fit = ppl.load(arguments.run)
    _check_outputs(arguments, fit.record.chain_count)
    return _deliver(fit, arguments)


def report(arguments: Namespace) -> None:
    _check_writable(arguments, arguments.out, (".html", ".htm"))
    ppl.load(arguments.run).report(arguments.out)


def compare(arguments: Namespace) -> None:
    _show(ppl.compare(arguments.runs), arguments)


def explain(arguments: Namespace) -> None:
    model, data = _model(arguments)
    explanation = model.explain(**data, step=arguments.step)
    if arguments.latex or arguments.dot:
        show(explanation.latex() if arguments.latex else explanation.dot())
    else:
        _show(explanation, arguments)


def simulate(arguments: Namespace) -> None:
    model, data = _model(arguments)
    from ppl.model.simulation import EXTENSIONS

    _check_writable(arguments, arguments.out, EXTENSIONS)
    simulation = model.simulate(**data, **_picked(arguments, "fit seed draws monitor"))
    if arguments.out is not None:
        simulation.save(arguments.out)
    _show(simulation, arguments)


def anneal(arguments: Namespace) -> None:
    model, data = _model(arguments)
    from ppl.cli.modes import EXTENSIONS, ModeReport
    from ppl.run.options import seed_of

    _check_writable(arguments, arguments.out, EXTENSIONS)
    seed = seed_of(arguments.seed)
    mode = ModeReport(model.anneal(**data, seed=seed, **_picked(arguments, "sweeps init")), seed)
    if arguments.out is not None:
        mode.save(arguments.out)
    _show(mode, arguments)


def stationary(arguments: Namespace) -> None:
    from ppl.model import markov

    matrix, trace = markov.read_chain(arguments.matrix), []
    if arguments.trace:
        trace = markov.power_iteration(matrix, arguments.start, arguments.tolerance).tolist()
    elif arguments.start is not None or arguments.tolerance is not None:
        warnings.warn("--start and --tolerance matter only to --trace", Notice, stacklevel=1)
    solution = markov.stationary(matrix).tolist()
    if arguments.json:
        show(json.dumps({"stationary": solution} | ({"trace": trace} if trace else {})))
        return
    rows = [*((f"step {step}", each) for step, each in enumerate(trace)), ("stationary", solution)]
    lines = (f"{name:<10}  " + "  ".join(f"{p:<12.10g}" for p in row) for name, row in rows)
    show("\n".join(line.rstrip() for line in lines))
