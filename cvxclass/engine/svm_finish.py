"""The exact finish of a standard SVM, with the verifier's tests for when to stop or refuse.

An optimum of w = 0 is only approached. It is optimal exactly when some optimal multipliers have
Σ α y x = 0, so it is returned if that sum vanishes to rounding and the point is certified.
"""

from functools import partial

import numpy as np
from scipy.linalg import lstsq

from cvxclass.core.arrays import EPS, Floats, dense
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import multipliers
from cvxclass.solvers.finish import SUSPICIOUS, Iterate, Shortcut, improve
from cvxclass.solvers.options import Budget
from cvxclass.verify.overlap import refuse_if_overlapping
from cvxclass.verify.svm import (
    DEFAULT_TOL,
    Assessment,
    Values,
    evaluate,
    least_floor,
    offset_interval,
)

#: The most free multipliers that are corrected, which bounds the least-squares problem.
MAX_CORRECTED = 1_500
#: A point whose rounding floor must be above this is not even of use as the best answer found.
HOPELESS = 1e-3


def finish(
    iterate: Iterate,
    tol: float,
    budget: Budget,
    *,
    shortcut: Shortcut | None = None,
    block_rows: int = 4_000,
) -> Point:
    """The iterate's point after the exact finish. Raises NotSeparable if no hard margin exists."""
    problem, ceiling = iterate.problem, np.inf
    on_ray = partial(refuse_if_overlapping, problem) if problem.hard else None
    # Past some dual value nothing of use is left to find, unless it is a proof of overlap.
    if not problem.hard or problem.data.kernel.separates_distinct_points:
        ceiling = max(tol, HOPELESS) / max(least_floor(problem, 1.0), 1e-300)
    improve(iterate, tol, budget, ceiling, on_ray, shortcut, block_rows)
    return iterate.point()


def assess(problem: SVM, point: Point, tol: float, budget: Budget) -> Assessment:
    """For the hinge loss, the assessment of w = 0 if that is the optimum, or else of the point."""
    found = Assessment(problem, point, tol)
    if not found.constant_is_as_good[0] or budget.exhausted:
        return found
    alpha, zeros = found.point.alpha, np.zeros(len(problem.y))
    if found.tol > DEFAULT_TOL:  # A loose answer does not show which multipliers are free.
        alpha = finish(Iterate(problem, problem.y * alpha), DEFAULT_TOL, budget).alpha
    offset = sum(offset_interval(problem, zeros)) / 2 if problem.fit_intercept else 0.0
    for _ in range(3):
        point = _constant_point(problem, alpha, offset)
        values = evaluate(problem, point)
        tol = min(found.tol, DEFAULT_TOL)
        if _sum_vanishes(values) and Assessment(problem, point, tol, values).ok[0]:
            return Assessment(problem, point, found.tol, values)
        alpha = _corrected(problem, alpha)
    return found


def constant_least_squares(problem: SVM) -> Point | None:
    """For the squared loss, the point with w = 0 and b the mean label, if that is the optimum."""
    y, cost = problem.y, problem.upper
    positive, negative = cost[y > 0].sum(), cost[y < 0].sum()
    if not problem.fit_intercept or abs(positive - negative) <= 4 * EPS * positive:
        positive = negative
    total = positive + negative
    # α = 2C (1 − y b), in a form that does not cancel.
    alpha = 4 * cost * np.where(y > 0, negative, positive) / total
    point = _constant_point(problem, alpha, float((positive - negative) / total))
    return point if _sum_vanishes(evaluate(problem, point)) else None


def _constant_point(problem: SVM, alpha: Floats, offset: float) -> Point:
    if isinstance(problem.space, FeatureSpace):
        return Point(alpha, offset, w=np.zeros(problem.space.Z.shape[1]))
    return Point(alpha, offset, c=np.zeros(len(alpha)))


def _sum_vanishes(values: Values) -> bool:
    """Whether Σ α y x, by which stationarity fails at w = 0, is within its rounding error."""
    assert values.mismatch is not None
    residual, error = values.mismatch
    return bool(np.all(residual <= error))


def _corrected(problem: SVM, alpha: Floats) -> Floats:
    """α after the least change to its free entries that makes Σ α y x and Σ α y zero."""
    a, space = multipliers.snapped(problem, problem.y * alpha, SUSPICIOUS), problem.space
    room = np.minimum(np.abs(a), problem.upper - np.abs(a))
    free = np.argsort(-room, kind="stable")[: min(np.count_nonzero(room > 0), MAX_CORRECTED)]
    if not len(free):
        return np.abs(a)
    if isinstance(space, FeatureSpace):
        used = np.flatnonzero(abs(space.Z[free]).sum(axis=0))
        matrix, residual = dense(space.Z[free][:, used]).T, space.combine(a)[0][used]
    else:
        matrix, residual = space.block(free), space.times(a, free)
    if problem.fit_intercept:
        matrix, residual = np.vstack([matrix, np.ones(len(free))]), np.append(residual, a.sum())
    size = np.maximum(np.abs(matrix).max(axis=1, initial=0), 1e-300)
    if len(size):
        a[free] -= lstsq(matrix / size[:, None], residual / size, cond=1e-12)[0]
    return np.clip(problem.y * a, 0, problem.upper)
