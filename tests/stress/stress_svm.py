"""The cases of the standard SVM: their forms and estimators, and what became of them."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np
import stress_judge as judge
import stress_reference as reference
from scipy.spatial.distance import cdist
from stress_judge import Geometry, Outcome, require, require_within

import cvxclass as cc


class Unconfirmed(Exception):
    """A fit that was to confirm an answer was refused. Holds its case, and the error."""


def kernel_of(case):
    spec = case.kernel
    gamma, coef0 = spec.get("gamma"), spec.get("coef0")

    def laplace(A, B):
        A, B = (rows.toarray() if hasattr(rows, "toarray") else rows for rows in (A, B))
        return np.exp(-np.sqrt(gamma) * cdist(A, B))

    return {
        "linear": cc.Linear,
        "rbf": lambda: cc.RBF(gamma),
        "poly": lambda: cc.Polynomial(spec["degree"], gamma, coef0),
        "precomputed": cc.Precomputed,
        "laplace": lambda: laplace,
        "tanh": lambda: cc.Tanh(gamma, coef0),
        "clipped tanh": lambda: cc.Tanh(gamma, coef0).clipped(),
    }[spec["name"]]()


def formulation_of(case, C):
    dual = cc.WolfeDual(C, kernel_of(case), case.fit_intercept)
    return dual.rkhs() if case.model == "rkhs" else getattr(dual, case.model)()


def fit(case):
    """The fitted estimator, or the solution."""
    data, options, start = (case.X, case.y, case.weight), case.options, None
    if case.family == "Classifier":
        return cc.Classifier(formulation_of(case, case.C), **options).fit(*data)
    if case.family == "SVC":
        model = cc.SVC(kernel=kernel_of(case), fit_intercept=case.fit_intercept, **options)
        if case.warm:
            with suppress(cc.CvxclassError):
                model.set_params(C=min(case.C, 1e3) * case.warm, warm_start=True).fit(*data)
        return model.set_params(C=case.C).fit(*data)
    if case.warm:
        with suppress(cc.CvxclassError):
            start = formulation_of(case, min(case.C, 1e3) * case.warm).solve(*data, **options)
    return formulation_of(case, case.C).solve(*data, warm_start=start, **options)


def outputs(case, model):
    """Scores or coordinates of the training rows, after checking predictions against them."""
    if not hasattr(model, "predict"):
        return model.transform(case.X)
    scores, predicted = model.decision_function(case.X), model.predict(case.X)
    best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
    # Subtracting a common term may round two nearly equal scores to the same value.
    chosen = np.searchsorted(case.classes, predicted)
    tied = scores.ndim == 2 and scores[np.arange(len(best)), chosen] == scores.max(axis=1)
    require(((chosen == best) | tied).all(), "predict is not the best score")
    return scores


def fitted_weights(case):
    if case.options.get("class_weight") is None:
        return case.weights
    members = case.y[:, None] == case.classes
    totals = case.weights @ members
    return case.weights * (members @ (totals.mean() / totals))


def binary_problems(case):
    """The rows, signs and bounds of each SVM, in the order of ``solutions_``."""
    weight, members = fitted_weights(case), [1.0 * (case.y == label) for label in case.classes]
    if len(members) > 2 and case.options["multiclass"] == "ovr":
        sides = [2 * own - 1 for own in members]
    else:
        sides = [later - earlier for earlier, later in combinations(members, 2)]
    for y in sides:
        rows = np.flatnonzero(y * weight)
        yield rows, y[rows], case.C * weight[rows]


def geometry_of(case, solution):
    notes = solution.kkt().notes if solution else ()
    clipped = any("was clipped" in note for note in notes)
    if solution is None:
        clipped = case.kernel["name"] == "clipped tanh" or case.X.dtype == np.float32
        clipped &= case.kernel["name"] in ("clipped tanh", "precomputed")
    return Geometry(case, fitted_weights(case), clipped)


def judge_margins(case, model, scores):
    solutions = [model] if case.family == "form" else model.solutions_
    geometry, problems = geometry_of(case, solutions[0]), list(binary_problems(case))
    if case.family == "SVC" and len(problems) > 1 and case.options["multiclass"] != "ovr":
        scores = -model.set_params(decision_function_shape="ovo").decision_function(case.X)
    for p, (solution, (rows, y, upper)) in enumerate(zip(solutions, problems, strict=True)):
        report, lam = solution.kkt(), getattr(solution.formulation, "lam", 0.5)
        answer = {name: solution[name] for name in ("alpha", "c", "b")} | {
            "w": None if geometry.Z is None else solution["w"],
            "f": solution.decision_function(case.X),
            "objective": solution.objective / (2 * lam),
            "floor": report.floor,
            "margin_floor": report.margin_floor,
        }
        f, floor = judge.judge_svm(geometry, rows, y, upper, case.fit_intercept, answer)
        if case.family == "SVC" or scores.ndim == 1:
            values = scores.reshape(len(scores), -1)[rows, p]
            require_within(np.abs(values - f), floor + 1e-12, "the estimator's scores")


def judge_answer(case, model, scores):
    require(model.kkt().ok and np.isfinite(scores).all(), "returned without a certificate")
    judge_margins(case, model, scores)
    return Outcome("certified", f"{case.family}, {case.kernel['name']}")


def judge_refusal(case, error):
    name = case.kernel["name"]
    if isinstance(error, cc.IndefiniteKernel):
        judge.judge_indefinite(Geometry(case, fitted_weights(case)), error.witness)
        return Outcome("IndefiniteKernel", name)
    geometry = geometry_of(case, getattr(error, "solution", None))
    if isinstance(error, cc.NotSeparable):
        holds = (
            judge.overlap_holds(geometry, rows, y, case.fit_intercept, error.witness)
            for rows, y, _ in binary_problems(case)
        )
        require(np.isinf(case.C) and any(holds), "overlap witness")
        return Outcome("NotSeparable", name)
    require(isinstance(error, cc.NotCertified), "refused a solvable problem", repr(error))
    return judge_not_certified(case, geometry, error)


def judge_not_certified(case, geometry, error):
    """Whether rounding hides the optimum itself, or only the solver failed to find it."""
    kind = f"{case.kernel['name']}, {'hard' if np.isinf(case.C) else 'soft'} margin"
    best, problems = error.solution, list(binary_problems(case))
    if best is not None:
        support = np.flatnonzero(best.alpha)
        # The problem that failed is the one whose signs the multipliers have.
        problems = [
            (rows, y, upper)
            for rows, y, upper in problems
            if np.isin(support, rows).all() and (y * best.alpha[rows] == best.c[rows]).all()
        ] or problems
    shares = []
    for problem in problems:
        for where, share in rounding_shares(case, geometry, best, *problem):
            if reference.runs_out(share):
                return Outcome(f"NotCertified, float64 runs out {where}", kind, f"{share:.1e}")
            shares.append(share)
    return Outcome("gave up", kind, f"rounding leaves {max(shares):.1e}. {error}")


def rounding_shares(case, geometry, best, rows, y, upper):
    """Evidence of how much rounding leaves open at the optimum, and where it comes from."""
    b, most = case.fit_intercept, reference.MAX_ROWS
    if len(rows) <= most:
        yield "at the optimum", reference.share_at_optimum(geometry, rows, y, upper, b)
        return
    if best is not None:
        w = None if geometry.Z is None else best["w"]
        yield "at the best point", reference.share_at_point(geometry, rows, best.c[rows], w, b)
    # Leaving rows out can only lower the optimum.
    part = np.random.default_rng(0).permutation(len(rows))[:most]
    sample = (rows[part], y[part], upper[part])
    yield "on a sample of the rows", reference.share_at_optimum(geometry, *sample, b)


def confirmed(case):
    """The model of a case, fitted by itself and judged."""
    try:
        model = fit(case)
    except cc.CvxclassError as error:
        raise Unconfirmed(case, error) from error
    judge_answer(case, model, outputs(case, model))
    return model


def spread_of_answers(case, model):
    """How far rounding lets the decision values of two certified answers to a case differ."""
    solutions, spreads = getattr(model, "solutions_", [model]), []
    geometry = geometry_of(case, solutions[0])
    for solution, (rows, _, _) in zip(solutions, binary_problems(case), strict=True):
        alpha, hidden = solution.alpha[rows], repair_spread(case, solution.alpha[rows])
        if geometry.Z is not None:
            # w is tied to the multipliers only to within the rounding of Σ α y x.
            Z = np.abs(geometry.Z[rows])
            hidden = judge.EPS * (alpha @ Z) @ Z.max(axis=0)
        spreads.append(solution.kkt().margin_floor + float(hidden))
    return max(spreads)


def repair_spread(case, c):
    """A Gram matrix in float32 is made definite, and how depends on the rows that take part."""
    rounded = case.kernel["name"] == "precomputed" and case.X.dtype == np.float32
    return float(np.finfo(np.float32).eps * case.X.max() * np.linalg.norm(c)) if rounded else 0.0


def on_rows(case, rows, **changes):
    """The case on some of its rows."""
    X = case.X[np.ix_(rows, rows)] if case.kernel["name"] == "precomputed" else case.X[rows]
    weight = None if case.weight is None else case.weight[rows]
    return replace(case, X=X, values=case.values[rows], y=case.y[rows], weight=weight, **changes)


def judge_shared_refusal(parts, error):
    """A refusal of many problems at once stands if it does for one of them, the hardest first."""
    parts = list(parts)
    if not isinstance(error, cc.NotCertified):
        for part in (part for part in parts if len(part.y) == len(error.witness)):
            with suppress(judge.Fault):
                return judge_refusal(part, error)
        raise judge.Fault(f"a witness for none of the problems: {error!r}")
    for part in parts:
        try:
            fit(part)
        except cc.NotCertified as alone:
            return judge_refusal(part, alone)
    # At the very end of float64, the path that a solver takes decides whether it arrives.
    outcomes = (judge_refusal(part, cc.NotCertified(str(error))) for part in parts[:4])
    return min(outcomes, key=lambda outcome: outcome.name == "gave up")
