"""Which reader a file needs, told by its content."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Collection

import numpy as np

from ppl.data import tables, workbook
from ppl.data.part import Part
from ppl.data.rectangular import HEADER
from ppl.data.text import MOST_BYTES, decode, read_bytes
from ppl.data.values import json_part, mapping_part, parse_json
from ppl.errors import DataError, Error, Source

_ZIP = b"PK\x03\x04"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    b"\x1f\x8b": "a compressed file, such as R's .rds or .RData",
    b"\x93NUMPY": "a NumPy array with no name",
    b"PAR1\x15": "a Parquet file",
    b"\x89HDF": "a netCDF or HDF5 file",
}
_COMMENTS = r"(?:\s|\#[^\n]*+)*+"
_JSON = re.compile(r'\s*+(?:\{|\[\s*+[-\[\]{"\d])')
_BARE_JSON = re.compile(r"\s*+\[\s*+\[")
# A title can hold `n = 10`, so `=` must lead to a whole value; `<-` and `list(` settle it alone.
_R_OR_BUGS = re.compile(
    _COMMENTS
    + r"""(?: (?:list|structure|data\.frame) \s*+ \(
        | ["'`]? [\w.]++ ["'`]? \s*+ (?: <- | = \s*+ (?: [\w.]++ \s*+ \(
              | [^\s,;]++ [ ,;]*+ """
    + _COMMENTS
    + r""" (?: \Z | ["'`]? [\w.]++ ["'`]? \s*+ (?:=|<-) | [\w.]++ \[ ))) )""",
    re.VERBOSE,
)
_STATEMENT = re.compile(r"^ *+(?:list *\(|[\w.]++ *<- *c\()", re.MULTILINE)


def file_parts(path: str, wanted: Collection[str]) -> list[Part]:
    content = _open(path)
    if isinstance(content, Source):
        return _named_parts(content) or [tables.text_part(content, wanted)]
    return _archive_parts(content, path, wanted)


def matrix_parts(path: str) -> list[Part]:
    """As `file_parts`, for a file whose numbers need no names."""
    content = _open(path)
    if not isinstance(content, Source):
        return _archive_parts(content, path, None)
    if _BARE_JSON.match(content.text):
        return [mapping_part([("matrix", parse_json(content))], path)]
    return _named_parts(content) or [tables.text_part(content, None)]


def _open(path: str) -> Source | bytes:
    """A file's text, or its bytes if it is a zip archive."""
    content = read_bytes(path)
    if content.startswith(_ZIP):
        return content
    for signature, kind in _FOREIGN.items():
        if content.startswith(signature):
            raise DataError(f"cannot read {kind}", path, "save the data as CSV, .xlsx or .npz")
    text = decode(content, path)
    if not text.strip():
        raise DataError("the file is empty", path)
    return Source(path, text)


def _named_parts(source: Source) -> list[Part] | None:
    """The content of a JSON, R or BUGS file, or None for any other text."""
    if source.name.lower().endswith(".json") or _JSON.match(source.text):
        return [json_part(source)]
    head = source.text[:5000]
    if _R_OR_BUGS.match(source.text) or _STATEMENT.search(head) or HEADER.search(head):
        from ppl.data.rdata import r_parts

        return r_parts(source)
    return None


def _archive_parts(content: bytes, path: str, wanted: Collection[str] | None) -> list[Part]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DataError("the file unpacks to more than the limit of 1 GiB", path)
            if all(name.endswith(".npy") for name in archive.namelist()):
                return [_npz_part(content, path)]
        sheets = workbook.sheets(content, path)
    except Error:
        raise
    except Exception as error:  # Damage surfaces as whatever zlib, XML or openpyxl raises.
        raise DataError(
            f"cannot read the file as .xlsx or .npz ({error})", path, "save it again, or as CSV"
        ) from None
    return workbook.sheet_parts(sheets, path, wanted)


def _npz_part(content: bytes, path: str) -> Part:
    arrays, faults = {}, {}
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        for name in archive.files:
            try:
                arrays[name] = archive[name]
            except ValueError:
                faults[name] = DataError(
                    f"'{name}' is damaged or holds pickled objects, which are never loaded",
                    path,
                    "save it with a numeric or string dtype",
                )
    part = mapping_part(arrays.items(), path)
    part.faults.update(faults)
    return part
