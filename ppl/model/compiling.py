"""Text to a model. A syntax error is found before NumPy and SymPy are imported."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ppl.errors import UsageError
from ppl.syntax import parse

if TYPE_CHECKING:
    from ppl.model.model import Model


def compile(
    text: str | os.PathLike[str], name: str | None = None, dialect: str | None = None
) -> Model:
    """The model in a text, or in the file at a `Path`, which messages call `name`.

    `dialect` is "jags" or "bugs", for a text to which those programs give different meanings.
    """
    if isinstance(text, os.PathLike):
        from ppl.data import read_text

        text, name = read_text(text), name or os.fspath(text)
    elif not isinstance(text, str):
        raise UsageError(f"a model is a text or a Path, not a value of type {type(text).__name__}")
    elif not set("~=<\n") & set(text) and os.path.isfile(text):
        hint = f"write ppl.compile(pathlib.Path({text!r}))"
        raise UsageError("this is the name of a file, not the text of a model", help=hint)
    tree = parse(text, str(name or "model"), dialect)

    from ppl.model.model import Model

    return Model(tree, dialect)
