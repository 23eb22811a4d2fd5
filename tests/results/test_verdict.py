import numpy as np
import pytest
from results.synthetic import autoregressive, quantity, record, running

from ppl.results import Summary

SIZE = (4, 1000)
BY_CHAIN = np.arange(4.0)[:, None]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def verdict(*quantities, **changes):
    return Summary(record(*quantities, **changes)).verdict


def test_independent_draws_converge(rng):
    found = verdict(quantity("x", rng.normal(size=(*SIZE, 50))))
    assert (found.converged, found.failures) == (True, ())
    assert 0 < found.shortfall < 1


def test_shortfall_says_how_much_longer_to_run(rng):
    draws = autoregressive(rng, 0.9, (4, 20_000))
    short = verdict(quantity("x", draws[:, :2000]), quantity("y", rng.normal(size=(4, 2000))))
    assert short.failures == ("x",)
    assert "too few draws" in short.message
    assert 1.5 < short.shortfall < 5  # the exact ESS is 8000 / 19, a shortfall of 2.4
    assert verdict(quantity("x", draws)).converged


def test_thousands_of_sound_elements_pass(rng):
    assert verdict(quantity("x", autoregressive(rng, 0.2, (*SIZE, 2000)))).converged


def test_one_bad_element_among_many_fails(rng):
    draws = rng.normal(size=(*SIZE, 300))
    draws[0, :, 123] += 0.5
    assert verdict(quantity("x", draws)).failures == ("x[124]",)


def test_stuck_chain(rng):
    draws = rng.normal(size=SIZE)
    draws[2] = 0.3
    assert "Chain 3 is stuck: x" in verdict(quantity("x", draws)).message


def test_different_modes(rng):
    draws = rng.normal(size=(*SIZE, 2)) + 8 * (BY_CHAIN > 1)[..., None]
    assert "different modes" in verdict(quantity("x", draws)).message


def test_slow_mixing_is_not_taken_for_modes(rng):
    draws = autoregressive(rng, 0.97, (*SIZE, 100))
    assert "modes" not in verdict(quantity("x", draws)).message


def test_drift(rng):
    walk = rng.normal(size=SIZE).cumsum(axis=1)
    assert "improper" in verdict(quantity("a", walk), quantity("b", 1 - walk)).message


@pytest.mark.parametrize("switches", [BY_CHAIN > 1, (np.arange(1000) // 150 + BY_CHAIN) % 2 > 0])
def test_label_switching(rng, switches):
    ordered = rng.normal([-3, 3], size=(*SIZE, 2))
    draws = np.where(switches[..., None], ordered[..., ::-1], ordered)
    message = verdict(quantity("mu", draws)).message
    assert "label switching" in message
    assert "min(mu)" in message
    scalars = verdict(quantity("a", draws[..., 0]), quantity("b", draws[..., 1]))
    assert "min(a, b)" in scalars.message


@pytest.mark.parametrize(("count", "converged"), [(40, True), (41, False)])
def test_divergences(rng, count, converged):
    divergences = (np.arange(4000) < count).reshape(SIZE).astype(int)
    found = verdict(quantity("x", rng.normal(size=SIZE)), divergences=divergences)
    assert found.converged is converged
    assert f"{count} of 4,000 draws" in found.message


@pytest.mark.parametrize("make", [quantity, running])
@pytest.mark.parametrize("kind", [{"discrete": True}, {"derived": True}, {}])
def test_constants(make, kind):
    same = verdict(make("z", np.ones(SIZE), **kind))
    assert same.converged is bool(kind)
    different = verdict(make("z", np.zeros(SIZE) + (BY_CHAIN == 3), **kind))
    assert different.failures == ("z",)
    assert 1 < different.shortfall < np.inf


def test_discrete_elements_are_judged_on_bulk_figures(rng):
    draws = np.round(rng.normal(size=SIZE) * 5 * (1 + BY_CHAIN))
    summary = Summary(record(quantity("k", draws, discrete=True)))
    assert summary.converged
    assert "bulk R-hat and ESS alone" in str(summary)
    assert not verdict(quantity("k", draws)).converged


@pytest.mark.parametrize(("visit", "converged"), [(7, True), (35, False), (200, False)])
def test_only_a_short_visit_to_a_rare_state_is_excused(visit, converged):
    draws = np.zeros(SIZE)
    draws[1, 100 : 100 + visit] = 1
    summary = Summary(record(quantity("z", draws, discrete=True)))
    assert summary["z"]["ess_bulk"] < 1000
    assert summary.converged is converged
    assert ("lower ESS is enough for z" in summary.verdict.message) is converged


def test_running_moments_are_judged_on_r_hat(rng):
    draws = rng.normal(size=(*SIZE, 5))
    assert verdict(running("x", draws)).converged
    draws[:, 500:, 3] += 1
    assert verdict(running("x", draws)).failures == ("x[4]",)


def test_fixed_elements_are_not_judged(rng):
    draws = rng.normal(size=(*SIZE, 3))
    draws[..., 0], draws[..., 2] = 5, np.nan
    assert verdict(quantity("x", draws, free=np.array([False, True, False]))).converged


@pytest.mark.parametrize("draws", [0, 1, 3, 4, 9])
@pytest.mark.parametrize("chains", [1, 4])
def test_very_few_draws_never_converge(rng, chains, draws):
    for made in (
        quantity("x", rng.normal(size=(chains, draws))),
        quantity("z", np.ones((chains, draws)), discrete=True),
    ):
        summary = Summary(record(made))
        assert not summary.converged
        assert 1 < summary.verdict.shortfall < np.inf
        assert "too few draws" in str(summary)


def test_a_scale_that_only_underflow_stops(rng):
    draws = rng.normal(size=SIZE) * np.exp(rng.uniform(-355, 0, SIZE))
    found = verdict(quantity("x", draws))
    assert not found.converged and "improper" in found.message
    assert verdict(quantity("x", np.abs(draws))).converged
