"""The audit of a linear model that keeps no multipliers."""

import dataclasses
import math
from typing import Any

import numpy as np

from cvxclass.analysis.audit.report import Finding
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.engine import native
from cvxclass.engine.check import diagnosis_of
from cvxclass.engine.statement import Statement
from cvxclass.formulations.variants.penalised import PenalisedLinear
from cvxclass.kernels.functions import Hyperplane
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.translation import Translation
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.report import Condition

#: The gap at which a model counts as optimal.
LINEAR_TOL = 1e-7
SEPARABLE = (
    "The classes are separable and nothing is penalised, so no optimum exists: the loss falls "
    "towards 0 as w grows. The comparison is with a w that separates them."
)


def audit_linear(
    form: PenalisedLinear, data: Data, w: Floats, b: Floats, tol: float | None
) -> Finding:
    """Judge the columns of w and their intercepts b against the dual bound at the optimum."""
    given = Hyperplane(w, b) if form.multiclass else Hyperplane(w[:, 0], b[0])
    statement, notes = Statement(form, data), []
    problem, z = _located(statement, w, b)
    objective = problem.objective(z, F := problem.scores(z))
    if math.inf == form.C and (best := _separating(form, data, given)) is not None:
        optimum = bound = 0.0
        notes.append(SEPARABLE)
    else:
        # Finding which weights are not zero is most of the work, and the model nearly knows.
        warm = form.shares()[0] and not form.multiclass
        best, optimum, bound = _optimum(statement, _start(problem, z, F) if warm else None)
        best = _nearest(form, best, given)
        if form.shares()[1] == 0:
            notes.append("Without an L2 penalty several w may be optimal; the distance is to one.")
    gap = (objective - bound) / objective if objective else 1.0
    point = {"w": given.w} | ({"b": b} if form.fit_intercept else {})
    return Finding(
        formulation=form.plainest(),
        rows=data.rows,
        checks=(Condition("gap", "(P − D) / P = 0", abs(gap), tol or LINEAR_TOL),),
        objective=objective,
        optimum=min(optimum, objective),
        gap=gap,
        looseness=(tol or LINEAR_TOL) / LINEAR_TOL,
        distance=float(np.linalg.norm(given.w - best.w)) if optimum else math.inf,
        function=given,
        optimal_function=best,
        notes=tuple(notes),
        # Unpenalised weights have no optimum to compare with, or have many.
        diagnose=diagnosis_of(form, data, point) if math.inf > form.C else None,
    )


def _located(statement: Statement, w: Floats, b: Floats) -> tuple[Composite, Floats]:
    """The composite, and the model as a point of it."""
    read = statement.recognised.form
    assert isinstance(read, Translation)
    problem, variables = read.composite, read.reading.variables
    values = {variables[k]: part.ravel() for k, part in (("w", w), ("b", b)) if k in variables}
    return problem, read.located(values, np.zeros(len(problem.ridge)))


def _start(problem: Composite, z: Floats, F: Floats) -> Candidate:
    terms: Any = problem.terms
    return Candidate(z, tuple(t.function.slope(t.argument(z, F)) for t in terms))


def _optimum(statement: Statement, start: Candidate | None) -> tuple[Any, float, float]:
    """An optimal function, its objective, and the lower bound that certifies it."""
    for warm_start in (None,) if start is None else (start, None):
        options = Options(tol=LINEAR_TOL / 10, warm_start=warm_start)
        for answer in native.answers(statement, options, Budget(options)):
            if answer.report.ok:
                return answer.function, answer.report.primal, answer.report.dual
    raise NotCertified(
        f"The optimum of {statement.formulation!r} could not be certified, so there is nothing to "
        "measure the model against. Scale the features or lower C."
    )


def _separating(form: PenalisedLinear, data: Data, given: Hyperplane) -> Any:
    """A function under which every row's own class scores strictly highest, if one is found."""

    def separates(function: Any) -> bool:
        F = function(data.X)
        if F.ndim == 1:
            return bool((data.y * F > 0).all())
        return bool(((F[np.arange(data.n), data.labels, None] <= F).sum(axis=1) == 1).all())

    if separates(given):
        return given
    # With no penalty, the least hinge loss is zero just when the classes are separable.
    hinge = dataclasses.replace(form, loss="crammer_singer" if form.multiclass else "hinge")
    answers = native.answers(Statement(hinge, data), options := Options(), Budget(options))
    answer = next(answers, None)
    return answer.function if answer and separates(answer.function) else None


def _nearest(form: PenalisedLinear, best: Hyperplane, given: Hyperplane) -> Hyperplane:
    """Adding one function to every class's score costs only its penalty. Take the model's."""
    w, b = best.w, best.b
    if form.multiclass and math.inf == form.C:
        w = w + (given.w - w).mean(axis=1, keepdims=True)
    if form.multiclass and not form.penalises_b:
        b = b + np.mean(given.b - b)
    return Hyperplane(w, b)
