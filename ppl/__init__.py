"""A probabilistic programming language that compiles models to fast samplers.

    fit = ppl.compile(text).sample(data, seed=1)

Each name imports what it needs when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ppl.errors import (
    ConvergenceWarning,
    DataError,
    Error,
    ModelError,
    Notice,
    SamplingError,
    UsageError,
)

if TYPE_CHECKING:
    from ppl.distributions import declare
    from ppl.model.compiling import compile
    from ppl.model.fit import Fit, compare, load
    from ppl.model.markov import stationary
    from ppl.model.model import Model
    from ppl.model.simulation import Simulation

__version__ = "0.2.0"

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "Error",
    "Fit",
    "Model",
    "ModelError",
    "Notice",
    "SamplingError",
    "Simulation",
    "UsageError",
    "compare",
    "compile",
    "declare",
    "load",
    "stationary",
]

_HOMES = {
    "Fit": "ppl.model.fit",
    "Model": "ppl.model.model",
    "Simulation": "ppl.model.simulation",
    "compare": "ppl.model.fit",
    "compile": "ppl.model.compiling",
    "declare": "ppl.distributions",
    "load": "ppl.model.fit",
    "stationary": "ppl.model.markov",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ppl' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
