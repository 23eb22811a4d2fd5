"""The table of estimates and diagnostics, as text, HTML, JSON or a data frame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.errors import UsageError, suggest
from ppl.results.diagnostics import COLUMNS
from ppl.results.elements import Elements
from ppl.results.record import Record
from ppl.results.table import abridged
from ppl.results.text import Parts, Report, counted, json_number, listed, printable
from ppl.results.verdict import R_HAT_LIMIT, Verdict, judged_figures

if TYPE_CHECKING:
    import pandas as pd


class UnknownElementError(UsageError, KeyError):
    """A name that the summary does not hold."""


class Summary(Report, Mapping[str, dict[str, float]]):
    """Figures by element name, as in `summary["theta[1]"]["mean"]`, and the verdict on them."""

    def __init__(self, record: Record):
        self._record = record
        self.elements = Elements(record.quantities.values())
        self.verdict = Verdict(record, self.elements)

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    @cached_property
    def parameters(self) -> dict[str, dict[str, float]]:
        """The figures of every free element. One that cannot be computed is NaN."""
        names = self.elements.names(np.arange(len(self)))
        rows = self.elements.figures[list(COLUMNS)].tolist()
        return {
            name: dict(zip(COLUMNS, row, strict=True))
            for name, row in zip(names, rows, strict=True)
        }

    def __getitem__(self, name: str) -> dict[str, float]:
        if name not in self.parameters:
            hint = suggest(str(name), self.parameters)
            raise UnknownElementError(f"the summary has no element '{name}'", help=hint)
        return self.parameters[name]

    def __contains__(self, name: object) -> bool:
        return name in self.parameters

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.elements)

    def to_json(self) -> dict[str, Any]:
        """A dictionary for strict JSON, with None for NaN and infinities."""
        record = self._record
        return {
            "converged": self.converged,
            "seed": int(record.seed),
            "chains": record.chain_count,
            "draws": record.draw_count,
            "warmup": int(record.warmup),
            "thin": int(record.thin),
            "divergences": record.divergent_count,
            "interrupted": bool(record.interrupted),
            "message": self.verdict.message,
            "notes": self.notes,
            "parameters": {
                name: {column: json_number(value) for column, value in figures.items()}
                for name, figures in self.parameters.items()
            },
        }

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.elements.figures[list(COLUMNS)], index=list(self))

    @property
    def heading(self) -> str:
        """One line on the size of the run."""
        record = self._record
        thinned = f", thinned by {record.thin:,}" if record.thin > 1 else ""
        return (
            f"{counted(record.chain_count, 'chain')} of {counted(record.draw_count, 'draw')}"
            f"{thinned}, after {counted(record.warmup, 'warm-up sweep')}; seed {record.seed}"
        )

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the figures should know, beyond the verdict."""
        notes = ["The run was interrupted."] if self._record.interrupted else []
        if self._record.chain_count == 1:
            notes.append(
                "With one chain, R-hat compares its two halves and cannot see other modes."
            )
        figures, (r_hat, ess) = self.elements.figures, judged_figures(self.elements)
        target = self._record.ess_target
        in_tails = (figures["r_hat"] > R_HAT_LIMIT) | (figures["ess_tail"] < target)
        if (in_tails & (r_hat <= R_HAT_LIMIT) & (ess >= target)).any():
            notes.append("Discrete elements are judged on their bulk R-hat and ESS alone.")
        for field, what in ("infinite", "overflowed to infinity"), ("invalid", "are NaN"):
            counts = figures[field]
            rows = np.flatnonzero(counts > 0)
            if len(rows):
                names = zip(self.elements.names(rows), counts[rows], strict=True)
                where = listed([f"{name} ({count:,.0f})" for name, count in names])
                notes.append(f"Some draws {what}: {where}.")
        for quantity, rows in self.elements.blocks():
            if quantity.draws is None:
                notes.append(
                    f"{quantity.name} is too large to store, so it has only a running mean, sd "
                    "and R-hat. Name it in --monitor to keep its draws."
                )
                lost = rows[~np.isfinite(figures["sd"][rows])]
                if len(lost) and self._record.draw_count > 1:
                    notes.append(f"The moments of {listed(self.elements.names(lost))} overflowed.")
        return [printable(note) for note in notes]

    def _parts(self) -> Parts:
        table, shortened = abridged(self.elements, self._record.quantities)
        cut = f"Shown in part: {listed(shortened)}. --json and to_pandas() give every element."
        remarks = [*[cut] * bool(shortened), *self.notes, *self.verdict.message.splitlines()]
        return self.heading, [["", *COLUMNS], *table], remarks
