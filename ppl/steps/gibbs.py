"""An exact draw of scalar unknowns from a derived full conditional."""

from __future__ import annotations

from ppl import jit
from ppl.algebra import Emitter
from ppl.distributions import Drawn, constrained
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.steps.machine import Extent, Machine
from ppl.steps.summing import Summing
from ppl.symbolic.conditionals import Conditional, Refusal, derive


class Gibbs(Summing):
    reason = "its full conditional is a known family"

    def __init__(self, graph: Graph, cells: Array, conditional: Conditional):
        super().__init__(graph, cells, conditional.family.statistics, conditional.contributions)
        self.conditional, self.family = conditional, conditional.family.name

    @staticmethod
    def applies(graph: Graph, cells: Array) -> Gibbs | Refusal:
        conditional = derive(graph, cells)
        return conditional if isinstance(conditional, Refusal) else Gibbs(graph, cells, conditional)

    def _draw(self, machine: Machine, cells: Array, units: Extent, totals: list[jit.Array]) -> None:
        form, limited = self.conditional.family.form, len(totals) > len(self._statistics)
        low, high = self.graph.ranges.low[cells], self.graph.ranges.high[cells]
        with machine.rows(units.one_at_a_time()) as unit:
            numbers = [total[unit] for total in totals]
            if not limited and (low.max() > float(form.lower) or high.min() < float(form.upper)):
                numbers += [machine.column(end, unit) for end in (low, high)]
            drawn = self._variate(numbers)
            with jit.when(~jit.isnan(drawn.value)):
                machine.write(cells, machine.column(cells, unit), drawn)

    def _variate(self, totals: list[jit.Value]) -> Drawn:
        """`totals` are the coefficients, and then any bounds."""
        family = self.conditional.family
        count, power = len(family.statistics), float(family.power)
        emit = Emitter(dict(zip(family.coefficients, totals, strict=False)).get)
        arguments = [emit(each) for each in family.arguments(*family.coefficients).values()]
        ends = [end if power == 1 else jit.exp(power * jit.log(end)) for end in totals[count:]]
        form = constrained(family.form, True, True) if ends else family.form
        assert form.draw is not None
        drawn = form.draw(*arguments, *ends)
        if power == 1:
            return drawn
        log = (jit.log(drawn.value) if drawn.log is None else drawn.log) / power
        return Drawn(jit.sqrt(drawn.value) if power == 2 else jit.exp(log), log)
