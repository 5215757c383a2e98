"""Inputs, and textbook formulas in plain NumPy, for testing Gaussian models and projections."""

import numpy as np

SQUARES = np.array([[0, 0], [2, 0], [0, 2], [2, 2], [4, 1], [6, 1], [4, 3], [6, 3.0]])
SQUARE_LABELS = np.repeat([0, 1], 4)


def blobs(seed, n=90, d=4, k=3):
    """Shuffled classes of unequal size, each with its own mean and covariance."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % (k + 1) % k)
    mixing = np.eye(d) + rng.normal(size=(k, d, d)) / (2 * np.sqrt(d))
    X = np.einsum("ij,ijk->ik", rng.normal(size=(n, d)), mixing[y])
    return X + rng.normal(size=(k, d))[y], y


def class_statistics(X, y):
    """Shares, means and covariances with divisor N_k."""
    groups = [X[y == label] for label in np.unique(y)]
    covariances = [np.atleast_2d(np.cov(group.T, bias=True)) for group in groups]
    shares = np.array([len(group) / len(X) for group in groups])
    return shares, np.array([group.mean(axis=0) for group in groups]), np.array(covariances)


def scatters(X, y, shrinkage=0.0):
    """Fisher's B and S."""
    shares, means, covariances = class_statistics(X, y)
    centred = means - shares @ means
    S = np.tensordot(shares, covariances, 1)
    return centred.T * shares @ centred, (1 - shrinkage) * S + shrinkage * np.diag(X.var(axis=0))


def outputs(model, X):
    return model.decision_function(X) if hasattr(model, "predict") else model.transform(X)


def assert_close(actual, expected, tolerance=1e-9):
    """Agreement relative to the largest expected value."""
    scale = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_close_up_to_signs(actual, expected, tolerance=1e-9):
    assert_close(actual * np.sign((actual * expected).sum(axis=0)), expected, tolerance)
