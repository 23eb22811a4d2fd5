import numpy as np
import pytest

from ppl import data, graph, syntax
from ppl.errors import DataError, Notice, SamplingError, UsageError
from ppl.plan import prepare
from ppl.run.starts import Starter
from ppl.steps.machine import LOG, LOG1M, Machine

NA = None


class Starts:
    def __init__(self, text, values=None):
        built = graph.build(syntax.parse(text).readings[0], data.read(values or {}))
        written, self.graph = prepare(built, {})
        self.machine = Machine(self.graph, checked=True)
        self.starter = Starter(self.machine, written)

    def __call__(self, seed=0, **inits):
        """A start by name, once it has been checked against every factor and plane."""
        model, machine = self.graph, self.machine
        memory = machine.program.memory(np.random.default_rng(seed))
        self.starter.start(memory, {name: np.array(x, float) for name, x in inits.items()})
        state = memory[machine.value]
        for factor in model.active_factors:
            assert np.isfinite(factor.table.evaluate(factor.density, state)).all()
            assert all(factor.table.evaluate(check.holds, state).all() for check in factor.checks)
        for each in model.computed:
            live = model.live[each.outputs]
            assert np.allclose(state[each.outputs][live], each.evaluate(state)[live])
        for plane, expected in ((LOG, lambda x: x), (LOG1M, lambda x: 1 - x)):
            cells = np.flatnonzero(machine.kept[plane] & model.active)
            assert np.allclose(np.exp(memory[machine.planes[plane]][cells]), expected(state[cells]))
        return {name: state[v.cells].reshape(v.shape) for name, v in model.variables.items()}


def increasing(x):
    return (np.diff(x) > 0).all()


CASES = {
    "seen later, so alive now": (
        """p ~ Beta(1, 1); phi ~ Beta(1, 1); z[1] = 1
        for t in 2:T { z[t] ~ Bernoulli(phi * z[t-1]); y[t] ~ Bernoulli(p * z[t]) }""",
        {"T": 600, "y": [NA] + [0] * 497 + [1] + [0] * 101},
        lambda s: s["z"][:499].all(),
    ),
    "counts behind counts": (
        """M ~ Poisson(3); p ~ Beta(1, 1); N ~ Binomial(M, 0.5); y ~ Binomial(N, p)""",
        {"y": [40, 700, 12]},
        lambda s: s["M"] >= s["N"] >= 700,
    ),
    "differences as weights": (
        "a ~ Uniform(0, 1); b ~ Uniform(0, 1); k ~ Categorical([a, b - a, 1 - b])",
        {"k": 2},
        lambda s: s["a"] < s["b"],
    ),
    "many thresholds": (
        "c[1:30] ~ Normal(0, 5); for i in 1:31 { y[i] ~ OrderedLogit(0, c) }",
        {"y": np.arange(1, 32)},
        lambda s: increasing(s["c"]),
    ),
    "thresholds by hand": (
        """c[1:8] ~ Normal(0, 5); q[1] = 0; q[2:9] = ilogit(c); q[10] = 1
        for i in 1:9 { y[i] ~ Categorical(q[2:10] - q[1:9]) }""",
        {"y": np.arange(1, 10)},
        lambda s: increasing(s["c"]),
    ),
    "latent values between unknown cuts": (
        """c[1:4] ~ Normal(0, 10); s = sort(c)
        for i in 1:200 { z[i] ~ Normal(0, 1); y[i] ~ Interval(z[i], s); w[i] ~ Normal(z[i], 1) }""",
        {"y": np.arange(200) % 5, "w": np.zeros(200)},
        lambda s: increasing(s["z"][:5]),
    ),
    "orderings as bounds": (
        """model { a ~ dnorm(0, 1) I(, b)
        b ~ dnorm(0, 1) I(a, c)
        c ~ dnorm(0, 1) I(b, -30) }""",
        {},
        lambda s: s["a"] < s["b"] < s["c"] < -30,
    ),
    "narrow windows far out": (
        """model { t ~ dnorm(0, 1)
        u ~ dnorm(0, 1)
        v ~ dnorm(0, 1)
        k ~ dinterval(t, cuts[])
        r ~ dround(u + v, 4)
        y ~ dnorm(t, 1) }""",
        {"k": 1, "cuts": [30, 30.00001], "r": 17.1234, "y": 0},
        lambda s: 30 < s["t"] <= 30.00001 and abs(s["u"] + s["v"] - 17.1234) <= 5e-5,
    ),
    "weighted sum of counts": (
        "x[1:3] ~ Poisson(1); s ~ Sum(6 * x[1] + 10 * x[2] + 15 * x[3])",
        {"s": 31},
        lambda s: (s["x"] == 1).all(),
    ),
    "long sum of reals": (
        "x[1:60] ~ Gamma(2, 1); s ~ Sum(sum(x))",
        {"s": 0.01},
        lambda s: np.isclose(s["x"].sum(), 0.01) and (s["x"] > 0).all(),
    ),
    "margins": (
        """x[1:3, 1:3] ~ Poisson(2)
        for i in 1:3 { r[i] ~ Sum(sum(x[i, :])); c[i] ~ Sum(sum(x[:, i])) }""",
        {"r": [100, 0, 7], "c": [1, 56, 50]},
        lambda s: list(s["x"].sum(axis=0)) == [1, 56, 50],
    ),
    "parities": (
        """x[1:400] ~ Bernoulli(0.5)
        for i in 1:398 { y[i] ~ Bernoulli((x[i] != x[i+1]) != x[i+2]) }""",
        {"y": np.arange(398) % 3 == 0},
        lambda s: s["x"][:3].sum() % 2 == 1,
    ),
    "states that cannot go back": (
        """z[1] ~ Categorical([1, 0, 0]); for t in 2:60 { z[t] ~ Categorical(P[z[t-1], :]) }
        for t in 1:60 { y[t] ~ Categorical(E[z[t], :]) }""",
        {
            "P": [[8, 2, 0], [0, 8, 2], [0, 0, 1]],
            "E": [[1, 0, 1], [0, 1, 1], [0, 0, 1]],
            "y": [3] * 20 + [1] + [3] * 20 + [2] + [3] * 18,
        },
        lambda s: s["z"][20] == 1 and s["z"][41] == 2,
    ),
    "a bound above all the data": (
        "b ~ Exponential(1); a ~ Flat(); y ~ Uniform(a, b)",
        {"y": [1e9, 1e9 + 5, -3e4]},
        lambda s: s["b"] > 1e9 + 5 and s["a"] < -3e4,
    ),
    "data near 1e9": (
        """m ~ Normal(0, 1e10); s ~ HalfCauchy(5); g[1:2] ~ Normal(m, s)
        y ~ StudentT(4, g[[1, 1, 2, 2]], 1)""",
        {"y": 1e9 + np.arange(4)},
        lambda s: abs(s["m"] - 1e9) < 100,
    ),
    "a prior far from the origin": (
        "m ~ Normal(1e9, 1); x ~ Normal(m, 1); y ~ Normal(x - 1e9, 1)",
        {"y": 0},
        lambda s: abs(s["x"] - 1e9) < 100,
    ),
    "partly observed vectors": (
        """p[1:3] ~ Dirichlet([1, 2, 3]); x[1:3] ~ Multinomial(50, p)
        b[1:2] ~ MvNormal([0, 0], [[1, 0.5], [0.5, 1]])""",
        {"p": [0.9, NA, NA], "x": [NA, 3, NA], "b": [NA, 2]},
        lambda s: np.isclose(s["p"].sum(), 1) and s["x"].sum() == 50 and s["b"][1] == 2,
    ),
    "a cycle": (
        "x ~ Binomial(10, p); p ~ Beta(x + 2, 13 - x)",
        {},
        lambda s: 0 < s["p"] < 1 and s["x"] in range(11),
    ),
    "vague priors": (
        """t ~ Gamma(0.001, 0.001); O[1:2, 1:2] ~ Wishart(2, [[1e6, 0], [0, 1e6]])
        b[1:2] ~ MvNormal([0, 0], [[1e12, 0], [0, 1e12]]); u[1:2] ~ MvNormal(b, precision=O)
        w[1:3] ~ Dirichlet(0.001); k ~ Categorical(w); y ~ Normal(u[1], precision=t)""",
        {"y": 1, "k": 2},
        lambda s: 0.1 < s["t"] < 10 and abs(s["b"]).max() < 10 and s["w"].min() > 0.1,
    ),
    "an exploding walk": (
        """x[1] ~ Normal(0, 1); for t in 2:2000 { x[t] ~ Normal(3 * x[t-1], 0.1) }
        y ~ Poisson(exp(x))""",
        {"y": np.ones(2000)},
        lambda s: abs(s["x"]).max() < 20,
    ),
    "large covariates": (
        "b ~ Uniform(-1000, 1000); y ~ Poisson(exp(b * x))",
        {"x": [1e4, -2e4], "y": [3, 1]},
        lambda s: abs(s["b"]) < 1e-3,
    ),
    "a mixture": (
        """w[1:3] ~ Dirichlet(0.01); m[1:3] ~ Normal(0, 1e4)
        for i in 1:90 { z[i] ~ Categorical(w); y[i] ~ Normal(m[z[i]], 5) }""",
        {"y": np.linspace(900, 1100, 90)},
        lambda s: len(set(s["z"])) == len(set(s["m"])) == 3 and abs(s["m"] - 1000).max() < 100,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_starts_are_found(name):
    text, values, is_right = CASES[name]
    starts = Starts(text, values)
    assert all(is_right(starts(seed)) for seed in range(3))


def test_starts_are_dispersed_and_repeat_with_the_seed():
    starts = Starts(*CASES["differences as weights"][:2])
    found = [float(starts(seed)["a"]) for seed in range(40)]
    assert len(set(found)) == 40
    assert np.std(found) > 0.1
    assert starts(7)["a"] == found[7]


def test_impossible_data_name_the_observation_and_its_parents():
    text = "z ~ Bernoulli(0.5)\ny[1] ~ Bernoulli(z / 2)\ny[2] ~ Bernoulli((1 - z) / 2)"
    with pytest.raises(SamplingError, match=r"y\[\d\] = 1 has zero probability") as caught:
        Starts(text, {"y": [1, 1]})()
    assert "z = " in caught.value.help


def test_a_total_that_cannot_be_made_is_given_up():
    with pytest.raises(SamplingError, match="s = 7 has zero probability"):
        Starts("x[1:2] ~ Poisson(2); s ~ Sum(2 * x[1] + 4 * x[2])", {"s": 7})()


def test_observed_shares_must_leave_something():
    with pytest.raises(DataError, match="must sum to 1"):
        Starts("p[1:3] ~ Dirichlet(1)", {"p": [0.7, 0.6, NA]})


@pytest.fixture(scope="module")
def counted():
    text = """N ~ Poisson(5); p[1:2] ~ Beta(1, 1); y ~ Binomial(N, p[1] * p[2]); d = 2 * N
    w[1:3] ~ Dirichlet(1); k ~ Categorical(w)"""
    return Starts(text, {"y": 4, "k": 1})


def test_given_values_are_honoured(counted):
    start = counted(N=300, p=[np.nan, 0.25], w=[0.5, np.nan, np.nan])
    assert (start["N"], start["p"][1], start["w"][0]) == (300, 0.25, 0.5)
    assert start["w"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("inits", "kind", "message"),
    [
        ({"p": [0.1, 0.2, 0.3]}, UsageError, "is 3 numbers, but 'p' is 2 numbers"),
        ({"p": [0.1, 1.2]}, UsageError, r"p\[2\], 1.2, is outside its support, 0 to 1"),
        ({"p": [0, 0.5]}, UsageError, "on the edge"),
        ({"N": 6.5}, UsageError, "whole number"),
        ({"N": np.inf}, UsageError, "finite"),
        ({"w": [0.5, 0.4, 0.3]}, UsageError, "must sum to 1"),
        ({"N": 3}, SamplingError, "given have zero probability: y = 4 is above"),
    ],
)
def test_bad_values_are_refused(counted, inits, kind, message):
    with pytest.raises(kind, match=message):
        counted(**inits)


@pytest.mark.parametrize(
    ("name", "message"), [("n", "did you mean 'N'"), ("y", "observed"), ("d", "not defined by")]
)
def test_values_that_cannot_be_used_warn(counted, name, message):
    with pytest.warns(Notice, match=message):
        counted(**{name: 1})


def test_starts_heed_informative_priors():
    text = """m ~ Normal(30, 0.5); t[1:2] ~ MvNormal([m, -m], precision=4 * identity(2))
    l ~ LogNormal(9, 0.1); g ~ Gamma(400, 2); k ~ Poisson(900); vague ~ Normal(0, 1000)
    y ~ Cauchy(t[1] * t[2] * l * g * k * vague, 1)"""
    starts = Starts(text, {"y": 1})
    found = [starts(seed) for seed in range(4)]
    for start in found:
        assert abs(start["m"] - 30) < 1 and np.allclose(start["t"], [30, -30], atol=2)
        assert np.allclose([start[name] for name in "lgk"], [np.exp(9), 200, 900], rtol=0.2)
        assert abs(start["vague"]) < 2
    assert len({float(start["m"]) for start in found}) == 4


FACTOR = """l[2:3] ~ Normal(0, 10); nu[1:3] ~ Normal(0, 100); s ~ Uniform(0, 10)
for i in 1:40 {{ t[i] ~ Normal(0, 100); {rows} }}
{first}"""
ALL_INDICATORS = "for j in 1:3 { y[i, j] ~ Normal(nu[j] + l[j] * t[i], s) }"
MARKER_APART = """y[i, 1] ~ Normal(nu[1] - t[i], s)
for j in 2:3 { y[i, j] ~ Normal(nu[j] + l[j] * t[i], s) }"""


def factor_starts(rows, first):
    y = np.random.default_rng(1).normal([50, -20, 7], 3, (40, 3))
    starts = Starts(FACTOR.format(rows=rows, first=first), {"y": y})
    return y, [starts(seed) for seed in range(8)]


@pytest.mark.parametrize(
    ("rows", "first", "loading"), [(ALL_INDICATORS, "l[1] = 2", 2), (MARKER_APART, "", -1)]
)
def test_latent_values_start_at_their_markers(rows, first, loading):
    y, found = factor_starts(rows, first)
    for start in found:
        assert np.allclose(start["nu"], y.mean(axis=0))
        assert np.allclose(loading * start["t"], y[:, 0] - y[:, 0].mean())
        assert np.abs(start["l"][1:]).max() < 0.1


def test_a_factor_without_a_marker_starts_with_either_sign():
    y, found = factor_starts(ALL_INDICATORS, "l[1] ~ Normal(0, 10)")
    assert {np.sign(np.corrcoef(start["t"], y[:, 0])[0, 1]) for start in found} == {-1, 1}
