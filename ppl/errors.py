"""Everything a user can get wrong, and the place in their files where they did."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

_LONGEST_LINE = 160


@dataclass(frozen=True)
class Source:
    """A user's text, and the name that messages call it by."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start:stop` of a source."""

    source: Source
    start: int
    stop: int

    @property
    def text(self) -> str:
        """What the user wrote here, on one line."""
        return " ".join(self.source.text[self.start : self.stop].split())

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The span's first line, or the part of a long one that shows it, over a row of carets."""
        skipped = max(0, self.column - _LONGEST_LINE // 2)
        indent = self.column - 1 - skipped
        begin = self.start - indent
        line = self.source.text[begin : begin + _LONGEST_LINE].partition("\n")[0].rstrip()
        line = "".join(letter if letter.isprintable() else " " for letter in line)
        carets = "^" * max(1, min(self.stop - self.start, len(line) - indent))
        number = str(self.line)
        return f"  {number} | {line}\n  {' ' * len(number)} | {' ' * indent}{carets}"


class Error(Exception):
    """A fault in what the user gave: its cause, its place (a span or a file) and its fix."""

    def __init__(self, cause: str, place: Span | str | None = None, help: str | None = None):
        super().__init__(cause, place, help)
        self.cause, self.place, self.help = cause, place, help

    def __str__(self) -> str:
        lines = [f"{self.place}: error: {self.cause}" if self.place else f"error: {self.cause}"]
        if isinstance(self.place, Span):
            lines.append(self.place.excerpt())
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)


class ModelError(Error):
    """The model cannot be read, or does not define a distribution with these data."""


class DataError(Error):
    """A file or value cannot be read as data, or does not fit the model."""


class UsageError(Error):
    """An option or argument is wrong."""


class SamplingError(Error):
    """A chain could not start, or met a value that the model does not allow."""


class Notice(UserWarning):
    """Something the user should know, which does not stop the work."""


class ConvergenceWarning(Notice):
    """The draws may not represent the posterior."""


def closest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is probably a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def suggest(name: str, candidates: Iterable[str], otherwise: str | None = None) -> str | None:
    """A help line that offers the closest candidate."""
    match = closest(name, candidates)
    return f"did you mean '{match}'?" if match else otherwise
