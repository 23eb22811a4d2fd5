"""Which distribution a call means, and which of its arguments is which parameter."""

from __future__ import annotations

from dataclasses import dataclass

from ppl import distributions
from ppl.distributions import DISTRIBUTIONS, ArrayForm, ScalarForm
from ppl.errors import ModelError, suggest
from ppl.graph import foreign
from ppl.syntax import tree

WRAPPERS = {
    "Truncated": distributions.truncated,
    "Censored": distributions.censored,
    "Constrained": distributions.constrained,
}


@dataclass(frozen=True)
class Applied:
    """A distribution, with an argument for each of its form's parameters."""

    form: ScalarForm | ArrayForm
    arguments: tuple[tree.Expression, ...]
    inner: Applied | None = None  # what a wrapper wraps


def resolve(call: tree.Expression) -> Applied:
    if not isinstance(call, tree.Call):
        raise ModelError("a distribution is needed here", call.span, "for example Normal(0, 1)")
    if call.function in WRAPPERS:
        return _wrapped(call)
    if call.function not in DISTRIBUTIONS:
        listed = "docs/distributions.md lists them; a formula is defined with '=', not '~'"
        guess = suggest(call.function, [*DISTRIBUTIONS, "Truncated", "Censored"], listed)
        fix = foreign.DISTRIBUTIONS.advice(call.function) or guess
        raise ModelError(f"there is no distribution '{call.function}'", call.span, fix)
    distribution = DISTRIBUTIONS[call.function]
    given = _match(call, distribution.parameters, distribution.spellings)
    for parameter in distribution.parameters:
        if parameter not in given:
            usage = f"write {call.function}({', '.join(distribution.parameters)})"
            raise ModelError(f"{call.function} needs its '{parameter}'", call.span, usage)
    ordered = [given[parameter] for parameter in distribution.parameters]
    form = distribution.form(tuple(spelling for spelling, _ in ordered))
    return Applied(form, tuple(argument for _, argument in ordered))


def _match(
    call: tree.Call, parameters: tuple[str, ...], spellings: dict[str, str]
) -> dict[str, tuple[str, tree.Expression]]:
    """For each parameter that is given: the name it is given under, and its argument."""
    usage = f"write {call.function}({', '.join(parameters)})"
    if len(call.arguments) > len(parameters):
        count = f"{len(parameters)} argument{'s' * (len(parameters) != 1)}"
        cause = f"{call.function} takes {count}, not {len(call.arguments)}"
        raise ModelError(cause, call.arguments[len(parameters)].span, usage)
    given = {name: (name, value) for name, value in zip(parameters, call.arguments, strict=False)}
    for keyword, value in call.keywords:
        parameter = spellings.get(keyword, keyword)
        if parameter not in parameters:
            names = [*parameters, *spellings]
            others = "".join(f"; {new}= may replace {old}" for new, old in spellings.items())
            fix = foreign.KEYWORDS.advice(keyword) or suggest(keyword, names, usage + others)
            raise ModelError(f"{call.function} has no parameter '{keyword}'", value.span, fix)
        if parameter in given:
            cause = f"{call.function} is given both '{given[parameter][0]}' and '{keyword}'"
            raise ModelError(cause, value.span, "give just one of them")
        given[parameter] = (keyword, value)
    return given


def _wrapped(call: tree.Call) -> Applied:
    given = _match(call, ("distribution", "lower", "upper"), {})
    if "distribution" not in given:
        usage = f"write {call.function}(Normal(0, 1), lower=0)"
        raise ModelError(f"{call.function} needs a distribution", call.span, usage)
    inner = resolve(given["distribution"][1])
    ends = [given[end][1] for end in ("lower", "upper") if end in given]
    if not ends:
        return inner
    divides = call.function == "Truncated" and inner.form.normalised
    needs_cdf = divides or call.function == "Censored"
    if not isinstance(inner.form, ScalarForm) or (needs_cdf and inner.form.log_cdf is None):
        cause = f"{inner.form.name} cannot be bounded, as it is not a scalar with a CDF"
        fix = "give unwanted categories a weight of 0, or observe a 1 from Bernoulli(condition)"
        raise ModelError(cause, call.span, fix)
    form = WRAPPERS[call.function](inner.form, "lower" in given, "upper" in given)
    return Applied(form, (*inner.arguments, *ends), inner)
