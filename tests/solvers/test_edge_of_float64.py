"""Problems near the end of float64's range: certified if they can be, else refused quickly."""

import threading
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import cvxclass as cc
from cvxclass.core import threads
from cvxclass.core.arrays import EPS
from cvxclass.engine import svm_native
from cvxclass.engine.formulated import read_data
from cvxclass.solvers import cvxpy_route, finish
from cvxclass.solvers.options import Budget, Options


def exact_gap(solution, X, y, C):
    """The relative gap of a linear solution with no intercept, in rational arithmetic."""
    rational = np.vectorize(Fraction, otypes=[object])
    signed = rational(X * (2.0 * y - 1)[:, None])
    w, alpha = rational(solution.w), rational(solution.alpha)
    primal = w @ w / 2 + Fraction(C) * np.maximum(1 - signed @ w, 0).sum()
    return float(1 - (alpha.sum() - ((alpha @ signed) ** 2).sum() / 2) / primal)


def test_the_rounding_of_a_long_sum_does_not_cost_the_certificate():
    rng, C = np.random.default_rng(0), 2e5
    y = rng.random(800) < 0.5
    X = 5e7 * (rng.normal(size=(800, 1)) + y[:, None] - 0.5)
    solution = cc.WolfeDual(C, fit_intercept=False).solve(X, y, solver="native")
    assert 0 <= exact_gap(solution, X, y, C) <= 1e-9 + solution.kkt().floor < 1e-6


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_sum_that_cancels_is_within_its_stated_error(container):
    rng = np.random.default_rng(1)
    X = 1e9 * rng.random((3000, 30)) * (rng.random((3000, 30)) < 0.05)
    y = np.arange(3000) < 1500
    c = 1e3 * rng.random(3000) * (2 * y - 1)
    total, error = read_data(cc.WolfeDual(), container(X), y).space.combine(c)
    exact = [sum(Fraction(c[i]) * Fraction(x[i]) for i in np.flatnonzero(x)) for x in X.T]
    assert np.allclose(error, EPS * np.abs(c) @ X)
    assert all(abs(Fraction(t) - e) <= b / 2 for t, e, b in zip(total, exact, error, strict=True))


@pytest.mark.parametrize(
    ("kernel", "d", "distance"),
    [(cc.Linear(), 3, 1e10), (cc.Polynomial(4), 2, 1e3), (cc.Polynomial(4), 9, 1e3)],
)
def test_the_rounding_of_an_outlier_falls_on_the_harmless_side(kernel, d, distance):
    supporting = 0
    for seed in range(30):
        y = np.arange(30) % 2
        X = np.random.default_rng(seed).normal(size=(30, d)) + y[:, None] / 2
        X[0] *= distance
        solution = cc.WolfeDual(1.0, kernel).solve(X, y, solver="native")
        assert abs(solution.kkt().gap) < 1e-9
        supporting += solution.alpha[0] > 0
    assert supporting > 5


def test_slow_but_steady_progress_is_not_given_up(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(60, 40)), np.arange(60) % 2
    solve_block = finish._solve_block

    def timid(problem, rows, block, *rest, **named):
        start = block.a.copy()
        solve_block(problem, rows, block, *rest, **named)
        block.a[:] = start + (block.a - start) / 5

    monkeypatch.setattr(finish, "_solve_block", timid)
    form = cc.WolfeDual(10.0, cc.RBF(0.1))
    assert form.solve(X, y, solver=lambda problem: np.zeros(60)).kkt().ok


def test_a_hopeless_margin_is_refused_early_and_for_its_true_cause(monkeypatch):
    rng, steps, spend = np.random.default_rng(0), [], Budget.spend
    X, y = rng.normal(size=(120, 1)), np.arange(120) % 2
    monkeypatch.setattr(Budget, "spend", lambda self, n=1: (steps.append(n), spend(self, n)))
    with pytest.raises(cc.NotCertified, match="float64 runs out"):
        cc.SVC(C=np.inf, gamma=0.1).fit(X, y)
    assert len(steps) < 300  # The finish spends its steps one at a time.


@pytest.mark.parametrize("cache_size", [200, 0.05])
def test_the_first_refusal_ends_a_fit_of_many_classes(cache_size, monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(200, 1)), np.arange(200) % 5
    finished, pairs = svm_native.finished, set()

    def noted(problem, *rest):
        pairs.add(tuple(problem.data.classes))
        return finished(problem, *rest)

    monkeypatch.setattr(svm_native, "finished", noted)
    with pytest.raises(cc.NotCertified):
        cc.SVC(C=1e10, gamma=0.1, cache_size=cache_size, n_jobs=1).fit(X, y)
    assert pairs == {(0, 1)}


def test_threads_report_the_failure_of_the_earliest_item():
    later_failed = threading.Event()

    def fail(item):
        if item == 0:
            later_failed.wait(1 if threads.available() > 1 else 0)
        later_failed.set()
        raise KeyError(item)

    with pytest.raises(KeyError, match="0"):
        threads.each(fail, range(4))


def test_a_spent_budget_allows_nothing_and_is_still_a_limit_to_cvxpy():
    assert Budget(Options(time_limit=1.0), started=-np.inf).allow(10) == 0
    budget = Budget(Options(max_iter=5))
    assert budget.allow(-1) == 0
    budget.spend(5)
    assert budget.allow(10) == 0
    assert cvxpy_route.limit_settings("OSQP", budget) == {"max_iter": 1}
