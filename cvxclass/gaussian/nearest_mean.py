"""The Gaussian classifier whose classes all have the covariance σ²I."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.parameters import is_number
from cvxclass.gaussian import given
from cvxclass.gaussian.bayes import LinearGaussianClassifier
from cvxclass.gaussian.density_certificate import certify_spherical, linear_rule
from cvxclass.gaussian.estimate import Estimate, spherical_estimate
from cvxclass.gaussian.frame import AffineFrame
from cvxclass.gaussian.moments import Moments, require_room
from cvxclass.gaussian.report import ScatterReport
from cvxclass.gaussian.statistics import Labels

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

    def _summarise(self, X: Matrix, data: Labels, frame: AffineFrame | None) -> Moments:
        moments = Moments.of(X, data.labels, data.weight, frame, diagonal=True)
        # What is only a feature's rounding must not count as its spread.
        moments.within[moments.within <= moments.noise**2] = 0
        if frame is None:
            moments.means[:, moments.target == 0] = 0
        return moments

    def _estimated(self, X: Matrix, data: Labels) -> Estimate:
        return spherical_estimate(self._summarise(X, data, None), self.shrinkage)

    def _given(self, means: Floats, covariance: Any, order: Any) -> Estimate:
        k, d = means.shape
        (C,) = given.read_covariances(covariance, k, 1 if is_number(covariance) else d, False)
        if not np.array_equal(C, C[0, 0] * np.eye(len(C))):
            raise ValueError("NearestMean needs a covariance σ²I. For any other, use cc.LDA.")
        return Estimate(given.moments_of(means[order], np.full((1, d), C[0, 0]), self.priors_), [])

    def _build_rule(self, estimate: Estimate) -> None:
        moments, gamma = estimate.moments, estimate.shrinkage
        # If every row is the same, any variance gives the same rule: that of the priors.
        self.variance_ = (
            float(((1 - gamma) * moments.within + gamma * moments.target).mean()) or 1.0
        )
        V = moments.means.T / self.variance_
        squares = np.einsum("kj,jk->k", moments.means, V)
        self._set_rule(moments.frame.origin, V, np.log(self.priors_) - squares / 2)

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

    def _certify(self, estimate: Estimate) -> ScatterReport:
        means, variance = self._moments.means, self.variance_
        rule = linear_rule(means, self.priors_, means.T / variance, self._V, self._offsets)
        return certify_spherical(estimate, means, variance, self._places).extended([rule])

    def program(self) -> "Program":
        """Maximum likelihood in the natural parameters; ``.problem`` is unsolved.

        The rows are centred and divided by their root mean variance. The optimum is
        ``kkt().primal``.
        """
        from cvxclass.gaussian.programs import spherical_program

        check_is_fitted(self)
        moments, unit = self._moments, self._moments.target.mean() or 1.0
        return spherical_program(
            moments.shares, moments.means / np.sqrt(unit), self.variance_ / unit
        )
