"""What must hold exactly, and so takes no chain to test."""

from collections import Counter

import numpy as np
from harness.marginals import log_marginal
from harness.rig import Rig
from numpy.testing import assert_allclose

from ppl import algebra, jit
from ppl.graph import Pick
from ppl.graph.rows import full
from ppl.plan.nodewise import groups, is_constrained
from ppl.steps.joint import Joint
from ppl.steps.target import Target
from ppl.symbolic.conditionals import Conditional, derive
from ppl.symbolic.families import X

_STATES = 6
_NUDGE = 1e-6


def check(model):
    rig = Rig(model)
    return check_symbolic(rig) + check_compiled(rig)


def check_symbolic(rig):
    """The factors, their pooled form and the derived conditionals, with nothing compiled."""
    seen = Counter()
    rows = _states(rig)
    exact, states = rig.log_density(rows), [_completed(rig.working, row) for row in rows]
    _assert_equal([_total(rig.graph.factors, state) for state in states], exact, "the joint")
    _assert_parallel([_total(rig.working.factors, state) for state in states], exact, "pooling")
    seen["pooled rows"] += sum(map(len, rig.working.factors)) < sum(map(len, rig.graph.factors))
    graph = rig.working
    for draw, cells in groups(graph, graph.active & graph.ranges.open):
        if not is_constrained(draw) and isinstance(found := derive(graph, cells), Conditional):
            _check_conditional(rig, found, rig.rng.choice(cells), states[0])
            seen[f"{found.family.name} conditional"] += 1
    return +seen


def check_compiled(rig):
    """The joint as machine code, and the density, map and gradient of every block of every plan."""
    seen = Counter()
    machine, steps = rig.machine, [step for plan in rig.plans() for step in plan.steps]

    def joint(row):
        rig.load(row)
        total = jit.Sum()
        for factor in rig.graph.factors:
            with machine.each(factor.table) as each:
                total.add(each.log_density(factor))
        return total.value

    assert rig.load
    function = machine.program.function(joint, jit.REALS)
    blocks = [_BlockCheck(rig, step.block) for step in steps if isinstance(step, Joint)]
    rows, memory = _states(rig), rig.memory()
    _assert_equal([memory.call(function, row) for row in rows], rig.log_density(rows), "the joint")
    for block in blocks:
        seen += block.run()
    return seen


def _states(rig):
    """The truth, then states that take some or all of their nodes from other draws of the prior."""
    others = rig.rows_of(rig.model.reference.simulate(rig.rng, 8 * _STATES))
    shares = np.tile([0.1, 0.3, 0.6, 1.0], 2 * _STATES)[:, None]
    taken = (rig.rng.random(others.shape) < shares)[:, rig.graph.lead] & rig.graph.unknown
    rows = np.where(taken, others, rig.truth)
    levels = rig.log_density(rows)
    plausible, impossible = rows[levels > -500], rows[levels == -np.inf]
    ranges, cells = rig.graph.ranges, rig.unknown
    inside = (ranges.low <= impossible) & (impossible <= ranges.high)
    return np.vstack([rig.truth, plausible[:_STATES], impossible[inside[:, cells].all(axis=1)][:2]])


@np.errstate(all="ignore")
def _completed(graph, row):
    """Formulas are worked out again until those that read each other have settled."""
    state, before = row.copy(), None
    while before is None or not np.array_equal(state, before, equal_nan=True):
        before = state.copy()
        for each in graph.computed:
            state[each.outputs] = each.evaluate(state)
    return state


@np.errstate(all="ignore")
def _total(factors, state):
    total = 0.0
    for factor in factors:
        if not all(factor.table.evaluate(check.holds, state).all() for check in factor.checks):
            return -np.inf
        total += full(factor.table.evaluate(factor.density, state), len(factor)).sum()
    return total


def _assert_equal(found, exact, subject, tolerance=1e-8):
    """SciPy's densities can underflow, so any that low is as good as zero."""
    found, exact = (np.fmax(each, -600.0) for each in (found, exact))
    assert_allclose(found, exact, rtol=tolerance, atol=tolerance, err_msg=subject)


def _assert_parallel(found, exact, subject, tolerance=1e-8):
    assert np.isfinite(found[0]), f"{subject}: a possible state has zero density"
    _assert_equal(np.subtract(found, found[0]), exact - exact[0], subject, 10 * tolerance)


def _check_conditional(rig, conditional, cell, state):
    low, high = rig.working.ranges.low[cell], rig.working.ranges.high[cell]
    x = state[cell] + np.array([0, 1e-3, -1e-3, 0.05, -0.05, 0.4, -0.4, 1.5, -1.5])
    x = x[(low < x) & (x < high)]
    found = np.zeros(len(x))
    for each in conditional.contributions:
        own = _cells_meant(each.factor.table, each.x, state) == cell

        def values(expression, table=each.factor.table, own=own):
            return full(table.evaluate(expression, state), table.rows)[own]

        for statistic, coefficient in each.coefficients.items():
            found += values(coefficient).sum() * algebra.evaluate(statistic, {X: x}.get)
        for intercept, slope in each.limits:
            found[(values(intercept) + np.outer(x, values(slope)) < 0).any(axis=1)] = -np.inf
    rows = np.tile(state, (len(x), 1))
    rows[:, cell] = x
    subject = f"the conditional of {rig.graph.cell_name(cell)}"
    _assert_parallel(found, rig.log_density(rows, active=True), subject)


def _cells_meant(table, read, state):
    if not isinstance(read, Pick):
        return full(table.columns[read], table.rows)
    source, offset = read.args
    chosen = table.evaluate(offset, state).astype(int)
    return full(table.options[source][table.columns[source], chosen], table.rows)


class _BlockCheck:
    def __init__(self, rig, block):
        self.rig, self.block = rig, block
        self.target = Target(rig.machine, block, block.differentiable)
        self.value = self.target.value
        self.gradient = self.target.gradient if block.differentiable else None
        self.subject = f"the block of {', '.join(rig.graph.names_of(block.cells))}"

    def run(self):
        rig, target = self.rig, self.target
        self.memory = memory = rig.memory()
        for shifted in target.shifted.values():
            memory[shifted.h][:] = rig.rng.exponential(size=shifted.size)
            memory[shifted.g][:] = rig.rng.normal(size=shifted.size)
        origin, back = np.zeros(self.block.size), np.zeros(self.block.size)
        memory.call(rig.load, rig.truth)
        memory.call(target.locate, origin)
        _assert_equal(self._placed(origin)[rig.unknown], rig.truth[rig.unknown], self.subject)
        points = [origin + spread * rig.rng.normal(size=len(origin)) for spread in (0, 0.01, 0.3)]
        self._placed(points[-1])
        memory.call(target.locate, back)
        _assert_equal(back, points[-1], f"locate after place, in {self.subject}", 1e-6)
        seen = Counter(["block", *["non-centred block"] * bool(target.shifted)])
        if self._check_density(points):
            seen.update(f"marginal over {type(layer).__name__}" for layer in self.block.layers)
        if self.gradient is not None:
            seen["gradient"] += sum(map(self._check_gradient, points[1:]))
        return seen

    def _placed(self, u):
        self.memory.call(self.rig.load, self.rig.truth)
        self.memory.call(self.target.place, u)
        return self.memory[self.rig.machine.value].copy()

    def _log_jacobian(self, u):
        """By the volume that the map gives a small cube, which also suits constrained nodes."""
        state, ends = self.memory[self.rig.machine.value], []
        for nudge in np.vstack([np.eye(len(u)), -np.eye(len(u))]) * _NUDGE:
            self.memory.call(self.target.place, u + nudge)
            ends.append(state[self.block.cells])
        sides = np.subtract(*np.split(np.array(ends), 2)) / (2 * _NUDGE)
        return np.log(np.linalg.svd(sides, compute_uv=False)).sum()

    def _check_density(self, points):
        found, exact, layers = [], [], self.block.layers
        for u in points:
            row = self._placed(u)
            if layers and self.rig.log_density(row[None], active=True)[0] == -np.inf:
                continue
            if (marginal := log_marginal(self.rig, row, layers)) is None:
                return False
            exact.append(marginal + self._log_jacobian(u))
            found.append(self.memory.call(self.value, u))
        quadrature = any(self.rig.graph.ranges.open[layer.cells].any() for layer in layers)
        _assert_parallel(found, np.array(exact), self.subject, 1e-4 if quadrature else 1e-7)
        return True

    def _check_gradient(self, u):
        """Twice over, so that whatever the first call leaves behind is noticed."""
        call, slope = self.memory.call, np.zeros(len(u))
        level = [call(self.gradient, u, slope) for _ in range(2)][-1]
        _assert_equal(level, call(self.value, u), f"the two densities of {self.subject}")
        nudges = np.eye(len(u)) * _NUDGE
        up, down = (np.array([call(self.value, u + n) for n in s]) for s in (nudges, -nudges))
        if not np.isfinite([level, *up, *down]).all():
            return False
        differences = (up - down) / (2 * _NUDGE)
        slack = 1e-5 * (1 + np.abs(slope)) + 1e-8 * abs(level)
        assert (np.abs(slope - differences) < slack).all(), (
            f"the gradient of {self.subject} is {slope}, and differences give {differences}"
        )
        return True
