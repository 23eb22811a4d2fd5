"""Unknowns that zero probabilities lock together, against exact enumeration."""

import itertools

import arviz
import numpy as np
import pytest
from scipy import stats

from ppl import data, graph, syntax
from ppl.errors import ModelError
from ppl.plan import Plan, prepare
from ppl.plan.nodewise import nodewise
from ppl.plan.tied import tied_steps
from ppl.run import sampler

NA = None


def build(text, values):
    return graph.build(syntax.parse(text).readings[0], data.read(values))


def ties(text, values):
    working = prepare(build(text, values), {})[1]
    return tied_steps(working, working.active)


def plans(model, working, forced):
    steps, mask = tied_steps(working, working.active), working.active.copy()
    for step in steps:
        mask[step.cells] &= not step.exclusive
    yield Plan(model, (*nodewise(working, mask), *steps), "node by node")


@pytest.fixture
def sample(monkeypatch):
    """One chain's draws of x."""
    monkeypatch.setattr(sampler, "candidates", plans)

    def run(text, values, draws=20_000):
        compiled = sampler.Sampler(build(text, values), checked=True)
        cells = compiled.graph.variables["x"].cells
        recorder, out = compiled.recorder(cells), np.empty((draws, len(cells)))
        chain = compiled.start(np.random.Generator(np.random.SFC64(1)))
        chain.warm_up(500, 500)
        chain.sample(recorder, out, np.zeros(draws, np.int32))
        return out

    return run


def assert_mean(series, expected):
    if np.ptp(series) < 1e-12:
        assert series[0] == pytest.approx(expected, abs=1e-9)
    else:
        size = arviz.ess(series, method="mean")
        assert size > 200
        assert abs(series.mean() - expected) < 4.5 * series.std() / np.sqrt(size)


def assert_moments(draws, states, weights):
    """Means, squares, and products of neighbours."""
    for statistic in (lambda x: x, np.square, lambda x: x * np.roll(x, 1, axis=1)):
        expected = np.average(statistic(states), axis=0, weights=weights)
        for series, mean in zip(statistic(draws).T, expected, strict=True):
            assert_mean(series, mean)


def grid(values, count):
    return np.array(list(itertools.product(values, repeat=count)))


def coins(x, p):
    return stats.bernoulli.pmf(x, p).prod(axis=1)


def counts(x, rates):
    return stats.poisson.pmf(x, rates).prod(axis=1)


def has_margins(x, rows, columns):
    tables = x.reshape(-1, len(rows), len(columns))
    return (tables.sum(axis=2) == rows).all(axis=1) & (tables.sum(axis=1) == columns).all(axis=1)


P = np.linspace(0.3, 0.8, 14)
RATES = np.arange(1, 10) / 3
MARGINS = "for i in 1:3 { r[i] ~ Sum(sum(x[i, :])); c[i] ~ Sum(sum(x[:, i])) }"
FINITE = {
    "xor": (
        "x[1:2] ~ Bernoulli(p); y ~ Bernoulli(x[1] != x[2])",
        {"p": [0.3, 0.6], "y": 1},
        grid([0, 1], 2),
        lambda x: coins(x, [0.3, 0.6]) * (x[:, 0] != x[:, 1]),
    ),
    "a chain of parities": (
        "x[1:14] ~ Bernoulli(p); for i in 1:12 { y[i] ~ Bernoulli((x[i] != x[i+1]) != x[i+2]) }",
        {"p": P, "y": np.ones(12)},
        grid([0, 1], 14),
        lambda x: coins(x, P) * ((x[:, :-2] + x[:, 1:-1] + x[:, 2:]) % 2 == 1).all(axis=1),
    ),
    "runs of equal and unequal neighbours": (
        "x[1:14] ~ Bernoulli(p); for i in 1:13 { y[i] ~ Bernoulli(x[i] != x[i+1]) }",
        {"p": P, "y": np.arange(13) % 5 == 0},
        grid([0, 1], 14),
        lambda x: coins(x, P) * (abs(np.diff(x)) == (np.arange(13) % 5 == 0)).all(axis=1),
    ),
    "a network with logical nodes": (
        """x[1:2] ~ Bernoulli(0.3); x[3] ~ Bernoulli(x[1] or x[2]); x[4] ~ Bernoulli(x[3] * x[1])
        m ~ Normal(x[3] + x[4], 1); y ~ Normal(m, 1)""",
        {"y": 2},
        grid([0, 1], 4),
        lambda x: (
            coins(x[:, :2], 0.3)
            * (x[:, 2] == x[:, :2].max(axis=1))
            * (x[:, 3] == x[:, 2] * x[:, 0])
            * stats.norm.pdf(2, x[:, 2] + x[:, 3], np.sqrt(2))
        ),
    ),
    "a table with zeros": (
        """x[1:2] ~ DiscreteUniform(1, 2); x[3] ~ Categorical(T[x[1], x[2], :])
        y ~ Poisson(x[3] + x[1])""",
        {"T": [[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 0, 0]]], "y": 3},
        np.array([[1, 1, 1], [1, 2, 2], [2, 1, 3], [2, 2, 1]]),
        lambda x: stats.poisson.pmf(3, x[:, 2] + x[:, 0]),
    ),
    "a product of counts": (
        "x[1:2] ~ Poisson([3, 5]); y ~ Sum(x[1] * x[2])",
        {"y": 12},
        grid(range(13), 2),
        lambda x: counts(x, [3, 5]) * (x.prod(axis=1) == 12),
    ),
    "a label that follows a count": (
        "x[1] ~ Poisson(4); x[2] ~ Bernoulli(x[1] > 3); y ~ Normal(x[2], 1)",
        {"y": 0},
        np.array([[n, n > 3] for n in range(30)]),
        lambda x: stats.poisson.pmf(x[:, 0], 4) * stats.norm.pdf(x[:, 1]),
    ),
    "a weighted sum": (
        "x[1:3] ~ Poisson([3, 2, 1]); y ~ Sum(2 * x[1] + 3 * x[2] + 5 * x[3])",
        {"y": 13},
        grid(range(7), 3),
        lambda x: counts(x, [3, 2, 1]) * (x @ [2, 3, 5] == 13),
    ),
    "a sparse table's margins": (
        f"x[1:3, 1:3] ~ Poisson(m); {MARGINS}",
        {"m": RATES.reshape(3, 3), "r": [1, 2, 1], "c": [2, 1, 1]},
        grid(range(3), 9),
        lambda x: counts(x, RATES) * has_margins(x, [1, 2, 1], [2, 1, 1]),
    ),
    "margins with an empty diagonal": (
        f"x[1:3, 1:3] ~ Poisson(m); {MARGINS}",
        {"m": RATES.reshape(3, 3) * (1 - np.eye(3)), "r": [2, 2, 2], "c": [2, 2, 2]},
        grid(range(3), 9),
        lambda x: counts(x, RATES * (1 - np.eye(3).ravel())) * has_margins(x, [2] * 3, [2] * 3),
    ),
    "a partly observed multinomial": (
        "x[1:5] ~ Multinomial(7, [1, 2, 0, 3, 4]); y ~ Normal(x[2], 1)",
        {"x": [2, NA, NA, NA, NA], "y": 3},
        grid(range(6), 5),
        lambda x: (
            stats.multinomial.pmf(x, 7, [0.1, 0.2, 0, 0.3, 0.4])
            * (x[:, 0] == 2)
            * stats.norm.pdf(3, x[:, 1])
        ),
    ),
    "a multinomial of unknown size": (
        "n ~ Poisson(3); x[1:2] ~ Multinomial(n, [1, 2]); y ~ Binomial(x[1], 0.5)",
        {"y": 2},
        grid(range(20), 2),
        lambda x: counts(x, [1, 2]) * stats.binom.pmf(2, x[:, 0], 0.5),
    ),
    "a sample": (
        "x[1:10] ~ Sample(w, 3); y ~ Normal(x[1] + x[2], 1)",
        {"w": P[:10], "y": 2},
        grid([0, 1], 10),
        lambda x: (P[:10] ** x).prod(1) * (x.sum(1) == 3) * stats.norm.pdf(2, x[:, :2].sum(1)),
    ),
    "counts that nearly copy each other": (
        """x[1] ~ Poisson(9); x[2] ~ Binomial(x[1], 0.9999); x[3] ~ Binomial(x[2], 1)
        x[4] ~ Poisson(1); y ~ Binomial(x[3], 0.4); v ~ Poisson(x[4])""",
        {"y": 3, "v": 0},
        np.array([[n + k, n, n, m] for n in range(45) for k in range(3) for m in range(12)]),
        lambda x: (
            counts(x[:, [0, 3]], [9, 1 / np.e])
            * stats.binom.pmf(x[:, 1], x[:, 0], 0.9999)
            * stats.binom.pmf(3, x[:, 2], 0.4)
        ),
    ),
}


@pytest.mark.parametrize("name", FINITE)
def test_discrete_ties_match_enumeration(sample, name):
    text, values, states, weigh = FINITE[name]
    assert_moments(sample(text, values), states, weigh(states))


def test_blocks_under_an_inequality_may_sit_out_sweeps(sample):
    text = "x[1:30] ~ Bernoulli(0.1); y ~ Bernoulli(sum(x)^2 > 5)"
    [step] = ties(text, {"y": 1})
    assert step.occasional
    totals, counts = sample(text, {"y": 1}).sum(axis=1), np.arange(3, 31)
    for power in (1, 2):
        expected = np.average(counts**power, weights=stats.binom.pmf(counts, 30, 0.1))
        assert_mean(totals**power, expected)


def test_a_long_stored_count_is_covered_by_overlapping_blocks(sample):
    text = "x[1:30] ~ Bernoulli(p); y ~ Bernoulli(sum(x)^2 == 4)"
    values = {"p": np.linspace(0.2, 0.6, 30), "y": 1}
    assert "overlapping" in ties(text, values)[0].reason
    states = np.array([np.isin(range(30), two) for two in itertools.combinations(range(30), 2)])
    draws = sample(text, values, 6000)
    assert (draws.sum(axis=1) == 2).all()
    for series, mean in zip(
        draws.T, np.average(states, 0, coins(states, values["p"])), strict=True
    ):
        assert_mean(series, mean)


@pytest.mark.parametrize(
    ("text", "values", "scales"),
    [
        ("x[1:3] ~ Gamma(a, 1); y ~ Sum(x[1] + 2 * x[2] + x[3])", {"y": 1e-6}, [1e-6, 5e-7, 1e-6]),
        ("x[1:4] ~ Dirichlet(concat(a, 2))", {"x": [NA, NA, NA, 0.4]}, [0.6] * 3),
    ],
)
def test_positive_shares_of_a_total_are_dirichlet(sample, text, values, scales):
    alpha = np.array([0.3, 1, 2])
    shares = sample(text, values | {"a": alpha})[:, :3] / scales
    assert np.allclose(shares.sum(axis=1), 1, atol=1e-5)
    for series, a in zip(shares.T, alpha, strict=True):
        for power in (1, 2):
            assert_mean(series**power, stats.beta.moment(power, a, alpha.sum() - a))


def test_overlapping_sums_of_reals_are_gaussian(sample):
    text = "x[1:30] ~ Normal(0, 1); y[1] ~ Sum(sum(x)); y[2] ~ Sum(x[1] + 0.7 * x[2])"
    system, totals = np.array([np.ones(30), np.pad([1, 0.7], (0, 28))]), [6.0, -1.0]
    inverse = np.linalg.pinv(system)
    draws = sample(text, {"y": totals})
    assert np.allclose(draws @ system.T, totals)
    variances = np.diag(np.eye(30) - inverse @ system)
    for series, mean, variance in zip(draws.T[:5], inverse @ totals, variances, strict=False):
        assert_mean(series, mean)
        assert_mean((series - mean) ** 2, variance)


def test_a_real_crosses_the_cuts_that_its_label_stands_for(sample):
    text = "x[1] ~ Exponential(1); x[2] ~ Interval(x[1], [0.5, 2]); y ~ Normal(x[2], 1)"
    real = np.arange(0.0005, 30, 0.001)
    states = np.transpose([real, np.searchsorted([0.5, 2], real)])
    assert_moments(sample(text, {"y": 2}), states, np.exp(-real) * stats.norm.pdf(2, states[:, 1]))


def test_a_total_may_itself_be_unknown(sample):
    text = "x[1:2] ~ Poisson([1, 2]); x[3] ~ Sum(x[1] + x[2]); y ~ Normal(x[3], 2)"
    parts = grid(range(20), 2)
    weights = counts(parts, [1, 2]) * stats.norm.pdf(6, parts.sum(axis=1), 2)
    assert_moments(sample(text, {"y": 6}), np.column_stack([parts, parts.sum(axis=1)]), weights)


def test_a_count_and_a_real_share_a_total(sample):
    text = "x[1] ~ Poisson(3); x[2] ~ Normal(0, 2); y ~ Sum(x[1] + x[2])"
    states = np.array([[k, 4.5 - k] for k in range(30)])
    weights = stats.poisson.pmf(states[:, 0], 3) * stats.norm.pdf(states[:, 1], 0, 2)
    assert_moments(sample(text, {"y": 4.5}), states, weights)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            """w[1:2] ~ Dirichlet(1); m[1:2] ~ Gamma(1, 1)
            for i in 1:3 { z[i] ~ Categorical(w); y[i] ~ Poisson(m[z[i]]) }""",
            {"y": [0, 2, 5]},
        ),
        (
            """x[1] ~ Bernoulli(ilogit(x[2] + x[3])); x[2] ~ Bernoulli(ilogit(x[1] + x[3]))
            x[3] ~ Bernoulli(ilogit(x[1] + x[2]))""",
            {},
        ),
        (
            """p[1:2] ~ Beta(1, 1); b ~ Normal(0, 1); z[1:2] ~ Bernoulli(0.5)
            z[3] ~ Bernoulli(z[1] * z[2] * p[1] + (1 - z[1] * z[2]) * p[2])
            y ~ Bernoulli(z[3] * z[1] * ilogit(b))""",
            {"y": [0, 1]},
        ),
        ("N ~ Poisson(5); y ~ Binomial(N, 0.5)", {"y": [3, 4]}),
        ("z[1:50] ~ Bernoulli(0.5); y ~ Binomial(sum(z), 0.5)", {"y": [3, 4]}),
    ],
)
def test_nothing_is_added_where_single_moves_reach_everywhere(text, values):
    assert ties(text, values) == []


def test_a_curved_equation_among_reals_is_refused():
    with pytest.raises(ModelError, match="not linear"):
        ties("x[1:2] ~ Gamma(2, 1); y ~ Sum(x[1] * x[2])", {"y": 2})
