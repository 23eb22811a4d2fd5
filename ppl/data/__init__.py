"""Files, frames and mappings read into named arrays."""

from ppl.data.dataset import Dataset
from ppl.data.reading import parse_setting, read, read_inits, read_matrix
from ppl.data.text import read_text

__all__ = ["Dataset", "parse_setting", "read", "read_inits", "read_matrix", "read_text"]
