"""Compiled envelopes of a maximum and of a log-sum-exp. Each array has a row for each piece.

The probes return how far change·G′ has risen, and change·G″ change. A row's multipliers have a
fixed sum, so its change is measured from that of its largest entry, which spares a cancellation.
"""

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.compiling import FUSE, REORDER, compiled
from cvxclass.kernels.exponential import LOG2_E, _exp2_row


@compiled(fastmath=FUSE)
def probe_simplex(
    state: Floats, kappa: Floats, weight: Floats, change: Floats, length: float, moves: bool,
    outer: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Project each row of v + length κ change on the simplex whose sum is its weight.

    ``state`` holds v, u, the curvature, the vector of the outer product, and the change in u.
    They, and the outer product's weight, are overwritten if the point ``moves``.
    """
    v, u, width = state[0], state[1], change.shape[1]
    row, rise, second = np.empty(width), 0.0, 0.0
    for i in range(len(weight)):
        rate, top, best, runner_up = length * kappa[i], 0, -np.inf, -np.inf
        for j in range(width):
            row[j] = x = v[i, j] + rate * change[i, j]
            runner_up = max(runner_up, min(x, best))
            top, best = (j, x) if x > best else (top, best)
        level, count = -weight[i], 1
        if runner_up - best <= level and u[i, top] == weight[i] and not moves:
            continue
        # Michelot's method: the level rises until the entries above it stay the same.
        while runner_up - best > level:
            total, before, count = 0.0, count, 0
            for j in range(width):
                above = row[j] - best > level
                total, count = total + above * (row[j] - best), count + above
            if count == before:
                break
            level = max(level, (total - weight[i]) / count)
        total = squares = 0.0
        for j in range(width):
            share, moved = max(row[j] - best - level, 0.0), change[i, j] - change[i, top]
            curved = 1.0 * (share > 0 and count > 1)
            rise += (share - u[i, j]) * moved
            total, squares = total + curved * moved, squares + curved * moved * moved
            if moves:
                state[2, i, j], state[3, i, j] = kappa[i] * curved, curved
                v[i, j], u[i, j], state[4, i, j] = row[j] - best, share, share - u[i, j]
        second += kappa[i] * (squares - total * total / count)
        if moves:
            outer[i] = -kappa[i] / count
    return rise, second


@compiled(fastmath=FUSE)
def exponentials(t: Floats, change: Floats, length: float, out: Floats, tops: Floats) -> None:
    """exp(t + length change), over each row's largest, whose change goes to ``tops``."""
    height, width = 1 + 2048 // t.shape[1], t.shape[1]
    flat, scratch = out.reshape(-1), np.empty(height * width)
    for start in range(0, len(t), height):
        stop = min(start + height, len(t))
        for i in range(start, stop):
            best, top = -np.inf, 0
            for j in range(width):
                out[i, j] = x = t[i, j] + length * change[i, j]
                top, best = (j, x) if x > best else (top, best)
            tops[i] = change[i, top]
            for j in range(width):
                out[i, j] = (out[i, j] - best) * LOG2_E
        _exp2_row(flat[start * width : stop * width], scratch)


@compiled(fastmath=REORDER)
def probe_softmax(
    shares: Floats, weight: Floats, u: Floats, change: Floats, tops: Floats
) -> tuple[float, float]:
    """Scale each row of ``shares`` to sum to its weight. ``u`` is the slope before the change."""
    rise = second = 0.0
    for i in range(len(weight)):
        total = mean = squares = 0.0
        for j in range(u.shape[1]):
            total += shares[i, j]
        factor = weight[i] / total
        for j in range(u.shape[1]):
            shares[i, j] = share = factor * shares[i, j]
            moved = change[i, j] - tops[i]
            rise += (share - u[i, j]) * moved
            mean, squares = mean + share * moved, squares + share * moved * moved
        second += squares - mean * mean / weight[i]
    return rise, second
