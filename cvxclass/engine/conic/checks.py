"""Judging a point that came from elsewhere, for any formulation."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.arrays import Floats, as_vector, dense
from cvxclass.core.data import Data
from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.core.program import Program
from cvxclass.engine.conic import integer as general_integer
from cvxclass.engine.conic import solving as general
from cvxclass.engine.conic.answers import Statement
from cvxclass.engine.solution import Solution
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.solvers.conic import search as conic_search
from cvxclass.solvers.conic.branch_and_bound import solver_bound
from cvxclass.solvers.options import Options
from cvxclass.verify.conic import DEFAULT_TOL
from cvxclass.verify.conic_form import Pair
from cvxclass.verify.report import KKTReport

if TYPE_CHECKING:
    from cvxclass.formulations.base import Formulation


def check(
    formulation: "Formulation", data: Data, given: dict[str, Any], options: Options
) -> KKTReport:
    """Judge a point, after supplying whatever it leaves out."""
    statement, tol = Statement.of(formulation, data), options.tol or DEFAULT_TOL
    given = _read(statement, given)
    if statement.integer:
        return general_integer.check(statement, given, tol)
    if (near := statement.centred()).centring and near.centring.carries(given):
        statement = near
    compiled, point = statement.compiled, statement.inward(given)
    notes: tuple[str, ...] = ()
    if not given.keys() & compiled.rows.keys():
        notes = ("No multipliers were given, so the point is checked against optimal ones.",)
    if not (missing := [name for name in compiled.columns if name not in given]):
        return general.witnessed(statement, given, tol, (), notes).report
    try:
        known = general.optimum(statement)
    except (Infeasible, Unbounded):
        known = None

    def filled_from(values: Mapping[str, Any], source: str) -> KKTReport:
        found = point | {name: values[name] for name in missing}
        whole, note = statement.outward(found) | given, f"{', '.join(missing)} took {source}."
        finer = {name: found[name] for name in missing}
        return general.witnessed(statement, whole, tol, (), (note, *notes), known, finer).report

    # An optimal point goes best with the rest of the optimum, which is known more exactly.
    optimal = known[0].compiled.values(known[1]) if known else compiled.values(compiled.zeros())
    report = filled_from(optimal, "their values at the optimum")
    variables = {name: point[name] for name in compiled.columns if name in given}
    if report.ok or not variables or (best := conic_search.completed(compiled, variables)) is None:
        return report
    return filled_from(compiled.values(best), "the best values that go with those given")


def _read(statement: Statement, given: Mapping[str, Any]) -> dict[str, Floats]:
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
        c = _per_row(data, "c", given.pop("c"), (data.n, *shapes["w"][1:]))
        found["w"] = data.X.T @ c
        if isinstance(space := data.space, KernelSpace) and space.centred_on is not None:
            # c and b go with the kernel as given, and the statement with its centred matrix.
            space.centred_on.require_balance(c, DEFAULT_TOL)
            if "b" in given and "b" in shapes:
                given["b"] = _shaped("b", given["b"], shapes["b"]) - space.expansion(c, 0.0).b
    if not (given or found):
        raise ValueError(f"There is no point to check. Pass some of {', '.join(shapes)}.")
    for name, value in given.items():
        if name not in shapes:
            raise ValueError(f"check takes {', '.join(shapes)} for this problem, not {name}.")
        per_row = name in statement.places.per_row and shapes[name][:1] == (data.n,)
        found[name] = (
            _per_row(data, name, value, shapes[name])
            if per_row
            else _shaped(name, value, shapes[name])
        )
    return found


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(dense(value))
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        raise ValueError(f"{name} must have shape {shape}, but its shape is {array.shape}.")
    return as_vector(name, array.ravel(), array.size).reshape(shape)


def _per_row(data: Data, name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = _shaped(name, value, (len(data.samples), *shape[1:]))
    if np.delete(array, data.rows, axis=0).any():
        raise ValueError(f"{name} is not zero on a row of weight zero. Set those entries to 0.")
    return array[data.rows]


def adopt(formulation: "Formulation", data: Data, program: Program) -> Solution:
    """The values in a program that the user solved. They are judged on a fresh statement."""
    statement, stats = Statement.of(formulation, data), program.problem.solver_stats
    solver, values = stats.solver_name if stats else "given", program.values()
    stages = (f"{solver}, run by the caller",)
    if statement.integer:
        bound = solver_bound(program)
        return general_integer.solution_from(statement, values, bound, solver, DEFAULT_TOL, stages)
    answer = general.witnessed(statement.centred(), values, DEFAULT_TOL, stages)
    return answer.solution(solver, DEFAULT_TOL)


def judge_again(formulation: "Formulation", solution: Solution) -> KKTReport:
    """A new report on a solution's values, with its own witness if it still has one."""
    statement, stages = Statement.of(formulation, solution.training_data()), solution.report.stages
    if statement.integer:
        return general_integer.judge_again(statement, solution)
    statement = statement.centred()
    compiled, stored, finer = statement.compiled, solution.witness, statement.unrounded(solution)
    names = (*compiled.columns, *compiled.rows)
    values = {name: solution.values[name] for name in names if name in solution.values}
    if [np.shape(stored.get(key, ())) for key in "xz"] == [part.shape for part in compiled.zeros()]:
        witness = Pair(stored["x"], stored["z"])
        values = statement.inward(values, finer, compiled.values(witness))
        return statement.judge(values, witness, solution.tol, stages)
    return general.witnessed(statement, values, solution.tol, stages, finer=finer).report
