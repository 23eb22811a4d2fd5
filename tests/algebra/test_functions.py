"""Emitted code, NumPy, mpmath, bounds and derivatives agree on every function."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import sympy

from ppl import algebra as a
from ppl import jit

x, y = sympy.symbols("x y", real=True)
p = sympy.Symbol("p", nonnegative=True)
ORDINARY = [-7.3, -2.0, -0.6, -1e-9, 1e-12, 0.3, 0.9, 1.0, 2.5, 49.0]
EXTREME = [-math.inf, -1e30, -800.0, -38.0, 0.0, 1e-300, 800.0, 1e30, math.inf, math.nan]


def build(name, *arguments):
    return a.ELEMENTWISE[name].build(*map(sympy.S, arguments))


def positive_only(function):
    return lambda v: function(v) if v > 0 else None


REFERENCES = {
    a.Log(x): mp.log,
    a.Log(1 - x): lambda v: mp.log(1 - v),
    a.Log1p(x): mp.log1p,
    a.Expm1(x): mp.expm1,
    a.Log1mExp(x): lambda v: mp.log1p(-mp.exp(v)),
    a.Softplus(x): lambda v: mp.log1p(mp.exp(v)),
    a.Ilogit(x): lambda v: 1 / (1 + mp.exp(-v)),
    a.Phi(x): mp.ncdf,
    a.LogPhi(x): lambda v: mp.log(mp.ncdf(v)) if v < 0 else mp.log1p(-mp.ncdf(-v)),
    a.LogPhi(x).diff(x): lambda v: mp.npdf(v) / mp.ncdf(v),
    a.Probit(x): lambda v: mp.sqrt(2) * mp.erfinv(2 * v - 1) if 1e-20 < v < 1 else None,
    a.Lgamma(x): positive_only(mp.loggamma),
    build("lgamma", x): lambda v: mp.re(mp.loggamma(v)) if v % 1 else None,
    a.Digamma(x): positive_only(mp.digamma),
    a.Digamma(x).diff(x): positive_only(lambda v: mp.psi(1, v)),
    a.Digamma(x).diff(x, 2): positive_only(lambda v: mp.psi(2, v)),
    a.LogAddExp(x, 2): lambda v: mp.log(mp.exp(v) + mp.exp(2)),
    build("icloglog", x): lambda v: -mp.expm1(-mp.exp(v)) if v < 50 else None,
    build("cloglog", x): lambda v: mp.log(-mp.log1p(-v)) if 0 < v < 1 else None,
    build("logit", x): lambda v: mp.log(v / (1 - v)) if 0 < v < 1 else None,
    build("gammap", 2.5, x): positive_only(lambda v: mp.gammainc(2.5, 0, v, regularized=True)),
    sympy.exp(801.5 - x): lambda v: mp.exp(801.5 - v),
    **{x**e: lambda v, e=e: v ** mp.mpf(float(e)) for e in map(a.number, (5, -2, 1.5, -0.5, 0.3))},
    **{
        build(name, x): getattr(mp, name)
        for stem in ("sin", "cos", "tan")
        for name in (stem, stem + "h", "a" + stem, "a" + stem + "h")
    },
}
CONTINUOUS = [
    *REFERENCES,
    a.Abs(x * y),
    a.Min(x, y, x * y, 1),
    a.Max(x, y),
    a.LogAddExp(x, y),
    a.Weighted(x, a.Log(y)),
    x**y,
    p**x,
    2**x,
    x / y,
    x * y * a.Sin(x) / (3 * p**2),
    a.Log(1 + x * y) + (x - y) ** 2 / 2,
    sympy.sqrt(x**2),
]
JUMPING = [
    *(build(name, x) for name in ("floor", "ceil", "round", "trunc", "not")),
    *(build(name, x, y) for name in ("<", "<=", ">", ">=", "==", "!=", "and", "or")),
    a.Sign(x),
    a.IsInteger(x),
    a.IfElse(x, y, 2),
    a.IfElse(a.Less(0, x), a.Log(x), y),
    a.Less(a.Log(x), 5),
    a.LessEqual(0, sympy.sqrt(x)),
    a.Not(a.Or(a.Less(x, 0), a.Less(y, 0))),
]


def numeric(expr, xs, ys):
    return np.broadcast_to(a.evaluate(expr, {x: xs, y: ys, p: np.abs(ys)}.get), np.shape(xs))


def emitted(outputs, xs, ys, scalar=False):
    """Run `outputs(emitter)`, a list of staged values, on every row."""
    program, n, results = jit.Program(), len(xs), []
    first, second = program.constant(np.array(xs, float)), program.constant(np.array(ys, float))

    def body():
        with jit.lanes(n, scalar=scalar) as i:
            for value in outputs(a.Emitter({x: first[i], y: second[i], p: abs(second[i])}.get)):
                results.append(program.buffer(n))
                results[-1][i] = value

    function = program.function(body)
    memory = program.memory(np.random.default_rng(0))
    memory.call(function)
    return [memory[result][:n].copy() for result in results]


@pytest.mark.parametrize("expr", REFERENCES, ids=str)
def test_numpy_matches_mpmath(expr):
    for value in [*ORDINARY, -800.0, -38.0, 800.0]:
        with mp.workdps(60):
            exact = REFERENCES[expr](mp.mpf(value))
        if exact is not None:
            expected = float(mp.re(exact)) if mp.im(exact) == 0 else math.nan
            np.testing.assert_allclose(numeric(expr, value, 0), expected, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("scalar", [False, True])
def test_emitted_code_matches_numpy(scalar):
    xs, ys = np.array([*itertools.product(ORDINARY + EXTREME, repeat=2)]).T
    exprs = CONTINUOUS + JUMPING
    results = emitted(lambda emitter: map(emitter, exprs), xs, ys, scalar)
    for expr, found in zip(exprs, results, strict=True):
        # C's pow has conventions of its own for infinite and NaN arguments.
        rows = np.isfinite(xs) & np.isfinite(ys) if expr.is_Pow else slice(None)
        expected = numeric(expr, xs, ys)
        np.testing.assert_allclose(found[rows], expected[rows], 1e-11, 1e-300, err_msg=str(expr))


@pytest.mark.parametrize("expr", CONTINUOUS + JUMPING, ids=str)
def test_bounds_hold_on_random_boxes(expr):
    rng = np.random.default_rng(1)
    ends = np.sort(rng.choice([*ORDINARY, 0.0, -1.0, 3.0, -np.inf, np.inf], (2, 2, 300)), axis=1)
    ends = ends[..., (ends[:, 0] < np.inf).all(0) & (ends[:, 1] > -np.inf).all(0)]
    boxes = {x: tuple(ends[0]), y: tuple(ends[1])}
    low, high = a.bounds(expr, {**boxes, p: a.bounds(a.Abs(y), boxes.get)}.get)
    assert np.all(low <= high)
    finite = np.clip(ends, -60, 60)
    for _ in range(30):
        points = rng.uniform(finite[:, 0] - 0.5, finite[:, 1] + 0.5)
        points = np.where(rng.random(points.shape) < 0.3, points.round() + 0.0, points)
        values = numeric(expr, *np.clip(points, finite[:, 0], finite[:, 1]))
        slack = 1e-12 * np.abs(np.nan_to_num(values))
        assert not np.any(np.isfinite(values) & ((values + slack < low) | (values - slack > high)))


@pytest.mark.parametrize(
    ("expr", "box", "expected"),
    [
        (a.Ilogit(x), (-np.inf, 0), (0, 0.5)),
        (a.Log(x), (-1, 1), (-np.inf, 0)),
        (x**2, (-3, 2), (0, 9)),
        (1 / x, (0, 2), (0.5, np.inf)),
        (x * y, (0, 0), (0, 0)),
        (a.Floor(x / 49), (49, 98), (1, 2)),
        (a.Less(x, 3), (0, 2), (1, 1)),
        (a.Equal(x, 3), (0, 2), (0, 0)),
        (a.IfElse(a.Less(x, 3), x, y), (0, 2), (0, 2)),
    ],
    ids=str,
)
def test_bounds_are_tight(expr, box, expected):
    assert a.bounds(expr, {x: box, y: (-np.inf, np.inf)}.get) == expected


def differences(expr, xs, ys, along):
    dx, dy = 1e-6 * np.eye(2)[along]
    with np.errstate(all="ignore"):
        return (numeric(expr, xs + dx, ys + dy) - numeric(expr, xs - dx, ys - dy)) / 2e-6


def assert_slopes(found, expr, xs, ys, along):
    expected = differences(expr, xs, ys, along)
    valid = np.isfinite(expected)
    assert valid.any()
    np.testing.assert_allclose(found[valid], expected[valid], 1e-5, 1e-7, err_msg=str(expr))


XS, YS = np.array([-1.7, -0.4, 0.2, 0.8, 1.3, 2.9]), np.array([0.7, 2.1, 0.4, 1.6, 0.5, 1.2])
SMOOTH = [expr for expr in CONTINUOUS if expr != sympy.exp(801.5 - x)]


def test_gradients_match_finite_differences():
    def gradients(emitter):
        for expr in SMOOTH:
            slopes = emitter.gradient(expr, [x, y, p])
            yield from (slopes[x], slopes[y] + slopes[p])

    results = iter(emitted(gradients, XS, YS))
    for expr, along in itertools.product(SMOOTH, (0, 1)):
        assert_slopes(next(results), expr, XS, YS, along)


@pytest.mark.parametrize("expr", SMOOTH[:-1], ids=str)
def test_sympy_differentiates_twice(expr):
    assert a.differentiable(expr, [x, y, p])
    for function in (expr, expr.diff(x)):
        assert_slopes(numeric(function.diff(x), XS, YS), function, XS, YS, 0)


def test_jumps_and_unknown_derivatives_are_not_differentiable():
    for expr in [*JUMPING, build("gammap", x, y)]:
        assert not a.differentiable(expr, [x])
        assert a.differentiable(expr * p, [p])


def test_ignored_terms_have_zero_gradient():
    exprs = [
        a.IfElse(a.Less(0, y), sympy.sqrt(x) * a.Log(x), 3),
        a.Weighted(y, a.Log(x) ** 2),
        p**x,
    ]
    results = emitted(lambda e: [e.gradient(expr, [x])[x] for expr in exprs], [-1, 0, 2], [0] * 3)
    np.testing.assert_array_equal(results[:2], 0)
    assert results[2][2] == 0


def test_a_target_is_a_leaf():
    expr, targets = 3 * a.Log(x) + x**2, [x, a.Log(x), y]
    results = emitted(lambda emitter: emitter.gradient(expr, targets, 2.0).values(), [5], [0])
    np.testing.assert_array_equal(results, [[20], [6], [0]])


def test_whole_numbers_stay_exact():
    n = sympy.Symbol("n", integer=True, nonnegative=True)

    def outputs(emitter):
        emitter.values[n] = emitter(x)
        return emitter(n / 49), emitter(3**n)

    ratio, power = emitted(outputs, [49, 5], [0, 0])
    assert (ratio[0], power[1]) == (1, 243)


def test_wide_and_deeply_shared_expressions_take_linear_time():
    wide = sympy.Add(*(a.Abs(x + k) for k in range(5000)))
    shared = x
    for _ in range(40):
        shared = a.Max(shared, y) / 2 + a.Min(shared, 9) / 2
    expr = a.Log(wide) + shared
    total = 5000 * 5001 / 2
    assert numeric(expr, 1.0, 0.0) == pytest.approx(math.log(total) + 1)
    assert a.bounds(expr, {x: (1, 1), y: (0, 0)}.get)[1] == pytest.approx(math.log(total) + 1)
    assert a.differentiable(expr, [x])
    assert a.pretty(expr, lambda node: None)
    (slope,) = emitted(lambda emitter: [emitter.gradient(shared, [x])[x]], [1], [0], scalar=True)
    assert slope == pytest.approx(1)


def test_special_declares_a_scipy_function():
    student = a.special("stdtr", 2, increasing=(None, True), low=0, high=1)
    expr = student(1, x)
    assert emitted(lambda emitter: [emitter(expr)], [1], [0])[0] == pytest.approx(0.75)
    assert a.bounds(expr, {x: (0, 1)}.get) == pytest.approx((0.5, 0.75))
    assert not a.differentiable(expr, [x])
