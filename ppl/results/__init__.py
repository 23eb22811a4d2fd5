"""Diagnostics, summaries, files and pictures of a run. Importing this imports only NumPy."""

from ppl.results.export import write_coda, write_columns, write_csv
from ppl.results.files import atomic, check_writable
from ppl.results.record import Quantity, Record
from ppl.results.summary import Summary, summarise
from ppl.results.verdict import Verdict

__all__ = [
    "Quantity",
    "Record",
    "Summary",
    "Verdict",
    "atomic",
    "check_writable",
    "summarise",
    "write_coda",
    "write_columns",
    "write_csv",
]
