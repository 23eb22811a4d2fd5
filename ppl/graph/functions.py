"""Which function a call means, and whether it is called properly."""

from __future__ import annotations

from functools import cache, reduce

import numpy as np
import sympy
from sympy import Expr

from ppl import algebra
from ppl.distributions import DISTRIBUTIONS
from ppl.errors import ModelError, suggest
from ppl.graph import foreign, macros, probabilities
from ppl.graph.arrays import ARRAY_FUNCTIONS, ArrayFunction
from ppl.graph.rows import Array
from ppl.syntax import tree

ELEMENTWISE = algebra.ELEMENTWISE | {
    "weighted": algebra.Elementwise(2, 2, algebra.Weighted),
    "is_integer": algebra.Elementwise(1, 1, algebra.IsInteger),
    "softplus": algebra.Elementwise(1, 1, algebra.Softplus),
}
OF_DISTRIBUTIONS = probabilities.NAMES
_REDUCTIONS = ("sum", "prod", "mean", "sd", "min", "max", "softmax", "logsumexp", "cumsum")
_ALONG_AN_AXIS = "it takes all of one array; for each row, write {}(X[i, :]) in a loop"


def array_function(node: tree.Call) -> ArrayFunction | None:
    """`min` and `max` reduce one argument, and work element-wise on several."""
    if node.function in ELEMENTWISE and len(node.arguments) > 1:
        return None
    return ARRAY_FUNCTIONS.get(node.function)


def check_call(node: tree.Call) -> None:
    name, count = node.function, len(node.arguments)
    if name in DISTRIBUTIONS:
        cause = f"{name} is a distribution, not a function"
        raise ModelError(cause, node.span, f"give it a variable of its own: 'x ~ {node.span.text}'")
    counts = _argument_counts(node)
    if counts is None:
        every = [*ELEMENTWISE, *ARRAY_FUNCTIONS, *macros.FUNCTIONS]
        listed = "docs/language.md lists them; an array is indexed with square brackets"
        fix = foreign.FUNCTIONS.advice(name) or suggest(name, every, listed)
        raise ModelError(f"there is no function '{name}'", node.span, fix)
    least, most = counts
    fix = _ALONG_AN_AXIS.format(name) if name in _REDUCTIONS else None
    if node.keywords:
        raise ModelError(f"'{name}' takes no named arguments", node.keywords[0][1].span, fix)
    if count < least or (most is not None and count > most):
        wanted = f"{'at least ' if most is None else ''}{least} argument{'s' * (least != 1)}"
        raise ModelError(f"'{name}' takes {wanted}, not {count}", node.span, fix)


def _argument_counts(node: tree.Call) -> tuple[int, int | None] | None:
    if node.function in macros.FUNCTIONS:
        return (len(macros.FUNCTIONS[node.function][0]),) * 2
    if node.function in OF_DISTRIBUTIONS:
        return 2, 2
    function = array_function(node) or ELEMENTWISE.get(node.function)
    return (function.least, function.most) if function else None


@cache
def _template(function: str, count: int) -> tuple[tuple[Expr, ...], Expr]:
    operands = tuple(sympy.Symbol(f"operand{k}", real=True) for k in range(count))
    return operands, ELEMENTWISE[function].build(*operands)


def compute(function: str, values: list[Array]) -> Array:
    """An element-wise function of numbers. A zero factor wins over an infinite one."""
    operands, expression = _template(function, len(values))
    result = algebra.evaluate(expression, dict(zip(operands, values, strict=True)).get)
    if function == "*" and np.isnan(result).any():
        has_zero = reduce(np.logical_or, (value == 0 for value in values))
        return np.where(has_zero, 0.0, result)
    return result
