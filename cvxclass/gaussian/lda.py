"""Linear discriminant analysis."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.parameters import require_count
from cvxclass.gaussian import statistics
from cvxclass.gaussian.bayes import LinearGaussianClassifier, standardised
from cvxclass.gaussian.density_certificate import GaussianReport, certify_gaussian, linear_rule
from cvxclass.gaussian.fisher_problem import FisherProblem
from cvxclass.gaussian.scatter_fit import fit_pooled
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.summaries import Moments
from cvxclass.gaussian.whitening import Estimate
from cvxclass.gaussian.whitening_certificate import shrinkage_notes

if TYPE_CHECKING:
    from cvxclass.core.program import Program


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

    def _estimate_densities(self, X: Matrix, data: Labels) -> None:
        most = min(len(data.classes) - 1, X.shape[1])
        if self.n_components is not None:
            require_count("n_components", self.n_components)
            if self.n_components > most:
                raise ValueError(
                    f"n_components must be at most {most}, the lesser of the features and one "
                    f"fewer than the classes, not {self.n_components}."
                )
        self._build_rule(*fit_pooled(X, data, self.shrinkage))

    def _build_rule(self, moments: Moments, estimate: Estimate) -> None:
        self._moments, self._estimate = moments, estimate
        self.shrinkage_, frame = estimate.shrinkage, moments.frame
        self.means_ = moments.feature_means
        _, values, V = self._fisher(moments).solve(min(len(moments.means) - 1, estimate.W.shape[1]))
        count = self._n_features_out = self.n_components or max(len(values), 1)
        self._found, self._reduced = min(count, len(values)), count < len(values)
        self.eigenvalues_ = np.pad(values, (0, count))[:count]
        self.explained_variance_ratio_ = self.eigenvalues_ / (values.sum() or 1)
        self.components_ = np.pad(V.T, ((0, count), (0, 0)))[:count].copy()
        centre = self.priors_ @ moments.means
        whitened = (moments.means - centre) @ self._axes
        images = self._axes @ whitened.T
        offsets = np.log(self.priors_) - (whitened**2).sum(axis=1) / 2 - centre @ images
        self._set_rule(frame.origin, frame.directions(images), offsets)
        V = self.components_.T
        self._projector = statistics.Projector(frame.origin, V, -centre @ frame.weights(V))

    def _fisher(self, moments: Moments) -> FisherProblem:
        return FisherProblem(moments, self._estimate, moments.between(self.priors_))

    @property
    def _axes(self) -> Floats:
        """The whitened axes in which rows are classified."""
        if self._reduced:
            return self._moments.frame.weights(self.components_.T)
        return self._estimate.W

    def transform(self, X: Any) -> Floats:
        """The discriminant coordinates, in which each class has the identity for covariance."""
        check_is_fitted(self)
        return self._apply(self._projector, X, self._projector.block_rows)

    @property
    def covariance_(self) -> Floats:
        """The shared covariance Σ after any shrinkage, built on demand."""
        check_is_fitted(self)
        return self._moments.on_features(self._moments.within, self.shrinkage_)

    def covariance_along(self, V: Floats) -> Floats:
        """V'ΣV, the covariance of X @ V, which needs no d x d matrix."""
        return self._moments.along(V, self._moments.within, self.shrinkage_)

    @property
    def whitening_(self) -> Floats:
        """W with W'ΣW = I. It has a column for each dimension that the training rows span."""
        check_is_fitted(self)
        return self._moments.frame.directions(self._estimate.W.copy())

    def _certify(self, rows: tuple[Matrix, Labels] | None) -> GaussianReport:
        stored, frame = self._moments, self._moments.frame
        data = stored
        if rows is not None:
            data = Moments.of(rows[0], rows[1].labels, rows[1].weight, frame=frame)
        report = certify_gaussian(
            data,
            [data.within],
            stored.means,
            [self._estimate.W],
            shrinkage=self.shrinkage_,
            places=self._places,
        )
        centre = self.priors_ @ stored.means
        means, slopes = stored.means - centre, frame.weights(self._V)
        images = self._axes @ (means @ self._axes).T
        offsets = self._offsets + centre @ slopes
        rule = linear_rule(
            means, self.priors_, images, slopes, offsets, stored.target, report.floor
        )
        found = slice(self._found)
        fisher = self._fisher(data).certify(self.components_[found].T, self.eigenvalues_[found])
        directions = [
            dataclasses.replace(check, name=f"directions: {check.name}")
            for check in fisher.checks
            if check.name in ("normalisation", "stationarity", "global optimality")
        ]
        notes = shrinkage_notes(
            self.shrinkage_, self._estimate.reason, statistics.TOTAL_VARIANCES, report.floor
        )
        if self._reduced:
            notes.append(
                f"Rows are classified in the first {self._found} discriminant coordinates."
            )
        checks = (*report.checks, rule, *directions)
        return dataclasses.replace(report, checks=checks, notes=tuple(notes))

    def program(self) -> "Program":
        """Maximum likelihood in the natural parameters; ``.problem`` is unsolved.

        It is stated on standardised features, and its optimum is ``kkt().primal``.
        """
        from cvxclass.gaussian.density_programs import shared_program

        check_is_fitted(self)
        shares, means, covariances = standardised(self._moments, self._estimate)
        return shared_program(shares, means, covariances[0])
