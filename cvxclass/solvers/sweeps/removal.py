"""A row taken out of an optimum by exact pivots, for rows with few coordinates.

The pivots are those of ``active_set.ascend`` on a ``FeatureBasis``. Leave-one-out makes thousands,
each a few microseconds of arithmetic, so here they are compiled and hold no lock.
"""

import math

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block, ascend
from cvxclass.solvers.basis import FeatureBasis
from cvxclass.solvers.native.smo import subtract_rows
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.sweeps.homotopy import Geometry

# A residual that no other row can outweigh, so that its row goes all the way to zero.
PUSH = 1e12


class Removal:
    """One optimum with its factorised basis, from which each smaller problem starts."""

    def __init__(self, geometry: Geometry, C: float, a: Floats, w: Floats) -> None:
        whole, Z = geometry.problem(C), geometry.Z
        tolerance = 1e-12 + whole.space.value_error(w)  # type: ignore[union-attr]
        block = Block(a.copy(), whole.y - Z @ w[geometry.columns], *whole.box, tolerance)
        basis = FeatureBasis(Z, block.candidates(), whole.fit_intercept)
        ascend(block, basis, Budget(Options()), None)
        self.geometry, self.block, self.basis = geometry, block, basis
        self.w, self.features = w[geometry.columns] + block.dw, np.ascontiguousarray(Z.T)

    def without(self, row: int, problem: SVM) -> Point:
        """The optimum of the problem in which this row's bound is zero, if pivots find it."""
        block, basis, d = self.block, self.basis, len(self.w)
        a, r, w = block.a.copy(), block.residual.copy(), self.w.copy()
        r[row] = -PUSH * problem.y[row]
        rows, size, rank = np.zeros(d + 2, np.intp), len(basis.rows), len(basis.R)
        Q, R = np.zeros((2, d, d))
        rows[:size], Q[:rank], R[:rank, :rank] = basis.rows, basis.Q.T, basis.R
        for position in np.flatnonzero(basis.rows == row):
            size = _drop(Q, R, rows, size, basis.skip, position)
        limits = block.low, block.high, block.tolerance
        _pivot(self.features, basis.extent, Q, R, rows, size, basis.skip, a, r, w, *limits)
        np.clip(a, *problem.box, out=a)
        offset = multipliers.offsets(problem, a, r)[0]
        return Point(np.abs(a), float(offset), self.geometry.in_place(w))


@compiled(fastmath=REORDER)
def _drop(Q: Floats, R: Floats, rows: Indices, size: int, skip: int, position: int) -> int:
    """Take a row out of the basis and return its size. The lines of Q are orthonormal."""
    rank, first = size - skip, max(position - skip, 0)
    for k in range(position, size - 1):
        rows[k] = rows[k + 1]
    for j in range(1, rank * (position < skip)):
        R[0, j] -= R[0, 0]
    for i in range(rank):
        for j in range(first, rank - 1):
            R[i, j] = R[i, j + 1]
    for i in range(first, rank - 1):
        length = math.hypot(R[i, i], R[i + 1, i])
        c, s = R[i, i] / length, R[i + 1, i] / length
        for M in (Q, R):
            for j in range(len(M)):
                M[i, j], M[i + 1, j] = c * M[i, j] + s * M[i + 1, j], c * M[i + 1, j] - s * M[i, j]
        R[i + 1, i] = 0
    return size - 1


@compiled(fastmath=REORDER)
def _edge(Q: Floats, R: Floats, rank: int, rest: Floats, t: Floats, u: Floats) -> None:
    """Split ``rest`` into Q't and what is orthogonal to Q, which stays in it, and solve R u = t."""
    for i in range(rank):
        t[i] = 0
    # One projection leaves rounding errors of the large features among the small ones.
    for _ in range(3):
        for i in range(rank):
            along = 0.0
            for j in range(len(rest)):
                along += Q[i, j] * rest[j]
            for j in range(len(rest)):
                rest[j] -= along * Q[i, j]
            t[i] += along
    for i in range(rank - 1, -1, -1):
        known = 0.0
        for j in range(i + 1, rank):
            known += R[i, j] * u[j]
        u[i] = (t[i] - known) / R[i, i]


@compiled(fastmath=REORDER)
def _worst_violator(
    a: Floats, r: Floats, low: Floats, high: Floats, tolerance: Floats, level: float, basis: Indices
) -> int:
    """The row outside the basis that breaks its condition most, or -1."""
    worst, row = 0.0, -1
    for k in range(len(a)):
        excess = r[k] - level
        own = max(excess * (a[k] < high[k]), -excess * (a[k] > low[k])) - tolerance[k]
        if own > worst and k not in basis:
            worst, row = own, k
    return row


@compiled(fastmath=REORDER)
def _pivot(
    features: Floats,
    extent: Floats,
    Q: Floats,
    R: Floats,
    rows: Indices,
    size: int,
    skip: int,
    a: Floats,
    r: Floats,
    w: Floats,
    low: Floats,
    high: Floats,
    tolerance: Floats,
) -> None:
    """Update a, r and w until no row violates its condition, or patience runs out."""
    (d, n), entering = features.shape, -1
    rest, t, step, every = np.empty(d), np.empty(d), np.empty(d + 2), np.arange(d)
    for _ in range(1_000 + 50 * d):
        if size < skip:
            # With no row on the margin, b slides to the highest row that can rise.
            if entering < 0:
                entering = 0
                for k in range(n):
                    if a[k] < high[k] and (r[k] > r[entering] or a[entering] >= high[entering]):
                        entering = k
            rows[0], size, entering = entering, 1, -1
        level, rank = r[rows[0]] * skip, size - skip
        if entering < 0 or abs(r[entering] - level) <= tolerance[entering]:
            entering = _worst_violator(a, r, low, high, tolerance, level, rows[:size])
            if entering < 0:
                return
        for j in range(d):
            rest[j] = features[j, entering] - skip * features[j, rows[0]]
        _edge(Q, R, rank, rest, t, step[skip:])
        # Lowering the entering row by 1 and raising the others by their steps leaves them optimal.
        rows[size], step[size], total = entering, -1.0, 1.0
        if skip:
            step[0] = 1.0
        for k in range(skip, size):
            step[0] -= skip * step[k]
            total += abs(step[k])
        curvature, sign, independent = 0.0, -1.0 if r[entering] > level else 1.0, False
        for j in range(d * (rank < d)):
            curvature += rest[j] * rest[j]
            independent |= abs(rest[j]) > 64 * EPS * total * extent[j]
        length, blocker = abs(r[entering] - level) / curvature if independent else np.inf, -1
        for k in range(size + 1):
            rate = sign * step[k]
            room = ((high if rate > 0 else low)[rows[k]] - a[rows[k]]) / rate if rate else np.inf
            if room <= length:
                length, blocker = max(room, 0.0), k
        if not length < 1e60:
            return
        for k in range(size + 1):
            a[rows[k]] += sign * length * step[k]
        if independent and blocker < 0:
            for j in range(d):
                Q[rank, j], R[rank, j] = rest[j] / math.sqrt(curvature), 0.0
                R[j, rank] = t[j] if j < rank else 0.0
            R[rank, rank], size, entering = math.sqrt(curvature), size + 1, -1
        if independent:
            for j in range(d):
                rest[j] *= -sign * length
                w[j] += rest[j]
            subtract_rows(features, every, rest, r, 0, n)
        if blocker >= 0:
            a[rows[blocker]] = (high if sign * step[blocker] > 0 else low)[rows[blocker]]
            if blocker == size:
                entering = -1
            else:
                size = _drop(Q, R, rows, size, skip, blocker)
