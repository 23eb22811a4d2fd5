"""Saved runs: netCDF files that ArviZ opens, and from which a record is read back whole.

Beside ArviZ's groups, the group `ppl` holds a JSON manifest and the arrays that ArviZ has no place
for. A file holds only numbers and text, so loading one runs no code.
"""

from __future__ import annotations

import io
import json
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.errors import DataError
from ppl.results.files import PathLike, atomic
from ppl.results.groups import Group, LogLikelihood, data_group, standard_groups
from ppl.results.record import Floats, Quantity, Record

FORMAT_VERSION = 1

_PLAIN_FIELDS = {
    "seed": int,
    "warmup": int,
    "thin": int,
    "ess_target": float,
    "interrupted": bool,
    "model_name": str,
    "model_text": str,
    "settings": dict,
}
_SAVE_HINT = "a run is saved by 'ppl sample --out RUN.nc' or by fit.save"


def save(record: Record, path: PathLike, log_likelihood: LogLikelihood | None = None) -> None:
    """Write the file whole, or leave what was there."""
    import h5netcdf

    groups = standard_groups(record, log_likelihood)
    manifest = _manifest(record) | {"keys": {name: group.keys for name, group in groups.items()}}
    # HDF5 does not recover from a failed write, so it writes to memory and never meets a full disk.
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        for name, group in groups.items():
            _write_group(file.create_group(name), group)
        own = file.create_group("ppl")
        own.attrs["format_version"] = FORMAT_VERSION
        for key, values in _own_arrays(record, manifest).items():
            dimensions = {f"{key}_dim_{axis}": size for axis, size in enumerate(values.shape)}
            own.dimensions.update(dimensions)
            _write_variable(own, key, tuple(dimensions), values)
    with atomic(path) as scratch:
        scratch.write_bytes(image.getbuffer())


def _manifest(record: Record) -> dict[str, Any]:
    return {name: kind(getattr(record, name)) for name, kind in _PLAIN_FIELDS.items()} | {
        "quantities": [
            {
                "name": quantity.name,
                "discrete": bool(quantity.discrete),
                "derived": bool(quantity.derived),
                "labels": quantity.labels,
            }
            for quantity in record.quantities.values()
        ],
        "data": list(record.data.arrays),
        "labels": record.data.labels,
        "origins": record.data.origins,
        "observed": record.observed,
        "checkpoint": [
            {"name": name, "dtype": values.dtype.str, "shape": values.shape}
            for name, values in record.checkpoint.items()
        ],
    }


def _own_arrays(record: Record, manifest: dict[str, Any]) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {"states": record.states, "state_draws": record.state_draws}
    # As bytes, since HDF5 can loop for ever over a damaged string.
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    for index, quantity in enumerate(record.quantities.values()):
        arrays[f"free_{index}"] = np.asarray(quantity.free)
        if quantity.moments is not None:
            arrays[f"moments_{index}"] = quantity.moments
    # As bytes, since netCDF lacks some of NumPy's number types.
    for index, values in enumerate(record.checkpoint.values()):
        arrays[f"checkpoint_{index}"] = np.frombuffer(values.tobytes(), dtype=np.uint8)
    return arrays


def _write_group(target: Any, group: Group) -> None:
    target.attrs["inference_library"] = "ppl"
    for key, (dimensions, values) in group.variables.items():
        if dimensions == (key,):
            target.dimensions[key] = len(values)
        _write_variable(target, key, dimensions, values)


def _write_variable(
    target: Any, key: str, dimensions: tuple[str, ...], values: NDArray[Any]
) -> None:
    import h5py

    if values.dtype.kind == "U":
        target.create_variable(key, dimensions, h5py.string_dtype(), data=values.astype(object))
    elif values.dtype.kind == "b":
        # xarray's way of storing the truth values that netCDF lacks.
        target.create_variable(key, dimensions, data=values.astype(np.int8)).attrs["dtype"] = "bool"
    else:
        target.create_variable(key, dimensions, data=values)


def load(path: PathLike) -> Record:
    """The record that `save` wrote."""
    import h5py

    place = os.fspath(path)
    try:
        with h5py.File(place, "r", locking=False) as file:
            if "ppl" not in file:
                raise DataError("this file was not saved by ppl", place, _SAVE_HINT)
            version = int(file["ppl"].attrs["format_version"].item())
            if version > FORMAT_VERSION:
                known = f"ppl reads up to {FORMAT_VERSION}"
                cause = f"this run has format version {version}, and {known}"
                raise DataError(cause, place, "upgrade ppl")
            return _read_record(file)
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"cannot read the file: {os.strerror(error.errno)}", place) from error
        cause = "this is not a saved run, or it is damaged or cut short"
        raise DataError(cause, place, _SAVE_HINT) from error


def has_log_likelihood(path: PathLike) -> bool:
    """Of a file that `load` has read."""
    import h5py

    with h5py.File(os.path.expanduser(path), "r", locking=False) as file:
        return "log_likelihood" in file


def _read_record(file: Any) -> Record:
    from ppl.data.dataset import Dataset

    own = file["ppl"]
    manifest = json.loads(np.asarray(own["manifest"]).tobytes())
    keys, observed = manifest["keys"], tuple(manifest["observed"])

    def read(group: str, name: str) -> Floats:
        return np.asarray(file[group][keys[group][name]], dtype=np.float64)

    draws = {name: read("posterior", name) for name in keys.get("posterior", ())}
    divergences = np.asarray(file["sample_stats/divergences"])
    quantities = [
        _read_quantity(own, index, entry, draws.get(entry["name"]))
        for index, entry in enumerate(manifest["quantities"])
    ]
    if not all(_fits(quantity, *divergences.shape) for quantity in quantities):
        raise ValueError("the arrays do not fit together")
    data = Dataset(
        arrays={name: read(data_group(name, observed), name) for name in manifest["data"]},
        labels={name: tuple(labels) for name, labels in manifest["labels"].items()},
        origins=manifest["origins"],
    )
    return Record(
        quantities={quantity.name: quantity for quantity in quantities},
        divergences=divergences,
        data=data,
        observed=observed,
        states=np.asarray(own["states"]),
        state_draws=np.asarray(own["state_draws"]),
        checkpoint={
            entry["name"]: _from_bytes(own[f"checkpoint_{index}"], entry)
            for index, entry in enumerate(manifest["checkpoint"])
        },
        **{name: kind(manifest[name]) for name, kind in _PLAIN_FIELDS.items()},
    )


def _read_quantity(own: Any, index: int, entry: dict[str, Any], draws: Floats | None) -> Quantity:
    free, moments = np.asarray(own[f"free_{index}"]) != 0, own.get(f"moments_{index}")
    return Quantity(
        name=entry["name"],
        shape=free.shape,
        free=np.asarray(free),
        discrete=entry["discrete"],
        labels=tuple(None if labels is None else tuple(labels) for labels in entry["labels"]),
        draws=draws,
        moments=None if moments is None else np.asarray(moments),
        derived=entry["derived"],
    )


def _fits(quantity: Quantity, chains: int, draws: int) -> bool:
    if quantity.draws is not None:
        return quantity.draws.shape == (chains, draws, *quantity.shape)
    return quantity.moments is not None and quantity.moments.shape[2:] == (3, *quantity.shape)


def _from_bytes(stored: Any, entry: dict[str, Any]) -> NDArray[Any]:
    # NumPy refuses to view bytes as objects, whatever type a file names.
    return np.asarray(stored).view(entry["dtype"]).reshape(entry["shape"])
