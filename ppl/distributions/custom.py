"""Distributions that users add from Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import sympy
from sympy import Expr, S, Symbol

from ppl import jit
from ppl.algebra import Log, from_sympy, number
from ppl.distributions import declaration
from ppl.distributions.forms import DISTRIBUTIONS, Distribution, Drawn, ScalarForm
from ppl.distributions.inversion import Inversion, draw_by_summing, emitter
from ppl.distributions.variates import open_uniform
from ppl.errors import UsageError

_WRAPPERS = ("Truncated", "Censored", "Constrained")


@dataclass(frozen=True)
class Declaration:
    """The arguments of `declare`, in plain SymPy so that they can be pickled."""

    name: str
    x: Symbol
    parameters: tuple[Symbol, ...]
    log_density: Expr
    support: tuple[Expr, Expr]
    cdf: Expr | None

    def register(self) -> Distribution:
        """Make the name available to models in this process. Repeating it changes nothing."""
        if _DECLARED.get(self.name) != self:
            form = self._form()
            parameters = tuple(form.parameters)
            DISTRIBUTIONS[self.name] = Distribution(self.name, "", parameters, {}, lambda _: form)
            _DECLARED[self.name] = self
        return DISTRIBUTIONS[self.name]

    def _form(self) -> ScalarForm:
        domains = {symbol.name: _domain(symbol) for symbol in self.parameters}
        values = declaration.POSITIVE if self.support[0].is_nonnegative else declaration.REAL
        if self.x.is_integer:
            values = declaration.INTEGER
        form = declaration.build_form(self.name, self._law, values, domains, {}, tuple(domains))
        return replace(form, draw=_generic_draw(form))

    def _law(self, *symbols: Symbol) -> declaration.Law:
        ours = dict(zip((self.x, *self.parameters), symbols, strict=True))

        def convert(formula: Expr) -> Expr:
            return from_sympy(formula).xreplace(ours)

        return declaration.Law(
            convert(self.log_density),
            log_cdf=None if self.cdf is None else Log(convert(self.cdf)),
            log_sf=None if self.cdf is None else Log(convert(1 - self.cdf)),
            support=(convert(self.support[0]), convert(self.support[1])),
        )


_DECLARED: dict[str, Declaration] = {}


def declare(
    name: str,
    x: Symbol,
    parameters: Sequence[Symbol],
    log_density: Expr | float,
    support: tuple[Expr | float, Expr | float] = (-math.inf, math.inf),
    *,
    cdf: Expr | None = None,
) -> Distribution:
    """Add a scalar distribution to the model language, or replace one that was added before.

    `log_density` is normalised, and `support` holds its two ends. An integer `x` makes it
    discrete. A parameter's assumptions (positive, nonnegative, integer) are checked in models.
    `cdf` allows truncation, censoring and, for a continuous distribution, forward draws.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise UsageError(f"{name!r} cannot name a distribution", help="use a name like 'Rayleigh'")
    if name in _WRAPPERS or (name in DISTRIBUTIONS and name not in _DECLARED):
        raise UsageError(f"'{name}' is a built-in distribution", help="choose another name")
    if not isinstance(parameters, Sequence) or not all(
        isinstance(symbol, Symbol) and symbol.name.isidentifier() for symbol in (x, *parameters)
    ):
        raise UsageError(
            "x must be a SymPy symbol, and the parameters a list of them, each with a plain name",
            help="make them with sympy.symbols('x scale', positive=True)",
        )
    if len({symbol.name for symbol in (x, *parameters)}) <= len(parameters):
        raise UsageError("x and the parameters must have different names")
    if any(symbol.name == "x" for symbol in parameters):
        raise UsageError("a parameter cannot be called 'x'", help="that name is the value's")
    if not isinstance(support, Sequence) or len(support) != 2:
        raise UsageError("the support must be a pair of ends", help="write (0, math.inf)")
    lower, upper = (_formula("the support", end, parameters) for end in support)
    if lower is S.NegativeInfinity and x.is_nonnegative:
        lower = S.One if x.is_integer and x.is_positive else S.Zero
    if (upper - lower).is_extended_nonpositive or upper - lower is S.NaN:
        raise UsageError(f"the support from {lower} to {upper} is empty")
    return Declaration(
        name,
        x,
        tuple(parameters),
        _formula("the log density", log_density, (x, *parameters)),
        (lower, upper),
        None if cdf is None else _formula("the CDF", cdf, (x, *parameters)),
    ).register()


def declared() -> tuple[Declaration, ...]:
    """What users have declared. Another process repeats each with its `register` method."""
    return tuple(_DECLARED.values())


def _formula(role: str, given: object, symbols: Sequence[Symbol]) -> Expr:
    formula = number(given) if isinstance(given, int | float) else given
    if not isinstance(formula, sympy.Expr):
        raise UsageError(f"{role} must be a SymPy expression, not {type(given).__name__}")
    if strangers := sorted(map(str, formula.free_symbols - set(symbols))):
        raise UsageError(
            f"{role} uses '{strangers[0]}', which is not a parameter",
            help="list it, and use the same symbol with the same assumptions throughout",
        )
    return formula


def _domain(symbol: Symbol) -> declaration.Domain:
    if symbol.is_integer and symbol.is_positive:
        return replace(declaration.POSITIVE, text="must be a positive whole number", whole=True)
    if symbol.is_integer:
        return declaration.COUNT if symbol.is_nonnegative else declaration.INTEGER
    if symbol.is_positive:
        return declaration.POSITIVE
    return declaration.NONNEGATIVE if symbol.is_nonnegative else declaration.REAL


def _generic_draw(form: ScalarForm) -> Callable[..., Drawn] | None:
    def invert(*parameters: jit.Value) -> Drawn:
        u, at = open_uniform(), emitter(form, parameters)
        inversion = Inversion(form, parameters, jit.log(u), jit.log1p(-u))
        return inversion.solve(at(form.lower), at(form.upper))

    def add_up(*parameters: jit.Value) -> Drawn:
        at = emitter(form, parameters)
        return draw_by_summing(at, form.x, form.log_density, S.Zero, form.lower, form.upper)

    if form.log_cdf is not None:
        return invert
    return add_up if form.discrete and form.lower is not S.NegativeInfinity else None
