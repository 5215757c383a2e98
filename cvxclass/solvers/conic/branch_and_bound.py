"""Mixed-integer programs: which solver takes them, its bound, and the convex problem inside."""

import importlib.util
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.core.program import Program
from cvxclass.model.conic import Compiled
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic.polish import polish
from cvxclass.solvers.conic.run import attempts
from cvxclass.solvers.options import Budget, Options

#: Each solver's words for a node limit and a time limit, and the settings that close its gap.
SOLVERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "SCIP": (
        "limits/totalnodes",
        "limits/time",
        {
            "numerics/feastol": 1e-9,
            # What counts as zero must lie well below that, or no cut removes the last violation.
            "numerics/epsilon": 1e-12,
            "numerics/sumepsilon": 1e-10,
            # Dual reductions have been seen to cut off the optimum of a quadratic problem.
            "misc/allowweakdualreds": False,
            # A tolerance tighter still is past what its LP solver takes, and the search stalls.
            "constraints/nonlinear/tightenlpfeastol": False,
        },
    ),
    "HIGHS": (
        "mip_max_nodes",
        "time_limit",
        {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9},
    ),
}
#: The relative gap at which SCIP stops: a quarter of what the certificate allows by default.
GAP_LIMIT = 2.5e-8


def choose(program: Program, solver: str | None) -> str:
    """The named solver, or an open-source one that takes this program."""
    if solver is None:
        linear = program.objective.expr.is_pwl() and program.problem.is_qp()
        solver = "HIGHS" if linear else "SCIP"
    if solver not in SOLVERS:
        raise ValueError(
            f"This problem is mixed-integer, and {solver} gives no bound for it. Use "
            'solver="SCIP", or "HIGHS" if it is otherwise linear.'
        )
    if solver == "SCIP" and importlib.util.find_spec("pyscipopt") is None:
        raise ValueError("This mixed-integer problem needs SCIP: pip install pyscipopt.")
    return solver


def search(program: Program, solver: str, options: Options, budget: Budget) -> tuple[Any, str]:
    """The best values found, if any, and a line for the report. ``max_iter`` counts nodes."""
    from cvxclass.core.cvxpy_internals import branch_and_bound_result

    nodes, seconds, settings = SOLVERS[solver]
    limits = {nodes: options.max_iter, seconds: max(budget.deadline - time.monotonic(), 1e-3)}
    settings = settings | {k: v for k, v in limits.items() if v and v < cvxpy_route.LONGEST}
    if solver == "SCIP":
        # It would otherwise branch on continuous variables without end, to close the last digits.
        settings["limits/gap"] = min((options.tol or math.inf) / 4, GAP_LIMIT)
    settings |= options.solver_options or {}
    result = cvxpy_route.run(program, solver, settings, Budget(Options()))
    if not result.values:
        return {}, result.stage
    count = branch_and_bound_result(program.problem)[0]
    budget.spend(count)
    return result.values, f"{solver}: {count} nodes of branch and bound, {program.problem.status}"


def feasible(program: Program, solver: str, options: Options, budget: Budget) -> Any:
    """The values of any point that meets the constraints, if the search finds one."""
    level = Program(0 * program.objective, **program.constraints)
    if level.variables.keys() != program.variables.keys():
        return {}
    return search(level, solver, options, budget)[0]


def solver_bound(program: Program) -> float:
    """The bound on the optimum that the last solver reached; NaN if it is not known."""
    from cvxclass.core.cvxpy_internals import branch_and_bound_result

    stats = program.problem.solver_stats
    if stats is None or stats.solver_name not in SOLVERS:
        return math.nan
    return branch_and_bound_result(program.problem)[1]


def with_fixed(program: Program, fixed: Mapping[str, Any]) -> Program:
    """The program with constants in place of some variables."""
    import cvxpy as cp

    constants = {name: cp.Constant(value) for name, value in fixed.items()}
    return _replaced(program, constants, program.constraints)


def _replaced(program: Program, new: Mapping[str, Any], constraints: Mapping[str, Any]) -> Program:
    """The objective and these constraints, with ``new`` in place of the variables it names."""
    from cvxclass.core.cvxpy_internals import substituted

    by_id = {id(program.variables[name]): part for name, part in new.items()}
    parts = {name: substituted(constraint, by_id) for name, constraint in constraints.items()}
    kept = {name: constraint for name, constraint in parts.items() if constraint.variables()}
    result = Program(_with_forms_evaluated(substituted(program.objective, by_id)), **kept)
    # Unnamed variables would otherwise be numbered afresh.
    left = {id(variable) for variable in result.variables.values()}
    result.variables = {k: v for k, v in {**program.variables, **new}.items() if id(v) in left}
    return result


def _with_forms_evaluated(part: Any) -> Any:
    """CVXPY cannot compile an objective that holds a quadratic form of constants."""
    import cvxpy as cp

    if isinstance(part, cp.QuadForm) and part.is_constant():
        return cp.Constant(part.value)
    return part.copy([*map(_with_forms_evaluated, part.args)]) if part.args else part


def discrete_part_fixed(
    program: Program, values: Mapping[str, Any]
) -> tuple[Program, dict[str, Any]]:
    """The convex program left by the nearest discrete choices, and the variables they fix."""
    import cvxpy as cp

    from cvxclass.core.cvxpy_internals import assign, attributes, marked

    for name, variable in program.variables.items():
        assign(variable, values[name])
    constraints, relaxed = dict(program.constraints), {}
    settled: dict[str, Any] = {}
    for name, constraint in program.constraints.items():
        if isinstance(constraint, cp.FiniteSet):
            expression, allowed = constraint.args[0], constraint.args[1].value
            nearest = allowed[np.abs(np.subtract.outer(expression.value, allowed)).argmin(axis=-1)]
            constraints[name] = expression == nearest
            settled |= {k: nearest + 0.0 for k, v in program.variables.items() if v is expression}
    for name, variable in program.variables.items():
        whole = marked(variable, "boolean") | marked(variable, "integer")
        rounded = np.round(values[name]) + 0.0
        if whole.all():
            settled[name] = rounded
        elif whole.any() and name not in settled:
            kept = attributes(variable) | {"boolean": False, "integer": False}
            relaxed[name] = cp.Variable(variable.shape, **kept)
            constraints[f"{name} is whole"] = variable[whole] == rounded[whole]
    constants = {name: cp.Constant(value) for name, value in settled.items()}
    return _replaced(program, relaxed | constants, constraints), settled


def refined(program: Program, values: Mapping[str, Any]) -> dict[str, Any] | None:
    """The best point with the same discrete choices, free of what their tolerance lets through."""
    convex, settled = discrete_part_fixed(program, values)
    if not convex.variables:
        return settled
    compiled = Compiled.of(convex)
    for outcome in attempts(compiled.conic, "CLARABEL", {}, Budget(Options())):
        if outcome.claim == "point":
            found = compiled.values(polish(compiled.conic, outcome.pair))
            return {name: (settled | found)[name] for name in program.variables}
    return None
