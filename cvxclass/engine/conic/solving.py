"""Solving any formulation: the best answer to it, and a witness for an answer from elsewhere."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.errors import Infeasible, NotCertified, Unbounded
from cvxclass.engine.conic import integer as general_integer
from cvxclass.engine.conic.answers import Statement
from cvxclass.engine.conic.proposals import Answer, best_answer
from cvxclass.engine.conic.refusals import refuse_if_hopeless
from cvxclass.engine.solution import Solution
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic import precise
from cvxclass.solvers.conic import search as conic_search
from cvxclass.solvers.conic.run import limits
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.progress import progress_bar
from cvxclass.verify.conic import DEFAULT_TOL
from cvxclass.verify.conic_form import Pair

if TYPE_CHECKING:
    from cvxclass.formulations.base import Formulation

ROUNDED = (
    "{} as given is the nearest float64 to the optimal value, which was judged in its place. "
    "Beside rows this far from zero, the last digits can matter. A Solution's function keeps them."
)


def solve(formulation: "Formulation", data: Data, options: Options, budget: Budget) -> Solution:
    """The first answer that is certified, or else the closest."""
    _require_applicable(formulation, options)
    statement, tol = Statement.of(formulation, data), options.tol or DEFAULT_TOL
    if statement.integer:
        return general_integer.solve(statement, options, budget)
    solver = options.solver or cvxpy_route.DEFAULT_SOLVER
    with progress_bar(options.progress, tol) as bar:
        budget.watcher = bar.watcher(0)
        budget.report(lambda: 1.0)
        if options.finish or solver == "CLARABEL":
            statement = statement.centred() if options.finish else statement
            best = best_answer(statement, options, budget)
        else:
            best = _raw_answer(statement, options, budget)
    if best is None:
        cause = f" before {budget.exhausted} stopped it" if budget.exhausted else ""
        raise NotCertified(
            f"{solver} gave no point{cause}, and no proof that there is none. Centre and scale the "
            "features, allow it more, or choose another solver."
        )
    return best.solution(precise.NAME if precise.STAGE in best.report.stages else solver, tol)


def _require_applicable(formulation: "Formulation", options: Options) -> None:
    native_only = {
        'solver="native"': options.solver == "native",
        "A function as solver": callable(options.solver),
        "warm_start": options.warm_start is not None,
        "cache_size": options.cache_size != Options.cache_size,
    }
    for name in (name for name, given in native_only.items() if given):
        raise ValueError(
            f"{name} is for the native solvers, which take only the standard SVM, not "
            f"{formulation!r}. Leave it out."
        )
    if options.solver is not None:
        cvxpy_route.require_installed(options.solver)


def _raw_answer(statement: Statement, options: Options, budget: Budget) -> Answer | None:
    """The named solver's answer to the problem exactly as it was stated."""
    program, solver = statement.program, str(options.solver)
    settings = limits(solver, budget) | (options.solver_options or {})
    result = cvxpy_route.run(program, solver, settings, budget)
    if not result.values:
        refuse_if_hopeless(statement)
        return None
    return witnessed(statement, result.values, options.tol or DEFAULT_TOL, (result.stage,))


def optimum(statement: Statement) -> tuple[Statement, Pair]:
    """The best pair to be had, and what it is a pair of. Any gives an honest report."""
    best = best_answer(statement, Options(), Budget(Options()))
    return (
        (statement, statement.compiled.zeros()) if best is None else (best.statement, best.witness)
    )


def witnessed(
    statement: Statement,
    given: Mapping[str, Any],
    tol: float,
    stages: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    known: tuple[Statement, Pair] | None = None,
    finer: Mapping[str, Any] | None = None,
) -> Answer:
    """Judge all the user's variables and any of the multipliers, finding a witness for the rest.

    ``finer`` has values of a centred statement that some of the given ones may be roundings of.
    """

    def judged(statement: Statement, witness: Pair) -> Answer:
        compiled = statement.compiled
        point = statement.inward(given, finer or {}, compiled.values(witness))
        witness = compiled.overwritten(witness, point) if complete else witness
        values = compiled.values(compiled.overwritten(witness, point)) | {
            name: np.array(point[name], dtype=float) for name in compiled.columns
        }
        exact = statement.inward(given, finer or {})
        rounded = [name for name in point if not np.array_equal(point[name], exact[name])]
        remarks = (*notes, ROUNDED.format(", ".join(rounded))) if rounded else notes
        report = statement.judge(values, witness, tol, stages, remarks)
        return Answer(statement, values, witness, report)

    if complete := all(mask.all() for mask in statement.compiled.covered(given)):
        answer = judged(statement, statement.compiled.zeros())
        if answer.report.ok or statement.centring is None:
            return answer
    try:
        statement, witness = known or optimum(statement)
    except (Infeasible, Unbounded) as error:
        notes += (str(error),)
        return judged(statement, statement.compiled.zeros())
    answer, compiled = judged(statement, witness), statement.compiled
    multipliers = {name: answer.values[name] for name in given if name in compiled.rows}
    if answer.report.ok or not multipliers:
        return answer
    # Multipliers need not be unique, so the given ones may only need other subgradients.
    other = judged(statement, conic_search.witness_near(compiled, multipliers, witness))
    return other if len(other.report.failed) < len(answer.report.failed) else answer
