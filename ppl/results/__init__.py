"""Diagnostics, summaries, files and pictures of a run. Importing this imports only NumPy."""

from ppl.results.comparison import Comparison, Likelihood, compare
from ppl.results.export import write_coda, write_csv
from ppl.results.files import atomic, check_writable
from ppl.results.groups import to_arviz
from ppl.results.netcdf import load, save
from ppl.results.page import report
from ppl.results.plots import PICTURE_EXTENSIONS, plot, write_plot
from ppl.results.record import Quantity, Record
from ppl.results.summary import Summary
from ppl.results.verdict import Verdict

__all__ = [
    "PICTURE_EXTENSIONS",
    "Comparison",
    "Likelihood",
    "Quantity",
    "Record",
    "Summary",
    "Verdict",
    "atomic",
    "check_writable",
    "compare",
    "load",
    "plot",
    "report",
    "save",
    "to_arviz",
    "write_coda",
    "write_csv",
    "write_plot",
]
