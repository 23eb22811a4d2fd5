"""The ways in: data, inits, one setting, one matrix."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.data import files, tables
from ppl.data.dataset import Dataset
from ppl.data.merge import merge
from ppl.data.part import Array, Column, Part
from ppl.data.values import mapping_part, parse_json, to_column
from ppl.errors import DataError, Source, UsageError

_IN_MEMORY = "the data"


def read(
    data: Any,
    *,
    known_labels: Mapping[str, Sequence[str]] | None = None,
    wanted: Collection[str] | None = None,
) -> Dataset:
    """Read None, a dataset, a path, a mapping, a frame, or a list of these.

    `known_labels` fixes the first codes of text columns. `wanted` holds the names that the model
    mentions, which settle the choice of a header row, a sheet or a join key.
    """
    return merge(_parts(data, wanted or (), _IN_MEMORY), known_labels or {}, wanted)


def read_inits(source: Any) -> dict[str, Array]:
    """One chain's starting values, without the settings of JAGS's generator."""
    dataset = read(source)
    names = [name for name in dataset.origins if not name.startswith(".RNG.")]
    return {name: _numbers(name, dataset) for name in names}


def parse_setting(text: str) -> dict[str, Array]:
    """`NAME=VALUE`, where the value is a number, NA, a JSON list or R's `c(...)`."""
    from ppl.data.rdata import r_value

    name, equals, value = (piece.strip() for piece in text.partition("="))
    usage = "write NAME=VALUE, as in N=10, y=[1,2,NA] or y=c(1,2,NA)"
    cause = f"cannot read the setting {text[:80]!r}"
    if not (equals and value and re.fullmatch(r"[^\W\d][\w.]*", name)):
        raise UsageError(cause, help=usage)
    as_json = Source("--set", re.sub(r"\bNA\b", "null", value))
    try:
        if value.startswith("[") or value in ("null", "true", "false"):
            column = to_column(name, parse_json(as_json))
        else:
            column = to_column(name, r_value(Source("--set", value)))
    except DataError as error:
        raise UsageError(f"{cause}: {error.cause}", help=usage) from None
    if column.labels is not None:
        raise UsageError(f"the setting of '{name}' holds text, not numbers", help=usage)
    return {name: column.values}


def read_matrix(source: Any) -> Array:
    """The one matrix in a file, a frame, a mapping or nested lists."""
    origin = os.fspath(source) if isinstance(source, str | os.PathLike) else _IN_MEMORY
    if isinstance(source, str | os.PathLike):
        parts = files.matrix_parts(origin)
    elif isinstance(source, Mapping) or _is_frame(source):
        parts = _parts(source, (), origin)
    else:
        parts = [mapping_part([("matrix", source)], origin)]
    dataset = merge(parts, {}, None)
    for fault in dataset.faults.values():
        raise fault
    arrays = {name: each for name, each in dataset.arrays.items() if name not in dataset.labels}
    if len(parts) == 1 and parts[0].is_table:
        for name in list(dataset.arrays)[1:]:  # Only the first column may name the rows.
            _numbers(name, dataset)
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(parts) == 1 and parts[0].is_table and arrays and not matrices:
        matrices = [np.column_stack(list(arrays.values()))]
    if len(matrices) != 1:
        raise DataError(
            f"expected one matrix of numbers, and found {len(matrices)}",
            origin,
            "give its rows as lines of a CSV file, or as JSON: [[0.7, 0.3], [0.5, 0.5]]",
        )
    return matrices[0]


def _numbers(name: str, dataset: Dataset) -> Array:
    if name in dataset.faults:
        raise dataset.faults[name]
    if name in dataset.labels:
        raise DataError(f"'{name}' holds text", dataset.origins[name], "give numbers")
    return dataset.arrays[name]


def _is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def _parts(data: Any, wanted: Collection[str], origin: str) -> list[Part]:
    """The parts of any source. `origin` is what to call one that is no file."""
    if data is None:
        return []
    if isinstance(data, Dataset):
        return _dataset_parts(data, origin)
    if isinstance(data, str | os.PathLike):
        return files.file_parts(os.fspath(data), wanted)
    if isinstance(data, Mapping):
        return [mapping_part(data.items(), origin)]
    if _is_frame(data):
        return [tables.frame_part(data, origin)]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [mapping_part(((name, data[name]) for name in data.dtype.names), origin)]
    if isinstance(data, list | tuple):
        sources = [(item, f"data source {number}") for number, item in enumerate(data, 1)]
        return [part for item, name in sources for part in _parts(item, wanted, name)]
    raise UsageError(
        f"cannot use a value of type {type(data).__name__} as data",
        help="give a path, a data frame, or a mapping such as {'y': [1, 2, 3]}",
    )


def _dataset_parts(dataset: Dataset, origin: str) -> list[Part]:
    parts: dict[str, Part] = {}
    for name in (*dataset.arrays, *dataset.faults):
        source = dataset.origins.get(name, origin)
        part = parts.setdefault(source, Part(source))
        if name in dataset.faults:
            part.faults[name] = dataset.faults[name]
        else:
            values = np.array(dataset.arrays[name], dtype=np.float64)
            part.columns[name] = Column(values, dataset.labels.get(name))
    return list(parts.values())
