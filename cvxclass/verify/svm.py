"""The standard SVM's certificate: ``duality_gap`` for the hinge, and the KKT conditions by row.

For any α with 0 ≤ α ≤ C and Σ α y = 0, and any w and b,

    Σ α − ½‖Σ α y x‖²  ≤  the optimum  ≤  ½‖w‖² + Σ C max(0, 1 − y f).

Everything is computed again from the data, in float64, for one problem or for a batch.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.core.blocks import Blocks
from cvxclass.kernels.rounding import centre_error, score_error, spot_check
from cvxclass.kernels.spaces import FeatureSpace, summation_error
from cvxclass.model.functions import PLQ
from cvxclass.model.svm import SVM, Point, Rows
from cvxclass.verify.duality_gap import DEFAULT_TOL as DEFAULT_TOL
from cvxclass.verify.duality_gap import DualityGap, TermAtPoint, squared_length
from cvxclass.verify.verdict import PRECISION_LIMIT as PRECISION_LIMIT

#: One zero, which broadcasts against every row.
ZERO = np.zeros(1)
#: From this many rows on, it saves time to set aside those that cannot affect a verdict.
MANY_ROWS = 2_000


class Values(NamedTuple):
    """A point's function on the training rows, before the offset, and its rounding error."""

    f: Floats
    error: Floats
    norm_squared: Floats
    #: |w - Σ α y x| in units of the margin, per feature or per row, and its rounding floor.
    mismatch: tuple[Floats, Floats] | None
    #: The squared rounding error of Σ α y x, which adds to that of the dual value.
    dual_error: float = 0.0
    #: The weights and Σ α y x, where the space has coordinates.
    w: Any = None
    implied: Any = None


def evaluate(problem: Rows, point: Point) -> Values:
    """Compute a point's function from the data."""
    a = problem.y * point.alpha
    space = getattr(problem, "space", None)
    if isinstance(space, FeatureSpace):
        implied, floor = space.combine(a)
        w, w_error = (implied, floor) if point.c is None else space.combine(point.c)
        if point.w is not None:
            w, w_error = point.w, np.zeros(len(w))
        error = score_error(space, w) + w_error @ space.extent
        # An entry of w counts by its effect on a margin, or relative to the largest if that is
        # more: a constant column has no effect, and at a small C no column has much.
        largest = max(np.abs(w).max(), np.abs(implied).max(), 1e8 * floor.max(), 1e-300)
        effect = np.maximum(space.extent, 1 / largest)
        mismatch = np.abs(w - implied) * effect, (floor + w_error) * effect
        tied = point.w is None and point.c is None
        if (shift := centre_error(space)) is not None:
            floor = floor + shift * np.sqrt(a @ a)
        norm_squared, dual_error = np.array([w @ w]), float(floor @ floor)
        return Values(
            space.Z @ w, error, norm_squared, None if tied else mismatch, dual_error, w, implied
        )
    product, floor, first = problem.times(a), problem.product_error(a), problem.blocks[0]
    spot_check(problem.shared, problem.positions[first], a[first], product[first], floor[first])
    if point.c is None:
        norm_squared = problem.blocks.sum(a * product)
        if (shift := centre_error(problem.shared)) is not None:
            floor = floor + problem.blocks.spread(np.sqrt(shift @ shift * np.abs(norm_squared)))
        return Values(product, floor, norm_squared, None)
    f, error = problem.times(point.c), problem.product_error(point.c)
    return Values(f, error, problem.blocks.sum(point.c * f), (np.abs(f - product), floor + error))


def feasible(problem: Rows, alpha: Floats) -> Floats:
    """Multipliers brought into the box, with the heavier class scaled down to match the other."""
    alpha = np.minimum(np.maximum(alpha, 0), problem.upper)
    if not problem.fit_intercept:
        return alpha
    blocks = problem.blocks
    total, excess = blocks.sum(alpha), blocks.sum(problem.y * alpha)
    share = 2 * np.abs(excess) / np.maximum(total + np.abs(excess), 1e-300)
    # Scaling away an excess of rounding size would only round every multiplier again.
    share[share <= 2 * EPS] = 0
    if not share.any():
        return alpha
    return alpha * (1 - blocks.spread(share) * (problem.y == blocks.spread(np.sign(excess))))


def duality_gap(problem: Rows, point: Point, values: Values, loss: TermAtPoint) -> DualityGap:
    """The gap of ½‖w‖² + Σ g(1 − y f), with the multipliers of ``loss`` in place of the point's."""
    blocks, a = problem.blocks, problem.y * loss.u
    if values.w is not None:
        residual, change = values.w - values.implied, a - problem.y * point.alpha
        residual = residual - problem.shared.combine(change)[0] if change.any() else residual
        squared = residual @ residual
    else:
        e = (problem.y * point.alpha if point.c is None else point.c) - a
        lengths, negligible = np.sqrt(problem.diagonal), EPS * blocks.sum(np.abs(a))
        squared = squared_length(e, lengths, problem.times, blocks.sum, negligible)
    gap = DualityGap(np.maximum(values.norm_squared, 0) / 2, [loss], squared / 2, blocks.sum)
    # A negative c′Kc is rounding in K, which large multipliers have magnified.
    gap.floor = gap.floor + values.dual_error / 2 + np.maximum(-values.norm_squared, 0)
    return gap


class _Among(Rows):
    """Some rows of each problem, where the others have α = 0."""

    def __init__(self, whole: Rows, rows: Indices) -> None:
        blocks = Blocks(np.searchsorted(rows, whole.blocks.bounds))
        super().__init__(whole.y[rows], whole.upper[rows], blocks, whole.fit_intercept)
        self.whole, self.rows, self.diagonal = whole, rows, whole.diagonal[rows]

    def times(self, c: Floats) -> Floats:
        return self.whole.times(np.bincount(self.rows, c, len(self.whole.y)))[self.rows]


class ByRow(NamedTuple):
    """Each condition's residuals and their tolerances, and the multipliers that are on a bound."""

    conditions: dict[str, tuple[Floats, Any]]
    zero: Any
    bounded: Any


class Assessment:
    """The residuals, gap and verdict of each problem's point. Numbers only; see ``svm_report``.

    ``values`` is what ``evaluate`` gave for this point, at any offset, if the caller has that.
    """

    # A wild point may overflow. That makes its residuals infinite or NaN, and those fail.
    @np.errstate(all="ignore")
    def __init__(
        self, problem: Rows, point: Point, tol: float = DEFAULT_TOL, values: Values | None = None
    ) -> None:
        self.blocks, self.tol, self.point = problem.blocks, tol, point
        self.y, self.upper, self.diagonal = problem.y, problem.upper, problem.diagonal
        self.values = values = values or evaluate(problem, point)
        offset = self.blocks.spread(np.atleast_1d(point.offset))
        self.margin = problem.y * (values.f + offset)
        self.error = values.error + (EPS * (1 + np.abs(offset)) + point.offset_error)
        rows: Any = slice(None)
        if len(self.y) >= MANY_ROWS and values.w is None and point.c is None:
            # A row beyond the margin with α = 0 meets every condition, and adds to no sum.
            matters = (point.alpha != 0) | ~(self.margin > 1 + self.error)
            matters[self.blocks.starts] = True
            problem = _Among(problem, rows := np.flatnonzero(matters))
            point = Point(point.alpha[rows], point.offset)
        holds, bounded = self._measure_conditions(problem, point.alpha, rows)
        self._measure_gap(problem, point, rows, bounded)
        self.ok = holds & (np.abs(self.gap) <= tol + self.floor)
        self.ok &= np.abs(self.gap) + self.floor <= self.precision

    @cached_property
    @np.errstate(all="ignore")
    def by_row(self) -> ByRow:
        return self._by_row(self.blocks, slice(None))

    def _by_row(self, blocks: Blocks, rows: Any) -> ByRow:
        alpha, allowed = self.point.alpha[rows], 10 * self.tol
        effect = np.maximum(self.diagonal[rows], blocks.spread(self._relative))
        room, weighted = (self.upper[rows] - alpha) * effect, alpha * effect
        beyond, slack = self.margin[rows] - 1, allowed + self.error[rows]
        room_error = 4 * EPS * np.abs(weighted)
        # fmin, because the room below an infinite C is NaN where the effect is zero.
        conditions = {
            "sign": (-weighted, np.full(len(alpha), allowed)),
            "bound": (np.fmax(-room, 0), room_slack := allowed + room_error),
            "margin": (np.fmin(room - room_error, -beyond), slack),
            "slackness": (np.minimum(weighted, beyond), slack),
        }
        return ByRow(conditions, np.abs(weighted) <= allowed, room <= room_slack)

    def _measure_conditions(self, problem: Rows, alpha: Floats, rows: Any) -> tuple[Any, Any]:
        """Whether each problem meets them, and which of the rows are bounded."""
        blocks, allowed, size = problem.blocks, 10 * self.tol, np.abs(alpha)
        # A change in alpha counts by its effect on the margin, or relative to the largest
        # multiplier if that is more: at a small C no multiplier has much effect.
        largest = blocks.max(size)
        self._relative = 1 / np.where(largest > 0, largest, self.blocks.max(self.upper))
        conditions, _, bounded = self._by_row(blocks, rows)
        holds = blocks.min(np.logical_and.reduce([a <= most for a, most in conditions.values()]))
        self.balance = self.stationarity = None
        if problem.fit_intercept:
            effect = np.maximum(self.blocks.max(self.diagonal), self._relative)
            floor = 4 * summation_error(self.blocks.lengths) * blocks.sum(size)
            self.balance = np.abs(blocks.sum(problem.y * alpha)) * effect, allowed + floor * effect
            holds &= self.balance[0] <= self.balance[1]
        if self.values.mismatch is not None:
            self.stationarity = self.values.mismatch[0], allowed + self.values.mismatch[1]
            holds &= (self.stationarity[0] <= self.stationarity[1]).all()
        return holds, bounded

    def _measure_gap(self, problem: Rows, point: Point, rows: Any, bounded: Any) -> None:
        blocks, margin, repaired = problem.blocks, self.margin[rows], feasible(problem, point.alpha)
        loss = TermAtPoint(PLQ(ZERO, problem.upper, ZERO), 1 - margin, self.error[rows], repaired)
        bound = duality_gap(problem, point, self.values, loss)
        self.dual, self.norm_squared = bound.dual, np.maximum(self.values.norm_squared, 0)
        hard = np.isinf(problem.upper)

        def if_feasible(objective: Floats, t: Floats) -> Floats:
            return (
                np.where(blocks.max(hard & (t > 0)), np.inf, objective) if hard.any() else objective
            )

        # A large C multiplies the least error in a margin. Scaling f up until every row that
        # should clear the margin does costs next to nothing, and gives an equally true bound.
        least = blocks.min(np.where(bounded, 1, margin))
        huge = self.blocks.min(self.upper) >= 1e3 * blocks.max(repaired)
        usable = (least > 0) & (least < 1) & (huge | (least > 1 - PRECISION_LIMIT))
        scale = np.where(usable, (1 + 4 * EPS) / least, 1)
        self.primal = self.given_primal = if_feasible(bound.primal, loss.t)
        if usable.any():
            t = 1 - blocks.spread(scale) * margin
            rescaled = scale * scale * self.norm_squared / 2 + blocks.sum(loss.g.value(t))
            self.primal = np.minimum(self.primal, if_feasible(rescaled, t))
        self.rescaling = np.where(self.primal < self.given_primal, scale, 1)
        finite = np.isfinite(self.primal)
        self.gap = np.where(finite, (self.primal - self.dual) / self.primal, np.inf)
        self.floor = np.where(finite, bound.floor / self.primal, 0) + 4 * EPS
        # At w = 0, the best b makes each row of the lighter class pay twice its C.
        constant = self.blocks.sum(self.upper)
        if problem.fit_intercept:
            constant -= np.abs(self.blocks.sum(self.y * self.upper))
        #: Whether w = 0 costs no more than this point, as it must if it is the optimum.
        self.constant_is_as_good = finite & (constant <= self.primal * (1 + self.floor + 1e-12))

    @property
    def precision(self) -> float:
        """The most that gap and floor may add up to."""
        return max(PRECISION_LIMIT, self.tol)


def beyond_float64(problem: SVM, dual: float, tol: float = DEFAULT_TOL) -> bool:
    """Whether a dual value proves that rounding would leave even the optimum uncertified."""
    return least_floor(problem, dual) > max(PRECISION_LIMIT, tol)


def least_floor(problem: SVM, dual: float) -> float:
    """How large a dual value proves the optimum's rounding floor to be.

    With a kernel, the floor is at least 2 eps (Σ α |x|)² / P, and at the optimum Σ α ≥ P ≥ D.
    """
    if isinstance(problem.space, FeatureSpace):
        return 0.0
    return float(2 * EPS * problem.diagonal.min() * dual)


def optimal_offsets(y: Floats, weight: Floats, f: Floats) -> tuple[float, float]:
    """The interval of offsets b that minimise Σ weight (1 - y (f + b))₊."""
    kinks = y - f
    order = np.argsort(kinks)
    # Going up in b, the loss's slope starts at minus the positives' weight and each kink adds one.
    slope = np.cumsum(weight[order]) - weight[y > 0].sum()
    flat = 4 * EPS * np.sqrt(len(y)) * weight.sum()
    first, last = np.searchsorted(slope, -flat), np.searchsorted(slope, flat, "right")
    return float(kinks[order[first]]), float(kinks[order[min(last, len(y) - 1)]])


def with_best_offset(problem: SVM, point: Point, values: Values | None = None) -> Point:
    """The point with the midpoint of the offsets that are optimal for its w."""
    if not problem.fit_intercept:
        return point
    low, high = offset_interval(problem, (values or evaluate(problem, point)).f)
    return Point(point.alpha, (low + high) / 2, point.w, point.c)


def offset_interval(problem: SVM, f: Floats) -> tuple[float, float]:
    """The optimal offsets for a function's values; for a hard margin, the feasible ones."""
    if not problem.hard:
        return optimal_offsets(problem.y, problem.data.weight, f)
    low, high = float((1 - f[problem.y > 0]).max()), float((-1 - f[problem.y < 0]).min())
    return (low, high) if low <= high else ((low + high) / 2,) * 2
