"""What the rest of the compiler knows about a distribution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from sympy import Expr, Symbol

from ppl import jit
from ppl.distributions.spaces import Space


class Drawn(NamedTuple):
    """A staged draw, with log x and log(1 - x) where x itself may have rounded them away."""

    value: jit.Value
    log: jit.Value | None = None
    log1m: jit.Value | None = None


@dataclass(frozen=True)
class Requirement:
    """A condition on the arguments, which messages word as "`parameter` `text`".

    `holds` is a 0/1-valued expression in a scalar form, and a text in an array form.
    """

    holds: Any
    parameter: str
    text: str


@dataclass(frozen=True, eq=False)
class ScalarForm:
    """A distribution of one number given numbers, under one spelling of its parameters.

    `log_density` holds on the closed interval `lower..upper`, where the requirements are met.
    `log_cdf` and `log_sf` are log P(X ≤ x) and log P(X > x) there, and at `lower - 1` for counts.
    `draw(*parameters)` is staged. So is `draw_between(lower, upper, *parameters)`, which a form
    has when it knows a better way than inversion to draw from a part of its support.
    A `mixed` form has atoms on its bounds.
    """

    name: str
    parameters: dict[str, Symbol]
    x: Symbol
    log_density: Expr
    requirements: tuple[Requirement, ...]
    lower: Expr
    upper: Expr
    discrete: bool
    log_cdf: Expr | None
    log_sf: Expr | None
    draw: Callable[..., Drawn] | None
    draw_between: Callable[..., Drawn] | None = None
    mixed: bool = False
    normalised: bool = True


@dataclass(frozen=True, eq=False)
class ArrayForm:
    """A distribution with an array for its value or for a parameter.

    Its formulas are texts in the model language, over `x`, the `parameters` (name to rank) and
    the `definitions`. The log density is the sum of all elements of all `terms`. Every axis of
    `x` and of the `sized` parameters has one length, n.

    `draw(x, log_x, work, n, *arguments)` is staged. It may overwrite its array arguments and
    4n² + 8n reals of `work`, fills `log_x` for a simplex alone, and gives NaN for invalid
    arguments.
    """

    name: str
    parameters: dict[str, int]
    rank: int
    sized: tuple[str, ...]
    terms: tuple[str, ...]
    requirements: tuple[Requirement, ...]
    draw: Callable[..., None] | None
    definitions: dict[str, str] = field(default_factory=dict)
    lower: str | None = None
    upper: str | None = None
    discrete: bool = False
    space: Space | None = None
    normalised: bool = True


@dataclass(frozen=True, eq=False)
class Distribution:
    """A name that may follow `~`.

    `spellings` maps each alternative keyword to the positional parameter that it replaces.
    `form(names)` takes the names in positional order, and builds each form once.
    """

    name: str
    summary: str
    parameters: tuple[str, ...]
    spellings: dict[str, str]
    form: Callable[[tuple[str, ...]], ScalarForm | ArrayForm]


DISTRIBUTIONS: dict[str, Distribution] = {}


def array(
    name: str, *parameters: str, **spellings: str
) -> Callable[[Callable[..., ArrayForm]], Callable[..., ArrayForm]]:
    """Declare `name` by a function from the names that its parameters are given by to a form."""

    def register(build: Callable[..., ArrayForm]) -> Callable[..., ArrayForm]:
        form = cache(lambda names: build(*names))
        DISTRIBUTIONS[name] = Distribution(name, build.__doc__ or "", parameters, spellings, form)
        return build

    return register
