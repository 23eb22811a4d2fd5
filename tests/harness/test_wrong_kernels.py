"""The harness must be able to fail: each of these faults, put into the engine, is caught."""

from dataclasses import replace

import numpy as np
import pytest
from harness import calibration, identities, invariance
from harness.models import Model
from harness.rig import Rig
from sympy import S

from ppl import jit
from ppl.steps.conjugate import ConjugateLayer
from ppl.steps.scales import Scale
from ppl.symbolic import families, pooling

COUNTS = Model("t ~ Gamma(2, 1)\ny[1:2] ~ Poisson(t)", observed={"y": 0})
MEAN = Model("m ~ Normal(0, 1)\ny[1:9] ~ Normal(m, 3)", observed={"y": 0})
SPREAD = Model("s ~ LogNormal(0, 0.5)\ny[1:2] ~ Cauchy(0, s)", observed={"y": 0})
LAYER = Model("b ~ LogNormal(0, 1)\nt[1:3] ~ Gamma(2, b)\ny[1:3] ~ Poisson(t[1:3])", {}, {"y": 0})

BOTH_TESTS = pytest.mark.parametrize(
    ("rig_of", "test"),
    [(Rig, invariance.balance), (Rig.with_free_data, invariance.geweke)],
    ids=["balance", "geweke"],
)


def assert_caught(rig, test, size=2000, forced=None):
    with pytest.raises(AssertionError, match="is not invariant"):
        invariance.check(rig, test, size, rig.plans(forced)[:1])


@pytest.fixture
def dropped_jacobian(monkeypatch):
    right = Scale.of
    monkeypatch.setattr(Scale, "of", lambda *given: replace(right(*given), log_jacobian=S.Zero))


@pytest.fixture
def wrong_shape(monkeypatch):
    def wrong(power, right=families._gamma):
        family = right(power)
        return replace(family, arguments=lambda a, b: family.arguments(a + S.Half, b))

    monkeypatch.setattr(families, "_gamma", wrong)


@BOTH_TESTS
def test_a_dropped_jacobian(dropped_jacobian, rig_of, test):
    assert_caught(rig_of(SPREAD), test)


@BOTH_TESTS
def test_a_shape_off_by_a_half(wrong_shape, rig_of, test):
    assert_caught(rig_of(COUNTS), test, forced={("t",): "gibbs"})


def test_an_sd_3_per_cent_small(monkeypatch):
    def arguments(*coefficients, right=families.NORMAL.arguments):
        found = right(*coefficients)
        return found | {"precision": found["precision"] / 0.97**2}

    monkeypatch.setattr(families, "NORMAL", replace(families.NORMAL, arguments=arguments))
    assert_caught(Rig(MEAN), invariance.balance, 40_000, {("m",): "gibbs"})


@BOTH_TESTS
def test_a_layer_that_is_seldom_redrawn(monkeypatch, rig_of, test):
    def draw(layer, machine, right=ConjugateLayer.draw):
        with jit.when(jit.random.uniform() < 0.5):
            right(layer, machine)

    monkeypatch.setattr(ConjugateLayer, "draw", draw)
    assert_caught(rig_of(LAYER), test)


def test_identities_catch_a_dropped_jacobian(dropped_jacobian):
    with pytest.raises(AssertionError, match="the block of s"):
        identities.check(SPREAD)


def test_identities_catch_a_wrong_marginal(wrong_shape):
    with pytest.raises(AssertionError, match="the block of b"):
        identities.check(LAYER)


def test_identities_catch_wrong_pooling(monkeypatch):
    def decompose(design, *groups, right=pooling._decompose):
        return right(np.round(design, 3), *groups)

    monkeypatch.setattr(pooling, "_decompose", decompose)
    with pytest.raises(AssertionError, match="pooling"):
        identities.check(MEAN)


def test_calibration_catches_a_dropped_jacobian(dropped_jacobian):
    wide = replace(SPREAD, text=SPREAD.text.replace("0.5", "3").replace("1:2", "1:1"))
    assert calibration.p_value(wide, 20) < calibration.GUILTY
