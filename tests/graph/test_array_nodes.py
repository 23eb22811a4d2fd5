"""The densities of array distributions against SciPy, with each part known and unknown."""

import itertools

import numpy as np
import pytest
from graph.models import build, log_joint, names, value_of
from numpy.linalg import inv
from scipy import special, stats

S = np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 1.5]])
X = np.array([[1, 0.2, 0], [0.2, 3, 0.4], [0, 0.4, 0.8]])
R = np.array([[1, 0.3], [0.3, 1]])
m, x, w = np.array([0.5, -1, 2]), np.array([0.1, 0.3, 0.6]), np.array([1.5, 2, 0.7])
cuts = np.array([-1, 0.2, 1.5])


def ordered(cdf, k):
    return np.log(np.diff([0, *cdf(cuts - 0.4), 1])[k - 1])


def lkj(eta):
    return stats.beta.logpdf((1 + R[0, 1]) / 2, eta, eta) - np.log(2)


def scaled_wishart(precision, scale, df):
    sd = precision**-0.5
    return stats.t.logpdf(sd, df, scale=scale) + np.log(sd**3)


CASES = [
    ("MvNormal(a, b)", m, S, x, stats.multivariate_normal.logpdf(x, m, S)),
    ("MvNormal(a, precision=b)", m, S, x, stats.multivariate_normal.logpdf(x, m, inv(S))),
    ("MvNormal(a, b)", 2, S, x, stats.multivariate_normal.logpdf(x, [2] * 3, S)),
    ("MvStudentT(4.5, a, b)", m, S, x, stats.multivariate_t.logpdf(x, m, S, 4.5)),
    ("MvStudentT(3, a, precision=b)", m, S, x, stats.multivariate_t.logpdf(x, m, inv(S), 3)),
    ("Dirichlet(a * b)", w, 2, x, stats.dirichlet.logpdf(x, 2 * w)),
    ("Multinomial(b, a)", w, 5, [3, 0, 2], stats.multinomial.logpmf([3, 0, 2], 5, w / w.sum())),
    ("Multinomial(b, a)", [1, 0, 1], 2, [1, 0, 1], np.log(0.5)),
    ("Categorical(a * b)", w, 2, 2, np.log(2 / w.sum())),
    ("Wishart(a, b)", 4.5, S, X, stats.wishart.logpdf(X, 4.5, S)),
    ("Wishart(a, rate=b)", 4.5, S, X, stats.wishart.logpdf(X, 4.5, inv(S))),
    ("InverseWishart(a, b)", 4.5, S, X, stats.invwishart.logpdf(X, 4.5, S)),
    ("ScaledWishart(a, b)", [1.5], 3, [[0.7]], scaled_wishart(0.7, 1.5, 3)),
    ("LKJ(a + b)", 1.2, 1, R, lkj(2.2)),
    ("Sample(a, round(b))", w, 2, [1, 0, 1], np.log(1.5 * 0.7 / (3 + 1.4 + 1.05))),
    ("NormalMixture(a, b, [1, 3, 6])", m, w, 0.3, np.log(x @ stats.norm.pdf(0.3, m, w**-0.5))),
    *(("OrderedLogit(a, b)", 0.4, cuts, k, ordered(special.expit, k)) for k in (1, 3, 4)),
    *(("OrderedProbit(a, b)", 0.4, cuts, k, ordered(special.ndtr, k)) for k in (1, 2, 4)),
    (
        "RandomWalk(a * b, 1:3)",
        2,
        2,
        [-1, 0.2, 0.8],
        stats.norm.logpdf([1.2, 0.6], 0, 0.5).sum() + np.log(3) / 2,
    ),
    (
        "IntrinsicCAR([2, 1, 3, 2], a, [1, 2, 1], b)",
        [1, 1, 2, 2],
        3,
        [-1, 0.2, 0.8],
        np.log(3) - 1.5 * (1.2**2 + 2 * 0.6**2),
    ),
]


def whole(name, value):
    ranges = ", ".join(f"1:{length}" for length in np.shape(value))
    return f"{name}[{ranges}]" if ranges else name


@pytest.mark.parametrize(("call", "a", "b", "y", "expected"), CASES, ids=[c[0] for c in CASES])
def test_density(call, a, b, y, expected):
    for unknown in ("", "y", "ab", "aby"):
        given = {"a": a, "b": b, "y": y}
        values = {name: given.pop(name) for name in unknown}
        priors = [f"{whole(name, values[name])} ~ Flat()" for name in unknown if name != "y"]
        model = build("\n".join([f"{whole('y', y)} ~ {call}", *priors]), **given)
        assert log_joint(model, **values) == pytest.approx(expected), unknown


def test_leading_axes_are_loops():
    y = np.array([x, m])
    expected = sum(stats.multivariate_normal.logpdf(row, 2 * row, S) for row in y)
    for text in ("y ~ MvNormal(2 * c, S)", "for i in 1:2 { y[i, :] ~ MvNormal(2 * c[i, :], S) }"):
        assert log_joint(build(text, y=y, c=y, S=S)) == pytest.approx(expected)
    model = build("k ~ Categorical(P[g, :])", k=[1, 2, 2], g=[2, 2, 1], P=[[1, 3], [2, 3]])
    assert log_joint(model) == pytest.approx(np.log(0.4 * 0.6 * 0.75))


def test_a_node_may_be_a_column():
    model = build(
        "for j in 1:2 { p[1:3, j] ~ Dirichlet(w) }; r = [sum(p[:, 1]), sum(p[1, :])]", w=w
    )
    p = np.array([x, x[::-1]]).T
    assert log_joint(model, p=p) == pytest.approx(stats.dirichlet.logpdf(p, w).sum())
    assert value_of(model, "r", p=p) == pytest.approx([1, 0.7])


def test_nodes_of_different_sizes():
    text = "for i in 1:3 { y[i, 1:n[i]] ~ MvNormal(m[1:n[i]], S[1:n[i], 1:n[i]]) }"
    model = build(text, n=[3, 1, 2], m=m, S=S)
    expected = sum(stats.multivariate_normal.logpdf(x[:n], m[:n], S[:n, :n]) for n in (3, 1, 2))
    assert log_joint(model, y=x) == pytest.approx(expected)


def test_a_partly_observed_node_keeps_its_data():
    model = build("y ~ MvNormal(m, S)", y=[[0.1, None, 0.6], [None] * 3, x], m=m, S=S)
    assert names(model, model.unknown & model.active) == ["y[1,2]"]
    expected = 3 * stats.multivariate_normal.logpdf(x, m, S)
    assert log_joint(model, y=[[9, 0.3, 9], x, [9] * 3]) == pytest.approx(expected)


def test_a_mixture_of_multivariate_normals():
    text = """for k in 1:2 { C[k, 1:3, 1:3] ~ Flat(); c[k, 1:3] ~ Flat() }
              for i in 1:2 { z[i] ~ Categorical([1, 1])
                             y[i, :] ~ MvNormal(c[z[i], :], C[z[i], :, :]) }"""
    model, C, c = build(text, y=[x, w]), np.array([S, X]), np.array([m, -m])
    for z in itertools.product([1, 2], repeat=2):
        pairs = zip([x, w], z, strict=True)
        expected = sum(stats.multivariate_normal.logpdf(y, c[k - 1], C[k - 1]) for y, k in pairs)
        assert log_joint(model, z=z, C=C, c=c) == pytest.approx(expected + np.log(0.25))
