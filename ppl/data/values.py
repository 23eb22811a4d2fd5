"""Python values and JSON as columns. Nothing here imports pandas."""

from __future__ import annotations

import json
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.data.cells import interpret
from ppl.data.part import MOST_DIMENSIONS, Column, Part, check_size
from ppl.errors import DataError, Source, Span

_PLAIN = {int, float, bool, type(None)}
_PANDAS_MISSING = ("NAType", "NaTType")


class _Repeating(dict[str, Any]):
    """A JSON object that has some key twice, with all its pairs."""

    def __init__(self, pairs: list[tuple[str, Any]]):
        super().__init__(pairs)
        self.pairs = pairs


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else _Repeating(pairs)


def parse_json(source: Source) -> Any:
    try:
        return json.loads(source.text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise DataError(
            f"this is not valid JSON: {error.msg[0].lower()}{error.msg[1:]}",
            Span(source, error.pos, error.pos + 1),
            'JSON data look like {"N": 3, "y": [1.5, null, 2]}, with null for a missing value',
        ) from None
    except (RecursionError, ValueError):
        raise DataError("the JSON is nested too deeply or has a huge number", source.name) from None


def json_part(source: Source) -> Part:
    content = parse_json(source)
    if isinstance(content, dict):
        pairs = content.pairs if isinstance(content, _Repeating) else content.items()
        return mapping_part(pairs, source.name)
    if isinstance(content, list) and content and all(isinstance(row, dict) for row in content):
        return _records_part(content, source.name)
    raise DataError(
        "the JSON gives its values no names", source.name, 'write an object: {"y": [1, 2, 3]}'
    )


def mapping_part(pairs: Iterable[tuple[Any, Any]], origin: str) -> Part:
    part = Part(origin)
    for key, value in pairs:
        name = str(key).strip()
        with part.reading(name):
            part.add(name, to_column(name, value))
    return part


def _records_part(records: Sequence[Mapping[str, Any]], origin: str) -> Part:
    """A table given as one mapping a row. A key that a row lacks is missing there."""
    names = dict.fromkeys(name for record in records for name in record)
    check_size(len(names) * len(records))
    part = mapping_part(((name, [row.get(name) for row in records]) for name in names), origin)
    for row in records:
        if isinstance(row, _Repeating):
            part.faults |= mapping_part(row.pairs, origin).faults
    part.is_table = True
    return part


def to_column(name: str, value: Any) -> Column:
    """A copy of a number, text, nested list, array or series."""
    array = _to_array(name, value)
    if array.dtype.kind in "biuf":
        return Column(array.astype(np.float64, order="C"))
    if array.dtype.kind not in "OUSTM":
        raise DataError(f"'{name}' holds values of type {array.dtype}", help="give real numbers")
    if array.dtype.kind == "M":
        array = np.where(np.isnat(array), "", array.astype(str))
    elements = array.ravel().tolist()
    if set(map(type, elements)) <= _PLAIN:
        try:
            return Column(array.astype(np.float64, order="C"))
        except OverflowError:
            raise DataError(f"'{name}' holds a number too large for a float") from None

    cells: dict[str, int] = {}
    texts = (each if isinstance(each, str) else _to_text(name, each) for each in elements)
    codes = np.array([cells.setdefault(text, len(cells)) for text in texts], dtype=np.intp)

    def where(position: int) -> str:
        indexes = ",".join(str(index + 1) for index in np.unravel_index(position, array.shape))
        return f"{name}[{indexes}]" if indexes else "it"

    return interpret(name, list(cells), codes.reshape(array.shape), where)


def _to_array(name: str, value: Any) -> np.ndarray:
    if isinstance(value, dict) and value and list(value) == list(map(str, range(len(value)))):
        value = list(value.values())  # as DataFrame.to_json writes a column
    if isinstance(value, list | tuple) and np.ma.MaskedArray in set(map(type, value)):
        value = [row.tolist() if np.ma.isMaskedArray(row) else row for row in value]
    if np.ma.isMaskedArray(value):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data.astype(object))
    if hasattr(value, "toarray"):
        check_size(np.prod(value.shape, dtype=float))
        value = value.toarray()
    try:
        array = np.asarray(value, dtype=object if isinstance(value, list | tuple) else None)
    except (ValueError, TypeError):
        raise _ragged(name) from None
    if array.ndim > MOST_DIMENSIONS:
        raise DataError(f"'{name}' has more than {MOST_DIMENSIONS} dimensions")
    return array


def _to_text(name: str, element: Any) -> str:
    if element is None or element is np.ma.masked or type(element).__name__ in _PANDAS_MISSING:
        return ""
    if isinstance(element, bytes):
        return element.decode(errors="replace")
    if isinstance(element, list | tuple) or np.ndim(element) > 0:
        raise _ragged(name)
    if isinstance(element, np.bool_ | np.ndarray | numbers.Real):
        return repr(float(element)).removesuffix(".0")
    if isinstance(element, numbers.Number) or hasattr(element, "isoformat"):
        return str(element).removesuffix(" 00:00:00")
    kind = "an object" if isinstance(element, Mapping) else f"a {type(element).__name__}"
    raise DataError(
        f"'{name}' holds {kind}, where numbers or labels should be",
        help="give each array its own name, at the top level",
    )


def _ragged(name: str) -> DataError:
    return DataError(
        f"the rows of '{name}' differ in length",
        help="pad the short rows with missing values (null in JSON, None in Python)",
    )
