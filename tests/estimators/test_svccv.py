import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from sweep_samples import blobs, dot

import cvxclass as cc
from cvxclass.engine import svm_sweep

CS = [3, 0.1, 40]


def assert_same_as_grid_search(X, y, gammas=(0.05, 0.5), fit=None, peer=cc.SVC, **settings):
    search = {name: settings.pop(name) for name in ("cv", "scoring", "refit") if name in settings}
    search.setdefault("cv", 3)
    ours = cc.SVCCV(CS, gammas or "scale", **search, **settings).fit(X, y, **fit or {})
    grid = {"C": CS} | ({"gamma": list(gammas)} if gammas else {})
    theirs = GridSearchCV(peer(**settings), grid, error_score="raise", **search)
    theirs.fit(X, y, **fit or {})
    # Two values of C can have the same solution, whose decision values only rounding would rank.
    ranked = search.get("scoring") is not mean_square
    assert ours.cv_results_.keys() == theirs.cv_results_.keys() | {"max_gap"}
    for name, expected in theirs.cv_results_.items():
        if "test" in name and (ranked or "rank" not in name):
            assert ours.cv_results_[name] == pytest.approx(expected, abs=1e-7), name
        elif "param" in name:
            assert list(ours.cv_results_[name]) == list(expected)
    assert ours.best_params_ == theirs.best_params_ or not ranked
    assert ours.cv_results_["max_gap"].max() <= 1e-9
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-7)
    return ours


def mean_square(model, X, y):
    """A score that any difference in the decision values would change."""
    return float(np.mean(model.decision_function(X) ** 2))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gammas": ["scale", "auto", 1.0]},
        {"class_weight": "balanced", "multiclass": "ovr"},
        {"class_weight": {0: 3.0}, "fit_intercept": False},
        {"multiclass": "tournament"},
        {"cache_size": 0.01},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
        {"kernel": "linear", "gammas": None},
        {"kernel": dot, "gammas": None},
        {"kernel": cc.Tanh(0.1, 0).clipped(), "gammas": None},
    ],
)
def test_the_same_decision_values_as_separate_fits(settings, classes):
    assert_same_as_grid_search(*blobs(70, classes), scoring=mean_square, **settings)


def test_the_same_accuracy_as_libsvm():
    X, y = blobs(150, classes=3)
    search = assert_same_as_grid_search(X, y, peer=lambda: SVC(tol=1e-9, break_ties=True), cv=None)
    assert search.n_splits_ == 5
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    assert pickle.loads(pickle.dumps(search)).kkt().ok


def test_weights_groups_and_several_metrics():
    X, y = blobs(90)
    fit = {"sample_weight": np.arange(90) % 4, "groups": np.arange(90) // 7}
    settings = {"scoring": ["roc_auc", "f1"], "refit": "roc_auc", "class_weight": "balanced"}
    assert_same_as_grid_search(X, y, ["scale", 0.3], fit, cv=GroupKFold(3), **settings)


@pytest.mark.parametrize("convert", [sp.csr_array, np.ndarray.tolist, pd.DataFrame])
def test_kinds_of_input(convert):
    X, y = blobs(60, classes=3)
    labels = np.array(["x", "y", "z"])[y]
    assert_same_as_grid_search(
        convert(X), labels, cv=ShuffleSplit(2, test_size=0.4, random_state=0)
    )


def test_a_precomputed_kernel():
    X, y = blobs(60, classes=3)
    assert_same_as_grid_search(cc.RBF(0.2)(X), y, None, kernel="precomputed", scoring=mean_square)


def test_folds_that_lack_a_class_or_repeat_rows():
    X, y = blobs(80, classes=3)
    draws = np.random.default_rng(0).integers(0, 60, (2, 60))
    cv = [(train, np.arange(60, 80)) for train in [*draws, np.flatnonzero(y[:60] > 0)]]
    assert_same_as_grid_search(X, y, cv=cv, scoring=mean_square)


def test_a_scorer_may_ask_the_model_anything():
    def curious(model, X, y):
        return model.C - model.n_support_.sum() + model.decision_function(X[::2] + 1).mean()

    assert_same_as_grid_search(*blobs(60), scoring=curious)


def test_a_solver_that_claims_too_much_is_caught(monkeypatch):
    for method in ("refine_in_room", "solve_by_pivots"):
        monkeypatch.setattr(svm_sweep, method, lambda *state: True)
    assert_same_as_grid_search(*blobs(60), scoring=mean_square)


def test_an_ill_conditioned_grid():
    X, y = blobs(400, d=2)
    scores = [
        search.fit(X, y).cv_results_["mean_test_score"]
        for search in (
            cc.SVCCV([1e2, 1e4], [0.05], cv=2, scoring=mean_square),
            GridSearchCV(cc.SVC(gamma=0.05), {"C": [1e2, 1e4]}, cv=2, scoring=mean_square),
        )
    ]
    assert scores[0] == pytest.approx(scores[1], rel=1e-6)


def test_refit_choices_and_the_progress_bar(capsys):
    X, y = blobs(60)
    search = cc.SVCCV(3, refit=lambda results: 2, verbose=True).fit(X, y)
    assert search.best_estimator_.C == 1000
    assert "of 15 problems" in capsys.readouterr().err
    search.set_params(refit=False, verbose=False).fit(X, y)
    assert search.best_params_ in search.cv_results_["params"]
    with pytest.raises(AttributeError, match="refit=False"):
        search.predict(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Cs": []}, "Cs is empty"),
        ({"Cs": [1, -1]}, "Each of Cs"),
        ({"gammas": [1, "wide"]}, "gamma must be"),
        ({"gammas": [1], "kernel": "linear"}, "gammas applies"),
        ({"scoring": ["f1", "recall"]}, "several metrics"),
        ({"cv": KFold(2)}, "fold 0 have only one class"),
    ],
)
def test_bad_arguments(settings, message):
    with pytest.raises(ValueError, match=message):
        cc.SVCCV(**settings).fit(np.arange(20.0)[:, None], np.arange(20) > 9)


def test_a_fit_beyond_float64_is_refused():
    X, y = np.arange(12.0)[:, None], np.arange(12) % 2
    with pytest.raises(cc.NotCertified, match=r"C = 1e\+18"):
        cc.SVCCV([1, 1e18], [1e-5], cv=2).fit(X, y)


@parametrize_with_checks([cc.SVCCV([0.3, 3], cv=2)])
def test_the_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", [2, 3, 6, 7])
def test_ties_on_a_grid_fall_as_in_a_grid_search(seed):
    X, y = np.random.default_rng(seed).integers(0, 3, (36, 2)), np.arange(36) % (2 + seed % 2)
    Cs = [0.01, 0.1, 1, 10]
    ours = cc.SVCCV(Cs, kernel="linear", cv=3).fit(X, y)
    plain = GridSearchCV(cc.SVC(kernel="linear"), {"C": Cs}, cv=3).fit(X, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        plain.cv_results_["mean_test_score"]
    )


def test_a_scorer_sees_the_parameters_of_its_candidate():
    def costs(model, X, y):
        return {"own": model.get_params()["C"], "cloned": clone(model).C}

    search = cc.SVCCV([2, 5], cv=2, scoring=costs, refit=False).fit(*blobs(30))
    assert search.cv_results_["mean_test_own"].tolist() == [2, 5]
    assert search.cv_results_["mean_test_cloned"].tolist() == [2, 5]
    assert search.multimetric_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cv": [(range(30), [])]}, "Each split"),
        ({"cv": [(range(31), [0])]}, "Each split"),
        ({"refit": lambda results: -1}, "candidate's index"),
        ({"refit": lambda results: 0.5}, "candidate's index"),
    ],
)
def test_bad_splits_and_choices_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        cc.SVCCV([1], **settings).fit(*blobs(30))


def test_a_fold_whose_test_rows_have_no_weight_is_refused():
    search = cc.SVCCV([1.0], cv=[([0, 1], [2, 3])])
    with pytest.raises(ValueError, match="fold 0 all have weight zero"):
        search.fit([[0], [3], [1], [2]], [0, 1, 0, 1], [1, 1, 0, 0])
