"""Judging a point that came from elsewhere, for any formulation."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.core.program import Program
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic import integer, solving
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.completion import completed
from cvxclass.engine.given import per_row, read_given, shaped
from cvxclass.engine.statement import Statement
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model.conic import Pair
from cvxclass.solvers.conic.branch_and_bound import solver_bound
from cvxclass.verify.conic import DEFAULT_TOL
from cvxclass.verify.report import KKTReport


def check(source: Statement, given: dict[str, Any], tol: float) -> KKTReport:
    """Judge a point, after supplying whatever it leaves out."""
    statement = ConicStatement.of(source)
    given = _read(statement, given)
    if statement.integer:
        return integer.check(statement, given, tol)
    if (near := statement.centred()).centring and near.centring.carries(given):
        statement = near
    compiled, point = statement.compiled, statement.inward(given)
    notes: tuple[str, ...] = ()
    if not given.keys() & compiled.rows.keys():
        notes = ("No multipliers were given, so the point is checked against optimal ones.",)
    if not (missing := [name for name in compiled.columns if name not in given]):
        return solving.judged_point(statement, given, tol, (), notes).report
    try:
        known = solving.optimum(statement)
    except (Infeasible, Unbounded):
        known = None

    def filled_from(values: Mapping[str, Any], source: str) -> KKTReport:
        found = point | {name: values[name] for name in missing}
        whole, note = statement.outward(found) | given, f"{', '.join(missing)} took {source}."
        finer = {name: found[name] for name in missing}
        return solving.judged_point(statement, whole, tol, (), (note, *notes), known, finer).report

    # An optimal point goes best with the rest of the optimum, which is known more exactly.
    optimal = compiled.values(known or compiled.zeros())
    report = filled_from(optimal, "their values at the optimum")
    variables = {name: point[name] for name in compiled.columns if name in given}
    if report.ok or not variables or (best := completed(compiled, variables)) is None:
        return report
    return filled_from(compiled.values(best), "the best values that go with those given")


def _read(statement: ConicStatement, given: Mapping[str, Any]) -> dict[str, Floats]:
    """The given values in the shapes of the stated problem."""
    data, program, given = statement.data, statement.program, dict(given)
    shapes = {name: variable.shape for name, variable in program.variables.items()}
    if not statement.integer:
        shapes |= {k: statement.compiled.multiplier_layout(k)[0] for k in statement.compiled.rows}
    if "w" in given and "w" in shapes and not data.linear:
        raise ValueError(f"With {data.kernel!r}, w lies in the kernel's feature space. Pass c.")
    if "b" not in shapes and not np.any(given.get("b", 1)):
        del given["b"]
    found = {}
    if "c" in given and "c" not in shapes and "w" in shapes and "w" not in given:
        c = per_row(data, "c", given.pop("c"), (data.n, *shapes["w"][1:]))
        found["w"] = data.X.T @ c
        if isinstance(space := data.space, KernelSpace) and space.centred_on is not None:
            # c and b go with the kernel as given, and the statement with its centred matrix.
            space.centred_on.require_balance(c, DEFAULT_TOL)
            if "b" in given and "b" in shapes:
                given["b"] = shaped("b", given["b"], shapes["b"]) - space.expansion(c, 0.0).b
    if not (given or found):
        raise ValueError(f"There is no point to check. Pass some of {', '.join(shapes)}.")
    return found | read_given(given, shapes, statement.places)


def adopt(source: Statement, program: Program) -> Answer:
    """The values in a program that the user solved. They are judged on a fresh statement."""
    statement, stats = ConicStatement.of(source), program.problem.solver_stats
    solver, values = stats.solver_name if stats else "given", program.values()
    stages = (f"{solver}, run by the caller",)
    if statement.integer:
        bound = solver_bound(program)
        return integer.solution_from(statement, values, bound, solver, DEFAULT_TOL, stages)
    answer = solving.judged_point(statement.centred(), values, DEFAULT_TOL, stages)
    return answer.solution(solver, DEFAULT_TOL)


def again(source: Statement, solution: Answer, distrust: bool) -> Answer:
    """An answer with a new report. With ``distrust``, its other parts are made anew too."""
    statement, stored = ConicStatement.of(source).centred(), solution.values
    program = statement.program
    for name, variable in program.variables.items():
        if name not in stored or np.shape(stored[name]) != variable.shape:
            raise ValueError(
                f"The solution holds no {name} of shape {variable.shape}, which "
                f"{source.formulation!r} has on this data. It belongs to another statement of the "
                "problem; solve it again."
            )
    report = _judge_again(statement, solution)
    if not distrust:
        return dataclasses.replace(solution, report=report)
    values = {k: stored[k] for k in (*program.variables, *program.constraints) if k in stored}
    values = statement.inward(values, statement.unrounded(solution))
    return statement.solution(values, report, solution.solver, solution.tol)


def _judge_again(statement: ConicStatement, solution: Answer) -> KKTReport:
    """A new report on a solution's values, with its primal-dual pair if it still has one."""
    if statement.integer:
        return integer.judge_again(statement, solution)
    stages = solution.report.stages
    compiled, stored, finer = statement.compiled, solution.witness, statement.unrounded(solution)
    names = (*compiled.columns, *compiled.rows)
    values = {name: solution.values[name] for name in names if name in solution.values}
    if [np.shape(stored.get(key, ())) for key in "xz"] == [part.shape for part in compiled.zeros()]:
        pair = Pair(stored["x"], stored["z"])
        values = statement.inward(values, finer, compiled.values(pair))
        return statement.judge(values, pair, solution.tol, stages)
    return solving.judged_point(statement, values, solution.tol, stages, finer=finer).report
