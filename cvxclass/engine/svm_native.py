"""A standard SVM by the native solvers: a candidate, its certificate, and the finish if needed."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.engine.svm_finish import assess, finish
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.svm import SVM, Point, Rows
from cvxclass.solvers import multipliers
from cvxclass.solvers.finish import SUSPICIOUS, Iterate
from cvxclass.solvers.native import route
from cvxclass.solvers.native.route import SVMCandidate
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.native.working_set import SMALL, block_rows
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.overlap import refuse_conflicting_duplicates
from cvxclass.verify.svm import DEFAULT_TOL, Assessment


class Found(NamedTuple):
    """A solver's point, what the certificate made of it, and the stages that led to it."""

    point: Point
    assessment: Assessment
    stages: tuple[str, ...]


def solve_native(
    problem: SVM,
    options: Options,
    budget: Budget,
    start: Floats | None = None,
    cache: RowCache | None = None,
) -> Found:
    """Solve from the multipliers ``start``, or from zero. ``cache`` holds rows of the kernel."""
    if isinstance(problem.space, KernelSpace) and not problem.space.points.compiled:
        problem.space = problem.space.compiled()
    with np.errstate(all="ignore"):
        return verified(problem, propose(problem, options, budget, start, cache), options, budget)


def propose(
    problem: SVM, options: Options, budget: Budget, start: Any = None, cache: RowCache | None = None
) -> SVMCandidate:
    """The candidate of the method that suits the problem, not yet verified."""
    polish = partial(finished, options=options, budget=budget)
    return route.propose(problem, options, options.tol or DEFAULT_TOL, budget, start, cache, polish)


def verified(problem: SVM, candidate: SVMCandidate, options: Options, budget: Budget) -> Found:
    """Verify a candidate, after the exact finish if it needs that."""
    tol, residual = options.tol or DEFAULT_TOL, None
    if candidate.offset is not None or not options.finish:
        point = _as_point(problem, candidate)
        assessment = Assessment(problem, point, tol)
        if not options.finish or is_final(problem, assessment)[0]:
            return Found(point, assessment, candidate.stages)
        residual = problem.y - assessment.values.f
    candidate = finished(problem, candidate, options, budget, residual)
    assessment = assess(problem, _as_point(problem, candidate), tol, budget)
    return Found(assessment.point, assessment, candidate.stages)


def finished(
    problem: SVM, candidate: SVMCandidate, options: Options, budget: Budget, residual: Any = None
) -> SVMCandidate:
    """The candidate after the exact finish."""
    if candidate.near and len(problem.y) > SMALL:
        problem.release()  # The finish builds blocks of its own, and needs the room.
    if problem.hard:
        refuse_conflicting_duplicates(problem)
    if problem.hard and not np.abs(candidate.a).max() * problem.diagonal.max() < 1e12:
        # Where the classes overlap, a first method only drives its multipliers towards infinity.
        candidate, residual = SVMCandidate(np.zeros(len(problem.y)), candidate.stages), None
    point = finish(
        Iterate(problem, candidate.a, candidate.w, residual),
        options.tol or DEFAULT_TOL,
        budget,
        shortcut=route.shortcut(problem, candidate, budget),
        block_rows=block_rows(options),
    )
    stages = (*candidate.stages, multipliers.describe_finish(problem, candidate.a, point.alpha))
    return SVMCandidate(problem.y * point.alpha, stages, point.offset, point.w, candidate.near)


def is_final(problem: Rows, assessment: Assessment) -> Any:
    """For each problem, whether it is certified, with no multiplier near a bound nor w near 0."""
    alpha, blocks = assessment.point.alpha, problem.blocks
    room = np.minimum(alpha, problem.upper - alpha)
    near = SUSPICIOUS * np.minimum(problem.upper, blocks.spread(blocks.max(alpha)))
    clear = blocks.min((room == 0) | (room > near))
    return assessment.ok & clear & ~assessment.constant_is_as_good


def _as_point(problem: SVM, candidate: SVMCandidate) -> Point:
    a, offset, w = candidate.a, candidate.offset, candidate.w
    if offset is None:
        return Iterate(problem, a, w).point()
    if w is None and isinstance(problem.space, FeatureSpace):
        w = a @ problem.space.Z
    return Point(np.abs(a), offset, w)
