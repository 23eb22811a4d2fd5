"""Distributions that choose among alternatives, which a vector of weights or cuts describes."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ppl import jit
from ppl.algebra import ROUTINES, LogAddExp, Routine
from ppl.distributions import variates
from ppl.distributions.forms import ArrayForm, Requirement, array
from ppl.distributions.multivariate import positive
from ppl.distributions.tails import LOG_ROOT_TAU

_SORTED_CUTS = Requirement(
    "concat(min(cuts), cuts) <= concat(cuts, max(cuts))", "cuts", "must be in increasing order"
)


def _weights(name: str) -> tuple[Requirement, ...]:
    return (
        Requirement(f"{name} >= 0", name, "must not be negative"),
        Requirement(f"sum({name}) > 0", name, "must not all be 0"),
    )


def _count(name: str) -> Requirement:
    holds = f"is_integer({name}) and {name} >= 0"
    return Requirement(holds, name, "must be a whole number, 0 or more")


def _valid(weight: jit.Value) -> jit.Value:
    return jit.select(weight >= 0, weight, math.nan)


def _choose(weights: jit.Array, n: int) -> tuple[jit.Value, jit.Value]:
    """A position from 0, in proportion to the weights, and whether those are valid."""
    total, position = jit.Variable(0.0), jit.Variable(0)
    with jit.loop(n) as i:
        total.value += _valid(weights[i])
        weights[i] = total.value
    point = variates.open_uniform() * total.value
    with jit.loop(n - 1) as i:
        position.value += jit.integer(weights[i] < point)
    return position.value, (total.value > 0) & jit.isfinite(total.value)


def _draw_category(x: jit.Array, _: jit.Array, __: jit.Array, n: int, weights: jit.Array) -> None:
    position, valid = _choose(weights, n)
    x[0] = jit.select(valid, position + 1.0, math.nan)


@array("Categorical", "weights")
def categorical(weights: str) -> ArrayForm:
    """One of 1..K, in proportion to the K `weights`."""
    return ArrayForm(
        "Categorical",
        {weights: 1},
        rank=0,
        sized=(weights,),
        terms=("log(weights[x])", "-log(sum(weights))"),
        requirements=_weights(weights),
        lower="1",
        upper="length(weights)",
        discrete=True,
        draw=_draw_category,
    )


def _draw_multinomial(
    x: jit.Array, _: jit.Array, share: jit.Array, n: int, trials: jit.Value, weights: jit.Array
) -> None:
    """Each count is binomial, given those before it."""
    total = jit.Variable(0.0)
    with jit.loop(0, n, reverse=True) as i:
        total.value += _valid(weights[i])
        share[i] = jit.select(weights[i] == 0, 0.0, weights[i] / total.value)
    left = jit.Variable(jit.select(total.value > 0, jit.real(trials), math.nan))
    with jit.loop(n) as i:
        x[i] = jit.random.binomial(left.value, share[i])
        left.value -= x[i]


@array("Multinomial", "n", "p")
def multinomial(n: str, p: str) -> ArrayForm:
    """The counts of `n` draws from Categorical(p)."""
    return ArrayForm(
        "Multinomial",
        {n: 0, p: 1},
        rank=1,
        sized=(p,),
        terms=("weighted(x, log(p)) - lgamma(x + 1)", "lgamma(n + 1) - n * log(sum(p))"),
        requirements=(_count(n), *_weights(p), Requirement("sum(x) == n", "x", "must sum to n")),
        lower="0",
        upper="n",
        discrete=True,
        draw=_draw_multinomial,
    )


def _subset_table(weights: jit.Array, table: jit.Array, n: int) -> jit.Array:
    """Entry (i, j) of n + 1 by n + 1: the log total weight of the j-subsets of items i onwards."""
    jit.fill(table, (n + 1) ** 2, -math.inf)
    table[n * (n + 1)] = 0.0
    with jit.loop(0, n, reverse=True) as i:
        row, later = table.at(i * (n + 1)), table.at((i + 1) * (n + 1))
        row[0], log_weight = 0.0, jit.log(weights[i])
        with jit.loop(1, n + 1 - i) as j:
            row[j] = LogAddExp.staged(log_weight + later[j - 1], later[j])
    return table


def _draw_sample(
    x: jit.Array, _: jit.Array, work: jit.Array, n: int, weights: jit.Array, k: jit.Value
) -> None:
    """Each item is skipped or taken, given how many are still to be taken."""
    table = _subset_table(weights, work, n)
    left = jit.Variable(jit.integer(jit.select((k >= 0) & (k <= n), k, 0.0)))
    valid = (left.value == k) & jit.isfinite(table[left.value])
    with jit.loop(n) as i:
        log_skip = table[(i + 1) * (n + 1) + left.value] - table[i * (n + 1) + left.value]
        take = -jit.random.exponential() > log_skip
        x[i] = jit.select(valid, jit.real(take), math.nan)
        left.value -= jit.integer(take)


def _emit_subset_sums(weights: jit.Array, sums: jit.Array, work: jit.Array, n: int) -> None:
    jit.copy(_subset_table(weights, work, n).at(1), sums, n)


def _subset_sums(stack: np.ndarray) -> np.ndarray:
    sums = np.full((len(stack), stack.shape[1] + 1), -np.inf)
    sums[:, 0] = 0.0
    with np.errstate(all="ignore"):
        for log_weight in np.log(stack.T):
            sums[:, 1:] = np.logaddexp(sums[:, 1:], sums[:, :-1] + log_weight[:, None])
    return sums[:, 1:]


# For k = 1..n, the log of the sum over all k-subsets of the product of their weights.
ROUTINES["log_subset_sums"] = Routine(1, 1, _emit_subset_sums, _subset_sums)


@array("Sample", "weights", "k")
def sample(weights: str, k: str) -> ArrayForm:
    """Indicators of `k` items, with probability in proportion to the product of their weights."""
    return ArrayForm(
        "Sample",
        {weights: 1, k: 0},
        rank=1,
        sized=(weights,),
        terms=("weighted(x, log(weights))", "-element(concat(0, log_subset_sums(weights)), k + 1)"),
        requirements=(
            _count(k),
            Requirement("weights >= 0", weights, "must not be negative"),
            Requirement(
                "k <= sum(weights > 0)", k, "must not exceed the count of positive weights"
            ),
            Requirement("sum(x) == k", "x", "must sum to k"),
        ),
        lower="0",
        upper="1",
        discrete=True,
        draw=_draw_sample,
    )


def _draw_mixture(
    x: jit.Array,
    _: jit.Array,
    __: jit.Array,
    n: int,
    means: jit.Array,
    precisions: jit.Array,
    weights: jit.Array,
) -> None:
    i, valid = _choose(weights, n)
    x[0] = jit.select(valid, means[i] + jit.random.normal() / jit.sqrt(precisions[i]), math.nan)


@array("NormalMixture", "means", "precisions", "weights")
def normal_mixture(means: str, precisions: str, weights: str) -> ArrayForm:
    """A draw from one of several normals, chosen in proportion to `weights`."""
    each = "(log(precisions) - precisions * (x - means)^2) / 2"
    top = f"max({each} + log(weights))"
    return ArrayForm(
        "NormalMixture",
        {means: 1, precisions: 1, weights: 1},
        rank=0,
        sized=(means, precisions, weights),
        terms=(
            f"{top} + log(sum(weighted(weights, exp({each} - {top}))))",
            f"-log(sum(weights)) - {LOG_ROOT_TAU}",
        ),
        requirements=(positive(precisions), *_weights(weights)),
        draw=_draw_mixture,
    )


def _cutting(first: float, noise: Callable[[], jit.Operand]) -> Callable[..., None]:
    """A draw that adds noise to a value, and counts up from `first` the cuts below the sum."""

    def draw(
        x: jit.Array, _: jit.Array, __: jit.Array, n: int, value: jit.Value, cuts: jit.Array
    ) -> None:
        noisy = value + noise()
        count = jit.Variable(jit.select(jit.isnan(noisy), math.nan, first))
        with jit.loop(n) as i:
            in_order = cuts[jit.maximum(i - 1, 0)] <= cuts[i]
            count.value += jit.select(in_order, jit.real(cuts[i] < noisy), math.nan)
        x[0] = count.value

    return draw


@array("Interval", "value", "cuts")
def interval(value: str, cuts: str) -> ArrayForm:
    """The number of `cuts` strictly below `value`."""
    return ArrayForm(
        "Interval",
        {value: 0, cuts: 1},
        rank=0,
        sized=(cuts,),
        terms=("log(x == sum(cuts < value))",),
        requirements=(_SORTED_CUTS,),
        lower="0",
        upper="length(cuts)",
        discrete=True,
        draw=_cutting(0.0, lambda: 0.0),
    )


def _ordered(name: str, terms: tuple[str, ...], noise: Callable[[], jit.Value]) -> ArrayForm:
    """`above` and `below` are the cuts around category x, or the one cut of an end category."""
    return ArrayForm(
        name,
        {"eta": 0, "cuts": 1},
        rank=0,
        sized=("cuts",),
        definitions={
            "above": "cuts[min(x, length(cuts))]",
            "below": "cuts[max(x - 1, 1)]",
            "inner": "x > 1 and x <= length(cuts)",
        },
        terms=terms,
        requirements=(_SORTED_CUTS,),
        lower="1",
        upper="length(cuts) + 1",
        discrete=True,
        draw=_cutting(1.0, noise),
    )


@array("OrderedLogit", "eta", "cuts")
def ordered_logit(*_: str) -> ArrayForm:
    """One of 1..K+1, with P(x ≤ k) = ilogit(cuts[k] - eta)."""
    terms = (
        "-weighted(x <= length(cuts), softplus(eta - above))",
        "-weighted(x > 1, softplus(below - eta))",
        "weighted(inner, log(-expm1(below - above)))",
    )
    return _ordered("OrderedLogit", terms, variates.logistic)


@array("OrderedProbit", "eta", "cuts")
def ordered_probit(*_: str) -> ArrayForm:
    """One of 1..K+1, with P(x ≤ k) = Phi(cuts[k] - eta)."""
    # The mass is Phi(near) - Phi(far), mirrored so that neither rounds to 1.
    near = "ifelse(inner, min(above - eta, eta - below), ifelse(x == 1, above - eta, eta - below))"
    far = "min(below - eta, eta - above)"
    terms = (
        f"log(Phi({near}))",
        f"weighted(inner, log(-expm1(log(Phi({far})) - log(Phi({near})))))",
    )
    return _ordered("OrderedProbit", terms, jit.random.normal)
