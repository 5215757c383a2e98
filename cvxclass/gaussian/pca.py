"""Principal component analysis."""

import dataclasses
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cvxclass.core import arrays, threads
from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.parameters import is_number, require_choice
from cvxclass.gaussian import statistics
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.principal_axes import completed, resolved_axes, summarise
from cvxclass.gaussian.projection_certificate import ProjectionReport, certify_pca
from cvxclass.gaussian.statistics import StatisticsEstimator, in_float64, padded

if TYPE_CHECKING:
    from cvxclass.core.program import Program


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StatisticsEstimator):
    """The orthonormal axes of greatest variance, which also give the least reconstruction error.

    Parameters
    ----------
    n_components : int, float or None
        How many axes; or, between 0 and 1, the share of the variance that they must exceed. The
        default is the lesser of the rows and the features.
    whiten : bool
        Scale each coordinate to unit variance. One that has no variance is set to zero.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        A row per axis, with its largest entry positive.
    explained_variance_, explained_variance_ratio_ : arrays of shape (n_components_,)
        The variance along each axis, with divisor N - 1, and its share of the total.
    eigenvalues_ : array of shape (min(n_samples, n_features),)
        The variances of all axes, kept or not: the scree plot.
    reconstruction_error_ : float
        The mean squared distance of a training row from its projection. It is (N - 1)/N times the
        sum of the discarded eigenvalues.
    mean_ : array of shape (n_features,)
        The point from which ``transform`` measures.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> pca = PCA(2).fit(load_iris().data)
    >>> round(pca.reconstruction_error_, 4), pca.kkt().ok
    (0.1014, True)
    """

    def __init__(self, n_components: int | float | None = None, *, whiten: bool = False) -> None:
        self.n_components = n_components
        self.whiten = whiten

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes. y is ignored."""
        return self._refit(self._fit, X)

    def _fit(self, X: Any) -> None:
        require_choice("whiten", self.whiten, (False, True))
        X = self._shaped(X, reset=True, rows=2)
        X, single = in_float64(X), X.dtype == np.float32
        n, most = X.shape[0], min(X.shape)
        self._check_count(most)
        moments = self._moments = summarise(X)
        values, vectors, rounding = resolved_axes(
            X, moments, int(self.n_components or most), single
        )
        self.eigenvalues_ = padded(values * n / (n - 1), most)
        shares = self.eigenvalues_ / (self.eigenvalues_.sum() or 1)
        count = self.n_components_ = self._n_features_out = self._count(shares)
        vectors = vectors[:, :count]
        axes = completed(moments.frame.directions(vectors), count).T
        self.components_ = _largest_entries_positive(np.ascontiguousarray(axes))
        self.mean_, self.n_samples_ = moments.frame.origin, n
        self.explained_variance_ = self.eigenvalues_[:count].copy()
        self.explained_variance_ratio_ = shares[:count]
        self.singular_values_ = np.sqrt(self.explained_variance_ * (n - 1))
        self.reconstruction_error_ = float(values[count:].sum())
        # Whitening must not blow up a variance that is only the rounding of the features behind it.
        deviations = np.sqrt(self.explained_variance_) * padded(values > rounding, count)
        self._units = deviations if self.whiten else np.ones(count)
        V = self.components_.T * reciprocal(deviations) if self.whiten else self.components_.T
        unit = 1.0 if self.whiten else np.where(deviations > 0, deviations, deviations[0])
        self._projector = statistics.Projector(self.mean_, V, unit=unit)

    def _check_count(self, most: int) -> None:
        wanted: Any = self.n_components
        if wanted is None:
            return
        whole = isinstance(wanted, Integral)
        if not (is_number(wanted) and (1 <= wanted <= most if whole else 0 < wanted < 1)):
            raise ValueError(
                f"n_components must be a count from 1 to {most}, the lesser of the rows and the "
                f"features, or a share of the variance between 0 and 1, not {wanted!r}."
            )

    def _count(self, shares: Floats) -> int:
        if self.n_components is None or self.n_components >= 1:
            return int(self.n_components or len(shares))
        enough = int(np.searchsorted(shares.cumsum(), self.n_components, side="right")) + 1
        return max(1, min(enough, int(np.count_nonzero(shares))))

    def transform(self, X: Any) -> Floats:
        """The coordinates of each row along the axes."""
        return self._project(X)

    def inverse_transform(self, X: Any) -> Floats:
        """The points in the original features that have these coordinates."""
        check_is_fitted(self)
        Z = arrays.as_matrix(X)
        if Z.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {Z.shape[1]} columns, but there are {self.n_components_} components. "
                "Pass coordinates such as transform returns."
            )
        return Z @ (self._units[:, None] * self.components_) + self.mean_

    def kkt(self, X: Any = None, y: Any = None) -> ProjectionReport:
        """Proof that the axes are globally optimal, for the fit's statistics or those of X.

        With X, the report's ``points`` lists each row's squared distance from its projection.
        """
        if X is None:
            return self._fit_report(lambda: self._certify(self._moments))
        rows, V = self._read(X, rows=2), self.components_

        def squared_errors(block: Matrix) -> Floats:
            centred = arrays.dense(block) - self.mean_
            return arrays.squared_norms(centred - centred @ V.T @ V)

        with threads.cores():
            report = self._certify(summarise(rows, self._moments.frame))
            columns = {"squared error": self._apply(squared_errors, X)}
        return dataclasses.replace(report, point_columns=columns.copy)

    def _certify(self, moments: Moments) -> ProjectionReport:
        V, error = self.components_.T, self.reconstruction_error_
        return certify_pca(moments, self.mean_, V, self.explained_variance_, error)

    def program(self) -> "Program":
        """The semidefinite program for the projection Z = VV'; ``.problem`` is unsolved.

        The covariance is divided by its trace, so the optimum is the share of the variance that
        is kept, ``explained_variance_ratio_.sum()``.
        """
        from cvxclass.gaussian.programs import subspace_program

        check_is_fitted(self)
        C = self._moments.within
        statistics.require_statable(len(C) if C.any() else 0)
        return subspace_program(C / np.trace(C), np.eye(len(C)), min(self.n_components_, len(C)))


def _largest_entries_positive(rows: Floats) -> Floats:
    # Entries that tie up to rounding count as equal, and the first of them decides.
    sizes = np.abs(rows)
    first = (sizes >= (1 - 1e-7) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    rows *= np.sign(rows[np.arange(len(rows)), first])[:, None]
    return rows
