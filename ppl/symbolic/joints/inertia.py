"""Where a sparse symmetric matrix fails to be positive definite."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

from ppl.graph.rows import Array

ZERO = 1e-12  # an eigenvalue, when the diagonal is 1


def factorised(matrix: csr_array) -> SuperLU:
    """LDL' in a fill-reducing order: the diagonal of U is D."""
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def inertia(matrix: csr_array) -> tuple[Array, Array]:
    """Masks with a row for each negative eigenvalue, and for each that is not positive.

    A row lies in its eigenvalue's block. If none is negative, the unmarked rows are definite.
    Diagonally dominant blocks need no factorisation (Taussky, 1949).
    """
    count, block = connected_components(matrix, directed=False)
    diagonal = matrix.diagonal()
    slack = 2 * diagonal - abs(matrix).sum(axis=1)

    def anywhere(rows: Array) -> Array:
        return np.bincount(block[rows], minlength=count) > 0

    dominant = ~anywhere(~(slack >= -ZERO * diagonal))
    definite = dominant & anywhere(slack > ZERO * diagonal)
    laplacian = dominant & ~definite & ~anywhere(abs(matrix.sum(axis=1)) > ZERO * diagonal)
    negative, deficient = np.zeros((2, len(block)), bool)
    deficient[np.unique(block, return_index=True)[1][laplacian]] = True
    if len(rest := np.flatnonzero(~(definite | laplacian)[block])):
        scales = diags_array(np.where(diagonal[rest] == 0, 1, abs(diagonal[rest])) ** -0.5)
        scaled = scales @ matrix[rest][:, rest] @ scales
        deficient[rest] = _below(scaled, ZERO)
        if deficient[rest].any():
            negative[rest] = _below(scaled, -ZERO)
    return negative, deficient


def _below(matrix: csr_array, level: float) -> Array:
    """A row for each eigenvalue below a level, by Sylvester's law of inertia."""
    factors = factorised(matrix - level * eye_array(matrix.shape[0]))
    return np.asarray(factors.U.diagonal() < 0)[factors.perm_c]
