"""Small random problems, many with ties, repeated rows and unbalanced classes."""

import numpy as np

import cvxclass as cc


def dot(A, B):
    return A @ B.T


def awkward(seed, most=60):
    """X, y, weights, a kernel and whether there is an intercept."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(6, most), rng.integers(1, 5)
    X = rng.integers(-2, 3, (n, d)).astype(float) if seed % 3 else rng.normal(size=(n, d))
    y = (X[:, 0] * rng.integers(0, 3) + rng.normal(size=n) > rng.choice([0, 1.0])).astype(int)
    y[:4] = 0, 1, 0, 1
    weights = [None, rng.integers(1, 4, n), rng.uniform(0.1, 2, n), 1 / np.bincount(y)[y]]
    kernels = [cc.Linear(), cc.RBF(0.5), cc.RBF(0.01), cc.Polynomial(2), dot]
    return X, y, weights[rng.integers(4)], kernels[seed % 5], bool(rng.integers(4))


def blobs(n=120, classes=2, d=4, seed=0):
    """Overlapping classes of unequal size."""
    rng = np.random.default_rng(seed)
    shares = np.arange(2.0, classes + 2)
    y = rng.choice(classes, n, p=shares / shares.sum())
    return rng.normal(size=(classes, d))[y] + rng.normal(size=(n, d)), y
