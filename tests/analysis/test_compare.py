"""compare and check_equivalence: what agrees, what must not, and when it is evidence."""

import dataclasses
import json
import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from bank import CASES, OVERLAPPING, SEPARABLE, SQUARE, X, column, forms
from sklearn.datasets import load_breast_cancer, load_iris

import cvxclass as cc

RNG = np.random.default_rng(0)
Y = np.repeat([-1, 1], [22, 18])
ROWS = RNG.normal(size=(40, 3)) + 0.6 * Y[:, None]


@pytest.mark.parametrize("name", CASES)
def test_the_forms_of_every_known_problem_agree(name):
    case = CASES[name]
    each = forms(case.C, None, case.fit_intercept).values()
    primal, *others = (form.solve(case.X, case.y, case.weight) for form in each)
    for other in others:
        report = cc.compare(primal, other)
        assert report.ok
        # Features 1e12 apart are past what Clarabel resolves, and the report must own up to that.
        assert report.independent or name == "mixed units"


@pytest.mark.parametrize(
    "other",
    [
        cc.WolfeDual(0.1),
        cc.WolfeDual(1, fit_intercept=False),
        cc.WolfeDual(1, cc.RBF()),
        cc.RKHS(1 / 80, "squared"),
    ],
    ids=repr,
)
def test_different_problems_disagree(other):
    report = cc.compare(cc.SoftMarginPrimal(1).solve(ROWS, Y), other.solve(ROWS, Y))
    assert not report
    assert {"objective", "decision values"} <= set(report.failed)
    assert str(report).startswith("DISAGREE")


def given(form, rows, y, **values):
    """A Solution that holds just these values."""
    program = form.program(rows, y)
    program.fill({name: np.array(value, float) for name, value in values.items()})
    return program.solution()


def test_multipliers_are_compared_only_where_they_are_unique():
    ends = [given(cc.WolfeDual(10), *SQUARE, alpha=[t, 0.5 - t, t, 0.5 - t], b=0) for t in (0, 0.5)]
    report = cc.compare(*ends)
    assert report.ok
    assert report.alpha_difference is None
    assert "not unique" in str(report)
    rows, y = column(-1, 1), [0, 1]
    wrong = given(cc.HardMarginPrimal(), rows, y, w=[1], b=0, alpha=[0.4, 0.4])
    assert cc.compare(cc.HardMarginPrimal().solve(rows, y), wrong).failed == ["multipliers"]


def test_b_is_compared_only_where_it_is_unique():
    rows, y, form = column(-1, 1), [0, 1], cc.WolfeDual(0.1)
    middle = form.solve(rows, y)
    assert cc.compare(middle, given(form, rows, y, alpha=[0.1, 0.1], b=0.7)).ok
    assert not cc.compare(middle, given(form, rows, y, alpha=[0.1, 0.1], b=0.9)).ok
    form = cc.WolfeDual(1)
    report = cc.compare(form.solve(rows, y), given(form, rows, y, alpha=[0.5, 0.5], b=1e-3))
    assert report.failed == ["decision values", "intercept"]


def test_agreement_is_independent_only_if_each_statement_was_solved():
    primal, dual = (
        cc.SoftMarginPrimal().solve(ROWS, Y),
        cc.WolfeDual().solve(ROWS, Y, solver="OSQP"),
    )
    report = cc.compare(primal, dual)
    assert report.independent
    assert report.decision_difference < report.before_finish["decision values"] < 1e-2
    for other in (primal, cc.WolfeDual().solve(ROWS, Y, solver="native")):
        report = cc.compare(primal, other)
        assert (report.ok, report.independent) == (True, False)
        assert "Not independent" in str(report)


def test_the_same_data_in_another_container_or_left_behind():
    primal = cc.SoftMarginPrimal().solve(X, OVERLAPPING)
    dual = cc.WolfeDual().solve(sp.csr_array(X), np.where(OVERLAPPING > 0, "yes", "no"))
    assert cc.compare(primal, dual).ok
    assert cc.compare(primal.detached(), dual).ok
    with pytest.raises(ValueError, match="attached"):
        cc.compare(primal.detached(), dual.detached())


@pytest.mark.parametrize(
    "other",
    [
        (X[:5], OVERLAPPING[:5]),
        (X + 1e-9, OVERLAPPING),
        (X, SEPARABLE),
        (X, OVERLAPPING, [1, 1, 1, 1, 1, 2]),
        (X[::-1], OVERLAPPING[::-1]),
    ],
)
def test_solutions_of_different_data_are_refused(other):
    with pytest.raises(ValueError, match="different data"):
        cc.compare(cc.WolfeDual().solve(X, OVERLAPPING), cc.WolfeDual().solve(*other))


def test_only_solutions_are_compared():
    with pytest.raises(ValueError, match="not this WolfeDual"):
        cc.compare(cc.WolfeDual().solve(X, OVERLAPPING), cc.WolfeDual())


@dataclass
class SparseSVM(cc.Formulation):
    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        margin = cp.multiply(data.y, data.X @ w + b) >= 1 - xi
        return cc.Program(cp.Minimize(cp.norm1(w) + cp.sum(xi)), alpha=margin, mu=xi >= 0)


@dataclass
class DualByHand(cc.Formulation):
    """The dual of SparseSVM or of the standard SVM, with at most one slip."""

    sparse: bool
    slip: str = ""

    def state(self, data):
        alpha = cp.Variable(data.n, name="alpha")
        g = data.X.T @ (alpha if self.slip == "sign of y" else cp.multiply(data.y, alpha))
        constraints = {"b": data.y @ alpha == 0, "xi": alpha <= 1, "surplus": alpha >= 0}
        if self.sparse:
            constraints["size"] = cp.abs(g) <= 1
        constraints.pop(self.slip, None)
        value = cp.sum(alpha) - (0 if self.sparse else cp.sum_squares(g) / 2)
        objective = cp.Minimize(-value) if self.slip == "sense" else cp.Maximize(value)
        return cc.Program(objective, **constraints)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("slip", ["", "sign of y", "sense", "b", "surplus"])
def test_a_dual_derived_by_hand(sparse, slip):
    primal = (SparseSVM() if sparse else cc.SoftMarginPrimal()).solve(ROWS, Y)
    dual = DualByHand(sparse, slip).solve(ROWS, Y)
    for report in (cc.compare(primal, dual), cc.compare(dual, primal)):
        assert report.ok == (not slip)
        assert report.independent
        assert ("only in sign" in str(report)) == (slip == "sense")


def test_a_users_problem_with_many_optima():
    # With a repeated feature, the L1 norm is the same however w is shared between the two.
    rows, y = np.tile(column(-2, -1, 1, 2), 2), [0, 0, 1, 1]
    rows = np.r_[rows, [[5, 9]]]
    ends = [
        given(SparseSVM(), rows, [*y, 1], w=w, b=0, xi=np.zeros(5))
        for w in ([1, 0], [0, 1], [1.5, -0.5])
    ]
    report = cc.compare(ends[0], ends[1])
    assert report.ok
    assert "does not determine" in " ".join(report.notes)
    assert not cc.compare(ends[0], ends[2]).ok


def cancer(features):
    rows, y = load_breast_cancer(return_X_y=True)
    return rows[:, :features], y


@dataclass
class DualWithClassifier(DualByHand):
    """A right dual, whose classifier multiplies w and b by these."""

    w_times: float = 1
    b_times: float = 1

    def classifier(self, data, values):
        c = self.w_times * data.y * values["alpha"]
        return cc.expansion(data, c, self.b_times * values["b"])


@dataclass
class Restated(cc.Formulation):
    """The soft margin, with its margin constraint multiplied by a number."""

    times: float = 1
    kernel: object = None

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        room = cp.multiply(data.y, data.X @ w + b) - 1 + xi
        objective = cp.Minimize(cp.sum_squares(w) / 2 + data.weight @ xi)
        return cc.Program(objective, alpha=self.times * room >= 0, mu=xi >= 0)


@pytest.mark.parametrize("primal", [cc.SoftMarginPrimal(), Restated()], ids=repr)
@pytest.mark.parametrize(("w_times", "b_times"), [(1, 1), (1, -1), (1, 0), (-1, -1), (2, 2)])
def test_a_right_dual_with_a_wrong_classifier_disagrees(primal, w_times, b_times):
    rows, y = cancer(10)
    first = primal.solve(rows, y)
    second = DualWithClassifier(False, "", w_times, b_times).solve(rows, y)
    changed = np.count_nonzero(first.predict(rows) != second.predict(rows))
    for report in (cc.compare(first, second), cc.compare(second, first)):
        if w_times == b_times == 1:
            assert report.ok
            continue
        assert report.failed == ["decision values"]
        notes = " ".join(report.notes)
        assert f"{changed} of 569 predictions differ" in notes
        assert ("only in the intercept" if w_times == 1 else "only by a factor") in notes


@dataclass
class NegatedNu(cc.NuSVM):
    def classifier(self, data, values):
        return cc.hyperplane(data, -values["w"], -values["b"])


def test_small_decision_values_are_compared_on_their_own_scale():
    rows, y = (part[50:] for part in load_iris(return_X_y=True))
    form = cc.NuSVM(0.1, cc.RBF(0.001))
    solution = form.solve(rows, y)
    assert np.abs(solution.decision_function(rows)).max() < 1e-4
    assert cc.compare(solution, form.dual().solve(rows, y)).ok
    negated = NegatedNu(0.1, cc.RBF(0.001)).solve(rows, y)
    for report in (cc.compare(solution, negated), cc.compare(negated, solution)):
        assert report.failed == ["decision values"]
        assert report.decision_difference == pytest.approx(2)


def test_an_outlier_does_not_hide_the_other_rows():
    rows, y = np.r_[ROWS, [[1e6, 1e6, 1e6]]], [*Y, 1]
    wrong = DualWithClassifier(False, b_times=0).solve(ROWS, Y).function
    right = cc.SoftMarginPrimal().solve(rows, y)
    assert not cc.compare(right, dataclasses.replace(right, function=wrong)).ok


def test_a_zero_optimum_agrees_with_its_dual():
    rows, y = cancer(2)
    primal, dual = cc.NuSVM(0.1).solve(rows, y), cc.NuSVM(0.1).dual().solve(rows, y)
    assert primal.objective == pytest.approx(0, abs=1e-12)
    assert cc.compare(primal, dual).ok
    assert cc.compare(dual, primal).ok


@pytest.mark.parametrize("seed", range(6))
def test_multipliers_of_a_zero_optimum_may_differ(seed):
    rows, y = np.random.default_rng(seed).normal(size=(14, 1)), np.arange(14) % 2
    if seed % 2:
        rows[1:8:2] = rows[
            :8:2
        ]  # With RBF, only rows that are in both classes make the hulls meet.
    form = cc.NuSVM(0.3, cc.RBF(1.0) if seed % 2 else cc.Linear())
    assert cc.compare(form.solve(rows, y), form.dual().solve(rows, y)).ok


def test_planes_that_coincide_only_on_the_training_rows_disagree():
    rows, y = np.tile(column(-2, -1, 1, 2), 2), [0, 0, 1, 1]
    right = Restated().solve(rows, y)
    tilted = dataclasses.replace(right, function=cc.hyperplane(right.data, [3, -2]))
    assert cc.compare(right, tilted).failed == ["coefficients"]


@pytest.mark.parametrize("kernel", [None, cc.Polynomial(2), cc.RBF(0.5)], ids=repr)
def test_another_intercept_is_excused_just_where_it_is_optimal(kernel):
    # Every row is inside the margin and the classes balance, so b is free until one leaves it.
    rows, y, weight = column(-0.2, -0.1, 0.1, 0.3, 9), [0, 0, 1, 1, 0], [0.1, 0.1, 0.1, 0.1, 0]
    solution = Restated(kernel=kernel).solve(rows, y, weight)
    low, high = cc.SoftMarginPrimal(kernel=kernel).solve(rows, y, weight).b_interval
    field = "b" if isinstance(kernel, cc.RBF) else "offset"
    for b, optimal in [(low + 0.01, True), (high - 0.01, True), (high + 0.01, False)]:
        function = dataclasses.replace(solution.function, **{field: b})
        assert cc.compare(solution, dataclasses.replace(solution, function=function)).ok == optimal


@dataclass
class Renamed(cc.Formulation):
    def state(self, data):
        theta = cp.Variable(data.d, name="theta")
        return cc.Program(cp.Minimize(cp.norm1(theta)), m=cp.multiply(data.y, data.X @ theta) >= 1)

    def classifier(self, data, values):
        return cc.hyperplane(data, values["theta"])


def test_many_optima_are_excused_under_any_names():
    rows, y = [[-1, -1], [1, 1], [5, 9]], [0, 1, 1]
    ends = [given(Renamed(), rows, y, theta=theta) for theta in ([1, 0], [0, 1], [1.5, -0.5])]
    assert cc.compare(ends[0], ends[1]).ok
    wrong = dataclasses.replace(ends[1], function=ends[2].function)
    assert cc.compare(ends[0], wrong).failed == ["decision values"]


@dataclass
class LeastSquares(cc.Formulation):
    exchanged: bool

    def state(self, data):
        w, b, e = (
            cp.Variable(data.d, name="w"),
            cp.Variable(name="b"),
            cp.Variable(data.n, name="e"),
        )
        residual = cp.multiply(data.y, data.X @ w + b) - 1 + e
        objective = cp.Minimize(cp.sum_squares(w) + cp.sum_squares(e))
        return cc.Program(objective, alpha=(-residual if self.exchanged else residual) == 0)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (LeastSquares(False), LeastSquares(True), "only in sign: α₁ = −α₂"),
        (cc.SoftMarginPrimal(), Restated(4), "only by a common factor: α₁ = 4 α₂"),
    ],
)
def test_multipliers_that_differ_by_sign_or_a_factor_are_named(first, second, words):
    report = cc.compare(first.solve(ROWS, Y), second.solve(ROWS, Y))
    assert report.ok
    assert words in " ".join(report.notes)


def test_a_users_problem_against_rkhs_on_either_scale():
    rkhs = cc.RKHS(1 / 80).solve(ROWS, Y)
    assert cc.compare(rkhs, DualByHand(False).solve(ROWS, Y)).objective_ratio == pytest.approx(
        1 / 40
    )
    for form in (
        cc.RKHS(0.1, "squared"),
        SparseSVM(),
        cc.RKHS(0.1).subject_to(low=lambda v: v["b"] <= -1),
    ):
        assert cc.compare(form.solve(ROWS, Y), form.dual().solve(ROWS, Y)).ok


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "kernel", [None, cc.Polynomial(2), cc.RBF(0.5), cc.Tanh(0.2).clipped()], ids=repr
)
def test_equivalence_holds_at_its_C_and_at_no_other(kernel, fit_intercept):
    report = cc.check_equivalence(ROWS, Y, lam=0.01, kernel=kernel, fit_intercept=fit_intercept)
    assert (report.ok, report.independent, report.C) == (True, True, pytest.approx(1.25))
    assert report.rkhs.objective == pytest.approx(0.02 * report.svm.objective, rel=1e-9)
    for C in (2.5, 1.251):
        wrong = cc.check_equivalence(ROWS, Y, 0.01, kernel, fit_intercept, C=C)
        assert (wrong.ok, wrong.C) == (False, C)
        assert "objective" in wrong.failed


def test_another_C_fails_even_where_the_solutions_coincide():
    report = cc.check_equivalence(X, SEPARABLE, lam=0.01, C=100)
    assert report.failed == ["scale"]
    assert "coincide" in str(report)


def test_equivalence_counts_weights_as_rows():
    report = cc.check_equivalence(X, OVERLAPPING, lam=0.05, sample_weight=[3, 0, 2, 2, 2, 1])
    assert (report.ok, report.n, report.C) == (True, 10, pytest.approx(1))


def test_past_practical_sizes_equivalence_says_that_it_is_not_independent():
    y = np.arange(3000) % 2
    rows = np.random.default_rng(0).normal(size=(3000, 2)) + 3 * y[:, None]
    report = cc.check_equivalence(rows, y, lam=1e-3, kernel=cc.RBF(0.5))
    assert (report.ok, report.independent) == (True, False)
    assert "Not independent" in str(report)


def test_a_report_can_be_stored():
    report = cc.check_equivalence(X, OVERLAPPING, lam=1 / 12)
    values = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (values["ok"], values["independent"], values["C"]) == (True, True, 1)
    assert values["solutions"][1]["objective"] == pytest.approx(372 / 121)
    assert pickle.loads(pickle.dumps(report)).to_dict() == values


def test_an_estimator_of_one_problem_stands_for_its_solution():
    rows, labels = [[0, 0], [1, 3], [2, 1], [4, 2]], [0, 0, 1, 0]
    solution = cc.SoftMarginPrimal(C=1.0).solve(rows, labels)
    assert cc.compare(cc.SVC(kernel="linear").fit(rows, labels), solution).ok
    assert not cc.compare(solution, cc.Classifier(cc.WolfeDual(C=2.0)).fit(rows, labels)).ok
    with pytest.raises(ValueError, match=r"solutions_\[0\]"):
        cc.compare(cc.SVC().fit(rows, [0, 1, 2, 2]), solution)


def test_a_long_linear_problem_is_certified_natively_and_says_so():
    y = np.arange(60_000) % 2
    rows = np.random.default_rng(0).normal(size=(60_000, 12)) + y[:, None]
    report = cc.check_equivalence(rows, y, lam=1e-3)
    assert (report.ok, report.independent) == (True, False)
