import numpy as np
import pytest
from numpy import inf, nan

from ppl import jit


@pytest.mark.parametrize(
    ("name", "method", "arguments"),
    [
        ("uniform", "random", ()),
        ("normal", "standard_normal", ()),
        ("exponential", "standard_exponential", ()),
        ("gamma", "standard_gamma", (0.3,)),
        ("poisson", "poisson", (40.0,)),
        ("binomial", "binomial", (7, 0.8)),
        ("binomial", "binomial", (5000, 0.3)),
        ("hypergeometric", "hypergeometric", (30, 50, 20)),
    ],
)
def test_draws_are_those_of_the_chains_generator(run, name, method, arguments):
    def body(out):
        with jit.loop(50) as i:
            out[i] = getattr(jit.random, name)(*arguments)

    run(body, out := np.empty(50))
    assert np.array_equal(out, getattr(np.random.default_rng(1), method)(*arguments, size=50))


def test_fill_uniform(run):
    count = 200_003
    run(jit.random.fill_uniform, out := np.full(count, np.nan), count)
    assert out.min() >= 0 and out.max() < 1 and len(np.unique(out)) == count
    centred = (out - 0.5) * 12**0.5
    neighbours = [centred[lag:] * centred[:-lag] for lag in (1, 2, jit.WIDTH)]
    for values in (centred, centred**2 - 1, centred**3, *neighbours):
        assert abs(values.mean()) < 4 * values.std() / count**0.5


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("gamma", [[nan], [-1], [inf]]),
        ("poisson", [[nan], [-1], [1e19]]),
        ("binomial", [[nan, 0.5], [-1, 0.5], [1e19, 0.5], [2.5, 0.5], [3, nan], [3, 1.1]]),
        ("hypergeometric", [[nan, 1, 1], [1, -1, 0], [2, 2, 5], [1e12, 5, 20]]),
    ],
)
def test_invalid_arguments_give_nan(run, name, cases):
    for arguments in cases:
        assert np.isnan(run(getattr(jit.random, name), *map(float, arguments)))


def test_degenerate_arguments_give_the_only_possible_draw(run):
    assert run(jit.random.poisson, 0.0) == run(jit.random.binomial, 0, 0.5) == 0
    assert run(jit.random.binomial, 9, 1.0) == 9
    assert run(jit.random.hypergeometric, 0, 0, 0) == 0
    assert run(jit.random.hypergeometric, 0, 40, 20) == 0
    assert run(jit.random.hypergeometric, 25, 15, 40) == 25
