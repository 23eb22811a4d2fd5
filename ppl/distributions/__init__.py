"""Each distribution, declared once: its parameters, support, log density, tails and draw."""

# Importing a module of declarations enters them in DISTRIBUTIONS.
from ppl.distributions import (  # noqa: F401
    choices,
    counts,
    improper,
    matrices,
    multivariate,
    positive,
    real,
)
from ppl.distributions.custom import Declaration, declare, declared
from ppl.distributions.forms import (
    DISTRIBUTIONS,
    ArrayForm,
    Distribution,
    Drawn,
    Requirement,
    ScalarForm,
)
from ppl.distributions.inversion import quantile
from ppl.distributions.spaces import CORRELATION, COVARIANCE, SIMPLEX, ZERO_SUM, Space
from ppl.distributions.wrappers import censored, constrained, truncated

__all__ = [
    "CORRELATION",
    "COVARIANCE",
    "DISTRIBUTIONS",
    "SIMPLEX",
    "ZERO_SUM",
    "ArrayForm",
    "Declaration",
    "Distribution",
    "Drawn",
    "Requirement",
    "ScalarForm",
    "Space",
    "censored",
    "constrained",
    "declare",
    "declared",
    "quantile",
    "truncated",
]
