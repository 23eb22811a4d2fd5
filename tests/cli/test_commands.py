import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import ppl
from ppl import cli
from ppl.cli import arguments, commands

SAMPLE = "sample a.model --data y.csv --seed 1"
COMMAND = [sys.executable, "-m", "ppl"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PPL_DEBUG", raising=False)
    Path("a.model").write_text("μ ~ Normal(0, 10)\ny ~ Normal(μ, 1)\n", encoding="utf-8")
    Path("y.csv").write_text("y\n1\n2\n3\n")
    Path("chain.json").write_text("[[0.7, 0.3], [0.5, 0.5]]")

    def run(line, status=0):
        found = cli.run(line.split())
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def test_an_analysis_from_sampling_to_comparison(run):
    sampled = json.loads(run(f"{SAMPLE} --json --out a.nc --log-likelihood").out)
    assert sampled["converged"] and sampled["seed"] == 1
    assert json.loads(run("summary a.nc --json --out a.csv --coda a- --plot a.png").out) == sampled
    assert Path("a.csv").read_text(encoding="utf-8").startswith("chain,draw,μ\n1,1,")
    assert Path("a-index.txt").exists() and Path("a.png").read_bytes().startswith(b"\x89PNG")
    run("resume a.nc --draws 1500 --out b.nc")
    np.testing.assert_array_equal(ppl.load("b.nc")["μ"][:, :1000], ppl.load("a.nc")["μ"])
    assert set(json.loads(run("compare a.nc b.nc --json").out)["models"]) == {"a.nc", "b.nc"}
    assert "posterior predictive" in run("simulate a.model --fit a.nc --draws 5 --out y.json").out
    assert np.shape(json.loads(Path("y.json").read_text())["y"]) == (5, 3)
    run("simulate a.model --data y.csv --out prior.nc")
    assert "no fitted model" in run("resume prior.nc", 2).err
    assert "already has 1,500" in run("resume b.nc --draws 10", 2).err


def test_too_few_draws_exit_3_and_are_still_written(run):
    printed = run(f"{SAMPLE} --draws 20 --set y=[4,5] --set unused=1 --out a.csv", 3)
    assert printed.err.startswith("warning: the model does not use 'unused'")
    assert "warning: Not converged" in printed.err and "4 chains of 20 draws" in printed.out
    assert len(Path("a.csv").read_text(encoding="utf-8").splitlines()) == 81


def test_explain_and_report(run):
    [step] = json.loads(run("explain a.model --data y.csv --json").out)["steps"]
    assert (step["variables"], step["kind"]) == (["μ"], "gibbs")
    assert run("explain a.model --data y.csv --dot").out.startswith("digraph")
    run(f"{SAMPLE} --out a.nc")
    assert run("report a.nc --out a.html").err == ""
    assert "Converged" in Path("a.html").read_text(encoding="utf-8")


def test_anneal(run):
    mode = json.loads(run("anneal a.model --data y.csv --seed 1 --json --out mode.csv").out)
    assert mode["values"]["μ"] == pytest.approx(6 / 3.01, abs=0.05)
    assert f"μ,{mode['values']['μ']}" in Path("mode.csv").read_text(encoding="utf-8")


def test_stationary(run):
    line = "stationary chain.json --start 0.5,0.5 --tolerance 0.001 --trace --json"
    found = json.loads(run(line).out)
    np.testing.assert_allclose(found["stationary"], [0.625, 0.375])
    np.testing.assert_allclose(np.array(found["trace"])[:5, 0], [0.5, 0.6, 0.62, 0.624, 0.6248])
    assert "trace" not in run("stationary chain.json --json").out
    Path("flip.csv").write_text("0,1\n1,0\n")
    printed = run("stationary flip.csv --start 1,0 --trace")
    assert "periodic" in printed.err and printed.out.split()[-2:] == ["0.5", "0.5"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("sampel a.model", "did you mean 'sample'"),
        ("sample absent.model", "cannot read the file"),
        (f"{SAMPLE} --draw 10", "did you mean '--draws'"),
        (f"{SAMPLE} --draws ten", "invalid number"),
        (f"{SAMPLE} --draws 1e11", "GiB"),
        (f"{SAMPLE} --draws 10 --ess 10", "not allowed with"),
        (f"{SAMPLE} --out y.csv", "overwrite an input"),
        (f"{SAMPLE} --out absent/a.nc", "cannot write"),
        (f"{SAMPLE} --coda absent/a", "cannot write"),
        (f"{SAMPLE} --out a.csv --log-likelihood", "end the name with .nc"),
        (f"{SAMPLE} --set y", "NAME=VALUE"),
        ("summary y.csv", "not a saved run"),
        ("report a.nc", "required: --out"),
        ("stationary chain.json --trace --start 1,1", "sum to 1"),
    ],
)
def test_mistakes_exit_2(run, line, message):
    printed = run(line, 2)
    assert message in printed.err and not printed.out


def test_a_fault_of_ours_says_so(run, monkeypatch):
    monkeypatch.setattr(commands, "sample", lambda _: 1 / 0)
    printed = run(SAMPLE, 1)
    assert "a bug in ppl" in printed.err and "Traceback" not in printed.err
    monkeypatch.setenv("PPL_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        run(SAMPLE)


def test_the_manual_names_every_flag(run):
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text(encoding="utf-8")
    for command in arguments.COMMANDS:
        flags = {word for word in run(f"{command} --help").out.split() if word.startswith("--")}
        assert f"ppl {command}" in manual
        assert [flag for flag in flags if flag.strip(",]") not in manual] == []


def test_an_ascii_terminal_and_a_closed_pipe_are_harmless(run):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        COMMAND + SAMPLE.split(), stdout=writer, stderr=subprocess.PIPE, env=environment
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_control_c_keeps_a_run_that_resumes(run):
    code = "import ppl.cli, ppl.run.driver as d; d.CHECKPOINT_SECONDS = 0.3; ppl.cli.main()"
    words = f"{SAMPLE} --draws 1e6 --thin 5000 --jobs 1 --out a.nc".split()
    with subprocess.Popen([sys.executable, "-c", code, *words], stdout=subprocess.PIPE) as process:
        try:
            while not Path("a.nc").exists() and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert b"interrupted" in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 130
    part = ppl.load("a.nc")
    longer = part.resume(draws=part.record.draw_count + 5, check=False)
    np.testing.assert_array_equal(longer["μ"][:, :-5], part["μ"])


def test_resuming_keeps_the_log_likelihood_and_spares_the_data(run):
    run(f"{SAMPLE} --draws 1000 --out a.nc --log-likelihood")
    assert "overwrite an input" in run("resume a.nc --draws 1000000000 --out y.csv", 2).err
    run("resume a.nc --draws 1500")
    with h5py.File("a.nc") as file:
        assert file["log_likelihood/draw"][-1] > 1000
