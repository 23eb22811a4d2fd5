"""The one tree that both dialects are read into.

Nodes compare by identity. Every node has the span of what the user wrote, so that messages and
explanations use the user's spelling even where the dialect was rewritten.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ppl.errors import Source, Span


@dataclass(frozen=True, eq=False)
class Number:
    value: float
    span: Span


@dataclass(frozen=True, eq=False)
class Name:
    name: str
    span: Span


@dataclass(frozen=True, eq=False)
class Range:
    """The vector `first:last`, empty if last < first. In an index, None is the array's own end."""

    first: Expression | None
    last: Expression | None
    span: Span


@dataclass(frozen=True, eq=False)
class Index:
    name: str
    indexes: tuple[Expression, ...]
    span: Span


@dataclass(frozen=True, eq=False)
class Call:
    """A function, an operator or a distribution.

    Operators are `+ - * / ^ @ < <= > >= == != and or not`, with `neg` for unary minus. A chain of
    `+`, or of `*`, is one call, in which `a - b` is `a + neg(b)`. `[a, b]` is `array(a, b)`.
    """

    function: str
    arguments: tuple[Expression, ...]
    span: Span
    keywords: tuple[tuple[str, Expression], ...] = ()


Expression = Number | Name | Range | Index | Call
Target = Name | Index


@dataclass(frozen=True, eq=False)
class Draw:
    """`target ~ distribution`."""

    target: Target
    distribution: Call
    span: Span


@dataclass(frozen=True, eq=False)
class Assign:
    """`target = value`."""

    target: Target
    value: Expression
    span: Span


@dataclass(frozen=True, eq=False)
class Loop:
    """`for counter in values { body }`, where values is a range or any fixed vector."""

    counter: str
    values: Expression
    body: tuple[Statement, ...]
    span: Span


Statement = Draw | Assign | Loop


@dataclass(frozen=True, eq=False)
class Declaration:
    """The shape of a variable, given ahead of its definition."""

    name: str
    shape: tuple[Expression, ...]
    span: Span


@dataclass(frozen=True, eq=False)
class Reading:
    """One meaning of a text. The statements of `prelude` run once, and what they define is data."""

    statements: tuple[Statement, ...]
    prelude: tuple[Statement, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    dialect: str = "ppl"

    @property
    def pairs_indexes(self) -> bool:
        """Whether `a[u, v]` pairs up two index vectors, as in NumPy, or crosses them, as in R."""
        return self.dialect == "ppl"

    @property
    def broadcasts(self) -> bool:
        """Whether axes of length 1 are stretched, as in NumPy, or dropped, as in JAGS."""
        return self.dialect == "ppl"

    @property
    def has_structural_zeros(self) -> bool:
        """Whether a Dirichlet parameter or a neighbour count of 0 fixes its element at 0."""
        return self.dialect != "ppl"

    @property
    def observes_formulas(self) -> bool:
        """Whether an element may be computed from the data and then observed."""
        return self.dialect != "ppl"


@dataclass(frozen=True, eq=False)
class Tree:
    """A model. It has several readings where dialects disagree, first at `ambiguity`."""

    source: Source
    readings: tuple[Reading, ...]
    ambiguity: Span | None = None


def parts(node: Expression) -> tuple[Expression, ...]:
    """The expressions directly inside one."""
    match node:
        case Range(first, last):
            return tuple(end for end in (first, last) if end is not None)
        case Index(_, indexes):
            return indexes
        case Call(_, arguments, _, keywords):
            return (*arguments, *(value for _, value in keywords))
    return ()


def walk(node: Expression) -> Iterator[Expression]:
    """An expression and all those inside it."""
    yield node
    for part in parts(node):
        yield from walk(part)
