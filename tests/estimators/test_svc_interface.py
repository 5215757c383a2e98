"""cc.SVC as a replacement for scikit-learn's, which serves as the independent solver."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxclass as cc


def blobs(k, n=120):
    X, y = make_blobs(n, 4, centers=k, cluster_std=2.5, center_box=(-3, 3), random_state=k)
    return X / 3, np.array(list("dbcae"))[y]


@parametrize_with_checks(
    [
        cc.SVC(),
        cc.SVC(kernel="linear", multiclass="ovr"),
        cc.SVC(multiclass="tournament", class_weight="balanced"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_accepts_every_parameter_of_scikit_learn():
    assert set(inspect.signature(svm.SVC).parameters) <= set(inspect.signature(cc.SVC).parameters)
    assert cc.SVC(**svm.SVC().get_params()).fit(*blobs(2)).kkt().ok


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_attributes_match_scikit_learn(k, kernel, container):
    X, y = blobs(k)
    X = cc.RBF(0.5)(X) if kernel == "precomputed" else container(X)
    settings = {"kernel": kernel, "C": 2, "coef0": 1, "class_weight": {"b": 3}}
    ours, theirs = cc.SVC(**settings).fit(X, y), svm.SVC(tol=1e-6, **settings).fit(X, y)
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_"]
    for name in (
        names + ["class_weight_", "shape_fit_", "fit_status_"] + ["coef_"] * (kernel == "linear")
    ):
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert sp.issparse(mine) == sp.issparse(expected), name
        mine, expected = (v.toarray() if sp.issparse(v) else v for v in (mine, expected))
        # LIBSVM keeps its kernel in float32, which moves its multipliers this much.
        np.testing.assert_allclose(mine, expected, atol=2e-3, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert list(ours.classes_) == list(theirs.classes_)
    for shape in ("ovr", "ovo"):
        values = [
            m.set_params(decision_function_shape=shape).decision_function(X) for m in (ours, theirs)
        ]
        np.testing.assert_allclose(*values, atol=1e-4)


def test_the_later_class_is_positive_in_every_solution():
    two = cc.SVC(kernel="linear", C=10).fit([[0], [2]], [0, 1])
    three = cc.SVC(kernel="linear", C=10).fit([[0], [2], [4]], [0, 1, 2])
    assert two.coef_[0] == pytest.approx([1])
    assert three.coef_[:, 0] == pytest.approx([-1, -0.5, -1])
    assert [s.w[0] for s in three.solutions_] == pytest.approx([1, 0.5, 1])
    assert three.solutions_[2].support.tolist() == [1, 2]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_weight_acts_like_repeats_also_in_gamma_and_class_weights(class_weight):
    X, y = blobs(3)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = cc.SVC(class_weight=class_weight).fit(X, y, weight)
    repeated = cc.SVC(class_weight=class_weight).fit(X.repeat(weight, 0), y.repeat(weight))
    np.testing.assert_allclose(
        weighted.decision_function(X), repeated.decision_function(X), atol=1e-8
    )
    assert weight[weighted.support_].all()
    assert pickle.loads(pickle.dumps(weighted)).kkt(X, y, weight).ok


def test_gamma_scale_survives_an_offset():
    X, y = blobs(2)
    near, far = (cc.SVC().fit(X + shift, y).decision_function(X + shift) for shift in (0, 1e7))
    np.testing.assert_allclose(far, near, atol=1e-6)


@pytest.mark.parametrize(
    "settings", [{"form": "primal"}, {"form": "dual"}, {"form": "rkhs"}, {"solver": "OSQP"}]
)
def test_every_form_gives_the_same_classifier(settings):
    X, y = blobs(3, 60)
    model = cc.SVC(**settings).fit(X, y)
    assert {s.solver for s in model.solutions_} == {settings.get("solver", "CLARABEL")}
    np.testing.assert_allclose(
        model.decision_function(X), cc.SVC().fit(X, y).decision_function(X), atol=1e-7
    )
    assert pickle.loads(pickle.dumps(model)).kkt(X, y).ok


def test_hard_margin_and_no_intercept():
    X, y = [[1.0], [3.0]], [0, 1]
    assert cc.SVC(kernel="linear", C=np.inf).fit(X, y).intercept_ == pytest.approx([-2])
    through_origin = cc.SVC(kernel="linear", C=10, fit_intercept=False).fit(X, y)
    assert (through_origin.coef_[0, 0], through_origin.intercept_[0]) == pytest.approx((1 / 3, 0))
    with pytest.raises(cc.NotSeparable):
        cc.SVC(kernel="linear", C=np.inf).fit(*load_iris(return_X_y=True))


def test_random_state_and_shrinking_change_nothing():
    X, y = blobs(3)
    first, second = (
        cc.SVC(random_state=1).fit(X, y),
        cc.SVC(random_state=2, shrinking=False).fit(X, y),
    )
    assert np.array_equal(first.dual_coef_, second.dual_coef_)


def test_refusals_name_a_remedy_that_works():
    X, y = blobs(3)
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        cc.SVC(probability=True).fit(X, y)
    assert CalibratedClassifierCV(cc.SVC(), ensemble=False).fit(X, y).predict_proba(X).shape == (
        120,
        3,
    )
    with pytest.raises(cc.IndefiniteKernel, match=r"clipped\(\)"):
        cc.SVC(kernel="sigmoid").fit(X, y)
    model = cc.SVC(kernel=cc.Tanh(0.5, 0).clipped(), decision_function_shape="ovo").fit(X, y)
    points = model.solutions_[0].kkt().points
    np.testing.assert_allclose(-model.decision_function(X)[points.index, 0], points["f"], atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{"C": 0}, {"gamma": -1}, {"gamma": "big"}, {"kernel": "cubic"},
     {"multiclass": "all"}, {"form": "x"}, {"class_weight": "even"}, {"max_iter": 1.5},
     {"n_jobs": 0}, {"tol": 0}, {"cache_size": -1}],
)  # fmt: skip
def test_a_bad_parameter_is_named_and_the_earlier_fit_is_kept(settings):
    X, y = blobs(2)
    model = cc.SVC().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=next(iter(settings))):
        model.set_params(**settings).fit(X[:, :2], y)
    assert np.array_equal(
        model.set_params(n_jobs=None, multiclass="ovo").decision_function(X), before
    )


def test_works_in_pipelines_and_searches():
    X, y = load_iris(return_X_y=True, as_frame=True)
    grid = {"svc__C": [0.1, 10], "svc__gamma": [0.01, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid).fit(X, y).cv_results_
        for model in (cc.SVC(), svm.SVC(tol=1e-9, break_ties=True))
    )
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])
    search = GridSearchCV(cc.SVC(kernel=cc.RBF(1.0)), {"kernel__gamma": [1e3, 0.5]}).fit(X, y)
    assert search.best_params_ == {"kernel__gamma": 0.5}
    assert cross_val_score(cc.SVC(kernel="precomputed"), cc.RBF(0.5)(X), y).mean() > 0.9


def shared_letters(A, B):
    return np.array([[len(set(a) & set(b)) for b in B] for a in A])


def test_a_kernel_on_strings():
    words, y = ["aab", "ab", "abb", "xy", "xyz", "yz", "mn", "mno", "no"], np.repeat([0, 1, 2], 3)
    model = pickle.loads(pickle.dumps(cc.SVC(kernel=shared_letters, C=10).fit(words, y)))
    assert model.predict(["ba", "zzx", "on"]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_pickle_keeps_what_predicts_and_checks_the_data_it_is_given(kernel):
    X, y = make_blobs(1500, 40, centers=3, cluster_std=4, random_state=0)
    model = cc.SVC(kernel=kernel).fit(X, y)
    stored = pickle.dumps(model)
    loaded = pickle.loads(pickle.dumps(pickle.loads(stored)))
    outsider = np.setdiff1d(np.arange(len(y)), model.support_)[0]
    assert X[outsider].tobytes() not in stored
    assert len(stored) < X.nbytes
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert np.array_equal(loaded.support_vectors_, X[model.support_])
    assert loaded.kkt().ok
    assert len(loaded.kkt(X, y).points) == 2 * len(y)
    with pytest.raises(ValueError, match=r"kkt\(X, y\)"):
        _ = loaded.kkt().points
    with pytest.raises(ValueError, match="fingerprint"):
        loaded.kkt(X[::-1], y[::-1])


def test_later_changes_to_the_inputs_do_not_reach_the_model():
    X, y = blobs(2)
    new, model = X.copy(), cc.SVC().fit(X, y)
    expected = cc.SVC().fit(new, y).decision_function(new)
    X[:] = 0
    assert np.array_equal(model.decision_function(new), expected)


def test_unfitted_and_misordered_columns():
    X, y = blobs(2)
    with pytest.raises(NotFittedError):
        cc.SVC().kkt()
    assert not hasattr(cc.SVC(), "support_")
    frame = pd.DataFrame(X, columns=list("pqrs"))
    with pytest.raises(ValueError, match="order"):
        cc.SVC().fit(frame, y).predict(frame[list("qprs")])


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "tournament"])
def test_classifier_of_the_standard_problem_is_svc(multiclass):
    X, y = blobs(3, 60)
    model = clone(cc.Classifier(cc.SoftMarginPrimal(kernel=cc.RBF(0.5)), multiclass=multiclass))
    model.set_params(formulation__C=3.0).fit(X, y)
    expected = cc.SVC(C=3, gamma=0.5, multiclass=multiclass).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-7)


def test_a_refit_with_a_function_forgets_the_earlier_columns():
    rows, labels = load_iris(return_X_y=True, as_frame=True)
    model = cc.SVC().fit(rows, labels)
    model.set_params(kernel=lambda A, B: A @ B.T).fit(rows.to_numpy()[:, :2], labels)
    assert not hasattr(model, "feature_names_in_")
    assert not hasattr(model, "n_features_in_")


def test_scores_against_the_rest_are_never_passed_off_as_pairs():
    rows, labels = load_iris(return_X_y=True)
    model = cc.SVC(multiclass="ovr").fit(rows, labels).set_params(decision_function_shape="ovo")
    with pytest.raises(ValueError, match="has no pairs"):
        model.decision_function(rows)


def test_the_combined_report_names_the_problem_of_its_worst_row():
    with pytest.warns(UserWarning, match="max_iter"):
        report = cc.SVC(max_iter=3).fit(*load_iris(return_X_y=True)).kkt()
    margins = [each.conditions.loc["margin"] for each in report.reports]
    k = np.argmax([margin.residual / margin.tolerance for margin in margins])
    assert f"row {margins[k].worst} in {report.names[k]}" in str(report)


def test_a_float32_time_limit_is_not_lost_in_the_clock(monkeypatch):
    # At this reading of the clock, float32 rounds a minute more back to the same number.
    monkeypatch.setattr("time.time", lambda: 2.0**31)
    model = cc.SVC(form="dual", time_limit=np.float32(60)).fit(*load_iris(return_X_y=True))
    assert model.kkt().ok


@pytest.mark.parametrize("name", ["coef_", "intercept_"])
@pytest.mark.parametrize("model", [cc.SVC(kernel="linear"), cc.LDA()], ids=repr)
def test_writing_to_a_coefficient_raises(model, name):
    model.fit(*load_iris(return_X_y=True))
    with pytest.raises(ValueError, match="read-only"):
        getattr(model, name)[0] = 0
    with pytest.raises(AttributeError):
        setattr(model, name, 0)


@pytest.mark.parametrize("odd", [0.5, np.nan, np.inf])
def test_float_labels_must_be_whole_numbers(odd):
    X, y = np.arange(6.0)[:, None], np.repeat([-1.0, 2.0], 3)
    assert cc.SVC().fit(X, y).classes_.tolist() == [-1.0, 2.0]
    with pytest.raises(ValueError, match=r"continuous|NaN|infinit|missing"):
        cc.SVC().fit(X, np.append(y[:5], odd))
