"""The dual of a piecewise linear-quadratic composite, as a ``BoxQP``.

Entry k has t = f (P F + E v − y), where E is one of a few independent directions, or zero. In the
variables a = −f u / λ the dual is

    maximize  y·a − ½ a′(P K P′ + diag(λ rho / f²)) a,    Σ a E = q / λ,

so each direction is a group with a fixed sum, and the group's offset is E v. The factor f is chosen
so that a row of P picks one score, wherever that is possible.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import EPS, Floats, Indices, frozen
from cvxclass.kernels.spaces import Space
from cvxclass.model.functions import PLQ
from cvxclass.solvers.dual.representer import RepresenterForm
from cvxclass.solvers.native.box_qp import BoxQP, rescaled
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.native.working_set import SMALL

#: The most entries that do not read exactly one score. Each has its whole column of Q stored.
MAX_BORDER = 50


class BorderedQP(BoxQP):
    """Q = P K P′ + diag(extra), where all but a few rows of P are rows of the identity."""

    def __init__(self, space: Space, P: sp.csr_array, extra: Floats, *rest: object) -> None:
        super().__init__(space, *rest)  # type: ignore[arg-type]
        self.P, self.extra, self.rows = P, extra, _score_read(P)
        self.others = np.flatnonzero((self.rows < 0) | (P.sum(axis=1) != 1))
        self.rows[self.others] = 0
        self.border = P @ space.times(P[self.others].toarray().T)
        #: Each entry's column of the border, or -1.
        self.column = np.full(len(extra), -1)
        self.column[self.others] = np.arange(len(self.others))
        self.diagonal = space.diagonal[self.rows] + extra
        self.diagonal[self.others] = (
            self.border[self.others].diagonal().clip(0) + extra[self.others]
        )
        self.error_growth = np.broadcast_to(self.error_growth, len(space))[self.rows]

    def times(self, c: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(len(c)) if rows is None else rows
        P, F = self.P[rows], np.zeros(len(self.space))
        wanted = np.unique(P.indices)
        F[wanted] = self.space.times(c @ self.P, wanted)
        return P @ F + (self.extra * c)[rows]

    def block(self, rows: Indices) -> Floats:
        points = self.space.points[self.rows[rows]]
        K = self.space.kernel.matrix(points, points).astype(float, copy=False)
        return frozen(self._completed(K, rows))

    def single_block(self, cache: RowCache, rows: Indices, on_demand: bool) -> tuple[Floats, None]:
        return self._completed(cache.block(self.rows[rows]), rows), None

    def _completed(self, K: Floats, rows: Indices) -> Floats:
        for k in np.flatnonzero(self.column[rows] >= 0):
            K[k] = K[:, k] = self.border[rows, self.column[rows[k]]]
        K.flat[:: len(K) + 1] += self.extra[rows]
        return K

    def subtract(
        self, cache: RowCache, rows: Indices, change: Floats, residual: Floats, free: Floats
    ) -> None:
        plain, effect = self.column[rows] < 0, np.zeros(len(self.space))
        moved, places = np.unique(self.rows[rows[plain]], return_inverse=True)
        if len(moved):
            reused = np.bincount(places, free[plain]) > 0
            cache.subtract(moved, np.bincount(places, change[plain]), effect, reused)
        effect = effect[self.rows]
        effect[self.others] = -change[plain] @ self.border[rows[plain]]
        residual += effect - self.border[:, self.column[rows[~plain]]] @ change[~plain]
        residual[rows] -= self.extra[rows] * change


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The QP of a problem, whose entries are the ``kept`` ones of the problem, in that order.

    An entry that fits no group, such as ρ ≥ 0 in the ν-SVM, is left out with a multiplier of zero.
    The optimum is then the problem's only if that entry is slack there.
    """

    problem: RepresenterForm
    qp: BoxQP
    kept: Indices
    factor: Floats
    directions: Floats

    @classmethod
    def of(cls, problem: RepresenterForm) -> Self | None:
        """None if the dual is no such QP."""
        if not all(isinstance(g, PLQ) for g in problem.functions):
            return None
        S, D, space = problem.S, problem.D, problem.space
        single = _score_read(S) >= 0
        factor = np.where(single, S.sum(axis=1), 1.0)
        if (~single).sum() > MAX_BORDER or (
            directions := _directions(D[single] / factor[single, None])
        ) is None:
            return None
        shares = D @ np.linalg.inv(directions)
        noise = 64 * EPS * (abs(S).sum(axis=1) + np.abs(shares).sum(axis=1))
        involved = np.abs(shares) > noise[:, None]
        count, groups = involved.sum(axis=1), len(directions)
        group = np.where(count == 0, groups, involved @ np.arange(groups))
        factor = np.where(single | (count != 1), factor, (shares * involved).sum(axis=1))
        if not np.all((count <= 1) | ((problem.low <= 0) & (problem.high >= 0))):
            return None
        kept = np.flatnonzero(count <= 1)
        kept = kept[np.argsort(group[kept], kind="stable")]
        f, ends = factor[kept], np.searchsorted(group[kept], np.arange(groups), "right")
        bounds = -f * problem.low[kept] / problem.ridge, -f * problem.high[kept] / problem.ridge
        y, low, high = -problem.offset[kept] / f, np.minimum(*bounds), np.maximum(*bounds)
        extra = problem.ridge * np.concatenate([g.rho for g in problem.functions])[kept] / f**2
        sums, P = np.linalg.solve(directions.T, problem.q) / problem.ridge, S[kept]
        P.data = P.data / np.repeat(f, np.diff(P.indptr))
        if groups and ends[-1] < len(kept):
            # Entries without an equality share one with a free variable that costs nothing.
            y, extra = np.append(y, 0), np.append(extra, 0)
            low, high = np.append(low, -np.inf), np.append(high, np.inf)
            ends, sums = np.append(ends, len(y)), np.append(sums, 0)
            P.resize(len(y), len(space))
        if len(y) == single.sum() <= len(space) and single[kept].all() and not extra.any():
            qp = BoxQP(space.take(P.indices.astype(np.intp)), y, (low, high), ends, sums)
        else:
            qp = BorderedQP(space, P, extra, y, (low, high), ends, sums)
        return cls(problem, qp, kept, -f / problem.ridge, directions)

    def start(self, u: Floats) -> Floats | None:
        """A feasible a near these multipliers, or zero. None if the problem is unbounded."""
        qp, a = self.qp, np.zeros(n := len(self.qp.y))
        a[: len(self.kept)] = self.factor * u[self.kept]
        feasible = qp.balanced(a := rescaled(a, *qp.box))
        totals = np.diff(np.append(0, np.cumsum(feasible)[qp.ends - 1]))
        if (np.abs(totals - qp.sums) > n * EPS * np.abs(feasible).sum()).any():
            return None
        return feasible if a.any() else a

    def violation_for(self, gap: float) -> float:
        """A relative violation at which the relative gap is under the given one."""
        if not isinstance(qp := self.qp, BorderedQP) or len(qp.y) <= SMALL:
            return gap
        # Where the dual is strongly concave, the gap is the square of the violation.
        return max(gap, 0.03 * np.sqrt(gap * (qp.extra / (qp.diagonal + 1e-300)).min()))

    def answer(self, a: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """u and v, for a and each group's offset. A bound on a becomes exactly the bound on u."""
        problem, kept, size = self.problem, self.kept, len(self.kept)
        low, high, rising = problem.low[kept], problem.high[kept], self.factor > 0
        at_low, at_high = (a[:size] == bound[:size] for bound in self.qp.box)
        u = np.zeros(len(problem.offset))
        u[kept] = np.select(
            [np.where(rising, at_low, at_high), np.where(rising, at_high, at_low)],
            [low, high],
            np.clip(a[:size] / self.factor, low, high),
        )
        return u, np.linalg.solve(self.directions, offsets[: len(self.directions)])

    def rest_is_slack(self, u: Floats, v: Floats) -> bool:
        """Whether a multiplier of zero is optimal for each entry that was left out."""
        problem = self.problem
        if not len(rest := np.delete(np.arange(len(u)), self.kept)):
            return True
        F = np.zeros(len(problem.space))
        if np.diff(problem.S.indptr)[rest].any():
            rows = np.unique(problem.S[rest].indices)
            F[rows] = problem.space.times(problem.coefficients(u), rows)
        return not problem.each(PLQ.slope, problem.argument(F, v))[rest].any()


def _score_read(S: sp.csr_array) -> Indices:
    """For each row of S, its only column that is not zero; or -1."""
    single, columns = np.flatnonzero(np.diff(S.indptr) == 1), np.full(S.shape[0], -1)
    first = S.indptr[single]
    columns[single] = np.where(S.data[first] != 0, S.indices[first], -1)
    return columns


def _directions(E: Floats) -> Floats | None:
    """The distinct rows of E that are not zero, if they are a basis."""
    found: list[Floats] = []
    size = E.shape[1]
    left = E[E.any(axis=1)]
    while len(left) and len(found) <= size:
        found.append(left[0])
        left = left[(np.abs(left - left[0]) > 4 * EPS * np.abs(left[0])).any(axis=1)]
    if len(found) != size or (size and np.linalg.cond(found) > 1e8):
        return None
    return np.array(found).reshape(size, size)
