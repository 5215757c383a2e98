"""The exact finish: from any approximate multipliers to a point whose zeros are zeros.

Each round takes the free rows and those nearest to breaking a condition, solves their problem
exactly, and brings every row's residual up to date.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block, OnRay, ascend
from cvxclass.solvers.basis import Basis, FeatureBasis, GramBasis
from cvxclass.solvers.options import Budget

#: A multiplier relatively this close to a bound is tried on the bound before it is believed.
SUSPICIOUS = 1e-8
#: The most rows in one block. Its Gram matrix and factor take about 5 GB.
MAX_BLOCK_ROWS = 16_000

#: A quicker method for a block with its Gram matrix; it says whether it succeeded.
Shortcut = Callable[[Floats, Block], bool]


def target_violation(tol: float) -> float:
    """The violation of the margin conditions at which the gap is safely under tol."""
    return min(tol, 1e-7) / 10


class Iterate:
    """Multipliers of one problem, with w and the residuals kept in step."""

    def __init__(self, problem: SVM, a: Floats, w: Any = None, residual: Any = None) -> None:
        self.problem, self.a, self.w, self.residual = problem, a, w, residual
        self.travelled = 0.0 if residual is not None else np.inf
        self.move_to(a)

    def move_to(self, a: Floats, dw: Any = None) -> None:
        """Take new multipliers. ``dw`` is their effect on w, if a solver knows it more exactly."""
        problem, space, change = self.problem, self.problem.space, a - self.a
        self.a = a
        if isinstance(space, FeatureSpace):
            implied, floor = space.combine(a)
            if self.w is None:
                self.w = implied
            w = self.w + (space.combine(change)[0] if dw is None else dw)
            # Within its rounding, Σ α y x says less about w than the margin conditions do.
            self.w = np.where(np.abs(w - implied) > floor / 2, implied, w)
            self.residual, self.error = problem.y - space.Z @ self.w, space.value_error(self.w)
            return
        self.travelled += float(np.abs(change).sum())
        # Updates carry the rounding of the multipliers that they passed through.
        if self.travelled > np.abs(a).sum():
            self.residual, self.travelled = problem.y - problem.times(a), 0.0
        elif change.any():
            self.residual = self.residual - problem.times(change)
        self.error = problem.product_error(a)

    def shortfall(self) -> Floats:
        """The residuals, with outlying rows aimed beyond the margin by half their rounding error.

        Such an error costs C times itself on the wrong side, but only α times itself beyond.
        """
        size, error = np.abs(self.a), self.error
        if not error.max() > 1e-11:
            return self.residual
        outlying = (error > 1e-11) & (error * size.sum() > 100 * (size @ error))
        return self.residual + self.problem.y * np.where(outlying, error / 2, 0)

    def offset(self) -> float:
        return float(multipliers.offsets(self.problem, self.a, self.shortfall(), self.error / 4)[0])

    def dual(self) -> float:
        size = np.abs(self.a).sum()
        norm_squared = size - self.a @ self.residual if self.w is None else self.w @ self.w
        return float(size - norm_squared / 2)

    def point(self) -> Point:
        return Point(np.abs(self.a), self.offset(), self.w)


def improve(
    iterate: Iterate,
    tol: float,
    budget: Budget,
    ceiling: float,
    on_ray: OnRay | None,
    shortcut: Shortcut | None,
    block_rows: int,
) -> None:
    """Improve the iterate until no row breaks a condition.

    It also stops once nothing more is gained, or the dual value passes the ceiling.
    """
    problem, target = iterate.problem, target_violation(tol)
    best_dual, least_violation, idle, trials, solved = -np.inf, np.inf, 0, 0, shortcut is not None
    to_halve = np.inf
    while not budget.exhausted and idle < 8:
        if (a := multipliers.balanced(problem, iterate.a)) is not iterate.a:
            iterate.move_to(a)
        tolerance, residual = target + iterate.error / 4, iterate.shortfall()
        excess = residual - iterate.offset()
        worst = float((multipliers.violations(problem, a, excess) / tolerance).max())
        if worst <= 1 and solved:
            tidy = multipliers.snapped(problem, a, SUSPICIOUS / 1000**trials)
            if trials == 3 or np.array_equal(tidy, a):
                break
            iterate.move_to(tidy)
            trials, solved = trials + 1, shortcut is not None
            least_violation = to_halve = np.inf
            continue
        if not np.isfinite(worst) and worst != -np.inf:
            break
        dual, noise = iterate.dual(), float(np.abs(a) @ iterate.error)
        if dual - noise > ceiling:
            break
        # Slow but steady progress counts: the violation has several rounds in which to halve.
        gained = dual > best_dual + noise or worst < to_halve / 2
        idle, to_halve = (0, min(worst, least_violation)) if gained else (idle + 1, to_halve)
        free = int(np.count_nonzero((a != 0) & (np.abs(a) < problem.upper)))
        if free > block_rows / 2 and worst > least_violation / 1.2:
            # The free rows do not fit one block, and taking them in turns has stopped working.
            block_rows = min(int(1.3 * block_rows), MAX_BLOCK_ROWS)
        best_dual, least_violation = max(dual, best_dual), min(worst, least_violation)
        budget.report(partial(multipliers.estimated_gap, problem, a, iterate.residual))
        rows = _working_rows(problem, a, excess, free, block_rows)
        low, high = problem.box
        wanted = tolerance[rows] / 2
        if shortcut is None:
            # An exact method gets the last digits for nothing.
            wanted = np.minimum(wanted, 1e-13 + 8 * iterate.error[rows])
        block = Block(a[rows], residual[rows], low[rows], high[rows], wanted)
        block.enough, dw = 2 * ceiling, None
        if shortcut is None:
            dw = _solve_block(problem, rows, block, budget, on_ray, careful=idle > 0)
        elif not shortcut(problem.space.block(rows), block) or idle > 1:
            shortcut = None
        a, solved = a.copy(), True
        a[rows] = block.a
        iterate.move_to(a, dw)


def _working_rows(problem: SVM, a: Floats, excess: Floats, free: int, most: int) -> Indices:
    space = problem.space
    if isinstance(space, FeatureSpace) and not sp.issparse(space.Z):
        most = min(most, 1_000 + 4 * space.Z.shape[1])
    if len(a) <= min(400, most):
        return np.arange(len(a))
    return multipliers.working_rows(problem, a, excess, max(256, free // 2), most)


def _solve_block(
    problem: SVM, rows: Indices, block: Block, budget: Budget, on_ray: OnRay | None, careful: bool
) -> Any:
    """Run the active-set method on a block. Returns the change in w, if that was followed."""
    space, columns = problem.space, None
    basis: Basis
    if isinstance(space, FeatureSpace):
        Z = space.Z[rows]
        used = np.flatnonzero(dense(abs(Z).max(axis=0)))
        columns = used if len(used) else np.arange(1)
        entries = len(rows) * len(columns)
        # Coordinates are more exact, but for many long rows the Gram matrix is much quicker.
        if entries * min(len(rows), len(columns)) > 1e9 and not (careful and entries < 5e7):
            columns = None
    if columns is None:
        basis = GramBasis(space.block(rows), block.candidates(), problem.fit_intercept)
    else:
        coordinates = np.ascontiguousarray(dense(Z[:, columns]))
        basis = FeatureBasis(coordinates, block.candidates(), problem.fit_intercept)

    with np.errstate(over="ignore"):
        ascend(block, basis, budget, on_ray and (lambda inside, ray: on_ray(rows[inside], ray)))
    if columns is None:
        return None
    dw = np.zeros(Z.shape[1])
    dw[columns] = block.dw
    return dw
