"""Quadratic discriminant analysis."""

import math
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix, as_matrix, dense, squared_norms
from cvxclass.core.parameters import is_number
from cvxclass.gaussian.bayes import GaussianClassifier
from cvxclass.gaussian.collinear import resolved
from cvxclass.gaussian.density_certificate import certify_gaussian, quadratic_rule
from cvxclass.gaussian.estimate import Estimate, class_estimate
from cvxclass.gaussian.frame import AffineFrame, reciprocal
from cvxclass.gaussian.moments import Moments, require_room
from cvxclass.gaussian.quadric import ZERO, Quadric, quadric_name
from cvxclass.gaussian.report import ScatterReport
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.whitening import whiten


class QDA(GaussianClassifier):
    """Gaussian classes, each with its own covariance, estimated with divisor N_k.

    The discriminant of class k is x'A_k x + w_k·x + w0_k, from ``A_``, ``w_`` and ``w0_``.

    Parameters
    ----------
    priors : array of shape (k,), "uniform" or None
        The probability of each class. The default is its share of the rows.
    cost : array of shape (k, k), optional
        ``cost[i, j]`` is the cost of predicting class j for a row of class i.
    pooling : float
        The fraction by which each covariance moves toward the pooled one. 1 gives LDA.
    shrinkage : float, "auto" or None
        The fraction by which each then moves toward the diagonal of the total covariance.
        "auto" chooses it, and scales that diagonal to each class's own spread. None does so only
        if no maximum-likelihood estimate exists.

    Attributes
    ----------
    means_ : array of shape (k, n_features)
        Each class's mean.
    target_scales_ : array of shape (k,)
        The scale of each class's shrinkage target: 1 unless it was chosen automatically.
    priors_, shrinkage_
        The values that were applied.

    Examples
    --------
    >>> model = QDA().fit([[-1], [1], [-3], [3]], ["narrow", "narrow", "wide", "wide"])
    >>> model.predict([[0], [2], [-2]]).tolist(), model.kkt().ok
    (['narrow', 'wide', 'wide'], True)
    """

    _block_rows = 512
    _per_class_covariance = True
    _pooling = 0.0

    def __init__(
        self,
        *,
        priors: Any = None,
        cost: Any = None,
        pooling: float = 0.0,
        shrinkage: float | str | None = None,
    ) -> None:
        self.priors = priors
        self.cost = cost
        self.pooling = pooling
        self.shrinkage = shrinkage

    def _summarise(self, X: Matrix, data: Labels, frame: AffineFrame | None) -> Moments:
        moments = Moments.of(X, data.labels, data.weight, frame, per_class=True)
        if self._pooling:
            for S in moments.covariances:
                S *= 1 - self._pooling
                S += self._pooling * moments.within
        return moments

    def _estimated(self, X: Matrix, data: Labels) -> Estimate:
        if not (is_number(self.pooling) and 0 <= self.pooling <= 1):
            raise ValueError(f"pooling must be a number from 0 to 1, not {self.pooling!r}.")
        self._pooling = float(self.pooling)
        settings = self.shrinkage, self._pooling
        return resolved(X, data, lambda at: class_estimate(self._summarise(X, data, at), *settings))

    def _build_rule(self, estimate: Estimate) -> None:
        self.target_scales_ = estimate.scales.copy()
        self._whitenings = [whitening.W for whitening in estimate.whitenings]
        self._offsets = np.log(self.priors_) + [w.log_volume for w in estimate.whitenings]
        self._offsets -= estimate.moments.outside * np.log(estimate.scales) / 2
        self._panels = [_panels(W) for W in self._whitenings]

    def _scores(self, X: Matrix) -> Floats:
        frame = self._moments.frame
        differences = dense(as_matrix(X)) - frame.origin
        Y = frame.along(differences)
        centred, squares = np.empty_like(Y), np.zeros((len(self.classes_), len(Y)))
        if self._moments.outside and np.ptp(self.target_scales_):
            # Outside the span of the rows, each class has only its target's variance.
            beyond = squared_norms(differences * reciprocal(frame.scale)) - squared_norms(Y)
            squares += np.outer(1 / (self.shrinkage_ * self.target_scales_), beyond)
        for k, W in enumerate(self._whitenings):
            np.subtract(Y, self._moments.means[k], out=centred)
            for height, columns in self._panels[k]:
                Z = centred[:, :height] @ W[:height, columns]
                squares[k] += np.einsum("ij,ij->i", Z, Z)
        return self._offsets - squares.T / 2

    def _decide(self, scores: Floats) -> Floats:
        # Log densities depend on the features' units; log posteriors do not.
        if self._cost is None and len(self.classes_) > 2:
            return log_softmax(scores, axis=1)
        return super()._decide(scores)

    @property
    def covariances_(self) -> Floats:
        """Each class's covariance Σ_k after pooling and shrinkage, built on demand."""
        check_is_fitted(self)
        return self._estimate.on_features()

    def covariance_along(self, V: Floats) -> Floats:
        """V'Σ_kV for each class, the covariance of X @ V, which needs no d x d matrix."""
        return self._estimate.along(V)

    @property
    def whitening_(self) -> Floats:
        """For each class, W with W'Σ_kW = I and a column per dimension that the rows span."""
        check_is_fitted(self)
        self._require_room(self._estimate.W.shape[1])
        return np.array([self._moments.frame.directions(W) for W in self._whitenings])

    def _require_room(self, columns: int) -> None:
        size = len(self.classes_) * self.n_features_in_ * columns
        require_room(size, "The matrices", "Use log_likelihood_ratio, which needs none.")

    def _precision_times(self, k: int, V: Floats) -> Floats:
        """Σ_k⁻¹V."""
        frame, W = self._moments.frame, self._whitenings[k]
        inside = frame.along(V.T).T
        result = frame.directions(W @ (W.T @ inside))
        if frame.basis is not None and self.shrinkage_:
            # Outside the span, each covariance is the shrinkage times its target.
            outside = V * reciprocal(frame.scale**2)[:, None] - frame.directions(inside)
            result += outside / (self.shrinkage_ * self.target_scales_[k])
        return result

    @property
    def A_(self) -> Floats:
        """-Σ_k⁻¹/2 for each class, built on demand."""
        check_is_fitted(self)
        self._require_room(d := self.n_features_in_)
        return np.array([self._precision_times(k, np.eye(d) / -2) for k in range(len(self.means_))])

    @property
    def w_(self) -> Floats:
        """Σ_k⁻¹m_k for each class."""
        check_is_fitted(self)
        return np.hstack(
            [self._precision_times(k, m[:, None]) for k, m in enumerate(self.means_)]
        ).T

    @property
    def w0_(self) -> Floats:
        """ln P_k - (m_k'Σ_k⁻¹m_k + ln det Σ_k)/2 for each class."""
        w0 = -np.einsum("kj,kj->k", self.w_, self.means_) / 2 + self._offsets
        if (frame := self._moments.frame).basis is None:
            return w0
        log_scale = np.log(frame.scale[frame.scale > 0]).sum()
        return w0 - log_scale - self._moments.outside * math.log(self.shrinkage_ or 1) / 2

    def boundary(self, first: Any = None, second: Any = None) -> Quadric:
        """A, w, w0 and the name of two classes' quadric: x'Ax + w·x + w0 is the second's log-odds.

        Examples
        --------
        >>> QDA.from_parameters([[0, 0], [1, 0]], [1.0, 4.0]).boundary().name
        'circle'
        """
        i, j = self._pair(first, second)
        halves, C, centre = self.A_, self.covariances_[i], self.means_[i]
        A, d = halves[j] - halves[i], len(C)
        # The name is read in the coordinates x = m_i + Tz, where class i is N(0, I).
        T = C @ whiten(C, np.zeros(d)).W
        a, axes = np.linalg.eigh(T.T @ A @ T)
        slope = 2 * (centre - self.means_[j]) @ halves[j] @ T @ axes
        scores = self._scores(centre[None])[0]
        isotropic = np.abs(A - A[0, 0] * np.eye(d)).max() <= ZERO * abs(A[0, 0])
        name = quadric_name(a, slope, scores[j] - scores[i], d, isotropic)
        return Quadric(A, self.w_[j] - self.w_[i], float(self.w0_[j] - self.w0_[i]), name)

    def _certify(self, estimate: Estimate) -> ScatterReport:
        report = certify_gaussian(estimate, self._moments.means, self._places)
        rule = quadratic_rule(estimate, self.priors_, self._offsets)
        note = f"Each S_k was first moved {self._pooling:g} of the way to the pooled S."
        return report.extended([rule], [note] * bool(self._pooling))


def _panels(W: Floats) -> list[tuple[int, slice]]:
    """Groups of columns, each with its height. Skipping a triangle's zeros halves the work."""
    heights = len(W) - (W[::-1] != 0).argmax(axis=0)
    return [(int(heights[part].max()), part) for part in threads.spans(W.shape[1], 96)]
