"""The Hessian of a Newton round, I + σ Σ weight [z, 1][z, 1]' over the rows inside the band.

It only steers, so where rows are long it is kept in float32, and from a sample of a crowded band.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.model.svm import SVM
from cvxclass.solvers.native.design_matrix import DesignMatrix

#: From this many features on, the Hessian is most of the work.
LONG_ROWS = 48
#: A sample has at least this many rows for each feature.
SAMPLE = 4


class Band:
    """Follows rows as they enter and leave the band, and solves for Newton steps."""

    def __init__(self, problem: SVM, rows: DesignMatrix) -> None:
        self.rows, self.fit_intercept = rows, problem.fit_intercept
        self.weight = self.sample_weight = problem.data.weight.copy()
        self.inside, self.influence = np.zeros(len(problem.y), bool), self.weight * problem.diagonal
        self.rough = rows.width >= LONG_ROWS and not rows.scatters_by_entry
        single = self.rough and 1e-20 < self.influence.max() < 1e20
        self.scatter = np.zeros((rows.width + 1,) * 2, np.float32 if single else float)
        self.factor = np.zeros_like(self.scatter)
        #: One row in ``stride`` is sampled; ``peak`` is the largest sum since the last recount.
        self.stride, self.stale, self.peak = 1, 0, 0.0

    def update(self, entered: Indices, left: Indices, count: int) -> None:
        """Take note of the rows whose ``inside`` has changed, which leaves ``count`` inside."""
        crossed, stride = len(entered) + len(left), 1
        while self.rough and count > 2 * stride * (SAMPLE * self.rows.width + 400):
            stride *= 2
        self.stale += crossed
        if crossed >= count or self.stale > 20 * count or stride < self.stride:
            self._recount(stride)
        else:
            self._add(entered, 1.0)
            self._add(left, -1.0)

    def newton_step(self, sigma: float, descent: Floats) -> Floats:
        """The Hessian's inverse times minus the gradient."""
        if self.scatter.dtype != float and self._too_coarse(sigma):
            self._recount(self.stride)
            if self._too_coarse(2 * sigma):
                self.scatter, self.factor = np.zeros((2, *self.scatter.shape))
                self._recount(self.stride)
        single = self.scatter.dtype != float
        _fill(self.scatter, sigma, 1e-6 if single else 1e-12, self.fit_intercept, self.factor)
        descent[-1] *= self.fit_intercept
        solve = lapack.sposv if single else lapack.dposv
        _, step, failed = solve(self.factor.T, descent, lower=True, overwrite_a=True)
        if failed:
            return descent / (1 + sigma * np.abs(self.scatter.diagonal(), dtype=float))
        return step.astype(float, copy=False)

    def _too_coarse(self, sigma: float) -> bool:
        """Whether float32's rounding of the sums could drown the identity."""
        self.peak = max(self.peak, float(self.scatter.diagonal()[:-1].max()))
        return not sigma * self.peak < 3e5

    def _recount(self, stride: int) -> None:
        members = np.flatnonzero(self.inside)
        if stride == 1:
            self.sample_weight = self.weight
        elif stride != self.stride:
            # Long and heavy rows count for more, so they are likelier to be chosen.
            mean = self.influence[members].mean() or 1.0
            chance = np.minimum((self.influence / mean + 0.2) / (1.2 * stride), 1)
            # Multiples of the golden ratio fall evenly, and in no rhythm that the rows could share.
            lots = np.arange(len(chance)) * 0.6180339887498949
            self.sample_weight = np.where(lots - np.floor(lots) < chance, self.weight / chance, 0)
        self.scatter[:], self.stride, self.stale, self.peak = 0, stride, 0, 0.0
        self._add(members, 1.0)

    def _add(self, rows: Any, sign: float) -> None:
        if self.stride > 1:
            rows = rows[self.sample_weight[rows] > 0]
        self.rows.add_scatter(self.scatter, rows, self.sample_weight, sign)


@compiled(fastmath=REORDER)
def _fill(scatter: Floats, sigma: float, ridge: float, fit_intercept: bool, out: Floats) -> None:
    """The upper triangle of the Hessian."""
    d = len(out) - 1
    for i in range(d + 1):
        source, target = scatter[i, i:], out[i, i:]
        for j in range(len(source)):
            target[j] = sigma * source[j]
        # The small terms only keep the factor real; the line search undoes their effect.
        out[i, i] = abs(out[i, i]) * (1 + ridge) + (1.0 if i < d else 1e-9 * sigma)
        if not fit_intercept:
            out[i, d] = 0.0 if i < d else 1.0
