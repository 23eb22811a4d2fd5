"""The pieces of random models. Each aims at one of the engine's paths, and at its near misses."""

import numpy as np
from harness.writer import LIKELIHOODS, NORMALS

MOTIFS = {}
_EFFECTS = [
    *("StudentT(6, {eta}, 1)", "StudentT(5 + {positive}, {eta}, {positive})"),
    *("Laplace({eta}, {positive})", "Logistic({eta}, {positive}/2)"),
    "LogNormal(({eta})/4, tanh({positive})/2)",
]


def motif(function):
    MOTIFS[function.__name__] = function
    return function


@motif
def regression(w):
    rows, width = w.rows(), w.pick(2, 3, 9)
    if w.chance(0.1):  # nearly collinear
        x = w.data(1 + w.rng.normal(size=rows) * 1e-5) + "[i]"
        b = w.plate("b", "Normal(0, {positive})", 2)
        return w.respond(f"{b}[1] + {b}[2]*{x}", rows, NORMALS)
    if w.chance(0.6):
        return w.respond("{real}" + " + {real}*{numbers}" * w.pick(0, 1, 2), rows)
    b = w.plate("b", w.pick("Normal(0, 1)", "Normal(0, {positive})", "Laplace(0, 0.5)"), width)
    x = w.data(w.rng.normal(size=(rows, width)).round(1) * (w.rng.random((rows, width)) < 0.7))
    row, slopes = f"{x}[i, 1:{width}]", f"{b}[1:{width}]"
    return w.respond(w.pick(f"{row} @ {slopes}", f"sum({row}*{slopes})"), rows)


@motif
def formulas(w):
    w.respond(w.formula(w.pick(1, 2)), w.rows())


@motif
def hierarchy(w):
    rows, terms = w.rows(3), []
    for _ in range(w.pick(1, 1, 2)):
        groups, mean = w.rows(most=9), w.pick("0", "{real}", "{real}*{numbers}")
        a = w.plate("a", w.pick(*NORMALS, *_EFFECTS).replace("{eta}", mean), groups)
        if w.chance(0.25):
            inner = w.rows(2, 9)
            a = w.plate("a", f"Normal({a}[{w.labels(inner, groups)}[i]], {{positive}})", inner)
            groups = inner
        for _ in range(w.pick(1, 1, 1, 2)):
            slope = w.pick("", "", "", "*{numbers}", "*{positive}")
            terms.append(f"{a}[{w.labels(rows, groups)}[i]]{slope}")
    w.respond(w.pick(" + ", " - ").join(terms), rows, w.pick(NORMALS, LIKELIHOODS))


@motif
def near_conjugate(w):
    kind, children = w.pick(
        ("positive", ["Poisson(T*{sizes})", "Poisson(T + {sizes})", "Exponential(T*{positive})"]),
        ("positive", ["Normal(T, precision=T)", "Normal(0, T)", "Normal(1, variance=T*{sizes})"]),
        ("positive", ["Gamma(2, T)", "Gamma(1 + T, 2)", "InverseGamma(3, T)", "Poisson(T^2)"]),
        ("positive", ["Weibull(2, T)", "Laplace(0, T)", "Pareto(2 + T, 1)", "HalfNormal(T)"]),
        ("positive", ["Uniform(0, T)", "Pareto(3, T)", "Uniform(-T, 2*T)", "Exponential(1/T)"]),
        ("rate", ["Poisson(T*{counts})", "Normal(T*{numbers}, 1)", "Poisson(T*{rate})"]),
        ("unit", ["Bernoulli(T)", "Binomial({counts}, 1 - T)", "NegativeBinomial(2, 0.2 + T/2)"]),
        ("unit", ["Bernoulli(T/2)", "Bernoulli(T*{unit})", "Bernoulli(T^2)", "Poisson(3*T)"]),
        ("unit", ["BetaBinomial({counts}, 1 + T, 2)", "Normal(T, 0.5)", "Binomial({counts}, T)"]),
        ("real", ["Normal(T*{real}, 1)", "Normal(T^2, 2)", "Normal({numbers} - T, {positive})"]),
        ("real", ["LogNormal(T/2, 0.5)", "Normal(T, exp(T/4))", "Uniform(T - 2, T + {sizes})"]),
    )
    parent = w.scalar(kind)
    for _ in range(w.pick(1, 2)):
        child = w.pick(*children).replace("T", parent)
        w.observe(child, w.rows())


@motif
def disguised(w):
    """A parent that reaches its children through forms that algebra might simplify unsoundly."""
    t = w.scalar(w.pick("real", "real", "positive", "unit"))
    switch = w.pick("{numbers} > 0.5", "{real} > 0.17", f"{t} > 0.47")
    size = w.pick(
        *("abs(T)", "sqrt(T^2)", "T^2", "max(T, 0.1)", "abs(1 - T)", "exp(log(T^2)/2)", "T*T"),
        *("(T^2)^0.75", "abs(T*{numbers})", "T*tanh(T)", f"ifelse({switch}, abs(T), 2*T^2)"),
    )
    signed = w.pick(size, f"ifelse({switch}, T, -2*T)", "min(T, 0)", "T*(T > 0)", "T - abs(T)")
    child = w.pick(
        *(f"Normal({signed}, {{positive}})", f"Laplace({signed}, 1)", f"Poisson({size})"),
        *(f"Normal({signed}, 1)", f"Normal(0, precision=0.1 + {size})", f"Bernoulli(exp(-{size}))"),
    )
    w.observe(child.replace("T", t), w.rows())


@motif
def conjugate_layer(w):
    prior, *children = w.pick(
        ("Gamma(1 + {positive}, {positive})", "Poisson(@*{sizes})", "Poisson(@*{positive})"),
        ("Gamma(2 + {positive}, {sizes})", "Exponential(@)", "Normal({real}, precision=@)"),
        ("InverseGamma(3 + {positive}, {positive})", "Normal({real}, variance=@)", "Normal(0, @)"),
        ("Beta(1 + {positive}, 1 + {positive})", "Binomial({counts}, @)", "Bernoulli(1 - @)"),
        ("Truncated(Beta(1 + {positive}, 2), upper=0.8)", "Binomial({counts}, @)"),
        ("Truncated(Gamma(2, {positive}), lower=0.5)", "Poisson(@*{sizes})"),
        ("Exponential({positive})", "Poisson(@*{counts})", "Poisson(@ + 0.5)"),
    )
    units = w.rows(2)
    layer = w.plate("t", prior, units)
    for _ in range(w.pick(1, 1, 2)):
        rows = w.pick(units, w.rows())
        index = "i" if rows == units else f"{w.labels(rows, units)}[i]"
        w.observe(w.pick(*children).replace("@", f"{layer}[{index}]"), rows)


def _simplex(w, size):
    p = w.name("w")
    alpha = w.data(w.rng.uniform(0.8, 3, size).round(1))
    right = w.pick("~ Dirichlet(@)", "~ Dirichlet(@)", "= softmax(@*{unit})", "= @/sum(@)")
    w.add(f"{p}[1:{size}] " + right.replace("@", f"{alpha}[1:{size}]"))
    return f"{p}[1:{size}]"


def _transitions(w, size, columns=None):
    columns = columns or size
    weights = w.rng.uniform(0.8, 3, (size, columns)).round(1)
    if w.chance(0.4):
        return w.data(np.triu(weights) if size == columns and w.chance(0.5) else weights)
    weights = w.data(weights)
    p = w.name("P")
    w.add(f"{p}[i, 1:{columns}] ~ Dirichlet({weights}[i, 1:{columns}])", size)
    return p


def _emit(w, z, rows, states):
    """Observations of labels. Few outcomes make trees that are equal."""
    if w.chance(0.25):
        w.observed[z] = 0.7
    if w.chance(0.3):
        return w.observe(f"Categorical({_transitions(w, states, 2)}[{z}[i], 1:2])", rows)
    prior, child = w.pick(
        ("Normal({numbers}, 1.5)", "Normal(@, {positive})"),
        ("Normal({real}, {positive})", "Normal(@ + {real}*{numbers}, 1)"),
        ("Gamma(3, 1)", "Poisson(@)"),
        ("Gamma(3, 3)", "Normal({real}, precision=@)"),
        ("Beta(2, 2)", "Bernoulli(@)"),
    )
    return w.observe(child.replace("@", f"{w.plate('c', prior, states)}[{z}[i]]"), rows)


@motif
def mixture(w):
    rows, states = w.rows(), w.pick(2, 3, 5, 9)
    _emit(w, w.plate("z", f"Categorical({_simplex(w, states)})", rows), rows, states)


@motif
def markov_tree(w):
    """One chain, several chains of differing lengths, a branching tree, or a graph with loops."""
    rows, states, z = w.pick(2, 3, 4, 6, 9, 20), w.pick(2, 2, 3, 5), w.name("z")
    roots = w.pick(1, max(1, rows // 3))
    w.add(f"{z}[i] ~ Categorical({_simplex(w, states)})", roots)
    anywhere = w.data([w.random.randint(1, max(1, row)) for row in range(rows)])
    parent = w.pick(f"{z}[i - {roots}]", f"{z}[i - {roots}]", f"{z}[{anywhere}[i]]")
    if w.chance(0.15):
        parent = f"max({z}[i - 1], {z}[{anywhere}[i]])"
    step = f"Categorical({_transitions(w, states)}[{parent}, 1:{states}])"
    w.add(f"{z}[i] ~ {step}", rows, first=roots + 1)
    _emit(w, z, rows, states)


@motif
def capture(w):
    animals, visits, z, y = w.rows(), w.pick(2, 3, 4), w.name("z"), w.name("y")
    w.add(f"{z}[i, 1] ~ Bernoulli({{unit}})", animals)
    survives = w.pick("@*{unit}", "@*{unit}", "ilogit({real} + @)", "ifelse(@ == 1, {unit}, 0.3)")
    alive = f"Bernoulli({survives.replace('@', f'{z}[i, j - 1]')})"
    w.add(f"for j in 2:{visits} {{{{ {z}[i, j] ~ {alive} }}}}", animals)
    w.add(f"for j in 1:{visits} {{{{ {y}[i, j] ~ Bernoulli({z}[i, j]*{{unit}}) }}}}", animals)
    w.observed[y] = w.pick(0, 0, 0.2)


@motif
def counts(w):
    rows = w.rows(most=9)
    prior = w.pick(
        *("Poisson(2*{positive})", "Binomial({counts}, {unit})", "Bernoulli({unit})"),
        *("DiscreteUniform({counts}, 7)", "Hypergeometric(5, 4, {counts})", "Binomial(60, {unit})"),
        *("Truncated(Poisson(1 + {positive}), lower=1, upper=5)", "NegativeBinomial(3, 0.6)"),
    )
    n = w.plate("n", prior, rows)
    if w.chance(0.3):
        n = w.plate("n", w.pick(f"Binomial({n}[i], {{unit}})", f"DiscreteUniform(0, {n}[i])"), rows)
    child = w.pick("Binomial(@, {unit})", "Poisson(@*{positive})", "Normal(@*{unit}, 2)")
    w.observe(child.replace("@", f"{n}[i]"), rows)


@motif
def change_point(w):
    rows, k = w.rows(2), w.name("k")
    w.add(f"{k} ~ DiscreteUniform(1, {rows})")
    if w.chance(0.5):
        return w.observe(f"Poisson(ifelse(i <= {k}, {{positive}}, 2*{{positive}}))", rows)
    level = w.plate("c", "Normal(0, 1)", 2)
    return w.respond(f"{level}[1 + (i > {k})]", rows)


@motif
def autoregression(w):
    rows, x = w.rows(2), w.name("s")
    order = w.pick(1, min(2, rows - 1))
    w.add(f"{x}[i] ~ Normal(0, {w.pick('1', '{positive}')})", order)
    last, other = f"{x}[i - 1]", f"{x}[i - {order}]"
    mean = w.pick(last, f"{{unit}}*{last}", f"{{real}} + {last}/2 - {other}/4", f"sin({other})")
    w.add(f"{x}[i] ~ " + w.pick(*NORMALS).replace("{eta}", mean), rows, first=order + 1)
    if w.chance(0.2):
        w.observed[x] = 0.4
    elif w.chance(0.2):
        w.respond(f"{x}[i + 1] - {x}[i]", rows - 1)
    else:
        w.respond(f"{x}[i]", rows, w.pick(NORMALS, LIKELIHOODS))


@motif
def panel(w):
    """Several series, written with either loop outside."""
    series, length, s, y = w.pick(1, 2, 3), w.pick(2, 3, 9), w.name("s"), w.name("y")
    w.add(f"{s}[i, 1] ~ Normal({{real}}, {w.pick('1', '{positive}')})", series)
    mean = w.pick("@", "{unit}*@", "{real} + {numbers}*@/3").replace("@", f"{s}[i, j - 1]")
    step = w.fill(f"{s}[i, j] ~ " + w.pick(*NORMALS).replace("{eta}", mean), series)
    outer, inner = w.random.sample([f"for i in 1:{series}", f"for j in 2:{length}"], 2)
    w.lines.append(f"{outer} {{ {inner} {{ {step} }} }}")
    law = w.pick(*LIKELIHOODS).replace("{eta}", f"{s}[i, j]")
    w.add(f"for j in 1:{length} {{{{ {y}[i, j] ~ {law} }}}}", series)
    w.observed[y] = w.pick(0, 0.3)


@motif
def recursion(w):
    rows, m = w.rows(2), w.name("m")
    shock = w.pick("{numbers}", "{real}", "@", "@")
    if shock == "@":
        shock = w.plate("e", w.pick("Normal(0, {positive})", "Bernoulli({unit})"), rows) + "[i]"
    w.add(f"{m}[1] = {{real}}")
    carried = w.pick("@/2", "{unit}*@", "tanh(@)", "(@ + @)/3").replace("@", f"{m}[i - 1]")
    w.add(f"{m}[i] = {carried} + {shock}", rows, first=2)
    w.respond(f"{m}[i]", rows)


@motif
def reductions(w):
    size, rows = w.pick(2, 3, 9, 20, 40), w.rows(most=9)
    prior = w.pick("Normal(0, {positive})", "Normal({real}, 1)", "Gamma(9, 9)", "Bernoulli({unit})")
    a = w.plate("a", prior, size)
    every, some = f"{a}[1:{size}]", f"{a}[2:{size}]"
    total = w.pick(
        *(f"sum({every})/{size}", f"mean({some})", f"max({every})", f"min({some})"),
        *(f"prod(tanh({some}))", f"sqrt(1 + sum({every}^2))", f"sd({every} + sin({every}))"),
    )
    w.respond(w.pick(total, f"{a}[{w.labels(rows, size)}[i]] - {total}"), rows)


@motif
def sorting(w):
    """Sorted unknowns: exchangeable, with priors that differ, or also read unsorted."""
    size, rows, s = w.pick(2, 3), w.rows(), w.name("o")
    a = w.plate(
        "a", w.pick(*["Normal({real}, 1)", "Gamma(3, 2)"] * 2, "Normal({numbers}, 1)"), size
    )
    w.add(f"{s}[1:{size}] = sort({a}[1:{size}])")
    w.respond(f"{s}[{w.labels(rows, size)}[i]]" + w.pick("", "", "", f" + {a}[1]"), rows)


@motif
def simplex(w):
    size, rows = w.pick(2, 3, 5), w.rows()
    p = _simplex(w, size)
    if w.chance(0.3):
        q = w.name("w")
        w.add(f"{q}[1:{size}] ~ Dirichlet(1 + 3*{{positive}}*{p})")
        p = f"{q}[1:{size}]"
    if w.chance(0.5):
        first, tilt = p.partition("[")[0] + "[1]", w.data(np.arange(1, size + 1))
        children = [f"Categorical({p})", f"Categorical({p}*{tilt}[1:{size}])"]
        return w.observe(w.pick(*children, f"Binomial(4, {first})", f"Normal({first}, 0.3)"), rows)
    y = w.name("y")
    w.add(f"{y}[i, 1:{size}] ~ Multinomial({{counts}}, {p})", rows)
    w.observed[y] = 0
    return y


@motif
def covariance(w):
    side, rows, m, b = w.pick(2, 2, 3), w.rows(most=9), w.name("S"), w.name("b")
    square = f"[1:{side}, 1:{side}]"
    scale = w.data(np.eye(side) + 0.3) + square
    prior = w.pick(
        *(f"~ Wishart(6, {scale}/5)", f"~ Wishart(7, rate=5*{scale})", "~ LKJ(2)"),
        *(f"~ InverseWishart(8, 4*{scale})", f"= {scale}*{{positive}}"),
    )
    w.add(f"{m}{square} {prior}")
    mean = w.plate("a", "Normal({real}, 1)", side + 1) + w.pick(f"[1:{side}]", f"[2:{side + 1}]")
    spread = w.pick(f"{m}{square}", f"precision={m}{square}", f"inverse({m}{square})")
    law = w.pick("MvNormal(", "MvNormal(", "MvNormal(", "MvStudentT(6, ")
    w.add(f"{b}[i, 1:{side}] ~ {law}{mean}, {spread})", rows)
    if w.chance(0.6):
        w.observed[b] = w.pick(0, 0, 0.3)
    else:
        w.respond(f"{b}[i, 1] + {b}[i, {side}]*{{numbers}}", rows)


@motif
def truncation(w):
    rows = w.rows(most=9)
    law = w.pick(
        "Truncated(Normal({real}, 1 + {positive}), lower=-{sizes}, upper={sizes})",
        "Truncated(Normal(0, 2), lower={real})",
        "Truncated(Exponential({positive}), upper=1 + {positive})",
        "Truncated(Logistic({real}, 1), upper={numbers})",
        "Truncated(Gamma(1 + {positive}, 1), lower={sizes})",
        "Truncated(Poisson({positive}), lower=1)",
        "Uniform(-{positive}, {positive})",
    )
    if w.chance(0.5):
        return w.observe(law, rows)
    return w.respond(w.plate("a", law, rows) + "[i]", rows)


@motif
def censoring(w):
    law = w.pick("Normal({real}, {positive})", "Weibull(2, {positive})", "Exponential({positive})")
    w.observed[w.observe(f"Censored({law}, upper={{sizes}})", w.rows())] = 0


@motif
def missing_covariates(w):
    rows = w.rows(2, 9)
    x = w.plate("u", w.pick("Normal({real}, {positive})", "Bernoulli({unit})"), rows)
    w.observed[x] = 0.4
    w.respond(f"{{real}}*{x}[i]", rows)


@motif
def totals(w):
    """Unknowns that a fixed sum ties together."""
    size = w.pick(2, 3, 5)
    if w.chance(0.3):
        a = w.name("n")
        w.add(f"{a}[1:{size}] ~ Multinomial(8, {_simplex(w, size)})")
        return w.observe(f"Binomial({a}[i], {{unit}})", size)
    priors = ("Poisson(2*{positive})", "Binomial(4, {unit})", "Normal({real}, 1)", "Gamma(3, 2)")
    a, y = w.plate("a", w.pick(*priors), size), w.name("y")
    w.add(f"{y} ~ Sum(sum({a}[1:{size}]))")
    w.observed[y] = 0
    return y


@motif
def logic(w):
    """Unknowns that a certain observation ties together."""
    rows = w.rows(most=3)
    if w.chance(0.5):
        a, b, c = (w.plate("z", "Bernoulli({unit})", rows) + "[i]" for _ in range(3))
        test = w.pick(f"{a} + {b} + {c} == 1", f"{a}*{b} == {c}", f"{a} + {b} > {c}")
    else:
        a = w.plate("a", "Normal({real}, 1)", rows) + "[i]"
        b = w.plate("n", "Binomial(3, {unit})", rows) + "[i]"
        test = w.pick(f"{a} > {b} - 1", f"floor({a}) + 1 == {b}", f"abs({a} - {b}) < 1")
    w.observe(f"Bernoulli({test})", rows)
