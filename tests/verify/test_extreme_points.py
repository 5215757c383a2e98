"""Faults that only show at the ends of the range, or from several threads."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cvxclass as cc

X = np.array([[0, 0, 0], [1, 3, 0], [2, 1, 0], [4, 2, 0], [5, 4, 0], [5, 0, 0.0]])
y = [-1, -1, 1, -1, 1, 1]


@pytest.mark.parametrize(
    ("C", "w", "b"),
    [(1e12, [6 / 11, -2 / 11, 5], -1), (1e-12, [-7e-12, 0, 0], 0), (1e-10, [0, 0, 0], 0)],
)
def test_a_wrong_w_fails_even_where_no_margin_shows_it(C, w, b):
    assert cc.SoftMarginPrimal(C).check(X, y, w=w, b=b).failed == ["stationarity"]


@pytest.mark.parametrize("form", [cc.WolfeDual, cc.L1SVM])
def test_solving_from_threads_leaves_the_warning_filters_alone(form):
    form().solve(X, y)
    before = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda C: form(C).solve(X, y).kkt().ok, range(1, 30)))
    assert warnings.filters == before


@pytest.mark.parametrize("seed", range(10))
def test_least_squares_with_a_large_repeated_column(seed):
    rng = np.random.default_rng(seed)
    rows, labels = 2e7 * rng.normal(size=(48, 5)), np.arange(48) % 2 * 2.0 - 1
    rows = np.c_[rows, rows[:, 0]]
    solution = cc.RKHS(1e-7, "squared").solve(rows, labels, solver="native")
    # The penalty is 1e-21 of the curvature, so the answer is plain least squares.
    design = np.c_[rows[:, :5] / 2e7, np.ones(48)]
    expected = design @ np.linalg.lstsq(design, labels)[0]
    np.testing.assert_allclose(solution.decision_function(rows), expected, atol=1e-7)
