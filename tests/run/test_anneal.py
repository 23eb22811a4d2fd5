import itertools

import numpy as np
import pytest
from scipy import stats

from ppl import data, graph, syntax
from ppl.errors import Notice
from ppl.run.anneal import anneal


def mode_of(text, values=None, **options):
    model = graph.build(syntax.parse(text).readings[0], data.read(values or {}))
    return anneal(model, **{"seed": 1} | options)


def test_the_mode_is_on_the_variables_own_scale():
    mode = mode_of("g ~ Gamma(3, 2); p ~ Beta(2, 5); w[1:3] ~ Dirichlet([2, 3, 5])")
    shares = np.array([1, 2, 4]) / 7
    assert [mode.values["g"], mode.values["p"]] == pytest.approx([1, 0.2], abs=1e-6)
    assert mode.values["w"] == pytest.approx(shares, abs=1e-6)
    expected = stats.gamma.logpdf(1, 3, scale=0.5) + stats.beta.logpdf(0.2, 2, 5)
    assert mode.log_density == pytest.approx(expected + stats.dirichlet.logpdf(shares, [2, 3, 5]))


def test_nodes_with_nothing_observed_downstream_count():
    mode = mode_of("t ~ Gamma(3, 1); x ~ Normal(2, precision=t); twice = 2 * x")
    assert mode.values == pytest.approx({"t": 2.5, "x": 2}, abs=1e-6)


def test_a_narrow_ridge_is_climbed():
    x, y = 1000 + np.arange(20), np.random.default_rng(0).normal(np.arange(20))
    text = "a ~ Flat(); b ~ Flat(); s ~ Uniform(0, 50); y ~ Normal(a + b * x, s)"
    (b, a), [squares], *_ = np.polyfit(x, y, 1, full=True)
    expected = {"a": a, "b": b, "s": np.sqrt(squares / 20)}
    assert mode_of(text, {"x": x, "y": y}).values == pytest.approx(expected, rel=1e-5)


def test_the_higher_of_two_peaks_is_found():
    text = "z ~ Bernoulli(0.2); x ~ Normal(6 * z, ifelse(z, 0.1, 1)); N ~ Poisson(40.5)"
    assert mode_of(text).values == pytest.approx({"z": 1, "x": 6, "N": 40}, abs=1e-6)


def test_modes_on_corners_and_walls():
    text = "m ~ Flat(); y ~ Laplace(m, 1); b ~ Exponential(1); y2 ~ Uniform(0, b)"
    mode = mode_of(text, {"y": [1, 2.5, 9], "y2": [1, 3]})
    assert mode.values == pytest.approx({"m": 2.5, "b": 3}, abs=1e-5)


def test_a_hidden_chain_gets_its_likeliest_path():
    moves = np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0.1, 0, 0.9]])
    y = np.array([1.2, 2.9, 1.1, 2.2, 3.4, 0.4, 2.6])
    text = """z[1] ~ Categorical([1, 1, 1]); for t in 2:7 { z[t] ~ Categorical(P[z[t-1], :]) }
    y ~ Normal(z, 0.5)"""
    paths = np.array(list(itertools.product(range(3), repeat=7)))
    weights = moves[paths[:, :-1], paths[:, 1:]].prod(1) * stats.norm.pdf(y, paths + 1, 0.5).prod(1)
    mode = mode_of(text, {"P": moves, "y": y})
    assert (mode.values["z"] == paths[weights.argmax()] + 1).all()
    assert mode.log_density == pytest.approx(np.log(weights.max() / 3))


def test_totals_are_kept():
    text = (
        "k[1:2] ~ Poisson([1, 3]); n ~ Sum(sum(k)); x[2:3] ~ Gamma([2, 4], 1); s ~ Sum(sum(x[2:3]))"
    )
    mode = mode_of(text, {"n": 8, "s": 2})
    assert list(mode.values["k"]) == [2, 6]
    assert mode.values["x"] == pytest.approx([np.nan, 0.5, 1.5], abs=1e-4, nan_ok=True)


def test_a_cycle_has_the_mode_of_its_joint():
    mode = mode_of("a ~ Normal(1 + 0.8 * b, 0.6); b ~ Normal(0.8 * a, 0.6)")
    assert mode.values == pytest.approx({"a": 1 / 0.36, "b": 0.8 / 0.36}, abs=1e-6)


def test_a_density_without_a_maximum_warns():
    with pytest.warns(Notice, match="without limit as g nears 0"):
        mode_of("g ~ Gamma(0.5, 1)")


def test_a_seed_repeats_and_a_start_is_never_made_worse():
    text = "x ~ Normal(0, 10); y ~ Normal(x^2 + x / 100, 0.01)"
    first, second = (mode_of(text, {"y": 25}, sweeps=1, inits={"x": -5.0}) for _ in range(2))
    assert first == second
    assert first.values["x"] == pytest.approx(-5.005, abs=1e-3)


def test_a_noisy_picture_is_restored():
    rows, columns = np.indices((128, 128))
    truth = (np.hypot(rows - 40, columns - 45) < 25) | ((abs(rows - 95) < 18) & (columns > 50))
    noisy = truth ^ (np.random.default_rng(0).random(truth.shape) < 0.2)
    text = """for i in 1:n { for j in 1:n {
      f[i, j] = ((i > 1) * (2 * x[max(i - 1, 1), j] - 1) + (i < n) * (2 * x[min(i + 1, n), j] - 1)
        + (j > 1) * (2 * x[i, max(j - 1, 1)] - 1) + (j < n) * (2 * x[i, min(j + 1, n)] - 1))
      x[i, j] ~ Bernoulli(ilogit(1.4 * f[i, j]))
      y[i, j] ~ Bernoulli(0.2 + 0.6 * x[i, j])
    } }"""
    assert (mode_of(text, {"n": 128, "y": noisy}).values["x"] != truth).mean() < 0.03
