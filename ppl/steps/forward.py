"""Cells that no step looks after: formulas that no factor reads, and nodes with nothing observed
downstream. They are worked out, or drawn from their priors, only when they are wanted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from sympy import Expr, S

from ppl import jit
from ppl.errors import Error, SamplingError
from ppl.graph import Definition, Factor, Graph, Table, cells_read, reads, selected
from ppl.graph.arrows import Arrows
from ppl.graph.rows import Array, at, full
from ppl.steps.computing import compute
from ppl.steps.machine import Machine
from ppl.steps.sequence import Sequence


class Completion:
    """Brings some cells up to date, given those that are `settled`.

    An invalid parameter of a node that it draws, or an index outside its array, raises the
    machine's fault flag, and `error` then says which it was.
    """

    def __init__(self, graph: Graph, cells: Array, settled: Array):
        self.graph = graph
        pending: list[Definition] = selected(
            [*graph.computed, *graph.draws], ~settled & ~graph.known
        )
        arrows = Arrows.of(graph.size, pending)
        guarded = [cells_read(guard.table.links(guard.holds)) for guard in graph.guards]
        wanted = arrows.upstream(np.concatenate([cells, *guarded]))
        drawn = wanted[graph.lead] & ~settled & graph.unknown
        self.audits = [f.where(drawn[f.owners]) for f in graph.factors if drawn[f.owners].any()]
        self.audits = [audit for audit in map(_parameter_checks, self.audits) if audit.checks]
        audited = [cells_read(audit.links) for audit in self.audits]
        self.needs = arrows.upstream(np.concatenate([cells, *guarded, *audited]))
        self.settled = settled | (self.needs[graph.lead] & graph.drawn)  # afterwards
        self._sequence = Sequence(graph, selected(pending, self.needs))

    def emit(self, machine: Machine) -> None:
        self._sequence.run(machine, lambda each, extent: compute(each, machine, extent))
        tests = [(audit.table, check.holds) for audit in self.audits for check in audit.checks]
        for table, holds in [*tests, *((guard.table, guard.holds) for guard in self.graph.guards)]:
            failures = jit.Sum()
            with machine.each(table) as row:
                failures.add(~row.condition(holds))
            machine.fault.add(0, failures.value)

    def error(self, state: Array) -> Error:
        def failing(table: Table, holds: Expr) -> list[int]:
            return np.flatnonzero(full(table.evaluate(holds, state) == 0, table.rows)).tolist()

        for guard in self.graph.guards:
            for row in failing(guard.table, guard.holds):
                index = at(guard.table.evaluate(guard.index, state), row)
                return guard.error(row, "was", float(index))
        failures = [
            (self.graph.rank[audit.owners[row]], audit, row, check)
            for audit in self.audits
            for check in audit.checks
            for row in failing(audit.table, check.holds)
        ]
        _, audit, row, check = min(failures, key=lambda failure: failure[0])
        error = self.graph.failure(audit, row, check, state, SamplingError)
        fix = "nothing observed depends on this node, so its parents' priors must keep it valid"
        return SamplingError(error.cause, error.place, "; ".join(filter(None, [error.help, fix])))


def _parameter_checks(factor: Factor) -> Factor:
    checks = tuple(check for check in factor.checks if check.subject and reads(check.holds))
    return replace(factor, density=S.Zero, checks=checks)
