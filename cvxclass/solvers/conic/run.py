"""Running a solver on a conic form, with equilibration.

Clarabel takes the matrices as they are, and gives rays. The others go through ``cvxpy_route.run``.
"""

from collections.abc import Iterator
from operator import eq, le
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.program import Program
from cvxclass.model.cones import ConeProduct, unpacking
from cvxclass.model.conic import Conic, Pair
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic.equilibration import Equilibration
from cvxclass.solvers.options import Budget, Options

#: What each solver is asked for, so that its answer can meet a certificate at 1e-7.
ACCURATE: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
    "OSQP": {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iter": 100_000},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9},
}


class Outcome(NamedTuple):
    """What a solver left. Its ``claim`` is "point", "infeasible", "unbounded" or "nothing"."""

    pair: Pair
    claim: str
    stage: str


def attempts(
    conic: Conic, solver: str, settings: dict[str, Any], budget: Budget
) -> Iterator[Outcome]:
    """The solver's answer as the problem stands, then in units learnt from its last answer."""
    outcome = run(conic, solver, settings, budget)
    yield outcome
    trusting = cvxpy_route.ASSUME_FEASIBLE.get(solver, {})
    for attempt in range(5 if solver == "CLARABEL" else 2):
        if outcome.claim == "point" and attempt != 2:
            units = Equilibration.near(conic, outcome.pair.x, conic.objective_terms(outcome.pair.x))
        else:
            units = Equilibration.near(conic, np.zeros(len(conic.q)))
        outcome = run(conic, solver, (trusting if attempt else {}) | settings, budget, units)
        yield outcome


def run(
    conic: Conic,
    solver: str,
    settings: dict[str, Any],
    budget: Budget,
    units: Equilibration | None = None,
) -> Outcome:
    """Solve a conic form. ``settings`` go on top of those that ask for accuracy."""
    settings = ACCURATE.get(solver, {}) | cvxpy_route.limit_settings(solver, budget) | settings
    method = _by_clarabel if solver == "CLARABEL" else _through_cvxpy
    outcome = method(conic if units is None else units.apply(conic), solver, settings, budget)
    if not all(np.abs(part).max(initial=0) < 1e100 for part in outcome.pair):
        zeros = Pair(np.zeros(len(conic.q)), np.zeros(len(conic.b)))
        return Outcome(zeros, "nothing", outcome.stage)
    if units is None:
        return outcome
    return Outcome(units.restore(outcome.pair), outcome.claim, f"{outcome.stage}, rescaled")


def by_default(conic: Conic) -> Outcome:
    """Clarabel's answer to an auxiliary problem, on which the user's limits are not spent."""
    return run(conic, "CLARABEL", {}, Budget(Options()))


def _by_clarabel(conic: Conic, solver: str, settings: dict[str, Any], budget: Budget) -> Outcome:
    from cvxclass.core import cvxpy_internals

    settings = {"max_threads": threads.available()} | settings
    try:
        found, word = cvxpy_internals.clarabel(conic, settings)
    except TypeError as error:
        raise ValueError(f"{error} Correct solver_options.") from error
    budget.spend(found.iterations)
    claims = {"PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}
    claim = claims.get(str(found.status).removeprefix("Almost"), "point")
    stage = f"{solver}: {found.iterations} iterations, {word}"
    return Outcome(Pair(np.array(found.x), np.array(found.z)), claim, stage)


def _through_cvxpy(conic: Conic, solver: str, settings: dict[str, Any], budget: Budget) -> Outcome:
    import cvxpy as cp

    from cvxclass.core.cvxpy_internals import multiplier_parts

    x, cones, A = cp.Variable(len(conic.q), name="x"), conic.cones, sp.csr_array(conic.A)
    objective = conic.q @ x
    if conic.P.nnz:
        objective += cp.quad_form(x, cp.psd_wrap(conic.P)) / 2
    parts: list[tuple[Any, Any]] = []
    for start, stop, relation in (0, cones.zero, eq), (cones.zero, cones.linear, le):
        if start < stop:
            parts.append((relation(A[start:stop] @ x, conic.b[start:stop]), np.arange(start, stop)))
    if not cones.polyhedral:
        parts += cone_constraints(cones, conic.b - A @ x)
    program = Program(cp.Minimize(objective), **{f"z{k}": part[0] for k, part in enumerate(parts)})
    result, z = cvxpy_route.run(program, solver, settings, budget), np.zeros(len(conic.b))
    if x.value is None:
        return Outcome(Pair(np.zeros(x.size), z), "nothing", result.stage)
    if any(v is None for constraint, _ in parts for v in multiplier_parts(constraint)):
        z = by_default(conic).pair.z
        return Outcome(Pair(x.value, z), "point", f"{result.stage}, with CLARABEL's multipliers")
    for constraint, places in parts:
        if isinstance(constraint, cp.PSD):
            z[places] = np.ravel(constraint.dual_value) @ unpacking(constraint.shape[0])
        else:
            duals = [np.reshape(v, (len(places), -1)) for v in multiplier_parts(constraint)]
            z[places] = np.hstack(duals).reshape(np.shape(places))
    return Outcome(Pair(x.value, z), "point", result.stage)


def cone_constraints(cones: ConeProduct, v: Any, *, dual: bool = False) -> list[tuple[Any, Any]]:
    """Constraints that put an expression in the nonlinear cones or their duals, with their rows."""
    import cvxpy as cp

    found = []
    for kind, rows, parameter in cones.nonlinear():
        part = cp.reshape(v[rows.ravel()], rows.shape, order="C")
        if kind == "soc":
            constraint = cp.SOC(part[:, 0], part[:, 1:], axis=1)
        elif kind == "psd":
            constraint = cp.PSD(cp.reshape(unpacking(parameter) @ part[0], (parameter,) * 2, "C"))
        elif kind == "exp":
            x, y, z = (part[:, k] for k in range(3))
            constraint = cp.ExpCone(-y, -x, np.e * z) if dual else cp.ExpCone(x, y, z)
        else:
            base = part[:, :-1] / parameter if dual else part[:, :-1]
            if rows.shape[1] == 3:
                constraint = cp.PowCone3D(base[:, 0], base[:, 1], part[:, 2], parameter[:, 0])
            else:
                constraint = cp.PowConeND(base, part[:, -1], parameter, axis=1)
        found.append((constraint, rows))
    return found
