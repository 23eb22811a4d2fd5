"""The values of R's data expressions. Only the constructors named here are understood."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from lark import Token, Tree

from ppl.data.part import MOST_DIMENSIONS, check_size
from ppl.errors import DataError, Source, Span

Node = Tree[Token] | Token

_DEEPEST = 50
_SPELLINGS = (
    *(("NA_real_", "NA"), ("NA_integer_", "NA"), ("NA_character_", "NA"), ("NA", "nan")),
    *(("TRUE", "1"), ("FALSE", "0"), ("T", "1"), ("F", "0"), ("L", ""), ("D", "e"), ("d", "e")),
)
_CONVERSIONS = ("as.numeric", "as.double", "as.integer", "as.logical")
_EMPTY = ("numeric", "double", "integer", "logical")


@dataclass
class Arguments:
    """A call's arguments in order, each with its name or None."""

    pairs: list[tuple[str | None, Node]]

    @classmethod
    def of(cls, call: Tree[Token]) -> Arguments:
        return cls([split_name(child) for child in call.children[1:]])

    def bind(self, *parameters: str) -> dict[str, Node]:
        """Match arguments to parameters as R does: by name, then by position."""
        named: dict[str, Node] = {}
        positional: list[Node] = []
        for name, node in self.pairs:
            first, *rest = _split_run(node)
            positional += rest if name else [first, *rest]
            if name:
                named[name] = first
        free = [parameter for parameter in parameters if parameter not in named]
        if len(positional) > len(free):
            raise DataError("this call has too many arguments", help="put the values in c(...)")
        return named | dict(zip(free, positional, strict=False))


@dataclass
class Evaluator:
    """Evaluates one variable. `is_bugs` says that it stands in a list with no name before it.

    `doubts` gathers the orders, "rows" or "columns", that were chosen on weak signs.
    """

    source: Source
    is_bugs: bool = False
    doubts: list[str] = field(default_factory=list)
    _depth: int = 0
    _generated: float = 0

    def value(self, node: Node) -> np.ndarray:
        """An array of floats, or of objects where there are strings."""
        self._depth += 1
        try:
            if self._depth > _DEEPEST:
                raise DataError(f"calls are nested more than {_DEEPEST} deep")
            return self._token(node) if isinstance(node, Token) else self._call(node)
        except DataError as error:
            raise DataError(error.cause, error.place or self.span(node), error.help) from None
        finally:
            self._depth -= 1

    def span(self, node: Node) -> Span:
        token = node if isinstance(node, Token) else node.children[0]
        assert isinstance(token, Token) and token.start_pos is not None
        return Span(self.source, token.start_pos, token.start_pos + len(token))

    def _token(self, token: Token) -> np.ndarray:
        if token.type == "STRING":
            return np.array(unquote(token), dtype=object)
        if token.type == "NAME":
            if token == "NULL":
                return np.empty(0)
            raise DataError(f"'{token}' is not a number", help="data files hold values, not names")
        text = "".join(token.split())
        for spelling, plain in _SPELLINGS:
            text = text.replace(spelling, plain)
        items = text.split(",")
        if ":" in text:
            return np.concatenate([self._range(item) for item in items])
        return np.array(items if len(items) > 1 else text, dtype=float)

    def _range(self, item: str) -> np.ndarray:
        ends = [float(end) for end in item.split(":")]
        if len(ends) > 2:
            raise DataError("a range has two ends, as in 1:5")
        if len(ends) == 1:
            return np.array(ends)
        length = abs(ends[1] - ends[0]) + 1
        self._reserve(length)
        return ends[0] + np.sign(ends[1] - ends[0]) * np.arange(int(length + 1e-10))

    def _reserve(self, elements: float) -> None:
        self._generated += elements
        check_size(self._generated)

    def _call(self, call: Tree[Token]) -> np.ndarray:
        function, arguments = str(call.children[0]), Arguments.of(call)
        builders: dict[str, Callable[[Arguments], np.ndarray]] = {
            "c": self._combine,
            "structure": self._structure,
            "matrix": self._matrix,
            "array": self._array,
            "rep": self._repeat,
            **dict.fromkeys(_EMPTY, self._zeros),
        }
        if function in _CONVERSIONS:
            values = self._numbers(_required(arguments.bind("x"), "x"))
            return np.asarray(np.trunc(values)) if function == "as.integer" else values
        if function not in builders:
            raise DataError(
                f"cannot read {function}(...) as an array",
                help="write each array under its own name with R's dump() or dput()",
            )
        return builders[function](arguments)

    def _combine(self, arguments: Arguments) -> np.ndarray:
        pieces = [self.value(node).ravel(order="F") for _, node in arguments.pairs]
        return np.concatenate(pieces) if pieces else np.empty(0)

    def _numbers(self, node: Node) -> np.ndarray:
        values = self.value(node)
        if values.dtype == object:
            raise DataError("expected numbers here, not text", self.span(node))
        return values

    def _counts(self, node: Node, most: int = 1) -> list[int]:
        counts = self._numbers(node).ravel()
        if not 0 < len(counts) <= most or not all(n >= 0 and n.is_integer() for n in counts):
            expected = "a whole number" if most == 1 else f"1 to {most} whole numbers"
            raise DataError(f"expected {expected}, not below 0", self.span(node))
        check_size(math.prod(max(n, 1.0) for n in counts.tolist()))
        return [int(count) for count in counts]

    def _zeros(self, arguments: Arguments) -> np.ndarray:
        bound = _only(arguments, "length")
        length = self._counts(bound["length"])[0] if bound else 0
        self._reserve(length)
        return np.zeros(length)

    def _repeat(self, arguments: Arguments) -> np.ndarray:
        bound = _only(arguments, "x", "times", "each")
        values = self.value(_required(bound, "x")).ravel(order="F")
        times, each = (self._counts(bound[k])[0] if k in bound else 1 for k in ("times", "each"))
        self._reserve(len(values) * each * max(times, 1))
        return np.tile(np.repeat(values, each), times)

    def _structure(self, arguments: Arguments) -> np.ndarray:
        bound = arguments.bind(".Data")
        values = self.value(_required(bound, ".Data"))
        dimensions = bound.get(".Dim", bound.get("dim"))
        if dimensions is None:
            if any(name.lower().strip(".") in ("dim", "dims") for name in bound):
                raise DataError("the dimensions must be called .Dim or dim")
            return values
        shape = self._counts(dimensions, MOST_DIMENSIONS)
        names_data = any(name == ".Data" for name, _ in arguments.pairs)
        looks_like_r = "dim" in bound or _has_r_integers(dimensions)
        by_rows = self.is_bugs and not looks_like_r
        looks_like_bugs = names_data and not looks_like_r
        is_sure = looks_like_bugs if self.is_bugs else not looks_like_bugs
        if not is_sure and sum(length > 1 for length in shape) > 1:
            self.doubts.append("rows" if by_rows else "columns")
        return _reshape(values, shape, by_rows)

    def _matrix(self, arguments: Arguments) -> np.ndarray:
        bound = _only(arguments, "data", "nrow", "ncol", "byrow", "dimnames")
        values = self.value(_required(bound, "data"))
        rows, columns = (self._counts(bound[k])[0] if k in bound else 0 for k in ("nrow", "ncol"))
        columns = columns or (values.size // rows if rows else 1)
        rows = rows or values.size // columns
        by_rows = "byrow" in bound and self._counts(bound["byrow"])[0] > 0
        return self._filled(values, [rows, columns], by_rows)

    def _array(self, arguments: Arguments) -> np.ndarray:
        bound = _only(arguments, "data", "dim", "dimnames")
        shape = self._counts(_required(bound, "dim"), MOST_DIMENSIONS)
        return self._filled(self.value(_required(bound, "data")), shape, by_rows=False)

    def _filled(self, values: np.ndarray, shape: list[int], by_rows: bool) -> np.ndarray:
        if values.size != 1:
            return _reshape(values, shape, by_rows)
        self._reserve(math.prod(shape))
        return np.full(shape, values.item(), dtype=values.dtype)


def split_name(node: Node) -> tuple[str | None, Node]:
    if isinstance(node, Tree) and node.data == "named":
        name, value = node.children
        assert isinstance(name, Token)
        return unquote(name), value
    return None, node


def unquote(token: Token) -> str:
    return re.sub(r"\\([\"'\\])", r"\1", token[1:-1]) if token.type == "STRING" else str(token)


def _split_run(node: Node) -> list[Node]:
    """The first few arguments that the lexer took as one run of numbers."""
    if isinstance(node, Token) and node.type == "NUMBERS":
        return [node.update(value=item) for item in node.split(",", 8)]
    return [node]


def _only(arguments: Arguments, *parameters: str) -> dict[str, Node]:
    bound = arguments.bind(*parameters)
    for name in bound.keys() - parameters:
        raise DataError(f"cannot read the argument '{name}'", help=f"use {', '.join(parameters)}")
    return bound


def _required(bound: dict[str, Node], parameter: str) -> Node:
    if parameter not in bound:
        raise DataError(f"this call lacks its argument '{parameter}'")
    return bound[parameter]


def _has_r_integers(node: Node) -> bool:
    """Whether dimensions are written as only R writes them: `c(2L, 3L)`, `2:3`, `as.integer`."""
    tokens = [node] if isinstance(node, Token) else node.scan_values(lambda _: True)
    return any(re.search(r"\dL|:|as\.integer", token) for token in tokens)


def _reshape(values: np.ndarray, shape: list[int], by_rows: bool) -> np.ndarray:
    if values.size != math.prod(shape):
        raise DataError(
            f"the dimensions {' x '.join(map(str, shape))} need {math.prod(shape)} values, "
            f"but there are {values.size}",
            help="give arrays whole, with NA in the gaps",
        )
    return values.ravel(order="F").reshape(shape, order="C" if by_rows else "F")
