"""Distributions that choose among alternatives, which a vector of weights or cuts describes."""

from __future__ import annotations

import math
from collections.abc import Callable

from ppl import jit
from ppl.algebra.subsets import subset_table
from ppl.distributions import variates
from ppl.distributions.conditions import count, nonnegative, positive
from ppl.distributions.forms import ArrayForm, Requirement, array
from ppl.distributions.tails import LOG_ROOT_TAU

_SORTED_CUTS = Requirement(
    "concat(min(cuts), cuts) <= concat(cuts, max(cuts))", "cuts", "must be in increasing order"
)


def _weights(name: str) -> tuple[Requirement, ...]:
    return nonnegative(name), Requirement(f"sum({name}) > 0", name, "must not all be 0")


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
        requirements=(count(n), *_weights(p), Requirement("sum(x) == n", "x", "must sum to n")),
        lower="0",
        upper="n",
        discrete=True,
        draw=_draw_multinomial,
    )


def _draw_sample(
    x: jit.Array, _: jit.Array, work: jit.Array, n: int, weights: jit.Array, k: jit.Value
) -> None:
    """Each item is skipped or taken, given how many are still to be taken."""
    table = subset_table(weights, work, n)
    left = jit.Variable(jit.integer(jit.select((k >= 0) & (k <= n), k, 0.0)))
    valid = (left.value == k) & jit.isfinite(table[left.value])
    with jit.loop(n) as i:
        log_skip = table[(i + 1) * (n + 1) + left.value] - table[i * (n + 1) + left.value]
        take = -jit.random.exponential() > log_skip
        x[i] = jit.select(valid, jit.real(take), math.nan)
        left.value -= jit.integer(take)


@array("Sample", "weights", "k")
def sample(weights: str, k: str) -> ArrayForm:
    """Indicators of `k` items, with probability in proportion to the product of their weights."""
    too_many = "must not exceed the count of positive weights"
    return ArrayForm(
        "Sample",
        {weights: 1, k: 0},
        rank=1,
        sized=(weights,),
        terms=("weighted(x, log(weights))", "-element(concat(0, log_subset_sums(weights)), k + 1)"),
        requirements=(
            count(k),
            nonnegative(weights),
            Requirement("k <= sum(weights > 0)", k, too_many),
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
        passed = jit.Variable(jit.select(jit.isnan(noisy), math.nan, first))
        with jit.loop(n) as i:
            in_order = cuts[jit.maximum(i - 1, 0)] <= cuts[i]
            passed.value += jit.select(in_order, jit.real(cuts[i] < noisy), math.nan)
        x[0] = passed.value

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
