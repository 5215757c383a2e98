"""Which problem each of scikit-learn's classifiers really solves, and where its answer is kept."""

import copy
import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.utils import _safe_indexing
from sklearn.utils.class_weight import compute_class_weight

from cvxclass.analysis.audit.linear import audit_linear
from cvxclass.analysis.audit.pipelines import rounding_share
from cvxclass.analysis.audit.report import AuditReport, report_on
from cvxclass.analysis.audit.support import audit_pairs
from cvxclass.analysis.audit.support_models import (
    LibsvmModel,
    OtherData,
    class_positions,
    locate,
    weighted_classes,
)
from cvxclass.core.arrays import Floats, Indices, as_labels, as_matrix, as_weights, dense
from cvxclass.core.data import Data, Samples
from cvxclass.estimators.schemes import Jointly, OneAgainstRest
from cvxclass.estimators.svc_inputs import named_kernel
from cvxclass.formulations.variants.penalised import PenalisedLinear, PenalisedMulticlass
from cvxclass.kernels.supplied import KernelFunction, Precomputed


def known_kind(model: Any) -> type | None:
    """The classifier whose ``fit`` the model uses. A subclass with its own may solve anything."""
    kinds = (SVC, NuSVC, LinearSVC, LogisticRegression)
    return next((k for k in kinds if isinstance(model, k) and type(model).fit is k.fit), None)


def audit_sklearn(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float | None, transformed: bool
) -> AuditReport:
    """Audit a fitted classifier of a known kind. ``transformed`` rows may differ by rounding."""
    names = tuple(getattr(model, "feature_names_in_", ()))
    if names and tuple(getattr(X, "columns", names)) != names:
        raise OtherData(f"its columns were {list(names)}, but X has {list(X.columns)}")
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    classes, labels = as_labels(y, rows)
    class_positions(model.classes_, classes)
    weight = as_weights(sample_weight, rows)
    if isinstance(model, SVC | NuSVC):
        return _audit_kernel_machine(model, X, labels, weight, tol, transformed)
    return _audit_linear_model(model, X, labels, weight, tol)


def _require_width(model: Any, X: Any) -> None:
    if X.shape[1] != model.n_features_in_:
        raise OtherData(f"it had {model.n_features_in_} features, but X has {X.shape[1]}")


def _kernel(model: Any) -> Any:
    if callable(model.kernel):
        return KernelFunction(model.kernel)
    # "scale" and "auto" are resolved during the fit, and only _gamma keeps the value.
    return named_kernel(model.kernel, int(model.degree), float(model._gamma), float(model.coef0))


def _audit_kernel_machine(
    model: Any, X: Any, labels: Indices, weight: Floats, tol: float | None, transformed: bool
) -> AuditReport:
    nu, notes = isinstance(model, NuSVC), tuple[str, ...]()
    if model.shape_fit_[0] != len(labels):
        raise OtherData(f"it had {model.shape_fit_[0]:,} rows, but X has {len(labels):,}")
    if not nu:
        weight = weight * model.class_weight_[labels]
    elif model.class_weight is not None:
        notes = ("NuSVC accepts class_weight, but its solver ignores it. So does this audit.",)
    kernel = _kernel(model)
    samples = Samples.read(X, model.classes_[labels], weight, kernel, centred=True)
    stored = not isinstance(kernel, Precomputed | KernelFunction)
    if stored:
        _require_width(model, samples.inputs)
    # With two classes, scikit-learn turns LIBSVM's signs round.
    sign = -1.0 if len(model.classes_) == 2 else 1.0
    layout = LibsvmModel(
        "nu_svc" if nu else "c_svc",
        kernel,
        model.classes_,
        model.n_support_,
        as_matrix(model.support_vectors_) if stored else None,
        model.support_,
        sign * dense(model.dual_coef_).T,
        sign * model.intercept_,
    )
    rounding = 0.0
    if stored and transformed:
        rounding = rounding_share(X) * dense(abs(samples.inputs).max(axis=0)).ravel()
    rows = locate(layout, samples, 0.0, rounding)

    def own_scores(probes: Indices) -> Floats:
        pairwise = copy.copy(model)
        pairwise.decision_function_shape = "ovo"
        inputs = _safe_indexing(X.tocsr() if sp.issparse(X) else X, probes)
        return sign * pairwise.decision_function(inputs if model._sparse else dense(inputs))

    return audit_pairs(
        repr(model),
        layout,
        samples,
        rows,
        float(model.nu if nu else model.C),
        tol,
        lambda probes: own_scores(probes).reshape(len(probes), -1),
        break_ties=model.break_ties,
        notes=notes,
    )


def _logistic_penalty(model: Any) -> tuple[float, float]:
    """C, which is infinite without a penalty, and the share of the L1 norm."""
    penalty = getattr(model, "penalty", "deprecated")
    if penalty is None:
        return math.inf, 0.0
    C = getattr(model, "C", "deprecated")
    if isinstance(C, str):  # From scikit-learn 1.10, the parameter is alpha = 1/C.
        C = 1 / model.alpha if model.alpha else math.inf
    return float(C), {"l1": 1.0, "l2": 0.0}.get(penalty, float(model.l1_ratio or 0))


def _uses_liblinear(model: Any) -> bool:
    return isinstance(model, LinearSVC) or getattr(model, "solver_", model.solver) == "liblinear"


def _linear_form(model: Any) -> PenalisedLinear:
    many, intercept = len(model.classes_) > 2, bool(model.fit_intercept)
    liblinear = _uses_liblinear(model)
    scaling = getattr(model, "intercept_scaling", "deprecated")
    scaling = 1.0 if isinstance(scaling, str) else float(scaling)
    rest = intercept, scaling if liblinear and intercept else None
    scheme = getattr(model, "multi_class", None)
    if isinstance(model, LogisticRegression):
        C, ratio = _logistic_penalty(model)
        if scheme == "multinomial" or (many and not liblinear and scheme != "ovr"):
            return PenalisedMulticlass(C, "multinomial", ratio, *rest)
        return PenalisedLinear(C, "logistic", ratio, *rest)
    if scheme != "crammer_singer":
        return PenalisedLinear(model.C, model.loss, float(model.penalty == "l1"), *rest)
    if many:
        return PenalisedMulticlass(model.C, "crammer_singer", 0.0, *rest)
    # The two classes' weights are opposite at the optimum, and coef_ is their difference.
    return PenalisedLinear(2 * model.C, "hinge", 0.0, *rest)


def _audit_linear_model(
    model: Any, X: Any, labels: Indices, weight: Floats, tol: float | None
) -> AuditReport:
    form = _linear_form(model)
    classes, y = model.classes_, model.classes_[labels]
    factors = compute_class_weight(model.class_weight, classes=classes, y=y, sample_weight=weight)
    w = np.asarray(dense(model.coef_), float).T
    b = np.broadcast_to(np.asarray(model.intercept_, float), w.shape[1])
    if form.multiclass and w.shape[1] == 1:
        w, b = np.hstack([-w, w]), np.concatenate([-b, b])
    free, X = bool(form.fit_intercept) and not form.penalises_b, as_matrix(X)
    _require_width(model, X)
    # Hashed features leave most columns empty, and no optimum needs a weight there.
    if sp.issparse(X) and len(used := np.union1d(X.indices, w.nonzero()[0])):
        X, w = X[:, used], w[used]

    def read(weight: Floats) -> Data:
        return weighted_classes(Samples.read(X, y, weight, None, centred=free))

    problem = f"minimize {form.formula()}" + f" at C = {form.C:g}" * (math.inf > form.C)
    notes = _surprises(form)
    whole, count = read(weight * factors[labels]), len(classes)
    if form.multiclass or count == 2:
        scheme, findings = Jointly(count), [audit_linear(form, whole, w, b, tol)]
        return report_on(repr(model), problem, whole.samples, findings, scheme, classes, notes)
    one_sided = _uses_liblinear(model) and (factors != 1).any()
    if one_sided:
        notes.append("In each problem, class_weight applies to the one class and not to the rest.")
    findings = []
    for k in range(count):
        data = read(weight * np.where(labels == k, factors[k], 1)) if one_sided else whole
        findings.append(audit_linear(form, data.against_rest(k), w[:, [k]], b[[k]], tol))
    problem += ", for each class against the rest"
    rest = OneAgainstRest(count)
    return report_on(repr(model), problem, whole.samples, findings, rest, classes, notes)


def _surprises(form: PenalisedLinear) -> list[str]:
    squared = form.loss == "squared_hinge"
    reasons = ["b is penalised"] * form.penalises_b + ["the hinge is squared"] * squared
    textbook = "logistic regression" if form.loss in ("logistic", "multinomial") else "SVM"
    return [f"This is not the textbook {textbook}: {' and '.join(reasons)}."] * bool(reasons)
