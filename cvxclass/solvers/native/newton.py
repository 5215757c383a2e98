"""The linear solver for more rows than features: an augmented Lagrangian with Newton steps.

Each round minimises, over v = (w, b), ½|w|² plus a hinge whose corner is rounded over a band of
width C/σ. The signed multipliers are then clip(u) with u = a + σ (y - f). Only rows inside the band
enter the Hessian, and only rows near it are looked at.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from cvxclass.arrays import Floats, Indices
from cvxclass.certificates.svm_problem import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.native.design_matrix import DesignMatrix
from cvxclass.solvers.native.smo import exact
from cvxclass.solvers.options import Budget

MAX_FEATURES = 1_500


def suits_newton(n: int, d: int) -> bool:
    """Whether a system in the features is small enough."""
    return d <= MAX_FEATURES and n > d


@exact
def _line_search(
    u: Floats, stiffness: Floats, change: Floats, low: Floats, high: Floats,
    start: float, curve: float,
) -> float:  # fmt: skip
    """The step t at which the objective's slope nearly vanishes. Moves u there.

    f changes by ``change`` per unit, and the slope is start + t curve - clip(u)·change.
    """
    t, below, above, first = 0.0, 0.0, np.inf, 0.0
    for trial in range(60):
        slope, second = start + t * curve, curve
        for k in range(len(u)):
            rate = stiffness[k] * change[k]
            value = u[k] - t * rate
            clipped = value if value > low[k] else low[k]
            clipped = clipped if clipped < high[k] else high[k]
            slope -= clipped * change[k]
            second += rate * change[k] if clipped == value else 0.0
        if not trial:
            first, t = slope, 1.0
            continue
        if abs(slope) <= 0.03 * abs(first) or not first < 0:
            break
        below, above = (below, t) if slope > 0 else (t, above)
        guess = t - slope / second if second > 0 else np.inf
        if above == np.inf:
            t = min(guess, 10 * t)
        elif below < guess < above:
            t = guess
        else:
            t = (below + above) / 2 if below else above / 8
    for k in range(len(u)):
        u[k] -= t * stiffness[k] * change[k]
    return t


@exact
def _follow(
    u: Floats, low: Floats, high: Floats, a: Floats, step: Floats, inside: Any, lists: Indices
) -> tuple[int, int, int]:
    """Set a to clip(u), with its change in ``step``, and ``inside`` to the band.

    Returns how many rows moved, how many crossed an edge of the band, and how many are inside.
    The first two are listed in ``lists``.
    """
    moved = crossed = count = 0
    for k in range(len(u)):
        new = u[k] if u[k] > low[k] else low[k]
        new = new if new < high[k] else high[k]
        now, step[k], a[k] = new == u[k], new - a[k], new
        lists[0, moved] = lists[1, crossed] = k
        moved, crossed, count = moved + (step[k] != 0), crossed + (now != inside[k]), count + now
        inside[k] = now
    return moved, crossed, count


class Round:
    """The smooth problem of one round, on the rows ``index``."""

    def __init__(self, problem: SVM, rows: DesignMatrix, index: Any, sigma: float) -> None:
        self.rows, self.sigma, self.fit_intercept = rows, sigma, problem.fit_intercept
        self.low, self.high = (bound[index] for bound in problem.box)
        self.stiffness = sigma * problem.data.weight[index]
        self.scatter, self.hessian = np.zeros((2, rows.width + 1, rows.width + 1))

    def minimise(
        self, a: Floats, residual: Floats, v: Floats, pull: Floats, budget: Budget
    ) -> tuple[Floats, Floats, int]:
        """New multipliers and v, and the steps taken. ``pull`` is [Z, 1]'a over all rows."""
        rows, box, stiffness, n = self.rows, (self.low, self.high), self.stiffness, len(a)
        u, new, penalty = a + stiffness * residual, a.copy(), np.append(np.ones(rows.width), 0.0)
        change, inside, lists = np.empty(n), np.zeros(n, bool), np.empty((2, n), np.intp)
        enough, full, stale = False, False, 0
        for steps in range(41):
            moved, crossed, count = _follow(u, *box, new, change, inside, lists)
            if moved:
                pull += rows.combine(change, lists[0, :moved])
            if steps and (enough or (full and not crossed) or steps == 40 or budget.exhausted):
                break
            budget.spend()
            listed, stale = lists[1, :crossed], stale + crossed
            if crossed >= count or stale > 20 * count:
                self.scatter[:], listed, stale = 0, np.flatnonzero(inside), 0
            rows.add_scatter(self.scatter, listed, stiffness[listed] * (2.0 * inside[listed] - 1))
            gradient = penalty * v - pull
            step = self._newton_step(gradient, penalty)
            effect, decrease = rows.values(step), -float(gradient @ step)
            start, curve = float(new @ effect) - decrease, float(step[:-1] @ step[:-1])
            length = _line_search(u, stiffness, effect, *box, start, curve)
            v, full = v + length * step, abs(length - 1) < 0.1
            # A round is solved once Newton gains little beside the move that the round makes.
            shift = new - a
            enough = decrease * max(length, 1) <= 0.1 * (shift @ (shift / stiffness))
        return new, v, steps

    def _newton_step(self, gradient: Floats, penalty: Floats) -> Floats:
        hessian, size = self.hessian, len(gradient)
        np.copyto(hessian, self.scatter)
        # The small terms only keep the factor real; the line search undoes their effect.
        diagonal = np.abs(hessian.diagonal()) * (1 + 1e-12) + penalty
        diagonal[-1] += 1e-9 * self.sigma
        if not self.fit_intercept:
            hessian[-1], hessian[:, -1], gradient[-1] = 0, 0, 0
        hessian.flat[:: size + 1] = diagonal
        _, step, failed = lapack.dposv(hessian.T, -gradient, lower=True, overwrite_a=True)
        return -gradient / diagonal if failed else step


def solve_by_newton(problem: SVM, a: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """Signed multipliers and w that are near enough for the exact finish."""
    Z, n, (low, high) = problem.space.points.values, len(a), problem.box
    everything, length = DesignMatrix(Z), np.sqrt(problem.diagonal)
    typical = float(length.mean()) or 1.0
    natural = 1 / (typical**2 * float(problem.data.weight.mean()))
    sigma, spread = min(problem.C / 2, 1e3 * natural), (1 + length / typical) / 2
    v, residual, near = np.zeros(Z.shape[1] + 1), problem.y.copy(), np.arange(n)
    status, worst = np.full(n, 2, np.int8), np.inf
    for _ in range(60):
        whole = not 0 < len(near) < 0.6 * n
        index: Any = slice(None) if whole else near
        smooth = Round(problem, everything if whole else DesignMatrix(Z[near]), index, sigma)
        pull = everything.combine(a, np.flatnonzero(a))
        trial = a.copy()
        trial[index], moved, steps = smooth.minimise(a[index], residual[index], v, pull, budget)
        found = problem.y - everything.values(moved)
        violation = multipliers.violations(problem, trial, found)
        if not whole and violation.max() > max(worst, 0.05) and not budget.exhausted:
            # A row that was left out was needed, so the round is done again with it.
            wider = np.union1d(near, np.flatnonzero(violation > 0))
            if len(wider) > len(near):
                near = wider
                continue
        a, v, previous, residual, worst = trial, moved, residual, found, float(violation.max())
        before, status = status, (a > low).view(np.int8) - (a < high).view(np.int8)
        switched = np.count_nonzero(status != before)
        # From here the finish exchanges single rows, each far cheaper than a Newton step.
        if worst < (0.05 if switched < 30 + len(v) / 3 else 1e-7):
            break
        if budget.exhausted or not sigma < 1e18 * natural:
            break
        budget.report(partial(multipliers.estimated_gap, problem, a, residual))
        drift = float(np.abs(residual - previous).mean())
        near = np.flatnonzero(violation >= -0.7 * drift * spread)
        sigma = min(sigma * (4 if steps > 2 else 6), 1e7 * problem.C)
    return a, v[:-1]
