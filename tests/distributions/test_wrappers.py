from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sympy
from distributions.cases import (
    FIRST_OF_EACH,
    assert_follows,
    assert_mean,
    assert_uniform,
    compute,
    form_of,
    is_valid,
    sampler,
)
from numpy.testing import assert_allclose
from scipy import integrate, stats

from ppl.algebra import number
from ppl.distributions import censored, constrained, truncated

INF = np.inf
pytestmark = pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:scipy")
each_case = pytest.mark.parametrize("case", FIRST_OF_EACH, ids=str)


@cache
def between(name):
    return sampler(truncated(form_of(name), True, True))


def log_density(reference, x):
    return reference.logpmf(x) if hasattr(reference.dist, "pmf") else reference.logpdf(x)


@each_case
def test_truncation_renormalises(case):
    reference, form = case.reference, truncated(case.form, True, True)
    low, x, high = reference.ppf([0.15, 0.4, 0.8])
    for lower, upper in [
        (low, high),
        (x, high),
        (-INF, high),
        (low, INF),
        (-INF, INF),
        (-1e3, 1e3),
    ]:
        values = [*case.values, lower, upper]
        before = reference.cdf(lower - form.discrete)
        mass = reference.cdf(upper) - before
        found = [compute(form, e, values, x) for e in (form.log_density, form.log_cdf, form.log_sf)]
        share = (reference.cdf(x) - before) / mass
        expected = [np.exp(log_density(reference, x)) / mass, share, 1 - share]
        assert_allclose(np.exp(found), expected, 1e-8, 1e-12)
        assert is_valid(form, values)


@each_case
def test_bounds_that_are_real_symbols_may_hold_infinities(case):
    form, ends = truncated(case.form, True, True), sympy.symbols("low high", real=True)
    real = dict(zip(list(form.parameters.values())[-2:], ends, strict=True))
    form = replace(form, parameters={k: real.get(v, v) for k, v in form.parameters.items()})
    x = case.reference.ppf(0.4)
    found = compute(form, form.log_density.xreplace(real), [*case.values, -INF, INF], x)
    assert found == pytest.approx(log_density(case.reference, x))


@each_case
def test_bounds_that_are_numbers_can_be_substituted(case):
    reference, form = case.reference, truncated(case.form, True, True)
    x, high = reference.ppf([0.4, 0.8])
    for lower, upper in [(-1e3, high), (reference.support()[0], INF)]:
        ends = list(form.parameters.values())[-2:]
        density = form.log_density.xreplace(
            dict(zip(ends, map(number, (lower, upper)), strict=True))
        )
        mass = reference.cdf(upper) - reference.cdf(lower - form.discrete)
        expected = log_density(reference, x) - np.log(mass)
        assert compute(case.form, density, case.values, x) == pytest.approx(expected)


@pytest.mark.parametrize(
    "case",
    [c for c in FIRST_OF_EACH if c.form.draw_between or c.name in ("StudentT", "Beta", "Binomial")],
    ids=str,
)
def test_truncated_draws_follow_the_truncated_cdf(case):
    reference, sample = case.reference, between(case.name)
    for levels in [(0.05, 0.9), (0.3, 0.4), (0, 1e-4), (0.999, 1)]:
        lower, upper = reference.ppf(levels)
        ends = reference.cdf([lower - case.form.discrete, upper])
        x = sample(*case.values, lower, upper)[0]
        assert lower <= x.min() and x.max() <= upper
        assert_follows(
            x,
            lambda x, ends=ends: (reference.cdf(x) - ends[0]) / np.ptp(ends),
            case.form.discrete,
        )


@pytest.mark.parametrize(
    "near, far",
    [
        (40, INF),
        (-41, -40),
        (40, 40.01),
        (-0.1, INF),
        (-0.3, 1.3),
        (-0.7, 0.7),
        (-INF, 2),
        (1, 2.6),
    ],
)
def test_truncated_normal_anywhere(near, far):
    reference, values = stats.truncnorm(near, far, 3, 2), [3, 2, 3 + 2 * near, 3 + 2 * far]
    x = between("Normal")(*values)[0]
    assert_follows(x, reference.cdf)
    form = truncated(form_of("Normal"), True, True)
    assert_allclose(compute(form, form.log_density, values, x[:5]), reference.logpdf(x[:5]), 1e-9)


@pytest.mark.parametrize(
    "shape, rate, lower, upper",
    [
        (3, 2, 500, INF),
        (5000, 1, 0, 2000),
        (5000, 1, 4999, 5001),
        (0.001, 0.001, 1e-200, 1e-100),
        (0.001, 0.001, 1e-3, INF),
        (0, 2, 0.01, INF),
        (-0.5, 0.01, 1e-4, INF),
        (-40, 3, 2, 2.5),
        (2.5, 0, 0, 7),
        (0, 0, 0.1, 7),
        (-2, 0, 3, INF),
    ],
)
def test_truncated_gamma_wherever_it_is_integrable(shape, rate, lower, upper):
    t = between("Gamma")(shape, rate, lower, upper)[1]
    reach = np.ptp(t)
    start = max(t.min() - reach, np.log(max(lower, 1e-300)))
    grid = np.linspace(start, min(t.max() + reach, np.log(upper)), 200_001)
    log_weight = shape * grid - rate * np.exp(grid)
    cdf = integrate.cumulative_trapezoid(np.exp(log_weight - log_weight.max()), initial=0)
    assert_uniform(np.interp(t, grid, cdf / cdf[-1]))


def test_truncated_draws_keep_logs_that_the_value_loses():
    log_x = between("Gamma")(0.001, 0.001, 0, 1e-300)[1]
    assert_uniform(np.exp(0.001 * (log_x - np.log(1e-300))))
    log1m = between("Beta")(1, 0.001, 0.5, 1)[2]
    assert_uniform(np.exp(0.001 * (log1m - np.log(0.5))))
    log_x = between("Beta")(0.001, 1, 0, 1e-300)[1]
    assert_uniform(np.exp(0.001 * (log_x - np.log(1e-300))))


@pytest.mark.parametrize(
    "name, values",
    [
        ("Normal", [0, 1, 2, 1]),
        ("Normal", [np.nan, 1, 1, 2]),
        ("Gamma", [-1, 1, 0, 2]),
        ("Gamma", [2, 0, 1, INF]),
        ("Beta", [2, 3, 0.6, 0.5]),
    ],
)
def test_an_impossible_truncation_draws_nan(name, values):
    assert np.isnan(between(name)(*values)[0]).all()


def test_truncation_of_counts_is_inclusive_and_rounds_inwards():
    assert_mean(between("Poisson")(1, 1, 2)[0], 4 / 3)
    assert_mean(between("Poisson")(1, 0.5, 2.5)[0], 4 / 3)
    assert_mean(between("Poisson")(3, 400, INF)[0] == 400, 1 - 3 / 401)
    assert not is_valid(truncated(form_of("Poisson"), True, True), [1, 1.2, 1.8])


def test_censoring_puts_the_tails_on_the_bounds():
    form, normal = censored(form_of("Normal"), True, True), stats.norm(1, 2)
    density = np.exp(compute(form, form.log_density, [1, 2, 0, 4], [0, 3, 4]))
    assert_allclose(density, [normal.cdf(0), normal.pdf(3), normal.sf(4)])
    x = sampler(form)(1, 2, 0, 4)[0]
    assert_mean(np.stack([x == 0, x == 4], axis=1), density[[0, 2]])
    assert form.mixed and not form_of("Normal").mixed


def test_censored_counts_sum_to_one():
    form = censored(form_of("Poisson"), True, True)
    mass = np.exp(compute(form, form.log_density, [3, 2, 5], [2, 3, 4, 5]))
    assert_allclose(mass[[0, 3]], [stats.poisson.cdf(2, 3), stats.poisson.sf(4, 3)])
    assert mass.sum() == pytest.approx(1)
    assert not is_valid(form, [3, 2.5, 5])


def test_censored_draws_keep_their_logs_in_step():
    x, log_x, _ = sampler(censored(form_of("Gamma"), True, False))(2, 1, 1.5)
    assert x.min() == 1.5
    assert_allclose(log_x, np.log(x))


def test_a_constraint_cuts_the_support_without_dividing():
    normal = form_of("Normal")
    form = constrained(normal, True, False)
    assert form.log_density == normal.log_density and not form.normalised
    assert compute(form, form.lower, [0, 1, 2]) == 2
    assert_follows(sampler(form)(0, 1, 2)[0], stats.truncnorm(2, INF).cdf)


def test_a_truncated_flat_prior_stays_improper():
    form = truncated(form_of("Flat"), True, False)
    assert (form.log_density, form.draw, form.normalised) == (0, None, False)
    assert compute(form, form.lower, [2]) == 2


def test_wrappers_nest():
    twice = truncated(truncated(form_of("Normal"), True, False), True, True)
    reference, values = stats.truncnorm(0.5, 2), [0, 1, 0.5, -1, 2]
    assert compute(twice, twice.log_density, values, 1) == pytest.approx(reference.logpdf(1))
    assert_follows(sampler(twice)(*values)[0], reference.cdf)

    form = censored(truncated(form_of("Exponential"), True, False), False, True)
    assert list(form.parameters) == ["rate", "truncated_lower", "censored_upper"]
    assert compute(form, form.log_density, [2, 1, 4], 4) == pytest.approx(-6)

    form = truncated(censored(form_of("Exponential"), False, True), True, False)
    assert compute(form, form.log_density, [2, 4, 3], 4) == pytest.approx(-2)
    assert_mean(sampler(form)(2, 4, 3)[0] == 4, np.exp(-2))
