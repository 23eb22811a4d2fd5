"""Two ways to make a function of the algebra out of a formula, which is written once.

The formula stays hidden from substitution and printing, and is built when it is first computed.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from sympy import Dummy, Expr, S

from ppl import jit
from ppl.algebra import Abs, Emitter, Equal, IfElse, LogAddExp, Primitive, declare, evaluate

Formula = Callable[..., Expr]

MOST_TERMS = 10**7
_BLOCK = 256
_RELATIVE_STEP = 1e-5


@cache
def _definition(formula: Formula, arity: int) -> tuple[list[Dummy], Expr]:
    symbols = [Dummy() for _ in range(arity)]
    return symbols, formula(*symbols)


def _numeric(formula: Formula, *arrays: np.ndarray) -> np.ndarray:
    symbols, definition = _definition(formula, len(arrays))
    return evaluate(definition, dict(zip(symbols, arrays, strict=True)).get)


def _staged(formula: Formula, *values: jit.Value) -> jit.Value:
    symbols, definition = _definition(formula, len(values))
    return Emitter(dict(zip(symbols, values, strict=True)).get)(definition)


def _difference(function: Formula, position: int, *arguments: Expr) -> Expr:
    """A central difference, for slopes with no closed form. They steer proposals only."""
    before, own, after = arguments[:position], arguments[position], arguments[position + 1 :]
    step = _RELATIVE_STEP * IfElse(Equal(own, S.Zero), S.One, Abs(own))
    rise = function(*before, own + step, *after) - function(*before, own - step, *after)
    return rise / (2 * step)


def opaque(slope: Formula | None = None) -> Callable[[Formula], Formula]:
    """Make a formula one function. `slope(value, *arguments)` is its derivative in the last."""

    def make(formula: Formula) -> Formula:
        arity = len(inspect.signature(formula).parameters)
        function = declare(
            formula.__name__,
            arity,
            numeric=partial(_numeric, formula),
            staged=partial(_staged, formula),
        )
        derivatives: list[Formula] = [partial(_difference, function, i) for i in range(arity)]
        if slope is not None:
            derivatives[-1] = lambda *arguments: slope(function(*arguments), *arguments)
        function.derivatives = derivatives
        return function

    return make


def log_sum(log_term: Formula, first: Expr, last: Expr, *parameters: Expr) -> Expr:
    """log Σ exp(log_term(k, *parameters)) over k = first..last; NaN past `MOST_TERMS` terms."""
    return _summation(log_term, len(parameters))(first, last, *parameters)


@cache
def _summation(log_term: Formula, count: int) -> type[Primitive]:
    def numeric(*arrays: np.ndarray) -> np.ndarray:
        first, last, *parameters = (array[..., None] for array in np.broadcast_arrays(*arrays))
        feasible = last - first < MOST_TERMS
        total = np.where(feasible, -np.inf, np.nan)[..., 0]
        for start in range(0, int(np.max(last - first, where=feasible, initial=-1)) + 1, _BLOCK):
            k = first + np.arange(start, start + _BLOCK)
            terms = np.where(k <= last, _numeric(log_term, k, *parameters), -np.inf)
            total = np.logaddexp(total, np.logaddexp.reduce(terms, axis=-1))
        return total

    def staged(first: jit.Value, last: jit.Value, *parameters: jit.Value) -> jit.Value:
        # A sum of all the arguments has as many lanes as the widest of them.
        feasible = (last - first < MOST_TERMS) & ~jit.isnan(sum(map(abs, parameters), abs(first)))
        total = jit.Variable(jit.select(feasible, -math.inf, math.nan))
        with jit.loop(MOST_TERMS) as step:
            k = first + step
            active = feasible & (k <= last)
            jit.break_if(~jit.any_lane(active))
            larger = LogAddExp.staged(total.value, _staged(log_term, k, *parameters))
            total.value = jit.select(active, larger, total.value)
        return total.value

    function = declare(f"log_sum{log_term.__name__}", count + 2, numeric=numeric, staged=staged)
    differences = [partial(_difference, function, 2 + i) for i in range(count)]
    function.derivatives = [lambda *_: S.Zero] * 2 + differences
    return function
