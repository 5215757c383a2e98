import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from gaussian_problems import assert_close, blobs, class_statistics
from sklearn.base import clone

import cvxclass as cc
from cvxclass.core import threads
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.moments import Moments


def many_blocks(sort):
    X, y = blobs(0, n=30_000, d=20, k=4)
    order = np.argsort(y) if sort else np.arange(len(y))
    return X[order], y[order]


def blank_columns():
    X, y = blobs(1, n=2600, d=2, k=2)
    X = np.c_[X, np.random.default_rng(1).normal(size=(len(y), 298))]
    X[y == 0, 100:200], X[y == 1, 150:260] = 0.3, -0.7
    return X, y


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "data",
    [
        blobs(0),
        blobs(0, n=30, d=50),
        many_blocks(False),
        many_blocks(True),
        blank_columns(),
        blobs(2, n=20_000, d=20, k=150),
    ],
)
def test_statistics_are_the_textbook_ones(data, store, n_jobs):
    X, y = data
    shares, means, covariances = class_statistics(X, y)
    pooled, ones = np.tensordot(shares, covariances, 1), np.ones(len(y))
    with threads.cores(n_jobs):
        each = Moments.of(store(X), y, ones, per_class=True)
        shared, diagonal = (
            Moments.of(store(X), y, ones),
            Moments.of(store(X), y, ones, diagonal=True),
        )
    assert_close(each.frame.origin + each.frame.displacements(each.means), means, 1e-12)
    assert_close(Estimate(each, [], scales=np.ones(len(means))).on_features(), covariances, 1e-12)
    assert_close(Estimate(shared, []).on_features()[0], pooled, 1e-12)
    assert_close(Estimate(shared, [], 1.0).on_features()[0], np.diag(X.var(axis=0)), 1e-12)
    assert_close(diagonal.within, np.diag(pooled), 1e-12)


def test_distant_classes_lose_no_digits():
    X, y = many_blocks(False)
    X = np.round(X * 1024) / 1024
    far = Moments.of(X + 2.0**36 * (y[:, None] - 1), y, np.ones(len(y)), per_class=True)
    assert_close(far.covariances, class_statistics(X, y)[2], 1e-13)


def test_an_outlier_in_the_first_row_loses_no_digits():
    X, y = many_blocks(True)
    X[0] = 1e6
    weight = np.r_[1e-30, np.ones(len(y) - 1)]
    moments = Moments.of(X, y, weight, per_class=True)
    assert_close(moments.covariances, class_statistics(X[1:], y[1:])[2], 1e-10)


def test_tall_rows_are_not_copied():
    X, y = np.random.default_rng(0).normal(size=(60_000, 100)), np.arange(60_000) % 3
    threads.each(abs, [1, 2])  # Starts the pool, whose imports are not the rows' memory.
    tracemalloc.start()
    Moments.of(X, y, np.ones(len(y)), per_class=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA(), cc.Fisher(), cc.PCA(5)], ids=repr)
def test_wide_sparse_rows_give_what_dense_ones_do(model, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(40, 600)) * (rng.random((40, 600)) < 0.015) * 10 ** rng.normal(size=600)
    rows[:, 0], rows[:, 1] = 7.0, 1e6 + rng.normal(size=40)
    rows[: seed + 1] = rows[0]
    labels = np.arange(40) % 3
    weights = {} if isinstance(model, cc.PCA) else {"sample_weight": rng.integers(0, 4, 40)}
    fits = [clone(model).fit(each, labels, **weights) for each in (sp.csr_array(rows), rows)]
    found, expected = (getattr(f, "decision_function", None) or f.transform for f in fits)
    np.testing.assert_allclose(found(rows), expected(rows), rtol=1e-6, atol=1e-7)
    for fit, other in zip(fits, (rows, sp.csr_array(rows)), strict=True):
        assert fit.kkt(other, labels, **weights).ok
