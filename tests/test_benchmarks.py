"""The benchmarks still run. Nothing here depends on how long they take."""

import importlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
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


@pytest.fixture
def scoring(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks.scoring")


def test_size_multiplies_the_data(corpus, tmp_path):
    benchmark("simulate_data", tmp_path, "--size", "4").check_returncode()
    for name in MODELS:
        small, large = ((at / name / "data.json").stat().st_size for at in (corpus, tmp_path))
        assert large > 3 * small, name


def test_a_wrong_or_unconverged_answer_scores_nothing(scoring):
    rng = np.random.default_rng(1)

    def run(*chain_means):
        return scoring.score({"x": rng.normal(np.c_[list(chain_means)], 1, (2, 2000))}, seconds=2)

    right, wrong, stuck = run(0, 0), run(0.3, 0.3), run(0, 3)
    assert right.rate == pytest.approx(2000, rel=0.2)
    assert scoring.fault(right, [("jags", run(0, 0)), ("nutpie", stuck)]) is None
    assert re.fullmatch("x is .*, but .* in jags", scoring.fault(wrong, [("jags", right)]))
    assert scoring.fault(stuck, []) == "not converged"


@linux_only
@pytest.mark.skipif(not shutil.which("jags"), reason="needs JAGS")
def test_race_gives_a_ratio_to_jags():
    options = "--sizes 0.1 --tools ppl jags --seconds 0.5"
    done = benchmark("race", "latent_class", *options.split())
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"against jags: geometric mean [\d,.]+× over 1 of 1", done.stdout)


@linux_only
def test_a_race_past_the_cap_scores_nothing():
    done = benchmark("race", "ordinal", "--sizes", "1", "--tools", "ppl", "--cap", "0")
    assert re.search("out of time.*ppl scores nothing", done.stdout), done.stderr
    assert done.returncode == 1
