"""The certificate of regularised least squares: min ½|w|² + Σ C weight (y - f)².

Its multipliers α = 2 C weight (1 - y f) have either sign, and its dual is
Σ α - ½|Σ α y x|² - Σ α² / (4 C weight).
"""

from functools import partial

import numpy as np

from cvxclass.core.arrays import EPS
from cvxclass.model.functions import PLQ
from cvxclass.model.svm import SVM, Point
from cvxclass.verify.duality_gap import TermAtPoint
from cvxclass.verify.report import Condition
from cvxclass.verify.svm import DEFAULT_TOL, duality_gap, evaluate
from cvxclass.verify.svm_report import (
    BoundedReport,
    distance_bound,
    stationarity,
    worst_of,
)
from cvxclass.verify.verdict import gap_conditions


def squared_loss_report(
    problem: SVM,
    point: Point,
    tol: float,
    title: str,
    scale: float,
    stages: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
) -> BoundedReport:
    """Judge a point, taking the rows and their costs from ``problem``."""
    data, y, cost, alpha = problem.data, problem.y, problem.upper, point.alpha
    with np.errstate(all="ignore"):
        values = evaluate(problem, point)
        f = values.f + point.offset
        error = values.error + 2 * EPS * (1 + abs(point.offset)) + point.offset_error
        xi, implied = 1 - y * f, alpha / (2 * cost)
        # The weighted mean residual that the multipliers imply, which an intercept makes zero.
        drift = float(y @ alpha / (2 * cost.sum())) if problem.fit_intercept else 0.0
        repaired = alpha - 2 * drift * cost * y
        unbounded = np.full(1, np.inf)
        loss = TermAtPoint(PLQ(-unbounded, unbounded, 0.5 / cost), xi, error, repaired)
        bound = duality_gap(problem, point, values, loss)
        primal, dual = float(bound.primal[0]), float(bound.dual[0])
        gap = (primal - dual) / primal
        floor = float(bound.floor[0] + cost @ error**2) / primal + 8 * EPS
    found, allowed = np.abs(xi - implied), 10 * tol + error
    checks = [worst_of("residual", "α = 2C (1 − y f)", found, allowed, lambda k: int(data.rows[k]))]
    if problem.fit_intercept:
        checks.append(Condition("balance", "Σ α y = 0", abs(drift), 10 * tol))
    if values.mismatch is not None:
        checks.append(stationarity(data, values.mismatch[0], 10 * tol + values.mismatch[1]))
    columns = {"row": data.rows, "label": data.classes[data.labels], "y": y.astype(int)}
    return BoundedReport(
        title=title,
        checks=(*checks, *gap_conditions(gap, floor, tol)),
        notes=(*data.space.notes, *notes),
        stages=stages,
        primal=scale * primal,
        dual=scale * dual,
        gap=gap,
        looseness=tol / DEFAULT_TOL,
        floor=floor,
        margin_floor=float(error.max()),
        distance=distance_bound(primal, dual, floor),
        norm=float(np.sqrt(max(values.norm_squared[0], 0))),
        point_columns=partial(dict, columns, c=y * alpha, f=f, residual=y - f),
    )
