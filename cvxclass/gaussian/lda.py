"""Linear discriminant analysis."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.parameters import require_count
from cvxclass.gaussian.bayes import LinearGaussianClassifier
from cvxclass.gaussian.collinear import resolved
from cvxclass.gaussian.density_certificate import certify_gaussian, linear_rule
from cvxclass.gaussian.estimate import Estimate, shared_estimate
from cvxclass.gaussian.fisher_problem import FisherProblem
from cvxclass.gaussian.frame import AffineFrame
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.projection_certificate import certify_fisher
from cvxclass.gaussian.report import ScatterReport
from cvxclass.gaussian.statistics import Labels, Projector, padded


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearGaussianClassifier):
    """Gaussian classes with one covariance, estimated with divisor N.

    Parameters
    ----------
    n_components : int, optional
        Transform to, and classify in, only this many discriminant coordinates.
    priors : array of shape (k,), "uniform" or None
        The probability of each class. The default is its share of the rows.
    cost : array of shape (k, k), optional
        ``cost[i, j]`` is the cost of predicting class j for a row of class i.
    shrinkage : float, "auto" or None
        The fraction by which the covariance moves toward the diagonal of the total covariance.
        None shrinks only if no maximum-likelihood estimate exists.

    Attributes
    ----------
    means_ : array of shape (k, n_features)
        Each class's mean.
    components_ : array of shape (n_components, n_features)
        Fisher's directions, with the classes weighted by their priors.
    eigenvalues_, explained_variance_ratio_ : arrays of shape (n_components,)
        Fisher's ratio along each direction, and its share of the sum over all directions.
    priors_, shrinkage_
        The values that were applied.

    Examples
    --------
    >>> X = [[0, 0], [2, 0], [0, 2], [2, 2], [4, 1], [6, 1], [4, 3], [6, 3]]
    >>> model = LDA().fit(X, [0, 0, 0, 0, 1, 1, 1, 1])
    >>> model.w_.round(9).tolist(), round(model.b_, 9), model.kkt().ok
    ([4.0, 1.0], -13.5, True)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        priors: Any = None,
        cost: Any = None,
        shrinkage: float | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.cost = cost
        self.shrinkage = shrinkage

    def _summarise(self, X: Matrix, data: Labels, frame: AffineFrame | None) -> Moments:
        return Moments.of(X, data.labels, data.weight, frame)

    def _estimated(self, X: Matrix, data: Labels) -> Estimate:
        most = min(len(data.classes) - 1, X.shape[1])
        if self.n_components is not None:
            require_count("n_components", self.n_components)
            if self.n_components > most:
                raise ValueError(
                    f"n_components must be at most {most}, the lesser of the features and one "
                    f"fewer than the classes, not {self.n_components}."
                )
        return resolved(
            X, data, lambda frame: shared_estimate(self._summarise(X, data, frame), self.shrinkage)
        )

    def _build_rule(self, estimate: Estimate) -> None:
        moments, frame = estimate.moments, estimate.moments.frame
        problem = FisherProblem(estimate, moments.between(self.priors_))
        _, values, V = problem.solve(min(len(moments.means) - 1, estimate.W.shape[1]))
        count = self._n_features_out = self.n_components or max(len(values), 1)
        self._found, self._reduced = min(count, len(values)), count < len(values)
        self.eigenvalues_ = padded(values, count)
        self.explained_variance_ratio_ = self.eigenvalues_ / (values.sum() or 1)
        self.components_ = padded(V, count).T.copy()
        centre = self.priors_ @ moments.means
        whitened = (moments.means - centre) @ self._axes
        images = self._axes @ whitened.T
        offsets = np.log(self.priors_) - (whitened**2).sum(axis=1) / 2 - centre @ images
        self._set_rule(frame.origin, frame.directions(images), offsets)
        V = self.components_.T
        self._projector = Projector(frame.origin, V, -centre @ frame.weights(V))

    @property
    def _axes(self) -> Floats:
        """The whitened axes in which rows are classified."""
        if self._reduced:
            return self._moments.frame.weights(self.components_.T)
        return self._estimate.W

    def transform(self, X: Any) -> Floats:
        """The discriminant coordinates, in which each class has the identity for covariance."""
        return self._project(X)

    @property
    def covariance_(self) -> Floats:
        """The shared covariance Σ after any shrinkage, built on demand."""
        check_is_fitted(self)
        return self._estimate.on_features()[0]

    def covariance_along(self, V: Floats) -> Floats:
        """V'ΣV, the covariance of X @ V, which needs no d x d matrix."""
        return self._estimate.along(V)[0]

    @property
    def whitening_(self) -> Floats:
        """W with W'ΣW = I. It has a column for each dimension that the training rows span."""
        check_is_fitted(self)
        return self._moments.frame.directions(self._estimate.W.copy())

    def _certify(self, estimate: Estimate) -> ScatterReport:
        stored, found = self._moments, self._found
        report = certify_gaussian(estimate, stored.means, self._places)
        centre = self.priors_ @ stored.means
        means, slopes = stored.means - centre, stored.frame.weights(self._V)
        images = self._axes @ (means @ self._axes).T
        offsets = self._offsets + centre @ slopes
        rule = linear_rule(
            means, self.priors_, images, slopes, offsets, stored.target, report.floor
        )
        F = estimate.moments.between(self.priors_)
        fisher = certify_fisher(estimate, F, self.components_[:found].T, self.eigenvalues_[:found])
        directions = [
            dataclasses.replace(check, name=f"directions: {check.name}")
            for check in fisher.checks
            if check.name in ("normalisation", "stationarity", "global optimality")
        ]
        note = f"Rows are classified in the first {found} discriminant coordinates."
        return report.extended([rule, *directions], [note] * self._reduced)
