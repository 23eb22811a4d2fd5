"""A plan compiled to machine code, and the chains that run it."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ppl import jit
from ppl.distributions import Drawn
from ppl.graph import Graph
from ppl.graph.rows import Array
from ppl.plan import Forced, candidates, prepare
from ppl.run.starts import Starter
from ppl.run.trial import best_of
from ppl.steps.forward import Completion
from ppl.steps.machine import Machine


@dataclass(frozen=True)
class Recorder:
    """`run(draws, thin, out, divergences)` sweeps, and copies some cells after every `thin`."""

    run: jit.Function
    completion: Completion
    rest: Recorder | None = None  # copies all unknowns, after drawing those that this one leaves


class Sampler:
    """`forced` gives kinds of step to groups of variables. `checked` bounds-checks accesses."""

    def __init__(self, graph: Graph, forced: Forced | None = None, checked: bool = False):
        self.graph, working = prepare(graph, forced or {})
        self.machine = Machine(working, checked)
        self._starter = Starter(self.machine, self.graph)
        self._lock = threading.RLock()
        self._recorders: dict[bytes, Recorder] = {}
        plans = candidates(self.graph, working, forced or {})
        self.sweeper, self.default_warmup = best_of(self.machine, plans, self._starter)
        self.plan, self.digest = self.sweeper.plan, self.sweeper.run.digest()

    def recorder(self, cells: Array) -> Recorder:
        cells = np.asarray(cells, np.int64)
        with self._lock:
            if cells.tobytes() not in self._recorders:
                graph = self.machine.graph
                own = self._recorder(cells, (graph.active & graph.drawn) | graph.live, None)
                rest = self._recorder(np.flatnonzero(graph.unknown), own.completion.settled, own)
                self._recorders[cells.tobytes()] = replace(own, rest=rest)
                self.machine.program.compile()
            return self._recorders[cells.tobytes()]

    def _recorder(self, cells: Array, settled: Array, after: Recorder | None) -> Recorder:
        machine = self.machine
        completion = Completion(machine.graph, cells, settled)

        def run(draws: jit.Value, thin: jit.Value, out: jit.Array, divergences: jit.Array) -> None:
            with jit.loop(draws) as draw:
                machine.divergences[0] = 0.0
                self.sweeper.run(thin)
                self.sweeper.finish(completion.needs, after.completion.needs if after else None)
                completion.emit(machine)
                jit.break_if(machine.fault[0] > 0)
                machine.copy_out(cells, out.at(draw * machine.count(len(cells))))
                divergences[draw] = machine.divergences[0]

        return Recorder(
            machine.program.function(run, jit.INT, jit.INT, jit.REALS, jit.INTS), completion
        )

    def start(
        self, generator: np.random.Generator, inits: Mapping[str, Array] | None = None
    ) -> Chain:
        with self._lock:
            memory = self.machine.program.memory(generator)
            self._starter.start(memory, inits or {})
        return Chain(self, memory)

    def restore(self, snapshot: Mapping[str, Array]) -> Chain:
        generator = np.random.Generator(np.random.SFC64())
        *words, has_half, half = snapshot["generator"]
        generator.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": np.array(words, np.uint64)},
            "has_uint32": int(has_half),
            "uinteger": int(half),
        }
        chain = Chain(self, self.machine.program.memory(generator), int(snapshot["warmed"][0]))
        chain.memory.restore([snapshot[f"buffer{k}"] for k in range(len(snapshot) - 2)])
        return chain


@dataclass
class Chain:
    """Its draws do not depend on how its work is divided among calls."""

    sampler: Sampler
    memory: jit.Memory
    warmed: int = 0

    @property
    def work(self) -> float:
        return self.sampler.machine.work(self.memory)

    def warm_up(self, total: int, count: int) -> None:
        stop = min(total, self.warmed + count)
        self.sampler.sweeper.warm_up(self.memory, self.warmed, stop, total)
        self.warmed = stop

    def sample(self, recorder: Recorder, out: Array, divergences: Array, thin: int = 1) -> None:
        machine = self.sampler.machine
        self.sampler.sweeper.end_warm_up(self.memory)
        self.memory.call(recorder.run, len(out), thin, out, divergences)
        if self.memory[machine.fault][0]:
            raise recorder.completion.error(self.memory[machine.value])

    def state(self, recorder: Recorder) -> Array:
        """All unknowns at a recorder's latest draw. This draws those that it had no need of."""
        assert recorder.rest is not None
        out = np.empty((1, np.count_nonzero(self.sampler.graph.unknown)))
        self.sample(recorder.rest, out, np.zeros(1, np.int32), thin=0)
        return out[0]

    def snapshot(self) -> dict[str, Array]:
        state = self.memory.generator.bit_generator.state
        words = [*state["state"]["state"], state["has_uint32"], state["uinteger"]]
        buffers = {f"buffer{k}": buffer for k, buffer in enumerate(self.memory.snapshot())}
        return {
            "generator": np.array(words, np.uint64),
            "warmed": np.array([self.warmed]),
            **buffers,
        }


class Forward:
    """Draws from the prior all unknowns but those that are `given`."""

    def __init__(self, graph: Graph, given: Array):
        self._machine, self._given = Machine(graph), np.flatnonzero(given)
        self._functions: dict[bytes, tuple[jit.Function, Completion]] = {}

    def run(self, generator: np.random.Generator, states: Array, cells: Array) -> Array:
        """These cells, for each row of values of the given unknowns."""
        machine, cells = self._machine, np.asarray(cells, np.int64)
        if cells.tobytes() not in self._functions:
            self._functions[cells.tobytes()] = self._emit(cells)
        function, completion = self._functions[cells.tobytes()]
        memory, out = machine.program.memory(generator), np.empty((len(states), len(cells)))
        memory.call(function, len(states), np.ascontiguousarray(states, float), out)
        if memory[machine.fault][0]:
            raise completion.error(memory[machine.value])
        return out

    def _emit(self, cells: Array) -> tuple[jit.Function, Completion]:
        machine, given = self._machine, self._given
        completion = Completion(machine.graph, cells, machine.graph.mask(given))

        def run(count: jit.Value, states: jit.Array, out: jit.Array) -> None:
            with jit.loop(count) as draw:
                if len(given):
                    with machine.rows(machine.whole(len(given)).one_at_a_time()) as k:
                        value = states[draw * machine.count(len(given)) + k]
                        machine.write(given, machine.column(given, k), Drawn(value))
                completion.emit(machine)
                jit.break_if(machine.fault[0] > 0)
                machine.copy_out(cells, out.at(draw * machine.count(len(cells))))

        return machine.program.function(run, jit.INT, jit.REALS, jit.REALS), completion
