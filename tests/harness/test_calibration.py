"""Whole default runs, from the choice of plan to the stopping rule, on data from the prior."""

import os

import pytest
from harness import calibration
from harness.models import Model

RUNS = int(os.environ.get("PPL_CALIBRATION_RUNS", "20"))

MODELS = {
    "funnel": """
m ~ Normal(0, 2)
s ~ HalfNormal(1)
a[1:5] ~ Normal(m, s)
y[1:5] ~ Normal(a[1:5], 1)""",
    "logistic groups": """
s ~ HalfNormal(1)
a[1:4] ~ Normal(0, s)
y[1:4] ~ Binomial(9, ilogit(a[1:4]))""",
    "occupancy": """
p ~ Beta(2, 2)
q ~ Beta(2, 2)
z[1:9] ~ Bernoulli(q)
y[1:9] ~ Binomial(3, z[1:9]*p)""",
}


@pytest.mark.parametrize("name", MODELS)
def test_the_truth_has_a_uniform_rank(name):
    assert calibration.p_value(Model(MODELS[name], observed={"y": 0}), RUNS) > calibration.GUILTY
