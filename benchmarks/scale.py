"""Time `ppl` on large inputs, from a cold start, and print a Markdown table.

    python -m benchmarks.scale [NAME ...] [--sizes 0.01 0.1 1]

Settings are the defaults, except where a case counts sweeps or stops at the first draw.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks import harness, workloads
from benchmarks.harness import Case, Job, Prepare, ppl
from benchmarks.workloads import scaled

Workload = Callable[[Path, float], str]


def converge(workload: Workload) -> Prepare:
    def prepare(folder: Path, size: float) -> Job:
        command = ppl(f"sample {workload(folder, size)} --seed 1 --quiet")
        return Job(command, remark=lambda outcome: "converged")

    return prepare


def sweep(workload: Workload, flags: str) -> Prepare:
    """A run too short to converge."""

    def prepare(folder: Path, size: float) -> Job:
        command = ppl(f"sample {workload(folder, size)} {flags} --seed 1 --quiet")
        return Job(command, (0, 3), lambda outcome: "done")

    return prepare


def image(folder: Path, size: float) -> str:
    return workloads.ising(folder, scaled(1024, size**0.5))


def syntax_error(folder: Path, size: float) -> Job:
    return Job(ppl(f"sample {workloads.write_model(folder, 'x ~ Normal(0, 1))')}"), (2,))


FIRST_DRAW = "--warmup 0 --draws 1"

CASES = {
    "regression": Case(
        converge(
            lambda at, size: workloads.regression(at, scaled(10**6, size), scaled(10**4, size))
        ),
        "CSV of 1,000,000 rows in 10,000 groups; target 20 s, 1 GiB",
    ),
    "logistic": Case(
        converge(lambda at, size: workloads.logistic(at, scaled(100_000, size), 50)),
        "100,000 rows × 50 predictors; target 60 s",
    ),
    "occupancy": Case(
        converge(lambda at, size: workloads.occupancy(at, scaled(5000, size), 10, 3)),
        "5,000 sites × 10 years × 3 visits; target 60 s",
    ),
    "state_space": Case(
        converge(lambda at, size: workloads.state_space(at, scaled(100_000, size))),
        "100,000 steps; target 60 s",
    ),
    "ising_sample": Case(
        sweep(image, "--chains 1 --warmup 50 --draws 50"),
        "1,024 × 1,024 pixels, 100 sweeps of one chain; target 10 s",
    ),
    "ising_anneal": Case(
        lambda at, size: Job(ppl(f"anneal {image(at, size)} --sweeps 100 --seed 1")),
        "1,024 × 1,024 pixels, 100 sweeps; target 10 s",
    ),
    "many_statements": Case(
        sweep(lambda at, size: workloads.many_statements(at, 5 * scaled(100, size)), FIRST_DRAW),
        "500 statements, first draw; target 15 s",
    ),
    "long_predictor": Case(
        sweep(lambda at, size: workloads.long_predictor(at, scaled(200, size)), FIRST_DRAW),
        "200 terms, first draw; target 15 s",
    ),
    "help": Case(lambda at, size: Job(ppl("--help")), "target 0.3 s", grows=False),
    "syntax_error": Case(syntax_error, "target 0.5 s", grows=False),
}

if __name__ == "__main__":
    sys.exit(harness.run(__doc__, CASES, sizes=[1]))
