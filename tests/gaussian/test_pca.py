import numpy as np
import pytest
from gaussian_problems import assert_close, blobs
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.decomposition import PCA

import cvxclass as cc

WIDE = blobs(0, n=20, d=50)[0]
SETS = {
    "iris": load_iris().data,
    "cancer": load_breast_cancer().data,
    "digits": load_digits().data[:400],
    "wide": WIDE,
    "wide, repeated": np.r_[WIDE, WIDE[:5]] * np.logspace(0, -7, 50),
    "wide, graded": WIDE * np.logspace(0, -20, 50),
}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("count", [3, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_matches_scikit_learn(name, count, whiten):
    X = SETS[name]
    ours = cc.PCA(count, whiten=whiten).fit(X)
    peer = PCA(count, whiten=whiten, svd_solver="full").fit(X)
    for attribute in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        assert_close(getattr(ours, attribute), getattr(peer, attribute))
    assert_close(ours.singular_values_, peer.singular_values_)
    Z = ours.transform(X)
    assert_close(Z, peer.transform(X))
    assert_close(ours.inverse_transform(Z), peer.inverse_transform(Z))


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("count", [2, None])
def test_the_error_is_the_sum_of_the_discarded_eigenvalues(name, count):
    X = SETS[name]
    pca, n = cc.PCA(count).fit(X), len(X)
    errors = ((X - pca.inverse_transform(pca.transform(X))) ** 2).sum(axis=1)
    expected = pytest.approx(errors.mean(), rel=1e-9, abs=1e-14 * X.var(axis=0).sum())
    assert pca.reconstruction_error_ == expected
    assert pca.eigenvalues_[pca.n_components_ :].sum() * (n - 1) / n == expected
    assert_close(pca.components_ @ pca.components_.T, np.eye(count or min(X.shape)))
    assert (report := pca.kkt(X)).ok, report
    assert report.points["squared error"].mean() == expected


def test_the_error_of_iris_in_two_dimensions():
    assert cc.PCA(2).fit(SETS["iris"]).reconstruction_error_ == pytest.approx(0.1014, abs=5e-5)


def test_an_offset_loses_no_variance():
    X = np.tile([[2, 0], [-2, 0], [0, 1], [0, -1.0]], (10, 1))
    pca = cc.PCA().fit(X + 1e8)
    assert_close(pca.explained_variance_, [80 / 39, 20 / 39], 1e-14)
    assert_close(pca.components_, np.eye(2), 1e-14)
    assert_close(pca.transform(X + 1e8), X, 1e-14)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [{}, {"n": 12, "d": 30}])
def test_a_common_unit_and_offset_change_no_axis(seed, shape):
    X = np.round(blobs(seed, **shape)[0] * 4096) / 4096
    expected = cc.PCA(3, whiten=True).fit(X)
    for changed in (X * 1e-8, X * 1e8, X + 1e8):
        pca = cc.PCA(3, whiten=True).fit(changed)
        assert_close(pca.components_, expected.components_)
        assert_close(pca.transform(changed), expected.transform(X), 1e-8)
        assert pca.kkt(changed).ok


@pytest.mark.parametrize("seed", range(3))
def test_whitening_decorrelates_features_in_any_units(seed):
    units = np.random.default_rng(seed).permutation(np.logspace(-8, 8, 6))
    for X in (blobs(seed, d=6)[0] * units, SETS["cancer"]):
        pca = cc.PCA(whiten=True).fit(X)
        assert_close(np.cov(pca.transform(X).T), np.eye(X.shape[1]), 1e-8)
        assert pca.kkt().ok


@pytest.mark.parametrize("X", [np.c_[WIDE[:, :3], WIDE[:, :3].sum(axis=1)], WIDE, WIDE[:4] + 1e8])
def test_whitening_does_not_amplify_rounding(X):
    variances = cc.PCA(whiten=True).fit_transform(X).var(axis=0, ddof=1)
    assert_close(variances, [*np.ones(len(variances) - 1), 0])


@pytest.mark.parametrize("d", [2, 9])
def test_constant_rows_have_no_variance(d):
    pca = cc.PCA(0.5, whiten=True).fit(np.full((5, d), 0.1))
    assert pca.transform(np.ones((1, d))).tolist() == [[0]]
    assert pca.kkt().ok
