"""Time one call of the Python API, apart from the import of ppl and the call's inputs.

    python -m benchmarks.calls NAME [ARGUMENT ...]

`features.py` writes the files that these read. Each function returns the call to be timed.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import ppl
from ppl.data import read

Call = Callable[[], object]


def _model() -> ppl.Model:
    return ppl.compile(Path("model.model"))


def _sample_again() -> Call:
    call = partial(_model().sample, "data.csv", seed=1, quiet=True)
    call()
    return call


def _sample_many(count: str) -> Call:
    from benchmarks.workloads import regression_table

    model, datasets = _model(), [regression_table(40, 8, seed) for seed in range(int(count))]

    def fit_all() -> None:
        for fit in model.sample_many(datasets, seed=1, quiet=True):
            if isinstance(fit, ppl.Error):
                raise fit

    return fit_all


def _read_frame(library: str) -> Call:
    from importlib import import_module

    return partial(read, import_module(library).read_csv("data.csv"))


CALLS: dict[str, Callable[..., Call]] = {
    "sample": lambda: partial(_model().sample, "data.csv", seed=1, quiet=True),
    "sample_again": _sample_again,
    "sample_many": _sample_many,
    "explain": lambda: lambda: str(_model().explain("data.csv")),
    "simulate": lambda: partial(_model().simulate, "data.csv", seed=1),
    "anneal": lambda: partial(_model().anneal, "data.npz", seed=1),
    "stationary": lambda: partial(ppl.stationary, np.loadtxt("matrix.csv", delimiter=",")),
    "load": lambda run: lambda: ppl.load(run)["alpha"],
    "predict": lambda run: partial(_model().simulate, fit=ppl.load(run), seed=1),
    "summary": lambda run: lambda: str(ppl.load(run).summary()),
    "save_nc": lambda run: partial(ppl.load(run).save, "copy.nc"),
    "save_csv": lambda run: partial(ppl.load(run).save, "draws.csv"),
    "save_coda": lambda run: partial(ppl.load(run).save_coda, "coda"),
    "to_arviz": lambda run: ppl.load(run).to_arviz,
    "log_likelihood": lambda run: ppl.load(run).log_likelihood,
    "plot": lambda run: ppl.load(run).plot,
    "report": lambda run: partial(ppl.load(run).report, "report.html"),
    "resume": lambda run: partial(ppl.load(run).resume, draws=2000, quiet=True),
    "compare": lambda *runs: partial(ppl.compare, *map(ppl.load, runs)),
    "read": lambda path: partial(read, path),
    "read_frame": _read_frame,
}


def main() -> None:
    name, *arguments = sys.argv[1:]
    call = CALLS[name](*arguments)
    start = time.perf_counter()
    call()
    print(f"{time.perf_counter() - start:.3f}")


if __name__ == "__main__":
    main()
