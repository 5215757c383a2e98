"""The kernel solver: working sets in float32 to three digits, then float64 near the margin."""

from functools import partial
from typing import Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.standard import FAR, RBF
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block, ascend
from cvxclass.solvers.basis import GramBasis
from cvxclass.solvers.finish import SUSPICIOUS
from cvxclass.solvers.native import smo
from cvxclass.solvers.native.exchange import solve_by_exchanges
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.options import Budget

#: The violation at which float32 hands over.
ROUGH = 1e-3
#: About a fifth of a second of SMO, in steps times rows; Ctrl-C and the clock are seen between.
SLICE = 400_000_000
#: The most rows in a working set; past that, its Gram matrix costs more than further rounds.
MAX_WORKING_ROWS = 6_000
#: Points of this many values fit the processor's cache, so SMO can compute rows as it visits them.
CACHED_VALUES = 100_000


def fits_float32(problem: SVM) -> bool:
    """Whether the kernel's values are well inside float32's range."""
    return bool(1e-15 < problem.diagonal.max() < 1e15)


def suits_one_call(problem: SVM, block_rows: int) -> bool:
    """Whether an RBF problem is so small that working sets would only add overhead."""
    points, n = problem.space.points, len(problem.y)
    if type(problem.space.kernel) is not RBF or not isinstance(points.values, np.ndarray):
        return False
    # A whole matrix is more work than the rows that are needed, but it divides well among threads.
    whole = n * n * points.width <= 1e9 and threads.available() > 1
    small = n <= min(2_500, block_rows) and (whole or n * points.width <= CACHED_VALUES)
    return small and points.norms.max() < 8 * FAR


def approach_in_one_call(problem: SVM, a: Floats, budget: Budget) -> tuple[Floats, bool]:
    """As ``approach``, by plain SMO on all rows.

    It holds no lock meanwhile, so the many small problems of one fit can run side by side.
    """
    n, points, kernel = len(a), problem.space.points.single(), problem.space.kernel
    residual = (problem.y - problem.times(a) if a.any() else problem.y).astype(np.float32)
    if n * points.width <= CACHED_VALUES:
        K, gamma = np.empty((n, n), np.float32), kernel.get_params()["gamma"]
        gaussian = np.ascontiguousarray(points.values.T), 2.0 * gamma, points.norms
    else:
        K, gaussian = kernel.matrix(points, points), smo.GIVEN
    limit = budget.allow(10 * n)
    steps = smo.smo(K, residual, a, *problem.box, problem.fit_intercept, 2 * ROUGH, limit, gaussian)
    budget.spend(steps)
    return residual.astype(float), steps < limit


def approach(
    problem: SVM, a: Floats, cache: RowCache, budget: Budget, block_rows: int,
    rough: float = ROUGH, patience: int = 2_000,
) -> tuple[Floats, bool]:  # fmt: skip
    """Bring ``a`` near the optimum, in place. Returns the residuals, and whether it got there.

    Near is a violation under ``rough``. It gives up after about ``patience`` steps a row.
    """
    (low, high), paired, n = problem.box, problem.fit_intercept, len(a)
    residual, used, stalls, spent = problem.y.copy(), np.flatnonzero(a), 0, 0
    for start in range(0, len(used), 512):
        rows = used[start : start + 512]
        cache.subtract(rows, a[rows], residual, np.abs(a[rows]) < problem.upper[rows])
    typical, urgency = float(problem.diagonal.mean()), np.empty((2, n), np.float32)
    # Where rows are dear, fewer at a time means fewer that are computed only to be dropped.
    newcomers = int(np.sqrt(n) * (3 if cache.dear else 6))
    while not budget.exhausted:
        worst, offset = smo.measure(a, residual, low, high, paired)
        if worst < rough:
            return residual, True
        noise = 2e-7 * np.sqrt(typical * (a * a @ problem.diagonal))
        # Either float32 can see no further, or SMO is crawling: the finish does better then.
        if not worst > noise or stalls > 10 or spent >= patience * n:
            break
        budget.report(partial(multipliers.estimated_gap, problem, a, residual))
        free = smo.rank(a, residual, low, high, offset, urgency)
        rows = _working_rows(free, urgency, newcomers, min(block_rows, MAX_WORKING_ROWS))
        before, box, K = a[rows], (low[rows], high[rows]), cache.block(rows)
        after, local = before.copy(), (residual[rows] - offset).astype(np.float32)
        limit = budget.allow(min(100 * len(rows), SLICE // len(rows), patience * n - spent))
        steps = smo.smo(K, local, after, *box, paired, max(rough, worst / 20), limit, smo.GIVEN)
        budget.spend(steps)
        stalls, spent = stalls + (steps == limit), spent + steps + len(rows)
        moved = np.flatnonzero(after != before)
        if not len(moved):
            break
        rows, before, after = rows[moved], before[moved], after[moved]
        a[rows] = after
        cache.subtract(rows, after - before, residual, (after > low[rows]) & (after < high[rows]))
    return residual, False


def _working_rows(free: Any, urgency: Floats, newcomers: int, most: int) -> Indices:
    """The free rows and the most urgent others; if the free are too many, just the most urgent."""
    count = int(np.count_nonzero(free))
    newcomers = min(max(newcomers, count // 4), most // 2)
    if count + newcomers > most:
        free[:], newcomers = False, most
    return multipliers.with_most_urgent(free, urgency, newcomers)


def sharpen(paired: bool, budget: Budget, K: Floats, block: Block) -> bool:
    """Solve a block by refined SMO or, once that has taken as long as they would, by exchanges."""
    n, state = len(K), (block.a, block.residual, block.low, block.high)
    free = len(block.candidates())
    # Both in nanoseconds: a factorisation and some exchanges, over one step of SMO.
    left = int((2e5 + 10 * free * n + 0.02 * free**3) / (100 + 0.4 * min(n, 2 * free)))
    while limit := budget.allow(min(left, SLICE // n)):
        solved, steps = smo.refine(K, np.arange(n), *state, paired, block.tolerance.min(), limit)
        budget.spend(steps)
        if solved:
            return True
        left = left - steps if steps >= limit else 0
    return solve_by_exchanges(paired, budget, K, block)


def polish(
    problem: SVM, a: Floats, residual: Floats, target: float, budget: Budget, block_rows: int
) -> float | None:
    """Solve the rows near the margin in float64, in place. Returns the offset if that succeeds.

    The other rows are expected to stay on their side, which the certificate then checks.
    """
    (low, high), paired = problem.box, problem.fit_intercept
    offset = smo.measure(a, residual, low, high, paired)[1]
    near = multipliers.violations(problem, a, residual - offset) > -10 * ROUGH
    rows = np.flatnonzero(near)
    # Far more rows near the margin than on it mean a flat f, which needs several rounds.
    free = int(np.count_nonzero((a > low) & (a < high)))
    if not 0 < len(rows) <= min(block_rows, 600 + 3 * free):
        return None
    K = problem.lend(rows)
    exact = problem.y[rows] - K @ a[rows] - problem.space.times(a * ~near, rows)
    tolerance = (target + problem.product_error(a)[rows] / 4) / 2
    block = Block(a[rows], exact, low[rows], high[rows], tolerance)
    for again in (True, False):
        if not sharpen(paired, budget, K, block):
            ascend(block, GramBasis(K, block.candidates(), paired), budget, None)
        a[rows] = block.a
        if not again or ((tidy := multipliers.snapped(problem, a, SUSPICIOUS)) == a).all():
            break
        a[:] = multipliers.balanced(problem, tidy)
        block.residual -= K @ (a[rows] - block.a)
        block.a = a[rows]
    worst, offset = smo.measure(block.a, block.residual, block.low, block.high, paired)
    # Without a free row, the offset is an interval whose ends may lie outside the block.
    pinned = not paired or ((block.a > block.low) & (block.a < block.high)).any()
    return offset if pinned and worst <= 2 * tolerance.max() else None
