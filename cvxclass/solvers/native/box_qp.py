"""The problem that SMO, the working sets and the pivots solve.

maximize  y·a − ½ a′Qa,  low ≤ a ≤ high,  with Σ a given over each group of rows
"""

from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.blocks import Blocks
from cvxclass.kernels.rounding import product_error
from cvxclass.kernels.spaces import KernelSpace, Space
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.native import smo
from cvxclass.solvers.native.row_cache import RowCache


def group_ends(fit_intercept: bool, n: int) -> Indices:
    """The ``ends`` of a standard SVM, whose one equality comes from the intercept."""
    return np.array([n] if fit_intercept else [], np.intp)


def rescaled(a: Floats, low: Floats, high: Floats) -> Floats:
    """An earlier optimum as a start in this box, scaled so that its bounded rows stay bounded.

    Those rows are known by sharing the largest ratio to their bounds, as when only C has changed.
    """
    bound = np.where(a > 0, high, low)
    share = np.divide(a, bound, out=np.zeros(len(a)), where=bound != 0)
    bounded = share >= (1 - 1e-12) * (most := share.max())
    if most > 0 and np.count_nonzero(bounded) > 1:
        a = np.where(bounded, bound, a / most)
    return np.clip(a, low, high)


class BoxQP:
    """The problem with Q = K. Group g stops at ``ends[g]``, and its sum is ``sums[g]``."""

    #: Relative violations to reach first, since the margin's size is known only near the optimum.
    stages: tuple[float, ...] = (0.03, 3e-3)
    #: The steps a row after which SMO gives way to the method that follows it.
    patience = 200

    def __init__(
        self, space: Space, y: Floats, box: tuple[Floats, Floats], ends: Indices, sums: Floats
    ) -> None:
        self.space = space
        self.y, self.box, self.ends, self.sums = y, box, ends, sums
        self.blocks, self.diagonal = Blocks([0, len(y)]), space.diagonal
        self.error_growth = space.error_growth if isinstance(space, KernelSpace) else 2.0

    def times(self, c: Floats, rows: Indices | None = None) -> Floats:
        """Q c, on all rows or some."""
        return self.space.times(c, rows)

    def residual(self, a: Floats) -> Floats:
        return self.y - self.times(a) if a.any() else self.y.copy()

    def violation(self, a: Floats, residual: Floats) -> tuple[float, Floats]:
        """The largest violation of a condition, and the offset of each row's group."""
        return smo.violation(a, residual, *self.box, self.ends)

    def product_error(self, c: Floats) -> Floats:
        """The rounding error to expect in each entry of Q c."""
        return product_error(self.space, c, self.blocks, self.diagonal, self.error_growth)

    def block(self, rows: Indices) -> Floats:
        """Q on some rows, read-only."""
        return self.space.block(rows)

    def single_block(self, cache: RowCache, rows: Indices, on_demand: bool) -> tuple[Floats, Any]:
        """Q on some rows in float32, and None; or room for it, and ``smo``'s ``gaussian``."""
        if on_demand and (gaussian := cache.gaussian(rows)):
            return np.empty((len(rows), len(rows)), np.float32), gaussian
        return cache.block(rows), None

    def subtract(
        self, cache: RowCache, rows: Indices, change: Floats, residual: Floats, free: Floats
    ) -> None:
        """residual -= change @ Q[rows], in float32."""
        cache.subtract(rows, change, residual, free)

    def unit(self, a: Floats, residual: Floats, offsets: Floats | None = None) -> float:
        """The size of the margin, against which a violation is small or not."""
        if not (size := np.abs(a)).any():
            return float(np.abs(self.y).max()) or 1.0
        offsets = self.violation(a, residual)[1] if offsets is None else offsets
        mean = max(size @ np.abs(self.y), a @ (self.y - residual)) / size.sum()
        return float(max(mean, np.ptp(offsets) / 2, 1e-300))

    def balanced(self, a: Floats, priority: Floats | None = None, share: float = 1.0) -> Floats:
        """A point of the box with this share of each group's sum, if the box allows that."""
        a, (low, high), start = a.copy(), self.box, 0
        for stop, total in zip(self.ends, share * self.sums, strict=True):
            part, start = slice(start, stop), stop
            order = None if priority is None else priority[part]
            a[part] = multipliers.with_sum(a[part], low[part], high[part], total, order)
        return a


class SVMDual(BoxQP):
    """The dual of a standard SVM, in the signed multipliers a = y α."""

    stages, patience = (), 2_000

    def __init__(self, problem: SVM) -> None:
        ends = group_ends(problem.fit_intercept, len(problem.y))
        super().__init__(problem.space, problem.y, problem.box, ends, np.zeros(len(ends)))
        self.problem = problem

    def block(self, rows: Indices) -> Floats:
        return self.problem.lend(rows)

    def unit(self, a: Floats, residual: Floats, offsets: Floats | None = None) -> float:
        return 1.0
