"""The Gaussian classifier whose classes all have the covariance σ²I."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.parameters import is_number
from cvxclass.gaussian import given
from cvxclass.gaussian.bayes import LinearGaussianClassifier
from cvxclass.gaussian.density_certificate import GaussianReport, certify_spherical, linear_rule
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.summaries import Variances, require_room
from cvxclass.gaussian.whitening import spherical_estimate
from cvxclass.gaussian.whitening_certificate import shrinkage_notes

if TYPE_CHECKING:
    from cvxclass.core.program import Program


class NearestMean(LinearGaussianClassifier):
    """Gaussian classes with one covariance σ²I. With equal priors, the nearest mean wins.

    Parameters
    ----------
    priors : array of shape (k,), "uniform" or None
        The probability of each class. The default is its share of the rows.
    cost : array of shape (k, k), optional
        ``cost[i, j]`` is the cost of predicting class j for a row of class i.
    shrinkage : float, "auto" or None
        The fraction by which σ² moves toward the mean total variance. None shrinks only if σ² = 0.

    Attributes
    ----------
    means_ : array of shape (k, n_features)
        Each class's mean.
    variance_ : float
        σ², the mean squared distance of a row from its class's mean, per feature.
    priors_, shrinkage_
        The values that were applied.

    Examples
    --------
    >>> model = NearestMean().fit([[0], [2], [6], [8]], ["a", "a", "b", "b"])
    >>> model.x0_.tolist(), model.variance_, model.kkt().ok
    ([4.0], 1.0, True)
    """

    def __init__(
        self, *, priors: Any = None, cost: Any = None, shrinkage: float | str | None = None
    ) -> None:
        self.priors = priors
        self.cost = cost
        self.shrinkage = shrinkage

    def _estimate_densities(self, X: Matrix, data: Labels) -> None:
        self._use(Variances.of(X, data.labels, data.weight))

    def _adopt(self, means: Floats, covariance: Any, order: Any) -> None:
        (k, d), origin = means.shape, self.priors_ @ means[order]
        (C,) = given.read_covariances(covariance, k, 1 if is_number(covariance) else d, False)
        if not np.array_equal(C, C[0, 0] * np.eye(len(C))):
            raise ValueError("NearestMean needs a covariance σ²I. For any other, use cc.LDA.")
        centred, within = means[order] - origin, np.full(d, C[0, 0])
        total = within + self.priors_ @ centred**2
        self._use(Variances(origin, self.priors_, centred, within, np.zeros(d), total))

    def _use(self, moments: Variances) -> None:
        self._moments = moments
        self.shrinkage_, self._reason = spherical_estimate(moments, self.shrinkage)
        # If every row is the same, any variance gives the same rule: that of the priors.
        self.variance_ = moments.shrunk(self.shrinkage_) or 1.0
        self.means_ = moments.origin + moments.means
        V = moments.means.T / self.variance_
        squares = np.einsum("kj,jk->k", moments.means, V)
        self._set_rule(moments.origin, V, np.log(self.priors_) - squares / 2)

    @property
    def covariance_(self) -> Floats:
        """σ²I, built on demand."""
        return self._identity() * self.variance_

    def covariance_along(self, V: Floats) -> Floats:
        """σ²V'V, the covariance of X @ V."""
        return self.variance_ * V.T @ V

    @property
    def whitening_(self) -> Floats:
        """I/σ, built on demand."""
        return self._identity() / np.sqrt(self.variance_)

    def _identity(self) -> Floats:
        check_is_fitted(self)
        require_room(self.n_features_in_**2, "The matrix", "Use variance_.")
        return np.eye(self.n_features_in_)

    def _certify(self, rows: tuple[Matrix, Labels] | None) -> GaussianReport:
        stored = self._moments
        data = stored if rows is None else Variances.of(rows[0], rows[1].labels, rows[1].weight)
        means = stored.means + (stored.origin - data.origin)
        report = certify_spherical(data, means, self.variance_, self.shrinkage_, self._places)
        images = stored.means.T / self.variance_
        rule = linear_rule(stored.means, self.priors_, images, self._V, self._offsets)
        target = "the mean total variance times the identity"
        notes = shrinkage_notes(self.shrinkage_, self._reason, target, report.floor)
        return dataclasses.replace(report, checks=(*report.checks, rule), notes=tuple(notes))

    def program(self) -> "Program":
        """Maximum likelihood in the natural parameters; ``.problem`` is unsolved.

        The rows are centred and divided by their root mean variance. The optimum is
        ``kkt().primal``.
        """
        from cvxclass.gaussian.density_programs import spherical_program

        check_is_fitted(self)
        moments, unit = self._moments, self._moments.total_variance or 1.0
        shares = moments.counts / moments.counts.sum()
        return spherical_program(shares, moments.means / np.sqrt(unit), self.variance_ / unit)
