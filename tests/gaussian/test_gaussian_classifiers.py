import numpy as np
import pytest
from gaussian_problems import (
    SQUARE_LABELS,
    SQUARES,
    assert_close,
    assert_close_up_to_signs,
    blobs,
    class_statistics,
    scatters,
)
from scipy.special import log_softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

import cvxclass as cc

CLASSIFIERS = [cc.NearestMean, cc.LDA, cc.QDA]
BUNDLED = [load_iris, load_wine, load_breast_cancer]


@pytest.mark.parametrize("load", BUNDLED)
@pytest.mark.parametrize("uneven", [False, True])
def test_lda_matches_scikit_learn(load, uneven):
    X, y = load(return_X_y=True)
    priors = np.arange(1, y.max() + 2) / np.arange(1, y.max() + 2).sum() if uneven else None
    ours, peer = (
        cc.LDA(priors=priors).fit(X, y),
        LinearDiscriminantAnalysis(priors=priors).fit(X, y),
    )
    for name in ("coef_", "intercept_", "means_", "explained_variance_ratio_"):
        assert_close(getattr(ours, name), getattr(peer, name))
    assert_close(ours.decision_function(X), peer.decision_function(X))
    assert_close(ours.predict_proba(X), peer.predict_proba(X))
    assert_close_up_to_signs(ours.transform(X), peer.transform(X))


@pytest.mark.parametrize("load", BUNDLED)
def test_qda_matches_scikit_learn(load):
    X, y = load(return_X_y=True)
    ours, peer = cc.QDA().fit(X, y), QuadraticDiscriminantAnalysis(tol=1e-12).fit(X, y)
    assert ours.shrinkage_ == 0
    assert_close(ours.predict_proba(X), peer.predict_proba(X))
    assert_close(ours.predict_log_proba(X), peer.predict_log_proba(X))


def test_nearest_mean_with_equal_priors_is_the_nearest_centroid():
    X, y = load_wine(return_X_y=True)
    ours = cc.NearestMean(priors="uniform").fit(X, y)
    assert (ours.predict(X) == NearestCentroid().fit(X, y).predict(X)).all()


def textbook_covariances(model, X, y):
    shares, _, own = class_statistics(X, y)
    pooled, gamma = np.tensordot(shares, own, 1), model.shrinkage_
    pooling = getattr(model, "pooling", 1)
    own, D, scales = (1 - pooling) * own + pooling * pooled, np.diag(X.var(axis=0)), np.ones(3)
    if model.shrinkage in (None, "auto"):
        t = np.array([np.trace(np.linalg.solve(D, S)) / len(D) for S in own])
        scales = (1 - pooling) * (t + shares @ t / np.bincount(y)) + pooling
    blend = (1 - gamma) * own + gamma * np.multiply.outer(scales, D)
    if isinstance(model, cc.NearestMean):
        return [np.trace(S) / len(S) * np.eye(len(S)) for S in blend]
    return blend


@pytest.mark.parametrize("shape", [{}, {"n": 24, "d": 40}])
@pytest.mark.parametrize("shrinkage", [None, "auto", 0.3, 1])
@pytest.mark.parametrize("model", [cc.NearestMean(), cc.LDA(), cc.QDA(), cc.QDA(pooling=0.4)])
def test_everything_exposed_is_the_textbook_density(model, shrinkage, shape):
    (X, y), new, priors = blobs(0, **shape), blobs(1, **shape)[0], np.array([0.2, 0.3, 0.5])
    model.set_params(shrinkage=shrinkage, priors=priors).fit(X, y)
    covariances = textbook_covariances(model, X, y)
    pairs = zip(class_statistics(X, y)[1], covariances, strict=True)
    densities = np.column_stack([multivariate_normal(m, S).logpdf(new) for m, S in pairs])
    joint = densities + np.log(priors)
    assert_close(model.predict_log_proba(new), log_softmax(joint, axis=1))
    assert_close(model.log_likelihood_ratio(new, 2, 0), densities[:, 0] - densities[:, 2])
    assert (model.predict(new) == model.decision_function(new).argmax(axis=1)).all()
    assert model.kkt().ok
    if isinstance(model, cc.QDA):
        g = np.einsum("ni,kij,nj->nk", new, model.A_, new) + new @ model.w_.T + model.w0_
        assert_close(g - X.shape[1] * np.log(2 * np.pi) / 2, joint)
        assert_close(model.covariances_, covariances)
        W = model.whitening_[0]
    else:
        assert_close(log_softmax(new @ model.w_.T + model.b_, axis=1), log_softmax(joint, axis=1))
        assert_close(model.covariance_, covariances[0])
        W = model.whitening_
    assert_close(W.T @ covariances[0] @ W, np.eye(W.shape[1]))


def test_the_two_squares():
    lda, qda = cc.LDA().fit(SQUARES, SQUARE_LABELS), cc.QDA().fit(SQUARES, SQUARE_LABELS)
    assert_close([*lda.w_, lda.b_, *lda.x0_], [4, 1, -13.5, 3, 1.5])
    assert_close([*np.diff(qda.w_, axis=0)[0], *np.diff(qda.w0_)], [4, 1, -13.5])
    assert_close(qda.A_, [-np.eye(2) / 2] * 2)


def test_priors_move_only_the_intercept():
    model = cc.LDA(priors=[0.9, 0.1]).fit([[-1], [1], [1], [7]], [0, 0, 1, 1])
    assert (model.w_[0], model.b_) == pytest.approx((0.8, -3.797225), abs=1e-6)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_log_prior_is_added_once(kind):
    model = kind(priors=[0.9, 0.1]).fit([[-2], [0], [0], [2]], [0, 0, 1, 1])
    assert model.predict([[1.098], [1.099]]).tolist() == [0, 1]
    assert model.log_likelihood_ratio([[0.0], [1.0]]) == pytest.approx([0, 2])


@pytest.mark.parametrize("kind", [cc.NearestMean, cc.LDA])
def test_x0_is_on_the_boundary_and_on_the_line_through_the_means(kind):
    X, y = blobs(2)
    model = kind().fit(X, np.array(["a", "b", "c"])[y])
    w, b, x0 = model.boundary("c", "a")
    assert w @ x0 + b == pytest.approx(0, abs=1e-12)
    assert_close(X @ w + b, model.predict_log_proba(X) @ [1, 0, -1])
    assert np.linalg.matrix_rank(model.means_[[0, 2]] - x0, tol=1e-10) == 1
    with pytest.raises(AttributeError, match="boundary"):
        _ = model.x0_
    with pytest.raises(ValueError, match="Name two of the classes"):
        model.boundary("a", "z")


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_scores_are_minus_the_expected_cost(kind):
    (X, y), cost = blobs(3), np.array([[0, 1, 1], [2000, 0, 500], [1, 2, 0]])
    plain, careful = kind().fit(X, y), kind(cost=cost).fit(X, y)
    risk = plain.predict_proba(X) @ cost
    assert_close(careful.decision_function(X), -risk)
    assert_close(careful.predict_proba(X), plain.predict_proba(X))
    assert (careful.predict(X) == risk.argmin(axis=1)).all()
    assert (careful.predict(X) == 1).sum() > (plain.predict(X) == 1).sum()
    two = kind(cost=[[0, 1], [9, 0]]).fit(X, y > 0)
    assert_close(two.decision_function(X), two.predict_proba(X) @ [-1, 9])


def test_full_pooling_is_lda():
    X, y = blobs(4)
    assert_close(cc.QDA(pooling=1).fit(X, y).predict_proba(X), cc.LDA().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("shape", [{"k": 4}, {"n": 25, "d": 40, "k": 4}])
def test_reduced_lda_is_the_nearest_mean_in_its_coordinates(shape):
    X, y = blobs(5, **shape)
    model = cc.LDA(2).fit(X, y)
    Z, centres = model.transform(X), model.transform(model.means_)
    scores = np.log(model.priors_) - ((Z[:, None] - centres) ** 2).sum(axis=2) / 2
    assert_close(model.predict_log_proba(X), log_softmax(scores, axis=1))
    V = model.components_.T
    assert_close(V.T @ scatters(X, y, model.shrinkage_)[1] @ V, np.eye(2))
    assert model.kkt(X, y).ok


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_log_probabilities_survive_underflow(kind):
    model = kind().fit([[-2], [0], [0], [2]], [0, 0, 1, 1])
    assert_close(model.predict_log_proba([[1000.0]]), [[-2000, 0]])
