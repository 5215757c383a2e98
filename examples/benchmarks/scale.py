"""Time and peak memory of the largest fits, and the cost of the first call. Linux and macOS.

Each case runs in a process of its own.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from harness import load, print_table

import cvxclass as cc


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def mnist():
    X, y = load("mnist")
    X /= 255
    return cc.SVC(C=10), X, y


def million_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 50))
    return cc.SVC(kernel="linear"), X, X @ rng.normal(size=50) + 4 * rng.normal(size=len(X)) > 0


def warm_up():
    """Small fits that between them use every compiled function."""
    X = np.random.default_rng(0).normal(size=(1_500, 3))
    for kernel in ("rbf", "linear"):
        for rows in (slice(None), slice(90)):
            cc.SVC(kernel=kernel).fit(X[rows], np.digitize(X[rows, 0], [-1, 1])).predict(X)


def measure(case):
    if case == "first":
        X, start = np.random.default_rng(0).normal(size=(1_500, 3)), time.perf_counter()
        cc.SVC().fit(X, X[:, 0] > X[:, 1] ** 2)
        return print(f"{time.perf_counter() - start:.1f}")
    warm_up()
    idle = peak_gigabytes()
    model, X, y = {"mnist": mnist, "million": million_rows}[case]()
    start = time.perf_counter()
    report = model.fit(X, y).kkt()
    seconds, peak = time.perf_counter() - start, peak_gigabytes()
    assert report.ok
    print(f"{seconds:.1f} {X.nbytes / 1e9:.2f} {peak:.2f} {(peak - idle) * 1e9 / X.nbytes:.1f}")


def in_new_process(case, **variables):
    command = [sys.executable, __file__, case]
    return subprocess.check_output(command, env=os.environ | variables, text=True).split()


def main():
    cases = {"mnist": "mnist 60,000 x 784, RBF", "million": "1,000,000 x 50, linear"}
    header = [
        "Fit, default cache",
        "seconds",
        "X, GB",
        "process peak, GB",
        "growth, X included / X",
    ]
    print_table(header, ([title, *in_new_process(case)] for case, title in cases.items()))
    with tempfile.TemporaryDirectory() as folder:
        cold, cached = (in_new_process("first", NUMBA_CACHE_DIR=folder)[0] for _ in range(2))
    print(f"\nFirst RBF fit, imports included: {cold} s compiling, {cached} s in later processes.")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
