import itertools

import numpy as np
import pytest
from distributions.cases import DRAWS, assert_follows, assert_mean, compiled, form_of
from numpy.linalg import inv
from scipy import special, stats

from ppl import jit
from ppl.algebra import ROUTINES
from ppl.distributions import DISTRIBUTIONS, ArrayForm

MEAN = np.array([1.0, -2.0, 3.0])
SPREAD = np.array([[2.0, 0.8, -0.5], [0.8, 1.5, 0.3], [-0.5, 0.3, 1.0]])
WEIGHTS = np.array([1.0, 2.0, 0.0, 5.0])
SHARES = WEIGHTS / WEIGHTS.sum()
CUTS = np.array([-1.0, 0.5, 1.0])


def draw(name, length=None, **arguments):
    """Many draws of x and of log x."""
    form = form_of(name, *arguments)
    arrays = [np.array(value, float) for value in arguments.values()]
    n = length or len(arguments[form.sized[0]])
    size = n**form.rank

    def body(x, log_x, work, *given):
        with jit.loop(DRAWS) as i:
            passed = []
            for source, array in zip(given, arrays, strict=True):
                scratch = jit.local(array.size)
                jit.copy(source, scratch, array.size)
                passed.append(scratch if array.ndim else scratch[0])
            form.draw(x.at(i * size), log_x.at(i * size), work, n, *passed)

    x, log_x = np.zeros((2, DRAWS, *[n] * form.rank))
    compiled(body, 3 + len(arrays))(x, log_x, np.full(4 * n * n + 8 * n, np.nan), *arrays)
    return x, log_x


def assert_moments(x, mean, covariance):
    assert_mean(x, mean)
    assert_mean(np.einsum("di,dj->dij", x - mean, x - mean), covariance)


def assert_wishart(x, df, scale):
    assert np.array_equal(x, x.transpose(0, 2, 1))
    assert_mean(x, df * scale)
    assert_mean((x - df * scale) ** 2, stats.wishart(df, scale).var())


def test_multivariate_normal():
    assert_moments(draw("MvNormal", mean=MEAN, cov=SPREAD)[0], MEAN, SPREAD)
    assert_moments(draw("MvNormal", mean=MEAN, precision=SPREAD)[0], MEAN, inv(SPREAD))


def test_multivariate_t():
    for matrix in ({"scale": SPREAD}, {"precision": inv(SPREAD)}):
        x = draw("MvStudentT", df=9, loc=MEAN, **matrix)[0]
        assert_moments(x, MEAN, SPREAD * 9 / 7)
        distance = np.einsum("di,ij,dj->d", x - MEAN, inv(SPREAD), x - MEAN)
        assert_follows(distance / 3, stats.f(3, 9).cdf)


@pytest.mark.parametrize("alpha", [[2, 0.5, 7], [0.001] * 3])
def test_dirichlet(alpha):
    x, log_x = draw("Dirichlet", alpha=alpha)
    assert_moments(x, stats.dirichlet(alpha).mean(), stats.dirichlet(alpha).cov())
    assert_mean(log_x, special.digamma(alpha) - special.digamma(sum(alpha)))
    assert np.allclose(x.sum(axis=1), 1) and np.allclose(np.exp(log_x), x)


def test_wishart_and_its_inverse():
    assert_wishart(draw("Wishart", df=3.5, scale=SPREAD)[0], 3.5, SPREAD)
    assert_wishart(draw("Wishart", df=3.5, rate=SPREAD)[0], 3.5, inv(SPREAD))
    precision = inv(draw("InverseWishart", df=4.5, scale=SPREAD)[0])
    assert_wishart((precision + precision.transpose(0, 2, 1)) / 2, 4.5, inv(SPREAD))


def test_scaled_wishart_has_half_t_standard_deviations():
    covariance = inv(draw("ScaledWishart", scales=[1, 3], df=4)[0])
    for i, scale in enumerate([1, 3]):
        assert_follows(covariance[:, i, i] / scale**2, stats.f(1, 4).cdf)


def test_lkj_correlations_are_beta():
    x = draw("LKJ", length=4, eta=1.5)[0]
    for i, j in itertools.combinations(range(4), 2):
        assert_follows(x[:, i, j], stats.beta(2.5, 2.5, -1, 2).cdf)
    assert (np.diagonal(x, axis1=1, axis2=2) == 1).all()


def test_random_walk():
    x = draw("RandomWalk", precision=4, times=[3, 4, 5, 6])[0]
    assert_moments(np.diff(x), 0, np.eye(3) / 4)
    assert np.allclose(x.sum(axis=1), 0)


def test_multinomial():
    x = draw("Multinomial", n=12, p=WEIGHTS)[0]
    assert_moments(x, 12 * SHARES, 12 * (np.diag(SHARES) - np.outer(SHARES, SHARES)))


def test_sample_weighs_each_subset_by_its_product():
    weights = np.array([1, 2, 0, 5, 0.5])
    subsets = np.array([s for s in itertools.product([0, 1], repeat=5) if sum(s) == 2])
    products = (weights**subsets).prod(axis=1)
    x = draw("Sample", weights=weights, k=2)[0]
    assert_mean((x[:, None] == subsets).all(axis=2), products / products.sum())


def test_subset_sums_are_the_coefficients_of_a_polynomial():
    routine, sums = ROUTINES["log_subset_sums"], np.zeros(4)
    compiled(lambda *arrays: routine.emit(*arrays, 4), 3)(WEIGHTS, sums, np.zeros(48))
    assert np.allclose(np.exp([sums, *routine.evaluate(WEIGHTS[None])]), np.poly(-WEIGHTS)[1:])


def test_normal_mixture():
    x = draw("NormalMixture", means=[-1, 3], precisions=[4, 0.25], weights=[1, 3])[0]
    assert_follows(x, lambda x: (stats.norm.cdf(x, -1, 0.5) + 3 * stats.norm.cdf(x, 3, 2)) / 4)


@pytest.mark.parametrize(
    "name, arguments, shares",
    [
        ("Categorical", {"weights": WEIGHTS}, SHARES),
        ("OrderedLogit", {"eta": 0.3, "cuts": CUTS}, np.diff([0, *special.expit(CUTS - 0.3), 1])),
        ("OrderedProbit", {"eta": 0.3, "cuts": CUTS}, np.diff([0, *special.ndtr(CUTS - 0.3), 1])),
        ("Interval", {"value": 0.5, "cuts": CUTS}, [1, 0, 0, 0]),
    ],
)
def test_categories(name, arguments, shares):
    assert_mean(draw(name, **arguments)[0][:, None] == [1, 2, 3, 4], shares)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("Categorical", {"weights": [1, -1, 3]}),
        ("Categorical", {"weights": [0, 0]}),
        ("Dirichlet", {"alpha": [1, -0.5]}),
        ("MvNormal", {"mean": MEAN, "cov": -SPREAD}),
        ("Wishart", {"df": 2, "scale": SPREAD}),
        ("Sample", {"weights": WEIGHTS, "k": 4}),
        ("Sample", {"weights": WEIGHTS, "k": 9}),
        ("OrderedLogit", {"eta": 0, "cuts": [1, 0]}),
    ],
)
def test_invalid_arguments_draw_nan(name, arguments):
    assert np.isnan(draw(name, **arguments)[0]).all()


def test_forms_agree_with_their_declarations():
    for name, distribution in DISTRIBUTIONS.items():
        form = form_of(name)
        assert (form.name, tuple(form.parameters)) == (name, distribution.parameters)
        assert form is form_of(name)
        if isinstance(form, ArrayForm):
            assert all(form.parameters[sized] > 0 for sized in form.sized)
