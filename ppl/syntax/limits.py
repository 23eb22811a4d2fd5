"""Bounds on a model's text, far above real use, under which later passes may recurse freely."""

from __future__ import annotations

from collections.abc import Iterable

from ppl.errors import ModelError, Span
from ppl.syntax.tree import Assign, Declaration, Draw, Expression, Loop, Statement, parts

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 100
MAX_TERMS = 1_000_000
# Each `cumulative`, `density` or `deviance` of BUGS searches the model and copies a statement.
MAX_NODE_FUNCTIONS = 200

Node = Expression | Statement | Declaration


def too_deep(span: Span) -> ModelError:
    return ModelError(
        f"this is nested more than {MAX_DEPTH} levels deep",
        span,
        "give the inner parts names of their own",
    )


def check_size(nodes: Iterable[Node]) -> None:
    """Refuse trees that are too deep, or too large once their shared parts are written out."""
    measured: dict[Node, tuple[int, int]] = {}

    def measure(node: Node, depth: int) -> tuple[int, int]:
        """The height of a node, and the number of terms in it."""
        if node not in measured and depth <= MAX_DEPTH:
            height, terms = 0, 1
            for child in _children(node):
                child_height, child_terms = measure(child, depth + 1)
                height, terms = max(height, child_height + 1), terms + child_terms
            measured[node] = height, terms
        if depth > MAX_DEPTH or depth + measured[node][0] > MAX_DEPTH:
            raise too_deep(node.span)
        return measured[node]

    total = 0
    for node in nodes:
        total += measure(node, 0)[1]
        if total > MAX_TERMS:
            raise ModelError(
                f"the model has more than {MAX_TERMS:,} terms when it is written out",
                node.span,
                "give the inner parts names of their own",
            )


def _children(node: Node) -> tuple[Node, ...]:
    match node:
        case Draw(target, value) | Assign(target, value):
            return target, value
        case Loop(_, values, body):
            return values, *body
        case Declaration(_, shape):
            return shape
    return parts(node)
