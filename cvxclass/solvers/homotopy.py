"""The SVM's optimum followed as C grows: the parametric form of ``active_set``.

Rows outside the basis keep a fixed share of their bound, so they move in proportion to C. The basis
rows move so as to stay on the margin. A row that depends linearly on them keeps its value of f and
never has to enter, which is how duplicate rows and singular kernels are carried.
"""

from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices, dense
from cvxclass.kernels.spaces import MAX_MONOMIALS, FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.basis import Direction, FeatureBasis, GramBasis
from cvxclass.solvers.finish import Iterate

#: Rounding in the rates grows with the step, so they are found afresh when C grows this many times.
GROWTH = 8


def coordinates_or_gram(problem: SVM) -> tuple[Any, Any]:
    """The rows' coordinates if those are few, or else their Gram matrix. The other is None."""
    space, most = problem.space, min(max(len(problem.y), MAX_MONOMIALS), 1_000)
    if isinstance(space, FeatureSpace) and space.Z.shape[1] <= most:
        return np.ascontiguousarray(dense(space.Z)), None
    return None, problem.lend()


class Tracker:
    """An optimum, its basis, and the rates da, df and dw at which a, f and w change with C."""

    df: Floats
    dw: Any
    #: Where the rates were last found from the data, and the largest df in use since.
    found_at: float
    peak: float

    def __init__(self, problem: SVM, Z: Any, K: Any, point: Point) -> None:
        self.problem, self.Z, self.K, self.C = problem, Z, K, problem.C
        self.a, self.w = problem.y * point.alpha, point.w if K is None else None
        self.length, (low, high) = np.sqrt(problem.diagonal), problem.box
        #: The rates of the bounds.
        self.low, self.high = problem.at(1.0).box
        self.da = np.select([self.a == low, self.a == high], [self.low, self.high], self.a / self.C)
        state = Block(self.a, self.a, low, high, self.a).candidates(), problem.fit_intercept
        self.basis = FeatureBasis(Z, *state) if K is None else GramBasis(K, *state)
        #: Rows found to depend on the basis since it last shrank.
        self.dependent = np.zeros(len(self.a), bool)
        self.refresh()

    def refresh(self) -> None:
        """Compute again from the data what the updates have been carrying."""
        iterate, basis = Iterate(self.problem.at(self.C), self.a.copy(), self.w), self.basis
        self.residual, self.w = iterate.residual, iterate.w if self.K is None else None
        if basis.skip and not len(basis.rows):
            self._choose_reference(rising=True)
        if self.K is None and len(basis.rows) > basis.skip:
            # The rounding in Σ α y x has moved the basis rows off the margin.
            newton = basis.newton(self.residual)
            self.a[basis.rows] += newton.step
            self.residual, self.w = self.residual - newton.effect, self.w + newton.dw
        self._find_rates()

    def advance(self, C_max: float) -> None:
        """Go to the next change of basis and make it, or stop at C_max."""
        rows = self.basis.rows
        leaving, position, bound = self._next_to_leave(rows)
        entering, row, drift = self._next_to_enter(rows)
        length = min(leaving, entering, C_max - self.C)
        if self.peak and (self.C + length > GROWTH * self.found_at or length * self.peak > 500):
            self._find_rates()
            return self.advance(C_max)
        self.peak, arrived = max(self.peak, np.abs(self.df).max()), length == C_max - self.C
        if length > 0:
            self._move(rows, length, C_max if arrived else self.C + length)
        if arrived:
            return
        if leaving <= entering:
            self._leave(position, bound)
        else:
            self._enter(row, drift)

    def point(self) -> Point:
        """The optimum at C. If no multiplier is free, b is the middle of its interval."""
        alpha, rows, upper = np.abs(self.a), self.basis.rows, self.C * self.problem.data.weight
        # A degenerate basis row follows its bound only to within the rounding of the rates.
        threshold = 1e-11 * np.minimum(upper[rows], alpha.max() * self._shortness(rows))
        inside = np.where(upper[rows] - alpha[rows] <= threshold, upper[rows], alpha[rows])
        alpha[rows] = inside * (inside > threshold)
        if not self.basis.skip:
            return Point(alpha, 0.0, self.w)
        if ((alpha > 0) & (alpha < upper)).any():
            return Point(alpha, self.residual[rows[0]], self.w)
        rising = (alpha > 0) != (self.problem.y > 0)
        least, most = self.residual[rising].max(), self.residual[~rising].min()
        return Point(alpha, (least + most) / 2, self.w)

    def _shortness(self, rows: Indices) -> Floats:
        """At most 1, and small for a row so long that a tiny multiplier of it still matters."""
        size = np.abs(self.a)
        typical = float(size @ self.length) / (float(size.sum()) or 1.0)
        return typical / np.maximum(self.length[rows], typical or 1.0)

    def _find_rates(self) -> None:
        basis, rows = self.basis, self.basis.rows
        self.found_at, self.peak = self.C, 0.0
        self.da[rows] = 0
        self.da[rows[: basis.skip]] = -self.da.sum()
        self.dw = self.da @ self.Z if self.K is None else None
        self.df = self.Z @ self.dw if self.K is None else self.K @ self.da
        # The bounded rows' part of Σ α y x mostly cancels. Further steps remove its rounding.
        for _ in range((4 if self.K is None else 1) * (len(rows) > basis.skip)):
            self._add_to_rates(basis.newton(-self.df), 1.0)
            if self.K is None:
                self.dw *= len(basis.R) < len(self.dw)  # A full basis fixes w.
                self.df = self.Z @ self.dw

    def _add_to_rates(self, direction: Direction, amount: float) -> None:
        self.da[direction.rows] += amount * direction.step
        self.df += amount * direction.effect
        if direction.dw is not None:
            self.dw += amount * direction.dw

    def _next_to_leave(self, rows: Indices) -> tuple[float, int, float]:
        """How far C can grow before a basis row meets a bound, which row, and the bound's rate."""
        if not len(rows):
            return np.inf, 0, 0.0
        rate, high = self.da[rows], self.high[rows]
        bound = np.where(rate > high, high, self.low[rows])
        closing = np.where(rate > high, rate - high, np.minimum(rate - bound, 0))
        moving = np.abs(closing) > 8 * EPS * np.abs(self.da).sum()
        room = self.C * bound - self.a[rows]
        lengths = np.divide(room, closing, out=np.full(len(rows), np.inf), where=moving)
        position = int(lengths.argmin())
        return max(0.0, float(lengths[position])), position, float(bound[position])

    def _next_to_enter(self, rows: Indices) -> tuple[float, int, float]:
        """How far C can grow before another row meets the margin, which row, and how fast."""
        excess, drift = self.residual, -self.df
        if self.basis.skip:
            excess, drift = excess - excess[rows[0]], drift - drift[rows[0]]
        if isinstance(self.basis, FeatureBasis):
            noise = 8 * EPS * float(np.abs(self.dw) @ self.basis.extent)
        else:
            noise = EPS * float(np.abs(self.da) @ self.length) * self.length.max()
        # A copy of a basis row drifts as much as rounding lets that row.
        noise += 2 * np.abs(drift[rows]).max(initial=0)
        moving = (drift > noise) & (self.da < self.high)
        moving |= (drift < -noise) & (self.da > self.low)
        moving[rows] = False
        moving &= ~self.dependent
        lengths = np.divide(-excess, drift, out=np.full(len(drift), np.inf), where=moving)
        # Among rows that are due at once, taking the first keeps ties from cycling.
        row = int(np.where(lengths > 1e-14 * self.C, lengths, 0).argmin())
        return max(0.0, float(lengths[row])), row, float(drift[row])

    def _move(self, rows: Indices, length: float, C: float) -> None:
        inside = self.a[rows] + length * self.da[rows]
        self.C, self.a = C, C * self.da
        self.a[rows] = np.clip(inside, C * self.low[rows], C * self.high[rows])
        self.residual = self.residual - length * self.df
        if self.w is not None:
            self.w = self.w + length * self.dw

    def _leave(self, position: int, bound: float) -> None:
        basis, row = self.basis, int(self.basis.rows[position])
        basis.remove(position)
        self.a[row], self.dependent[:], change = self.C * bound, False, bound - self.da[row]
        if len(basis.rows) >= basis.skip:
            self._add_to_rates(basis.edge(row), change)
        self.da[row] = bound
        if len(basis.rows) < basis.skip:
            self._choose_reference(rising=bound == self.high[row])
            self._find_rates()

    def _choose_reference(self, rising: bool) -> None:
        """With no row on the margin, b slides until it meets one that can rise, or fall."""
        able, sign = (self.da < self.high, 1) if rising else (self.da > self.low, -1)
        self.basis.add(int(np.where(able, sign * self.residual, -np.inf).argmax()))

    def _enter(self, row: int, drift: float) -> None:
        edge = self.basis.edge(row)
        if edge.column is None or not edge.curvature:
            self.dependent[row] = True
        else:
            self.basis.add(row, edge.column)
            self._add_to_rates(edge, drift / edge.curvature)
