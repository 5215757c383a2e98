"""An SVM assessment, put into words and tables."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM
from cvxclass.verify.render import in_margins, outward
from cvxclass.verify.report import Condition, KKTReport
from cvxclass.verify.svm import DEFAULT_TOL, Assessment, offset_interval
from cvxclass.verify.verdict import gap_conditions


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BoundedReport(KKTReport):
    """A KKT report on a problem that is strongly convex in w, so that the gap bounds a distance.

    Attributes
    ----------
    floor
        The part of the relative gap that rounding leaves undecided.
    margin_floor
        The rounding error to expect in a decision value.
    distance
        An upper bound on the norm of w - w*, in feature space.
    norm
        The norm of w.
    """

    floor: float
    margin_floor: float
    distance: float
    norm: float

    place = "row {}"

    def facts(self) -> list[tuple[str, str]]:
        return [
            *super().facts(),
            ("distance", f"‖w − w*‖ ≤ {outward(self.distance)}, with ‖w‖ = {self.norm:.6g}"),
            ("rounding floor", f"{self.floor:.1e} in the gap, {self.margin_floor:.1e} in f"),
        ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SVMReport(BoundedReport):
    """The certificate of a standard SVM, in any of its forms.

    Attributes
    ----------
    counts
        How many multipliers are zero, free and bounded. The degenerate ones are those among the
        zero and bounded whose row lies exactly on the margin.
    b_interval
        The least and greatest intercept that is optimal for this w; None without an intercept.
    """

    counts: dict[str, int]
    b_interval: tuple[float, float] | None

    def facts(self) -> list[tuple[str, str]]:
        counts = "{zero} zero, {free} free, {bounded} bounded; {degenerate} degenerate"
        facts = [*super().facts(), ("multipliers", counts.format(**self.counts))]
        if self.b_interval is not None:
            low, high = map(in_margins, self.b_interval)
            text = f"{low:.9g} (unique)" if low == high else f"anywhere in [{low:.9g}, {high:.9g}]"
            facts.append(("optimal b" if self.ok else "best b for w", text))
        return facts


def worst_of(name: str, formula: str, found: Floats, allowed: Floats, places: Any) -> Condition:
    """The entry that uses the most of its tolerance; ``places`` says where each entry is from."""
    with np.errstate(all="ignore"):
        k = int(np.argmax(found / allowed))
    if found[k] <= 0:
        return Condition(name, formula, 0.0, float(allowed[k]))
    return Condition(name, formula, float(found[k]), float(allowed[k]), places(k))


def stationarity(data: Data, found: Floats, allowed: Floats) -> Condition:
    """The condition w = Σ α y x, whose worst place is a feature or, with a kernel, a row."""
    names = data.samples.format.names

    def place(k: int) -> int | str:
        if not isinstance(data.space, FeatureSpace):
            return int(data.rows[k])
        return names[k] if names and data.linear else f"feature {k}"

    return worst_of("stationarity", "w = Σ α y x", found, allowed, place)


def distance_bound(primal: float, dual: float, floor: float) -> float:
    """√(2 (P - D)), which bounds |w - w*| because the objective is ½|w|² plus a convex function."""
    if not math.isfinite(primal - dual):
        return math.inf
    return math.sqrt(2 * (max(primal - dual, 0) + floor * primal))


def svm_report(
    problem: SVM,
    assessment: Assessment,
    title: str,
    *,
    index: int = 0,
    scale: float = 1.0,
    stages: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
) -> SVMReport:
    """The report on one of the assessed problems. ``scale`` multiplies both objectives."""
    part, data = assessment.blocks[index], problem.data
    margin, error = assessment.margin[part], assessment.error[part]
    zero = assessment.by_row.zero[part]
    bounded = assessment.by_row.bounded[part] & ~zero
    on_margin = np.abs(margin - 1) <= 10 * assessment.tol + error
    primal, dual = float(assessment.primal[index]), float(assessment.dual[index])
    gap, floor = float(assessment.gap[index]), float(assessment.floor[index])
    norm = float(np.sqrt(assessment.norm_squared[index]))
    # The bound is for the w that was given, not the rescaled one that the gap may have used.
    distance = min(
        distance_bound(float(assessment.given_primal[index]), dual, floor),
        distance_bound(primal, dual, floor) + float(assessment.rescaling[index] - 1) * norm,
    )
    alpha = assessment.point.alpha[part]
    return SVMReport(
        title=title,
        checks=(
            *_conditions(problem, assessment, index),
            *gap_conditions(gap, floor, assessment.tol),
        ),
        notes=(*data.samples.space.notes, *notes),
        stages=stages,
        primal=scale * primal,
        dual=scale * dual,
        gap=gap,
        looseness=assessment.tol / DEFAULT_TOL,
        floor=floor,
        margin_floor=float(error.max()),
        distance=distance,
        norm=norm,
        counts={
            "zero": int(zero.sum()),
            "free": int((~zero & ~bounded).sum()),
            "bounded": int(bounded.sum()),
            "degenerate": int(((zero | bounded) & on_margin).sum()),
        },
        b_interval=_b_interval(problem, assessment, index),
        point_columns=partial(
            _point_columns, data, problem.upper, alpha, margin, zero, bounded, on_margin
        ),
    )


def _conditions(problem: SVM, assessment: Assessment, index: int) -> list[Condition]:
    part, rows = assessment.blocks[index], problem.data.rows
    formulas = {
        "margin": "y f ≥ 1" if problem.hard else "α < C ⇒ y f ≥ 1",
        "slackness": "α > 0 ⇒ y f ≤ 1",
        "sign": "α ≥ 0",
    } | ({} if problem.hard else {"bound": "α ≤ C"})
    checks = []
    for name, formula in formulas.items():
        found, allowed = assessment.by_row.conditions[name]
        checks.append(worst_of(name, formula, found[part], allowed[part], lambda k: int(rows[k])))
    if assessment.balance is not None:
        found, allowed = assessment.balance
        checks.append(Condition("balance", "Σ α y = 0", float(found[index]), float(allowed[index])))
    if assessment.stationarity is not None:
        checks.append(stationarity(problem.data, *assessment.stationarity))
    return checks


def _b_interval(problem: SVM, assessment: Assessment, index: int) -> tuple[float, float] | None:
    if not problem.fit_intercept:
        return None
    part, point, space = assessment.blocks[index], assessment.point, problem.data.samples.space
    if not np.isfinite(assessment.values.f[part]).all():
        return math.nan, math.nan
    low, high = offset_interval(problem, assessment.values.f[part])
    offset, slack = np.atleast_1d(point.offset)[index], 1e-8 + assessment.error[part].max()
    if high - low <= slack:
        low = high = offset if abs(offset - low) <= 2 * slack else (low + high) / 2
    if isinstance(space, FeatureSpace) and space.centre is not None:
        w = assessment.values.w
        low, high = low - space.centre @ w, high - space.centre @ w
    shift = problem.kernel_shift(point.alpha[part], point.c)
    low, high = low - shift, high - shift
    return float(low), float(high)


def _point_columns(
    data: Data, upper: Floats, alpha: Floats, margin: Floats, zero: Any, bounded: Any, tight: Any
) -> dict[str, Any]:
    return {
        "row": data.rows,
        "label": data.classes[data.labels],
        "y": data.y.astype(int),
        "alpha": alpha,
        "C": upper,
        "f": data.y * margin,
        "margin": margin,
        "xi": np.where(tight, 0, np.maximum(1 - margin, 0)),
        "status": np.where(zero, "zero", np.where(bounded, "bounded", "free")),
        "degenerate": (zero | bounded) & tight,
    }
