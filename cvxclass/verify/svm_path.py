"""The optima of one SVM at several C, judged together.

With t = 1 − y f, multipliers in their box and Σ α y = 0, the duality gap is

    Σ (C weight max(t, 0) − α t) + ½‖w − Σ α y x‖².

One matrix product gives it for every point. The last point, whose rounding floor is the highest,
and any whose gap is not plainly small, take the whole certificate of ``svm``.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.svm import SVM, Point
from cvxclass.verify.svm import Assessment


class PathVerdict(NamedTuple):
    """How many of the points pass before one fails, and for each f before its offset, and so on."""

    passed: int
    f: Floats
    norm_squared: Floats
    objective: Floats


def judge(
    problem: SVM, K: Any, Cs: list[float], points: Sequence[Point], tol: float
) -> PathVerdict:
    """``K`` is the matrix that the problem has lent, or None if the points have w."""
    alpha, upper = np.array([point.alpha for point in points]), np.outer(Cs, problem.data.weight)
    a, offsets = problem.y * alpha, np.array([[point.offset] for point in points])
    if K is None:
        w, Z = np.array([point.w for point in points]), problem.space.points.values
        f, norm_squared, gap = w @ Z.T, (w * w).sum(axis=1), ((w - a @ Z) ** 2).sum(axis=1) / 2
    else:
        # Most multipliers stay at zero or on their bound, where they are proportional to C.
        bounded = (alpha == upper).all(axis=0)
        others = np.flatnonzero(alpha.any(axis=0) & ~bounded)
        f = np.outer(Cs, K @ (problem.y * problem.data.weight * bounded)) + a[:, others] @ K[others]
        norm_squared, gap = np.maximum((a * f).sum(axis=1), 0), np.zeros(len(Cs))
    t = 1 - problem.y * (f + offsets)
    # The Lagrangian is stationary, so it feels only the square of any error in w or α.
    objective = norm_squared / 2 + (alpha * t).sum(axis=1)
    if K is not None:  # A negative a′Ka is rounding, which the norm has already left out.
        objective += np.minimum((a * f).sum(axis=1), 0)
    gap += (upper * np.maximum(t, 0) - alpha * t).sum(axis=1)
    plain = (gap <= tol * objective) & ((alpha >= 0) & (alpha <= upper)).all(axis=1)
    plain &= problem.fit_intercept * np.abs(a.sum(axis=1)) <= 1e-13 * alpha.sum(axis=1)
    plain[-1] = False
    doubtful = np.flatnonzero(~plain).tolist()
    failing = (k for k in doubtful if not Assessment(problem.at(Cs[k]), points[k], tol).ok[0])
    return PathVerdict(next(failing, len(Cs)), f, norm_squared, objective)
