"""Faults that random models have found, each in the smallest model that shows it."""

import pytest
from harness.moments import assert_mean, sample

import ppl


def test_a_chain_observed_only_at_first_with_known_transitions():
    text = "z[1] ~ Categorical([1, 1]); for i in 2:4 { z[i] ~ Categorical(P[z[i - 1], 1:2]) }"
    fit = sample(text, {"P": [[2, 1], [1, 3]], "z": [1, 2, None, None]})
    assert_mean(fit["z[3]"] - 1, 3 / 4)


def test_a_laplace_prior_is_not_conjugate_to_a_normal():
    with pytest.raises(ppl.UsageError, match="a gibbs step cannot update b"):
        sample("b ~ Laplace(0, 0.5); y ~ Normal(b, 1)", {"y": -1}, step={"b": "gibbs"})
