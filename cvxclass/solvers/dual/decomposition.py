"""A composite's ``BoxQP`` by SMO on working sets, from a feasible start to float64 accuracy."""

from collections.abc import Iterator

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.native import smo, working_set
from cvxclass.solvers.native.box_qp import BoxQP
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.options import Budget, Options

#: The rounds after the first, each of which starts from exact residuals.
ROUNDS = 4


def solve(
    qp: BoxQP, a: Floats, target: float, options: Options, budget: Budget
) -> Iterator[tuple[Floats, Floats, bool]]:
    """Ever better a with each group's offset, and whether it is believed to be optimal.

    There are none if the box cannot hold the sums, which means that the problem is unbounded.
    """
    n, most = len(a), working_set.block_rows(options)
    a = qp.balanced(a, None if a.any() else working_set.scattered(n))
    totals = np.diff(np.append(0, np.cumsum(a)[qp.ends - 1]))
    if (np.abs(totals - qp.sums) > n * EPS * np.abs(a).sum()).any():
        return
    if n <= min(working_set.SMALL, most):
        yield _whole(qp, a, target, budget)
        return
    cache, residual, rough = RowCache(qp.space, options.cache_size), None, working_set.ROUGH
    for _ in range(ROUNDS + 1):
        residual, near = working_set.approach(qp, a, cache, budget, most, rough, 200, residual)
        offsets = working_set.polish(qp, a, residual, target, budget, most) if near else None
        if offsets is not None:
            yield a.copy(), offsets, True
        residual = qp.y - qp.times(a) if not budget.exhausted else residual
        worst, levels = smo.violation(a, residual, *qp.box, qp.ends)
        unit = qp.unit(a, residual, levels)
        solved = worst <= target * unit + qp.product_error(a).max()
        if solved or budget.exhausted or not worst < rough * unit * (10 if near else 1):
            break
        rough = max(worst / unit / 1_000, target / 2)
    yield a, levels[qp.ends - 1], solved


def _whole(qp: BoxQP, a: Floats, target: float, budget: Budget) -> tuple[Floats, Floats, bool]:
    Q = qp.block(np.arange(len(a)))
    # The size of the margin, to which the tolerance is relative, is known only near the optimum.
    for accuracy in (0.03, 1e-3, target / 20):
        block = Block(a, qp.y - Q @ a, *qp.box, np.zeros(1))
        unit = qp.unit(a, block.residual, smo.violation(a, block.residual, *qp.box, qp.ends)[1])
        block.tolerance += accuracy * unit + qp.product_error(a).max() / 4
        solved = working_set.solve_block(Q, block, qp.ends, budget, unit)
    return a, smo.violation(a, block.residual, *qp.box, qp.ends)[1][qp.ends - 1], solved
