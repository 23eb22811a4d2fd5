"""Truncation, censoring and constraints: functions from one scalar form to another."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache

from sympy import Dummy, Expr, S, Symbol

from ppl import jit
from ppl.algebra import (
    Ceil,
    Emitter,
    Equal,
    Floor,
    IfElse,
    Less,
    LessEqual,
    Log,
    LogAddExp,
    Max,
    Min,
)
from ppl.distributions.forms import Drawn, Requirement, ScalarForm
from ppl.distributions.inversion import Inversion, emitter, leaves, tails_of
from ppl.distributions.tails import log_difference
from ppl.distributions.variates import clamp, open_uniform, try_then

_PLAIN_TRIES = 8


@dataclass(frozen=True)
class _Bounds:
    """A wrapper's two bounds, infinite where it has none, and the parameters that result."""

    lower: Expr
    upper: Expr
    parameters: dict[str, Symbol]


def _bounds(form: ScalarForm, wrapper: str, lower: bool, upper: bool) -> _Bounds:
    parameters = dict(form.parameters)

    def add(side: str) -> Symbol:
        name = f"{wrapper}_{side}"
        while name in parameters:
            name += "_"
        parameters[name] = Symbol(name, extended_real=True)
        return parameters[name]

    low = add("lower") if lower else S.NegativeInfinity
    return _Bounds(low, add("upper") if upper else S.Infinity, parameters)


def _tails_at(form: ScalarForm, point: Expr) -> tuple[Expr, Expr]:
    """log P(X ≤ point) and log P(X > point), at a point that may lie outside the support."""
    log_cdf, log_sf = (tail.xreplace({form.x: point}) for tail in tails_of(form))
    before = Less(point, form.lower) if form.mixed else LessEqual(point, _edge(form, form.lower))
    after = LessEqual(form.upper, point)
    return (
        IfElse(after, S.Zero, IfElse(before, S.NegativeInfinity, log_cdf)),
        IfElse(after, S.NegativeInfinity, IfElse(before, S.Zero, log_sf)),
    )


def _edge(form: ScalarForm, lower: Expr) -> Expr:
    """The point beyond which the values from `lower` up lie."""
    return lower - 1 if form.discrete else lower


def _tails_before(form: ScalarForm, lower: Expr) -> tuple[Expr, Expr]:
    """log P(X < lower) and log P(X ≥ lower)."""
    if lower == form.lower:
        return S.NegativeInfinity, S.Zero
    log_cdf, log_sf = _tails_at(form, _edge(form, lower))
    if not form.mixed:
        return log_cdf, log_sf
    whole = LessEqual(lower, form.lower)
    return IfElse(whole, S.NegativeInfinity, log_cdf), IfElse(whole, S.Zero, log_sf)


def _log_mass(start: tuple[Expr, Expr], stop: tuple[Expr, Expr]) -> Expr:
    """The log mass between two points, from whichever of their tails do not round to 1."""
    if start[0] is S.NegativeInfinity:
        return stop[0]
    if stop[1] is S.NegativeInfinity:
        return start[1]
    return IfElse(
        Less(start[0], start[1]),
        log_difference(stop[0], start[0]),
        log_difference(start[1], stop[1]),
    )


def _tails_through(form: ScalarForm, upper: Expr) -> tuple[Expr, Expr]:
    return (S.Zero, S.NegativeInfinity) if upper == form.upper else _tails_at(form, upper)


def _cut(form: ScalarForm, bounds: _Bounds) -> ScalarForm:
    """The form on the part of its support within the bounds, with its density unchanged."""
    lower, upper = form.lower, form.upper
    if bounds.lower.is_Symbol:
        lower = Max(lower, Ceil(bounds.lower) if form.discrete else bounds.lower)
    if bounds.upper.is_Symbol:
        upper = Min(upper, Floor(bounds.upper) if form.discrete else bounds.upper)
    count = len(form.parameters)

    def draw(*parameters: jit.Value) -> Drawn:
        at = emitter(cut, parameters)
        return _draw_between(form, at(lower), at(upper), parameters[:count])

    def draw_between(low: jit.Value, high: jit.Value, *parameters: jit.Value) -> Drawn:
        return _draw_between(form, low, high, parameters[:count])

    requirements = form.requirements
    if len(bounds.parameters) > count:
        holds = (LessEqual if form.discrete else Less)(lower, upper)
        text = "must leave some values between the bounds"
        requirements += (Requirement(holds, list(bounds.parameters)[count], text),)
    drawable = form.draw_between is not None or form.log_cdf is not None
    cut = replace(
        form,
        parameters=bounds.parameters,
        requirements=requirements,
        lower=lower,
        upper=upper,
        log_cdf=None,
        log_sf=None,
        draw=draw if drawable else None,
        draw_between=draw_between if drawable else None,
        normalised=False,
    )
    return cut


def _draw_between(
    form: ScalarForm, lower: jit.Value, upper: jit.Value, parameters: tuple[jit.Value, ...]
) -> Drawn:
    """An exact draw from the part `lower..upper` of the support."""
    if form.draw_between is not None:
        return form.draw_between(lower, upper, *parameters)

    def plain() -> Drawn:
        assert form.draw is not None
        return form.draw(*parameters)

    def invert() -> Drawn:
        low, high = Dummy(), Dummy()
        at = Emitter((leaves(form, parameters) | {low: lower, high: upper}).get)
        below, from_lower = map(at, _tails_before(form, low))
        through_upper, above = map(at, _tails_at(form, high))
        # Each target is a mixture of the tails at the two ends, so nothing is subtracted.
        u = open_uniform()
        log_u, log_rest = jit.log(u), jit.log1p(-u)
        log_below = LogAddExp.staged(below + log_rest, through_upper + log_u)
        log_above = LogAddExp.staged(from_lower + log_rest, above + log_u)
        log_below = jit.select(lower <= upper, log_below, math.nan)
        return Inversion(form, parameters, log_below, log_above).solve(lower, upper)

    return try_then(_PLAIN_TRIES, plain, lower, upper, invert)


@cache
def constrained(form: ScalarForm, lower: bool, upper: bool) -> ScalarForm:
    """BUGS's I(,): the value is known to lie within bounds, and the density is not divided."""
    return _cut(form, _bounds(form, "constrained", lower, upper))


@cache
def truncated(form: ScalarForm, lower: bool, upper: bool) -> ScalarForm:
    """The distribution given that it lies within bounds, which are inclusive for counts.

    A form that is not normalised is only cut. Any other must have a CDF.
    """
    cut = _cut(form, _bounds(form, "truncated", lower, upper))
    if not form.normalised:
        return cut
    start, stop = _tails_before(form, cut.lower), _tails_through(form, cut.upper)
    here, log_mass = tails_of(form), _log_mass(start, stop)
    return replace(
        cut,
        log_density=form.log_density - log_mass,
        log_cdf=_log_mass(start, here) - log_mass,
        log_sf=_log_mass(here, stop) - log_mass,
        normalised=True,
    )


@cache
def censored(form: ScalarForm, lower: bool, upper: bool) -> ScalarForm:
    """The distribution clamped to bounds: a value on a bound means one at or beyond it."""
    bounds, x = _bounds(form, "censored", lower, upper), form.x
    log_cdf, log_sf = tails_of(form)
    log_density, low, high = form.log_density, form.lower, form.upper
    requirements = list(form.requirements)
    if upper:
        at_top = LessEqual(bounds.upper, x)
        log_density = IfElse(at_top, _tails_before(form, bounds.upper)[1], log_density)
        log_cdf = IfElse(at_top, S.Zero, log_cdf)
        log_sf = IfElse(at_top, S.NegativeInfinity, log_sf)
        low, high = Min(low, bounds.upper), Min(high, bounds.upper)
    if lower:
        at_bottom = LessEqual(x, bounds.lower)
        log_density = IfElse(at_bottom, _tails_at(form, bounds.lower)[0], log_density)
        log_cdf = IfElse(Less(x, bounds.lower), S.NegativeInfinity, log_cdf)
        log_sf = IfElse(Less(x, bounds.lower), S.Zero, log_sf)
        low, high = Max(low, bounds.lower), Max(high, bounds.lower)
    if lower and upper:
        ordered = Less(bounds.lower, bounds.upper)
        requirements.append(Requirement(ordered, bounds.lower.name, "must be below the upper one"))
    if form.discrete:
        requirements += [
            Requirement(Equal(Floor(bound), bound), bound.name, "must be a whole number")
            for bound in (bounds.lower, bounds.upper)
            if bound.is_Symbol
        ]

    def draw(*parameters: jit.Value) -> Drawn:
        assert form.draw is not None
        at = emitter(result, parameters)
        drawn = form.draw(*parameters[: len(form.parameters)])
        value = clamp(drawn.value, at(bounds.lower), at(bounds.upper))
        moved = emitter(result, parameters, Drawn(value))
        logs = (
            None if log is None else jit.select(value == drawn.value, log, moved(formula))
            for log, formula in zip(drawn[1:], (Log(x), Log(1 - x)), strict=True)
        )
        return Drawn(value, *logs)

    result = replace(
        form,
        parameters=bounds.parameters,
        log_density=log_density,
        requirements=tuple(requirements),
        lower=low,
        upper=high,
        log_cdf=log_cdf,
        log_sf=log_sf,
        draw=draw,
        draw_between=None,
        mixed=True,
    )
    return result
