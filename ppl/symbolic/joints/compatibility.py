"""The joint of cycles that are not Gaussian, tested against the conditionals that they declare.

A walk moves many nodes in each round, one after another, against the order that the joint was
built in. The joint must change by the sum of what the moved nodes' own conditionals say. Where it
does not, bisection finds the two nodes that disagree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, cached_property

import numpy as np

from ppl.errors import ModelError
from ppl.graph import ArrayDraw, Factor, cells_read, evaluate_in_turn, node_densities
from ppl.graph.rows import Array, full
from ppl.symbolic.joints.brook import Path
from ppl.symbolic.joints.extension import Extension, in_order
from ppl.symbolic.joints.members import Cycles, owned_by
from ppl.symbolic.joints.trials import Trials

TOLERANCE = 1e-4  # on two nodes' accounts of their interaction: data may be rounded to five digits
_ROUNDING = 1e-13  # of the size of the terms that are summed
_FEWEST_ROUNDS, _USUAL_ROUNDS, _CONFINED_ROUNDS = 3, 24, 60
_MOST_MOVES = 2_000_000  # in one walk, which cuts the rounds of a large field to the fewest
_MOST_REPAIRS = 100
_REFERENCES = np.array([0, 1, 0.5, 0.25, 0.75])  # where in their ranges discrete nodes are put


class _Unreached(Exception):
    """The reference state does not lead to some valid state of the cycles of these nodes."""

    def __init__(self, nodes: Array):
        self.nodes = nodes


def checked_joint(
    cycles: Cycles, members: Array, extension: Extension
) -> tuple[list[Factor], Extension]:
    """Brook's terms, with each cycle's from the first reference state that reaches all others."""
    walker = _Walker(cycles, members)
    attempts = np.zeros(len(members), np.int8)
    while True:
        joint = _Joint(walker, walker.corner(_REFERENCES[attempts]), extension.copy())
        try:
            joint.test()
        except _Unreached as unreached:
            attempts += cycles.having(unreached.nodes)
            for node in np.flatnonzero(attempts == len(_REFERENCES))[:1]:
                raise cycles.refusal(
                    node,
                    "has a joint that cannot be recovered: because of its zero probabilities, no"
                    " reference state was found that leads to every other, one node at a time",
                    "write the joint without a cycle, each node given the earlier ones",
                ) from None
        else:
            return joint.terms, joint.extension


class _Walker:
    """Moves that the nodes' own conditionals allow, made from the last node to the first.

    `confined` says whether some state or move has been found to have zero probability.
    """

    def __init__(self, cycles: Cycles, members: Array):
        graph = cycles.graph
        self.cycles, self.graph, self.confined = cycles, graph, False
        self.moving = members & ~_held(cycles)
        self.nodes = np.flatnonzero(graph.mask(graph.lead[self.moving]))
        self.conditionals = owned_by(cycles.conditionals, members)
        self.moved_conditionals = owned_by(self.conditionals, graph.mask(self.nodes))
        beside = graph.unknown & ~members & _read_by(cycles, self.conditionals)
        self.trials = Trials(cycles, self.moving | beside)
        scalars = (draw for draw in self.trials.draws if draw.outputs.shape[1] == 1)
        self._discrete = [draw.outputs[:, 0] for draw in scalars if draw.form.discrete]
        self._scratch = Extension(graph)
        self._scratch.allocate(graph.size, cycles.draws[0].span)
        path = Path(cycles, self.turns(self.nodes[::-1]), self._scratch, lambda c: c + graph.size)
        self._terms = path.terms(self.moved_conditionals, checked=True)
        self._shadows = in_order(self._scratch.computed, self._scratch.size)

    def turns(self, order: Array) -> Array:
        turn = np.full(self.graph.size, -1)
        turn[order] = np.arange(len(order))
        return np.where(self.moving, turn[self.graph.lead], -1)

    def corner(self, levels: Array | float) -> Array:
        """Discrete nodes at these levels of their ranges, and continuous ones in the middle."""
        trials, levels = self.trials, full(levels, self.graph.size)
        state = trials.at_levels(0.5)
        for cells in self._discrete:
            low, high, level = trials.low[cells], trials.high[cells], levels[cells]
            values = np.where(level == 0, low, np.round(high - (1 - level) * (high - low)))
            state[cells] = np.where(np.isfinite(values), values, state[cells])
        return trials.settled(state)

    def invalid(self, state: Array) -> Array:
        """A mask of the nodes whose conditionals give a state zero density."""
        return ~np.isfinite(node_densities(self.conditionals, state, self.graph.size))

    def changes(self, start: Array, end: Array) -> Array:
        """What each node's conditional makes of its own move."""
        state = evaluate_in_turn(self._shadows, self._scratch.padded(np.concatenate([end, start])))
        return node_densities(self._terms, state, self.graph.size)

    def step(self, state: Array, share: float) -> tuple[Array, Array]:
        """Move a share of the nodes, less those that may not: the new state, and the changes."""
        trials, target = self.trials, self._target(state)
        differs = self.graph.mask(self.graph.lead[self.moving & (target != state)])
        differs[self.nodes] &= trials.random.random(len(self.nodes)) < share
        while True:
            end = trials.mixed(state, target, differs)
            changes = np.where(differs, self.changes(state, end), 0)
            if np.isfinite(changes).all():
                return end, changes
            differs &= np.isfinite(changes)
            self.confined = True

    def _target(self, state: Array) -> Array:
        """Random values. A discrete node that draws its own again goes to the next."""
        trials = self.trials
        target = trials.anywhere(state)
        for cells in self._discrete:
            again = cells[target[cells] == state[cells]]
            top = state[again] >= trials.high[again]
            target[again] = np.fmax(state[again] + 1 - 2 * top, trials.low[again])
        return target

    @cached_property
    def start(self) -> Array:
        """A valid state, with each cycle's values from the first guess that suits it."""
        state, lacking = self.graph.values, np.ones(self.graph.size, bool)
        for guess in self._guesses():
            state = self.trials.mixed(state, guess, lacking)
            invalid = self.invalid(state)
            if not invalid.any():
                return state
            lacking, self.confined = self.cycles.having(invalid), True
        node = int(np.argmax(invalid))
        raise self.cycles.refusal(
            node,
            "has no state that all its conditionals allow, among those tried:"
            f" {self.cycles.cite(node)} has an invalid parameter or zero probability",
            "check that the conditionals agree on which values are possible",
        )

    def starts(self) -> Iterator[Array]:
        """Valid states. There are several only if the walk from the first was confined."""
        yield self.start
        if self.confined:
            for guess in self._guesses():
                yield self.trials.mixed(guess, self.start, self.cycles.having(self.invalid(guess)))

    def _guesses(self) -> Iterator[Array]:
        trials = self.trials
        yield self.corner(0)
        yield self.corner(1)
        rising = np.linspace(0, 1, len(trials.cells) + 2)[1:-1]
        yield trials.at_levels(rising)
        yield trials.at_levels(rising[::-1])
        state = trials.anywhere()
        for _ in range(self.rounds(_MOST_REPAIRS)):
            if not (invalid := self.invalid(state)).any():
                break
            redrawn = invalid & (trials.random.random(len(state)) < 0.5)
            state = trials.mixed(state, trials.anywhere(state), redrawn)
        yield state

    def rounds(self, wanted: int) -> int:
        return max(_FEWEST_ROUNDS, min(wanted, _MOST_MOVES // self.graph.size))


def _held(cycles: Cycles) -> Array:
    """Observed cells that stay as they are: those of arrays, and parents of other cycles."""
    graph = cycles.graph
    held = graph.mask(cycles.outward[1])
    for draw in cycles.draws:
        held[draw.outputs] |= isinstance(draw, ArrayDraw)
    return held & graph.known


def _read_by(cycles: Cycles, factors: list[Factor]) -> Array:
    """Drawn cells that some factors read, which include the bounds of constraints."""
    read = cycles.graph.mask(cells_read(link for factor in factors for link in factor.links))
    return cycles.graph.mask(cycles.sources[np.flatnonzero(read & ~cycles.members)].indices)


class _Joint:
    """Brook's terms from one reference state."""

    def __init__(self, walker: _Walker, reference: Array, extension: Extension):
        self.walker, self.reference, self.extension = walker, reference, extension
        self.cycles, self.graph, self.mixed = walker.cycles, walker.graph, walker.trials.mixed
        place, begin = self.cycles.draws[0].span, len(extension.computed)

        def stored(cells: Array) -> Array:
            return extension.constants(reference[cells], place)

        path = Path(self.cycles, walker.turns(walker.nodes), extension, stored)
        self.terms = path.terms(walker.moved_conditionals, checked=False)
        self._shadows = in_order(extension.computed[begin:], extension.size)

    def at(self, state: Array) -> Array:
        """The nodes' terms in a state that the conditionals allow."""
        padded = evaluate_in_turn(self._shadows, self.extension.padded(state))
        terms = node_densities(self.terms, padded, self.graph.size)
        if not np.isfinite(terms).all():
            raise _Unreached(np.flatnonzero(~np.isfinite(terms)))
        return terms

    def test(self) -> None:
        walker = self.walker
        for state in walker.starts():
            terms = self.at(state)
            for number in range(
                walker.rounds(_CONFINED_ROUNDS if walker.confined else _USUAL_ROUNDS)
            ):
                end, changes = walker.step(state, 0.6 if number else 1.0)
                if walker.invalid(end).any():
                    raise self._different_supports(state, end)
                later = self.at(end)
                if abs(np.sum(later - terms - changes)) > _noise(terms, later, changes):
                    self._judge(state, end, terms, changes)
                state, terms = end, later

    def _culprit(
        self, start: Array, end: Array, fault: Callable[[Array, Array], float]
    ) -> tuple[int, Array, Array]:
        """The move that adds most to a fault, which is a function of a state and who has moved.

        With its node come the states before and after it.
        """
        graph = self.graph
        order = np.unique(graph.lead[self.walker.moving & (start != end)])[::-1]

        def after(count: int) -> Array:
            return self.mixed(start, end, graph.mask(order[:count]))

        place = _steepest(len(order), lambda count: fault(after(count), order[:count]))
        return int(order[place]), after(place), after(place + 1)

    def _different_supports(self, start: Array, end: Array) -> ModelError:
        invalid = self.walker.invalid
        node, _, state = self._culprit(start, end, lambda state, _: float(invalid(state).any()))
        other, name = int(np.argmax(invalid(state))), self.graph.cell_name
        reason = (
            f"the first allows {name(node)} = {state[node]:z.4g} with {name(other)} ="
            f" {state[other]:z.4g}, where the second has zero probability or an invalid parameter"
        )
        return self.cycles.incompatible(node, other, reason, "they must allow the same states")

    def _judge(self, start: Array, end: Array, terms: Array, changes: Array) -> None:
        """Refuse the model, unless the worst disagreement is as small as rounded data make it."""
        node, before, after = self._culprit(
            start, end, lambda state, moved: np.sum(self.at(state) - terms) - changes[moved].sum()
        )
        others = self.cycles.neighbours(node)
        others = others[others > node]

        @cache
        def accounts(count: int) -> Array:
            """The move by its conditional and by the joint, with some neighbours reset."""
            reset = self.graph.mask(others[:count])
            old, new = (self.mixed(state, self.reference, reset) for state in (before, after))
            old_terms, new_terms = self.at(old), self.at(new)
            own, moved = self.walker.changes(old, new)[node], old_terms != new_terms
            noise = _noise(old_terms[moved], new_terms[moved], own)
            return np.array([own, np.sum(new_terms - old_terms), noise])

        if not len(others):
            return
        place = _steepest(len(others), lambda count: accounts(count)[0] - accounts(count)[1])
        first, second, _ = accounts(place) - accounts(place + 1)
        noise = 1e3 * (accounts(place)[2] + accounts(place + 1)[2])
        if not abs(first - second) <= TOLERANCE * max(abs(first), abs(second)) + noise:
            other, name = int(others[place]), self.graph.cell_name
            reason = (
                f"as {name(node)} goes from {before[node]:z.4g} to {after[node]:z.4g} and"
                f" {name(other)} from {self.reference[other]:z.4g} to {before[other]:z.4g},"
                f" their log odds ratio is {first:z.5g} by the first and {second:z.5g} by the"
                " second"
            )
            fix = "each of two nodes must depend on the other with the same strength"
            raise self.cycles.incompatible(node, other, reason, fix)


def _noise(*terms: Array) -> float:
    return _ROUNDING * (1 + sum(float(np.abs(each).sum()) for each in terms))


def _steepest(count: int, value: Callable[[int], float]) -> int:
    """A place k below `count` where the value changes much from k to k + 1, by bisection."""
    low, high, at_low, at_high = 0, count, value(0), value(count)
    while high - low > 1:
        middle = (low + high) // 2
        at_middle = value(middle)
        if abs(at_middle - at_low) >= abs(at_high - at_middle):
            high, at_high = middle, at_middle
        else:
            low, at_low = middle, at_middle
    return low
