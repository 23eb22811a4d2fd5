"""Who walks the legs: threads of this process, or the workers of an executor."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppl.errors import SamplingError
from ppl.graph.rows import Array
from ppl.run.blas import one_blas_thread
from ppl.run.legs import Harvest, Leg
from ppl.run.options import Forced
from ppl.run.program import Engine, Posterior
from ppl.run.streams import Use, stream

Snapshot = dict[str, Array]
Inits = dict[str, Array]


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off until the block ends."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = []
    signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


class Threads:
    """Chains that stay in this process and write straight into the store."""

    leg_seconds = 0.4

    def __init__(self, engine: Engine, jobs: int):
        self._engine = engine
        self._pool = ThreadPoolExecutor(jobs, "ppl-chain") if jobs > 1 else None
        self._map: Callable[..., Iterator[Any]] = self._pool.map if self._pool else map
        self._chains: list[Any] = []

    def start(self, seed: int, inits: Sequence[Inits]) -> None:
        generators = [stream(seed, Use.CHAIN, number) for number in range(len(inits))]
        self._chains = list(map(self._engine.sampler.start, generators, inits))

    def restore(self, snapshots: Sequence[Snapshot]) -> None:
        self._chains = list(map(self._engine.sampler.restore, snapshots))

    def walk(self, leg: Leg, harvests: Sequence[Harvest], done: Callable[[], None]) -> None:
        """Walk the leg and call `done`: both or, if Ctrl-C comes first, neither."""
        with uninterrupted():
            list(self._map(leg.walk, [self._engine] * len(harvests), self._chains, harvests))
            done()

    @property
    def work(self) -> float:
        """That of the busiest chain."""
        return float(max(chain.work for chain in self._chains))

    def snapshots(self) -> list[Snapshot]:
        return [chain.snapshot() for chain in self._chains]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


Job = tuple[Posterior, Forced, tuple[str, ...] | None]


class Workers:
    """Chains that travel as snapshots. A task is a pure function, so it may be lost and rerun."""

    leg_seconds = 3.0

    def __init__(self, engine: Engine, executor: Any):
        self._job: Job = (engine.posterior, engine.forced, engine.monitor)
        self._executor = executor
        self._snapshots: list[Snapshot] = []
        self.work = 0.0

    def start(self, seed: int, inits: Sequence[Inits]) -> None:
        tasks = [(self._job, seed, number, each) for number, each in enumerate(inits)]
        self._snapshots = self._gather(_start, tasks)

    def restore(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = list(snapshots)
        posterior, forced, _ = self._job
        self.work = float(max(posterior.sampler(forced).restore(each).work for each in snapshots))

    def walk(self, leg: Leg, harvests: Sequence[Harvest], done: Callable[[], None]) -> None:
        tasks = [
            (self._job, leg, snapshot, len(harvest.draws), len(harvest.states), harvest.moments)
            for snapshot, harvest in zip(self._snapshots, harvests, strict=True)
        ]
        results = self._gather(_walk, tasks)
        with uninterrupted():
            self._snapshots = [snapshot for snapshot, _, _ in results]
            self.work = float(max(work for _, work, _ in results))
            for harvest, (_, _, found) in zip(harvests, results, strict=True):
                for target, values in zip(harvest, found, strict=True):
                    target[...] = values
            done()

    def _gather(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        with submitted(self._executor, function, tasks) as futures:
            return [result_of(future) for future in futures]

    def snapshots(self) -> list[Snapshot]:
        return self._snapshots

    def close(self) -> None:
        """The executor is the caller's."""


class _Task:
    """A call that a scheduler cannot look into, and so will not take apart or hash."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]):
        self.function, self.arguments = function, arguments

    def __call__(self) -> Any:
        with one_blas_thread():
            return self.function(*self.arguments)


@contextmanager
def submitted(
    executor: Any, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]
) -> Iterator[list[Any]]:
    """A future for each tuple of arguments. Those unfinished after the block are cancelled."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    futures: list[Any] = []
    try:
        try:
            futures.extend(executor.submit(_Task(function, each)) for each in tasks)
        except RuntimeError as error:
            raise SamplingError(f"the executor takes no work: {error}") from error
        yield futures
    finally:
        for future in futures:
            future.cancel()


def result_of(future: Any) -> Any:
    killed = getattr(sys.modules.get("distributed"), "KilledWorker", BrokenExecutor)
    try:
        return future.result()
    except (BrokenExecutor, CancelledError, OSError, killed) as error:
        raise SamplingError(f"the executor lost a task: {error!r}") from error


def _start(job: Job, seed: int, number: int, inits: Inits) -> Snapshot:
    posterior, forced, _ = job
    return posterior.sampler(forced).start(stream(seed, Use.CHAIN, number), inits).snapshot()


def _walk(
    job: Job, leg: Leg, snapshot: Snapshot, draws: int, states: int, moments: Array
) -> tuple[Snapshot, float, Harvest]:
    posterior, forced, monitor = job
    engine = posterior.engine(forced, monitor)
    harvest = Harvest(
        np.empty((draws, engine.monitors.width)),
        np.empty(draws, np.int32),
        np.empty((states, engine.unknowns)),
        moments.copy(),
    )
    chain = engine.sampler.restore(snapshot)
    leg.walk(engine, chain, harvest)
    return chain.snapshot(), chain.work, harvest
