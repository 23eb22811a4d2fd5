import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ppl import jit
from ppl.jit.builder import current


def memory_of(program, seed=1):
    return program.memory(np.random.default_rng(seed))


def scaled_total(values, factor):
    program = jit.Program()
    data, n, scale = program.constant(values), program.number(len(values)), program.number(factor)
    function = program.function(lambda: scale * jit.linalg.dot(data, data, n))
    return memory_of(program).call(function)


def test_other_data_reuse_the_machine_code():
    assert scaled_total(np.ones(3), 2.0) == 6
    before = jit.compilations()
    assert scaled_total(np.ones(50), -0.5) == -25
    assert jit.compilations() == before


def test_one_ndarray_takes_one_slot():
    program, values = jit.Program(), np.arange(3)
    assert program.constant(values) is program.constant(values)


def test_later_modules_call_earlier_ones_and_add_buffers():
    program = jit.Program()
    memory = memory_of(program)
    positive = program.function(lambda x: x > 0, jit.REAL)
    assert memory.call(positive, 2.0) is True
    count = program.buffer(1, jit.INT, fill=10)
    tally = program.function(lambda x: count.add(0, positive(x)), jit.INT)
    for x in (3, -3, 4):
        memory.call(tally, x)
    assert memory[count][0] == 12


def test_a_routine_is_emitted_once_for_each_signature(run):
    emitted = []

    @jit.routine
    def both(x):
        emitted.append(x.kind)
        return x + 1, x > 0

    assert run(lambda x: sum([*both(x), *both(2.0), *both(-5)]), 1.0) == 3
    assert emitted == [jit.REAL, jit.INT]


@pytest.mark.parametrize("inline", [False, True])
def test_a_routine_keeps_its_callers_lanes(run, inline):
    @jit.routine(inline=inline)
    def mark(array, i):
        array[i] = i

    def body(out):
        with jit.lanes(3) as i:
            mark(out, i + 1)

    run(body, out := np.zeros(12))
    assert list(out) == [0, 1, 2, 3] + [0] * 8


def test_a_value_cannot_stray_into_another_function(run):
    with pytest.raises(RuntimeError, match="undefined value"):
        run(lambda x: current().program.function(lambda y: x + y, jit.REAL)(x), 1.0)


def test_snapshots_hold_only_kept_buffers():
    program = jit.Program()
    kept, scratch = program.buffer(2, fill=np.array([1, 2])), program.buffer(2, keep=False)
    memory = memory_of(program)
    snapshot = memory.snapshot()
    memory[kept][:] = memory[scratch][:] = 7
    memory.restore(snapshot)
    assert (list(memory[kept]), list(memory[scratch])) == ([1, 2], [7, 7])
    assert memory[kept].ctypes.data % 64 == 0
    with pytest.raises(ValueError, match="another program"):
        memory.restore([np.zeros(3)])


def test_chains_in_threads_keep_to_their_own_memory():
    program = jit.Program()
    draws = program.buffer(1000)
    function = program.function(lambda: jit.random.fill_normal(draws, 1000))

    def chain(seed):
        memory = memory_of(program, seed)
        memory.call(function)
        return memory[draws]

    with ThreadPoolExecutor(4) as pool:
        for seed, result in enumerate(pool.map(chain, range(4))):
            assert np.array_equal(result, np.random.default_rng(seed).standard_normal(1000))


def test_code_outlives_its_place_in_the_cache(run):
    program = jit.Program()
    function, memory = program.function(lambda x: x * 1.25, jit.REAL), memory_of(program)
    program.compile()
    assert [run(lambda k=k: k) for k in range(80)] == list(range(80))
    gc.collect()
    assert memory.call(function, 4.0) == 5


def test_arrays_of_the_wrong_layout_are_refused(run):
    for array in (np.zeros(4)[::2], np.zeros(4, np.int64)):
        with pytest.raises(TypeError, match="contiguous"):
            run(lambda a: a[0], array)
