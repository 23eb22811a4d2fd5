"""A model's text, and what has lately been built from it for some data."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from ppl.data import Dataset
from ppl.distributions import Declaration, declared
from ppl.graph import Graph, build, statements
from ppl.run.blas import one_blas_thread
from ppl.run.monitors import Monitors
from ppl.run.options import Forced
from ppl.run.readings import choose_reading, has_random_prelude
from ppl.run.sampler import Sampler
from ppl.syntax import parse
from ppl.syntax.tree import Reading, Tree

Value = TypeVar("Value")
_REMEMBERED = 4
_BUILDING = threading.RLock()  # Neither SymPy's caches nor LLVM may be shared between threads.


class Recent(Generic[Value]):
    """The values most lately asked for."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with _BUILDING:
            if key not in self._values:
                self._values[key] = make()
                if len(self._values) > _REMEMBERED:
                    self._values.popitem(last=False)
            self._values.move_to_end(key)
            return self._values[key]


class Program:
    """A parsed model. It is pickled as its text, which each process parses once."""

    def __init__(self, tree: Tree, dialect: str | None):
        self.tree, self.dialect = tree, dialect
        self._posteriors: Recent[Posterior] = Recent()
        self._random_prelude = has_random_prelude(tree)

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.tree.source
        return _received, (source.text, source.name, self.dialect, declared())

    @cached_property
    def names(self) -> set[str]:
        return set().union(*map(statements.mentioned, self.tree.readings))

    def given(self, data: Dataset, seed: int) -> Posterior:
        """The model with a user's data. The seed matters only to random draws in a data block."""
        key = (fingerprint(data), seed if self._random_prelude else None, declared())
        return self._posteriors.get(
            key, lambda: Posterior(self, *choose_reading(self.tree, data, seed))
        )

    def given_again(self, data: Dataset, number: int) -> Posterior:
        """One reading of the model, with data that already hold what its data block made."""
        key = (number, fingerprint(data), None, declared())
        return self._posteriors.get(
            key, lambda: Posterior(self, number, build(self.tree.readings[number], data))
        )


@lru_cache(maxsize=_REMEMBERED)
def parsed(text: str, name: str, dialect: str | None) -> Program:
    return Program(parse(text, name, dialect), dialect)


def _received(
    text: str, name: str, dialect: str | None, declarations: tuple[Declaration, ...]
) -> Program:
    with _BUILDING:
        for declaration in declarations:
            declaration.register()
        return parsed(text, name, dialect)


def fingerprint(data: Dataset) -> bytes:
    """Equal for equal data, wherever they came from."""
    shapes = sorted((name, values.shape) for name, values in data.arrays.items())
    faults = sorted((name, str(fault)) for name, fault in data.faults.items())
    digest = hashlib.sha256(ascii((shapes, sorted(data.labels.items()), faults)).encode())
    for name, _ in shapes:
        digest.update(np.ascontiguousarray(data.arrays[name]).data)
    return digest.digest()


@dataclass(eq=False)
class Posterior:
    """Reading `number` of a program, with data."""

    program: Program
    number: int
    graph: Graph
    _samplers: Recent[Sampler] = field(default_factory=Recent)
    _engines: Recent[Engine] = field(default_factory=Recent)

    def __reduce__(self) -> tuple[Any, ...]:
        data = self.graph.data
        return self.program.given_again, (Dataset(data.arrays, data.labels), self.number)

    @property
    def reading(self) -> Reading:
        return self.program.tree.readings[self.number]

    @cached_property
    def observed(self) -> tuple[str, ...]:
        """The arrays of the data that hold observations."""
        names = self.graph.names_of(np.flatnonzero(self.graph.observed))
        return tuple(name for name in names if name in self.graph.data.arrays)

    def sampler(self, forced: Forced) -> Sampler:
        with one_blas_thread():
            return self._samplers.get(tuple(forced.items()), lambda: Sampler(self.graph, forced))

    def engine(self, forced: Forced, monitor: tuple[str, ...] | None) -> Engine:
        key = (tuple(forced.items()), monitor)
        return self._engines.get(key, lambda: Engine(self, forced, monitor))


class Engine:
    """All the compiled code of a run."""

    def __init__(self, posterior: Posterior, forced: Forced, monitor: tuple[str, ...] | None):
        self.posterior, self.forced, self.monitor = posterior, forced, monitor
        self.monitors = Monitors(posterior.graph, monitor)
        self.sampler = posterior.sampler(forced)
        self.recorder = self.sampler.recorder(self.monitors.cells)
        self.unknowns = int(posterior.graph.unknown.sum())
