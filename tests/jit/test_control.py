import numpy as np
import pytest

from ppl import jit


@pytest.mark.parametrize(
    ("start", "stop", "reverse", "digits"),
    [
        (1, 4, False, 123),
        (1, 4, True, 321),
        (3, 3, False, 0),
        (5, 2, True, 0),
        (5, 9, False, 56),
    ],
)
def test_loops_run_in_order_until_broken(run, start, stop, reverse, digits):
    def body(start, stop):
        number = jit.Variable(0)
        with jit.loop(start, stop, reverse=reverse) as i:
            jit.break_if(i == 7)
            number.value = 10 * number.value + i
        return number.value

    assert run(body, start, stop) == digits


@pytest.mark.parametrize(("x", "expected"), [(20, 1.0), (3, 6.5), (-1, -7.5)])
def test_branches_and_early_returns(run, x, expected):
    def body(x):
        result = jit.Variable(0.0)
        with jit.when(x > 0):
            with jit.when(x > 10):
                jit.leave(True)
            result.value = x + 0.5
        with jit.otherwise():
            result.value = x + 0.5 - 6
        return result.value + x

    assert run(body, x) == expected


def test_otherwise_needs_a_when(run):
    def body():
        with jit.otherwise():
            pass

    with pytest.raises(SyntaxError):
        run(body)


@pytest.mark.parametrize("scalar", [False, True])
@pytest.mark.parametrize("stop", [0, 3, 2 + jit.WIDTH, 21])
def test_sums_count_only_active_lanes(run, scalar, stop):
    def body(stop):
        total = jit.Sum()
        total.add(0.5)
        with jit.lanes(2, stop, scalar=scalar) as i:
            total.add(1000)
            total.add(jit.select(i < stop, i, np.nan))
        return total.value

    assert run(body, stop) == 0.5 + sum(1000 + i for i in range(2, stop))


def test_a_sum_read_early_in_a_loop_sees_later_vector_terms(run):
    def body(out):
        total = jit.Sum()
        with jit.loop(3) as k:
            out[k] = total.value
            with jit.lanes(5):
                total.add(1)

    run(body, out := np.empty(3))
    assert list(out) == [0, 5, 10]


def test_a_wide_variable_holds_a_total_for_each_row(elementwise):
    def triple(x):
        total = jit.Variable(0.0, wide=True)
        with jit.loop(3):
            total.value += x
        return total.value

    assert list(elementwise(triple, np.arange(11.0))) == list(range(0, 33, 3))


@pytest.mark.parametrize(("sought", "found"), [(2, True), (3, False)])
def test_inactive_lanes_raise_no_flags(run, sought, found):
    def body(sought):
        scalar, wide = jit.Variable(False), jit.Variable(False, wide=True)
        with jit.lanes(3) as i:
            scalar.value |= jit.any_lane(i == sought)
            wide.value |= i == sought
        return scalar.value + jit.any_lane(wide.value)

    assert run(body, sought) == 2 * found


def test_a_variable_does_not_truncate_silently(run):
    def body():
        jit.Variable(0).value = 0.5

    with pytest.raises(TypeError):
        run(body)
