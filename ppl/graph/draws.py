"""Turns `~` statements with scalar distributions into nodes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from sympy import Expr

from ppl.algebra import IsInteger, Less, LessEqual, Log, Predicate, Weighted
from ppl.distributions import DISTRIBUTIONS, ArrayForm, ScalarForm, truncated
from ppl.graph import calls, macros, references
from ppl.graph.definitions import Check, Draw, Factor, ScalarDraw
from ppl.graph.rows import Array, at, classes, each_at, full
from ppl.graph.scope import Scope, Value, spell
from ppl.graph.table import Column, Pick, Read, Table, reads
from ppl.graph.variables import Site
from ppl.syntax import tree

_FRACTIONAL = ("Poisson", "Binomial")
_FRACTIONS_FIX = "give counts, not rates; a WinBUGS model may have fractions, with --dialect bugs"


@dataclass(frozen=True)
class Support:
    """Bounds on the cells `cells[row, :]`."""

    table: Table
    cells: Array
    lower: Expr
    upper: Expr


@dataclass(frozen=True)
class Window:
    """Observed nodes, `owners`, which say only that `cells` lie in (lower, upper].

    The bounds are cells too, with -1 for none.
    """

    owners: Array
    cells: Array
    lower: Array
    upper: Array


@dataclass
class Nodes:
    """The nodes of a model. Scalar draws get their factors later, when signs are known."""

    draws: list[Draw] = field(default_factory=list)
    factors: list[Factor] = field(default_factory=list)
    supports: list[Support] = field(default_factory=list)
    undrawn: list[Array] = field(default_factory=list)  # observed nodes that have only factors
    windows: list[Window] = field(default_factory=list)
    # For each constrained form, the same form divided by its mass.
    truncations: dict[ScalarForm, ScalarForm] = field(default_factory=dict)


def add_scalars(nodes: Nodes, instances: Scope, site: Site, call: tree.Call) -> None:
    cells, applied = instances.builder.cells, calls.resolve(call)
    for argument in applied.arguments:
        references.require_fit(instances, argument, site.statement.target, site.shape)
    if call.function == "LogLikelihood":
        cells.fix(site.cells[~cells.known[site.cells]], np.asarray(0.0))
    unconstrained = applied.inner if call.function == "Constrained" else None
    for elements in classes(cells.known[site.cells]):
        scope = instances.take(site.instance[elements])
        if cells.known[site.cells[elements[0]]]:  # BUGS ignores the constraints on an observation.
            written = _for_observations(scope, unconstrained or applied, site.cells[elements])
            _add_elements(nodes, scope, site, elements, written)
        elif call.function in macros.OBSERVABLE:
            _add_formula(scope, site, elements, applied)
        else:
            _add_elements(nodes, scope, site, elements, applied)
            if unconstrained:
                _note_truncation(nodes, applied, unconstrained)


def _for_observations(scope: Scope, applied: calls.Applied, cells: Array) -> calls.Applied:
    """WinBUGS gives a fractional count the likelihood that the formula for whole ones has there."""
    builder = scope.builder
    allowed = builder.reading.has_fractional_counts and applied.form.name in _FRACTIONAL
    if allowed and not applied.inner and (builder.cells.values[cells] % 1).any():
        return replace(applied, form=replace(applied.form, discrete=False))
    return applied


def _fitted(site: Site, elements: Array, node: tree.Expression, scope: Scope, rows: Array) -> Value:
    return references.fitted(scope, node, site, each_at(site.position, elements[rows]))


def _add_formula(whole: Scope, site: Site, elements: Array, applied: calls.Applied) -> None:
    formula = macros.observable(applied.form, applied.arguments)
    for scope, rows, value in whole.pieces(partial(_fitted, site, elements, formula)):
        scope.assign(site.cells[elements[rows]], value, site.statement.span)


def _add_elements(
    nodes: Nodes, whole: Scope, site: Site, elements: Array, applied: calls.Applied
) -> None:
    """Elements that are all observed, or all unknown."""
    form, cells, statement = applied.form, whole.builder.cells, site.statement
    assert isinstance(form, ScalarForm)
    texts = tuple(argument.span.text for argument in applied.arguments)

    def build(scope: Scope, rows: Array) -> tuple[Expr, ...]:
        return tuple(
            scope.symbolic(node, _fitted(site, elements, node, scope, rows))
            for node in applied.arguments
        )

    for scope, rows, arguments in whole.pieces(build):
        symbols = form.parameters.values()
        for symbol, node, argument in zip(symbols, applied.arguments, arguments, strict=True):
            require_numbers(scope, node, argument, finite=bool(symbol.is_finite))
        own, table, label = site.cells[elements[rows]], scope.table, statement.target.span.text
        observed = cells.known[own[0]]
        x = table.add(Column, label, cells.values[own]) if observed else table.add(Read, label, own)
        draw = ScalarDraw(own[:, None], statement.span, form, table, x, arguments, texts)
        nodes.draws.append(draw)
        if not observed or cells.veiled[own[0]]:
            ends = draw.bind(form.lower), draw.bind(form.upper)
            nodes.supports.append(Support(table, draw.outputs, *ends))
        if observed and form.name == "Rounded":
            _note_rounding(nodes, scope, draw)


def require_numbers(scope: Scope, node: tree.Expression, value: Expr, finite: bool) -> None:
    """Refuse a parameter that the data make NaN whatever the unknowns are, or infinite."""
    if isinstance(value, Predicate | Pick | Read) or getattr(value, "selects", False):
        return
    if reads(value):
        for part in value.args:
            require_numbers(scope, node, part, finite=False)
        return
    numbers = scope.table.evaluate(value)
    if (wrong := ~np.isfinite(numbers) if finite else np.isnan(numbers)).any():
        row = int(np.argmax(wrong))
        written = value.label if isinstance(value, Column) else node.span.text
        text = spell(written, scope.counters, row)
        fault = "not a number" if np.isnan(at(numbers, row)) else "infinite"
        fix = "look for a division by 0, an overflow, or a log or root of a negative number"
        raise scope.error(node, f"'{text}' is {fault}", row, fix)


def _note_truncation(nodes: Nodes, applied: calls.Applied, unconstrained: calls.Applied) -> None:
    form, inner = applied.form, unconstrained.form
    assert isinstance(form, ScalarForm) and isinstance(inner, ScalarForm)
    if has_tails(inner):
        sides = (f"constrained_{side}" in form.parameters for side in ("lower", "upper"))
        nodes.truncations[form] = truncated(inner, *sides)


def has_tails(form: ScalarForm) -> bool:
    return form.normalised and form.log_cdf is not None and not form.mixed


def _note_rounding(nodes: Nodes, scope: Scope, draw: ScalarDraw) -> None:
    """Halves go up, so each bound is moved just below itself."""
    (value, digits), table, cells = draw.arguments, draw.table, scope.builder.cells
    if not isinstance(value, Read) or reads(digits):
        return
    owners, unit = draw.outputs[:, 0], 10.0 ** -table.evaluate(digits)
    steps = cells.values[owners] / unit
    if np.allclose(steps, np.round(steps), rtol=1e-12, atol=1e-12):
        lower, upper = (cells.allocate(len(owners), draw.span) for _ in range(2))
        for end, shift in ((lower, -0.5), (upper, 0.5)):
            cells.fix(end, np.nextafter((np.round(steps) + shift) * unit, -np.inf))
        nodes.windows.append(Window(owners, full(table.columns[value], len(owners)), lower, upper))


def support_checks(
    form: ScalarForm | ArrayForm, x: Expr, lower: Expr, upper: Expr, observed: bool
) -> tuple[Check, ...]:
    """Every step keeps discrete unknowns whole, so only observations are checked for that."""
    checks = [
        Check(LessEqual(lower, x), "", x, *_beyond(form, "lower")),
        Check(LessEqual(x, upper), "", x, *_beyond(form, "upper")),
    ]
    if observed and form.discrete:
        fix = _FRACTIONS_FIX if form.name in _FRACTIONAL else None
        checks.append(Check(IsInteger(x), "", x, f"must be a whole number for {form.name}", fix))
    return tuple(checks)


def _excludes_zero(draw: ScalarDraw) -> bool:
    """Whether the density at 0 is not finite. A power of x that the data fix may be 0."""
    form, log = draw.form, Log(draw.form.x)
    if form.mixed or not (form.x.is_positive and form.log_density.has(log)):
        return False
    powers = [node.args[0] for node in form.log_density.atoms(Weighted) if node.args[1].has(log)]
    return not powers or any(reads(draw.bind(power)) for power in powers)


def _beyond(form: ScalarForm | ArrayForm, side: str) -> tuple[str, str | None]:
    """The complaint about a value beyond one end of a support, and any special fix."""
    where, verb = ("below", "starts") if side == "lower" else ("above", "ends")
    complaint, end = f"is {where} the support of {form.name}", str(getattr(form, side))
    if f"censored_{side}" in form.parameters:
        fix = "a censored value equals its bound, and any other lies strictly within its bounds"
        return f"is {where} its censoring bound, or the support of {form.name}", fix
    if f"truncated_{side}" in form.parameters:
        return f"is {where} its truncation bound, or the support of {form.name}", None
    from_one = "add 1 to codes that start at 0" if (side, end) == ("lower", "1") else None
    return complaint + f", which {verb} at {end}" * end.isdecimal(), from_one


def factor_of(draw: ScalarDraw) -> Factor:
    """The log density of scalar nodes, with all that must hold for it to be valid."""
    form = draw.form
    ends = draw.bind(form.lower), draw.bind(form.upper)
    checks = parameter_checks(draw) + support_checks(form, draw.x, *ends, not reads(draw.x))
    if not reads(draw.x) and _excludes_zero(draw):
        checks += (Check(Less(0, draw.x), "", draw.x, f"must be above 0 for {form.name}"),)
    return Factor(draw.table, draw.bind(form.log_density), checks, draw.outputs[:, 0], draw.span)


def parameter_checks(draw: ScalarDraw) -> tuple[Check, ...]:
    names, checks, usage = list(draw.form.parameters), [], _usage(draw)
    for requirement in draw.form.requirements:
        place = names.index(requirement.parameter)
        text, name = draw.texts[place], requirement.parameter.rstrip("_").rpartition("_")[2]
        value = draw.arguments[place]
        subject = f"its {name}" if text == name or value.is_Number else f"'{text}' as its {name}"
        checks.append(Check(draw.bind(requirement.holds), subject, value, requirement.text, usage))
    return tuple(checks)


def _usage(draw: ScalarDraw) -> str | None:
    """A reminder of the order of the arguments, unless BUGS has another."""
    name = draw.form.name
    if f"{name}(" not in draw.span.text or len(DISTRIBUTIONS[name].parameters) < 2:
        return None
    return f"the arguments are {name}({', '.join(DISTRIBUTIONS[name].parameters)})"
