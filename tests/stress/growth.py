"""Time and peak memory of the main routes, at a usual size and at ten times as many rows."""

import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np
import scipy.sparse as sp

import cvxclass as cc


def clouds(n, d, k=2):
    rng, y = np.random.default_rng(0), np.arange(n) % k
    X = rng.normal(size=(n, d))
    X[np.arange(n), y] += 2.5
    return X, y


def words(n, d):
    rng = np.random.default_rng(0)
    columns = (d * rng.random(50 * n) ** 3).astype(int)
    X = sp.csr_array((np.full(50 * n, 50**-0.5), (np.arange(50 * n) // 50, columns)), (n, d))
    return X, X @ rng.normal(size=d) > 0


def stated(form):
    return partial(form.solve, solver="CLARABEL")


#: The call, the usual number of rows, and the data.
ROUTES = {
    "SVC, RBF, 20 features": (cc.SVC().fit, 5_000, partial(clouds, d=20)),
    "SVC, RBF, 10 classes": (cc.SVC().fit, 3_000, partial(clouds, d=20, k=10)),
    "SVC, linear, 50 features": (cc.SVC(kernel="linear").fit, 50_000, partial(clouds, d=50)),
    "SVC, linear, 50,000 sparse": (cc.SVC(kernel="linear").fit, 1_000, partial(words, d=50_000)),
    "Clarabel, linear primal": (stated(cc.SoftMarginPrimal()), 2_000, partial(clouds, d=20)),
    "Clarabel, RBF dual": (stated(cc.WolfeDual(1.0, cc.RBF(0.05))), 150, partial(clouds, d=20)),
    "L1SVM, 20 features": (cc.L1SVM().solve, 5_000, partial(clouds, d=20)),
    "Logistic, 50 features": (cc.Logistic().solve, 50_000, partial(clouds, d=50)),
    "NuSVM, RBF": (cc.NuSVM(0.3, cc.RBF(0.05)).solve, 5_000, partial(clouds, d=20)),
    "Logistic, RBF": (cc.Logistic(1.0, cc.RBF(0.05)).solve, 2_000, partial(clouds, d=20)),
    "CrammerSinger, 10 classes": (cc.CrammerSinger().solve, 3_000, partial(clouds, d=20, k=10)),
    "Derived dual of SquaredHinge": (
        lambda *data: cc.SquaredHinge().dual().solve(*data),
        2_000,
        partial(clouds, d=20),
    ),
    "LDA, 50 features": (cc.LDA().fit, 100_000, partial(clouds, d=50, k=10)),
    "QDA, 50 features": (cc.QDA().fit, 100_000, partial(clouds, d=50, k=10)),
    "PCA, 50 features": (cc.PCA(10).fit, 100_000, partial(clouds, d=50)),
}


def measure(name):
    call, usual, make = ROUTES[name]
    call(*make(usual))
    cells = [name, f"{usual:,}"]
    for n in (usual, 10 * usual):
        data, started = make(n), time.perf_counter()
        call(*data)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        cells += [f"{time.perf_counter() - started:.2g} s", f"{peak:,.0f} MB"]
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        # A process has only one peak, so each route gets its own.
        for route in ROUTES:
            subprocess.run([sys.executable, __file__, route], check=True)
