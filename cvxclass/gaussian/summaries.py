"""The statistics of labelled rows, with full covariances or only their diagonal."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from cvxclass.core.arrays import EPS, MAX_DENSE_ENTRIES, Floats, Indices, Matrix, as_matrix, dense
from cvxclass.core.errors import TooLarge
from cvxclass.gaussian.accumulation import accumulate, accumulate_sparse_diagonal
from cvxclass.gaussian.frame import AffineFrame, reciprocal, span_of
from cvxclass.gaussian.scaled_rows import centred

#: The largest order of a matrix that is factored: the lesser of the rows and the features.
MAX_ORDER = 8_000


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
        The pooled covariance S, with divisor N.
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
        *,
        per_class: bool = False,
        standardize: bool = True,
        frame: AffineFrame | None = None,
    ) -> Self:
        """Summarise float64 rows. Labels run from 0, and each class has some positive weight.

        With more features than rows, the statistics are held in the span of the rows, scaled to
        unit variance if ``standardize``. A given ``frame`` is used instead of a new one.
        """
        n, d, k = int(np.count_nonzero(weight)), X.shape[1], int(labels.max()) + 1
        wide = d > n if frame is None else frame.basis is not None
        order = min(n, d) if frame is None else d if not wide else frame.basis.shape[1]
        if order > MAX_ORDER:
            raise TooLarge(
                f"X has {n:,} rows and {d:,} features, but one of the two must be at most "
                f"{MAX_ORDER:,}. Use fewer rows or select features first."
            )
        require_room(n * d * wide, "A basis of the rows", "Use fewer rows or features.")
        require_room(k * order**2 * per_class, "The class covariances", "Use LDA, or PCA first.")
        require_room(k * d, "The class means", "Use fewer classes or features.")
        if wide:
            return cls._in_span(X, labels, weight, per_class, standardize, frame)
        counts, origin, means, scatters = accumulate(X, labels, weight, per_class)
        within, covariances = _pooled(counts, scatters, per_class)
        noise, target = _resolution(counts, origin, means, np.diag(within))
        if frame is not None:
            means += origin - frame.origin
        varying = int(np.count_nonzero(target))
        return cls(
            frame or AffineFrame(origin), counts, means, within, covariances, noise, target, varying
        )

    @classmethod
    def _in_span(
        cls,
        X: Matrix,
        labels: Indices,
        weight: Floats,
        per_class: bool,
        standardize: bool,
        frame: AffineFrame | None,
    ) -> Self:
        X = as_matrix(X)
        if not weight.all():
            kept = np.flatnonzero(weight)
            X, labels, weight = X[kept], labels[kept], weight[kept]
        share = weight / weight.sum()
        Z, origin, drift, variances = centred(X, share, frame.origin if frame else None)
        noise = 2 * EPS * np.abs(origin)
        deviations = np.sqrt(_significant(variances, noise, Z.values))
        scale = deviations if standardize else np.ones_like(origin)
        unit = reciprocal(scale if frame is None else frame.scale)
        Z = Z.scaled(unit)
        frame = frame or AffineFrame(origin, scale, span_of(Z.minus(drift * unit)))
        Y = Z.times(frame.basis)
        counts, centre, means, scatters = accumulate(Y, labels, weight, per_class)
        within, covariances = _pooled(counts, scatters, per_class)
        size = float(share @ Z.squared_norms())
        lost = abs(1 - share @ np.einsum("ij,ij->i", Y, Y) / size) if size else 0.0
        rescaled = np.abs(scale - frame.scale) * reciprocal(np.maximum(scale, frame.scale))
        noise_variance = np.einsum("j,ji,ji->i", (noise * unit) ** 2, frame.basis, frame.basis)
        varying = int(np.count_nonzero(deviations))
        return cls(
            frame,
            counts,
            means + centre,
            within,
            covariances,
            np.sqrt(noise_variance + frame.resolution**2 * size),
            np.full(Y.shape[1], float(varying > 0)),
            varying,
            max(lost, float(rescaled.max())),
        )

    @cached_property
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
        return 0 if self.frame.basis is None else max(self.varying - self.frame.basis.shape[1], 0)

    @property
    def modelled(self) -> Any:
        """The covariances that the model has: each class's, or else only the pooled one."""
        return [self.within] if self.covariances is None else self.covariances

    @property
    def feature_means(self) -> Floats:
        """The class means in the features' own coordinates."""
        return self.frame.origin + self.frame.displacements(self.means)

    def between(self, priors: Floats | None = None) -> Floats:
        """F with F'F = B, the covariance of the class means. Priors default to ``shares``."""
        priors = self.shares if priors is None else priors
        return np.sqrt(priors)[:, None] * (self.means - priors @ self.means)

    def shrunk(self, covariance: Floats, shrinkage: float, scale: float = 1.0) -> Floats:
        """The covariance moved by this fraction toward ``scale`` times the target."""
        if not shrinkage:
            return covariance
        result = (1 - shrinkage) * covariance
        result.flat[:: len(result) + 1] += shrinkage * scale * self.target
        return result

    def on_features(self, covariance: Floats, shrinkage: float, scale: float = 1.0) -> Floats:
        """The shrunk covariance as a new d x d matrix on the features."""
        frame = self.frame
        if frame.basis is None:
            return self.shrunk(covariance, shrinkage, scale).copy()
        require_room(len(frame.origin) ** 2, "The covariance", "Use whitening_, which is smaller.")
        result = frame.displacements(frame.displacements((1 - shrinkage) * covariance).T)
        result.flat[:: len(result) + 1] += shrinkage * scale * frame.scale**2
        return result

    def along(self, V: Floats, covariance: Floats, shrinkage: float, scale: float = 1.0) -> Floats:
        """V'ΣV for the shrunk covariance Σ on the features, without forming Σ."""
        if self.frame.basis is None:
            return V.T @ self.shrunk(covariance, shrinkage, scale) @ V
        U, scaled = self.frame.weights(V), V * self.frame.scale[:, None]
        return (1 - shrinkage) * U.T @ covariance @ U + shrinkage * scale * scaled.T @ scaled

    def principal_frame(self, covariance: Floats, resolution: float) -> AffineFrame:
        """The axes of a covariance of the features, once these are standardised."""
        scale, used = np.sqrt(self.target), np.flatnonzero(self.target)
        basis = np.zeros((len(scale), len(used)))
        basis[used] = eigh(covariance[np.ix_(used, used)] / scale[used] / scale[used, None])[1]
        return AffineFrame(self.frame.origin, scale, basis, resolution)

    def widened(self, vector: Floats) -> Self:
        """The same pooled statistics, in a span that also holds this displacement."""
        basis = self.frame.basis
        if basis is None:
            return self
        axis = vector * reciprocal(self.frame.scale)
        length = np.linalg.norm(axis)
        for _ in range(2):
            axis = axis - basis @ (basis.T @ axis)
        if not np.linalg.norm(axis) > 1e-12 * length:
            return self
        basis = np.column_stack([basis, axis / np.linalg.norm(axis)])
        return dataclasses.replace(
            self,
            frame=dataclasses.replace(self.frame, basis=basis),
            means=np.pad(self.means, ((0, 0), (0, 1))),
            within=np.pad(self.within, (0, 1)),
            noise=np.append(self.noise, self.noise.max()),
            target=np.append(self.target, 1.0),
        )


@dataclass(frozen=True, eq=False)
class Variances:
    """Like ``Moments``, but with only the diagonal of the pooled covariance, at any width."""

    origin: Floats
    counts: Floats
    means: Floats
    within: Floats
    noise: Floats
    target: Floats

    @classmethod
    def of(cls, X: Matrix, labels: Indices, weight: Floats) -> Self:
        """Summarise float64 rows, labelled as for ``Moments.of``."""
        k = int(labels.max()) + 1
        require_room(k * X.shape[1], "The class means", "Use fewer classes or features.")
        if sp.issparse(X):
            counts, origin, means, scatters = accumulate_sparse_diagonal(X, labels, weight)
        else:
            counts, origin, means, scatters = accumulate(X, labels, weight, diagonal=True)
        within = scatters[0] / counts.sum()
        noise, target = _resolution(counts, origin, means, within)
        return cls(
            origin, counts, means * (target > 0), within * (within > noise**2), noise, target
        )

    @property
    def total_variance(self) -> float:
        """The total variance, averaged over the features."""
        return float(self.target.mean())

    def shrunk(self, shrinkage: float) -> float:
        """The mean pooled variance, moved by this fraction toward ``total_variance``."""
        return (1 - shrinkage) * float(self.within.mean()) + shrinkage * self.total_variance


def _resolution(
    counts: Floats, origin: Floats, means: Floats, within: Floats
) -> tuple[Floats, Floats]:
    """Each feature's rounding, and its total variance, given its pooled one."""
    noise = 2 * EPS * np.abs(origin + means).max(axis=0)
    return noise, _significant(within + counts @ means**2 / counts.sum(), noise, origin + means)


def _pooled(counts: Floats, scatters: Floats, per_class: bool) -> tuple[Floats, Any]:
    """The pooled covariance, and the classes' own, which overwrite their scatters."""
    within = scatters.sum(axis=0) / counts.sum()
    return within, np.divide(scatters, counts[:, None, None], out=scatters) if per_class else None


def _significant(variances: Floats, noise: Floats, values: Matrix) -> Floats:
    """The variances, with 0 for each feature that is constant up to rounding."""
    tiny = np.flatnonzero(variances < 1e-280)
    sizes = dense(abs(values[:, tiny]).max(axis=0)).ravel() if len(tiny) else np.zeros(0)
    if len(lost := tiny[(sizes > 0) & (sizes < 1e-120)]):
        raise ValueError(f"Column {lost[0]} of X is too small to be squared. Rescale the feature.")
    return np.where(variances > noise**2, variances, 0.0)
