"""Inputs that conversions would quietly change, and objects that callers go on to change."""

import numpy as np
import pandas as pd
import pytest
from bank import OVERLAPPING as Y
from bank import X

import cvxclass as cc


def shared_items(A, B):
    assert all(type(item) is int for sample in (*A, *B) for item in sample)
    return np.array([[len(set(a) & set(b)) for b in B] for a in A])


def test_numpy_parameters_count_at_their_exact_values():
    lam, gamma = np.float32(0.01), np.float32(0.3)
    rows = np.random.default_rng(0).normal(size=(6, 300))
    boxed = cc.RKHS(lam, kernel=cc.Polynomial(np.uint8(2), gamma))
    plain = cc.RKHS(float(lam), kernel=cc.Polynomial(2, float(gamma)))
    assert repr(boxed) == repr(plain)
    assert float(boxed.solve(rows, Y).objective) == plain.solve(rows, Y).objective
    assert float(cc.C_from_lam(lam, np.int8(100))) == 1 / (200 * float(lam))


@pytest.mark.parametrize("fit", [cc.WolfeDual().solve, cc.SVC().fit])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X, ["a", "a", np.nan, "a", "b", "b"]), "missing label at row 2"),
        ((X, pd.Series(["a", "a", None, "a", "b", "b"])), "missing label at row 2"),
        ((X, pd.Series(["a", "a", None, "a", "b", "b"], dtype="string")), "label at row 2"),
        ((X, np.array(["2020", "NaT"] * 3, "datetime64[D]")), "missing label at row 1"),
        ((X, ["a", 1] * 3), "mixes labels"),
        ((np.ma.masked_equal(X, 3), Y), "X has masked"),
        ((X, np.ma.array(Y, mask=X[:, 0] == 0)), "y has masked"),
        ((X, Y, np.ma.masked_equal(np.arange(6), 3)), "sample_weight has masked"),
        ((X, Y, np.ones(6) + 1j), "complex"),
    ],
)
def test_nothing_missing_passes_for_a_value(fit, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fit(*arguments)


def test_a_complex_point_is_not_judged_by_its_real_part():
    with pytest.raises(ValueError, match="complex"):
        cc.SoftMarginPrimal().check(X, Y, w=np.array([6 / 11, -2 / 11]) + 1j, b=-1)


def test_sequences_are_copied_and_stay_sequences_when_their_lengths_coincide():
    samples = [[1], [1, 2], [3], [1, 2, 4], [3, 4], [3, 5]]
    solution = cc.WolfeDual(kernel=shared_items).solve(samples, Y)
    expected = solution.decision_function(samples)[[1, 4]]
    for sample in samples:
        sample.clear()
    assert solution.decision_function([[1, 2], [3, 4]]) == pytest.approx(expected)
    assert expected[0] < 0 < expected[1]


def test_a_solution_keeps_its_parameters_when_its_formulation_is_reused():
    solution = cc.SoftMarginPrimal(C=1.0).solve(X, Y)
    other = solution.formulation.set_params(C=0.01).solve(X, Y)
    assert (solution.formulation.C, other.formulation.C) == (1, 0.01)
    assert solution.kkt(X, Y).ok


def test_a_solver_cannot_change_the_problem_and_a_poor_one_does_not_count_as_independent():
    def halve(problem):
        problem.upper /= 2
        return problem.upper

    with pytest.raises(ValueError, match="read-only"):
        cc.WolfeDual().solve(X, Y, solver=halve)
    solution = cc.WolfeDual().solve(X, Y, solver=lambda problem: problem.upper / 2)
    assert solution.objective == pytest.approx(372 / 121, rel=1e-12)
    report = cc.compare(cc.SoftMarginPrimal().solve(X, Y), solution)
    assert (report.ok, report.independent) == (True, False)


def test_a_check_speaks_of_optimal_multipliers_only_where_there_are_some():
    (note,) = cc.HardMarginPrimal().check(X, Y, w=[1, 0], b=-1).notes
    assert "the classes overlap" in note
    assert "optimal" not in note


def test_a_warm_start_without_multipliers_is_refused():
    for start in (True, cc.RKHS(loss="squared").solve(X, Y)):
        with pytest.raises(ValueError, match="earlier solution that has multipliers"):
            cc.WolfeDual().solve(X, Y, warm_start=start)
