"""Whole constrained nodes, against exact posteriors in their first two moments."""

import itertools

import arviz
import numpy as np
import pytest
from scipy import special, stats

from ppl import data, graph, syntax
from ppl.plan import Plan
from ppl.plan.nodewise import best_step, groups, is_constrained, metropolis_step
from ppl.run import sampler

POINTS = np.array([[1.0, 0.4], [-0.7, -1.1], [0.2, 0.9], [1.5, 1.2], [-0.3, 0.1]])
SCATTER = POINTS.T @ POINTS
PRIOR = np.array([[2.0, 0.5], [0.5, 1.0]])


def build(text, values):
    return graph.build(syntax.parse(text).readings[0], data.read(values))


def steps_of(model, walk=False):
    return tuple(
        (metropolis_step if walk and is_constrained(draw) else best_step)(model, draw, cells)
        for draw, cells in groups(model, model.active)
    )


@pytest.fixture
def sample(monkeypatch):
    """The step of a variable under the node-by-node plan, and its draws."""

    def run(text, values, name, walk=False, draws=20_000):
        def plans(model, working, forced):
            yield Plan(model, steps_of(model, walk), "node by node")

        monkeypatch.setattr(sampler, "candidates", plans)
        compiled = sampler.Sampler(build(text, values), checked=True)
        cells = compiled.graph.variables[name].cells
        recorder, out = compiled.recorder(cells), np.empty((draws, len(cells)))
        chain = compiled.start(np.random.Generator(np.random.SFC64(1)))
        chain.warm_up(1000, 1000)
        chain.sample(recorder, out, np.zeros(draws, np.int32))
        return next(step for step in compiled.plan.steps if cells[0] in step.cells), out

    return run


def assert_moments(draws, mean, variance):
    for column, centre, spread in zip(draws.T, np.ravel(mean), np.ravel(variance), strict=True):
        for series, exact in ((column, centre), ((column - centre) ** 2, spread)):
            assert arviz.ess(series[None], method="mean") > 300
            assert abs(series.mean() - exact) < 4.5 * arviz.mcse(series[None])


def assert_dirichlets(draws, alphas, log_weights):
    """The posterior is a mixture, in each part of which the rows are independent Dirichlets."""
    alphas, weights = np.array(alphas, float), special.softmax(log_weights)
    totals = alphas.sum(axis=-1, keepdims=True)
    mean = np.tensordot(weights, alphas / totals, 1)
    square = np.tensordot(weights, alphas * (alphas + 1) / (totals * (totals + 1)), 1)
    assert_moments(draws, mean, square - mean**2)


def log_beta(alpha):
    return special.gammaln(alpha).sum() - special.gammaln(alpha.sum(axis=-1)).sum()


both_kinds = pytest.mark.parametrize("walk", [False, True], ids=["gibbs", "metropolis"])


@both_kinds
def test_dirichlet_through_labels_and_counts(sample, walk):
    text = """p ~ Dirichlet([0.5, 1, 2]); c ~ Multinomial(6, p)
    for i in 1:3 { z[i] ~ Categorical(p) }"""
    step, draws = sample(text, {"c": [4, 0, 2], "z": [1, 3, 3]}, "p", walk)
    assert step.family == (None if walk else "Dirichlet")
    assert_dirichlets(draws, [[5.5, 1, 6]], [0.0])


@both_kinds
def test_transition_matrix_with_hidden_states(sample, walk):
    text = """for k in 1:2 { P[k, 1:2] ~ Dirichlet([1, 2]) }
    z[1] ~ Categorical([1, 1])
    for t in 2:5 { z[t] ~ Categorical(P[z[t-1], :]) }
    for t in 1:5 { y[t] ~ Normal(z[t], 0.5) }"""
    y, alphas, log_weights = np.array([0.9, 1.2, 1.1, 2.3, 1.6]), [], []
    for z in map(np.array, itertools.product((0, 1), repeat=5)):
        alphas.append(alpha := np.array([[1.0, 2.0], [1.0, 2.0]]))
        np.add.at(alpha, (z[:-1], z[1:]), 1)
        log_weights.append(log_beta(alpha) + stats.norm.logpdf(y, z + 1, 0.5).sum())
    step, draws = sample(text, {"y": y}, "P", walk)
    assert step.family == (None if walk else "Dirichlet")
    assert_dirichlets(draws, alphas, log_weights)


@pytest.mark.parametrize("size", [2, 12])
def test_dirichlet_chosen_by_ifelse(sample, size):
    text = """for k in 1:2 { P[k, 1:K] ~ Dirichlet(a) }
    s ~ Bernoulli(0.3)
    for i in 1:3 { z[i] ~ Categorical(ifelse(s == 1, P[1, :], P[2, :])) }
    y ~ Normal(z[3], 1)"""
    prior, alphas, log_weights = np.linspace(1, 2, size), [], []
    for row, last in itertools.product((0, 1), range(size)):
        alphas.append(alpha := np.array([prior, prior]))
        np.add.at(alpha[row], [0, 1, last], 1)
        log_weights.append(log_beta(alpha) + np.log([0.3, 0.7][row]) - (last + 1 - 1.2) ** 2 / 2)
    step, draws = sample(text, {"K": size, "a": prior, "z": [1, 2, None], "y": 1.2}, "P")
    assert step.family == "Dirichlet"
    assert_dirichlets(draws, alphas, log_weights)


def test_tiny_weights_stay_exact_on_the_log_scale(sample):
    text = """a ~ Uniform(0.0005, 0.003); p ~ Dirichlet([a, a, a]); z ~ Categorical(p)"""
    _, draws = sample(text, {"z": 1}, "a")
    assert_moments(draws, 0.00175, 0.0025**2 / 12)


WISHART = stats.wishart(9, np.linalg.inv(np.linalg.inv(PRIOR) + SCATTER))
INVERSE_WISHART = stats.invwishart(17, PRIOR + SCATTER)
MATRICES = {
    "precision": ("Wishart(4, R)", "precision=M", WISHART),
    "inverted precision": ("Wishart(4, R)", "inverse(M)", WISHART),
    "covariance": ("InverseWishart(12, R)", "M", INVERSE_WISHART),
    "scaled precision": (
        "Wishart(4, R)",
        "precision=w[i]*M",
        stats.wishart(9, np.linalg.inv(np.linalg.inv(PRIOR) + (POINTS.T * range(1, 6)) @ POINTS)),
    ),
    "scaled covariance": (
        "InverseWishart(12, R)",
        "M/w[i]",
        stats.invwishart(17, PRIOR + (POINTS.T * range(1, 6)) @ POINTS),
    ),
}


@pytest.mark.parametrize(
    ("case", "walk"), [*((case, False) for case in MATRICES), ("covariance", True)]
)
def test_covariance_matrices(sample, case, walk):
    prior, spread, exact = MATRICES[case]
    text = f"M ~ {prior}; for i in 1:5 {{ Y[i, 1:2] ~ MvNormal([0, 0], {spread}) }}"
    values = {"R": PRIOR, "Y": POINTS} | ({"w": [1, 2, 3, 4, 5]} if "w" in spread else {})
    step, draws = sample(text, values, "M", walk)
    assert step.family == (None if walk else prior.partition("(")[0])
    assert_moments(draws, exact.mean(), exact.var())


@pytest.mark.parametrize("spread", ["precision=M[z[i], :, :]", "inverse(M[z[i], :, :])"])
def test_precisions_picked_by_mixture_indexes(sample, spread):
    text = f"""for k in 1:2 {{ M[k, 1:2, 1:2] ~ Wishart(4, R) }}
    for i in 1:5 {{ z[i] ~ Categorical([1, 3]); Y[i, 1:2] ~ MvNormal([0, 0], {spread}) }}"""
    means, squares, log_weights = [], [], []
    for z in map(np.array, itertools.product((0, 1), repeat=5)):
        chosen = [POINTS[z == k] for k in (0, 1)]
        parts = [(4 + len(y), np.linalg.inv(np.linalg.inv(PRIOR) + y.T @ y)) for y in chosen]
        evidence = sum(
            special.multigammaln(df / 2, 2) + df * np.linalg.slogdet(scale)[1] / 2
            for df, scale in parts
        )
        log_weights.append(evidence + z.sum() * np.log(3))
        means.append(np.array([stats.wishart(*part).mean() for part in parts]))
        squares.append(np.array([stats.wishart(*part).var() for part in parts]) + means[-1] ** 2)
    mean, square = (np.tensordot(special.softmax(log_weights), m, 1) for m in (means, squares))
    step, draws = sample(text, {"R": PRIOR, "Y": POINTS}, "M")
    assert step.family == "Wishart"
    assert_moments(draws, mean, square - mean**2)


def test_correlation_matrix(sample):
    text = "C[1:2, 1:2] ~ LKJ(2); for i in 1:5 { Y[i, 1:2] ~ MvNormal([0, 0], C) }"
    r = np.linspace(-1, 1, 4001)[1:-1]
    form = (np.trace(SCATTER) - 2 * r * SCATTER[0, 1]) / (1 - r**2)
    weights = special.softmax((1 - 5 / 2) * np.log1p(-(r**2)) - form / 2)
    step, draws = sample(text, {"Y": POINTS}, "C")
    assert step.kind == "metropolis"
    assert_moments(draws[:, [1]], weights @ r, weights @ r**2 - (weights @ r) ** 2)


def test_zero_sum_vector(sample):
    text = "x[1:4] ~ RandomWalk(2, 1:4); y ~ Normal(x, 1)"
    y, differences = np.array([1.0, 0.5, -1.0, 2.0]), np.diff(np.eye(4), axis=0)
    centring = np.eye(4) - 1 / 4
    covariance = np.linalg.pinv(2 * differences.T @ differences + centring)
    step, draws = sample(text, {"y": y}, "x")
    assert step.kind == "metropolis"
    assert_moments(draws, covariance @ y, np.diag(covariance))


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("p ~ Dirichlet([1, 1, 1]); y ~ Normal(p[1], 1)", "p[1]"),
        ("p ~ Dirichlet([1, 1, 1]); y ~ Categorical(p[1:2])", "log("),
        ("p ~ Dirichlet([1, 1, 1]); y ~ Uniform(p[2] + 0.5, 3)", "p[2]"),
        ("M ~ Wishart(3, [[1, 0], [0, 1]]); y ~ Normal(0, precision=M[1, 1])", "log(M[1, 1])"),
        ("M ~ Wishart(3, [[1, 0], [0, 1]]); Y ~ MvNormal([0, 0], M)", "its inverse"),
        (
            "M ~ Wishart(3, [[1, 0], [0, 1]]); Y ~ MvNormal([0, 0], precision=M*[[2, 1], [1, 2]])",
            "logdet(",
        ),
    ],
)
def test_refusals_name_the_term(text, term):
    (step,) = steps_of(build(text, {"Y": [1, 2]} if "Y" in text else {"y": 1}))
    assert step.kind == "metropolis"
    assert term in step.reason


def test_discrete_and_partly_observed_nodes_are_left_out():
    text = """p[1:3] ~ Dirichlet([1, 1, 1]); c[1:3] ~ Multinomial(4, p); y ~ Normal(c[1], 1)"""
    assert steps_of(build(text, {"p": [0.2, None, None], "y": 1})) == ()
