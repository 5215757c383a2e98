"""Calls past each size limit, under a memory cap. Prints a line of JSON about each."""

import contextlib
import dataclasses
import io
import json
import resource
import sys
import tempfile
import time
import tracemalloc
from functools import partial

import large_files
import numpy as np
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from stress_trials import Hang, guarded

import cvxclass as cc
from cvxclass import cli

#: Address space beyond what the imports took. Every call below would need more.
HEADROOM = 1_500_000_000


def tall(n, d=2, k=2):
    return np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % k


def sparse(n, d, k=2):
    rows = np.arange(n)
    return sp.csr_array((1.0 + rows % 7, (rows, rows * 7919 % d)), shape=(n, d)), rows % k


def tangled(n):
    return sp.random_array((n, n), density=8 / n, format="csr", rng=0), np.arange(n) % 2


def spread(n, k):
    X, y = tall(n, 2, k)
    return X + 9 * np.c_[y % 7, y // 7], y


def dot(A, B):
    return A @ B.T


def solved(recipe, *sizes):
    return (cc.WolfeDual().solve(*recipe(*sizes), solver="native"),)


def fitted(model, recipe, *sizes):
    X, y = recipe(*sizes)
    return model.fit(X, y), X, y


def on_the_margin(n):
    """Orthogonal rows, all of which lie on the margin."""
    return sp.eye_array(n, format="csr") * 2.0, np.arange(n) % 2


def many_columns(n, d):
    columns = np.arange(d)
    return sp.csr_array((np.ones(d), (columns % n, columns))), np.arange(n) % 2


def past_the_arrays_limit():
    (solution,) = solved(tall, 20)
    # A view of one number, which takes no memory until it is written.
    values = solution.values | {"huge": np.broadcast_to(0.0, 300_000_000)}
    return dataclasses.replace(solution, values=values), "saved"


def command(*words):
    """Run the command line, and turn its one line of refusal back into an exception."""
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(None):
        status = cli.main(words)
    if status:
        (line,) = said.getvalue().splitlines()
        raise (cc.TooLarge if status == 2 and "limit" in line else ValueError)(line)


def of_rows(function, *arguments, **options):
    return lambda X, y: function(X, *arguments, **options)


def drawn(figure):
    return lambda *data: figure(*data, ax=Figure().subplots())


RBF, CLARABEL = cc.RBF(1.0), {"solver": "CLARABEL"}
#: For each limit: the call, its data, and words that its message must offer as the way out.
PROBES = {
    "CVXPY with a kernel": (
        partial(cc.WolfeDual(1.0, RBF).solve, **CLARABEL), (tall, 50_000), "native"),
    "CVXPY without a kernel": (
        partial(cc.SoftMarginPrimal().solve, **CLARABEL), (sparse, 2_000_000, 9), "native"),
    "CVXPY on rows that fill its factor": (
        partial(cc.SoftMarginPrimal().solve, **CLARABEL), (tangled, 100_000), "native"),
    "a stated program": (cc.SoftMarginPrimal(1.0, RBF).program, (tall, 50_000), "native"),
    "a variant with a kernel": (
        partial(cc.NuSVM(0.5, RBF).solve, **CLARABEL), (tall, 50_000), "fewer rows"),
    "a variant without a kernel": (
        partial(cc.RobustSVM().solve, **CLARABEL), (sparse, 2_000_000, 9), "fewer rows"),
    "all classes at once": (
        partial(cc.CrammerSinger().solve, **CLARABEL), (tall, 20_000, 50, 500), "SVC"),
    "a derivative": (
        lambda X, y: cc.Logistic().solve(X, y).derivative("sample_weight"), (tall, 5_000), "fewer"),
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
        of_rows(cc.theory.gram_spectrum, RBF), (tall, 50_000), "sample"),
    "eigenvalues of wide rows": (
        of_rows(cc.theory.gram_spectrum), (sparse, 50_000, 40_000), "sample"),
    "Mercer's test": (of_rows(cc.theory.mercer_test, cc.Tanh()), (tall, 50_000), "sample"),
    "Mercer's spectrum": (partial(cc.theory.mercer_spectrum, RBF, count=10**6), (tuple,), "fewer"),
    "Fourier's": (partial(cc.theory.fourier_spectrum, RBF, count=10**9), (tuple,), "fewer"),
    "monomials": (
        of_rows(cc.theory.polynomial_features, cc.Polynomial(9)), (tall, 9, 50), "kernel itself"),
    "values of monomials": (
        of_rows(cc.theory.polynomial_features, cc.Polynomial(3)), (tall, 20_000, 50), "itself"),
    "points to shatter": (of_rows(cc.theory.shatter), (tall, 50_000), "some of them"),
    "values to shatter": (of_rows(cc.theory.shatter), (many_columns, 900, 300_000), "fewer"),
    "stating a ball": (of_rows(cc.theory.ball_program, RBF), (tall, 50_000), "smallest_ball"),
    "uniqueness": (cc.Solution.uniqueness, (solved, on_the_margin, 20_000), "fewer rows"),
    "classes in a figure": (drawn(cc.plot.fisher_vs_pca), (tall, 50_000, 2, 20_000), "Select"),
    "features of regions": (
        drawn(cc.plot.regions), (fitted, cc.NearestMean(), many_columns, 20, 10**6), "boundary"),
    "a scree plot": (of_rows(drawn(cc.plot.scree)), (sparse, 50_000, 50_000), "select features"),
    "a spectrum's figure": (
        of_rows(cc.plot.spectrum, RBF, max_rows=10**6), (tall, 50_000), "sample"),
    "iterates": (
        partial(cc.plot.convergence, cc.WolfeDual(1.0, RBF)), (tall, 50_000), "native"),
    "equivalence as stated": (
        partial(cc.check_equivalence, kernel=RBF, **CLARABEL), (tall, 50_000), "native"),
    "leaving out, squared loss": (
        partial(cc.leave_one_out, cc.RKHS(0.1, "squared", RBF)), (tall, 50_000), "hinge"),
    "leaving out, LDA": (
        partial(cc.leave_one_out, cc.LDA()), (sparse, 50_000, 50_000), "select features"),
    "a data file": (cc.read_data, (large_files.hollow,), "pass the arrays"),
    "columns of a table": (cc.read_data, (large_files.wide_table,), "pass the arrays"),
    "features of LIBSVM text": (cc.read_data, (large_files.far_index,), "pass the arrays"),
    "arrays of an .npz": (cc.read_data, (large_files.vast_arrays,), "pass the arrays"),
    "a workbook unpacked": (cc.read_data, (large_files.vast_workbook,), "pass the arrays"),
    "cells of a sheet": (cc.read_data, (large_files.far_cells,), "pass the arrays"),
    "a LIBSVM model": (cc.read_libsvm_model, (large_files.hollow,), "limit"),
    "arrays to save": (cc.save, (past_the_arrays_limit,), "store the arrays"),
    "a file to load": (cc.load, (large_files.hollow,), "limit"),
    "arrays to load": (cc.load, (large_files.vast_solution, "weights.npy"), "store the arrays"),
    "JSON to load": (cc.load, (large_files.vast_solution, "solution.json"), "store the arrays"),
    "check, a file": (partial(command, "check"), (large_files.hollow,), "Save a part"),
    "check, as stated": (
        partial(command, "check", "--kernel", "rbf", "--solver", "CLARABEL"),
        (large_files.arrays, *tall(50_000)), "--solver"),
    "audit, a file": (partial(command, "audit"), (large_files.hollow,), "limit"),
}  # fmt: skip

#: Calls that have no limit, on data whose dense or N x N matrix would not fit under the cap.
UNLIMITED = {
    "comparing": (lambda s: cc.compare(s, s), (solved, on_the_margin, 20_000)),
    "equivalence": (partial(cc.check_equivalence, kernel=cc.RBF(0.01)), (spread, 20_000, 2)),
    "an audit of hashed features": (cc.audit, (fitted, LogisticRegression(), sparse, 600, 500_000)),
    "an audit of many pairs": (cc.audit, (fitted, cc.SVC(kernel="linear"), spread, 80_000, 16)),
    "a boundary among many rows": (drawn(cc.plot.boundary), (solved, tall, 20_000, 3)),
    "hulls among many features": (drawn(cc.plot.hulls), (solved, sparse, 600, 10**6)),
    "regions among many features": (
        drawn(cc.plot.regions), (fitted, cc.NearestMean(), sparse, 300, 10**6)),
    "regions of many classes": (drawn(cc.plot.regions), (fitted, cc.LDA(), spread, 2_000, 40)),
}  # fmt: skip


def measure(call, recipe):
    data = recipe[0](*recipe[1:])
    started, outcome = time.process_time(), "returned"
    tracemalloc.start()
    try:
        with guarded(20):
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
    calls = PROBES | UNLIMITED
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or calls:
            print(json.dumps([name, measure(*calls[name][:2])]), flush=True)


if __name__ == "__main__":
    main()
