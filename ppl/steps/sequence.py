"""Runs definitions so that every unit comes after those that it reads."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Generic, TypeVar

import numpy as np
from scipy.sparse.csgraph import connected_components

from ppl import jit
from ppl.graph import Definition, Graph, cells_read
from ppl.graph.arrows import boolean_matrix
from ppl.graph.rows import Array, classes
from ppl.steps.machine import Extent, Machine
from ppl.steps.schedule import Batches

Kind = TypeVar("Kind", bound=Definition)


class Sequence(Generic[Kind]):
    """A definition runs as one vector loop, unless it is recursive: then its units take turns.

    `members[d]` may give (units, batches) for definition d, to run only some units in each batch.
    The action on an `ordered` definition itself sees to its units' reading each other.
    """

    def __init__(
        self,
        graph: Graph,
        definitions: list[Kind],
        members: list[tuple[Array, Array]] | None = None,
        batches: int = 1,
        ordered: Collection[Kind] = (),
    ):
        self.definitions = definitions
        members = members or [(np.arange(len(d)), np.zeros(len(d), int)) for d in definitions]
        self._stages: list[tuple[Array, Array | None, Batches]] = []
        for stage, recursive in self._components(graph):
            recursive &= len(stage) > 1 or definitions[stage[0]] not in ordered
            which = np.repeat(np.arange(len(stage)), [len(members[d][0]) for d in stage])
            units, batch = (np.concatenate([members[d][k] for d in stage]) for k in (0, 1))
            ranks = [graph.rank[definitions[d].outputs[members[d][0], 0]] for d in stage]
            order = np.lexsort((np.concatenate(ranks) if recursive else units, batch))
            direct = not recursive and np.array_equal(units[order], np.arange(len(units)))
            runs = Batches(batch[order], batches, None if direct else units[order])
            self._stages.append((stage, which[order] if recursive else None, runs))

    def _components(self, graph: Graph) -> list[tuple[Array, bool]]:
        count = len(self.definitions)
        if not count:
            return []
        writer = np.full(graph.size, -1)
        for number, definition in enumerate(self.definitions):
            writer[definition.outputs] = number
        read = [np.unique(writer[cells_read(each.links())]) for each in self.definitions]
        readers, written = np.repeat(np.arange(count), list(map(len, read))), np.concatenate(read)
        needs = boolean_matrix(readers[written >= 0], written[written >= 0], (count, count))
        _, component = connected_components(needs, connection="strong")
        return [
            (stage, len(stage) > 1 or bool(needs[stage[0], stage[0]]))
            for stage in classes(component)
        ]

    def takes_turns(self, definitions: Collection[Kind]) -> bool:
        recursive = (d for stage, turns, _ in self._stages if turns is not None for d in stage)
        return any(self.definitions[d] in definitions for d in recursive)

    def run(
        self,
        machine: Machine,
        action: Callable[[Kind, Extent], None],
        batch: jit.Operand = 0,
        reverse: bool = False,
    ) -> None:
        for stage, turns, runs in self._stages[:: -1 if reverse else 1]:
            extent = runs.extent(machine, jit.integer(batch))
            if turns is None:
                action(self.definitions[stage[0]], extent)
                continue
            assert extent.index is not None
            with jit.loop(extent.start, extent.stop, reverse=reverse) as turn:
                unit = extent.index[turn]
                for place, number in enumerate(stage):
                    with jit.when(machine.column(turns, turn) == place):
                        action(self.definitions[number], Extent(unit, unit + 1, 1))
