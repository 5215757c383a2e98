"""Products with a Gram matrix, by each of the ways that a space has, against the matrix itself."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

import cvxclass as cc
from cvxclass.kernels.spaces import build_space

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1_300, 30)) * (RNG.random((1_300, 30)) < 0.05)
K = rbf_kernel(X, gamma=0.2)


@pytest.mark.parametrize("kind", ["dense", "sparse", "table"])
@pytest.mark.parametrize("used", [0.05, 0.9])
@pytest.mark.parametrize("columns", [(), (2,)])
def test_products_on_any_rows(kind, used, columns):
    rng = np.random.default_rng(1)
    space = build_space(
        cc.RBF(0.2), sp.csr_array(X) if kind == "sparse" else X, np.ones(len(X)), True
    )
    taken = rng.choice(len(X), 1_200)  # In no order, and some twice.
    space = (space.tabulated(K) if kind == "table" else space).take(taken)
    c = rng.normal(size=(1_200, *columns))
    c[rng.random(1_200) > used] = 0
    expected = K[np.ix_(taken, taken)] @ c
    assert_allclose(space.times(c), expected, atol=1e-11)
    for rows in rng.permutation(1_200)[:1_100], np.array([7, 3]):
        assert_allclose(space.times(c, rows), expected[rows], atol=1e-11)
        assert_allclose(space.block(rows), K[np.ix_(taken[rows], taken[rows])], atol=1e-13)
