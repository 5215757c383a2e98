"""Leave-one-out by plain refits, for the rows and models that have no shortcut."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier

from cvxclass.analysis.same_classifier import as_expression
from cvxclass.core.arrays import Indices
from cvxclass.core.data import Data
from cvxclass.core.errors import CvxclassError
from cvxclass.engine.formulated import is_built_in_form, is_built_in_svm
from cvxclass.engine.recheck import stated_values
from cvxclass.engine.solution import Solution
from cvxclass.engine.statement import Statement
from cvxclass.estimators.folds import GivenRows
from cvxclass.estimators.svc import SVC
from cvxclass.formulations.base import Formulation
from cvxclass.gaussian.statistics import class_order, read_cost
from cvxclass.model.recognition import Recognised
from cvxclass.model.score import Score
from cvxclass.solvers.options import Options

#: A stated problem's objective is as good as the optimum within this share of it.
AS_GOOD = 1e-7


class Refit(NamedTuple):
    """What a model trained without a row says of it: a label, or else the least and greatest f."""

    label: Any = None
    ends: Any = None
    gap: float = np.nan
    #: Whether another optimal b was found to give f = 0, where the ends are not known.
    tied: bool = False
    method: str = "refit"


def solve_without(form: Formulation, data: Data, options: Options, rows: Indices) -> list[Refit]:
    """The outcome of each of the rows, from a certified solve without it."""
    samples, results, solver = data.samples, [], "native" if is_built_in_svm(form) else None
    for row in data.rows[rows]:
        weight = samples.weight.copy()
        weight[row] = 0
        problem = samples.inputs, samples.labels, weight
        try:
            solution = form.solve(*problem, side=samples.side, solver=solver, tol=options.tol)
        except CvxclassError as error:
            error.add_note(f"This is the problem without row {row}.")
            raise
        values = solution.decision_function(samples.inputs[[row]])[0]
        if np.ndim(values):
            label = samples.classes[solution.classes[values.argmax()]]
            results.append(Refit(label, gap=solution.report.gap))
        else:
            outcome = Refit(None, _ends(solution, values), solution.report.gap)
            tied = not is_built_in_form(form) and _stays_optimal(solution, -float(values))
            results.append(outcome._replace(tied=tied))
    return results


def _ends(solution: Solution, f: float) -> tuple[float, float]:
    """The least and the greatest that a decision value becomes over the optimal b, if known."""
    low, high = getattr(solution, "b_interval", (0.0, 0.0))
    return f - (high - low) / 2, f + (high - low) / 2


def _stays_optimal(solution: Solution, shift: float) -> bool:
    """Whether a stated problem is solved as well with its b shifted and its w or c unchanged."""
    import cvxpy as cp

    from cvxclass.core import cvxpy_internals

    found = Statement(solution.formulation, solution.training_data()).explicit
    found.program.fill(stated_values(solution))
    problem = found.program.problem
    normal, b = _normal_and_intercept(found)
    if normal is None or b is None or problem.is_mixed_integer():
        return False
    best = problem.objective.value
    pinned = [normal == normal.value, b == b.value + shift]
    shifted = cp.Problem(problem.objective, [*problem.constraints, *pinned])
    try:
        cvxpy_internals.solve(shifted, "CLARABEL", {"tol_gap_abs": AS_GOOD * abs(best) / 10})
    except (cp.SolverError, cvxpy_internals.CannotSolve):
        # Undecided, so the row must count both ways.
        return True
    return bool(abs(shifted.value - best) <= AS_GOOD * abs(best))


def _normal_and_intercept(found: Recognised) -> tuple[Any, Any]:
    """CVXPY expressions for w and b, or None. Only without a score do the names decide."""
    if isinstance(score := found.score, Score):
        b = as_expression(score.intercept, found) if score.intercept.parts else None
        return as_expression(score.weights, found), b
    named = found.program.variables
    return named.get("w", named.get("c")), named.get("b")


def fit_without(model: Any, whole: GivenRows, rows: Indices, left_out: Indices) -> list[Refit]:
    """The outcome of each of ``rows[left_out]``, from a fit on the other ``rows``."""
    classes, labels, counts = np.unique(whole.y[rows], return_inverse=True, return_counts=True)
    results = []
    for k in left_out:
        train, alone = np.delete(rows, k), counts[labels[k]] == 1
        smaller = _without_class(model, classes, labels[k]) if alone else model
        fitted = whole.take(model, train, train).fit(smaller)
        x = whole.take(model, rows[[k]], train).X
        outcome = Refit(fitted.predict(x)[0])
        if isinstance(fitted, SVC) and len(classes) == 2:
            solution, f = fitted.solutions_[0], fitted.decision_function(x)[0]
            outcome = Refit(outcome.label, _ends(solution, f), solution.report.gap)
        results.append(outcome)
    return results


def _without_class(model: Any, classes: Any, lost: int) -> Any:
    """The model, or each classifier inside it, with its settings cut down to the other classes."""
    model, kept = clone(model), np.arange(len(classes)) != lost
    for part in [model, *model.get_params().values()]:
        if not (isinstance(part, BaseEstimator) and is_classifier(part)):
            continue
        for name, value in part.get_params(deep=False).items():
            if name == "priors" and np.shape(value) == kept.shape:
                order = class_order(value.index, classes) if hasattr(value, "iloc") else slice(None)
                priors = np.asarray(value)[order][kept]
                part.set_params(priors=priors / priors.sum())
            elif name == "cost" and np.shape(value) == 2 * kept.shape:
                part.set_params(cost=np.asarray(read_cost(value, classes))[np.ix_(kept, kept)])
            elif name == "n_components" and value == len(classes) - 1:
                part.set_params(n_components=value - 1)
    return model
