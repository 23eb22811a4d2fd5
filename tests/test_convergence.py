"""Runs that have not found the posterior exit 3, and say why."""

import json

import numpy as np
import pytest

from ppl import cli
from ppl.run import stopping

NOISE = np.random.default_rng(0).normal(size=40)


@pytest.fixture
def complaint(tmp_path, capsys, monkeypatch):
    """What a default run prints. Its cap is lowered, so that it gives up sooner."""
    monkeypatch.setattr(stopping, "MOST_WORK", 2e8)

    def run(text, *flags, **data):
        model, values = tmp_path / "test.model", tmp_path / "data.json"
        model.write_text(text)
        values.write_text(json.dumps({name: np.asarray(x).tolist() for name, x in data.items()}))
        status = cli.run(["sample", str(model), "--data", str(values), "--seed", "1", *flags])
        printed = "".join(capsys.readouterr())
        assert status == 3, printed
        return " ".join(printed.split())

    return run


def test_a_chain_that_cannot_move(complaint):
    text = "a ~ Poisson(30); b ~ Poisson(30); y ~ Bernoulli(a*a == b*b)"
    assert "stuck" in complaint(text, "--step", "a=slice", "--step", "b=slice", y=1)


def test_chains_in_different_modes(complaint):
    text = "m[1:6] ~ Normal(0, 10); y ~ Normal(m^2, 0.01)"
    assert "different modes" in complaint(text, y=np.full(6, 25))


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b, 1)", {"y": NOISE}),
        ("a ~ Flat(); b ~ Flat(); y ~ Poisson(exp(a + b))", {"y": [2, 3]}),
        ("b ~ Flat(); y ~ Bernoulli(ilogit(b*x))", {"x": [-1, 1], "y": [0, 1]}),
        ("a ~ Flat(); m ~ Normal(a, 1); b ~ Normal(0, 1); y ~ Normal(b, 1)", {"y": 1}),
        ("l ~ Flat(); m[1:3] ~ Normal(0, exp(l)); y ~ Normal(m, 1)", {"y": [0.1, -0.2, 0.3]}),
    ],
    ids=["redundant", "redundant counts", "separation", "no data", "log-flat scale"],
)
def test_an_improper_posterior(complaint, text, data):
    assert "improper" in complaint(text, **data)


def test_label_switching(complaint):
    text = "m[1:3] ~ Normal(0, 10); z[1:40] ~ Categorical([1, 1, 1]); y ~ Normal(m[z], 1)"
    message = complaint(text, y=NOISE + 8 * (np.arange(40) % 3 - 1))
    assert "label switching" in message
    assert "min(m)" in message
