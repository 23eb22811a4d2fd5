"""What a user may ask of a run, checked."""

from __future__ import annotations

import math
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from ppl.errors import UsageError, suggest

DEFAULT_ESS = 1000
MOST_CHAINS = 1024
MOST_SWEEPS = 10**12
MOST_ESS = 10**8

Forced = dict[tuple[str, ...], str]


@dataclass
class Options:
    """The keywords of `Model.sample` that shape a run. Making one checks them."""

    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    ess: float | None = None
    thin: int = 1
    seed: Any = None
    monitor: Any = None
    step: Any = field(default_factory=dict)
    init: Any = None
    jobs: int | None = None
    executor: Executor | None = None
    checkpoint: str | os.PathLike[str] | None = None
    check: bool = True
    quiet: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any], allowed: Iterable[str] = ()) -> Options:
        """From keywords, of which None means the default."""
        known = list(allowed) or [each.name for each in fields(cls)]
        for name in given:
            if name not in known:
                hint = suggest(name, known, f"the options are {', '.join(known)}")
                raise UsageError(f"there is no option '{name}'", help=hint)
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        self.chains = whole("chains", self.chains, 1, MOST_CHAINS)
        self.thin = whole("thin", self.thin, 1, 2**31 - 1)
        self.seed = seed_of(self.seed)
        for name, least in ("warmup", 0), ("draws", 1), ("jobs", 1):
            if getattr(self, name) is not None:
                setattr(self, name, whole(name, getattr(self, name), least))
        if self.ess is not None:
            self.ess = float(whole("ess", self.ess, 1, MOST_ESS))
            if self.draws is not None:
                raise UsageError("draws and ess both say when to stop", help="give only one")
        self.monitor = monitored_names(self.monitor)
        self.step = forced_steps(self.step)
        if self.executor is not None and not callable(getattr(self.executor, "submit", None)):
            raise UsageError("executor must be a concurrent.futures.Executor or a Dask client")
        if self.checkpoint is not None:
            self.checkpoint = path_of("checkpoint", self.checkpoint)
        if not self.check and self.draws is None:
            raise UsageError("check=False needs a fixed number of draws", help="give draws too")


def whole(name: str, value: Any, least: int, most: int = MOST_SWEEPS) -> int:
    """A count, which may be written as a float such as 1e6."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and value == math.floor(value)):
        cause = f"{name} must be a whole number from {least} to {most:,}, not {value!r:.40}"
        raise UsageError(cause)
    return int(value)


def seed_of(seed: Any) -> int:
    """The given seed, or a new one."""
    if seed is None:
        return secrets.randbelow(10**9)
    if not isinstance(seed, Integral) or isinstance(seed, bool) or not 0 <= int(seed) < 2**128:
        raise UsageError(f"the seed must be a whole number from 0 to 2^128 - 1, not {seed!r:.40}")
    return int(seed)


def path_of(name: str, path: Any) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"{name} must be a file's path, not {path!r:.40}")
    return os.path.expanduser(path)


def _names(option: str, given: Any) -> tuple[str, ...]:
    """Names from a text or several, each split at the commas outside brackets."""
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"{option} takes names as text, not {given!r:.40}")
    pieces = (piece for text in texts for piece in re.findall(r"(?:\[[^\]]*\]?|[^,])+", text))
    names = tuple(dict.fromkeys(filter(None, map(str.strip, pieces))))
    if not names:
        raise UsageError(f"{option} names nothing", help="give a name, or leave it out")
    return names


def monitored_names(monitor: Any) -> tuple[str, ...] | None:
    return None if monitor is None else _names("monitor", monitor)


def forced_steps(step: Any) -> Forced:
    """From `{"x1,x2": "slice"}`, `{("x1", "x2"): "slice"}`, `"x1,x2=slice"` or a list of texts."""
    if isinstance(step, Mapping):
        pairs = list(step.items())
    else:
        texts = step if isinstance(step, list | tuple) else [] if step is None else [step]
        pairs = [str(text).partition("=")[::2] for text in texts]
    forced: Forced = {}
    for names, kind in pairs:
        if not isinstance(kind, str) or not kind.strip():
            hint = "write NAME=KIND, as in x1,x2=metropolis"
            raise UsageError(f"the step for {names!r:.40} has no kind", help=hint)
        if forced.setdefault(_names("step", names), kind.strip()) != kind.strip():
            raise UsageError(f"{names!r:.40} is given two kinds of step", help="choose one")
    return forced
