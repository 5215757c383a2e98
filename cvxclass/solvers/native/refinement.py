"""Iterative refinement of SMO to float64 accuracy. Compiled.

Each round gives float32 SMO the rows near the margin and the float64 residual, magnified, and gains
about three digits. It gives up where SMO is slow, which is where K is ill-conditioned.
"""

import numpy as np

from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.native.smo import f32, measure, smo, steps_in_room, unsigned

#: On so few rows, SMO in float64 is as quick, and compiles in half the time.
FEW_ROWS = 160


def refine(
    K: Floats, a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices, tolerance: float,
    max_steps: int, unit: float = 1.0, index: Indices | None = None,
) -> int:  # fmt: skip
    """Update a and r towards the tolerance, and return the steps taken.

    The problem is on the sorted rows ``index`` of K, or on all. ``unit`` is the margin's size.
    """
    n = len(a)
    if n <= FEW_ROWS:
        own = K if index is None else frozen(K.take(index, axis=0).take(index, axis=1))
        return smo(own, r, a, low, high, ends, tolerance, max_steps)
    room = np.empty((n, n), f32), np.empty((4, n), f32), np.empty((4, n)), np.empty((5, n), np.intp)
    index = np.arange(n) if index is None else index
    return int(refine_in_room(K, index, a, r, low, high, ends, tolerance, unit, max_steps, *room))


@compiled(fastmath=REORDER, allocates=False)
def refine_in_room(
    K: Floats, index: Indices, a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices,
    tolerance: float, unit: float, max_steps: int, block: Floats, single: Floats, double: Floats,
    whole: Indices,
) -> int:  # fmt: skip
    """As ``refine``, with its arrays provided."""
    n, steps, size, largest, previous, free_only = len(a), 0, 0, 1e-300, np.inf, False
    offsets, near, chosen, held = double[0], whole[0], whole[1], whole[2]
    block_ends = whole[3][: len(ends)]
    for k in range(n):
        largest, held[k] = max(largest, K[index[k], index[k]]), -1
    built = 0
    for _ in range(30):
        worst = measure(a, r, low, high, ends, offsets)
        if not worst > tolerance or steps >= max_steps or 30 * previous < worst < 1e-4 * unit:
            break
        # Late on, free rows go first. Otherwise a duplicate would pick up a speck of weight.
        worst_free = 0.0
        for k in range(n):
            worst_free = max(
                worst_free, abs(r[k] - offsets[k]) * (low[k] < a[k]) * (a[k] < high[k])
            )
        stalled = free_only & (worst >= previous / 4)
        free_only = (not stalled) & (worst < 1e-5 * unit) & (worst_free > worst / 2)
        previous, count, missing, width = worst, 0, False, -np.inf if free_only else 4 * worst
        for k in range(n):
            rises, falls, excess = a[k] < high[k], a[k] > low[k], r[k] - offsets[k]
            if (rises & falls) | (rises & (excess > -width)) | (falls & (excess < width)):
                near[count], count, missing = k, count + 1, missing | (held[k] != built)
        if missing | (count < 0.7 * size):
            size, built = count, built + 1
            for k in range(size):
                chosen[k], held[near[k]], near[k] = near[k], built, index[near[k]]
            for k in range(size):
                source, target = K[near[k]], block[k]
                for j in range(unsigned(size)):
                    target[j] = source[unsigned(near[j])] * (1 / largest)
            count = 0
            for g in range(len(ends)):
                while count < size and chosen[count] < ends[g]:
                    count += 1
                block_ends[g] = count
        # SMO finds the change z, in units in which the largest violation is 1.
        scale, scaled, z, z_low, z_high = (
            worst / largest,
            single[3],
            double[1],
            double[2],
            double[3],
        )
        for k in range(size):
            row = chosen[k]
            z[k], z_low[k], z_high[k] = 0, (low[row] - a[row]) / scale, (high[row] - a[row]) / scale
            if free_only & ((z_low[k] == 0) | (z_high[k] == 0)):
                z_low[k] = z_high[k] = 0
            scaled[k] = min(max((r[row] - offsets[row]) / worst, -1e3), 1e3)
        # Far from the optimum a short round pays, because it lets the next one drop many rows.
        gain = f32(max(0.03 if worst > 0.1 * unit else 1e-3, tolerance / worst / 2))
        steps += steps_in_room(
            block, scaled[:size], z[:size], z_low, z_high, block_ends, gain, max_steps - steps,
            None, single, whole[4],
        )  # fmt: skip
        for k in range(size):
            if z[k] != 0:
                row = chosen[k]
                new = min(max(a[row] + scale * z[k], low[row]), high[row])
                new = low[row] if z[k] == z_low[k] else high[row] if z[k] == z_high[k] else new
                change, a[row], source = new - a[row], new, K[index[row]]
                if n == len(K):
                    for j in range(unsigned(n)):
                        r[j] -= change * source[j]
                else:
                    for j in range(unsigned(n)):
                        r[j] -= change * source[unsigned(index[j])]
    return steps
