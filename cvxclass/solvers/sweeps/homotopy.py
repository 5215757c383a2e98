"""The SVM's optimum followed as C grows: a parametric active-set method.

Rows outside the basis keep a fixed share of their bound, so they move in proportion to C. The basis
rows move so as to stay on the margin. A row that depends linearly on them keeps its value of f and
never has to enter, which is how repeated rows and singular kernels are carried.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvxclass import threads
from cvxclass.arrays import EPS, Floats, Indices, dense
from cvxclass.certificates.svm import DEFAULT_TOL, Assessment
from cvxclass.certificates.svm_problem import SVM, Point
from cvxclass.data import Data
from cvxclass.errors import TooLarge
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.basis import Basis, Direction, FeatureBasis, GramBasis
from cvxclass.solvers.finish import Iterate
from cvxclass.solvers.native import route as native
from cvxclass.solvers.options import Budget, Options

#: The most updates between two certificates.
STRIDE = 32
#: Values of C that are relatively this close are one breakpoint.
TIE = 1e-9
#: The most numbers that a path stores (2 GB).
MAX_STORED = 125_000_000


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
        if isinstance(space, FeatureSpace) and space.Z.shape[1] <= min(max(data.n, 100), 1_000):
            self.columns = np.argsort(-space.extent, kind="stable")
            self.Z = np.ascontiguousarray(dense(space.Z)[:, self.columns])
        else:
            self.K = space.gram()

    def problem(self, C: float) -> SVM:
        problem = SVM(self.data, C, self.fit_intercept)
        problem.known = None if isinstance(problem.space, FeatureSpace) else (slice(None), self.K)
        return problem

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
        self.refresh()

    def refresh(self) -> tuple[SVM, Point]:
        """Compute again from the data what the updates have been carrying."""
        problem, K = self.geometry.problem(self.C), self.geometry.K
        iterate = Iterate(problem, self.a.copy(), self.w)
        self.residual, self.w = iterate.residual, iterate.w if K is None else None
        self.pull: Any = None if K is None else K @ self.share
        if self.basis.skip and not len(self.basis.rows):
            self._choose_reference(rising=True)
        self._find_rates()
        if K is None:
            self._remove_drift(iterate)
        return problem, iterate.point()

    def advance(self, C_max: float) -> None:
        """Go to the next change of basis and make it, or stop at C_max."""
        rows = self.basis.rows
        leaving, position, bound = self._next_to_leave(rows)
        entering, row, drift = self._next_to_enter(rows)
        length = min(leaving, entering, C_max - self.C)
        arrived = length == C_max - self.C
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
        reach = 1e-11 * np.minimum(upper[rows], alpha.max())
        inside = np.where(upper[rows] - alpha[rows] <= reach, upper[rows], alpha[rows])
        alpha[rows] = inside * (inside > reach)
        bounded, f = alpha == upper, self.y - self.residual
        free = np.flatnonzero((alpha > 0) & ~bounded)
        offset = float(self.residual[rows[0]]) if self.basis.skip else 0.0
        if self.basis.skip and not len(free):
            rising = bounded != (self.y > 0)
            offset = float(self.residual[rising].max() + self.residual[~rising].min()) / 2
        norm_squared = max(float(self.a @ f if self.w is None else self.w @ self.w), 0.0)
        # On a grid many rows have f = 0, and rounding must not decide their class.
        tie = TIE * np.abs(f).max() + 16 * EPS
        errors = int(np.count_nonzero((f + offset > tie) != (self.y > 0)))
        objective = float(alpha.sum()) - norm_squared / 2
        stored = np.packbits(bounded), free, alpha[free], self.w
        return Knot(self.C, *stored, offset, norm_squared, objective, errors)

    def _remove_drift(self, iterate: Iterate) -> None:
        """Put the basis rows back on the margin, which the rounding in Σ α y x moves them off."""
        rows = self.basis.rows
        if len(rows) > self.basis.skip:
            newton = self.basis.newton(self.residual)
            inside = self.a[rows] + newton.step
            within = (self.C * self.low[rows] <= inside) & (inside <= self.C * self.high[rows])
            if within.all() and np.abs(newton.effect).max() > 1e-11:
                self.a[rows], self.residual = inside, self.residual - newton.effect
                self.w = self.w + self.geometry.in_place(newton.dw)
                iterate.a, iterate.w, iterate.residual = self.a.copy(), self.w, self.residual

    def _find_rates(self) -> None:
        basis, geometry, self.da = self.basis, self.geometry, self.share.copy()
        if basis.skip:
            self.da[basis.rows[0]] = -self.share.sum()
        if geometry.K is None:
            self.dw = self.da @ geometry.Z
            self.df = geometry.Z @ self.dw
        elif basis.skip:
            self.df = self.pull + self.da[basis.rows[0]] * geometry.K[basis.rows[0]]
        else:
            self.df = self.pull.copy()
        # Most of the bounded rows' pull on w cancels; a second step removes what rounding left.
        for _ in range((1 + (geometry.K is None)) * (len(basis.rows) > basis.skip)):
            self._add_to_rates(basis.newton(-self.df), 1.0)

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
        reach = 8 * EPS * np.abs(self.a).sum()
        low, high = C * self.low[rows], C * self.high[rows]
        self.C, self.a = C, C * self.share
        self.a[rows] = np.where(
            inside <= low + reach, low, np.where(inside >= high - reach, high, inside)
        )
        self.residual = self.residual - length * self.df
        if self.w is not None:
            self.w = self.w + length * self.geometry.in_place(self.dw)

    def _set_share(self, row: int, share: float) -> None:
        if self.pull is not None and share != self.share[row]:
            self.pull += (share - self.share[row]) * self.geometry.K[row]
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
        if edge.column is None:
            self.dependent[row] = True
            return
        self.basis.add(row, edge.column)
        self._set_share(row, 0.0)
        self._add_to_rates(edge, drift / edge.curvature)


class Trace(NamedTuple):
    """Knots in order of C, between which the optimum is linear, and the restarts."""

    knots: list[Knot]
    restarts: list[float]


def first_cost(data: Data) -> float:
    """A C below every breakpoint: |f - b| < 1, so the multipliers are still proportional to C."""
    length = np.sqrt(data.space.diagonal)
    return 0.5 / (float(length.max() * (data.weight @ length)) or 1.0)


def trace(
    geometry: Geometry,
    C_min: float,
    C_max: float,
    options: Options,
    refuse: Callable[[SVM, native.Found], Exception],
) -> Trace:
    """Follow the optimum. ``refuse`` makes the error for a C at which nothing can be certified."""
    data, restarts, tol = geometry.data, [], options.tol or DEFAULT_TOL

    def solved(C: float, start: Floats | None) -> Tracker:
        problem, budget = geometry.problem(C), Budget(options)
        a = problem.y * native.solve_native(problem, options, budget, start).point.alpha
        # A basis needs the exact finish even where the solver's own answer would pass.
        found = native.settle(problem, native.Candidate(a, ()), options, budget)
        if not found.assessment.ok[0]:
            raise refuse(problem, found)
        return Tracker(geometry, C, found.point)

    tracker = solved(C_min, None)
    knots, stride, stalls, stored = [tracker.knot()], STRIDE, 0, 0
    while C_max > tracker.C:
        threads.stop_if_abandoned()
        new: list[Knot] = []
        while len(new) < stride and C_max > tracker.C and stalls < 4 * data.n + 50:
            before = tracker.C
            tracker.advance(C_max)
            stalls = 0 if before * (1 + TIE) < tracker.C else stalls + 1
            if before < tracker.C:
                new.append(tracker.knot())
        stuck = stalls >= 4 * data.n + 50
        if not stuck and Assessment(*tracker.refresh(), tol).ok[0]:
            knots += new
            stride = min(2 * stride, STRIDE)
        elif len(new) > 1 and not stuck:
            # Go back to the last certified knot, and find the update at fault.
            tracker, stride = solved(knots[-1].C, knots[-1].alpha(data.weight)), 1
            continue
        else:
            C = min(tracker.C * (1 + 1e-6 * stuck), C_max)
            tracker, stalls = solved(C, np.abs(tracker.a) * (C / tracker.C)), 0
            knots += [*new[:-1], tracker.knot()]
            restarts.append(C)
        stored += sum(len(knot.free) + data.n // 128 for knot in new)
        if stored > MAX_STORED:
            raise TooLarge(
                f"The path up to C = {tracker.C:.3g} holds {MAX_STORED:,} numbers, which is the "
                "limit. Narrow the range with C_min and C_max, or use fewer rows."
            )
    return Trace(knots, restarts)
