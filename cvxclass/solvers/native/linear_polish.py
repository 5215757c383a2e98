"""The polish of a linear SVM: pivots among the rows near the margin, with w kept in step."""

import dataclasses

import numpy as np

from cvxclass.core.arrays import Floats, frozen
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.explicit.design_matrix import DesignMatrix, Storage
from cvxclass.solvers.native import smo
from cvxclass.solvers.native.box_qp import group_ends
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.options import Budget

#: Signed multipliers and w, with the offset if they are believed to be optimal.
Reached = tuple[Floats, Floats, float | None]
#: A violation below this is rounding, which only the exact finish can remove.
ROUNDING = 1e-6


def negated_rows(problem: SVM) -> DesignMatrix:
    """−[Z, 1], without the 1 if there is no intercept."""
    n, storage = len(problem.y), Storage(problem.space.points.values, lambda: problem.diagonal)
    factors = np.full((1 + problem.fit_intercept, n), -1.0)
    return DesignMatrix(storage, np.arange(n, dtype=np.uintp), factors)


def polish_linear(
    problem: SVM, rows: DesignMatrix, a: Floats, residual: Floats, target: float, budget: Budget
) -> Reached | None:
    """Go on from multipliers near the optimum. None if their Gram matrix is too ill-conditioned."""
    (low, high), d = problem.box, rows.storage.width
    a, ends = multipliers.balanced(problem, a).copy(), group_ends(problem.fit_intercept, len(a))
    v, offset, worst = np.zeros(d + 1), 0.0, np.inf
    rows.add_combination(v, -a)
    v[-1], tolerance = 0, np.array([min(target / 20, 1e-12)])
    for _ in range(12):
        near = multipliers.working_rows(problem, a, residual, 50 + d // 2, 2 * len(a))
        some = rows.take(near)
        local = problem.y[near] + some.times(v) - offset
        block = Block(a[near], local, low[near], high[near], tolerance)
        points = dataclasses.replace(problem.space.points[near], compiled=True)
        inside = np.searchsorted(near, ends)
        solve_by_pivots(frozen(problem.space.kernel.matrix(points, points)), block, inside, budget)
        if not smo.violation(block.a, block.residual, block.low, block.high, inside)[0] < ROUNDING:
            return None
        some.add_combination(v, a[near] - block.a)
        a[near], v[-1] = block.a, 0
        residual, before = problem.y + rows.times(v), worst
        worst, offsets = smo.violation(a, residual, low, high, ends)
        offset = float(offsets[0])
        if worst <= target / 10 or before / 2 < worst < ROUNDING:
            break
    return multipliers.balanced(problem, a), v[:-1], offset if worst <= target else None
