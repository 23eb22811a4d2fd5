"""Exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    BUG = 1
    REFUSED = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130
