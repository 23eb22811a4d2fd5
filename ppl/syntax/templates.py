"""Matches a BUGS call with a rule of the vocabulary, and writes out what the rule says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from ppl.errors import ModelError, Source, Span, suggest
from ppl.syntax.bugs import BUGS, GROUP
from ppl.syntax.tree import Call, Expression, Name, parts, transform, with_parts
from ppl.syntax.vocabulary import Rule


def substitute(node: Expression, values: Mapping[str, Expression]) -> Expression:
    """An expression with values in place of names."""
    return transform(node, lambda part: values.get(part.name) if isinstance(part, Name) else None)


def fill(template: str, values: Mapping[str, Expression], span: Span) -> Expression:
    """A template with its parameters' values. The nodes that it adds get the user's span."""
    return substitute(_placed(_read(template), span), values)


@cache
def _read(template: str) -> Expression:
    return BUGS.parse(Source("vocabulary", template), "expression")


def _placed(node: Expression, span: Span) -> Expression:
    if isinstance(node, Call) and node.function == GROUP:
        return _placed(node.arguments[0], span)
    return replace(with_parts(node, (_placed(part, span) for part in parts(node))), span=span)


def choose(rules: Sequence[Rule], call: Call) -> tuple[Rule, dict[str, Expression]]:
    """The first rule that fits a call, and its parameters' values. Names bind first, as in R."""
    named = dict(call.keywords)
    for rule in rules:
        free = [parameter for parameter in rule.parameters if parameter not in named]
        if len(free) == len(call.arguments) == len(rule.parameters) - len(named):
            return rule, named | dict(zip(free, call.arguments, strict=True))
    raise _misfit(rules, call)


def _misfit(rules: Sequence[Rule], call: Call) -> ModelError:
    name = call.function
    shown = rules if call.keywords else rules[:1]
    usage = "write " + " or ".join(f"{name}({', '.join(rule.parameters)})" for rule in shown)
    known = {parameter for rule in rules for parameter in rule.parameters}
    for keyword, _ in call.keywords:
        if keyword not in known:
            cause = f"'{name}' has no argument called '{keyword}'"
            return ModelError(cause, call.span, suggest(keyword, sorted(known), usage))
    given, wanted = len(call.arguments) + len(call.keywords), len(rules[0].parameters)
    if given == wanted:
        return ModelError(f"these arguments of '{name}' do not go together", call.span, usage)
    noun = "argument" if wanted == 1 else "arguments"
    return ModelError(f"'{name}' takes {wanted} {noun}, not {given}", call.span, usage)
