"""Calls past each size limit, under a memory cap. Prints a line of JSON about each."""

import json
import resource
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import scipy.sparse as sp
from stress_trials import Hang, guarded

import cvxclass as cc

#: Address space beyond what the imports took. Every call below would need more.
HEADROOM = 1_500_000_000


def tall(n, d=2, k=2):
    return np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % k


def sparse(n, d, k=2):
    rows = np.arange(n)
    return sp.csr_array((1.0 + rows % 7, (rows, rows * 7919 % d)), shape=(n, d)), rows % k


def dot(A, B):
    return A @ B.T


RBF, CLARABEL = cc.RBF(1.0), {"solver": "CLARABEL"}
#: For each limit: the call, its data, and words that its message must offer as the way out.
PROBES = {
    "CVXPY with a kernel": (
        partial(cc.WolfeDual(1.0, RBF).solve, **CLARABEL), (tall, 50_000), "native"),
    "CVXPY without a kernel": (
        partial(cc.SoftMarginPrimal().solve, **CLARABEL), (sparse, 2_000_000, 9), "native"),
    "a stated program": (cc.SoftMarginPrimal(1.0, RBF).program, (tall, 50_000), "native"),
    "a variant with a kernel": (cc.NuSVM(0.5, RBF).solve, (tall, 50_000), "fewer rows"),
    "a variant without a kernel": (cc.RobustSVM().solve, (sparse, 2_000_000, 9), "fewer rows"),
    "all classes at once": (cc.CrammerSinger().solve, (tall, 20_000, 50, 500), "SVC"),
    "the 0/1 cost": (cc.ZeroOneSVM().solve, (tall, 50_000), "SoftMarginPrimal"),
    "the 0/1 cost on wide rows": (cc.ZeroOneSVM().solve, (sparse, 500, 2_000_000), "fewer"),
    "the squared loss": (cc.RKHS(0.1, "squared", RBF).solve, (tall, 50_000), "hinge"),
    "testing a kernel": (cc.SVC(kernel=dot).fit, (tall, 50_000), "assume_psd"),
    "clipping a kernel": (cc.SVC(kernel=cc.Tanh().clipped()).fit, (tall, 50_000), "fewer rows"),
    "a sparse Gram matrix": (cc.SVC(kernel="precomputed").fit, (sparse, 99_991, 99_991), "kernel"),
    "columns, linear": (cc.SVC(kernel="linear").fit, (sparse, 20, 10**9), "columns"),
    "columns, RBF": (cc.SVC().fit, (sparse, 20, 10**9), "columns"),
    "columns, CVXPY": (cc.SoftMarginPrimal().solve, (sparse, 20, 10**9), "columns"),
    "the degree": (
        cc.SVC(kernel="poly", degree=10**9, gamma=1e-3).fit, (tall, 20), "degree"),
    "pairs of classes": (cc.SVC().fit, (tall, 20_000, 2, 2_000), "ovr"),
    "rows of all pairs": (cc.SVC().fit, (tall, 500_000, 2, 450), "fewer"),
    "classes against the rest": (cc.SVC(multiclass="ovr").fit, (tall, 200_000, 2, 50_000), "fewer"),
    "weights of all pairs": (cc.SVC(kernel="linear").fit, (sparse, 400, 10**6, 100), "ovr"),
    "the path": (partial(cc.path, kernel=RBF), (tall, 50_000), "SVCCV"),
    "covariance": (cc.LDA().fit, (sparse, 50_000, 50_000), "select features"),
    "principal axes": (cc.PCA(2).fit, (sparse, 50_000, 50_000), "select features"),
    "a basis of the rows": (cc.LDA().fit, (sparse, 1_000, 10**6), "fewer"),
    "class covariances": (cc.QDA().fit, (sparse, 5_000, 3_000, 100), "LDA"),
    "class means": (cc.NearestMean().fit, (sparse, 5_000, 10**6, 1_000), "fewer"),
    "kernel Fisher": (cc.Fisher(kernel=RBF).fit, (tall, 50_000), "Nystroem"),
    "neighbours": (cc.Fisher(n_neighbors=3).fit, (tall, 100_000), "n_neighbors"),
    "a semidefinite program": (
        lambda X, y: cc.PCA(2).fit(X).program(), (tall, 300, 200), "kkt()"),
    "an exact solution": (
        lambda X, y: cc.WolfeDual().solve(X, y).exact(), (sparse, 10, 10**6), "kkt()"),
    "eigenvalues of a Gram matrix": (
        lambda X, y: cc.theory.gram_spectrum(X, RBF), (tall, 50_000), "sample"),
}  # fmt: skip


def measure(call, recipe):
    data = recipe[0](*recipe[1:])
    started, outcome = time.process_time(), "returned"
    tracemalloc.start()
    try:
        with guarded(4):
            call(*data)
    except (Exception, Hang) as error:
        outcome = f"{type(error).__name__}: {error}"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"outcome": outcome, "seconds": time.process_time() - started, "bytes": peak}


def main():
    # Libraries are loaded, and the loops compiled, before the cap and the clock.
    cc.SVC().fit(*tall(20))
    cc.SoftMarginPrimal().solve(*tall(20)).exact()
    with open("/proc/self/statm") as pages:
        cap = int(pages.read().split()[0]) * resource.getpagesize() + HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for name in sys.argv[1:] or PROBES:
        print(json.dumps([name, measure(*PROBES[name][:2])]), flush=True)


if __name__ == "__main__":
    main()
