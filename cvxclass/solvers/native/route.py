"""The native route for one standard SVM: which method runs, and what follows if it falls short."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvxclass.arrays import Floats
from cvxclass.certificates.overlap import refuse_conflicting_twins
from cvxclass.certificates.svm import DEFAULT_TOL, Assessment
from cvxclass.certificates.svm_problem import SVM, Point, Rows
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.solvers import multipliers
from cvxclass.solvers.finish import MAX_BLOCK_ROWS, SUSPICIOUS, Iterate, finish, target_violation
from cvxclass.solvers.native import newton, smo, working_set
from cvxclass.solvers.native.repeats import merge_repeats
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.options import Budget, Options

#: Up to this many rows, the whole Gram matrix costs less than choosing which parts to compute.
SMALL = 600


class Found(NamedTuple):
    """A solver's point, what the certificate made of it, and the stages that led to it."""

    point: Point
    assessment: Assessment
    stages: tuple[str, ...]


class Candidate(NamedTuple):
    """Signed multipliers. With an ``offset``, their solver believes them to be optimal."""

    a: Floats
    stages: tuple[str, ...]
    offset: float | None = None
    w: Floats | None = None
    #: Whether SMO came near the optimum, which shows that it suits the problem.
    near: bool = False


def block_rows(options: Options) -> int:
    """The most rows whose Gram matrix, in both precisions, fits the cache."""
    return int(min(max(math.sqrt(options.cache_size * 2**20 / 12), 64), MAX_BLOCK_ROWS))


def small_patience(n: Any) -> Any:
    """The SMO steps that take as long as the exact finish would on a small problem, from zero."""
    return 300 * n + 5_000


def small_tolerance(tol: float) -> float:
    """How far SMO goes on a small problem, where further digits cost little."""
    return target_violation(tol) / 20


def starting_point(problem: SVM, start: Floats | None) -> Floats:
    """Feasible signed multipliers near the given ones, or zero."""
    if start is None:
        return np.zeros(len(problem.y))
    return multipliers.balanced(problem, problem.y * np.clip(start, 0, problem.upper))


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
        return settle(problem, propose(problem, options, budget, start, cache), options, budget)


def propose(
    problem: SVM,
    options: Options,
    budget: Budget,
    start: Any = None,
    cache: RowCache | None = None,
) -> Candidate:
    """Run the method that suits the problem's shape."""
    n, space, a = len(problem.y), problem.space, starting_point(problem, start)
    d = space.Z.shape[1] if isinstance(space, FeatureSpace) else 0
    tall = d > 0 and newton.suits_newton(n, d)
    if n <= min(SMALL, block_rows(options)):
        found = _from_whole_gram(problem, a.copy(), options.tol or DEFAULT_TOL, budget, tall)
    elif tall and (d < 100 or n > 12 * d):
        return _by_newton(problem, a, budget)
    elif cache is None and (merged := merge_repeats(problem)):
        found = _by_working_sets(merged.problem, merged.gather(a), options, budget, None)
        if found.offset is None and options.finish and not tall:
            found = finished(merged.problem, found, options, budget)
        found = found._replace(a=merged.share(found.a, problem))
    else:
        found = _by_working_sets(problem, a.copy(), options, budget, cache)
    return (
        _by_newton(problem, a, budget) if tall and not (found.near or budget.exhausted) else found
    )


def _by_newton(problem: SVM, a: Floats, budget: Budget) -> Candidate:
    before = budget.iterations
    a, w = newton.solve_by_newton(problem, a, budget)
    return Candidate(a, (f"Newton's method: {budget.iterations - before} steps",), w=w)


def _by_working_sets(
    problem: SVM, a: Floats, options: Options, budget: Budget, cache: RowCache | None
) -> Candidate:
    space, most, tol = problem.space, block_rows(options), options.tol or DEFAULT_TOL
    if not working_set.fits_float32(problem):
        return Candidate(a, ())
    arrived = False
    if cache is None and working_set.suits_one_call(problem, most):
        residual, arrived = working_set.approach_in_one_call(problem, a, budget)
    if not arrived:
        residual, arrived = working_set.approach(
            problem, a, cache or RowCache(space, options.cache_size), budget, most
        )
    target = target_violation(tol)
    offset = working_set.polish(problem, a, residual, target, budget, most) if arrived else None
    stage = f"SMO in float32, refined in float64: {budget.iterations:,} steps"
    return Candidate(a, (stage,), offset, near=arrived)


def _from_whole_gram(problem: SVM, a: Floats, tol: float, budget: Budget, tall: bool) -> Candidate:
    """SMO on a small problem, with less patience if Newton's method can take over."""
    n, K = len(a), problem.space.gram()
    if isinstance(problem.space, KernelSpace):
        problem.known = slice(None), K
    state = (
        a,
        problem.y - K @ a if a.any() else problem.y.copy(),
        *problem.box,
        problem.fit_intercept,
    )
    limit = budget.allow(small_patience(n) // (8 if tall else 1))
    solved, steps = smo.refine(K, np.arange(n), *state, small_tolerance(tol), limit)
    budget.spend(steps)
    worst, offset = smo.measure(*state)
    stages = (f"SMO: {steps:,} steps",)
    return Candidate(a, stages, offset if solved else None, near=worst < working_set.ROUGH)


def settle(problem: SVM, candidate: Candidate, options: Options, budget: Budget) -> Found:
    """Have a candidate judged, after the exact finish if it needs that."""
    tol, residual = options.tol or DEFAULT_TOL, None
    if candidate.offset is not None or not options.finish:
        point = _as_point(problem, candidate)
        assessment = Assessment(problem, point, tol)
        if not options.finish or is_final(problem, assessment)[0]:
            return Found(point, assessment, candidate.stages)
        residual = problem.y - assessment.values.f
    candidate = finished(problem, candidate, options, budget, residual)
    point = _as_point(problem, candidate)
    return Found(point, Assessment(problem, point, tol), candidate.stages)


def finished(
    problem: SVM, candidate: Candidate, options: Options, budget: Budget, residual: Any = None
) -> Candidate:
    """The candidate after the exact finish."""
    if candidate.near and len(problem.y) > SMALL:
        problem.known = None  # The finish builds blocks of its own, and needs the room.
    if problem.hard and isinstance(problem.space, KernelSpace):
        refuse_conflicting_twins(problem)
    if problem.hard and not np.abs(candidate.a).max() * problem.diagonal.max() < 1e12:
        # Where the classes overlap, a first method only drives its multipliers towards infinity.
        candidate, residual = Candidate(np.zeros(len(problem.y)), candidate.stages), None
    shortcut = partial(working_set.sharpen, problem.fit_intercept, budget)
    point = finish(
        Iterate(problem, candidate.a, candidate.w, residual),
        options.tol or DEFAULT_TOL,
        budget,
        shortcut=shortcut if candidate.near and len(candidate.a) > SMALL else None,
        block_rows=block_rows(options),
    )
    stages = (*candidate.stages, multipliers.describe_finish(problem, candidate.a, point.alpha))
    return Candidate(problem.y * point.alpha, stages, point.offset, point.w, candidate.near)


def is_final(problem: Rows, assessment: Assessment) -> Any:
    """For each problem, whether it is certified with no multiplier suspiciously near a bound."""
    a = problem.y * assessment.point.alpha
    return assessment.ok & problem.blocks.min(multipliers.snapped(problem, a, SUSPICIOUS) == a)


def _as_point(problem: SVM, candidate: Candidate) -> Point:
    a, offset, w = candidate.a, candidate.offset, candidate.w
    if offset is None:
        return Iterate(problem, a, w).point()
    if w is None and isinstance(problem.space, FeatureSpace):
        w = a @ problem.space.Z
    return Point(np.abs(a), offset, w)
