"""Linear classifiers stated by a user and solved by ``solve()``, against the tools made for them.

Our time includes reading the statement and the certificate. Each peer is the fastest tool for its
case, at its default tolerance. Its gap is the excess of the stated objective at its answer over our
certified optimum. Dense sets are standardised, and odd classes are set against even ones.

    python stated_linear.py [TABLE ...] [--sets spam dna] [--models hinge fair] [--one-core]
"""

import argparse
import time
import tracemalloc
import warnings
from collections import defaultdict
from functools import partial

import numpy as np
import scipy.sparse as sp
from harness import best_time, geometric_mean, load, print_table
from linear_models import MODELS, SPECIALISED, C, Stated, by_hand, objective_at, specialists
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import cvxclass as cc

TALL = ["svmguide1", "spam", "satellite", "dna", "letter", "usps"]
HEADER = ["data", "model", "peer", "peer (ms)", "its gap", "ours (ms)", "our gap", "ratio"]


def data(name):
    X, labels = load(name)
    y = 2.0 * (np.unique(labels, return_inverse=True)[1] % 2) - 1
    return (X if sp.issparse(X) else np.ascontiguousarray(scale(X))), y


def timed(function, seconds=0.15):
    """A call's result and its least time in milliseconds. A slow call is made only once."""
    start = time.perf_counter()
    result = function()
    once = time.perf_counter() - start
    return result, 1e3 * (once if once > 0.5 else min(once, best_time(function, seconds, 12)))


def ours(model, X, y, options):
    solve = partial(Stated(model).solve, X, y, n_jobs=options.jobs)
    solve()  # Compiles whatever this case needs.
    return timed(solve, 0.25)


def fastest_specialist(model, X, y):
    tools = specialists(model, X)
    if "skglm" in tools:
        some = np.r_[np.flatnonzero(y > 0)[:20], np.flatnonzero(y < 0)[:20]]
        tools["skglm"](X[some], y[some])  # It compiles too.
    runs = {name: timed(partial(tool, X, y), 0.05) for name, tool in tools.items()}
    name = min(runs, key=lambda name: runs[name][1])
    return name, runs[name][1], objective_at(model, X, y, *runs[name][0])


def hand_written(model, X, y):
    value, taken = timed(partial(by_hand, model, X, y))
    return "Clarabel", taken, value


def compare(sets, models, peer, options):
    """A row for each case, then the geometric means of the ratios."""
    ratios = defaultdict(list)

    def rows():
        for name in options.sets or sets:
            X, y = data(name)
            for model in options.models or models:
                if peer is hand_written or specialists(model, X):
                    tool, theirs, value = peer(model, X, y)
                    solution, taken = ours(model, X, y, options)
                    excess = (value - solution.objective) / abs(solution.objective)
                    gaps = f"{excess:.0e}" if excess < np.inf else "infeasible"
                    ratios[model].append(ratio := theirs / taken)
                    row = round(theirs), gaps, taken, f"{solution.kkt().gap:.0e}", ratio
                    yield name, model, tool, *row

    print_table(HEADER, rows())
    means = ", ".join(f"{model} {geometric_mean(found):.1f}" for model, found in ratios.items())
    overall = geometric_mean([ratio for found in ratios.values() for ratio in found])
    print(f"\nGeometric mean {overall:.2f}. By model: {means}.")


def tall(options):
    """Against specialists. Target: 4 in geometric mean, and no model under 1."""
    compare(TALL, SPECIALISED, fastest_specialist, options)


def cvxpy(options):
    """Against hand-written CVXPY, which needs minutes for usps. Target: 100 in geometric mean."""
    compare(TALL[:-1], MODELS, hand_written, options)


def wide(options):
    """Sparse or wide data, against specialists. Target: 1 in geometric mean."""
    compare(["sms_spam", "a9a", "leukemia"], SPECIALISED, fastest_specialist, options)


def restated(options):
    """A restated standard SVM against cc.SVC. Target: at most 3 ms or 20% slower."""

    def rows():
        for name in options.sets or TALL:
            X, y = data(name)
            fit = partial(cc.SVC(C=C, kernel="linear", n_jobs=options.jobs).fit, X, y)
            stated, built_in = ours("hinge", X, y, options)[1], timed(fit, 0.25)[1]
            yield name, built_in, stated, stated - built_in, stated / built_in

    print_table(["data", "cc.SVC (ms)", "restated (ms)", "difference", "ratio"], rows())


def million(options):
    """1,000,000 x 50. Target: under 3 times the hinge's time, and 4 times the data's memory."""
    random = np.random.default_rng(0)
    X = random.standard_normal((1_000_000, 50))
    y = np.sign(X @ random.standard_normal(50) / 7 + random.standard_normal(len(X)) / 2)

    def rows():
        times = {}
        for model in ["hinge", "logistic", "Huber"]:
            solve = partial(Stated(model).solve, X, y, n_jobs=options.jobs)
            tracemalloc.start()
            solve()
            memory = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
            solution, times[model] = timed(solve)
            gap = f"{solution.kkt().gap:.0e}"
            yield model, times[model] / 1e3, gap, times[model] / times["hinge"], memory

    print_table(["model", "time (s)", "gap", "time / hinge's", "memory allocated / data's"], rows())


TABLES = {table.__name__: table for table in (tall, cvxpy, wide, restated, million)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--models", nargs="+", choices=MODELS)
    parser.add_argument("--one-core", dest="jobs", action="store_const", const=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"There is no table {unknown.pop()}. Choose from {', '.join(TABLES)}.")
    warnings.simplefilter("ignore")  # The peers warn that they have not converged.
    with threadpool_limits(arguments.jobs):
        for title in arguments.tables or TABLES:
            print(f"\n## {TABLES[title].__doc__}")
            TABLES[title](arguments)
