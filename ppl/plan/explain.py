"""What a plan runs and why, for people and for programs."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import Graph
from ppl.graph.rows import Array, classes
from ppl.graph.statements import Placed
from ppl.graph.variables import Variable
from ppl.plan import explain_labels as labels
from ppl.plan.explain_conditionals import Derivation, derivation, prior
from ppl.plan.explain_notation import LATEX, TEXT, Line
from ppl.plan.nodewise import groups
from ppl.plan.plan import Plan
from ppl.steps.step import Step
from ppl.syntax import tree

_MOST_LINES = 6  # for one variable in one step
_SHAPES = {
    "unknown": "shape=ellipse",
    "observed": "shape=ellipse, style=filled, fillcolor=lightgrey",
    "derived": "shape=box, style=dashed",
}
Diagram = tuple[list[tuple[str, str]], list[tuple[str, str]]]


@dataclass(frozen=True)
class _Conditional:
    """Of one variable. `reason` says what stood in the way, where there is no family."""

    family: str | None
    lines: list[Line]
    reason: str

    @property
    def text(self) -> str:
        return "; ".join(map(TEXT.line, self.lines))


@dataclass(frozen=True)
class _Entry:
    kind: str
    family: str | None
    reason: str
    conditionals: dict[str, _Conditional]

    @property
    def title(self) -> str:
        family = f" ({self.family})" if self.family else ""
        return f"{', '.join(self.conditionals)}: {self.kind}{family}"

    def body(self) -> Iterator[Line | str]:
        """Formulas, and remarks as plain strings."""
        for name, each in self.conditionals.items():
            yield from each.lines
            if each.family is None and each.reason != self.reason:
                yield f"{name} has no single family: {each.reason}"
        if self.reason:
            yield f"why: {self.reason}"

    def to_json(self) -> dict[str, Any]:
        return {
            "variables": list(self.conditionals),
            "kind": self.kind,
            "family": self.family,
            "conditional": "; ".join(each.text for each in self.conditionals.values()),
            "reason": self.reason,
            "conditionals": {
                name: {"family": each.family, "conditional": each.text, "reason": each.reason}
                for name, each in self.conditionals.items()
            },
        }


@dataclass(frozen=True, repr=False)
class Explanation:
    """The steps of a sweep in their order, and then the nodes that are drawn forward.

    `graph` holds the variables, each with "unknown", "observed" or "derived", and the arrows from
    parents to children.
    """

    plan: str
    verdict: str
    graph: Diagram
    _entries: tuple[_Entry, ...]

    @property
    def steps(self) -> list[dict[str, Any]]:
        return [entry.to_json() for entry in self._entries]

    @property
    def _heading(self) -> str:
        return f"Plan: {self.plan}" + (f"\n{self.verdict}" if self.verdict else "")

    def to_json(self) -> dict[str, Any]:
        return {"plan": self.plan, "verdict": self.verdict, "steps": self.steps}

    def __str__(self) -> str:
        lines = [self._heading]
        for entry in self._entries:
            body = (each if isinstance(each, str) else TEXT.line(each) for each in entry.body())
            lines += ["", entry.title, *(f"  {line}" for line in body)]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(str(self))}</pre>'

    def latex(self) -> str:
        """A whole document."""
        lines = [r"\documentclass{article}", r"\usepackage{amsmath}", r"\begin{document}"]
        lines += [r"\raggedright", "\n\n".join(map(_prose, self._heading.splitlines()))]
        for entry in self._entries:
            lines += ["", rf"\medskip {{\boldmath {_prose(entry.title)}}}"]
            for each in entry.body():
                text = _prose(each) if isinstance(each, str) else f"${LATEX.line(each)}$"
                lines += ["", rf"\hangindent=3em \quad {text}"]
        return "\n".join([*lines, r"\end{document}"])

    def dot(self) -> str:
        """The graph, for Graphviz."""
        nodes, edges = self.graph
        lines = [f"  {_quoted(name)} [{_SHAPES[role]}];" for name, role in nodes]
        lines += [f"  {_quoted(parent)} -> {_quoted(child)};" for parent, child in edges]
        return "\n".join(["digraph model {", *lines, "}"])


def _prose(text: str) -> str:
    return " ".join(f"${LATEX.words(word)}$" for word in text.split())


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def explain(plan: Plan) -> Explanation:
    graph, conditionals = plan.graph, _Conditionals(plan.graph)
    alike: dict[tuple[str, str | None, str, tuple[str, ...]], list[Array]] = {}
    for step in _with_parts(plan.steps):
        cells = step.cells.ravel()
        cells = cells[cells < graph.size]
        if names := tuple(_by_variable(graph, cells := cells[graph.unknown[cells]])):
            key = (step.kind, step.family, labels.reason(step.reason), names)
            alike.setdefault(key, []).append(cells)
    entries = []
    for (kind, family, reason, _), parts in alike.items():
        own = _by_variable(graph, np.concatenate(parts))
        derived = {name: conditionals.of(cells) for name, cells in own.items()}
        entries.append(_Entry(kind, family, reason, derived))
    for name, cells in _by_variable(graph, np.flatnonzero(graph.unknown & ~graph.active)).items():
        found = _combined([prior(graph, part) for part in _by_statement(graph, cells)])
        entries.append(_Entry("forward", None, found.reason, {name: found}))
    return Explanation(plan.name, plan.verdict, _diagram(graph), tuple(entries))


def _with_parts(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _with_parts(getattr(step, "parts", ()))


def _by_variable(graph: Graph, cells: Array) -> dict[str, Array]:
    """In the model's order."""
    cells, found = np.unique(cells), []
    while len(cells) and (variable := graph.variable_at(cells[0])):
        own, cells = np.split(cells, [np.searchsorted(cells, variable.start + variable.size)])
        found.append((variable, own))
    return {v.name: own for v, own in sorted(found, key=lambda pair: pair[0].span.start)}


def _by_statement(graph: Graph, cells: Array) -> list[Array]:
    """Cells of one variable."""
    variable = graph.variable_at(cells[0])
    assert variable is not None
    return [cells[rows] for rows in classes(variable.site[cells - variable.start])]


class _Conditionals:
    """Derives conditionals for the groups of cells that the node-by-node plan would."""

    def __init__(self, graph: Graph):
        self.graph, self._groups = graph, list(groups(graph, graph.active))
        self._group = np.full(graph.size, -1)
        for number, (_, cells) in enumerate(self._groups):
            self._group[cells] = number

    def of(self, cells: Array) -> _Conditional:
        graph, found = self.graph, []
        for rows in classes(self._group[cells]):
            number, own = self._group[cells[rows[0]]], cells[rows]
            if number < 0:
                nodes = np.flatnonzero(graph.mask(graph.lead[own])[graph.lead])
                found += [derivation(graph, None, part) for part in _by_statement(graph, nodes)]
            else:
                draw, every = self._groups[number]
                found.append(derivation(graph, draw, every[np.isin(every, own)]))
        return _combined(found)


def _combined(derivations: list[Derivation]) -> _Conditional:
    cases = [(each, case) for each in derivations for case in each.cases]
    cases.sort(key=lambda pair: pair[1].min())
    lines = [each.line(case) for each, case in cases[:_MOST_LINES]]
    if len(cases) > _MOST_LINES:
        rest = sum(len(case) for _, case in cases[_MOST_LINES:])
        lines.append((f"… and {rest:,} more element{'s' * (rest > 1)}",))
    families = {each.family for each in derivations}
    deciding = next((each for each in derivations if each.family is None), derivations[0])
    if len(families) > 1 and None not in families:
        return _Conditional(None, lines, "its elements have different families")
    return _Conditional(deciding.family, lines, deciding.reason)


def _diagram(graph: Graph) -> Diagram:
    def role(variable: Variable) -> str:
        if graph.observed[variable.cells].any():
            return "observed"
        return "unknown" if graph.unknown[variable.cells].any() else "derived"

    variables = sorted(graph.variables.values(), key=lambda variable: variable.span.start)
    edges = [(parent, child.name) for child in variables for parent in _parents(graph, child)]
    return [(variable.name, role(variable)) for variable in variables], edges


def _parents(graph: Graph, variable: Variable) -> list[str]:
    names = (
        node.name
        for site in variable.sites
        for node in tree.walk(Placed(site.statement, ()).right)
        if isinstance(node, tree.Name | tree.Index) and node.name not in site.counters
    )
    return [name for name in dict.fromkeys(names) if name in graph.variables]
