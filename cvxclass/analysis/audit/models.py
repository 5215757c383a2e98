"""``audit``: how far any fitted model is from the optimum of the problem that it solves."""

from typing import Any

from cvxclass.analysis.audit.libsvm import audit_libsvm
from cvxclass.analysis.audit.one_vs_rest import audit_one_vs_rest
from cvxclass.analysis.audit.report import AuditReport
from cvxclass.analysis.audit.solutions import audit_solutions
from cvxclass.analysis.audit.support_models import LibsvmModel
from cvxclass.core import threads
from cvxclass.core.parameters import require_positive
from cvxclass.engine.solution import Solution


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    side: Any = None,
    tol: float | None = None,
    C: float | None = None,
    nu: float | None = None,
) -> AuditReport:
    """Name the problem that a fitted model solves, and measure the model against its optimum.

    Parameters
    ----------
    model
        scikit-learn's ``SVC``, ``NuSVC``, ``LinearSVC`` or ``LogisticRegression``; ``cc.SVC`` or
        ``cc.Classifier``; any of these in a ``OneVsRestClassifier``, at the end of a ``Pipeline``
        or chosen by a grid search; a ``Solution``; or a model from ``read_libsvm_model``.
    X, y, sample_weight, side
        The training data, as it was passed to ``fit``.
    tol
        The relative gap at which the model counts as optimal: by default 1e-9 for an SVM that
        keeps its multipliers, else 1e-7.
    C, nu
        For a LIBSVM model only, the setting that it was trained with.

    Returns
    -------
    AuditReport
        ``ok`` is True if the model is certified optimal.

    Raises
    ------
    ValueError
        If the model's problem cannot be named, the data is not what it was trained on, or a step
        of a ``Pipeline`` cannot repeat the rows that it gave in training.
    IndefiniteKernel, NotCertified, TooLarge
        If the problem has no certified optimum to measure against.

    Examples
    --------
    >>> from sklearn.svm import LinearSVC
    >>> X, y = [[10], [11], [13], [14]], [-1, -1, 1, 1]
    >>> audit(LinearSVC().fit(X, y), X, y).problem
    'minimize ½‖(w, b)‖² + C Σᵢ max(0, 1 − yᵢfᵢ)² at C = 1'
    """
    if X is None or (y is None and not isinstance(model, Solution)):
        raise ValueError("An audit recomputes everything from the data. Pass the training X and y.")
    if tol is not None:
        require_positive("tol", tol)
    with threads.cores():
        if isinstance(model, LibsvmModel):
            return audit_libsvm(model, X, y, sample_weight, C, nu, tol)
        if C is not None or nu is not None:
            raise ValueError(
                "C and nu are for LIBSVM's files. This model knows its own; omit them."
            )
        if isinstance(model, Solution):
            samples = model.read_training_data(X, y, sample_weight, side)
            return audit_solutions(repr(model.formulation), [model], samples, tol)
    return _audit_estimator(model, X, y, sample_weight, side, tol)


def _audit_estimator(
    model: Any,
    X: Any,
    y: Any,
    weight: Any,
    side: Any,
    tol: float | None,
    transformed: bool = False,
    inexact: tuple[str, ...] = (),
) -> AuditReport:
    """``inexact`` names the earlier steps whose output is known only to rounding."""
    from sklearn.base import BaseEstimator
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    from cvxclass.analysis.audit.pipelines import training_rows, unrecoverable
    from cvxclass.analysis.audit.scikit_learn import audit_sklearn, known_kind
    from cvxclass.estimators.classifier import FormulationClassifier

    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        if not isinstance(model, Pipeline):
            model = model.best_estimator_
            continue
        check_is_fitted(model)
        X, steps = training_rows(model.steps[:-1], X, y)
        model, transformed, inexact = model[-1], transformed or len(model) > 1, (*inexact, *steps)
    if type(model) is OneVsRestClassifier:
        check_is_fitted(model)
        return audit_one_vs_rest(
            model,
            y,
            lambda one, labels: _audit_estimator(
                one, X, labels, weight, side, tol, transformed, inexact
            ),
        )
    if not (known_kind(model) or isinstance(model, FormulationClassifier)):
        own = isinstance(model, BaseEstimator) and hasattr(model, "kkt")
        raise ValueError(
            f"{type(model).__name__} is solved in closed form, and model.kkt(X, y) is its audit."
            if own
            else f"audit cannot name the problem that a {type(model).__name__} solves. It knows "
            "SVC, NuSVC, LinearSVC and LogisticRegression, this library's solutions and "
            "classifiers, and what cc.load and cc.read_libsvm_model return. For another model, "
            "state its problem as a Formulation and call check(X, y, w=, b=)."
        )
    check_is_fitted(model)
    with threads.cores():
        if known_kind(model):
            return audit_sklearn(model, X, y, weight, tol, transformed)
        ensemble = model._ensemble
        samples = model._samples_as_fitted(*model._validated_pair(X, y, False), weight)
        samples = samples.with_side(side, X)
        solutions, scheme = ensemble.solutions, ensemble.scheme
        if inexact and samples.fingerprint != solutions[0].detached().provenance.fingerprint:
            raise unrecoverable(
                " or ".join(inexact),
                "fitting it again gives other bits, so the fingerprints differ. Pass the training "
                "rows in their order; if it is random, give it a whole number as random_state and "
                "fit again",
            )
        return audit_solutions(repr(model), solutions, samples, tol, scheme, ensemble.classes)
