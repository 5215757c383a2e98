import dataclasses
import json

import numpy as np
import pytest
import scipy.sparse as sp
from audit_samples import OVERLAPPING, SEPARABLE, SQUARE, X6, blobs, lattice
from scipy.optimize import linprog

import cvxclass as cc
from cvxclass.engine.svm_answers import point_of
from cvxclass.engine.uniqueness import alpha_is_unique


def cheap_answer(solution):
    problem = solution.formulation.problem_on(solution.data)
    return alpha_is_unique(problem, point_of(solution, problem))


@pytest.mark.parametrize(
    "form", [cc.HardMarginPrimal(), cc.SoftMarginPrimal(), cc.WolfeDual(), cc.RKHS(0.01)], ids=repr
)
@pytest.mark.parametrize("finish", [True, False])
def test_each_multiplier_of_the_square_ranges_from_zero_to_a_half(form, finish):
    report = form.solve(*SQUARE, finish=finish).uniqueness()
    np.testing.assert_allclose(report.alpha_range, [[0, 0.5]] * 4, atol=1e-9)
    assert (report.w_unique, report.b_unique, report.alpha_unique) == (True, True, False)
    assert not report.ok
    assert report.sometimes_support.tolist() == [0, 1, 2, 3]
    assert "NOT UNIQUE" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["alpha_unique"] is False


def test_signs_alone_can_make_the_multipliers_unique():
    solution = cc.SoftMarginPrimal().solve(X6, SEPARABLE)
    report = solution.uniqueness()
    assert report.on_margin.tolist() == [1, 2, 3, 5]
    assert report.ok
    assert report.always_support.tolist() == [2, 3]
    assert cheap_answer(solution)


def test_without_a_free_vector_b_is_an_interval():
    report = cc.SoftMarginPrimal(0.01).solve([[0], [1], [2], [7]], [-1, -1, 1, 1]).uniqueness()
    assert (report.b_unique, report.alpha_unique, report.failed) == (False, True, ["b"])
    assert report.b_interval == pytest.approx((-1, 0.44))


def test_a_tiny_cost_does_not_put_every_row_on_the_margin():
    report = cc.WolfeDual(1e-8).solve(X6, OVERLAPPING).uniqueness()
    assert report.alpha_unique
    assert len(report.on_margin) == 0


def test_rows_of_weight_zero_keep_their_place():
    X, y = np.vstack([[9, 9], SQUARE[0]]), [-1, *SQUARE[1]]
    report = cc.HardMarginPrimal().solve(sp.csr_array(X), y, [0, 1, 1, 1, 1]).uniqueness()
    np.testing.assert_allclose(report.points["high"], [0, 0.5, 0.5, 0.5, 0.5], atol=1e-9)


def test_under_rbf_only_repeated_rows_share_their_multiplier():
    X, y = blobs(30)
    form = cc.WolfeDual(np.inf, cc.RBF(0.5))
    once = form.solve(X, y)
    row = once.support[0]
    twice = form.solve(np.vstack([X, X[row]]), [*y, y[row]])
    report = twice.uniqueness()
    assert once.uniqueness().ok
    assert report.sometimes_support.tolist() == [row, 30]
    np.testing.assert_allclose(report.alpha_range[30], [0, once.alpha[row]], atol=1e-7)
    assert (cheap_answer(once), cheap_answer(twice)) == (True, False)


def test_nearly_repeated_rows_are_unique_in_theory_but_not_for_comparing():
    X, y = [[0, 1e-6], [0, -1e-6], [1, 0]], [-1, -1, 1]
    solution = cc.WolfeDual(np.inf, cc.RBF(1.0)).solve(X, y)
    assert solution.uniqueness().alpha_unique
    assert not cheap_answer(solution)


@pytest.mark.parametrize("seed", range(24))
def test_ranges_match_linear_programs_over_the_whole_dual(seed):
    X, y, weight = lattice(seed, 10)
    kernel = [cc.Linear(), cc.Polynomial(2), cc.Precomputed()][seed % 3]
    K = cc.Polynomial(2)(X) if seed % 3 == 1 else X @ X.T
    intercept, C = bool(seed % 4), [0.25, 4.0][seed % 2]
    solution = cc.WolfeDual(C, kernel, intercept).solve(K if seed % 3 == 2 else X, y, weight)
    # Multipliers are optimal exactly if they are feasible and keep K y α and Σ α.
    A = np.vstack([K * y, np.ones(10), y * intercept])
    bounds = np.column_stack([np.zeros(10), C * weight])
    expected = [
        [s * linprog(s * unit, None, None, A, A @ solution.alpha, bounds).fun for s in (1, -1)]
        for unit in np.eye(10)
    ]
    report = solution.uniqueness()
    np.testing.assert_allclose(report.alpha_range, expected, atol=1e-6)
    assert report.alpha_unique == cheap_answer(solution) == (np.ptp(expected, axis=1).max() < 1e-6)


def test_other_problems_and_missing_data_are_refused():
    with pytest.raises(ValueError, match="standard SVM"):
        cc.RKHS(loss="squared").solve(*SQUARE).uniqueness()
    stored = cc.WolfeDual().solve(*SQUARE).detached()
    with pytest.raises(ValueError, match="training data"):
        stored.uniqueness()
    assert not stored.uniqueness(*SQUARE).alpha_unique


def test_an_end_of_the_interval_that_is_zero_prints_as_zero():
    report = cc.SoftMarginPrimal(C=0.1).solve([[-1], [1]], [-1, 1]).uniqueness()
    noisy = dataclasses.replace(report, b_interval=(-5.55e-17, 0.25))
    assert "anywhere in [0, 0.25]" in str(noisy)
