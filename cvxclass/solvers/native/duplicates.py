"""Duplicate rows, solved as one row with their summed weight. That is the same problem, smaller."""

from typing import NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, Indices, first_equal_rows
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
    if problem.hard or (values := problem.space.points.values).ndim != 2:
        return None
    equal = first_equal_rows(values)
    if np.count_nonzero(equal != np.arange(len(equal))) <= len(equal) // 14:
        return None
    keys = 2 * equal + (problem.y > 0)
    _, kept, distinct = np.unique(keys, return_index=True, return_inverse=True)
    return Merged(problem.restricted(kept, np.bincount(distinct, problem.upper)), distinct)
