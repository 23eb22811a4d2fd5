"""What to write here for the names of Stan, PyMC, NumPy and R.

These come before a guess at a misspelling, which would take `logistic` for `logit`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass


def plain(name: str) -> str:
    """A name without the case and the separators in which spellings differ."""
    return re.sub(r"[\s._]", "", name).casefold()


@dataclass(frozen=True)
class Phrasebook:
    """Each key is a pattern for plain names, and its value is a help line."""

    entries: dict[str, str]

    def advice(self, name: str) -> str | None:
        found = (fix for pattern, fix in self.entries.items() if re.fullmatch(pattern, plain(name)))
        return next(found, None)


_BY_HAND = "write out its log density, as in 'extra ~ LogLikelihood(...)'"

DISTRIBUTIONS = Phrasebook(
    {
        "n|norm|gaussian": "write Normal(mean, sd)",
        "stdnormal": "write Normal(0, 1)",
        "t|student": "write StudentT(df, loc, scale)",
        "exp|expon": "write Exponential(rate); the function exp is used with '=', not '~'",
        "doubleexponential": "write Laplace(loc, scale)",
        "bernoullilogit": "write Bernoulli(ilogit(eta))",
        "binomiallogit": "write Binomial(n, ilogit(eta))",
        "categoricallogit": "write Categorical(softmax(eta))",
        "poissonlog": "write Poisson(exp(eta))",
        "negbinomial2": "write NegativeBinomial(phi, mean=mu)",
        "negbinomial2log": "write NegativeBinomial(phi, mean=exp(eta))",
        "negbinomial": "write NegativeBinomial(n, p), or NegativeBinomial(n, mean=mu)",
        "geometric": "write NegativeBinomial(1, p), which counts the failures, from 0",
        "betaproportion": "write Beta(mu * kappa, (1 - mu) * kappa)",
        "orderedlogistic": "write OrderedLogit(eta, cuts)",
        "truncatednormal|truncnorm": "write Truncated(Normal(mean, sd), lower=a, upper=b)",
        "halfflat": "write Truncated(Flat(), lower=0)",
        "wald": "write InverseGaussian(mean, shape)",
        "multinormal|multivariatenormal|mvn": "write MvNormal(mean, cov)",
        "multinormalprec": "write MvNormal(mean, precision=P)",
        "multinormalcholesky": "write MvNormal(mean, L @ transpose(L))",
        "multistudentt": "write MvStudentT(df, loc, scale)",
        "lkj.+": "write R[1:K, 1:K] ~ LKJ(eta), and then S = outer(sds, sds) * R",
        "dirichletmultinomial": "write p[1:N, 1:K] ~ Dirichlet(a), and then y ~ Multinomial(n, p)",
        "zeroinflated.*|zip": "write z[1:N] ~ Bernoulli(psi), and then y ~ Poisson(z * rate)",
        "mixture.*": "write z[1:N] ~ Categorical(w), and then y ~ Normal(mu[z], sigma[z])",
        "gaussianrandomwalk|ar1?": "write for t in 2:T { x[t] ~ Normal(rho * x[t-1], sigma) }",
        "potential|factor": "write extra ~ LogLikelihood(value)",
        "skew.*|vonmises|hurdle.*|triangular|rayleigh|loglogistic|gompertz": _BY_HAND,
    }
)

FUNCTIONS = Phrasebook(
    {
        "eye": "write identity(n)",
        "diagmatrix": "write diag(v)",
        "quadformdiag": "write outer(v, v) * R",
        "cholesky.*|chol": "give MvNormal the covariance itself: it is factored where needed",
        "inv|solve": "write inverse(A)",
        "t": "write transpose(A)",
        "cumulativesum": "write cumsum(v)",
        "cumprod": "write exp(cumsum(log(v)))",
        "diff": "write v[2:N] - v[1:N-1]",
        "zeros": "write rep(0, n)",
        "ones": "write rep(1, n)",
        "repvector|repeat|tile": "write rep(v, times)",
        "c|appendrow|concatenate|stack": "write [a, b] for numbers, or concat(u, v) for vectors",
        "seq|arange|range": "write first:last",
        "pow|power|square": "write a^b",
        "dot|dotproduct|matmul": "write a @ b",
        "sigmoid|expit|invlogit|logistic|plogis": "write ilogit(x)",
        "pnorm": "write Phi(x), or cdf(Normal(mean, sd), x)",
        "ln": "write log(x)",
        "log10|log2": "write log(x) / log(10), or likewise for another base",
        "log1m": "write log1p(-x)",
        "log1pexp": "write softplus(x)",
        "t?gamma|factorial": "write exp(lgamma(x)), with x + 1 for a factorial",
        "len|size|numelements": "write length(x)",
        "n?rows?|n?cols?|shape": "write element(dim(X), 1) for the rows, and 2 for the columns",
        "var|variance": "write sd(x)^2",
        "median": "write element(sort(v), k) for the k-th smallest",
        "where|switch|if": "write ifelse(test, yes, no)",
        "step": "write x >= 0, which is 0 or 1",
        "maximum|minimum|[fp]max|[fp]min|clip": "write max(a, b) or min(a, b)",
        "mod|fmod": "write a - b * floor(a / b)",
        "deterministic": "write name = expression: every named value is kept",
        ".+lu?p[dm]f": "write logpdf(D, x), as in logpdf(Normal(0, 1), x)",
        ".+cdf": "write cdf(D, x), as in cdf(Normal(0, 1), x)",
        ".+rng": "give the draw a statement of its own, as in 'y_new ~ Normal(mu, sigma)'",
    }
)

KEYWORDS = Phrasebook(
    {
        "shape|size|dims": "give the size on the left, as in 'x[1:N] ~ ...'",
        "observed|obs": "a target is observed when the data have its name",
        "logitp|logits?": "give the probability ilogit(eta), or the weights softmax(eta)",
        "lower|upper": "write Truncated(D, lower=a, upper=b) around the distribution",
        "init|initval|testval": "give starting values with --init",
    }
)

NAMES = Phrasebook(
    {
        "pi|π": "there are no built-in constants: define it as acos(-1)",
        "inf|infinity": "there is no name for infinity: leave out a bound that is not needed",
        "true|false": "write 1 for true, and 0 for false",
        "end": "write length(x) for the last index, or leave the end of a range blank",
        "[ijkt]": "put the statement in a loop over it, or define it, or give it as data",
    }
)
