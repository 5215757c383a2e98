"""A ``BoxQP`` by SMO on working sets in float32 to three digits, then in float64 near the margin.

It stops when no row's violation exceeds ``target`` times the size of the margin.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.standard import FAR, RBF
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.finish import MAX_BLOCK_ROWS, SUSPICIOUS
from cvxclass.solvers.native import smo
from cvxclass.solvers.native.box_qp import BoxQP
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.native.refinement import refine, steps_of_pivoting
from cvxclass.solvers.native.row_cache import CACHED_VALUES, RowCache
from cvxclass.solvers.options import Budget, Options

#: Up to this many rows, the whole Gram matrix costs less than choosing which parts to compute.
SMALL = 600
#: The violation, relative to the margin, at which float32 hands over.
ROUGH = 1e-3
#: About a fifth of a second of SMO, in steps times rows; Ctrl-C and the clock are seen between.
SLICE = 400_000_000
#: The most rows in a working set; past that, its Gram matrix costs more than further rounds.
MAX_WORKING_ROWS = 6_000
#: In how many parts a start from zero reaches sums that are not zero, unless rows are cheap.
INSTALMENTS = 4
#: How often the working sets may start again from exact residuals.
RESTARTS = 4
#: Fewer steps of SMO than this take too little time to be worth compiling the pivots for.
WORTH_PIVOTING = 30_000


class SMOResult(NamedTuple):
    """Each group's offset, whether the point is believed optimal, and whether SMO came near."""

    offsets: Floats
    solved: bool
    near: bool


def solve(
    problem: BoxQP, a: Floats, target: float, options: Options, budget: Budget,
    cache: RowCache | None = None,
) -> Iterator[SMOResult]:  # fmt: skip
    """Improve ``a``, which is feasible or zero, in place; and further each time more is asked."""
    most, ends = block_rows(options), problem.ends
    small = len(a) <= min(SMALL, most)
    at_once = not small and cache is None and _suits_all_rows(problem, most)
    if (small or at_once) and problem.sums.any() and not a.any():
        a[:] = problem.balanced(a, scattered(len(a)))
    if small:
        yield _solve_whole(problem, a, target, budget)
        return
    if not fits_float32(problem):
        return
    before, near, rough, exact = budget.iterations, False, ROUGH, None
    cache = cache or RowCache(problem.space, options.cache_size)
    if at_once:
        residual, near = _approach_on_all_rows(problem, a, cache, budget)
    for _ in range(RESTARTS + 1):
        if not near:
            residual, near = approach(problem, a, cache, budget, most, rough, exact)
        # The remaining digits take SMO about three times as long as the first three did.
        expected = 3 * (budget.iterations - before)
        offsets = _polish(problem, a, residual, target, budget, most, expected) if near else None
        if offsets is None:
            yield SMOResult(problem.violation(a, residual)[1][ends - 1], False, near)
        else:
            yield SMOResult(offsets, True, near)
        if budget.exhausted:
            return
        exact = problem.residual(a)
        worst, offsets = problem.violation(a, exact)
        unit = problem.unit(a, exact, offsets)
        solved = worst <= target * unit + problem.product_error(a).max()
        if solved or not worst < rough * unit * (10 if near else 1):
            yield SMOResult(offsets[ends - 1], solved, near)
            return
        near, rough = False, max(worst / unit / 1_000, target / 2)


def _solve_whole(problem: BoxQP, a: Floats, target: float, budget: Budget) -> SMOResult:
    Q = problem.block(np.arange(len(a)))
    block = Block(a, problem.y - Q @ a, *problem.box, np.zeros(1))
    for accuracy in (*problem.stages, target / 20):
        unit = problem.unit(a, block.residual)
        block.tolerance[:] = accuracy * unit
        if problem.stages:
            block.tolerance += problem.product_error(a).max() / 4
        solved = solve_block(Q, block, problem.ends, budget, unit)
    worst, offsets = problem.violation(a, block.residual)
    return SMOResult(offsets[problem.ends - 1], solved, worst < ROUGH * unit)


def block_rows(options: Options) -> int:
    """The most rows whose Gram matrix, in both precisions, fits the cache."""
    return int(min(max((options.cache_size * 2**20 / 12) ** 0.5, 64), MAX_BLOCK_ROWS))


def scattered(n: int) -> Floats:
    """An order of the rows in which neighbours are far apart."""
    return np.arange(n) * 40503 & 65535


def fits_float32(problem: BoxQP) -> bool:
    """Whether the kernel's values are well inside float32's range."""
    return bool(1e-15 < problem.diagonal.max() < 1e15)


def _suits_all_rows(problem: BoxQP, most: int) -> bool:
    """Whether an RBF problem is so small that working sets would only add overhead."""
    points, n = problem.space.points, len(problem.y)
    if type(problem.space.kernel) is not RBF or not isinstance(points.values, np.ndarray):
        return False
    # A whole matrix is more work than the rows that are needed, but it divides well among threads.
    whole = n * n * points.width <= 1e9 and threads.available() > 1
    by_row = not problem.stages and n * points.width <= CACHED_VALUES
    return n <= min(2_500, most) and (whole or by_row) and points.norms.max() < 8 * FAR


def _approach_on_all_rows(
    problem: BoxQP, a: Floats, cache: RowCache, budget: Budget
) -> tuple[Floats, bool]:
    """As ``approach``. It holds no lock meanwhile, so many small problems can run side by side."""
    n = len(a)
    K, gaussian = problem.single_block(cache, np.arange(n), on_demand=not problem.stages)
    whole = gaussian is None and a.any()
    residual = problem.y - K @ a.astype(np.float32) if whole else problem.residual(a)
    for accuracy in (*problem.stages, 2 * ROUGH):
        tolerance, limit = accuracy * problem.unit(a, residual), budget.allow(10 * n)
        local = residual.astype(np.float32)
        steps = smo.smo(K, local, a, *problem.box, problem.ends, tolerance, limit, gaussian)
        budget.spend(steps)
        residual = local.astype(float)
    return residual, steps < limit


def approach(
    problem: BoxQP, a: Floats, cache: RowCache, budget: Budget, most: int, rough: float,
    residual: Floats | None = None,
) -> tuple[Floats, bool]:  # fmt: skip
    """Bring ``a`` near the optimum, in place. Returns the residuals, and whether it got there.

    Near is a violation under ``rough``. Given the exact ``residual``, only the changes from there
    are rounded to float32.
    """
    (low, high), ends, n, stalls = problem.box, problem.ends, len(a), 0
    origin, left = 0.0 if residual is None else a.copy(), problem.patience * n
    if residual is None:
        residual = problem.y.copy()
        _subtract(problem, cache, a, np.flatnonzero(a), a[a != 0], residual)
    # A little scatter among ties keeps a working set from being a run of neighbouring rows.
    typical, scatter = float(problem.diagonal.mean()), scattered(n) * 1e-10
    # Where rows are expensive, fewer at a time means fewer that are computed only to be dropped.
    newcomers, most = int(np.sqrt(n) * (3 if cache.expensive else 6)), min(most, MAX_WORKING_ROWS)
    parts = INSTALMENTS if n * (cache.points.width + 40) > 200_000 else 1
    owed = parts if problem.sums.any() and not a.any() else 0
    while owed or not budget.exhausted:
        if owed:
            # Each part goes to the rows that gain most, so few are computed only to be dropped.
            owed, signs = owed - 1, np.repeat(np.sign(problem.sums), np.diff(ends, prepend=0))
            order = max(np.ptp(residual), 1e-9) * scatter - signs * residual
            change = (after := problem.balanced(a, order, 1 - owed / parts)) - a
            a[:], moved = after, np.flatnonzero(change)
            _subtract(problem, cache, a, moved, change[moved], residual)
        worst, offsets = problem.violation(a, residual)
        if worst < (enough := rough * problem.unit(a, residual, offsets)) and not owed:
            return residual, True
        noise = 2e-7 * np.sqrt(typical * (np.square(a - origin) @ problem.diagonal))
        # Either float32 can see no further, or SMO is crawling: the finish does better then.
        if (not worst > noise or stalls > 10 or left <= 0) and not owed:
            break
        budget.report(partial(multipliers.estimated_gap, problem, a, residual, offsets))
        excess = residual - offsets
        rows = multipliers.working_rows(problem, a, excess + worst * scatter, newcomers, most, ends)
        before, box = a[rows], (low[rows], high[rows])
        # SMO visits every free row, and few of the others.
        few = 2 * int(np.count_nonzero((before > box[0]) & (before < box[1]))) < len(rows)
        K, gaussian = problem.single_block(cache, rows, on_demand=few and not cache.expensive)
        after, local = before.copy(), excess[rows].astype(np.float32)
        limit = budget.allow(min(100 * len(rows), SLICE // len(rows), left))
        inside = np.searchsorted(rows, ends)
        steps = smo.smo(K, local, after, *box, inside, max(enough, worst / 20), limit, gaussian)
        budget.spend(steps)
        stalls, left = stalls + (steps == limit), left - steps - len(rows)
        if not (moved := after != before).any() and not owed:
            break
        a[rows] = after
        _subtract(problem, cache, a, rows[moved], (after - before)[moved], residual)
    return residual, False


def _subtract(
    problem: BoxQP, cache: RowCache, a: Floats, rows: Indices, change: Floats, residual: Floats
) -> None:
    """Bring the residuals up to date with a change that has been made to some rows of ``a``."""
    free = (a[rows] > problem.box[0][rows]) & (a[rows] < problem.box[1][rows])
    for span in threads.spans(len(rows), 2_000):
        problem.subtract(cache, rows[span], change[span], residual, free[span])


def solve_block(
    K: Floats, block: Block, ends: Indices, budget: Budget, unit: float = 1.0, expected: int = 0
) -> bool:
    """Solve a block by refined SMO or, once that has taken as long as they would, by pivots.

    They go first if SMO is ``expected`` to take more steps than that.
    """
    n, state = len(K), (block.a, block.residual, block.low, block.high, ends)
    free = int(np.count_nonzero((block.a > block.low) & (block.a < block.high)))
    tolerance = float(block.tolerance.min())
    left = steps_of_pivoting(n, free)
    left *= expected < max(left, WORTH_PIVOTING)
    # Far from the optimum, each row that becomes free would take a pivot.
    left += (20 * n + 1_000) * (smo.violation(*state)[0] > 100 * ROUGH * unit)
    while limit := budget.allow(min(left, SLICE // n)):
        steps = refine(K, *state, tolerance, limit, unit)
        budget.spend(steps)
        if smo.violation(*state)[0] <= tolerance:
            return True
        left = left - steps if steps >= limit else 0
    return solve_by_pivots(K, block, ends, budget)


def _polish(
    problem: BoxQP, a: Floats, residual: Floats, target: float, budget: Budget, most: int,
    expected: int,
) -> Floats | None:  # fmt: skip
    """Solve the rows near the margin in float64, in place. If that succeeds, each group's offset.

    The other rows are expected to stay on their side, which the certificate then checks.
    """
    low, high = problem.box
    offsets = problem.violation(a, residual)[1]
    unit = problem.unit(a, residual, offsets)
    near = multipliers.violations(problem, a, residual - offsets) > -10 * ROUGH * unit
    rows = np.flatnonzero(near)
    # Far more rows near the margin than on it mean a flat f, which needs several rounds.
    if not 0 < len(rows) <= min(most, SMALL + 3 * int(np.count_nonzero((a > low) & (a < high)))):
        return None
    K, ends = problem.block(rows), np.searchsorted(rows, problem.ends)
    exact = problem.y[rows] - K @ a[rows] - problem.times(a * ~near, rows)
    tolerance = (target * unit + problem.product_error(a)[rows] / 4) / 2
    block = Block(a[rows], exact, low[rows], high[rows], tolerance)
    for again in (True, False):
        solve_block(K, block, ends, budget, unit, expected * again)
        a[rows] = block.a
        if not again or ((tidy := multipliers.snapped(problem, a, SUSPICIOUS)) == a).all():
            break
        a[:] = problem.balanced(tidy)
        block.residual -= K @ (a[rows] - block.a)
        block.a = a[rows]
    worst, offsets = smo.violation(block.a, block.residual, block.low, block.high, ends)
    # Without a free row, an offset is an interval whose ends may lie outside the block.
    free = np.flatnonzero((block.a > block.low) & (block.a < block.high))
    pinned = np.bincount(ends.searchsorted(free, "right"), minlength=len(ends))[: len(ends)].all()
    return offsets[ends - 1] if pinned and worst <= 2 * tolerance.max() else None
