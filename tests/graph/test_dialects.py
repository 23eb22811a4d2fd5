"""What only WinBUGS, GeoBUGS or NIMBLE can say."""

import numpy as np
import pytest
from graph.models import build, log_joint, value_of
from scipy import special, stats
from scipy.spatial import distance_matrix

from ppl import Error, data, syntax
from ppl.run.readings import choose_reading

FRACTIONAL = "model { p ~ dunif(0, 1)  y ~ dpois(4 * p)  r ~ dbin(p, 5) }"


def test_winbugs_has_fractional_counts():
    model = build(FRACTIONAL, "bugs", y=1.5, r=0.5)
    poisson = 1.5 * np.log(1.2) - 1.2 - special.gammaln(2.5)
    binomial = np.log(special.binom(5, 0.5) * 0.3**0.5 * 0.7**4.5)
    assert log_joint(model, p=0.3) == pytest.approx(poisson + binomial)
    with pytest.raises(Error, match="above the support"):
        build(FRACTIONAL, "bugs", y=1, r=5.5)


@pytest.mark.parametrize("dialect", [None, "jags"])
def test_fractional_counts_must_be_asked_for(dialect):
    ambiguous = syntax.parse(FRACTIONAL.replace("5", "trunc(5.5)"), dialect=dialect)
    with pytest.raises(Error, match="whole number for Poisson"):
        choose_reading(ambiguous, data.read({"y": 1.5, "r": 1}), seed=1)


def test_the_dialects_agree_on_truncating_a_positive_number():
    tree = syntax.parse("model { u ~ dunif(1, 4)  y ~ dnorm(m[trunc(u)], 1) }")
    _, model = choose_reading(tree, data.read({"m": [0, 5, 9], "y": 5}), seed=1)
    assert log_joint(model, u=2.7) == pytest.approx(stats.norm.logpdf(0) - np.log(3))


def test_the_powered_exponential_field():
    points, values = np.array([[0, 0], [1, 0.5], [0.3, 2]]), [0.2, -1, 0.7]
    text = "model { s[1:3] ~ spatial.exp(mu[], x[], y[], 2, phi, 1.5)  phi ~ dunif(0, 1) }"
    model = build(text, mu=[0, 1, 0], x=points[:, 0], y=points[:, 1], s=values)
    covariance = np.exp(-((0.8 * distance_matrix(points, points)) ** 1.5)) / 2
    expected = stats.multivariate_normal.logpdf(values, [0, 1, 0], covariance)
    assert log_joint(model, phi=0.8) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("m[1:2] <- (A[1:2, 1:2] %*% b[1:2])[, 1]", [17, 39]),
        ("m <- (A[2, 1:2] %*% b[1:2])[1, 1]", 39),
        ("m[1:2] <- (A %*% A)[2, ]", [15, 22]),
        ("m[1:2, 1:2] <- asCol(b) %*% asRow(A[1, ])", [[5, 10], [6, 12]]),
    ],
)
def test_nimble_products_are_matrices(statement, expected):
    text = f"nimbleCode({{ for (j in 1:2) b[j] ~ dflat()\n{statement} }})"
    assert value_of(build(text, A=[[1, 2], [3, 4]]), "m", b=[5, 6]).tolist() == expected
