"""Nodes whose prior is a fixed shape about a location, on their own scale or on the log scale."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from sympy import Expr, S

from ppl.algebra import Log
from ppl.distributions import DISTRIBUTIONS, ScalarForm
from ppl.graph import ArrayDraw, Read, ScalarDraw, Table
from ppl.graph.rows import Array

RESIDUAL = Read("residual#0", real=True)  # the distance from the location, which is always supposed
LOCATIONS = ("mean", "loc")
# The power of each parameter that is a scale.
SCALE_POWERS = {"sd": 1, "scale": 1, "variance": 0.5, "cov": 0.5, "precision": -0.5, "rate": -1}


@dataclass(frozen=True)
class Located:
    """`precision` is that of a normal of the same scale.

    The log density is written in RESIDUAL. If `logged`, it and the location are those of log x.
    """

    location: Expr
    precision: Expr
    density: Expr
    logged: bool


def located(draw: ScalarDraw) -> Located | None:
    found = _located(draw.form)
    if found is None:
        return None
    location, precision, density = map(draw.bind, (found.location, found.precision, found.density))
    return Located(location, precision, density, found.logged)


@cache
def _located(form: ScalarForm) -> Located | None:
    location = next((form.parameters[name] for name in LOCATIONS if name in form.parameters), None)
    spelling = next((name for name in SCALE_POWERS if name in form.parameters), None)
    if location is None or spelling is None or form.mixed:
        return None
    precision = form.parameters[spelling] ** round(-2 * SCALE_POWERS[spelling])
    logged = bool(form.x.is_positive)
    z, jacobian = (Log(form.x), Log(form.x)) if logged else (form.x, S.Zero)
    density = (form.log_density + jacobian).xreplace({z: location + RESIDUAL})
    return None if density.has(form.x) else Located(location, precision, density, logged)


def conditioned(draw: ArrayDraw) -> Iterator[ScalarDraw]:
    """The elements of multivariate normal nodes, each as a normal given those before it."""
    table, side = Table(len(draw)), draw.side

    def columns(label: str, cells: Array) -> list[Expr]:
        return [table.add(Read, label, column) for column in cells.T]

    x, (means, entries) = (
        columns("x", draw.outputs),
        map(columns, ("mean", "matrix"), draw.arguments),
    )
    matrix = {(i, j): entries[i * side + j] for i in range(side) for j in range(i + 1)}
    eliminate = _from_precision if "precision" in draw.form.parameters else _from_covariance
    form = DISTRIBUTIONS["Normal"].form(("mean", "precision"))
    assert isinstance(form, ScalarForm)
    for k, arguments in eliminate(x, means, matrix):
        own = table.take(slice(None), x[k], *arguments)
        yield ScalarDraw(draw.outputs[:, [k]], draw.span, form, own, x[k], arguments, ("", ""))


Triangle = dict[tuple[int, int], Expr]
Conditioned = Iterator[tuple[int, tuple[Expr, Expr]]]  # an element, with its mean and precision


def _from_precision(x: list[Expr], means: list[Expr], matrix: Triangle) -> Conditioned:
    """Integrates the elements out, from the last."""
    for k in reversed(range(len(x))):
        pull = sum((matrix[k, j] * (x[j] - means[j]) for j in range(k)), S.Zero)
        yield k, (means[k] - pull / matrix[k, k], matrix[k, k])
        for i, j in matrix.keys() & product(range(k), repeat=2):
            matrix[i, j] -= matrix[k, i] * matrix[k, j] / matrix[k, k]


def _from_covariance(x: list[Expr], means: list[Expr], matrix: Triangle) -> Conditioned:
    """Conditions on the elements, from the first."""
    for k in range(len(x)):
        yield k, (means[k], 1 / matrix[k, k])
        later = range(k + 1, len(x))
        for i in later:
            means[i] += matrix[i, k] / matrix[k, k] * (x[k] - means[k])
        for i, j in matrix.keys() & product(later, repeat=2):
            matrix[i, j] -= matrix[i, k] * matrix[j, k] / matrix[k, k]
