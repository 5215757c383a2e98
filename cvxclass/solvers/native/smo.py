"""Sequential minimal optimization in float32, and its refinement to float64 accuracy. Compiled.

Everything works on signed multipliers a in [low, high] and residuals r = y - K a. The inner loops
have no branches, so that they run in vector instructions.
"""

from typing import Any

import numpy as np
from numba import njit

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import ASSUME_FINITE, REORDER, compiled
from cvxclass.kernels.exponential import gaussian_row

f32, i32 = np.float32, np.int32
# Non-negative floats sort like their bits. With a position in the low bits, one integer maximum
# finds a near-best score and where it is.
POSITION = (1 << 14) - 1
HUGE = f32(1e30)
#: The last argument of ``smo`` when its matrix is already filled in.
GIVEN = (np.empty((0, 0), f32), 0.0, np.empty(0, f32))


@njit(inline="always")
def _key(score: Any, k: int) -> Any:
    return i32((f32(score).view(i32) & i32(~POSITION)) | i32(k))


@compiled(fastmath=ASSUME_FINITE)
def _best_partner(
    row: Floats, diagonal: Floats, r: Floats, empty: Floats, top: Any, own: Any, eps: Any
) -> Any:
    best = i32(0)
    for k in range(len(r)):
        gain = top - r[k] - empty[k]
        gain = gain if gain > eps else f32(0)
        size = own + diagonal[k]
        best = max(best, _key(gain * gain / max(size - f32(2) * row[k], f32(2e-7) * size), k))
    return best & POSITION if best > POSITION else -1


@compiled(fastmath=ASSUME_FINITE)
def _update_pair(first: Floats, second: Floats, t: Any, r: Floats, full: Floats, base: Any) -> Any:
    best = i32(0)
    for k in range(len(r)):
        r[k] -= t * (first[k] - second[k])
        best = max(best, _key(max(r[k] - full[k] - base, f32(0)), k))
    return best & POSITION


@compiled(fastmath=ASSUME_FINITE)
def _update_single(
    row: Floats, t: Any, r: Floats, full: Floats, empty: Floats, diagonal: Floats, eps: Any
) -> Any:
    best = i32(0)
    for k in range(len(r)):
        r[k] -= t * row[k]
        gain = max(r[k] - full[k], -r[k] - empty[k])
        gain = gain if gain > eps else f32(0)
        best = max(best, _key(gain * gain / diagonal[k], k))
    return best & POSITION if best > POSITION else -1


@njit(inline="always")
def _row(K: Floats, slots: Indices, gaussian: Any, i: int) -> Floats:
    # The last slot entry counts the rows that have been computed.
    if slots[i] < 0:
        slots[i], slots[-1] = slots[-1], slots[-1] + 1
        gaussian_row(gaussian[0], gaussian[1], gaussian[2], i, K[slots[i] : slots[i] + 1])
    return K[slots[i]]


@compiled(fastmath=REORDER)
def smo(
    K: Floats,
    r: Floats,
    a: Floats,
    low: Floats,
    high: Floats,
    paired: bool,
    tolerance: float,
    max_steps: int,
    gaussian: tuple[Floats, float, Floats],
) -> int:
    """Update a and r until no violation exceeds the tolerance. Returns the steps taken.

    K and r are float32, of at most 16,384 rows. ``paired`` steps keep Σ a fixed. If
    ``gaussian`` holds the arguments of ``gaussian_row``, K is only room for the rows that are used.
    """
    n, eps = len(a), f32(tolerance)
    full, empty, diagonal = np.empty(n, f32), np.empty(n, f32), np.empty(n, f32)
    i, slots, lazy = 0, np.zeros(n + 1, np.intp), len(gaussian[2]) > 0
    for k in range(n):
        slots[k] = -1 if lazy else k
        full[k] = 0 if a[k] < high[k] else HUGE
        empty[k] = 0 if a[k] > low[k] else HUGE
        diagonal[k] = 1 if lazy else max(K[k, k], f32(1e-20))
        if r[k] - full[k] > r[i] - full[i]:
            i = k
    if not paired:
        i = _update_single(diagonal, f32(0), r, full, empty, diagonal, eps)
    for step in range(max_steps):
        if i < 0 or (paired and full[i]):
            return step
        first = _row(K, slots, gaussian, i)
        j = _best_partner(first, diagonal, r, empty, r[i], diagonal[i], eps) if paired else i
        if j < 0:
            return step
        if paired:
            size = diagonal[i] + diagonal[j]
            room_i, room_j = high[i] - a[i], a[j] - low[j]
            t = min((r[i] - r[j]) / max(size - 2 * first[j], 2e-7 * size), room_i, room_j)
            a[i] = high[i] if t == room_i else a[i] + t
            a[j] = low[j] if t == room_j else a[j] - t
        else:
            new = min(max(a[i] + r[i] / diagonal[i], low[i]), high[i])
            t, a[i] = new - a[i], new
        for k in (i, j):
            full[k] = 0 if a[k] < high[k] else HUGE
            empty[k] = 0 if a[k] > low[k] else HUGE
        if paired:
            # Row j can now rise, so the best row scores above this base.
            base = r[j] - f32(t) * (first[j] - diagonal[j]) - eps
            i = _update_pair(first, _row(K, slots, gaussian, j), f32(t), r, full, base)
        else:
            i = _update_single(first, f32(t), r, full, empty, diagonal, eps)
    return max_steps


@compiled(fastmath=REORDER)
def measure(a: Floats, r: Floats, low: Floats, high: Floats, paired: bool) -> tuple[float, float]:
    """The largest violation of a condition, and the offset at which it is measured."""
    top, bottom = -np.inf, np.inf
    for k in range(len(a)):
        top = max(top, r[k] if a[k] < high[k] else -np.inf)
        bottom = min(bottom, r[k] if a[k] > low[k] else np.inf)
    if paired:
        return (top - bottom) / 2, (top + bottom) / 2
    return max(top, -bottom), 0.0


@compiled(fastmath=ASSUME_FINITE)
def gather(
    source: Floats, rows: Indices, columns: Indices, scale: float, out: Floats, places: Indices
) -> None:
    """out[places] = scale * source[rows][:, columns]."""
    for k in range(len(rows)):
        row, target = source[rows[k]], out[places[k]]
        for j in range(len(columns)):
            target[j] = scale * row[np.uintp(columns[j])]


@compiled(fastmath=ASSUME_FINITE)
def subtract_rows(
    source: Floats, rows: Indices, weights: Floats, r: Floats, start: int, stop: int
) -> None:
    """r[start:stop] -= weights @ source[rows, start:stop], four rows at a time."""
    part, last = r[start:stop], len(rows) - 1
    for k in range(0, len(rows), 4):
        p, q = source[rows[k], start:stop], source[rows[min(k + 1, last)], start:stop]
        s = source[rows[min(k + 2, last)], start:stop]
        t = source[rows[min(k + 3, last)], start:stop]
        w = np.zeros(4, source.dtype)
        for m in range(min(4, len(rows) - k)):
            w[m] = weights[k + m]
        w0, w1, w2, w3 = w[0], w[1], w[2], w[3]
        for j in range(len(part)):
            part[j] -= w0 * p[j] + w1 * q[j] + w2 * s[j] + w3 * t[j]


@compiled(fastmath=REORDER)
def _subtract_effect(K: Floats, index: Indices, rows: Indices, change: Floats, r: Floats) -> None:
    if len(index) == len(K):
        subtract_rows(K, rows, change, r, 0, len(r))
        return
    for k in range(len(rows)):
        row = K[index[rows[k]]]
        for j in range(len(r)):
            r[j] -= change[k] * row[np.uintp(index[j])]


@compiled(fastmath=REORDER)
def refine(
    K: Floats,
    index: Indices,
    a: Floats,
    r: Floats,
    low: Floats,
    high: Floats,
    paired: bool,
    tolerance: float,
    max_steps: int,
) -> tuple[bool, int]:
    """Solve the problem on the sorted rows ``index`` of a float64 K: whether it did, and the steps.

    Each round gives float32 SMO the rows near the margin and the float64 residual, magnified, and
    gains about three digits. It gives up where SMO is slow, which is where K is ill-conditioned.
    """
    n, steps, size, largest = len(a), 0, 0, 1e-300
    for k in range(n):
        largest = max(largest, K[index[k], index[k]])
    near, chosen, held = np.empty(n, np.intp), np.empty(n, np.intp), np.zeros(n, np.bool_)
    store, change, moved = np.empty(n * n, f32), np.empty(n), np.empty(n, np.intp)
    previous, free_first, given = np.inf, True, (np.empty((0, 0), f32), 0.0, np.empty(0, f32))
    for _ in range(30):
        worst, offset = measure(a, r, low, high, paired)
        if not worst > tolerance:
            return worst <= tolerance, steps
        if steps >= max_steps or (worst > previous and worst < 1e-4):
            break
        previous, count, missing = 30 * worst, 0, False
        # Late on, free rows go first. Otherwise the twin of one would pick up a speck of weight.
        worst_free = 0.0
        for k in range(n):
            worst_free = max(worst_free, abs(r[k] - offset) if low[k] < a[k] < high[k] else 0.0)
        free_only = free_first and worst < 1e-5 and worst_free > worst / 2
        reach = -np.inf if free_only else 4 * worst
        for k in range(n):
            rises, falls, excess = a[k] < high[k], a[k] > low[k], r[k] - offset
            if (rises and falls) or (rises and excess > -reach) or (falls and excess < reach):
                near[count] = k
                count, missing = count + 1, missing or not held[k]
        if missing or count < 0.7 * size:
            size, held[:] = count, False
            for k in range(size):
                chosen[k], held[near[k]] = near[k], True
                near[k], moved[k] = index[near[k]], k
            block = store[: size * size].reshape(size, size)
            gather(K, near[:size], near[:size], 1 / largest, block, moved)
        unit = worst / largest
        z, z_low, z_high, scaled = (
            np.zeros(size),
            np.empty(size),
            np.empty(size),
            np.empty(size, f32),
        )
        for k in range(size):
            row = chosen[k]
            z_low[k], z_high[k] = (low[row] - a[row]) / unit, (high[row] - a[row]) / unit
            if free_only and not low[row] < a[row] < high[row]:
                z_low[k] = z_high[k] = 0
            scaled[k] = min(max((r[row] - offset) / worst, -1e3), 1e3)
        # Far from the optimum a short round pays, because it lets the next one drop many rows.
        gain = max(0.03 if worst > 0.1 else 1e-3, tolerance / worst / 2)
        block = store[: size * size].reshape(size, size)
        steps += smo(block, scaled, z, z_low, z_high, paired, gain, max_steps - steps, given)
        count = 0
        for k in range(size):
            if z[k] != 0:
                row = chosen[k]
                new = min(max(a[row] + unit * z[k], low[row]), high[row])
                new = low[row] if z[k] == z_low[k] else high[row] if z[k] == z_high[k] else new
                moved[count], change[count], a[row] = row, new - a[row], new
                count += 1
        _subtract_effect(K, index, moved[:count], change, r)
        free_first = not free_only or measure(a, r, low, high, paired)[0] < worst / 4
    return False, steps


@compiled(fastmath=REORDER)
def refine_each(
    K: Floats,
    index: Indices,
    bounds: Indices,
    a: Floats,
    r: Floats,
    low: Floats,
    high: Floats,
    paired: bool,
    tolerance: float,
    max_steps: Indices,
    steps: Indices,
) -> None:
    """``refine`` for problems laid end to end between ``bounds``. Fills in their ``steps``."""
    for p in range(len(steps)):
        s, e = bounds[p], bounds[p + 1]
        steps[p] = refine(
            K, index[s:e], a[s:e], r[s:e], low[s:e], high[s:e], paired, tolerance, max_steps[p]
        )[1]


@compiled(fastmath=REORDER)
def rank(a: Floats, r: Floats, low: Floats, high: Floats, offset: float, urgency: Floats) -> Any:
    """Which rows are free. Fills ``urgency`` with how much each wants to rise, and to fall."""
    free = np.empty(len(a), np.bool_)
    for k in range(len(a)):
        # A little scatter among ties keeps a working set from being a run of neighbouring rows.
        excess = r[k] - offset + 1e-6 * (k * 40503 & 65535) / 65536
        urgency[0, k] = excess if a[k] < high[k] else -np.inf
        urgency[1, k] = -excess if a[k] > low[k] else -np.inf
        free[k] = low[k] < a[k] < high[k]
    return free
