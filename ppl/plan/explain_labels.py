"""Users' expressions as text, in either dialect: taking them apart, and adding indexes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

NAME = re.compile(r"(?<![\w.])[^\W\d][\w.]*")
_SHIFT = re.compile(rf"({NAME.pattern})(?:\s*([-+])\s*(\d+))?")
_OPERAND_END = r"(?<=[\w)\]²])(?<!\d[eE])"
_LONGEST = 200
# Functions whose result is not made element by element.
_WHOLE = re.compile(
    "sum|prod|inprod|mean|sd|min|max|length|dim|softmax|inverse|logdet|outer|t|transpose"
    "|sort|rank|order|stationary|interp.*|rep|c"
)


def _outermost(text: str, start: int = 0) -> Iterator[tuple[int, str]]:
    """The characters outside brackets, up to and with one that closes an earlier bracket."""
    depth = 0
    for place in range(start, len(text)):
        mark = text[place]
        if depth == 0:
            yield place, mark
        depth += (mark in "([") - (mark in ")]")
        if depth < 0:
            return


def _next(text: str, start: int, marks: str) -> int:
    return next((place for place, mark in _outermost(text, start) if mark in marks), len(text))


def _pieces(text: str) -> list[str]:
    commas = [place for place, mark in _outermost(text) if mark == ","]
    ends = zip([-1, *commas], [*commas, len(text)], strict=True)
    return [text[start + 1 : stop].strip() for start, stop in ends]


def reference(text: str, rank: Callable[[str], int]) -> tuple[str, list[str]] | None:
    """The name and the indexes, if a text is `name` or `name[...]`. Those left out are empty."""
    name = NAME.match(text)
    if name is None:
        return None
    if name.end() == len(text):
        return text, [""] * rank(text)
    if text[name.end()] == "[" and _next(text, name.end() + 1, "]") == len(text) - 1:
        return name[0], _pieces(text[name.end() + 1 : -1])
    return None


def indexed(name: str, indexes: list[str]) -> str:
    return f"{name}[{', '.join(indexes)}]" if indexes else name


def values_in(text: str, bare: bool = False) -> list[str]:
    """The names that are not functions, or if `bare` those that have no indexes either."""
    marks = ("(", "[") if bare else "("
    return [name[0] for name in NAME.finditer(text) if not text.startswith(marks, name.end())]


def bracketed(text: str) -> str:
    """A text that can take an index."""
    return text if _next(text, 0, "+-·/^²@ ") == len(text) else f"({text})"


def range_start(index: str) -> str | None:
    """Where an index starts, if it is a range."""
    colon = _next(index, 0, ":")
    return index[:colon].strip() or "1" if colon < len(index) or not index else None


def shifted(index: str, offset: int) -> str:
    """An index plus a number, folded into any that it has."""
    if index.isdecimal():
        return str(int(index) + offset)
    if match := _SHIFT.fullmatch(index):
        index, offset = match[1], offset + (int(match[2] + match[3]) if match[2] else 0)
    return f"{index} {'+-'[offset < 0]} {abs(offset)}" if offset else index


def renamed(text: str, counters: dict[str, str]) -> str:
    """The text with other indexes for its loop counters."""

    def replace(match: re.Match[str]) -> str:
        before, after = text[: match.start()].rstrip()[-1:], text[match.end() :].lstrip()[:1]
        if match[1] not in counters or (after in ("(", "[") and not match[2]):
            return match[0]
        new = counters[match[1]]
        if before in "[," and after in "],":
            return shifted(new, int(match[2] + match[3]) if match[2] else 0)
        return (f"({new})" if " " in new else new) + match[0].removeprefix(match[1])

    return _SHIFT.sub(replace, text)


def at_element(text: str, position: list[tuple[str, str]], rank: Callable[[str], int]) -> str:
    """One element of a whole-array expression. `position` has each axis's index and start."""
    done, place = [], 0
    while position and (name := NAME.search(text, place)):
        stop, following = name.end(), text[name.end() : name.end() + 1]
        if following == "[" or (following == "(" and _WHOLE.fullmatch(name[0])):
            stop = _next(text, stop + 1, ")]") + 1
        part, before, after = text[name.start() : stop], text[: name.start()], text[stop:].lstrip()
        found = None if following == "(" or re.match("=[^=]", after) else reference(part, rank)
        if found and not before.rstrip().endswith(("@", "%")):
            product = after.startswith(("@", "%"))
            part = indexed(found[0], _element_indexes(found[1], position, rank, product))
        done += [before[place:], part]
        place = stop
    return "".join(done) + text[place:]


def _element_indexes(
    indexes: list[str], position: list[tuple[str, str]], rank: Callable[[str], int], product: bool
) -> list[str]:
    """Ranges take the last axes of the position. A matrix product keeps its last range."""
    ranges = [k for k, index in enumerate(indexes) if range_start(index) is not None]
    result = [at_element(index, position, rank) or ":" for index in indexes]
    for k, (index, origin) in zip(ranges[::-1][product:], position[::-1], strict=False):
        start = range_start(indexes[k]) or "1"
        if start.isdecimal() and origin.isdecimal():
            result[k] = shifted(index, int(start) - int(origin))
        else:
            result[k] = index if start == origin else f"{index} + {start} - ({origin})"
    return result


def tidy(text: str) -> str:
    """Spell operators as the rest of an explanation does."""
    text = " ".join(text.split())
    text = re.sub(rf"{_OPERAND_END} ?([-+]) ?", r" \1 ", text)
    text = re.sub(r" ?\^ ?2(?![\w.^])", "²", re.sub(r", ?", ", ", text))
    text = re.sub(r"(?<=[\w])=(?!=)", " = ", text)
    return re.sub(r" ?(?<!%)\*(?!%) ?", "·", text).replace(" / ", "/").replace(", ]", ", :]")


def reason(text: str) -> str:
    """A step's reason, in which the terms of a matrix product may all have one label."""
    return shortened(re.sub(r"(?<=[( ])([^\s()]+)( [-+]) \1(?:\2 \1)+(?=[ )]|$)", r"\1\2 …", text))


def shortened(text: str) -> str:
    """A long text is cut between two terms, and its brackets are closed."""
    if len(text) <= _LONGEST:
        return text
    cut = max(text.rfind(mark, 0, _LONGEST) for mark in "+,(") + 1 or _LONGEST
    closers = []
    for mark in text[:cut]:
        if mark in "([":
            closers.append(")" if mark == "(" else "]")
        elif mark in ")]":
            del closers[-1:]
    return f"{text[:cut]} …{''.join(reversed(closers))}"
