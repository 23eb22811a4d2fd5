import math
import pickle

import numpy as np
import pytest
import sympy
from distributions.cases import assert_follows, compute, form_of, is_valid, sampler
from scipy import stats
from sympy import exp, log

from ppl.distributions import DISTRIBUTIONS, custom, declare, declared, truncated
from ppl.errors import ModelError, UsageError

x, scale = sympy.symbols("x scale", positive=True)
k = sympy.Symbol("k", integer=True)
RAYLEIGH = log(x / scale**2) - x**2 / (2 * scale**2)


def forget():
    for declaration in declared():
        del DISTRIBUTIONS[declaration.name], custom._DECLARED[declaration.name]


@pytest.fixture(autouse=True)
def clean_registry():
    yield
    forget()


def declare_rayleigh():
    cdf = 1 - exp(-(x**2) / (2 * scale**2))
    return declare("Rayleigh", x, [scale], RAYLEIGH, (0, math.inf), cdf=cdf)


def test_a_declared_distribution_has_a_density_checks_and_draws():
    declare_rayleigh()
    form, reference = form_of("Rayleigh"), stats.rayleigh(scale=2.5)
    assert compute(form, form.log_density, [2.5], 3) == pytest.approx(reference.logpdf(3))
    assert is_valid(form, [2.5]) and not is_valid(form, [-1])
    assert_follows(sampler(form)(2.5)[0], reference.cdf)
    far = sampler(truncated(form, True, False))(2.5, 200)[0]
    assert_follows(far, lambda x: -np.expm1(reference.logsf(x) - reference.logsf(200)))


def test_counts_are_drawn_without_a_cdf():
    declare("Planck", k, [scale], log(1 - exp(-scale)) - scale * k, (0, math.inf))
    assert_follows(sampler(form_of("Planck"))(0.3)[0], stats.planck(0.3).cdf, discrete=True)


def test_truncation_needs_a_cdf():
    declare("Rayleigh", x, [scale], RAYLEIGH, (0, math.inf))
    assert form_of("Rayleigh").draw is None
    with pytest.raises(ModelError, match="CDF of Rayleigh"):
        truncated(form_of("Rayleigh"), True, False)


def test_declarations_survive_pickling():
    density = declare_rayleigh().form(("scale",)).log_density
    assert declare_rayleigh() is declare_rayleigh()
    sent = pickle.dumps(declared())
    forget()
    for declaration in pickle.loads(sent):
        declaration.register()
    assert form_of("Rayleigh").log_density == density


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("Normal", x, [scale], RAYLEIGH), "built-in"),
        (("two words", x, [scale], RAYLEIGH), "cannot name"),
        (("D", "x", [scale], RAYLEIGH), "SymPy symbol"),
        (("D", x, scale, RAYLEIGH), "list"),
        (("D", x, [scale, scale], RAYLEIGH), "different names"),
        (("D", x, [], RAYLEIGH), "uses 'scale'"),
        (("D", x, [scale], "-x"), "SymPy expression"),
        (("D", x, [scale], RAYLEIGH, (0, x)), "uses 'x'"),
        (("D", x, [scale], RAYLEIGH, (1, 0)), "empty"),
        (("D", x, [scale], RAYLEIGH, 0), "pair"),
        (("D", x, [scale], sympy.Function("mystery")(x)), "mystery"),
    ],
)
def test_bad_declarations_are_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        declare(*arguments)
    assert not declared()


def test_a_positive_value_needs_no_support():
    declare("Rayleigh", x, [scale], RAYLEIGH)
    assert (form_of("Rayleigh").lower, form_of("Rayleigh").upper) == (0, sympy.oo)
