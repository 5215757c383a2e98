"""Statements that are unusual, badly conditioned, or built to let a wrong point through."""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from reference_data import load
from sklearn.preprocessing import scale
from stated_problems import PosHinge, Stated, blobs, cancer

import cvxclass as cc
from cvxclass.engine.conic.proposals import FROM_PRIMAL, NOT_INDEPENDENT
from cvxclass.engine.formulated import read_data
from cvxclass.formulations.base import AutomaticDual

X, y = blobs(40)


def soft_margin(w, margins):
    return cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - margins))


@pytest.fixture(scope="module")
def svm():
    return cc.SoftMarginPrimal().solve(X, y)


@pytest.mark.parametrize(
    ("atom", "inside", "outside"),
    [
        (cp.inv_pos, 3, -3),
        (cp.inv_pos, 3, -1e-14),
        (lambda t: cp.power(t, 3), 0.5, -0.5),
        (lambda t: cp.power(t, 3), -1e-14, -1e-4),
        (lambda t: cp.quad_over_lin(1, t), 3, -3),
        (lambda t: cp.transforms.indicator([t >= 1]), 1, 0.9999),
    ],
)
def test_a_point_outside_an_atoms_domain_fails(svm, atom, inside, outside):
    def build(data, w, b, margins):
        t = cp.Variable(name="t")
        return cc.Program(cp.Minimize(soft_margin(w, margins)), k=atom(t) <= 1, top=t <= 5)

    assert Stated(build).check(X, y, w=svm.w, b=svm.b, t=inside).ok
    assert Stated(build).check(X, y, w=svm.w, b=svm.b, t=outside).failed == ["atoms' domains"]


def test_unnamed_variables_keep_their_names_between_statements(svm):
    def build(data, w, b, margins):
        xi = cp.Variable(data.n)
        objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi))
        return cc.Program(objective, alpha=margins >= 1 - xi, mu=xi >= 0)

    form = Stated(build)
    solution, program = form.solve(X, y), form.program(X, y)
    assert np.allclose(solution["unnamed1"], svm.xi)
    assert solution.problem.value == pytest.approx(svm.objective)
    assert cc.audit(solution, X, y).ok
    assert np.allclose(form.dual().solve(X, y)["unnamed1"], svm.xi)
    program.problem.solve(solver="CLARABEL")
    assert program.solution().objective == pytest.approx(svm.objective)


def test_a_parameter_without_a_value_is_named():
    def build(data, w, b, margins):
        price = cp.Parameter(name="price", nonneg=True)
        return cc.Program(cp.Minimize(price * soft_margin(w, margins)))

    with pytest.raises(ValueError, match="price has no value"):
        Stated(build).solve(X, y)


def test_multipliers_that_are_not_dual_feasible_bound_nothing():
    # Both objectives are 40 at this point, which is far from the optimum.
    report = cc.L1SVM().check(X, y, w=np.zeros(4), b=0, alpha=np.ones(40), mu=np.zeros(40))
    assert report.primal - cc.L1SVM().solve(X, y).objective > 20
    assert report.suboptimality == math.inf


@pytest.mark.skipif("SCIP" not in cp.installed_solvers(), reason="SCIP is an extra")
def test_a_solver_that_gives_no_multipliers(svm):
    assert PosHinge().solve(X, y, solver="SCIP").objective == pytest.approx(svm.objective)


@pytest.mark.parametrize("C", [1e8, 1e10, 1e12])
def test_a_small_optimum_among_large_terms_does_not_pass_for_zero(C):
    apart = X + 3 * y[:, None]
    try:
        optimum = cc.Logistic(C).solve(apart, y).objective
    except cc.NotCertified as error:
        optimum = error.solution.objective
    try:
        found = cc.Logistic(C).dual().solve(apart, y).objective
    except cc.NotCertified:
        return
    assert found == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("form", [cc.L1SVM(1e10), cc.RobustSVM(1e10), cc.CrammerSinger(1e10)])
def test_a_dual_that_defeats_the_solver_starts_from_the_primal_and_says_so(form):
    apart = X + 3 * y[:, None]
    primal, dual = form.solve(apart, y), AutomaticDual(form).solve(apart, y)
    assert dual.objective == pytest.approx(primal.objective, rel=2e-7)
    assert form.dual().solve(apart, y).objective == pytest.approx(primal.objective, rel=2e-7)
    assert FROM_PRIMAL in dual.report.stages
    assert NOT_INDEPENDENT in dual.report.notes
    assert not cc.compare(primal, dual).independent
    with pytest.raises(cc.NotCertified):
        AutomaticDual(form).solve(apart, y, solver="CLARABEL")


def test_an_ordinary_dual_is_solved_alone():
    assert FROM_PRIMAL not in cc.Logistic().dual().solve(*cancer()).report.stages


@pytest.mark.parametrize(
    "kind", [cc.L1SVM, cc.SquaredHinge, cc.RobustSVM, cc.Logistic, cc.CrammerSinger]
)
def test_an_offset_changes_only_the_intercept(kind):
    near, far = (kind(C=1e4).solve(X + offset, y) for offset in (0, 1e6))
    assert far.objective == pytest.approx(near.objective, rel=1e-6)
    assert np.allclose(far.decision_function(X + 1e6), near.decision_function(X), atol=1e-4)


def test_far_rows_keep_a_problem_that_penalises_b():
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(cp.sum_squares(1 - margins) + cp.sum_squares(w) + b**2))

    rows = np.c_[X + 1e3, np.ones(40)]
    ridge = np.linalg.lstsq(np.r_[rows, np.eye(5)], np.r_[2 * y - 1, np.zeros(5)])[0]
    solution = Stated(build).solve(X + 1e3, y)
    assert np.allclose([*solution.w, solution.b], ridge, atol=1e-8)


def test_a_nearly_repeated_column_does_not_hide_a_better_point():
    # Only the difference of the two columns tells the classes apart, and C makes it worth having.
    rows = np.c_[X[:, 1], X[:, 1] + 2.0**-30 * (2 * y - 1)] * 1e3
    try:
        found = cc.L1SVM(1e9).solve(rows, y).objective
    except cc.NotCertified as error:
        found = error.solution.objective
    assert found == pytest.approx(2 * 2**30 / 1e3, rel=1e-3)


@pytest.mark.parametrize("form", [cc.MaxMargin(), cc.NearestPoints(), cc.NuSVM(0.1)], ids=repr)
def test_a_large_feature_does_not_make_a_small_margin_pass_for_zero(form):
    rows = np.c_[X[:, 1] * 1e3, 1e-8 * (2 * y - 1)]
    expected = {"MaxMargin": 2e-8, "NearestPoints": 2e-16, "NuSVM": -5e-19}[type(form).__name__]
    solution = form.solve(rows, y)
    assert solution.objective == pytest.approx(expected, rel=1e-6, abs=0)
    assert (solution.predict(rows) == y).all()


def test_features_too_large_for_the_penalty_to_matter_leave_the_others_their_optimum():
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(cp.square(w[0]) / 2 + 0.02 * cp.sum(cp.logistic(-margins))))

    form, rows = cc.Logistic(0.02), X * [1, 1e22, 1e22, 1e22]
    solution = form.solve(rows, y)
    assert solution.objective == pytest.approx(Stated(build).solve(X, y).objective, rel=1e-7)
    assert not form.check(rows, y, w=solution.w * [0, 1, 1, 1], b=solution.b).ok


@pytest.mark.parametrize("loss", [lambda m: cp.exp(-m), lambda m: cp.square(cp.pos(1 - m))])
@pytest.mark.parametrize("length", [1, 1e10])
def test_a_steep_loss_does_not_excuse_the_penalty(loss, length):
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(0.5 * (0.2 * cp.sum(loss(margins)) + cp.norm2(w))))

    rows = (X + 9 * (2 * y - 1)[:, None] * [1, 0, 0, 0]) * [1e10, 1, 1, 1]
    w, b = np.array([length, 0, 0, 0]), 1 - length * rows[y == 1, 0].min()
    assert not Stated(build).check(rows, y, w=w, b=b).ok


@pytest.mark.parametrize("kind", [cc.MaxMargin, cc.NearestPoints])
def test_conflicting_twins_make_the_hulls_meet_under_any_kernel(kind):
    rows, labels = np.r_[X, X[:1]], np.r_[y, 1 - y[:1]]
    assert kind(kernel=cc.RBF(0.05)).solve(rows, labels).objective < 1e-20


def test_one_long_row_does_not_cut_off_a_kernels_factor():
    rows = np.random.default_rng(0).normal(size=(30, 8))
    rows[0] *= 300
    data = read_data(cc.SquaredHinge(kernel=cc.Polynomial(4)), rows, np.arange(30) % 2)
    K = (rows @ rows.T + 1) ** 4
    assert (
        np.abs((data.X @ data.X.T - K) / np.sqrt(np.outer(K.diagonal(), K.diagonal()))).max()
        < 1e-13
    )


@pytest.mark.parametrize(
    "form", [cc.RobustSVM(1e12, 0), AutomaticDual(cc.RobustSVM(1e12, 0))], ids=repr
)
def test_a_huge_cost_does_not_excuse_unbalanced_multipliers(form):
    # This is the optimum with b held at 0. With b free, w = 2/3 costs less than half as much.
    rows, alpha = [[-1], [2]], np.array([1.0, 0])
    report = form.check(rows, [-1, 1], w=[1], b=0, xi=[0, 0], alpha=alpha, mu=1e12 - alpha)
    assert {"b stationarity", "b feasibility"} & set(report.failed)


def test_a_huge_cost_does_not_excuse_a_negative_dual_variable():
    # Without b, these put both rows on the margin, though w = (1, 0) costs half as much.
    rows, alpha = [[1, 0], [-2, -1]], np.array([3.0, -1])
    form = cc.L1SVM(1e12, fit_intercept=False).dual()
    assert "surplus feasibility" in form.check(rows, [1, -1], alpha=alpha).failed


def test_newtons_method_goes_on_where_many_rows_are_degenerate():
    @dataclass
    class WorstSquares(cc.Formulation):
        def state(self, data):
            w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
            losses = cp.square(cp.pos(1 - cp.multiply(data.y, data.X @ w + b)))
            return cc.Program(cp.Minimize(cp.sum_squares(w) / 20 + 1.3 * cp.cvar(losses, 0.3)))

    random = np.random.default_rng(1)
    X = random.normal(size=(60, 4))
    y = np.sign(X @ [1, 0.5, -0.5, 0] + 0.3 + 0.7 * random.normal(size=60))
    expected = WorstSquares().program(X + 0.5, y).problem.solve(solver="SCS", eps=1e-9)
    assert WorstSquares().solve(X + 0.5, y).objective == pytest.approx(expected, rel=1e-6)


def test_weights_at_the_end_of_an_entropy_constraints_domain_are_put_within_it():
    X, labels = load("sonar")
    form = cc.SoftMarginPrimal().subject_to(
        total=lambda v: cp.sum(v["w"]) == 1, spread=lambda v: cp.sum(cp.entr(v["w"])) >= 1
    )
    (problem := form.program(scale(X), labels).problem).solve(solver="CLARABEL")
    solution = form.solve(scale(X), labels)
    assert solution.w.min() >= 0
    assert solution.objective == pytest.approx(problem.solution.opt_val, rel=1e-6)
