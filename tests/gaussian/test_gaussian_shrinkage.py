from fractions import Fraction

import numpy as np
import pytest
import reference_data
import scipy.sparse as sp
from gaussian_problems import assert_close, blobs, outputs
from sklearn.base import clone
from sklearn.covariance import ledoit_wolf
from sklearn.datasets import load_digits

import cvxclass as cc


def unequal_spreads(seed, n):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    variances = np.array([rng.uniform(2, 3, 100), rng.uniform(0.2, 1, 100)])
    return rng.normal(size=(n, 100)) * np.sqrt(variances[y]), y


@pytest.mark.parametrize("rows", [50, 150], ids=["wide", "tall"])
def test_qda_tells_classes_apart_by_their_spread_alone(rows):
    X, y = unequal_spreads(0, 1500)
    model = cc.QDA().fit(X[:rows], y[:rows])
    assert model.shrinkage_ > 0.5
    assert model.score(X[rows:], y[rows:]) >= 0.999
    report = model.kkt(X[:rows], y[:rows])
    assert report.ok
    assert "own scale" in report.notes[0]
    assert_close(model.decision_function(sp.csr_array(X)), model.decision_function(X))
    V = X[:3].T
    assert_close(model.covariance_along(V), V.T @ model.covariances_ @ V)


def test_the_certificate_sees_a_wrong_scale():
    model = cc.QDA().fit(*unequal_spreads(0, 50))
    model._estimate.scales[0] *= 1.01
    assert {"covariance", "Bayes rule"} <= set(model.kkt().failed)


def test_the_program_states_the_problem_with_the_scaled_targets():
    model = cc.QDA(shrinkage="auto").fit(*blobs(0, n=20, d=3))
    assert np.ptp(model.target_scales_) > 0.01
    assert model.program().problem.solve(solver="CLARABEL") == pytest.approx(model.kkt().primal)


def test_full_pooling_is_lda_under_automatic_shrinkage_too():
    (X, y), new = blobs(0, n=24, d=40), blobs(1, n=24, d=40)[0]
    qda, lda = cc.QDA(pooling=1).fit(X, y), cc.LDA().fit(X, y)
    assert_close(qda.predict_log_proba(new), lda.predict_log_proba(new))


def ledoit_wolf_qda(X, y, new):
    """scikit-learn's rule: Ledoit and Wolf's estimate on each class's standardised features."""
    scores, classes = [], np.unique(y)
    for rows in (X[y == label] for label in classes):
        scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
        C, Z = ledoit_wolf(rows / scale)[0], (new - rows.mean(axis=0)) / scale
        log_det = np.linalg.slogdet(C)[1] + 2 * np.log(scale).sum()
        scores.append(-log_det - (Z * np.linalg.solve(C, Z.T).T).sum(axis=1))
    return classes[np.argmax(scores, axis=0)]


@pytest.mark.parametrize("per_class", [8, 20])
def test_on_small_samples_qda_is_as_accurate_as_with_ledoit_wolf(per_class):
    leads = []
    for name in ("sonar", "ionosphere", "spam", "dna", "vowel", "letter", "satellite"):
        X, y = reference_data.shuffled_part(*reference_data.load(name), 2000)
        train = np.concatenate([np.flatnonzero(y == label)[:per_class] for label in np.unique(y)])
        test = np.setdiff1d(np.arange(len(y)), train)[:400]
        ours = cc.QDA(shrinkage="auto").fit(X[train], y[train]).score(X[test], y[test])
        leads.append(ours - np.mean(ledoit_wolf_qda(X[train], y[train], X[test]) == y[test]))
    assert np.mean(leads) >= 0


def test_equal_weights_that_sum_to_one_are_no_weights():
    X, y = load_digits(return_X_y=True)
    plain, weighted = cc.QDA().fit(X, y), cc.QDA().fit(X, y, np.full(len(y), 1 / len(y)))
    assert weighted.shrinkage_ == pytest.approx(plain.shrinkage_)
    assert weighted.score(X, y) == plain.score(X, y) > 0.99


AUTOMATIC = [
    cc.QDA(),
    cc.QDA(shrinkage="auto", pooling=0.3),
    cc.LDA(),
    cc.LDA(shrinkage="auto"),
    cc.NearestMean(shrinkage="auto"),
    cc.Fisher(shrinkage="auto"),
    cc.Fisher(kernel=cc.RBF(0.02)),
    cc.Fisher(n_neighbors=3),
]


@pytest.mark.parametrize("model", AUTOMATIC, ids=repr)
@pytest.mark.parametrize("shape", ["wide", "perfect feature"])
def test_the_scale_of_small_weights_changes_nothing(model, shape):
    X, y = blobs(0, n=24, d=40 if shape == "wide" else 4)
    X = X if shape == "wide" else np.c_[X, y]
    weight = np.random.default_rng(0).exponential(size=24)
    weight /= weight.mean()
    expected = outputs(clone(model).fit(X, y, weight), X)
    for total in (1e-6, 1, 2):
        fitted = clone(model).fit(X, y, weight * total / 24)
        assert_close(outputs(fitted, X), expected, 1e-7)
        assert fitted.kkt(X, y, weight * total / 24).ok


@pytest.mark.parametrize("model", [cc.NearestMean, cc.LDA, cc.QDA, cc.Fisher])
def test_a_fraction_as_the_shrinkage(model):
    X, y = blobs(0)
    fits = [model(shrinkage=amount).fit(X, y) for amount in (Fraction(1, 4), 0.25)]
    assert (outputs(fits[0], X) == outputs(fits[1], X)).all()
