"""The places where a wrong reading of a BUGS text would give wrong numbers and no error."""

import numpy as np
import pytest
from graph.models import build, log_joint, value_of
from numpy.testing import assert_allclose
from scipy import stats

import ppl
from ppl import data

norm = stats.norm.logpdf


def model(body, dialect=None, /, **given):
    return build(f"model {{ {body} }}", dialect, **given)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("r <- 1\n-2", -1),
        ("r <- -2^2", -4),
        ("r <- 2^3^2 + 2^-1", 512.5),
        ("r <- 0 * log(0)", 0),
        ("r <- c(round(2.5), round(-2.5))", [3, -2]),
        ("r <- c(step(0), step(-1e-300))", [1, 0]),
        ("r <- c(equals(0.1 + 0.2, 0.3), 0.1 + 0.2 == 0.3)", [1, 0]),
        ("r <- max(v, 0)", 4),
        ("r <- pnorm(1, 0, 4)", stats.norm.cdf(2)),
        ("r <- pbin(1, 0.5, 3)", 0.5),
        ("for (i in 1:2) { v[i] ~ dnorm(0, 1) }  r <- mean(v[])", 1),
        ("r <- 1  for (i in 3:1) { r <- nothing }  for (i in 1:0) { r <- 2 }", 1),
        ("for (i in c(3, 1)) { r[i] <- i }", [1, np.nan, 3]),
        ("for (v in 3) { r <- v }", 3),
        ("r <- c(A)", [1, 4, 2, 5, 3, 6]),
        ("r <- A[c(2, 1), c(1, 3)]", [[4, 6], [1, 3]]),
        ("r <- sum((t(A[1:1, ]) - v)^2)", 11),
        ("r <- inprod(v, t(A[2:2, ]))", 21),
        ("r[1:3] <- v * t(A[1:1, ])", [-2, 2, 12]),
        ("r <- c(rank(v, 2), ranked(v, 3))", [2, 4]),
        ("probit(r) <- 1", stats.norm.cdf(1)),
        ("cloglog(r) <- 0", 1 - np.exp(-1)),
        ("y ~ dgamma(2, 3)  r <- cumulative(y, 0.5)", stats.gamma.cdf(1.5, 2)),
        ("y ~ dcat(A[1, ])  r <- cumulative(y, 2)", 0.5),
        ("y ~ dnorm(0, 4)  r <- deviance(y, 1)", -2 * norm(1, 0, 0.5)),
    ],
)
def test_values(body, expected):
    graph = model(body, v=[-2, 1, 4], A=[[1, 2, 3], [4, 5, 6]])
    assert_allclose(value_of(graph, "r"), expected)


@pytest.mark.parametrize(
    ("body", "jags", "bugs"),
    [
        ("r <- sum(v[2:3-1])", -1, 1),
        ("r <- trunc(-1.5)", -1, -2),
        ("y ~ dhyper(2, 3, 4, 1)  r <- density(y, 1)", 0.4, 0.5),
    ],
)
def test_dialects(body, jags, bugs):
    found = [value_of(model(body, dialect, v=[-2, 1, 4]), "r") for dialect in ("jags", "bugs")]
    assert_allclose(found, [jags, bugs])


@pytest.mark.parametrize("index", ["0", "-1", "1.5", "v > 0"])
def test_indexes_do_not_wrap_or_mask(index):
    with pytest.raises(ppl.Error, match="index"):
        model(f"r <- v[{index}]", v=[-2, 1, 4])


R = np.array([[2, 0.5], [0.5, 1]])


@pytest.mark.parametrize(
    ("call", "y", "expected"),
    [
        ("dnorm(1, 4)", 2, norm(2, 1, 0.5)),
        ("dt(1, 4, 3)", 2, stats.t.logpdf(2, 3, 1, 0.5)),
        ("ddexp(1, 4)", 2, stats.laplace.logpdf(2, 1, 0.25)),
        ("dlogis(1, 4)", 2, stats.logistic.logpdf(2, 1, 0.25)),
        ("dbin(0.3, 5)", 2, stats.binom.logpmf(2, 5, 0.3)),
        ("dbinom(0.3, 0)", 0, 0),
        ("dpois(0)", 0, 0),
        ("dcat(c(1, 3))", 2, np.log(0.75)),
        ("dgamma(3, 4)", 2, stats.gamma.logpdf(2, 3, scale=0.25)),
        ("dweib(2, 4)", 0.3, stats.weibull_min.logpdf(0.3, 2, scale=0.5)),
        ("dwish(R, 3)", np.eye(2), stats.wishart.logpdf(np.eye(2), 3, np.linalg.inv(R))),
        ("dpois(1) T(1, 2)", 2, np.log(1 / 3)),
        ("dnorm(0, 1) T(0, )", 1, norm(1) + np.log(2)),
        ("dnorm(0, 1) I(5, )", 1, norm(1)),
        ("dinterval(1, c(1, 2))", 0, 0),
        ("dgeom(0.3)", 2, np.log(0.21)),
    ],
)
def test_parameters(call, y, expected):
    assert log_joint(model(f"y ~ {call}", y=y, R=R)) == pytest.approx(expected)


def test_an_invalid_parameter_cuts_the_prior_without_renormalising():
    graph = model("s ~ dnorm(1, 1)  y ~ dnorm(0, s)", y=1)
    assert log_joint(graph, s=-1) == -np.inf
    assert log_joint(graph, s=4) == pytest.approx(norm(4, 1) + norm(1, 0, 0.5))


def test_the_zeros_and_ones_tricks_cut_states_off():
    zeros = model("m ~ dflat()  zero <- 0  zero ~ dpois(10 - m)")
    assert [log_joint(zeros, m=m) for m in (3, 11)] == [-7, -np.inf]
    ones = model("m ~ dflat()  one ~ dbern(m / 10)", one=1)
    assert_allclose([log_joint(ones, m=m) for m in (3, 11)], [np.log(0.3), -np.inf])


@pytest.mark.parametrize("dummy", ["", "dummy <- 0"])
def test_dloglik_adds_its_argument(dummy):
    graph = model(f"m ~ dflat()  {dummy}  dummy ~ dloglik(-m^2)")
    assert log_joint(graph, m=3) == -9
    assert graph.unknown.sum() == 1


def test_zero_times_infinity_is_zero_while_sampling():
    body = """p ~ dunif(0, 1)  z ~ dbern(0.5)
              for (i in 1:2) { r[i] <- y[i] * log(z * p) + (1 - y[i]) * log(1 - z * p) }
              s <- z * log(0)"""
    graph = model(body, y=[0, 1])
    assert_allclose(value_of(graph, "r", z=0, p=0.3), [0, -np.inf])
    assert_allclose(value_of(graph, "r", z=1, p=0.3), np.log([0.7, 0.3]))
    assert value_of(graph, "s", z=0, p=0.3) == 0


def test_a_fixed_zero_in_ddirch_fixes_its_element():
    body = "for (i in 1:2) { p[i, 1:3] ~ ddirch(a[i, ])  k[i] ~ dcat(p[i, ]) }"
    graph, p = model(body, a=[[2, 0, 3], [1, 2, 3]], k=[3, 2]), [[0.4, 0, 0.6], [0.2, 0.3, 0.5]]
    assert graph.unknown.sum() == 5
    assert_allclose(value_of(graph, "p", p=np.where(np.equal(p, 0), 9, p)), p)
    expected = stats.beta.logpdf(0.4, 2, 3) + stats.dirichlet.logpdf(p[1], [1, 2, 3])
    assert log_joint(graph, p=p) == pytest.approx(expected + np.log(0.6 * 0.3))


def test_an_island_in_car_normal_is_fixed_at_zero():
    body = "s[1:4] ~ car.normal(c(3, 1, 4, 3), c(1, 1, 1, 1), c(1, 0, 2, 1), tau)  tau ~ dflat()"
    graph = model(body)
    assert_allclose(value_of(graph, "s", s=[1, 9, 2, -3], tau=2), [1, 0, 2, -3])
    assert log_joint(graph, s=[1, 0, 2, -3], tau=2) == pytest.approx(np.log(2) - 26)


def test_a_transformation_of_the_data_is_observed():
    graph = model(
        "for (i in 1:2) { z[i] <- sqrt(y[i])  z[i] ~ dnorm(m, 1) }  m ~ dflat()", y=[4, 9]
    )
    assert log_joint(graph, m=1) == pytest.approx(norm([1, 2]).sum())


def test_a_draw_in_the_data_block_is_made_once():
    text = "data { y ~ dnorm(0, 1) } model { m ~ dnorm(0, 1)  y ~ dnorm(m, 1)  r <- y + m }"
    fit = ppl.compile(text).sample(draws=20, warmup=20, seed=1, check=False)
    assert np.ptp(fit["r"] - fit["m"]) < 1e-12 < np.ptp(fit["m"])


@pytest.mark.parametrize(
    "text",
    [
        "A <- structure(c(1,4,2,5,3,6), .Dim = c(2L,3L))",
        "A <- structure(.Data = c(1,4,2,5,3,6), .Dim = c(2,3))",
        "A <- structure(c(1,4,2,5,3,6), dim = c(2L,3L))",
        "list(A = structure(.Data = c(1,2,3,4,5,6), .Dim = c(2,3)))",
    ],
)
@pytest.mark.filterwarnings("ignore::ppl.errors.Notice")
def test_the_order_of_a_matrix_in_a_file(text, tmp_path):
    (tmp_path / "data.txt").write_text(text)
    assert_allclose(data.read(tmp_path / "data.txt").arrays["A"], [[1, 2, 3], [4, 5, 6]])


def test_cut_is_refused_and_never_taken_for_the_identity():
    with pytest.raises(ppl.Error, match="'cut' is not supported"):
        model("a ~ dnorm(0, 1)  b <- cut(a)")
