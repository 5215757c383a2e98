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
