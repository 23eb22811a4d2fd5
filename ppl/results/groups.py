"""A record laid out as the groups of named arrays that ArviZ expects."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.results.record import Floats, Quantity, Record
from ppl.results.text import printable

LogLikelihood = Mapping[str, Floats]
"""For each observed variable, (chain, kept, observation) at the record's `state_draws`."""


class Group:
    """Arrays and their coordinates, each as (dimensions, values).

    The numbers of chains and draws count from 0, as ArviZ's do, and indexes from 1, as the model's
    do. `keys` gives the name that each array is stored under: its own, unless netCDF forbids it or
    a dimension has it.
    """

    def __init__(self, **leading: NDArray[Any]):
        self._leading = tuple(leading)
        self.variables: dict[str, tuple[tuple[str, ...], NDArray[Any]]] = {
            dimension: ((dimension,), values) for dimension, values in leading.items()
        }
        self.keys: dict[str, str] = {}

    def add(
        self, name: str, values: NDArray[Any], labels: Sequence[Sequence[str] | None] = ()
    ) -> None:
        key = self.keys[name] = self._unused(name)
        dimensions = list(self._leading)
        for axis, size in enumerate(values.shape[len(self._leading) :]):
            dimension = self._unused(f"{key}_dim_{axis}")
            texts = labels[axis] if labels else None
            ticks = np.array([*map(printable, texts[:size])]) if texts else np.arange(1, size + 1)
            self.variables[dimension] = (dimension,), ticks
            dimensions.append(dimension)
        self.variables[key] = tuple(dimensions), values

    def _unused(self, name: str) -> str:
        key = printable(name).replace("/", "_").strip()
        while key in ("", ".", "chain", "draw") or key in self.variables:
            key += "_"
        return key


def standard_groups(record: Record, log_likelihood: LogLikelihood | None) -> dict[str, Group]:
    """The groups of ArviZ's schema that the record has arrays for."""
    chain, draw = np.arange(record.chain_count), np.arange(record.draw_count)
    groups = {
        "posterior": Group(chain=chain, draw=draw),
        "sample_stats": Group(chain=chain, draw=draw),
        "log_likelihood": Group(chain=chain, draw=np.asarray(record.state_draws)),
        "observed_data": Group(),
        "constant_data": Group(),
    }
    for quantity in record.quantities.values():
        if quantity.draws is not None:
            draws = _narrowed(quantity, quantity.draws)
            groups["posterior"].add(quantity.name, draws, quantity.labels)
    groups["sample_stats"].add("diverging", record.divergences > 0)
    groups["sample_stats"].add("divergences", record.divergences)
    for name, values in (log_likelihood or {}).items():
        groups["log_likelihood"].add(name, values)
    for name, values in record.data.arrays.items():
        groups[data_group(name, record.observed)].add(name, np.asarray(values))
    return {name: group for name, group in groups.items() if group.keys}


def data_group(name: str, observed: Iterable[str]) -> str:
    return "observed_data" if name in observed else "constant_data"


def _narrowed(quantity: Quantity, draws: Floats) -> NDArray[Any]:
    """Discrete draws as integers where that loses nothing, so that ArviZ plots them as such."""
    if not quantity.discrete:
        return draws
    with np.errstate(invalid="ignore"):
        whole = draws.astype(np.int64)
    return whole if np.array_equal(whole, draws) else draws


def to_arviz(record: Record, log_likelihood: LogLikelihood | None = None) -> Any:
    """An `InferenceData` under ArviZ 0.x, and an `xarray.DataTree` under ArviZ 1.x."""
    import xarray as xr

    # ArviZ 0.x gives notice of its next version on import.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz

    groups = standard_groups(record, log_likelihood)
    datasets: dict[str, Any] = {name: xr.Dataset(each.variables) for name, each in groups.items()}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)
