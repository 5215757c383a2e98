"""The audit of a linear model that keeps no multipliers."""

import dataclasses
import math

import numpy as np
import scipy.sparse as sp

from cvxclass.analysis.audit.report import Finding
from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.variants.penalised import PenalisedLinear
from cvxclass.kernels.functions import Hyperplane
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.solvers.proximal_newton import minimise
from cvxclass.verify.penalised import LOSSES, PenalisedProblem
from cvxclass.verify.report import Condition

#: The gap at which a point counts as optimal, as for every problem but the standard SVM.
LINEAR_TOL = 1e-7


def audit_linear(
    form: PenalisedLinear, data: Data, w: Floats, b: Floats, tol: float | None
) -> Finding:
    """Judge the columns of w and their intercepts b against the dual bound at the optimum.

    The data may be centred only if the intercept is free.
    """
    space, scaling = data.space, form.intercept_scaling or 1.0
    assert isinstance(space, FeatureSpace)
    problem, d = _as_numbers(form, data, space.Z), len(w)
    offset = b if space.centre is None else b + space.centre @ w
    given = np.vstack([w, offset / scaling]) if form.fit_intercept else w
    best, optimum, bound, notes = _on_used_columns(form, data, problem, given)
    objective = problem.objective(given)
    gap = (objective - bound) / objective if objective else 1.0
    if form.shares()[1] == 0 and optimum:
        notes += ("Without an L2 penalty several w may be optimal; the distance is to one.",)

    def function(W: Floats) -> Hyperplane:
        W = W if form.multiclass else W[:, 0]
        return space.hyperplane(W[:d], scaling * W[d] if form.fit_intercept else 0.0)

    return Finding(
        formulation=form.plainest(),
        rows=data.rows,
        checks=(Condition("gap", "(P − D) / P = 0", abs(gap), tol or LINEAR_TOL),),
        objective=objective,
        optimum=min(optimum, objective),
        gap=gap,
        looseness=(tol or LINEAR_TOL) / LINEAR_TOL,
        distance=float(np.linalg.norm((given - best)[:d])) if optimum else math.inf,
        function=function(given),
        optimal_function=function(best),
        notes=notes,
    )


def _as_numbers(form: PenalisedLinear, data: Data, A: Matrix) -> PenalisedProblem:
    l1, l2, C = form.shares()
    penalised = np.ones((A.shape[1] + bool(form.fit_intercept), 1))
    if form.fit_intercept:
        constant = np.full((data.n, 1), float(form.intercept_scaling or 1))
        A = sp.hstack([A, constant], format="csr") if sp.issparse(A) else np.hstack([A, constant])
        penalised[-1] = form.penalises_b
    loss = LOSSES[form.loss](data.labels)
    return PenalisedProblem(A, C * data.weight, loss, l1 * penalised, l2 * penalised)


def _on_used_columns(
    form: PenalisedLinear, data: Data, problem: PenalisedProblem, start: Floats
) -> tuple[Floats, float, float, tuple[str, ...]]:
    """``_optimum``, without the empty columns of hashed features, whose optimal weight is 0."""
    A = problem.A
    if not sp.issparse(A) or not 0 < len(used := np.unique(A.indices)) < A.shape[1] / 2:
        return _optimum(form, data, problem, start)
    narrow = dataclasses.replace(problem, A=A[:, used], l1=problem.l1[used], l2=problem.l2[used])
    # Without a penalty, any weight is optimal there, and the model's own is the nearest.
    best = start * (math.inf == form.C)
    best[used], optimum, bound, notes = _optimum(form, data, narrow, start[used])
    return best, optimum, bound, notes


def _optimum(
    form: PenalisedLinear, data: Data, problem: PenalisedProblem, start: Floats
) -> tuple[Floats, float, float, tuple[str, ...]]:
    """Optimal coefficients, their objective, a lower bound that certifies it, and notes."""
    # LIBLINEAR's intercept is one more feature, so no other is fitted.
    stated = dataclasses.replace(form, fit_intercept=False).plainest()
    if form.loss == "hinge":
        solution = stated.solve(problem.A, data.labels, data.weight, solver="native")
        return solution.w[:, None], solution.report.primal, solution.report.dual, ()
    if form.loss == "crammer_singer":
        return *_on_close_rows(stated, data, problem, start), ()
    best, theta = minimise(problem, start)
    if math.inf == form.C and problem.loss.separates(problem.A @ best):
        note = (
            "The classes are separable and nothing is penalised, so no optimum exists: the loss "
            "falls towards 0 as w grows. The comparison is with a w that separates them."
        )
        return best, 0.0, 0.0, (note,)
    optimum, bound = problem.objective(best), problem.lower_bound(theta, best)
    gap = (optimum - bound.value) / optimum
    if not (abs(gap) <= LINEAR_TOL and bound.imbalance <= 1e-9):
        if start.any():  # A model that stopped early can be a worse start than none.
            return _optimum(form, data, problem, np.zeros(start.shape))
        raise NotCertified(
            f"The optimum of {form!r} could not be certified (gap {gap:.1e}, imbalance "
            f"{bound.imbalance:.1e}), so there is nothing to measure the model against. "
            "Scale the features or lower C."
        )
    return best, optimum, bound.value, ()


def _on_close_rows(
    stated: Formulation, data: Data, problem: PenalisedProblem, W: Floats
) -> tuple[Floats, float, float]:
    """Solve on the rows near their margin, adding others until none outside has a loss.

    Leaving rows out can only lower the optimum, so the bound holds for the whole problem.
    """
    chosen = np.zeros(data.n, bool)
    chosen[np.unique(data.labels, return_index=True)[1]] = True
    while True:
        chosen |= problem.loss.values(problem.A @ W / 1.2) > 0
        solution = stated.solve(problem.A, data.labels, data.weight * chosen)
        W = solution.w
        if not problem.loss.values(problem.A @ W)[~chosen].any():
            return W, solution.report.primal, solution.report.dual
