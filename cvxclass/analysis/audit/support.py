"""The audit of a model that keeps its support vectors and multipliers."""

import dataclasses
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cvxclass.analysis.audit.report import AuditReport, Finding, report_on
from cvxclass.analysis.audit.solutions import beside_optimum, optimum_from
from cvxclass.analysis.audit.support_models import LibsvmModel, class_positions, weighted_classes
from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Data, Samples
from cvxclass.core.errors import IndefiniteKernel, NotCertified
from cvxclass.engine.solution import Solution
from cvxclass.engine.svm_answers import Proposed, answer_from, point_from_values
from cvxclass.estimators.schemes import OneAgainstOne
from cvxclass.formulations.standard import HardMarginPrimal, SoftMarginPrimal
from cvxclass.formulations.variants.nu import NuSVM
from cvxclass.verify.report import Condition
from cvxclass.verify.svm import DEFAULT_TOL

#: The rows on which a model's own scores are compared with those of the audited point.
PROBES = 100


def audit_pairs(
    name: str,
    model: LibsvmModel,
    samples: Samples,
    rows: Indices,
    parameter: float,
    tol: float | None,
    own_scores: Callable[[Indices], Floats],
    *,
    break_ties: bool = False,
    notes: tuple[str, ...] = (),
) -> AuditReport:
    """Audit each pair's SVM, given C or nu and the training ``rows`` of the support vectors.

    ``own_scores`` gives the model's own decision values on some rows, in LIBSVM's signs.
    """
    whole, tol = weighted_classes(samples), tol or DEFAULT_TOL
    try:
        _ = samples.space
    except IndefiniteKernel as error:
        raise IndefiniteKernel(
            f"{model.kernel!r} is not positive semidefinite on these rows (v'Kv < 0 for the v in "
            ".witness). The model's problem is not convex, so no optimum can be certified. Use "
            "another kernel.",
            error.witness,
        ) from None
    position = class_positions(model.classes, samples.classes)
    scheme, own_pairs = OneAgainstOne(len(position)), model.pairs()
    pairs = [(position[i], position[j]) for i, j in own_pairs]
    probes = np.unique(np.linspace(0, len(samples) - 1, PROBES).astype(np.intp))
    inputs, theirs = samples.inputs[probes], own_scores(probes)
    findings, judge = [], _judge_nu if model.svm_type == "nu_svc" else _judge
    for p, k in enumerate(sorted(range(len(pairs)), key=lambda k: sorted(pairs[k]))):
        data, sign = scheme.rows_of(whole, p), 1.0 if pairs[k][0] > pairs[k][1] else -1.0
        vectors, coefficients = model.expansion(*own_pairs[k])
        alpha, at = np.zeros(data.n), np.searchsorted(data.rows, rows[vectors])
        alpha[at] = sign * coefficients * data.y[at]
        finding = judge(data, parameter, alpha, sign * model.intercepts[k], tol)
        ours = finding.function(inputs)
        apart = float(np.abs(ours - sign * theirs[:, k]).max() / (1 + np.abs(ours).max()))
        same = Condition("function", "the model predicts by this point", apart, max(1e-6, 10 * tol))
        findings.append(dataclasses.replace(finding, checks=(*finding.checks, same)))
    setting = "nu" if model.svm_type == "nu_svc" else "C"
    problem = (
        f"the {'ν-SVM' if setting == 'nu' else 'standard SVM'} with a free b, at {setting} = "
        f"{parameter:g} and with {model.kernel!r}"
    ) + ", for each pair of classes" * (len(pairs) > 1)

    def first_of_most_votes(values: Floats) -> Indices:
        return position[scheme.scores(values).round()[:, position].argmax(axis=1)]

    winners = None if break_ties else first_of_most_votes
    return report_on(name, problem, samples, findings, scheme, samples.classes, notes, winners)


def _as_solution(data: Data, C: float, alpha: Floats, b: float, tol: float) -> Solution:
    form = HardMarginPrimal(data.kernel) if math.inf == C else SoftMarginPrimal(C, data.kernel)
    problem = form.problem_on(data)
    point = point_from_values(form, problem, {"alpha": alpha, "b": b + problem.kernel_shift(alpha)})
    return Solution.of(answer_from(form, problem, Proposed(point, "given", ()), tol))


def _judge(data: Data, C: float, alpha: Floats, b: float, tol: float) -> Finding:
    given = _as_solution(data, C, alpha, b, tol)
    return beside_optimum(given, optimum_from(given))


def _judge_nu(data: Data, nu: float, alpha: Floats, b: float, tol: float) -> Finding:
    """LIBSVM divides a ν-SVM by its ρ, which makes it the standard SVM at C = Σ α / (ν N)."""
    n = float(data.weight.sum())
    C = float(alpha.sum()) / (nu * n)
    if not 0 < C < math.inf:
        raise ValueError("The model's margin ρ is not positive, so it is no solution. Raise nu.")
    given = _as_solution(data, C, alpha, b, tol)
    best = _at_nu(given, nu * n)

    def objective(solution: Any) -> float:
        C = solution.formulation.C
        return (solution.report.primal - nu * n * C) / (C * n) ** 2

    primal = objective(given)
    dual = primal - (given.report.primal - given.report.dual) / (C * n) ** 2
    gap = (primal - dual) / max(abs(primal), abs(dual))
    finding = beside_optimum(given, best)
    # The two problems have the same absolute gap, but each measures it against its own objective.
    own_gap = Condition("gap", "(P − D) / |D| = 0", abs(gap), tol + 1e-12)
    return dataclasses.replace(
        finding,
        formulation=NuSVM(nu, data.kernel),
        checks=tuple(own_gap if check.name == "gap" else check for check in finding.checks),
        objective=primal,
        optimum=min(objective(best), primal),
        gap=gap,
    )


def _at_nu(start: Any, share: float) -> Solution:
    """The certified SVM whose Σ α / C, which falls as C grows, equals ``share``."""
    from scipy.optimize import brentq

    latest = [start]

    @cache
    def solved(C: float) -> Solution:
        latest[0] = optimum_from(latest[0], dataclasses.replace(start.formulation, C=C))
        return latest[0]

    def excess(C: float) -> float:
        relative = float(solved(C).alpha.sum()) / (C * share) - 1
        return relative if abs(relative) > 1e-10 else 0.0

    near = start.formulation.C
    if not (first := excess(near)):
        return solved(near)
    factor = 1 + max(4 * abs(first), 1e-8)
    while factor < 1e8:
        far = near * factor ** np.sign(first)
        if excess(far) * first <= 0:
            return solved(brentq(excess, near, far, xtol=1e-300, rtol=1e-12))
        near, factor = far, factor**3
    raise NotCertified(
        "At this nu the reduced convex hulls overlap, or nearly: the optimum is w = 0, which is no "
        "classifier, and the model is rounding noise. Raise nu."
    )
