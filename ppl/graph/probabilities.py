"""Functions of a distribution: `logpdf(D, x)`, `cdf(D, x)` and `quantile(D, p)`."""

from __future__ import annotations

import numpy as np
import sympy
from sympy import Expr

from ppl.algebra import And, IfElse, IsInteger, Less, LessEqual
from ppl.distributions import ArrayForm, ScalarForm
from ppl.graph import calls, macros
from ppl.graph.rows import Position, Shape
from ppl.graph.scope import Scope, Value, broadcast_shapes
from ppl.graph.table import reads
from ppl.syntax import tree


def _log_density(form: ScalarForm) -> Expr:
    inside = [LessEqual(form.lower, form.x), LessEqual(form.x, form.upper)]
    whole = [IsInteger(form.x, evaluate=False)] if form.discrete else []
    return IfElse(And(*inside, *whole), form.log_density, -sympy.oo)


def _cdf(form: ScalarForm) -> Expr | None:
    if form.log_cdf is None:
        return None
    within = IfElse(LessEqual(form.upper, form.x), 1, sympy.exp(form.log_cdf))
    return IfElse(Less(form.x, form.lower), 0, within)


_FORMULAS = {"logpdf": _log_density, "cdf": _cdf}
NAMES = tuple(_FORMULAS)


def shape(scope: Scope, node: tree.Call) -> Shape:
    applied = calls.resolve(node.arguments[0])
    if isinstance(applied.form, ArrayForm):
        return ()
    return broadcast_shapes(scope, node, [*applied.arguments, node.arguments[1]])


def value(scope: Scope, node: tree.Call, position: Position) -> Value:
    distribution, x = node.arguments
    applied = calls.resolve(distribution)
    form = applied.form
    if isinstance(form, ArrayForm) and node.function == "logpdf":
        bound = macros.bindings(form, applied.arguments, x)
        total = " + ".join(f"sum({term})" for term in form.terms)
        return scope.value(macros.instantiate(total, bound))
    formula = _FORMULAS[node.function](form) if isinstance(form, ScalarForm) else None
    if formula is None or isinstance(form, ArrayForm):
        raise scope.error(node, f"{form.name} has no {node.function}")
    formula = IfElse(And(1, *(each.holds for each in form.requirements)), formula, sympy.nan)
    operands = [
        scope.symbolic(part, scope.broadcast(part, position)) for part in (*applied.arguments, x)
    ]
    result = formula.xreplace(dict(zip([*form.parameters.values(), form.x], operands, strict=True)))
    return (
        result if reads(result) or scope.table.options else np.asarray(scope.table.evaluate(result))
    )
