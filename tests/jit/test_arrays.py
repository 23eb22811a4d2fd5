import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ppl import jit
from ppl.jit.builder import current


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("scalar", [False, True])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_every_kind_of_access_agrees_with_numpy(run, checked, scalar, dtype):
    n = 19
    source = np.arange(100, 100 + n).astype(dtype)
    groups = np.random.default_rng(2).integers(1, 6, n).astype(np.int32)

    def body(n, source, groups, out):
        with jit.lanes(n, scalar=scalar) as i:
            out[i] = source[i]
            out.at(30).add(i, source[groups[i] - 1])
            out.add(60 + groups[i], source[i])
            out[90 + groups[i]] = source[i]
            out.add(120, source[n - 1 - i])
            out.add(121, 1)

    run(body, n, source, groups, out := np.ones(130, dtype), checked=checked)
    expected = np.ones(130)
    expected[:n] = source
    expected[30 : 30 + n] += source[groups - 1]
    np.add.at(expected, 60 + groups, source)
    expected[90 + groups] = source
    expected[120:122] += source.sum(), n
    assert_array_equal(out, expected)


def test_inactive_lanes_of_a_gather_touch_no_memory(run):
    def body(n, source):
        total = jit.Sum()
        with jit.lanes(n) as i:
            total.add(source[jit.select(i < n, i, 1 << 50)])
        return total.value

    assert run(body, 3, np.array([1.0, 2.0, 4.0])) == 7


def test_views_and_arguments_alias_their_buffer(run):
    @jit.routine
    def double(array):
        array[0] *= 2

    def body(k):
        buffer = current().program.buffer(9, fill=1)
        before = buffer[3]
        with jit.lanes(4) as i:
            buffer.at(k)[i] = 5
        double(buffer.at(3))
        return before + buffer[3]

    assert run(body, 2) == 11


@jit.routine
def read(array, index):
    return array[index]


def write_lanes(array, index):
    with jit.lanes(index, index + 1) as i:
        array[i] = 1


@pytest.mark.parametrize("index", [-1, 4, 1 << 40])
@pytest.mark.parametrize(
    "access",
    [
        lambda k: current().program.constant(np.zeros(4))[k],
        lambda k: jit.local(4, jit.INT).add(k, 1),
        lambda k: read(current().program.buffer(4).at(2), k - 2),
        lambda k: write_lanes(current().program.buffer(4), k),
    ],
)
def test_a_checked_program_reports_a_bad_index(access, index):
    program = jit.Program(checked=True)
    function, memory = program.function(access, jit.INT), program.memory(np.random.default_rng(1))
    with pytest.raises(IndexError):
        memory.call(function, index)
    memory.call(function, 0)
    memory.call(function, 3)


def test_constants_are_read_only_and_fit_their_type(run):
    with pytest.raises(TypeError, match="constant"):
        run(lambda: current().program.constant(np.zeros(2)).add(0, 1))
    with pytest.raises(OverflowError):
        jit.Program().constant(np.array([2**31]))
