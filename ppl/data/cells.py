"""Whether a column of text cells holds numbers, labels, or numbers and a mistake."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ppl.data.part import Column
from ppl.errors import DataError

MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_WORDS = {
    **dict.fromkeys(MISSING, math.nan),
    **dict.fromkeys(("TRUE", "True", "true"), 1.0),
    **dict.fromkeys(("FALSE", "False", "false"), 0.0),
}
# An amount with separators, a currency or a unit. It is no label, and its value is a guess.
_AMOUNT = re.compile(
    r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,'’ ]*+(?:[eE][-+]?\d+)?\)?-?(?:[%$€£¥]|(?<= )[^\W\d]{1,3})?"
    r"|[-+]?\d+[.,]\d+ ?[^\W\d]+"
)


def number(cell: str, decimal: str = ".") -> float | None:
    """The value of a cell: NaN if it is missing, None if it is a word."""
    cell = cell.strip()
    if cell in _WORDS:
        return _WORDS[cell]
    if "_" in cell or (decimal == "," and "." in cell):
        return None
    try:
        return float(cell.replace(decimal, ".").replace("−", "-"))
    except ValueError:
        return None


def interpret(
    name: str,
    cells: Sequence[str],
    codes: NDArray[np.intp],
    where: Callable[[int], str],
    decimal: str = ".",
) -> Column:
    """The column whose element i is `cells[codes[i]]`. `where(i)` names that element's place.

    It is labels only when words outnumber numbers, among both its elements and its distinct
    cells, and any numbers are whole. Otherwise its first word is an error.
    """
    if {cell.strip() for cell in cells[:20]}.difference(MISSING) == {"T", "F"}:
        cells = [{"T": "1", "F": "0"}.get(cell.strip(), cell) for cell in cells]
    parsed = [number(cell, decimal) for cell in cells]
    values = np.array(parsed, dtype=float)
    is_word = np.array([value is None for value in parsed], dtype=bool)
    if not is_word.any():
        return Column(np.asarray(values[codes]))

    is_amount = np.zeros_like(is_word)
    is_amount[is_word] = [bool(_AMOUNT.fullmatch(_tidy(cell))) for cell in compress(cells, is_word)]
    is_number = ~np.isnan(values)
    votes = np.where(is_number | is_amount, -1, is_word)
    if votes.sum() > 0 and votes[codes].sum() > 0 and _whole(values[is_number]):
        return _labelled(cells, codes)

    position = int(is_word[codes].argmax())
    code = int(codes.flat[position])
    mark = "comma" if decimal == "," else "point"
    fix = "write a number there, or NA if the value is missing"
    if is_amount[code]:
        fix = f"write a plain number with a decimal {mark}, and no unit or thousands separator"
    cause = f"'{name}' holds numbers, but {where(position)} has {cells[code].strip()[:40]!r}"
    raise DataError(cause, help=fix)


def _whole(values: NDArray[np.float64]) -> bool:
    return bool((values == np.floor(values)).all())


def _tidy(cell: str) -> str:
    """One spelling for texts that look the same."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def _labelled(cells: Sequence[str], codes: NDArray[np.intp]) -> Column:
    texts = tuple(map(_tidy, cells))
    labels = tuple(sorted(set(texts).difference(MISSING)))
    return Column(np.asarray(codes + 1, dtype=float), texts).recoded(labels)
