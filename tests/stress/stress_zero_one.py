"""The cases of ``cc.ZeroOneSVM``, which are small enough to try every set of support vectors."""

import numpy as np
import stress_reference as reference
import stress_svm as svm
from stress_judge import EPS, LIMIT, LONG, Outcome, require, require_within

import cvxclass as cc

outputs = svm.outputs


def fit(case):
    form = cc.ZeroOneSVM(case.C, svm.kernel_of(case), case.fit_intercept)
    return form.solve(case.X, case.y, case.weight)


def optima(case, solution):
    """The least objective, and the least that rounding leaves within float64's reach."""
    geometry, (problem,) = svm.geometry_of(case, solution), svm.binary_problems(case)
    found = reference.zero_one_candidates(geometry, *problem, case.fit_intercept)
    return found[0][0], next(value for value, share in found if not reference.runs_out(share()))


def judge_answer(case, solution, scores):
    require(solution.kkt().ok, "returned without a certificate")
    geometry, ((rows, y, upper),) = svm.geometry_of(case, solution), svm.binary_problems(case)
    if geometry.Z is None:
        c = solution["c"][rows].astype(LONG)
        f, lengths = geometry.times(rows, c)[0], geometry.lengths(rows)
        norm_squared, terms = c @ f, lengths * (np.abs(c) @ lengths)
        error = 16 * EPS * (terms + abs(solution.b)) + geometry.noise * np.abs(c).sum()
    else:
        Z, w = geometry.Z[rows] + geometry.origin, solution["w"].astype(LONG)
        f, norm_squared, error = Z @ w, w @ w, 16 * EPS * (np.abs(Z) @ np.abs(w) + abs(solution.b))
    require_within(np.abs(f + solution.b - scores[rows]), 1e-12 + error, "decision function")
    value = norm_squared / 2 + upper @ (y * (f + solution.b) < 1 - LIMIT)
    require_within(abs(solution.objective / value - 1), LIMIT, "0/1 objective")
    require_within(value / optima(case, solution)[1] - 1, LIMIT, "0/1 optimum")
    return Outcome("certified", f"ZeroOneSVM, {case.kernel['name']}")


def judge_refusal(case, error):
    if not isinstance(error, cc.NotCertified):
        return svm.judge_refusal(case, error)
    least, reachable = optima(case, error.solution)
    if least < reachable:
        return Outcome("NotCertified, float64 runs out at the optimum", case.kernel["name"])
    return Outcome("gave up", case.kernel["name"], str(error))
