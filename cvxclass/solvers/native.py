"""The native route for one standard SVM."""

from typing import NamedTuple

import numpy as np

from cvxclass.arrays import Floats
from cvxclass.certificates.svm import DEFAULT_TOL, Assessment
from cvxclass.certificates.svm_problem import SVM, Point
from cvxclass.solvers.finish import Iterate, finish
from cvxclass.solvers.options import Budget, Options


class Found(NamedTuple):
    """A solver's point, what the certificate made of it, and the stages that led to it."""

    point: Point
    assessment: Assessment
    stages: tuple[str, ...]


def solve_native(problem: SVM, options: Options, budget: Budget, start: Floats | None) -> Found:
    """Solve from the multipliers ``start``, or from zero."""
    tol = options.tol or DEFAULT_TOL
    alpha = np.zeros(len(problem.y)) if start is None else np.clip(start, 0, problem.upper)
    point = finish(Iterate(problem, problem.y * alpha), tol, budget)
    return Found(point, Assessment(problem, point, tol), ("active set",))
