"""The table of scalar cases, and the harness that runs forms against it."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ppl import jit
from ppl.algebra import evaluate
from ppl.distributions import DISTRIBUTIONS
from ppl.distributions.variates import log1m_of, log_of

DRAWS = 20_000


@dataclass(eq=False)
class Case:
    name: str
    arguments: dict
    reference: object

    @property
    def form(self):
        return form_of(self.name, *self.arguments)

    @property
    def values(self):
        return [float(value) for value in self.arguments.values()]

    def __str__(self):
        return f"{self.name}({', '.join(f'{k}={v}' for k, v in self.arguments.items())})"


def case(name, reference, **arguments):
    return Case(name, arguments, reference)


CASES = [
    case("Normal", stats.norm(1.5, 2.5), mean=1.5, sd=2.5),
    case("Normal", stats.norm(1.5, 0.5), mean=1.5, precision=4),
    case("Normal", stats.norm(1.5, 2), mean=1.5, variance=4),
    case("StudentT", stats.t(3.5, -2, 1.7), df=3.5, loc=-2, scale=1.7),
    case("StudentT", stats.t(0.8, -2, 0.5), df=0.8, loc=-2, precision=4),
    case("NoncentralT", stats.nct(4.5, 1.3, scale=2), df=4.5, noncentrality=1.3, scale=2),
    case("Cauchy", stats.cauchy(3, 0.4), loc=3, scale=0.4),
    case("Laplace", stats.laplace(3, 0.4), loc=3, scale=0.4),
    case("Laplace", stats.laplace(3, 0.25), loc=3, rate=4),
    case("Logistic", stats.logistic(3, 0.4), loc=3, scale=0.4),
    case("Logistic", stats.logistic(3, 0.25), loc=3, rate=4),
    case("Gumbel", stats.gumbel_r(3, 0.4), loc=3, scale=0.4),
    case("GEV", stats.genextreme(-0.3, 3, 2), loc=3, scale=2, shape=0.3),
    case("GEV", stats.genextreme(0.3, 3, 2), loc=3, scale=2, shape=-0.3),
    case("GEV", stats.genextreme(0, 3, 2), loc=3, scale=2, shape=0),
    case("GeneralizedPareto", stats.genpareto(0.3, 3, 2), loc=3, scale=2, shape=0.3),
    case("GeneralizedPareto", stats.genpareto(-0.3, 3, 2), loc=3, scale=2, shape=-0.3),
    case("Uniform", stats.uniform(-2, 7), lower=-2, upper=5),
    case("Beta", stats.beta(2.5, 7), a=2.5, b=7),
    case("Beta", stats.beta(0.4, 0.9), a=0.4, b=0.9),
    case("HalfNormal", stats.halfnorm(0, 2.5), sd=2.5),
    case("HalfNormal", stats.halfnorm(0, 0.5), precision=4),
    case("HalfNormal", stats.halfnorm(0, 2), variance=4),
    case("HalfCauchy", stats.halfcauchy(0, 2.5), scale=2.5),
    case("HalfStudentT", stats.halfcauchy(0, 2.5), df=1, scale=2.5),
    case("LogNormal", stats.lognorm(0.7, scale=np.exp(1.5)), mean=1.5, sd=0.7),
    case("LogNormal", stats.lognorm(0.5, scale=np.exp(1.5)), mean=1.5, precision=4),
    case("LogNormal", stats.lognorm(2, scale=np.exp(1.5)), mean=1.5, variance=4),
    case("Gamma", stats.gamma(3.5, scale=0.25), shape=3.5, rate=4),
    case("Gamma", stats.gamma(0.3, scale=4), shape=0.3, scale=4),
    case("InverseGamma", stats.invgamma(3.5, scale=4), shape=3.5, scale=4),
    case("Exponential", stats.expon(scale=0.25), rate=4),
    case("Exponential", stats.expon(scale=4), scale=4),
    case("ChiSquared", stats.chi2(5), df=5),
    case("NoncentralChiSquared", stats.ncx2(3, 4.5), df=3, noncentrality=4.5),
    case("NoncentralChiSquared", stats.chi2(3), df=3, noncentrality=0),
    case("F", stats.f(5, 8), df1=5, df2=8),
    case("ScaledGamma", stats.f(3, 1, scale=0.25), scale=2, df=3),
    case("Weibull", stats.weibull_min(2.5, scale=4), shape=2.5, scale=4),
    case("Weibull", stats.weibull_min(2, scale=0.5), shape=2, rate=4),
    case("GeneralizedGamma", stats.gengamma(2.5, 1.5, scale=0.25), shape=2.5, rate=4, power=1.5),
    case("Pareto", stats.pareto(2.5, scale=4), shape=2.5, scale=4),
    case("InverseGaussian", stats.invgauss(0.5, scale=6), mean=3, shape=6),
    case("Bernoulli", stats.bernoulli(0.3), p=0.3),
    case("Binomial", stats.binom(40, 0.3), n=40, p=0.3),
    case("BetaBinomial", stats.betabinom(20, 2.5, 4), n=20, a=2.5, b=4),
    case("Poisson", stats.poisson(6.5), rate=6.5),
    case("NegativeBinomial", stats.nbinom(2.5, 0.3), n=2.5, p=0.3),
    case("NegativeBinomial", stats.nbinom(2.5, 0.25), n=2.5, mean=7.5),
    case("Hypergeometric", stats.hypergeom(32, 20, 15), good=20, bad=12, n=15),
    case(
        "NoncentralHypergeometric",
        stats.nchypergeom_fisher(32, 20, 15, 2.5),
        good=20,
        bad=12,
        n=15,
        odds=2.5,
    ),
    case("DiscreteUniform", stats.randint(-3, 9), lower=-3, upper=8),
]
FIRST_OF_EACH = list({case.name: case for case in reversed(CASES)}.values())


def form_of(name, *names):
    return DISTRIBUTIONS[name].form(names or DISTRIBUTIONS[name].parameters)


def compute(form, expression, values, x=np.nan):
    """An expression of the form, by NumPy."""
    known = dict(zip((*form.parameters.values(), form.x), (*values, x), strict=True))
    return evaluate(expression, {k: np.asarray(v, float) for k, v in known.items()}.get)


def is_valid(form, values):
    return all(compute(form, requirement.holds, values) for requirement in form.requirements)


def compiled(body, count):
    """A Python function that runs staged `body` on `count` arrays, with a seeded generator."""
    program = jit.Program(checked=True)
    function = program.function(body, *[jit.REALS] * count)
    memory = program.memory(np.random.default_rng(1))
    return lambda *arrays: memory.call(function, *arrays)


def sampler(form):
    """A function from the parameters to the rows x, log x and log(1 - x) of many draws."""

    def body(out, values):
        with jit.loop(DRAWS) as i:
            drawn = form.draw(*(values[k] for k in range(len(form.parameters))))
            out[i], out[DRAWS + i], out[2 * DRAWS + i] = drawn.value, log_of(drawn), log1m_of(drawn)

    run = compiled(body, 2)

    def sample(*values):
        out = np.zeros((3, DRAWS))
        run(out, np.array(values, float))
        return out

    return sample


def staged_at(form, function, values, points):
    """`function(point, parameters)` at each point, in machine code."""

    def body(out, given):
        parameters = [given[k] for k in range(len(form.parameters))]
        with jit.loop(len(points)) as i:
            out[i] = function(out[i], parameters)

    out = np.array(points, float)
    compiled(body, 2)(out, np.array(values, float))
    return out


def assert_mean(values, exact):
    """Each column's mean is right to 4.5 standard errors, which fails 1 time in 150,000."""
    error = np.abs(values.mean(axis=0) - exact)
    assert np.all(error <= 4.5 * values.std(axis=0) / np.sqrt(len(values)) + 1e-12), error


def assert_uniform(u):
    z = special.ndtri(u)
    assert_mean(np.stack([z, z**2, u < 0.1, u < 0.5, u > 0.9], axis=1), [0, 1, 0.1, 0.5, 0.1])


def assert_follows(draws, cdf, discrete=False):
    """The draws' probability transforms are uniform, once spread over the steps of the CDF."""
    distinct, position = np.unique(draws, return_inverse=True)
    u = cdf(distinct)[position]
    if discrete:
        assert np.array_equal(distinct, np.round(distinct))
        u = np.random.default_rng(2).uniform(cdf(distinct - 1)[position], u)
    assert_uniform(u)
