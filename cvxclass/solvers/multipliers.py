"""Small operations on signed multipliers a = y α and residuals r = y - f, shared by the solvers."""

from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.core.blocks import Blocks
from cvxclass.model.svm import Rows


class Boxed(Protocol):
    """One problem or several, end to end, with bounds on the signed multipliers."""

    blocks: Blocks

    @property
    def box(self) -> tuple[Floats, Floats]: ...


def offsets(problem: Rows, a: Floats, residual: Floats, error: Any = 0.0) -> Floats:
    """For each problem, the midpoint of the offsets that its multipliers allow."""
    blocks, (low, high) = problem.blocks, problem.box
    if not problem.fit_intercept:
        return np.zeros(len(blocks))
    at_least = blocks.max(np.where(a < high, residual - error, -np.inf))
    at_most = blocks.min(np.where(a > low, residual + error, np.inf))
    return (at_least + at_most) / 2


def violations(problem: Boxed, a: Floats, excess: Floats) -> Floats:
    """By how much each row breaks its condition, given residual - offset. Negative is slack."""
    low, high = problem.box
    return np.maximum(np.where(a < high, excess, -np.inf), np.where(a > low, -excess, -np.inf))


def working_rows(
    problem: Boxed, a: Floats, excess: Floats, newcomers: int, most: int, ends: Any = ()
) -> Indices:
    """The free rows and at least ``newcomers`` of the worst violators, up to ``most`` in all.

    In each group, half are rows that would rise and half rows that would fall, or its equality
    would hold it still.
    """
    low, high = problem.box
    rises, falls = a < high, a > low
    kept = rises & falls
    count = int(np.count_nonzero(kept))
    if count > 3 * most // 4:
        # Those farthest from their bounds can absorb the others' moves.
        count, newcomers = most // 8, most
        kept[np.argsort(-np.minimum(a - low, high - a), kind="stable")[count:]] = False
    wanted = max(min(max(newcomers, count // 4), most - count) // (2 * max(len(ends), 1)), 1)
    for start, stop in pairwise([0, *ends[:-1], len(a)]):
        for able, sign in ((rises, 1), (falls, -1)):
            rows = start + np.flatnonzero(able[start:stop] > kept[start:stop])
            if (rest := len(rows) - wanted) > 0:
                rows = rows[(sign * excess[rows]).argpartition(rest)[rest:]]
            kept[rows] = True
    return np.flatnonzero(kept)


def snapped(problem: Boxed, a: Floats, closeness: float) -> Floats:
    """The multipliers, with those that are relatively this close to a bound put on it."""
    (low, high), largest = problem.box, problem.blocks.spread(problem.blocks.max(np.abs(a)))
    distance = closeness * np.minimum(high - low, largest)
    return np.where(a - low <= distance, low, np.where(high - a <= distance, high, a))


def balanced(problem: Rows, a: Floats) -> Floats:
    """One SVM's multipliers with Σ a = 0 restored."""
    return with_sum(a, *problem.box, 0.0) if problem.fit_intercept else a


def with_sum(a: Floats, low: Floats, high: Floats, total: float, priority: Any = None) -> Floats:
    """A point of the box, moved until Σ a is the total, disturbing few rows that rest on a bound.

    If the free rows have too little room, rows go to a bound in order of ``priority``, the least
    first; by default, those that have least far to go towards zero.
    """
    excess, size = float(a.sum()) - total, np.abs(a)
    if abs(excess) <= 2 * EPS * size.sum():
        return a
    room = np.minimum(np.minimum(a - low, high - a), max(size.max(), 4 * abs(excess)))
    if priority is None and room.sum() > 2 * abs(excess):
        return a - excess * room / room.sum()
    if priority is None:
        priority = np.divide(size, high - low, out=np.full(len(a), 2.0), where=a * excess > 0)
    order, a = np.argsort(priority, kind="stable"), a.copy()
    bound = (low if excess > 0 else high)[order]
    room = np.minimum(np.abs(a[order] - bound), 2 * abs(excess))
    taken = np.clip(abs(excess) - (np.cumsum(room) - room), 0, room)
    a[order] = np.where(taken == room, bound, a[order] - np.copysign(taken, excess))
    return a


def estimated_gap(problem: Any, a: Floats, residual: Floats, offset: Any = None) -> float:
    """The relative gap according to a solver's own residuals, for showing progress."""
    excess = residual - (offsets(problem, a, residual) if offset is None else offset)
    (low, high), largest = problem.box, 10 * np.abs(a).max() + 1e-300
    gap = float(excess @ (np.clip(np.where(excess > 0, high, low), -largest, largest) - a))
    return gap / (gap + abs(float(a @ (problem.y + residual))) / 2) if gap > 0 else 0.0


def describe_finish(problem: Rows, a: Floats, alpha: Floats) -> str:
    """How many rows the exact finish moved between zero, free and bounded."""
    before = np.abs(a)
    moved = ((before > 0) != (alpha > 0)) | ((before < problem.upper) != (alpha < problem.upper))
    return f"exact finish: moved {np.count_nonzero(moved)} of {len(a):,} rows"
