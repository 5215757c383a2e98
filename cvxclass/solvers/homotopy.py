"""The SVM's optimum followed as C grows: a parametric active-set method.

Rows outside the basis keep a fixed share of their bound, so they move in proportion to C. The basis
rows move so as to stay on the margin. A row that depends linearly on them keeps its value of f and
never has to enter, which is how duplicate rows and singular kernels are carried.
"""

from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import MAX_MONOMIALS, FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.basis import Basis, Direction, FeatureBasis, GramBasis
from cvxclass.solvers.finish import Iterate

#: Rounding in the rates grows with the step, so they are found afresh when C grows this many times.
GROWTH = 8
#: Values of C that are relatively this close are one breakpoint.
TIE = 1e-9


class Knot(NamedTuple):
    """The optimum at one C, stored in little more room than its free multipliers take."""

    C: float
    bounded_bits: Any
    free: Indices
    free_alpha: Floats
    w: Any
    offset: float
    norm_squared: float
    objective: float
    errors: int

    def bounded(self, n: int) -> Any:
        return np.unpackbits(self.bounded_bits, count=n).view(bool)

    def alpha(self, weight: Floats) -> Floats:
        alpha = self.C * weight * self.bounded(len(weight))
        alpha[self.free] = self.free_alpha
        return alpha


class Geometry:
    """The rows as a basis reads them: coordinates if those are few, else the Gram matrix."""

    def __init__(self, data: Data, fit_intercept: bool) -> None:
        self.data, self.fit_intercept, space = data, fit_intercept, data.space
        self.K: Any = None
        self._problem = SVM(data, 1.0, fit_intercept)
        if isinstance(space, FeatureSpace) and space.Z.shape[1] <= min(
            max(data.n, MAX_MONOMIALS), 1_000
        ):
            self.columns = np.argsort(-space.extent, kind="stable")
            self.Z = np.ascontiguousarray(dense(space.Z)[:, self.columns])
        else:
            self.K = self._problem.lend()

    def problem(self, C: float) -> SVM:
        return self._problem.at(C)

    def basis(self, candidates: Indices) -> Basis:
        if self.K is None:
            return FeatureBasis(self.Z, candidates, self.fit_intercept)
        return GramBasis(self.K, candidates, self.fit_intercept)

    def in_place(self, dw: Floats) -> Floats:
        """A basis's change in w, in the order of the space's own coordinates."""
        result = np.empty(len(dw))
        result[self.columns] = dw
        return result


class Tracker:
    """An optimum, its basis, and the rates at which a, f and w change with C."""

    def __init__(self, geometry: Geometry, C: float, point: Point) -> None:
        self.geometry, self.C = geometry, C
        self.y, self.weight = geometry.data.y, geometry.data.weight
        self.low, self.high = geometry.problem(1.0).box
        self.a, self.w = self.y * point.alpha, point.w if geometry.K is None else None
        self.length = np.sqrt(geometry.data.space.diagonal)
        low, high = C * self.low, C * self.high
        self.basis = geometry.basis(Block(self.a, self.a, low, high, self.a).candidates())
        #: The rates of the rows outside the basis; zero inside it.
        self.share = np.select([self.a == low, self.a == high], [self.low, self.high], self.a / C)
        self.share[self.basis.rows] = 0
        #: Rows found to depend on the basis since it last shrank.
        self.dependent = np.zeros(len(self.a), bool)
        #: Where the rates were last found from the data, and whether nothing has changed since.
        self.refreshed_at, self.fresh = C, False
        self.refresh()

    def refresh(self) -> tuple[SVM, Point]:
        """Compute again from the data what the updates have been carrying."""
        problem, K = self.geometry.problem(self.C), self.geometry.K
        iterate = Iterate(problem, self.a.copy(), self.w)
        self.residual, self.w = iterate.residual, iterate.w if K is None else None
        self.bounded_rate: Any = None
        if self.basis.skip and not len(self.basis.rows):
            self._choose_reference(rising=True)
        self._refresh_rates()
        if K is None:
            self._remove_drift(iterate)
        return problem, iterate.point()

    def advance(self, C_max: float) -> None:
        """Go to the next change of basis and make it, or stop at C_max."""
        rows = self.basis.rows
        leaving, position, bound = self._next_to_leave(rows)
        entering, row, drift = self._next_to_enter(rows)
        length = min(leaving, entering, C_max - self.C)
        if not self.fresh and self.C + length > GROWTH * self.refreshed_at:
            self._refresh_rates()
            return self.advance(C_max)
        arrived, self.fresh = length == C_max - self.C, False
        if length > 0:
            self._move(rows, length, C_max if arrived else self.C + length)
        if arrived:
            return
        if leaving <= entering:
            self._leave(position, bound)
        else:
            self._enter(row, drift)

    def knot(self) -> Knot:
        alpha, rows, upper = np.abs(self.a), self.basis.rows, self.C * self.weight
        # A degenerate basis row follows its bound only to within the rounding of the rates.
        threshold = 1e-11 * np.minimum(upper[rows], alpha.max() * self._shortness(rows))
        # Moving it there must not cost the dual value a digit either.
        threshold /= np.maximum(1, threshold * self.length[rows] / np.sqrt(1e-11 * alpha.sum()))
        inside = np.where(upper[rows] - alpha[rows] <= threshold, upper[rows], alpha[rows])
        alpha[rows] = inside * (inside > threshold)
        bounded, f, K = alpha == upper, self.y - self.residual, self.geometry.K
        if self.w is not None:
            f = self.geometry.Z @ self.w[self.geometry.columns]
        elif np.abs(f).max() < 1e-4:
            # A tiny f has lost its digits to the residual that it was read from.
            f = K @ self.a
        residual = self.y - f
        free = np.flatnonzero((alpha > 0) & ~bounded)
        offset = float(residual[rows[0]]) if self.basis.skip else 0.0
        if self.basis.skip and not len(free):
            rising = bounded != (self.y > 0)
            offset = float(residual[rising].max() + residual[~rising].min()) / 2
        norm_squared = max(float(self.a @ f if self.w is None else self.w @ self.w), 0.0)
        # On a grid many rows have f = 0, and rounding must not decide their class.
        tie = TIE * np.abs(f).max() + 2 * EPS * self.basis.skip
        errors = int(np.count_nonzero((f + offset > tie) != (self.y > 0)))
        # The Lagrangian is stationary, so it feels only the square of any drift in w or α.
        objective = norm_squared / 2 + float(self.y * alpha @ (residual - offset))
        stored = np.packbits(bounded), free, alpha[free], self.w
        return Knot(self.C, *stored, offset, norm_squared, objective, errors)

    def _shortness(self, rows: Indices) -> Floats:
        """At most 1, and small for a row so long that a tiny multiplier of it still matters."""
        size = np.abs(self.a)
        typical = float(size @ self.length) / (float(size.sum()) or 1.0)
        return typical / np.maximum(self.length[rows], typical or 1.0)

    def _remove_drift(self, iterate: Iterate) -> None:
        """Put the free rows back on the margin, which the rounding in Σ α y x moves them off."""
        basis, rows, low, high = self.basis, self.basis.rows, self.C * self.low, self.C * self.high
        if len(rows) <= basis.skip or np.abs(basis.newton(self.residual).effect).max() <= 1e-11:
            return
        if not (free := ((low < self.a) & (self.a < high))[rows]).all():
            # A row that has only just entered stays on its bound, or its breakpoint would be lost.
            basis = self.geometry.basis(rows[free])
        if len(rows := basis.rows) > basis.skip:
            newton = basis.newton(self.residual)
            inside = self.a[rows] + newton.step
            if ((low[rows] <= inside) & (inside <= high[rows])).all():
                self.a[rows], self.residual = inside, self.residual - newton.effect
                self.w = self.w + self.geometry.in_place(newton.dw)
                iterate.a, iterate.w, iterate.residual = self.a.copy(), self.w, self.residual

    def _refresh_rates(self) -> None:
        self.bounded_rate = None if self.geometry.K is None else self.geometry.K @ self.share
        self.refreshed_at, self.fresh = self.C, True
        self._find_rates()

    def _find_rates(self) -> None:
        basis, geometry, self.da = self.basis, self.geometry, self.share.copy()
        if basis.skip:
            self.da[basis.rows[0]] = -self.share.sum()
        if geometry.K is None:
            self.dw = self.da @ geometry.Z
            self.df = geometry.Z @ self.dw
        elif basis.skip:
            self.df = self.bounded_rate + self.da[basis.rows[0]] * geometry.K[basis.rows[0]]
        else:
            self.df = self.bounded_rate.copy()
        if len(basis.rows) > basis.skip:
            self._add_to_rates(basis.newton(-self.df), 1.0)
            if geometry.K is None:
                self._refine_rates()

    def _refine_rates(self) -> None:
        """The bounded rows' part of Σ α y x mostly cancels. Further steps remove its rounding."""
        Z, rows = self.geometry.Z, self.basis.rows
        if len(self.basis.R) == Z.shape[1]:
            self.dw, self.df = 0 * self.dw, 0 * self.df
            return
        for _ in range(4):
            self.df = Z @ self.dw
            drift = self.df[rows] - self.basis.skip * self.df[rows[0]]
            if np.abs(drift).max() <= 4 * EPS * (np.abs(Z[rows]) @ np.abs(self.dw)).max():
                break
            self._add_to_rates(self.basis.newton(-self.df), 1.0)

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
        if self.geometry.K is None:
            noise = 8 * EPS * float(np.abs(self.dw) @ self.basis.extent)  # type: ignore[attr-defined]
        else:
            noise = EPS * float(np.abs(self.da) @ self.length) * self.length.max()
        # A copy of a basis row drifts as much as rounding lets that row.
        noise += 2 * np.abs(drift[rows]).max(initial=0)
        moving = (drift > noise) & (self.share < self.high)
        moving |= (drift < -noise) & (self.share > self.low)
        moving[rows] = False
        moving &= ~self.dependent
        lengths = np.divide(-excess, drift, out=np.full(len(drift), np.inf), where=moving)
        # Among rows that are due at once, taking the first keeps ties from cycling.
        row = int(np.where(lengths > 1e-14 * self.C, lengths, 0).argmin())
        return max(0.0, float(lengths[row])), row, float(drift[row])

    def _move(self, rows: Indices, length: float, C: float) -> None:
        inside = self.a[rows] + length * self.da[rows]
        threshold = 8 * EPS * np.abs(self.a).sum() * self._shortness(rows)
        low, high = C * self.low[rows], C * self.high[rows]
        self.C, self.a = C, C * self.share
        self.a[rows] = np.where(
            inside <= low + threshold, low, np.where(inside >= high - threshold, high, inside)
        )
        self.residual = self.residual - length * self.df
        if self.w is not None:
            self.w = self.w + length * self.geometry.in_place(self.dw)

    def _set_share(self, row: int, share: float) -> None:
        if self.bounded_rate is not None and share != self.share[row]:
            self.bounded_rate += (share - self.share[row]) * self.geometry.K[row]
        self.share[row] = share

    def _leave(self, position: int, bound: float) -> None:
        row = int(self.basis.rows[position])
        self.basis.remove(position)
        self._set_share(row, bound)
        self.a[row], self.dependent[:] = self.C * bound, False
        if self.basis.skip and not len(self.basis.rows):
            self._choose_reference(rising=bound == self.high[row])
        self._find_rates()

    def _choose_reference(self, rising: bool) -> None:
        """With no row on the margin, b slides until it meets one that can rise, or fall."""
        able = self.share < self.high if rising else self.share > self.low
        row = int(np.where(able, self.residual if rising else -self.residual, -np.inf).argmax())
        self.basis.add(row)
        self._set_share(row, 0.0)

    def _enter(self, row: int, drift: float) -> None:
        edge = self.basis.edge(row)
        if edge.column is None or not edge.curvature:
            self.dependent[row] = True
            return
        self.basis.add(row, edge.column)
        self._set_share(row, 0.0)
        if self.geometry.K is None and EPS * np.abs(self.df).max() * self.C > 1e-13:
            # The edge cancels most of the rates, and would leave their rounding behind.
            self._find_rates()
        else:
            self._add_to_rates(edge, drift / edge.curvature)
