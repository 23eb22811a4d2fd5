import json
from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from results.synthetic import normal_fit
from scipy import special, stats

from ppl.errors import UsageError
from ppl.results import Likelihood, compare
from ppl.results.psis import leave_one_out

RUN, RIGHT = normal_fit()
WIDE = normal_fit(sd=4.0)[1]
Y, VALUES = RIGHT.observations["y"], RIGHT.values["y"]


def exact_terms(sd):
    others = (Y.sum() - Y) / (len(Y) - 1)
    return stats.norm.logpdf(Y, others, sd * np.sqrt(len(Y) / (len(Y) - 1)))


def test_loo_equals_refitting_without_each_observation():
    comparison = compare({"wide": WIDE, "right": RIGHT})
    assert list(comparison.scores) == ["right", "wide"]
    assert comparison.warnings == ()
    # To first order the error is that of the mean of the total log likelihood, plus the smaller
    # one of the penalty.
    error = np.sqrt(2) * VALUES.sum(axis=2).std() / np.sqrt(VALUES[..., 0].size)
    assert abs(comparison.scores["right"].elpd_loo - exact_terms(1).sum()) < 4 * error
    differences = exact_terms(4) - exact_terms(1)
    expected = np.sqrt(len(Y)) * differences.std()
    assert comparison.scores["wide"].se_diff == pytest.approx(expected, abs=4 * error)
    assert "right predicts best" in str(comparison)


def test_waic_follows_its_definition():
    score = compare({"a": RIGHT}).scores["a"]
    penalty = VALUES.var(axis=(0, 1), ddof=1).sum()
    assert score.p_waic == pytest.approx(penalty)
    assert score.elpd_waic == pytest.approx(np.log(np.exp(VALUES).mean((0, 1))).sum() - penalty)


def test_names_and_order_of_the_variables_do_not_matter():
    def split(*names):
        parts = dict(zip(names, (slice(10), slice(10, None)), strict=True))
        return Likelihood(
            {name: VALUES[..., parts[name]] for name in sorted(names)},
            {name: Y[parts[name]] for name in sorted(names)},
        )

    comparison = compare({"a": split("x", "y"), "b": split("v", "u")})
    assert comparison.scores["b"].elpd_diff == comparison.scores["b"].se_diff == 0
    assert "not clearly better than b" in str(comparison)


def test_warnings():
    values = VALUES.copy()
    values[..., 0] = -2 * np.random.default_rng(2).exponential(size=values.shape[:2])
    comparison = compare({"<a>": replace(RIGHT, values={"y": values}, latent=("z",))})
    assert "for 1 of 30 observations" in comparison.warnings[0]
    assert "conditional on the latent z" in comparison.warnings[1]
    parsed = json.loads(json.dumps(comparison.to_json(), allow_nan=False))
    assert parsed["models"]["<a>"]["high_pareto_k"] == 1
    assert "<a>" not in comparison._repr_html_()


@pytest.mark.parametrize("share", [0, 0.002, 0.02, 0.09, 0.1, 0.3])
def test_likelihoods_with_few_values(share):
    low = np.arange(1000).reshape(4, 250, 1) % 997 < 1000 * share
    likelihood = np.where(low, 0.2, 0.4)
    score = compare({"a": Likelihood({"y": np.log(likelihood)}, {"y": Y[:1]})}).scores["a"]
    error = (1 / likelihood).std() / (1 / likelihood).mean() / np.sqrt(1000)
    assert score.elpd_loo == pytest.approx(-np.log((1 / likelihood).mean()), abs=4 * error + 1e-12)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (replace(RIGHT, observations={"y": np.exp(Y)}), "different observations"),
        (normal_fit(count=29)[1], "different observations"),
        (Likelihood({}, {}), "no observations"),
        (replace(RIGHT, values={"y": VALUES[:, :5]}), "too few"),
        (replace(RIGHT, values={"y": VALUES + np.inf}), "not finite"),
    ],
)
def test_refusals(other, cause):
    with pytest.raises(UsageError, match=cause):
        compare({"a": RIGHT, "b": other})


@pytest.mark.skipif(not az.__version__.startswith("0."), reason="compares with ArviZ 0.x")
@pytest.mark.parametrize("efficiency", [1, 0.1])
@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_smoothing_equals_arviz_for_light_heavy_and_tied_tails(efficiency, decimals):
    scales = np.geomspace(0.5, 500, 40)[:, None]
    values = -(scales * np.random.default_rng(1).exponential(size=(40, 1000))).round(decimals)
    weights, shapes = az.psislw(-values, efficiency)
    loo, pareto_k = leave_one_out(values, efficiency)
    np.testing.assert_allclose(pareto_k, shapes, rtol=1e-9)
    np.testing.assert_allclose(loo, special.logsumexp(weights + values, axis=1), rtol=1e-9)
