"""The three schemes, the work that their problems share, and fast prediction."""

import tracemalloc

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import make_blobs
from sklearn.multiclass import OneVsRestClassifier

import cvxclass as cc
from cvxclass.core.data import Samples
from cvxclass.estimators.schemes import Tournament
from cvxclass.kernels.functions import Expansion
from cvxclass.model.svm import Point
from cvxclass.verify.svm import Assessment
from cvxclass.verify.svm_batch import SVMBatch


def crowded(k, n, d=2, seed=0):
    return make_blobs(n, d, centers=k, cluster_std=2.0, center_box=(-3, 3), random_state=seed)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "tournament"])
@pytest.mark.parametrize("k", [2, 3, 7])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_predict_is_the_argmax_of_the_scores(multiclass, k, kernel):
    model = cc.SVC(kernel=kernel, multiclass=multiclass).fit(*crowded(k, 300))
    new = np.random.default_rng(0).normal(size=(3000, 2)) * 4
    scores = model.decision_function(new)
    assert np.array_equal(model.predict(new), scores > 0 if k == 2 else scores.argmax(axis=1))


def test_float32_screening_leaves_rows_on_the_boundary_to_float64():
    X, y = crowded(2, 800)
    model = cc.SVC(C=100).fit(X, y)
    low, high = (X[model.predict(X) == side][:200] for side in (0, 1))
    for _ in range(30):
        middle = (low + high) / 2
        above = (model.decision_function(middle) > 0)[:, None]
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    new = np.vstack([low, high])
    values = model.decision_function(new)
    assert np.abs(values).max() < 1e-7
    clear = np.abs(values) > 1e-11
    assert np.array_equal(model.predict(new)[clear], values[clear] > 0)


def test_votes_are_tied_and_broken_as_in_scikit_learn():
    X, y = crowded(6, 300)
    new = np.random.default_rng(0).normal(size=(2000, 2)) * 4
    ours, theirs = cc.SVC().fit(X, y), svm.SVC(tol=1e-10, break_ties=True).fit(X, y)
    votes = np.sort(ours.decision_function(new).round(), axis=1)
    assert (votes[:, -1] == votes[:, -2]).any()
    assert np.array_equal(ours.predict(new), theirs.predict(new))


def test_one_against_the_rest_matches_scikit_learn():
    X, y = crowded(4, 900, d=5)
    theirs = OneVsRestClassifier(svm.SVC(gamma=0.1, tol=1e-9)).fit(X, y)
    ours = cc.SVC(gamma=0.1, multiclass="ovr").fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_the_bracket_and_its_scores():
    scheme = Tournament(5)
    strength = np.array([1, 4, 3, 2, 5])
    first, second = scheme.pairs
    scores = scheme.play(lambda p, rows: np.array([strength[second[p]] - strength[first[p]]]), 1)
    # 1 beats 0, 2 beats 3, 4 goes through; 1 beats 2, 4 goes through; 4 beats 1.
    assert scores.tolist() == [[0, 2, 1, 0, 3]]


def test_a_tournament_evaluates_k_minus_one_functions_a_row(monkeypatch):
    X, y = crowded(7, 280)
    model, counted, on = cc.SVC(multiclass="tournament").fit(X, y), [], Expansion.on
    monkeypatch.setattr(
        Expansion, "on", lambda f, points: counted.append(len(points)) or on(f, points)
    )
    model.predict(X)
    assert sum(counted) == 6 * len(X)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.2)])
@pytest.mark.parametrize(("n", "cache_size"), [(250, 200), (1700, 1)])
def test_problems_solved_together_pass_their_own_certificates(multiclass, kernel, n, cache_size):
    X, y = crowded(4, n, d=4)
    weight = np.random.default_rng(0).choice([0, 1, 2.5], n)
    model = cc.SVC(kernel=kernel, multiclass=multiclass, cache_size=cache_size).fit(X, y, weight)
    assert len(model.solutions_) == (6 if multiclass == "ovo" else 4)
    for p, solution in enumerate(model.solutions_):
        rows = np.isin(y, solution.classes) if multiclass == "ovo" else np.ones(n, bool)
        labels = y == (solution.classes[1] if multiclass == "ovo" else p)
        report = solution.formulation.check(
            X, labels, weight * rows, alpha=solution.alpha, b=solution.b
        )
        assert report.ok
        assert report.primal == pytest.approx(solution.objective, rel=1e-8)


def test_one_failing_problem_fails_the_combined_report():
    X, y = make_blobs([1, 1, 200], centers=[[-50, 0], [0, 0], [0.5, 0]], random_state=0)
    with pytest.warns(Warning, match="max_iter"):
        model = cc.SVC(max_iter=12, gamma=1, C=100).fit(X, y)
    report = model.kkt()
    assert {part.ok for part in report.reports} == {True, False}
    assert not report.ok
    assert model.fit_status_ == 1
    assert "FAILS" in str(report)


@pytest.mark.parametrize("k", [2, 3])
def test_degree_two_is_multiplied_out_where_that_is_cheaper(k):
    rng = np.random.default_rng(0)
    X, y, kernel = rng.normal(size=(400, 30)), rng.integers(k, size=400), cc.Polynomial(2, 0.1, 1)
    model = cc.SVC(kernel=kernel, multiclass="ovr").fit(X, y)
    assert all(part.quadratic_form for _, part in model._ensemble.predictor.parts)
    expected = kernel(X, model.support_vectors_) @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected.squeeze(), atol=1e-10)


def test_prediction_takes_bounded_memory():
    model = cc.SVC().fit(*crowded(3, 1500))
    new = np.random.default_rng(0).normal(size=(40_000, 2))
    model.predict(new[:2000]), model.decision_function(new[:2000])
    tracemalloc.start()
    model.decision_function(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(model.support_) / 10


@pytest.mark.parametrize("seed", range(4))
def test_pairs_that_compute_their_own_kernel_rows_reach_libsvms_optimum(seed):
    rng = np.random.default_rng(seed)
    X, y = make_blobs(rng.integers([530, 230, 30, 30], 1000), 3 + seed, random_state=seed)
    X, y = np.r_[X, X[:100]] + rng.normal(size=X.shape[1]), np.r_[y, y[:100]]
    weight, settings = rng.choice([0.5, 2], len(y)), {"C": 10.0**seed, "gamma": 0.05}
    settings["decision_function_shape"] = "ovo"
    ours = cc.SVC(**settings).fit(X, y, weight)
    theirs = svm.SVC(tol=1e-7, **settings).fit(X, y, weight)
    assert ours.kkt(X, y, weight).ok
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)
    assert cc.SVC(fit_intercept=False, **settings).fit(X, y).kkt(X, y).ok


@pytest.mark.parametrize(("C", "cache_size"), [(1e-4, 200), (1, 2), (30, 200), (3000, 200)])
def test_overlapping_pairs_are_finished_by_pivots_or_working_sets(C, cache_size):
    X, y = make_blobs(1200, 2, centers=4, cluster_std=4, random_state=0)
    ours = cc.SVC(C=C, gamma=0.05, cache_size=cache_size).fit(X, y)
    assert ours.kkt(X, y).ok
    for solution in ours.solutions_:
        rows = solution.provenance.rows
        theirs = svm.SVC(C=C, gamma=0.05, tol=1e-6).fit(X[rows], y[rows])
        a, K = theirs.dual_coef_[0], cc.RBF(0.05)(theirs.support_vectors_)
        assert solution.objective == pytest.approx(np.abs(a).sum() - a @ K @ a / 2, rel=1e-5)


def test_a_row_with_no_multiplier_inside_the_margin_fails_a_large_batch():
    X, y = make_blobs(1200, 3, centers=4, cluster_std=2, random_state=0)
    model = cc.SVC(gamma=0.1).fit(X, y)
    solutions, sides = model.solutions_, Tournament(4).sides
    rows = [solution.provenance.rows for solution in solutions]
    alpha = np.concatenate([s.values["alpha"] for s in solutions])
    point = Point(alpha, np.array([s.b for s in solutions]))
    # Give a row that is no support vector the place of another class's row.
    idle = np.setdiff1d(np.flatnonzero(y == 0), model.support_)[0]
    for moved in (False, True):
        X[idle] = X[y == 1].mean(axis=0) if moved else X[idle]
        space = Samples.read(X, y, None, cc.RBF(0.1)).space
        verdicts = Assessment(SVMBatch(space, y, sides, np.ones(1200), True), point).ok
        assert verdicts[0] != moved
        assert all(ok for ok, own in zip(verdicts, rows, strict=True) if idle not in own)


def test_pairs_on_several_threads_stay_within_cache_size_together():
    X, y = make_blobs(2400, 3, centers=3, random_state=0)
    model = cc.SVC(C=0.001, cache_size=32, n_jobs=2).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 36 * 2**20
