"""Arrays as text, in bulk. Each number has the fewest digits that read back to the same float."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ppl.results.record import Floats


def json_array(values: ArrayLike) -> bytes:
    """Nested JSON lists, with null for what is not finite, and no `.0` after a whole number."""
    import orjson

    text = orjson.dumps(np.ascontiguousarray(values, float), option=orjson.OPT_SERIALIZE_NUMPY)
    return text.replace(b".0,", b",").replace(b".0]", b"]")


def delimited(rows: Floats, delimiter: bytes) -> bytes:
    """A line for each row of a matrix. What is not finite is `nan`, `inf` or `-inf`."""
    text = json_array(rows)[2:-2].replace(b"],[", b"\n").replace(b",", delimiter) + b"\n"
    unusual = tuple(rows[~np.isfinite(rows)].tolist())
    return text.replace(b"null", b"%r") % unusual if unusual else text
