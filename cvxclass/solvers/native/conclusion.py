"""The end of a linear solve: exchanges among the rows near the margin, with w kept in step."""

import dataclasses

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.native import smo
from cvxclass.solvers.native.design_matrix import DesignMatrix
from cvxclass.solvers.native.exchange import solve_by_exchanges
from cvxclass.solvers.options import Budget

#: Signed multipliers and w, with the offset if they are believed to be optimal.
Reached = tuple[Floats, Floats, float | None]
#: A violation below this is rounding, which only the exact finish can remove.
ROUNDING = 1e-6


def conclude(
    problem: SVM, rows: DesignMatrix, a: Floats, residual: Floats, target: float, budget: Budget
) -> Reached | None:
    """Go on from multipliers near the optimum. None if their Gram matrix is too ill-conditioned."""
    (low, high), paired, everything = problem.box, problem.fit_intercept, np.arange(len(a))
    a, urgency = multipliers.balanced(problem, a).copy(), np.empty((2, len(a)))
    v, offset, worst = rows.combination(a), 0.0, np.inf
    v[-1], tolerance = 0, np.array([min(target / 20, 1e-12)])
    for _ in range(12):
        free = smo.rank(a, residual, low, high, offset, urgency)
        near = multipliers.with_most_urgent(free, urgency, 50 + rows.width // 2)
        local = problem.y[near] - rows.values(near, v) - offset
        block = Block(a[near], local, low[near], high[near], tolerance)
        points = dataclasses.replace(problem.space.points[near], compiled=True)
        solve_by_exchanges(paired, budget, problem.space.kernel.matrix(points, points), block)
        if not smo.measure(block.a, block.residual, block.low, block.high, paired)[0] < ROUNDING:
            return None
        rows.add_combination(v, near, block.a - a[near])
        a[near], v[-1] = block.a, 0
        residual, before = problem.y - rows.values(everything, v), worst
        worst, offset = smo.measure(a, residual, low, high, paired)
        if worst <= target / 10 or before / 2 < worst < ROUNDING:
            break
    return multipliers.balanced(problem, a), v[:-1], offset if worst <= target else None
