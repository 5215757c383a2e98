"""A quick active-set method for a well-scaled block with its Gram matrix. Compiled.

R'R is the free rows' Gram matrix plus a trace of its diagonal, so dependent rows need no case of
their own: their step is huge, and a bound stops it. A constant added to every entry changes no
step that keeps Σ a fixed. What this cannot solve is left to ``active_set``, which is more careful.
"""

import numpy as np
from scipy.linalg import lapack

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.native.smo import subtract_rows
from cvxclass.solvers.options import Budget

RIDGE = 1e-11
#: About a fifth of a second, in exchanges times entries of the Gram matrix.
SLICE = 400_000_000
SOLVED, STUCK, UNFINISHED = range(3)


def solve_by_exchanges(paired: bool, budget: Budget, K: Floats, block: Block) -> bool:
    """Improve a block in place. Returns whether it is solved."""
    if budget.exhausted:
        return False
    n, first = len(K), np.flatnonzero((block.a > block.low) & (block.a < block.high))
    size, lift = len(first), float(K.diagonal().mean()) if paired else 0.0
    # The operating system provides these pages only as they are written.
    R, free = np.empty((n, n)), np.empty(n, np.intp)
    if size:
        H = K.take(first, axis=0).take(first, axis=1) + lift
        H.flat[:: size + 1] *= 1 + RIDGE
        if lapack.dpotrf(H.T, lower=True, clean=False, overwrite_a=True)[1]:
            return False
        R[:size, :size], free[:size] = H, first
    a, r, left, outcome = block.a.copy(), block.residual.copy(), 10 * n + 50, UNFINISHED
    settings = paired, lift, float(block.tolerance.min())
    while outcome == UNFINISHED and (limit := budget.allow(min(left, SLICE // n**2 + 4))):
        outcome, size, steps = _exchange(
            K, R, free, size, a, r, block.low, block.high, *settings, limit
        )
        budget.spend(steps)
        left -= steps
    # Rounding can lead it astray, so an unsolved point is kept only if the dual objective rose.
    gain = (a - block.a) @ (r + block.residual)
    if not (np.isfinite(gain) and (outcome == SOLVED or gain > 0)):
        return False
    block.a[:], block.residual[:] = a, r
    return bool(outcome == SOLVED)


@compiled(fastmath=REORDER)
def _forward(R: Floats, size: int, p: Floats, q: Floats) -> None:
    """Divide two vectors by R'."""
    for i in range(size):
        p[i], q[i] = p[i] / R[i, i], q[i] / R[i, i]
        row, x, y, rest_p, rest_q = R[i, i + 1 : size], p[i], q[i], p[i + 1 :], q[i + 1 :]
        for j in range(len(row)):
            rest_p[j] -= x * row[j]
            rest_q[j] -= y * row[j]


@compiled(fastmath=REORDER)
def _backward(R: Floats, size: int, p: Floats) -> None:
    """Divide a vector by R."""
    for i in range(size - 1, -1, -1):
        row, rest, total = R[i, i + 1 : size], p[i + 1 :], p[i]
        for j in range(len(row)):
            total -= row[j] * rest[j]
        p[i] = total / R[i, i]


@compiled(fastmath=REORDER)
def _remove(R: Floats, size: int, position: int, spare: Floats) -> None:
    """Drop a row and column of R'R. Rotations fold that row of R into the later ones."""
    for j in range(position + 1, size):
        spare[j] = R[position, j]
    for i in range(position):
        row = R[i, position:size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(position + 1, size):
        source, target, rest = R[i, i:size], R[i - 1, i - 1 :], spare[i:]
        length = np.sqrt(source[0] ** 2 + rest[0] ** 2)
        cosine, sine = source[0] / length, rest[0] / length
        for j in range(len(source)):
            x, y = source[j], rest[j]
            target[j], rest[j] = cosine * x + sine * y, cosine * y - sine * x


@compiled(fastmath=REORDER)
def _exchange(
    K: Floats, R: Floats, free: Indices, size: int, a: Floats, r: Floats, low: Floats,
    high: Floats, paired: bool, lift: float, tolerance: float, max_steps: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Settle the free rows and free the worst other, in turns. Returns the outcome, size, steps."""
    n, previous, steps = len(a), np.inf, 0
    p, q, gaps, change = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    moved, is_free = np.empty(n, np.intp), np.zeros(n, np.bool_)
    for k in range(size):
        is_free[free[k]] = True
    while steps < max_steps:
        count, steps = size, steps + 1
        offset = r[free[0]] if paired and size else 0.0
        for k in range(size):
            gaps[k], change[k] = r[free[k]] - offset, a[free[k]]
            moved[k] = free[k]
        # Newton steps on the free rows, each dropping the row that stops it.
        while size > paired:
            for k in range(size):
                p[k], q[k] = gaps[k], 1.0
            _forward(R, size, p, q)
            along = square = 0.0
            for k in range(size):
                along, square = along + p[k] * q[k], square + q[k] * q[k]
            shift = along / square if paired else 0.0
            for k in range(size):
                p[k] -= shift * q[k]
            _backward(R, size, p)
            length, blocker = 1.0, size
            for k in range(size):
                room = (high[free[k]] if p[k] > 0 else low[free[k]]) - a[free[k]]
                if abs(room) < length * abs(p[k]):
                    length, blocker = abs(room / p[k]), k
            for k in range(size):
                row = free[k]
                a[row] = min(max(a[row] + length * p[k], low[row]), high[row])
                gaps[k] = (gaps[k] - shift) * (1 - length)
            if blocker == size:
                break
            row = free[blocker]
            a[row], is_free[row] = high[row] if p[blocker] > 0 else low[row], False
            _remove(R, size, blocker, q)
            size -= 1
            for k in range(blocker, size):
                free[k], gaps[k] = free[k + 1], gaps[k + 1]
            if steps >= max_steps:
                break
            steps += 1
        for k in range(count):
            change[k] = a[moved[k]] - change[k]
        subtract_rows(K, moved[:count], change[:count], r, 0, n)
        if steps >= max_steps:
            break

        offset = r[free[0]] if paired and size else 0.0
        entering, worst, unsettled = -1, -np.inf if paired and not size else tolerance, 0.0
        for k in range(n):
            excess = r[k] - offset
            if is_free[k]:
                unsettled = max(unsettled, abs(excess))
            elif a[k] < high[k] and excess > worst:
                entering, worst = k, excess
            elif a[k] > low[k] and -excess > worst:
                entering, worst = k, -excess
        if entering < 0 or unsettled > abs(worst):
            if not tolerance < unsettled < previous / 2:
                return SOLVED if unsettled <= tolerance else STUCK, size, steps
            previous = unsettled
            continue
        for k in range(size):
            p[k] = q[k] = K[entering, free[k]] + lift
        _forward(R, size, p, q)
        own = pivot = (K[entering, entering] + lift) * (1 + RIDGE)
        for k in range(size):
            R[k, size], pivot = p[k], pivot - p[k] * p[k]
        R[size, size] = np.sqrt(max(pivot, RIDGE * own, 1e-300))
        free[size], is_free[entering], size, previous = entering, True, size + 1, np.inf
    return UNFINISHED, size, steps
