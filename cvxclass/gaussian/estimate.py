"""A model's covariances, with the shrinkage that applies where they are singular."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Matrix
from cvxclass.core.parameters import is_number
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments, require_room
from cvxclass.gaussian.whitening import Whitening, covers_means, rounding_floor, whiten

#: The least automatic shrinkage, unless it would weaken a gap that separates the classes.
SHRINKAGE_FLOOR = 1e-4
#: The least scale of a class's target, so that classes without any spread still have densities.
SCALE_FLOOR = 1e-4

UNBOUNDED = (
    "the class means differ along a direction in which no class varies, so Fisher's ratio is "
    "unbounded and no maximum-likelihood estimate exists"
)
SINGULAR_CLASS = "a class has a singular covariance, so no maximum-likelihood estimate exists"


@dataclass(frozen=True, eq=False)
class Estimate:
    """The covariances Σ = (1 - γ) S + γ τ T of ``moments``, each with its whitening.

    γ is the ``shrinkage``, and ``scales`` has each τ. ``reason`` says why γ was chosen, if the user
    did not ask for it. ``pooled`` whitens the pooled S, if its rank was consulted.
    """

    moments: Moments
    whitenings: Sequence[Whitening]
    shrinkage: float = 0.0
    reason: str | None = None
    pooled: Whitening | None = None
    scales: Any = (1.0,)

    @property
    def W(self) -> Floats:
        """The first whitening matrix: the only one, if the covariance is shared."""
        return self.whitenings[0].W

    def shrunk(self) -> Iterator[Floats]:
        """Each Σ in turn."""
        for S, scale in zip(self.moments.modelled, self.scales, strict=True):
            yield self.moments.shrunk(S, self.shrinkage, scale)

    @cached_property
    def floors(self) -> list[float]:
        """The rounding error to expect in each W'ΣW."""
        pairs = zip(self.shrunk(), self.whitenings, strict=True)
        return [rounding_floor(self.moments, C.diagonal(), each.W) for C, each in pairs]

    def along(self, V: Matrix) -> Floats:
        """Each V'ΣV, for weights V on the features, without a d x d matrix."""
        moments, frame = self.moments, self.moments.frame
        target = moments.target if frame.basis is None else frame.scale**2
        U, T = frame.weights(V), V.T @ (V * target[:, None])
        pairs = zip(moments.modelled, self.shrinkage * np.asarray(self.scales), strict=True)
        return np.array([(1 - self.shrinkage) * U.T @ S @ U + share * T for S, share in pairs])

    def on_features(self) -> Floats:
        """Each Σ as a d x d matrix."""
        d = len(self.moments.frame.origin)
        require_room(
            len(self.scales) * d * d, "The covariances", "Use whitening_, which is smaller."
        )
        return self.along(sp.eye_array(d, format="csr"))


def require_shrinkage(value: Any) -> None:
    """Refuse anything but None, "auto" or a number from 0 to 1."""
    automatic = value is None or (isinstance(value, str) and value == "auto")
    if not (automatic or (is_number(value) and 0 <= value <= 1)):
        raise ValueError(f'shrinkage must be None, "auto" or a number from 0 to 1, not {value!r}.')


def shared_estimate(moments: Moments, shrinkage: Any, automatic: float | None = None) -> Estimate:
    """Estimate the pooled covariance. ``automatic`` replaces the usual automatic shrinkage."""
    S, reason, pooled = moments.within, None, None
    if not shrinkage:
        pooled, reason = _pooled(moments), UNBOUNDED
        if covers_means(moments, S, pooled.W):
            return Estimate(moments, [pooled], pooled=pooled)
    if not is_number(shrinkage):
        shrinkage = automatic or _least_shrinkage(moments, pooled)
        shrinkage = shrinkage or _automatic_shrinkage(moments, [moments.total], [1.0])
    C = moments.shrunk(S, float(shrinkage))
    whitening = whiten(C, _noise_after_shrinkage(moments))
    if not (shrinkage and covers_means(moments, C, whitening.W)):
        raise _too_little(shrinkage, UNBOUNDED)
    return Estimate(moments, [whitening], float(shrinkage), reason, pooled)


def _pooled(moments: Moments) -> Whitening:
    pooled = whiten(moments.within, moments.noise)
    if moments.frame.basis is None or pooled.null is None:
        return pooled
    # A redundant axis holds a trace of the others, which whitening would weigh as much as them.
    null = qr(pooled.null, mode="economic")[0]
    return pooled._replace(W=pooled.W - null @ (null.T @ pooled.W))


def spherical_estimate(moments: Moments, shrinkage: Any) -> Estimate:
    """The shrinkage of a covariance σ²I, which needs no whitening."""
    ratio = moments.within.sum() / moments.target.sum() if moments.varying else 1.0
    if not shrinkage and not ratio:
        if shrinkage is not None:
            raise _too_little(shrinkage, UNBOUNDED)
        return Estimate(moments, [], SHRINKAGE_FLOOR, UNBOUNDED)
    if isinstance(shrinkage, str):
        shrinkage = _fraction(2 * ratio**2, moments.total * len(moments.within) * (1 - ratio) ** 2)
    return Estimate(moments, [], float(shrinkage or 0))


def class_estimate(moments: Moments, shrinkage: Any, pooling: float) -> Estimate:
    """Estimate each class's covariance, already moved by ``pooling``, with one shrinkage."""
    reason, pooled, scales = None, None, np.ones(len(moments.counts))
    if not shrinkage:
        whitenings, pooled, bounded = _unshrunk(moments)
        if whitenings and bounded:
            return Estimate(moments, whitenings, pooled=pooled, scales=scales)
        reason = SINGULAR_CLASS if bounded else UNBOUNDED
        if shrinkage is not None:
            raise _too_little(shrinkage, reason)
        shrinkage = _least_shrinkage(moments, pooled) if whitenings else None
    if not is_number(shrinkage):
        # However little it weighs, a class has a row.
        counts = np.maximum(moments.counts, 1)
        scales = _class_scales(moments, counts, pooling)
        # A blend draws on more rows than its class has, so its sampling variance is less.
        own, shared = (1 - pooling) ** 2 / counts, pooling * (2 - pooling) / moments.total
        shrinkage = _automatic_shrinkage(moments, 1 / (own + shared), scales)
    whitenings = _whiten_each(moments, _noise_after_shrinkage(moments), float(shrinkage), scales)
    if any(whitening.rank < np.count_nonzero(moments.target) for whitening in whitenings):
        raise _too_little(shrinkage, SINGULAR_CLASS)
    return Estimate(moments, whitenings, float(shrinkage), reason, pooled, scales)


def _unshrunk(moments: Moments) -> tuple[list[Whitening], Whitening | None, bool]:
    """The classes' whitenings (none if one has less rank than the pool), and the pool's.

    Also whether the means differ only where the pool varies.
    """
    varies = moments.within.diagonal() > moments.noise**2
    if (moments.covariances.diagonal(0, 1, 2) <= moments.noise**2)[:, varies].any():
        return [], None, not moments.target[~varies].any()
    pooled = _pooled(moments)
    W, bounded = pooled.W, covers_means(moments, moments.within, pooled.W)
    # A coordinate that is only rounding in the pool must be left out of every class alike.
    noise = np.where(varies, moments.noise, np.inf)
    whitenings = _whiten_each(moments, noise, 0.0, np.ones(len(moments.counts)))
    if any(whitening.rank < pooled.rank for whitening in whitenings):
        return [], pooled, bounded
    if pooled.rank < varies.sum():
        # Densities can be compared only if all classes measure volume in the same coordinates.
        inner = [whiten(W.T @ C @ W, np.zeros(pooled.rank)) for C in moments.covariances]
        whitenings = [Whitening(W @ w.W, pooled.log_volume + w.log_volume) for w in inner]
    return whitenings, pooled, bounded


def _whiten_each(moments: Moments, noise: Floats, amount: float, scales: Floats) -> list[Whitening]:
    def one(k: int) -> Whitening:
        return whiten(moments.shrunk(moments.covariances[k], amount, scales[k]), noise)

    classes = range(len(scales))
    return threads.each(one, classes) if len(noise) > 100 else list(map(one, classes))


def _automatic_shrinkage(moments: Moments, counts: Any, scales: Any) -> float:
    """The covariances' Gaussian sampling variance over their squared distance from their targets.

    That fraction minimises the expected squared error, measured on standardised features.
    """
    unit = reciprocal(np.sqrt(moments.target))
    variance = distance = 0.0
    for C, count, scale in zip(moments.modelled, counts, scales, strict=True):
        R = C * unit * unit[:, None]
        trace, squares = float(np.trace(R)), float(np.vdot(R, R))
        variance += squares + trace**2
        distance += count * (squares - 2 * scale * trace + scale**2 * moments.varying)
    return _fraction(variance, distance)


def _fraction(variance: float, distance: float) -> float:
    return max(float(variance / distance), SHRINKAGE_FLOOR) if variance < distance else 1.0


def _least_shrinkage(moments: Moments, pooled: Whitening | None) -> float | None:
    """So little that the direction which separates the classes perfectly still decides.

    None if the rows are so few that a direction without variance is an accident of the sample.
    """
    if pooled is None or round(moments.total) - len(moments.counts) < moments.varying:
        return None
    unit = reciprocal(np.sqrt(moments.target))
    varied = qr(moments.within @ pooled.W * unit[:, None], mode="economic")[0]
    F = moments.between() * unit
    apart = float(((F - F @ varied @ varied.T) ** 2).sum())
    # On the features, less would be lost in the covariance's rounding. On its axes, it is not.
    least = EPS**2 if moments.frame.basis is not None else 1e4 * EPS * len(unit)
    return min(SHRINKAGE_FLOOR, max(apart / 100, least))


def _class_scales(moments: Moments, counts: Floats, pooling: float) -> Floats:
    """Each class's mean standardised variance, τ_k = t_k + t/N_k, where t is the pool's.

    The second term stands in for the variance lost to estimating the class's mean, and gives a
    class of one row the pool's scale. Pooling moves τ_k toward 1, the scale of LDA's target.
    """
    variances = moments.covariances.diagonal(0, 1, 2)
    own = variances @ reciprocal(moments.target) / max(moments.varying, 1)
    scales = (1 - pooling) * (own + moments.shares @ own / counts) + pooling
    return np.maximum(scales, SCALE_FLOOR)


def _noise_after_shrinkage(moments: Moments) -> Floats:
    return np.where(moments.target > 0, 0.0, moments.noise)


def _too_little(shrinkage: float, reason: str) -> ValueError:
    return ValueError(
        f"With shrinkage={shrinkage!r}, {reason}. Pass a larger shrinkage, or None to have one "
        "chosen where it is needed."
    )
