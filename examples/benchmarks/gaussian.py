"""LDA, QDA and PCA beside scikit-learn's fastest exact solver for each job.

    python examples/benchmarks/gaussian.py [tall] [mnist] [leukemia] [iris]

A ratio above 1 means that cvxclass is faster. Prediction is on the training rows, at most 20,000.
Where scikit-learn's QDA refuses singular covariances, it is given a fixed regularisation.
"""

import sys
import warnings
from functools import partial

import numpy as np
from harness import best_time, load, print_table
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

import cvxclass as cc


def tall():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=200_000)
    X = rng.normal(size=(len(y), 100)) @ rng.normal(size=(100, 100))
    return X + rng.normal(size=(5, 100))[y], y


DATA = {
    "tall": tall,
    "mnist": lambda: load("mnist"),
    "leukemia": lambda: load("leukemia"),
    "iris": lambda: load_iris(return_X_y=True),
}


def contests(name, X):
    """Our estimator, and the peer's candidates by solver. Those that cost d³ sit out wide data."""
    wide = X.shape[1] > X.shape[0]
    lda = ["svd"] if wide else ["svd", "lsqr", "eigen"]
    yield cc.LDA(), {solver: LinearDiscriminantAnalysis(solver=solver) for solver in lda}
    if not wide:
        amount = 0.1 if name == "mnist" else 0.0
        qda = {
            "svd": QuadraticDiscriminantAnalysis(reg_param=amount),
            "eigen": QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=amount or None),
        }
        yield cc.QDA(), qda
    # A full SVD of a large tall matrix is many times slower than the covariance's eigenvectors.
    pca = ["full"] * (len(X) < 10_000) + ["covariance_eigh"] * (not wide)
    yield cc.PCA(), {solver: PCA(svd_solver=solver) for solver in pca}


def fit_times(peers, X, y):
    """The time of each solver that accepts the data."""
    times = {}
    for solver, peer in peers.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                times[solver] = best_time(partial(peer.fit, X, y))
        except np.linalg.LinAlgError:
            continue
    return times


def rows(names):
    for name in names:
        X, y = DATA[name]()
        label, part = f"{name}, {X.shape[0]:,} x {X.shape[1]:,}", X[:20_000]
        for ours, peers in contests(name, X):
            model, times = type(ours).__name__, fit_times(peers, X, y)
            solver = min(times, key=times.get)
            seconds = best_time(partial(ours.fit, X, y))
            if not ours.kkt().ok:
                sys.exit(f"{model} on {name} is not certified:\n{ours.kkt()}")
            yield label, f"{model} fit", seconds, times[solver], solver, times[solver] / seconds
            method = "transform" if model == "PCA" else "predict"
            theirs = best_time(partial(getattr(peers[solver], method), part))
            seconds = best_time(partial(getattr(ours, method), part))
            yield label, f"{model} {method}", seconds, theirs, solver, theirs / seconds


if __name__ == "__main__":
    header = ["data", "job", "cvxclass (s)", "scikit-learn (s)", "its solver", "ratio"]
    print_table(header, rows(sys.argv[1:] or DATA))
