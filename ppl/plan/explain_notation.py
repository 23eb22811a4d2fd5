"""Formulas for reading: SymPy expressions whose symbols are texts, as plain text or LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import sympy
from sympy import Expr, S, Symbol

from ppl import algebra
from ppl.algebra import Equal, IfElse, Less, LessEqual, Not, NotEqual, Predicate, Weighted
from ppl.graph import rewrite

_MOST_TERMS = 12
_KEPT_TERMS = 3
GAP = Symbol("…")
_OPPOSITES = {Less: LessEqual, LessEqual: Less, Equal: NotEqual, NotEqual: Equal}  # sides swapped
_MARKS = {
    "·": r"\cdot ",
    "²": "{}^2",
    "∝": r"\propto ",
    "≤": r"\le ",
    "≠": r"\ne ",
    "…": r"\ldots ",
    "...": r"\ldots ",
    "∞": r"\infty ",
    " | ": r"\mid ",
    ", ": r",\allowbreak\ ",
    " ~ ": r"\sim ",
    **{f" {operator} ": operator for operator in "+-="},
    **{
        letter: f"\\{name} "
        for letter, name in zip(
            "ΓΔΘΛΞΠΣΦΨΩ",
            ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
            strict=True,
        )
    },
}
_MARK = re.compile(f"({'|'.join(map(re.escape, _MARKS))})")


class Over(sympy.Function):
    """`Over(operator, indexes, conditions, body)`: a sum, product or extreme over some rows."""


class Terms(sympy.Function):
    """A sum that keeps its order."""


Line: TypeAlias = tuple[str | Expr, ...]


def joined(parts: Iterable[Line], separator: str) -> Line:
    return tuple(piece for part in parts for piece in (separator, *part))[1:]


def plain(expression: Expr, is_switch: Callable[[Expr], bool]) -> Expr:
    """An expression with products for its weights and one-sided choices. A switch is 0 or 1."""
    if not expression.args:
        return expression
    parts = [plain(part, is_switch) for part in expression.args]
    if isinstance(expression, IfElse) and S.Zero in parts[1:]:
        test, chosen, other = parts
        if isinstance(test, Equal) and is_switch(test.args[0]) and test.args[1] in (0, 1):
            on = test.args[0] if test.args[1] == 1 else 1 - test.args[0]
            return on * chosen + (1 - on) * other
        test = test if isinstance(test, Predicate) else NotEqual(test, 0)
        opposite = _OPPOSITES.get(test.func)
        return test * chosen + (opposite(*test.args[::-1]) if opposite else Not(test)) * other
    return sympy.Mul(*parts) if isinstance(expression, Weighted) else expression.func(*parts)


def abbreviated(expression: Expr, place: Callable[[Expr], int]) -> Expr:
    """Long sums keep a few terms from either end, by their places."""

    def rule(node: Expr) -> Expr | None:
        if not node.is_Add or len(node.args) <= _MOST_TERMS:
            return None
        terms = sorted(node.args, key=place)
        gap = terms[_KEPT_TERMS].as_coeff_Mul()[0] * GAP
        kept = (rewrite(term, rule) for term in (*terms[:2], *terms[-2:]))
        return sympy.Add(gap, *kept)

    return rewrite(expression, rule)


def factored(term: Expr) -> list[Expr]:
    """The factors of a term. Those of a·(-2·b - 2·c) are a, -2 and b + c."""
    factors = []
    for factor in sympy.Mul.make_args(term):
        numbers = [part.as_coeff_Mul()[0] for part in sympy.Add.make_args(factor)]
        if factor.is_Add and len(set(map(abs, numbers))) == 1:
            common = numbers[0] if len(set(numbers)) == 1 else abs(numbers[0])
            parts = [part.as_coeff_Mul() for part in factor.args]
            factors += [common, sympy.Add(*(rest if c == common else -rest for c, rest in parts))]
        else:
            factors.append(factor)
    return factors


def without_minus(term: Expr) -> Expr:
    """-a·(b - c) is a·(c - b)."""
    coefficient, rest = term.as_coeff_Mul()
    factors = sympy.Mul.make_args(rest)
    for factor in factors if coefficient.is_negative else ():
        if factor.is_Add and any(map(_is_negative, factor.args)):
            return sympy.Mul(-coefficient, *(-f if f is factor else f for f in factors))
    return term


def _is_negative(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def _is_gap(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[1] == GAP)


def _natural(text: str) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


@dataclass(frozen=True)
class Notation:
    is_latex: bool

    def line(self, line: Line) -> str:
        return "".join(self.words(p) if isinstance(p, str) else self.formula(p) for p in line)

    def words(self, text: str) -> str:
        """In LaTeX, for maths mode, and with nothing in the text taken as a command."""
        if not self.is_latex:
            return text
        return "".join(_MARKS.get(p) or algebra.latex_text(p) for p in _MARK.split(text) if p)

    def formula(self, expression: Expr) -> str:
        return (algebra.latex if self.is_latex else algebra.pretty)(expression, self._name)

    def _name(self, node: Expr) -> str | None:
        if isinstance(node, Symbol):
            return self.words(node.name)
        if isinstance(node, Over):
            operator, indexes, conditions, body = node.args
            return self._over(operator.name, indexes.name, conditions.name, body)
        if isinstance(node, Terms):
            return self._sum([self.formula(term) for term in node.args])
        if node.is_Add and (len(node.args) > _MOST_TERMS or any(map(_is_gap, node.args))):
            return self._long_sum(node.args)
        return None

    def _long_sum(self, terms: tuple[Expr, ...]) -> str:
        texts = [self.formula(term) for term in terms if not _is_gap(term)]
        texts.sort(key=lambda text: (text.startswith("-"), _natural(text)))
        gap = "-" * texts[-1].startswith("-") + self.words("…")
        return self._sum([*texts[:-1][:_KEPT_TERMS], gap, texts[-1]])

    def _sum(self, terms: list[str]) -> str:
        later = (f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])
        return terms[0] + "".join(later)

    def _over(self, operator: str, indexes: str, conditions: str, body: Expr) -> str:
        if body == 1 and conditions:
            return self.words(f"count({conditions})")
        text = self.formula(body)
        if body.is_Add or _is_negative(body) or operator.isascii() or _is_sum_text(body):
            text = rf"\left({text}\right)" if self.is_latex else f"({text})"
        if self.is_latex:
            command = {"Σ": "sum", "∏": "prod"}.get(operator, operator)
            below = ": ".join(filter(None, (indexes, conditions)))
            return rf"\{command}_{{{self.words(below)}}} {text}"
        gap = " " * bool(conditions or operator == "∏")
        return operator + (f"_{{{conditions}}}" if conditions else "") + gap + text


def _is_sum_text(body: Expr) -> bool:
    """Whether a symbol's own text needs brackets as a factor."""
    return isinstance(body, Symbol) and algebra.pretty(2 * body, lambda _: None).startswith("2·(")


TEXT, LATEX = Notation(False), Notation(True)
