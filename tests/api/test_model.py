import pickle
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.run.crews import result_of

TEXT = """
mu ~ Normal(0, 2)
y ~ Normal(mu, 1)
k ~ Categorical([1, 3])
share = k / 3
gap[1] = 7
gap[3] = mu + 1
"""
DATA = {"y": [1.0, None, 2.0]}
QUICK = {"draws": 50, "warmup": 20, "seed": 1, "check": False}


@pytest.fixture(scope="module")
def model():
    return ppl.compile(TEXT)


def test_importing_is_light_and_so_is_a_syntax_error():
    code = (
        "import ppl, sys\n"
        "try: ppl.compile('x ~ ~')\n"
        "except ppl.ModelError: print({'numpy', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_posterior_is_right(model):
    fit = model.sample(DATA, seed=1)
    mu, precision = fit.summary()["mu"], 2.25
    assert fit.converged
    assert abs(mu["mean"] - 3 / precision) < 4 * mu["mcse"]
    assert abs(mu["sd"] ** 2 * precision - 1) < 4 * np.sqrt(2 / mu["ess_bulk"])


def test_fixed_and_undefined_elements_are_filled_in_and_not_judged(model):
    fit = model.sample(DATA, **QUICK)
    assert list(fit.summary()) == ["mu", "y[2]", "k", "share", "gap[3]"]
    assert (fit["y"][..., [0, 2]] == [1, 2]).all()
    assert (fit["gap[1]"] == 7).all() and np.isnan(fit["gap[2]"]).all()
    np.testing.assert_allclose(fit["gap[3]"], fit["mu"] + 1)
    kinds = {name: (each.discrete, each.derived) for name, each in fit.record.quantities.items()}
    assert kinds["mu"] == (False, False) and kinds["k"] == (True, False)
    assert kinds["share"] == (True, True) and kinds["gap"] == (False, True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit))["mu"], fit["mu"])


def test_elements_and_the_deviance_can_be_monitored(model):
    fit = model.sample(DATA, monitor="y[2], mu,deviance", **QUICK)
    assert list(fit) == ["y[2]", "mu", "deviance"]
    exact = -2 * stats.norm.logpdf([1, 2], fit["mu"][..., None]).sum(axis=-1)
    np.testing.assert_allclose(fit["deviance"], exact)


def test_set_overrides_the_data(model):
    fit = model.sample({"y": [5, 5, 5]}, set=DATA, **QUICK)
    np.testing.assert_array_equal(fit["mu"], model.sample(DATA, **QUICK)["mu"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chains": 0}, "chains must be a whole number"),
        ({"draws": 2.5}, "draws must be a whole number"),
        ({"draws": float("nan")}, "draws must be a whole number"),
        ({"thin": "2"}, "thin must be a whole number"),
        ({"jobs": True}, "jobs must be a whole number"),
        ({"seed": -1}, "the seed must be"),
        ({"draws": 10, "ess": 10}, "give only one"),
        ({"draws": 10**11}, "GiB"),
        ({"draw": 10}, "did you mean 'draws'"),
        ({"check": False}, "needs a fixed number"),
        ({"monitor": "shar"}, "did you mean 'share'"),
        ({"monitor": "y[4]"}, "from 1 to 3"),
        ({"monitor": "y[1,1]"}, "has no index"),
        ({"monitor": "mu[1]"}, "does not index"),
        ({"monitor": []}, "names nothing"),
        ({"monitor": 3}, "as text"),
        ({"step": "mu"}, "has no kind"),
        ({"init": [{"mu": 1}] * 3}, "3 sets of starting values for 4 chains"),
        ({"executor": 3}, "must be a concurrent.futures.Executor"),
        ({"checkpoint": "run.txt"}, "extension"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(ppl.UsageError, match=message):
        model.sample(DATA, **options)


def test_compile_reads_paths_and_finds_bad_calls(tmp_path):
    path = tmp_path / "a.model"
    path.write_text("x ~ Normall(0, 1)")
    with pytest.raises(ppl.ModelError, match=r"a\.model:1:5"):
        ppl.compile(path)
    with pytest.raises(ppl.UsageError, match="name of a file"):
        ppl.compile(str(path))


def test_unused_data_warn_and_a_misspelling_is_refused(model):
    with pytest.warns(ppl.Notice, match="does not use 'extra'"):
        model.sample(DATA | {"extra": 1}, **QUICK)
    with pytest.raises(ppl.DataError, match="'Y'"):
        model.sample({"Y": [1, 2, 3]})


def test_the_valid_reading_is_chosen_and_two_need_a_dialect():
    loop = ppl.compile("model { for (i in 1:N-1) { x[i] ~ dnorm(0, 1) } }")
    assert loop.simulate({"N": 4}, draws=2)["x"].shape == (2, 3)
    text = "model { x ~ dnorm(trunc(a), 1.0E12) }"
    assert ppl.compile(text).simulate({"a": 1.5}, draws=1)["x"].round() == 1
    with pytest.raises(ppl.ModelError, match="--dialect"):
        ppl.compile(text).sample({"a": -1.5})
    assert ppl.compile(text, dialect="jags").simulate({"a": -1.5}, draws=1)["x"].round() == -1


def test_a_data_block_runs_once_from_the_seed(tmp_path):
    model = ppl.compile(
        "data { m <- 2 * a; for (i in 1:3) { y[i] ~ dnorm(m, 100) } }"
        "model { mu ~ dnorm(0, 0.01); for (i in 1:3) { y[i] ~ dnorm(mu, 100) } }"
    )
    one, same, other = (model.sample({"a": 5}, **QUICK | {"seed": seed}) for seed in (1, 1, 2))
    y = one.record.data.arrays["y"]
    assert one.record.observed == ("y",) and abs(y - 10).max() < 0.5
    assert (y == same.record.data.arrays["y"]).all() and (y != other.record.data.arrays["y"]).all()
    one.save(tmp_path / "run.nc")
    longer = ppl.load(tmp_path / "run.nc").resume(draws=60, check=False)
    np.testing.assert_array_equal(
        longer["mu"], model.sample({"a": 5}, **QUICK | {"draws": 60})["mu"]
    )


def test_stationary_distributions():
    np.testing.assert_allclose(ppl.stationary([[0.7, 0.3], [0.5, 0.5]]), [5 / 8, 3 / 8])
    np.testing.assert_allclose(ppl.stationary([[0, 1], [1, 0]]), [0.5, 0.5])
    np.testing.assert_allclose(ppl.stationary([[0.5, 0.5], [0, 1]]), [0, 1])
    for matrix, message in [
        (np.eye(2), r"2 closed classes of states, \{1\} and \{2\}"),
        ([[0.7, 0.5], [0.3, 0.5]], "transpose"),
        ([[1.5, -0.5], [0.5, 0.5]], "row 1, column 2"),
        ([[0.5, 0.5]], "square"),
    ]:
        with pytest.raises(ppl.DataError, match=message):
            ppl.stationary(matrix)


def test_the_manuals_example_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    script = tmp_path / "example.py"
    script.write_text(manual.split("```python\n")[1].split("```")[0], encoding="utf-8")
    assert "Converged" in subprocess.check_output([sys.executable, script], text=True)


def test_a_missing_censored_value_is_pointed_out():
    model = ppl.compile("r ~ Gamma(1, 1); t ~ Censored(Exponential(r), upper=3)")
    with pytest.warns(ppl.Notice, match="not as censored"):
        model.explain({"t": [1, None, 3]})


def test_a_task_that_kills_its_workers_is_an_error():
    distributed = pytest.importorskip("distributed")
    future = Future()
    future.set_exception(distributed.KilledWorker("chain", SimpleNamespace(address="w"), 3))
    with pytest.raises(ppl.SamplingError, match="lost a task"):
        result_of(future)


def test_text_columns_that_index_one_axis_share_their_codes():
    text = "skill[1:3] ~ Normal(0, 1); gap ~ Normal(skill[home] - skill[away], 1)"
    named = {"home": ["Ayr", "Bath", "Ayr"], "away": ["Bath", "Cork", "Cork"], "gap": [1, 2, 4]}
    coded = named | {"home": [1, 2, 1], "away": [2, 3, 3]}
    one, other = (ppl.compile(text).sample(each, seed=1) for each in (named, coded))
    np.testing.assert_array_equal(one["skill"], other["skill"])
    assert list(one.summary()) == ["skill[Ayr]", "skill[Bath]", "skill[Cork]"]
