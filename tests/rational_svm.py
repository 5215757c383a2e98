"""An exact SVM solver for tiny problems: Lemke's method on the KKT conditions, in fractions.

It shares nothing with the library, and checks its own answer by a duality gap of exactly zero.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

exactly = np.frompyfunc(lambda value: Fraction(float(value)), 1, 1)


class Exact(NamedTuple):
    """An optimum. ``f`` leaves out b, which may be anywhere in ``b_interval``."""

    objective: Fraction
    f: np.ndarray
    b_interval: tuple[Fraction, Fraction]
    alpha: np.ndarray


def complementary(M, q):
    """A z ≥ 0 with Mz + q ≥ 0 and z'(Mz + q) = 0, or None. M must be positive semidefinite."""
    n = len(q)
    table = np.hstack([exactly(np.eye(n)), -M, exactly(-np.ones((n, 1))), q[:, None]])
    basis, entering, artificial = list(range(n)), 2 * n, 2 * n
    while True:
        column = table[:, entering] * (-1 if entering == artificial else 1)
        rows = [i for i in range(n) if column[i] > 0]
        if not rows:
            return None
        # Ties are broken lexicographically, which rules out cycling.
        least = min(table[i, -1] / column[i] for i in rows)
        rows = [i for i in rows if table[i, -1] / column[i] == least]
        row = min(rows, key=lambda i: tuple(table[i, :n] / column[i]))
        table[row] /= table[row, entering]
        for i in np.flatnonzero(table[:, entering]):
            if i != row:
                table[i] -= table[i, entering] * table[row]
        leaving, basis[row] = basis[row], entering
        if leaving == artificial:
            values = dict(zip(basis, table[:, -1], strict=True))
            return np.array([values.get(n + k, Fraction(0)) for k in range(n)])
        entering = (leaving + n) % (2 * n)


def solve_exactly(X, y, C, weight=None, fit_intercept=True, degree=None):
    """The optimum for the linear kernel, or for (x·z + 1)^degree; None if no hard margin exists."""
    X, y, n, hard = exactly(X), exactly(y), len(y), math.isinf(C)
    K = X @ X.T if degree is None else (X @ X.T + 1) ** degree
    weight = exactly(np.ones(n) if weight is None else weight)
    # The unknowns are alpha, then the slacks, then the positive and negative parts of b.
    columns = [np.zeros((n, 0))] + [np.eye(n)] * (not hard) + [np.c_[y, -y]] * fit_intercept
    A = exactly(np.hstack(columns))
    M = np.block([[np.outer(y, y) * K, A], [-A.T, exactly(np.zeros((A.shape[1],) * 2))]])
    upper = [] if hard else Fraction(C) * weight
    z = complementary(M, np.r_[exactly(-np.ones(n)), upper, exactly(np.zeros(2 * fit_intercept))])
    if z is None:
        return None
    alpha, f = z[:n], K @ (y * z[:n])

    def loss(b):
        slack = np.maximum(1 - y * (f + b), 0)
        return (math.inf if slack.any() else 0) if hard else upper @ slack

    losses = {b: loss(b) for b in (y - f if fit_intercept else [Fraction(0)])}
    best = [b for b, value in losses.items() if value == min(losses.values())]
    half_norm = (y * alpha) @ f / 2
    assert min(alpha) >= 0
    assert hard or all(alpha <= upper)
    assert y @ alpha == 0 or not fit_intercept
    assert half_norm + losses[best[0]] == sum(alpha) - half_norm
    return Exact(sum(alpha) - half_norm, f, (min(best), max(best)), alpha)
