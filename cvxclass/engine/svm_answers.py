"""Between the names of a built-in form and the points that the certificate judges."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cvxclass.core.arrays import EPS, Floats, as_vector
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.answer import Answer, Proposal
from cvxclass.engine.classifiers import parts_of
from cvxclass.engine.provenance import Provenance
from cvxclass.kernels.functions import Hyperplane
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.options import Options
from cvxclass.verify.as_given import as_given
from cvxclass.verify.constant import NOTE, is_constant, noting_constant
from cvxclass.verify.squared_loss import squared_loss_report
from cvxclass.verify.svm import DEFAULT_TOL, Assessment, evaluate, with_best_offset
from cvxclass.verify.svm_report import BoundedReport, svm_report

if TYPE_CHECKING:
    from cvxclass.formulations.standard import StandardForm

PER_ROW = frozenset({"alpha", "beta", "c", "mu", "surplus", "xi"})


@dataclasses.dataclass(frozen=True)
class Proposed:
    """A point with its history, and its assessment if a solver has already had one made."""

    point: Point
    solver: str
    stages: tuple[str, ...]
    proposal: Proposal | None = None
    assessment: Assessment | None = None
    #: Which of the assessment's problems this is.
    index: int = 0
    notes: tuple[str, ...] = ()
    #: The solver's own values by name, if it is those that are returned.
    raw: Mapping[str, Any] | None = None
    #: The slacks, if they were given and so must be judged too.
    xi: Floats | None = None


def judge(
    form: "StandardForm", problem: SVM, answer: Proposed, tol: float
) -> tuple[BoundedReport, Assessment | None]:
    """The report on an answer."""
    title, scale = f"{form!r} on {problem.data.n:,} rows", form.objective_scale()
    notes = answer.notes
    if hasattr(form, "lam"):
        notes += (
            f"α and the conditions are on the C scale: those of the same problem written with "
            f"C = 1/(2λN) = {problem.C:.6g}.",
        )
    if not form.hinge:
        point, stages = answer.point, answer.stages
        return squared_loss_report(problem, point, tol, title, scale, stages, notes), None
    assessment = answer.assessment or Assessment(problem, answer.point, tol)
    extras: dict[str, Any] = {"index": answer.index, "stages": answer.stages, "notes": notes}
    report = svm_report(problem, assessment, title, scale=scale, **extras)
    return as_given(report, problem, assessment, answer.index, scale, answer.xi), assessment


def answer_from(form: "StandardForm", problem: SVM, answer: Proposed, tol: float) -> Answer:
    """Judge an answer and name its parts."""
    data, point, scale = problem.data, answer.point, form.objective_scale()
    report, assessment = judge(form, problem, answer, tol)
    function = problem.function(point)
    values: dict[str, Any] = {"w": function.w} if isinstance(function, Hyperplane) else {}
    values["b"] = float(function.b) + 0.0
    # With w = 0, y α still serves as c: its terms cancel, and the function leaves them out.
    own_c = point.c is not None and point.c.any()
    values["c"] = point.c if own_c else problem.y * point.alpha + 0.0
    if assessment is not None:
        part = assessment.blocks[answer.index]
        beyond = assessment.margin[part] - 1
        beyond[np.abs(beyond) <= 10 * min(tol, DEFAULT_TOL) + assessment.error[part]] = 0
        values |= {"alpha": point.alpha, "xi": np.maximum(-beyond, 0) + 0.0}
        values["surplus"] = np.maximum(beyond, 0)
        if not problem.hard:
            values["mu"] = scale * (problem.upper - point.alpha)
        if hasattr(form, "lam"):
            values["beta"] = scale * point.alpha
    values |= {k: np.array(v) for k, v in (answer.raw or {}).items()}
    if problem.centred_on is not None:
        # The statement's b and c go with the centred Gram matrix; these go with the kernel.
        values |= {"b": float(function.b)} if point.c is None else parts_of(function, data)
    return Answer(
        formulation=form,
        objective=report.dual if form.maximises else report.primal,
        solver=answer.solver,
        function=function,
        values=values,
        per_row=PER_ROW,
        report=noting_constant(report, function),
        provenance=Provenance.of(data),
        data=data,
        tol=tol,
        proposal=answer.proposal,
        witness={"alpha": point.alpha} if own_c else {},
    )


def point_from_values(
    form: "StandardForm", problem: SVM, values: Mapping[str, Any], rescaled: Data | None = None
) -> Point:
    """The point in a solved program, which was stated on ``rescaled`` rows if those are given."""
    unit = None if rescaled is None else rescaled.unit
    space, length = problem.space, unit or 1.0
    w = np.asarray(values["w"]) / length if "w" in values else None
    c = np.asarray(values["c"]) / length**2 if "c" in values and w is None else None
    if w is not None and rescaled is not None and rescaled.wide:
        w = rescaled.span[0] @ w
    if w is not None and not isinstance(space, FeatureSpace):
        # The factor must be the one that stated the problem, which a native attempt does not share.
        c, w = cast(KernelSpace, problem.data.space).coefficients(w), None
    alpha = np.zeros(len(problem.y))
    if "beta" in values:
        # In rescaled units every form is solved on the C scale.
        alpha = values["beta"] / (length**2 if unit else form.objective_scale())
    elif "alpha" in values:
        alpha = values["alpha"] / length**2
    point = Point(alpha, float(values.get("b", 0.0)), w, c)
    point = _centred(problem, point) if unit is None else point
    if form.hinge:
        return point
    margin = problem.y * (evaluate(problem, point).f + point.offset)
    return dataclasses.replace(point, alpha=2 * problem.upper * (1 - margin))


def _centred(problem: SVM, point: Point) -> Point:
    """A point whose intercept is in the user's coordinates, moved to those of the space."""
    space = problem.space
    if not isinstance(space, FeatureSpace) or space.centre is None:
        return point
    w = evaluate(problem, point).w
    error = EPS * (abs(point.offset) + 2 * float(np.abs(space.centre) @ np.abs(w)))
    return dataclasses.replace(point, offset=point.offset + space.centre @ w, offset_error=error)


def adopt(form: "StandardForm", data: Data, program: Program) -> Answer:
    """The values in a program that the user solved."""
    problem, values, stats = form.problem_on(data), program.values(), program.problem.solver_stats
    solver = stats.solver_name if stats else "given"
    point = point_from_values(form, problem, values)
    answer = Proposed(point, solver, (f"{solver}, run by the caller",), raw=values)
    return answer_from(form, problem, answer, DEFAULT_TOL)


def point_of(solution: Answer, problem: SVM) -> Point:
    """A solution's point, for a problem on the same rows."""
    values, function = solution.values, solution.function
    alpha = solution.witness.get("alpha", values.get("alpha", problem.y * values["c"]))
    if isinstance(function, Hyperplane):
        return Point(alpha, function.offset, function.w)
    if is_constant(function):
        return Point(alpha, values["b"], None, np.zeros(len(alpha)))
    c = values["c"] if solution.witness else None
    return Point(alpha, values["b"] + problem.kernel_shift(alpha, c), None, c)


def again(form: "StandardForm", solution: Answer) -> Answer:
    """An earlier answer's point, judged anew."""
    problem = form.problem_on(solution.training_data())
    point = point_of(_recentred(solution), problem)
    proposed = Proposed(point, solution.solver, solution.report.stages)
    return answer_from(form, problem, proposed, solution.tol)


def _recentred(solution: Answer) -> Answer:
    """The same function, measured from the centre that the certificate uses."""
    function, space = solution.function, solution.training_data().samples.space
    if not (isinstance(function, Hyperplane) and isinstance(space, FeatureSpace)):
        return solution
    ours, theirs = (0.0 if c is None else c for c in (space.centre, function.centre))
    offset = function.offset + np.sum((ours - theirs) * function.w)
    return dataclasses.replace(solution, function=space.hyperplane(function.w, offset))


def stated_values(form: "StandardForm", solution: Answer, name: str | None) -> dict[str, Any]:
    """The stored values, with those that only the stated problem needs."""
    values = dict(solution.values)
    if "w" in values and hasattr(form, "lam"):
        values.setdefault("link", np.zeros(len(values["w"])))
    has_w = not form.maximises and not hasattr(form, "lam")
    if has_w and "w" not in values and name in (None, "w"):
        w = solution.training_data().X.T @ values["c"]
        values["w"] = np.zeros_like(w) if is_constant(solution.function) else w
    if name is None and (problem := form.problem_on(solution.training_data())).centred_on:
        # The statement's b goes with the centred Gram matrix.
        values["b"] = point_of(solution, problem).offset
    return values


def check(
    form: "StandardForm",
    data: Data,
    given: dict[str, Any],
    options: Options,
    best_alpha: Callable[[], tuple[Floats, str]],
) -> BoundedReport:
    """Judge a point from elsewhere, after supplying whatever it leaves out."""
    problem, notes = form.problem_on(data), []
    _require_classifier(form, data, given)
    w = as_vector("w", given["w"], data.d, "feature") if "w" in given else None
    c, alpha = (_per_row(data, name, given) for name in ("c", "alpha"))
    # A row of weight zero pays nothing for its slack, so any will do there.
    xi = as_vector("xi", given["xi"], len(data.samples))[data.rows] if "xi" in given else None
    if alpha is None:
        alpha, source = best_alpha()
        notes.append(f"No multipliers were given, so the point is checked against {source}.")
    point, tol, assessment = Point(alpha, 0.0, w, c), options.tol or DEFAULT_TOL, None
    if c is not None and problem.centred_on is not None:
        problem.centred_on.require_balance(c, 10 * tol)
    if "b" in given:
        b = float(as_vector("b", given["b"], 1, "problem")[0])
        if b and not form.fit_intercept:
            raise ValueError(f"b = {b:g} was given, but fit_intercept=False fixes it at 0.")
        point = _centred(
            problem, dataclasses.replace(point, offset=b + problem.kernel_shift(alpha, c))
        )
    elif form.fit_intercept:
        notes.append("No b was given, so the best one for this w is used.")
        values = evaluate(problem, point)
        if form.hinge:
            point = with_best_offset(problem, point, values)
            assessment = Assessment(problem, point, tol, values)
        else:
            offset = np.average(problem.y - values.f, weights=data.weight)
            point = dataclasses.replace(point, offset=float(offset))
    answer = Proposed(point, "given", (), assessment=assessment, notes=tuple(notes), xi=xi)
    report = judge(form, problem, answer, tol)[0]
    of_f = w if w is not None else c if c is not None else alpha
    return report if of_f.any() else dataclasses.replace(report, notes=(*report.notes, NOTE))


def _require_classifier(form: "StandardForm", data: Data, given: dict[str, Any]) -> None:
    names = ["w", "b", "c"] + ["alpha"] * form.hinge
    names += ["xi"] * (form.hinge and np.inf > form.problem_on(data).C)
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"check takes {', '.join(names)} for this problem, not {unknown[0]}.")
    if given.keys() <= {"b", "xi"}:
        raise ValueError("The point does not determine a classifier. Pass w, alpha or c.")
    if "w" in given and "c" in given:
        raise ValueError("w and c each determine the classifier. Pass one of them.")
    if "w" in given and not data.linear:
        raise ValueError(
            f"With {data.kernel!r}, w lies in the kernel's feature space. Pass alpha or c."
        )


def _per_row(data: Data, name: str, given: dict[str, Any]) -> Floats | None:
    if name not in given:
        return None
    if 0 < (size := np.size(given[name])) < len(data.samples) and np.shape(given[name]) == (
        1,
        size,
    ):
        raise ValueError(
            f"{name} must have one value per row of X ({len(data.samples)}), but its shape is "
            f"{(1, size)}. If it is scikit-learn's dual_coef_, that holds yα for the support "
            "vectors only. Start from zeros, and set alpha[model.support_] = "
            "abs(model.dual_coef_[0])."
        )
    values = as_vector(name, given[name], len(data.samples))
    if len(stray := np.setdiff1d(np.flatnonzero(values), data.rows)):
        raise ValueError(
            f"{name} is not zero at row {stray[0]}, whose weight is zero. Such a row is not part "
            "of the problem, so set its entry to 0."
        )
    return values[data.rows]
