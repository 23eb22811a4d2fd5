"""Writing a file whole or not at all, and finding out beforehand whether it can be written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ppl.errors import UsageError

PathLike = str | os.PathLike[str]


def check_writable(
    path: PathLike, inputs: Iterable[PathLike] = (), extensions: Sequence[str] = (".nc", ".csv")
) -> None:
    """Refuse a path that has none of the extensions, is one of the inputs, or cannot be written."""
    if Path(path).suffix.lower() not in extensions:
        hint = f"end the name with {' or '.join(extensions)}"
        raise UsageError("the file's extension names no known format", str(path), hint)
    with _scratch_beside(path) as (target, _):
        existing = filter(os.path.exists, map(os.path.expanduser, inputs))
        if target.exists() and any(map(target.samefile, existing)):
            hint = "choose another name"
            raise UsageError("the output would overwrite an input", str(path), hint)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is complete and on the disk."""
    with _scratch_beside(path) as (target, scratch):
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)


@contextmanager
def _scratch_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and a new empty one in its folder that lasts for the block."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    scratch = target.parent / f".ppl-{os.urandom(6).hex()}.tmp"
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            hint = "choose another name"
            raise UsageError("this exists and is not a file that can be written", str(path), hint)
        scratch.touch(exist_ok=False)
        try:
            yield target, scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        hint = "check that the folder exists, can be written to and has room"
        raise UsageError(f"cannot write the file: {reason}", str(path), hint) from error
