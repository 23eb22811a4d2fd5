"""One model fitted to many data sets."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from ppl.errors import ConvergenceWarning, Error, Notice, SamplingError, UsageError
from ppl.model import inputs
from ppl.model.fit import Fit, fit_of
from ppl.results.text import counted, listed
from ppl.run.blas import one_blas_thread
from ppl.run.crews import available_cores, result_of, submitted
from ppl.run.options import Options
from ppl.run.program import Program
from ppl.run.progress import Progress
from ppl.run.streams import Use, stream


def sample_many(program: Program, datasets: Any, keywords: dict[str, Any]) -> list[Fit | Error]:
    """Each data set is one task, with a seed of its own that comes from the given one."""
    if not isinstance(datasets, Iterable) or isinstance(datasets, str | os.PathLike | Mapping):
        raise UsageError("sample_many takes a list of data sets", help="use sample for one")
    settings = keywords.pop("set", None)
    options = Options.of(keywords)
    if options.checkpoint is not None:
        raise UsageError("sample_many keeps no checkpoint", help="save each fit that it returns")
    tasks = [
        (program, data, settings, replace(options, seed=seed, jobs=1, executor=None, quiet=True))
        for data, seed in zip(datasets, _seeds(options.seed), strict=False)
    ]
    fits: list[Fit | Error] = []
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        progress = stack.enter_context(closing(Progress(options.quiet)))
        executor = options.executor
        if executor is None:
            executor = stack.enter_context(_own_executor(options.jobs, len(tasks)))
        futures = stack.enter_context(submitted(executor, _fit, tasks))
        try:
            for future in futures:
                fits.append(_outcome(future))
                progress.show("Fitting", len(fits), len(tasks))
        except KeyboardInterrupt:
            fits += [SamplingError("the fit was interrupted")] * (len(tasks) - len(fits))
    _warn(fits, options.check)
    return fits


def _own_executor(jobs: int | None, tasks: int) -> Executor:
    """Much of a small fit is Python, which only processes can run at once.

    They are forked, since any other way to start them would run the user's script again.
    """
    jobs = max(1, min(jobs or available_cores(), tasks))
    if jobs == 1 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return ThreadPoolExecutor(jobs)
    context = multiprocessing.get_context("fork")
    return ProcessPoolExecutor(jobs, context, signal.signal, (signal.SIGINT, signal.SIG_IGN))


def _seeds(seed: int) -> Iterator[int]:
    generator = stream(seed, Use.DATA_SET)
    while True:
        yield int(generator.integers(2**53))


def _fit(program: Program, data: Any, settings: Any, options: Options) -> Fit:
    dataset = inputs.read(program, data, settings)
    fit = fit_of(inputs.posterior_of(program, dataset, options.seed), options)
    # Without its posterior, so that a thousand fits do not hold a thousand samplers.
    return Fit(fit.record, fit.summary() if options.check else None)


def _outcome(future: Any) -> Fit | Error:
    try:
        return result_of(future)
    except Error as error:
        return error
    except Exception as error:  # Whatever went wrong, the other fits are kept.
        failure = SamplingError(f"the fit failed: {type(error).__name__}: {error}")
        failure.__cause__ = error
        return failure


def _warn(fits: list[Fit | Error], check: bool) -> None:
    total = counted(len(fits), "data set")
    if failed := {at: each for at, each in enumerate(fits) if isinstance(each, Error)}:
        places, first = listed([*map(str, failed)]), next(iter(failed.values()))
        message = f"{len(failed):,} of {total} failed, at positions {places}"
        warnings.warn(f"{message}. The first: {first.cause}", Notice, stacklevel=4)
    judged = ((at, each) for at, each in enumerate(fits) if check and isinstance(each, Fit))
    if doubtful := [str(at) for at, each in judged if not each.converged]:
        message = f"{len(doubtful):,} of {total} did not converge, at positions {listed(doubtful)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
