"""Starting values: dispersed, and giving the data positive probability."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ppl import jit
from ppl.errors import SamplingError
from ppl.graph import Definition, ScalarDraw
from ppl.graph.build import factor_of
from ppl.graph.rows import Array
from ppl.run.starts_box import Box
from ppl.steps.computing import compute
from ppl.steps.constraints import constraints_of
from ppl.steps.machine import Extent, Machine, Row
from ppl.steps.scales import Scale, by_shape
from ppl.steps.sequence import Sequence, selected

_ATTEMPTS = 200
_SPREAD = 2.0
_PLAUSIBLE = 5.0  # log density


class Starter:
    def __init__(self, machine: Machine):
        self.machine, graph = machine, machine.graph
        definitions: list[Definition] = selected(graph.computed, graph.active | graph.live)
        for draw in selected(graph.draws, graph.active & graph.unknown):
            shapes = by_shape(graph, draw.outputs[:, 0]) if isinstance(draw, ScalarDraw) else None
            definitions += (
                [draw] if shapes is None else [selected([draw], graph.mask(c))[0] for c in shapes]
            )
        order = Sequence(graph, definitions)
        self._draw = machine.program.function(lambda: order.run(machine, self._emit))

    def _emit(self, definition: Definition, extent: Extent) -> None:
        """A draw from the prior, or a point near the origin if the prior is too vague to mind."""
        machine, graph = self.machine, self.machine.graph
        cells = definition.outputs[:, 0]
        if not isinstance(definition, ScalarDraw) or graph.ranges.whole[cells].all():
            compute(definition, machine, extent)
            return
        scale, prior = Scale.of(graph, cells), factor_of(definition)
        with machine.rows(extent.one_at_a_time()) as unit:

            def put(free: jit.Value) -> jit.Value:
                log_jacobian = scale.write(Row(machine, scale.table, unit), free)
                return Row(machine, prior.table, unit).log_density(prior) + log_jacobian

            near = _SPREAD * (2 * jit.random.uniform() - 1)
            if definition.form.draw is None:
                put(near)
                return
            compute(definition, machine, Extent(unit, unit + 1, 1))
            far, level = Row(machine, scale.table, unit)(scale.free), jit.Variable(0.0)
            with jit.loop(3) as attempt:
                here = put(jit.select(attempt == 1, near, far))
                jit.break_if((attempt == 1) & ~(here < level.value - _PLAUSIBLE) & (here > -np.inf))
                level.value = here

    @cached_property
    def _box(self) -> Box:
        graph = self.machine.graph
        return Box(graph, constraints_of(graph, graph.active_factors))

    def start(self, memory: jit.Memory, inits: Mapping[str, Array]) -> None:
        graph = self.machine.graph
        for attempt in range(_ATTEMPTS):
            memory.call(self._draw)
            state = memory[self.machine.value]
            if attempt:
                cells = np.flatnonzero(graph.unknown & graph.active & graph.ranges.whole)
                state[cells] = np.clip(state[cells], self._box.low[cells], self._box.high[cells])
                for each in selected(graph.computed, graph.live):
                    state[each.outputs] = each.evaluate(state)
            if all(
                np.isfinite(f.table.evaluate(f.density, state)).all()
                and all(f.table.evaluate(c.holds, state).all() for c in f.checks)
                for f in graph.active_factors
            ):
                return
        raise SamplingError("no starting values were found")
