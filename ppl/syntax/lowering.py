"""Rewrites a BUGS model in the native functions and distributions, once for each reading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from ppl.errors import ModelError, Source, Span, closest, suggest
from ppl.syntax.bugs import BUGS, ELEMENT, GROUP, OPERATORS, WRAPPERS, is_nimble
from ppl.syntax.limits import MAX_NODE_FUNCTIONS, check_size
from ppl.syntax.nodes import Loops, distribution_of, draws
from ppl.syntax.ranges import chain, widen
from ppl.syntax.templates import choose, fill
from ppl.syntax.tree import (
    Assign,
    Call,
    Declaration,
    Draw,
    Expression,
    Index,
    Loop,
    Name,
    Number,
    Reading,
    Statement,
    Target,
    Tree,
    parts,
    walk,
    with_parts,
)
from ppl.syntax.vocabulary import (
    DISTRIBUTIONS,
    FUNCTIONS,
    OF_FAMILY,
    OF_NODE,
    OPERATOR_FORMULAS,
    UNSUPPORTED,
    Rule,
)

DIALECTS = ("jags", "bugs")

_VARIADIC = ("c", "dsum", "sum", "prod", "min", "max")
_SUMS = ("dsum", "sum")


def read_bugs(source: Source, dialect: str | None) -> Tree:
    """The tree of a BUGS text: two readings if JAGS and BUGS differ and neither is chosen."""
    written = _checked(BUGS.parse(source, "program"))
    nimble = is_nimble(source.text)
    first = _Lowering(written, dialect or "jags", nimble)
    reading = first.reading()
    if dialect or nimble or not first.ambiguities:
        return Tree(source, (replace(reading, chosen=dialect is not None),))
    ambiguity = min(first.ambiguities, key=lambda span: span.start)
    return Tree(source, (reading, _Lowering(written, "bugs", nimble).reading()), ambiguity)


def _checked(reading: Reading) -> Reading:
    check_size((*reading.declarations, *reading.prelude, *reading.statements))
    return reading


class _Lowering:
    """One dialect's reading of a model. It notes the spans that the other would read otherwise."""

    def __init__(self, written: Reading, dialect: str, nimble: bool):
        self.written, self.dialect, self.nimble = written, dialect, nimble
        self.ambiguities: list[Span] = []
        self.loops: Loops = ()
        self.node_functions = 0

    def reading(self) -> Reading:
        declarations = tuple(
            Declaration(d.name, tuple(map(self.expression, d.shape)), d.span)
            for d in self.written.declarations
        )
        prelude = tuple(map(self.statement, self.written.prelude))
        statements = tuple(map(self.statement, self.written.statements))
        return _checked(Reading(statements, prelude, declarations, self.dialect))

    def statement(self, statement: Statement) -> Statement:
        if isinstance(statement, Loop):
            values = self.subscript(statement.values)
            self.loops = (*self.loops, statement)
            body = tuple(map(self.statement, statement.body))
            self.loops = self.loops[:-1]
            return Loop(statement.counter, values, body, statement.span)
        target = cast(Target, self.expression(statement.target))
        if isinstance(statement, Draw):
            return Draw(target, self.distribution(statement.distribution), statement.span)
        return Assign(target, self.expression(statement.value), statement.span)

    def subscript(self, node: Expression) -> Expression:
        """An index or a loop's values: the only places where BUGS has ranges."""
        if wide := widen(node):
            self.ambiguities.append(node.span)
            if self.dialect == "bugs":
                node = wide
        return self.expression(node)

    def expression(self, node: Expression) -> Expression:
        match node:
            case Index():
                return with_parts(node, map(self.subscript, node.indexes))
            case Call(function, (inner,)) if function == GROUP:
                return replace(self.expression(inner), span=node.span)
            case Call(function, (array, *indexes)) if function == ELEMENT:
                return self.element(array, indexes, node.span)
            case Call(function) if function not in OPERATORS:
                return self.function(node)
        return with_parts(node, map(self.expression, parts(node)))

    def element(self, array: Expression, indexes: Sequence[Expression], span: Span) -> Call:
        """NIMBLE's `(X %*% b)[i, 1]`, in which a matrix times a vector is a column."""
        lowered = self.expression(array)
        if len(indexes) == 2 and isinstance(lowered, Call) and lowered.function == "@":
            operands = dict(zip("ab", lowered.arguments, strict=True))
            lowered = fill("a %*% transpose(transpose(b))", operands, array.span)
        return Call("element", (lowered, *map(self.subscript, indexes)), span)

    def function(self, call: Call) -> Expression:
        name = call.function
        if rules := FUNCTIONS.get(name) or OPERATOR_FORMULAS.get(name):
            return self.apply(rules, call)
        if name in _VARIADIC:
            return self.variadic(call)
        if name in OF_NODE:
            return self.of_node(call)
        for prefix, template in OF_FAMILY.items():
            family = DISTRIBUTIONS.get("d" + name.removeprefix(prefix))
            if name.startswith(prefix) and family:
                return self.of_family(call, family, template)
        raise _unknown_function(call)

    def distribution(self, call: Call) -> Call:
        if call.function in WRAPPERS:
            inner = self.distribution(cast(Call, call.arguments[0]))
            bounds = tuple((side, self.expression(bound)) for side, bound in call.keywords)
            return Call(WRAPPERS[call.function], (inner,), call.span, bounds)
        if call.function in _SUMS:
            return Call("Sum", (self.variadic(call),), call.span)
        if call.function == "df" and len(call.arguments) == 4:
            call = _without_location_and_scale(call)
        if call.function == "dcar_normal":
            call = _with_zero_mean(call)
        if call.function not in DISTRIBUTIONS:
            raise _unknown_distribution(call)
        return cast(Call, self.apply(DISTRIBUTIONS[call.function], call))

    def apply(self, rules: Sequence[Rule], call: Call) -> Expression:
        rule, values = choose([r for r in rules if r.dialect in (None, self.dialect)], call)
        if rule.dialect:
            self.ambiguities.append(call.span)
        lowered = {name: self.expression(value) for name, value in values.items()}
        return fill(rule.template, lowered, call.span)

    def variadic(self, call: Call) -> Expression:
        """A function of any number of arrays. JAGS reduces them all to one number."""
        name = call.function
        if call.keywords or not call.arguments:
            fix = f"write {name}(a, b, ...)"
            raise ModelError(f"'{name}' takes one or more arguments, without names", call.span, fix)
        arguments = tuple(map(self.expression, call.arguments))
        if name == "c":
            return Call("concat", arguments, call.span)
        if name != "dsum":
            arguments = tuple(
                a if isinstance(a, Number) else Call(name, (a,), a.span) for a in arguments
            )
        operator = {"dsum": "+", "sum": "+", "prod": "*"}.get(name, name)
        return replace(chain(operator, arguments), span=call.span)

    def of_family(self, call: Call, family: Sequence[Rule], template: str) -> Expression:
        """JAGS's `pnorm(x, mean, tau)` and its kin."""
        name = call.function
        if self.nimble:
            raise ModelError(
                f"'{name}' is not supported in NIMBLE code, where it has the parameters of R",
                call.span,
                "put the statements inside 'model { ... }', and give it the parameters of BUGS",
            )
        if name in DISTRIBUTIONS and len(call.arguments) == len(family[0].parameters):
            fix = "write '~' in place of '<-' to draw from it"
            raise ModelError(f"'{name}' is a distribution, not a value", call.span, fix)
        rules = [
            Rule(("x", *rule.parameters), template.replace("D", rule.template))
            for rule in family
            if rule.dialect != "bugs"
        ]
        return self.apply(rules, call)

    def of_node(self, call: Call) -> Expression:
        """BUGS's `cumulative(node, x)` and its kin."""
        self.node_functions += 1
        if self.node_functions > MAX_NODE_FUNCTIONS:
            limit = MAX_NODE_FUNCTIONS
            cause = f"'{call.function}' and its kin are written more than {limit} times"
            raise ModelError(cause, call.span, "write it once, in a loop")
        rule, values = choose([Rule(("node", "x"), OF_NODE[call.function])], call)
        node = values["node"]
        if not isinstance(node, Name | Index) or node.name not in self.draws_by_name:
            cause = f"the first argument of '{call.function}' must be a node with a distribution"
            raise ModelError(cause, node.span, "name something that stands on the left of a '~'")
        written = distribution_of(node, self.loops, self.draws_by_name[node.name])
        check_size([written])
        if any(isinstance(part, Call) and part.function in OF_NODE for part in walk(written)):
            cause = f"the distribution of '{node.span.text}' refers to a distribution in turn"
            raise ModelError(cause, call.span, "give that inner value a name of its own")
        lowered = {"D": self.distribution(cast(Call, written)), "x": self.expression(values["x"])}
        return fill(rule.template, lowered, call.span)

    @cached_property
    def draws_by_name(self) -> dict[str, list[tuple[Draw, Loops]]]:
        found: dict[str, list[tuple[Draw, Loops]]] = {}
        for draw, loops in draws(self.written.statements):
            found.setdefault(draw.target.name, []).append((draw, loops))
        return found


def _without_location_and_scale(call: Call) -> Call:
    match call.arguments:
        case n, m, Number(0), Number(1):
            return replace(call, arguments=(n, m))
    fix = "draw from df(n, m), and shift and scale that in a '<-' statement"
    raise ModelError("'df' with a location or a scale is not supported", call.span, fix)


def _with_zero_mean(call: Call) -> Call:
    """NIMBLE's intrinsic CAR, if it is centred as that of WinBUGS is."""
    keywords = dict(call.keywords)
    match keywords.pop("zero_mean", None):
        case Number(1):
            return replace(call, function="car.normal", keywords=tuple(keywords.items()))
    fix = "add 'zero_mean = 1', and give the model an intercept with dflat()"
    raise ModelError("'dcar_normal' with a free mean is not supported", call.span, fix)


def _unknown_function(call: Call) -> ModelError:
    derived = [prefix + name[1:] for name in DISTRIBUTIONS for prefix in OF_FAMILY]
    plain = [*FUNCTIONS, *_VARIADIC, *OF_NODE]
    fix = suggest(call.function, plain) or suggest(call.function, derived)
    return _unknown(call, "function", fix or "index an array with [ ], and multiply with '*'")


def _unknown_distribution(call: Call) -> ModelError:
    name = call.function
    if name in FUNCTIONS:
        fix = "write '<-' in place of '~' to compute a value"
        return ModelError(f"'{name}' is a function, not a distribution", call.span, fix)
    by_native_name = {
        rules[0].template.partition("(")[0]: f"{bugs}({', '.join(rules[0].parameters)})"
        for bugs, rules in reversed(DISTRIBUTIONS.items())
    }
    meant = closest(name, [*by_native_name, *DISTRIBUTIONS, *_SUMS])
    if usage := by_native_name.get(meant or ""):
        fix = f"write {usage}, or remove 'model {{ }}' to use the native language"
        return _unknown(call, "distribution", fix)
    fix = f"did you mean '{meant}'?" if meant else "add any other log density with dloglik"
    return _unknown(call, "distribution", fix)


def _unknown(call: Call, kind: str, fix: str) -> ModelError:
    name = call.function
    if name in UNSUPPORTED:
        return ModelError(f"'{name}' is not supported", call.span, UNSUPPORTED[name])
    return ModelError(f"there is no BUGS {kind} called '{name}'", call.span, fix)
