"""The reference's own multivariate densities, against SciPy's, which take one state at a time."""

import numpy as np
import pytest
from harness.reference import Reference
from scipy import stats

M, S = np.array([0.5, 2.0, 1.5]), np.eye(3) + 0.4


@pytest.mark.parametrize(
    ("line", "log_density"),
    [
        ("x[1:3] ~ MvNormal(M[1:3], S[1:3, 1:3])", stats.multivariate_normal(M, S).logpdf),
        ("x[1:3] ~ MvStudentT(5, M[1:3], S[1:3, 1:3])", stats.multivariate_t(M, S, 5).logpdf),
        ("x[1:3] ~ Dirichlet(M[1:3])", stats.dirichlet(M).logpdf),
        ("x[1:3] ~ Multinomial(7, M[1:3])", stats.multinomial(7, M / 4).logpmf),
        ("x[1:3, 1:3] ~ Wishart(5, S[1:3, 1:3])", stats.wishart(5, S).logpdf),
        ("x[1:3, 1:3] ~ InverseWishart(5, S[1:3, 1:3])", stats.invwishart(5, S).logpdf),
    ],
)
def test_densities(line, log_density):
    reference = Reference(line, {"M": M, "S": S})
    states = reference.simulate(np.random.default_rng(0), 4)
    exact = [log_density(x) for x in np.moveaxis(states["x"], -1, 0)]
    np.testing.assert_allclose(reference.log_density(states), exact)
