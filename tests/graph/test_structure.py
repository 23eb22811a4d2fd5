"""Loops, pieces, recursion, missing data and unknown indexes."""

import itertools

import numpy as np
import pytest
from graph.models import build, guards_hold, log_joint, names, state_of, total, value_of
from numpy.testing import assert_allclose
from scipy import stats

from ppl import Error
from ppl.graph import reads

norm, nan = stats.norm.logpdf, np.nan
random = np.random.default_rng(2)


def test_a_loop_and_a_whole_array_give_the_same_density():
    given = {"y": [0.3, -1, 2, 0.5], "g": [2, 1, 2, 3], "x": [1, 0, 2, 5]}
    a = np.array([0.1, 0.7, -0.4])
    expected = norm(a).sum() + norm(given["y"], a[[1, 0, 1, 2]] + 2 * np.array(given["x"])).sum()
    for text in (
        "a[1:max(g)] ~ Normal(0, 1); y ~ Normal(a[g] + 2*x, 1)",
        "for i in 1:4 { y[i] ~ Normal(m[i], 1); m[i] = a[g[i]] + 2*x[i] }\n"
        "for j in 1:3 { a[j] ~ Normal(sd=1, mean=0) }",
    ):
        model = build(text, **given)
        assert [len(factor) for factor in model.factors] in ([3, 4], [4, 3])
        assert log_joint(model, a=a) == pytest.approx(expected)


def test_functions_and_variables_do_not_clash():
    words = ["floor", "beta", "gamma", "lambda", "N", "S", "E", "I", "pi", "τ", "x", "v", "sum"]
    text = "\n".join(f"{word} ~ Flat()" for word in words)
    model = build(f"{text}\nr = floor(floor) + mean([{', '.join(words[1:])}])")
    assert value_of(model, "r", **dict.fromkeys(words, 2.5)) == pytest.approx(4.5)


def test_ragged_loops_leave_holes():
    text = "m ~ Flat(); for i in 1:3 { for j in 1:n[i] { r[i, j] = m * i + j } }"
    found = value_of(build(text, n=[2, 0, 3]), "r", m=10)
    assert_allclose(found, [[11, 12, nan], [nan] * 3, [31, 32, 33]])


@pytest.mark.parametrize("lengths", [[2, 0, 3], range(20), [0, 40, 1, 300], [30] * 9])
@pytest.mark.parametrize("unknown", [False, True])
def test_ragged_sums(lengths, unknown):
    ends = np.cumsum([0, *lengths])
    x = random.normal(size=ends[-1])
    text = "for i in 1:length(e)-1 { r[i] = sum(x[e[i]+1:e[i+1]]^2) + prod(x[e[i]+1:e[i+1]]) }"
    expected = [(part**2).sum() + part.prod() for part in np.split(x, ends[1:-1])]
    if unknown:
        found = value_of(build(f"{text}\nx[1:max(e)] ~ Flat()", e=ends), "r", x=x)
    else:
        found = value_of(build(text, e=ends, x=x), "r")
    assert_allclose(found, expected)


def test_empty_loops_are_skipped_unchecked():
    model = build("m ~ Normal(0, 1); for i in 3:1 { x[i] ~ Normal(nothing[i], -1) }")
    assert list(model.variables) == ["m"]
    assert log_joint(model, m=1) == pytest.approx(norm(1))


def test_pieces_and_surplus_data():
    text = "b[1] = 0; b[2:3] ~ Normal(0, 1); b[5] = -sum(b[1:3]); y[1:4] ~ Normal(b[k], 1)"
    model = build(text, y=[1, 2, 3, 4, 99], k=[1, 5, 3, 2])
    b = np.array([0, 0.5, 2, nan, -2.5])
    assert_allclose(value_of(model, "b", b=b), b)
    expected = norm(b[1:3]).sum() + norm([1, 2, 3, 4], b[[0, 4, 2, 1]]).sum()
    assert log_joint(model, b=b) == pytest.approx(expected)


def test_an_array_in_many_pieces():
    text = "\n".join(f"r[{k}] = m^{k} + {k}" for k in range(1, 13))
    model = build(f"m ~ Flat(); y ~ Normal(r, 1)\n{text}", y=np.arange(12))
    k = np.arange(1, 13)
    assert log_joint(model, m=0.9) == pytest.approx(norm(k - 1, 0.9**k + k).sum())


@pytest.mark.parametrize("prior", ["s = 0.5", "s ~ Flat()"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("r[1] = s; for t in 2:5 { r[t] = 2 * r[t-1] }", [0.5, 1, 2, 4, 8]),
        ("r[5] = s; for t in 1:4 { r[t] = r[t+1] + t }", [10.5, 9.5, 7.5, 4.5, 0.5]),
        ("r[1] = s; r[2:4] = r[1:3] + 1", [0.5, 1.5, 2.5, 3.5]),
        ("r[1] = s; for t in 2:40 { r[t] = sum(r[1:t-1]) }", [0.5, *(2.0 ** np.arange(-1, 38))]),
        ("for t in 1:3 { r[t] = ifelse(t == 1, s, r[t-1] * t) }", [0.5, 1, 3]),
        ("q[1] = s; for t in 1:3 { r[t] = q[t] + 1; q[t+1] = 2 * r[t] }", [1.5, 4, 9]),
        ("r[1] = s; r[2] = r[1] + 1; r[3] = r[1] * r[2]", [0.5, 1.5, 0.75]),
        (
            "r[1, 1:2] = [s, 1]; for t in 2:3 { r[t, 1:2] = r[t-1, 1:2] @ [[1, 1], [2, 0]] }",
            [[0.5, 1], [2.5, 0.5], [3.5, 2.5]],
        ),
    ],
)
def test_recursion(prior, text, expected):
    model = build(f"{prior}\n{text}")
    assert_allclose(value_of(model, "r", s=0.5), expected)
    assert model.known[model.variables["r"].cells].all() == ("=" in prior)
    assert not model.cyclic.any()


def test_a_recursion_on_data_can_bound_loops():
    text = """e[1] = 0; for i in 1:3 { e[i+1] = e[i] + n[i] }
              for i in 1:3 { for j in e[i]+1:e[i+1] { r[j] = i } }"""
    assert_allclose(value_of(build(text, n=[2, 1, 2]), "r"), [1, 1, 2, 3, 3])


def test_a_zero_coefficient_does_not_settle_a_value():
    model = build("s ~ Exponential(1); r = x / s + x * log(s)", x=[0, 2])
    assert_allclose(value_of(model, "r", s=2), [0, 1 + 2 * np.log(2)])


def test_missing_responses_and_covariates():
    text = "b ~ Normal(0, 1); x ~ Normal(0, 2); y ~ Normal(b * x, 1)"
    model = build(text, x=[1, None, 3, None], y=[None, 2, 1, None])
    assert names(model, model.unknown & model.active) == ["b", "x[2]"]
    x, y = np.array([1, 0.4, 3, -1]), np.array([0.2, 2, 1, 5])
    expected = norm(0.7) + norm(x, 0, 2).sum() + norm(y, 0.7 * x).sum()
    assert log_joint(model, b=0.7, x=x, y=y) == pytest.approx(expected)


def test_a_flat_prior_adds_nothing_and_is_never_drawn_forward():
    model = build("m ~ Flat(); h ~ Truncated(Flat(), lower=0)")
    assert model.active.all()
    assert (log_joint(model, m=9, h=9), log_joint(model, m=9, h=-1)) == (0, -np.inf)


def test_an_invalid_parameter_has_zero_density():
    model = build("s ~ Normal(1, 1); y ~ Poisson(s)", y=0)
    assert log_joint(model, s=-0.5) == -np.inf
    assert log_joint(model, s=0.5) == pytest.approx(norm(0.5, 1) - 0.5)


@pytest.mark.parametrize(
    ("text", "given", "cyclic"),
    [
        ("x ~ Normal(y / 2, 1); y ~ Normal(x / 2, 1)", {}, ["x", "y"]),
        ("x ~ Normal(y / 2, 1); y ~ Normal(x / 2, 1)", {"y": 1}, ["x", "y"]),
        ("m = y / 2; x ~ Normal(m, 1); y ~ Normal(x / 2, 1)", {"y": 1}, ["x", "y"]),
        ("b ~ Flat(); y ~ Normal(b * s, 1); s = y[[2, 1]]", {"y": [1, 2]}, ["y[1]", "y[2]"]),
        ("m ~ Normal(mean(y), 9 * sd(y)); y ~ Normal(m, 1)", {"y": [1, 2]}, []),
        ("p ~ Beta(1, 1); y ~ Binomial(n, p); n = y + 3", {"y": [1, 2]}, []),
        ("p ~ Dirichlet([1, 1]); y[1, :] ~ Multinomial(sum(y[1, :]), p)", {"y": [[1, 2]]}, []),
        ("b ~ Flat(); y[2:3] ~ Normal(b * y[1:2], 1)", {"y": [1, 2, 3]}, []),
        ("x[1] ~ Normal(0, 1); x[2:3] ~ Normal(x[1:2], 1)", {}, []),
        ("x[1:2] ~ Normal(W @ x, 1)", {"W": [[0, 0], [1, 0]]}, []),
        ("x[1:3] ~ Normal(W @ x, 1)", {"W": [[0, 1, 0], [1, 0, 0], [1, 1, 0]]}, ["x[1]", "x[2]"]),
        ("model { a ~ dnorm(0, 1) I(, b)  b ~ dnorm(0, 1) I(a, ) }", {}, []),
    ],
)
def test_cycles(text, given, cyclic):
    model = build(text, **given)
    assert sorted(names(model, model.cyclic & model.drawn)) == cyclic


def test_unknown_indexes_through_formulas():
    text = """z[1:2] ~ Categorical([1, 2, 1]); p ~ Beta(2, 2); m[1:3] ~ Normal(0, 1)
              P[1, 1:2] = [p, 1 - p]; P[2, 1] = 1; P[2, 2] = p^2; P[3, 1:2] = exp(m[z])
              shifted = m + 1; k ~ Categorical(P[z[1], :])
              y ~ Normal(shifted[z[z[1] - (z[1] > 1)]], 1)"""
    model = build(text, k=2, y=0.4)
    m, p = np.array([0.3, -1, 2]), 0.2
    for z in map(np.array, itertools.product([1, 2, 3], repeat=2)):
        row = np.array([[p, 1 - p], [1, p**2], np.exp(m[z - 1])])[z[0] - 1]
        expected = np.log(np.array([1, 2, 1])[z - 1] / 4).sum() + stats.beta.logpdf(p, 2, 2)
        expected += norm(m).sum() + np.log(row[1] / row.sum())
        expected += norm(0.4, m[z[z[0] - (z[0] > 1) - 1] - 1] + 1)
        assert log_joint(model, z=z, p=p, m=m) == pytest.approx(expected)


def test_more_options_than_are_written_as_branches():
    text = """z ~ DiscreteUniform(1, 80); w ~ DiscreteUniform(1, 2); m[1:2] ~ Flat()
              a[1:40] = m[w] * (1:40); a[41:80] = m[1] + (41:80); r = a[z]"""
    model = build(text)
    assert [value_of(model, "r", z=z, w=2, m=[3, 5]) for z in (7, 50)] == [35, 53]


HOLED = {
    "unknowns": ("a[1:2] ~ Flat(); a[4] ~ Flat(); r = a[z]", {}),
    "formulas": ("m ~ Flat(); a[1] = m; a[2] = 2; a[4] = exp(m); r = a[z]", {}),
    "data": ("r = a[z]", {"a": [1, 2, None, 4]}),
    "one value": ("r = a[z]", {"a": [1, 1, None, 1]}),
    "a sum": ("r = sum(a[z, :])", {"a": [[1, 2], [3, 4], [5, None], [6, 7]]}),
    "one factor": ("r = sum(b[z, :] * a[z])", {"a": [1, 2, None, 4], "b": np.eye(4)}),
    "a singular matrix": ("r = inverse(a[z, :, :])", {"a": [[[1]], [[2]], [[0]], [[4]]]}),
    "one row": ("r = a[:, z]", {"a": [[1, 2, 3, 4], [1, 2, None, 4]]}),
}


@pytest.mark.parametrize("case", HOLED)
def test_an_index_must_not_reach_a_hole(case):
    text, given = HOLED[case]
    with pytest.raises(Error, match="'z' can be 3, where"):
        build(f"z ~ DiscreteUniform(1, 4); {text}", **given)
    assert not build(f"z ~ DiscreteUniform(1, 2); {text}", **given).guards
    model = build(f"k ~ DiscreteUniform(-2, 2); z = k^2 - (k == 2) + (k == 0); {text}", **given)
    assert [guards_hold(model, k=k) for k in (-2, -1, 0, 1, 2)] == [True] * 4 + [False]
    assert np.isfinite(value_of(model, "r", k=-2)).all()


def test_holes_differ_from_row_to_row():
    text = "for i in 1:2 { z[i] ~ DiscreteUniform(1, n[i]); r[i] = a[i, z[i]] }"
    model = build(text, n=[1, 3], a=[[5, None, None], [6, 7, 8]])
    assert not model.guards
    assert_allclose(value_of(model, "r", z=[1, 3]), [5, 8])


def test_two_indexes_into_a_triangle():
    model = build("z[1:2] ~ DiscreteUniform(1, 2); r = a[z[1], z[2]]", a=[[1, None], [2, 3]])
    assert [guards_hold(model, z=z) for z in ([1, 1], [1, 2], [2, 1], [2, 2])] == [1, 0, 1, 1]


@pytest.mark.parametrize("array", ["a = [1, 2]", "a = [1, 1]", "a[1] ~ Flat()"])
@pytest.mark.parametrize("prior", ["Poisson(1)", "Categorical([1, 1, 1])", "Normal(1, 1)"])
def test_an_index_whose_support_leaves_the_array(array, prior):
    with pytest.raises(Error, match="the index 'z'"):
        build(f"{array}; z ~ {prior}; r = a[z]")


def test_an_index_that_may_stay_inside_is_checked_as_it_runs():
    model = build("x ~ Normal(0, 1); r = a[round(x)]", a=[4, 5])
    assert [guards_hold(model, x=x) for x in (0.4, 0.6, 2.4, 2.6)] == [False, True, True, False]
    model = build("p ~ Beta(1, 1); z ~ Categorical([p, 1 - p, 0]); r = a[z]", a=[4, 5])
    assert guards_hold(model, p=0.5, z=2)


def test_text_columns_index_and_label():
    text = "a[1:max(g)] ~ Normal(0, 1); y ~ Normal(a[g] + (g == 2), 1); h ~ Categorical([1, 1])"
    model = build(text, g=["b", "a", "b"], h=["x", "y"], y=[1, 2, 3])
    assert model.variables["a"].labels == (("a", "b"),)


def test_work_does_not_follow_every_path():
    text = (
        "a[1] ~ Normal(0, 1); for t in 2:60 { a[t] = (a[t-1] + a[t-1]) / 2 }; y ~ Normal(a[60], 1)"
    )
    assert log_joint(build(text, y=1), a=0.3) == pytest.approx(norm(0.3) + norm(0.7))
    chain = "\n".join(f"a{t} = sin(a{t - 1}) * cos(a{t - 1})" for t in range(2, 61))
    model, a = build(f"a1 ~ Normal(0, 1)\n{chain}\ny ~ Normal(a60, 1)", y=1), 0.3
    for _ in range(59):
        a = np.sin(a) * np.cos(a)
    assert log_joint(model, a1=0.3) == pytest.approx(norm(0.3) + norm(1, a))


def test_a_design_matrix_is_one_factor_with_no_stored_terms():
    X, b, y = random.normal(size=(500, 50)), random.normal(size=50), random.normal(size=500)
    model = build("b[1:50] ~ Flat(); y ~ Normal(X @ b, 1)", X=X, y=y)
    (factor,) = model.factors
    assert model.size == 550 and len(reads(factor.density)) == 50
    assert total([factor], state_of(model, b=b)) == pytest.approx(norm(y, X @ b).sum())


def test_the_signs_of_observations_hide_no_cycle():
    text = "b ~ Flat(); for i in 1:2 { x[i] ~ Bernoulli(ilogit(b * (x[3 - i] == 0))) }"
    model = build(text, x=[1, 1])
    assert names(model, model.cyclic) == ["x[1]", "x[2]"]


def test_a_stored_sum_hides_no_cycle():
    upper = np.triu(random.random((280, 280)) < 0.9, 1)
    text = "r ~ Flat(); for i in 1:280 { x[i] ~ Normal(r * (W[i, :] @ x), 1) }"
    model = build(text, W=1.0 * (upper + upper.T), x=random.normal(size=280))
    assert model.cyclic[model.variables["x"].cells].all()


@pytest.mark.parametrize(
    "mean", ["r * W[i, :] @ x", "-W[i, :] / r @ x", "sum(r * W[i, :] * x / 2)"]
)
def test_zero_weights_drop_out_beside_unknown_factors(mean):
    text = f"r ~ Flat(); x[1:40] ~ Flat(); for i in 1:40 {{ y[i] ~ Normal({mean}, 1) }}"
    (draw,) = [each for each in build(text, W=np.eye(40)).draws if each.form.name == "Normal"]
    assert len(reads(draw.arguments[0])) == 2


def test_identity():
    model = build("v[1:3] ~ Flat(); D = v * identity(3); one = identity(1)")
    assert_allclose(value_of(model, "D", v=[1, 2, 4]), np.diag([1, 2, 4]))
    assert value_of(model, "one").tolist() == [[1]]


def test_a_settled_index_is_still_checked():
    text = "z[1:4] ~ Categorical([1, 1, 1]); for i in 1:4 { k[i] ~ Categorical(P[z[i], 1:2]) }"
    with pytest.raises(Error, match=r"range 1\.\.2"):
        build(text, P=[[2, 1], [1, 3]], z=[1, 3, None, 1], k=[1, 1, 2, 2])


@pytest.mark.parametrize(
    ("law", "limit"),
    [
        ("NegativeBinomial(n, mean=m)", stats.poisson(4).logpmf),
        ("NegativeBinomial(n, n / (n + m))", stats.poisson(4).logpmf),
        ("BetaBinomial(30, n, m * n)", stats.binom(30, 0.2).logpmf),
        ("StudentT(n, m, 1)", stats.norm(4).logpdf),
    ],
)
@pytest.mark.parametrize("n", [1e9, 1e15, 1e30])
def test_a_huge_size_gives_the_limiting_density(law, limit, n):
    model = build(f"n ~ Pareto(1, 1); m ~ Exponential(1); y ~ {law}", y=[0, 3, 11])
    expected = limit([0, 3, 11]).sum() - 2 * np.log(n) - 4
    assert log_joint(model, n=n, m=4) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("test", "sums"), [("c[1]", False), ("c", True)])
def test_a_choice_between_whole_simplexes_sums_to_one(test, sums):
    text = "p[1:100] ~ Dirichlet(1); q[1:100] ~ Dirichlet(1); c[1:100] ~ Bernoulli(0.5)\n"
    model = build(text + f"y ~ Categorical(ifelse({test}, p, q))", y=[1, 7])
    assert any(getattr(each, "operation", "") == "+" for each in model.computed) == sums
    p, q, c = *random.dirichlet(np.ones(100), 2), np.arange(1, 101) % 2
    weights = np.where(c if sums else 1, p, q)
    expected = 2 * stats.dirichlet(np.ones(100)).logpdf(p) + 100 * np.log(0.5)
    expected += np.log(weights[[0, 6]] / weights.sum()).sum()
    assert log_joint(model, p=p, q=q, c=c) == pytest.approx(expected)


def test_what_lies_downstream_of_an_observed_cycle_is_kept():
    text = "r ~ Flat(); for i in 1:2 { x[i] ~ Normal(r * x[3 - i], 1); new[i] ~ Normal(x[i], 1) }"
    model = build(text, x=[1, 2])
    assert names(model, model.cyclic) == ["x[1]", "x[2]"]
    assert sorted(names(model, model.unknown)) == ["new[1]", "new[2]", "r"]


def test_the_diagonal_of_a_correlation_matrix_is_not_expected_to_move():
    model = build("R[1:2, 1:2] ~ LKJ(2); S[1:2, 1:2] ~ Wishart(3, identity(2))")
    assert names(model, model.implied) == ["R[1,1]", "R[2,2]"]
