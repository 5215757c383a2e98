"""compare and check_equivalence: what agrees, what must not, and when it is evidence."""

import json
import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from bank import CASES, OVERLAPPING, SEPARABLE, SQUARE, X, column, forms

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
