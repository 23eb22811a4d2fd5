"""For k = 1..n, the log of the sum over all k-subsets of the product of their weights."""

from __future__ import annotations

import math

import numpy as np

from ppl import jit
from ppl.algebra.logarithms import LogAddExp


def subset_table(weights: jit.Array, table: jit.Array, n: int) -> jit.Array:
    """Entry (i, j) of n + 1 by n + 1: the log total weight of the j-subsets of items i onwards."""
    jit.fill(table, (n + 1) ** 2, -math.inf)
    table[n * (n + 1)] = 0.0
    with jit.loop(0, n, reverse=True) as i:
        row, later = table.at(i * (n + 1)), table.at((i + 1) * (n + 1))
        row[0], log_weight = 0.0, jit.log(weights[i])
        with jit.loop(1, n + 1 - i) as j:
            row[j] = LogAddExp.staged(log_weight + later[j - 1], later[j])
    return table


def emit_sums(weights: jit.Array, sums: jit.Array, work: jit.Array, n: int) -> None:
    jit.copy(subset_table(weights, work, n).at(1), sums, n)


def evaluate_sums(stack: np.ndarray) -> np.ndarray:
    sums = np.full((len(stack), stack.shape[1] + 1), -np.inf)
    sums[:, 0] = 0.0
    with np.errstate(all="ignore"):
        for count, log_weight in enumerate(np.log(stack.T), 1):
            with_item = sums[:, :count] + log_weight[:, None]
            sums[:, 1 : count + 1] = np.logaddexp(sums[:, 1 : count + 1], with_item)
    return sums[:, 1:]
