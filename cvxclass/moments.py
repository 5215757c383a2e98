"""Class statistics: the counts, means and covariances that Gaussian models and projections read."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh, svd

from cvxclass import threads
from cvxclass.arrays import EPS, Floats, Indices, Matrix, dense
from cvxclass.errors import TooLarge

#: The largest order of a matrix that is factored: the lesser of the rows and the features.
MAX_ORDER = 8_000
#: The most numbers in one array of statistics (2 GB).
MAX_VALUES = 250_000_000


def require_room(values: int, what: str, remedy: str) -> None:
    """Refuse to build an array of more than ``MAX_VALUES`` numbers."""
    if values > MAX_VALUES:
        raise TooLarge(
            f"{what} would hold {values:,} numbers, past the limit of {MAX_VALUES:,}. {remedy}"
        )


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where a value is 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates in which statistics are held.

    They are x - origin, unless there are more features than rows. Then they are
    ((x - origin) / scale) @ basis, where the orthonormal ``basis`` spans the scaled rows.
    """

    origin: Floats
    scale: Any = None
    basis: Any = None

    def coordinates(self, X: Matrix) -> Floats:
        """Rows of features as rows of coordinates."""
        return self.along(dense(X) - self.origin)

    def along(self, D: Floats) -> Floats:
        """Rows of differences between points, as rows of coordinates."""
        return D if self.basis is None else (D * reciprocal(self.scale)) @ self.basis

    def directions(self, V: Floats) -> Floats:
        """Columns of weights on the coordinates, as weights on the features."""
        return V if self.basis is None else (self.basis @ V) * reciprocal(self.scale)[:, None]

    def weights(self, V: Floats) -> Floats:
        """Columns of weights on the features, as weights on the coordinates."""
        return V if self.basis is None else self.basis.T @ (V * self.scale[:, None])

    def displacements(self, Y: Floats) -> Floats:
        """Rows of coordinates, as differences from the origin."""
        return Y if self.basis is None else (Y @ self.basis.T) * self.scale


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

    frame: Frame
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
        frame: Frame | None = None,
    ) -> Self:
        """Summarise validated rows. Labels run from 0, and each class has some positive weight.

        With more features than rows, the statistics are held in the span of the rows, scaled to
        unit variance if ``standardize``. A given ``frame`` is used instead of a new one.
        """
        n, d, k = np.count_nonzero(weight), X.shape[1], int(labels.max()) + 1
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
        counts, origin, means, scatters = _accumulate(X, labels, weight, per_class)
        within, covariances = _pooled(counts, scatters, per_class)
        noise, target = _resolution(counts, origin, means, np.diag(within))
        if frame is not None:
            means += origin - frame.origin
        varying = np.count_nonzero(target)
        return cls(
            frame or Frame(origin), counts, means, within, covariances, noise, target, varying
        )

    @classmethod
    def _in_span(
        cls,
        X: Matrix,
        labels: Indices,
        weight: Floats,
        per_class: bool,
        standardize: bool,
        frame: Frame | None,
    ) -> Self:
        if not weight.all():
            kept = np.flatnonzero(weight)
            X, labels, weight = X[kept], labels[kept], weight[kept]
        X, share = dense(X), weight / weight.sum()
        origin = X[0] + share @ (X - X[0]) if frame is None else frame.origin
        Z = X - origin
        noise, drift = 2 * EPS * np.abs(origin), share @ Z
        variances = np.einsum("i,ij,ij->j", share, Z, Z) - drift**2
        deviations = np.sqrt(_significant(variances, noise, Z))
        scale = deviations if standardize else np.ones_like(origin)
        unit = reciprocal(scale if frame is None else frame.scale)
        Z *= unit
        frame = frame or Frame(origin, scale, _span(Z - drift * unit))
        Y = Z @ frame.basis
        counts, centre, means, scatters = _accumulate(Y, labels, weight, per_class)
        within, covariances = _pooled(counts, scatters, per_class)
        size = float(share @ np.einsum("ij,ij->i", Z, Z))
        lost = abs(1 - share @ np.einsum("ij,ij->i", Y, Y) / size) if size else 0.0
        rescaled = np.abs(scale - frame.scale) * reciprocal(np.maximum(scale, frame.scale))
        blur = np.einsum("j,ji,ji->i", (noise * unit) ** 2, frame.basis, frame.basis)
        varying = np.count_nonzero(deviations)
        return cls(
            frame,
            counts,
            means + centre,
            within,
            covariances,
            np.sqrt(blur + 1e-24 * size),
            np.ones(Y.shape[1]),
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

    def between(self, priors: Floats | None = None) -> Floats:
        """F with F'F = B, the covariance of the class means. Priors default to ``shares``."""
        priors = self.shares if priors is None else priors
        return np.sqrt(priors)[:, None] * (self.means - priors @ self.means)

    def shrunk(self, covariance: Floats, shrinkage: float) -> Floats:
        """The covariance moved by this fraction toward the target."""
        if not shrinkage:
            return covariance
        result = (1 - shrinkage) * covariance
        result.flat[:: len(result) + 1] += shrinkage * self.target
        return result

    def on_features(self, covariance: Floats, shrinkage: float) -> Floats:
        """The shrunk covariance as a new d x d matrix on the features."""
        frame = self.frame
        if frame.basis is None:
            return self.shrunk(covariance, shrinkage).copy()
        require_room(len(frame.origin) ** 2, "The covariance", "Use whitening_, which is smaller.")
        result = frame.displacements(frame.displacements((1 - shrinkage) * covariance).T)
        result.flat[:: len(result) + 1] += shrinkage * frame.scale**2
        return result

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
        """Summarise validated rows, labelled as for ``Moments.of``."""
        k = int(labels.max()) + 1
        require_room(k * X.shape[1], "The class means", "Use fewer classes or features.")
        counts, origin, means, scatters = _accumulate(X, labels, weight, diagonal=True)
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


def _significant(variances: Floats, noise: Floats, values: Floats) -> Floats:
    """The variances, with 0 for each feature that is constant up to rounding."""
    faint = np.flatnonzero(variances < 1e-280)
    sizes = np.abs(values[:, faint]).max(axis=0)
    if len(lost := faint[(sizes > 0) & (sizes < 1e-120)]):
        raise ValueError(f"Column {lost[0]} of X is too small to be squared. Rescale the feature.")
    return np.where(variances > noise**2, variances, 0.0)


def _span(Z: Floats) -> Floats:
    """Orthonormal columns that span centred rows."""
    values, vectors = eigh(Z @ Z.T, driver="evd", check_finite=False)
    # Centring takes one dimension. If the others are all strong, their Gram matrix is accurate.
    if len(Z) > 1 and values[1] > 1e-4 * values[-1]:
        return ((vectors[:, :0:-1] / np.sqrt(values[:0:-1])).T @ Z).T
    basis, lengths, _ = svd(Z.T, full_matrices=False, check_finite=False)
    return basis[:, : max(1, np.count_nonzero(lengths > 16 * EPS * lengths[0]))]


def _accumulate(
    X: Matrix, labels: Indices, weight: Floats, per_class: bool = False, diagonal: bool = False
) -> tuple[Floats, Floats, Floats, Floats]:
    """Counts, overall mean, class means relative to it, and scatters: the pool's or each class's.

    Each row is read once. Rows are taken class by class in blocks that stay in the cache, and each
    run of one class is centred on its own mean, so no large numbers are ever subtracted.
    """
    counts, d = np.bincount(labels, weight), X.shape[1]
    k, unweighted = len(counts), bool((weight == 1).all())
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    order = order if unweighted else order[weight[order] > 0]
    starts = np.searchsorted(labels[order], np.arange(k))
    # Measured from one of its own rows, a feature that is constant in a class is exactly zero.
    pivots = dense(X[order[starts]])

    def scatter(rows: Floats) -> Floats:
        return np.einsum("ij,ij->j", rows, rows) if diagonal else rows.T @ rows

    def summarise(blocks: list[slice]) -> tuple[dict[int, Floats], list[tuple[int, float, Floats]]]:
        scatters: dict[int, Floats] = {}
        runs = []

        def add(label: int, rows: Floats) -> None:
            product = scatter(rows)
            if scatters.setdefault(label, product) is not product:
                scatters[label] += product

        for span in blocks:
            threads.stop_if_abandoned()
            rows = order[span]
            block = X[rows].toarray() if sp.issparse(X) else X.take(rows, axis=0)
            inner = starts[(starts > span.start) & (starts < span.stop)] - span.start
            for start, stop in pairwise([0, *inner, len(rows)]):
                run, w, label = block[start:stop], weight[rows[start:stop]], labels[rows[start]]
                run -= pivots[label]
                mean = w @ run / w.sum()
                run -= mean
                if not unweighted:
                    run *= np.sqrt(w)[:, None]
                runs.append((label, w.sum(), mean))
                if per_class:
                    add(label, run)
            if not per_class:
                add(0, block)
        return scatters, runs

    blocks = threads.spans(len(order), max(65_536 // d, 256 if diagonal else min(4 * d, 4096)))
    lanes = threads.spans(len(blocks), max(-(-len(blocks) // threads.available()), 2))
    parts = threads.each(summarise, [blocks[lane] for lane in lanes])
    columns = zip(*(run for _, runs in parts for run in runs), strict=True)
    run_labels, run_weights, run_means = map(np.array, columns)
    firsts = np.searchsorted(run_labels, np.arange(k))
    means = np.add.reduceat(run_weights[:, None] * run_means, firsts) / counts[:, None]
    spread = np.sqrt(run_weights)[:, None] * (run_means - means[run_labels])
    groups = np.split(spread, firsts[1:]) if per_class else [spread]
    scatters = np.empty((len(groups), d) if diagonal else (len(groups), d, d))
    for label, group in enumerate(groups):
        scatters[label] = scatter(group)
        for sums, _ in parts:
            scatters[label] += sums.pop(label, 0)
    origin = pivots[0] + counts @ (pivots - pivots[0] + means) / counts.sum()
    return counts, origin, pivots - origin + means, scatters
