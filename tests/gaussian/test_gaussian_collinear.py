"""Nearly collinear columns, judged against a well-conditioned basis of the same features."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris

import cvxclass as cc

X, y = load_iris(return_X_y=True)
SIGNAL = np.random.default_rng(0).normal(size=len(y)) + 3 * (y == 1)
MODELS = [
    cc.LDA(),
    cc.LDA(1, priors=[0.1, 0.2, 0.7]),
    cc.QDA(),
    cc.QDA(pooling=0.3),
    cc.Fisher(),
    cc.Fisher(solver="eigen"),
    cc.Fisher(n_neighbors=3),
]


def with_total(faintness):
    return np.c_[X, X[:, 0] + X[:, 1] + faintness * SIGNAL, np.full(len(y), 7.0)]


def scores(model, rows):
    return getattr(model, "predict_proba", getattr(model, "transform", None))(rows)


@pytest.mark.parametrize("faintness", [1e-4, 1e-5, 1e-6])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_faint_direction_is_accurate_and_certified(model, faintness):
    rows, plain = with_total(faintness), np.c_[X, SIGNAL]
    fitted, expected = clone(model).fit(rows, y), clone(model).fit(plain, y)
    np.testing.assert_allclose(scores(fitted, rows), scores(expected, plain), atol=1e-7)
    assert fitted.shrinkage_ == 0
    assert fitted.kkt().ok
    assert fitted.kkt(rows, y).ok
    assert not fitted.kkt(with_total(1.01 * faintness), y).ok


@pytest.mark.parametrize(
    "model",
    [*MODELS, cc.Fisher(3, orthonormal=True), cc.Fisher(kernel=cc.Polynomial(2))],
    ids=repr,
)
def test_a_rounded_total_is_certified(model):
    total = X[:, 0] / 3 + X[:, 1] / 7
    for rows in (np.c_[X, total].astype(np.float32), np.c_[X, total.round(6)]):
        assert clone(model).fit(rows, y).kkt(rows, y).ok


def test_the_attributes_stay_on_the_features():
    rows = with_total(1e-4)
    qda, lda = cc.QDA().fit(rows, y), cc.LDA().fit(rows, y)
    covariances = [np.cov(rows[y == k].T, bias=True) for k in range(3)]
    np.testing.assert_allclose(qda.covariances_, covariances, atol=1e-12)
    np.testing.assert_allclose(lda.covariance_, np.mean(covariances, axis=0), atol=1e-12)
    np.testing.assert_allclose(rows @ lda.w_.T + lda.b_, lda.decision_function(rows), atol=1e-7)
    g = np.einsum("ni,kij,nj->nk", rows, qda.A_, rows) + rows @ qda.w_.T + qda.w0_
    np.testing.assert_allclose(g[:, 2] - g[:, 1], qda.log_likelihood_ratio(rows, 1, 2), atol=1e-3)


def rounded_combinations(seed):
    """Classes with a few more columns, each a combination of the others up to a faint term."""
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 25)
    n, k = rng.integers(d + 2, 200), rng.integers(2, 5)
    labels = np.arange(n) % k
    rows = rng.normal(size=(n, d)) + rng.normal(size=(k, d))[labels] * rng.choice([0.3, 3, 30])

    def combination():
        exact, size = rows @ rng.normal(size=d), 10 ** rng.uniform(-9, -3)
        faint = rng.normal(size=n) + rng.choice([0, 2]) * labels
        return exact + size * faint * rng.choice([0, 1, 1])

    rows = np.column_stack([rows, *(combination() for _ in range(rng.integers(1, 4)))])
    rows = (rows + rng.choice([0, 100])) * 10.0 ** rng.integers(-4, 5, rows.shape[1])
    return rows.astype(float if seed % 3 else np.float32), labels


# Seeds 38, 166 and 193 have a redundant column beside a faint one that tells the classes apart.
@pytest.mark.parametrize(
    "seed", [*range(10), *range(11, 20), 38, 166, 193, 108, 483, 829, 988, 1287]
)
def test_random_near_collinearity_is_certified(seed):
    rows, labels = rounded_combinations(seed)
    for model in (cc.LDA(), cc.QDA(), cc.Fisher(), cc.Fisher(solver="eigen")):
        assert model.fit(rows, labels).kkt(rows, labels).ok


def test_a_direction_too_faint_to_certify_is_still_accurate():
    # A relative spread of 6e-10 needs weights whose own rounding is about the loosest tolerance.
    rows, labels = rounded_combinations(10)
    axes, lengths, _ = np.linalg.svd((rows - rows.mean(axis=0)) / rows.std(axis=0), False)
    plain, fitted = axes[:, lengths > 1e-12 * lengths[0]], cc.LDA().fit(rows, labels)
    expected = cc.LDA().fit(plain, labels).decision_function(plain)
    assert abs(fitted.decision_function(rows) - expected).max() < 1e-4 * abs(expected).max()
    report = fitted.kkt(rows, labels)
    assert max(check.residual for check in report.checks) < report.floor < 1e-5
    assert "collinear" in str(report)


def start_and_end(duration, seed=0):
    """Two times that span a year, whose difference is the only thing that tells classes apart."""
    start = 1.7e9 + 3e7 * np.random.default_rng(seed).random(len(duration))
    return np.c_[start, start + duration]


@pytest.mark.parametrize("seconds", [1.0, 0.1, 1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA(), cc.Fisher()], ids=repr)
def test_classes_that_differ_only_below_the_covariances_rounding(model, seconds):
    rows = start_and_end(seconds * SIGNAL)
    plain = np.c_[rows[:, 0], rows[:, 1] - rows[:, 0]]
    fitted, expected = clone(model).fit(rows, y), clone(model).fit(plain, y)
    rounding = 2 * np.spacing(rows.max()) / seconds
    np.testing.assert_allclose(scores(fitted, rows), scores(expected, plain), atol=rounding)
    assert fitted.kkt().rank == 2
    assert fitted.kkt(rows, y).ok or (seconds < 1e-2 and "collinear" in str(fitted.kkt()))


@pytest.mark.parametrize("seconds", [1.0, 0.1, 1e-3])
def test_classes_that_differ_only_in_a_faint_spread(seconds):
    rows = start_and_end(seconds * np.random.default_rng(1).normal(size=len(y)) * 5.0**y)
    plain = np.c_[rows[:, 0], rows[:, 1] - rows[:, 0]]
    fitted = cc.QDA().fit(rows, y)
    assert (fitted.predict(rows) == cc.QDA().fit(plain, y).predict(plain)).all()
    assert fitted.shrinkage_ == 0


@pytest.mark.parametrize("seconds", [1e5, 1e3, 10.0, 0.1, 1e-3])
@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA()], ids=repr)
def test_shrinkage_does_not_blur_a_small_gap_that_separates(model, seconds):
    fitted = clone(model).fit(start_and_end(seconds * y), y)
    assert fitted.score(start_and_end(seconds * y, seed=1), y) == 1
    assert fitted.kkt().ok or seconds < 1e-2


@pytest.mark.parametrize("digits", [9, 11, 13])
def test_a_total_rounded_to_many_digits_is_redundant(digits):
    noisy = X + np.random.default_rng(2).normal(size=X.shape) / 10
    rows = np.c_[noisy, noisy.sum(axis=1).round(digits)]
    for model in (cc.LDA(), cc.QDA()):
        report = model.fit(rows, y).kkt(rows, y)
        assert (report.ok, report.rank) == (True, 4)


@pytest.mark.parametrize("seconds", [1.0, 1e-2, 1e-4])
def test_pca_measures_a_faint_axis_and_zeroes_an_empty_one(seconds):
    times = start_and_end(seconds * SIGNAL)
    rows = np.c_[times, times[:, 0] / 3]
    pca = cc.PCA(whiten=True).fit(rows)
    lengths = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)
    np.testing.assert_allclose(pca.singular_values_[:2], lengths[:2], rtol=1e-3)
    np.testing.assert_allclose(pca.transform(rows).std(axis=0, ddof=1), [1, 1, 0], atol=1e-3)
    assert pca.kkt(rows).ok


def test_pca_does_not_whiten_the_rounding_of_float32():
    parts = np.random.default_rng(0).normal(1, size=(300, 4)).astype(np.float32)
    rows = np.c_[parts, parts.sum(axis=1)]
    pca = cc.PCA(whiten=True).fit(rows)
    np.testing.assert_allclose(pca.transform(rows).std(axis=0, ddof=1), [1, 1, 1, 1, 0], atol=1e-6)
    assert pca.kkt(rows).ok
