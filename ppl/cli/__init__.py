"""The `ppl` command. It imports little until it knows what is asked."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from ppl.cli.arguments import parse
from ppl.cli.status import Status
from ppl.errors import Error, Notice

_COLLECTION_THRESHOLD = 100_000  # Imports make many objects, and none of them is garbage.


def main() -> NoReturn:
    # Chains fill the cores themselves, and BLAS takes time to start threads of its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_COLLECTION_THRESHOLD)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    with contextlib.suppress(OSError, AttributeError):
        sys.stderr.flush()
    # Every file is closed by now. Tearing down SymPy and LLVM would only keep the user waiting.
    os._exit(status)


def run(words: Sequence[str]) -> int:
    """Carry out a command line, and return its exit status."""
    try:
        with warnings.catch_warnings():
            if not os.environ.get("PPL_DEBUG"):
                warnings.simplefilter("ignore")
            warnings.simplefilter("default", Notice)
            warnings.showwarning = _show_warning
            return _dispatch(words)
    except Error as error:
        _tell(str(error))
        return Status.REFUSED
    except MemoryError:
        _tell("error: out of memory\n  help: store less with --monitor, --draws or --thin")
        return Status.REFUSED
    except KeyboardInterrupt:
        _tell("interrupted")
        return Status.INTERRUPTED
    except Exception as error:
        if os.environ.get("PPL_DEBUG"):
            raise
        _tell(
            f"internal error: {type(error).__name__}: {error}\n"
            "  help: this is a bug in ppl, not in your model. Please report it, with the "
            "traceback that PPL_DEBUG=1 shows"
        )
        return Status.BUG


def _dispatch(words: Sequence[str]) -> int:
    from ppl.cli import commands

    try:
        arguments = parse(words)
    except SystemExit as stop:
        commands.show("", end="")
        return int(stop.code or 0)
    return getattr(commands, arguments.command)(arguments) or Status.DONE


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _tell(f"warning: {message}")


def _tell(text: str) -> None:
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr)
