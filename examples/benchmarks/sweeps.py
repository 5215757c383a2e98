"""The path, leave-one-out and SVCCV beside their peers, with every certificate included.

    python examples/benchmarks/sweeps.py [path] [leave_one_out] [tuning]

By default all three run, which takes about five minutes, nearly all of it in the peers.
"""

import sys
from functools import partial

import numpy as np
from harness import best_time, intel_svc, load, print_table
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import cvxclass as cc

IntelSVC = intel_svc()


def thousand_rows():
    """Standardised two-class problems: a name, X, y, the kernel and scikit-learn's words for it."""
    for name in ("spam", "svmguide1", "satellite"):
        X, y = load(name)
        rows = np.random.default_rng(0).permutation(len(y))[:1000]
        X, y, gamma = scale(X[rows]), np.unique(y[rows], return_inverse=True)[1] % 2, 1 / X.shape[1]
        yield f"{name}, RBF", X, y, cc.RBF(gamma), {"gamma": gamma}
        yield f"{name}, linear", X, y, cc.Linear(), {"kernel": "linear"}


def once(function):
    """The time of a single call, and its result."""
    results = []
    return best_time(lambda: results.append(function()), most=1), results[0]


def path():
    """Every C up to 1,000 (target: under 2 s), against LIBSVM at ten values from 0.01 to 10."""

    def ten_fits(X, y, settings):
        return [SVC(C=C, **settings).fit(X, y) for C in np.logspace(-2, 1, 10)]

    def rows():
        for name, X, y, kernel, settings in thousand_rows():
            whole = cc.path(X, y, kernel=kernel)
            seconds = best_time(partial(cc.path, X, y, kernel=kernel))
            peer = best_time(partial(ten_fits, X, y, settings))
            yield name, len(whole.breakpoints), len(whole.restarts), seconds, peer, seconds / peer

    header = ["1,000 rows", "breakpoints", "restarts", "path (s)", "10 LIBSVM fits (s)", "ratio"]
    print_table(header, rows())


def leave_one_out():
    """At C = 1 (target: 30 times faster than cross_val_score with LeaveOneOut)."""

    def rows():
        for name, X, y, kernel, settings in thousand_rows():
            ours = partial(cc.leave_one_out, cc.WolfeDual(1.0, kernel), X, y)
            errors, seconds = ours().errors, best_time(ours)
            folds = partial(cross_val_score, SVC(**settings), X, y, cv=LeaveOneOut(), n_jobs=2)
            peer, scores = once(folds)
            yield name, errors, int((scores == 0).sum()), seconds, peer, peer / seconds

    header = ["1,000 rows", "errors", "LIBSVM's", "cvxclass (s)", "LIBSVM (s)", "speed-up"]
    print_table(header, rows())


def tuning():
    """10 values of C by 3 of gamma by 5 folds (target: 5 times faster than the faster peer)."""
    peers = {"LIBSVM": SVC} | ({"oneDAL": IntelSVC} if IntelSVC else {})

    def rows():
        for name in ("spam", "satellite"):
            X, y = load(name)
            X = scale(X)
            grid = {"C": 2.0 ** np.arange(-3, 7), "gamma": np.array([0.25, 1, 4]) / X.shape[1]}
            ours = cc.SVCCV(grid["C"], grid["gamma"])
            seconds, times = best_time(partial(ours.fit, X, y), seconds=3), []
            for peer in peers.values():
                search = GridSearchCV(peer(cache_size=1000), grid, n_jobs=2)
                times.append(once(partial(search.fit, X, y))[0])
            plain = GridSearchCV(cc.SVC(), grid, n_jobs=2)
            separate = once(partial(plain.fit, X, y))[0]
            scores = [search.cv_results_["mean_test_score"] for search in (ours, plain)]
            gap, same = ours.cv_results_["max_gap"].max(), np.array_equal(*scores)
            yield name, seconds, *times, min(times) / seconds, separate, same, gap

    header = ["data", "SVCCV (s)", *(f"{name} (s)" for name in peers), "speed-up"]
    print_table([*header, "grid over cc.SVC (s)", "same scores", "largest gap"], rows())


PARTS = {part.__name__: part for part in (path, leave_one_out, tuning)}

if __name__ == "__main__":
    # Start joblib's workers first, so that no peer is charged for that.
    cross_val_score(SVC(), *load("heart_scale"), n_jobs=2)
    for part in sys.argv[1:] or PARTS:
        print(f"\n{PARTS[part].__doc__}")
        PARTS[part]()
