"""The other C, or λ, for which a point may be optimal.

An optimum is optimal along its own ray t·(w, b). With margins m = y f, the slope at t = 1 gives

    ‖w‖² = C Σ weight s m,   s = 1 where m < 1,  0 where m > 1,  and between them where m = 1.

That brackets C without a solve. Within the bracket, ‖w‖ at the optimum grows with C.
"""

import dataclasses
import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from scipy.optimize import brentq

from cvxclass.engine.diagnosis.trial import LOOSE, Repair, Trial, without_zero

#: A margin this close to 1 may be 1, and the bracket is widened by as much.
SLACK = 0.02
#: How far above its lower end a bracket is searched.
MAX_RATIO = 1e3


def other_costs(start: Repair, solvable: bool) -> Iterator[Repair]:
    """The same problem at each C for which this point might be optimal, the usual ones first."""
    own, values = start.trial, start.values
    form, data, n = own.form, own.data, float(own.data.weight.sum())
    C = form.cost(n)

    @cache
    def at(cost: float) -> Trial:
        other = dataclasses.replace(form.dual(n), C=cost) if form.hinge else form.with_cost(cost, n)
        return Trial(other, data, solvable=solvable)

    # Any multipliers will do here: only the margins and the norm are read.
    f = {k: v for k, v in values.items() if k != "xi"}
    if (report := own.report(f, LOOSE)) is None or not 0 < (norm := vars(report)["norm"]) < 1e100:
        return
    assert report.point_columns is not None
    low, high = _bracket(form.hinge, data.y * report.point_columns()["f"], data.weight, norm)
    if math.inf == high and math.inf > C:
        yield start.then(
            "This is the hard-margin optimum: the bound α ≤ C was left out of the dual, or the "
            "slacks ξ out of the primal.",
            dataclasses.replace(at(math.inf), convert=partial(without_zero, "xi")),
        )
    if not 0 < low < math.inf:
        return
    for cost, cause in _usual(form, C, n):
        if low <= cost <= high and low / cost >= 1 / MAX_RATIO:
            yield start.then(f"{_optimal_for(form, cost, n)}: {cause}.", at(cost))

    def excess(log_cost: float) -> float:
        best = at(math.exp(log_cost)).optimum
        return math.nan if best is None else vars(best.report)["norm"] / norm - 1

    # The largest multiplier is C if any row has slack. Otherwise ‖w‖ has to be matched.
    cost = float((values["alpha"][data.rows] / data.weight).max()) if "alpha" in values else 0.0
    if not low <= cost <= high:
        ends = math.log(low), math.log(min(high, MAX_RATIO * low))
        if not (solvable and excess(ends[0]) * excess(ends[1]) <= 0):
            return
        cost = math.exp(brentq(excess, *ends, xtol=1e-9, maxiter=30, disp=False))
    setting = 1 / (2 * cost * n) if hasattr(form, "lam") else cost
    # People choose round settings, so those come first.
    for short in dict.fromkeys(float(f"{setting:.{digits}g}") for digits in (1, 2, 3, 6)):
        cost = 1 / (2 * short * n) if hasattr(form, "lam") else short
        if abs(cost / C - 1) > SLACK / 4:
            yield start.then(f"{_optimal_for(form, cost, n)}.", at(cost), fitted=1)


def _bracket(hinge: bool, margin: Any, weight: Any, norm: float) -> tuple[float, float]:
    if hinge:
        most, least = (weight @ (margin * (margin < 1 + side)) for side in (SLACK, -SLACK))
    else:
        most = least = 2 * weight @ ((1 - margin) * margin)
    if hinge and margin.min() >= 1 - SLACK:
        return (1 - SLACK) * norm**2 / most, math.inf
    if not most > 0:
        return math.inf, 0.0
    low = (1 - SLACK) * norm**2 / most
    return low, (1 + SLACK) * norm**2 / least if least > 0 else MAX_RATIO * low


def _optimal_for(form: Any, cost: float, n: float) -> str:
    if hasattr(form, "lam"):
        return f"This is the optimum for λ = {1 / (2 * cost * n):.6g}, not {form.lam:.6g}"
    other = "the hard margin" if math.inf == form.C else f"{form.C:.6g}"
    return f"This is the optimum for C = {cost:.6g}, not {other}"


def _usual(form: Any, C: float, n: float) -> list[tuple[float, str]]:
    """The costs that other ways of writing the objective amount to."""
    N = f"N = {n:g}"
    if hasattr(form, "lam"):
        rule = "C = 1/(2λN)"
        return [
            (2 * C, f"the factor is the 2, as with ½λ‖f‖² for λ‖f‖², or the 2 left out of {rule}"),
            (C / 2, "the factor is the 2, as with the loss halved"),
            (n * C, f"the factor is {N}, as with the loss summed, or the N left out of {rule}"),
            (C / n, f"the factor is {N}, as with the loss divided by N twice"),
            (2 * n * C, f"the factor is 2N with {N}, as with C = 1/λ in place of {rule}"),
            (form.lam, f"λ was used as C, in place of {rule}"),
        ]
    return [
        (C / 2, "the factor is the 2, as with ‖w‖² in place of ½‖w‖²"),
        (2 * C, "the factor is the 2, as with C = 1/(λN) in place of 1/(2λN)"),
        (C / n, f"the factor is {N}, as with the mean loss in place of the sum"),
        (n * C, f"the factor is {N}, as with C = 1/(2λ) in place of 1/(2λN)"),
        (C / (2 * n), f"the factor is 2N with {N}, as with ‖w‖² and the mean loss"),
        (2 * n * C, f"the factor is 2N with {N}, as with C = 1/λ in place of 1/(2λN)"),
    ]
