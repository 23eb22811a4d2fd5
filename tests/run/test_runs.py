import signal
import warnings
from pathlib import Path

import numpy as np
import pytest
from harness.moments import assert_moments

import ppl
from ppl.run import driver, monitors, stopping

TEXT = """
mu ~ Normal(0, 10)
tau ~ Gamma(3, 2)
theta[1:6] ~ Normal(mu, precision=tau)
y ~ Normal(theta, 1)
twice = 2 * theta
again ~ Normal(mu, 1)
"""
DATA = {"y": [1.0, 3.0, 2.0, None, 0.0, 4.0]}
SLOW = "x ~ Normal(0, 1)\ny ~ Normal(x, 0.1)\nz ~ Normal(y, 10)"
SLOWLY = {"step": {"x": "gibbs", "y": "gibbs"}, "seed": 1}


@pytest.fixture(scope="module")
def model():
    return ppl.compile(TEXT)


@pytest.fixture(scope="module")
def slow():
    return ppl.compile(SLOW)


def assert_same(one, other):
    assert list(one.record.quantities) == list(other.record.quantities)
    for name, quantity in one.record.quantities.items():
        np.testing.assert_array_equal(quantity.draws, other.record.quantities[name].draws)
        np.testing.assert_array_equal(quantity.moments, other.record.quantities[name].moments)
    for field in "states", "state_draws", "divergences", "warmup", "thin":
        np.testing.assert_array_equal(getattr(one.record, field), getattr(other.record, field))


def press_control_c(monkeypatch, after_legs):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    legs, after_leg = iter(range(1, 10**6)), driver._Run._after_leg

    def counting(run, *arguments):
        after_leg(run, *arguments)
        run._leg_sweeps = min(run._leg_sweeps, 700)
        if next(legs) == after_legs:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(driver._Run, "_after_leg", counting)


def test_draws_depend_on_the_seed_and_not_on_jobs(model):
    one, two, other = (
        model.sample(DATA, draws=700, seed=seed, jobs=jobs, check=False)
        for seed, jobs in [(1, 1), (1, 3), (2, 1)]
    )
    assert_same(one, two)
    assert not np.array_equal(one["mu"], other["mu"])
    assert not np.array_equal(one["mu"][0], one["mu"][1])


@pytest.mark.parametrize("monitor", [None, "mu,again"])
def test_a_resumed_run_equals_an_unbroken_one(model, tmp_path, monitor):
    options = {"thin": 2, "seed": 1, "monitor": monitor, "check": False}
    whole = model.sample(DATA, draws=8000, **options)
    model.sample(DATA, draws=3001, jobs=1, **options).save(tmp_path / "run.nc")
    assert_same(ppl.load(tmp_path / "run.nc").resume(draws=8000, jobs=2, check=False), whole)


@pytest.mark.parametrize("legs", [2, 19, 30])
def test_an_interrupted_default_run_resumes_exactly(slow, tmp_path, monkeypatch, legs):
    whole = slow.sample({"z": 1}, **SLOWLY)
    press_control_c(monkeypatch, legs)
    with pytest.warns(ppl.Notice, match="interrupted after"):
        part = slow.sample({"z": 1}, checkpoint=tmp_path / "run.nc", **SLOWLY)
    assert part.interrupted and not part.converged
    assert_same(ppl.load(tmp_path / "run.nc").resume(), whole)


def test_a_slow_chain_is_thinned_until_it_converges(slow):
    fit = slow.sample({"z": 1}, **SLOWLY)
    assert fit.converged and fit.record.thin > 1 and fit.record.draw_count <= 2040
    x = fit.summary()["x"]
    assert abs(x["mean"] - 1 / 101.01) < 4 * x["mcse"]
    assert abs(x["sd"] ** 2 - 100.01 / 101.01) < 4 * np.sqrt(2 / x["ess_bulk"])
    longer = fit.resume(ess=3000)
    assert longer.summary()["x"]["ess_bulk"] >= 3000
    for each in fit, longer:
        np.testing.assert_array_equal(
            each.record.states[..., 0], each["x"][:, each.record.state_draws]
        )


def test_a_transient_is_dropped(slow):
    fit = slow.sample({"z": 1}, warmup=0, init={"x": 1e4, "y": 1e4}, **SLOWLY)
    assert fit.converged and fit.record.warmup > 0 and abs(fit["x"]).max() < 7


def test_a_run_that_cannot_converge_stops_at_its_cap(slow, monkeypatch):
    monkeypatch.setattr(stopping, "MOST_SWEEPS", 3000)
    with pytest.warns(ppl.Notice) as caught:
        fit = slow.sample({"z": 1}, **SLOWLY)
    assert "stopped at its cap" in str(caught[0].message)
    assert caught[1].category is ppl.ConvergenceWarning
    assert fit.capped and fit.record.warmup + fit.record.thin * fit.record.draw_count < 4200


@pytest.mark.parametrize("draws", [1, 250, 251, 3000])
@pytest.mark.parametrize("monitor", [None, "mu"])
def test_states_are_evenly_spaced_draws(model, draws, monitor):
    fit = model.sample(DATA, draws=draws, monitor=monitor, seed=1, check=False)
    at = fit.record.state_draws
    assert min(draws, 125) <= len(at) <= 250
    assert len(set(np.diff([-1, *at]))) == 1
    np.testing.assert_array_equal(fit.record.states[..., 0], fit["mu"][:, at])


def test_running_moments_equal_those_of_the_draws(monkeypatch, tmp_path):
    text = "mu ~ Normal(0, 1)\nb[1:9] ~ Normal(mu, 1)\ny ~ Normal(b, 1)"
    data, options = {"y": np.arange(9)}, {"seed": 1, "check": False}
    monkeypatch.setattr(monitors, "LARGEST_STORED", 8)
    model = ppl.compile(text)
    stored = model.sample(data, draws=333, monitor="mu,b", **options)["b"]
    fit = model.sample(data, draws=333, **options)
    assert fit.summary()["b[3]"]["mean"] == pytest.approx(stored[..., 2].mean(), rel=1e-12)
    assert fit.summary()["b[3]"]["sd"] == pytest.approx(stored[..., 2].std(ddof=1), rel=1e-12)
    with pytest.raises(ppl.UsageError, match="too large to store"):
        fit["b"]
    model.sample(data, draws=101, checkpoint=tmp_path / "run.nc", **options)
    assert_same(ppl.load(tmp_path / "run.nc").resume(draws=333, check=False), fit)


def test_checkpoints_can_be_resumed_and_a_failed_one_does_not_stop_the_run(
    model, tmp_path, monkeypatch
):
    save, saved = driver.save, []

    def every_other(record, path):
        saved.append(tmp_path / f"{len(saved)}.nc")
        if len(saved) == 1:
            raise ppl.UsageError("no space left")
        save(record, saved[-1])

    monkeypatch.setattr(driver, "save", every_other)
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(driver, "_CHECKPOINT_SHARE", np.inf)
    options = {"warmup": 20, "draws": 600, "seed": 1, "check": False}
    with pytest.warns(ppl.Notice, match="no checkpoint was saved"):
        whole = model.sample(DATA, checkpoint=tmp_path / "run.nc", **options)
    for path in saved[1], saved[-3]:
        assert ppl.load(path).interrupted
        assert_same(ppl.load(path).resume(draws=600, check=False), whole)


def test_a_second_call_builds_nothing(model, monkeypatch):
    model.sample(DATA, draws=10, check=False)
    monkeypatch.setattr("ppl.run.program.Sampler", None)
    monkeypatch.setattr("ppl.run.program.choose_reading", None)
    monkeypatch.setattr("ppl.model.fit.Summary", None)
    with warnings.catch_warnings(action="error"):
        assert model.sample(dict(DATA), draws=20, check=False)["theta"].shape == (4, 20, 6)


def test_a_run_of_the_first_release_goes_on_from_its_last_states():
    stored = ppl.load(Path(__file__).with_name("version-1.nc"))
    with pytest.warns(ppl.Notice, match="warm up again"):
        longer = stored.resume(draws=4000)
    np.testing.assert_array_equal(longer["mu"][:, :40], stored["mu"])
    mu, sigma = np.meshgrid(np.linspace(-15, 15, 600), np.linspace(0.02, 12, 600))
    squares = (stored.record.data.arrays["y"][:, None, None] - mu) ** 2 / sigma**2
    weights = np.exp(-(mu**2) / 200 - sigma**2 / 8) * ((1 + squares / 5) ** -3 / sigma).prod(axis=0)
    mean = np.average(mu, weights=weights)
    assert_moments(longer["mu"], mean, np.average((mu - mean) ** 2, weights=weights))
    assert_same(longer.resume(draws=4100), longer.resume(draws=4050).resume(draws=4100))
