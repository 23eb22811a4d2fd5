"""What expressions become as they are built, converted and printed."""

import math
import pickle

import pytest
import sympy
from sympy import S, exp, nan, oo

from ppl import algebra as a
from ppl.algebra import IfElse, Ilogit, Less, Log, Phi, Softplus, Weighted
from ppl.errors import UsageError

x, y = sympy.symbols("x y", real=True)
p, q = sympy.symbols("p q", positive=True)
u, v = sympy.symbols("u v", nonnegative=True)
n = sympy.Symbol("n", integer=True, positive=True)


def build(name, *arguments):
    return a.ELEMENTWISE[name].build(*map(S, arguments))


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (1, 0),
        (0, -oo),
        (-2, nan),
        (exp(x + y), x + y),
        (p * x * y, Log(p) + Log(x * y)),
        (u * v / p, Log(u) + Log(v) - Log(p)),
        (-2 * x, Log(2) + Log(-x)),
        (p**x, x * Log(p)),
        (sympy.sqrt(x), Log(x) / 2),
        (u**x, Weighted(x, Log(u))),
        (Ilogit(x), -Softplus(-x)),
        (1 - Ilogit(x), -Softplus(x)),
        (u * (1 - Ilogit(x)), Log(u) - Softplus(x)),
        (Phi(x), a.LogPhi(x)),
        (1 - Phi(x), a.LogPhi(-x)),
        (1 - exp(x), a.Log1mExp(x)),
        (1 + exp(x), Softplus(x)),
        (1 / (1 + exp(-x - y)), -Softplus(-x - y)),
        (1 - 1 / (1 + exp(-x - y)), -Softplus(x + y)),
        (exp(x + y) / (1 + exp(x + y)), -Softplus(-x - y)),
        (1 - exp(x + y) / (1 + exp(x + y)), -Softplus(x + y)),
        (1 - build("icloglog", x), -exp(x)),
        (2 - 2 * x, Log(2) + Log(1 - x)),
        (IfElse(x, exp(y), p), IfElse(x, y, Log(p))),
    ],
    ids=str,
)
def test_log_rewrites_on_substitution(argument, expected):
    slot = sympy.Dummy()
    assert Log(slot).xreplace({slot: S(argument)}) == expected


@pytest.mark.parametrize("argument", [x * y, x * u, x**2, x**y, 1 - x, 1 + x, -x], ids=str)
def test_log_stays_whole_without_proven_signs(argument):
    assert isinstance(Log(argument), Log)
    assert Log(argument).args == (argument,)


def test_logistic_form_with_a_float_offset_is_stable():
    chance = exp(x + 0.3) / (1 + exp(x + 0.3))
    assert a.evaluate(Log(1 - chance), {x: 800}.get) == pytest.approx(-800.3)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (Less(0, p + u), 1),
        (Less(u, 0), 0),
        (Less(x, nan), 0),
        (a.NotEqual(nan, 1), 0),
        (a.LessEqual(Ilogit(x), 1), 1),
        (a.LessEqual(1, n), 1),
        (a.IsInteger(2 * n + 1), 1),
        (a.And(Less(x, y), 1, p), Less(x, y)),
        (a.Or(x, 2), 1),
        (a.Not(0), 1),
        (Weighted(0, Log(x)), 0),
        (Weighted(0, nan), 0),
        (Weighted(p, x), p * x),
        (IfElse(0, nan, x), x),
        (a.Max(x, -oo), x),
        (Less(0, a.Max(x, p)), 1),
        (a.Log1p(-x), Log(1 - x)),
        (build("round", -2.5), -2),
        (build("^", 9, 9**9), oo),
        (build("^", -8, 0.5), nan),
        (build("sqrt", -p), nan),
        (build("sqrt", x**2), a.Abs(x)),
        (build("/", -1, 0), -oo),
        (build("lgamma", p), a.Lgamma(p)),
        (a.number(3.0), S(3)),
        (a.number(0.25), S(1) / 4),
        (a.number(0.1), sympy.Float(0.1)),
        (Weighted(x, y * x).diff(x), Weighted(x, y) + x * y),
    ],
    ids=str,
)
def test_folding(found, expected):
    assert found == expected


def test_tests_that_nan_could_fail_are_kept():
    assert isinstance(a.LessEqual(0, sympy.sqrt(x)), a.LessEqual)
    assert isinstance(Less(-oo, Log(x)), Less)


def test_huge_powers_keep_their_value():
    assert a.evaluate(build("^", 2 * x, 10**9), {x: 0.5}.get) == 1
    assert build("^", 2 * x, 10**9).xreplace({x: S.Half}) == 1
    assert a.evaluate(build("^", -2, x), {x: 3}.get) == -8


def test_expressions_pickle():
    expr = a.Sin(x) + Weighted(y, Log(x))
    assert pickle.loads(pickle.dumps(expr)) == expr


@pytest.mark.parametrize(
    "expr",
    [
        sympy.log(sympy.gamma(p) / sympy.factorial(q)) + sympy.loggamma(p),
        sympy.binomial(p + 3, q) * sympy.beta(p, q),
        sympy.erf(x) + sympy.erfc(x) * sympy.Abs(x) + sympy.atan(x),
        sympy.Piecewise((p, (x > 0) & (p < 1)), (q, x <= -1), (sympy.Max(p, q), True)),
        sympy.polygamma(1, p) + sympy.floor(p) * sympy.pi,
    ],
    ids=str,
)
def test_from_sympy_keeps_the_value(expr):
    point = {x: -0.4, p: 2.5, q: 1.5}
    assert math.isclose(a.evaluate(a.from_sympy(expr), point.get), expr.subs(point).evalf())


@pytest.mark.parametrize("expr", [sympy.besselj(1, x), sympy.I * x, "x + 1"], ids=str)
def test_from_sympy_refuses_the_rest(expr):
    with pytest.raises(UsageError):
        a.from_sympy(expr)


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (p + (y - q) ** 2 / 2, "p + (y[i] - q)²/2"),
        (Log(1 - p), "log(1 - p)"),
        (a.Equal(y, 1), "[y[i] = 1]"),
        (Weighted(u - 1, Log(p)), "(u - 1)·log(p)"),
        (p * x**2, "p·(day[j] - mid)²"),
        (p - x, "p - (day[j] - mid)"),
        (Log(x), "log(day[j] - mid)"),
        (-p / (2 * q**2), "-p/(2·q²)"),
        (p ** (-q) + a.number(12.375), "p^(-q) + 12.375"),
        (1 / sympy.sqrt(p), "1/sqrt(p)"),
        (IfElse(a.And(Less(p, 1), Less(q, 2)), p, -oo), "ifelse(p < 1 and q < 2, p, -∞)"),
    ],
)
def test_pretty(expr, text):
    assert a.pretty(expr, {y: "y[i]", x: "day[j] - mid"}.get) == text


def test_latex():
    names = {p: r"\mu", y: "y_{i-1}", x: a.latex_text("a - b")}
    assert a.latex(y**2 / p, names.get) == r"\frac{y_{i-1}^{2}}{\mu}"
    assert a.latex(x**2, names.get) == r"\left(\mathrm{a\ -\ b}\right)^{2}"
    assert a.latex(a.Sin(p), names.get) == r"\mathrm{sin}\left(\mu\right)"
    assert a.latex_text("\\end{a_τ}%\n") == r"\mathrm{\backslash end\{a\_\tau \}\%\ }"
