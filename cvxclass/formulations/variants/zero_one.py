"""The SVM that counts its margin errors, whatever their size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.core.program import Program
from cvxclass.engine.conic.integer import Searched
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.variants.base import Variant
from cvxclass.kernels.standard import Linear
from cvxclass.solvers.cvxpy_route import MAX_ENTRIES
from cvxclass.solvers.kept_rows import Search
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import DEFAULT_TOL

#: The search may double with each row, and has no prospect of closing its gap beyond this many.
MAX_ROWS = 2_000


@dataclass(repr=False)
class ZeroOneSVM(Variant):
    """A price of C for each row that misses the margin: a mixed-integer problem.

    ::

        minimize    ½‖w‖² + C Σ zᵢ
        subject to  yᵢ(xᵢ·w + b) ≥ 1 − Mᵢzᵢ    [margin]
                    zᵢ ∈ {0, 1}

    The library searches the sets of rows that meet the margin; ``solver="SCIP"`` solves the
    statement instead. The time can grow exponentially with the rows, so pass ``time_limit`` beyond
    a few dozen. There is no dual, and no KKT condition.

    Parameters
    ----------
    C
        The price of an error. A row's weight multiplies it.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> "zᵢ ∈ {0, 1}" in str(ZeroOneSVM(C=1))
    True
    """

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        M = self.largest_shortfall(data)
        w, b = cp.Variable(data.d, name="w"), self.intercept()
        z = cp.Variable(data.n, name="z", boolean=True)
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ z),
            margin=cp.multiply(data.y, data.X @ w + b) >= 1 - cp.multiply(M, z),
        )

    def largest_shortfall(self, data: Data) -> Floats:
        """M: a bound on 1 − yᵢf(xᵢ) that some optimum meets, so that it changes no optimal value.

        With w = 0 and b = ±1 one class is wrong, at a cost U, so an optimum has ‖w‖ ≤ √(2U). If
        a row j of row i's class meets its margin, then 1 − yᵢf(xᵢ) ≤ ‖w‖ ‖xᵢ − xⱼ‖. If none does,
        w = 0 and b = −yᵢ is optimal, and falls short by 2. Without b, U counts all rows, and
        1 − yᵢf(xᵢ) ≤ 1 + ‖w‖ ‖xᵢ‖.
        """
        from scipy.spatial.distance import pdist, squareform

        if data.n > MAX_ROWS or data.n * data.d > MAX_ENTRIES:
            raise TooLarge(
                f"The 0/1 cost takes up to {MAX_ROWS:,} rows, and {MAX_ENTRIES:,} rows times "
                "features. Use fewer of them, or the hinge of cc.SoftMarginPrimal."
            )
        X, totals = dense(data.X), np.bincount(data.labels, data.weight)
        if not self.fit_intercept:
            return 1 + np.sqrt(2 * self.C * totals.sum()) * np.linalg.norm(X, axis=1)
        farthest = np.zeros(data.n)
        for own in (data.labels == 0, data.labels == 1):
            farthest[own] = squareform(pdist(X[own])).max(axis=1)
        return np.maximum(2, np.sqrt(2 * self.C * totals.min()) * farthest)

    def _search(self, data: Data, options: Options, budget: Budget) -> Searched:
        X, tol = dense(data.X), options.tol or DEFAULT_TOL
        centre = np.median(X, axis=0) * self.fit_intercept
        search = Search(X - centre, data.y, self.C * data.weight, bool(self.fit_intercept))
        (_, w, offset, missed), bound = search.run(tol, budget)
        stretch = 1.0
        # Far from the origin b rounds coarsely, and a slightly longer w makes up for that.
        for _ in range(8):
            b = stretch * offset - centre @ (stretch * w)
            shortfall = (1 - data.y * (data.X @ (stretch * w) + b))[~missed].max(initial=0)
            if shortfall <= tol:
                break
            stretch += shortfall - tol / 2
        values = {"w": stretch * w, "b": b, "z": missed}
        stage = f"native: {budget.iterations:,} nodes of branch and bound"
        return Searched(values, bound, "native", stage)

    def subject_to(self, **constraints: Callable[..., Any]) -> Formulation:
        raise ValueError(
            "The bound M of ZeroOneSVM is proved only without further constraints, and could cut "
            "off the optimum with them. State the problem in a subclass, with a bound of its own."
        )

    def dual(self, n: float | None = None) -> Formulation:
        raise ValueError(
            "The 0/1 cost is mixed-integer, so no dual has the same optimum. The dual with the box "
            "0 ≤ α ≤ C belongs to the hinge: cc.SoftMarginPrimal(C).dual()."
        )
