"""Class statistics with their whitening, in coordinates where rounding costs few digits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxclass.core.arrays import MAX_DENSE_ENTRIES, Floats, Matrix
from cvxclass.gaussian.frame import AffineFrame
from cvxclass.gaussian.near_null import ROW_ROUNDING, classes_differ_in_null_space
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.summaries import Moments, require_room
from cvxclass.gaussian.whitening import SHRINKAGE_FLOOR, Estimate, shared_estimate
from cvxclass.gaussian.whitening_certificate import LOOSEST, rounding_floor

#: Weights on the features cannot express a finer direction to the certificate's tolerance.
_CERTIFIABLE = 1e-8


def fit_scatter(
    X: Matrix,
    data: Labels,
    summarise: Callable[[AffineFrame | None], Moments],
    whiten: Callable[[Moments], Estimate],
) -> tuple[Moments, Estimate]:
    """The statistics of X and their whitening.

    A covariance squares the conditioning of its rows. Where that costs too many digits, the rows
    are read again along its axes, so that each weak direction is summed on its own scale. So they
    are if the classes differ along a direction that the covariance takes for redundant.
    """
    moments = summarise(None)
    estimate = whiten(moments)
    if moments.frame.basis is None and (frame := _better_frame(X, data, moments, estimate)):
        moments = summarise(frame)
        estimate = whiten(moments)
    return moments, estimate


def _better_frame(
    X: Matrix, data: Labels, moments: Moments, estimate: Estimate
) -> AffineFrame | None:
    pooled, size = estimate.pooled, X.shape[0] * X.shape[1]
    if pooled and classes_differ_in_null_space(X, data, moments, pooled):
        require_room(
            size,
            "The classes differ where features are nearly collinear. The copy that resolves this",
            "Replace such features by their differences, or use fewer rows.",
        )
        return moments.principal_frame(moments.within, ROW_ROUNDING)
    if size > MAX_DENSE_ENTRIES:
        return None
    covariance = ill_conditioned_covariance(moments, estimate)
    # Shrinkage hides the rounding that may have been the reason for it.
    if covariance is None and pooled and estimate.reason:
        ill_conditioned = rounding_floor(moments, moments.within, pooled.W) > LOOSEST
        covariance = (
            moments.within if ill_conditioned or estimate.shrinkage < SHRINKAGE_FLOOR else None
        )
    return None if covariance is None else moments.principal_frame(covariance, _CERTIFIABLE)


def fit_pooled(X: Matrix, data: Labels, shrinkage: Any) -> tuple[Moments, Estimate]:
    """``fit_scatter`` for one covariance that all classes share."""
    return fit_scatter(
        X,
        data,
        lambda frame: Moments.of(X, data.labels, data.weight, frame=frame),
        lambda moments: shared_estimate(moments, shrinkage),
    )


def ill_conditioned_covariance(moments: Moments, estimate: Estimate) -> Floats | None:
    """The covariance whose whitening suffers most from rounding, if that could fail its proof."""
    covariances = moments.modelled
    floors = [
        rounding_floor(moments, C, whitening.W)
        for C, whitening in zip(estimate.shrunk(moments), estimate.whitenings, strict=True)
    ]
    return covariances[np.argmax(floors)] if max(floors) > LOOSEST else None
