"""The vocabulary in which a scalar distribution is declared."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from sympy import Expr, S, Symbol

from ppl import jit
from ppl.algebra import Emitter, IsInteger, Less, LessEqual, Log1mExp
from ppl.distributions.forms import DISTRIBUTIONS, Distribution, Drawn, Requirement, ScalarForm

Staged = Callable[[Expr], jit.Value]
"""Gives the staged value of an expression in the parameters. Use it outside any branch or loop."""


@dataclass(frozen=True)
class Domain:
    """The values that a parameter may take: an interval, closed unless `positive`."""

    text: str
    lower: int | None = None
    upper: int | None = None
    positive: bool = False
    whole: bool = False

    def symbol(self, name: str) -> Symbol:
        if self.positive:
            return Symbol(name, positive=True)
        return Symbol(name, nonnegative=True) if self.lower == 0 else Symbol(name, real=True)

    def requirements(self, name: str, symbol: Symbol) -> list[Requirement]:
        """The checks are unevaluated, or the symbol's own assumptions would prove them."""
        checks = []
        if self.lower is not None:
            comparison = Less if self.positive else LessEqual
            checks.append(comparison(S(self.lower), symbol, evaluate=False))
        if self.upper is not None:
            checks.append(LessEqual(symbol, S(self.upper), evaluate=False))
        if self.whole:
            checks.append(IsInteger(symbol, evaluate=False))
        return [Requirement(check, name, self.text) for check in checks]


REAL = Domain("may be any number")
POSITIVE = Domain("must be positive", lower=0, positive=True)
NONNEGATIVE = Domain("must not be negative", lower=0)
PROBABILITY = Domain("must be between 0 and 1", lower=0, upper=1)
INTEGER = Domain("must be a whole number", whole=True)
COUNT = Domain("must be a whole number, 0 or more", lower=0, whole=True)


@dataclass(frozen=True)
class Spelling:
    """A positive keyword parameter that stands in for another.

    `convert(keyword, *others)` gives the one replaced, and names the others that it needs.
    """

    replaces: str
    convert: Callable[..., Expr]


@dataclass(frozen=True)
class Law:
    """The formulas of a distribution, in the symbols that its declaration was called with.

    One tail is enough, where the other is accurate as its complement. The support is x's domain
    unless it is given.
    """

    log_density: Expr
    log_cdf: Expr | None = None
    log_sf: Expr | None = None
    draw: Callable[[Staged], Drawn] | None = None
    draw_between: Callable[[Staged, jit.Value, jit.Value], Drawn] | None = None
    support: tuple[Expr, Expr] | None = None
    requirements: list[Requirement] = field(default_factory=list)
    normalised: bool = True


def scalar(
    name: str, x: Domain, spellings: Mapping[str, Spelling] | None = None, **domains: Domain
) -> Callable[[Callable[..., Law]], Callable[..., Law]]:
    """Declare `name` by a function from `x` and its parameters to a Law, run on first use."""
    spelt = spellings or {}

    def register(law: Callable[..., Law]) -> Callable[..., Law]:
        DISTRIBUTIONS[name] = Distribution(
            name,
            summary=law.__doc__ or "",
            parameters=tuple(domains),
            spellings={keyword: spelling.replaces for keyword, spelling in spelt.items()},
            form=cache(partial(build_form, name, law, x, domains, spelt)),
        )
        return law

    return register


def build_form(
    name: str,
    declaration: Callable[..., Law],
    values: Domain,
    domains: Mapping[str, Domain],
    spellings: Mapping[str, Spelling],
    names: tuple[str, ...],
) -> ScalarForm:
    chosen = {given: POSITIVE if given in spellings else domains[given] for given in names}
    symbols = {given: domain.symbol(given) for given, domain in chosen.items()}
    x = values.symbol("x")
    law = declaration(x, *(_positional(given, symbols, spellings) for given in names))

    def staged(parameters: tuple[jit.Value, ...]) -> Staged:
        return Emitter(dict(zip(symbols.values(), map(jit.real, parameters), strict=True)).get)

    def draw(*parameters: jit.Value) -> Drawn:
        assert law.draw is not None
        return law.draw(staged(parameters))

    def draw_between(lower: jit.Value, upper: jit.Value, *parameters: jit.Value) -> Drawn:
        assert law.draw_between is not None
        return law.draw_between(staged(parameters), lower, upper)

    lower, upper = law.support or (
        S.NegativeInfinity if values.lower is None else S(values.lower),
        S.Infinity if values.upper is None else S(values.upper),
    )
    requirements = [
        requirement
        for given, domain in chosen.items()
        for requirement in domain.requirements(given, symbols[given])
    ]
    return ScalarForm(
        name,
        symbols,
        x,
        law.log_density,
        (*requirements, *law.requirements),
        lower,
        upper,
        discrete=values.whole,
        log_cdf=_tail(law.log_cdf, law.log_sf),
        log_sf=_tail(law.log_sf, law.log_cdf),
        draw=draw if law.draw else None,
        draw_between=draw_between if law.draw_between else None,
        normalised=law.normalised,
    )


def _positional(
    given: str, symbols: Mapping[str, Symbol], spellings: Mapping[str, Spelling]
) -> Expr:
    if given not in spellings:
        return symbols[given]
    convert = spellings[given].convert
    return convert(*(symbols[needed] for needed in inspect.signature(convert).parameters))


def _tail(given: Expr | None, other: Expr | None) -> Expr | None:
    return Log1mExp(other) if given is None and other is not None else given
