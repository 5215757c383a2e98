"""The native route: a solver for the statement's composite, and the verdict on what it proposes."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.errors import NotSeparable
from cvxclass.engine.answer import Answer
from cvxclass.engine.classifiers import NamedValues, parts_of
from cvxclass.engine.conic.constant import without_cancellation
from cvxclass.engine.provenance import Provenance
from cvxclass.engine.statement import Statement
from cvxclass.model import svm
from cvxclass.model.affine import Valuation
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.faithfulness import faithfulness
from cvxclass.model.score import Score
from cvxclass.model.translation import Translation
from cvxclass.model.transposition import Transposition
from cvxclass.solvers import methods
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.constant import is_constant, noting_constant
from cvxclass.verify.fenchel import composite_report
from cvxclass.verify.report import Condition, KKTReport
from cvxclass.verify.stated import Places
from cvxclass.verify.svm import DEFAULT_TOL, Assessment
from cvxclass.verify.svm_report import svm_report, worst_of

#: The reading and CVXPY compute the same sums in another order, so they differ by rounding only.
READING_TOL = 1e-10
#: A w this small beside the rows that it sums is tried as exactly zero.
CANCELLED = 1e-9


def refusal(statement: Statement) -> str | None:
    """Why no native solver takes the statement, in words that can follow "because"."""
    found = statement.recognised
    if found.form is None or statement.standard is not None:
        return found.obstacle
    return methods.refusal(found.form.composite)


def answers(statement: Statement, options: Options, budget: Budget) -> Iterator[Answer]:
    """The verdict on each candidate in turn."""
    problem, tol = _form(statement).composite, options.tol or DEFAULT_TOL
    start = _start(problem, options.warm_start)
    if (standard := _as_svm(statement)) is not None:
        from cvxclass.engine.svm_native import solve_native

        try:
            alpha = start and _svm_point(statement, start).alpha
            found = solve_native(standard, options, budget, alpha)
        except NotSeparable:
            return  # The conic route proves the same under the statement's own names.
        candidate = _svm_candidate(statement, found.point, found.stages)
        yield judged(statement, candidate, tol, assessment=found.assessment)
        return
    for candidate in methods.candidates(problem, options, budget, start):
        constant = _without_weights(problem, candidate)
        if constant is not None and (answer := judged(statement, constant, tol)).report.ok:
            yield answer
        yield judged(statement, candidate, tol)


def _form(statement: Statement) -> Translation | Transposition:
    form = statement.recognised.form
    assert form is not None
    return form


def candidate_of(problem: Composite, answer: Answer) -> Candidate | None:
    """The candidate behind an answer of this route, if it fits the problem."""
    z, u = (answer.witness.get(name, np.zeros(0)) for name in ("point", "multipliers"))
    ends = np.cumsum([len(term.offset) for term in problem.terms])
    if z.shape != problem.ridge.shape or u.shape != (ends[-1],):
        return None
    return Candidate(z, tuple(np.split(u, ends[:-1])), answer.report.stages)


def _start(problem: Composite, earlier: Any) -> Candidate | None:
    if isinstance(earlier, Candidate | None):
        return earlier
    if not isinstance(earlier, Answer):
        raise ValueError(
            f"warm_start must be an earlier solution of the same statement, not {earlier!r}. "
            "Leave it out to start from zero."
        )
    return candidate_of(problem, earlier)


def _without_weights(problem: Composite, candidate: Candidate) -> Candidate | None:
    """The candidate with W = 0, if a ridge makes W a sum of rows and that sum all but cancels."""
    W = problem.weights(candidate.z)
    if not W.any() or not problem.ridge[0]:
        return None
    c, lengths = problem.coefficients(candidate.multipliers), np.sqrt(problem.space.diagonal)
    if problem.implicit:
        rows = np.argsort(-lengths)[:8]
        size = np.abs(problem.space.times(W, rows)).max() / lengths.max()
    else:
        size = np.linalg.norm(W)
    if problem.ridge[0] * size > CANCELLED * (lengths @ np.abs(c)).max():
        return None
    z = np.where(
        np.abs(candidate.z) > CANCELLED * lengths.max() ** 2 * np.abs(c).sum(), candidate.z, 0
    )
    z[: W.size] = 0
    return candidate._replace(z=z)


def _as_svm(statement: Statement) -> svm.SVM | None:
    """The standard SVM, if the statement is that problem in its primal form."""
    form, standard = _form(statement), statement.standard
    if standard is None or isinstance(form, Transposition) or form.reading.sign < 0:
        return None
    return svm.SVM(form.data, standard.C, standard.fit_intercept)


def _svm_candidate(statement: Statement, point: svm.Point, stages: tuple[str, ...]) -> Candidate:
    standard, data = statement.standard, statement.data
    assert standard is not None
    W = next((v for v in (point.w, point.c) if v is not None), None)
    if W is None:
        space: Any = _form(statement).composite.space
        W = data.y * point.alpha
        W = W if _form(statement).composite.implicit else space.combine(W)[0]
    terms = zip(_form(statement).composite.terms, standard.rows, strict=True)
    multipliers = [t.function.feasible(standard.scale * point.alpha[rows]) for t, rows in terms]
    z = np.append(W, [point.offset] * standard.fit_intercept)
    return Candidate(z, tuple(multipliers), stages)


def _svm_point(statement: Statement, candidate: Candidate) -> svm.Point:
    standard, problem = statement.standard, _form(statement).composite
    assert standard is not None
    alpha, W = np.empty(statement.data.n), problem.weights(candidate.z)[:, 0]
    alpha[np.concatenate(standard.rows)] = np.concatenate(candidate.multipliers) / standard.scale
    offset = float(candidate.z[-1]) if standard.fit_intercept else 0.0
    return svm.Point(alpha, offset, *((None, W) if problem.implicit else (W, None)))


def judged(
    statement: Statement,
    candidate: Candidate,
    tol: float,
    *,
    given: Mapping[str, Floats] | None = None,
    assessment: Assessment | None = None,
) -> Answer:
    """Certify a candidate on the composite, check the reading, and name the parts.

    ``given`` has variables that are judged as they are, in place of their best values.
    """
    form, places = _form(statement), statement.places(statement.recognised)
    reading, data = form.reading, statement.data
    report, F = _certificate(statement, candidate, tol, assessment)
    with np.errstate(all="ignore"):
        point = form.point(candidate, F)
        if fixed := {reading.variables[k]: np.ravel(v) for k, v in (given or {}).items()}:
            point = point.without(fixed)
            point.update(fixed)
        checks = list(_as_stated(statement, candidate, F, point, tol, places))
        values = named_values(statement, candidate, point)
    function = _classifier(
        statement, values, constant=not form.composite.weights(candidate.z).any()
    )
    added = {k: v for k, v in parts_of(function, data).items() if k not in values}
    primal, dual = report.primal, report.dual
    primal, dual = (-dual, -primal) if isinstance(form, Transposition) else (primal, dual)
    report = dataclasses.replace(
        report,
        checks=(*checks, *report.checks),
        primal=reading.sign * primal + 0.0,
        dual=reading.sign * dual + 0.0,
        maximises=reading.sign < 0,
        point_columns=report.point_columns or partial(places.columns, dict(values)),
    )
    return Answer(
        formulation=statement.formulation,
        objective=report.primal,
        solver="native",
        function=function,
        values={**values, **added},
        per_row=places.per_row | (added.keys() & {"c"}),
        report=noting_constant(report, function),
        provenance=Provenance.of(data),
        data=data,
        tol=tol,
        witness={"point": candidate.z, "multipliers": np.concatenate(candidate.multipliers)},
    )


def _classifier(statement: Statement, values: NamedValues, *, constant: bool) -> Any:
    """The formulation's function. At W = 0, one that adds up rows itself has only rounding left."""
    data = _form(statement).data.without_symbol()
    function = statement.formulation.classifier(data, values)
    if not constant or is_constant(function):
        return function

    def classifier(moved: Mapping[str, Any]) -> Any:
        named = NamedValues(moved, values.variables, statement)
        named.deferred = values.deferred
        return statement.formulation.classifier(data, named)

    return without_cancellation(classifier, values, data, CANCELLED)


def _certificate(
    statement: Statement, candidate: Candidate, tol: float, assessment: Assessment | None
) -> tuple[KKTReport, Floats]:
    """The report on the composite, and the scores."""
    form, title, stages = _form(statement), statement.title, candidate.stages
    if (problem := _as_svm(statement)) is None:
        names = [term.function.name for term in form.composite.terms]
        return composite_report(
            form.composite, candidate, tol, names=names, title=title, stages=stages
        )
    assessment = assessment or Assessment(problem, _svm_point(statement, candidate), tol)
    scale = statement.standard.scale  # type: ignore[union-attr]
    notes = (f"This is the standard SVM at C = {problem.C:.6g}, in whose terms α is shown.",)
    report = svm_report(problem, assessment, title, scale=scale, stages=stages, notes=notes)
    return report, assessment.values.f[:, None]


def _as_stated(
    statement: Statement,
    candidate: Candidate,
    F: Floats,
    point: Valuation,
    tol: float,
    places: Places,
) -> Iterator[Condition]:
    """The conditions that tie the composite to the statement."""
    found = faithfulness(_form(statement), statement.recognised.program, candidate, F, point)
    for name, violation in found.constraints.items():
        where = places.of(name, statement.recognised.program.constraints[name].shape)
        allowed = np.full(len(violation), 10 * tol)
        yield worst_of(f"{name} feasibility", "holds", violation, allowed, where)
    yield Condition("objective", "as CVXPY evaluates it", found.objective, 10 * tol)
    yield Condition("reading", "agrees with CVXPY elsewhere", found.reading, READING_TOL)
    yield Condition("slacks", "the Lagrangian is the same", found.lagrangian, tol + READING_TOL)


def named_values(statement: Statement, candidate: Candidate, point: Valuation) -> NamedValues:
    """The variables and multipliers by name, with the classifier that the score gives."""
    form, program = _form(statement), statement.recognised.program
    reading = form.reading
    values = {k: point[s].reshape(reading.shapes[s]) + 0.0 for k, s in reading.variables.items()}
    for name, constraint in program.constraints.items():
        shape = -1 if type(constraint).__name__ == "SOC" else constraint.shape
        values[name] = reading.multipliers[name].at(point).reshape(shape) + 0.0
    named = NamedValues(values, reading.variables, statement)
    if isinstance(form, Transposition) or form.layout.scores is None:
        return named
    if (deferred := _weights_name(form)) is not None:
        del named[deferred]
        named.deferred = partial(coordinates, statement, candidate.z)
    if isinstance(score := statement.recognised.score, Score):
        named.function = _function(form.composite, candidate.z, score, point)
    return named


def _weights_name(form: Translation | Transposition) -> str | None:
    """The variable that holds coordinates in a kernel's space, if those were never computed."""
    if isinstance(form, Transposition) or not form.data.symbolic:
        return None
    (source,) = form.layout.scores.inner.parts  # type: ignore[union-attr]
    return source.name if source in form.reading.shapes else None


def coordinates(statement: Statement, z: Floats, wanted: str | None) -> dict[str, Floats]:
    """That variable, by name. It takes the whole Gram matrix, so it waits until it is wanted."""
    form = _form(statement)
    if (name := _weights_name(form)) is None or wanted not in (None, name):
        return {}
    w = form.data.without_symbol().X.T @ form.composite.weights(z)
    shape = form.reading.shapes[form.reading.variables[name]]
    return {name: w[:, 0] if len(shape) == 1 else w if shape[0] == form.data.d else w.T}


def _function(problem: Composite, z: Floats, score: Score, point: Valuation) -> Any:
    space: Any = problem.space
    W = score.factor * problem.weights(z)
    b: Any = score.intercept.at(point)
    if getattr(space, "centre", None) is not None:
        b = score.intercept.constant + score.factor * z[problem.intercept]
    W, b = (W[:, 0], float(b[0])) if problem.columns == 1 else (W, b)
    return (space.expansion if problem.implicit else space.hyperplane)(W + 0.0, b + 0.0)
