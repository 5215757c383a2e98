"""What a formulation costs beside the same problem written by hand in CVXPY.

Both sides use the same solver at the same tolerance. Ours includes reading the data, the finish,
the certificate and the classifier. The target is a ratio of at most 1.3 from 500 rows up.
"""

import cvxpy as cp
import numpy as np
from harness import best_time, geometric_mean, load, print_table

import cvxclass as cc
from cvxclass.solvers.conic.run import ACCURATE


def by_hand(kind, X, y, solver):
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    margins, penalty = cp.multiply(y, X @ w + b), cp.sum_squares(w) / 2
    objective, constraints = {
        "L1": (cp.norm1(w) + cp.sum(xi), [margins >= 1 - xi, xi >= 0]),
        "squared hinge": (penalty + cp.sum_squares(xi), [margins >= 1 - xi]),
        "robust": (penalty + cp.sum(xi), [margins - 0.1 * cp.norm(w) >= 1 - xi, xi >= 0]),
        "logistic": (penalty + cp.sum(cp.logistic(-xi)), [xi == margins]),
    }[kind]
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver=solver, **ACCURATE[solver])


FORMULATIONS = {
    "L1": cc.L1SVM(),
    "squared hinge": cc.SquaredHinge(),
    "robust": cc.RobustSVM(),
    "logistic": cc.Logistic(),
}
SETS = [("letter", 500), ("spam", 500), ("satellite", 500), ("letter", 2000), ("spam", 2000)]


def standardised_part(name, rows):
    X, labels = load(name)
    order = np.random.default_rng(0).permutation(len(labels))[:rows]
    X, labels = X[order], np.unique(labels[order], return_inverse=True)[1]
    return (X - X.mean(0)) / np.maximum(X.std(0), 1e-12), 2.0 * (labels % 2) - 1


def measure(kind, X, y, solver):
    form = FORMULATIONS[kind]
    difference = abs(form.solve(X, y, solver=solver).objective / by_hand(kind, X, y, solver) - 1)
    calls = (lambda: form.solve(X, y, solver=solver), lambda: by_hand(kind, X, y, solver))
    # Taking turns spreads any drift in the machine's speed over both sides.
    ours, theirs = np.min([[best_time(f, seconds=0.15) for f in calls] for _ in range(3)], axis=0)
    return theirs, ours, ours / theirs, float(difference)


def rows(ratios):
    for name, count in SETS:
        X, y = standardised_part(name, count)
        cases = [(kind, "CLARABEL") for kind in FORMULATIONS] + [("squared hinge", "OSQP")]
        for kind, solver in cases:
            found = measure(kind, X, y, solver)
            ratios.append(found[2])
            yield f"{name}, {count} x {X.shape[1]}", kind, solver, *found


if __name__ == "__main__":
    ratios = []
    header = [
        "data",
        "problem",
        "solver",
        "by hand (s)",
        "cvxclass (s)",
        "ratio",
        "objectives differ",
    ]
    print_table(header, rows(ratios))
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}.")
