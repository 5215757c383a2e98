"""Means and covariances that the user states, in place of those of some rows."""

from typing import Any

import numpy as np

from cvxclass.core import arrays
from cvxclass.core.arrays import Floats
from cvxclass.gaussian.frame import AffineFrame
from cvxclass.gaussian.moments import Moments, require_room
from cvxclass.gaussian.whitening import whiten

#: The share of √(Σ_ii Σ_jj) by which Σ_ij and Σ_ji may differ, as they do after rounding.
_ASYMMETRY = 1e-9


def _numbers(name: str, values: Any) -> Floats:
    cells = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    return arrays.as_vector(name, cells.ravel(), cells.size).reshape(cells.shape)


def read_means(means: Any) -> Floats:
    """A k x d matrix. A flat list has one number per class."""
    values = _numbers("means", means)
    if values.ndim not in (1, 2) or len(values) < 2 or not values.size:
        raise ValueError(
            f"means must have a row for each of two classes or more, but its shape is "
            f"{values.shape}. Pass, for example, [[0, 0], [2, 1]]."
        )
    return values.reshape(len(values), -1)


def read_covariances(covariance: Any, k: int, d: int, per_class: bool) -> Floats:
    """One d x d matrix, or k of them. A number σ² stands for σ²I."""
    values = _numbers("covariance", covariance)
    require_room(k**per_class * d * d, "The covariances", "Use fewer features.")
    if values.shape in [(), *[(k,)] * per_class]:
        values = np.multiply.outer(values, np.eye(d))
    if values.shape not in [(d, d), *[(k, d, d)] * per_class]:
        others = f", or {k} of either" if per_class else ". For one per class, use cc.QDA"
        raise ValueError(
            f"covariance has the shape {values.shape}. With {k} means of length {d}, it must be a "
            f"variance or a {d} x {d} matrix{others}."
        )
    stack = values.reshape(-1, d, d)
    for index, C in enumerate(stack):
        name = f"covariance[{index}]" if len(stack) > 1 else "covariance"
        deviations = np.sqrt(np.abs(np.diag(C)))
        if (np.abs(C - C.T) > _ASYMMETRY * np.outer(deviations, deviations)).any():
            raise ValueError(f"{name} is not symmetric. Make entry (i, j) equal entry (j, i).")
        if whiten(C, np.zeros(d)).rank < d:
            raise ValueError(
                f"{name} is not positive definite, so it is that of no Gaussian density. Its "
                f"least eigenvalue is {np.linalg.eigvalsh(C)[0]:.3g}; all must be positive."
            )
    return np.broadcast_to((stack + stack.transpose(0, 2, 1)) / 2, (k**per_class, d, d))


def moments_of(means: Floats, covariances: Floats, priors: Floats) -> Moments:
    """The statistics of the mixture, given one covariance (or its diagonal) or one per class."""
    origin, d, shared = priors @ means, means.shape[1], len(covariances) == 1
    within = covariances[0].copy() if shared else np.tensordot(priors, covariances, 1)
    total = (within if within.ndim == 1 else within.diagonal()) + priors @ (means - origin) ** 2
    own = None if shared else covariances.copy()
    return Moments(AffineFrame(origin), priors, means - origin, within, own, np.zeros(d), total, d)
