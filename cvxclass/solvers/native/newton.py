"""The linear solver for more rows than features: an augmented Lagrangian with Newton steps.

Each round minimises, over v = (w, b), ½|w|² plus a hinge whose corner is rounded over a band of
width C/σ. The signed multipliers are then clip(u) with u = a + σ (y - f). Only rows inside the band
enter the Hessian, and only rows near it are looked at.
"""

from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.native.band import Band
from cvxclass.solvers.native.conclusion import Reached, conclude
from cvxclass.solvers.native.design_matrix import DesignMatrix
from cvxclass.solvers.options import Budget

MAX_FEATURES = 1_500
#: The most Newton steps in a round.
MAX_STEPS = 40


def suits_newton(n: int, d: int) -> bool:
    """Whether a system in the features is small enough."""
    return d <= MAX_FEATURES and n > d


@compiled(fastmath=REORDER)
def _line_search(
    u: Floats, stiffness: Floats, change: Floats, low: Floats, high: Floats,
    start: float, curve: float, first: float,
) -> float:  # fmt: skip
    """The step t at which the objective's slope, ``first`` at zero, nearly vanishes. Moves u there.

    f changes by ``change`` per unit, and the slope is start + t curve - clip(u)·change.
    """
    t, below, above = 1.0, 0.0, np.inf
    for _ in range(60 if first < 0 else 0):
        slope, second = start + t * curve, curve
        for k in range(len(u)):
            rate = stiffness[k] * change[k]
            value = u[k] - t * rate
            clipped = value if value > low[k] else low[k]
            clipped = clipped if clipped < high[k] else high[k]
            slope -= clipped * change[k]
            second += rate * change[k] if clipped == value else 0.0
        if abs(slope) <= 0.03 * abs(first):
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


@compiled(fastmath=REORDER)
def _follow(
    u: Floats, low: Floats, high: Floats, a: Floats, near: Indices, inside: Any, lists: Indices,
    step: Floats,
) -> tuple[Any, Any, Any, Any]:  # fmt: skip
    """Set a to clip(u) on the rows ``near``, and ``inside``, which is for all rows, to the band.

    Returns how many rows moved, entered the band, left it and are inside. The first three are
    listed in ``lists``, and the moves themselves in ``step``.
    """
    moved = entered = left = count = np.uintp(0)
    for k in range(len(u)):
        new = min(max(u[k], low[k]), high[k])
        row, change, now = np.uintp(near[k]), new - a[k], new == u[k]
        # Every row is written down, and kept only if it belongs: no branch to mispredict.
        lists[0, moved] = lists[1, entered] = lists[2, left] = row
        step[moved], before, a[k], inside[row] = change, inside[row], new, now
        moved, count = moved + np.uintp(change != 0), count + np.uintp(now)
        entered, left = entered + np.uintp(now > before), left + np.uintp(now < before)
    return np.intp(moved), np.intp(entered), np.intp(left), np.intp(count)


@compiled(fastmath=REORDER)
def _survey(
    a: Floats, residual: Floats, earlier_a: Floats, earlier: Floats, low: Floats, high: Floats,
    violation: Floats,
) -> tuple[float, int, int]:  # fmt: skip
    """Fill in the violations. Returns the mean change in f, and the rows switched and free."""
    drift, switched, free = 0.0, 0, 0
    for k in range(len(a)):
        rises, falls = a[k] < high[k], a[k] > low[k]
        up, down = residual[k] if rises else -np.inf, -residual[k] if falls else -np.inf
        violation[k] = up if up > down else down
        drift += abs(residual[k] - earlier[k])
        switched += (rises != (earlier_a[k] < high[k])) | (falls != (earlier_a[k] > low[k]))
        free += rises & falls
    return drift / len(a), switched, free


def _round(
    problem: SVM, band: Band, near: Indices, sigma: float, a: Floats, v: Floats, residual: Floats,
    pull: Floats, budget: Budget,
) -> tuple[Floats, Floats, Floats, int]:  # fmt: skip
    """Minimise on the rows ``near``, from v and its residuals. ``pull`` is [Z, 1]'a.

    Returns the new multipliers, v and pull, and the steps taken.
    """
    rows, index = band.rows, near if len(near) < len(a) else slice(None)
    low, high = (bound[index] for bound in problem.box)
    anchor, stiffness = a[index], sigma * band.weight[index]
    u, new, pull = anchor + stiffness * residual[index], anchor.copy(), pull.copy()
    change, lists = np.empty(len(near)), np.empty((3, len(near)), np.intp)
    enough = full = False
    for steps in range(MAX_STEPS + 1):
        moved, entered, left, count = _follow(u, low, high, new, near, band.inside, lists, change)
        rows.add_combination(pull, lists[0, :moved], change[:moved])
        band.update(lists[1, :entered], lists[2, :left], count)
        if enough or (full and not entered + left) or steps == MAX_STEPS or budget.exhausted:
            break
        budget.spend()
        descent = pull - v
        descent[-1] = pull[-1]
        step = band.newton_step(sigma, descent)
        effect, decrease = rows.values(near, step), float(descent @ step)
        start, curve = float(new @ effect) - decrease, float(step[:-1] @ step[:-1])
        length = _line_search(u, stiffness, effect, low, high, start, curve, -decrease)
        v, full = v + length * step, abs(length - 1) < 0.1
        # A round is solved once Newton gains little beside the move that the round makes.
        shift = new - anchor
        enough = decrease * max(length, 1) <= 0.1 * (shift @ (shift / stiffness))
    a = a.copy()
    a[index] = new
    return a, v, pull, steps


def solve_by_newton(problem: SVM, a: Floats, target: float, budget: Budget) -> Reached:
    """Signed multipliers and w, with the offset if no violation is above ``target``.

    Without one, they are near enough for the exact finish.
    """
    rows, n = DesignMatrix(problem.space.points.values), len(a)
    band, length, everything = Band(problem, rows), np.sqrt(problem.diagonal), np.arange(n)
    typical = float(length.mean()) or 1.0
    natural = 1 / (typical**2 * float(problem.data.weight.mean()))
    sigma, spread = min(problem.C / 2, 1e3 * natural), (1 + length / typical) / 2
    v, pull, residual = np.zeros(rows.width + 1), rows.combination(a), problem.y.copy()
    near, violation, worst, hopeful, start = everything, np.empty(n), np.inf, True, (v, residual)
    for _ in range(60):
        trial, moved, pulled, steps = _round(problem, band, near, sigma, a, *start, pull, budget)
        found = problem.y - rows.values(everything, moved)
        drift, switched, free = _survey(trial, found, a, residual, *problem.box, violation)
        largest = float(violation.max())
        if steps == MAX_STEPS and worst < 0.05:
            break  # The band is too narrow for Newton's method, and the last point is near enough.
        if len(near) < n and largest > max(worst, 0.05) and not budget.exhausted:
            # A row that was left out was needed, so the round is done again with it.
            wider = violation > 0
            wider[near] = True
            if np.count_nonzero(wider) > len(near):
                near, start = np.flatnonzero(wider), (moved, found) if largest < 3 else start
                continue
        a, v, pull, residual, worst, start = trial, moved, pulled, found, largest, (moved, found)
        # About a third as many rows have yet to switch, each far cheaper than a Newton step.
        few = switched < 150 + len(v) / 2 + 15 * max(steps - 10, 0)
        if hopeful and few and worst < 0.5 and free < 300 + 4 * len(v):
            if reached := conclude(problem, rows, a, residual, target, budget):
                return reached
            hopeful = False
        if worst < (0.05 if switched < 30 + len(v) / 3 else 1e-7):
            break
        if budget.exhausted or not sigma < 1e18 * natural:
            break
        budget.report(partial(multipliers.estimated_gap, problem, a, residual))
        near = np.flatnonzero((violation >= -0.6 * drift * spread) | band.inside)
        near = near if len(near) else everything
        sigma = min(sigma * (4 if steps > 2 else 6), 1e7 * problem.C)
    return a, v[:-1], None
