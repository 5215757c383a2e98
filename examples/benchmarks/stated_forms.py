"""A default solve, certificate included, against the same form hand-written in CVXPY.

The hand-written problems go to CVXPY's default solver, and their answers are not checked.
Run with --quick to stop at 500 rows.
"""

import sys
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
from harness import best_time, geometric_mean, load, print_table
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import cvxclass as cc

C = 1.0


def primal_by_hand(X, y, gamma):
    if gamma:
        values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=gamma))
        X = vectors * np.sqrt(np.maximum(values, 0))
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi))
    return cp.Problem(objective, [cp.multiply(y, X @ w + b) >= 1 - xi, xi >= 0]).solve()


def dual_by_hand(X, y, gamma):
    alpha = cp.Variable(len(y))
    if gamma:
        Q = np.outer(y, y) * rbf_kernel(X, gamma=gamma)
        norm_squared = cp.quad_form(alpha, cp.psd_wrap(Q))
    else:
        norm_squared = cp.sum_squares(X.T @ cp.multiply(y, alpha))
    objective = cp.Maximize(cp.sum(alpha) - norm_squared / 2)
    return cp.Problem(objective, [y @ alpha == 0, alpha >= 0, alpha <= C]).solve()


def rkhs_by_hand(X, y, gamma):
    n = len(y)
    c, b, xi = cp.Variable(n), cp.Variable(), cp.Variable(n)
    if gamma:
        K = rbf_kernel(X, gamma=gamma)
        f, norm_squared, link = K @ c, cp.quad_form(c, cp.psd_wrap(K)), []
    else:
        # Written with K = XX', this is far slower, which would flatter the library.
        w = cp.Variable(X.shape[1])
        f, norm_squared, link = X @ w, cp.sum_squares(w), [w == X.T @ c]
    objective = cp.Minimize(cp.sum(xi) / n + norm_squared / (2 * C * n))
    return cp.Problem(objective, [cp.multiply(y, f + b) >= 1 - xi, xi >= 0, *link]).solve()


def rows_of(name, n):
    """n shuffled rows of a set, standardised, with its classes split into two groups."""
    X, y = load(name)
    chosen = np.random.default_rng(0).permutation(len(y))[:n]
    index = np.unique(y, return_inverse=True)[1]
    return scale(X[chosen]), np.where(index[chosen] % 2, 1.0, -1.0)


def problems(name, n):
    """Each form and kernel: its name, the formulation, the rows, and the hand-written solve."""
    X, y = rows_of(name, n)
    for gamma in (None, 1 / X.shape[1]):
        dual = cc.WolfeDual(C, cc.RBF(gamma) if gamma else cc.Linear())
        for label, form, by_hand in [
            ("primal", dual.primal(), primal_by_hand),
            ("dual", dual, dual_by_hand),
            ("RKHS", dual.rkhs(n), rkhs_by_hand),
        ]:
            kernel = "RBF" if gamma else "linear"
            yield (name, n, kernel, label), form, (X, y), partial(by_hand, X, y, gamma)


def against_hand_written(sizes, ratios):
    for name, n in sizes:
        for label, form, rows, by_hand in problems(name, n):
            solution, values = form.solve(*rows), []
            ours = best_time(partial(form.solve, *rows), seconds=0.5)
            theirs = best_time(lambda f=by_hand, v=values: v.append(f()), seconds=0.5)
            ratios.setdefault(solution.solver, []).append(theirs / ours)
            error = abs(values[0] / solution.objective - 1)
            yield *label, solution.solver, ours, theirs, theirs / ours, f"{error:.0e}"


def hundred_rows():
    for name in ("heart_scale", "sonar", "spam"):
        for label, form, rows, _ in problems(name, 100):
            seconds = best_time(partial(form.solve, *rows), seconds=0.3)
            yield *label, form.solve(*rows).solver, 1000 * seconds


def main():
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    sizes = [("sonar", 200), ("ionosphere", 350), ("spam", 500)]
    if "--quick" not in sys.argv:
        sizes += [("satellite", 1000), ("svmguide1", 2000)]
    columns, ratios = ["data", "N", "kernel", "form", "route"], {}
    print_table([*columns, "ms"], hundred_rows())
    print_table(
        [*columns, "cvxclass, s", "by hand, s", "speed-up", "error by hand"],
        against_hand_written(sizes, ratios),
    )
    ratios["all"] = [ratio for part in ratios.values() for ratio in part]
    print_table(
        ["route", "problems", "speed-up, geometric mean", "least"],
        [(route, len(part), geometric_mean(part), min(part)) for route, part in ratios.items()],
    )


if __name__ == "__main__":
    main()
