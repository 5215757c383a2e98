"""The statistics of labelled rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import EPS, MAX_DENSE_ENTRIES, Floats, Indices, Matrix, as_matrix, dense
from cvxclass.core.errors import TooLarge
from cvxclass.gaussian.accumulation import accumulate
from cvxclass.gaussian.frame import AffineFrame, product, reciprocal, span_of
from cvxclass.kernels.functions import shifted

#: The largest order of a matrix that is factored: the lesser of the rows and the features.
MAX_ORDER = 8_000
#: Above this share of stored entries, wide rows are faster as a dense array.
MAX_DENSITY = 0.03
#: A spread below this share of the features' own is the rounding of the rows.
ROW_ROUNDING = 1e-13


def require_room(values: int, what: str, remedy: str) -> None:
    """Refuse to build an array of more than ``MAX_DENSE_ENTRIES`` numbers."""
    if values > MAX_DENSE_ENTRIES:
        raise TooLarge(
            f"{what} would hold {values:,} numbers, past the limit of {MAX_DENSE_ENTRIES:,}. "
            f"{remedy}"
        )


@dataclass(frozen=True, eq=False)
class Moments:
    """The statistics of labelled rows. A weight counts repeats of its row.

    Attributes
    ----------
    frame
        The p coordinates of everything else here. Its origin is the mean of all rows.
    counts
        The total weight of each class.
    means
        The k x p class means.
    within
        The pooled covariance S, with divisor N; or its diagonal, if no more was asked for.
    covariances
        Each class's covariance, with divisor N_k, if they were asked for.
    noise
        How far the rounding of the inputs can move each coordinate.
    target
        The diagonal matrix that shrinkage moves toward: the features' total variances, which in a
        span's coordinates is the identity.
    varying
        How many features are not constant.
    misfit
        How far the rows are from lying in the frame's span with unit variances.
    """

    frame: AffineFrame
    counts: Floats
    means: Floats
    within: Floats
    covariances: Any
    noise: Floats
    target: Floats
    varying: int
    misfit: float = 0.0

    @classmethod
    def of(
        cls,
        X: Matrix,
        labels: Indices,
        weight: Floats,
        frame: AffineFrame | None = None,
        *,
        per_class: bool = False,
        diagonal: bool = False,
        standardize: bool = True,
    ) -> Self:
        """Summarise float64 rows. Labels run from 0, and each class has some positive weight.

        With more features than rows, covariances are held in the span of the rows, scaled to
        unit variance if ``standardize``. A given ``frame`` is used instead of a new one.
        """
        n, d, counts = int(np.count_nonzero(weight)), X.shape[1], np.bincount(labels, weight)
        wide = not diagonal and (d > n if frame is None else frame.basis is not None)
        order = 0 if diagonal else d if not wide else frame.basis.shape[1] if frame else n
        if order > MAX_ORDER:
            raise TooLarge(
                f"X has {n:,} rows and {d:,} features, but one of the two must be at most "
                f"{MAX_ORDER:,}. Use fewer rows or select features first."
            )
        k, total = len(counts), counts.sum()
        require_room(n * d * wide, "A basis of the rows", "Use fewer rows or features.")
        require_room(k * order**2 * per_class, "The class covariances", "Use LDA, or PCA first.")
        require_room(k * d, "The class means", "Use fewer classes or features.")
        if wide:
            return cls._in_span(X, labels, weight, frame, per_class, standardize)
        centres, drifts, scatters = accumulate(X, labels, weight, per_class, diagonal)
        within = scatters.sum(axis=0) / total
        own = np.divide(scatters, counts[:, None, None], out=scatters) if per_class else None
        frame = frame or AffineFrame(centres[0] + counts @ (centres - centres[0] + drifts) / total)
        means, sizes = centres - frame.origin + drifts, np.abs(centres).max(axis=0)
        target = counts @ (means - counts @ means / total) ** 2 / total
        target += within if diagonal else within.diagonal()
        if len(lost := np.flatnonzero((target < 1e-280) & (sizes > 0) & (sizes < 1e-120))):
            raise ValueError(
                f"Column {lost[0]} of X is too small to be squared. Rescale the feature."
            )
        noise = 2 * EPS * sizes
        target[target <= noise**2] = 0
        return cls(frame, counts, means, within, own, noise, target, int(np.count_nonzero(target)))

    @classmethod
    def _in_span(
        cls,
        X: Matrix,
        labels: Indices,
        weight: Floats,
        frame: AffineFrame | None,
        per_class: bool,
        standardize: bool,
    ) -> Self:
        X = as_matrix(X)
        if not weight.all():
            kept = np.flatnonzero(weight)
            X, labels, weight = X[kept], labels[kept], weight[kept]
        X = dense(X) if X.size > MAX_DENSITY * X.shape[0] * X.shape[1] else X
        whole = cls.of(X, 0 * labels, weight, frame, diagonal=True)
        origin, share = whole.frame.origin, weight / weight.sum()
        scale = np.sqrt(whole.target) if standardize else np.ones_like(origin)
        unit = reciprocal(frame.scale if frame else scale)
        # Sparse rows are centred after the product, but for the columns where that would cancel.
        early = np.where(origin**2 >= whole.within, origin, 0.0) if sp.issparse(X) else origin
        Z = shifted(X, early)
        Z = Z @ sp.diags_array(unit) if sp.issparse(Z) else np.multiply(Z, unit, out=Z)
        frame = frame or AffineFrame(origin, scale, span_of(Z, share))
        Y = product(Z, frame.basis) - (origin - early) * unit @ frame.basis
        inner = cls.of(Y, labels, weight, AffineFrame(np.zeros(Y.shape[1])), per_class=per_class)
        size = float((whole.within + whole.means[0] ** 2) @ unit**2)
        lost = abs(1 - share @ np.einsum("ij,ij->i", Y, Y) / size) if size else 0.0
        rescaled = np.abs(scale - frame.scale) * reciprocal(np.maximum(scale, frame.scale))
        noise = np.einsum("j,ji,ji->i", (whole.noise * unit) ** 2, frame.basis, frame.basis)
        return dataclasses.replace(
            inner,
            frame=frame,
            noise=np.sqrt(noise + frame.resolution**2 * size),
            target=np.full(Y.shape[1], float(whole.varying > 0)),
            varying=whole.varying,
            misfit=max(lost, float(rescaled.max())),
        )

    @property
    def total(self) -> float:
        """N, the sum of the weights."""
        return float(self.counts.sum())

    @property
    def shares(self) -> Floats:
        """Each class's share of the weight."""
        return self.counts / self.total

    @property
    def outside(self) -> int:
        """The dimensions of the varying features that lie outside the frame's span."""
        return max(self.varying - len(self.target), 0)

    @property
    def modelled(self) -> Any:
        """The covariances that the model has: each class's, or else only the pooled one."""
        return [self.within] if self.covariances is None else self.covariances

    def between(self, priors: Floats | None = None) -> Floats:
        """F with F'F = B, the covariance of the class means. Priors default to ``shares``."""
        priors = self.shares if priors is None else priors
        return np.sqrt(priors)[:, None] * (self.means - priors @ self.means)

    def row_rounding(self, V: Floats) -> Floats:
        """How far the rounding of the rows can move their coordinates along the columns of V."""
        return (self.noise + ROW_ROUNDING * np.sqrt(self.target)) @ np.abs(V)

    def shrunk(self, covariance: Floats, shrinkage: float, scale: float = 1.0) -> Floats:
        """The covariance moved by this fraction toward ``scale`` times the target."""
        if not shrinkage:
            return covariance
        result = (1 - shrinkage) * covariance
        result.flat[:: len(result) + 1] += shrinkage * scale * self.target
        return result
