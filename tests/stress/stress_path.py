"""The cases of ``cc.path``: some points are judged as SVMs, and the rest by their dual values."""

from dataclasses import replace

import numpy as np
import stress_svm as svm
from stress_judge import EPS, GAP, LIMIT, LONG, Outcome, balanced, require, require_within

import cvxclass as cc

#: How many of the stretches between breakpoints are examined.
SAMPLED = 2


def fit(case):
    kernel, b = svm.kernel_of(case), case.fit_intercept
    data = case.X, case.y, case.weight
    return cc.path(*data, kernel=kernel, C_max=case.C, fit_intercept=b, **case.options)


def outputs(case, path):
    return path.alpha(path.to_frame()["C"].to_numpy())


def at_cost(case, C):
    return replace(case, family="form", model="primal", C=C, options={})


def judge_answer(case, path, alphas):
    frame, rng = path.to_frame(), np.random.default_rng(case.seed)
    costs = frame["C"].to_numpy()
    ordered = (np.diff(costs) > 0).all() and np.array_equal(costs[1:-1], path.breakpoints)
    require(ordered and costs[-1] == case.C, "breakpoints")
    require(costs[0] == case.options["C_min"] or not case.options["C_min"], "start of the path")
    judge_line(case, path, frame.iloc[-1])
    for k in rng.permutation(len(frame) - 1)[:SAMPLED]:
        judge_line(case, path, frame.iloc[k])
        # If no breakpoint is missing, the point halfway between two is optimal.
        C, alpha = (costs[k] + costs[k + 1]) / 2, (alphas[k] + alphas[k + 1]) / 2
        solution = path.at(lam=1 / (2 * C * case.weights.sum()))
        for each in (alpha, path.alpha(C)):
            judge_multipliers(at_cost(case, C), solution, each)
    if not case.options["C_min"]:
        C = costs[0] / 1024
        judge_multipliers(at_cost(case, C), path.at(C), alphas[0] / 1024)
    return Outcome("certified", f"path, {case.kernel['name']}")


def judge_multipliers(case, solution, alpha):
    """Uncertified multipliers must be feasible, and reach a judged solution's objective."""
    svm.judge_answer(case, solution, svm.outputs(case, solution))
    geometry, ((rows, y, _),) = svm.geometry_of(case, solution), svm.binary_problems(case)
    inside = alpha.min() >= 0 and (alpha <= case.C * case.weights * (1 + 8 * EPS)).all()
    require(inside, "path's multiplier outside box")
    alpha = alpha[rows].astype(LONG)
    a = y * (balanced(alpha, y) if case.fit_intercept else alpha)
    require_within(np.abs(np.abs(a) - alpha).sum(), GAP * alpha.sum(), "path's balance")
    if geometry.Z is None:
        curvature = a @ geometry.times(rows, a)[0]
    else:
        curvature = (a @ geometry.Z[rows]) @ (a @ geometry.Z[rows])
    shortfall = 1 - (np.abs(a).sum() - curvature / 2) / objective_of(solution)
    require_within(abs(shortfall), allowance(solution), "path's dual value")


def objective_of(solution):
    return solution.objective / (2 * getattr(solution.formulation, "lam", 0.5))


def allowance(solution):
    """Two points, each within its certified gap of the optimum."""
    return 2 * min(GAP + 2 * solution.kkt().floor, LIMIT)


def judge_line(case, path, line):
    """A line of ``to_frame`` against the judged solution at its C."""
    solution, part = path.at(line["C"]), at_cost(case, line["C"])
    judge_multipliers(part, solution, path.alpha(line["C"]))
    allowed = allowance(solution)
    require_within(abs(line["objective"] / solution.objective - 1), allowed, "path's objective")
    # The objective is strongly convex in w, so the gap bounds the distance between two answers.
    distance = abs(2 / line["margin"] - 2 / solution.margin)
    require_within(distance**2, 4 * allowed * solution.objective, "path's margin")
    ((rows, y, _),) = svm.binary_problems(part)
    margin = y * solution.decision_function(case.X)[rows]
    doubt = LIMIT * np.abs(margin).max() + 4 * solution.kkt().margin_floor
    fewest, most = (margin < -doubt).sum(), (margin <= doubt).sum()
    require(fewest <= line["errors"] <= most, "path's errors", (fewest, line["errors"], most))
    require(line["zero"] + line["free"] + line["bounded"] == len(rows), "path's counts")


def judge_refusal(case, error):
    best = getattr(error, "solution", None)
    return svm.judge_refusal(at_cost(case, case.C if best is None else best.formulation.C), error)
