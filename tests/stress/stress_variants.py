"""The cases of the convex variants: their formulations, and what became of them."""

import numpy as np
import stress_reference as reference
from stress_judge import Geometry, Outcome
from stress_judge_variants import RADIUS, judge_variant

import cvxclass as cc


def nu_of(case):
    positive = case.weights[case.y == case.y[0]].sum() / case.weights.sum()
    return 1.5 * min(positive, 1 - positive)


def formulation_of(case, kernel):
    C, b, lam = case.C, case.fit_intercept, 1 / (2 * case.C * case.weights.sum())
    special = {
        "RKHS squared": lambda: cc.RKHS(lam, "squared", fit_intercept=b),
        "RobustSVM": lambda: cc.RobustSVM(C, RADIUS, fit_intercept=b),
        "NuSVM": lambda: cc.NuSVM(nu_of(case)),
        "MaxMargin": lambda: cc.MaxMargin(fit_intercept=b),
        "NearestPoints": cc.NearestPoints,
    }
    return special.get(case.model, lambda: getattr(cc, case.model)(C, fit_intercept=b))()


def judge_answer(case, solution):
    judge_variant(case, solution, nu_of(case))
    return Outcome("certified", case.model)


def judge_refusal(case, error):
    """A general solver promises no answer, but the run still says where rounding is to blame."""
    best, share = error.solution, 0.0
    if best is not None and case.model in ("SquaredHinge", "Logistic", "RKHS squared"):
        # With a smooth loss, the multipliers follow from the margins.
        rows = np.flatnonzero(case.weights)
        y, upper = np.where(case.y == max(case.y), 1.0, -1.0)[rows], case.C * case.weights[rows]
        margin = y * best.decision_function(case.X)[rows]
        slack = (1 - margin).clip(None if case.model == "RKHS squared" else 0, 2)
        slope = 1 / (1 + np.exp(margin)) if case.model == "Logistic" else 2 * slack
        share = reference.rounding_share(Geometry(case, case.weights), rows, upper * slope, best.w)
    if reference.runs_out(share):
        return Outcome("NotCertified, float64 runs out at the best point", case.model)
    return Outcome("NotCertified, a variant's solver fell short", case.model, str(error))
