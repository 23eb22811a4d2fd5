import arviz as az
import numpy as np
import pytest
from results.synthetic import autoregressive, quantity, running

from ppl.results.diagnostics import diagnose, diagnose_all

MIXING = ["ess_bulk", "ess_tail", "r_hat"]


def assorted(shape):
    rng = np.random.default_rng(1)
    series = [autoregressive(rng, rho, shape) for rho in (-0.9, -0.3, 0, 0.5, 0.8, 0.95, 0.999)]
    series += [
        np.round(2 * autoregressive(rng, 0.7, shape)),
        np.maximum(autoregressive(rng, 0.3, shape), -0.5),
        rng.standard_cauchy(shape),
        rng.normal(size=shape) + np.arange(shape[0])[:, None],
        rng.normal(size=shape) * (1 + np.arange(shape[0])[:, None]),
    ]
    return np.stack(series)


@pytest.mark.parametrize("shape", [(4, 1000), (3, 333), (2, 70), (2, 19), (4, 8), (4, 5), (1, 200)])
def test_figures_equal_arviz(shape):
    series = assorted(shape)
    for draws, figures in zip(series, diagnose(series), strict=True):
        expected = {
            "mean": draws.mean(),
            "sd": draws.std(ddof=1),
            "q2.5": np.quantile(draws, 0.025),
            "q50": np.median(draws),
            "q97.5": np.quantile(draws, 0.975),
            "mcse": az.mcse(draws, method="mean").item(),
            "ess_bulk": az.ess(draws, method="bulk"),
            "ess_tail": az.ess(draws, method="tail", prob=(0.05, 0.95)),
        }
        if shape[0] > 1:
            expected["r_hat"] = az.rhat(draws)
        for name, value in expected.items():
            assert figures[name] == pytest.approx(float(value), rel=1e-9), name


def test_chunks_and_strided_views_give_the_same_figures():
    states = np.random.default_rng(2).normal(size=(4, 500, 130))
    free = np.arange(60).reshape(6, 10) % 7 > 0
    matrix = quantity("m", states[:, :, :60].reshape(4, 500, 6, 10), free=free)
    matrix.draws = states[:, :, 1:121:2].reshape(4, 500, 6, 10)
    found = diagnose_all([quantity("a", states[:, :, 0]), matrix, quantity("b", states[:, :, 129])])
    columns = [0, *np.arange(1, 121, 2)[free.ravel()], 129]
    np.testing.assert_allclose(
        found.tolist(), diagnose(np.moveaxis(states[:, :, columns], 2, 0)).tolist(), atol=1e-12
    )


@pytest.mark.parametrize("scale", [2.0**1020, 2.0**-1000])
def test_figures_follow_extreme_scales(scale):
    series = assorted((4, 200))[:5]
    plain, scaled = diagnose(series), diagnose(series * scale)
    for name in "mean", "sd", "mcse", "q2.5":
        np.testing.assert_allclose(scaled[name] / scale, plain[name], rtol=1e-9)
    for name in MIXING:
        np.testing.assert_allclose(scaled[name], plain[name], rtol=1e-9)


def test_overflows_are_counted_and_leave_quantiles():
    draws = np.random.default_rng(3).normal(size=(4, 500))
    figures = diagnose(np.where(draws > 1, np.inf, draws)[None])[0]
    assert figures["infinite"] == (draws > 1).sum()
    assert figures["mean"] == figures["q97.5"] == np.inf
    assert figures["q50"] == pytest.approx(np.median(draws))
    assert figures["ess_bulk"] == pytest.approx(az.ess(np.minimum(draws, 1)))


def test_nan_spoils_the_estimates_of_its_own_element_only():
    series = assorted((4, 100))[:3]
    series[1, 2, 7] = np.nan
    figures = diagnose(series)
    assert figures["invalid"].tolist() == [0, 1, 0]
    for name in "mean", "sd", "q50":
        assert np.isnan(figures[name]).tolist() == [False, True, False]
    assert np.isfinite(figures["r_hat"]).all()


def test_constants():
    same, different = diagnose(np.stack([np.full((2, 50), 0.1), np.repeat([[0.1], [0.2]], 50, 1)]))
    assert (same["mean"], same["sd"], same["mcse"], same["variety"]) == (0.1, 0, 0, 0)
    assert np.isnan(same["r_hat"])
    assert different["r_hat"] == np.inf


@pytest.mark.parametrize("draws", [0, 1, 3])
def test_too_few_draws_have_no_diagnostics(draws):
    figures = diagnose(np.random.default_rng(4).normal(size=(2, 1, draws)))
    assert np.isnan(figures[MIXING].tolist()).all()
    assert np.isfinite(figures["mean"]).all() == (draws > 0)


def test_running_moments_give_the_classical_split_r_hat():
    draws = 1e6 + autoregressive(np.random.default_rng(5), 0.9, (4, 400, 3))
    large = running("x", draws)
    large.moments = np.concatenate([large.moments, np.zeros((4, 3, 3, 3))], axis=1)
    figures = diagnose_all([large])
    np.testing.assert_allclose(figures["mean"], draws.mean(axis=(0, 1)), rtol=1e-13)
    np.testing.assert_allclose(figures["sd"], draws.std(axis=(0, 1), ddof=1))
    expected = [az.rhat(draws[:, :, at], method="split") for at in range(3)]
    np.testing.assert_allclose(figures["r_hat"], expected)
