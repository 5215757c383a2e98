"""One case, put to the library through its public interface and handed to the judges."""

import pickle
import signal
import warnings
from contextlib import contextmanager, suppress
from itertools import combinations

import numpy as np
import stress_judge as judge
import stress_judge_statistics as statistics
import stress_reference as reference
import stress_variants as variants
from scipy.spatial.distance import cdist
from stress_judge import Fault, Geometry, Outcome, require, require_within

import cvxclass as cc

#: Outcomes that break a promise.
FAILURES = ("wrong", "crash", "hang", "gave up")


class Hang(BaseException):
    """The fit used up its processor time."""


@contextmanager
def guarded(seconds):
    """Turn warnings into errors, and stop after this much processor time."""

    def stop(*_):
        raise Hang

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with warnings.catch_warnings(record=True) as escaped:
            warnings.simplefilter("always")
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
        # scikit-learn doubts that y holds classes when most of its values are distinct.
        escaped = [w for w in escaped if "number of unique classes" not in str(w.message)]
        for warning in escaped[:1]:
            raise Fault(f"warning: {warning.message} ({warning.filename}:{warning.lineno})")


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
    if case.family == "variant":
        return variants.formulation_of(case, kernel_of(case))
    dual = cc.WolfeDual(C, kernel_of(case), case.fit_intercept)
    return dual.rkhs() if case.model == "rkhs" else getattr(dual, case.model)()


def fit(case):
    """The fitted estimator, or the solution."""
    data, options, start = (case.X, case.y, case.weight), case.options, None
    if case.family == "statistics":
        return getattr(cc, case.model)(**options).fit(*data[: 1 if case.model == "PCA" else 3])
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
    chosen = np.searchsorted(np.unique(case.y), predicted)
    tied = scores.ndim == 2 and scores[np.arange(len(best)), chosen] == scores.max(axis=1)
    require(((chosen == best) | tied).all(), "predict is not the best score")
    return scores


def fitted_weights(case):
    weight, labels = case.weights, np.unique(case.y, return_inverse=True)[1]
    if case.options.get("class_weight") is None:
        return weight
    totals = np.bincount(labels, weight)
    return weight * (totals.mean() / totals)[labels]


def binary_problems(case):
    """The rows, signs and bounds of each SVM, in the order of ``solutions_``."""
    classes, labels = np.unique(case.y, return_inverse=True)
    weight, k = fitted_weights(case), len(classes)
    if k > 2 and case.options["multiclass"] == "ovr":
        sides = [np.where(labels == c, 1.0, -1.0) for c in range(k)]
    else:
        sides = [(labels == j) - 1.0 * (labels == i) for i, j in combinations(range(k), 2)]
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


def judge_model(case, model, scores):
    report = model.kkt()
    if not report.ok and case.family == "statistics":
        return Outcome("gave up", case.model, str(report.failed))
    require(report.ok and np.isfinite(scores).all(), "returned without a certificate")
    if case.family == "statistics":
        special = {"PCA": statistics.judge_pca, "Fisher": statistics.judge_fisher}
        doubt = special.get(case.model, statistics.judge_gaussian)(case, model, scores)
        return Outcome("certified", f"{case.model}, {doubt}" if doubt else case.model)
    if case.family == "variant":
        return variants.judge_answer(case, geometry_of(case, model), model)
    judge_margins(case, model, scores)
    return Outcome("certified", f"{case.family}, {case.kernel['name']}")


def judge_refusal(case, error):
    name = case.kernel["name"]
    if isinstance(error, cc.IndefiniteKernel):
        judge.judge_indefinite(Geometry(case, fitted_weights(case)), error.witness)
        return Outcome("IndefiniteKernel", name)
    if case.family == "variant":
        require(isinstance(error, cc.NotCertified), "refused a solvable problem", repr(error))
        return variants.judge_refusal(case, geometry_of(case, error.solution), error)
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


def attempt(case, seconds):
    with guarded(seconds):
        try:
            model = fit(case)
        except cc.CvxclassError as error:
            return error, type(error)
        return model, outputs(case, model)


def trial(case, seconds=60.0):
    """What became of one case."""
    before = pickle.dumps((case.X, case.y, case.weight))
    try:
        result, scores = attempt(case, seconds)
        require(pickle.dumps((case.X, case.y, case.weight)) == before, "inputs changed")
        if case.repeat:
            require(np.array_equal(attempt(case, seconds)[1], scores), "a second fit differs")
        with np.errstate(all="ignore"):
            if isinstance(result, Exception):
                return judge_refusal(case, result)
            return judge_model(case, result, scores)
    except Hang:
        return Outcome("hang", case.family)
    except Fault as fault:
        return Outcome("wrong", *str(fault).split(": ", 1))
    except Exception as error:
        return Outcome("crash", type(error).__name__, str(error))
