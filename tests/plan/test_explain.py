import json
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ppl import data, graph, syntax
from ppl.plan import Plan, explain
from ppl.plan.nodewise import nodewise
from ppl.symbolic.cycles import recover_joint

Y = [1.2, -0.3, 0.8, 2.1, 0.4]
POINTS = np.random.default_rng(1).normal(size=(5, 3))
MODELS = {
    "normal": (
        """mu ~ Normal(m, precision=t)
        tau ~ Gamma(a, b)
        for i in 1:N { y[i] ~ Normal(mu, precision=tau) }
        sigma = 1 / sqrt(tau)
        y_new ~ Normal(mu, sigma)""",
        {"m": 1, "t": 3, "a": 1, "b": 2, "N": 5, "y": Y},
    ),
    "cycle": (
        """rho = 0.8
        x1 ~ Normal(rho*x2, sqrt(1-rho^2))
        x2 ~ Normal(rho*x1, sqrt(1-rho^2))""",
        {},
    ),
    "rates": (
        """shape ~ Exponential(1); rate ~ Gamma(0.1, 1)
        theta[1:N] ~ Gamma(shape, rate)
        failures ~ Poisson(theta * hours)""",
        {"N": 3, "failures": [4, 0, 2], "hours": [10, 2.5, 7]},
    ),
    "groups": (
        """alpha[1:J] ~ Normal(0, tau); tau ~ Uniform(0, 10)
        beta ~ Truncated(Normal(0, 1), lower=0)
        y ~ Normal(alpha[group] + beta*x, 1)
        edge ~ Normal(0, 1); w ~ Uniform(edge, edge + 9)""",
        {"J": 2, "group": [1, 2, 2, 1, 2], "x": [3, 1, 4, 1, 5], "y": Y, "w": [1, 2, 4]},
    ),
    "states": (
        """for k in 1:2 { P[k, 1:2] ~ Dirichlet(a); mu[k] ~ Normal(0, 5) }
        z[1] ~ Categorical([1, 1])
        for t in 2:5 { z[t] ~ Categorical(P[z[t-1], :]) }
        for t in 1:5 { y[t] ~ Normal(mu[z[t]], 1) }""",
        {"a": [1, 2], "y": Y},
    ),
    "multivariate": (
        """S ~ InverseWishart(5, R); mu ~ MvNormal(m, precision=R)
        for n in 1:N { Y[n, :] ~ MvNormal(mu, S) }""",
        {"R": np.eye(3) + 1, "m": [1, 2, 3], "N": 5, "Y": POINTS},
    ),
    "bugs": (
        """model {
          for (k in 1:5) { mu[k] <- b.0 + inprod(X[k, ], b[]) }
          for (i in 1:5) { y.obs[i] ~ dnorm(mu[i], tau_y) }
          for (j in 1:3) { b[j] ~ dnorm(0, 1.0E-2) }
          b.0 ~ dt(0, 1, 3)
          tau_y ~ dgamma(1, 1)
        }""",
        {"X": POINTS, "y.obs": Y},
    ),
}


def plan_of(text, values):
    model = recover_joint(graph.build(syntax.parse(text).readings[0], data.read(values)))
    return Plan(model, tuple(nodewise(model, model.active)), "node by node")


def explained(name):
    return explain(plan_of(*MODELS[name]))


@pytest.mark.parametrize("name", MODELS)
def test_text(golden, name):
    golden(f"explain/{name}.txt", f"{explained(name)}\n")


def test_other_formats(golden):
    explanation = explained("normal")
    golden("explain/normal.tex", explanation.latex() + "\n")
    golden("explain/normal.dot", explanation.dot() + "\n")
    as_json = json.dumps(explanation.to_json(), indent=2, ensure_ascii=False)
    golden("explain/normal.json", as_json + "\n")


def test_graph():
    nodes, edges = explained("normal").graph
    roles = {"mu": "unknown", "tau": "unknown", "y": "observed", "sigma": "derived"}
    assert dict(nodes) == roles | {"y_new": "unknown"}
    assert set(edges) == {
        *(("mu", "y"), ("tau", "y"), ("tau", "sigma")),
        *(("mu", "y_new"), ("sigma", "y_new")),
    }


def test_a_block_lists_each_conditional_and_then_its_parts():
    plan = plan_of(*MODELS["rates"])
    cells = {name: variable.cells for name, variable in plan.graph.variables.items()}
    part = SimpleNamespace(kind="gibbs", cells=cells["theta"], family="Gamma", reason="collapsed")
    both = np.concatenate([cells["rate"], cells["shape"]])
    block = SimpleNamespace(kind="nuts", cells=both, family=None, reason="linked", parts=(part,))
    explanation = explain(replace(plan, steps=(block,), name="joint", verdict="It was best."))
    first, second = explanation.steps
    assert (first["variables"], first["family"]) == (["shape", "rate"], None)
    shape, rate = first["conditionals"].values()
    assert shape["family"] is None
    assert "lgamma(shape)" in shape["reason"]
    assert rate["conditional"] == "rate | ... ~ Gamma(0.1 + N·shape, 1 + Σtheta[i])"
    assert first["conditional"] == f"{shape['conditional']}; {rate['conditional']}"
    assert (second["variables"], second["reason"]) == (["theta"], "collapsed")
    assert str(explanation).startswith("Plan: joint\nIt was best.\n")


def test_a_partly_observed_simplex_is_shown_whole():
    plan = plan_of(
        "p ~ Dirichlet(a); z ~ Categorical(p)", {"a": [1, 1, 1], "p": [0.2, None, None], "z": 2}
    )
    cells = np.flatnonzero(plan.graph.unknown)
    step = SimpleNamespace(kind="metropolis", cells=cells, family=None, reason="")
    (entry,) = explain(replace(plan, steps=(step,))).steps
    assert entry["conditional"] == "p | ... ∝ Dirichlet(p | a) · Categorical(z | p)"


def test_long_predictors_are_abbreviated():
    rng = np.random.default_rng(2)
    values = {"X": rng.normal(size=(30, 20)), "y": rng.normal(size=30)}
    plan = plan_of("b[1:20] ~ Normal(0, 1); y ~ Normal(X @ b, 1)", values)
    lines = str(explain(plan)).splitlines()
    assert "(y[i] - X[i, 2]·b[2] - X[i, 3]·b[3] - … - X[i, 20]·b[20])" in lines[3]
    assert "  … and 14 more elements" in lines


def test_indexes_are_matched_in_large_tables():
    text = "for i in 1:9000 { l[i] ~ Gamma(1, 1); y[i] ~ Poisson(l[i]) }"
    (step,) = explain(plan_of(text, {"y": np.arange(9000) % 3})).steps
    assert step["conditional"] == "l[i] | ... ~ Gamma(1 + y[i], 2)"


def test_markup_stays_text():
    plan = plan_of("a_b ~ Normal(0, 1); y ~ Normal(a_b < 1, 1)", {"y": 1})
    explanation = explain(replace(plan, verdict=r"<b> 50% \input"))
    assert "&lt;b&gt;" in explanation._repr_html_()
    assert "a_b &lt; 1" in explanation._repr_html_()
    assert not any(raw in explanation.latex() for raw in ("a_b", "50%", r"\input"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("name", ["groups", "states", "bugs", "greek"])
def test_latex_compiles(tmp_path, name):
    greek = "Σ ~ Gamma(1, 1); τ_1 ~ Normal(0, 1); y ~ Normal(τ_1^2^2, precision=Σ)", {"y": Y}
    document = explain(plan_of(*MODELS.get(name, greek))).latex()
    (tmp_path / "model.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "model.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert result.returncode == 0, result.stdout[-600:]


def conditional(name, text, data):
    steps = explain(plan_of(text, data)).steps
    return next(step["conditional"] for step in steps if name in step["variables"])


def test_given_and_missing_nodes_are_summed_once():
    text = "p ~ Beta(1, 1); z ~ Bernoulli(p); y ~ Normal(z, 1)"
    found = conditional("p", text, {"z": [1, None, 0, None], "y": [1, 2, 3, 4]})
    assert found == "p | ... ~ Beta(1 + Σz[i], 1 + Σ(1 - z[i]))"
    found = conditional("p", text, {"z": [1, None, 0, 1], "y": [1, 2, 3, 4]})
    assert "z[2]" in found and "z[i] given" in found


def test_a_difference_keeps_its_brackets():
    text = "S ~ Wishart(3, identity(2)); y ~ MvNormal(u - v, precision=S)"
    assert "y - (u - v)" in conditional("S", text, {"y": [1, 2], "u": [1, 3], "v": [2, 7]})
