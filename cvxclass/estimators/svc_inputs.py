"""What SVC derives from its data before solving: class weights and the kernel's gamma."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix, dense, squared_norms
from cvxclass.core.parameters import require_choice
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.standard import RBF, Linear, Polynomial, Tanh
from cvxclass.kernels.supplied import Precomputed, as_kernel

KERNELS_WITH_GAMMA = ("rbf", "poly", "sigmoid")


def class_weights(class_weight: Any, classes: Any, labels: Indices, weight: Floats) -> Floats:
    """A factor per class. "balanced" gives each the same total of sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, dict):
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative, not {class_weight}.")
        return factors
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    totals = np.bincount(labels, weight, len(classes))
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.ones(len(classes)), where=totals > 0)


def named_kernel(kernel: Any, degree: int, gamma: float, coef0: float) -> Kernel:
    """The kernel that scikit-learn's parameters describe."""
    if not isinstance(kernel, str):
        return as_kernel(kernel)
    builders = {
        "linear": Linear,
        "poly": lambda: Polynomial(degree, gamma, coef0),
        "rbf": lambda: RBF(gamma),
        "sigmoid": lambda: Tanh(gamma, coef0),
        "precomputed": Precomputed,
    }
    require_choice("kernel", kernel, tuple(builders))
    return builders[kernel]()  # type: ignore[operator]


def scale_gamma(X: Matrix, weight: Floats) -> float:
    """1 / (d times the variance of all entries), each row counting by its weight."""
    d, share = X.shape[1], weight / weight.sum()
    mean = float((share @ X).sum()) / d
    variance = float(share @ squared_norms(X)) / d - mean**2
    if variance < 1e-3 * mean**2:
        # The difference has lost digits to an offset, so measure from the mean instead.
        spans = threads.spans(len(weight), max(1_000_000 // d, 1))
        parts = (dense(X[rows]) - mean for rows in spans)
        variance = float(share @ np.concatenate([squared_norms(part) for part in parts])) / d
    return 1 / (d * variance) if variance > (1e-14 * mean) ** 2 + 1e-300 else 1.0
