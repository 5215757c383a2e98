"""Solving any formulation: the best answer to it, and the verdict on one from elsewhere."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic import integer
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.completion import pair_near
from cvxclass.engine.conic.proposals import Judged, best_answer
from cvxclass.engine.conic.refusals import refuse_if_hopeless
from cvxclass.engine.statement import Statement
from cvxclass.model.conic import Pair
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import DEFAULT_TOL

ROUNDED = (
    "{} as given is the nearest float64 to the optimal value, which was judged in its place. "
    "Beside rows this far from zero, the last digits can matter. A Solution's function keeps them."
)


def answers(source: Statement, options: Options, budget: Budget) -> Iterator[Answer]:
    """The first answer that is certified, or else the closest, if the solver gives any."""
    statement, tol = ConicStatement.of(source), options.tol or DEFAULT_TOL
    if statement.integer:
        yield integer.solve(statement, options, budget)
        return
    solver = options.solver or cvxpy_route.DEFAULT_SOLVER
    budget.report(lambda: 1.0)
    if options.finish or solver == "CLARABEL":
        best = best_answer(statement.centred() if options.finish else statement, options, budget)
    else:
        best = _raw_answer(statement, options, budget)
    if best is not None:
        yield best.solution(solver, tol)


def _raw_answer(statement: ConicStatement, options: Options, budget: Budget) -> Judged | None:
    """The named solver's answer to the problem exactly as it was stated."""
    program, solver = statement.program, str(options.solver)
    result = cvxpy_route.run(program, solver, options.solver_options or {}, budget)
    if not result.values:
        refuse_if_hopeless(statement)
        return None
    return judged_point(statement, result.values, options.tol or DEFAULT_TOL, (result.stage,))


def optimum(statement: ConicStatement) -> Pair:
    """The best pair to be had. Any gives an honest report."""
    best = best_answer(statement, Options(), Budget(Options()))
    if best is None:
        return statement.compiled.zeros()
    # Multipliers whose bound has no correct digit must not pass for optimal ones.
    return best.pair if best.report.gap < 1 else Pair(best.pair.x, 0 * best.pair.z)


def judged_point(
    statement: ConicStatement,
    given: Mapping[str, Any],
    tol: float,
    stages: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    known: Pair | None = None,
    finer: Mapping[str, Any] | None = None,
) -> Judged:
    """Judge all the user's variables and any multipliers. An optimal pair supplies the rest.

    ``finer`` has values of a centred statement that some of the given ones may be roundings of.
    """

    def judged(pair: Pair) -> Judged:
        compiled = statement.compiled
        point = statement.inward(given, finer or {}, compiled.values(pair))
        pair = compiled.overwritten(pair, point) if complete else pair
        values = compiled.values(compiled.overwritten(pair, point)) | {
            name: np.array(point[name], dtype=float) for name in compiled.columns
        }
        exact = statement.inward(given, finer or {})
        rounded = [name for name in point if not np.array_equal(point[name], exact[name])]
        remarks = (*notes, ROUNDED.format(", ".join(rounded))) if rounded else notes
        report = statement.judge(values, pair, tol, stages, remarks)
        return Judged(statement, values, pair, report)

    if complete := all(mask.all() for mask in statement.compiled.covered(given)):
        answer = judged(statement.compiled.zeros())
        if answer.report.ok or statement.centring is None:
            return answer
    try:
        pair = known or optimum(statement)
    except (Infeasible, Unbounded) as error:
        notes += (str(error),)
        return judged(statement.compiled.zeros())
    answer, compiled = judged(pair), statement.compiled
    multipliers = {name: answer.values[name] for name in given if name in compiled.rows}
    if answer.report.ok or not multipliers:
        return answer
    # Multipliers need not be unique, so the given ones may only need other subgradients.
    other = judged(pair_near(compiled, multipliers, pair))
    return other if len(other.report.failed) < len(answer.report.failed) else answer
