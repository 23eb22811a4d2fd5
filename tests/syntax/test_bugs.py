import pytest

from ppl.errors import Notice
from ppl.syntax import parse, show
from ppl.syntax.tree import walk
from ppl.syntax.vocabulary import DISTRIBUTIONS, FUNCTIONS


def lowered(body, dialect=None):
    return show(parse(f"model {{ {body} }}", dialect=dialect)).strip()


@pytest.mark.parametrize(
    ("bugs", "native"),
    [
        ("dnorm(m, t)", "Normal(m, precision=t)"),
        ("dnorm(0, sd = 2)", "Normal(0, 2)"),
        ("dnorm(tau, mean)", "Normal(tau, precision=mean)"),
        ("ddexp(m, t)", "Laplace(m, rate=t)"),
        ("dbinom(p, n)", "Binomial(n, p)"),
        ("dweib(v, l)", "Weibull(v, rate=l)"),
        ("dwish(R[,], k)", "Wishart(k, rate=R[:, :])"),
        ("df(n, m, 0, 1)", "F(n, m)"),
        ("dsum(a, b)", "Sum(a + b)"),
        ("sum(x[])", "Sum(sum(x[:]))"),
        ("dpois(1) T(1, 2)", "Truncated(Poisson(1), lower=1, upper=2)"),
        ("dpois(1)I(, u[i])", "Constrained(Poisson(1), upper=u[i])"),
        ("dpois(1)\n C (pow(a, 2),)", "Constrained(Poisson(1), lower=a^2)"),
        ("dpois(1) I(,)", "Poisson(1)"),
        ("dpois(1) C(2,) T(1,)", "Constrained(Truncated(Poisson(1), lower=1), lower=2)"),
        ("dpois(1) %_% I(1, )", "Constrained(Poisson(1), lower=1)"),
        ("dpois(1);T(1, )", "Truncated(Poisson(1), lower=1)"),
        ("T(dpois(1), 1, Inf)", "Truncated(Poisson(1), lower=1)"),
    ],
)
def test_distributions(bugs, native):
    assert lowered(f"y ~ {bugs}") == f"y ~ {native}"


@pytest.mark.parametrize(
    ("bugs", "native"),
    [
        ("1\n-2", "1 - 2"),
        ("-2**2", "-2^2"),
        ("pow(-2, 2)", "(-2)^2"),
        ("2 * step(x - 1)", "2 * (x - 1 >= 0)"),
        ("a * B %*% t(C)", "a * (B @ transpose(C))"),
        ("!a || b && c != d", "not a or b and c != d"),
        ("1:3 + 1", "(1:3) + 1"),
        ("1.E-3 + .5 + 3.", "0.001 + 0.5 + 3"),
        ("max(v, 0)", "max(max(v), 0)"),
        ("prod(v, w)", "prod(v) * prod(w)"),
        ("c(1, v)", "concat(1, v)"),
        ("dsum(a, b)", "a + b"),
        ("dinterval(t, c[])", "sum(t > c[:])"),
        ("pnorm(q, m, t)", "cdf(Normal(m, precision=t), q)"),
        ("qbin(q, p, n)", "quantile(Binomial(n, p), q)"),
        ("dev.dexp(x, m, t)", "-2 * logpdf(Laplace(m, rate=t), x)"),
        ("dexp(x, r)", "exp(logpdf(Exponential(r), x))"),
        ("logdensity.gen.gamma(x, r, l, b)", "logpdf(GeneralizedGamma(r, l, b), x)"),
        ("phyper(x, a, b, m, 1)", "cdf(NoncentralHypergeometric(a, b, m, 1), x)"),
        ("T * I[C] + var + data + model + a.b", "T * I[C] + var + data + model + a.b"),
    ],
)
def test_expressions(bugs, native):
    assert lowered(f"y <- {bugs}") == f"y = {native}"


@pytest.mark.parametrize(("name", "table"), [("~", DISTRIBUTIONS), ("<-", FUNCTIONS)])
def test_every_rule(name, table, golden):
    lines = []
    for function, rules in table.items():
        for rule in rules:
            call = f"{function}({', '.join(f'{p} = {p}' for p in rule.parameters)})"
            native = lowered(f"y {name} {call}", rule.dialect)[len("y ~ ") :]
            lines.append(f"{function}({', '.join(rule.parameters)}): {native}\n")
    golden(f"syntax/{'distributions' if name == '~' else 'functions'}.txt", "".join(lines))


@pytest.mark.parametrize(
    ("nimble", "native"),
    [
        ("y <- 3L * a %% b", "y = 3 * (a - b * floor(a / b))"),
        ("y <- a %/% b", "y = floor(a / b)"),
        ("y <- inverse(A)[1, 2]", "y = element(inverse(A), 1, 2)"),
        ("log(s[i]) ~ dexp(1)", "log_s[i] ~ Exponential(1)\ns[i] = exp(log_s[i])"),
        ("s ~ dcar_normal(a, w, n, t, zero_mean = 1)", "s ~ IntrinsicCAR(a, w, n, t)"),
    ],
)
def test_nimble(nimble, native):
    assert lowered(nimble) == native


def test_links():
    text = "log(a) <- x logit(b[i]) = x; probit(c) <- x cloglog(d) <- x"
    assert lowered(text) == "a = exp(x)\nb[i] = ilogit(x)\nc = Phi(x)\nd = icloglog(x)"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# é\r\n/* a\r\n } */ model\r\n{\u00a0for(i in 1 : N){ y[i]~dexp(1); }; } # end",
        "model;\n{ for (i in 1:N) y[i] ~ dexp(1) }",
        "MODEL lifetimes { for (i in 1:N) { y[i] ~ dexp(1) } };",
        "model.file <- function() { for (i in 1:N) { y[i] ~ dexp(1) } }",
        "code = nimbleCode({ for (i in 1:N) { y[i] ~ dexp(1) } })",
        'model a; data y in "y", N in "n"; inits in "a.in"; { for (i in 1:N) y[i] ~ dexp(1) }',
    ],
)
def test_openings(text):
    assert show(parse(text)) == "for i in 1:N {\n  y[i] ~ Exponential(1)\n}\n"


def test_sections():
    text = "const K = 2, L = K; var a, var[K, L+1] data { z <- log(y) } model { z ~ dflat() }"
    (reading,) = parse(text).readings
    assert [show(statement) for statement in reading.prelude] == ["K = 2", "L = K", "z = log(y)"]
    shapes = {d.name: [show(size) for size in d.shape] for d in reading.declarations}
    assert shapes == {"a": [], "var": ["K", "L + 1"]}
    assert [show(statement) for statement in reading.statements] == ["z ~ Flat()"]


@pytest.mark.parametrize(
    "data", ["list(y = 1)", "Data:\nlist(y = 1)", "d <- list(y = 1)", "y[] n[]"]
)
def test_data_after_the_model_are_not_dropped_in_silence(data):
    with pytest.warns(Notice, match="model:2:1: the text after the model is not read"):
        assert show(parse(f"model {{ y ~ dexp(1) }}\n{data}")) == "y ~ Exponential(1)\n"


@pytest.mark.parametrize(
    ("text", "jags", "bugs"),
    [
        ("1:N-1", "(1:N) - 1", "1:N - 1"),
        ("N-1:N", "N - (1:N)", "N - 1:N"),
        ("a-2*b:c/2+d", "a - 2 * (b:c) / 2 + d", "a - 2 * b:c / 2 + d"),
        ("a/b:c*d", "a / (b:c) * d", "a / b:c * d"),
        ("trunc(u)", "trunc(u)", "floor(u)"),
    ],
)
def test_two_readings(text, jags, bugs):
    tree = parse(f"model {{ y <- x[{text}]  for (i in {text}) {{ }} }}")
    assert (tree.ambiguity.text, tree.ambiguity.column) == (text, 16)
    for reading, dialect, native in zip(tree.readings, ("jags", "bugs"), (jags, bugs), strict=True):
        assert reading.dialect == dialect
        assert show(reading) == f"y = x[{native}]\nfor i in {native} {{\n}}\n"
        assert lowered(f"y <- x[{text}]", dialect) == f"y = x[{native}]"


def test_dhyper_has_two_readings():
    jags, bugs = parse("model { y ~ dhyper(a, b, c, psi) }").readings
    assert show(jags) == "y ~ NoncentralHypergeometric(a, b, c, psi)\n"
    assert show(bugs) == "y ~ NoncentralHypergeometric(a, c - a, b, psi)\n"


@pytest.mark.parametrize("text", ["1:(N-1)", "(1:N)-1", "-1:2", "1:2^k", "1:3 + 1:3", "c(1:N-1)"])
def test_one_reading(text):
    tree = parse(f"model {{ y <- x[{text}] }}")
    assert (len(tree.readings), tree.ambiguity) == (1, None)


def test_nimble_code_has_the_precedence_of_r():
    assert show(parse("nimbleCode({ y <- x[2:N-1] })")) == "y = x[(2:N) - 1]\n"


@pytest.mark.parametrize(
    ("use", "native"),
    [
        ("cumulative(y[j, i + 1], 3)", "cdf(Normal(m[j], precision=t[i + 1]), 3)"),
        ("density(z[2], 3)", "exp(logpdf(Poisson(2), 3))"),
        ("deviance(z[1], z[1])", "-2 * logpdf(Truncated(Poisson(1), lower=1), z[1])"),
    ],
)
def test_functions_of_a_node(use, native):
    model = """for (i in 1:2) { for (j in 1:2) { y[i, j] ~ dnorm(m[i], t[j]) C(0, ) } }
        z[1] ~ dpois(1) T(1, )  z[2] ~ dpois(2)"""
    assert lowered(f"p <- {use} {model}").splitlines()[0] == f"p = {native}"


def test_a_node_is_found_in_the_loop_that_names_it():
    text = """for (i in 1:2) { y[i] ~ dexp(a) }
        for (i in 3:4) { p[i] <- cumulative(y[i], 1)  y[i] ~ dexp(b[i]) }"""
    assert "p[i] = cdf(Exponential(b[i]), 1)" in lowered(text)


def test_new_nodes_have_the_spans_of_the_users_text():
    (draw,) = parse("model { y ~ dnorm(logfact(n), (t)) T(0, ) }").readings[0].statements
    assert [node.span.text for node in walk(draw.distribution)] == [
        "dnorm(logfact(n), (t)) T(0, )",
        "dnorm(logfact(n), (t))",
        *("logfact(n)", "logfact(n)", "n", "logfact(n)"),
        *("(t)", "0"),
    ]
