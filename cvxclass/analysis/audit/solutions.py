"""The audit of this library's own solutions and estimators."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxclass.analysis.audit.report import AuditReport, Finding, report_on
from cvxclass.core.data import Samples
from cvxclass.engine.check import diagnosis_of
from cvxclass.engine.formulated import is_built_in_form, is_built_in_svm
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.estimators.schemes import Jointly, Scheme
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.solvers.options import Options
from cvxclass.verify import conic, svm


def audit_solutions(
    name: str,
    solutions: Sequence[Solution],
    samples: Samples,
    tol: float | None,
    scheme: Scheme | None = None,
    classes: Any = None,
) -> AuditReport:
    """Certify each solution again, at the auditor's tolerance and not its own."""
    form, findings = solutions[0].formulation, []
    tol = tol or (svm.DEFAULT_TOL if is_built_in_form(form) else conic.DEFAULT_TOL)
    for stored in solutions:
        given = dataclasses.replace(stored, tol=tol).attached_to(samples, distrust=True)
        exact = given.report.certified
        findings.append(beside_optimum(given, given if exact else optimum_from(given)))
    classes = solutions[0].classes if classes is None else classes
    problem = repr(form) + (f", in {len(findings)} problems" if len(findings) > 1 else "")
    return report_on(name, problem, samples, findings, scheme or Jointly(len(classes)), classes)


def optimum_from(start: Solution, form: Any = None) -> Solution:
    """The certified optimum of a solution's problem, or of ``form`` on the same rows."""
    form, options = form or start.formulation, Options()
    if is_built_in_svm(form):
        options = Options(solver="native", warm_start=start)
    return solve(form, start.training_data(), options)


def beside_optimum(given: Solution, best: Solution) -> Finding:
    """What separates a solution, whose report is fresh, from the optimum."""
    report, optimal_function = given.report, best.function
    interval = getattr(best.report, "b_interval", None)
    if interval is not None and interval[0] < interval[1] and best is not given:
        # Every b in the interval is optimal, so the nearest is the fair one to compare with.
        optimal_function = _raised(best.function, float(np.clip(given.b, *interval)) - best.b)
    form, diagnose = given.formulation, None
    if is_built_in_svm(form) and best is not given and best.formulation == form:
        point = {name: given[name] for name in ("alpha", "b")}
        diagnose = diagnosis_of(form, given.training_data(), point, best)
    return Finding(
        formulation=given.formulation,
        rows=given.provenance.rows,
        checks=report.checks,
        objective=report.primal,
        optimum=best.report.primal,
        gap=report.gap,
        distance=_distance(given, best),
        function=given.function,
        optimal_function=optimal_function,
        notes=report.notes,
        looseness=report.looseness,
        diagnose=diagnose,
    )


def _raised(function: Any, amount: float) -> Any:
    name = "offset" if isinstance(function, Hyperplane) else "b"
    return dataclasses.replace(function, **{name: getattr(function, name) + amount})


def _distance(given: Solution, best: Solution) -> float:
    """‖w − w*‖ between the two classifiers; NaN if they are functions of the user's own."""
    f, g = given.function, best.function
    if given is best:
        return 0.0
    if isinstance(f, Hyperplane) and isinstance(g, Hyperplane):
        return float(np.linalg.norm(f.w - g.w))
    if is_built_in_form(given.formulation):
        # These have a coefficient for every row, so that nothing cancels.
        change = given.values["c"] - best.values["c"]
        return math.sqrt(max(change @ given.training_data().space.times(change), 0))
    if not (isinstance(f, Expansion) and isinstance(g, Expansion)):
        return math.nan
    # A stored function has left a precomputed kernel's table behind.
    own, times = dataclasses.replace(f.support, table=g.support.table), g.anchors.kernel.times
    square = np.vdot(f.c, times(own, own, f.c) - 2 * times(own, g.support, g.c))
    return math.sqrt(max(square + np.vdot(g.c, times(g.support, g.support, g.c)), 0))
