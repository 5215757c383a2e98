"""scikit-learn's kernel functions work as they are."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise

import cvxclass as cc

# The sigmoid is indefinite.
NAMES = sorted(set(pairwise.kernel_metrics()) - {"sigmoid", "poly"})


def test_chi_squared_on_four_rows():
    X = [[3, 1], [4, 2], [1, 5], [2, 6]]
    model = cc.SVC(kernel=pairwise.chi2_kernel).fit(X, [0, 0, 1, 1])
    np.testing.assert_allclose(model.decision_function(X), [-1, -1, 1, 1], atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_each_agrees_with_scikit_learn(name):
    X, y = load_iris(return_X_y=True)
    kernel, new = pairwise.kernel_metrics()[name], X[::7] + 0.25
    new.flags.writeable = False
    reference = svm.SVC(kernel=kernel, C=0.1, tol=1e-10).fit(X[50:], y[50:])
    expected = reference.decision_function(new.copy())
    for rows in [X[50:]] + [sp.csr_array(X[50:])] * ("chi2" not in name):
        model = cc.SVC(kernel=kernel, C=0.1).fit(rows, y[50:])
        assert model.kkt().ok
        found = model.decision_function(new)
        np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


def test_a_kernel_that_writes_to_its_arguments_changes_nothing():
    def careless(A, B):
        values = A @ B.T
        A[:], B[:] = 0, 0
        return values

    X = np.array([[-1.0], [1.0], [2.0]])
    solution = cc.WolfeDual(kernel=careless).solve(X, [0, 1, 1])
    for _ in range(2):
        np.testing.assert_allclose(solution.decision_function(X), [-1, 1, 2], atol=1e-9)
