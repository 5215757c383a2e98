"""Regularised least squares in closed form: min ½|w|² + Σ C weight (y - f)²."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, qr, solve_triangular

from cvxclass.core.arrays import EPS, Floats, dense
from cvxclass.core.errors import TooLarge
from cvxclass.kernels.spaces import MAX_GRAM_ROWS, FeatureSpace
from cvxclass.model.svm import SVM, Point

#: The most entries of the stacked matrix that is factorised when the rows have coordinates.
MAX_ENTRIES = 200_000_000


def solve_least_squares(problem: SVM) -> Point:
    """The optimum, from the smaller of its two linear systems."""
    space, n = problem.space, len(problem.y)
    if isinstance(space, FeatureSpace):
        d = space.Z.shape[1]
        if d <= max(n, 300) and (n + d) * d <= MAX_ENTRIES:
            return _by_features(problem, space)
    if n > MAX_GRAM_ROWS:
        raise TooLarge(
            f"The squared loss needs a linear system in {n:,} unknowns, past the limit of "
            f"{MAX_GRAM_ROWS:,}. Use fewer rows, or the hinge loss, which needs no such system."
        )
    return _by_gram(problem, space.gram())


def _by_features(problem: SVM, space: FeatureSpace) -> Point:
    Z = dense(space.Z)
    y, price, d = problem.y, 2 * problem.upper, Z.shape[1]
    share = price / price.sum() * problem.fit_intercept
    mean, level, root = share @ Z, float(share @ y), np.sqrt(price)
    # In LAPACK's order, Q takes the place of this matrix, and no copy is made.
    stacked = np.empty((len(y) + d, d), order="F")
    stacked[len(y) :] = np.eye(d)
    top = np.subtract(Z, mean, out=stacked[: len(y)])
    top *= root[:, None]
    Q, R = qr(stacked, mode="economic", overwrite_a=True, check_finite=False)
    # Refining c and w together, through Q, never squares the features' condition number.
    w, offset, c, Q = np.zeros(d), level, np.zeros(len(y)), Q[: len(y)]
    for step in range(8):
        misfit, total = y - Z @ w - offset - c / price, float(c.sum()) * problem.fit_intercept
        # In the end the misfit is only rounding, and a large price would keep stirring it into c.
        misfit *= step < 6
        shift = float(share @ misfit) + total / price.sum()
        misfit = root * (misfit - shift)
        implied, floor = space.combine(c)
        excess = implied - total * mean - w
        # Chasing what is only the rounding of that sum would put larger errors into c.
        along = misfit @ Q + solve_triangular(R, excess * (abs(excess) > floor / 4), trans="T")
        dw = solve_triangular(R, along)
        w, offset, c = w + dw, offset + shift - float(mean @ dw), c + root * (misfit - Q @ along)
        # At the optimum ‖c / root‖ ≤ ‖root‖, as at w = 0. Far past that, refinement has diverged.
        if EPS * np.abs(c / root).max() > np.linalg.norm(root):
            break
    return Point(y * c, offset, w)


def _by_gram(problem: SVM, K: Floats) -> Point:
    y, ridge = problem.y, 1 / (2 * problem.upper)
    system = K.copy()
    # The second term keeps the factor real; refinement against K itself removes its effect.
    system.flat[:: len(y) + 1] += ridge + 64 * EPS * np.linalg.norm(K)
    factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
    ones = cho_solve(factor, np.ones(len(y)), check_finite=False)
    c, offset = np.zeros(len(y)), 0.0
    for _ in range(6):
        step = cho_solve(factor, y - offset - K @ c - ridge * c, check_finite=False)
        shift = float((c + step).sum() / ones.sum()) * problem.fit_intercept
        c, offset = c + step - shift * ones, offset + shift
    return Point(y * c, offset)
