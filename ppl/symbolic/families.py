"""Names a distribution from its sufficient statistics and its support."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import sympy
from sympy import Expr, S

from ppl.algebra import Log, Log1p
from ppl.distributions import DISTRIBUTIONS, ScalarForm
from ppl.distributions.tails import log_rising
from ppl.graph import Leaf
from ppl.symbolic.statistics import power_of

X = Leaf("x#0", real=True)  # stands for the unknown in statistics


@dataclass(frozen=True)
class Family:
    """X**power has the distribution `name`, where the log density of X is Σ coefficient·statistic.

    `arguments` maps the coefficients to the distribution's parameters. `growth` maps those, and
    their increases, to the rise in the log normaliser, with no cancellation for large shapes.
    """

    name: str
    statistics: tuple[Expr, ...]
    arguments: Callable[..., dict[str, Expr]]
    power: Expr = S.One
    growth: Callable[..., Expr] | None = None

    @property
    def coefficients(self) -> tuple[Expr, ...]:
        return sympy.symbols(f"coefficient:{len(self.statistics)}", real=True)

    @property
    def form(self) -> ScalarForm:
        form = DISTRIBUTIONS[self.name].form(tuple(self.arguments(*self.coefficients)))
        assert isinstance(form, ScalarForm)
        return form


def _gamma(power: Expr) -> Family:
    name, second = ("Gamma", "rate") if power > 0 else ("InverseGamma", "scale")
    return Family(
        name,
        (Log(X), X**power),
        lambda on_log, on_power: {"shape": (on_log + 1) / power, second: -on_power},
        abs(power),
        lambda a, b, more_a, more_b: (
            log_rising(a, more_a) - a * Log1p(more_b / b) - more_a * Log(b + more_b)
        ),
    )


NORMAL = Family(
    "Normal",
    (X, X**2),
    lambda on_x, on_square: {"mean": on_x / (-2 * on_square), "precision": -2 * on_square},
)
BETA = Family(
    "Beta",
    (Log(X), Log(1 - X)),
    lambda on_log, on_rest: {"a": on_log + 1, "b": on_rest + 1},
    growth=lambda a, b, more_a, more_b: (
        log_rising(a, more_a) + log_rising(b, more_b) - log_rising(a + b, more_a + more_b)
    ),
)


def recognise(statistics: Collection[Expr], low: float, high: float) -> Family | None:
    """The family that has these statistics of X, on a support within `low..high`."""
    powers = [power for each in statistics if (power := power_of(each, X)) is not None]
    candidates = [NORMAL] if X**2 in statistics else []
    if low >= 0:
        candidates += [_gamma(power) for power in powers] + [BETA] * bool(high <= 1)
    return next((f for f in candidates if set(statistics) <= set(f.statistics)), None)
