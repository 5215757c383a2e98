"""Working sets on a whole float64 Gram matrix, from a start that is already close.

The problem is a ``BoxQP`` with at most one group. A row whose box is a single point
takes no part, but its residual is kept up to date.
"""

import numpy as np

from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.native.refinement import refine_in_room
from cvxclass.solvers.native.smo import gather, measure, subtract_rows, violation
from cvxclass.solvers.options import Budget, Options

#: The violation at which a slow SMO has all but found which rows are free.
HANDOVER = 1e-3


@compiled(fastmath=REORDER)
def _mark_largest(violations: Floats, least: float, most: float, wanted: int, mark: Floats) -> None:
    """Mark about ``wanted`` of the highest entries above ``least``, by bisecting on a cut."""
    cut = least
    for _ in range(12):
        count = 0
        for k in range(len(violations)):
            count += violations[k] > cut
        if count > wanted + wanted // 4:
            least = cut
        elif count >= wanted or cut == least:
            least = most = cut
            break
        else:
            most = cut
        cut = (least + most) / 2
    for k in range(len(violations)):
        if violations[k] > most or (violations[k] > least and wanted > 0):
            mark[k], wanted = True, wanted - 1


@compiled(fastmath=REORDER)
def working_rows(a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices) -> Indices:
    """The free rows, and of those that can only rise or only fall, the nearest to doing so."""
    rising, falling, chosen = np.empty(len(a)), np.empty(len(a)), np.empty(len(a), np.bool_)
    worst, offset = measure(a, r, low, high, ends, rising), rising[0]
    for k in range(len(a)):
        up, down = a[k] < high[k], a[k] > low[k]
        chosen[k] = up & down
        rising[k] = r[k] - offset if up > down else -np.inf
        falling[k] = offset - r[k] if down > up else -np.inf
    for violations in (rising, falling):
        _mark_largest(violations, -4 * worst, worst, int(np.sqrt(len(a))) + 4, chosen)
    return np.flatnonzero(chosen)


@compiled(fastmath=REORDER)
def make_feasible(
    K: Floats, a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices
) -> None:
    """Bring each multiplier into its box. The nearest rows with room make up the difference."""
    for row in range(len(a)):
        wanted = min(max(a[row], low[row]), high[row])
        for _ in range(len(a)):
            if a[row] == wanted:
                break
            excess, partner, cost = a[row] - wanted, -1, np.inf
            for k in range(len(a) * len(ends)):
                if k != row and (a[k] < high[k] if excess > 0 else a[k] > low[k]):
                    # The curvature of the pair's step, less its gain.
                    own = excess * (excess * (K[k, k] / 2 - K[row, k]) - r[k])
                    partner, cost = (k, own) if own < cost else (partner, cost)
            if partner < 0:
                partner, moved, a[row] = row, 0.0, wanted
            else:
                bound = high[partner] if excess > 0 else low[partner]
                if abs(bound - a[partner]) < abs(excess):
                    excess, a[partner] = bound - a[partner], bound
                    a[row] -= excess
                else:
                    a[row], a[partner] = wanted, a[partner] + excess
                    a[partner] = min(max(a[partner], low[partner]), high[partner])
                moved = excess
            for k in range(len(r)):
                r[k] += excess * K[row, k] - moved * K[partner, k]


@compiled(fastmath=REORDER)
def descend(
    K: Floats,
    a: Floats,
    r: Floats,
    low: Floats,
    high: Floats,
    ends: Indices,
    tolerance: float,
    max_steps: int,
) -> bool:
    """Update a and r = y - K a: returns whether they reached the tolerance.

    Where the last digits come slowly it stops early, since exact pivots then do better.
    """
    steps, slow, offsets = 0, False, np.empty(len(a))
    for _ in range(200):
        worst = measure(a, r, low, high, ends, offsets)
        if not worst > tolerance or steps >= max_steps or (slow and worst < HANDOVER):
            return worst <= tolerance
        rows = working_rows(a, r, low, high, ends)
        size = len(rows)
        block, inside = np.empty((size, size)), np.arange(size)
        gather(K, rows, rows, block, inside)
        before, after = a[rows], a[rows]
        # The last digits are wasted while rows outside the set may still have to move.
        goal = worst / 50 if worst > 0.05 else HANDOVER / 2 if slow else tolerance / 2
        limit = max_steps - steps if slow else 5_000 + 40 * size + size * size // 50
        state = after, r[rows], low[rows], high[rows], np.minimum(ends, size)
        singles = np.empty((size, size), np.float32), np.empty((4, size), np.float32)
        others = np.empty((5, size)), np.empty((7, size + 1), np.intp)
        taken = refine_in_room(block, inside, *state, goal, 1.0, limit, *singles, *others)
        solved = measure(*state, offsets) <= goal
        moved = np.flatnonzero(after != before)
        a[rows], steps, slow = after, steps + taken, slow or not solved
        subtract_rows(K, rows[moved], (after - before)[moved], r, 0, len(r))
        if not solved and taken < limit:
            break
    return False


def pivot(
    K: Floats, a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices, tolerance: float
) -> bool:
    """As ``descend``, by active-set pivots on each working set."""
    for _ in range(10):
        rows = working_rows(a, r, low, high, ends)
        block = Block(a[rows], r[rows], low[rows], high[rows], np.full(len(rows), tolerance / 2))
        part = np.empty((len(rows), len(rows)))
        gather(K, rows, rows, part, np.arange(len(rows)))
        solve_by_pivots(frozen(part), block, np.searchsorted(rows, ends), Budget(Options()))
        change, a[rows] = block.a - a[rows], block.a
        subtract_rows(K, rows[change != 0], change[change != 0], r, 0, len(r))
        if violation(a, r, low, high, ends)[0] <= tolerance:
            return True
    return False
