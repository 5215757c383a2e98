"""The native route for one standard SVM: which method runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.finish import Shortcut, target_violation
from cvxclass.solvers.native import newton, working_set
from cvxclass.solvers.native.box_qp import SVMDual, group_ends, rescaled
from cvxclass.solvers.native.duplicates import merge_duplicates
from cvxclass.solvers.native.linear_polish import negated_rows, polish_linear
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.native.working_set import SMALL, block_rows
from cvxclass.solvers.options import Budget, Options


class SVMCandidate(NamedTuple):
    """Signed multipliers. With an ``offset``, their solver believes them to be optimal."""

    a: Floats
    stages: tuple[str, ...]
    offset: float | None = None
    w: Floats | None = None
    #: Whether SMO came near the optimum, which shows that it suits the problem.
    near: bool = False


def small_tolerance(tol: float) -> float:
    """How far SMO goes on a small problem, where further digits cost little."""
    return target_violation(tol) / 20


def starting_point(problem: SVM, start: Floats | None) -> Floats:
    """Feasible signed multipliers near the given ones, or zero."""
    if start is None:
        return np.zeros(len(problem.y))
    return multipliers.balanced(problem, rescaled(problem.y * start, *problem.box))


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
        found = _by_smo(problem, a.copy(), options, tol, budget, None)
    elif tall and ((d := problem.space.points.values.shape[1]) < 200 or n > 12 * d):
        return _by_newton(problem, a, tol, budget)
    elif cache is None and (merged := merge_duplicates(problem)):
        found = _by_smo(merged.problem, merged.gather(a), options, tol, budget, None)
        if found.offset is None and options.finish and not tall:
            found = finished(merged.problem, found)
        found = found._replace(a=merged.share(found.a, problem))
    else:
        found = _by_smo(problem, a.copy(), options, tol, budget, cache)
    if tall and not (found.near or budget.exhausted):
        return _by_newton(problem, a, tol, budget)
    return found


def _is_tall(problem: SVM) -> bool:
    """Whether Newton's method can take the problem on."""
    return isinstance(problem.space, FeatureSpace) and newton.suits_newton(*problem.space.Z.shape)


def _by_newton(problem: SVM, a: Floats, tol: float, budget: Budget) -> SVMCandidate:
    before, target = budget.iterations, target_violation(tol)
    a, w, offset = newton.solve_by_newton(problem, a, target, budget)
    method = "Newton's method" if offset is None else "Newton's method, then pivots"
    return SVMCandidate(a, (f"{method}: {budget.iterations - before:,} steps",), offset, w)


def _by_smo(
    problem: SVM, a: Floats, options: Options, tol: float, budget: Budget, cache: RowCache | None
) -> SVMCandidate:
    dual, before = SVMDual(problem), budget.iterations
    small = len(a) <= min(SMALL, block_rows(options))
    if not small and _is_tall(problem) and working_set.fits_float32(dual):
        return _by_short_run(problem, a, options, tol, budget)
    found = next(working_set.solve(dual, a, target_violation(tol), options, budget, cache), None)
    if found is None:
        return SVMCandidate(a, ())
    method = "SMO" if small else "SMO in float32, refined in float64"
    stages = (f"{method}: {budget.iterations - before:,} steps",)
    offset = float(found.offsets.sum()) if found.solved else None
    return SVMCandidate(a, stages, offset, near=found.near)


def _by_short_run(
    problem: SVM, a: Floats, options: Options, tol: float, budget: Budget
) -> SVMCandidate:
    """SMO on a linear problem, for about half the time that Newton's method would need."""
    dual, cache, reached = SVMDual(problem), RowCache(problem.space, options.cache_size), None
    dual.patience = problem.space.points.values.shape[1] ** 2 // 6_000
    residual, arrived = working_set.approach(dual, a, cache, budget, block_rows(options), 0.05)
    if arrived:
        rows, target = negated_rows(problem), target_violation(tol)
        reached = polish_linear(problem, rows, a, residual, target, budget)
    a, w, offset = reached or (a, None, None)
    stage = f"SMO in float32{', then pivots' * bool(reached)}: {budget.iterations:,} steps"
    return SVMCandidate(a, (stage,), offset, w, near=offset is not None)


def shortcut(problem: SVM, candidate: SVMCandidate, budget: Budget) -> Shortcut | None:
    """The compiled method, if any, that the finish should try on its blocks before its own."""
    if len(candidate.a) <= SMALL:
        return None
    method = working_set.solve_block if candidate.near else solve_by_pivots
    # Only the finish's own method keeps the digits of raw features, or proves an overlap.
    may_overlap = problem.hard and not problem.data.kernel.separates_distinct_points
    if not candidate.near and (isinstance(problem.space, FeatureSpace) or may_overlap):
        return None
    return lambda K, block: method(K, block, group_ends(problem.fit_intercept, len(K)), budget)
