import json
from dataclasses import dataclass

import bank
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sweep_samples import awkward, blobs

import cvxclass as cc
from cvxclass.engine.svm_sweep import PathSolver


def brute_force(form, X, y, weight=None, solver="native"):
    """Each row's least and greatest f over the optimal b, from a solve on the other rows."""
    X, y = X if sp.issparse(X) else np.asarray(X), np.unique(np.ravel(y), return_inverse=True)[1]
    weight = np.ones(len(y)) if weight is None else np.asarray(weight)
    rows, ends = np.flatnonzero(weight), []
    for row in rows:
        rest = rows[rows != row]
        if len(set(y[rest])) == 1:
            ends.append(np.full(2, np.inf if y[rest[0]] else -np.inf))
            continue
        solution = form.solve(X[rest], y[rest], weight[rest], solver=solver)
        interval = getattr(solution, "b_interval", [solution.b] * 2)
        ends.append(solution.decision_function(X[[row]])[0] + (np.array(interval) - solution.b))
    return y[rows], *np.transpose(ends)


def assert_exact(form, X, y, weight=None, solver="native", **options):
    result = cc.leave_one_out(form, X, y, weight, **options)
    labels, low, high = brute_force(form, X, y, weight, solver)
    f, points = (low + high) / 2, result.points
    wrong, certain = (f > 1e-7) != labels, (low > 1e-7) | (high < -1e-7)
    assert points["error"].tolist() == wrong.tolist()
    assert result.errors == wrong.sum()
    assert result.interval == ((wrong & certain).sum(), (wrong | ~certain).sum())
    known = points["f"].notna().to_numpy()
    assert points["f"][known].to_numpy() == pytest.approx(f[known], rel=1e-6, abs=1e-6)
    return result


@pytest.mark.parametrize("name", bank.CASES)
def test_the_bank_against_brute_force(name):
    case = bank.CASES[name]
    for form in bank.forms(case.C, None, case.fit_intercept).values():
        assert_exact(form, case.X, case.y, case.weight)


@pytest.mark.parametrize("seed", range(25))
def test_awkward_problems_against_brute_force(seed):
    X, y, weight, kernel, fit_intercept = awkward(seed, most=40)
    C = 10 ** np.random.default_rng(seed).uniform(-2.5, 2)
    form = (
        cc.WolfeDual(C, kernel, fit_intercept) if seed % 4 else cc.RKHS(0.01 / C, "hinge", kernel)
    )
    result = assert_exact(form, X, y, weight)
    assert result.interval[0] <= result.bound
    assert "refit" not in result.methods


@pytest.mark.parametrize("seed", range(10))
def test_columns_in_different_units(seed):
    X, y, weight, _, fit_intercept = awkward(seed, most=50)
    X = np.c_[X, 1000 * np.random.default_rng(seed).normal(size=len(y))]
    assert_exact(cc.SoftMarginPrimal(10.0 ** (seed % 4 - 2), None, fit_intercept), X, y, weight)


def test_the_interval_on_iris():
    X, y = load_iris(return_X_y=True)
    result = cc.leave_one_out(cc.SoftMarginPrimal(C=0.01), X[50:], y[50:])
    assert (result.errors, result.interval) == (15, (14, 15))
    assert result.bound == len(cc.SoftMarginPrimal(C=0.01).solve(X[50:], y[50:]).support)
    assert "14 to 15" in str(result)
    assert json.loads(json.dumps(result.to_dict()))["interval"] == [14, 15]


def test_libsvm_agrees_and_most_rows_are_skipped():
    X, y = blobs(80)
    result = cc.leave_one_out(cc.SVC(C=3, gamma=0.2), X, y)
    expected = cross_val_predict(SVC(C=3, gamma=0.2, tol=1e-8), X, y, cv=LeaveOneOut())
    assert result.points["predicted"].tolist() == expected.tolist()
    assert result.methods["warm refit"] <= result.bound < 40
    assert result.gap <= 1e-9


@pytest.mark.parametrize("kernel", [cc.RBF(0.3), cc.Linear()])
@pytest.mark.parametrize("cache_size", [2000, 0.001])
def test_wide_rows_and_a_small_cache(kernel, cache_size):
    X, y = blobs(24, d=30)
    form = cc.WolfeDual(np.inf if cache_size > 1 else 0.5, kernel)
    assert_exact(form, sp.csr_array(X / 5), y, cache_size=cache_size)


def test_no_hard_margin_is_reported():
    with pytest.raises(cc.NotSeparable):
        cc.leave_one_out(cc.HardMarginPrimal(cc.RBF()), [[0], [0], [1], [2]], [0, 1, 0, 1])


@pytest.mark.parametrize("seed", range(10))
def test_the_squared_loss_formula(seed):
    X, y, weight, kernel, fit_intercept = awkward(seed, most=30)
    result = assert_exact(cc.RKHS(0.003, "squared", kernel, fit_intercept), X, y, weight)
    assert result.methods["closed form"] > len(y) / 2
    assert result.bound is None


@pytest.mark.parametrize(
    "model",
    [cc.LDA(), cc.LDA(priors="uniform"), cc.LDA(cost=[[0, 1, 4], [2, 0, 1], [1, 5, 0]])],
    ids=repr,
)
def test_the_lda_formula(model):
    X, y = blobs(45, classes=3)
    # A repeated column, and one that only a single row holds up.
    X, weight = np.c_[X + 1e4, X[:, 0], np.arange(45) == 7], 1 + np.arange(45) % 3
    result = cc.leave_one_out(model, X, y, weight)
    expected = cross_val_predict(model, X, y, cv=LeaveOneOut(), params={"sample_weight": weight})
    assert result.points["predicted"].tolist() == expected.tolist()
    assert result.methods == {"closed form": 44, "refit": 1}


def test_the_lda_formula_gives_the_log_odds():
    X, y = blobs(30)
    expected = cross_val_predict(cc.LDA(), X, y, cv=LeaveOneOut(), method="decision_function")
    assert cc.leave_one_out(cc.LDA(), X, y).points["f"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        cc.LDA(shrinkage=0.3),
        cc.LDA(n_components=1),
        cc.QDA(),
        cc.SVC(class_weight="balanced"),
        cc.SVC(kernel="precomputed"),
    ],
    ids=repr,
)
def test_other_estimators_are_refitted(model):
    X, y = blobs(30, classes=3, d=2)
    X, y = cc.RBF(0.3)(X) if "precomputed" in repr(model) else X, np.array(["a", "b", "c"])[y]
    result = cc.leave_one_out(model, X, y)
    expected = cross_val_predict(model, X, y, cv=LeaveOneOut())
    assert result.points["predicted"].tolist() == expected.tolist()
    assert result.methods == {"refit": 30}


@dataclass(repr=False)
class Constrained(cc.SoftMarginPrimal):
    def state(self, data):
        program = super().state(data)
        return cc.Program(
            program.objective, **program.constraints, sign=program.variables["w"] <= 0
        )


@pytest.mark.parametrize("form", [Constrained(), cc.WolfeDual(kernel=cc.Tanh(0.5, 0).clipped())])
def test_a_changed_problem_is_not_taken_for_the_standard_one(form):
    X, y = blobs(10, d=2, seed=3)
    result = cc.leave_one_out(form, X, y)
    expected = brute_force(form, X, y, solver=None)
    assert result.bound is None
    assert result.points["f"].to_numpy() == pytest.approx(np.mean(expected[1:], axis=0), abs=1e-5)


def test_something_else_is_refused():
    for model in ("svm", cc.LDA, cc.PCA()):
        with pytest.raises(ValueError, match="takes a formulation"):
            cc.leave_one_out(model, *blobs(10))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [0.01, 1.0, 100.0])
def test_only_raw_features_need_more_than_pivots(monkeypatch, C, fit_intercept):
    X, y = blobs(70, d=6)
    X, y = np.r_[X, X[:10]], np.r_[y, y[:10]]
    assert_exact(cc.WolfeDual(C, None, fit_intercept), X * [1, 1, 1, 1, 0.01, 100], y)
    monkeypatch.setattr(PathSolver, "_finished", lambda *_: pytest.fail("A refit fell short."))
    result = assert_exact(cc.WolfeDual(C, None, fit_intercept), X, y)
    assert result.methods["warm refit"] >= 5


@pytest.mark.parametrize("form", [cc.WolfeDual(1e-3), cc.RKHS(10.0, "squared")], ids=repr)
def test_small_units_are_no_tie(form):
    X, y = blobs(30)
    form = form.set_params(fit_intercept=False)
    small = cc.leave_one_out(form, X * 1e-6, y)
    labels, f, _ = brute_force(form, X * 1e-6, y)
    assert 0 < np.abs(f).max() < 1e-8
    assert small.points["predicted"].tolist() == (f > 0).tolist()
    assert small.interval == 2 * (((f > 0) != labels).sum(),)


@dataclass(repr=False)
class Restated(cc.SoftMarginPrimal):
    def state(self, data):
        return super().state(data)


@dataclass
class Spelled(cc.Formulation):
    """The SVM, with a cone that is never active and that no shortcut takes."""

    spelling: str

    def state(self, data):
        v, t, c = cp.Variable(data.d + 1), cp.Variable(name="b"), cp.Variable(data.n)
        w, b = {
            "one vector": (v[:-1], v[-1]),
            "scaled": (v[:-1], 50 * t),
            "span": (data.X.T @ c, -t),
        }[self.spelling]
        loss = data.weight @ cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + loss / 100), cp.pnorm(w, 3) <= 100)


@pytest.mark.parametrize("spelling", ["one vector", "scaled", "span"])
def test_the_choice_of_b_is_reported_however_the_score_is_written(spelling):
    y = np.arange(9) % 2
    X = np.random.default_rng(0).normal(size=(9, 2)) + y[:, None] + 3
    expected = cc.leave_one_out(cc.SoftMarginPrimal(0.01), X, y)
    assert expected.interval[0] < expected.interval[1]
    assert cc.leave_one_out(Spelled(spelling), X, y).interval == expected.interval


def test_refits_report_the_choice_of_b():
    X, y = blobs(30)
    rows = np.r_[np.flatnonzero(y == 0)[:5], np.flatnonzero(y == 1)[:6]]
    X, y = X[rows], y[rows]
    expected = assert_exact(cc.SoftMarginPrimal(0.01), X, y)
    assert expected.interval[0] < expected.interval[1]
    for model in (Restated(0.01), cc.SVC(C=0.01, kernel="linear", class_weight={0: 1, 1: 1})):
        result = cc.leave_one_out(model, X, y)
        assert isinstance(model, Restated) or result.methods == {"refit": 11}
        assert result.points["certain"].tolist() == expected.points["certain"].tolist()


@pytest.mark.parametrize(
    ("model", "without"),
    [
        (cc.LDA(priors=[0.1, 0.5, 0.4]), cc.LDA(priors=[0.2, 0.8])),
        (cc.QDA(priors=pd.Series([0.4, 0.5, 0.1], [2, 1, 0])), cc.QDA(priors=[0.2, 0.8])),
        (cc.LDA(cost=[[0, 1, 4], [2, 0, 1], [9, 5, 0]]), cc.LDA(cost=[[0, 4], [9, 0]])),
        (make_pipeline(StandardScaler(), cc.LDA(n_components=2)), cc.LDA()),
    ],
)
def test_a_class_of_one_row_among_several(model, without):
    X, y = blobs(20, d=2)
    y = np.r_[1, 2 * y[1:]]
    first = cc.leave_one_out(model, X, y).points.loc[0]
    assert first["error"]
    assert first["predicted"] == without.fit(X[1:], y[1:]).predict(X[:1])[0]


def test_a_restated_svm_is_judged_by_its_own_classifier():
    class Wary(cc.SoftMarginPrimal):
        def classifier(self, data, values):
            return cc.hyperplane(data, values["w"], values["b"] - 100)

    y = np.arange(12) % 2
    X = np.random.default_rng(0).normal(size=(12, 2)) + 4 * y[:, None]
    assert cc.leave_one_out(cc.SoftMarginPrimal(), X, y).errors < 6
    assert cc.leave_one_out(Wary(), X, y).errors == 6
