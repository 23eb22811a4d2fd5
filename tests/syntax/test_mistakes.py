"""The message for each mistake, as the user sees it."""

import pytest

from ppl.errors import ModelError, UsageError
from ppl.syntax import parse, parse_expression

NATIVE = [
    "mu ~ Normal(0, 1\nsigma ~ HalfNormal(1)",
    "y[i ~ Normal(0, 1)",
    "for i in 1:N {\n  y[i] ~ Normal(0, 1)\n",
    "x ~ Normal(0, 1))",
    "x ~ Normal(0, 1)\n}",
    "x ~ Normal(0 1)",
    "x ~ Normal(0,, 1)",
    "x ~ Normal(mean=0, 1)",
    "x ~ Normal(0, sd=1, sd=2)",
    "x ~ Normal\ny = 1",
    "x ~ 3",
    "x ~ Normal(0, 1) + 2",
    "x Normal(0, 1)",
    "x == 1",
    "x = 1 +",
    "x = 1 y = 2",
    "x = 1\n  + 2",
    "x = []",
    "x = 1e999",
    "y = 2x",
    "y = 2(x + 1)",
    "y = 0 < x < 1",
    "y = x[1][2]",
    "y = f(x)[2]",
    "y = x % 2",
    "y = x $ 2",
    "y = x\x00",
    "in = 1",
    "x <- 1",
    "x ~ dnorm(0, 1)",
    "tau.y ~ Gamma(1, 1)",
    "logit(p) = a",
    "x ~ Normal(0, 1) T(0, )",
    "y = x ** 2",
    "y = X %*% b",
    "y = a && b",
    "if x > 0 {\n  y = 1\n}",
    "if (x > 0) y = 1",
    "y = 1 if x else 2",
    "s += x",
    "for i in range(N):\n  y[i] ~ Normal(0, 1)",
    "for i in 1:N:\n  y[i] ~ Normal(0, 1)",
    "for i in 1:N\n  y[i] ~ Normal(0, 1)",
    "for i 1:N { }",
    "import pymc as pm",
    "with pm.Model() as m:",
    "mu = pm.Normal('mu', 0, 1)",
    "mu = Normal(“mu”, 0, 1)",
    "// prior\nx ~ Normal(0, 1)",
    "parameters {\n  real mu;\n}",
    "target += 1",
    "y | x ~ Normal(x, 1)",
    "a = normal_lpdf(y | 0, 1)",
    "a = X' * y",
    "a = X.T @ y",
    "a = x .* y",
    "a = [i for i in 1:3]",
    "a = x[1:9:2]",
    "a = group == 'treated'",
    "a, b ~ Normal(0, 1)",
    "y ~ a + b * x",
    "log(y) ~ Normal(0, 1)",
    "for i in 1..N { y[i] ~ Flat() }",
    "for i in 1:N y[i] ~ Flat()",
    "for i in 1:N, j in 1:M { y[i, j] ~ Flat() }",
    "x ~ Normal(−1, 1)",
    "x ∼ Normal(0, 1)",
]

BUGS = [
    "model {\n  for (i in 1:N) {\n    y[i] ~ dnorm(0, 1)\n}",
    "model {\n  x ~ dnorm(0, 1\n  y ~ dnorm(x, 1)\n}",
    "model {\n  x ~ dnorm(0, 1) }\n  y ~ dnorm(x, 1)\n}",
    "model { x ~ dnorm(0, 1) } }",
    "data { x <- 1 }",
    "data {\n  int<lower=0> N;\n}",
    "model { /* x ~ dnorm(0, 1) }",
    "model { x < - 1 }",
    "model { x <- 1.0D-3 }",
    "model { x <- 2y }",
    "model { x <- a % 2 }",
    "model { s[1:N] ~ dcar_normal(adj[], w[], num[], tau) }",
    "model { x <- A[1, :] }",
    "model { x <- 1 – y }",
    "model { for i in 1:N { } }",
    "model { if (a > 0) { x <- 1 } }",
    "model { x ~ dnrom(0, 1) }",
    "model { x ~ Normal(0, 1) }",
    "model { x ~ dzzzzzz(0, 1) }",
    "model { x ~ exp(1) }",
    "model { x ~ dnorm(0) }",
    "model { x ~ dnorm(0, sdd = 1) }",
    "model { x ~ dnorm(sd = 1, tau = 1) }",
    "model { x ~ dnorm(0, 1) T(0) }",
    "model { x ~ T(0, 1) }",
    "model { x ~ df(1, 2, 3, 4) }",
    "model { x <- dnorm(0, 1) }",
    "model { x <- pnorm(1) }",
    "model { x <- ilogt(1) }",
    "model { x <- y(1) }",
    "model { x <- not(1) }",
    "model { x <- log(8, 2) }",
    "model { x <- sum() }",
    "model { sqrt(x) <- 1 }",
    "model { log(2 * x) <- 1 }",
    "model {\n  sqrt(p) ~ dnorm(0, 1)\n}",
    "model { x <- cut(y) }",
    "model { s[1:N] ~ car.l1(adj[], w[], num[], tau) }",
    "model { D(c[1], t) <- -k * c[1] }",
    "model { p <- cumulative(y, 1) }",
    "model { y ~ dnorm(cumulative(y, 1), 1) }",
    "model { for (i in 1:N) { y[i + 1] ~ dnorm(m[i], 1) }  p <- cumulative(y[2], 1) }",
    "nimbleCode({ p <- pnorm(1, 0, 2) })",
]


@pytest.mark.parametrize(("name", "texts"), [("native", NATIVE), ("bugs", BUGS)])
def test_messages(name, texts, golden):
    messages = []
    for text in texts:
        with pytest.raises(ModelError) as caught:
            parse(text)
        assert caught.value.help
        messages.append(f"{caught.value}\n")
    golden(f"syntax/{name}-mistakes.txt", "\n".join(messages))


@pytest.mark.parametrize("text", ["", "a +", "a = 1", "a; b"])
def test_a_bad_expression_is_reported_under_its_name(text):
    with pytest.raises(ModelError, match=r"^--set:1:"):
        parse_expression(text, "--set")


def test_unknown_dialect():
    with pytest.raises(UsageError, match="stan"):
        parse("x = 1", dialect="stan")
