"""Time every public feature, from Python and the command line, on a small and a large input.

The data is generated: skewed, correlated features of unequal scales, and unbalanced classes that
overlap. Words on the command line select the lines that contain one of them.
"""

import contextlib
import functools
import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.sparse as sp
from harness import best_time, print_table
from sklearn import datasets, multiclass, svm

import cvxclass as cc

SMALL, FEATURES = 100, 12

#: What the lines below may name. Each is built once per size, before the clock starts.
INPUTS = {
    "X": "generated(n)[0]",
    "y5": "generated(n)[1]",
    "y": "y5 < 2",
    "apart": "X + 20 * y[:, None]",
    "wide": "sp.random(n, 8 * n, 5 / n, 'csr', None, np.random.default_rng(0))",
    "rbf": "cc.RBF(0.05)",
    "primal": "cc.SoftMarginPrimal()",
    "dual": "cc.WolfeDual(kernel=rbf)",
    "p": "primal.solve(X, y)",
    "d": "dual.solve(X, y)",
    "flat": "dual.solve(X[:, :2], y)",
    "hard": "cc.HardMarginPrimal().solve(apart, y)",
    "svc": "cc.SVC().fit(X, y5)",
    "qda": "cc.QDA().fit(X, y5)",
    "wide_lda": "cc.LDA().fit(wide, y)",
    "peer": "svm.SVC().fit(X, y)",
    "rest": "multiclass.OneVsRestClassifier(svm.LinearSVC()).fit(X, y5)",
    "whole": "cc.path(X, y, C_max=10)",
    "search": "cc.SVCCV(Cs=[0.1, 1, 10]).fit(X, y)",
    "table": "pd.DataFrame(X).add_prefix('x').assign(label=y.astype(int))",
    "csv": "written(f'{n}.csv', lambda to: table.to_csv(to, index=False))",
    "xlsx": "written(f'{n}.xlsx', lambda to: table.to_excel(to, index=False))",
    "npz": "written(f'{n}.npz', lambda to: np.savez(to, X=X, y=y))",
    "libsvm": "written(f'{n}.txt', lambda to: datasets.dump_svmlight_file(X, y, to))",
    "saved": "written(f'{n}.saved', lambda to: cc.save(dual.solve(*cc.read_data(csv)), to))",
    "model": "written(f'{n}.model', lambda to: Path(to).write_text(as_libsvm(X, y)))",
}

#: The rows of the large input, and the features timed at that size. Those under None have one size.
LINES = {
    None: """
        shell("python -c 'import cvxclass'")
        shell("cvxclass --help")
        shell("cvxclass check")
        shell("cvxclass check --form NuSVM --kernel rbf")
        shell("cvxclass derive --form Logistic")
        cc.named("Q", np.eye(2))
        explorer_started()
        cc.C_from_lam(cc.lam_from_C(1.0, 100), 100)
        cc.theory.vc_bound(0.1, cc.theory.vc_dimension(12), 1000)
        cc.theory.mercer_spectrum(rbf)
        cc.theory.mercer_eigenfunctions(rbf, X[:, 0], count=2)
        cc.theory.fourier_spectrum(rbf)
        cc.theory.shatter(X[:9, :3])
        cc.ZeroOneSVM().solve(X[:20, :2], y[:20])
        cc.counterexample(cc.SoftMarginPrimal(), cc.SquaredHinge())
        cc.plot.losses()
        cc.plot.shattering(X[:4, :2])
    """,
    1_000: """
        primal.solve(X, y)
        primal.solve(X, y, solver="OSQP")
        dual.solve(X, y)
        cc.RKHS(0.01, kernel=rbf).solve(X, y)
        cc.RKHS(0.01, "squared", rbf).solve(X, y)
        cc.check_equivalence(X, y, 0.01)
        primal.subject_to(sign=lambda v: v["w"] >= 0).solve(X, y)
        Mine().solve(X, y)
        cc.L1SVM().dual().solve(X, y)
        cc.CrammerSinger().solve(X, y5)
        cc.Classifier(cc.L1SVM()).fit(X, y5)
        cc.equivalent(cc.RKHS(0.01), primal, X, y, find="C")
        p.exact()
        cc.path(X, y, C_max=10)
        cc.path(X, y, kernel=rbf, C_max=10)
        cc.LDA().fit(wide, y)
        cc.Fisher().fit(wide, y)
        cc.PCA(5).fit(wide)
        cc.leave_one_out(primal, X, y)
        cc.leave_one_out(dual, X, y)
        cc.theory.mercer_test(X, cc.Tanh(0.01, 1))
        cc.theory.gram_spectrum(X, rbf)
        cc.theory.ball_program(X, rbf)
        cc.plot.convergence(primal, X, y)
        cc.plot.path(whole)
        cc.plot.sweep(cc.sweep(cc.L1SVM(), X, y, C=[0.01, 0.1, 1]))
        cc.plot.tuning(search)
        cc.plot.gaussians(wide_lda, wide, y)
        cc.read_data(xlsx)
    """,
    3_000: """
        cc.MaxMargin().solve(apart, y)
        cc.NearestPoints().solve(apart, y)
        cc.NuSVM(0.5).solve(X, y)
        cc.OneClassSVM(0.5, rbf).solve(X)
        cc.L1SVM().solve(X, y)
        cc.RobustSVM().solve(X, y)
        cc.SquaredHinge().solve(X, y)
        cc.Logistic().solve(X, y)
        cc.SVC(kernel=cc.Polynomial(2)).fit(X, y)
        cc.SVC(kernel=cc.Precomputed()).fit(rbf(X), y)
        cc.SVC(kernel=cc.KernelFunction(rbf)).fit(X, y)
        cc.SVC(kernel="linear").fit(wide, y)
        cc.SVCCV().fit(X, y)
        d.uniqueness()
        shell(f"cvxclass check {csv} --kernel rbf --save out.saved --report out.html")
    """,
    10_000: """
        dual.solve(X, y, solver="native")
        cc.SVC().fit(X, y5)
        cc.SVC(multiclass="ovr").fit(X, y5)
        cc.SVC(multiclass="tournament").fit(X, y5)
        svc.predict(X)
        svc.kkt().to_dict()
        dual.check(X, y, alpha=d.alpha)
        cc.compare(d, d)
        cc.audit(peer, X, y)
        cc.audit(rest, X, y5)
        cc.save(d, "out.saved")
        cc.load(saved)
        cc.read_libsvm_model(model)
        cc.theory.smallest_ball(X, rbf)
        cc.theory.rkhs_norm(d)
        cc.plot.boundary(flat)
        cc.plot.boundary(d)
        cc.plot.regions(svc, X, y5)
        cc.plot.spectrum(X, rbf)
        shell(f"cvxclass audit {csv} {saved}")
    """,
    100_000: """
        primal.solve(X, y, solver="native")
        cc.HardMarginPrimal().solve(apart, y)
        primal.program(X, y).problem
        p.problem
        p.predict(X)
        p.score(X, y)
        p.kkt().points
        p.uniqueness()
        cc.NearestMean().fit(X, y5)
        cc.LDA().fit(X, y5)
        cc.QDA().fit(X, y5)
        qda.predict_proba(X)
        qda.kkt(X, y5)
        cc.leave_one_out(cc.LDA(), X, y5)
        cc.Fisher().fit_transform(X, y5)
        cc.PCA(3).fit_transform(X)
        cc.theory.empirical_risk(p, X, y)
        cc.theory.margin_bound(hard)
        cc.theory.polynomial_features(X, cc.Polynomial(2))
        cc.read_data(csv)
        cc.read_data(npz)
        cc.read_data(libsvm)
        cc.plot.boundary(p)
        cc.plot.multipliers(p)
        cc.plot.hulls(p)
        cc.plot.intercept(p)
        cc.plot.dual_objective(p)
        cc.plot.whitening(X[:, :2], y)
        cc.plot.lift(X[:, :2], y)
        cc.plot.scree(X)
        cc.plot.fisher_vs_pca(X, y)
        cc.plot.gaussians(qda, X, y5)
        shell(f"cvxclass check {npz} --json")
    """,
}


class Mine(cc.Formulation):
    """A user's problem: the hinge with the largest weight as its penalty."""

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        margins = cp.multiply(data.y, data.X @ w + b) >= 1 - xi
        return cc.Program(cp.Minimize(cp.norm_inf(w) + cp.sum(xi)), alpha=margins, mu=xi >= 0)


@functools.cache
def generated(n):
    random = np.random.default_rng(7)
    centres, mixing = random.normal(size=(5, FEATURES)), random.normal(size=(FEATURES, FEATURES))
    y = random.choice(5, n, p=[0.4, 0.25, 0.15, 0.1, 0.1])
    X = (0.6 * centres[y] + random.gumbel(size=(n, FEATURES))) @ mixing / 4
    return X * np.geomspace(0.3, 3, FEATURES), y


def written(name, write):
    write(name)
    return name


def as_libsvm(X, y):
    """A model file in which every row is a support vector."""
    head = f"svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv {len(y)}\nrho 0\n"
    head += f"label 1 -1\nnr_sv {y.sum()} {(~y).sum()}\nSV\n"
    order, rows = np.argsort(~y), io.BytesIO()
    datasets.dump_svmlight_file(X[order], 2 * y[order] - 1, rows, zero_based=False)
    return head + rows.getvalue().decode()


def command(line):
    words = shlex.split(line)
    return [sys.executable, *(words[1:] if words[0] == "python" else ["-m", *words])]


def shell(line):
    subprocess.run(command(line), check=True, stdout=subprocess.DEVNULL)


def explorer_started():
    """Until the explorer has served its page."""
    line = command("cvxclass explore --no-browser")
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = HTTPConnection(server.stdout.readline().split("http://")[1].split()[0])
            connection.request("GET", "/")
            connection.getresponse().read()
        finally:
            server.kill()


@functools.cache
def prepared(source, n):
    """The source as a function, with the inputs that it names already built."""
    names = globals() | {
        "n": n,
        "Path": Path,
        "pd": pd,
        "sp": sp,
        "svm": svm,
        "multiclass": multiclass,
    }
    words = set(re.findall(r"(?<![.\w])\w+", source))
    names |= {name: built(name, n) for name in words & set(INPUTS)}
    return functools.partial(eval, compile(source, source, "eval"), names)


@functools.cache
def built(name, n):
    return prepared(INPUTS[name], n)()


def cpu_seconds():
    return time.process_time() + os.times().children_user + os.times().children_system


def timed(source, n):
    """The best seconds on the clock and on all cores. A figure's include rendering it."""
    feature, spent = prepared(source, n), []

    def run():
        start = cpu_seconds()
        if isinstance(result := feature(), plt.Axes):
            result.figure.savefig(io.BytesIO())
            plt.close(result.figure)
        spent.append(cpu_seconds() - start)

    if n == SMALL and not source.startswith(("shell", "explorer")):
        run()  # Imports and compilation are not the feature's.
    return best_time(run, seconds=0.05, most=3), min(spent)


def rows(wanted):
    for n, lines in LINES.items():
        for source in map(str.strip, lines.strip().splitlines()):
            if not wanted or any(word in source for word in wanted):
                small = timed(source, SMALL)
                yield f"`{source}`", *small, *((f"{n:,}", *timed(source, n)) if n else ("",) * 3)


if __name__ == "__main__":
    plt.switch_backend("agg")
    header = ["Feature", f"{SMALL} rows, s", "CPU s", "Large: rows", "s", "CPU s"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print_table(header, rows(sys.argv[1:]))
