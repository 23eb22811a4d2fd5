"""Every distribution and function of the dialect against JAGS itself, in one run of it."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from graph.models import build, value_of

from ppl import data
from ppl.graph.rows import full

pytestmark = pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")

# Each name has a value for each of three cases, along its first axis.
GIVEN = {
    "x": [-1.3, 0.4, 2.5],
    "m": [0.7, -0.2, 1.9],
    "a": [0.6, 2.3, 4.5],
    "b": [1.7, 0.4, 3.1],
    "c": [2.5, 1.2, 0.8],
    "p": [0.15, 0.5, 0.93],
    "u": [0.35, 0.8, 0.07],
    "k": [1, 3, 2],
    "n": [4, 9, 6],
    "bit": [0, 1, 1],
    "v": [[0.3, -1, 2], [1.5, 0.2, 0.2], [-0.7, -2, 0.9]],
    "w": [[1, 2, 0.5], [0.3, 4, 1.1], [2.2, 0.8, 3]],
    "share": [[0.2, 0.3, 0.5], [0.6, 0.1, 0.3], [0.05, 0.9, 0.05]],
    "cut": [[-1, 0.5, 2], [-2, 0, 0.3], [0.1, 1, 4]],
    "counts": [[1, 0, 3], [2, 4, 3], [0, 6, 0]],
    "S": [[[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, k]] for k in (1, 2, 3)],
    "X": [[[k, 0.2, 0.1], [0.2, 3, 0.4], [0.1, 0.4, 0.8]] for k in (1, 2, 3)],
}

# The value, and then the parameters.
WITH_TAILS = {
    "norm": "x, m, a",
    "lnorm": "c, m, a",
    "t": "x, m, a, b",
    "nt": "x, m, a, b",
    "dexp": "x, m, a",
    "logis": "x, m, a",
    "beta": "u, a, b",
    "gamma": "c, a, b",
    "exp": "c, a",
    "chisqr": "c, a",
    "nchisqr": "c, a, b",
    "f": "c, a, b",
    "weib": "u, a, b",
    "gen.gamma": "u, a, b, c",
    "par": "b + c, a, b",
    "bin": "k, p, n",
    "pois": "k, a",
    "negbin": "k, p, a",
    "hyper": "k, n, n + 2, k + 2, b",
    "betabin": "k, a, b, n",
}
WITHOUT_TAILS = {
    "unif": "u, -a, 1 + b",
    "bern": "bit, p",
    "cat": "k, w",
    "multi": "counts, w, n",
    "dirch": "share, w",
    "mnorm": "v, w, S",
    "mnorm.vcov": "v, w, S",
    "mt": "v, w, S, a + 2",
    "wish": "X, S, a + 3",
    "normmix": "x, v, w, share",
    "scaled.gamma": "c, a, b",
    "ordered.logit": "k, m, cut",
    "ordered.probit": "k + 1, m, cut",
}
FAMILIES = WITH_TAILS | WITHOUT_TAILS

BY_ARGUMENTS = {
    "x": "abs exp ilogit phi icloglog round trunc step sin cos tan sinh cosh tanh arctan atan",
    "a": "log sqrt logfact loggam arcsinh asinh",
    "p": "logit probit cloglog arcsin asin arccos acos arctanh atanh",
    "v": "sum prod min max mean sd length",
    "v, x, S": "sum prod min max",
}
SCALARS = [
    *(
        f"{name}({arguments})"
        for arguments, names in BY_ARGUMENTS.items()
        for name in names.split()
    ),
    "arccosh(a + 1) + acosh(b + 1)",
    "pow(a, x) - x^k + a**-b",
    "equals(k, 3) + 2 * (k == 2) + 4 * (x != m) + 8 * (x < m) + 16 * (k >= 2)",
    "(x > 0 && m > 0) + 2 * (x > 0 || m > 0)",
    "ifelse(x > 0, a, b)",
    "inprod(v, w) + inprod(S, X) + v %*% w",
    "logdet(S)",
    "interp.lin(x, cut, v)",
    "dinterval(x, cut) + dround(a * b, 1) + dsum(a, b)",
    *(f"logdensity.{name}({arguments})" for name, arguments in FAMILIES.items()),
    *(f"{f}{name}({arguments})" for name, arguments in WITH_TAILS.items() for f in "dp"),
    *(f"q{name}(u,{arguments.partition(',')[2]})" for name, arguments in WITH_TAILS.items()),
]
VECTORS = ["sort(v)", "order(v)", "rank(v)", "S %*% v", "v %*% X", "rep(x, 3)", "c(x, a, b)"]
MATRICES = ["inverse(S)", "t(S %*% X)", "S * X + a", "t(t(v)) %*% t(w)"]
SHAPES = {
    **dict.fromkeys(SCALARS, "[i]"),
    **dict.fromkeys(VECTORS, "[i, 1:3]"),
    **dict.fromkeys(MATRICES, "[i, 1:3, 1:3]"),
}


def indexed(text):
    def index(word):
        return f"{word[0]}[i{',' * (np.ndim(GIVEN[word[0]]) - 1)}]"

    return re.sub(rf"(?<![\w.])({'|'.join(GIVEN)})(?![\w.(])", index, text)


def loop(statements):
    return "for (i in 1:3) {\n" + "\n".join(statements) + "\n}\n"


FORMULAS = loop(f"r{k}{shape} <- {indexed(text)}" for k, (text, shape) in enumerate(SHAPES.items()))


@pytest.fixture(scope="module")
def jags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jags")
    # JAGS prints six digits, so each result is printed in two parts.
    parts = "".join(
        f"high{k} <- round(100 * r{k}) / 100\nlow{k} <- r{k} - high{k}\n"
        for k in range(len(SHAPES))
    )
    (folder / "model.bug").write_text(
        f"data {{ {FORMULAS} {parts} }} model {{ z ~ dnorm(r0[1], 1) }}\n"
    )
    (folder / "given.R").write_text(
        "".join(
            f"{name} <- structure(c({', '.join(map(str, np.ravel(value, 'F')))}),"
            f" .Dim = c({', '.join(map(str, np.shape(value)))}))\n"
            for name, value in GIVEN.items()
        )
    )
    script = "load mix\nload glm\nmodel in model.bug\ndata in given.R\ncompile\ndata to out.R\n"
    (folder / "script").write_text(script)
    run = subprocess.run(["jags", "script"], cwd=folder, capture_output=True, text=True, timeout=60)
    assert (folder / "out.R").exists(), run.stdout + run.stderr
    arrays = data.read(folder / "out.R").arrays
    return {text: arrays[f"high{k}"] + arrays[f"low{k}"] for k, text in enumerate(SHAPES)}


@pytest.fixture(scope="module")
def formulas():
    return build(f"model {{ {FORMULAS} }}", **GIVEN)


@pytest.mark.parametrize("text", SHAPES)
def test_function(text, jags, formulas):
    found = value_of(formulas, f"r{list(SHAPES).index(text)}")
    np.testing.assert_allclose(found, jags[text], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", FAMILIES)
def test_observed_density(name, jags):
    value, _, parameters = FAMILIES[name].partition(", ")
    target = "y" + ("[i]", "[i, 1:3]", "[i, 1:3, 1:3]")[np.ndim(GIVEN[value.split()[0]]) - 1]
    statements = [f"{target} <- {indexed(value)}", f"{target} ~ d{name}({indexed(parameters)})"]
    model = build(f"model {{ {loop(statements)} }}", **GIVEN)
    found = np.zeros(model.size)
    for factor in model.factors:
        terms = full(factor.table.evaluate(factor.density, model.values), len(factor))
        np.add.at(found, factor.owners, terms)
    found = found[model.variables["y"].cells].reshape(3, -1).sum(axis=1)
    np.testing.assert_allclose(found, jags[f"logdensity.{name}({FAMILIES[name]})"], rtol=1e-7)
