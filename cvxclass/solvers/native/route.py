"""The native route for one standard SVM: which method runs, and what follows if it falls short."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.svm import SVM, Point, Rows
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.constant import constant_if_optimal
from cvxclass.solvers.finish import (
    MAX_BLOCK_ROWS,
    SUSPICIOUS,
    Iterate,
    Shortcut,
    finish,
    target_violation,
)
from cvxclass.solvers.native import newton, smo, working_set
from cvxclass.solvers.native.conclusion import conclude
from cvxclass.solvers.native.design_matrix import DesignMatrix
from cvxclass.solvers.native.exchange import solve_by_exchanges
from cvxclass.solvers.native.repeats import merge_repeats
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.overlap import refuse_conflicting_twins
from cvxclass.verify.svm import DEFAULT_TOL, Assessment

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
    n, a, tall = len(problem.y), starting_point(problem, start), _is_tall(problem)
    if n <= min(SMALL, block_rows(options)):
        found = _from_whole_gram(problem, a.copy(), options.tol or DEFAULT_TOL, budget)
    elif tall and ((d := problem.space.points.values.shape[1]) < 200 or n > 12 * d):
        return _by_newton(problem, a, options, budget)
    elif cache is None and (merged := merge_repeats(problem)):
        found = _by_working_sets(merged.problem, merged.gather(a), options, budget, None)
        if found.offset is None and options.finish and not tall:
            found = finished(merged.problem, found, options, budget)
        found = found._replace(a=merged.share(found.a, problem))
    else:
        found = _by_working_sets(problem, a.copy(), options, budget, cache)
    if tall and not (found.near or budget.exhausted):
        return _by_newton(problem, a, options, budget)
    return found


def _is_tall(problem: SVM) -> bool:
    """Whether Newton's method can take the problem on."""
    return isinstance(problem.space, FeatureSpace) and newton.suits_newton(*problem.space.Z.shape)


def _by_newton(problem: SVM, a: Floats, options: Options, budget: Budget) -> Candidate:
    before, target = budget.iterations, target_violation(options.tol or DEFAULT_TOL)
    a, w, offset = newton.solve_by_newton(problem, a, target, budget)
    method = "Newton's method" if offset is None else "Newton's method, then exchanges"
    return Candidate(a, (f"{method}: {budget.iterations - before:,} steps",), offset, w)


def _by_working_sets(
    problem: SVM, a: Floats, options: Options, budget: Budget, cache: RowCache | None
) -> Candidate:
    space, most, tol = problem.space, block_rows(options), options.tol or DEFAULT_TOL
    if not working_set.fits_float32(problem):
        return Candidate(a, ())
    if _is_tall(problem):
        return _by_short_run(problem, a, options, budget)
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


def _by_short_run(problem: SVM, a: Floats, options: Options, budget: Budget) -> Candidate:
    """SMO on a linear problem, for about half the time that Newton's method would need."""
    Z, cache = problem.space.points.values, RowCache(problem.space, options.cache_size)
    residual, arrived = working_set.approach(
        problem, a, cache, budget, block_rows(options), 0.05, Z.shape[1] ** 2 // 6_000
    )
    target = target_violation(options.tol or DEFAULT_TOL)
    reached = conclude(problem, DesignMatrix(Z), a, residual, target, budget) if arrived else None
    a, w, offset = reached or (a, None, None)
    stage = f"SMO in float32{', then exchanges' * bool(reached)}: {budget.iterations:,} steps"
    return Candidate(a, (stage,), offset, w, near=offset is not None)


def _from_whole_gram(problem: SVM, a: Floats, tol: float, budget: Budget) -> Candidate:
    """SMO on a small problem, then exchanges if it is slow."""
    n, K, before = len(a), problem.space.gram(), budget.iterations
    if isinstance(problem.space, KernelSpace):
        problem.known = slice(None), K
    state = (
        a,
        problem.y - K @ a if a.any() else problem.y.copy(),
        *problem.box,
        problem.fit_intercept,
    )
    limit = budget.allow(20 * n + 1_000)
    solved, steps = smo.refine(K, np.arange(n), *state, small_tolerance(tol), limit)
    budget.spend(steps)
    if not solved:
        block = Block(*state[:4], np.array([small_tolerance(tol)]))
        solved = solve_by_exchanges(problem.fit_intercept, budget, K, block)
    spent = budget.iterations - before
    stages = (f"SMO{', then exchanges' * (spent > steps)}: {spent:,} steps",)
    worst, offset = smo.measure(*state)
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
    assessment = Assessment(problem, _as_point(problem, candidate), tol)
    assessment = constant_if_optimal(problem, assessment, budget)
    return Found(assessment.point, assessment, candidate.stages)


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
    point = finish(
        Iterate(problem, candidate.a, candidate.w, residual),
        options.tol or DEFAULT_TOL,
        budget,
        shortcut=_shortcut(problem, candidate, budget),
        block_rows=block_rows(options),
    )
    stages = (*candidate.stages, multipliers.describe_finish(problem, candidate.a, point.alpha))
    return Candidate(problem.y * point.alpha, stages, point.offset, point.w, candidate.near)


def _shortcut(problem: SVM, candidate: Candidate, budget: Budget) -> Shortcut | None:
    """The compiled method, if any, that the finish should try on its blocks before its own."""
    if len(candidate.a) <= SMALL:
        return None
    if candidate.near:
        return partial(working_set.sharpen, problem.fit_intercept, budget)
    # Only the finish's own method keeps the digits of raw features, or proves an overlap.
    if isinstance(problem.space, FeatureSpace) or (
        problem.hard and not problem.data.kernel.separates_distinct_points
    ):
        return None
    return partial(solve_by_exchanges, problem.fit_intercept, budget)


def is_final(problem: Rows, assessment: Assessment) -> Any:
    """For each problem, whether it is certified, with no multiplier near a bound nor w near 0."""
    a = problem.y * assessment.point.alpha
    clear = problem.blocks.min(multipliers.snapped(problem, a, SUSPICIOUS) == a)
    return assessment.ok & clear & ~assessment.constant_is_as_good


def _as_point(problem: SVM, candidate: Candidate) -> Point:
    a, offset, w = candidate.a, candidate.offset, candidate.w
    if offset is None:
        return Iterate(problem, a, w).point()
    if w is None and isinstance(problem.space, FeatureSpace):
        w = a @ problem.space.Z
    return Point(np.abs(a), offset, w)
