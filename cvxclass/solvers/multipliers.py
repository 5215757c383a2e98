"""Small operations on signed multipliers a = y α and residuals r = y - f, shared by the solvers."""

from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.model.svm import Rows


def offsets(problem: Rows, a: Floats, residual: Floats, error: Any = 0.0) -> Floats:
    """For each problem, the midpoint of the offsets that its multipliers allow."""
    blocks, (low, high) = problem.blocks, problem.box
    if not problem.fit_intercept:
        return np.zeros(len(blocks))
    at_least = blocks.max(np.where(a < high, residual - error, -np.inf))
    at_most = blocks.min(np.where(a > low, residual + error, np.inf))
    return (at_least + at_most) / 2


def violations(problem: Rows, a: Floats, excess: Floats) -> Floats:
    """By how much each row breaks its condition, given residual - offset. Negative is slack."""
    low, high = problem.box
    return np.maximum(np.where(a < high, excess, -np.inf), np.where(a > low, -excess, -np.inf))


def with_most_urgent(kept: Any, urgency: Floats, count: int) -> Indices:
    """The rows marked ``kept``, and ``count`` more: half that most want to rise, half to fall.

    A block must be able to move both ways, or the equality would hold it still. ``urgency`` has a
    line for each way, with -inf where a row cannot go. ``kept`` is overwritten.
    """
    for line in urgency:
        rows = np.flatnonzero((line > -np.inf) & ~kept)
        if (rest := len(rows) - max(count // 2, 1)) > 0:
            rows = rows[line[rows].argpartition(rest)[rest:]]
        kept[rows] = True
    return np.flatnonzero(kept)


def snapped(problem: Rows, a: Floats, closeness: float) -> Floats:
    """The multipliers, with those that are relatively this close to a bound put on it."""
    size = np.abs(a)
    largest = problem.blocks.spread(problem.blocks.max(size))
    reach = closeness * np.minimum(problem.upper, largest)
    return np.where(
        size <= reach, 0.0, np.where(problem.upper - size <= reach, problem.y * problem.upper, a)
    )


def balanced(problem: Rows, a: Floats) -> Floats:
    """One problem's multipliers with Σ a = 0 restored, disturbing few rows that rest on a bound."""
    excess, size = float(a.sum()), np.abs(a)
    if not problem.fit_intercept or abs(excess) <= 2 * EPS * size.sum():
        return a
    room = np.minimum(size, problem.upper - size)
    if room.sum() > 2 * abs(excess):
        return a - excess * room / room.sum()
    heavier = np.flatnonzero(a * excess > 0)
    heavier = heavier[np.argsort(size[heavier] / problem.upper[heavier], kind="stable")]
    left = np.clip(np.cumsum(size[heavier]) - abs(excess), 0, size[heavier])
    a = a.copy()
    a[heavier] = problem.y[heavier] * left
    return a


def estimated_gap(problem: Rows, a: Floats, residual: Floats) -> float:
    """The relative gap according to a solver's own residuals, for showing progress."""
    hinge = np.maximum(problem.y * (residual - offsets(problem, a, residual)), 0)
    total, norm_squared = float(np.abs(a).sum()), float(a @ (problem.y - residual))
    price = np.minimum(problem.upper, 10 * np.abs(a).max() + 1e-300)
    primal = norm_squared / 2 + float(price @ hinge)
    return min(1.0, max(0.0, 1 - (total - norm_squared / 2) / primal)) if primal > 0 else 1.0


def describe_finish(problem: Rows, a: Floats, alpha: Floats) -> str:
    """How many rows the exact finish moved between zero, free and bounded."""
    before = np.abs(a)
    moved = ((before > 0) != (alpha > 0)) | ((before < problem.upper) != (alpha < problem.upper))
    return f"exact finish: moved {np.count_nonzero(moved)} of {len(a):,} rows"
