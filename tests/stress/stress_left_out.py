"""The cases of ``cc.leave_one_out``: rows are left out again, of models that are then judged."""

from dataclasses import replace

import numpy as np
import stress_reference as reference
import stress_svm as svm
from stress_judge import LIMIT, LONG, Outcome, require, require_same_values
from stress_judge_statistics import judge_gaussian

import cvxclass as cc

#: How many of the rows that each method settled are left out again.
SAMPLED = 2


def fit(case):
    data, b = (case.X, case.y, case.weight), case.fit_intercept
    if case.model == "LDA":
        return cc.leave_one_out(cc.LDA(**case.options), *data)
    if case.model == "SVC":
        model = cc.SVC(C=case.C, kernel=svm.kernel_of(case), fit_intercept=b)
    elif case.model in ("rkhs", "RKHS squared"):
        loss = "hinge" if case.model == "rkhs" else "squared"
        model = cc.RKHS(1 / (2 * case.C * case.weights.sum()), loss, svm.kernel_of(case), b)
    else:
        model = svm.formulation_of(case, case.C)
    return cc.leave_one_out(model, *data, **case.options)


def outputs(case, report):
    return report.points[["f", "error", "certain"]].fillna(np.inf).to_numpy(float)


def without(case, row):
    """The problem that is left. The RKHS forms keep λ, so their C grows."""
    weight = case.weights * (np.arange(len(case.y)) != row)
    C = case.C * (case.weights.sum() / weight.sum() if "rkhs" in case.model.lower() else 1)
    if case.model == "LDA":
        return replace(case, family="statistics", weight=weight)
    options = {"solver": "native"} | ({"multiclass": "ovo"} if case.model == "SVC" else {})
    family = "SVC" if case.model == "SVC" else "form"
    return replace(case, family=family, model="dual", weight=weight, C=C, options=options)


def judge_answer(case, report, _):
    points, rows = report.points, np.flatnonzero(case.weights)
    require(np.array_equal(points.index, rows) and (points.label == case.y[rows]).all(), "rows")
    wrong, certain = points.predicted != points.label, points.certain
    counts = wrong.sum(), ((wrong & certain).sum(), (wrong | ~certain).sum())
    require((report.errors, report.interval) == counts and (points.error == wrong).all(), "count")
    shuffled = points.iloc[np.random.default_rng(case.seed).permutation(len(rows))]
    special = {"LDA": judge_lda_row, "RKHS squared": judge_squared_row}
    for point in shuffled.groupby(["method", "certain"]).head(SAMPLED).itertuples():
        if (case.y[rows] == point.label).sum() == 1:
            require(point.error, "the only row of a class was predicted")
        else:
            special.get(case.model, judge_hinge_row)(case, point)
    kind = case.model if case.model in special else case.kernel["name"]
    return Outcome("certified", f"leave_one_out, {kind}")


def judge_sides(case, point, f, low, high, floor):
    """A row of two classes, whose value is f, and from low to high over the optimal b."""
    if not np.isnan(point.f):
        require_same_values(point.f, f, floor, "left-out value")
    doubt, later = LIMIT * min(abs(f) + high - low, 1) + 4 * floor, point.predicted == max(case.y)
    doubt += 1e-8 * (not point.certain)
    require(abs(f) <= doubt or later == (f > 0), "left-out prediction", (point, f))
    if point.certain:
        require(low > -doubt if later else high < doubt, "false certainty", (point, low, high))
    else:
        require(low <= doubt and high >= -doubt, "false doubt", (point, low, high))


def judge_hinge_row(case, point):
    part, row = without(case, point.Index), point.Index
    model = svm.confirmed(part)
    solutions = getattr(model, "solutions_", [model])
    if len(solutions) > 1:
        values = np.array([solution.decision_function(case.X)[row] for solution in solutions])
        same = point.predicted == model.predict(case.X)[row]
        require(same or np.abs(values).min() < 1e-8, "left-out prediction", point)
        return
    f, ((rows, y, upper),) = model.decision_function(case.X), svm.binary_problems(part)
    shifts = optimal_shifts(f[rows], y, upper) if case.fit_intercept else (0, 0)
    judge_sides(
        case, point, f[row], *(f[row] + np.array(shifts)), svm.spread_of_answers(part, model)
    )


def optimal_shifts(f, y, upper):
    """The least and the most that can be added to optimal values f at no cost in hinge loss."""
    if np.isinf(upper).any():
        return 0, 0
    order = np.argsort(kinks := y - f)
    slope = np.cumsum(upper[order], dtype=LONG) - upper[y > 0].sum(dtype=LONG)
    flat, last = 1e-14 * upper.sum(), len(y) - 1
    return kinks[order[[(slope < -flat).sum(), min((slope <= flat).sum(), last)]]]


def squared_without(case, row):
    part = without(case, row)
    ((rows, y, upper),) = svm.binary_problems(part)
    geometry = svm.geometry_of(part, None)
    return reference.ridge_fit(geometry, rows, y, upper, case.fit_intercept, row)


def judge_squared_row(case, point):
    f, c, share = squared_without(case, point.Index)
    judge_sides(
        case, point, f, f, f, 1e-15 + reference.ROUNDINGS * share + svm.repair_spread(case, c)
    )


def judge_lda_row(case, point):
    part, row = without(case, point.Index), point.Index
    model = cc.LDA(**case.options).fit(part.X, part.y, part.weight)
    scores = svm.outputs(case, model)
    if judge_gaussian(part, model, scores):
        return
    scores = np.array([0, scores[row]]) if scores.ndim == 1 else scores[row]
    behind = scores.max() - scores[np.searchsorted(model.classes_, point.predicted)]
    require(behind <= LIMIT, "left-out prediction", (point, scores))
    if not np.isnan(point.f):
        require_same_values(point.f, scores[1], 0, "left-out value")


def judge_refusal(case, error):
    rows = [row for row in np.flatnonzero(case.weights) if len(without(case, row).classes) > 1]
    if case.model == "RKHS squared" and isinstance(error, cc.NotCertified):
        for row in rows:
            if reference.runs_out(squared_without(case, row)[2]):
                return Outcome("NotCertified, float64 runs out at the optimum", "squared loss")
        return Outcome("gave up", "squared loss", str(error))
    return svm.judge_shared_refusal((without(case, row) for row in [-1, *rows]), error)
