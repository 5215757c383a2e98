"""Regularised least squares in closed form: min ½|w|² + Σ C weight (y - f)²."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, qr, solve_triangular

from cvxclass.arrays import EPS, Floats, dense
from cvxclass.certificates.svm_problem import SVM, Point
from cvxclass.errors import TooLarge
from cvxclass.kernels.spaces import MAX_GRAM_ROWS, FeatureSpace

#: The most entries of the stacked matrix that is factorised when the rows have coordinates.
MAX_ENTRIES = 200_000_000


def solve_least_squares(problem: SVM) -> Point:
    """The optimum, from the smaller of its two linear systems."""
    space, n = problem.space, len(problem.y)
    if isinstance(space, FeatureSpace):
        d = space.Z.shape[1]
        if d <= max(n, 300) and (n + d) * d <= MAX_ENTRIES:
            return _by_features(problem, dense(space.Z))
    if n > MAX_GRAM_ROWS:
        raise TooLarge(
            f"The squared loss needs a linear system in {n:,} unknowns, past the limit of "
            f"{MAX_GRAM_ROWS:,}. Use fewer rows, or the hinge loss, which needs no such system."
        )
    return _by_gram(problem, space.gram())


def _by_features(problem: SVM, Z: Floats) -> Point:
    y, price, d = problem.y, 2 * problem.upper, Z.shape[1]
    share = price / price.sum() * problem.fit_intercept
    mean, level, root = share @ Z, float(share @ y), np.sqrt(price)
    R = qr(np.vstack([root[:, None] * (Z - mean), np.eye(d)]), mode="raw", overwrite_a=True)[1]
    # c is an unknown of its own: where the fit is close, price (y - f) would be mostly rounding.
    w, offset, c = np.zeros(d), level, np.zeros(len(y))
    for _ in range(4):
        wanted = price * (y - Z @ w - offset)
        total = float(wanted.sum()) * problem.fit_intercept
        dw = solve_triangular(R, solve_triangular(R, wanted @ Z - total * mean - w, trans="T"))
        shift = total / price.sum() - float(mean @ dw)
        w, offset, c = w + dw, offset + shift, wanted - price * (Z @ dw + shift)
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
