"""Shattering, against counts that are known."""

import math

import numpy as np
import pytest
import scipy.sparse as sp

import cvxclass as cc
from cvxclass import theory

SQUARE = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
LINE = np.array([[0.0, 0], [1, 1], [2, 2]])
CUBE = np.array(list(np.ndindex(2, 2, 2)), float)


def assert_refutes(result, K):
    y, weights = result.labelling, result.witness
    assert weights.min() >= 0
    assert [weights[y > 0].sum(), weights[y < 0].sum()] == pytest.approx([1, 1])
    assert np.abs(K @ (y * weights)).max() <= 1e-11 * K.max()


@pytest.mark.parametrize("units", [1, 1e-8, [1e6, 1e-6]])
@pytest.mark.parametrize(("X", "count"), [(SQUARE[:3], 8), (LINE, 6), (SQUARE, 14)])
def test_the_plane(X, count, units):
    result = theory.shatter(X * units)
    assert (result.separable, result.total) == (count, 2 ** len(X))
    assert result.ok == (count == result.total)
    if not result.ok:
        assert_refutes(result, X @ X.T)


def test_the_cube_has_104_threshold_functions():
    assert theory.shatter(CUBE).separable == 104
    assert theory.shatter(CUBE @ CUBE.T, cc.Precomputed()).separable == 104
    assert theory.shatter(sp.csr_array(CUBE)).separable == 104


@pytest.mark.parametrize(("n", "d"), [(6, 1), (7, 2), (8, 3), (7, 5)])
def test_points_in_general_position_follow_covers_count(n, d):
    X = np.random.default_rng(n + d).normal(size=(n, d))
    result = theory.shatter(X)
    assert result.separable == 2 * sum(math.comb(n - 1, k) for k in range(d + 1))
    assert_refutes(result, X @ X.T)


def test_kernels():
    assert theory.shatter(SQUARE, cc.Polynomial(2)).ok
    assert theory.shatter(np.arange(40.0)[:, None], cc.RBF(1e-6)).ok
    twins = theory.shatter(SQUARE[[0, 1, 2, 1]], cc.RBF())
    assert twins.separable == 8
    assert twins.labelling[1] == -twins.labelling[3]


def test_one_point_and_many():
    assert theory.shatter([[5.0]]).separable == 2
    X = np.random.default_rng(0).normal(size=(200, 5))
    result = theory.shatter(X)
    assert result.separable is None
    assert "NOT SHATTERED" in str(result)
    assert_refutes(result, X @ X.T)
    with pytest.raises(cc.TooLarge):
        theory.shatter(np.zeros((1001, 1)))


def test_independence_that_rounding_hides_is_not_denied():
    # A polynomial of degree N - 1 interpolates any labels.
    assert theory.shatter(np.arange(12.0)[:, None], cc.Polynomial(11)).ok
    with pytest.raises(cc.NotCertified, match="cannot decide"):
        theory.shatter(np.arange(20.0)[:, None], cc.Polynomial(19))
