"""The cases of the convex variants: their formulations, and what became of them."""

import stress_reference as reference
from stress_judge import Outcome, require_within
from stress_judge_variants import LIMIT, RADIUS, Problem

import cvxclass as cc


def nu_of(case):
    positive = case.weights[case.y == case.y[0]].sum() / case.weights.sum()
    return 1.5 * min(positive, 1 - positive)


def formulation_of(case, kernel):
    C, b, lam = case.C, case.fit_intercept, 1 / (2 * case.C * case.weights.sum())
    special = {
        "RKHS squared": lambda: cc.RKHS(lam, "squared", kernel, fit_intercept=b),
        "L1SVM": lambda: cc.L1SVM(C, b),
        "RobustSVM": lambda: cc.RobustSVM(C, RADIUS, kernel, b),
        "NuSVM": lambda: cc.NuSVM(nu_of(case), kernel),
        "MaxMargin": lambda: cc.MaxMargin(kernel, b),
        "NearestPoints": lambda: cc.NearestPoints(kernel=kernel),
    }
    form = special.get(case.model, lambda: getattr(cc, case.model)(C, kernel, b))()
    return form.dual() if "automatic dual" in case.traits else form


def kind_of(case):
    return case.model + " dual" * ("automatic dual" in case.traits)


def sharper(case, solution):
    """An answer with better multipliers. Any will do for a bound, wherever they come from."""
    form = solution.formulation
    form = form.primal() if "automatic dual" in case.traits else form
    try:
        return form.solve(case.X, case.y, case.weight, tol=1e-14)
    except cc.NotCertified as error:
        return error.solution


def judge_answer(case, geometry, solution):
    problem, witness = Problem(case, geometry, nu_of(case)), solution
    allowed = LIMIT + problem.leeway(solution)
    if not (own := problem.gap(solution, witness)) <= allowed:
        # The last digits of a multiplier can cost its bound far more than they cost the classifier.
        require_within(own, allowed**0.5, "gap of the multipliers")
        witness = sharper(case, solution)
    require_within(problem.gap(solution, witness), allowed, "gap")
    value, size = problem.value(solution)
    size += problem.size_of_zero() * problem.hulls_meet(witness)
    require_within(abs(problem.stated_objective(solution) - value), allowed * size, "objective")
    return Outcome("certified", kind_of(case))


def judge_refusal(case, geometry, error):
    """Whether rounding hides the optimum itself, or only the solver failed to find it."""
    best, share, problem = error.solution, 0.0, Problem(case, geometry, nu_of(case))
    if case.model == "RKHS squared":
        rows, y, upper = problem.rows, problem.y.astype(float), problem.upper.astype(float)
        share = reference.ridge_fit(geometry, rows, y, upper, case.fit_intercept, rows[0])[2]
        if reference.runs_out(share):
            return Outcome("NotCertified, float64 runs out at the optimum", case.model)
    if best is not None:
        # A dual's best point may be no classifier to speak of, so the primal's is examined.
        best = sharper(case, best) if "automatic dual" in case.traits else best
        share = 0.0 if problem.plainly_zero(best) else problem.rounding_share(best)
    if reference.runs_out(share):
        return Outcome("NotCertified, float64 runs out at the best point", kind_of(case))
    return Outcome("gave up", kind_of(case), f"rounding leaves {share:.1e}. {error}")
