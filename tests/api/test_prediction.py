import json

import numpy as np
import pytest
from scipy import stats

import ppl

TEXT = """
for j in 1:max(group) { a[j] ~ Normal(0, 3) }
b ~ Normal(0, 2)
y ~ Normal(a[group] + b * x, 0.5)
"""
DATA = {"group": list("ppqqrr"), "x": [0, 1, 0, 1, 0, 1], "y": [0.1, 1.2, 2.1, 2.9, -2.0, -0.8]}


@pytest.fixture(scope="module")
def model():
    return ppl.compile(TEXT)


@pytest.fixture(scope="module")
def fit(model):
    return model.sample(DATA, seed=1, thin=10, draws=1000)


def assert_normal(draws, mean, variance):
    count = len(draws)
    assert (abs(draws.mean(axis=0) - mean) < 4 * np.sqrt(variance / count)).all()
    assert (abs(draws.var(axis=0) / variance - 1) < 4 * np.sqrt(2 / count)).all()


def exact_prediction(design):
    fitted = np.column_stack([np.repeat(np.eye(3), 2, axis=0), DATA["x"]])
    covariance = np.linalg.inv(np.diag([1 / 9] * 3 + [1 / 4]) + 4 * fitted.T @ fitted)
    mean = covariance @ fitted.T @ DATA["y"] * 4
    return design @ mean, np.diag(design @ covariance @ design.T) + 0.25


def test_the_prior_predictive_ignores_the_observations(model):
    simulation = model.simulate(DATA, draws=4000, seed=1)
    assert_normal(simulation["y"], 0, 9.25 + 4 * np.array(DATA["x"]))
    assert "4,000 draws from the prior predictive" in str(simulation)


def test_parameters_given_as_data_are_held(model):
    simulation = model.simulate(DATA, set={"a": [1, 2, 3], "b": 10}, seed=1)
    assert_normal(simulation["y"], [1, 11, 2, 12, 3, 13], 0.25)


def test_the_posterior_predictive_replicates_the_data(model, fit):
    design = np.column_stack([np.repeat(np.eye(3), 2, axis=0), DATA["x"]])
    simulation = model.simulate(fit=fit, seed=1)
    assert_normal(simulation["y"], *exact_prediction(design))
    np.testing.assert_array_equal(model.simulate(DATA, fit=fit, seed=1)["y"], simulation["y"])


def test_new_covariates_use_the_saved_labels(model, fit, tmp_path):
    fit.save(tmp_path / "run.nc")
    simulation = model.simulate({"group": ["q", "q"], "x": [5, 0]}, fit=tmp_path / "run.nc", seed=1)
    assert_normal(simulation["y"], *exact_prediction(np.array([[0, 1, 0, 5], [0, 1, 0, 0]])))
    with pytest.raises(ppl.DataError, match="label 'Q'"):
        model.simulate({"group": ["Q"], "x": [0]}, fit=fit)


def test_a_new_level_is_drawn_from_its_prior(model, fit):
    assert_normal(model.simulate({"group": [4], "x": [0]}, fit=fit, seed=1)["y"], 0, 9.25)


def test_gaps_in_new_outcomes_are_forecast():
    model = ppl.compile(
        "d ~ Normal(1, 0.001)\nfor t in 2:length(y) { y[t] ~ Normal(y[t-1] + d, 1) }"
    )
    fit = model.sample({"y": [0, 1, 5]}, seed=1)
    forecast = model.simulate({"y": [0, 1, 5, None, None]}, fit=fit, seed=1)["y"]
    assert (forecast[:, 2] == 5).all()
    assert_normal(forecast[:, 3:], [6, 7], np.array([1, 2]))
    assert_normal(model.simulate(fit=fit, seed=1)["y"][:, 1:], [1, 2], np.array([1, 2]))


def test_pointwise_log_likelihood(fit):
    at = fit.record.state_draws
    mean = fit["a"][:, at][..., [0, 0, 1, 1, 2, 2]] + fit["b"][:, at, None] * DATA["x"]
    np.testing.assert_allclose(fit.log_likelihood()["y"], stats.norm.logpdf(DATA["y"], mean, 0.5))
    assert fit.likelihood().latent == ()


def test_log_likelihood_of_mixtures_and_multivariate_nodes():
    model = ppl.compile(
        "m[1:2] ~ Normal([0, 4], 1)\n"
        "for i in 1:3 { z[i] ~ Categorical([1, 1]); y[i] ~ Normal(m[z[i]], 1) }\n"
        "for i in 1:2 { v[i, 1:2] ~ MvNormal(m, [[2, 1], [1, 2]]) }"
    )
    y, v = [0.0, 2.0, 5.0], np.array([[0.0, 3.0], [1.0, 4.0]])
    fit = model.sample({"y": y, "v": v}, draws=20, warmup=20, seed=1, check=False)
    likelihood, m = fit.log_likelihood(), fit["m"]
    chosen = np.take_along_axis(m, fit["z"].astype(int) - 1, axis=2)
    np.testing.assert_allclose(likelihood["y"], stats.norm.logpdf(y, chosen))
    exact = stats.multivariate_normal(cov=[[2, 1], [1, 2]]).logpdf(v - m[:, :, None])
    np.testing.assert_allclose(likelihood["v"], exact)
    assert fit.likelihood().latent == ("z",)


def test_comparison_prefers_the_model_with_groups(fit):
    pooled = ppl.compile("m ~ Normal(0, 3)\ny ~ Normal(m, 0.5)").sample({"y": DATA["y"]}, seed=1)
    assert ppl.compare(pooled=pooled, grouped=fit).best == "grouped"
    assert ppl.compare([pooled, fit]).best == "model (2)"
    assert fit.to_arviz(log_likelihood=True)["log_likelihood"]["y"].shape == (4, 250, 6)


def test_a_cycle_is_simulated_by_chains_and_an_improper_prior_is_refused():
    cycle = ppl.compile("a ~ Normal(b / 2, 1)\nb ~ Normal(a / 2, 1)\ny ~ Normal(a, 10)")
    assert_normal(cycle.simulate({"y": 50}, seed=1)["y"], 0, 100 + 4 / 3)
    with pytest.raises(ppl.ModelError, match="x cannot be simulated"):
        ppl.compile("x ~ Flat()\ny ~ Normal(x, 1)").simulate()


def test_censored_times_are_replicated_with_their_indicators():
    model = ppl.compile(
        "model { r ~ dgamma(2, 2)\n"
        "for (i in 1:3) { t[i] ~ dexp(r); over[i] ~ dinterval(t[i], 2) } }"
    )
    fit = model.sample({"t": [1, 0.5, None], "over": [0, 0, 1]}, seed=1)
    simulation = model.simulate(fit=fit, seed=1)
    assert list(simulation) == ["t", "over"]
    rate = fit["r"][:, fit.record.state_draws]
    total = sum(each.sum(axis=2) for each in fit.log_likelihood().values())
    np.testing.assert_allclose(total, 2 * np.log(rate) - 3.5 * rate)
    np.testing.assert_array_equal(simulation["over"], simulation["t"] > 2)
    chance = (5.5 / 7.5) ** 4  # E exp(-2r) under Gamma(4, 5.5)
    error = np.sqrt(chance * (1 - chance) / 1000)
    assert (abs(simulation["over"].mean(axis=0) - chance) < 4 * error).all()


def test_labels_survive_in_predictions_for_some_groups_and_for_new_ones():
    model = ppl.compile("a[1:max(g)] ~ Normal(0, 1); y ~ Normal(a[g], 1)")
    data = {"g": ["ash", "elm", "oak"] * 2, "y": [1, 2, 3] * 2}
    fit = model.sample(data, draws=50, seed=1, check=False, quiet=True)
    some = model.simulate({"g": ["elm"]}, fit=fit, monitor=["a"], seed=1)
    assert list(some.to_json()["parameters"]) == ["a[ash]", "a[elm]"]
    with pytest.warns(ppl.Notice, match="new group"):
        new = model.simulate({"g": ["birch"]}, fit=fit, seed=1)
    assert abs(new.to_json()["parameters"]["a[birch]"]["mean"]) < 4 / 1000**0.5


def test_log_likelihood_in_chunks_with_missing_observations(monkeypatch):
    monkeypatch.setattr("ppl.model.pointwise._CHUNK_VALUES", 100)
    y = np.array([0, 1, np.nan, 2, 4, 3, np.nan, 5, 6])
    model = ppl.compile("d ~ Normal(0, 1)\nfor t in 2:length(y) { y[t] ~ Normal(y[t-1] + d, 1) }")
    fit = model.sample({"y": y}, draws=20, warmup=20, seed=1, check=False)
    terms = stats.norm.logpdf(np.diff(fit["y"]), fit["d"][..., None])
    np.testing.assert_allclose(fit.log_likelihood()["y"], terms[..., ~np.isnan(y[1:])])


def test_a_long_array_is_shown_in_part_and_saved_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("ppl.model.simulation._CHUNK_VALUES", 100)
    model = ppl.compile("m ~ Normal(0, 1)\nfor i in 2:50 { k[i] ~ Poisson(100 * i) }")
    simulation = model.simulate(draws=7, seed=1)
    *_, gap, _, last = str(simulation).split("\n\n")[1].splitlines()
    assert gap == "... 41 more"
    assert last.split()[:2] == ["k[50]", f"{simulation['k[50]'].mean():.0f}"]
    simulation.save(tmp_path / "draws.json")
    saved = json.loads((tmp_path / "draws.json").read_text())
    assert saved["m"] == simulation["m"].tolist()
    assert saved["k"][6][0] is None and isinstance(saved["k"][6][1], int)
    np.testing.assert_array_equal(np.array(saved["k"], float), simulation["k"])


@pytest.mark.parametrize(
    "text",
    [
        "b ~ Normal(0, 9); y ~ Normal(b * (x - mean(x)) / sd(x), 0.01); m = b * mean(x)",
        "model { b ~ dnorm(0, 0.01); centre <- mean(w[]); m <- b * mean(x[])\n"
        "for (i in 1:length(x)) { w[i] <- x[i]\n"
        "y[i] ~ dnorm(b * (w[i] - centre) / sd(x[]), 1e4) } }",
        "data { z <- (x - mean(x)) / sd(x) }\nmodel { b ~ dnorm(0, 0.01); m <- b * mean(x)\n"
        "for (i in 1:length(x)) { y[i] ~ dnorm(b * z[i], 1e4) } }",
    ],
)
def test_new_covariates_are_centred_as_the_fitted_ones_were(text):
    model = ppl.compile(text)
    fit = model.sample({"x": [1, 3, 5], "y": [-2, 0, 2]}, seed=1)
    with pytest.warns(ppl.Notice, match="keeps its value in the fit"):
        new = model.simulate({"x": [7, 8]}, fit=fit, monitor="y,b,m", seed=1)
    assert_normal(new["y"] - new["b"][:, None] * [2, 2.5], 0, 1e-4)
    np.testing.assert_allclose(new["m"], 7.5 * new["b"])


def test_the_columns_of_a_design_keep_their_fitted_centres():
    model = ppl.compile("""b[1:2] ~ Normal(0, 9)
for j in 1:2 { Z[1:N, j] = X[1:N, j] - mean(X[1:N, j]) }
y ~ Normal(Z @ b, 1)""")
    fit = model.sample({"N": 3, "X": [[1, 3], [3, 8], [2, 4]], "y": [2, 4, 1]}, seed=1)
    with pytest.warns(ppl.Notice, match="keeps its values"):
        new = model.simulate({"N": 2, "X": [[9, 11], [0, 0]]}, fit=fit, monitor="y,b", seed=1)
    assert_normal(new["y"] - new["b"] @ [[7, -2], [6, -5]], 0, 1)


def test_a_summary_in_a_loop_is_of_the_new_data_and_says_so():
    model = ppl.compile("b ~ Normal(0, 9)\nfor i in 1:2 { y[i] ~ Normal(b * mean(X[i, :]), 1) }")
    fit = model.sample({"X": [[1, 3], [3, 5]], "y": [2, 4]}, seed=1)
    with pytest.warns(ppl.Notice, match="computed from the new data"):
        new = model.simulate({"X": [[9, 11], [0, 0]]}, fit=fit, monitor="y,b", seed=1)
    assert_normal(new["y"] - new["b"][:, None] * [10, 0], 0, 1)


def test_new_data_that_would_be_misread_or_ignored_are_reported(model, fit):
    with pytest.raises(ppl.DataError, match="held numbers in the fit, and now has 'F'"):
        model.simulate({"group": ["p"], "x": ["F"]}, fit=fit)
    with pytest.warns(ppl.Notice, match="does not use 'X'"):
        model.simulate({"X": [9] * 6}, fit=fit)


def test_many_draws_from_a_cyclic_prior_do_not_repeat():
    cycle = ppl.compile("b ~ Normal(a[2] / 2, 1)\na[2] ~ Normal(b / 2 + 30, 1)\na[1] = 0")
    simulation = cycle.simulate(draws=3000, seed=1)
    assert len(np.unique(simulation["b"])) == 3000
    assert simulation["b"].max() < 30 < simulation["a[2]"].min()


def test_a_new_text_column_leaves_the_fitted_codes_alone():
    text = "a[1:K] ~ Normal(0, 100); y ~ Normal(a[g], 0.1)"
    fit = ppl.compile(text).sample({"K": 3, "g": ["b", "c", "d"], "y": [10, 20, 30]}, seed=1)
    with pytest.warns(ppl.Notice, match="by index"):
        new = ppl.compile(text + "; p = a[h]").simulate(
            {"K": 4, "h": ["c", "a"]}, fit=fit, monitor="p,y", seed=1
        )
    assert_normal(new["p"], [20, 0], np.array([0.01, 100**2]))
    assert_normal(new["y"], [10, 20, 30], 0.02)
