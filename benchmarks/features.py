"""Time every command, API call and data reader at three sizes, and print a Markdown table.

    python -m benchmarks.features [NAME ...] [--sizes 1 10 100]

Wall time and peak memory are those of a whole cold process. For the API and the readers, the
result gives the time of the call alone. Rows and groups grow together, and so do stored draws.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness, workloads
from benchmarks.harness import Case, Job, Outcome, ppl
from benchmarks.workloads import scaled, write_model

TABLE = "1,000 rows in 20 groups"
RUN = "a run of 4 × 1,000 draws, on 1,000 rows in 20 groups"
IMAGE = "64 × 64 pixels"
MATRIX = "100 × 100 transitions"


def table(folder: Path, size: float) -> str:
    return workloads.regression(folder, scaled(1000, size), scaled(20, size))


def image(folder: Path, size: float) -> str:
    return workloads.ising(folder, scaled(64, size**0.5))


def matrix(folder: Path, size: float) -> str:
    transitions = workloads.transition_matrix(scaled(100, size**0.5))
    np.savetxt(folder / "matrix.csv", transitions, delimiter=",")
    return "matrix.csv"


def saved_run(folder: Path, size: float, seed: int = 1) -> str:
    """The path of a run that is made once for all the cases of a size."""
    arguments, run = table(folder, size), f"../run{seed}.nc"
    if not (folder / run).exists():
        flags = f"--draws 1000 --seed {seed} --quiet --out {run}"
        sys.stderr.write(harness.measure(Job(ppl(f"sample {arguments} {flags}")), folder).stderr)
    return run


def two_runs(folder: Path, size: float) -> str:
    return f"{saved_run(folder, size)} {saved_run(folder, size, seed=2)}"


def model_and_run(folder: Path, size: float) -> str:
    return f"model.model --fit {saved_run(folder, size)}"


Inputs = Callable[[Path, float], str]


def command(template: str, inputs: Inputs, about: str) -> Case:
    """A command line, in which `{}` stands for what `inputs` returns."""
    return Case(lambda at, size: Job(ppl(template.format(inputs(at, size)))), about)


def call(template: str, inputs: Inputs, about: str, grows: bool = True) -> Case:
    """The same for one of `calls.CALLS` and its arguments."""

    def prepare(folder: Path, size: float) -> Job:
        arguments = template.format(inputs(folder, size)).split()
        return Job(
            [sys.executable, "-m", "benchmarks.calls", *arguments],
            remark=lambda outcome: f"{outcome.stdout.split()[-1]} s in the call",
        )

    return Case(prepare, about, grows)


def _r_vectors(rows: pd.DataFrame, assign: str) -> list[str]:
    return [f"{name} {assign} c({', '.join(map(str, rows[name]))})" for name in rows]


def _rectangular(rows: pd.DataFrame) -> str:
    return rows.add_suffix("[]").to_csv(sep=" ", index=False) + "END\n"


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "data.csv": lambda rows, path: rows.to_csv(path, index=False),
    "labels.csv": lambda rows, path: rows.assign(group=rows.group.map("site {}".format)).to_csv(
        path, index=False
    ),
    "decimal_commas.csv": lambda rows, path: rows.to_csv(path, index=False, sep=";", decimal=","),
    "spaces.txt": lambda rows, path: rows.to_csv(path, index=False, sep=" "),
    "columns.json": lambda rows, path: path.write_text(json.dumps(rows.to_dict("list"))),
    "records.json": lambda rows, path: rows.to_json(path, orient="records"),
    "sheet.xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "arrays.npz": lambda rows, path: np.savez(path, **dict(rows.items())),
    "dump.R": lambda rows, path: path.write_text("\n".join(_r_vectors(rows, "<-"))),
    "bugs_list.txt": lambda rows, path: path.write_text(
        f"list({', '.join(_r_vectors(rows, '='))})"
    ),
    "rectangular.txt": lambda rows, path: path.write_text(_rectangular(rows)),
}


def reader(template: str, file: str) -> Case:
    def write(folder: Path, size: float) -> str:
        WRITERS[file](workloads.regression_table(scaled(10_000, size), 100), folder / file)
        return file

    return call(template, write, "10,000 rows × 3 columns")


def small_fits(folder: Path, size: float) -> str:
    write_model(folder, workloads.REGRESSION)
    return "1000"


def cold_start(folder: Path, size: float) -> Job:
    return Job(ppl(f"sample {workloads.regression(folder, 150, 30)} --seed 1 --quiet"))


def restoration(folder: Path, size: float) -> Job:
    def wrong_pixels(outcome: Outcome) -> str:
        restored = json.loads(outcome.stdout)["values"]["x"]
        return f"{np.mean(restored != workloads.picture(128)):.1%} wrong"

    return Job(ppl(f"anneal {workloads.ising(folder, 128)} --seed 1 --json"), remark=wrong_pixels)


def refusal(text: str, about: str, flags: str = "") -> Case:
    def cause(outcome: Outcome) -> str:
        return "refused: " + outcome.stderr.partition("error: ")[2].partition("\n")[0][:100]

    def prepare(folder: Path, size: float) -> Job:
        return Job(ppl(f"sample {write_model(folder, text)} --seed 1 {flags}"), (2,), cause)

    return Case(prepare, about, grows=False)


CASES = {
    "cli_sample": command("sample {} --seed 1 --quiet", table, TABLE),
    "cli_explain": command("explain {}", table, TABLE),
    "cli_simulate": command("simulate {} --seed 1 --out prior.csv", table, TABLE),
    "cli_predict": command("simulate {} --seed 1 --out replicates.nc", model_and_run, RUN),
    "cli_anneal": command("anneal {} --seed 1 --out mode.json", image, IMAGE),
    "cli_stationary": command("stationary {} --trace", matrix, MATRIX),
    "cli_summary": command("summary {}", saved_run, RUN),
    "cli_report": command("report {} --out report.html", saved_run, RUN),
    "cli_compare": command("compare {}", two_runs, RUN),
    "cli_resume": command("resume {} --draws 2000 --quiet --out longer.nc", saved_run, RUN),
    **{
        f"api_{name}": call(name, table, TABLE)
        for name in ("sample", "sample_again", "explain", "simulate")
    },
    "api_anneal": call("anneal", image, IMAGE),
    "api_stationary": call("stationary", matrix, MATRIX),
    **{
        f"api_{name}": call(name + " {}", saved_run, RUN)
        for name in (
            *("load", "summary", "save_nc", "save_csv", "save_coda", "to_arviz"),
            *("log_likelihood", "predict", "plot", "report", "resume"),
        )
    },
    "api_compare": call("compare {}", two_runs, RUN),
    **{f"read_{file.replace('.', '_')}": reader("read {}", file) for file in WRITERS},
    "read_pandas": reader("read_frame pandas", "data.csv"),
    "read_polars": reader("read_frame polars", "data.csv"),
    "cold_start": Case(cold_start, "150 rows in 30 groups; target 2.5 s", grows=False),
    "small_fits": call(
        "sample_many {}", small_fits, "1,000 fits of 40 rows in 8 groups; target 60 s", grows=False
    ),
    "restoration": Case(
        restoration, "128 × 128 pixels, 20% wrong; target 5 s, 3% wrong", grows=False
    ),
    "refuse_loop": refusal("for i in 1:10^12 { x[i] ~ Normal(0, 1) }", "a loop to 10^12"),
    "refuse_array": refusal("x[1:10^6, 1:10^6] ~ Normal(0, 1)", "an array of 10^12 elements"),
    "refuse_brackets": refusal(
        f"x ~ Normal({'(' * 10_000}0{')' * 10_000}, 1)", "10,000 nested brackets"
    ),
    "refuse_power": refusal("x ~ Normal(9^9^9^9, 1)", "9^9^9^9"),
    "refuse_draws": refusal("x[1:1000] ~ Normal(0, 1)", "10^9 draws", "--draws 1000000000"),
}

if __name__ == "__main__":
    sys.exit(harness.run(__doc__, CASES, sizes=[1, 10, 100]))
