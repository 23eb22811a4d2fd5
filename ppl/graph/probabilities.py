"""Functions of a distribution: `logpdf(D, x)`, `cdf(D, x)` and `quantile(D, p)`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import sympy
from sympy import Expr

from ppl import distributions, jit
from ppl.algebra import And, Floor, IfElse, IsInteger, Less, LessEqual, declare
from ppl.distributions import ArrayForm, ScalarForm
from ppl.graph import calls, macros
from ppl.graph.array_arguments import fit, leading_axes
from ppl.graph.rows import Array, Position, Shape
from ppl.graph.scope import Scope, Value, broadcast_shapes
from ppl.graph.table import reads
from ppl.syntax import tree

_POINT = sympy.Symbol("point", real=True)  # A form's own x has the signs of its support.
_CATEGORICAL_CDF = "sum(weights * ((1:length(weights)) <= x)) / sum(weights)"


def _log_density(form: ScalarForm) -> Expr:
    inside = [LessEqual(form.lower, _POINT), LessEqual(_POINT, form.upper)]
    whole = [IsInteger(_POINT)] if form.discrete else []
    return IfElse(And(*inside, *whole), form.log_density, -sympy.oo)


def _cdf(form: ScalarForm) -> Expr | None:
    if form.log_cdf is None:
        return None
    log_cdf = form.log_cdf.xreplace({form.x: Floor(_POINT)}) if form.discrete else form.log_cdf
    within = IfElse(LessEqual(form.upper, _POINT), 1, sympy.exp(log_cdf))
    return IfElse(Less(_POINT, form.lower), 0, within)


@cache
def _quantile(form: ScalarForm) -> Expr | None:
    """A function of its own, whose derivative is known in the probability alone."""
    if form.log_cdf is None:
        return None
    symbols, staged = (form.x, *form.parameters.values()), distributions.quantile(form)

    def slope(*arguments: Expr) -> Expr:
        point = (function(*arguments), *arguments[1:])
        return sympy.exp(-form.log_density.xreplace(dict(zip(symbols, point, strict=True))))

    function = declare(
        f"quantile_{form.name}",
        len(symbols),
        numeric=_on_arrays(staged, len(symbols)),
        staged=staged,
        derivatives=(slope, *[None] * len(form.parameters)),
        jumps=form.discrete,
    )
    return IfElse(
        And(LessEqual(0, _POINT), LessEqual(_POINT, 1)), function(_POINT, *symbols[1:]), sympy.nan
    )


def _on_arrays(staged: Callable[..., jit.Value], count: int) -> Callable[..., Array]:
    """A staged function of `count` numbers as one of arrays, compiled when first called."""

    def each_row(arguments: jit.Array, result: jit.Array, rows: jit.Value) -> None:
        with jit.loop(rows) as row:
            result[row] = staged(*(arguments[row * count + k] for k in range(count)))

    @cache
    def compiled() -> tuple[jit.Program, jit.Function]:
        program = jit.Program()
        return program, program.function(each_row, jit.REALS, jit.REALS, jit.INT)

    def numeric(*arrays: Array) -> Array:
        program, function = compiled()
        arguments = np.stack(np.broadcast_arrays(*arrays), axis=-1, dtype=float)
        result = np.empty(arguments.size // count)
        memory = program.memory(np.random.default_rng(0))
        memory.call(function, arguments.ravel(), result, len(result))
        return result.reshape(arguments.shape[:-1])

    return numeric


_FORMULAS: dict[str, Callable[[ScalarForm], Expr | None]] = {
    "logpdf": _log_density,
    "cdf": _cdf,
    "quantile": _quantile,
}
NAMES = tuple(_FORMULAS)


def shape(scope: Scope, node: tree.Call) -> Shape:
    distribution, x = node.arguments
    applied = calls.resolve(distribution)
    form, operands = applied.form, (*applied.arguments, x)
    if isinstance(form, ScalarForm):
        return broadcast_shapes(scope, node, operands)
    pairs = zip(operands, (*form.parameters.values(), form.rank), strict=True)
    return max((leading_axes(scope, operand, rank) for operand, rank in pairs), key=len)


def value(scope: Scope, node: tree.Call, position: Position) -> Value:
    distribution, x = node.arguments
    applied = calls.resolve(distribution)
    form = applied.form
    if isinstance(form, ArrayForm):
        if text := _array_formula(node.function, form):
            inner, x, arguments, _ = fit(scope, form, x, applied.arguments, node, position)
            return inner.value(macros.instantiate(text, macros.bindings(form, arguments, x)))
    elif (formula := _FORMULAS[node.function](form)) is not None:
        formula = IfElse(And(1, *(each.holds for each in form.requirements)), formula, sympy.nan)
        parts = (*applied.arguments, x)
        operands = [scope.symbolic(part, scope.broadcast(part, position)) for part in parts]
        symbols = [*form.parameters.values(), form.x, _POINT]
        result = formula.xreplace(dict(zip(symbols, [*operands, operands[-1]], strict=True)))
        return result if reads(result) else scope.table.evaluate(result)
    raise scope.error(node, f"{form.name} has no {node.function}")


def _array_formula(function: str, form: ArrayForm) -> str | None:
    """A log density is -inf outside the support, and at invalid parameters."""
    if function != "logpdf":
        return _CATEGORICAL_CDF if (function, form.name) == ("cdf", "Categorical") else None
    conditions = [requirement.holds for requirement in form.requirements]
    conditions += [
        f"x {sign} {end}" for sign, end in ((">=", form.lower), ("<=", form.upper)) if end
    ]
    conditions += ["is_integer(x)"] * form.discrete
    valid = " and ".join(f"min({condition})" for condition in conditions)
    total = " + ".join(f"sum({term})" for term in form.terms)
    return f"ifelse({valid}, {total}, log(0))"
