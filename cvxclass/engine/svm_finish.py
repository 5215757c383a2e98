"""The exact finish of a standard SVM, with the verifier's tests for when to stop or refuse."""

import dataclasses
from functools import partial

import numpy as np
import scipy.sparse as sp

from cvxclass.kernels.base import Points
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.finish import Iterate, Shortcut, improve
from cvxclass.solvers.options import Budget
from cvxclass.verify.overlap import refuse_if_overlapping
from cvxclass.verify.svm import least_floor

#: A point whose rounding floor must be above this is not even of use as the best answer found.
HOPELESS = 1e-3


def finish(
    iterate: Iterate,
    tol: float,
    budget: Budget,
    *,
    shortcut: Shortcut | None = None,
    block_rows: int = 4_000,
) -> Point:
    """The iterate's point after the exact finish. Raises NotSeparable if no hard margin exists."""
    problem = iterate.problem
    on_ray = partial(refuse_if_overlapping, problem) if problem.hard else None
    solved = improve(
        iterate, tol, budget, _hopeless_dual(problem, tol), on_ray, shortcut, block_rows
    )
    if problem.hard and not solved and not budget.exhausted:
        _seek_overlap_equilibrated(problem, tol, budget)
    return iterate.point()


def _seek_overlap_equilibrated(problem: SVM, tol: float, budget: Budget) -> None:
    """Raise NotSeparable if that shows once every feature has size 1, which changes no overlap."""
    space = problem.space
    if not isinstance(space, FeatureSpace):
        return
    # Powers of two scale exactly.
    factor = np.ldexp(1.0, -np.frexp(np.where(space.extent > 1e-300, space.extent, 0))[1])
    if (factor != 1).any():
        even = SVM(problem.data, problem.C, problem.fit_intercept)
        Z = space.Z @ sp.diags(factor) if sp.issparse(space.Z) else space.Z * factor
        even.space = dataclasses.replace(space, points=Points(Z), extent=space.extent * factor)
        finish(Iterate(even, np.zeros(len(problem.y))), tol, budget)


def _hopeless_dual(problem: SVM, tol: float) -> float:
    """The dual value past which nothing of use is left to find."""
    if problem.hard and not problem.data.kernel.separates_distinct_points:
        return np.inf  # A proof that the classes overlap may lie further on.
    return max(tol, HOPELESS) / max(least_floor(problem, 1.0), 1e-300)
