"""Formulas written in the model language itself, and put in place by rewriting the tree."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache

from ppl.distributions import ArrayForm, ScalarForm
from ppl.syntax import parse_expression, tree
from ppl.syntax.tree import transform

_SOURCE = "<built in>"
_SEGMENT = "(xs[2:length(xs)] - xs[1:length(xs) - 1])"

FUNCTIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "mean": (("v",), "sum(v) / length(v)"),
    "sd": (("v",), "sqrt(sum((v - mean(v))^2) / (length(v) - 1))"),
    "softmax": (("v",), "exp(v - max(v)) / sum(exp(v - max(v)))"),
    "logsumexp": (("v",), "max(v) + log(sum(exp(v - max(v))))"),
    "equals": (("a", "b"), f"abs(a - b) < {16 * 2.0**-52!r}"),
    "inprod": (("a", "b"), "sum(a * b)"),
    "identity": (("n",), "transpose(transpose(1:n)) == transpose(1:n)"),
    "interp": (
        ("x", "xs", "ys"),
        "ys[1] + sum((ys[2:length(ys)] - ys[1:length(ys) - 1])"
        f" * min(max((x - xs[1:length(xs) - 1]) / {_SEGMENT}, 0), 1))",
    ),
}
# The distributions that only let a formula be observed, and those formulas.
OBSERVABLE = {
    "Interval": "sum(cuts < value)",
    "Rounded": "round(value * 10^digits) / 10^digits",
    "Sum": "value",
}
# The parameter whose zeros fix elements at 0, and the arguments for the elements that are `kept`.
STRUCTURAL_ZEROS = {
    "Dirichlet": ("alpha", ("alpha[kept]",)),
    "IntrinsicCAR": (
        "counts",
        ("element(rank(counts == 0), adjacent)", "weights", "counts[kept]", "precision"),
    ),
}


def is_built_in(node: tree.Expression) -> bool:
    return node.span.source.name == _SOURCE


def label(node: tree.Expression) -> str:
    """The user's text for a value. A built-in formula is spelled out around the user's parts."""
    if not (is_built_in(node) and isinstance(node, tree.Call)):
        return node.span.text
    function, parts = node.function, [label(part) for part in node.arguments]
    if function == "element":
        return parts[0]
    if function == "neg":
        return f"-{operand(parts[0])}"
    if function.isidentifier():
        return f"{function}({', '.join(parts)})"
    if function == "+":
        return " + ".join(operand(part, "<>=") for part in parts).replace("+ -", "- ")
    looser = "-+<>=" if function == "*" else "-+<>=*/@"
    return f" {function} ".join(operand(part, looser) for part in parts)


def operand(text: str, looser: str = "-+<>=") -> str:
    """The text, in brackets if it has any of some operators outside its own."""
    outer, count = text, 1
    while count:
        outer, count = re.subn(r"[(\[][^][()]*[)\]]", "_", outer)
    return f"({text})" if set(outer) & set(looser) or re.search(r"\b(and|or|not) ", outer) else text


@cache
def _parsed(text: str) -> tree.Expression:
    return parse_expression(text, _SOURCE)


def instantiate(text: str, bound: Mapping[str, tree.Expression]) -> tree.Expression:
    """A built-in formula, with the user's expressions for its names."""

    def rule(node: tree.Expression) -> tree.Expression | None:
        if isinstance(node, tree.Index):
            indexes = (transform(index, rule) for index in node.indexes)
            return tree.Call("element", (bound[node.name], *indexes), node.span)
        return bound[node.name] if isinstance(node, tree.Name) else None

    return transform(_parsed(text), rule)


def observable(
    form: ScalarForm | ArrayForm, arguments: Sequence[tree.Expression]
) -> tree.Expression:
    return instantiate(OBSERVABLE[form.name], dict(zip(form.parameters, arguments, strict=True)))


def bindings(
    form: ArrayForm, arguments: Sequence[tree.Expression], x: tree.Expression
) -> dict[str, tree.Expression]:
    """What the names in a distribution's formulas stand for."""
    bound = dict(zip(form.parameters, arguments, strict=True)) | {"x": x}
    for name, text in form.definitions.items():
        bound[name] = instantiate(text, bound)
    return bound
