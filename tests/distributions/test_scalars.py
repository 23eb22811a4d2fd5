import mpmath
import numpy as np
import pytest
from distributions.cases import (
    CASES,
    FIRST_OF_EACH,
    assert_follows,
    assert_mean,
    compiled,
    compute,
    form_of,
    is_valid,
    sampler,
    staged_at,
)
from numpy.testing import assert_allclose
from scipy import special
from sympy import S

from ppl import jit
from ppl.algebra import Lgamma, Log
from ppl.distributions import DISTRIBUTIONS, Drawn, ScalarForm, quantile
from ppl.distributions.inversion import emitter

LEVELS = np.array([1e-6, 1e-3, 0.11, 0.41, 0.53, 0.9, 0.999, 1 - 1e-6])
each_case = pytest.mark.parametrize("case", CASES, ids=str)


def test_the_table_covers_every_spelling_of_every_proper_distribution():
    for name, distribution in DISTRIBUTIONS.items():
        form = form_of(name)
        if isinstance(form, ScalarForm) and form.normalised:
            used = {given for case in CASES if case.name == name for given in case.arguments}
            assert used == {*distribution.parameters, *distribution.spellings}


@each_case
def test_density_tails_and_support_match_scipy(case):
    form, reference = case.form, case.reference
    x = reference.ppf(LEVELS)
    density = reference.logpmf(x) if form.discrete else reference.logpdf(x)
    assert_allclose(compute(form, form.log_density, case.values, x), density, 1e-9, 1e-11)
    if form.discrete:
        x = np.append(x, reference.support()[0] - 1)
    assert_allclose(np.exp(compute(form, form.log_cdf, case.values, x)), reference.cdf(x), 1e-8)
    assert_allclose(np.exp(compute(form, form.log_sf, case.values, x)), reference.sf(x), 1e-8)
    ends = [compute(form, end, case.values) for end in (form.lower, form.upper)]
    assert_allclose(ends, reference.support())
    assert is_valid(form, case.values)


@each_case
def test_draws_follow_scipys_cdf(case):
    x, log_x, _ = sampler(case.form)(*case.values)
    assert_follows(x, case.reference.cdf, case.form.discrete)
    assert_allclose(np.exp(log_x[x > 0]), x[x > 0], 1e-12)


@pytest.mark.parametrize("case", FIRST_OF_EACH, ids=str)
def test_quantiles_match_scipy(case):
    def function(p, parameters):
        return quantile(case.form)(p, *parameters)

    found = staged_at(case.form, function, case.values, [*LEVELS, 0, 1, 1.5])
    expected = [*case.reference.ppf(LEVELS), *case.reference.support(), np.nan]
    assert_allclose(found, expected, 1e-7)


@pytest.mark.parametrize("name", ["Gamma", "StudentT", "BetaBinomial", "NoncentralChiSquared"])
def test_tails_can_be_computed_in_simd_lanes(name):
    case = next(case for case in CASES if case.name == name)
    x = case.reference.ppf(LEVELS[1:])
    expected = case.reference.sf(x)

    def body(out):
        with jit.lanes(len(x)) as i:
            out[i] = emitter(case.form, case.values, Drawn(out[i]))(case.form.log_sf)

    compiled(body, 1)(x)
    assert_allclose(np.exp(x), expected, 1e-8)


@pytest.mark.parametrize("name", ["Gamma", "Beta", "StudentT", "Cauchy", "Weibull", "NoncentralT"])
def test_slopes_of_the_tails_match_differences(name):
    case = next(case for case in CASES if case.name == name)
    form, point = case.form, np.array([*case.values, case.reference.ppf(0.3)])
    for tail in (form.log_cdf, form.log_sf):
        for step, symbol in zip(
            1e-6 * np.eye(len(point)), [*form.parameters.values(), form.x], strict=True
        ):
            up, down = (compute(form, tail, p[:-1], p[-1]) for p in (point + step, point - step))
            slope = compute(form, tail.diff(symbol), point[:-1], point[-1])
            assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5)


def lower_gamma(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    return mpmath.betainc(a, b, 0, x, regularized=True)


FAR_TAILS = [
    ("Normal", (0, 1), "log_sf", 50, lambda: mpmath.ncdf(-50)),
    ("Gamma", (3.5, 2), "log_sf", 500, lambda: upper_gamma(3.5, 1000)),
    ("Gamma", (3.5, 2), "log_cdf", 1e-200, lambda: lower_gamma(3.5, 2e-200)),
    ("Gamma", (5000, 1), "log_cdf", 2900, lambda: lower_gamma(5000, 2900)),
    ("Gamma", (5000, 1), "log_sf", 7900, lambda: upper_gamma(5000, 7900)),
    ("Gamma", (0.001, 1e-200), "log_sf", 1e-200, lambda: upper_gamma(0.001, "1e-400")),
    ("Beta", (300, 4), "log_cdf", 0.01, lambda: lower_beta(300, 4, 0.01)),
    ("Beta", (3000, 2000), "log_sf", 0.85, lambda: lower_beta(2000, 3000, 0.15)),
    ("StudentT", (400, 0, 1), "log_sf", 200, lambda: lower_beta(200, 0.5, 400 / 40400) / 2),
    ("Cauchy", (0, 1), "log_sf", 1e200, lambda: mpmath.atan(1e-200) / mpmath.pi),
    ("Weibull", (4, 1), "log_cdf", 1e-100, lambda: mpmath.mpf("1e-400")),
    ("Gumbel", (0, 1), "log_sf", 900, lambda: mpmath.exp(-900)),
    ("Poisson", (3,), "log_sf", 400, lambda: lower_gamma(401, 3)),
    ("Poisson", (2000,), "log_cdf", 10, lambda: upper_gamma(11, 2000)),
    ("Binomial", (2000, 0.1), "log_sf", 1500, lambda: lower_beta(1501, 500, 0.1)),
    ("NegativeBinomial", (2.5, 0.75), "log_sf", 900, lambda: lower_beta(901, 2.5, 0.25)),
]


@pytest.mark.parametrize("name, values, tail, x, exact", FAR_TAILS)
def test_tails_hold_where_probabilities_underflow(name, values, tail, x, exact):
    form = form_of(name)
    expected = float(mpmath.log(exact()))
    assert compute(form, getattr(form, tail), values, x) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    "name, values, x, density",
    [
        ("Bernoulli", [0], 0, 1),
        ("Bernoulli", [0], 1, 0),
        ("Bernoulli", [1], 1, 1),
        ("Poisson", [0], 0, 1),
        ("Poisson", [0], 2, 0),
        ("Binomial", [0, 0], 0, 1),
        ("Binomial", [3, 1], 3, 1),
        ("NegativeBinomial", [2, 1], 0, 1),
        ("Gamma", [1, 4], 0, 4),
        ("Weibull", [1, 4], 0, 0.25),
        ("Beta", [3, 1], 1, 3),
        ("Flat", [], 7, 1),
        ("LogLikelihood", [-2], 7, np.exp(-2)),
        ("Rounded", [2.349, 1], 2.3, 1),
        ("Rounded", [2.351, 1], 2.3, 0),
        ("Rounded", [250, -2], 300, 1),
        ("Sum", [0.1 + 0.2], 0.3, 1),
        ("Sum", [4], 5, 0),
    ],
)
def test_densities_at_the_edges(name, values, x, density):
    form = form_of(name)
    assert np.exp(compute(form, form.log_density, values, x)) == pytest.approx(density)


@pytest.mark.parametrize(
    "name, values, culprit",
    [
        ("Normal", [0, 0], "sd"),
        ("Gamma", [-1, 1], "shape"),
        ("Poisson", [-0.1], "rate"),
        ("Bernoulli", [1.1], "p"),
        ("Bernoulli", [np.nan], "p"),
        ("Binomial", [2.5, 0.5], "n"),
        ("NegativeBinomial", [2, 0], "p"),
        ("Uniform", [2, 2], "lower"),
        ("Hypergeometric", [2, 3, 6], "n"),
    ],
)
def test_requirements_name_the_invalid_parameter(name, values, culprit):
    form = form_of(name)
    arguments = dict(zip(form.parameters.values(), map(S, values), strict=True))
    failed = {r.parameter for r in form.requirements if r.holds.xreplace(arguments) == 0}
    assert failed == {culprit}


def test_spellings_expose_their_conjugate_statistics():
    normal = form_of("Normal", "mean", "precision")
    x, (mean, precision) = normal.x, normal.parameters.values()
    assert (normal.log_density - Log(precision) / 2 + precision * (x - mean) ** 2 / 2).is_Number
    weibull = form_of("Weibull", "shape", "rate")
    x, (shape, rate) = weibull.x, weibull.parameters.values()
    assert not (weibull.log_density - Log(rate) + rate * x**shape).has(rate)
    gamma = form_of("Gamma", "shape", "scale")
    x, (shape, scale) = gamma.x, gamma.parameters.values()
    assert not (gamma.log_density + shape * Log(scale) + x / scale + Lgamma(shape)).has(scale)


def test_tiny_gamma_shapes_are_exact_on_the_log_scale():
    for name, sign in [("Gamma", 1), ("InverseGamma", -1)]:
        x, log_x, _ = sampler(form_of(name))(0.001, 0.001)
        centred = sign * log_x - special.digamma(0.001) + np.log(0.001)
        assert not np.isnan(x).any()
        assert_mean(centred, 0)
        assert_mean(centred**2, special.polygamma(1, 0.001))


@pytest.mark.parametrize("a, b", [(1, 0.05), (0.001, 0.001), (0.01, 30)])
def test_tiny_beta_shapes_are_exact_on_the_log_scale(a, b):
    x, log_x, log1m = sampler(form_of("Beta"))(a, b)
    assert_mean(x, a / (a + b))
    for log, own in [(log_x, a), (log1m, b)]:
        centred = log - special.digamma(own) + special.digamma(a + b)
        assert_mean(centred, 0)
    logit = log_x - log1m - special.digamma(a) + special.digamma(b)
    assert_mean(logit**2, special.polygamma(1, a) + special.polygamma(1, b))


def test_deterministic_likelihoods_draw_their_value():
    assert set(sampler(form_of("Rounded"))(2.25, 1)[0]) == {2.3}
    assert set(sampler(form_of("Sum"))(7)[0]) == {7}
