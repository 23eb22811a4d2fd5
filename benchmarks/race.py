"""Race ppl against JAGS and nutpie on the models of benchmarks/models, and print a Markdown table.

    python -m benchmarks.race [NAME ...] [--sizes 1 10] [--tools ppl jags nutpie] [--seconds S]

A tool's figure is the least bulk ESS, over the model's listed quantities, per CPU second of
sampling, with two chains in turn on one core. JAGS scores the better of its default and glm
samplers. nutpie scores the better of its diagonal and low-rank metrics, on the models that have a
hand-tuned version in benchmarks/pymc_models, under the Python that PEER_PYTHON names. A peer's
figure is marked † if its run had not converged, which makes the figure rough.

Cold time and peak memory are those of a whole `ppl sample` process that runs, with its default
chains and threads, until the variables of those quantities have converged. ppl scores nothing if
either of its runs has not converged, or if a mean disagrees with that of a converged peer.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import harness
from benchmarks.harness import Job, Outcome
from benchmarks.runners import variables
from benchmarks.scoring import Score, fault, score
from benchmarks.simulate_data import STUDIES, write_study

SETTINGS = {"ppl": ["default"], "jags": ["default", "glm"], "nutpie": ["diag", "low_rank"]}
BEST = "the best peer"


@dataclass
class Race:
    """One model at one size. `scores` has an entry for each tool and setting that counts."""

    folder: Path
    size: float
    scores: list[tuple[str, Score]] = field(default_factory=list)
    cold: Outcome | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def quantities(self) -> list[str]:
        return json.loads((self.folder / "quantities.json").read_text())

    def execute(self, label: str, command: Sequence[str], cap: float) -> Outcome:
        """Run a command in the folder, and note a failure."""
        outcome = harness.measure(Job(command), self.folder, cap)
        if outcome.status != 0:
            status = harness.STATUSES.get(outcome.status, f"exit {outcome.status}")
            self.notes.append(f"{label}: {status}")
            print(outcome.stdout[-500:], outcome.stderr[-1000:], file=sys.stderr)
        return outcome

    def run(self, tool: str, seconds: float, cap: float) -> None:
        tuned = harness.HERE / "pymc_models" / f"{self.folder.name}.py"
        if tool == "nutpie" and not tuned.exists():
            return
        python = os.environ["PEER_PYTHON"] if tool == "nutpie" else sys.executable
        one_core = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
        for setting in SETTINGS[tool]:
            command = [*one_core, python, "-m", "benchmarks.runners", tool, setting, str(seconds)]
            if self.execute(f"{tool} ({setting})", command, cap).status == 0:
                with np.load(self.folder / "run.npz") as run:
                    draws = dict(zip(self.quantities, run["draws"], strict=True))
                    self.scores.append((tool, score(draws, float(run["seconds"]))))

    def run_cold(self, cap: float) -> None:
        flags = f"--data data.json --monitor {','.join(variables(self.quantities))} --seed 1"
        self.cold = self.execute(
            "cold run", harness.ppl(f"sample model.model {flags} --quiet"), cap
        )

    def judge(self) -> None:
        """Strike ppl's score out unless it can be believed."""
        peers = [(tool, each) for tool, each in self.scores if tool != "ppl"]
        ours, cold = self.best("ppl"), self.cold
        reason = fault(ours, peers) if ours and cold and cold.status == 0 else "no answer"
        if reason:
            self.scores = peers
            self.notes.append(f"**ppl scores nothing: {reason}**")
        elif not any(each.converged for _, each in peers):
            self.notes.append("no converged peer to check against")

    def best(self, tool: str) -> Score | None:
        scores = (each for name, each in self.scores if name == tool)
        return max(scores, key=lambda each: each.rate, default=None)

    def ratios(self) -> dict[str, float]:
        """ppl's figure over that of each peer that has one, and over the best of them."""
        ours = self.best("ppl")
        peers = {tool: self.best(tool) for tool in SETTINGS if tool != "ppl"}
        ratios = {tool: ours.rate / peer.rate for tool, peer in peers.items() if ours and peer}
        return ratios | {BEST: min(ratios.values())} if ratios else {}


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def print_race(race: Race, tools: Sequence[str]) -> None:
    scores = map(race.best, tools)
    rates = [figure(s.rate) + ("" if s.converged else "†") if s else "-" for s in scores]
    cold, ratios = race.cold, race.ratios()
    costs = ["-", "-"]
    if cold and cold.status == 0:
        costs = [f"{cold.seconds:.1f}", f"{cold.peak_mib:,.0f}"]
    ratio = f"{figure(ratios[BEST])}×" if ratios else "-"
    print_row(race.folder.name, f"{race.size:g}×", *rates, *costs, ratio, "; ".join(race.notes))


def print_means(races: Sequence[Race], size: float) -> None:
    for peer in [*SETTINGS, BEST]:
        ratios = {race.folder.name: race.ratios()[peer] for race in races if peer in race.ratios()}
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            print(
                f"- Size {size:g}×, against {peer}: geometric mean "
                f"{figure(geometric_mean(ratios.values()))}× over {len(ratios)} of {len(races)} "
                f"models; least {figure(ratios[worst])}× ({worst})."
            )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="models:\n  " + "\n  ".join(STUDIES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="models (default: all)")
    parser.add_argument("--sizes", nargs="+", type=float, default=[1, 10], help="multiples of 1×")
    parser.add_argument("--tools", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seconds", type=float, default=10, help="sampling time to aim for")
    parser.add_argument("--cap", type=float, default=180, help="cap on each process's seconds")
    options = parser.parse_args()
    if unknown := set(options.names) - set(STUDIES):
        parser.error(f"no model is named {min(unknown)!r}")
    if "jags" in options.tools and not shutil.which("jags"):
        parser.error("install JAGS, or leave jags out of --tools")
    if "nutpie" in options.tools and not shutil.which(os.environ.get("PEER_PYTHON", "")):
        parser.error("set PEER_PYTHON to a Python with pymc and nutpie, or leave nutpie out")
    return options


def run_race(folder: Path, size: float, options: argparse.Namespace) -> Race:
    race = Race(folder, size)
    for tool in options.tools:
        race.run(tool, options.seconds, options.cap)
    if "ppl" in options.tools:
        race.run_cold(options.cap)
        race.judge()
    print_race(race, options.tools)
    return race


def main() -> int:
    """Return 1 if ppl scored nothing on some model."""
    options = parse_arguments()
    figures = [f"{tool} ESS/s" for tool in options.tools] + [
        "Cold s",
        "Peak MiB",
        "ppl / best peer",
    ]
    print_row("Model", "Size", *figures, "Notes")
    print_row("---", "---:", *["---:"] * len(figures), "---")
    with tempfile.TemporaryDirectory() as scratch:
        races = [
            run_race(write_study(name, Path(scratch), size), size, options)
            for size in options.sizes
            for name in options.names or STUDIES
        ]
    print()
    for size in options.sizes:
        print_means([race for race in races if race.size == size], size)
    return int("ppl" in options.tools and not all(race.best("ppl") for race in races))


if __name__ == "__main__":
    sys.exit(main())
