"""The one tree that both dialects are read into.

Nodes compare by identity. Every node has the span of what the user wrote, so that messages and
explanations use the user's spelling even where the dialect was rewritten.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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
    chosen: bool = False  # whether the user named the dialect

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
    def has_fractional_counts(self) -> bool:
        """Whether an observed Poisson or binomial count need not be whole."""
        return self.dialect == "bugs" and self.chosen

    @property
    def warns_of_single_passes(self) -> bool:
        """Whether `for i in N` is suspect. In R, a vector of one is the same as a number."""
        return self.dialect == "ppl"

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


def with_parts(node: Expression, new: Iterable[Expression]) -> Expression:
    """A node like this one, with replacements for its `parts` in their order."""
    remaining = iter(new)
    match node:
        case Range(first, last, span):
            return Range(first and next(remaining), last and next(remaining), span)
        case Index(name, _, span):
            return Index(name, tuple(remaining), span)
        case Call(function, arguments, span, keywords):
            arguments = tuple(next(remaining) for _ in arguments)
            return Call(function, arguments, span, tuple((k, next(remaining)) for k, _ in keywords))
    return node


def transform(node: Expression, rule: Callable[[Expression], Expression | None]) -> Expression:
    """Replace the outermost nodes for which `rule` gives something. Unchanged nodes are shared."""
    if (new := rule(node)) is not None:
        return new
    changed = tuple(transform(part, rule) for part in parts(node))
    return node if changed == parts(node) else with_parts(node, changed)
