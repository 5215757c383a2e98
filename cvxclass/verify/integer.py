"""The report on a mixed-integer problem, which has no KKT conditions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.program import Program
from cvxclass.verify.conic import DEFAULT_TOL
from cvxclass.verify.conic_tolerances import TINY
from cvxclass.verify.report import Condition, KKTReport
from cvxclass.verify.stated import (
    Places,
    declared,
    implied_constraints,
    outside_domain,
    stated_objective,
    stated_sides,
)
from cvxclass.verify.svm_report import worst_of

NOTE = (
    "The problem is mixed-integer, so no KKT conditions are claimed. The point and its objective "
    "were checked from the data. The bound is the solver's own, and was not."
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class IntegerReport(KKTReport):
    """A feasible point beside the bound, ``dual``, that the solver's branch and bound reached."""

    words = ("FEASIBLE, AND OPTIMAL BY THE SOLVER'S BOUND", "NOT SHOWN OPTIMAL")

    def facts(self) -> list[tuple[str, str]]:
        return [
            ("objective", f"{self.primal:.12g}"),
            ("solver's bound", self._dual_text()),
            ("relative gap", f"{self.gap:.1e}"),
        ]


def _violation(constraint: Any) -> tuple[Floats, Floats]:
    """How far each entry of a constraint is from holding, and the size to measure that by."""
    with np.errstate(all="ignore"):
        found = np.abs(np.asarray(constraint.residual, dtype=float))
    sides = stated_sides(constraint)
    return found, np.maximum(np.ones(found.size) if sides is None else sides[1], 1)


def integer_report(
    program: Program,
    values: Mapping[str, Any],
    bound: float,
    tol: float,
    places: Places,
    **labels: Any,
) -> IntegerReport:
    """Judge the variables on the stated constraints, and their objective against the bound."""
    primal, checks = stated_objective(program, values), []
    for name, variable in program.variables.items():
        if declared(variable):
            found = outside_domain(variable, values[name])
            allowed, where = np.full(found.size, 1e-9), places.of(name, variable.shape)
            checks.append(worst_of(f"{name} domain", "as declared", found, allowed, where))
    for name, constraint in program.constraints.items():
        found, size = _violation(constraint)
        where = places.of(name, found.shape)
        found, allowed = np.ravel(found, order="F"), tol * size
        checks.append(worst_of(f"{name} feasibility", "holds", found, allowed, where))
    parts = (program.objective, *program.constraints.values())
    if implied := [pair for part in parts for pair in implied_constraints(part)]:
        found = np.array([_violation(rule)[0].max() for rule, _ in implied])
        # Just past a pole an atom has the wrong sign and any size, so nothing is allowed there.
        allowed = np.where([divides for _, divides in implied], TINY, tol)
        formula = "each atom is defined"
        checks.append(worst_of("atoms' domains", formula, found, allowed, lambda _: None))
    gap = abs(primal - bound) / max(abs(primal), TINY)
    checks.append(Condition("gap", "objective = solver's bound", gap, tol))
    labels["notes"] = (*labels["notes"], NOTE)
    columns = partial(places.columns, values)
    return IntegerReport(
        checks=tuple(checks),
        primal=primal,
        dual=bound,
        gap=gap,
        looseness=tol / DEFAULT_TOL,
        maximises=isinstance(program.objective, cp.Maximize),
        point_columns=columns,
        **labels,
    )
