"""Factors that stand where a distribution would: a flat prior, and pure likelihoods."""

from __future__ import annotations

from sympy import Expr, S

from ppl.algebra import Abs, Floor, IfElse, LessEqual
from ppl.distributions.declaration import INTEGER, REAL, Law, scalar
from ppl.distributions.forms import Drawn


@scalar("Flat", REAL)
def flat(x: Expr) -> Law:
    """The improper prior with the same density everywhere."""
    return Law(S.Zero, normalised=False)


@scalar("LogLikelihood", REAL, value=REAL)
def log_likelihood(x: Expr, value: Expr) -> Law:
    """Adds `value` to the log density, whatever is observed."""
    return Law(value, normalised=False)


@scalar("Rounded", REAL, value=REAL, digits=INTEGER)
def rounded(x: Expr, value: Expr, digits: Expr) -> Law:
    """`value` rounded to `digits` decimal places, with halves going up."""
    power = Floor(10 ** Abs(digits) + S.Half)  # Exact, as a negative or computed power is not.
    coarse, fine = Floor(value / power + S.Half) * power, Floor(value * power + S.Half) / power
    return _exactly(x, IfElse(LessEqual(digits, S.Zero), coarse, fine))


@scalar("Sum", REAL, value=REAL)
def total(x: Expr, value: Expr) -> Law:
    """Exactly `value`, which is usually a sum of unknowns."""
    return _exactly(x, value)


def _exactly(x: Expr, value: Expr) -> Law:
    """A likelihood of 1 where x is `value` but for rounding error, and 0 elsewhere."""
    agrees = LessEqual(Abs(x - value), 1e-12 * (1 + Abs(x)))
    return Law(
        IfElse(agrees, S.Zero, S.NegativeInfinity),
        draw=lambda at: Drawn(at(value)),
        normalised=False,
    )
