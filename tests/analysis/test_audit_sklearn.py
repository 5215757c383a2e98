import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from audit_samples import OVERLAPPING, X6, blobs
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.tree import DecisionTreeClassifier

import cvxclass as cc
from cvxclass.formulations.variants.penalised import PenalisedLinear

TIGHT = {"tol": 1e-10, "max_iter": 200_000, "random_state": 0}


def logistic(l1_ratio=0.0, C=0.7, **settings):
    return LogisticRegression(C=C, l1_ratio=l1_ratio, **TIGHT | settings)


def fitted(model, X, y, weight=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(X, y) if weight is None else model.fit(X, y, sample_weight=weight)


def weights(n):
    return np.random.default_rng(1).choice([0, 0.5, 1, 3], n, p=[0.1, 0.3, 0.3, 0.3])


def test_breast_cancer_is_two_percent_off_raw_and_close_when_standardised():
    X, y = (part[:400] for part in load_breast_cancer(return_X_y=True))
    raw = cc.audit(SVC(kernel="linear").fit(X, y), X, y)
    scaled = cc.audit(make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(X, y), X, y)
    assert raw.suboptimality == pytest.approx(0.019, abs=0.005)
    assert 2e-5 < scaled.suboptimality < 5e-4
    assert not raw.ok
    assert raw.gap >= raw.suboptimality / (1 + raw.suboptimality)


def test_every_figure_matches_a_computation_by_hand():
    X, y = blobs(200, 4)
    model, sign = SVC(kernel="linear", tol=0.9).fit(X, y), 2 * y - 1
    best = cc.SoftMarginPrimal().solve(X, y)
    f, optimal = model.decision_function(X), best.decision_function(X)
    objective = (model.coef_**2).sum() / 2 + np.maximum(1 - sign * f, 0).sum()
    dual = np.abs(model.dual_coef_).sum() - (model.coef_**2).sum() / 2
    report = cc.audit(model, X, y)
    assert report.suboptimality == pytest.approx(objective / best.objective - 1)
    assert report.gap == pytest.approx(1 - dual / objective)
    assert report.distance == pytest.approx(np.linalg.norm(model.coef_[0] - best.w))
    assert report.changed_predictions == (model.predict(X) != best.predict(X)).sum() > 0
    assert report.worst == tuple(np.argsort(-np.abs(f - optimal))[:5])
    assert json.loads(json.dumps(report.to_dict()))["worst"] == list(report.worst)
    assert "NOT CERTIFIED" in str(report)


KERNEL_MACHINES = [
    SVC(kernel="linear", C=0.3),
    SVC(class_weight="balanced"),
    SVC(kernel="poly", degree=2, coef0=1, gamma="auto", class_weight={0: 2.5}),
    SVC(kernel="poly", degree=3, gamma=0.1, break_ties=True),
    NuSVC(nu=0.45),
    NuSVC(nu=0.54, kernel="linear", class_weight={0: 3}),
]


@pytest.mark.parametrize("model", KERNEL_MACHINES, ids=repr)
@pytest.mark.parametrize(("classes", "sparse"), [(2, False), (3, False), (2, True), (4, True)])
def test_a_converged_kernel_machine_is_at_the_optimum_of_the_named_problem(model, classes, sparse):
    X, y = blobs(90, 3, classes, seed=classes)
    X, y, weight = sp.csr_matrix(X) if sparse else X, np.array(list("abcd"))[y], weights(90)
    if isinstance(model.class_weight, dict):
        model = type(model)(**model.get_params() | {"class_weight": {"a": 2.5}})
    model = fitted(model.set_params(tol=1e-9), X, y, weight)
    report = cc.audit(model, X, y, weight, tol=1e-4)
    assert report.ok, report
    assert report.suboptimality < 1e-4
    assert (report.points["predicted"] == model.predict(X)).all()
    assert len(report.problems) == classes * (classes - 1) // 2


def test_the_nu_optimum_is_that_of_the_stated_problem():
    X, y = blobs(60)
    report = cc.audit(NuSVC(nu=0.55, gamma=0.3, tol=0.3).fit(X, y), X, y)
    assert report.optimum == pytest.approx(report.formulation.solve(X, y).objective, rel=1e-7)
    assert report.gap > report.suboptimality / 2 > 1e-3


@pytest.mark.parametrize("kernel", ["precomputed", lambda A, B: A @ B.T])
def test_kernels_that_store_no_support_vectors(kernel):
    X, y = blobs(40, 3, 3)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel, tol=1e-9).fit(X, y)
    assert cc.audit(model, X, y, tol=1e-4).ok
    with pytest.raises(ValueError, match="not the data"):
        cc.audit(model, X, np.roll(y, 1))


LINEAR_MODELS = [
    LinearSVC(C=0.7, **TIGHT),
    LinearSVC(dual=True, intercept_scaling=3, class_weight={0: 2, 1: 0.5}, **TIGHT),
    LinearSVC(loss="hinge", class_weight="balanced", **TIGHT),
    LinearSVC(loss="hinge", fit_intercept=False, **TIGHT),
    LinearSVC(penalty="l1", C=0.1, intercept_scaling=0.5, **TIGHT),
    LinearSVC(multi_class="crammer_singer", C=0.3, intercept_scaling=2, **TIGHT),
    LinearSVC(multi_class="crammer_singer", fit_intercept=False, class_weight={1: 3}, **TIGHT),
    logistic(),
    logistic(solver="newton-cg", class_weight="balanced"),
    logistic(solver="newton-cholesky", fit_intercept=False, class_weight={0: 3}),
    logistic(1.0, 0.2, solver="saga"),
    logistic(0.4, 0.2, solver="saga"),
    logistic(C=np.inf),
    logistic(solver="liblinear", intercept_scaling=2, class_weight="balanced"),
    logistic(1.0, solver="liblinear"),
]


@pytest.mark.parametrize("model", LINEAR_MODELS, ids=range(len(LINEAR_MODELS)))
@pytest.mark.parametrize("classes", [2, 3])
def test_a_converged_linear_model_is_at_the_optimum_of_the_named_problem(model, classes):
    (X, y), weight = blobs(70, 3, classes, seed=5), weights(70)
    if classes > 2 and getattr(model, "solver", "") == "liblinear":
        y = y % 2
    report = cc.audit(fitted(model, X, y, weight), X, y, weight)
    assert report.ok, report
    assert report.distance < 1e-3
    assert (report.points["predicted"] == model.predict(X)).all()
    model.coef_ = model.coef_ * 1.01
    assert not cc.audit(model, X, y, weight).ok


@pytest.mark.parametrize("model", LINEAR_MODELS, ids=range(len(LINEAR_MODELS)))
def test_the_optimum_is_that_of_the_stated_formulation(model):
    many = getattr(model, "solver", "liblinear") != "liblinear" or "crammer" in repr(model)
    X, y = blobs(70, 3, 2 + many, seed=5)
    rough = type(model)(**model.get_params() | {"class_weight": None, "max_iter": 1})
    fitted(rough, X, y).coef_ *= 0.9
    report = cc.audit(rough, X, y)
    assert report.optimum == pytest.approx(report.formulation.solve(X, y).objective, rel=1e-7)
    assert report.suboptimality > 1e-5


@pytest.mark.parametrize("model", [LinearSVC(), logistic(0.5, solver="saga"), logistic()], ids=repr)
def test_sparse_rows_have_the_same_optimum(model):
    X, y = blobs(60, 8, 3)
    X = sp.hstack([sp.csr_matrix(X * (np.abs(X) > 1)), sp.csr_matrix((60, 100))], format="csr")
    fitted(model.set_params(max_iter=2), X, y)
    expected = cc.audit(model, X, y).optimum
    model.coef_, model.n_features_in_ = model.coef_[:, :8], 8
    assert cc.audit(model, X[:, :8].toarray(), y).optimum == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(18))
def test_badly_scaled_linear_problems_still_get_a_certified_optimum(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(rng.integers(10, 60), rng.integers(1, 15), rng.integers(2, 5), seed)
    X = np.column_stack([X, X[:, 0]]) * 10 ** rng.uniform(-2, 2, X.shape[1] + 1) + 1000 * (seed % 2)
    C = 10 ** rng.uniform(-4, 5)
    model = [LinearSVC(C=C, penalty="l1"), logistic(1.0, C, solver="saga"), logistic(C=C)][seed % 3]
    report = cc.audit(fitted(model.set_params(max_iter=5, random_state=1), X, y), X, y)
    assert report.gap == pytest.approx(1 - 1 / (1 + report.suboptimality), abs=2e-7)


def test_a_precomputed_model_that_zero_weights_have_misnumbered_fails():
    (X, y), weight = blobs(40), np.arange(40) % 4
    model = SVC(kernel="precomputed", tol=1e-9).fit(X @ X.T, y, weight)
    best = cc.SoftMarginPrimal().solve(X, y, weight)
    right = np.allclose(model.decision_function(X @ X.T), best.decision_function(X), atol=1e-3)
    assert cc.audit(model, X @ X.T, y, weight, tol=1e-4).ok == right


def test_linear_svc_is_named_for_what_it_is():
    X, y = [[10], [11], [13], [14]], [-1, -1, 1, 1]
    report = cc.audit(LinearSVC(tol=1e-10).fit(X, y), X, y)
    assert report.ok
    assert report.formulation == PenalisedLinear(1.0, "squared_hinge", 0.0, True, 1.0)
    assert "b is penalised and the hinge is squared" in str(report)
    assert cc.audit(logistic(C=1).fit(X, y), X, y).formulation == cc.Logistic(1.0)


def test_unpenalised_logistic_regression_on_separable_classes_has_no_optimum():
    X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    report = cc.audit(fitted(logistic(C=np.inf), X, y), X, y)
    assert not report.ok
    assert report.suboptimality == np.inf
    assert "no optimum exists" in report.notes[0]


def test_any_optimal_intercept_counts_as_optimal():
    X, y = [[0], [1], [2], [7]], [-1, -1, 1, 1]
    model = SVC(kernel="linear", C=0.01).fit(X, y)
    model.intercept_, model._intercept_ = np.array([0.4]), np.array([-0.4])
    report = cc.audit(model, X, y)
    assert (report.ok, report.changed_predictions) == (True, 0)


def test_an_offset_that_misleads_libsvm_is_caught():
    report = cc.audit(SVC(kernel="linear").fit(X6 + 1e4, OVERLAPPING), X6 + 1e4, OVERLAPPING)
    assert report.optimum == pytest.approx(372 / 121)
    assert report.suboptimality > 0.1


def test_a_model_that_predicts_by_other_numbers_than_it_shows_fails():
    X, y = blobs()
    model = SVC(tol=1e-9).fit(X, y)
    model._intercept_ = model._intercept_ + 0.5
    assert cc.audit(model, X, y, tol=1e-4).failed == ["function"]


def test_pipelines_searches_frames_and_shuffled_rows():
    X, y = blobs(60, 4, 3)
    frame, order = pd.DataFrame(X, columns=list("pqrs")), np.random.default_rng(0).permutation(60)
    steps = make_pipeline(StandardScaler(), PCA(3), SVC(gamma=0.3, tol=1e-9))
    search = GridSearchCV(steps, {"svc__C": [0.5, 2]}, cv=2).fit(frame, y)
    assert cc.audit(search, frame, y, tol=1e-4).ok
    assert cc.audit(search, frame.iloc[order], y[order], tol=1e-4).ok
    with pytest.raises(ValueError, match="columns"):
        cc.audit(LinearSVC().fit(frame, y), frame[list("srqp")], y)


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X * 1.0001, y),
        lambda X, y: (X[:-1], y[:-1]),
        lambda X, y: (X[:, :2], y),
        lambda X, y: (X, 1 - y),
        lambda X, y: (X, y + 5),
    ],
)
def test_other_data_is_noticed(change):
    X, y = blobs()
    with pytest.raises(ValueError, match="not the data"):
        cc.audit(SVC().fit(X, y), *change(X, y))


def test_what_cannot_be_named_is_refused():
    X, y = blobs()
    for model in (DecisionTreeClassifier(), LogisticRegressionCV(), "svm.model"):
        with pytest.raises(ValueError, match="cannot name"):
            cc.audit(model, X, y)
    with pytest.raises(ValueError, match="training X and y"):
        cc.audit(SVC().fit(X, y), None, None)
    with pytest.raises(ValueError, match="not fitted"):
        cc.audit(SVC(), X, y)
    with pytest.raises(ValueError, match="LIBSVM"):
        cc.audit(SVC().fit(X, y), X, y, C=2)
    with pytest.raises(cc.IndefiniteKernel, match="not convex"):
        cc.audit(SVC(kernel="sigmoid").fit(X, y), X, y)


def test_classes_tied_at_the_optimum_are_not_changed_predictions():
    labels = np.arange(60) % 3
    rows = np.random.default_rng(0).normal(size=(60, 4)) + 1.2 * np.eye(3, 4)[labels]
    rows[:, 0] /= 5
    model = LinearSVC(multi_class="crammer_singer", **TIGHT)
    top = np.sort(model.fit(rows, labels).decision_function(rows))
    assert (top[:, -1] - top[:, -2] < 1e-8).any()
    report = cc.audit(model, rows, labels)
    assert report.ok
    assert report.changed_predictions == 0


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("strength", [None, 5.0])
def test_logistic_regression_under_this_version_s_own_parameter(classes, strength):
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(90, 3)), np.arange(90) % classes, rng.uniform(1, 3, 90)
    model = LogisticRegression(tol=1e-10, max_iter=10_000)
    if strength:
        model.set_params(**{"alpha": strength} if hasattr(model, "alpha") else {"C": 1 / strength})
    assert cc.audit(model.fit(X, y, weight), X, y, sample_weight=weight).suboptimality < 1e-9


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "inner",
    [SVC(), make_pipeline(StandardScaler(), LogisticRegression(max_iter=2)), cc.SVC()],
    ids=["SVC", "pipeline", "own"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_against_the_rest(inner, classes):
    rows, labels = load_iris(return_X_y=True)
    names = np.array(["c", "a", "b"])[labels % classes]
    model = OneVsRestClassifier(inner).fit(rows, names)
    report = cc.audit(model, rows, names)
    each = [
        cc.audit(one, rows, (names == name).astype(int))
        for one, name in zip(model.estimators_[::-1], model.classes_[::-1], strict=False)
    ]
    assert report.ok == all(each) == isinstance(inner, cc.SVC)
    assert report.problems["gap"].tolist() == [one.gap for one in each[::-1]]
    assert report.suboptimality == max(one.suboptimality for one in each)
    assert (report.points["predicted"] == model.predict(rows)).all()
    assert "OneVsRestClassifier" in str(report)
    with pytest.raises(ValueError, match="classes"):
        cc.audit(model, rows, labels)


@pytest.mark.parametrize("model", [LinearSVC(tol=0.1), LogisticRegression(tol=0.01)], ids=repr)
def test_empty_columns_change_nothing(model):
    rows, labels = blobs(40, seed=3)
    hashed = sp.hstack([sp.csr_array((40, 500)), sp.csr_array(rows)], format="csr")
    wide, plain = (cc.audit(model.fit(each, labels), each, labels) for each in (hashed, rows))
    assert wide.optimum == pytest.approx(plain.optimum, rel=1e-9)
    assert wide.points["optimal_f"].tolist() == pytest.approx(plain.points["optimal_f"], abs=1e-4)


def test_rows_compared_a_few_at_a_time_give_the_same_table(monkeypatch):
    rows, labels = load_iris(return_X_y=True)
    model = SVC(tol=0.1).fit(rows, labels)
    whole = cc.audit(model, rows, labels).points
    monkeypatch.setattr("cvxclass.analysis.audit.report.CHUNK_VALUES", 50)
    pd.testing.assert_frame_equal(cc.audit(model, rows, labels).points, whole, atol=1e-12)


def test_one_separable_class_and_no_penalty_leave_the_loss_of_the_other_two():
    X, y = load_iris(return_X_y=True)
    two = fitted(logistic(C=np.inf, solver="newton-cg"), X[50:], y[50:])
    loss = -two.predict_log_proba(X[50:])[np.arange(100), y[50:] - 1].sum()
    assert cc.audit(fitted(logistic(C=np.inf), X, y), X, y).optimum == pytest.approx(loss, rel=1e-7)


@pytest.mark.parametrize("factor", [1, 0, -100])
def test_the_l1_optimum_on_sparse_rows_does_not_depend_on_the_model(factor):
    # Each row has 8 features of its own, so its loss is min |w| + 2 (1 − w)² = 7/8, at w = 3/4.
    rows = sp.csr_matrix(np.kron(np.eye(60), np.ones(8)))
    labels = np.arange(60) % 2
    model = LinearSVC(penalty="l1", C=2, fit_intercept=False, random_state=0).fit(rows, labels)
    model.coef_ = factor * model.coef_
    assert cc.audit(model, rows, labels).optimum == pytest.approx(60 * 7 / 8, rel=1e-8)
