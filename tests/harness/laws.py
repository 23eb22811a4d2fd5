"""The language's distributions, from SciPy and the textbooks, sharing nothing with the engine.

Arrays are shaped (*event, row, state), so that one call serves a whole plate in many states.
"""

import numpy as np
from scipy import special, stats


class Scalar:
    def __init__(self, family, *shapes, **options):
        self.family, self.shapes, self.options = family, shapes, options
        self.discrete = isinstance(family, stats.rv_discrete)

    def call(self, method, x):
        return getattr(self.family, method)(x, *self.shapes, **self.options)

    def log_density(self, x):
        return self.call("logpmf" if self.discrete else "logpdf", x)

    def draw(self, rng, shape):
        return self.family.rvs(*self.shapes, **self.options, size=shape, random_state=rng)


class Truncated:
    def __init__(self, law, lower=-np.inf, upper=np.inf):
        self.law, self.lower, self.upper = law, lower, upper
        self.edge = lower - law.discrete
        self.below, self.above = law.call("cdf", self.edge), law.call("sf", upper)
        from_left = law.call("cdf", upper) - self.below
        self.mass = np.where(self.below < 0.5, from_left, law.call("sf", self.edge) - self.above)

    def log_density(self, x):
        inside = (self.lower <= x) & (x <= self.upper)
        return np.where(inside, self.law.log_density(x) - np.log(self.mass), -np.inf)

    def draw(self, rng, shape):
        share = rng.random(shape) * self.mass
        from_left = self.law.call("ppf", self.below + share)
        return np.where(self.below < 0.5, from_left, self.law.call("isf", self.above + share))


class Censored:
    def __init__(self, law, upper):
        self.law, self.upper = law, upper

    def log_density(self, x):
        beyond = self.law.call("logsf", self.upper - self.law.discrete)
        return np.where(x == self.upper, beyond, self.law.log_density(x))

    def draw(self, rng, shape):
        return np.minimum(self.law.draw(rng, shape), self.upper)


class Sum:
    def __init__(self, value):
        self.value = value

    def log_density(self, x):
        return np.where(np.abs(x - self.value) < 1e-9, 0.0, -np.inf)

    def draw(self, rng, shape):
        return self.value


class Categorical:
    def __init__(self, weights):
        self.p = weights / weights.sum(axis=0)

    def log_density(self, x):
        return np.log(sum(p * (x == k) for k, p in enumerate(self.p, 1)))

    def draw(self, rng, shape):
        return 1 + (rng.random(shape) > np.cumsum(self.p, axis=0)[:-1]).sum(axis=0)


class Multinomial:
    def __init__(self, n, p):
        self.n, self.p = n, p / p.sum(axis=0)

    def log_density(self, x):
        terms = (special.xlogy(x, self.p) - special.gammaln(x + 1)).sum(axis=0)
        valid = (x >= 0).all(axis=0) & (x.sum(axis=0) == self.n)
        return np.where(valid, terms + special.gammaln(self.n + 1), -np.inf)

    def draw(self, rng, shape):
        n = np.broadcast_to(self.n, shape[1:]).astype(int)
        return np.moveaxis(rng.multinomial(n, np.moveaxis(self.p, 0, -1)), -1, 0)


class Dirichlet:
    def __init__(self, alpha):
        self.alpha = alpha

    def log_density(self, x):
        terms = (self.alpha - 1) * np.log(x) - special.gammaln(self.alpha)
        return terms.sum(axis=0) + special.gammaln(self.alpha.sum(axis=0))

    def draw(self, rng, shape):
        gammas = rng.gamma(self.alpha, size=shape)
        return gammas / gammas.sum(axis=0)


def swapped(matrices):
    """(side, side, row, state) to (row, state, side, side), or back."""
    return np.transpose(matrices, (2, 3, 0, 1))


def inverse(matrices):
    return swapped(np.linalg.inv(swapped(matrices)))


def logdet(matrices):
    """NaN unless positive definite."""
    stack = swapped(matrices)
    minors = [np.linalg.det(stack[..., :k, :k]) for k in range(1, len(matrices) + 1)]
    return np.where(np.min(minors, axis=0) > 0, np.log(minors[-1]), np.nan)


class MvStudentT:
    """With no `df`, the multivariate normal."""

    def __init__(self, df, loc, scale=None, precision=None):
        self.df, self.loc = df, loc
        self.precision = inverse(scale) if precision is None else precision

    def log_density(self, x):
        residual, side, df = x - self.loc, len(x), self.df
        square = (residual[:, None] * self.precision * residual).sum(axis=(0, 1))
        if df is None:
            return (logdet(self.precision) - square - side * np.log(2 * np.pi)) / 2
        constant = special.gammaln((df + side) / 2) - special.gammaln(df / 2)
        tail = side * np.log(df * np.pi) + (df + side) * np.log1p(square / df)
        return constant + (logdet(self.precision) - tail) / 2

    def draw(self, rng, shape):
        root = swapped(np.linalg.cholesky(swapped(inverse(self.precision))))
        mixing = 1 if self.df is None else rng.chisquare(self.df, shape[1:]) / self.df
        return self.loc + (root * rng.normal(size=shape)).sum(axis=1) / np.sqrt(mixing)


class Wishart:
    """`df` is a whole number."""

    def __init__(self, df, scale=None, rate=None):
        self.df, self.rate = df, inverse(scale) if rate is None else rate

    def log_density(self, x):
        df, side = self.df, len(x)
        twice = (df - side - 1) * logdet(x) - (self.rate * x).sum(axis=(0, 1))
        twice += df * (logdet(self.rate) - side * np.log(2))
        return twice / 2 - special.multigammaln(df / 2, side)

    def draw(self, rng, shape):
        normal = MvStudentT(None, 0, precision=self.rate)
        vectors = (normal.draw(rng, shape[1:]) for _ in range(self.df))
        return sum(vector[:, None] * vector for vector in vectors)


class InverseWishart:
    def __init__(self, df, scale):
        self.wishart = Wishart(df, rate=scale)

    def log_density(self, x):
        return self.wishart.log_density(inverse(x)) - (len(x) + 1) * logdet(x)

    def draw(self, rng, shape):
        x = inverse(self.wishart.draw(rng, shape))
        return (x + x.swapaxes(0, 1)) / 2


class LKJ:
    """The correlations of a Wishart matrix with 2·eta + side - 1 degrees of freedom."""

    def __init__(self, eta):
        self.eta = eta

    def log_density(self, x):
        side = len(x)
        half = self.eta + (side - 1) / 2
        constant = side * special.gammaln(half) - special.multigammaln(half, side)
        return (self.eta - 1) * logdet(x) + constant

    def draw(self, rng, shape):
        identity = np.eye(shape[0])[..., None, None]
        x = Wishart(round(2 * self.eta) + shape[0] - 1, identity).draw(rng, shape)
        diagonal = (x * identity).sum(axis=0)
        return x / np.sqrt(diagonal[:, None] * diagonal)


def _sd(sd=None, precision=None, variance=None):
    if sd is not None:
        return sd
    return np.sqrt(variance if precision is None else 1 / precision)


def _gamma(shape, rate=None, scale=None):
    return Scalar(stats.gamma, shape, scale=1 / rate if scale is None else scale)


def _whole(n):
    return np.where(np.isfinite(n), n, -1).astype(int)


_CONTINUOUS_ARRAYS = (Dirichlet, MvStudentT, Wishart, InverseWishart, LKJ)
LAWS = {
    "Normal": lambda mean, *sd, **named: Scalar(stats.norm, mean, _sd(*sd, **named)),
    "StudentT": lambda df, loc, scale: Scalar(stats.t, df, loc, scale),
    "Cauchy": lambda loc, scale: Scalar(stats.cauchy, loc, scale),
    "Laplace": lambda loc, scale: Scalar(stats.laplace, loc, scale),
    "Logistic": lambda loc, scale: Scalar(stats.logistic, loc, scale),
    "HalfNormal": lambda *sd, **named: Scalar(stats.halfnorm, 0, _sd(*sd, **named)),
    "HalfCauchy": lambda scale: Scalar(stats.halfcauchy, 0, scale),
    "LogNormal": lambda mean, *sd, **named: Scalar(
        stats.lognorm, _sd(*sd, **named), scale=np.exp(mean)
    ),
    "Gamma": _gamma,
    "InverseGamma": lambda shape, scale: Scalar(stats.invgamma, shape, scale=scale),
    "Exponential": lambda rate: Scalar(stats.expon, scale=1 / rate),
    "ChiSquared": lambda df: Scalar(stats.chi2, df),
    "Weibull": lambda shape, scale: Scalar(stats.weibull_min, shape, scale=scale),
    "Pareto": lambda shape, scale: Scalar(stats.pareto, shape, scale=scale),
    "Beta": lambda a, b: Scalar(stats.beta, a, b),
    "Uniform": lambda lower, upper: Scalar(stats.uniform, lower, upper - lower),
    "Bernoulli": lambda p: Scalar(stats.bernoulli, 1.0 * p),
    "Binomial": lambda n, p: Scalar(stats.binom, _whole(n), p),
    "BetaBinomial": lambda n, a, b: Scalar(stats.betabinom, _whole(n), a, b),
    "Poisson": lambda rate: Scalar(stats.poisson, rate),
    "NegativeBinomial": lambda n, p: Scalar(stats.nbinom, n, p),
    "Hypergeometric": lambda good, bad, n: Scalar(stats.hypergeom, good + bad, good, _whole(n)),
    "DiscreteUniform": lambda lower, upper: Scalar(stats.randint, _whole(lower), _whole(upper) + 1),
    "MvNormal": lambda *given, **named: MvStudentT(None, *given, **named),
} | {
    law.__name__: law
    for law in (Truncated, Censored, Sum, Categorical, Multinomial, *_CONTINUOUS_ARRAYS)
}
