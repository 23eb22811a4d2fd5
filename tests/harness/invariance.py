"""Two tests that a plan's sweep leaves the posterior invariant, for every move of every plan."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from harness.rig import Rig
from scipy import stats

from ppl import UsageError, jit
from ppl.plan.forced import KINDS
from ppl.run.sweeps import Sweeper
from ppl.steps.forward import Completion
from ppl.steps.joint import Joint

SUSPECT = 0.01  # a p-value that earns a second, larger test
GUILTY = 1e-4  # in that test
_WARMUP = 1000
_WORK = 4000  # for each draw
_BATCHES = 40
_MOST_SHIFTS = 10


@dataclass
class Outcome:
    """The p-value of each kernel's first test, and the kinds of step and move that ran."""

    p_values: list = field(default_factory=list)
    seen: Counter = field(default_factory=Counter)


def kinds_in(plan, moves=None):
    """The names of a plan's steps, and of these moves or else of all that it may choose."""
    joints = [step for step in plan.steps if isinstance(step, Joint)]
    steps = [*plan.steps, *(layer for joint in joints for layer in joint.block.layers)]
    moves = moves or [move for joint in joints for move in joint.choices or [joint.move]]
    return sorted({type(step).__name__ for step in steps} | {move.words for move in moves})


class Chain:
    def __init__(self, rig, plan):
        self.rig, self.plan, machine, graph = rig, plan, rig.machine, rig.working
        self.sweeper = sweeper = Sweeper(machine, plan)
        self.joints = [step for step in plan.steps if isinstance(step, Joint)]
        evidence = np.concatenate([[], *(f.owners for f in graph.factors if f.evidence)])
        given = graph.active | graph.mask(evidence.astype(int))[graph.lead]
        completion = Completion(graph, rig.unknown, (given & graph.drawn) | graph.live)
        cells = np.arange(graph.size)

        def record(count, thin, out):
            with jit.loop(count) as draw:
                sweeper.run(thin)
                sweeper.finish(np.ones(graph.size, bool))
                completion.emit(machine)
                machine.copy_out(cells, out.at(draw * machine.count(graph.size)))

        self._record = machine.program.function(record, jit.INT, jit.INT, jit.REALS)
        self._load = rig.load

    def kernels(self):
        """Warm up from the truth, then take up each move in turn, yielding what it is made of."""
        self.memory, self.moves = self.rig.memory(), []
        self.memory.call(self._load, self.rig.truth)
        self.sweeper.warm_up(self.memory, 0, _WARMUP, _WARMUP)
        self.sweeper.end_warm_up(self.memory)
        choices = [joint.choices or (joint.move,) for joint in self.joints]
        for turn in range(max(map(len, choices), default=1)):
            self.moves = [each[turn % len(each)] for each in choices]
            self._use_moves()
            yield kinds_in(self.plan, self.moves)

    def _use_moves(self):
        for joint, move in zip(self.joints, self.moves, strict=True):
            joint.use(self.memory, move)

    def start_at(self, row):
        self.memory.call(self._load, row)
        self._use_moves()

    def sweeps_a_draw(self):
        """Cheap sweeps mix slowly, and more of them can be afforded."""
        before = self.sweeper.machine.work(self.memory)
        self.run(20, 1)
        return int(
            np.clip(20 * _WORK / (self.sweeper.machine.work(self.memory) - before + 1), 1, 10)
        )

    def run(self, count, thin):
        out = np.empty((count, self.rig.working.size))
        self.memory.call(self._record, count, thin, out)
        return out


def geweke(chain, size, effort):
    """Geweke's joint-distribution test (2004, JASA 99), with independent replicates.

    Unknowns and data from the joint are still from the joint after some sweeps. So any function
    of them changes by 0 on average. These are ranks, of cells and of each statement's density.
    """
    rig, reference = chain.rig, chain.rig.model.reference
    before = rig.rows_of(reference.simulate(rig.rng, size * effort))
    before = before[np.isfinite(rig.log_density(before))]
    after, sweeps = np.empty_like(before), chain.sweeps_a_draw()
    for row, out in zip(before, after, strict=True):
        chain.start_at(row)
        out[:] = chain.run(1, sweeps)[0]
    both = np.concatenate([before, after])
    terms = [t.reshape(-1, len(both)).sum(axis=0) for _, t in reference.terms(rig.states_of(both))]
    assert np.min(terms) > -np.inf, "a sweep reached a state of zero density"
    cells = [v.cells[k] for v in rig.variables.values() for k in {0, len(v.cells) - 1}]
    features = np.vstack([both[:, cells].T, np.round(terms, 9)])
    ranks = 2 * stats.rankdata(features, axis=1) / len(both) - 1
    old, new = np.split(np.vstack([ranks, ranks**2]), 2, axis=1)
    return p_value(new - old, len(before))


def balance(chain, size, effort):
    """Tests a chain on fixed data against the reference density p, with no need of its constant.

    For any shift d and function f, ∫ min(p(x), p(x + d))·f(x + d/2) dx can be estimated from draws
    in two ways: with a draw as x, or as x + d. They agree only if the draws follow p. A constant f
    tests location, and one that rises along d tests spread (after Bennett's acceptance ratio).
    """
    rig, reference, thin = chain.rig, chain.rig.model.reference, chain.sweeps_a_draw() * effort
    pilot, rows = chain.run(200, thin), chain.run(size * min(effort, 4), thin)
    states = rig.states_of(rows)
    terms = {
        each: term.reshape(-1, len(rows)).sum(axis=0) for each, term in reference.terms(states)
    }
    assert np.min([*terms.values()]) > -np.inf, "a sweep reached a state of zero density"
    formulas, series = [each.name for each in reference.statements if not each.drawn], []
    for cells, shift in _shifts(rig, pilot):
        along = (rows[:, cells] - np.median(pilot[:, cells], axis=0)) @ shift / (shift @ shift)
        estimates = []
        for sign in (1, -1):
            moved = rows.copy()
            moved[:, cells] += sign * shift
            changed = reference.terms(rig.states_of(moved), [*rig.graph.names_of(cells), *formulas])
            gain = sum(t.reshape(-1, len(rows)).sum(axis=0) - terms[each] for each, t in changed)
            chance = np.exp(np.minimum(np.nan_to_num(gain, nan=-np.inf), 0))
            estimates.append([chance, chance * np.tanh((along + sign / 2) / 2)])
        series += list(np.subtract(*estimates))
    return p_value(np.array(series), _BATCHES) if series else 1.0


def _shifts(rig, pilot):
    """Differences of draws, which keep sums and symmetries: in one node, or in many at once."""
    graph = rig.graph
    subsets = [np.flatnonzero(graph.unknown & graph.ranges.open)]
    for variable in rig.variables.values():
        own = variable.cells[graph.unknown[variable.cells]]
        leads = {*graph.lead[own[-1:]], *graph.lead[rig.rng.permutation(own)[:1]]}
        subsets += [own[graph.lead[own] == lead] for lead in sorted(leads)]
        subsets += [own] * (len(leads) > 1)
    for number in rig.rng.permutation(len(subsets))[:_MOST_SHIFTS]:
        cells = subsets[number]
        differences = np.subtract(*np.split(pilot[:, cells], 2))
        lengths = (differences**2).sum(axis=1)
        if len(moving := np.flatnonzero(lengths > 0)):
            shift = differences[moving[np.argsort(lengths[moving])[len(moving) // 2]]]
            yield cells, shift / (np.sqrt(len(cells)) if graph.ranges.open[cells].all() else 1)


def p_value(series, batches):
    """That every row has mean 0, by Bonferroni. Rows are bounded by about 1, so a term of 3/n in
    the standard error covers events that were too rare to be seen."""
    means = series.reshape(len(series), batches, -1).mean(axis=2)
    error = np.sqrt(means.var(axis=1, ddof=1) / batches + (3 / series.shape[1]) ** 2)
    worst = np.abs(means.mean(axis=1) / error).max()
    return min(1.0, 2 * len(series) * stats.t.sf(worst, batches - 1))


def plans_of(rig):
    """Every candidate, and sometimes a plan in which a kind of step is forced."""
    graph, rng = rig.graph, rig.rng
    unknown = {name: v.cells[graph.unknown[v.cells]] for name, v in rig.variables.items()}
    names = [name for name, cells in unknown.items() if len(cells) and graph.active[cells].all()]
    chosen = tuple(map(str, rng.permutation(names)[: rng.integers(1, 4)]))
    forced, plans = {chosen: str(rng.choice(KINDS))}, rig.plans()
    if chosen and rng.random() < 0.4:
        with suppress(UsageError):
            plans += rig.plans(forced)[:1]
    return plans


def check(rig, test, size, plans=None):
    outcome, chains = Outcome(), [Chain(rig, plan) for plan in plans or plans_of(rig)]
    for chain in chains:
        for parts in chain.kernels():
            outcome.seen.update(parts)
            outcome.p_values.append(test(chain, size, 1))
            if outcome.p_values[-1] < SUSPECT:
                again = test(chain, size, 10)
                assert again > GUILTY, (
                    f"'{chain.plan.name}' with {parts} is not invariant: "
                    f"p = {outcome.p_values[-1]:.1e}, then {again:.1e}"
                )
    return outcome


def check_geweke(model, size=1000):
    """A Sum that is not observed is a mere formula, so such a model needs its data."""
    if "Sum(" in model.text:
        return check_balance(model)
    return check(Rig.with_free_data(model), geweke, size)


def check_balance(model, size=2000):
    return check(Rig(model), balance, size)
