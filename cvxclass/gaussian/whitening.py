"""Whitening of covariances: their rank, and the shrinkage that applies where they are singular.

Every decision is made on correlations, so none depends on the features' units.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh, lapack, qr

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.parameters import is_number
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.summaries import Moments, Variances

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
class Whitening:
    """A p x r matrix W with W'CW = I, where r is the rank of the covariance C.

    ``log_volume`` is -log det(C) / 2, and ``covers`` says that the class means differ only inside
    the range of C. ``null`` has the directions left out, beside constant coordinates, if any are.
    """

    W: Floats
    log_volume: float
    covers: bool = True
    null: Floats | None = None

    @property
    def rank(self) -> int:
        return int(self.W.shape[1])


@dataclass(frozen=True, eq=False)
class Estimate:
    """The whitening of one covariance or of each class's, after ``shrinkage``.

    ``reason`` says why that shrinkage was chosen, if the user did not ask for it. ``pooled`` is the
    whitening of the unshrunk pooled covariance, if its rank was consulted. ``scales`` multiplies
    the target of the shrinkage: one factor for all covariances, or one for each.
    """

    whitenings: Sequence[Whitening]
    shrinkage: float = 0.0
    reason: str | None = None
    pooled: Whitening | None = None
    scales: Floats | float = 1.0

    def shrunk(self, moments: Moments) -> Iterator[Floats]:
        """The covariances that were whitened, one at a time."""
        covariances = moments.modelled
        for C, scale in zip(covariances, np.resize(self.scales, len(covariances)), strict=True):
            yield moments.shrunk(C, self.shrinkage, scale)

    @property
    def W(self) -> Floats:
        """The first whitening matrix: the only one, if the covariance is shared."""
        return self.whitenings[0].W


def require_shrinkage(value: Any) -> None:
    """Refuse anything but None, "auto" or a number from 0 to 1."""
    automatic = value is None or (isinstance(value, str) and value == "auto")
    if not (automatic or (is_number(value) and 0 <= value <= 1)):
        raise ValueError(f'shrinkage must be None, "auto" or a number from 0 to 1, not {value!r}.')


def whiten(C: Floats, noise: Floats, means: Floats | None = None) -> Whitening:
    """Whiten C on its range. ``means`` are centred class means, to be tested against that range."""
    means = np.zeros((1, len(C))) if means is None else means
    varies = np.diag(C) > noise**2
    unexplained, covers = np.abs(means[:, ~varies]) - 4 * noise[~varies], True
    if not varies.any():
        return Whitening(np.zeros((len(C), 0)), 0.0, not (unexplained > 0).any())
    deviations = np.sqrt(np.diag(C)[varies])
    R = (C if varies.all() else C[varies][:, varies]) / deviations
    R /= deviations[:, None]
    rounding, noise_variance = EPS * (64 + 8 * len(R)), (noise[varies] / deviations) ** 2
    null, (upper, failed) = None, lapack.dpotrf(R.T)
    root = None if failed else lapack.dtrtri(upper, overwrite_c=True)[0]
    # The inverse's trace bounds the least eigenvalue, which decides the usual case at little cost.
    if (
        root is not None
        and np.einsum("ij,ij->", root, root) * (rounding + noise_variance.max()) < 1
    ):
        log_volume = np.log(np.diag(root)).sum()
    else:
        values, vectors = eigh(R.T, driver="evd", overwrite_a=True, check_finite=False)
        least = rounding + noise_variance @ vectors**2
        kept = values > least
        root, log_volume = vectors[:, kept] / np.sqrt(values[kept]), -np.log(values[kept]).sum() / 2
        along = (means[:, varies] / deviations) @ vectors
        # Rounding turns each null vector a little toward the others, most toward the weak ones.
        turned = rounding * np.abs(along[:, kept] / values[kept]).sum(axis=1, keepdims=True)
        covers = not (np.abs(along[:, ~kept]) > 4 * np.sqrt(least[~kept]) + turned).any()
        if not kept.all():
            null = np.zeros((len(C), np.count_nonzero(~kept)))
            null[varies] = vectors[:, ~kept] / deviations[:, None]
    W = np.zeros((len(C), root.shape[1]))
    W[varies] = root / deviations[:, None]
    if (unexplained > 0).any():
        # A near-constant coordinate, correlated with the others, follows their means this far.
        followed = np.outer(np.linalg.norm(means @ W, axis=1), np.sqrt(np.diag(C)[~varies].clip(0)))
        covers &= not (unexplained > followed).any()
    return Whitening(W, float(log_volume - np.log(deviations).sum()), covers, null)


def automatic_shrinkage(
    moments: Moments, covariances: Sequence[Floats], counts: Any, scales: Any = (1.0,)
) -> float:
    """The covariances' Gaussian sampling variance over their squared distance from their targets.

    That fraction minimises the expected squared error, measured on standardised features.
    """
    unit = reciprocal(np.sqrt(moments.target))
    variance = distance = 0.0
    for C, count, scale in zip(covariances, counts, scales, strict=True):
        R = C * unit * unit[:, None]
        trace, squares = float(np.trace(R)), float(np.vdot(R, R))
        variance += squares + trace**2
        distance += count * (squares - 2 * scale * trace + scale**2 * moments.varying)
    return _fraction(variance, distance)


def _fraction(variance: float, distance: float) -> float:
    return max(float(variance / distance), SHRINKAGE_FLOOR) if variance < distance else 1.0


def shared_estimate(moments: Moments, shrinkage: Any, automatic: float | None = None) -> Estimate:
    """Whiten the pooled covariance. ``automatic`` replaces the usual automatic shrinkage."""
    means, reason, pooled = moments.means - moments.shares @ moments.means, None, None
    if shrinkage is None:
        if (pooled := whiten(moments.within, moments.noise, means)).covers:
            return Estimate([pooled], pooled=pooled)
        reason = UNBOUNDED
    if not is_number(shrinkage):
        shrinkage = automatic or (
            _least_shrinkage(moments, pooled)
            if pooled and _rows_suffice(moments)
            else automatic_shrinkage(moments, [moments.within], [moments.total])
        )
    shrinkage = float(shrinkage)
    whitening = whiten(moments.shrunk(moments.within, shrinkage), _noise(moments, shrinkage), means)
    if not whitening.covers:
        raise too_little_shrinkage(shrinkage, UNBOUNDED)
    return Estimate([whitening], shrinkage, reason, pooled if shrinkage else whitening)


def spherical_estimate(moments: Variances, shrinkage: Any) -> tuple[float, str | None]:
    """The shrinkage of a covariance σ²I, and the reason for it if the user did not ask for one."""
    variance, target = moments.shrunk(0), moments.total_variance
    if is_number(shrinkage):
        if target and not moments.shrunk(shrinkage):
            raise too_little_shrinkage(shrinkage, UNBOUNDED)
        return float(shrinkage), None
    if shrinkage is None:
        return (SHRINKAGE_FLOOR, UNBOUNDED) if target and not variance else (0.0, None)
    ratio = variance / target if target else 0.0
    return _fraction(
        2 * ratio**2, moments.counts.sum() * len(moments.within) * (1 - ratio) ** 2
    ), None


def class_estimate(moments: Moments, shrinkage: Any, pooling: float = 0.0) -> Estimate:
    """Whiten each class's covariance, already moved by ``pooling``, with one shrinkage for all."""
    covariances, reason, pooled = moments.covariances, None, None
    if shrinkage is None or shrinkage == 0:
        means = moments.means - moments.shares @ moments.means
        whitenings, pooled = _on_pooled_range(moments, covariances, means)
        covers = pooled.covers if pooled else not moments.target[~_varies(moments)].any()
        if whitenings and covers:
            return Estimate(whitenings, pooled=pooled)
        reason = SINGULAR_CLASS if covers else UNBOUNDED
        if shrinkage is not None:
            raise too_little_shrinkage(shrinkage, reason)
        if whitenings and pooled and _rows_suffice(moments):
            shrinkage = _least_shrinkage(moments, pooled)
    scales = np.ones(len(covariances))
    if not is_number(shrinkage):
        # However little it weighs, a class has a row.
        counts = np.maximum(moments.counts, 1)
        scales = _class_scales(moments, counts, pooling)
        # A blend draws on more rows than its class has, so its sampling variance is less.
        own, shared = (1 - pooling) ** 2 / counts, pooling * (2 - pooling) / moments.total
        shrinkage = automatic_shrinkage(moments, covariances, 1 / (own + shared), scales)
    noise, amount = _noise(moments, shrinkage), float(shrinkage)
    whitenings = _each(
        lambda C, scale: whiten(moments.shrunk(C, amount, scale), noise), covariances, scales
    )
    if any(whitening.rank < np.count_nonzero(moments.target) for whitening in whitenings):
        raise too_little_shrinkage(shrinkage, SINGULAR_CLASS)
    return Estimate(whitenings, amount, reason, pooled, scales)


def _class_scales(moments: Moments, counts: Floats, pooling: float) -> Floats:
    """Each class's mean standardised variance, τ_k = t_k + t/N_k, where t is the pool's.

    The second term stands in for the variance lost to estimating the class's mean, and gives a
    class of one row the pool's scale. Pooling moves τ_k toward 1, the scale of LDA's target.
    """
    variances = np.diagonal(moments.covariances, axis1=1, axis2=2)
    own = variances @ reciprocal(moments.target) / max(moments.varying, 1)
    scales = (1 - pooling) * (own + moments.shares @ own / counts) + pooling
    return np.maximum(scales, SCALE_FLOOR)


def _on_pooled_range(
    moments: Moments, covariances: Sequence[Floats], means: Floats
) -> tuple[list[Whitening], Whitening | None]:
    """Each class's whitening (none if a class has less rank than the pool), and the pool's."""
    varies = _varies(moments)
    if any((np.diag(C) <= moments.noise**2)[varies].any() for C in covariances):
        return [], None
    pooled = whiten(moments.within, moments.noise, means)
    # A coordinate that is only rounding in the pool must be left out of every class alike.
    noise = np.where(varies, moments.noise, np.inf)
    whitenings = _each(lambda C: whiten(C, noise), covariances)
    if any(whitening.rank < pooled.rank for whitening in whitenings):
        return [], pooled
    if pooled.rank < varies.sum():
        # Densities can be compared only if all classes measure volume in the same coordinates.
        W, exact = pooled.W, np.zeros(pooled.rank)
        inner = [whiten(W.T @ C @ W, exact) for C in covariances]
        whitenings = [Whitening(W @ w.W, pooled.log_volume + w.log_volume) for w in inner]
    return whitenings, pooled


def _varies(moments: Moments) -> Any:
    return np.diag(moments.within) > moments.noise**2


def _least_shrinkage(moments: Moments, pooled: Whitening) -> float:
    """So little that the direction which separates the classes perfectly still decides."""
    unit = reciprocal(np.sqrt(moments.target))
    varied = qr(moments.within @ pooled.W * unit[:, None], mode="economic")[0]
    F = moments.between() * unit
    apart = float(((F - F @ varied @ varied.T) ** 2).sum())
    # On the features, less would be lost in the covariance's rounding. On its axes, it is not.
    least = EPS**2 if moments.frame.basis is not None else 1e4 * EPS * len(unit)
    return min(SHRINKAGE_FLOOR, max(apart / 100, least))


def _each(task: Any, covariances: Sequence[Floats], *others: Any) -> list[Whitening]:
    arguments = list(zip(covariances, *others, strict=True))
    if len(covariances[0]) > 100:
        return threads.each(lambda each: task(*each), arguments)
    return [task(*each) for each in arguments]


def _rows_suffice(moments: Moments) -> bool:
    # With this many rows, a direction without variance is a fact about the classes and no accident
    # of the sample. More than the least shrinkage would weaken a perfect feature.
    return round(moments.total) - len(moments.counts) >= moments.varying


def _noise(moments: Moments, shrinkage: float) -> Floats:
    return np.where(moments.target > 0, 0.0, moments.noise) if shrinkage else moments.noise


def too_little_shrinkage(shrinkage: float, reason: str) -> ValueError:
    """The error for a shrinkage, chosen by the user, that leaves the problem without a solution."""
    return ValueError(
        f"With shrinkage={shrinkage!r}, {reason}. Pass a larger shrinkage, or None to have one "
        "chosen where it is needed."
    )


def standard_axes(W: Floats, variances: Floats) -> Floats:
    """Axes of W's range that are orthonormal once the coordinates have these variances.

    If no feature is redundant, they are the standardised features themselves.
    """
    used, deviations = W.any(axis=1), np.sqrt(variances)[:, None]
    if used.sum() == W.shape[1]:
        return np.eye(len(W))[:, used] * reciprocal(deviations)
    axes = np.zeros_like(W)
    axes[used] = qr((W * deviations)[used], mode="economic")[0] / deviations[used]
    return axes
