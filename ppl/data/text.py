"""A user's file as bytes or text."""

from __future__ import annotations

import os
from pathlib import Path

import charset_normalizer

from ppl.errors import DataError, UsageError

MOST_BYTES = 2**30
# Left to choose among all code pages, the detector reads short Western texts as Asian ones.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The content of a file or pipe of at most `MOST_BYTES`."""
    try:
        with Path(path).expanduser().open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            content = file.read(MOST_BYTES + 1) if size <= MOST_BYTES else b""
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise UsageError(
            f"cannot read the file: {reason.lower()}", os.fspath(path)[:200], "check the path"
        ) from None
    if max(size, len(content)) > MOST_BYTES:
        raise DataError("the file is larger than the limit of 1 GiB", os.fspath(path))
    return content


def decode(content: bytes, origin: str) -> str:
    """Text with no byte-order mark, whose lines end in a line feed."""
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10).best()
    if match is None or "\0" in str(match):
        raise DataError("this is not a text file", origin, "save it as text in UTF-8")
    return str(match).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, however its editor saved it."""
    return decode(read_bytes(path), os.fspath(path))
