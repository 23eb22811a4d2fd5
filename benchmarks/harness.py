"""Timing of cold processes on Linux, and the command line and table that the benchmarks share."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PPL = str(Path(sys.executable).with_name("ppl"))
SECONDS, GIB = 300, 8  # the default caps on a process
STATUSES = {None: "out of time", 0: "done", 2: "refused", 3: "not converged"}


@dataclass(frozen=True)
class Outcome:
    """`status` is None past the time cap. `peak_mib` is that of the largest single process."""

    status: int | None
    seconds: float
    peak_mib: float
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Job:
    """A command whose input files are written, and the exit statuses that count as success.

    `remark` says more about a success.
    """

    command: Sequence[str]
    expected: tuple[int, ...] = (0,)
    remark: Callable[[Outcome], str] = lambda outcome: ""


# Writes its inputs into a folder, at a multiple of its usual size.
Prepare = Callable[[Path, float], Job]


@dataclass(frozen=True)
class Case:
    """`about` describes size 1. A case that does not `grow` runs once, at that size."""

    prepare: Prepare
    about: str
    grows: bool = True


def ppl(arguments: str) -> list[str]:
    return [PPL, *arguments.split()]


def measure(job: Job, folder: Path, seconds: float = SECONDS, gib: float = GIB) -> Outcome:
    done = subprocess.run(
        [sys.executable, HERE / "capped.py", str(seconds), str(gib), *job.command],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(HERE.parent)},
        stdout=subprocess.PIPE,
        check=True,
    )
    return Outcome(**json.loads(done.stdout))


def report(name: str, about: str, size: float, job: Job, outcome: Outcome) -> bool:
    """Print a row of the table, and a failure's messages on standard error. True on success."""
    succeeded = outcome.status in job.expected
    status = STATUSES.get(outcome.status, f"exit {outcome.status}")
    result = job.remark(outcome) or status if succeeded else f"**{status}**"
    figures = f"{size:g}× | {outcome.seconds:.2f} | {outcome.peak_mib:,.0f}"
    print(f"| {name} | {about} | {figures} | {result} |", flush=True)
    if not succeeded:
        print(outcome.stderr[-1000:], file=sys.stderr)
    return succeeded


def parse_arguments(
    description: str | None, names: Sequence[str], sizes: Sequence[float]
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="cases:\n  " + "\n  ".join(names),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="cases, or the starts of their names")
    parser.add_argument("--sizes", nargs="+", type=float, default=sizes, help="multiples of 1×")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="cap on each process's time")
    parser.add_argument("--gib", type=float, default=GIB, help="cap on each process's memory")
    parser.add_argument("--keep", type=Path, help="leave the inputs in this folder")
    options = parser.parse_args()
    for start in options.names:
        if not any(name.startswith(start) for name in names):
            parser.error(f"no case starts with {start!r}")
    options.names = [name for name in names if name.startswith(tuple(options.names) or "")]
    return options


def run(description: str | None, cases: Mapping[str, Case], sizes: Sequence[float]) -> int:
    """Time the cases that the command line chooses, and return 1 if any failed."""
    options = parse_arguments(description, list(cases), sizes)
    print("| Case | At 1× | Size | Wall s | Peak MiB | Result |")
    print("| --- | --- | ---: | ---: | ---: | --- |", flush=True)
    successes = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            case = cases[name]
            for size in options.sizes if case.grows else [1]:
                folder = (options.keep or Path(scratch)).resolve() / f"{size:g}x" / name
                folder.mkdir(parents=True, exist_ok=True)
                job = case.prepare(folder, size)
                outcome = measure(job, folder, options.seconds, options.gib)
                successes.append(report(name, case.about, size, job, outcome))
    return int(not all(successes))
