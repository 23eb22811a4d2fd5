"""How large a model may be. Past these it is refused, before memory or time runs out."""

from __future__ import annotations

from ppl.errors import ModelError, Span

MOST_ELEMENTS = 20_000_000  # in one array, loop nest or sum, and in the whole state
LARGEST_INDEX = 2_000_000_000
LONGEST_RECURSION = 30_000  # steps that are worked out from the data alone
MOST_OPERATIONS = 100_000  # in one statement, with its short sums written out
MOST_PIECES = 2_000  # differently shaped cases of one statement


def require_room(count: float, what: str, place: Span | None) -> None:
    if not count <= MOST_ELEMENTS:
        shown = f"{count:,.0f}" if count < 1e15 else f"{count:.0e}"
        raise ModelError(
            f"{what} would have {shown} elements, and the limit is {MOST_ELEMENTS:,}",
            place,
            "check the bounds of the loops and indexes",
        )
