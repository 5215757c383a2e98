"""Fitting covariances in coordinates where nearly collinear features cost few digits.

A covariance squares its rows, so a spread below 1e-7 of the features' own is lost in its rounding.
The rows still hold that spread, as a start and an end time hold a short duration. So they are read
again along the covariance's axes, where each weak direction is summed on its own scale.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from cvxclass.core.arrays import MAX_DENSE_ENTRIES, Floats, Matrix
from cvxclass.gaussian.estimate import SHRINKAGE_FLOOR, Estimate
from cvxclass.gaussian.frame import AffineFrame, product
from cvxclass.gaussian.moments import ROW_ROUNDING, Moments, require_room
from cvxclass.gaussian.principal_axes import principal_axes
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.whitening import LOOSEST, Whitening, covers_means, rounding_floor, whiten

#: Weights on the features cannot express a finer direction to the certificate's tolerance.
_CERTIFIABLE = 1e-8
#: Rounding errors grow with the values, so they alone make the classes' spreads differ somewhat.
#: This is the log-ratio of volumes for two equal classes, one 1.6 times as wide as the other.
_UNEQUAL_SPREADS = 0.1


def resolved(
    X: Matrix, data: Labels, estimate_in: Callable[[AffineFrame | None], Estimate]
) -> Estimate:
    """The estimate on the features, or on a covariance's axes if rounding calls for that."""
    estimate = estimate_in(None)
    moments, pooled, size = estimate.moments, estimate.pooled, X.shape[0] * X.shape[1]
    if moments.frame.basis is not None:
        return estimate
    if pooled and _classes_differ_in_null_space(X, data, moments, pooled):
        require_room(
            size,
            "The classes differ where features are nearly collinear. The copy that resolves this",
            "Replace such features by their differences, or use fewer rows.",
        )
        # Rounding mixes the covariance's weak axes, so that a redundant one would seem to vary.
        frame = _axes(moments, moments.within, ROW_ROUNDING)
        rotation = principal_axes(Moments.of(X, data.labels, data.weight, frame).within)[1]
        return estimate_in(dataclasses.replace(frame, basis=frame.basis @ rotation))
    if size > MAX_DENSE_ENTRIES:
        return estimate
    if max(estimate.floors) > LOOSEST:
        worst = moments.modelled[np.argmax(estimate.floors)]
        return estimate_in(_axes(moments, worst, _CERTIFIABLE))
    # Shrinkage hides the rounding that may have been the reason for it.
    if pooled and estimate.reason:
        floor = rounding_floor(moments, moments.within.diagonal(), pooled.W)
        if floor > LOOSEST or estimate.shrinkage < SHRINKAGE_FLOOR:
            return estimate_in(_axes(moments, moments.within, _CERTIFIABLE))
    return estimate


def _axes(moments: Moments, covariance: Floats, resolution: float) -> AffineFrame:
    """The axes of a covariance of the features, once these are standardised."""
    scale, used = np.sqrt(moments.target), np.flatnonzero(moments.target)
    basis = np.zeros((len(scale), len(used)))
    basis[used] = eigh(covariance[np.ix_(used, used)] / scale[used] / scale[used, None])[1]
    return AffineFrame(moments.frame.origin, scale, basis, resolution)


def _classes_differ_in_null_space(
    X: Matrix, data: Labels, moments: Moments, pooled: Whitening
) -> bool:
    """Whether the classes differ, beyond rounding and chance, where ``pooled`` sees no spread."""
    if pooled.null is None:
        return False
    Y, noise = product(X, pooled.null), moments.row_rounding(pooled.null)
    if (np.ptp(Y, axis=0) <= noise).all():
        return False
    residual = Moments.of(Y, data.labels, data.weight, per_class=moments.covariances is not None)
    W = whiten(residual.within, noise).W
    if not covers_means(dataclasses.replace(residual, noise=noise), residual.within, W):
        return True
    rank, others = W.shape[1], len(residual.counts) - 1
    n = residual.total - pooled.rank - (rank + others + 3) / 2
    # Rao's test of what these directions add to the others, by Wilks's lambda.
    seen = moments.between() @ pooled.W
    added = _separation(np.hstack([seen, residual.between() @ W])) - _separation(seen)
    if rank and _beyond_chance(n * added, others * rank):
        return True
    if residual.covariances is None or not rank:
        return False
    own = [whiten(W.T @ C @ W, noise @ np.abs(W)) for C in residual.covariances]
    if any(each.rank < rank for each in own):
        return False
    unequal = 2 * residual.shares @ [each.log_volume for each in own]
    freedom = others * rank * (rank + 1) / 2
    return unequal > _UNEQUAL_SPREADS and _beyond_chance(n * unequal, freedom)


def _beyond_chance(statistic: float, freedom: float) -> bool:
    """Whether a χ² variable is this large less than once in e⁷, by Laurent and Massart's bound."""
    return bool(statistic > freedom + 2 * np.sqrt(7 * freedom) + 14)


def _separation(whitened_means: Floats) -> float:
    return float(np.log1p(np.linalg.svd(whitened_means, compute_uv=False) ** 2).sum())
