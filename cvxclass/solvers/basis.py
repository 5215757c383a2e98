"""Linearly independent free rows, with a factorisation that follows them as they change.

With an intercept, the first row is the reference: the others are measured from it, and its
multiplier absorbs their changes, which keeps Σ α y fixed. R'R is the others' Gram matrix.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, qr_delete
from scipy.linalg.blas import dtrsv

from cvxclass.core.arrays import EPS, Floats, Indices


class Direction(NamedTuple):
    """A change ``step`` in the signed multipliers of ``rows``, and its effect on f and on w."""

    rows: Indices
    step: Floats
    effect: Floats
    dw: Any = None
    curvature: float = 0.0
    #: What joins the factorisation if the last row enters; None if that row is dependent.
    column: Any = None


class Basis:
    """What the two factorisations have in common."""

    rows: Indices
    R: Floats
    #: The size of the largest squared length, against which a curvature is small or not.
    scale: float

    def __init__(self, fit_intercept: bool) -> None:
        self.skip = int(fit_intercept)

    def newton(self, residual: Floats) -> Direction:
        """The step that makes the basis rows' residuals equal, or zero without an intercept."""
        gaps = residual[self.rows]
        t = self._solve(gaps[1:] - gaps[0] if self.skip else gaps, transposed=True)
        u = self._solve(t)
        return self._newton(np.concatenate([[-u.sum()], u]) if self.skip else u, t)

    def edge(self, row: int) -> Direction:
        """The step that raises a new row's multiplier by 1 and keeps the basis optimal."""
        raise NotImplementedError

    def add(self, row: int, column: Any = None) -> None:
        """Append a row, with the ``column`` of its edge. A reference row needs none."""
        self.rows = np.append(self.rows, row)
        if column is not None:
            size = len(self.R)
            R = np.zeros((size + 1, size + 1), order="F")
            R[:size, :size], R[:, size] = self.R, column
            self.R = R

    def remove(self, position: int) -> None:
        """Drop the row at a position of ``rows``."""
        self.rows = np.concatenate([self.rows[:position], self.rows[position + 1 :]])
        if size := len(self.R):
            if position < self.skip:
                # The next row becomes the reference, which changes only the first row of R.
                self.R[0, 1:] -= self.R[0, 0]
            Q, R = self._orthogonal(), self.R[:0, :0]
            if size > 1:
                column = max(position - self.skip, 0)
                Q, R = qr_delete(Q, self.R, column, 1, "col", True, False)
            self.Q, self.R = Q[:, : size - 1], np.asfortranarray(R[: size - 1])

    def _solve(self, vector: Floats, transposed: bool = False) -> Floats:
        return dtrsv(self.R, vector, trans=transposed) if len(vector) else vector

    def _edge_step(self, row: int, u: Floats) -> tuple[Indices, Floats]:
        rows, step = np.empty(len(self.rows) + 1, np.intp), np.empty(len(self.rows) + 1)
        rows[:-1], rows[-1] = self.rows, row
        step[0] = u.sum() - 1
        step[self.skip : -1], step[-1] = -u, 1.0
        return rows, step

    def _newton(self, step: Floats, t: Floats) -> Direction:
        raise NotImplementedError

    def _orthogonal(self) -> Floats:
        raise NotImplementedError


class GramBasis(Basis):
    """A Cholesky factor, for rows known through their Gram matrix K."""

    def __init__(self, K: Floats, candidates: Indices, fit_intercept: bool) -> None:
        super().__init__(fit_intercept)
        self.K, self.scale = K, float(K.diagonal().max())
        reference, others = candidates[: self.skip], candidates[self.skip :]
        self.rows, self.R = reference, np.zeros((0, 0), order="F")
        if not len(others):
            return
        H, size = K[others][:, others], K[others, others]
        if self.skip:
            cross, own = K[reference[0], others], K[reference[0], reference[0]]
            H -= cross[:, None]
            H -= cross - own
            size += own
        # Pivots are compared after scaling, so that a few long rows do not hide the short ones.
        size = np.sqrt(np.maximum(size, 1e-300))
        H /= size[:, None]
        H /= size
        if H.diagonal().max() > (cutoff := 1e-13 + 4 * EPS * len(H)):
            R, order, rank, _ = lapack.dpstrf(H.T, tol=cutoff, overwrite_a=True)
            order = order[:rank] - 1
            self.rows = np.concatenate([reference, others[order]])
            self.R = np.asfortranarray(np.triu(R[:rank, :rank]) * size[order])

    def edge(self, row: int) -> Direction:
        K, rows = self.K, self.rows
        cross, length = K[row].take(rows), K[row, row]
        if self.skip:
            length += K[rows[0], rows[0]] - 2 * cross[0]
            cross -= K[rows[0]].take(rows)
            cross = cross[1:] - cross[0]
        t = self._solve(cross, transposed=True)
        rows, step = self._edge_step(row, self._solve(t))
        curvature = max(float(length - t @ t), 0.0)
        noise = 8 * EPS * float(step * step @ K.diagonal().take(rows))
        column = np.append(t, curvature**0.5) if curvature > noise else None
        return Direction(rows, step, self._effect(rows, step), None, curvature, column)

    def _newton(self, step: Floats, t: Floats) -> Direction:
        return Direction(self.rows, step, self._effect(self.rows, step))

    def _effect(self, rows: Indices, step: Floats) -> Floats:
        if 3 * len(rows) < len(self.K):
            return step @ self.K.take(rows, axis=0)
        whole = np.zeros(len(self.K))
        whole[rows] = step
        return self.K @ whole

    def _orthogonal(self) -> Floats:
        # SciPy's update wants a Q to rotate; nothing reads it.
        return np.zeros(self.R.shape, order="F")


class FeatureBasis(Basis):
    """A QR factorisation, for rows with coordinates Z.

    It never squares the features, so it resolves those that differ in scale by 1e12, and it moves
    w directly, which a sum of large multipliers could not do accurately.
    """

    def __init__(self, Z: Floats, candidates: Indices, fit_intercept: bool) -> None:
        super().__init__(fit_intercept)
        self.Z, self.extent = Z, np.maximum(np.abs(Z).max(axis=0), 1e-300)
        self.scale = float(self.extent @ self.extent)
        reference, others = candidates[: self.skip], candidates[self.skip :]
        self.rows, self.R, self.Q = reference, np.zeros((0, 0), order="F"), Z[:0].T
        if not len(others):
            return
        # Independence does not depend on units, so it is decided with every feature scaled to 1.
        R, order = qr((self._relative(others) / self.extent).T, mode="r", pivoting=True)
        others = others[order[: int((np.abs(R.diagonal()) > 1e-11).sum())]]
        if len(others):
            # Householder's method keeps the small features' digits only if they come last.
            by_size = np.argsort(-self.extent, kind="stable")
            Q, R, order = qr(self._relative(others).T[by_size], mode="economic", pivoting=True)
            self.Q, self.R = Q[np.argsort(by_size)], np.asfortranarray(R)
            self.rows = np.concatenate([reference, others[order]])

    def edge(self, row: int) -> Direction:
        Q, rest = self.Q, self._relative(row)
        t = rest @ Q
        full = len(t) == len(rest)
        if not full:
            # One projection leaves rounding errors of the large features among the small ones.
            rest = rest - Q @ t
            for _ in range(2):
                again = rest @ Q
                rest, t = rest - Q @ again, t + again
        rows, step = self._edge_step(row, self._solve(t))
        if full or np.abs(rest / self.extent).max() <= 32 * EPS * np.abs(step).sum():
            return Direction(rows, step, np.zeros(len(self.Z)), np.zeros(len(rest)))
        curvature = float(rest @ rest)
        column = np.append(t, curvature**0.5), rest / curvature**0.5
        return Direction(rows, step, self.Z @ rest, rest, curvature, column)

    def add(self, row: int, column: Any = None) -> None:
        super().add(row, column and column[0])
        if column is not None:
            self.Q = np.vstack([self.Q.T, column[1]]).T

    def _relative(self, rows: Any) -> Floats:
        return self.Z[rows] - self.Z[self.rows[0]] if self.skip else self.Z[rows]

    def _newton(self, step: Floats, t: Floats) -> Direction:
        dw = self.Q @ t
        return Direction(self.rows, step, self.Z @ dw, dw)

    def _orthogonal(self) -> Floats:
        return self.Q
