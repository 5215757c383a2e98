"""An SVM report in the numbers of whoever gave the point.

The certificate weighs each residual by its effect on a margin, and takes both objectives at a point
made feasible. Here a residual and its tolerance are divided by that weight, which changes no
verdict, and the objectives are also taken at the point itself.
"""

import dataclasses
import math

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM
from cvxclass.verify.report import Condition
from cvxclass.verify.svm import DEFAULT_TOL, Assessment
from cvxclass.verify.svm_report import SVMReport, worst_of

#: A weighted residual below this passes at the default ``tol``, and is left as it is.
NEGLIGIBLE = 10 * DEFAULT_TOL


def as_given(
    report: SVMReport, problem: SVM, found: Assessment, index: int, scale: float, xi: Floats | None
) -> SVMReport:
    """The report with unweighted residuals, the point's own objectives, and a condition on ξ."""
    if xi is None and report.certified:
        return report
    part = found.blocks[index]
    alpha, margin = found.point.alpha[part], found.margin[part]
    with np.errstate(all="ignore"):
        checks = [_unweighted(check, problem, found, part) for check in report.checks]
        primal = dual = None
        if {check.name for check in report.checks if check.residual > NEGLIGIBLE} & _OF_ALPHA:
            dual = scale * _dual_objective(problem, alpha)
        if problem.hard and margin.min() < 1 - NEGLIGIBLE:
            primal = report.norm**2 / 2
        elif not problem.hard and found.rescaling[index] > 1 + NEGLIGIBLE:
            primal = scale * float(found.given_primal[index])
        if xi is not None:
            checks.insert(0, _slacks(problem, xi, margin, 10 * found.tol + found.error[part]))
            if checks[0].residual > NEGLIGIBLE:
                primal = scale * float(report.norm**2 / 2 + problem.upper @ xi)
    return dataclasses.replace(report, checks=tuple(checks), given_primal=primal, given_dual=dual)


_OF_ALPHA = {"sign", "bound", "balance"}


def _unweighted(check: Condition, problem: SVM, found: Assessment, part: slice) -> Condition:
    if not NEGLIGIBLE < check.residual < math.inf:
        return check
    alpha, margin, value = found.point.alpha[part], found.margin[part], check.residual
    if check.name == "balance":
        value = float(problem.y @ alpha)
    elif check.name == "stationarity" and found.values.w is not None:
        assert found.stationarity is not None
        k = int(np.argmax(found.stationarity[0] / found.stationarity[1]))
        value = found.values.w[k] - found.values.implied[k]
    elif check.name in found.by_row.conditions and isinstance(check.worst, int):
        k = int(np.searchsorted(problem.data.rows, check.worst))
        # An implication is met by a change in y f or in α, and the certificate took the lesser.
        in_alpha = alpha[k] if check.name in ("sign", "slackness") else alpha[k] - problem.upper[k]
        by_margin = check.name in ("margin", "slackness") and abs(margin[k] - 1) == check.residual
        value = margin[k] - 1 if by_margin else in_alpha
    tolerance = check.tolerance * (abs(value) / check.residual)
    if not 0 < tolerance < math.inf:
        return check
    sign = -1 if value < 0 else 1
    changed = {"residual": float(abs(value)), "tolerance": float(tolerance), "sign": sign}
    same = dataclasses.replace(check, **changed)  # type: ignore[arg-type]
    return same if same.ok == check.ok else check


def _dual_objective(problem: SVM, alpha: Floats) -> float:
    """Σ α − ½‖Σ α y x‖² about the user's origin, which matters once Σ α y is not 0."""
    c, space = problem.y * alpha, problem.space
    if isinstance(space, FeatureSpace):
        w = space.combine(c)[0] + (0 if space.centre is None else c.sum() * space.centre)
        return float(alpha.sum() - w @ w / 2)
    if problem.centred_on is not None:
        return math.nan
    return float(alpha.sum() - c @ problem.times(c) / 2)


def _slacks(problem: SVM, xi: Floats, margin: Floats, allowed: Floats) -> Condition:
    excess = xi - np.maximum(1 - margin, 0)
    check = worst_of("xi", "ξ = (1 − y f)₊", np.abs(excess), allowed, int)
    if not isinstance(k := check.worst, int):
        return check
    return dataclasses.replace(
        check, worst=int(problem.data.rows[k]), sign=-1 if excess[k] < 0 else 1
    )
