"""Many standard SVMs on the rows of one space, each solved whole in compiled code.

They lie end to end between ``bounds``, on the sorted rows ``index``. That code holds no lock, so
threads share them out. It reads a Gram matrix, or computes only the Gaussian rows that SMO visits.
"""

import copy
from typing import Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.kernels.exponential import gaussian_row
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.native import refinement, smo
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.native.refinement import refine_in_room, steps_of_pivoting, workspace
from cvxclass.solvers.native.smo import f32, measure, steps_in_room, unsigned
from cvxclass.solvers.native.working_set import ROUGH, SLICE
from cvxclass.solvers.options import Budget

#: So few small problems are not worth compiling a loop over them for.
FEW_PROBLEMS = 6


def solve_each(
    space: Any, gram: Floats | None, index: Indices, bounds: Indices, a: Floats, r: Floats,
    low: Floats, high: Floats, groups: int, tolerance: float, most_rows: int, budget: Budget,
) -> tuple[Indices, Floats]:  # fmt: skip
    """Improve a, whose residuals are r. Returns each problem's steps and offset.

    Each has one group or none. Without a ``gram``, a thread holds ``most_rows``² kernel values,
    and a problem that needs more is left unfinished, with an offset of NaN.
    """
    lengths = bounds[1:] - bounds[:-1]
    ends, offsets = np.repeat(lengths[:, None], groups, axis=1), np.full(len(lengths), np.nan)
    # Past this, pivots are quicker.
    steps = (20 if gram is None else 50) * lengths + 5_000
    if gram is not None and len(gram) <= refinement.FEW_ROWS and len(steps) <= FEW_PROBLEMS:
        for p, part in enumerate(map(slice, bounds, bounds[1:])):
            own = frozen(gram[index[part]].take(index[part], axis=1))
            state = a[part], r[part], low[part], high[part], ends[p]
            steps[p] = refinement.refine(own, *state, tolerance, budget.allow(6 * steps[p]))
            offsets[p] = smo.violation(*state)[1][0]
        return steps, offsets
    left = np.zeros(len(a), bool)  # The entries that are left to pivots.
    X: Any = frozen(np.ascontiguousarray(space.points.values)) if gram is None else None

    def pivot(p: int) -> None:
        rows, own = bounds[p] + np.flatnonzero(left[bounds[p] : bounds[p + 1]]), copy.copy(budget)
        K = space.block(index[rows]) if gram is None else gram[index[rows]].take(index[rows], 1)
        block = Block(a[rows], r[rows], low[rows], high[rows], np.array([tolerance]))
        own.iterations, ends[p] = int(steps[p]), len(rows)
        solve_by_pivots(frozen(K), block, ends[p], own)
        a[rows], steps[p] = block.a, own.iterations
        offsets[p] = smo.violation(block.a, block.residual, block.low, block.high, ends[p])[1][0]

    def solve(span: slice) -> None:
        own, n = bounds[span.start : span.stop + 1], int(lengths[span].max())
        steps[span] = np.minimum(steps[span], budget.allow(2**62))
        state = index, own, a, r, low, high, left, ends[span], steps[span], offsets[span], tolerance
        if gram is None:
            side, gaussian = min(n, most_rows), (X, 2.0 * space.kernel.gamma, space.points.norms)
            size = (X.shape[1] + 8) * n
            spare = np.empty(size, f32), np.empty(size + side**2), np.empty((2, n + 1), np.intp)
            _compute_each(gaussian, *state, workspace(side), spare)
        else:
            _read_each(gram, *state, workspace(n))
        for k in np.flatnonzero(np.logical_or.reduceat(left[: own[-1]], own[:-1])):
            pivot(span.start + k)

    # Each call is short enough for Ctrl-C and the clock, and there is one for each thread.
    longest = int((steps * (lengths + 300)).max())
    per_call = min(-(-len(steps) // threads.available()), SLICE // longest)
    threads.each(solve, threads.spans(len(steps), per_call))
    return steps, offsets


@compiled(fastmath=REORDER, allocates=False)
def _read_each(
    K: Floats, index: Indices, bounds: Indices, a: Floats, r: Floats, low: Floats, high: Floats,
    left: Any, ends: Indices, steps: Indices, offsets: Floats, tolerance: float, room: Any,
) -> None:  # fmt: skip
    for p in range(len(steps)):
        s, e, limit = bounds[p], bounds[p + 1], steps[p]
        problem = a[s:e], r[s:e], low[s:e], high[s:e], ends[p]
        steps[p] = refine_in_room(K, index[s:e], *problem, tolerance, 1.0, limit, room)
        offsets[p] = room[2][0, 0]
        for k in range(s, e):
            left[k] = steps[p] >= limit


@compiled(fastmath=REORDER, inner=True)
def _by_feature(gaussian: Any, rows: Indices, room: Floats) -> Any:
    """The first arguments of ``gaussian_row`` for some points, in the precision of the room."""
    (X, scale, norms), n = gaussian, len(rows)
    features, own = room[n : n + n * X.shape[1]].reshape((X.shape[1], n)), room[:n]
    for k in range(n):
        own[k] = norms[rows[k]]
        for j in range(unsigned(len(features))):
            features[j, k] = X[rows[k], j]
    return features, scale, own


@compiled(fastmath=REORDER, allocates=False)
def _compute_each(
    gaussian: Any, index: Indices, bounds: Indices, a: Floats, r: Floats, low: Floats,
    high: Floats, left: Any, ends: Indices, steps: Indices, offsets: Floats, tolerance: float,
    room: Any, spare: Any,
) -> None:  # fmt: skip
    """SMO on all rows in float32, then refinement in float64 on the m rows near the margin."""
    side, slots, chosen = len(room[0]), spare[2][0], spare[2][1]
    for p in range(len(steps)):
        s, e, n, limit = bounds[p], bounds[p + 1], bounds[p + 1] - bounds[p], steps[p]
        single, double = spare[0][: 4 * n].reshape((4, n)), spare[1][: 7 * n].reshape((7, n))
        points, box = _by_feature(gaussian, index[s:e], spare[0][4 * n :]), (low[s:e], high[s:e])
        own, near, start, residual, offset = a[s:e], left[s:e], double[0], double[1], double[2]
        for k in range(n):
            start[k], single[2, k], single[3, k], slots[k] = own[k], 1, r[s + k], -1
        # A large problem is quicker here than on working sets only if it visits few rows.
        height = n if n <= side else side * side // (4 * n)
        rows = room[0].reshape((side * side,))[: height * n].reshape((height, n))
        slots[-1], steps[p], eps = 0, 0, 2 * ROUGH
        while True:
            steps[p] += steps_in_room(
                rows, single[3], own, *box, ends[p], f32(eps), limit - steps[p], slots, points,
                None, single, chosen,
            )  # fmt: skip
            for k in range(n):
                residual[k] = single[3, k]
            worst, m, free = measure(own, residual, *box, ends[p], offset), 0, 0
            width = 5 * eps - min(worst, 0) if worst < 2 * eps else np.inf
            for k in range(n):
                rises, falls = own[k] < high[s + k], own[k] > low[s + k]
                excess = residual[k] - offset[k]
                near[k] = (rises & (excess > -width)) | (falls & (excess < width))
                chosen[m], m, free = k, m + near[k], free + (rises & falls)
            # Where f is flat, further digits leave fewer rows near the margin.
            if m <= 100 + 3 * free or eps < 1e-5 or width == np.inf:
                break
            eps /= 10
        count, taken, most = m, 0, 1
        if 0 < m <= side:
            for k in range(n):
                chosen[count], count = k, count + ((own[k] != start[k]) & (not near[k]))
            change, line = double[1], double[2, :count].reshape((1, count))
            for k in range(count):
                slots[k], change[k] = index[s + chosen[k]], own[chosen[k]] - start[chosen[k]]
            exact = _by_feature(gaussian, slots[:count], spare[1][7 * n :])
            K = spare[1][len(spare[1]) - m * m :].reshape((m, m))
            block = double[3, :m], double[4, :m], double[5, :m], double[6, :m]
            for i in range(m):
                gaussian_row(*exact, i, line)
                slots[i], k, total = i, s + chosen[i], 0.0
                for j in range(unsigned(count)):
                    total += line[0, j] * change[j]
                for j in range(unsigned(m)):
                    K[i, j] = line[0, j]
                block[0][i], block[1][i] = a[k], r[k] - total
                block[2][i], block[3][i] = low[k], high[k]
            for g in range(ends.shape[1]):
                ends[p, g] = m
            most = min(steps_of_pivoting(m, free), limit - steps[p])
            taken = refine_in_room(K, slots[:m], *block, ends[p], tolerance, 1.0, most, room)
            steps[p], offsets[p] = steps[p] + taken, room[2][0, 0]
            for i in range(m):
                own[chosen[i]], r[s + chosen[i]] = block[0][i], block[1][i]
        for k in range(n):
            near[k] &= taken >= most
