"""A run: chains warmed up and sampled leg by leg, until there are enough draws or Ctrl-C."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from ppl.errors import DataError, Notice, UsageError
from ppl.graph.rows import Array
from ppl.results import Record, Summary, save
from ppl.results.files import PathLike
from ppl.run.blas import one_blas_thread
from ppl.run.crews import Inits, Threads, Workers, available_cores, uninterrupted
from ppl.run.legs import WarmUp
from ppl.run.options import DEFAULT_ESS, Options
from ppl.run.program import Engine, Posterior
from ppl.run.progress import Progress
from ppl.run.starts_inits import inits_at
from ppl.run.stopping import Pursuit
from ppl.run.store import Position, Store
from ppl.run.streams import Use, stream

CHECKPOINT_SECONDS = 5.0
_CHECKPOINT_SHARE = 0.05  # of the time, at most
_WARM_UP_LEGS = 16  # at least, since a sweep may become much dearer as steps are tuned
_FIRST_LEG_CELLS = 100_000
_LEG_GROWTH = 16


@dataclass
class Course:
    """Where a run is going. `goal` counts draws a chain, and is final unless it seeks an ESS."""

    seed: int
    ess: float
    warmup: int
    goal: int
    seeks_ess: bool
    warmed: int = 0
    sweeps: int = 0
    capped: bool = False


def sample(
    engine: Engine, options: Options, inits: Sequence[Inits]
) -> tuple[Record, Summary | None]:
    """A new run's record, and its summary if the run had to make one."""
    warmup = engine.sampler.default_warmup if options.warmup is None else options.warmup
    ess, draws = options.ess or DEFAULT_ESS, options.draws
    course = Course(options.seed, ess, int(warmup), draws or 0, draws is None)
    store = Store(engine, options.chains, Position(options.thin))
    store.reserve(course.goal)
    with closing(_Run(engine, options, course, store)) as run, one_blas_thread():
        run.crew.start(course.seed, inits)
        return run.finish()


def resume(posterior: Posterior, record: Record, options: Options) -> tuple[Record, Summary | None]:
    """Go on to `options.draws` or `options.ess`, or else to where the run was going."""
    settings, chains = record.settings, record.chain_count
    try:
        monitor = settings["monitor"] and tuple(settings["monitor"])
        engine = posterior.engine({tuple(names): kind for names, kind in settings["step"]}, monitor)
        course, pursuit = Course(**settings["course"]), settings["pursuit"]
        store = Store(engine, chains, Position(**settings["position"]))
        store.refill(record)
        same_code = settings.get("sampler") == engine.sampler.digest
        run = _Run(
            engine, options, course, store, Pursuit(**pursuit) if pursuit and same_code else None
        )
        if same_code:
            run.crew.restore([_snapshot(record, chain) for chain in range(chains)])
    except (LookupError, TypeError, ValueError) as error:
        cause = "this run cannot be resumed: the record of its chains is damaged"
        raise DataError(cause, help="sample again") from error
    with closing(run), one_blas_thread():
        run.redirect(options.draws, options.ess)
        if not same_code:
            run.start_again(record.states)
        return run.finish()


def save_checkpoint(record: Record, path: PathLike) -> bool:
    """Whether the run could be saved. A full disk must not cost the draws that are in memory."""
    try:
        save(record, path)
    except UsageError as error:
        warnings.warn(f"no checkpoint was saved: {error.cause}", Notice, stacklevel=1)
        return False
    return True


def _snapshot(record: Record, chain: int) -> dict[str, Any]:
    prefix = f"{chain}/"
    stored = record.checkpoint.items()
    return {key.removeprefix(prefix): each for key, each in stored if key.startswith(prefix)}


class _Run:
    def __init__(
        self,
        engine: Engine,
        options: Options,
        course: Course,
        store: Store,
        pursuit: Pursuit | None = None,
    ):
        self.engine, self.course, self.store, self.pursuit = engine, course, store, pursuit
        self.crew: Threads | Workers
        if options.executor is None:
            self.crew = Threads(engine, min(options.jobs or available_cores(), store.chains))
        else:
            self.crew = Workers(engine, options.executor)
        self._progress = Progress(options.quiet)
        self._path, self._next_save = options.checkpoint, time.monotonic() + CHECKPOINT_SECONDS
        self._leg_sweeps = 1.0 + _FIRST_LEG_CELLS // (1 + engine.posterior.graph.size)

    def close(self) -> None:
        self._progress.close()
        self.crew.close()

    def start_again(self, states: Array) -> None:
        """Tuning belongs to the code that did it, so other code warms up from the last states."""
        warnings.warn(
            "this run was made by another version of ppl or on another kind of processor, "
            "so its chains warm up again from their last stored states",
            Notice,
            stacklevel=4,
        )
        course, graph = self.course, self.engine.posterior.graph
        inits = [inits_at(graph, chain[-1]) if len(chain) else {} for chain in states]
        self.crew.start(int(stream(course.seed, Use.RESTART, course.sweeps).integers(2**53)), inits)
        course.warmed = 0

    def redirect(self, draws: int | None, ess: float | None) -> None:
        course, count = self.course, self.store.at.count
        if draws is not None:
            if draws < count:
                cause = f"the run already has {count:,} draws a chain"
                raise UsageError(cause, help="draws is the new total, so ask for more")
            course.goal, course.seeks_ess, self.pursuit = draws, False, None
        elif course.capped or ess not in (None, course.ess) or (ess and not course.seeks_ess):
            course.goal, course.seeks_ess, self.pursuit = count, True, None
            course.ess = ess or course.ess
        course.capped = False

    def finish(self) -> tuple[Record, Summary | None]:
        try:
            self._warm_up()
            if self.course.seeks_ess:
                return self._converge()
            self._draw()
            return self._record(interrupted=False), None
        except KeyboardInterrupt:
            return self._record(interrupted=True), None

    def _warm_up(self) -> None:
        course = self.course
        _, nothing = self.store.next_leg(0, 0)

        def done(sweeps: int) -> None:
            course.warmed += sweeps
            course.sweeps += sweeps

        while left := course.warmup - course.warmed:
            sweeps = min(left, int(self._leg_sweeps), 10 + course.warmup // _WARM_UP_LEGS)
            began = time.monotonic()
            self.crew.walk(WarmUp(course.warmup, sweeps), nothing, partial(done, sweeps))
            self._after_leg(sweeps, began)
            self._progress.show("Warming up", course.warmed, course.warmup)

    def _draw(self) -> None:
        course, store = self.course, self.store
        store.reserve(course.goal)

        def done(count: int) -> None:
            store.advance(count)
            course.sweeps += count * store.at.thin

        while left := course.goal - store.at.count:
            with uninterrupted():
                store.make_way(course.goal)
            most = min(left, 1 + int(self._leg_sweeps) // store.at.thin)
            leg, harvests = store.next_leg(most, course.goal)
            count, began = len(harvests[0].draws), time.monotonic()
            self.crew.walk(leg, harvests, partial(done, count))
            self._after_leg(count * leg.thin, began)
            self._progress.show("Sampling", store.at.count, course.goal)

    def _converge(self) -> tuple[Record, Summary]:
        course, store = self.course, self.store
        if self.pursuit is None:
            with uninterrupted():
                spent = course.ess, store, course.sweeps, self.crew.work
                self.pursuit = Pursuit.begin(*spent)
                course.goal = course.goal or self.pursuit.first_goal(*spent)
        while True:
            self._draw()
            self._progress.show("Checking", store.at.count, course.goal)
            record = self._record(interrupted=False)
            summary = Summary(record)
            if summary.verdict.shortfall <= 1:
                return record, summary
            with uninterrupted():
                goal = self.pursuit.extend(summary, store, course.sweeps, self.crew.work)
                course.goal, course.capped = goal or course.goal, goal is None
            if course.capped:
                record.settings["course"] = asdict(course)
                return record, summary
            del record, summary

    def _after_leg(self, sweeps: int, began: float) -> None:
        now = time.monotonic()
        fitting = sweeps * self.crew.leg_seconds / max(now - began, 1e-6)
        trusted = max(self._leg_sweeps, _LEG_GROWTH * sweeps)
        self._leg_sweeps = max(1.0, min(fitting, trusted))
        if self._path is not None and now >= self._next_save:
            save_checkpoint(self._record(interrupted=True), self._path)
            cost = time.monotonic() - now
            self._next_save = now + max(CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE)

    def _record(self, interrupted: bool) -> Record:
        posterior, course, at = self.engine.posterior, self.course, self.store.at
        source = posterior.program.tree.source
        return Record(
            **self.store.contents(),
            seed=course.seed,
            warmup=course.sweeps - at.count * at.thin,
            ess_target=course.ess,
            interrupted=interrupted,
            model_name=source.name,
            model_text=source.text,
            data=posterior.graph.data,
            observed=posterior.observed,
            settings={
                "dialect": posterior.program.dialect,
                "reading": posterior.number,
                "monitor": self.engine.monitor,
                "step": list(self.engine.forced.items()),
                "course": asdict(course),
                "sampler": self.engine.sampler.digest,
                "position": asdict(at),
                "pursuit": self.pursuit and asdict(self.pursuit),
            },
            checkpoint={
                f"{chain}/{key}": values
                for chain, snapshot in enumerate(self.crew.snapshots())
                for key, values in snapshot.items()
            },
        )
