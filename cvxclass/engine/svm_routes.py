"""Solving a built-in form: which route runs, and what happens when its answer fails."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cvxclass.core.arrays import Floats, as_vector
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.core.program import Program
from cvxclass.engine.solution import Proposal, Solution
from cvxclass.engine.svm_answers import Answer, point_from_values, solution_from
from cvxclass.engine.svm_constant import constant_if_optimal, constant_least_squares
from cvxclass.engine.svm_finish import finish
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import cvxpy_route, multipliers
from cvxclass.solvers.finish import Iterate
from cvxclass.solvers.least_squares import solve_least_squares
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.progress import progress_bar
from cvxclass.solvers.rescale import units_to_try
from cvxclass.verify.overlap import refuse_conflicting_twins
from cvxclass.verify.svm import (
    DEFAULT_TOL,
    Assessment,
    beyond_float64,
    least_floor,
    with_best_offset,
)

if TYPE_CHECKING:
    from cvxclass.formulations.standard import StandardForm

#: The largest problems that go to CVXPY by default; each takes it up to about a second.
AUTOMATIC_KERNEL_ROWS = 400
AUTOMATIC_LINEAR_WORK = 50_000_000
#: How many times larger a problem may be when it matters that CVXPY solves it as stated.
PRACTICAL_WORK = 30


def work_for_cvxpy(data: Data) -> float:
    """The problem's size, as a multiple of the largest that goes to CVXPY by default."""
    space = data.samples.space
    if not isinstance(space, FeatureSpace):
        return (data.n / AUTOMATIC_KERNEL_ROWS) ** 3
    if cvxpy_route.stated_entries(data) > cvxpy_route.MAX_ENTRIES:
        return np.inf
    if data.wide:
        # The problem is stated on n axes, and finding them is quick beside solving it.
        return data.n**2 * (data.n + 100 + space.Z.shape[1] / 200) / AUTOMATIC_LINEAR_WORK
    inner = min(data.n, space.Z.shape[1])
    return cvxpy_route.stated_entries(data) * (inner + 100) / AUTOMATIC_LINEAR_WORK


def practical_for_cvxpy(data: Data) -> bool:
    """Whether CVXPY would solve each form in about half a minute or less."""
    return work_for_cvxpy(data) <= PRACTICAL_WORK


def automatic(form: "StandardForm", data: Data) -> tuple[str, str]:
    """The solver to try first, and the reason. It depends only on the size and the kernel."""
    if work_for_cvxpy(data) <= 1:
        return cvxpy_route.DEFAULT_SOLVER, "the stated problem is small enough to solve quickly"
    return "native", "CVXPY would take about a second or more at this size"


def solve(form: "StandardForm", data: Data, options: Options) -> Solution:
    """The first answer that is certified."""
    if options.solver not in (None, "native"):
        if not callable(options.solver):
            cvxpy_route.require_installed(options.solver)
            cvxpy_route.require_statable(data, 'Use solver="native", or leave solver out.')
        if options.warm_start is not None:
            raise ValueError('Only the native solvers take a warm start. Use solver="native".')
    problem, budget, tol = form.problem_on(data), Budget(options), options.tol or DEFAULT_TOL
    if problem.hard and not isinstance(problem.space, FeatureSpace):
        refuse_conflicting_twins(problem)
    best: Solution | None = None
    with progress_bar(options.progress, tol) as bar:
        budget.watcher = bar.watcher(0)
        for answer in _answers(form, problem, options, budget):
            solution = solution_from(form, problem, answer, tol)
            if solution.report.ok:
                return solution
            if best is None or not abs(best.report.gap) <= abs(solution.report.gap):
                best = solution
            if budget.exhausted:
                warn_cut_short(budget.exhausted, best.report.gap)
            if budget.exhausted or not options.finish:
                return best
            dual = solution.report.dual / form.objective_scale()
            if form.hinge and answer.solver == "native" and beyond_float64(problem, dual, tol):
                break
    raise not_certified(best, options.solver)


def _answers(
    form: "StandardForm", problem: SVM, options: Options, budget: Budget
) -> Iterator[Answer]:
    if options.solver is not None:
        solvers = [options.solver]
    else:
        first = "native" if options.warm_start is not None else automatic(form, problem.data)[0]
        second = "native" if first != "native" else cvxpy_route.DEFAULT_SOLVER
        affordable = second == "native" or practical_for_cvxpy(problem.data)
        solvers = [first, second][: 1 + affordable]
    for solver in solvers:
        if callable(solver):
            yield _by_function(form, problem, options, budget)
        elif solver != "native" and not options.finish:
            yield _unfinished(form, problem, solver, options, budget)
        elif solver != "native":
            yield from _by_cvxpy(form, problem, solver, options, budget)
        elif not form.hinge:
            yield Answer(_least_squares(problem), "native", ("closed form",))
        else:
            from cvxclass.engine.svm_native import solve_native

            start = warm_alpha(options.warm_start, problem)
            found = solve_native(problem, options, budget, start)
            yield Answer(found.point, "native", found.stages, assessment=found.assessment)


def _unfinished(
    form: "StandardForm", problem: SVM, solver: str, options: Options, budget: Budget
) -> Answer:
    """A solver's own answer to the statement, in the user's units."""
    run = cvxpy_route.run(form.stated(problem.data), solver, options.solver_options or {}, budget)
    if run.values:
        point = point_from_values(form, problem, run.values)
        return Answer(point, solver, (run.stage,), raw=run.values)
    if problem.hard and not budget.exhausted:
        _require_separable(problem, options.tol or DEFAULT_TOL)
    return _no_point(problem, solver, (run.stage,))


def _no_point(problem: SVM, solver: str, stages: tuple[str, ...]) -> Answer:
    note = f"{solver} gave no point, so the one that is judged here is zero."
    return Answer(Point(np.zeros(len(problem.y)), 0.0), solver, stages, notes=(note,))


def _by_cvxpy(
    form: "StandardForm", problem: SVM, solver: str, options: Options, budget: Budget
) -> Iterator[Answer]:
    data, tol = problem.data, options.tol or DEFAULT_TOL
    settings = options.solver_options or cvxpy_route.BEFORE_FINISH.get(solver, {})
    n = float(data.weight.sum())
    failures: tuple[str, ...] = ()
    for attempt, unit in enumerate(units_to_try(problem)[: 4 if options.solver else 2]):
        rescaled = data.rescaled(unit)
        program = _on_C_scale(form.with_cost(problem.C * unit**2, n), rescaled)
        solvable = attempt or not problem.hard
        trusting = cvxpy_route.ASSUME_FEASIBLE.get(solver, {}) if solvable else {}
        run = cvxpy_route.run(program, solver, trusting | settings, budget)
        if not run.values and solvable and solver in cvxpy_route.STURDIER and not budget.exhausted:
            failures += (run.stage,)
            sturdier = trusting | cvxpy_route.STURDIER[solver] | settings
            run = cvxpy_route.run(program, solver, sturdier, budget)
        if not run.values:
            failures += (run.stage,)
            if budget.exhausted:
                yield _no_point(problem, solver, failures)
            if problem.hard and not attempt:
                _require_separable(problem, tol)
            continue
        raw = point_from_values(form, problem, run.values, rescaled)
        objective = form.objective_scale() * float(program.objective.value) / unit**2
        proposal = Proposal(problem.function(raw), objective)
        stages = (*failures, f"{run.stage}, in units of {unit:.3g}")
        if budget.exhausted:
            yield Answer(raw, solver, stages)
        elif not form.hinge:
            stages += ("exact finish: the linear system of the optimality conditions",)
            yield Answer(_least_squares(problem), solver, stages, proposal)
        else:
            found, stage = _finished(problem, raw.alpha, tol, budget)
            yield Answer(found.point, solver, (*stages, stage), proposal, found)


def _by_function(form: "StandardForm", problem: SVM, options: Options, budget: Budget) -> Answer:
    """The multipliers that the user's own solver proposes."""
    if not form.hinge:
        raise ValueError("A function as solver is for the hinge loss. Leave solver out.")
    name = getattr(options.solver, "__name__", type(options.solver).__name__)
    # It gets a problem of its own, so that working in place cannot change the one that is judged.
    proposed = options.solver(form.problem_on(problem.data))
    alpha = as_vector(f"The result of {name}", proposed, len(problem.y), "row")
    if not options.finish:
        return Answer(with_best_offset(problem, Point(alpha, 0.0)), name, (name,))
    found, stage = _finished(problem, alpha, options.tol or DEFAULT_TOL, budget)
    return Answer(found.point, name, (name, stage), assessment=found)


def _least_squares(problem: SVM) -> Point:
    point = solve_least_squares(problem)
    return constant_least_squares(problem) or point


def _finished(problem: SVM, alpha: Floats, tol: float, budget: Budget) -> tuple[Assessment, str]:
    """The exact finish of approximate multipliers, and a line about it."""
    a = multipliers.snapped(problem, problem.y * np.clip(alpha, 0, problem.upper), 1e-6)
    point = finish(Iterate(problem, a), tol, budget)
    found = constant_if_optimal(problem, Assessment(problem, point, tol), budget)
    return found, multipliers.describe_finish(problem, a, found.point.alpha)


def _on_C_scale(form: "StandardForm", data: Data) -> Program:
    """The stated problem, over 2λ if it is a mean loss, which can be below a solver's tolerance."""
    program, scale = form.stated(data), form.objective_scale()
    return program if scale == 1 else Program(program.objective / scale, **program.constraints)


def _require_separable(problem: SVM, tol: float) -> None:
    """A solver's "infeasible" is no evidence, so look for a point that both hulls share."""
    finish(Iterate(problem, np.zeros(len(problem.y))), tol, Budget(Options()))


def warm_alpha(start: Any, problem: SVM) -> Floats | None:
    """Multipliers to start from: rows that were at their bound move with it to the new C."""
    if start is None:
        return None
    data = problem.data
    if isinstance(start, bool) or (isinstance(start, Solution) and "alpha" not in start.values):
        raise ValueError(
            "warm_start must be an earlier solution that has multipliers alpha, or those "
            f"multipliers, not {start!r}. Leave it out to start from zero."
        )
    if not isinstance(start, Solution):
        return as_vector("warm_start", start, len(data.samples))[data.rows]
    alpha = as_vector("warm_start", start.alpha, len(data.samples))[data.rows]
    if problem.hard or "mu" not in start.values:
        return alpha
    return np.where((start["mu"][data.rows] == 0) & (alpha > 0), problem.upper, alpha)


def warn_cut_short(limit: str, gap: float) -> None:
    """Tell the user that their own limit stopped the solver."""
    from sklearn.exceptions import ConvergenceWarning

    message = f"Stopped by {limit} at a gap of {gap:.1e}, not certified. Raise or remove {limit}."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


def not_certified(best: Solution | None, solver: str | None) -> NotCertified:
    """The error for a problem on which every route failed."""
    if best is None:
        return NotCertified(
            f"{solver or 'The solver'} gave no point in any of the units tried. "
            'Leave solver out, or use solver="native".'
        )
    form, report = cast("StandardForm", best.formulation), best.report
    floor = getattr(report, "floor", 0.0)
    if form.hinge:
        problem, dual = form.problem_on(best.training_data()), report.dual / form.objective_scale()
        floor = max(floor, min(least_floor(problem, dual), 1.0))
    if floor > 1e-7:
        cause = f"float64 runs out: rounding alone leaves {floor:.1e} of the gap undecided"
    else:
        cause = f"the best one fails on {', '.join(report.failed)}, at a gap of {report.gap:.1e}"
    return NotCertified(
        f"No answer to {report.title} could be certified: {cause}. Scale the features, lower C, "
        "or accept a larger tol. The best answer is in .solution.",
        best,
    )
