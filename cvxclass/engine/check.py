"""The one check: a point from elsewhere is completed, and judged as it was given."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified, NotSeparable
from cvxclass.core.program import Program
from cvxclass.engine import native, plan, svm_answers
from cvxclass.engine.conic import checks as conic
from cvxclass.engine.diagnosis.search import copied, diagnose
from cvxclass.engine.diagnosis.trial import Trial
from cvxclass.engine.duals import conic_dual_of, with_primal
from cvxclass.engine.formulas import with_formulas
from cvxclass.engine.formulated import settled
from cvxclass.engine.given import per_row, read_given
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.engine.statement import Statement
from cvxclass.model.faithfulness import auxiliary_values
from cvxclass.model.translation import Translation
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import DEFAULT_TOL, ConicReport
from cvxclass.verify.integer import IntegerReport
from cvxclass.verify.report import PRECISION_LIMIT, KKTReport


def check(formulation: Any, data: Data, given: dict[str, Any], options: Options) -> KKTReport:
    """The report on the given variables and multipliers, which can say why they fail."""
    statement = Statement(formulation, data)
    if (fallback := conic_dual_of(formulation)) is not None:
        # The conic dual has the names that the derivation eliminates.
        program = statement.explicit.program
        if not given.keys() <= {*program.variables, *program.constraints}:
            formulation, statement = fallback, Statement(fallback, data)
    report = with_formulas(judged(statement, given, options), formulation, data)
    if report.ok or isinstance(report, IntegerReport):
        return report
    return dataclasses.replace(report, diagnose=diagnosis_of(formulation, data, given))


def diagnosis_of(
    formulation: Any, data: Data, given: Mapping[str, Any], optimum: Solution | None = None
) -> Callable[[], str | None]:
    """A function that names the mistake in a point. Nothing is searched until it is called."""
    own = Trial(settled(formulation, data), data, judged, known=optimum)
    return partial(diagnose, own, copied(own, given))


def judged(statement: Statement, given: dict[str, Any], options: Options) -> KKTReport:
    """The certificate alone."""
    if statement.known:
        form, data = statement.formulation, statement.data
        return svm_answers.check(form, data, given, options, lambda: _best_alpha(form, data))
    tol, small = options.tol or DEFAULT_TOL, plan.is_small(statement)
    if not small and (report := _on_composite(statement, given, tol)) is not None:
        return report
    report = conic.check(statement, given, tol)
    # Where the conic form proves no bound, the native route may, as it does for ``solve``.
    undecided = isinstance(report, ConicReport) and (
        report.suboptimality == np.inf or report.floor > PRECISION_LIMIT
    )
    if undecided and not report.ok and small:
        other = _on_composite(statement, given, tol)
        return report if other is None else other
    return report


def adopt(statement: Statement, program: Program) -> Solution:
    """The values in a program that the user solved, judged as they stand."""
    if statement.known:
        return Solution.of(svm_answers.adopt(statement.formulation, statement.data, program))
    fresh = Statement(statement.formulation, statement.data)
    return Solution.of(with_primal(fresh, conic.adopt(fresh, program)))


def _best_alpha(form: Any, data: Data) -> tuple[Floats, str]:
    """The best multipliers of a standard form that can be found, and words for what they are."""
    try:
        solution = solve(form, data, Options())
    except NotSeparable:
        return np.zeros(data.n), "zeros: the classes overlap, so no point has a hard margin"
    except NotCertified as failure:
        # Any multipliers give a true bound, so the best that were found will do.
        if failure.solution is None:
            return np.zeros(data.n), "zeros, since no solver found any"
        alpha = data.y * failure.solution.values["c"]
        return alpha, "the best that were found, which are not certified themselves"
    return data.y * solution.values["c"], "optimal ones"


def _on_composite(statement: Statement, given: Mapping[str, Any], tol: float) -> KKTReport | None:
    """The Fenchel gap of a whole classifier against optimal multipliers, where that applies."""
    found, data = statement.recognised, statement.data
    form = found.form
    if native.refusal(statement) or not isinstance(form, Translation) or form.spans:
        return None
    problem, variables = form.composite, form.reading.variables
    given, shapes = dict(given), {k: v.shape for k, v in found.program.variables.items()}
    c = given.pop("c", None) if problem.implicit and "c" not in shapes else None
    needed = {source.name for source in form.layout.places} & shapes.keys()
    if problem.implicit:
        needed -= {source.name for source in form.layout.scores.inner.parts}  # type: ignore[union-attr]
        if c is None or getattr(problem.space, "centred_on", None) or "w" in given:
            return None
    if given.keys() - shapes.keys() or needed - given.keys():
        return None
    point = read_given(given, shapes, statement.places(found)) if given else {}
    answers = native.answers(statement, Options(), Budget(Options()))
    if (best := next((answer for answer in answers if answer.report.ok), None)) is None:
        return None
    optimum = native.candidate_of(problem, best)
    assert optimum is not None
    z = form.located({variables[name]: value.ravel() for name, value in point.items()}, optimum.z)
    if c is not None:
        problem.weights(z)[:] = per_row(data, "c", c, problem.shape)
    candidate = optimum._replace(z=z, stages=())
    if any(source in form.layout.places for source in form.reading.auxiliaries):
        at = form.point(candidate, problem.scores(z))
        at.update((variables[name], value.ravel()) for name, value in point.items())
        z = form.located(auxiliary_values(form.reading, found.program, at), z)
    return native.judged(statement, candidate._replace(z=z), tol, given=point).report
