"""Calls just past each size limit or, with --below, just within it, under a memory cap.

    python tests/stress/limit_probes.py [--below SECONDS] [NAME ...]

Prints a line of JSON about each. CI tries only the refusals: the rest takes many minutes.
"""

import argparse
import contextlib
import dataclasses
import io
import json
import os
import resource
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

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
#: The address space that a call within its limit may take.
ROOM_BELOW = 16_000_000_000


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


def one_vast_array(size):
    (solution,) = solved(tall, 20)
    # A view of one number, which takes no memory until it is written.
    values = solution.values | {"huge": np.broadcast_to(0.0, size)}
    return dataclasses.replace(solution, values=values), "saved"


def saved_and_loaded(solution, path):
    cc.save(solution, path)
    cc.load(path)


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
    "cells of a table": (cc.read_data, (large_files.ragged,), "pass the arrays"),
    "columns of a table": (cc.read_data, (large_files.table, 2, 1_100_000, "1"), "pass the arrays"),
    "features of LIBSVM text": (cc.read_data, (large_files.far_index,), "pass the arrays"),
    "arrays of an .npz": (cc.read_data, (large_files.vast_arrays,), "pass the arrays"),
    "a workbook unpacked": (cc.read_data, (large_files.vast_workbook,), "pass the arrays"),
    "cells of a sheet": (cc.read_data, (large_files.far_cells,), "pass the arrays"),
    "a LIBSVM model": (cc.read_libsvm_model, (large_files.hollow,), "limit"),
    "arrays to save": (cc.save, (one_vast_array, 300_000_000), "store the arrays"),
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

#: For each limit: a call at or just within it, and its data. The call of PROBES if there is none.
BELOW = {
    "columns, linear": (None, (sparse, 20, 50_000_000)),
    "a sparse Gram matrix": (
        cc.SVC(kernel=cc.Precomputed(assume_psd=True)).fit, (on_the_margin, 15_800)),
    "the degree": (cc.SVC(kernel="poly", degree=1_000, gamma=1e-3, coef0=1).fit, (tall, 1_000)),
    "testing a kernel": (None, (tall, 8_000)),
    "clipping a kernel": (None, (tall, 8_000)),
    "CVXPY with a kernel": (None, (tall, 5_000, 20)),
    "CVXPY without a kernel": (None, (tall, 333_000, 50)),
    "CVXPY on rows that fill its factor": (None, (tangled, 25_000)),
    "all classes at once": (None, (tall, 16_600, 50, 10)),
    "the 0/1 cost": (partial(cc.ZeroOneSVM().solve, time_limit=2), (tall, 2_000, 9_980)),
    "the squared loss": (None, (tall, 12_000)),
    "the squared loss, linear": (cc.RKHS(0.1, "squared").solve, (tall, 1_990_000, 100)),
    "pairs of classes": (None, (spread, 2_000, 500)),
    "rows of all pairs": (cc.SVC(kernel="linear").fit, (spread, 1_000_000, 50)),
    "weights of all pairs": (None, (sparse, 92, 988_000, 23)),
    "the path": (None, (tall, 12_000)),
    "an exact solution": (None, (sparse, 10, 200_000)),
    "a derivative": (None, (tall, 3_000)),
    "uniqueness": (None, (solved, on_the_margin, 6_000)),
    "covariance": (None, (tall, 8_001, 8_000)),
    "a basis of the rows": (None, (sparse, 250, 10**6)),
    "class covariances": (None, (tall, 50_000, 500, 1_000)),
    "class means": (None, (sparse, 5_000, 10**6, 250)),
    "kernel Fisher": (None, (tall, 8_000, 20)),
    "neighbours": (None, (tall, 60_000, 20)),
    "a semidefinite program": (
        lambda X, y: cc.PCA(2).fit(X).program().problem.solve("SCS"), (tall, 300, 150)),
    "eigenvalues of a Gram matrix": (None, (tall, 8_000, 20)),
    "Mercer's spectrum": (partial(cc.theory.mercer_spectrum, RBF, count=500), (tuple,)),
    "monomials": (None, (tall, 9, 13)),
    "values of monomials": (None, (tall, 4_200, 50)),
    "values to shatter": (None, (tall, 1_000, 20_000)),
    "stating a ball": (None, (tall, 5_000, 20)),
    "classes in a figure": (None, (tall, 4_000, 2, 200)),
    "features of regions": (None, (fitted, cc.NearestMean(), many_columns, 20, 500_000)),
    "a data file": (None, (large_files.table, 1_240_000, 50, "0.12345")),
    "cells of a table": (None, (large_files.table, 2_490_000, 99, "1")),
    "columns of a table": (None, (large_files.table, 4, 999_999, "0.5")),
    "features of LIBSVM text": (None, (large_files.far_index, 50_000_000)),
    "arrays of an .npz": (None, (large_files.zeros, 2_470_000, 100)),
    "cells of a sheet": (None, (large_files.far_cells, 1_220)),
    "a workbook unpacked": (None, (large_files.workbook, 180_000, 50)),
    "arrays to save": (saved_and_loaded, (one_vast_array, 249_000_000)),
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


def measure_below(name, seconds):
    """In a process of its own, which can be ended inside a library and has its own peak."""
    call, recipe = BELOW[name]
    if not (child := os.fork()):
        data, outcome = recipe[0](*recipe[1:]), "returned"
        started = time.process_time()
        resource.setrlimit(resource.RLIMIT_CPU, (int(started) + seconds,) * 2)
        try:
            (call or PROBES[name][0])(*data)
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
        found = {"outcome": outcome, "seconds": time.process_time() - started}
        Path("found.json").write_text(json.dumps(found))
        os._exit(0)
    _, status, usage = os.wait4(child, 0)
    ended = {"outcome": f"ended with status {status}", "seconds": usage.ru_utime + usage.ru_stime}
    found = ended if status else json.loads(Path("found.json").read_text())
    return found | {"bytes": usage.ru_maxrss * 1024}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--below", type=int, metavar="SECONDS", help="processor time for each call")
    parser.add_argument("names", nargs="*")
    given = parser.parse_args()
    # Libraries are loaded, and the loops compiled, before the cap and the clock.
    cc.SVC().fit(*tall(20))
    cc.SoftMarginPrimal().solve(*tall(20)).exact()
    with open("/proc/self/statm") as pages:
        cap = int(pages.read().split()[0]) * resource.getpagesize()
    cap += ROOM_BELOW if given.below else HEADROOM
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    calls = BELOW if given.below else PROBES | UNLIMITED
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in given.names or calls:
            found = measure_below(name, given.below) if given.below else measure(*calls[name][:2])
            print(json.dumps([name, found]), flush=True)


if __name__ == "__main__":
    main()
