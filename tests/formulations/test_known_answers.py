"""The bank of known answers, in every form and by every solver."""

import numpy as np
import pytest
from bank import CASES, INF, OVERLAPPING, SEPARABLE, SOLVERS, SQUARE, X, forms, gap, on_C_scale
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

import cvxclass as cc

every_solver = pytest.mark.parametrize("solver", SOLVERS)


def assert_known(case, solution):
    report = solution.kkt()
    assert report.ok
    assert abs(report.gap) <= 1e-9 + report.floor
    assert on_C_scale(solution) == pytest.approx(case.objective, rel=2e-9, abs=0)
    if case.w is not None:
        size = np.abs(case.w).max() or 1
        assert_allclose(solution.w, case.w, rtol=0, atol=1e-9 * size)
    low, high = np.broadcast_to(case.b, 2)
    assert solution.b == pytest.approx((low + high) / 2, rel=1e-9, abs=1e-9)
    if case.fit_intercept:
        assert_allclose(solution.b_interval, (low, high), rtol=1e-9, atol=1e-9)
    if case.f is not None:
        assert_allclose(solution.decision_function(case.X), case.f, atol=1e-9)
    if case.alpha is not None:
        assert_allclose(solution.alpha, case.alpha, rtol=1e-9, atol=0)
    if case.support is not None:
        assert solution.support.tolist() == case.support
    if case.degenerate is not None:
        assert report.counts["degenerate"] == case.degenerate


@every_solver
@pytest.mark.parametrize("name", CASES)
def test_known_answer(name, solver):
    case = CASES[name]
    for form in forms(case.C, None, case.fit_intercept).values():
        solution = form.solve(case.X, case.y, case.weight, solver=solver)
        assert solution.solver == solver or solver is None
        assert_known(case, solution)


@every_solver
def test_the_multipliers_of_the_square_lie_on_their_segment(solver):
    for form in forms(10).values():
        alpha = form.solve(*SQUARE, solver=solver).alpha
        t = alpha[0]
        assert 0 <= t <= 0.5 + 1e-12
        assert_allclose(alpha, [t, 0.5 - t, t, 0.5 - t], atol=1e-12)


@every_solver
def test_the_soft_margin_is_the_hard_one_from_the_largest_multiplier_on(solver):
    hard = cc.HardMarginPrimal().solve(X, SEPARABLE, solver=solver)
    largest = hard.alpha.max()
    at, below = (
        cc.SoftMarginPrimal(C).solve(X, SEPARABLE, solver=solver) for C in (largest, 0.9 * largest)
    )
    assert_allclose(at.w, hard.w, rtol=1e-9)
    assert below.objective < (1 - 1e-3) * hard.objective
    assert hard.margin == pytest.approx(2 / np.hypot(0.8, 0.4))


@every_solver
@pytest.mark.parametrize(
    ("rows", "y"), [(X, OVERLAPPING), (gap(-1e-6), SEPARABLE), (X + 1e8, OVERLAPPING)]
)
def test_overlapping_hulls_come_with_a_common_point(rows, y, solver):
    for form in forms(INF).values():
        with pytest.raises(cc.NotSeparable, match="finite C") as caught:
            form.solve(rows, y, solver=solver)
        weights = caught.value.witness
        assert weights.min() >= 0
        assert_allclose([weights[y < 0].sum(), weights[y > 0].sum()], 1, rtol=1e-12)
        assert_allclose((y * weights) @ (rows - rows[0]), 0, atol=1e-12)


@every_solver
def test_without_b_the_origin_in_the_hull_prevents_a_hard_margin(solver):
    rows, y = np.array([[1.0], [3.0]]), np.array([-1, 1])
    for form in forms(INF, fit_intercept=False).values():
        with pytest.raises(cc.NotSeparable, match="origin") as caught:
            form.solve(rows, y, solver=solver)
        assert_allclose(caught.value.witness, [0.75, 0.25])


@every_solver
def test_equal_rows_with_different_labels_are_separated_by_no_kernel(solver):
    for form in forms(INF, cc.RBF()).values():
        with pytest.raises(cc.NotSeparable) as caught:
            form.solve([[0], [1], [2], [1]], [0, 0, 1, 1], solver=solver)
        assert caught.value.witness.tolist() == [0, 1, 0, 1]


@every_solver
def test_beyond_float64_is_right_or_refused_but_never_called_inseparable(solver):
    x = np.arange(6.0)[:, None]
    for form in forms(INF, cc.RBF(0.001)).values():
        try:
            solution = form.solve(x, [0, 1] * 3, solver=solver)
        except cc.NotCertified:
            continue
        assert solution.objective == pytest.approx(1.336679463e14, rel=1e-6)


@every_solver
@pytest.mark.parametrize(("fit_intercept", "objective"), [(True, 0.47810792), (False, 0.47912942)])
def test_singular_gram_matrix(fit_intercept, objective, solver):
    t = np.linspace(0, 1, 12)[:, None]
    y = np.sign(t[:, 0] - 0.5)
    y[2] *= -1
    rkhs = cc.RKHS(0.01, kernel=cc.RBF(1), fit_intercept=fit_intercept)
    for form in (rkhs, rkhs.primal(), rkhs.dual()):
        found = 0.02 * on_C_scale(form.solve(t, y, solver=solver))
        assert found == pytest.approx(objective, abs=5e-9)
    assert cc.check_equivalence(t, y, 0.01, cc.RBF(1), fit_intercept, solver=solver).ok


@pytest.mark.parametrize("solver", [None, "CLARABEL", "native"])
@pytest.mark.parametrize("C", [1, INF])
def test_raw_breast_cancer(C, solver):
    rows, y = (part[:400] for part in load_breast_cancer(return_X_y=True))
    solutions = [form.solve(rows, y, solver=solver) for form in forms(C).values()]
    assert all(cc.compare(solutions[0], other).ok for other in solutions[1:])
    if C == INF:
        assert solutions[0].objective == pytest.approx(6.696e5, rel=1e-4)
        assert ((2 * y - 1) * (rows @ solutions[0].w + solutions[0].b)).min() >= 1 - 1e-8
