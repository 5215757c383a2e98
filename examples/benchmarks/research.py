"""cc.sweep and cc.leave_one_out against plain solves, in process CPU time on one thread.

The targets: a sweep of 20 values costs at most 6 single solves, and leave-one-out on 1,000 rows is
20 times faster than refitting. A single solve takes the default route, and is also timed natively.
"""

import copy
import time
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from harness import print_table

import cvxclass as cc

ROWS, REFITS = 1_000, 5
RBF = cc.RBF(0.05)
COSTS = {"C": np.geomspace(0.01, 10, 20)}


@dataclass(repr=False)
class UsersHuberHinge(cc.Formulation):
    """A statement that the library knows nothing about."""

    C: float = 1.0

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        loss = cp.huber(cp.pos(1 - cp.multiply(data.y, data.X @ w + b)))
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ loss))


CASES = [
    (cc.SoftMarginPrimal(), COSTS),
    (cc.SquaredHinge(), COSTS),
    (cc.Logistic(), COSTS),
    (cc.L1SVM(), COSTS),
    (cc.NuSVM(), {"nu": np.linspace(0.35, 0.8, 20)}),
    (UsersHuberHinge(), COSTS),
    (cc.SoftMarginPrimal(kernel=RBF), COSTS),
    (cc.SquaredHinge(kernel=RBF), COSTS),
]


def seconds(function, *arguments, **keywords):
    start = time.process_time()
    function(*arguments, n_jobs=1, **keywords)
    return time.process_time() - start


def measure(form, parameter, X, y):
    ((name, values),) = parameter.items()
    forms = [copy.copy(form).set_params(**{name: value}) for value in values[2::4]]
    cc.sweep(form, X, y, **{name: values[:2]})  # Compiles the solvers.
    cc.leave_one_out(form, X[:100], y[:100])
    form.solve(X, y)
    sweep = seconds(cc.sweep, form, X, y, **parameter)
    left_out = seconds(cc.leave_one_out, form, X, y)
    singles, refits = [], []
    for solver in (None, "native"):
        singles.append(np.mean([seconds(each.solve, X, y, solver=solver) for each in forms]))
        fewer = [(np.delete(X, row, axis=0), np.delete(y, row)) for row in range(REFITS)]
        refits.append(ROWS * np.mean([seconds(form.solve, *rows, solver=solver) for rows in fewer]))
    return [repr(form), *(sweep / t for t in singles), *(t / left_out for t in refits)]


if __name__ == "__main__":
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 20))
    y = np.sign(X[:, 0] + X[:, 1] + 0.5 * random.normal(size=ROWS))
    header = [
        "problem",
        "sweep, in solves",
        "in native solves",
        "leave-one-out gain",
        "over native",
    ]
    print_table(header, (measure(*case, X, y) for case in CASES))
