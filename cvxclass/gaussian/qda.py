"""Quadratic discriminant analysis."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.validation import check_is_fitted

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix, dense, squared_norms
from cvxclass.core.parameters import is_number
from cvxclass.gaussian import statistics
from cvxclass.gaussian.bayes import GaussianClassifier, standardised
from cvxclass.gaussian.density_certificate import GaussianReport, certify_gaussian, quadratic_rule
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.quadric import ZERO, Quadric, quadric_name
from cvxclass.gaussian.scatter_fit import fit_scatter
from cvxclass.gaussian.statistics import Labels
from cvxclass.gaussian.summaries import Moments, require_room
from cvxclass.gaussian.whitening import Estimate, class_estimate, whiten
from cvxclass.gaussian.whitening_certificate import shrinkage_notes

if TYPE_CHECKING:
    from cvxclass.core.program import Program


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

    def _estimate_densities(self, X: Matrix, data: Labels) -> None:
        if not (is_number(self.pooling) and 0 <= self.pooling <= 1):
            raise ValueError(f"pooling must be a number from 0 to 1, not {self.pooling!r}.")
        self._pooling = float(self.pooling)
        fitted = fit_scatter(
            X,
            data,
            lambda frame: self._summarise(X, data, frame),
            lambda moments: class_estimate(moments, self.shrinkage, self._pooling),
        )
        self._build_rule(*fitted)

    def _build_rule(self, moments: Moments, estimate: Estimate) -> None:
        self._moments, self._estimate, self.shrinkage_ = moments, estimate, estimate.shrinkage
        self.means_ = moments.feature_means
        self._offsets = np.log(self.priors_) + [w.log_volume for w in self._estimate.whitenings]
        self._offsets -= moments.outside * np.log(self.target_scales_) / 2
        self._panels = [_panels(W) for W in self._whitenings]

    def _summarise(self, X: Matrix, data: Labels, frame: Any) -> Moments:
        moments = Moments.of(X, data.labels, data.weight, per_class=True, frame=frame)
        if self._pooling:
            for S in moments.covariances:
                S *= 1 - self._pooling
                S += self._pooling * moments.within
        return moments

    @property
    def target_scales_(self) -> Floats:
        """The scale of each class's shrinkage target: 1 unless it was chosen automatically."""
        return np.resize(self._estimate.scales, len(self.classes_))

    @property
    def _whitenings(self) -> list[Floats]:
        return [whitening.W for whitening in self._estimate.whitenings]

    def _scores(self, X: Matrix) -> Floats:
        frame = self._moments.frame
        differences = dense(X) - frame.origin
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

    def _per_class(self, build: Callable[[Floats, float], Floats], items: Any) -> Floats:
        size = len(self.classes_) * self.n_features_in_**2
        require_room(size, "The matrices", "Use log_likelihood_ratio, which needs none.")
        return np.array(list(map(build, items, self.target_scales_)))

    @property
    def covariances_(self) -> Floats:
        """Each class's covariance Σ_k after pooling and shrinkage, built on demand."""
        check_is_fitted(self)
        moments = self._moments
        return self._per_class(
            lambda S, scale: moments.on_features(S, self.shrinkage_, scale), moments.covariances
        )

    def covariance_along(self, V: Floats) -> Floats:
        """V'Σ_kV for each class, the covariance of X @ V, which needs no d x d matrix."""
        pairs = zip(self._moments.covariances, self.target_scales_, strict=True)
        return np.array([self._moments.along(V, S, self.shrinkage_, scale) for S, scale in pairs])

    @property
    def whitening_(self) -> Floats:
        """For each class, W with W'Σ_kW = I and a column per dimension that the rows span."""
        check_is_fitted(self)
        frame, whitenings = self._moments.frame, self._whitenings
        size = len(whitenings) * self.n_features_in_ * whitenings[0].shape[1]
        require_room(size, "The matrices", "Use log_likelihood_ratio, which needs none.")
        return np.array([frame.directions(W) for W in whitenings])

    def _precision_times(self, W: Floats, scale: float, V: Floats) -> Floats:
        """Σ⁻¹V, for the covariance that W whitens and whose target has this scale."""
        frame = self._moments.frame
        inside = frame.along(V.T).T
        result = frame.directions(W @ (W.T @ inside))
        if frame.basis is not None and self.shrinkage_:
            # Outside the span, each covariance is the shrinkage times its target.
            outside = V * reciprocal(frame.scale**2)[:, None] - frame.directions(inside)
            result += outside / (self.shrinkage_ * scale)
        return result

    @property
    def A_(self) -> Floats:
        """-Σ_k⁻¹/2 for each class, built on demand."""
        check_is_fitted(self)
        d = self.n_features_in_
        return self._per_class(
            lambda W, scale: self._precision_times(W, scale, np.eye(d)) / -2, self._whitenings
        )

    @property
    def w_(self) -> Floats:
        """Σ_k⁻¹m_k for each class."""
        check_is_fitted(self)
        columns = self.means_[:, :, None]
        images = map(self._precision_times, self._whitenings, self.target_scales_, columns)
        return np.array([image[:, 0] for image in images])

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

    def _certify(self, rows: tuple[Matrix, Labels] | None) -> GaussianReport:
        stored, whitenings, scales = self._moments, self._whitenings, self.target_scales_
        data = stored if rows is None else self._summarise(*rows, stored.frame)
        report = certify_gaussian(
            data,
            data.covariances,
            stored.means,
            whitenings,
            shrinkage=self.shrinkage_,
            scales=scales,
            places=self._places,
        )
        rule = quadratic_rule(data, whitenings, scales, self.priors_, self._offsets, report.floor)
        target = statistics.TOTAL_VARIANCES
        if (scales != 1).any():
            target += f" times the class's own scale, from {scales.min():.3g} to {scales.max():.3g}"
        notes = shrinkage_notes(self.shrinkage_, self._estimate.reason, target, report.floor)
        if self._pooling:
            notes.insert(
                0, f"Each S_k was first moved {self._pooling:g} of the way to the pooled S."
            )
        return dataclasses.replace(report, checks=(*report.checks, rule), notes=tuple(notes))

    def program(self) -> "Program":
        """Maximum likelihood in the natural parameters; ``.problem`` is unsolved.

        It is stated on standardised features, and its optimum is ``kkt().primal``.
        """
        from cvxclass.gaussian.density_programs import per_class_program

        check_is_fitted(self)
        shares, means, covariances = standardised(self._moments, self._estimate)
        return per_class_program(shares, means, covariances)


def _panels(W: Floats) -> list[tuple[int, slice]]:
    """Groups of columns, each with its height. Skipping a triangle's zeros halves the work."""
    heights = len(W) - (W[::-1] != 0).argmax(axis=0)
    return [(int(heights[part].max()), part) for part in threads.spans(W.shape[1], 96)]
