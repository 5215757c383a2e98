"""Iterative refinement of SMO to float64 accuracy. Compiled.

Each round gives float32 SMO the rows near the margin and the float64 residual, magnified, and gains
up to three digits. Where few rows are free, every other round is a Newton step on those instead.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.native import smo
from cvxclass.solvers.native.free_rows import MOST_FREE, newton_step
from cvxclass.solvers.native.smo import TINY, f32, measure, steps_in_room, unsigned

#: A fit this small runs SMO in float64, which is as quick there and compiles in half the time.
FEW_ROWS = 200


def workspace(n: int) -> tuple[Any, ...]:
    """The arrays that a problem of up to n rows needs."""
    single, double, whole = np.empty((4, n), f32), np.empty((6, n)), np.empty((7, n + 1), np.intp)
    return np.empty((n, n), f32), single, double, whole, np.empty((min(n, MOST_FREE) + 2,) * 2)


@register_jitable
def steps_of_pivoting(n: int, free: int) -> int:
    """How many steps of SMO on n rows take as long as a factorisation and some pivots."""
    # Both in nanoseconds.
    return int((2e5 + 10 * free * n + 0.01 * free**3) / (100 + 0.4 * min(n, 2 * free)))


def refine(
    K: Floats, a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices, tolerance: float,
    max_steps: int, unit: float = 1.0,
) -> int:  # fmt: skip
    """Update a and r towards the tolerance, and return the steps. ``unit`` is the margin's size."""
    if (n := len(a)) <= FEW_ROWS:
        return smo.smo(K, r, a, low, high, ends, tolerance, max_steps)
    problem = K, np.arange(n), a, r, low, high, ends
    return int(refine_in_room(*problem, tolerance, unit, max_steps, workspace(n)))


@compiled(fastmath=REORDER, allocates=False)
def refine_in_room(
    K: Floats, index: Indices, a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices,
    tolerance: float, unit: float, max_steps: int, room: Any,
) -> int:  # fmt: skip
    """As ``refine``, on the sorted rows ``index`` of K and in a ``workspace``."""
    n, steps, size, largest, previous, free_only = len(a), 0, 0, 1e-300, np.inf, False
    (block, single, double, whole, factor), newton = room, False
    offsets, diagonal, near, chosen, held = double[0], double[4], whole[0], whole[1], whole[2]
    block_ends, sources, slots, built = whole[3][: len(ends)], whole[5], whole[6], 0
    for k in range(n):
        diagonal[k], held[k] = K[index[k], index[k]], -1
        largest = max(largest, diagonal[k])
    for _ in range(30):
        worst = measure(a, r, low, high, ends, offsets)
        if not worst > tolerance or steps >= max_steps or 30 * previous < worst < 1e-4 * unit:
            break
        worst_free, free = 0.0, 0
        for k in range(n):
            inside = (low[k] < a[k]) & (a[k] < high[k])
            worst_free, free = max(worst_free, abs(r[k] - offsets[k]) * inside), free + inside
        few = (1 < free <= MOST_FREE) & (len(ends) < 2)
        newton = few & (not newton) & (worst < 0.06 * unit)
        # Late on, free rows go first. Otherwise a duplicate would pick up a speck of weight.
        stalled = free_only & (worst >= previous / 4)
        free_only = (not (few | stalled)) & (worst < 1e-5 * unit) & (worst_free > worst / 2)
        previous, count, missing, width = worst, 0, False, -np.inf if free_only else 4 * worst
        for k in range(n):
            rises, falls, excess = a[k] < high[k], a[k] > low[k], r[k] - offsets[k]
            if (rises & falls) | (rises & (excess > -width)) | (falls & (excess < width)):
                near[count], count, missing = k, count + 1, missing | (held[k] != built)
        if missing | (count < 0.7 * size):
            size, built = count, built + 1
            for k in range(size):
                chosen[k], held[near[k]], sources[k] = near[k], built, index[near[k]]
                slots[k], single[2, k] = -1, max(diagonal[near[k]] / largest, TINY)
            slots[-1] = 0
            count = 0
            for g in range(len(ends)):
                while count < size and chosen[count] < ends[g]:
                    count += 1
                block_ends[g] = count
        # SMO finds the change z, in units in which the largest violation is 1.
        scale, scaled, residual = worst / largest, single[3], double[5]
        z, z_low, z_high = double[1], double[2], double[3]
        for k in range(size):
            row = chosen[k]
            z[k], z_low[k], z_high[k] = 0, (low[row] - a[row]) / scale, (high[row] - a[row]) / scale
            if free_only & ((z_low[k] == 0) | (z_high[k] == 0)):
                z_low[k] = z_high[k] = 0
            residual[k] = (r[row] - offsets[row]) / scale
            scaled[k] = min(max(residual[k] / largest, -1e3), 1e3)
        if newton:
            steps, previous, equality = steps + 1, np.inf, len(ends) * largest
            newton_step(K, sources[:size], residual, z, z_low, z_high, equality, near, factor)
        else:
            # Far from the optimum a short round pays, because it lets the next one drop many rows.
            short = worst > (1e-3 if few else 0.1) * unit
            gain = f32(max(0.03 if short else 1e-3, tolerance / worst / 2))
            steps += steps_in_room(
                block, scaled[:size], z[:size], z_low, z_high, block_ends, gain, max_steps - steps,
                slots, None, (K, sources[:size], 1 / largest), single, whole[4],
            )  # fmt: skip
        for k in range(size):
            if z[k] != 0:
                row = chosen[k]
                new = min(max(a[row] + scale * z[k], low[row]), high[row])
                new = low[row] if z[k] == z_low[k] else high[row] if z[k] == z_high[k] else new
                source = K[index[row]]
                change, a[row] = new - a[row], new
                if index[-1] == n - 1:
                    for j in range(unsigned(n)):
                        r[j] -= change * source[j]
                else:
                    for j in range(unsigned(n)):
                        r[j] -= change * source[unsigned(index[j])]
    return steps
