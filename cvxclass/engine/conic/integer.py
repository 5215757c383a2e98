"""Solving and judging a formulation that has whole-valued variables."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.errors import NotCertified, Unbounded
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.rays import unboundedness_proof
from cvxclass.engine.formulated import shortcut
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model.conic import Compiled, Pair
from cvxclass.model.svm import SVM
from cvxclass.solvers.conic.branch_and_bound import (
    choose,
    discrete_part_fixed,
    feasible,
    refined,
    search,
    solver_bound,
    with_fixed,
)
from cvxclass.solvers.conic.run import by_default
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import DEFAULT_TOL
from cvxclass.verify.integer import IntegerReport, integer_report
from cvxclass.verify.report import Condition
from cvxclass.verify.svm import PRECISION_LIMIT


class Searched(NamedTuple):
    """The best values that a search found, if any, its bound, and its line for the report."""

    values: dict[str, Any]
    bound: float
    solver: str
    stage: str


def _search(statement: ConicStatement, options: Options, budget: Budget) -> Searched:
    """The formulation's own search, unless it has none or a solver is named."""
    program, own = statement.program, shortcut(statement.formulation, "_search")
    if own and options.solver is None and (found := own(statement.data, options, budget)):
        return found
    solver = choose(program, options.solver)
    # SCIP can branch for ever on an unbounded problem, so the root's point is examined first.
    endless = solver == "SCIP" and not (options.max_iter or options.time_limit)
    for limited in [dataclasses.replace(options, max_iter=1)] * endless + [options]:
        values, stage = search(program, solver, limited, budget)
        # Where the relaxation is unbounded the root has no point, but any feasible one will do.
        point = values or (limited is not options and feasible(program, solver, limited, budget))
        if point:
            _refuse_if_unbounded(statement, point)
        if values and program.problem.status == "optimal":
            break
    return Searched(values, solver_bound(program) if values else math.nan, solver, stage)


def _refuse_if_unbounded(statement: ConicStatement, values: Mapping[str, Any]) -> None:
    """SCIP can call a point optimal from which the continuous variables improve without end."""
    convex, settled = discrete_part_fixed(statement.program, values)
    if not convex.variables:
        return
    compiled = Compiled.of(convex)
    (x, z), claim, _ = by_default(compiled.conic)
    if claim != "unbounded" or (proof := unboundedness_proof(compiled.conic, x)) is None:
        return
    start, ray = ({k: compiled.values(Pair(p, z))[k] for k in convex.variables} for p in proof)
    raise Unbounded(
        f"{statement.formulation!r} is unbounded on these rows: with the whole values fixed, the "
        'objective improves without end along .witness["direction"] from .witness["point"]. Look '
        "for a missing constraint or a wrong sign.",
        {"point": settled | start, "direction": {k: 0 * v for k, v in settled.items()} | ray},
    )


def solve(statement: ConicStatement, options: Options, budget: Budget) -> Answer:
    """Branch and bound, then the convex problem that the whole values leave."""
    if options.progress:
        raise ValueError("Branch and bound has no progress bar. Leave progress out.")
    program, tol = statement.program, options.tol or DEFAULT_TOL
    values, bound, solver, stage = _search(statement, options, budget)
    if not values:
        raise NotCertified(
            f"No point was found ({stage}), and a mixed-integer solver's word cannot be checked. "
            "Relax the constraints, or allow it more time."
        )
    solution = solution_from(statement, values, bound, solver, tol, (stage,))
    if options.finish and solver != "native" and (better := refined(program, values)) is not None:
        stages = (stage, "CLARABEL, with the whole values fixed")
        finished = solution_from(statement, better, bound, solver, tol, stages)
        if set(finished.report.failed) <= {"gap"} or not solution.report.ok:
            solution = finished
    return solution


def solution_from(
    statement: ConicStatement,
    values: Mapping[str, Any],
    bound: float,
    solver: str,
    tol: float,
    stages: tuple[str, ...],
) -> Answer:
    """Judge the variables, and name them."""
    values = {name: np.array(values[name], dtype=float) for name in statement.program.variables}
    report = _judge(statement, values, bound, tol, stages)
    return statement.solution(values, report, solver, tol, bound=np.array(bound))


def _judge(
    statement: ConicStatement, values: Mapping[str, Any], bound: float, tol: float, stages: Any
) -> IntegerReport:
    labels, space = statement.labels(stages, ()), statement.data.joint_space
    report = integer_report(statement.program, values, bound, tol, statement.places, **labels)
    if len(space) > statement.data.n or not (
        isinstance(space, KernelSpace) and np.shape(values.get("w", ())) == (statement.data.d,)
    ):
        return report
    # The constraints hold on coordinates, but the classifier adds up kernel values.
    c, f = space.coefficients(values["w"]), statement.data.X @ values["w"]
    rounding = SVM(statement.data, 1.0, False).product_error(c)
    # An intercept may cancel what all rows share, so that part lends no size.
    size = np.maximum(np.minimum(np.abs(f), np.abs(f - np.median(f))), 1)
    error = float(((np.abs(space.times(c) - f) + rounding) / size).max())
    expansion = Condition("expansion", "Σ c K(x, ·) = w·φ(x)", error, max(tol, PRECISION_LIMIT / 2))
    return dataclasses.replace(report, checks=(*report.checks, expansion))


def _new_bound(statement: ConicStatement) -> tuple[dict[str, Any], float]:
    try:
        return _search(statement, Options(), Budget(Options()))[:2]
    except Unbounded:
        return {}, math.nan


def check(statement: ConicStatement, given: Mapping[str, Any], tol: float) -> IntegerReport:
    """Judge a point with its best completion, against the bound of a fresh search."""
    program, options = statement.program, Options()
    values, bound = _new_bound(statement)
    rest = with_fixed(program, given)
    if rest.variables:
        values |= search(rest, choose(program, None), options, Budget(options))[0]
    values = {k: np.zeros(v.shape) for k, v in program.variables.items()} | values | dict(given)
    return _judge(statement, {k: values[k] for k in program.variables}, bound, tol, ())


def judge_again(statement: ConicStatement, solution: Answer) -> IntegerReport:
    """A new report. Without the stored bound, the search is run again."""
    stored = solution.witness.get("bound")
    bound = _new_bound(statement)[1] if stored is None else float(stored)
    return _judge(statement, solution.values, bound, solution.tol, solution.report.stages)
