"""What a user is told: the file, line and caret, the element and value, and the fix."""

import warnings

import pytest
from graph.models import build

from ppl import Error, data, graph, syntax
from ppl.errors import Notice
from ppl.graph.names import check_unused

LOOP = "m[1:2] ~ Normal(0, 1)\nfor i in 1:3 {\n  y[i] ~ Normal(m[g[i]], 1)\n}"
EYE = [[1, 0], [0, 1]]

MISTAKES = {
    "names": [
        ("theta ~ Normal(0, 1)\ny ~ Normal(thetta, 1)", {}),
        ("x ~ normal(0, 1)", {}),
        ("x ~ Normal(0)", {}),
        ("x ~ Normal(0, 1, 2)", {}),
        ("x ~ Normal(0, sigma=1)", {}),
        ("x ~ Normal(0, 1, precision=2)", {}),
        ("x = Normal(0, 1)", {}),
        ("x = sqr(2)", {}),
        ("x = exp(1, 2)", {}),
        ("x ~ Truncated(Dirichlet([1, 1]), lower=0)", {}),
        ("x = cdf(Flat(), 1)", {}),
        ("b ~ Normal(0, 1)\ny ~ Normal(b * sex, 1)", {"sex": ["F", "M"], "y": [1, 2]}),
        ("y ~ Bernoulli(0.5)", {"y": ["no", "yes"]}),
        ("k = dose\ny ~ Poisson(k)", {"dose": ["low", "high"]}),
    ],
    "habits": [
        ("a ~ Flat()\nly = log(y)\nly ~ Normal(a, 1)", {"y": [1, 2]}),
        ("r ~ Gamma(1, 1)\nt ~ Censored(Exponential(r), upper=c)", {"t": [1, 3], "c": [0, 3]}),
        ("a ~ Flat()\ny ~ LogNormal(a, 1)", {"y": [0, 1]}),
        ("a ~ Gamma(1, 1)\ny ~ Weibull(a, 1)", {"y": [1, 0]}),
        ("k ~ ZeroInflatedPoisson(0.3, 2)", {}),
        ("S = eye(2)", {}),
        ("a ~ Beta(1, 1)\nk ~ Binomial(a, 5)", {"k": 1}),
        ("z ~ Bernoulli(0.5)\ny ~ Normal(m[z], 1)", {"m": [1, 2]}),
        ("b ~ Flat()\ny ~ Normal(X @ b, 1)", {"X": EYE}),
        ("b[1:2] ~ Flat()\ny ~ Normal(X*b, 1)", {"X": [[1, 2]] * 3, "y": [1, 2, 3]}),
        ("k ~ OrderedLogit(0, [1, 2])", {"k": [0, 1]}),
        ("for i in 1:2 { logit(p[i]) = i }", {}),
        ("S[1:2, 1:2] ~ LKJ(2)", {"S": [[1, None], [None, 1]]}),
        ("data { a ~ dflat() } model { m ~ dnorm(a, 1) }", {}),
    ],
    "foreign": [
        ("k ~ Geometric(0.3)", {}),
        ("k ~ poisson_log(1)", {}),
        ("k ~ Bernoulli(logit_p=1)", {}),
        ("a ~ Normal(0, 1, shape=3)", {}),
        ("a = logistic(1)", {}),
        ("a = normal_rng(0, 1)", {}),
        ("a = 2 * pi", {}),
        ("a = sum(A, axis=1)", {"A": EYE}),
        ("a = inprod(A, [1, 2])", {"A": EYE}),
        ("a = A[1] @ [1, 2]", {"A": EYE}),
        ("a = x[-1]", {"x": [1, 2]}),
        ("a = x[x > 1]", {"x": [1, 2]}),
        ("a[3] ~ Flat()\ns = sum(a)", {}),
        ("a[g] ~ Flat()", {"g": [1, 2, 1]}),
        ("a ~ Flat()\ny ~ Normal(a[g], 1)", {"g": [1, 2]}),
        ("model { log(y) ~ dnorm(0, 1) }", {"y": 1}),
    ],
    "definitions": [
        ("x ~ Normal(0, 1)\nx ~ Normal(1, 1)", {}),
        ("x[1:3] ~ Normal(0, 1)\nx[2] = 0", {}),
        ("for i in 1:3 { s = i }", {}),
        ("s = s + 1", {}),
        ("m ~ Flat()\na[1] = a[2] + m\na[2] = a[1]", {}),
        ("x[1:2] = 1", {"x": [None, 2]}),
        ("x[1] = 1\nx[1, 2] = 2", {}),
        ("x[1] ~ Flat(); x[3] ~ Flat()\ns = sum(x)", {}),
        ("b ~ Flat()\ny ~ Normal(b * x, 1)", {"x": [1, None], "y": [1, 2]}),
        ("for i in 1:2 { i ~ Normal(0, 1) }", {}),
        ("n ~ Poisson(3)\nfor i in 1:n { x[i] ~ Normal(0, 1) }", {}),
        ("for i in 1:n / 2 { x[i] ~ Normal(0, 1) }", {"n": 5}),
        ("x[:] ~ Normal(0, 1)", {}),
        ("for i in 1:0 { x[i] ~ Normal(0, 1) }\ns = x[1]", {}),
    ],
    "indexes": [
        (LOOP, {"g": [1, 2, 3]}),
        (LOOP, {"g": [0, 1, 1]}),
        (LOOP, {"g": [1, 1.5, 2]}),
        (LOOP, {"g": [1, 2]}),
        (LOOP, {"g": [1, 2, 2], "y": [1, 2]}),
        ("y ~ Normal(m[g], 1)", {"m": [1, 2], "g": [1, 2, 3]}),
        ("for t in 1:3 { x[t] ~ Normal(x[t - 1], 1) }", {}),
        ("s = A[1]", {"A": EYE}),
        ("y[1] ~ Normal(0, 1)", {"y": EYE}),
        ("z ~ Bernoulli(0.5)\ns = m[z]", {"m": [1, 2]}),
        ("z ~ Normal(0, 1)\ns = m[z]", {"m": [1, 2]}),
        ("z ~ Categorical([1, 1, 1])\nm[1] ~ Flat(); m[3] ~ Flat()\ny ~ Normal(m[z], 1)", {}),
    ],
    "shapes": [
        ("y ~ Normal(x, 1)", {"y": [1, 2], "x": [1, 2, 3]}),
        ("s = x + y", {"y": [1, 2], "x": [1, 2, 3]}),
        ("s = A @ x", {"A": EYE, "x": [1, 2, 3]}),
        ("s = [[1, 2], [3]]", {}),
        ("s = inverse(x)", {"x": [1, 2]}),
        ("s = max(x[2:1])", {"x": [1, 2]}),
        ("p[1] ~ Dirichlet([1, 1])", {}),
        ("x[1:3] ~ MvNormal(0, A)", {"A": EYE}),
        ("x[1:2] ~ MvNormal(0, [1, 1])", {}),
        ("k[1] ~ Categorical(A)", {"A": EYE}),
        ("model { s <- sum(A * x) }", {"A": EYE, "x": [1, 2]}),
    ],
    "values": [
        ("s ~ Flat()\nfor g in 1:2 {\n  t[g] ~ Gamma(n[g] / 2, s)\n}", {"n": [4, 0]}),
        ("x ~ Normal(0, -1)", {}),
        ("s ~ Uniform(-2, -1)\nx ~ Normal(0, s)", {}),
        ("x ~ Uniform(2, 1)", {}),
        ("x ~ Truncated(Poisson(1), 2.2, 2.8)", {}),
        ("y ~ Poisson(1)", {"y": [1, 1.5]}),
        ("p ~ Beta(1, 1)\ny ~ Binomial(n, p)", {"y": [1, 7], "n": [3, 5]}),
        ("y ~ Exponential(1)", {"y": -1}),
        ("y ~ Bernoulli(p)", {"y": [1, 1], "p": [0.5, 0]}),
        ("y ~ Categorical([1, 1])", {"y": [1, 0]}),
        ("y ~ Categorical([1, -1, 1])", {"y": 1}),
        ("y ~ Dirichlet([1, 1])", {"y": [0.5, 0.6]}),
        ("y ~ Dirichlet([1, 0])", {}),
        ("y ~ Multinomial(4, [1, 1])", {"y": [1, 2]}),
        ("x ~ MvNormal([0, 0], A)", {"A": [[1, 2], [2, 1]]}),
        ("x ~ MvNormal([0, 0], A)", {"A": [[1, 1], [1, 1]]}),
        ("x ~ MvNormal([0, 0], precision=A)", {"A": [[1, 0.5], [0, 1]]}),
        ("x ~ MvNormal(log(m), A)", {"A": EYE, "m": [1, -1]}),
        ("s = stationary(A)", {"A": EYE}),
        ("b ~ Flat()\nfor i in 1:2 { y[i] ~ Normal(b * log(x[i]), 1) }", {"x": [1, -1]}),
        ("model { x ~ dnorm(0, 1 / s^2) }", {"s": 0}),
        ("model { t ~ dexp(1)  k ~ dinterval(t, 2) }", {"k": 2}),
        ("model { t ~ dexp(1)  k ~ dinterval(t, 2) }", {"k": 1, "t": 1.5}),
    ],
    "limits": [
        ("for i in 1:10^12 { x[i] ~ Normal(0, 1) }", {}),
        ("for i in 1:10^9 { x[i] ~ Normal(0, 1) }", {}),
        ("for i in 1:10^5 { for j in 1:10^5 { x[i, j] ~ Normal(0, 1) } }", {}),
        ("x[10^9, 10^9, 10^9] = 1", {}),
        ("x[1:10^9, 1:10^9, 1:10^9] ~ Flat()", {}),
        ("x ~ Normal(9^9^9^9, 1)", {}),
        ("x[9^9^9^9] = 1", {}),
        ("s = sum(rep(1, 10^9))", {}),
        ("x[1] = 1; for t in 2:10^5 { x[t] = x[t - 1] + 1 }", {}),
    ],
}


@pytest.mark.parametrize("topic", MISTAKES)
def test_messages(topic, golden):
    messages = []
    for text, given in MISTAKES[topic]:
        with warnings.catch_warnings(action="error"), pytest.raises(Error) as caught:
            build(text, **given)
            pytest.fail(f"no error for {text}")
        messages.append(f"# data: {given}\n" * bool(given) + f"{caught.value}\n")
    golden(f"errors/{topic}.txt", "\n".join(messages))


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("for i in N { y[i] ~ Normal(0, 1) }", {"N": 2, "y": [1, 2]}, "runs once: write 1:N"),
        ("s[1:3] ~ IntrinsicCAR([2, 3, 1], 1, [1, 1, 1], 1)", {}, "in both directions"),
    ],
)
def test_what_is_valid_but_hardly_meant_gets_a_warning(text, given, message):
    with pytest.warns(Notice, match=message):
        build(text, **given)


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("for i in [N] { y[i] ~ Normal(0, 1) }", {"N": 2}),
        ("model { for (i in N) { y[i] ~ dnorm(0, 1) } }", {"N": 2}),
        ("s[1:2] ~ IntrinsicCAR([2, 1], 1, [1, 1], 1)", {}),
        ("s[1:2] ~ Flat()\nd = s[a] - s[b]", {"a": ["x", "x"], "b": ["y", "x"]}),
        ("s[1:2, 1:2] ~ Flat()\nd = s[a, b]", {"a": ["x", "z"], "b": ["y", "x"]}),
    ],
)
def test_its_sound_neighbours_get_none(text, given):
    with warnings.catch_warnings(action="error"):
        assert build(text, **given).unknown.any()


def check(given):
    reading = syntax.parse("m ~ Normal(0, 1); log_y ~ Normal(m, 1); w ~ Normal(m, 1)").readings[0]
    dataset = data.read(given)
    check_unused(reading, dataset, graph.build(reading, dataset))


def test_a_misspelt_column_never_samples_the_prior_in_silence():
    with pytest.raises(Error, match=r"'Log\.Y', which is not used"):
        check({"Log.Y": 1, "w": 2})
    with pytest.raises(Error, match="nothing is observed"):
        check({"height": 1})
    with pytest.warns(Notice, match="does not use 'height'"):
        check({"height": 1, "w": 2})
