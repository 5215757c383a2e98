"""The audit of scikit-learn's ``OneVsRestClassifier``, from those of its estimators."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from cvxclass.analysis.audit.report import AuditReport, first_diagnosis, furthest_rows
from cvxclass.analysis.audit.support_models import OtherData
from cvxclass.core.arrays import Indices, as_labels
from cvxclass.estimators.schemes import OneAgainstRest
from cvxclass.verify.combined import worst_checks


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
    if classes.tolist() != model.classes_.tolist():
        raise OtherData(f"its classes are {model.classes_[:10]}, but y has {classes[:10]}")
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
    worst, scheme = max(reports, key=lambda r: r.suboptimality), OneAgainstRest(len(classes))
    return dataclasses.replace(
        worst,
        title=f"{' '.join(repr(model).split())} on {len(labels):,} rows",
        problem=worst.problem + ", for each class against the rest" * (len(reports) > 1),
        checks=worst_checks(report.checks for report in reports),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        gap=float(np.max([report.gap for report in reports])),
        distance=float(np.max([report.distance for report in reports])),
        changed_predictions=int((columns["predicted"] != columns["at_optimum"]).sum()),
        worst=furthest_rows(columns["shift"]),
        parts=tuple(
            report.parts[0] | {"classes": scheme.describe(classes, k)}
            for k, report in zip(chosen, reports, strict=True)
        ),
        columns=columns,
        diagnose=first_diagnosis(reports, [scheme.describe(classes, k) for k in chosen]),
    )
