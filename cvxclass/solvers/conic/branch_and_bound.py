"""Mixed-integer programs: which solver takes them, its bound, and the convex problem inside."""

import importlib.util
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.certificates.conic_form import Compiled
from cvxclass.program import Program
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic import search as conic_search
from cvxclass.solvers.conic.finish import finish
from cvxclass.solvers.options import Budget, Options

#: Each solver's words for a node limit and a time limit, and the settings that close its gap.
SOLVERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    # SCIP's dual reductions have been seen to cut off the optimum of a quadratic problem.
    "SCIP": (
        "limits/totalnodes",
        "limits/time",
        {"numerics/feastol": 1e-9, "misc/allowweakdualreds": False},
    ),
    "HIGHS": (
        "mip_max_nodes",
        "time_limit",
        {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9},
    ),
}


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
    nodes, seconds, settings = SOLVERS[solver]
    limits = {nodes: options.max_iter, seconds: max(budget.deadline - time.monotonic(), 1e-3)}
    settings = settings | {k: v for k, v in limits.items() if v and math.isfinite(v)}
    settings |= options.solver_options or {}
    with np.errstate(invalid="ignore"):  # CVXPY multiplies zeros by infinite bounds.
        result = cvxpy_route.run(program, solver, settings, Budget(Options()))
    if not result.values:
        return {}, result.stage
    stats = program.problem.solver_stats.extra_stats
    count = stats["model"].getNTotalNodes() if solver == "SCIP" else stats.mip_node_count
    budget.spend(count)
    return result.values, f"{solver}: {count} nodes of branch and bound, {program.problem.status}"


def solver_bound(program: Program) -> float:
    """The bound on the optimum that the last solver reached; NaN if it is not known."""
    stats = program.problem.solver_stats
    if stats is None or stats.solver_name not in SOLVERS:
        return math.nan
    solver, details = stats.solver_name, stats.extra_stats
    bound = details["model"].getDualbound() if solver == "SCIP" else details.mip_dual_bound
    # The solver minimises, and does not see a constant in the objective.
    with np.errstate(invalid="ignore"):
        constant = program.problem.get_problem_data(solver)[2][-1]["offset"]
    sign = 1 if type(program.objective).__name__ == "Minimize" else -1
    return float(sign * (bound + np.sum(constant)))


def integer_names(program: Program) -> list[str]:
    """The variables that take whole values."""
    flags = {name: variable.attributes for name, variable in program.variables.items()}
    return [name for name, flag in flags.items() if flag["boolean"] or flag["integer"]]


def with_fixed(program: Program, fixed: Mapping[str, Any]) -> Program:
    """The program with constants in place of some variables."""
    import cvxpy as cp

    constants = {id(program.variables[name]): cp.Constant(value) for name, value in fixed.items()}
    parts = {name: c.tree_copy(constants) for name, c in program.constraints.items()}
    kept = {name: constraint for name, constraint in parts.items() if constraint.variables()}
    return Program(program.objective.tree_copy(constants), **kept)


def refined(program: Program, values: Mapping[str, Any]) -> dict[str, Any] | None:
    """The best point with the same whole values, free of what their tolerance lets through."""
    whole = {name: np.round(values[name]) + 0.0 for name in integer_names(program)}
    convex = with_fixed(program, whole)
    if not convex.variables:
        return whole
    compiled = Compiled.of(convex)
    for outcome in conic_search.attempts(compiled.conic, "CLARABEL", {}, Budget(Options())):
        if outcome.claim == "point":
            found = compiled.values(finish(compiled.conic, outcome.pair))
            return {name: (whole | found)[name] for name in program.variables}
    return None
