"""Evidence that no hard margin exists: a point that lies in both classes' convex hulls."""

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices, first_equal_rows
from cvxclass.core.errors import NotSeparable
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM
from cvxclass.verify.svm import feasible


def refuse_if_overlapping(problem: SVM, rows: Indices, weights: Floats) -> None:
    """Raise NotSeparable if, up to rounding, these weights give both classes the same mean."""
    if problem.data.kernel.separates_distinct_points:
        return
    witness = np.zeros(len(problem.y))
    witness[rows] = weights
    witness = feasible(problem, witness)
    if not witness.any():
        return
    witness /= witness.sum()
    space, signed = problem.space, problem.y * witness
    if isinstance(space, FeatureSpace):
        overlap = bool((np.abs(space.combine(signed)[0]) <= 256 * EPS * space.extent).all())
    else:
        distance_squared = signed[rows] @ space.block(rows) @ signed[rows]
        overlap = bool(distance_squared <= 4 * EPS * (witness @ np.sqrt(space.diagonal)) ** 2)
    if overlap:
        raise _not_separable(problem, witness)


def refuse_conflicting_duplicates(problem: SVM) -> None:
    """Raise NotSeparable if duplicate rows have different labels, which no kernel separates."""
    equal = first_equal_rows(problem.data.samples.inputs)[problem.data.rows]
    _, first, group = np.unique(equal, return_index=True, return_inverse=True)
    if len(rows := np.flatnonzero(problem.y != problem.y[first[group]])):
        witness = np.zeros(len(equal))
        witness[[first[group[rows[0]]], rows[0]]] = 0.5
        raise _not_separable(problem, witness)


def _not_separable(problem: SVM, witness: Floats) -> NotSeparable:
    rows = problem.data.rows[witness > 1e-14]
    shown = ", ".join(map(str, rows[:8])) + ", ..." * (len(rows) > 8)
    if problem.fit_intercept:
        witness, cause = 2 * witness, "give a point that lies in the convex hulls of both classes"
    else:
        cause = "put the origin in the convex hull of y x"
    return NotSeparable(
        f"No hard margin exists: the weights in .witness (rows {shown}) {cause}. "
        "Use a soft margin, with a finite C.",
        problem.data.spread(witness),
    )
