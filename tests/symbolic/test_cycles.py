"""The recovered joint equals a joint written by hand, up to a constant, or the model is refused."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from ppl import data, graph, syntax
from ppl.errors import ModelError
from ppl.graph import evaluate_in_turn, node_densities
from ppl.symbolic.conditionals import derive
from ppl.symbolic.cycles import recover_joint
from ppl.symbolic.joints import normaliser
from ppl.symbolic.joints.extension import in_order


def built(text, **given):
    return graph.build(syntax.parse(text).readings[0], data.read(given))


def recovered(text, **given):
    return recover_joint(built(text, **given))


def log_joint(model, **values):
    state = model.values.copy()
    for name, value in values.items():
        state[model.variables[name].cells] = np.ravel(value)
    with np.errstate(all="ignore"):
        evaluate_in_turn(in_order(model.computed, model.size), state)
        return node_densities(model.factors, state, model.size).sum()


def assert_joint(model, exact, draw):
    random = np.random.default_rng(1)
    states = [draw(random) for _ in range(8)]
    found = np.array([log_joint(model, **state) for state in states])
    expected = np.array([exact(**state) for state in states])
    assert np.isfinite(expected).all()
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found - found[0], expected - expected[0], rtol=1e-8, atol=1e-8)


def refusal(text, **given):
    model = built(text, **given)
    with pytest.raises(ModelError) as caught:
        recover_joint(model)
    return caught.value.cause


def adjacency(size, density=0.3):
    """A path through all the nodes, and random edges."""
    upper = np.triu(np.random.default_rng(size).random((size, size)) < density, 1)
    upper |= np.eye(size, k=1, dtype=bool)
    return (upper | upper.T).astype(float)


def gaussian(x, mean, precision):
    """The log density, by the pseudo-determinant if need be."""
    spectrum = np.linalg.eigvalsh(precision)
    return np.log(spectrum[spectrum > 1e-9]).sum() / 2 - (x - mean) @ precision @ (x - mean) / 2


ISING = """
for i in 1:n { for j in 1:n {
  s[i, j] = ifelse(i > 1, 2*x[i-1, j] - 1, 0) + ifelse(i < n, 2*x[i+1, j] - 1, 0) +
            ifelse(j > 1, 2*x[i, j-1] - 1, 0) + ifelse(j < n, 2*x[i, j+1] - 1, 0)
  x[i, j] ~ Bernoulli(ilogit(2*b*s[i, j]))
} }
"""
AUTOLOGISTIC = "for i in 1:n { x[i] ~ Bernoulli(ilogit(0.2 + W[i, :] @ x)) }"


def test_a_graph_without_cycles_is_unchanged():
    model = built("z[1] ~ Normal(0, 1); for t in 2:5 { z[t] ~ Normal(z[t-1], 1) }")
    assert recover_joint(model) is model


def test_the_declared_factors_are_kept_and_new_cells_follow_what_they_read():
    text = "for i in 1:n { x[i] ~ Bernoulli(ilogit(W[i, :] @ x)) }; y ~ Normal(x[1], 1)"
    before = built(text, n=300, W=adjacency(300, 0.9) / 100, y=1)
    after = recover_joint(before)
    assert sum(map(len, after.conditionals)) == 300
    assert all(factor in before.factors for factor in after.conditionals)
    assert sum(not after.cyclic[factor.owners].all() for factor in after.factors) == 1
    assert after.size > before.size
    assert len(after.parents.upstream(np.array([0]))) == len(after.ranges.low) == after.size
    for definition in after.computed[len(before.computed) :]:
        for link in definition.links():
            highest = after.rank[link.addresses].max(axis=1)[link.group]
            assert (after.rank[definition.outputs[link.rows, 0]] > highest).all()


def test_bivariate_normal():
    model = recovered("x ~ Normal(0.8*y, 0.6); y ~ Normal(0.8*x, 0.6)")
    law = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]])
    assert_joint(
        model, lambda x, y: law.logpdf([x, y]), lambda r: {"x": r.normal(), "y": r.normal()}
    )


def test_beta_binomial():
    model = recovered("x ~ Binomial(16, p); p ~ Beta(x + 2, 16 - x + 4)")
    assert_joint(
        model,
        lambda x, p: stats.binom.logpmf(x, 16, p) + stats.beta.logpdf(p, 2, 4),
        lambda r: {"x": r.integers(17), "p": r.random()},
    )


def test_ising_lattice():
    def energy(x):
        spins = 2 * x - 1
        return 0.4 * (np.sum(spins[1:] * spins[:-1]) + np.sum(spins[:, 1:] * spins[:, :-1]))

    assert_joint(recovered(ISING, n=5, b=0.4), energy, lambda r: {"x": r.integers(2, size=(5, 5))})


@pytest.mark.parametrize(("size", "density"), [(8, 0.3), (270, 0.9)], ids=["written", "stored"])
def test_autologistic_sums(size, density):
    weights = adjacency(size, density) / size
    assert_joint(
        recovered(AUTOLOGISTIC, n=size, W=weights),
        lambda x: 0.2 * x.sum() + x @ weights @ x / 2,
        lambda r: {"x": r.integers(2, size=size)},
    )


@pytest.mark.parametrize("observed", [[0, 3], [0, 1, 2, 3, 4, 5, 6]])
def test_partly_observed_field(observed):
    weights, given = adjacency(8), np.full(8, np.nan)
    given[observed] = np.arange(len(observed)) % 2
    assert_joint(
        recovered(AUTOLOGISTIC, n=8, W=weights, x=given),
        lambda x: 0.2 * x.sum() + x @ weights @ x / 2,
        lambda r: {"x": np.where(np.isnan(given), r.integers(2, size=8), given)},
    )


@pytest.mark.parametrize(("colours", "weights"), [(3, "softmax(e[i, :])"), (30, "exp(e[i, :])")])
def test_potts_on_a_neighbour_list(colours, weights):
    text = f"""
    for i in 1:7 {{
      for k in 1:K {{ e[i, k] = 0.1*k + 0.7*sum(x[adj[first[i]:last[i]]] == k) }}
      x[i] ~ Categorical({weights})
    }}"""
    edges = adjacency(7)
    last = np.cumsum(edges.sum(axis=1))
    lists = {"adj": np.nonzero(edges)[1] + 1, "first": last - edges.sum(axis=1) + 1, "last": last}
    assert_joint(
        recovered(text, K=colours, **lists),
        lambda x: 0.1 * x.sum() + 0.35 * np.sum(edges * (x == x[:, None])),
        lambda r: {"x": r.integers(1, 4, size=7)},
    )


def test_an_interaction_of_three():
    text = """
    x ~ Bernoulli(ilogit(y*z)); y ~ Bernoulli(ilogit(1 + k*x*z)); z ~ Bernoulli(ilogit(x*y))
    """
    assert_joint(
        recovered(text, k=1),
        lambda x, y, z: y + x * y * z,
        lambda r: dict(zip("xyz", r.binomial(1, 0.7, 3), strict=True)),
    )
    assert "belong to no joint" in refusal(text, k=0.9)


def test_separate_cycles_of_different_kinds():
    text = """
    for i in 1:50 { k[i] ~ Poisson(r[i]); r[i] ~ Gamma(k[i] + a[i], 3) }
    u ~ Normal(0.5*v + r[1], 1); v ~ Normal(0.5*u, 1)
    """
    shapes, precision = np.linspace(1, 3, 50), np.array([[1, -0.5], [-0.5, 1]])

    def exact(k, r, u, v):
        mean = np.linalg.solve(precision, [r[0], 0])
        pairs = stats.poisson.logpmf(k, r) + stats.gamma.logpdf(r, shapes, scale=0.5)
        return pairs.sum() + gaussian(np.array([u, v]), mean, precision)

    def draw(r):
        return {"k": r.poisson(3, 50), "r": r.gamma(2, size=50), "u": r.normal(), "v": r.normal()}

    assert_joint(recovered(text, a=shapes), exact, draw)


def test_dirichlet_with_multinomial():
    model = recovered("p[1:3] ~ Dirichlet(a + x); x[1:3] ~ Multinomial(9, p)", a=[1, 2, 3])
    assert_joint(
        model,
        lambda p, x: stats.dirichlet.logpdf(p, [1, 2, 3]) + stats.multinomial.logpmf(x, 9, p),
        lambda r: {"p": r.dirichlet([1, 1, 1]), "x": r.multinomial(9, [0.3, 0.3, 0.4])},
    )


def test_wishart_with_normal():
    text = """
    m[1:2] ~ MvNormal([0, 0], precision=P)
    for i in 1:2 { for j in 1:2 { S[i, j] = (i == j) + m[i]*m[j] } }
    P[1:2, 1:2] ~ Wishart(5, inverse(S))
    """
    assert_joint(
        recovered(text),
        lambda m, P: stats.wishart.logpdf(P, 4, np.eye(2)) + gaussian(m, 0, P),
        lambda r: {"m": r.normal(size=2), "P": np.cov(r.normal(size=(2, 5)))},
    )


def test_supports_that_depend_on_each_other():
    model = recovered("x ~ Binomial(9 - y, 0.25); y ~ Binomial(9 - x, 0.4)")
    assert_joint(
        model,
        lambda x, y: (
            x * np.log(1 / 3) + y * np.log(2 / 3) - sum(gammaln([x + 1, y + 1, 10 - x - y]))
        ),
        lambda r: dict(zip("xy", r.multinomial(9, [0.3, 0.3, 0.4]), strict=False)),
    )
    assert not np.isfinite(log_joint(model, x=5, y=5))


def test_ordered_normals():
    text = """
    x[1] ~ Truncated(Normal(0, 1), upper=x[2])
    for i in 2:5 { x[i] ~ Truncated(Normal(0, 1), lower=x[i-1], upper=x[i+1]) }
    x[6] ~ Truncated(Normal(0, 1), lower=x[5])
    """
    model = recovered(text)
    assert_joint(model, lambda x: -x @ x / 2, lambda r: {"x": np.sort(3 * r.normal(size=6))})
    assert log_joint(model, x=[1, 2, 4, 3, 5, 6]) == -np.inf


def test_uniform_on_a_triangle():
    model = recovered("x ~ Uniform(0, y); y ~ Uniform(x, 1)")
    assert log_joint(model, x=0.8, y=0.9) == log_joint(model, x=0.1, y=0.2) > -np.inf
    assert log_joint(model, x=0.3, y=0.2) == -np.inf


def test_each_cycle_finds_its_own_reference():
    text = """
    x ~ Bernoulli(0.5*(1 - y)); y ~ Bernoulli(0.25*(1 - x))
    u ~ Bernoulli(1 - 0.5*v); v ~ Bernoulli(1 - 0.25*u)
    """
    model, pairs = recovered(text), np.array([[0, 0], [1, 0], [0, 1]])

    def draw(r):
        return dict(zip("xyuv", [*r.choice(pairs), *(1 - r.choice(pairs))], strict=True))

    assert_joint(model, lambda x, y, u, v: (y + 1 - v) * np.log(1 / 3), draw)
    assert not np.isfinite(log_joint(model, x=1, y=1, u=1, v=1))


def test_a_table_with_zeros_in_its_corners():
    table = np.array([[0, 2, 3], [4, 1, 6], [1, 1, 0]])
    assert_joint(
        recovered("x ~ Categorical(B[y, :]); y ~ Categorical(B[:, x])", B=table),
        lambda x, y: np.log(table[y - 1, x - 1]),
        lambda r: dict(zip("yx", r.choice(np.argwhere(table)) + 1, strict=True)),
    )


def test_a_band_that_no_reference_state_spans_is_refused():
    band = abs(np.arange(10) - np.arange(10)[:, None]) <= 4
    text = "x ~ Categorical(B[y, :]); y ~ Categorical(B[:, x])"
    assert "no reference state" in refusal(text, B=1.0 * band)


PRIORS = "tau ~ Exponential(1); rho ~ Uniform(-3, 3); mu ~ Flat(); m[1:n] ~ Flat()\n"
CARS = {
    "scale": ("0.9*W[i, :] @ x/d[i]", "tau*d[i]", lambda p: (0, 0.9, 1)),
    "intrinsic": ("W[i, :] @ x/d[i]", "tau*d[i]", lambda p: (0, 1, 1)),
    "level": ("2 + 0.9*W[i, :] @ (x - 2)/d[i]", "tau*d[i]", lambda p: (2, 0.9, 1)),
    "mean": ("mu + 0.9*W[i, :] @ (x - mu)/d[i]", "tau*d[i]", lambda p: (p["mu"], 0.9, 1)),
    "means": ("m[i] + 0.9*W[i, :] @ (x - m)/d[i]", "tau*d[i]", lambda p: (p["m"], 0.9, 1)),
    "intrinsic means": ("m[i] + W[i, :] @ (x - m)/d[i]", "tau*d[i]", lambda p: (p["m"], 1, 1)),
    "rho": ("rho*W[i, :] @ x/d[i]", "tau*d[i]", lambda p: (0, p["rho"], 1)),
    "rho, mean": ("mu + rho*W[i, :] @ (x - mu)/d[i]", "tau*d[i]", lambda p: (p["mu"], p["rho"], 1)),
    "rho, means": (
        "m[i] + rho*W[i, :] @ (x - m)/d[i]",
        "tau*d[i]",
        lambda p: (p["m"], p["rho"], 1),
    ),
}


def parents(random, size):
    scalars = {"tau": random.gamma(2), "rho": random.uniform(-0.9, 0.9), "mu": random.normal()}
    return scalars | {"m": random.normal(size=size), "x": random.normal(size=size)}


def car(mean, precision, edges):
    text = f"for i in 1:n {{ x[i] ~ Normal({mean}, precision={precision}) }}\ny ~ Normal(x[1], 1)"
    return recovered(PRIORS + text, n=len(edges), W=edges, d=edges.sum(axis=1), y=0)


@pytest.mark.parametrize(
    ("name", "size"), [*((name, 14) for name in CARS), ("intrinsic", 280), ("rho, mean", 280)]
)
def test_car_with_unknown_parents(name, size):
    edges, (mean, precision, law) = adjacency(size, 0.3 if size < 100 else 0.9), CARS[name]

    def exact(**p):
        centre, rho, _ = law(p)
        matrix = p["tau"] * (np.diag(edges.sum(axis=1)) - rho * edges)
        return gaussian(p["x"], centre, matrix) - p["tau"] - p["x"][0] ** 2 / 2

    assert_joint(car(mean, precision, edges), exact, lambda r: parents(r, size))


@pytest.mark.parametrize("name", ["mean", "rho, mean"])
@pytest.mark.parametrize(("parent", "family"), [("tau", "Gamma"), ("mu", "Normal")])
def test_parents_stay_conjugate(name, parent, family):
    model = car(*CARS[name][:2], adjacency(6))
    assert derive(model, model.variables[parent].cells).family.name == family


GENERAL = "mu + rho*W[i, :] @ (x - mu)/(tau*d[i] + 4 + mu^2)", "tau*d[i] + 4 + mu^2"


def test_a_precision_matrix_with_many_unknowns():
    edges = adjacency(5)

    def exact(tau, rho, mu, m, x):
        matrix = np.diag(tau * edges.sum(axis=1) + 4 + mu**2) - rho * edges
        return gaussian(x, mu, matrix) - tau - x[0] ** 2 / 2

    assert_joint(car(*GENERAL, edges), exact, lambda r: parents(r, 5))


def test_a_large_precision_matrix_with_many_unknowns_is_refused():
    with pytest.raises(ModelError, match="the limit is 200"):
        car(*GENERAL, adjacency(normaliser.MOST_FOR_DETERMINANT + 1, 0))


@pytest.mark.parametrize("conditional", [CARS["rho"][:2], GENERAL])
def test_density_is_zero_where_the_precision_is_not_definite(conditional):
    state = parents(np.random.default_rng(0), 5) | {"rho": 2.9, "tau": 0.1, "mu": 0}
    assert log_joint(car(*conditional, adjacency(5)), **state) == -np.inf


def test_a_second_order_random_walk_has_rank_two_short():
    second = np.diff(np.eye(12), 2, axis=0)
    penalty = second.T @ second
    text = """
    tau ~ Exponential(1)
    for i in 1:12 { x[i] ~ Normal(W[i, :] @ x/d[i], precision=tau*d[i]) }
    """
    x = np.random.default_rng(0).normal(size=12)
    model = recovered(text, d=np.diag(penalty), W=np.diag(np.diag(penalty)) - penalty, x=x)
    assert_joint(
        model, lambda tau: gaussian(x, 0, tau * penalty) - tau, lambda r: {"tau": r.gamma(2)}
    )


@pytest.mark.parametrize(("size", "missing"), [(10, 0), (10, 3), (280, 3)])
def test_observed_car_is_a_likelihood(size, missing):
    edges = adjacency(size, 0.9)
    given = np.random.default_rng(0).normal(size=size)
    given[:missing] = np.nan
    text = """
    rho ~ Uniform(0, 1)
    for i in 1:n { x[i] ~ Normal(rho*W[i, :] @ x/d[i], precision=d[i]) }
    """
    assert_joint(
        recovered(text, n=size, W=edges, d=edges.sum(axis=1), x=given),
        lambda rho, x: gaussian(x, 0, np.diag(edges.sum(axis=1)) - rho * edges),
        lambda r: {"rho": r.random(), "x": np.where(np.isnan(given), r.normal(size=size), given)},
    )


def test_many_pairs_with_their_own_parents():
    text = """
    for g in 1:20 {
      r[g] ~ Uniform(-1, 1); m[g] ~ Flat()
      x[g] ~ Normal(m[g] + r[g]*y[g], sqrt(1 - r[g]^2))
      y[g] ~ Normal(r[g]*(x[g] - m[g]), sqrt(1 - r[g]^2))
    }"""

    def exact(r, m, x, y):
        return np.sum(stats.norm.logpdf(y) + stats.norm.logpdf(x, m + r * y, np.sqrt(1 - r**2)))

    assert_joint(recovered(text), exact, lambda r: {k: r.uniform(-1, 1, 20) for k in "rmxy"})


@pytest.mark.parametrize("spread", ["S/tau", "precision=tau*inverse(S)"])
def test_multivariate_normal_nodes(spread):
    text = f"""
    tau ~ Exponential(1)
    a[1:2] ~ MvNormal(0.5*b, {spread}); b[1:2] ~ MvNormal(0.5*a, {spread})
    """
    cov = np.array([[2, 0.5], [0.5, 1]])
    precision = np.kron([[1, -0.5], [-0.5, 1]], np.linalg.inv(cov))
    assert_joint(
        recovered(text, S=cov),
        lambda tau, a, b: gaussian(np.append(a, b), 0, tau * precision) - tau,
        lambda r: {"tau": r.gamma(2), "a": r.normal(size=2), "b": r.normal(size=2)},
    )


def test_normal_nodes_that_are_not_jointly_gaussian():
    model = recovered("x ~ Normal(0, precision=1 + y^2); y ~ Normal(0, precision=1 + x^2)")
    assert_joint(
        model,
        lambda x, y: -(x**2 + y**2 + x**2 * y**2) / 2,
        lambda r: {"x": r.normal(), "y": r.normal()},
    )


PAIRS = [
    "x ~ Normal(a*y, 1)\ny ~ Normal(b*x, 1)",
    "x ~ Bernoulli(ilogit(a*y))\ny ~ Bernoulli(ilogit(b*x))",
    "x ~ Poisson(1000*exp(-a*y/1000))\ny ~ Poisson(1000*exp(-b*x/1000))",
    "x ~ Exponential(1 + a*y)\ny ~ Exponential(1 + b*x)",
    "x ~ Normal(a*y, 1)\ny ~ Bernoulli(ilogit(b*x))",
]


@pytest.mark.parametrize("text", PAIRS)
def test_a_small_disagreement_is_refused_and_rounding_is_not(text):
    cause = refusal(text, a=0.8, b=0.79)
    assert "belong to no joint" in cause
    assert "x (line 1)" in cause
    assert "y (line 2)" in cause
    assert recovered(text, a=2 / 3, b=0.666667).conditionals


@pytest.mark.parametrize("text", [PAIRS[0], PAIRS[3]])
def test_observed_nodes_must_agree_too(text):
    assert "belong to no joint" in refusal(text, a=0.8, b=0.3, y=1.5)
    assert "belong to no joint" in refusal(text, a=0.8, b=0.3, x=0.5, y=1.5)


def test_one_wrong_weight_in_a_field_is_named():
    weights = 0.8 * adjacency(200, 0.01)
    weights[120, 121] = 0.79
    assert "x[121] (line 1) and x[122]" in refusal(AUTOLOGISTIC, n=200, W=weights)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x ~ Normal(0.5*x, 1)", "depends on x itself"),
        ("for i in 1:40 { x[i] ~ Normal(mean(x), 1) }", "depends on x[1] itself"),
        ("r ~ Uniform(0, 1); x ~ Normal(r*y, 1); y ~ Normal(r^2*x, 1)", "unknown parents"),
        ("x ~ Normal(y^2, 1); y ~ Normal(x, 1)", "belong to no joint"),
        ("x ~ Uniform(0, y); y ~ Uniform(x, x + 1)", "zero probability"),
        ("x ~ Bernoulli(y); y ~ Bernoulli(x)", "no reference state"),
        ("x ~ Bernoulli(y); y ~ Bernoulli(1 - x)", "no state that all"),
        ("x ~ Normal(y, 1); y ~ Normal(x, 1)", "singular"),
        ("x ~ Normal(2*y, 1); y ~ Normal(2*x, 1)", "negative eigenvalue"),
        ("t ~ Gamma(1, 1); x ~ Normal(2*y, t); y ~ Normal(2*x, t)", "negative eigenvalue"),
        ("m ~ Normal(0, 1); x ~ Normal(m + y, 1); y ~ Normal(x, 1)", "not level"),
        (ISING.replace("n, ", "3, ").replace(":n", ":3") + "b ~ Uniform(0, 1)", "the unknown b"),
    ],
)
def test_refusals(text, words):
    assert words in refusal(text)


@pytest.mark.parametrize(
    ("slope", "children", "proper"),
    [
        (1, "z ~ Normal(x, 1)", True),
        (1, "z ~ Poisson(exp(x))", True),
        (1, "s ~ Exponential(1); z ~ Normal(x, s)", True),
        (1, "u ~ Normal(x, 1); z ~ Normal(u, 1)", True),
        (1, "z ~ Normal(x - y, 1)", False),
        (1, "u ~ Normal(x, 1); z ~ Normal(0, 1)", False),
        (2, "z ~ Normal(x + y, 0.1)", True),
        (2, "z ~ Normal(x + y, 10)", False),
    ],
)
def test_children_can_make_a_gaussian_cycle_proper(slope, children, proper):
    text = f"x ~ Normal(a*y, 1); y ~ Normal(a*x, 1); {children}"
    if proper:
        assert recovered(text, a=slope, z=1).conditionals
    else:
        assert "improper posterior" in refusal(text, a=slope, z=1)
