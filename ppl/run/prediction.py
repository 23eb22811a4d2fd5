"""Draws from the prior or the posterior predictive distribution."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ppl.errors import ModelError, Notice, UsageError
from ppl.graph import Draw, Graph, statements
from ppl.graph.rows import Array
from ppl.results import Quantity
from ppl.results.text import listed
from ppl.run.likelihood import Observations
from ppl.run.monitors import Monitor
from ppl.run.program import Posterior
from ppl.run.sampler import Forward
from ppl.run.streams import Use, stream
from ppl.syntax import tree

_COARSENINGS = ("Interval", "Rounded", "Sum")  # These only say how a value was recorded.


def outcomes(posterior: Posterior) -> list[str]:
    """The observed arrays on which no other `~` variable depends, unless they depend on it too."""
    body = posterior.reading.statements
    behind = ancestry(body)
    drawn = {
        statement.target.name
        for statement in (placed.statement for placed in statements.flatten(body))
        if isinstance(statement, tree.Draw) and statement.distribution.function not in _COARSENINGS
    }
    return [
        name
        for name in posterior.observed
        if not any(name in behind[other] and other not in behind[name] for other in drawn)
    ]


def ancestry(body: Sequence[tree.Statement]) -> dict[str, set[str]]:
    """For each name that these statements define, the names whose values it depends on."""
    parents: dict[str, set[str]] = {}
    for placed in statements.flatten(body):
        parents.setdefault(placed.statement.target.name, set()).update(values_read(placed.right))
    return {name: _ancestors(name, parents) for name in parents}


def values_read(node: tree.Expression) -> set[str]:
    """The names in an expression, but for those of which it takes only the shape."""
    if isinstance(node, tree.Call) and node.function in ("length", "dim"):
        return set()
    own = {node.name} if isinstance(node, tree.Name | tree.Index) else set()
    return own.union(*map(values_read, tree.parts(node)))


def _ancestors(name: str, parents: dict[str, set[str]]) -> set[str]:
    found, pending = set[str](), [name]
    while pending:
        new = parents.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def unobserving(posterior: Posterior, names: Collection[str]) -> Posterior:
    """The same model with the observations in these arrays missing."""
    if not names:
        return posterior
    graph, data, blanks = posterior.graph, posterior.graph.data, {}
    for name in names:
        drawn = graph.drawn[graph.variables[name].cells].reshape(data.arrays[name].shape)
        blanks[name] = np.where(drawn, np.nan, data.arrays[name])
    blanked = replace(data, arrays=data.arrays | blanks)
    return posterior.program.given_again(blanked, posterior.number)


def carried_over(fitted: Graph, graph: Graph, dropped: Collection[str]) -> tuple[Array, Array]:
    """A mask of the unknowns that the fit has by name and index, and their places in its states."""
    source = np.full(graph.size, -1)
    column_of = np.where(fitted.unknown, np.cumsum(fitted.unknown) - 1, -1)
    for name, new in graph.variables.items():
        old = fitted.variables.get(name)
        if old and name not in dropped and len(old.shape) == len(new.shape):
            shared = tuple(slice(min(pair)) for pair in zip(old.shape, new.shape, strict=True))
            new_cells, old_cells = (each.cells.reshape(each.shape)[shared] for each in (new, old))
            source[new_cells] = column_of[old_cells]
    given = graph.unknown & (source >= 0)
    if (split := np.intersect1d(graph.lead[given], graph.lead[graph.unknown & ~given])).size:
        cause = f"{graph.node_name(split[0])} has more elements than it had in the fit"
        raise UsageError(cause, help="give data of the fit's dimensions")
    return given, source[given]


def needs_chains(graph: Graph) -> bool:
    """Whether the prior has a cycle, a constraint, or a distribution with no way to be drawn."""
    _refuse(graph, graph.unknown, lambda draw: draw.form.draw is None and not draw.form.normalised)
    unknown = (draw.form for draw in graph.draws if graph.unknown[draw.outputs].any())
    is_direct = all(form.normalised and form.draw is not None for form in unknown)
    return not is_direct or bool((graph.cyclic & graph.unknown).any())


def _refuse(graph: Graph, cells: Array, is_undrawable: Callable[[Draw], bool]) -> None:
    for draw in filter(is_undrawable, graph.draws):
        for cell in draw.outputs[cells[draw.outputs]][:1]:
            undrawable = f"has a {draw.form.name} distribution"
            reason = "is in a cycle" if graph.cyclic[cell] else undrawable
            raise ModelError(
                f"{graph.cell_name(cell)} cannot be simulated, because it {reason}",
                draw.span,
                "give it a proper distribution that can be drawn from, or a value with --set",
            )


def warn_of_latents(fitted: Graph, dropped: Collection[str]) -> None:
    if latent := [name for name in Observations(fitted).latent() if name not in dropped]:
        warnings.warn(
            f"the new data take the fitted {listed(latent)} by index, so they stand for the "
            "same units as the fit's; give new units indexes past the fitted ones",
            Notice,
            stacklevel=5,
        )


def spaced(states: Array, count: int) -> Array:
    """`count` rows, evenly spaced through the (chain, kept, cell) states. Some may repeat."""
    chains, kept, _ = states.shape
    if not kept:
        raise UsageError("this fit has no states to work from", help="sample more draws first")
    return states[np.divmod(np.arange(count) * (chains * kept) // count, kept)]


def predict(
    graph: Graph, given: Array, states: Array, monitors: list[Monitor], seed: int
) -> dict[str, Quantity]:
    """One draw of the monitors for each row of values for the `given` cells, as a single chain."""
    _refuse(
        graph,
        graph.unknown & ~given,
        lambda draw: draw.form.draw is None or bool(graph.cyclic[draw.outputs].any()),
    )
    cells = np.concatenate([np.zeros(0, np.int64), *(each.cells for each in monitors)])
    generator = stream(seed, Use.PREDICTION)
    rows = Forward(graph, given).run(generator, np.ascontiguousarray(states), cells)
    parts = np.split(rows[None], np.cumsum([len(each.cells) for each in monitors]), axis=2)
    return {
        each.blank.name: replace(each.blank, draws=each.spread(part))
        for each, part in zip(monitors, parts, strict=False)
    }
