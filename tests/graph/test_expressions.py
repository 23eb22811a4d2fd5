"""Each expression against NumPy, with its operands as data, as unknowns, and as a mixture."""

import re

import numpy as np
import pytest
from graph.models import build, guards_hold, value_of
from numpy.linalg import inv, slogdet
from scipy import special, stats

random = np.random.default_rng(1)
a, b, p = 1.7, -0.6, 0.3
u, v, long = random.normal(size=4), random.uniform(1, 2, 4), random.normal(size=300)
M, N, wide = random.normal(size=(4, 3)), random.normal(size=(3, 4)), random.normal(size=(3, 300))
S = M.T @ M + np.eye(3)
T = np.stack([S, 2 * S + 1, S + np.diag([1, 2, 3])])
Q = np.array([[0.7, 0.3], [0.5, 0.5]])
REAL = {
    "a": a,
    "b": b,
    "p": p,
    "u": u,
    "v": v,
    "long": long,
    "M": M,
    "N": N,
    "wide": wide,
    "S": S,
    "T": T,
    "Q": Q,
}
z, w, zs, g = 2, 3, np.array([3, 1, 1, 2]), np.array([2, 3, 1])
WHOLE = {"z": z, "w": w, "zs": zs}
sparse = np.where(random.random((3, 300)) < 0.05, wide, 0) * [[1], [0], [1]]
FIXED = {"g": g, "sparse": sparse, "n": np.array([1, 4, 2])}

CASES = {
    "-2^2 + a": -4 + a,
    "2^3^2 * a^-1": 512 / a,
    "a - b - p / a / b": a - b - p / a / b,
    "(a > b) + (a <= b) * 2 + (a == a) * 4 + (a != b) * 8": 13,
    "(a > 0 and b > 0) + 2 * (a > 0 or b > 0) + 4 * (not b > 0)": 6,
    "exp(u) + log(v) + log1p(v) + expm1(u)": np.exp(u) + np.log(v) + np.log1p(v) + np.expm1(u),
    "sqrt(v) * abs(u) + sqrt(b^2)": np.sqrt(v) * abs(u) + abs(b),
    "floor(u) + 3 * ceil(u) + 9 * round(u)": np.floor(u) + 3 * np.ceil(u) + 9 * np.round(u),
    "round([2.5, -2.5, 0.5] + 0 * a)": [3, -2, 1],
    "sin(u) + cos(a) * tan(b) - tanh(u)": np.sin(u) + np.cos(a) * np.tan(b) - np.tanh(u),
    "lgamma(v) + logit(p) + ilogit(u)": special.gammaln(v) + special.logit(p) + special.expit(u),
    "Phi(u) + probit(p)": special.ndtr(u) + special.ndtri(p),
    "softmax(u)": special.softmax(u),
    "softmax(long + 1000)": special.softmax(long),
    "[min(u), max(u), min(long), max(M)]": [u.min(), u.max(), long.min(), M.max()],
    "min(u, v - 1, 0.2)": np.minimum(np.minimum(u, v - 1), 0.2),
    "max(u, a - 2)": np.maximum(u, a - 2),
    "[sum(u), sum(M), sum(long), sum(a)]": [u.sum(), M.sum(), long.sum(), a],
    "[prod(u), prod(1 + long / 99)]": [u.prod(), (1 + long / 99).prod()],
    "[mean(M), sd(u), sd(long)]": [M.mean(), u.std(ddof=1), long.std(ddof=1)],
    "[sum(u[3:2]), prod(u[3:2]), length(u[3:2])]": [0, 1, 0],
    "[length(u), length(M), length(a)]": [4, 12, 1],
    "sum(M * N[:, 1])": (M * N[:, 0]).sum(),
    "u @ v": u @ v,
    "M @ N": M @ N,
    "u @ M": u @ M,
    "N @ u": N @ u,
    "u @ M @ N @ v": u @ M @ N @ v,
    "wide @ long": wide @ long,
    "sparse @ long": sparse @ long,
    "wide @ transpose(wide)": wide @ wide.T,
    "transpose(M) - N": M.T - N,
    "M + N[:, 2]": M + N[:, 1],
    "M[:, 1:1] * N[:, 2]": M[:, :1] * N[:, 1],
    "inverse(S)": inv(S),
    "inverse(inverse(S)) + inverse(2 * S)": S + inv(S) / 2,
    "[logdet(S), logdet(inverse(S))]": [slogdet(S)[1], -slogdet(S)[1]],
    "inverse(N @ M + [1, 2, 3])": inv(N @ M + [1, 2, 3]),
    "stationary(Q)": [5 / 8, 3 / 8],
    "eigenvalues(S)": np.linalg.eigvalsh(S),
    "sort(u) + order(u) * 10 + rank(u) * 100": (
        np.sort(u) + (u.argsort() + 1) * 10 + stats.rankdata(u) * 100
    ),
    "outer(u, v)": np.outer(u, v),
    "diagonal(S)": S.diagonal(),
    "concat(a, M, 1:2)": [a, *M.T.ravel(), 1, 2],
    "rep(u, 2)": np.tile(u, 2),
    "rep(u[1:3], g)": np.repeat(u[:3], g),
    "dim(M)": [4, 3],
    "inprod(u, v)": u @ v,
    "interp(a, [0, 1, 2, 4], u)": np.interp(a, [0, 1, 2, 4], u),
    "ifelse(u > 0, log(u), v)": np.where(u > 0, np.log(abs(u)), v),
    "[[a, 1], [0, b]] @ [p, 2]": [a * p + 2, 2 * b],
    "u[2:3] + u[:2] + u[3:]": u[1:3] + u[:2] + u[2:],
    "u[1:length(u)-1]": u[:-1],
    "M[g, :]": M[g - 1],
    "M[g, g]": M[g - 1, g - 1],
    "u[[[1, 2], [4, 4]]]": u[[[0, 1], [3, 3]]],
    "T[:, 2, g]": T[:, 1, g - 1],
    "a[1]": a,
    "logpdf(Gamma(a, v), p)": stats.gamma.logpdf(p, a, scale=1 / v),
    "logpdf(Gamma(a, 1), b)": -np.inf,
    "logpdf(Poisson(a), p)": -np.inf,
    "logpdf(MvNormal(u[1:3], S), v[1:3])": stats.multivariate_normal.logpdf(v[:3], u[:3], S),
    "logpdf(Dirichlet(v), v)": -np.inf,
    "logpdf(MvNormal(u[1:3], S), M)": stats.multivariate_normal.logpdf(M, u[:3], S),
    "logpdf(Dirichlet(a), [p, 1 - p])": stats.beta.logpdf(p, a, a),
    "logpdf(Categorical(v), zs)": np.log(v / v.sum())[zs - 1],
    "logpdf(Categorical(exp(M)), zs)": special.log_softmax(M, axis=1)[range(4), zs - 1],
    "logpdf(NormalMixture([0, b], [1, 1], [1, 1]), u[1:2])": np.log(
        stats.norm.pdf(u[:2, None], [0, b]).mean(axis=1)
    ),
    "cdf(Categorical(v), zs)": (v.cumsum() / v.sum())[zs - 1],
    "cumsum(u * v)": np.cumsum(u * v),
    "cumsum(concat(u, v))": np.cumsum([*u, *v]),
    "cumsum(M[z, :])": M[z - 1].cumsum(),
    "element(cumsum(u), z)": u[:z].sum(),
    "sum(cumsum(long))": long.cumsum().sum(),
    "cumsum(a)": [a],
    "logsumexp(1000 * u)": special.logsumexp(1000 * u),
    "diag(u)": np.diag(u),
    "diag(S)": np.diag(S),
    "a * diag(2)": a * np.eye(2),
    "cdf(Normal(a, p), u)": stats.norm.cdf(u, a, p),
    "cdf(Poisson(v), a)": stats.poisson.cdf(a, v),
    "cdf(Exponential(a), b)": 0,
    "quantile(Gamma(v, a), p)": stats.gamma.ppf(p, v, scale=1 / a),
    "quantile(Poisson(10 * v), p)": stats.poisson.ppf(p, 10 * v),
    "0 * log(0) + (a < 0) * log(a < 0)": 0,
    # Indexes that are unknown, unless they are given as data.
    "u[z]": u[z - 1],
    "u[z + 1] * a": u[z] * a,
    "u[zs]": u[zs - 1],
    "u[zs[z]]": u[zs[z - 1] - 1],
    "u[g[zs[g[z]]]]": u[g[zs[g[z - 1] - 1] - 1] - 1],
    "M[z, w]": M[z - 1, w - 1],
    "M[zs, w]": M[zs - 1, w - 1],
    "M[:, z]": M[:, z - 1],
    "T[z, :, w]": T[z - 1, :, w - 1],
    "M[z, g[z]]": M[z - 1, g[z - 1] - 1],
    "u[1 + (a > 0) + (b > 0)]": u[1],
    "long[100 * z + w]": long[100 * z + w - 1],
    "sum(u[zs])": u[zs - 1].sum(),
    "sum(M[z, :] * N[:, w])": M[z - 1] @ N[:, w - 1],
    "wide[z, :] @ long": wide[z - 1] @ long,
    "sum(T[z, w, :])": T[z - 1, w - 1].sum(),
    "sum(M[n[z], :])": M[3].sum(),
    "sd(wide[z, :])": wide[z - 1].std(ddof=1),
    "softmax(M[z, :])": special.softmax(M[z - 1]),
    "inverse(T[z, :, :])": inv(T[z - 1]),
    "logdet(T[z, :, :] + T[w, :, :])": slogdet(T[z - 1] + T[w - 1])[1],
    "element(sort(u), z)": np.sort(u)[z - 1],
    "element([a, 1, b * p], w)": b * p,
    "element(u[2:4], z)": u[z],
    "element(u[zs], z)": u[zs[z - 1] - 1],
    "ifelse(w <= 2, Q[w, 1], 5)": 5,
    "sum(ifelse(w <= 2, Q[w, :], 5))": 10,
}


@pytest.mark.parametrize("text", CASES)
def test_value(text):
    used = sorted(set(re.findall(r"\w+", text)) & {*REAL, *WHOLE})
    for unknown in {(), tuple(used), tuple(used[::2]), tuple(used[1::2])}:
        operands, lines = REAL | WHOLE, [f"result = {text}"]
        for name in unknown:
            ranges = ", ".join(f"1:{length}" for length in np.shape(operands[name]))
            prior = "DiscreteUniform(1, 3)" if name in WHOLE else "Flat()"
            lines.append(f"{name}{f'[{ranges}]' if ranges else ''} ~ {prior}")
        values = {name: operands.pop(name) for name in unknown}
        model = build("\n".join(lines), **operands, **FIXED)
        found, expected = value_of(model, "result", **values), np.asarray(CASES[text], float)
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12, err_msg=f"{unknown}", strict=True)
        assert guards_hold(model, **values)


def test_running_sums_of_ragged_rows():
    text = "x[1:2, 1:3] ~ Flat()\nfor i in 1:2 { s[i, 1:i + 1] = cumsum(x[i, 1:i + 1]) }"
    found = value_of(build(text), "s", x=[[1, 2, 3], [4, 5, 6]])
    np.testing.assert_array_equal(found, [[1, 3, np.nan], [4, 9, 15]])
