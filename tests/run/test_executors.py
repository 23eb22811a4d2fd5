import json
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import sympy

import ppl
from ppl import cli
from ppl.run import driver

TEXT = "mu ~ Normal(0, 10)\ntheta[1:3] ~ Normal(mu, 1)\ny ~ Normal(theta, 1)"
DATA = {"y": [1.0, 3.0, 2.0]}
OPTIONS = {"seed": 1, "warmup": 30, "chains": 2, "ess": 200}


@pytest.fixture(scope="module")
def model():
    return ppl.compile(TEXT)


@pytest.fixture(scope="module")
def local(model):
    return model.sample(DATA, **OPTIONS)


def test_threads_give_the_same_draws(model, local):
    with ThreadPoolExecutor(2) as pool:
        fit = model.sample(DATA, executor=pool, **OPTIONS)
    np.testing.assert_array_equal(fit["theta"], local["theta"])
    np.testing.assert_array_equal(fit.record.states, local.record.states)
    with pytest.raises(ppl.SamplingError, match="takes no work"):
        model.sample(DATA, executor=pool)


def test_processes_give_the_same_draws_and_learn_declared_distributions():
    x, s = sympy.symbols("x s", positive=True)
    ppl.declare("Radial", x, [s], sympy.log(x) - 2 * sympy.log(s) - x**2 / (2 * s**2))
    model = ppl.compile("s ~ Gamma(2, 1)\ny ~ Radial(s)")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        fit = model.sample(DATA, executor=pool, **OPTIONS)
        with pytest.warns(ppl.Notice, match="below the support of Radial"):
            good, bad = model.sample_many([DATA, {"y": [-1]}], executor=pool, **OPTIONS)
    np.testing.assert_array_equal(fit["s"], model.sample(DATA, **OPTIONS)["s"])
    assert good.converged and isinstance(bad, ppl.DataError)


def test_dask_survives_a_killed_worker(model, local, monkeypatch, tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        workers, after_leg = list(client.run(os.getpid).values()), driver._Run._after_leg

        def killing(run, *arguments):
            after_leg(run, *arguments)
            if workers:
                os.kill(workers.pop(), signal.SIGKILL)

        monkeypatch.setattr(driver._Run, "_after_leg", killing)
        fit = model.sample(DATA, executor=client, **OPTIONS)
        (tmp_path / "a.model").write_text(TEXT)
        words = ["sample", str(tmp_path / "a.model"), "--set", "y=[1,3,2]", "--json"]
        words += [f"--{name}={value}" for name, value in OPTIONS.items()]
        capsys.readouterr()
        assert cli.run([*words, "--scheduler", cluster.scheduler_address]) == 0
        assert json.loads(capsys.readouterr().out) == local.summary().to_json()
        [many] = model.sample_many([DATA], executor=client.get_executor(), **OPTIONS)
    assert not workers
    np.testing.assert_array_equal(fit["theta"], local["theta"])
    np.testing.assert_array_equal(many["mu"], model.sample_many([DATA], **OPTIONS)[0]["mu"])


def test_one_failed_data_set_loses_no_others(model):
    datasets = [DATA, {"y": [1.0]}, {"y": [11.0, 13.0, 12.0]}, DATA]
    with pytest.warns(ppl.Notice, match="1 of 4 data sets failed"):
        first, failed, third, fourth = model.sample_many(datasets, jobs=2, **OPTIONS)
    assert isinstance(failed, ppl.Error)
    assert third["mu"].mean() > first["mu"].mean() + 5
    assert first.seed != fourth.seed
    again = model.sample(DATA, **OPTIONS | {"seed": fourth.seed})
    np.testing.assert_array_equal(again["mu"], fourth["mu"])
