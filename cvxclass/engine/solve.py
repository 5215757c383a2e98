"""The one solve loop: each solver of the plan proposes, until an answer is certified."""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cvxclass.core.data import Data
from cvxclass.core.errors import IndefiniteKernel, Infeasible, NotCertified, TooLarge
from cvxclass.engine import native, plan, svm_routes
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic import solving as conic
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.refusals import refuse_if_hopeless
from cvxclass.engine.duals import conic_dual_of, nearly_cancels, with_primal
from cvxclass.engine.formulated import shortcut
from cvxclass.engine.solution import Solution
from cvxclass.engine.statement import Statement
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.progress import progress_bar
from cvxclass.verify.svm import DEFAULT_TOL


def solve(formulation: Any, data: Data, options: Options) -> Solution:
    """The first certified answer. Only the caller's own limits excuse any other."""
    statement, budget = Statement(formulation, data), Budget(options)
    if options.solver != "native" and (fallback := conic_dual_of(formulation)) is not None:
        # Only the conic dual can be centred, restart from the primal's answer, or give w = 0.
        far = data.centred().origin is not None
        if not far or next(plan.solvers(statement, options)) == "native":
            first = dataclasses.replace(options, solver="native") if far else options
            with suppress(NotCertified, Infeasible, IndefiniteKernel):
                answer = _first_certified(statement, first, budget)
                if not (answer.report.ok and nearly_cancels(statement, answer)):
                    return Solution.of(answer)
        statement = Statement(fallback, data)
        options = dataclasses.replace(options, warm_start=None, cache_size=Options.cache_size)
    return Solution.of(_first_certified(statement, options, budget))


def _first_certified(statement: Statement, options: Options, budget: Budget) -> Answer:
    best: Answer | None = None
    with progress_bar(options.progress, options.tol or DEFAULT_TOL) as bar:
        budget.watcher = bar.watcher(0)
        for solver in plan.solvers(statement, options):
            for found in _answers(statement, solver, options, budget):
                if (answer := with_primal(statement, found)).report.ok:
                    return answer
                if best is None or not abs(best.report.gap) <= abs(answer.report.gap):
                    best = answer
                if budget.exhausted:
                    warn_cut_short(budget.exhausted, best.report.gap)
                if budget.exhausted or not options.finish:
                    return best
            if budget.exhausted or (best and solver == "native" and svm_routes.is_hopeless(best)):
                break
    # Only Clarabel gives a ray, which proves a problem infeasible or unbounded.
    if options.solver == "native" and not (statement.known or budget.exhausted):
        with suppress(TooLarge):
            if plan.practical_for_cvxpy(statement.data):
                refuse_if_hopeless(ConicStatement.of(statement))
    if (remedy := shortcut(statement.formulation, "_remedy")) and (hint := remedy(statement.data)):
        raise NotCertified(f"{statement.title} has no optimum. {hint}")
    raise not_certified(best, options.solver, budget.exhausted)


def _answers(
    statement: Statement, solver: Any, options: Options, budget: Budget
) -> Iterator[Answer]:
    if statement.known:
        return svm_routes.answers(statement, solver, options, budget)
    return (native if solver == "native" else conic).answers(statement, options, budget)


def warn_cut_short(limit: str, gap: float) -> None:
    """Tell the user that their own limit stopped the solver."""
    from sklearn.exceptions import ConvergenceWarning

    message = f"Stopped by {limit} at a gap of {gap:.1e}, not certified. Raise or remove {limit}."
    warnings.warn(message, ConvergenceWarning, stacklevel=5)


def not_certified(best: Answer | None, solver: Any, limit: str | None = None) -> NotCertified:
    """The error for a problem on which every solver failed."""
    if best is None:
        cause = f" before {limit} stopped it" if limit else ""
        return NotCertified(
            f"{solver or 'The solver'} gave no point{cause}, and no proof that there is none. "
            "The problem may be infeasible or unbounded, which CLARABEL can prove. Otherwise "
            "centre and scale the features, or allow it more."
        )
    report = best.report
    if (floor := svm_routes.floor_at_optimum(best)) > 1e-7:
        cause = f"float64 runs out: rounding alone leaves {floor:.1e} of the gap undecided"
    else:
        cause = f"the best one fails on {', '.join(report.failed)}, at a gap of {report.gap:.1e}"
    return NotCertified(
        f"No answer to {report.title} could be certified: {cause}. Centre and scale the features, "
        "lower C or add a penalty, name another solver, or accept a larger tol. The best answer "
        "is in .solution.",
        Solution.of(best),
    )
