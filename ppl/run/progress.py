"""A progress bar on standard error, for terminals."""

from __future__ import annotations

import sys
import time
from typing import Any

_QUIET_SECONDS = 0.5  # A quicker run shows nothing, and so never imports rich.


class Progress:
    def __init__(self, quiet: bool):
        self._wanted = not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def show(self, stage: str, done: int, total: int) -> None:
        if not self._wanted or time.monotonic() < self._due:
            return
        if self._bar is None:
            self._bar = _new_bar()
            self._bar.add_task(stage)
            self._bar.start()
        [task] = self._bar.tasks
        if (task.description, task.total) != (stage, total):
            self._bar.reset(task.id, description=stage, total=total, completed=done)
        self._bar.update(task.id, completed=done, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()


def _new_bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
