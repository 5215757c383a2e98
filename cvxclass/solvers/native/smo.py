"""Sequential minimal optimization (SMO), as a rule in float32. Compiled.

    maximize  y·a − ½ a′Ka,  low ≤ a ≤ high,  with Σ a fixed over each group of rows

The groups are consecutive, and ``ends`` has where each one stops: [n] for an SVM with an intercept,
two for ν, and none if there is no equality. With the residuals r = y − K a, the point is optimal
when each group has an offset that is at least r where a can rise, and at most r where it can fall.

The inner loops have no branches, so that they run in vector instructions. They allocate nothing,
which halves the time that they take to compile.
"""

from typing import Any

import numpy as np
from numba import njit

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import ASSUME_FINITE, REORDER, compiled
from cvxclass.kernels.exponential import gaussian_row

f32, i32, unsigned = np.float32, np.int32, np.uintp
# Non-negative floats sort like their bits. With a position in the low bits, one integer maximum
# finds a near-best score and where it is.
POSITION = (1 << 14) - 1
HUGE, TINY = f32(1e30), f32(1e-20)


@njit(inline="always")
def _key(score: Any, k: int) -> Any:
    return i32((f32(score).view(i32) & i32(~POSITION)) | i32(k))


@compiled(fastmath=ASSUME_FINITE, inner=True)
def _best_partner(
    row: Floats, r: Floats, state: Floats, i: int, eps: Any, start: int, stop: int
) -> Any:
    """The row whose fall, as row i rises, gains most by second-order selection; or -1."""
    best, top, own = i32(0), r[i], state[2, i]
    for k in range(unsigned(start), unsigned(stop)):
        gain = top - r[k] - state[1, k]
        gain = gain if gain > eps else f32(0)
        size = own + state[2, k]
        best = max(best, _key(gain * gain / max(size - f32(2) * row[k], f32(2e-7) * size), k))
    return best & POSITION if best > POSITION else -1


@compiled(fastmath=ASSUME_FINITE, inner=True)
def _update_pair(
    first: Floats, second: Floats, t: Any, r: Floats, state: Floats, i: int, eps: Any, start: int,
    stop: int,
) -> Any:  # fmt: skip
    """Update r, and find the highest row that can rise. Row i is one that can."""
    best, base = i32(0), r[i] - t * (first[i] - second[i]) - eps
    for k in range(unsigned(start), unsigned(stop)):
        r[k] = new = r[k] - t * (first[k] - second[k])
        best = max(best, _key(max(new - state[0, k] - base, f32(0)), k))
    return best & POSITION if best > POSITION else i


@compiled(fastmath=ASSUME_FINITE, inner=True)
def _update_single(row: Floats, t: Any, r: Floats, state: Floats, eps: Any) -> Any:
    """Update r, and find the row whose own move gains most; or -1."""
    best = i32(0)
    for k in range(unsigned(len(r))):
        r[k] = new = r[k] - t * row[k]
        gain = max(new - state[0, k], -new - state[1, k])
        gain = gain if gain > eps else f32(0)
        best = max(best, _key(gain * gain / state[2, k], k))
    return best & POSITION if best > POSITION else -1


@compiled(fastmath=REORDER, inner=True)
def _slot(K: Floats, slots: Indices, gaussian: Any, table: Any, i: int) -> int:
    """Where row i is in K, once it is filled in. The last slot counts the rows that are."""
    if slots[i] < 0:
        slots[i], slots[-1] = slots[-1], slots[-1] + 1
        if gaussian is not None:
            gaussian_row(gaussian[0], gaussian[1], gaussian[2], i, K[slots[i] : slots[i] + 1])
        if table is not None:
            matrix, rows, scale = table
            source, target = matrix[rows[i]], K[slots[i]]
            for j in range(unsigned(len(rows))):
                target[j] = scale * source[unsigned(rows[j])]
    return slots[i]


@compiled(fastmath=REORDER, allocates=False)
def steps_in_room(
    K: Floats, r: Floats, a: Floats, low: Floats, high: Floats, ends: Indices, eps: Any,
    max_steps: int, slots: Indices, gaussian: Any, table: Any, state: Floats, top: Indices,
) -> int:  # fmt: skip
    """As ``smo``. ``state`` has room for the bars on rising and falling, and then the diagonal.

    A row whose slot is -1 comes from ``gaussian``, or from ``table``, which scales a larger one.
    It stops early if K has no room for more of them.
    """
    groups, g, real = len(ends), 0, r.dtype.type
    for k in range(len(a)):
        state[0, k], state[1, k] = HUGE * (a[k] >= high[k]), HUGE * (a[k] <= low[k])
    for h in range(groups):
        top[h] = -1
        for k in range(ends[h - 1] if h else 0, ends[h]):
            if a[k] < high[k] and (top[h] < 0 or r[k] > r[top[h]]):
                top[h] = k
    # The groups take turns, until every one of them has had nothing to do.
    steps, idle, t, first = 0, 0, 0.0, state[2]
    second = first
    while steps < max_steps and idle <= groups and (len(K) >= len(a) or len(K) > slots[-1] + 1):
        if not groups:
            i = j = _update_single(second, real(t), r, state, eps)
            if i < 0:
                break
            new = min(max(a[i] + r[i] / state[2, i], low[i]), high[i])
            t, a[i] = new - a[i], new
        else:
            g = g + 1 if g + 1 < groups else 0
            i, idle = top[g], idle + 1
            if i < 0:
                continue
            first = K[_slot(K, slots, gaussian, table, i)]
            j = _best_partner(first, r, state, i, eps, ends[g - 1] if g else 0, ends[g])
            if j < 0:
                continue
            size, room_i, room_j = state[2, i] + state[2, j], high[i] - a[i], a[j] - low[j]
            t = min(min((r[i] - r[j]) / max(size - 2.0 * first[j], 2e-7 * size), room_i), room_j)
            a[i] = high[i] if t == room_i else a[i] + t
            a[j] = low[j] if t == room_j else a[j] - t
            top[g], idle = j, 0
        state[0, i], state[1, i] = HUGE * (a[i] >= high[i]), HUGE * (a[i] <= low[i])
        state[0, j], state[1, j] = HUGE * (a[j] >= high[j]), HUGE * (a[j] <= low[j])
        second, steps = K[_slot(K, slots, gaussian, table, j)], steps + 1
        for h in range(groups):
            start, known = ends[h - 1] if h else 0, top[h]
            found = _update_pair(first, second, real(t), r, state, known, eps, start, ends[h])
            top[h] = found if known >= 0 else known
    return steps


def smo(
    K: Floats, r: Floats, a: Floats, low: Floats, high: Floats, ends: Indices, tolerance: float,
    max_steps: int, gaussian: Any = None,
) -> int:  # fmt: skip
    """Update a and r until no violation exceeds the tolerance. Returns the steps taken.

    K and r have one precision, and at most 16,384 rows. If ``gaussian`` holds the arguments of
    ``gaussian_row``, K is only room for the rows that are used.
    """
    n, eps, top = len(a), r.dtype.type(tolerance), np.empty(len(ends), np.intp)
    state, slots = np.ones((3, n), r.dtype), np.arange(n + 1)
    if gaussian is None:
        np.maximum(K.diagonal(), TINY, out=state[2])
    else:
        slots[:n], slots[n] = -1, 0
    rows = slots, gaussian, None
    return int(steps_in_room(K, r, a, low, high, ends, eps, max_steps, *rows, state, top))


@compiled(fastmath=REORDER, allocates=False)
def measure(
    a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices, offsets: Floats
) -> float:
    """The largest violation of a condition. Fills in the offset of each row's group."""
    worst, start = -np.inf, 0
    for g in range(len(ends) or 1):
        top, bottom, stop, offset = -np.inf, np.inf, ends[g] if len(ends) else len(a), 0.0
        for k in range(unsigned(start), unsigned(stop)):
            top = max(top, r[k] if a[k] < high[k] else -np.inf)
            bottom = min(bottom, r[k] if a[k] > low[k] else np.inf)
        if len(ends) and (top > -np.inf or bottom < np.inf):
            offset = bottom if top == -np.inf else top if bottom == np.inf else (top + bottom) / 2
        for k in range(unsigned(start), unsigned(stop)):
            offsets[k] = offset
        worst, start = max(worst, max(top - offset, offset - bottom)), stop
    return worst


def violation(
    a: Floats, r: Floats, low: Floats, high: Floats, ends: Indices
) -> tuple[float, Floats]:
    """The largest violation of a condition, and the offset of each row's group."""
    offsets = np.empty(len(a))
    return measure(a, r, low, high, ends, offsets), offsets


@compiled(fastmath=ASSUME_FINITE)
def gather(source: Floats, rows: Indices, columns: Indices, out: Floats, places: Indices) -> None:
    """out[places] = source[rows][:, columns]."""
    for k in range(len(rows)):
        row, target = source[rows[k]], out[places[k]]
        for j in range(len(columns)):
            target[j] = row[unsigned(columns[j])]


@compiled(fastmath=ASSUME_FINITE)
def subtract_rows(
    source: Floats, rows: Indices, weights: Floats, r: Floats, start: int, stop: int
) -> None:
    """r[start:stop] -= weights @ source[rows, start:stop], four rows at a time."""
    last, real = len(rows) - 1, source.dtype.type
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        p, q, s, t = source[rows[k]], source[rows[k1]], source[rows[k2]], source[rows[k3]]
        w0, w1 = real(weights[k]), real(weights[k1] * (k1 > k))
        w2, w3 = real(weights[k2] * (k2 > k1)), real(weights[k3] * (k3 > k2))
        for j in range(unsigned(start), unsigned(stop)):
            r[j] -= w0 * p[j] + w1 * q[j] + w2 * s[j] + w3 * t[j]
