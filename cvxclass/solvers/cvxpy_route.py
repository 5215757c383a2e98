"""Handing a stated program to one of CVXPY's solvers."""

import functools
import time
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.core.program import Program
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.solvers.options import Budget

DEFAULT_SOLVER = "CLARABEL"
#: The most rows for which a problem with a kernel is stated in CVXPY.
MAX_KERNEL_ROWS = 5_000
#: The most non-zero features, counting ten more for each row, of a problem without a kernel.
MAX_ENTRIES = 20_000_000
#: The most sparse rows and columns that may fill one dense block of a solver's factorisation.
MAX_COUPLED = 25_000
#: What CVXPY and Clarabel hold for each entry of the Gram matrix in the dual; RKHS takes double.
BYTES_PER_ENTRY = 220
#: A longer time limit is none. SCIP refuses one past 1e20 seconds.
LONGEST = 1e15

# Each solver's own words for an iteration limit and a time limit.
LIMIT_NAMES = {
    "CLARABEL": ("max_iter", "time_limit"),
    "OSQP": ("max_iter", "time_limit"),
    "SCS": ("max_iters", "time_limit_secs"),
    "HIGHS": ("qp_iteration_limit", "time_limit"),
    "SCIP": ("limits/totalnodes", "limits/time"),
    "PIQP": ("max_iter", None),
}
# Settings that keep a solver from giving up on a problem that is known to have a solution.
ASSUME_FEASIBLE = {
    "CLARABEL": dict.fromkeys(
        ["tol_infeas_abs", "tol_infeas_rel", "reduced_tol_infeas_abs", "reduced_tol_infeas_rel"],
        0.0,
    )
    | {"accept_unknown": True},
    "OSQP": {"eps_prim_inf": 1e-30, "eps_dual_inf": 1e-30},
    "SCS": {"eps_infeas": 1e-30},
}
# The finish does the work of OSQP's polishing, which can print a line that nothing silences.
BEFORE_FINISH = {"OSQP": {"polishing": False}}


class Run(NamedTuple):
    """What a solver left in the program, and a line about it for the report."""

    values: dict[str, Any]
    stage: str


def stated_entries(data: Data) -> int:
    """About how many coefficients the stated problem has."""
    space = data.samples.space
    if not isinstance(space, FeatureSpace):
        return data.n**2
    per_row = space.Z.nnz / len(space) if sp.issparse(space.Z) else space.Z.shape[1]
    return int(data.n * (per_row + 10) + space.Z.shape[1])


def _coupled(Z: Any) -> int:
    """About the side of the dense block that a factorisation of sparse rows ends in."""
    if min(Z.shape) <= MAX_COUPLED:
        return int(min(Z.shape))
    used = sp.csr_array(Z != 0, dtype=np.int32)
    # The commonest columns are eliminated last, and a line with one entry causes no fill.
    rare = np.argsort(used.sum(axis=0))[:-1_000]
    used = used[:, rare[used.sum(axis=0)[rare] > 1]]
    used = used[used.sum(axis=1) > 1]
    return int(min(used.shape[0], np.count_nonzero(used.sum(axis=0) > 1)))


def require_statable(data: Data, remedy: str = "Use fewer rows.") -> None:
    """Refuse a problem whose statement in CVXPY would take many gigabytes."""
    if data.n > MAX_KERNEL_ROWS and not data.kernel.definite:
        too_large = True  # Known without building the Gram matrix to test it.
    elif isinstance(data.samples.space, FeatureSpace):
        too_large = False
        if (entries := stated_entries(data)) > MAX_ENTRIES:
            raise TooLarge(
                f"Stating this problem in CVXPY takes {entries:,} coefficients, past the limit of "
                f"{MAX_ENTRIES:,}. {remedy}"
            )
        if (side := _coupled(data.space.points.values)) > MAX_COUPLED:
            raise TooLarge(
                f"These rows share {side:,} features, which a CVXPY solver's factorisation can "
                f"fill into a dense block of that side. The limit is {MAX_COUPLED:,}. {remedy}"
            )
    else:
        too_large = data.n > MAX_KERNEL_ROWS
    if too_large:
        raise TooLarge(
            f"A kernel problem on {data.n:,} rows is past CVXPY's limit here of "
            f"{MAX_KERNEL_ROWS:,}: it needs {BYTES_PER_ENTRY * data.n**2 / 1e9:,.0f} GB at least. "
            + remedy
        )


@functools.cache
def _installed() -> list[str]:
    import cvxpy as cp

    return list(cp.installed_solvers())


def require_installed(solver: str) -> None:
    """Refuse a name that CVXPY does not know here."""
    if solver not in ("CLARABEL", "OSQP") and solver not in _installed():
        raise ValueError(
            f'The solver {solver!r} is not installed. Choose "native" or one of '
            f"{', '.join(_installed())}."
        )


def limit_settings(solver: str, budget: Budget) -> dict[str, Any]:
    """What is left of the budget, in the solver's own words."""
    seconds = max(budget.deadline - time.monotonic(), 1e-6)
    # To some solvers a limit of zero is no limit, so a spent budget is one step and a microsecond.
    steps = budget.max_iter and max(budget.allow(budget.max_iter), 1)
    left = [steps, seconds < LONGEST and seconds]
    settings = {}
    for name, value in zip(LIMIT_NAMES.get(solver, (None, None)), left, strict=True):
        if value and name is None:
            raise ValueError(f"Pass limits to {solver} in solver_options, under its own names.")
        if value and name is not None:
            settings[name] = value
    if count := settings.get("qp_iteration_limit"):  # HiGHS has a limit for each of its methods.
        settings |= {"simplex_iteration_limit": count, "ipm_iteration_limit": count}
    return settings


def _require_accepted(solver: str, settings: dict[str, Any]) -> None:
    """Refuse settings with which the solver fails even on the simplest problem."""
    import cvxpy as cp

    from cvxclass.core import cvxpy_internals

    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(x), [x >= 0])
    settings = {name: value for name, value in settings.items() if name != "verbose"}
    try:
        cvxpy_internals.solve(problem, solver, settings)
    except (cp.SolverError, KeyError, TypeError, ValueError) as error:
        if problem.solver_stats is not None:  # It ran, and a tight limit may have stopped it.
            return
        ours = ASSUME_FEASIBLE.get(solver, {}).items()
        shown = {name: value for name, value in settings.items() if (name, value) not in ours}
        raise ValueError(
            f"{solver} refuses the solver_options {shown} ({error}). Check their names and values."
        ) from error


def run(program: Program, solver: str, settings: dict[str, Any], budget: Budget) -> Run:
    """Solve the program. ``values`` is empty if the solver gave no finite point."""
    import cvxpy as cp

    from cvxclass.core import cvxpy_internals

    require_installed(solver)
    problem, asked = program.problem, settings
    settings = limit_settings(solver, budget) | asked
    if solver == "HIGHS" and not problem.is_lp():
        # Its QP method can cycle for ever, and has no limit of its own.
        size = sum(part.size for part in (*problem.variables(), *problem.constraints))
        settings.setdefault("qp_iteration_limit", 1000 + 20 * size)
    try:
        cvxpy_internals.solve(problem, solver, settings)
    except cvxpy_internals.CannotSolve as error:
        remedy = 'Use solver="CLARABEL", or leave it out.'
        if problem.is_mixed_integer():
            remedy = "With whole values, HIGHS takes linear terms, and SCIP also squares and norms."
        raise ValueError(f"{solver} cannot solve this kind of problem. {remedy}") from error
    except (cp.SolverError, KeyError, TypeError, ValueError):
        _require_accepted(solver, asked)
        return Run({}, f"{solver} failed")
    iterations = int(problem.solver_stats.num_iters or 0)
    budget.spend(iterations)
    values = program.values()
    complete = all(name in values for name in program.variables)
    usable = complete and all(np.isfinite(value).all() for value in values.values())
    count = f"{iterations:,} iteration{'s' * (iterations != 1)}, " if iterations else ""
    return Run(values if usable else {}, f"{solver}: {count}{problem.status}")
