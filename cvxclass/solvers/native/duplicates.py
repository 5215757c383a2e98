"""Duplicate rows, solved as one row with their summed weight. That is the same problem, smaller."""

from typing import NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.model.svm import SVM


class Merged(NamedTuple):
    """The problem on distinct rows, and which of them each original row is."""

    problem: SVM
    distinct: Indices

    def gather(self, a: Floats) -> Floats:
        """Multipliers of the original rows, summed."""
        return np.clip(np.bincount(self.distinct, a), *self.problem.box)

    def share(self, a: Floats, original: SVM) -> Floats:
        """Multipliers of the distinct rows, on as few of their duplicates as will hold them."""
        order = np.argsort(self.distinct, kind="stable")
        group, upper = self.distinct[order], original.upper[order]
        left, total = np.abs(a), self.problem.upper
        full, alpha = left == total, np.empty(len(order))
        turn = np.arange(len(order)) - np.searchsorted(group, group)
        # Subtracting in turns, not by a running sum over all rows, keeps each group's digits.
        by_turn = np.argsort(turn, kind="stable")
        for rows in np.split(by_turn, np.cumsum(np.bincount(turn))[:-1]):
            own = group[rows]
            alpha[order[rows]] = taken = np.where(
                full[own], upper[rows], np.minimum(left[own], upper[rows])
            )
            left[own] -= taken
        return original.y * alpha


def merge_duplicates(problem: SVM) -> Merged | None:
    """The merged problem, if enough rows repeat with the same label to make that worthwhile."""
    values = problem.space.points.values
    if (
        problem.hard
        or not isinstance(values, np.ndarray)
        or values.ndim != 2
        or values.dtype != float
    ):
        return None
    # Equal rows have equal projections, so sorting by one brings them together.
    keys = values @ np.sin(np.arange(1.0, values.shape[1] + 1) ** 2) + np.pi * problem.y
    order = np.argsort(keys)
    suspects = np.flatnonzero(np.diff(keys[order]) == 0)
    if len(suspects) < len(keys) // 14:
        return None
    rows, following = order[suspects], order[suspects + 1]
    first = np.ones(len(keys), bool)
    first[suspects + 1] = (values[rows] != values[following]).any(axis=1) | (
        problem.y[rows] != problem.y[following]
    )
    distinct = np.empty(len(keys), np.intp)
    distinct[order] = np.cumsum(first) - 1
    return Merged(problem.restricted(order[first], np.bincount(distinct, problem.upper)), distinct)
