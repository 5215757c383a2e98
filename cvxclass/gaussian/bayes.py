"""Bayes' rule on Gaussian densities: what nearest mean, LDA and QDA have in common."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cvxclass.core import arrays, threads
from cvxclass.core.arrays import Floats, Matrix
from cvxclass.gaussian import given, statistics
from cvxclass.gaussian.estimate import Estimate, require_shrinkage
from cvxclass.gaussian.frame import AffineFrame
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.quadric import flat_name
from cvxclass.gaussian.report import ScatterReport
from cvxclass.gaussian.statistics import Labels, StatisticsEstimator
from cvxclass.gaussian.whitening import standard_axes, whiten

if TYPE_CHECKING:
    from cvxclass.core.program import Program


class GaussianClassifier(ClassifierMixin, StatisticsEstimator):
    """Base of the classifiers whose scores are log P(class) + log p(x | class)."""

    priors: Any
    cost: Any
    shrinkage: Any
    #: The fewest rows worth a call of ``_scores``.
    _block_rows = 64
    _per_class_covariance = False

    @abstractmethod
    def _summarise(self, X: Matrix, data: Labels, frame: AffineFrame | None) -> Moments:
        """The statistics that the model reads."""

    @abstractmethod
    def _estimated(self, X: Matrix, data: Labels) -> Estimate:
        """The covariances of these rows."""

    @abstractmethod
    def _build_rule(self, estimate: Estimate) -> None:
        """Prepare ``_scores``."""

    @abstractmethod
    def _scores(self, X: Matrix) -> Floats:
        """Each class's score, up to a term that all classes share."""

    @abstractmethod
    def _certify(self, estimate: Estimate) -> ScatterReport:
        """The report on the fit, against the statistics in this copy of its estimate."""

    def _given(self, means: Floats, covariance: Any, order: Any) -> Estimate:
        """The estimate with these means and the user's covariance, both taken in ``order``."""
        C = given.read_covariances(
            covariance, len(means), means.shape[1], self._per_class_covariance
        )
        C = C[order] if self._per_class_covariance else C
        moments = given.moments_of(means[order], C, self.priors_)
        return Estimate(moments, [whiten(S, moments.noise) for S in C], scales=np.ones(len(C)))

    def _use(self, estimate: Estimate) -> None:
        self._estimate, self._moments = estimate, estimate.moments
        frame, self.shrinkage_ = estimate.moments.frame, estimate.shrinkage
        self.means_ = frame.origin + frame.displacements(estimate.moments.means)
        self._build_rule(estimate)

    @classmethod
    def from_parameters(
        cls,
        means: Any,
        covariance: Any,
        priors: Any = None,
        *,
        classes: Any = None,
        cost: Any = None,
    ) -> Self:
        """The Bayes classifier of given Gaussians, ready to predict.

        Parameters
        ----------
        means
            A row per class, or with one feature a number per class.
        covariance
            A matrix, or a variance σ² for σ²I. ``QDA`` also takes one of either per class, and
            ``NearestMean`` only σ² or σ²I.
        priors
            The probability of each class. By default they are equal.
        classes
            The labels. By default 0, 1, and so on. Every argument is in the order of ``means``.
        cost
            ``cost[i, j]`` is the cost of predicting class j for a row of class i.

        Examples
        --------
        >>> import cvxclass as cc
        >>> cc.LDA.from_parameters([-1, 1], 1.0, [0.9, 0.1]).x0_.round(3).tolist()
        [1.099]
        """
        centres, model = given.read_means(means), cls()
        k, model.n_features_in_ = centres.shape
        labels = np.arange(k) if classes is None else np.asarray(classes)
        if labels.shape != (k,) or len(np.unique(labels)) < k:
            raise ValueError(f"classes must hold {k} different labels, one for each mean.")
        order = np.argsort(labels)
        model.classes_ = labels[order]
        equal = Labels(labels, np.arange(k), np.ones(k))
        model.priors = model.priors_ = statistics.read_priors(priors, equal)[order]
        costs = statistics.read_cost(cost, labels)
        model.cost = model._cost = None if costs is None else costs[np.ix_(order, order)]
        return model._refit(lambda: model._use(model._given(centres, covariance, order)))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate each class's density. A weight counts repeats of its row.

        Weights whose mean is below 1, as boosting passes them, are scaled to a mean of 1.
        """
        return self._refit(self._fit, X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        require_shrinkage(self.shrinkage)
        X = self._read(X, reset=True)
        data = statistics.read_labels(y, sample_weight, X.shape[0])
        self.classes_ = data.classes
        self.priors_ = statistics.read_priors(self.priors, data)
        self._cost = statistics.read_cost(self.cost, data.classes)
        self._use(self._estimated(X, data))

    def _from_scores(self, X: Any, finish: Callable[[Floats], Any]) -> Any:
        return self._apply(lambda block: finish(self._scores(block)), X, self._block_rows)

    def _utilities(self, scores: Floats) -> Floats:
        return scores if self._cost is None else -softmax(scores, axis=1) @ self._cost

    def _decide(self, scores: Floats) -> Floats:
        utilities = self._utilities(scores)
        return utilities[:, 1] - utilities[:, 0] if len(self.classes_) == 2 else utilities

    def decision_function(self, X: Any) -> Floats:
        """A score per class, or for two classes the later one's lead over the earlier.

        Scores are log posteriors, up to a term that all classes share. With a cost matrix they are
        minus the expected cost of each prediction.
        """
        return self._from_scores(X, self._decide)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of greatest posterior, or of least expected cost. Ties go to the earlier."""
        chosen = self._from_scores(X, lambda scores: self._utilities(scores).argmax(axis=1))
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> Floats:
        """The posterior probability of each class. Costs do not change it."""
        return self._from_scores(X, lambda scores: _normalised(scores, expit, softmax))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of the posterior, which stays accurate where the posterior underflows."""
        return self._from_scores(X, lambda scores: _normalised(scores, log_expit, log_softmax))

    def log_likelihood_ratio(self, X: Any, first: Any = None, second: Any = None) -> Floats:
        """log p(x | second) - log p(x | first), without priors. Two classes need not be named."""
        i, j = self._pair(first, second)
        prior_odds = np.log(self.priors_[j] / self.priors_[i])
        return self._from_scores(X, lambda scores: scores[:, j] - scores[:, i] - prior_odds)

    def _pair(self, first: Any, second: Any) -> tuple[int, int]:
        check_is_fitted(self)
        classes = self.classes_.tolist()
        if first is None and second is None and len(classes) == 2:
            return 0, 1
        if first not in classes or second not in classes or first == second:
            raise ValueError(f"Name two of the classes {classes}, not {first!r} and {second!r}.")
        return classes.index(first), classes.index(second)

    @property
    def _places(self) -> list[str]:
        return [f"class {label}" for label in self.classes_.tolist()]

    def kkt(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> ScatterReport:
        """Proof that the fit has the greatest likelihood, for its own statistics or X and y's.

        With X and y, the report's ``points`` lists each row's label, prediction and posterior.
        """
        if X is None and y is None:
            return self._fit_report(lambda: self._certify(self._estimate))
        rows = self._read(X)
        data = statistics.read_labels(y, sample_weight, rows.shape[0], self.classes_)
        with threads.cores():
            moments = self._summarise(rows, data, self._moments.frame)
            report = self._certify(dataclasses.replace(self._estimate, moments=moments))
        kept = np.flatnonzero(data.weight)
        columns = {
            "row": kept,
            "label": self.classes_[data.labels[kept]],
            "predicted": self.predict(X)[kept],
            "posterior": self.predict_proba(X)[kept, data.labels[kept]],
        }
        return dataclasses.replace(report, point_columns=columns.copy)

    def program(self) -> "Program":
        """Maximum likelihood in the natural parameters; ``.problem`` is unsolved.

        It is stated on standardised features, and its optimum is ``kkt().primal``.
        """
        from cvxclass.gaussian.programs import likelihood_program

        check_is_fitted(self)
        estimate, moments = self._estimate, self._moments
        statistics.require_statable(estimate.W.shape[1])
        axes = standard_axes(estimate.W, moments.target)
        shrunk = [axes.T @ C @ axes for C in estimate.shrunk()]
        return likelihood_program(moments.shares, moments.means @ axes, shrunk)


def _normalised(scores: Floats, of_odds: Any, of_scores: Any) -> Floats:
    if scores.shape[1] == 2:
        return of_odds(np.multiply.outer(scores[:, 1] - scores[:, 0], [-1.0, 1.0]))
    # NumPy reduces across long rows far faster than along short ones.
    return of_scores(np.ascontiguousarray(scores.T), axis=0).T


class Boundary(NamedTuple):
    """The plane w·x + b = 0 on which two posteriors are equal.

    ``x0`` is where it meets the line through the two means; NaN if they coincide.
    """

    w: Floats
    b: float
    x0: Floats

    @property
    def name(self) -> str:
        """``"point"``, ``"line"``, ``"plane"`` or ``"hyperplane"``; ``"empty"`` if w = 0."""
        return flat_name(len(self.w)) if self.w.any() else "empty"


class LinearGaussianClassifier(GaussianClassifier):
    """Classes that share one covariance, so that the scores are (x - origin) @ V + offsets."""

    def _set_rule(self, origin: Floats, V: Floats, offsets: Floats) -> None:
        self._origin, self._V, self._offsets = origin, np.ascontiguousarray(V), offsets
        # Two classes need only their difference, and a product with one vector is the fastest.
        rule = (
            (V[:, 1] - V[:, 0], offsets[1] - offsets[0])
            if len(offsets) == 2
            else (self._V, offsets)
        )
        self._rule = statistics.Projector(origin, *rule)

    def _scores(self, X: Matrix) -> Floats:
        scores = self._rule(X)
        return scores if scores.ndim == 2 else np.column_stack([np.zeros(len(scores)), scores])

    def boundary(self, first: Any = None, second: Any = None) -> Boundary:
        """w, b and x0 of two classes: w·x + b is the second's log-odds, whatever the costs."""
        i, j = self._pair(first, second)
        w, offset = self._V[:, j] - self._V[:, i], self._offsets[j] - self._offsets[i]
        middle, step = (self.means_[i] + self.means_[j]) / 2, self.means_[j] - self.means_[i]
        lead = np.log(self.priors_[j] / self.priors_[i])
        x0 = middle - lead / (w @ step) * step if w @ step else np.full_like(w, np.nan)
        return Boundary(w, float(offset - self._origin @ w), x0)

    @property
    def coef_(self) -> Floats:
        """A row of weights per class, or for two classes one row, as in scikit-learn."""
        check_is_fitted(self)
        two = len(self.classes_) == 2
        return arrays.frozen(self.boundary().w[None] if two else self._V.T.copy())

    @property
    def intercept_(self) -> Floats:
        """The constant that goes with each row of ``coef_``."""
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return arrays.frozen(np.array([self.boundary().b]))
        return arrays.frozen(self._offsets - self._origin @ self._V)

    @property
    def w_(self) -> Floats:
        """The normal of the boundary between two classes; with more, a row per class."""
        return self.coef_[0] if len(self.coef_) == 1 else self.coef_

    @property
    def b_(self) -> Any:
        """The constant that goes with ``w_``."""
        return float(self.intercept_[0]) if len(self.intercept_) == 1 else self.intercept_

    @property
    def x0_(self) -> Floats:
        """The point between two classes' means at which their posteriors are equal."""
        if len(self.coef_) > 1:
            raise AttributeError("x0_ belongs to two classes. Use boundary(first, second).x0.")
        return self.boundary().x0
