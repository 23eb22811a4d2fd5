"""Full conditionals as a statistician would write them, from the derivations that steps use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Expr, S, Symbol

from ppl import algebra
from ppl.graph import ArrayDraw, Draw, Factor, Graph, Pick, Read, ScalarDraw, Table, rows_reading
from ppl.graph.rows import Array, classes, distinct, full
from ppl.plan import explain_labels as labels
from ppl.plan.explain_axes import Element, site_of
from ppl.plan.explain_notation import TEXT, Line, Over, Terms, joined, without_minus
from ppl.plan.explain_rows import Rows, totals
from ppl.plan.nodewise import exact_step
from ppl.steps.arrays import ArrayGibbs
from ppl.steps.gibbs import Gibbs
from ppl.symbolic.arrays import ArrayConditional
from ppl.symbolic.conditionals import (
    Conditional,
    Contribution,
    Refusal,
    entries,
    factors_for,
    source_of,
    touching,
)
from ppl.symbolic.families import BETA, X
from ppl.syntax import tree

_MOST_FACTORS = 8
_Use = tuple[Factor, Expr]  # a factor, and one of its reads


@dataclass(frozen=True)
class Derivation:
    """The full conditional of some unknowns of one statement.

    `cases` divides the cells into those that one line serves, and `line` writes one case.
    """

    family: str | None
    reason: str
    cases: list[Array]
    line: Callable[[Array], Line]


def derivation(graph: Graph, draw: Draw | None, cells: Array) -> Derivation:
    step = exact_step(graph, draw, cells) if draw else Refusal("its elements are tied together")
    if isinstance(step, Gibbs) and not _feeds_a_cycle(graph, step.conditional, cells):
        found = step.conditional
        cases = _cases(cells, [entries(each.factor.table, each.x) for each in found.contributions])
        return Derivation(
            step.family, step.reason, cases, lambda case: _scalar(graph, draw, found, case)
        )
    if isinstance(step, ArrayGibbs) and not step.conditional.images.ratios.any():
        whole, nodes = step.conditional, cells.reshape(-1, step.draw.outputs.shape[1])
        return Derivation(step.family, step.reason, [cells], lambda _: _array(graph, whole, nodes))
    mask, moved = graph.mask(cells), graph.moved_by(cells)
    factors = list(factors_for(graph, cells, moved))
    tied = draw is None or (isinstance(draw, ArrayDraw) and draw.form.space is not None)
    uses = [] if tied else [each for factor in factors for each in _uses(factor, mask)]
    return Derivation(
        None if isinstance(step, Refusal) else step.family,
        labels.reason(step.reason),
        _cases(cells, uses),
        lambda case: _proportional(graph, factors, case, tied),
    )


def _feeds_a_cycle(graph: Graph, conditional: Conditional, cells: Array) -> bool:
    """A cycle's joint density is in no statement, and so has no names."""
    owners = np.concatenate([each.factor.owners for each in conditional.contributions])
    return bool((graph.cyclic[owners] & ~np.isin(graph.rank[owners], graph.rank[cells])).any())


def prior(graph: Graph, cells: Array) -> Derivation:
    """What nodes with nothing observed downstream are drawn from."""

    def line(case: Array) -> Line:
        element, rows = _own_rows(graph, case)
        return (f"{rows.node} ~ {_distribution(rows)}{element.extent(graph)}",)

    return Derivation(None, "nothing observed depends on it", [cells], line)


def _own_rows(graph: Graph, cells: Array) -> tuple[Element, Rows]:
    """The rows of the statement that defines some cells."""
    element, leads = Element.of(graph, cells), np.unique(graph.lead[cells])
    target = site_of(graph, cells[0])[1].statement.target.span
    table = Table(len(leads))
    x = table.add(Read, target.text, leads)
    factor = Factor(table, S.Zero, (), leads, target)
    rank = None if len(leads) == len(cells) else _leading_rank(element, leads)
    return element, Rows(graph, factor, element, x, leads[:, None], rank)


def _leading_rank(element: Element, leads: Array) -> int:
    """How many of an element's indexes say which node it is in."""
    places = np.unravel_index(leads - element.variable.start, element.variable.shape)
    return max((axis + 1 for axis, place in enumerate(places) if np.ptp(place)), default=0)


def _uses(factor: Factor, mask: Array) -> list[Array]:
    """The cells of each read, taking together those that are the same in every row."""
    read = [entries(factor.table, x).ravel() for x in touching(factor, mask)]
    shared = [cells for cells in read if len(cells) == 1]
    return [cells for cells in read if len(cells) > 1] + [np.array(shared)] * bool(shared)


def _cases(cells: Array, uses: Sequence[Array]) -> list[Array]:
    """The cells, divided by which of some sets of cells they are in."""
    keys = (np.isin(cells, used) for used in uses)
    return [cells[rows] for rows in classes(full(distinct(keys, len(cells))[1], len(cells)))]


def _cells_of(factor: Factor, x: Expr) -> Array:
    table, source = factor.table, source_of(x)
    column = full(table.columns[source], len(factor))
    return table.options[source][column] if isinstance(x, Pick) else column[:, None]


def _rows(
    graph: Graph, use: _Use, element: Element, cells: Array | None = None, rank: int | None = None
) -> Rows | None:
    """The rows in which a read means the element. `cells` replaces those that it reads."""
    factor, x = use
    cells = _cells_of(factor, x) if cells is None else cells
    kept = np.asarray(np.isin(cells, element.cells).any(axis=1))
    variable = element.variable
    cells = cells.clip(variable.start, variable.start + variable.size - 1)
    return Rows(graph, factor.where(kept), element, x, cells[kept], rank) if kept.any() else None


def _prior_first(
    graph: Graph, contributions: Sequence[Contribution], cells: Array
) -> list[Contribution]:
    own = graph.mask(cells)
    return sorted(contributions, key=lambda each: not own[each.factor.owners].any())


def _ordered(total: Expr, parts: Sequence[Expr]) -> Expr:
    """A sum whose terms come in the order of the parts that they are from, after any number."""
    if not total.is_Add or len(total.args) > _MOST_FACTORS * 2:
        return total
    order = [term.as_coeff_Mul()[1] for part in parts for term in sympy.Add.make_args(part)]

    def place(term: Expr) -> tuple[bool, int]:
        coefficient, rest = term.as_coeff_Mul()
        return bool(coefficient < 0), order.index(rest) if rest != 1 and rest in order else -1

    return Terms(*sorted(map(without_minus, total.args), key=place))


def _call(name: str, arguments: Sequence[Line]) -> Line:
    return (f"{name}(", *joined(arguments, ", "), ")")


def _scalar(graph: Graph, draw: Draw | None, conditional: Conditional, cells: Array) -> Line:
    family, element = conditional.family, Element.of(graph, cells)
    terms: dict[Expr, list[tuple[Rows, Expr]]] = {each: [] for each in family.statistics}
    # Rates and precisions are the negatives of their coefficients.
    signs = {
        each: -1 if each == family.statistics[1] and family is not BETA else 1 for each in terms
    }
    limits: list[Line] = []
    for each in _prior_first(graph, conditional.contributions, cells):
        if rows := _rows(graph, (each.factor, each.x), element):
            for statistic, coefficient in each.coefficients.items():
                terms[statistic].append((rows, signs[statistic] * coefficient))
            limits += [_limit(graph, rows, *limit) for limit in each.limits]
    parts = [[signs[each] * total for total in totals(terms[each])] for each in terms]
    every = [part for each in parts for part in each]
    sums = [sympy.Add(*each) for each in parts]
    if family.name == "Normal":
        arguments = _normal(graph, sums[0], -2 * sums[1], every)
    else:
        arguments = [(_ordered(a, every),) for a in family.arguments(*sums).values()]
    limits = [
        *_fixed_limits(graph, draw, conditional, element),
        *{TEXT.line(each): each for each in limits}.values(),
    ]
    return (
        Symbol(element.text) ** family.power,
        " | ... ~ ",
        *_call(family.name, arguments),
        *((", truncated to ", *joined(limits, " and ")) if limits else ()),
        element.extent(graph),
    )


def _normal(graph: Graph, linear: Expr, precision: Expr, parts: list[Expr]) -> list[Line]:
    """A precision that is one term divides the mean's terms. Any other is written once."""
    if not precision.is_Add and not precision.has(Over):
        mean = sympy.Add(*(term / precision for term in sympy.Add.make_args(linear)))
        sd = sympy.powdenest(precision**-S.Half, force=True)
        rooted = any(not power.exp.is_Integer for power in sd.atoms(sympy.Pow))
        return [(without_minus(mean),), ("precision = ", precision) if rooted else ("sd = ", sd)]
    precision, taken = _ordered(precision, parts), {*graph.variables, *graph.data.arrays}
    divisor = ("(", precision, ")") if "precision" in taken else ("precision",)
    simple = not linear.is_Add and "/" not in TEXT.formula(linear)
    above = (linear,) if simple else ("(", _ordered(linear, parts), ")")
    return [(*above, "/", *divisor) if linear != 0 else above, ("precision = ", precision)]


def _limit(graph: Graph, rows: Rows, intercept: Expr, slope: Expr) -> Line:
    """That intercept + slope·x ≥ 0 in every row."""
    low, high = graph.ranges.of(rows.factor.table, slope)
    x, root = rows.element.text, without_minus(rows.shown(-intercept / slope))
    if low.min() >= 0:
        return (rows.over("max", root), f" ≤ {x}")
    if high.max() <= 0:
        return (f"{x} ≤ ", rows.over("min", root))
    return ("0 ≤ ", rows.over("min", rows.shown(intercept) + rows.shown(slope) * Symbol(x)))


def _fixed_limits(
    graph: Graph, draw: Draw | None, conditional: Conditional, element: Element
) -> list[Line]:
    """The bounds that the data settle, where they cut the family's own support."""
    form = conditional.family.form
    ends: list[Expr | None] = []
    for side, values in (("lower", graph.ranges.low), ("upper", graph.ranges.high)):
        values = values[element.cells]
        if (values == float(getattr(form, side))).all():
            ends.append(None)
        elif np.ptp(values) and isinstance(draw, ScalarDraw):
            bound = draw.bind(getattr(draw.form, side))
            own = Factor(draw.table, bound + draw.x, (), draw.outputs[:, 0], draw.span)
            rows = _rows(graph, (own, draw.x), element)
            ends.append(rows and rows.shown(bound))
        else:
            ends.append(algebra.number(float(values[0])))
    sides = [(each,) for each in (ends[0], element.text, ends[1]) if each is not None]
    return [joined(sides, " ≤ ")] if len(sides) > 1 else []


def _array(graph: Graph, conditional: ArrayConditional, nodes: Array) -> Line:
    """An array parameter is given by its typical element."""
    images, element = conditional.images, Element.of(graph, nodes.ravel())
    rank = 1 if conditional.family == "Dirichlet" else 2
    own = np.full(graph.size, nodes[0, 0])
    own[images.matrices] = nodes[images.nodes]
    own[images.determinants] = nodes[images.determined, 0]
    signs = dict(zip(images.determinants.tolist(), images.signs.tolist(), strict=True))
    terms: tuple[list[tuple[Rows, Expr]], ...] = [], []
    for each in _prior_first(graph, conditional.contributions, element.cells):
        cells = _cells_of(each.factor, each.x)
        sign = signs.get(cells[0, 0])
        if rows := _rows(graph, (each.factor, each.x), element, own[cells], sign and -rank):
            coefficient = each.coefficients[X] * (sign or (1 if rank == 1 else -2))
            terms[bool(sign)].append((rows, coefficient))
    on_elements, on_determinant = map(totals, terms)
    place = ", ".join(element.indexes[-rank:])
    if rank == 1:
        arguments = [(f"alpha[{place}] = ", _ordered(1 + sympy.Add(*on_elements), on_elements))]
    else:
        side, sign = round(nodes.shape[1] ** 0.5), int(images.powers[0])
        df = sign * (2 * sympy.Add(*on_determinant) + side + 1)
        matrix = _ordered(sympy.Add(*on_elements), on_elements)
        name = "rate" if sign > 0 else "scale"
        arguments = [(_ordered(df, on_determinant),), (f"{name}[{place}] = ", matrix)]
    node = _own_rows(graph, element.cells)[1].node
    return (f"{node} | ... ~ ", *_call(conditional.family, arguments), element.extent(graph))


def _distribution(rows: Rows) -> str:
    assert isinstance(rows.site.statement, tree.Draw)
    return rows.text(labels.shortened(rows.site.statement.distribution.span.text))


def _density(rows: Rows) -> Expr:
    """The product of the densities of the nodes that the rows belong to."""
    graph, first = rows.graph, rows.element.cells[0]
    owner = rows.factor.owners[0]
    if graph.cyclic[owner] and graph.rank[owner] != graph.rank[first]:
        return Symbol(f"joint({rows.owner.name})")
    name, _, arguments = _distribution(rows).partition("(")
    given = " | " * (not arguments.startswith(")"))
    return rows.over("∏", Symbol(f"{name}({rows.node}{given}{arguments}"))


def _children(graph: Graph, factors: list[Factor], element: Element, tied: bool) -> Iterator[Rows]:
    """For each statement, each way in which it reads the element."""
    mask, moved = graph.mask(element.cells), graph.moved_by(element.cells)
    for factor in sorted(factors, key=lambda factor: factor.span.start):
        direct = touching(factor, mask)
        several = len(element.cells) > 1
        shared = [x for x in direct if several and entries(factor.table, x).size == 1]
        if tied or shared or touching(factor, moved & ~mask):
            reading = rows_reading(factor.links, len(factor), moved) & ~mask[factor.owners]
            if reading.any():
                yield Rows(graph, _once_each(factor, reading, factor.owners), element)
            continue
        for x in direct:
            cells = _cells_of(factor, x)[:, 0]
            own = graph.lead[cells] == factor.owners
            own |= graph.cyclic[cells] & (graph.rank[cells] == graph.rank[factor.owners])
            if not own.all():
                rows = _rows(graph, (_once_each(factor, ~own, cells), x), element)
                yield from filter(None, [rows])


def _once_each(factor: Factor, mask: Array, cells: Array) -> Factor:
    """Of the rows of a mask, one for each node and cell."""
    rows = np.flatnonzero(mask)
    return factor.take(rows[distinct([factor.owners[rows], cells[rows]], len(rows))[0]])


def _proportional(graph: Graph, factors: list[Factor], cells: Array, tied: bool) -> Line:
    """The node's own density times those of its children."""
    element, own = _own_rows(graph, cells)
    terms = {_density(own): None}
    for rows in _children(graph, factors, element, tied):
        terms[_density(rows)] = None
        if len(terms) > _MOST_FACTORS:
            terms[Symbol("…")] = None
            break
    low, high = graph.ranges.low[cells], graph.ranges.high[cells]
    finite = graph.ranges.whole[cells].all() and np.ptp(low) == 0 and np.isfinite([low, high]).all()
    values = f", on {int(low[0])}:{int(high[0])}" if finite and np.ptp(high) == 0 else ""
    product = joined(((term,) for term in terms), " · ")
    return (f"{own.node} | ... ∝ ", *product, values, element.extent(graph))
