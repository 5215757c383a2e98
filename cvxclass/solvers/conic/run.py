"""Running a solver on a conic form, in units of our choosing."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.program import Program
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.cones import Cones, unpacking
from cvxclass.verify.conic_form import Conic, Pair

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


@dataclasses.dataclass(frozen=True, eq=False)
class Units:
    """The size that counts as 1 for each variable, for each row and for the objective."""

    columns: Floats
    rows: Floats
    objective: float

    @classmethod
    def near(cls, conic: Conic, x: Floats, objective: float | None = None) -> "Units":
        """Units in which the terms of the problem are of order 1 around x."""
        columns = conic.reach(x)
        if objective:
            # No variable can be so large that its own term exceeds the whole objective.
            with np.errstate(divide="ignore", over="ignore"):
                by_square = np.sqrt(objective / np.abs(conic.diagonal))
                cap = np.minimum(by_square, objective / np.abs(conic.q))
            columns = np.maximum(np.where(columns > 0, np.minimum(columns, cap), cap), np.abs(x))
        columns = _positive(columns)
        costs = np.abs(conic.q) * columns + np.abs(conic.diagonal) * columns**2
        rows = _positive(conic.cones.shared(conic.largest_terms(columns)))
        return cls(columns, rows, float(_positive(costs.max(keepdims=True))[0]))

    def apply(self, conic: Conic) -> Conic:
        """The same problem in these units."""
        columns, rows = sp.diags_array(self.columns), sp.diags_array(1 / self.rows)
        P = sp.csc_array(columns @ conic.P @ columns / self.objective)
        A, q = sp.csc_array(rows @ conic.A @ columns), conic.q * self.columns / self.objective
        return Conic(P, q, conic.r / self.objective, A, conic.b / self.rows, conic.cones)

    def restore(self, pair: Pair) -> Pair:
        """A pair in these units, in the original ones."""
        return Pair(pair.x * self.columns, pair.z * self.objective / self.rows)


def _positive(sizes: Floats) -> Floats:
    """The nearest powers of two, which scale without rounding, and 1 where a size is unknown."""
    known = (sizes > 1e-100) & (sizes < 1e100)
    return 2.0 ** np.round(np.log2(np.where(known, sizes, 1.0)))


def limits(solver: str, budget: Budget) -> dict[str, Any]:
    """What is left of the budget. HiGHS has a limit of its own for each of its methods."""
    settings = cvxpy_route.limit_settings(solver, budget)
    if (count := settings.get("qp_iteration_limit")) is not None:
        settings |= {"simplex_iteration_limit": count, "ipm_iteration_limit": count}
    return settings


def run(
    conic: Conic, solver: str, settings: dict[str, Any], budget: Budget, units: Units | None = None
) -> Outcome:
    """Solve a conic form. ``settings`` go on top of those that ask for accuracy."""
    settings = ACCURATE.get(solver, {}) | limits(solver, budget) | settings
    # These two take the matrices as they are, which saves compiling them a second time.
    direct = {"CLARABEL": _by_clarabel} | ({"OSQP": _by_osqp} if conic.cones.polyhedral else {})
    method = direct.get(solver, _through_cvxpy)
    outcome = method(conic if units is None else units.apply(conic), solver, settings, budget)
    if not all(np.abs(part).max(initial=0) < 1e100 for part in outcome.pair):
        zeros = Pair(np.zeros(len(conic.q)), np.zeros(len(conic.b)))
        return Outcome(zeros, "nothing", outcome.stage)
    if units is None:
        return outcome
    return Outcome(units.restore(outcome.pair), outcome.claim, f"{outcome.stage}, rescaled")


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


def _by_osqp(conic: Conic, solver: str, settings: dict[str, Any], budget: Budget) -> Outcome:
    import osqp

    problem, equal = osqp.OSQP(), np.arange(len(conic.b)) < conic.cones.zero
    P, A = (sp.csc_matrix(part, copy=True) for part in (conic.P, conic.A))
    settings = {"verbose": False, "polishing": True} | settings
    try:
        problem.setup(P, conic.q, A, np.where(equal, conic.b, -np.inf), conic.b, **settings)
    except (TypeError, ValueError, osqp.OSQPException) as error:
        raise ValueError(f"OSQP refused its settings ({error}). Correct solver_options.") from error
    found = problem.solve(raise_error=False)
    if found.info.status == "interrupted":
        raise KeyboardInterrupt  # OSQP takes the signal itself and only reports it.
    budget.spend(found.info.iter)
    claim = "nothing" if "infeasible" in found.info.status else "point"
    stage = f"{solver}: {found.info.iter} iterations, {found.info.status}"
    return Outcome(Pair(np.array(found.x, float), np.array(found.y, float)), claim, stage)


def _through_cvxpy(conic: Conic, solver: str, settings: dict[str, Any], budget: Budget) -> Outcome:
    import cvxpy as cp

    from cvxclass.core.cvxpy_internals import multiplier_parts

    x, cones, A = cp.Variable(len(conic.q), name="x"), conic.cones, sp.csr_array(conic.A)
    objective = conic.q @ x
    if conic.P.nnz:
        objective += cp.quad_form(x, cp.psd_wrap(conic.P)) / 2
    parts: list[tuple[Any, Any]] = []
    if rows := np.arange(cones.zero).tolist():
        parts.append((A[rows] @ x == conic.b[rows], rows))
    if rows := np.arange(cones.zero, cones.linear).tolist():
        parts.append((A[rows] @ x <= conic.b[rows], rows))
    if not cones.polyhedral:
        parts += curved_constraints(cones, conic.b - A @ x)
    program = Program(cp.Minimize(objective), **{f"z{k}": part[0] for k, part in enumerate(parts)})
    result, z = cvxpy_route.run(program, solver, settings, budget), np.zeros(len(conic.b))
    if x.value is None:
        return Outcome(Pair(np.zeros(x.size), z), "nothing", result.stage)
    if any(v is None for constraint, _ in parts for v in multiplier_parts(constraint)):
        z = run(conic, "CLARABEL", {}, Budget(Options())).pair.z
        return Outcome(Pair(x.value, z), "point", f"{result.stage}, with CLARABEL's multipliers")
    for constraint, places in parts:
        if isinstance(constraint, cp.PSD):
            z[places] = np.ravel(constraint.dual_value) @ unpacking(constraint.shape[0])
        else:
            duals = [np.reshape(v, (len(places), -1)) for v in multiplier_parts(constraint)]
            z[places] = np.hstack(duals).reshape(np.shape(places))
    return Outcome(Pair(x.value, z), "point", result.stage)


def curved_constraints(cones: Cones, v: Any, *, dual: bool = False) -> list[tuple[Any, Any]]:
    """Constraints that put an expression in the curved cones or their duals, with their rows."""
    import cvxpy as cp

    found = []
    for kind, rows, parameter in cones.curved():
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
