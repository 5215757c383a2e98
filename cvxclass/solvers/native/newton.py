"""The linear SVM with more rows than features, by the augmented Lagrangian of ``explicit``.

In the signed multipliers a = y α, the loss is max a (y − Z w − b) over their box. Once few rows
still switch bounds, active-set pivots among the rows near the margin are cheaper than Newton steps.
"""

from functools import partial

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.functions import PLQ
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.explicit.design_matrix import DesignMatrix
from cvxclass.solvers.explicit.hessian import Cholesky
from cvxclass.solvers.explicit.lagrangian import Lagrangian
from cvxclass.solvers.explicit.stacking import Equilibrated, StackedTerm
from cvxclass.solvers.native.linear_polish import Reached, negated_rows, polish_linear
from cvxclass.solvers.options import Budget

MAX_FEATURES = 1_500


def suits_newton(n: int, d: int) -> bool:
    """Whether a system in the features is small enough."""
    return d <= MAX_FEATURES and n > d


def solve_by_newton(problem: SVM, a: Floats, target: float, budget: Budget) -> Reached:
    """Signed multipliers and w, with the offset if no violation is above ``target``.

    Without one, they are near enough for the exact finish.
    """
    rows = negated_rows(problem)
    d, size = rows.storage.width, rows.width
    block = StackedTerm(PLQ(*problem.box, np.zeros(len(a))), rows, problem.y, [0], is_loss=True)
    stacked = Equilibrated(1.0 * (np.arange(size) < d), np.zeros(size), [block], np.arange(size))
    z = _hyperplane_of(problem, rows, a)
    method = Lagrangian(stacked, z, [a], partial(Cholesky, size=size), budget)
    (term,), hopeful = method.terms, True
    for _ in method.rounds(1e-9):
        # About a third as many rows have yet to switch, each far cheaper than a Newton step.
        few = term.switched < 200 + size / 2 + 15 * max(method.steps - 10, 0) and term.worst < 0.5
        if hopeful and few and np.count_nonzero(term.envelope.curvature) < 300 + 4 * size:
            if reached := polish_linear(problem, rows, term.u, term.t, target, budget):
                return reached
            hopeful = False
        if term.worst < 0.05 and (term.switched < 30 + size / 3 or method.steps >= 40):
            break
        budget.report(partial(multipliers.estimated_gap, problem, term.u, term.t))
    return (term.u, method.z[:d], None) if method.error < np.inf else (a, method.z[:d] * 0, None)


def _hyperplane_of(problem: SVM, rows: DesignMatrix, a: Floats) -> Floats:
    """(w, b) for a warm start: the multiple of Σ a x that puts the free rows on the margin."""
    z, d = np.zeros(rows.width), rows.storage.width
    if len(free := np.flatnonzero((a != 0) & (np.abs(a) < problem.upper))) > 1:
        rows.add_combination(z, -a)
        z[d:] = 0
        design = np.column_stack([rows.take(free).times(-z), np.ones((len(free), len(z) - d))])
        factor, *z[d:] = np.linalg.lstsq(design, problem.y[free])[0]
        z[:d] *= factor
    return z
