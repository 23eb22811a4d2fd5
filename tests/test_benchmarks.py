"""The benchmarks still run. Nothing here depends on how long they take."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ppl

ROOT = Path(__file__).parent.parent
MODELS = sorted(path.name for path in (ROOT / "benchmarks" / "models").iterdir())

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")


def benchmark(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def results(done):
    """The last cell of each row, by case."""
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()[2:]]
    return {row[0]: row[-1] for row in rows}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    benchmark("simulate_data", folder).check_returncode()
    return folder


@pytest.mark.parametrize("name", MODELS)
def test_both_dialects_parse_and_mention_the_data_and_quantities(corpus, name):
    folder = corpus / name
    data = json.loads((folder / "data.json").read_text())
    quantities = json.loads((folder / "quantities.json").read_text())
    for file in (folder / "model.model", folder / "model.bug"):
        ppl.compile(file)
        words = set(re.findall(r"\w+", file.read_text()))
        assert {*data, *(quantity.partition("[")[0] for quantity in quantities)} <= words


@linux_only
def test_scale_runs_the_chosen_cases():
    done = benchmark("scale", "long_predictor", "syntax", "--sizes", "0.01")
    assert results(done) == {"long_predictor": "done", "syntax_error": "refused"}, done.stderr
    assert done.returncode == 0


@linux_only
def test_features_times_a_call():
    done = benchmark("features", "read_dump", "--sizes", "0.01")
    assert results(done)["read_dump_R"].endswith("s in the call"), done.stderr


@linux_only
def test_a_case_past_the_time_cap_fails():
    done = benchmark("scale", "help", "--seconds", "0")
    assert results(done) == {"help": "**out of time**"}
    assert done.returncode == 1
