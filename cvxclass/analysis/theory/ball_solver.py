"""The dual of the smallest ball, by the SVM's own solvers.

It differs from the SVM's dual only in its linear term, half the Gram matrix's diagonal in place of
the labels, and in that the weights sum to 1.
"""

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.errors import TooLarge
from cvxclass.kernels.spaces import Space
from cvxclass.solvers.active_set import Block, ascend
from cvxclass.solvers.basis import GramBasis
from cvxclass.solvers.options import Budget, Options

#: The most rows that may carry the sphere.
MAX_SUPPORT = 4_000
# A round admits at least this many rows. Past it, SMO finds the support before the exact steps.
_BATCH = 400


def solve_ball(space: Space) -> Floats:
    """The optimal weights, as far as rounding allows."""
    half, beta = space.diagonal / 2, np.zeros(len(space))
    beta[half.argmax()] = 1
    tolerance, best = 64 * EPS * half.max(), -np.inf
    while True:
        product, support = space.times(beta), np.flatnonzero(beta)
        # Up to a constant, this is half of each row's squared distance from the centre.
        residual = half - product
        outside = np.flatnonzero(residual > residual[support].max() + 2 * tolerance)
        value = float(beta @ (2 * half - product))
        if not len(outside) or value <= best:
            return beta
        if len(support) > MAX_SUPPORT:
            raise TooLarge(
                f"The ball rests on more than {MAX_SUPPORT:,} rows, which is the limit. Use a "
                "sample of the rows, or a wider kernel."
            )
        count = min(max(_BATCH, len(support)), MAX_SUPPORT + _BATCH - len(support))
        rows = np.concatenate([support, outside[np.argsort(-residual[outside])[:count]]])
        beta[rows], best = _solve_block(space.block(rows), beta[rows], tolerance), value


def _solve_block(K: Floats, beta: Floats, tolerance: float) -> Floats:
    n, half = len(beta), K.diagonal() / 2
    low, high = np.zeros(n), np.full(n, np.inf)
    if np.count_nonzero(beta) > _BATCH:
        from cvxclass.solvers.native.smo import GIVEN, smo

        scale = half.max()
        single = ((half - K @ beta) / scale).astype(np.float32)
        smo((K / scale).astype(np.float32), single, beta, low, high, True, 1e-8, 100 * n, GIVEN)
    block = Block(beta, half - K @ beta, low, high, np.full(n, tolerance))
    ascend(block, GramBasis(K, block.candidates(), True), Budget(Options()), None)
    return beta / beta.sum()
