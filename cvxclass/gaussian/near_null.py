"""Near-null directions of a covariance, which it cannot resolve, measured from the rows.

A covariance squares its rows, so a spread below 1e-7 of the features' own is lost in its rounding.
The rows still hold that spread, as a start and an end time hold a short duration.
"""

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Matrix
from cvxclass.gaussian.directions import principal_axes
from cvxclass.gaussian.scaled_rows import product
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.summaries import Moments
from cvxclass.gaussian.whitening import Whitening, whiten

#: A spread below this share of the features' own is the rounding of the rows.
ROW_ROUNDING = 1e-13
#: Rounding errors grow with the values, so they alone make the classes' spreads differ somewhat.
#: This is the log-ratio of volumes for two equal classes, one 1.6 times as wide as the other.
_UNEQUAL_SPREADS = 0.1


def _rounding(moments: Moments, V: Floats) -> Floats:
    """How far the rounding of the rows can move their coordinates along the columns of V."""
    return (moments.noise + ROW_ROUNDING * np.sqrt(moments.target)) @ np.abs(V)


def _beyond_chance(statistic: float, freedom: float) -> bool:
    """Whether a χ² variable is this large less than once in e⁷, by Laurent and Massart's bound."""
    return bool(statistic > freedom + 2 * np.sqrt(7 * freedom) + 14)


def _separation(whitened_means: Floats) -> float:
    return float(np.log1p(np.linalg.svd(whitened_means, compute_uv=False) ** 2).sum())


def classes_differ_in_null_space(
    X: Matrix, data: Labels, moments: Moments, pooled: Whitening
) -> bool:
    """Whether the classes differ, beyond rounding and chance, where ``pooled`` sees no spread."""
    if pooled.null is None:
        return False
    Y, noise = product(X, pooled.null), _rounding(moments, pooled.null)
    if (np.ptp(Y, axis=0) <= noise).all():
        return False
    residual = Moments.of(Y, data.labels, data.weight, per_class=moments.covariances is not None)
    whitening = whiten(residual.within, noise, residual.means)
    if not whitening.covers:
        return True
    W, rank, others = whitening.W, whitening.rank, len(residual.counts) - 1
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
    return unequal > _UNEQUAL_SPREADS and _beyond_chance(
        n * unequal, others * rank * (rank + 1) / 2
    )


def resolved_axes(
    X: Matrix, moments: Moments, count: int, single: bool
) -> tuple[Floats, Floats, Floats]:
    """The principal variances and axes, and the variance that rounding alone can give each axis.

    The rows are read again if any of the first ``count`` axes is near-null. ``single`` says that
    they were given in float32, and so hold its rounding.
    """
    values, vectors = principal_axes(moments.within)
    terms = (np.sqrt(np.diag(moments.within)) @ np.abs(vectors)) ** 2
    rounding = 64 * EPS * terms + moments.noise**2 @ vectors**2
    near_null = values < 1e-10 * terms
    if moments.frame.basis is None and near_null[:count].any():
        Y, n = product(X, vectors[:, near_null]), X.shape[0]
        spread = Moments.of(Y, np.zeros(n, np.intp), np.ones(n), standardize=False).within
        values[near_null], rotation = principal_axes(spread)
        V = vectors[:, near_null] = vectors[:, near_null] @ rotation
        # The covariance's rounding turns a near-null axis toward the others, most to weak ones.
        others = ~near_null & (values > 0)
        turned = (16 * EPS) ** 2 * (terms[others] / values[others]).sum()
        rounding[near_null] = _rounding(moments, V) ** 2 + turned * terms[near_null] @ rotation**2
        if single:
            sizes = np.hypot(moments.frame.origin, np.sqrt(np.diag(moments.within)))
            rounding[near_null] += (np.finfo(np.float32).eps / 2 * sizes @ np.abs(V)) ** 2
        order = np.argsort(-values, kind="stable")
        return values[order], vectors[:, order], rounding[order]
    return values, vectors, rounding
