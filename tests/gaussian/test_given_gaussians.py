"""Bayes classifiers of stated Gaussians, the names of their boundaries, and Fisher's scatters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal

import cvxclass as cc


@pytest.mark.parametrize("kind", [cc.NearestMean, cc.LDA, cc.QDA])
@pytest.mark.parametrize(("k", "d"), [(2, 1), (3, 3), (4, 2)])
def test_posteriors_are_those_of_scipy_s_densities(kind, k, d):
    rng = np.random.default_rng(k)
    means, roots, priors = rng.normal(size=(k, d)), rng.normal(size=(k, d, d + 2)), rng.random(k)
    each, priors, names = roots @ roots.transpose(0, 2, 1), priors / priors.sum(), list("dbac")[:k]
    covariance = {cc.NearestMean: 0.7, cc.LDA: each[0], cc.QDA: each}[kind]
    model = pickle.loads(
        pickle.dumps(kind.from_parameters(means, covariance, priors, classes=names))
    )
    X, each = rng.normal(size=(30, d)), each if kind is cc.QDA else [covariance] * k
    densities = [multivariate_normal(m, S).logpdf(X) for m, S in zip(means, each, strict=True)]
    expected = softmax(np.transpose(densities) + np.log(priors), axis=1)
    assert_allclose(model.predict_proba(X), expected[:, np.argsort(names)], atol=1e-12)
    assert model.predict(X).tolist() == [names[j] for j in expected.argmax(axis=1)]
    assert model.kkt().ok


def test_costs_follow_the_order_of_the_means():
    model = cc.LDA.from_parameters([-1, 1], 1, classes=["z", "a"], cost=[[0, 9], [1, 0]])
    assert model.predict([[1.09], [1.11]]).tolist() == ["z", "a"]


@pytest.mark.parametrize(
    ("mean", "variances", "priors", "name"),
    [
        ([1], [1], None, "point"),
        ([0], [4], None, "pair of points"),
        ([0], [4], [0.1, 0.9], "empty"),
        ([0, 0], [1, 1], None, "empty"),
        ([1, 0], [1, 1], None, "line"),
        ([1, 0], [4, 4], None, "circle"),
        ([1, 0], [4, 2], None, "ellipse"),
        ([1, 0], [4, 0.5], None, "hyperbola"),
        ([0, 0], [4, 0.25], None, "pair of crossing lines"),
        ([0, 1], [4, 1], None, "parabola"),
        ([1, 0], [4, 1], None, "pair of parallel lines"),
        ([0, 0, 0], [2, 3, 4], None, "ellipsoid"),
        ([0, 0, 0], [4, 4, 0.5], None, "hyperboloid of one sheet"),
        ([0, 0, 0], [2, 2, 0.1], None, "hyperboloid of two sheets"),
        ([0, 0, 0], [2, 2, 0.25], None, "cone"),
        ([0, 0, 1], [2, 3, 1], None, "elliptic paraboloid"),
        ([0, 0, 1], [2, 0.3, 1], None, "hyperbolic paraboloid"),
        ([0, 0, 0], [2, 3, 1], None, "elliptic cylinder"),
    ],
)
def test_the_quadric_keeps_its_name_under_an_affine_map(mean, variances, priors, name):
    d, rng = len(mean), np.random.default_rng(0)
    for T in (np.eye(d), rng.normal(size=(d, d)) * 1e3 ** np.arange(d)):
        means = np.array([np.zeros(d), mean]) @ T + 5
        model = cc.QDA.from_parameters(means, [T.T @ T, T.T @ np.diag(variances) @ T], priors)
        A, w, w0, found = model.boundary()
        assert found == ("ellipse" if name == "circle" and T[0, 1] else name)
        X = rng.normal(size=(5, d)) @ T
        assert_allclose(((X @ A) * X).sum(1) + X @ w + w0, model.decision_function(X), atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "arguments", "words"),
    [
        (cc.LDA, ([[0, 0]], 1), "two classes or more"),
        (cc.LDA, ([[0, 0], [1]], 1), "must hold numbers"),
        (cc.LDA, ([0, np.nan], 1), "NaN"),
        (cc.LDA, ([0, 1], [1, 2]), "use cc.QDA"),
        (cc.LDA, ([0, 1], 1, [0.5, 0.6]), "sum to 1"),
        (cc.LDA, (np.eye(2), [[1, 0.5], [0, 1]]), "not symmetric"),
        (cc.LDA, (np.eye(2), [[1, 2], [2, 1]]), "least eigenvalue is -1"),
        (cc.QDA, (np.eye(2), [np.eye(2), np.ones((2, 2))]), r"covariance\[1\] is not positive"),
        (cc.NearestMean, (np.eye(2), -1), "not positive"),
        (cc.NearestMean, (np.eye(2), np.diag([1, 2])), "use cc.LDA"),
    ],
)
def test_bad_parameters_are_named(kind, arguments, words):
    with pytest.raises(ValueError, match=words):
        kind.from_parameters(*arguments)


@pytest.mark.parametrize("d", [4, 30])
def test_fisher_s_scatters_are_those_of_its_eigenproblem(d):
    X, y = np.random.default_rng(0).normal(size=(21, d)) * np.arange(1, d + 1), np.arange(21) % 3
    fisher = cc.Fisher().fit(X, y)
    S, B, V = fisher.within_scatter_, fisher.between_scatter_, fisher.components_.T
    assert_allclose(B, np.cov([X[y == k].mean(0) for k in range(3)], rowvar=False, ddof=0))
    assert_allclose(B @ V, S @ V * fisher.eigenvalues_, atol=1e-9)
    if not fisher.shrinkage_:
        assert_allclose(S + B, np.cov(X.T, ddof=0))
