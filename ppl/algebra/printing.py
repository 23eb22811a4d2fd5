"""Expressions as plain text and as LaTeX."""

from __future__ import annotations

import enum
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sympy
from sympy import Expr, S

from ppl.algebra.conversion import EQUIVALENTS
from ppl.algebra.logic import Comparison, Connective, Predicate, Weighted
from ppl.algebra.numbers import as_float, is_literal, is_reciprocal
from ppl.algebra.primitive import Primitive

Namer = Callable[[Expr], str | None]

# Shared nodes can make a text exponentially longer than its expression.
_LONGEST_TEXT = 200_000
_LARGEST_NUMERATOR = 9
_SUPERSCRIPTS = {"2": "²", "3": "³"}
_ESCAPES = {
    **{mark: "\\" + mark for mark in "_%#&${} "},
    **{"\\": r"\backslash ", "^": r"{}^{\wedge}", "~": r"\sim ", "'": r"\prime "},
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"\\{name} "
        for name in re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "
            "tau upsilon phi chi psi omega",
        )
    },
}
_INNERMOST_GROUP = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|_\{[^{}]*\}")


class _Binding(enum.IntEnum):
    SUM = enum.auto()
    PRODUCT = enum.auto()
    POWER = enum.auto()
    ATOM = enum.auto()


_OPERATORS = {
    _Binding.SUM: re.compile(r"[-+<>=&|!]|\b(and|or|not)\b"),
    _Binding.PRODUCT: re.compile(r"[*/·@%]|\\cdot|\\frac|\\times"),
    _Binding.POWER: re.compile(r"[\^²³]"),
}


class _Text(NamedTuple):
    text: str
    binding: _Binding = _Binding.ATOM


@dataclass(frozen=True)
class _Notation:
    """Templates in which #1, #2 and #* stand for arguments, as in `Primitive`."""

    is_latex: bool
    brackets: str
    times: str
    root: str
    exp: str
    call: str
    words: dict[str, str]


_PLAIN = _Notation(False, "(#1)", "·", "sqrt(#1)", "exp(#1)", "#1(#2)", {"inf": "∞", "pi": "π"})
_LATEX = _Notation(
    True,
    r"\left(#1\right)",
    r" \cdot ",
    r"\sqrt{#1}",
    r"\exp\left(#1\right)",
    r"#1\left(#2\right)",
    {"inf": r"\infty", "pi": r"\pi", "nan": r"\mathrm{nan}", "…": r"\ldots"},
)


def pretty(expr: Expr, name: Namer) -> str:
    """One line of text. `name` is offered every node first, and declines with None."""
    return _Printer(_PLAIN, name).write(expr).text


def latex(expr: Expr, name: Namer) -> str:
    """LaTeX for maths mode. `name` is offered every node first, and gives LaTeX or None."""
    return _Printer(_LATEX, name).write(expr).text


def latex_text(text: str) -> str:
    """LaTeX for maths mode that shows a user's text, and in which none of it is a command."""
    letters = (letter if letter.isprintable() else " " for letter in text)
    escaped = "".join(_ESCAPES.get(c, c if c.isascii() else rf"\text{{{c}}}") for c in letters)
    return f"{{{escaped}}}" if len(text) == 1 else rf"\mathrm{{{escaped}}}"


def _fill(template: str, *parts: str, separator: str = ", ") -> str:
    def part(slot: re.Match[str]) -> str:
        return separator.join(parts) if slot[1] == "*" else parts[int(slot[1]) - 1]

    return re.sub(r"#([1-9*])", part, template)


def _given(text: str) -> _Text:
    """A text from elsewhere, which binds as loosely as its loosest unbracketed operator."""
    bare, removed = text, 1
    while removed:
        bare, removed = _INNERMOST_GROUP.subn("", bare)
    found = (binding for binding, operators in _OPERATORS.items() if operators.search(bare))
    return _Text(text, next(found, _Binding.ATOM))


def _is_decimal(value: Expr) -> bool:
    """Whether a number reads better as 12.375 than as 99/8."""
    if not value.is_Rational:
        return True
    dyadic = value.q > 1 and value.q.bit_count() == 1
    return max(abs(value.p), value.q) > 10**15 or (dyadic and abs(value.p) > _LARGEST_NUMERATOR)


class _Printer:
    def __init__(self, notation: _Notation, name: Namer) -> None:
        self._notation, self._name = notation, name
        self._texts: dict[Expr, _Text] = {}

    def write(self, node: Expr) -> _Text:
        if node not in self._texts:
            given = self._name(node)
            found = self._compose(node) if given is None else _given(given)
            self._texts[node] = found if len(found.text) <= _LONGEST_TEXT else self._word("…")
        return self._texts[node]

    def _word(self, word: str) -> _Text:
        return _Text(self._notation.words.get(word, word))

    def _label(self, text: str) -> str:
        return latex_text(text) if self._notation.is_latex else text

    def _within(self, part: _Text, binding: _Binding) -> str:
        return part.text if part.binding >= binding else _fill(self._notation.brackets, part.text)

    def _compose(self, node: Expr) -> _Text:
        if node.is_Symbol:
            return _given(self._label(node.name))
        if node.is_Add:
            return self._sum(node)
        if is_literal(node) or node.is_Mul or isinstance(node, Weighted):
            return self._product(*self._factors(node))
        if node.is_Pow:
            return self._product(S.One, [node]) if is_reciprocal(node) else self._power(*node.args)
        if isinstance(node, sympy.exp):
            return _Text(_fill(self._notation.exp, self.write(node.exp).text))
        if node.func in EQUIVALENTS:
            return self.write(EQUIVALENTS[node.func](*node.args))
        return self._call(node)

    def _factors(self, node: Expr) -> tuple[Expr, list[Expr]]:
        """A term's numeric coefficient and its other factors."""
        if node.is_Number:
            return node, []
        if self._name(node) is not None or not (node.is_Mul or isinstance(node, Weighted)):
            return S.One, [node]
        parts = [self._factors(factor) for factor in node.args]
        return sympy.Mul(*(part[0] for part in parts)), [f for part in parts for f in part[1]]

    def _sum(self, total: Expr) -> _Text:
        """Added terms come before subtracted ones, and numbers last of each."""
        terms = [self._factors(term) for term in total.args]
        terms.sort(key=lambda term: (bool(term[0].is_extended_negative), not term[1]))
        pieces = [self._product(*terms[0]).text]
        for coefficient, factors in terms[1:]:
            negative = coefficient.is_extended_negative
            size = self._product(abs(coefficient), factors)
            pieces += [" - " if negative else " + ", self._within(size, _Binding.PRODUCT)]
        return _Text("".join(pieces), _Binding.SUM)

    def _product(self, coefficient: Expr, factors: list[Expr]) -> _Text:
        if coefficient.is_extended_negative:
            size = self._product(-coefficient, factors)
            return _Text("-" + self._within(size, _Binding.PRODUCT), _Binding.SUM)
        if _is_decimal(coefficient):
            above, below = [self._number(coefficient)], []
        else:
            above, below = ([_Text(str(n))] * (n != 1) for n in (coefficient.p, coefficient.q))
        for factor in factors:
            if is_reciprocal(factor) and self._name(factor) is None:
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._number(factor) if is_literal(factor) else self.write(factor))
        top, bottom = self._join(above or [_Text("1")]), self._join(below)
        if not below:
            return top
        if self._notation.is_latex:
            return _Text(rf"\frac{{{top.text}}}{{{bottom.text}}}", _Binding.PRODUCT)
        text = f"{self._within(top, _Binding.PRODUCT)}/{self._within(bottom, _Binding.POWER)}"
        return _Text(text, _Binding.PRODUCT)

    def _join(self, factors: list[_Text]) -> _Text:
        if len(factors) == 1:
            return factors[0]
        texts = (self._within(factor, _Binding.PRODUCT) for factor in factors)
        return _Text(self._notation.times.join(texts), _Binding.PRODUCT)

    def _number(self, value: Expr) -> _Text:
        digits = "pi" if value is sympy.pi else f"{as_float(value):.8g}"
        mantissa, _, exponent = digits.partition("e")
        if exponent and self._notation.is_latex:
            return _Text(rf"{mantissa} \times 10^{{{int(exponent)}}}", _Binding.PRODUCT)
        return self._word(digits)

    def _power(self, base: Expr, exponent: Expr) -> _Text:
        if exponent is S.One:
            return self.write(base)
        if exponent is S.Half:
            return _Text(_fill(self._notation.root, self.write(base).text))
        raised = self.write(exponent)
        if self._notation.is_latex:
            suffix = f"^{{{raised.text}}}"
        else:
            suffix = _SUPERSCRIPTS.get(raised.text, "^" + self._within(raised, _Binding.ATOM))
        return _Text(self._within(self.write(base), _Binding.ATOM) + suffix, _Binding.POWER)

    def _call(self, node: Expr) -> _Text:
        parts = [self.write(argument).text for argument in node.args]
        template = None
        if isinstance(node, Primitive):
            parts[node.conditions] = [
                self._condition(arg, node) for arg in node.args[node.conditions]
            ]
            template = node.tex if self._notation.is_latex else node.text
        if template is not None:
            separator = node.separators[self._notation.is_latex]
            return _Text(_fill(template, *parts, separator=separator))
        name = (getattr(node, "text", None) or node.func.__name__).partition("(")[0]
        return _Text(_fill(self._notation.call, self._label(name), ", ".join(parts)))

    def _condition(self, test: Expr, parent: Expr) -> str:
        """A test where a truth value is expected, without the brackets that make it a number."""
        text = self.write(test).text
        nested = isinstance(parent, Connective) and not isinstance(test, Comparison)
        bare = isinstance(test, Predicate) and not nested and self._name(test) is None
        return text[1:-1] if bare and text.startswith("[") else text
