"""The conditions that array distributions share, as texts in the model language."""

from __future__ import annotations

from ppl.distributions.declaration import COUNT, NONNEGATIVE, POSITIVE
from ppl.distributions.forms import Requirement

_ROUNDING = 1e-6


def near(left: str, right: str) -> str:
    """Equality, but for the digits that a data file may have dropped."""
    return f"abs({left} - {right}) <= {_ROUNDING}"


def positive(name: str) -> Requirement:
    return Requirement(f"{name} > 0", name, POSITIVE.text)


def nonnegative(name: str) -> Requirement:
    return Requirement(f"{name} >= 0", name, NONNEGATIVE.text)


def count(name: str) -> Requirement:
    return Requirement(f"is_integer({name}) and {name} >= 0", name, COUNT.text)


def definite(name: str) -> Requirement:
    return Requirement(f"logdet({name}) > -1e300", name, "must be symmetric and positive definite")
