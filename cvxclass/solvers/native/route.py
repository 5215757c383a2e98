"""The native route for one standard SVM: which method runs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.finish import (
    MAX_BLOCK_ROWS,
    Shortcut,
    target_violation,
)
from cvxclass.solvers.native import newton, smo, working_set
from cvxclass.solvers.native.conclusion import conclude, negated_rows
from cvxclass.solvers.native.exchange import solve_by_exchanges
from cvxclass.solvers.native.repeats import merge_repeats
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.options import Budget, Options

#: Up to this many rows, the whole Gram matrix costs less than choosing which parts to compute.
SMALL = 600


class SVMCandidate(NamedTuple):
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


def propose(
    problem: SVM,
    options: Options,
    tol: float,
    budget: Budget,
    start: Any,
    cache: RowCache | None,
    finished: Callable[[SVM, SVMCandidate], SVMCandidate],
) -> SVMCandidate:
    """Run the method that suits the problem's shape. ``finished`` applies the exact finish."""
    n, a, tall = len(problem.y), starting_point(problem, start), _is_tall(problem)
    if n <= min(SMALL, block_rows(options)):
        found = _from_whole_gram(problem, a.copy(), tol, budget)
    elif tall and ((d := problem.space.points.values.shape[1]) < 200 or n > 12 * d):
        return _by_newton(problem, a, tol, budget)
    elif cache is None and (merged := merge_repeats(problem)):
        found = _by_working_sets(merged.problem, merged.gather(a), options, tol, budget, None)
        if found.offset is None and options.finish and not tall:
            found = finished(merged.problem, found)
        found = found._replace(a=merged.share(found.a, problem))
    else:
        found = _by_working_sets(problem, a.copy(), options, tol, budget, cache)
    if tall and not (found.near or budget.exhausted):
        return _by_newton(problem, a, tol, budget)
    return found


def _is_tall(problem: SVM) -> bool:
    """Whether Newton's method can take the problem on."""
    return isinstance(problem.space, FeatureSpace) and newton.suits_newton(*problem.space.Z.shape)


def _by_newton(problem: SVM, a: Floats, tol: float, budget: Budget) -> SVMCandidate:
    before, target = budget.iterations, target_violation(tol)
    a, w, offset = newton.solve_by_newton(problem, a, target, budget)
    method = "Newton's method" if offset is None else "Newton's method, then exchanges"
    return SVMCandidate(a, (f"{method}: {budget.iterations - before:,} steps",), offset, w)


def _by_working_sets(
    problem: SVM, a: Floats, options: Options, tol: float, budget: Budget, cache: RowCache | None
) -> SVMCandidate:
    space, most = problem.space, block_rows(options)
    if not working_set.fits_float32(problem):
        return SVMCandidate(a, ())
    if _is_tall(problem):
        return _by_short_run(problem, a, options, tol, budget)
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
    return SVMCandidate(a, (stage,), offset, near=arrived)


def _by_short_run(
    problem: SVM, a: Floats, options: Options, tol: float, budget: Budget
) -> SVMCandidate:
    """SMO on a linear problem, for about half the time that Newton's method would need."""
    Z, cache = problem.space.points.values, RowCache(problem.space, options.cache_size)
    residual, arrived = working_set.approach(
        problem, a, cache, budget, block_rows(options), 0.05, Z.shape[1] ** 2 // 6_000
    )
    target = target_violation(tol)
    reached = (
        conclude(problem, negated_rows(problem), a, residual, target, budget) if arrived else None
    )
    a, w, offset = reached or (a, None, None)
    stage = f"SMO in float32{', then exchanges' * bool(reached)}: {budget.iterations:,} steps"
    return SVMCandidate(a, (stage,), offset, w, near=offset is not None)


def _from_whole_gram(problem: SVM, a: Floats, tol: float, budget: Budget) -> SVMCandidate:
    """SMO on a small problem, then exchanges if it is slow."""
    n, K, before = len(a), problem.lend(), budget.iterations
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
    return SVMCandidate(a, stages, offset if solved else None, near=worst < working_set.ROUGH)


def shortcut(problem: SVM, candidate: SVMCandidate, budget: Budget) -> Shortcut | None:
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
