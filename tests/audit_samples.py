"""Small data sets for the tests of audits, saved files, uniqueness and exact proofs."""

import numpy as np

X6 = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])
SEPARABLE = np.array([-1, -1, -1, 1, 1, 1])
OVERLAPPING = np.array([-1, -1, 1, -1, 1, 1])
SQUARE = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1.0]]), np.array([1, 1, -1, -1])


def blobs(n=60, d=3, classes=2, seed=0):
    """Overlapping classes of unequal size, away from the origin."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % (classes + 1) % classes)
    return rng.normal(size=(n, d)) + rng.normal(size=(classes, d))[y] + 0.5, y


def lattice(seed, n=14):
    """Points of a small grid with noisy labels: repeated, conflicting and collinear rows."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, size=(n, rng.integers(1, 4))).astype(float)
    y = np.where(X[:, 0] + rng.normal(size=n) * rng.choice([0.1, 1, 5]) > 0, 1, -1)
    y[:2] = -1, 1
    return X, y, rng.integers(1, 4, n).astype(float)
