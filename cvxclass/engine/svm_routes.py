"""The proposals of each solver for one of the four standard forms, with the exact finish."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.arrays import Floats, as_vector
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.answer import Answer, Proposal
from cvxclass.engine.formulated import is_built_in_svm
from cvxclass.engine.statement import Statement
from cvxclass.engine.svm_answers import Proposed, answer_from, point_from_values
from cvxclass.engine.svm_finish import assess, constant_least_squares, finish
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import cvxpy_route, multipliers
from cvxclass.solvers.finish import Iterate
from cvxclass.solvers.least_squares import solve_least_squares
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.overlap import refuse_conflicting_duplicates
from cvxclass.verify.svm import (
    DEFAULT_TOL,
    PRECISION_LIMIT,
    Assessment,
    least_floor,
    with_best_offset,
)

if TYPE_CHECKING:
    from cvxclass.formulations.standard import StandardForm


def answers(
    statement: Statement, solver: Any, options: Options, budget: Budget
) -> Iterator[Answer]:
    """The verdict on each of a solver's proposals in turn."""
    form = statement.formulation
    problem = form.problem_on(statement.data)
    if solver != "native" and not callable(solver):
        cvxpy_route.require_statable(statement.data, 'Use solver="native", or leave solver out.')
    if problem.hard:
        refuse_conflicting_duplicates(problem)
    for proposed in _proposals(form, problem, solver, options, budget):
        yield answer_from(form, problem, proposed, options.tol or DEFAULT_TOL)


def _proposals(
    form: "StandardForm", problem: SVM, solver: Any, options: Options, budget: Budget
) -> Iterator[Proposed]:
    if callable(solver):
        yield _by_function(form, problem, options, budget)
    elif solver != "native" and not options.finish:
        yield _unfinished(form, problem, solver, options, budget)
    elif solver != "native":
        yield from _by_cvxpy(form, problem, solver, options, budget)
    elif not form.hinge:
        yield Proposed(_least_squares(problem), "native", ("closed form",))
    else:
        from cvxclass.engine.svm_native import solve_native

        found = solve_native(problem, options, budget, warm_alpha(options.warm_start, problem))
        yield Proposed(found.point, "native", found.stages, assessment=found.assessment)


def _unfinished(
    form: "StandardForm", problem: SVM, solver: str, options: Options, budget: Budget
) -> Proposed:
    """A solver's own answer to the statement, in the user's units."""
    run = cvxpy_route.run(form.state(problem.data), solver, options.solver_options or {}, budget)
    if run.values:
        point = point_from_values(form, problem, run.values)
        return Proposed(point, solver, (run.stage,), raw=run.values)
    if problem.hard and not budget.exhausted:
        _require_separable(problem, options.tol or DEFAULT_TOL)
    return _no_point(problem, solver, (run.stage,))


def _no_point(problem: SVM, solver: str, stages: tuple[str, ...]) -> Proposed:
    note = f"{solver} gave no point, so the one that is judged here is zero."
    return Proposed(Point(np.zeros(len(problem.y)), 0.0), solver, stages, notes=(note,))


def _by_cvxpy(
    form: "StandardForm", problem: SVM, solver: str, options: Options, budget: Budget
) -> Iterator[Proposed]:
    data, tol = problem.data, options.tol or DEFAULT_TOL
    settings = options.solver_options or cvxpy_route.BEFORE_FINISH.get(solver, {})
    n = float(data.weight.sum())
    failures: tuple[str, ...] = ()
    for attempt, unit in enumerate(_units(problem)):
        rescaled = data.rescaled(unit)
        program = _on_C_scale(form.with_cost(problem.C * unit**2, n), rescaled)
        solvable = attempt or not problem.hard
        trusting = cvxpy_route.ASSUME_FEASIBLE.get(solver, {}) if solvable else {}
        run = cvxpy_route.run(program, solver, trusting | settings, budget)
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
            yield Proposed(raw, solver, stages)
        elif not form.hinge:
            stages += ("exact finish: the linear system of the optimality conditions",)
            yield Proposed(_least_squares(problem), solver, stages, proposal)
        else:
            found, stage = _finished(problem, raw.alpha, tol, budget)
            yield Proposed(found.point, solver, (*stages, stage), proposal, found)


def _units(problem: SVM) -> list[float]:
    """Lengths s to try. X/s with C s² is the same SVM, but solvers have absolute tolerances."""
    radius = float(problem.diagonal.mean()) ** 0.5 or 1.0
    # At s² = 1/C the multipliers lie between 0 and 1. The second length suits a thin margin.
    units = np.maximum(problem.upper.mean() ** -0.5, [radius / 30, radius * 1e-4])
    # Powers of two scale without rounding.
    return list(dict.fromkeys(np.exp2(np.log2(units).round()).tolist()))


def _by_function(form: "StandardForm", problem: SVM, options: Options, budget: Budget) -> Proposed:
    """The multipliers that the user's own solver proposes."""
    if not form.hinge:
        raise ValueError("A function as solver is for the hinge loss. Leave solver out.")
    name = getattr(options.solver, "__name__", type(options.solver).__name__)
    # It gets a problem of its own, so that working in place cannot change the one that is judged.
    proposed = options.solver(form.problem_on(problem.data))
    alpha = as_vector(f"The result of {name}", proposed, len(problem.y), "row")
    if not options.finish:
        return Proposed(with_best_offset(problem, Point(alpha, 0.0)), name, (name,))
    found, stage = _finished(problem, alpha, options.tol or DEFAULT_TOL, budget)
    return Proposed(found.point, name, (name, stage), assessment=found)


def _least_squares(problem: SVM) -> Point:
    point = solve_least_squares(problem)
    return constant_least_squares(problem) or point


def _finished(problem: SVM, alpha: Floats, tol: float, budget: Budget) -> tuple[Assessment, str]:
    """The exact finish of approximate multipliers, and a line about it."""
    a = multipliers.snapped(problem, problem.y * np.clip(alpha, 0, problem.upper), 1e-6)
    found = assess(problem, finish(Iterate(problem, a), tol, budget), tol, budget)
    return found, multipliers.describe_finish(problem, a, found.point.alpha)


def _on_C_scale(form: "StandardForm", data: Data) -> Program:
    """The stated problem, over 2λ if it is a mean loss, which can be below a solver's tolerance."""
    program, scale = form.state(data), form.objective_scale()
    return program if scale == 1 else Program(program.objective / scale, **program.constraints)


def _require_separable(problem: SVM, tol: float) -> None:
    """A solver's "infeasible" is no evidence, so look for a point that both hulls share."""
    finish(Iterate(problem, np.zeros(len(problem.y))), tol, Budget(Options()))


def warm_alpha(start: Any, problem: SVM) -> Floats | None:
    """Multipliers to start from: rows that were at their bound move with it to the new C."""
    if start is None:
        return None
    data = problem.data
    if isinstance(start, bool) or (isinstance(start, Answer) and "alpha" not in start.values):
        raise ValueError(
            "warm_start must be an earlier solution that has multipliers alpha, or those "
            f"multipliers, not {start!r}. Leave it out to start from zero."
        )
    if not isinstance(start, Answer):
        return as_vector("warm_start", start, len(data.samples))[data.rows]
    alpha = as_vector("warm_start", start.alpha, len(data.samples))[data.rows]
    if problem.hard or "mu" not in start.values:
        return alpha
    return np.where((start["mu"][data.rows] == 0) & (alpha > 0), problem.upper, alpha)


def floor_at_optimum(best: Answer) -> float:
    """The rounding floor of an answer, or for an SVM the larger one that its dual value proves."""
    return max(getattr(best.report, "floor", 0.0), min(_proven_floor(best), 1.0))


def is_hopeless(best: Answer) -> bool:
    """Whether rounding would leave even the optimum uncertified, whichever solver found it."""
    return _proven_floor(best) > max(PRECISION_LIMIT, best.tol)


def _proven_floor(best: Answer) -> float:
    if not is_built_in_svm(form := best.formulation):
        return 0.0
    problem = form.problem_on(best.training_data())
    return least_floor(problem, best.report.dual / form.objective_scale())
