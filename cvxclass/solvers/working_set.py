"""The kernel solver: working sets in float32 to three digits, then the rows near the margin again."""

from functools import partial

import numpy as np

from cvxclass.arrays import Floats
from cvxclass.certificates.svm_problem import SVM
from cvxclass.solvers import multipliers, smo
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.finish import working_rows
from cvxclass.solvers.options import Budget
from cvxclass.solvers.row_cache import RowCache

ROUGH = 1e-3
# About a fifth of a second of SMO, in steps times rows, after which Ctrl-C and the clock are seen.
SLICE = 400_000_000


def fits_float32(problem: SVM) -> bool:
    """Whether the kernel's values are well inside float32's range."""
    return bool(1e-15 < problem.diagonal.max() < 1e15)


def approach(
    problem: SVM, a: Floats, cache: RowCache, budget: Budget, block_rows: int
) -> tuple[Floats, bool]:
    """Bring ``a`` near the optimum, in place. Returns the residuals, and whether it got there."""
    (low, high), paired, n = problem.box, problem.fit_intercept, len(a)
    residual, stalls, spent = problem.y.copy(), 0, 0
    for part in np.array_split(used := np.flatnonzero(a), -(-len(used) // 512) or 1):
        cache.subtract(part, a[part], residual, np.abs(a[part]) < problem.upper[part])
    typical = float(problem.diagonal.mean())
    newcomers = int(np.clip(NEW * np.sqrt(n), 64, 512))
    while not budget.exhausted:
        worst, offset = smo.measure(a, residual, low, high, paired)
        if worst < ROUGH:
            return residual, True
        noise = 2e-7 * np.sqrt(typical * (a * a @ problem.diagonal))
        if not worst > noise or stalls > STALLS or spent > 2000 * n:
            break
        budget.report(partial(multipliers.estimated_gap, problem, a, residual))
        violation = multipliers.violations(problem, a, residual - offset)
        rows = working_rows(problem, a, violation, min(block_rows, MOST), newcomers)
        before, bounds = a[rows], (low[rows], high[rows])
        after, local = before.copy(), (residual[rows] - offset).astype(np.float32)
        limit = budget.allow(min(LIMIT * len(rows), SLICE // len(rows)))
        steps = smo.smo(
            cache.block(rows), local, after, *bounds, paired, max(ROUGH, worst * GAIN), limit
        )
        budget.spend(steps)
        stalls, spent = stalls + (steps == limit), spent + steps + len(rows)
        moved = np.flatnonzero(after != before)
        if not len(moved):
            break
        rows, after = rows[moved], after[moved]
        a[rows] = after
        cache.subtract(rows, after - before[moved], residual, np.abs(after) < problem.upper[rows])
    return residual, False


NEW, MOST, GAIN, LIMIT, STALLS = 3, 2048, 0.2, 100, 10


def patience(rows: int) -> int:
    """The SMO steps that take as long as the exact finish would on a block of this many rows."""
    return 5_000 + 60 * rows + rows * rows // 30


def sharpen(paired: bool, budget: Budget, K: Floats, block: Block) -> bool:
    """Solve a block by refined SMO, unless that proves slow."""
    n, left = len(K), patience(len(K))
    state = (block.a, block.residual, block.low, block.high)
    while limit := budget.allow(min(left, SLICE // n)) * (not budget.exhausted):
        solved, steps = smo.refine(K, np.arange(n), *state, paired, block.tolerance.min(), limit)
        budget.spend(steps)
        if solved or steps < limit:
            return solved
        left -= steps
    return False


def polish(
    problem: SVM, a: Floats, residual: Floats, target: float, budget: Budget, block_rows: int
) -> float | None:
    """Solve the rows near the margin in float64, in place. Returns the offset if that succeeds.

    The other rows are expected to stay on their side, which the certificate then checks.
    """
    (low, high), paired = problem.box, problem.fit_intercept
    offset = smo.measure(a, residual, low, high, paired)[1]
    near = multipliers.violations(problem, a, residual - offset) > -15 * ROUGH
    rows = np.flatnonzero(near)
    if not 0 < len(rows) <= block_rows:
        return None
    K = problem.space.block(rows)
    exact = problem.y[rows] - K @ a[rows] - problem.space.times(a * ~near, rows)
    tolerance = (target + problem.product_error(a)[rows] / 4) / 2
    block = Block(a[rows], exact, low[rows], high[rows], tolerance)
    solved = sharpen(paired, budget, K, block)
    if not solved:
        solved = ascend_gram(K, block, paired, budget)
    a[rows] = block.a
    worst, offset = smo.measure(block.a, block.residual, block.low, block.high, paired)
    free = ((block.a > block.low) & (block.a < block.high)).any()
    return offset if worst <= 2 * tolerance.max() and (free or not paired) else None


def ascend_gram(K, block, paired, budget):
    from cvxclass.solvers.active_set import ascend
    from cvxclass.solvers.basis import GramBasis

    ascend(block, GramBasis(K, block.candidates(), paired), budget, None)
