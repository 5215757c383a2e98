"""Stated problems on rows far from zero, at extreme scales, and with a kernel's rounding."""

import dataclasses
import math

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from stated_problems import PosHinge, Stated, blobs

import cvxclass as cc
from cvxclass.engine.conic.portable import CARRIED
from cvxclass.formulations.base import AutomaticDual
from cvxclass.kernels.factor import factorise
from cvxclass.kernels.spaces import KernelSpace

X, y = blobs(40)
#: On a grid of 2⁻¹⁰, so that adding FAR rounds nothing.
GRID, FAR = np.round(X * 1024) / 1024, 2.0**36
SIGNS = 2.0 * (y == y.max()) - 1
RBF = cc.RBF(0.1)
FORMS = [
    cc.L1SVM(), cc.SquaredHinge(), cc.RobustSVM(), cc.Logistic(), cc.CrammerSinger(), cc.NuSVM(0.7),
    cc.NearestPoints(0.07), PosHinge(), cc.SquaredHinge().dual(), cc.NearestPoints(0.07).dual(),
]  # fmt: skip


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_a_far_origin_costs_no_digits(form, tmp_path):
    near, far = form.solve(GRID, y), form.solve(GRID + FAR, y)
    assert far.objective == pytest.approx(near.objective, rel=1e-8)
    ours, theirs = far.decision_function(GRID + FAR), near.decision_function(GRID)
    if ours.ndim == 2:  # Only the differences between the classes' scores mean anything.
        ours, theirs = np.diff(ours), np.diff(theirs)
    assert np.allclose(ours, theirs, rtol=0, atol=1e-6)
    cc.save(far, tmp_path / "far")
    assert cc.audit(cc.load(tmp_path / "far", formulation=form), GRID + FAR, y).ok


@pytest.mark.parametrize("form", FORMS[:7], ids=repr)
def test_values_on_far_rows_satisfy_the_problem_as_stated(form):
    solution = form.solve(GRID + 1024, y)
    assert "centred" in solution.report.stages[0]
    assert max(np.max(rule.violation()) for rule in solution.problem.constraints) < 1e-8
    assert solution.problem.value == pytest.approx(solution.objective, rel=1e-8)


def test_the_hulls_multipliers_follow_the_origin():
    rows = GRID + 1024
    found = cc.NearestPoints(0.07).solve(rows, y)
    level = np.where(SIGNS > 0, found["positive"], found["negative"])
    assert np.allclose(SIGNS * (rows @ found.w) + level, found["surplus"] - found["xi"], atol=1e-8)


def test_a_wrong_intercept_fails_on_far_rows():
    form, rows = cc.SquaredHinge(), GRID + FAR
    solution = form.solve(rows, y)
    assert form.check(rows, y, w=solution.w, b=solution["b"]).ok
    assert "gap" in form.check(rows, y, w=solution.w, b=solution.b + 0.01).failed


def test_a_problem_that_depends_on_the_origin_is_not_moved():
    form = cc.SquaredHinge().subject_to(level=lambda v: v["b"] == 3)
    assert form.solve(GRID + 1024, y).b == pytest.approx(3)


def test_a_statement_may_keep_what_it_has_seen_of_far_rows():
    class Centres(cc.Formulation):
        def state(self, data):
            self.mean, w, b = (
                data.X.mean(axis=0),
                cp.Variable(data.d, name="w"),
                cp.Variable(name="b"),
            )
            f = (data.X - self.mean) @ w + b
            return cc.Program(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(data.y - f)))

        def classifier(self, data, values):
            return cc.hyperplane(data, values["w"], values["b"] - self.mean @ values["w"])

    near, far = (Centres().solve(X + shift, y).decision_function(X + shift) for shift in (0, 2000))
    assert np.allclose(near, far)
    # With as many rows in use as features, the problem is also stated on fewer rows.
    rows, labels = X[:5], [0, 1, 0, 1, 0]
    weighted = Centres().solve(rows, labels, [1, 1, 1, 1, 0])
    assert weighted.b == pytest.approx(Centres().solve(rows[:4], labels[:4]).b)


def test_a_statement_need_not_exist_on_centred_rows():
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(cp.sum_squares(data.y - np.log(data.X) @ w - b)))

    best = np.linalg.lstsq(np.c_[np.log(X + 2000), np.ones(40)], SIGNS)[1][0]
    assert Stated(build).solve(X + 2000, y).objective == pytest.approx(best)


def test_the_nearest_points_plane_is_right_beside_a_large_feature():
    rows = (X + 3 * SIGNS[:, None] * [1, 0, 0, 0]) * [1e-3, 1e3, 1e4, 1e5]
    hulls, svm = cc.NearestPoints().solve(rows, y), cc.HardMarginPrimal().solve(rows, y)
    f = hulls.decision_function(rows) / hulls.objective
    assert np.allclose(f, svm.decision_function(rows), rtol=0, atol=1e-6)


@pytest.mark.parametrize("C", [1e10, 1e16, 1e20, 1e24, 1e30])
def test_the_logistic_loss_on_separable_rows_at_any_cost(C):
    # By symmetry b = 0, and w = 2C σ(−w).
    w = brentq(lambda w: math.log(w) - math.log(2 * C * expit(-w)), 1, 100, xtol=1e-13)
    solution = cc.Logistic(C).solve([[-1], [1]], [-1, 1])
    assert solution.w == pytest.approx([w], rel=1e-7)
    assert solution.objective == pytest.approx(w * w / 2 + 2 * C * math.log1p(math.exp(-w)))
    form = solution.formulation
    assert form.check([[-1], [1]], [-1, 1], w=[w], b=0).ok
    assert "gap" in form.check([[-1], [1]], [-1, 1], w=[1.01 * w], b=0).failed


def test_a_logistic_loss_with_an_l1_penalty_at_a_large_cost():
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(cp.norm1(w) + 1e14 * cp.sum(cp.logistic(-margins))))

    solution = Stated(build).solve([[-1, -0.5], [1, 0.5]], [-1, 1])
    assert solution.w == pytest.approx([math.log(2e14 - 1), 0], abs=1e-6)


def test_an_optimum_that_is_not_attained_is_not_certified():
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(cp.sum(cp.logistic(-margins))))

    with pytest.raises(cc.NotCertified):
        Stated(build).solve(X + 3 * SIGNS[:, None], y)


def test_far_rows_without_an_intercept_are_solved_or_refused():
    rows = X[:16] + 5e6 * np.array([1, -2, 0.5, 3])
    try:
        solution = cc.SquaredHinge(40, fit_intercept=False).solve(rows, y[:16])
    except cc.NotCertified as refusal:
        solution = refusal.solution
    # The optimum is ridge regression on the rows that miss their margin.
    missed = SIGNS[:16] * solution.decision_function(rows) < 1
    stacked = np.r_[rows[missed], np.eye(4) / 80**0.5]
    ridge = np.linalg.lstsq(stacked, np.r_[SIGNS[:16][missed], np.zeros(4)])[0]
    assert not solution.report.ok or np.allclose(solution.w, ridge, rtol=1e-5)


@pytest.mark.parametrize(
    "form",
    [cc.L1SVM(1e-7), cc.SquaredHinge(1e-7), cc.CrammerSinger(1e-7), cc.Logistic(1e9)],
    ids=repr,
)
def test_check_completes_a_point_at_an_extreme_cost(form):
    rows, labels = X[:12] * 100, y[:12]
    best = form.solve(rows, labels)
    assert form.check(rows, labels, w=best.w, b=best.b).ok
    w = best.w + 1e-3
    f, report = rows @ w + best.b, form.check(rows, labels, w=w, b=best.b)
    margin = SIGNS[:12] * (np.diff(f)[:, 0] if f.ndim == 2 else f)
    loss = np.logaddexp(0, -margin) if form.C > 1 else np.maximum(1 - margin, 0)
    loss = loss**2 if isinstance(form, cc.SquaredHinge) else loss
    penalty = np.abs(w).sum() if isinstance(form, cc.L1SVM) else (w * w).sum() / 2
    assert not report.ok
    assert report.primal == pytest.approx(penalty + form.C * loss.sum(), rel=1e-8)


def test_a_margin_thinner_than_the_kernels_rounding_is_not_certified():
    line, signs = np.arange(6.0)[:, None], (-1) ** np.arange(6)
    # The coefficients add up to about 1e14, so the last bit of K moves f by 1e-2.
    with pytest.raises(cc.NotCertified) as caught:
        cc.SquaredHinge(1e14, cc.RBF(0.001)).solve(line, signs)
    assert caught.value.solution.report.failed == ["precision"]


@pytest.mark.parametrize(
    "form",
    [cc.Logistic(1, RBF), AutomaticDual(cc.NuSVM(0.7, RBF)), cc.NearestPoints(0.1, RBF).dual()],
    ids=repr,
)
def test_a_kernel_solution_is_audited_where_the_factor_is_another(form, tmp_path, monkeypatch):
    cc.save(solution := form.solve(X, y), tmp_path / "kernel")

    def with_other_pivots(space):
        weight = np.linspace(1, 2, len(space))[:, None]
        factor, pivots = factorise(weight * space.gram() * weight.T, rounds_by_row=False)
        return factor / weight, pivots

    monkeypatch.setattr(KernelSpace, "_factor", property(with_other_pivots))
    loaded = cc.load(tmp_path / "kernel")
    report = cc.audit(loaded, X, y)
    assert report.ok
    assert CARRIED in report.notes
    assert solution.detached().attached(X, y).report.ok
    spoilt = dataclasses.replace(loaded.function, c=1.01 * loaded.function.c)
    assert not cc.audit(dataclasses.replace(loaded, function=spoilt), X, y).ok
    if "w" in loaded.values:
        longer = {**loaded.values, "w": 2 * loaded.values["w"]}
        assert not cc.audit(dataclasses.replace(loaded, values=longer), X, y).ok
