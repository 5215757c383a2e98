"""Class statistics with their whitening, in coordinates where rounding does not spoil it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxclass.arrays import MAX_DENSE_ENTRIES, Floats, Matrix
from cvxclass.certificates.scatter import LOOSEST, rounding_floor
from cvxclass.estimators.gaussian.statistics import Labelled
from cvxclass.moments import Frame, Moments
from cvxclass.solvers.scatter import Estimate, shared_estimate


def fit_scatter(
    X: Matrix,
    summarise: Callable[[Frame | None], Moments],
    whiten: Callable[[Moments], Estimate],
) -> tuple[Moments, Estimate]:
    """The statistics of X and their whitening.

    A covariance squares the conditioning of its rows. Where that costs too many digits, the rows
    are read again along its axes, so that each weak direction is summed on its own scale.
    """
    moments = summarise(None)
    estimate = whiten(moments)
    if moments.frame.basis is None and X.shape[0] * X.shape[1] <= MAX_DENSE_ENTRIES:
        covariance = spoilt_covariance(moments, estimate)
        if covariance is not None:
            moments = summarise(moments.principal_frame(covariance))
            estimate = whiten(moments)
    return moments, estimate


def fit_pooled(X: Matrix, data: Labelled, shrinkage: Any) -> tuple[Moments, Estimate]:
    """``fit_scatter`` for one covariance that all classes share."""
    return fit_scatter(
        X,
        lambda frame: Moments.of(X, data.labels, data.weight, frame=frame),
        lambda moments: shared_estimate(moments, shrinkage),
    )


def spoilt_covariance(moments: Moments, estimate: Estimate) -> Floats | None:
    """The covariance whose whitening suffers most from rounding, if that could fail its proof."""
    covariances = [moments.within] if moments.covariances is None else moments.covariances
    floors = [
        rounding_floor(moments, moments.shrunk(C, estimate.shrinkage), whitening.W)
        for C, whitening in zip(covariances, estimate.whitenings, strict=True)
    ]
    return covariances[np.argmax(floors)] if max(floors) > LOOSEST else None
