"""Draws as text files: CSV, and the CODA files of BUGS and JAGS. Numbers keep every digit."""

from __future__ import annotations

import csv
import io
import os
import re
from contextlib import ExitStack
from itertools import product

import numpy as np

from ppl.errors import UsageError
from ppl.results.files import PathLike, atomic
from ppl.results.numerals import delimited
from ppl.results.record import Floats, Integers, Quantity, Record
from ppl.results.text import printable

_CHUNK_VALUES = 1 << 18


def write_csv(record: Record, path: PathLike) -> None:
    """One row a draw and one column a free element, after `chain` and `draw`, both from 1."""
    stored = _stored(record, path)
    elements = [quantity.elements for quantity, _ in stored]
    names = [name for quantity, _ in stored for name in quantity.names(quantity.elements)]
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(["chain", "draw", *map(_heading, names)])
    draws, step = record.draw_count, 1 + _CHUNK_VALUES // (2 + len(names))

    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(header.getvalue().encode())
        for chain, start in product(range(record.chain_count), range(0, draws, step)):
            numbers = np.arange(start, min(start + step, draws)) + 1
            columns = [
                values[chain, start : start + step].reshape(len(numbers), -1)[:, chosen]
                for (_, values), chosen in zip(stored, elements, strict=True)
            ]
            rows = np.column_stack([np.full(len(numbers), chain + 1), numbers, *columns])
            file.write(delimited(rows, b","))


def _heading(name: str) -> str:
    """A column name that is its own, and that a spreadsheet shows as text.

    Some spreadsheets split a line at semicolons too, so a formula could also start after one.
    """
    if name in ("chain", "draw"):
        return f"{name}_"
    return re.sub(r'(^|;)(?=[ "]*[-=+@])', r"\1'", printable(name))


def write_coda(record: Record, prefix: PathLike) -> list[str]:
    """Write `{prefix}index.txt`, `{prefix}chain1.txt` and so on, and return their names.

    As in JAGS, the first index runs fastest and iteration numbers include the warm-up.
    """
    paths = [f"{os.fspath(prefix)}chain{chain + 1}.txt" for chain in range(record.chain_count)]
    index_path = f"{os.fspath(prefix)}index.txt"
    stored = _stored(record, index_path)
    blocks = [(quantity, _first_index_fastest(quantity)) for quantity, _ in stored]
    draws = record.draw_count
    iterations = record.warmup + record.thin * np.arange(1, draws + 1)

    with ExitStack() as stack:
        index, *chains = (stack.enter_context(atomic(path)) for path in (index_path, *paths))
        names = [name for quantity, chosen in blocks for name in quantity.names(chosen)]
        entries = (
            f"{re.sub(r'[ #]', '_', printable(name))} {at * draws + 1} {(at + 1) * draws}\n"
            for at, name in enumerate(names)
        )
        index.write_text("".join(entries), encoding="utf-8")
        files = [stack.enter_context(chain.open("wb")) for chain in chains]
        for quantity, chosen in blocks if draws else ():
            for element in chosen[:, None]:
                for file, values in zip(files, quantity.series(element)[0], strict=True):
                    file.write(delimited(np.column_stack([iterations, values]), b" "))
    return [index_path, *paths]


def _first_index_fastest(quantity: Quantity) -> Integers:
    positions = np.arange(quantity.free.size).reshape(quantity.shape)
    return positions.ravel("F")[np.ravel(quantity.free, "F")]


def _stored(record: Record, path: PathLike) -> list[tuple[Quantity, Floats]]:
    stored = [(each, each.draws) for each in record.quantities.values() if each.draws is not None]
    if not stored:
        raise UsageError("there are no draws to write", str(path), "name some with --monitor")
    return stored
