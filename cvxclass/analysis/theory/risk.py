"""The mean loss of a classifier on a sample."""

from typing import Any

import numpy as np

from cvxclass.core.arrays import as_labels, as_weights
from cvxclass.core.parameters import require_choice

LOSSES = ("zero_one", "hinge", "squared")


def empirical_risk(
    model: Any, X: Any, y: Any, loss: str = "zero_one", sample_weight: Any = None
) -> float:
    """The mean loss of a classifier on these rows.

    Parameters
    ----------
    model
        A ``Solution``, or a fitted scikit-learn classifier.
    X, y
        Training rows give the empirical risk; fresh rows give an estimate of the expected risk.
    loss
        ``"zero_one"`` counts wrong predictions, for any number of classes. ``"hinge"`` is
        max(0, 1 − y f) and ``"squared"`` is (y − f)², with y = ±1, for two.
    sample_weight
        How many times each row counts.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.HardMarginPrimal().solve([[-1], [1]], ["no", "yes"])
    >>> X, y = [[-3], [-0.5]], ["no", "yes"]
    >>> empirical_risk(solution, X, y), round(empirical_risk(solution, X, y, "hinge"), 9)
    (0.5, 0.75)
    """
    require_choice("loss", loss, LOSSES)
    classes = getattr(model, "classes_", getattr(model, "classes", None))
    if classes is None:
        raise ValueError(
            f"model must be a Solution or a fitted classifier, but this {type(model).__name__} "
            "has no classes. Solve or fit it first."
        )
    known = np.asarray(classes).tolist()
    if loss != "zero_one" and len(known) != 2:
        raise ValueError(
            f'The {loss} loss is for two classes, not {len(known)}. Use loss="zero_one".'
        )
    output = np.asarray(model.predict(X) if loss == "zero_one" else model.decision_function(X))
    present, labels = as_labels(y, len(output))
    weight = as_weights(sample_weight, len(output))
    counted = present[np.bincount(labels, weight) > 0].tolist()
    if strangers := [label for label in counted if label not in known]:
        raise ValueError(
            f"y holds {strangers[0]!r}, which is not among the model's classes {known}. "
            "Use the labels that it was trained on."
        )
    if loss == "zero_one":
        return float(np.average(output != present[labels], weights=weight))
    # A problem stated for many classes scores each of the two.
    f = output if output.ndim == 1 else output[:, 1] - output[:, 0]
    shortfall = 1 - np.where(present == known[1], 1, -1)[labels] * f
    losses = np.maximum(shortfall, 0) if loss == "hinge" else shortfall**2
    return float(np.average(losses, weights=weight))
