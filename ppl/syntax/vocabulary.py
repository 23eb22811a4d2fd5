"""What each BUGS function and distribution means, as an expression in the native names.

A key is a signature, with aliases split by `|`. Arguments by position take the first signature
of that length; the parameters have NIMBLE's names, so named arguments can choose a later one.
"""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rule:
    """A call with these parameters means `template`, in one dialect or (None) in both."""

    parameters: tuple[str, ...]
    template: str = field(repr=False)
    dialect: str | None = None


Rules = dict[str, list[Rule]]


def _rules(table: dict[str, str]) -> Rules:
    rules: Rules = {}
    for signature, template in table.items():
        dialect, _, call = signature.rpartition(": ")
        names, _, parameters = call.removesuffix(")").partition("(")
        rule = Rule(tuple(parameters.replace(",", " ").split()), template, dialect or None)
        for name in names.split("|"):
            rules.setdefault(name, []).append(rule)
    return rules


_GAPS = "(outer({0}, rep(1, length({0}))) - outer(rep(1, length({0})), {0}))"
_SQUARED_DISTANCES = f"{_GAPS.format('x')}^2 + {_GAPS.format('y')}^2"

DISTRIBUTIONS = _rules(
    {
        # On the real line
        "dnorm(mean, tau)": "Normal(mean, precision=tau)",
        "dnorm(mean, sd)": "Normal(mean, sd)",
        "dnorm(mean, var)": "Normal(mean, variance=var)",
        "dt(mu, tau, df)": "StudentT(df, mu, precision=tau)",
        "dt(mu, sigma, df)": "StudentT(df, mu, sigma)",
        "dt(mu, sigma2, df)": "StudentT(df, mu, sqrt(sigma2))",
        "dnt(mu, tau, df)": "NoncentralT(df, mu * sqrt(tau), 1 / sqrt(tau))",
        "ddexp(location, rate)": "Laplace(location, rate=rate)",
        "ddexp(location, scale)": "Laplace(location, scale)",
        "ddexp(location, var)": "Laplace(location, sqrt(var / 2))",
        "dlogis(location, rate)": "Logistic(location, rate=rate)",
        "dlogis(location, scale)": "Logistic(location, scale)",
        "dgumbel(alpha, tau)": "Gumbel(alpha, tau)",
        "dgev(mu, sigma, eta)": "GEV(mu, sigma, eta)",
        "dnormmix(mu, tau, prob)": "NormalMixture(mu, tau, prob)",
        "dflat()": "Flat()",
        # Positive or bounded
        "dlnorm(meanlog, taulog)": "LogNormal(meanlog, precision=taulog)",
        "dlnorm(meanlog, sdlog)": "LogNormal(meanlog, sdlog)",
        "dlnorm(meanlog, varlog)": "LogNormal(meanlog, variance=varlog)",
        "dgamma(shape, rate)": "Gamma(shape, rate)",
        "dgamma(shape, scale)": "Gamma(shape, scale=scale)",
        "dgamma(mean, sd)": "Gamma((mean / sd)^2, mean / sd^2)",
        "dinvgamma(shape, scale)": "InverseGamma(shape, scale)",
        "dinvgamma(shape, rate)": "InverseGamma(shape, 1 / rate)",
        "dexp(rate)": "Exponential(rate)",
        "dexp(scale)": "Exponential(1 / scale)",
        "dchisqr|dchisq(df)": "ChiSquared(df)",
        "dnchisqr|dnchisq(df, delta)": "NoncentralChiSquared(df, delta)",
        "df(n, m)": "F(n, m)",
        "dweib|dweibull(shape, lambda)": "Weibull(shape, rate=lambda)",
        "dweib|dweibull(shape, scale)": "Weibull(shape, scale)",
        "dweib|dweibull(shape, rate)": "Weibull(shape, 1 / rate)",
        "dgen.gamma|dggamma|gen.gamma(r, lambda, b)": "GeneralizedGamma(r, lambda, b)",
        "dpar(alpha, c)": "Pareto(alpha, c)",
        "dgpar(mu, sigma, eta)": "GeneralizedPareto(mu, sigma, eta)",
        "dinv.gauss(mu, lambda)": "InverseGaussian(mu, lambda)",
        "dscaled.gamma(s, df)": "ScaledGamma(s, df)",
        "dhalfflat()": "Constrained(Flat(), lower=0)",
        "dunif(min, max)": "Uniform(min, max)",
        "dbeta(shape1, shape2)": "Beta(shape1, shape2)",
        "dbeta(mean, sd)": "Beta(mean * (mean * (1 - mean) / sd^2 - 1),"
        " (1 - mean) * (mean * (1 - mean) / sd^2 - 1))",
        # Discrete
        "dbern(prob)": "Bernoulli(prob)",
        "dbin|dbinom(prob, size)": "Binomial(size, prob)",
        "dbetabin|dbetabinom(a, b, size)": "BetaBinomial(size, a, b)",
        "dcat(prob)": "Categorical(prob)",
        "dpois(lambda)": "Poisson(lambda)",
        "dnegbin|dnbinom(prob, size)": "NegativeBinomial(size, prob)",
        "dgeom0(prob)": "NegativeBinomial(1, prob)",
        # The geometric has no memory, so cutting off 0 is the same as adding 1.
        "dgeom|dgeom1(prob)": "Truncated(NegativeBinomial(1, prob), lower=1)",
        "jags: dhyper(n1, n2, m1, psi)": "NoncentralHypergeometric(n1, n2, m1, psi)",
        "bugs: dhyper(n1, m1, N, psi)": "NoncentralHypergeometric(n1, N - n1, m1, psi)",
        "dordered.logit(mu, cut)": "OrderedLogit(mu, cut)",
        "dordered.probit(mu, cut)": "OrderedProbit(mu, cut)",
        # Multivariate
        "dmnorm(mean, prec)": "MvNormal(mean, precision=prec)",
        "dmnorm|dmnorm.vcov(mean, cov)": "MvNormal(mean, cov)",
        "dmt|dmvt(mu, prec, df)": "MvStudentT(df, mu, precision=prec)",
        "dmt|dmvt(mu, scale, df)": "MvStudentT(df, mu, scale)",
        "dwish(R, df)": "Wishart(df, rate=R)",
        "dwish(S, df)": "Wishart(df, S)",
        "dinvwish(S, df)": "InverseWishart(df, S)",
        "dinvwish(R, df)": "InverseWishart(df, inverse(R))",
        "dscaled.wishart(s, df)": "ScaledWishart(s, df)",
        "ddirch|ddirich(alpha)": "Dirichlet(alpha)",
        "dmulti|dmultinom(prob, size)": "Multinomial(size, prob)",
        "dsample(prob, k)": "Sample(prob, k)",
        "drw1(tau, t)": "RandomWalk(tau, t)",
        "car.normal(adj, weights, num, tau)": "IntrinsicCAR(adj, weights, num, tau)",
        "car.normal(adj, num, tau)": "IntrinsicCAR(adj, rep(1, length(adj)), num, tau)",
        "spatial.exp(mu, x, y, tau, phi, kappa)": "MvNormal(mu, ifelse("
        f"{_SQUARED_DISTANCES} == 0, 1, exp(-(phi * sqrt({_SQUARED_DISTANCES}))^kappa)) / tau)",
        # Observations of other nodes
        "dloglik(value)": "LogLikelihood(value)",
        "dinterval(t, c)": "Interval(t, c)",
        "dround(t, digits)": "Rounded(t, digits)",
        "dconstraint(cond)": "Bernoulli(cond != 0)",
    }
)

_SAME_AS_NATIVE = (
    "abs exp expm1 log log1p sqrt floor round logit ilogit probit cloglog icloglog"
    " sin cos tan sinh cosh tanh mean sd cumsum sort order rank length dim diag inverse logdet"
)

FUNCTIONS = _rules(
    {
        **{f"{name}(x)": f"{name}(x)" for name in _SAME_AS_NATIVE.split()},
        **{
            f"arc{name}|a{name}(x)": f"a{name}(x)"
            for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        },
        "jags: trunc(x)": "trunc(x)",
        "bugs: trunc(x)": "floor(x)",
        "ceiling(x)": "ceil(x)",
        "pow(x, power)": "x^power",
        "cube(x)": "x^3",
        "log10(x)": "log(x) / log(10)",
        "expit(x)": "ilogit(x)",
        "phi|iprobit(x)": "Phi(x)",
        "loggam|lgamma(x)": "lgamma(x)",
        "logfact|lfactorial(x)": "lgamma(x + 1)",
        "factorial(x)": "exp(lgamma(x + 1))",
        "gammap(a, x)": "gammap(a, x)",
        "step|nimStep(x)": "x >= 0",
        "equals|nimEquals(a, b)": "equals(a, b)",
        "ifelse(test, yes, no)": "ifelse(test, yes, no)",
        "pmin(a, b)": "min(a, b)",
        "pmax(a, b)": "max(a, b)",
        "var(x)": "sd(x)^2",
        "inprod|inprod2(a, b)": "inprod(a, b)",
        "rep(x, times)": "rep(x, times)",
        "rank(v, s)": "sum(v <= element(v, s))",
        "ranked(v, s)": "element(sort(v), s)",
        "interp.lin(x, xs, ys)": "interp(x, xs, ys)",
        "t|asRow(x)": "transpose(x)",
        "asCol(x)": "transpose(transpose(x))",
        "inverse(A, i, j)": "element(concat(inverse(A)), i + (j - 1) * element(dim(A), 1))",
        "eigen.vals(x)": "eigenvalues(x)",
        "dinterval(t, c)": "sum(t > c)",
        "dround(t, digits)": "round(t * 10^digits) / 10^digits",
    }
)

OPERATOR_FORMULAS = _rules({"%%(a, b)": "a - b * floor(a / b)", "%/%(a, b)": "floor(a / b)"})

# Functions of a distribution D at x. They name a node, or join a prefix to the name of a family:
# `pnorm` and `logdensity.norm` in JAGS, `cdf.norm` in MultiBUGS.
OF_NODE = {
    "cumulative": "cdf(D, x)",
    "density": "exp(logpdf(D, x))",
    "deviance": "-2 * logpdf(D, x)",
}
OF_FAMILY = {
    "logdensity.": "logpdf(D, x)",
    "q": "quantile(D, x)",
    **dict.fromkeys(("p", "cdf."), OF_NODE["cumulative"]),
    **dict.fromkeys(("d", "pdf."), OF_NODE["density"]),
    "dev.": OF_NODE["deviance"],
}

UNSUPPORTED = {
    name: fix
    for names, fix in {
        "cut": "fit the first part alone, and give its draws to the second as data",
        "chol": "give dmnorm the precision or the covariance itself, as in 'cov = S'",
        "gamma": "write exp(loggam(x))",
        "median": "use sort(v), and index the middle of that",
        "ode ode.block ode.solution integral solution mexp": "write the result in closed form",
        "replicate.post replicate.postM replicate.prior post.p.value prior.p.value p.valueM": (
            "add an unobserved node with the same distribution, and compare it with step(...)"
        ),
        "car.l1 car.proper mv.car dcar_proper pois.conv": (
            "use car.normal, or dmnorm with a precision matrix"
        ),
        "spatial.disc spatial.pred spatial.unipred": (
            "build the covariance matrix, and use dmnorm.vcov"
        ),
        "dbs dburrX dburrXII dexp.ext dexp.power dexp.weib dext.exp dext.weib dflex.weib dgen.exp"
        " dgp.weib dgpz dinv.weib dlin.fr dlog.logis dlog.weib dlogistic.exp dweib.modified dstable"
        " dtrap dtriang dweib3 dzipf dmstate dwiener dvonmises dlkj_corr_cholesky dCRP": (
            "write out its log density, and add that with dloglik"
        ),
    }.items()
    for name in names.split()
}
