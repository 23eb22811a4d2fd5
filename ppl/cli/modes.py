"""The mode that annealing found, as text, JSON and CSV."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.graph.variables import element_name
from ppl.results import atomic
from ppl.results.numerals import json_array
from ppl.results.text import Parts, Report, json_number

if TYPE_CHECKING:
    from ppl.run.anneal import Mode

EXTENSIONS = (".json", ".csv")
_SHOWN = 20  # elements of each array


def _elements(name: str, values: Any) -> Iterator[tuple[str, float]]:
    array = np.asarray(values, float)
    for flat in np.flatnonzero(~np.isnan(array)):
        yield element_name(name, array.shape, int(flat)), float(array.flat[flat])


def _nested(values: Any) -> Any:
    """A number or nested lists, as strict JSON can hold them."""
    return json.loads(json_array([values]))[0]


@dataclass(frozen=True, repr=False)
class ModeReport(Report):
    mode: Mode
    seed: int

    def to_json(self) -> dict[str, Any]:
        return {
            "log_density": json_number(float(self.mode.log_density)),
            "seed": self.seed,
            "values": {name: _nested(values) for name, values in self.mode.values.items()},
        }

    def _parts(self) -> Parts:
        rows = [["", "value"]]
        for name, values in self.mode.values.items():
            shown = islice(_elements(name, values), _SHOWN)
            rows += [[element, f"{value:.6g}"] for element, value in shown]
            if (more := np.count_nonzero(~np.isnan(values)) - _SHOWN) > 0:
                rows.append([f"... {more:,} more", ""])
        heading = f"Log density {self.mode.log_density:.6g} at the mode found; seed {self.seed}"
        return heading, rows, []

    def save(self, path: str) -> None:
        with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            if path.lower().endswith(".json"):
                file.write(json.dumps(self.to_json()))
                return
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["element", "value"])
            for name, values in self.mode.values.items():
                writer.writerows(_elements(name, values))
