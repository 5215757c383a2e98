"""A quick active-set method for a well-scaled block of a ``BoxQP``, with its matrix. Compiled.

R′R is the free rows' matrix plus a trace of its diagonal, so dependent rows need no case of their
own: their step is huge, and a bound stops it. A constant added within a group changes no step that
keeps the group's sum. What this cannot solve is left to ``active_set``, which is more careful.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.native.smo import gather, measure, subtract_rows
from cvxclass.solvers.options import Budget

RIDGE = 1e-11
#: About a fifth of a second, in pivots times entries of the Gram matrix.
SLICE = 400_000_000
SOLVED, STUCK, UNFINISHED = range(3)


def solve_by_pivots(K: Floats, block: Block, ends: Indices, budget: Budget) -> bool:
    """Improve a block in place. Returns whether it is solved."""
    if budget.exhausted:
        return False
    n, first = len(K), np.flatnonzero((block.a > block.low) & (block.a < block.high))
    size, lift = len(first), float(K.diagonal().mean()) if len(ends) else 0.0
    group = np.searchsorted(ends, np.arange(n), "right")
    # The operating system provides these pages only as they are written.
    R, free = np.empty((n, n)), np.empty(n, np.intp)
    if size:
        gather(K, first, first, H := np.empty((size, size)), np.arange(size))
        for start, stop in pairwise([0, *np.searchsorted(first, ends)]):
            H[start:stop, start:stop] += lift
        H.flat[:: size + 1] *= 1 + RIDGE
        if lapack.dpotrf(H.T, lower=True, clean=False, overwrite_a=True)[1]:
            return False
        R[:size, :size], free[:size] = H, first
    a, r, left, outcome = block.a.copy(), block.residual.copy(), 10 * n + 50, UNFINISHED
    settings = ends, group, lift, float(block.tolerance.min())
    while outcome == UNFINISHED and (limit := budget.allow(min(left, SLICE // n**2 + 4))):
        outcome, size, steps = _pivot(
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


@compiled(fastmath=REORDER, inner=True)
def _forward(R: Floats, size: int, vectors: Floats) -> None:
    """Divide each of the vectors by R′."""
    for i in range(size):
        row = R[i, i + 1 : size]
        for k in range(len(vectors)):
            x = vectors[k, i] = vectors[k, i] / R[i, i]
            rest = vectors[k, i + 1 :]
            for j in range(len(row) if x else 0):
                rest[j] -= x * row[j]


@compiled(fastmath=REORDER, inner=True)
def _backward(R: Floats, size: int, p: Floats) -> None:
    """Divide a vector by R."""
    for i in range(size - 1, -1, -1):
        row, rest, total = R[i, i + 1 : size], p[i + 1 :], p[i]
        for j in range(len(row)):
            total -= row[j] * rest[j]
        p[i] = total / R[i, i]


@compiled(fastmath=REORDER, inner=True)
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


@compiled(fastmath=REORDER, inner=True)
def _newton_step(
    R: Floats, size: int, free: Indices, group: Indices, gaps: Floats, vectors: Floats
) -> None:
    """The step that evens out the gaps and keeps each group's sum, in the last of the vectors."""
    groups, step = len(vectors) - 1, vectors[-1]
    for k in range(size):
        step[k] = gaps[k]
        for g in range(groups):
            vectors[g, k] = group[free[k]] == g
    _forward(R, size, vectors)
    # Gram-Schmidt takes the equalities' directions out of the step.
    for g in range(groups):
        for h in range(g + 1, groups + 1):
            along = square = 0.0
            for k in range(size):
                along += vectors[g, k] * vectors[h, k]
                square += vectors[g, k] ** 2
            for k in range(size if square else 0):
                vectors[h, k] -= along / square * vectors[g, k]
    _backward(R, size, step)


@compiled(fastmath=REORDER, inner=True)
def _centre(
    size: int, free: Indices, group: Indices, gaps: Floats, offsets: Floats, counts: Indices
) -> None:
    """Count each group's free rows, and measure their gaps from that of the first, its offset."""
    for g in range(len(counts)):
        counts[g] = 0
    for k in range(size if len(counts) else 0):
        g = group[free[k]]
        offsets[g] = offsets[g] if counts[g] else gaps[k]
        gaps[k], counts[g] = gaps[k] - offsets[g], counts[g] + 1


@compiled(fastmath=REORDER)
def _pivot(
    K: Floats, R: Floats, free: Indices, size: int, a: Floats, r: Floats, low: Floats,
    high: Floats, ends: Indices, group: Indices, lift: float, tolerance: float, max_steps: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Solve for the free rows and free the worst other, in turns. Returns outcome, size, steps."""
    n, groups, previous, steps = len(a), len(ends), np.inf, 0
    vectors, gaps, change, midpoints = (
        np.empty((groups + 1, n)),
        np.empty(n),
        np.empty(n),
        np.empty(n),
    )
    moved, is_free, counts = np.empty(n, np.intp), np.empty(n, np.intp), np.empty(groups, np.intp)
    p, offsets = vectors[-1], np.empty(groups + 1)
    for k in range(n):
        is_free[k] = 0
    for k in range(size):
        is_free[free[k]] = 1
    while steps < max_steps:
        count, steps = size, steps + 1
        for k in range(size):
            gaps[k], change[k], moved[k] = r[free[k]], a[free[k]], free[k]
        # Newton steps on the free rows, each dropping the row that stops it.
        while size:
            _centre(size, free, group, gaps, offsets, counts)
            _newton_step(R, size, free, group, gaps, vectors)
            length, blocker = 1.0, size
            for k in range(size):
                if groups and counts[group[free[k]]] == 1:
                    p[k] = 0  # Its equality holds it, whatever rounding says.
                room = (high[free[k]] if p[k] > 0 else low[free[k]]) - a[free[k]]
                if abs(room) < length * abs(p[k]):
                    length, blocker = abs(room / p[k]), k
            for k in range(size):
                row = free[k]
                a[row] = min(max(a[row] + length * p[k], low[row]), high[row])
                gaps[k] *= 1 - length
            if blocker == size:
                break
            row = free[blocker]
            a[row], is_free[row] = high[row] if p[blocker] > 0 else low[row], 0
            _remove(R, size, blocker, p)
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

        for k in range(size):
            gaps[k] = r[free[k]]
        _centre(size, free, group, gaps, offsets, counts)
        for g in range(groups):
            if not counts[g] and ends[g]:
                measure(a, r, low, high, ends, midpoints)
                offsets[g] = midpoints[ends[g] - 1]
        entering, worst, unsettled = -1, tolerance, 0.0
        for k in range(n):
            excess = r[k] - offsets[group[k]] if groups else r[k]
            if is_free[k]:
                unsettled = max(unsettled, abs(excess))
            elif a[k] < high[k] and excess > worst:
                entering, worst = k, excess
            elif a[k] > low[k] and -excess > worst:
                entering, worst = k, -excess
        if entering < 0 or unsettled > worst:
            if not tolerance < unsettled < previous / 2:
                return SOLVED if unsettled <= tolerance else STUCK, size, steps
            previous = unsettled
            continue
        for k in range(size):
            p[k] = K[entering, free[k]] + lift * (group[entering] == group[free[k]])
        _forward(R, size, vectors[groups:])
        own = pivot = (K[entering, entering] + lift) * (1 + RIDGE)
        for k in range(size):
            R[k, size], pivot = p[k], pivot - p[k] * p[k]
        R[size, size] = np.sqrt(max(pivot, RIDGE * own, 1e-300))
        free[size], is_free[entering], size, previous = entering, 1, size + 1, np.inf
    return UNFINISHED, size, steps
