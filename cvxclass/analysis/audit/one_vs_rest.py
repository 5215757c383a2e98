"""The audit of scikit-learn's ``OneVsRestClassifier``, from those of its estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxclass.analysis.audit.report import AuditReport, gathered
from cvxclass.analysis.audit.support_models import class_positions
from cvxclass.core.arrays import Indices, as_labels
from cvxclass.estimators.schemes import OneAgainstRest


def audit_one_vs_rest(
    model: Any, y: Any, audit_one: Callable[[Any, Indices], AuditReport]
) -> AuditReport:
    """Join the reports that ``audit_one`` gives on each estimator and its labels, 0 and 1."""
    if model.multilabel_:
        raise ValueError(
            "This OneVsRestClassifier has several labels per row. Audit each of its estimators_ "
            "with that label's column of y."
        )
    classes, labels = as_labels(y, len(y))
    class_positions(model.classes_, classes)
    chosen = range(len(classes) - len(model.estimators_), len(classes))
    reports = [
        audit_one(estimator, (labels == k).astype(np.intp))
        for k, estimator in zip(chosen, model.estimators_, strict=True)
    ]
    if any("f" not in report.columns for report in reports):
        raise ValueError(
            "This model's estimators each score two classes. Audit each of its estimators_ with "
            "y == label."
        )
    f, optimal_f, shifts = (
        np.column_stack([report.columns[name] for report in reports])
        for name in ("f", "optimal_f", "shift")
    )
    columns = {"label": classes[labels]}
    for name, scores in (("predicted", f), ("at_optimum", optimal_f)):
        # Of two classes, the earlier has no estimator and scores 0.
        columns[name] = classes[np.pad(scores, ((0, 0), (chosen.start, 0))).argmax(axis=1)]
    columns["shift"] = shifts.max(axis=1)
    problem = max(reports, key=lambda report: report.suboptimality).problem
    problem += ", for each class against the rest" * (len(reports) > 1)
    titles = [OneAgainstRest(len(classes)).describe(classes, k) for k in chosen]
    return gathered(repr(model), len(labels), problem, reports, titles, columns)
