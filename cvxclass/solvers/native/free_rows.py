"""One Newton step on the free rows: K z + b = r there, with Σ z = 0 if there is an intercept."""

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.native.smo import unsigned

#: With more free rows than this, their Cholesky factor costs more than SMO's last digits.
MOST_FREE = 160


@compiled(fastmath=REORDER, inner=True)
def newton_step(
    K: Floats, rows: Indices, r: Floats, z: Floats, low: Floats, high: Floats,
    equality: float, free: Indices, L: Floats,
) -> None:  # fmt: skip
    """Fill in z, which is zero, as far as the box allows. ``free`` and L are room to work in.

    ``equality`` is 0 without an intercept, or else a number of K's size, which is added to K.
    """
    m = 0
    for k in range(len(rows)):
        free[m], m = k, m + (low[k] < 0 < high[k])
    # Two further lines of L come out as L⁻¹r and L⁻¹1. The diagonal holds reciprocals.
    step, ones, along, length = L[m], L[m + 1], 0.0, 1e-300
    for j in range(m):
        source = K[rows[free[j]]]
        for i in range(j, m):
            L[i, j] = source[rows[free[i]]] + equality
        step[j], ones[j], least, inverse = r[free[j]], equality != 0, 1e-11 * L[j, j], 0.0
        for i in range(j, m + 2):
            rest = L[i, j]
            for k in range(unsigned(j)):
                rest -= L[i, k] * L[j, k]
            if i == j:
                # A row that depends on the earlier ones stays where it is.
                inverse, rest = 1 / np.sqrt(rest) if rest > least else 0.0, 1.0
            L[i, j] = rest * inverse
        along, length = along + step[j] * ones[j], length + ones[j] * ones[j]
    total, share, blocker = 0.0, 1.0, -1
    for j in range(m - 1, -1, -1):
        change = (step[j] - along / length * ones[j]) * L[j, j] if j or not equality else -total
        for k in range(unsigned(j)):
            step[k] -= change * L[j, k]
        step[j], total, bound = change, total + change, (high if change > 0 else low)[free[j]]
        if abs(share * change) > abs(bound):
            share, blocker = bound / change, j
    for j in range(m):
        z[free[j]] = (high if step[j] > 0 else low)[free[j]] if j == blocker else share * step[j]
