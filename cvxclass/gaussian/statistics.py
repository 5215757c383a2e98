"""What the estimators built on class statistics share: reading inputs, and projecting them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cvxclass.core import arrays, threads
from cvxclass.core.arrays import EPS, Floats, Indices, Matrix
from cvxclass.core.errors import TooLarge

#: The most dimensions in which a semidefinite program is stated.
MAX_PROGRAM_ORDER = 150

#: Rows are transformed about this many values at a time.
BLOCK_VALUES = 262_144


class Labels(NamedTuple):
    """The classes that have weight, and each row's index among them."""

    classes: NDArray[Any]
    labels: Indices
    weight: Floats


class StatisticsEstimator(BaseEstimator):
    """Base of the estimators that see their training rows only through ``Moments``.

    A fit that fails leaves the earlier one as it was.
    """

    _projector: "Projector"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _refit(self, fit: Callable[..., None], *data: Any) -> Self:
        before = dict(vars(self))
        try:
            with threads.cores():
                fit(*data)
        except BaseException:
            self.__dict__ = before
            raise
        self._report: Any = None
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_report")

    def _fit_report(self, certify: Callable[[], Any]) -> Any:
        """The report on the fit's own statistics, which is made on first use."""
        check_is_fitted(self)
        if self._report is None:
            with threads.cores():
                self._report = certify()
        return self._report

    def _read(self, X: Any, *, reset: bool = False, rows: int = 1) -> Matrix:
        """X as a float64 matrix with the training columns. ``Moments`` tests that it is finite."""
        return in_float64(self._shaped(X, reset, rows))

    def _shaped(self, X: Any, reset: bool = False, rows: int = 1) -> Matrix:
        if not reset:
            check_is_fitted(self)
        arrays.track_column_labels(self, X, reset)
        arrays.require_unmasked("X", X)
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiu"
        # scikit-learn's validation would be much of the time of a small fit.
        if plain and len(X) >= rows and X.shape[1] and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_samples": rows}
        return validate_data(self, X, reset=reset, **options)

    def _project(self, X: Any) -> Floats:
        check_is_fitted(self)
        # Enough rows to repay reading V.
        return self._apply(self._projector, X, max(64, min(4 * self._projector.V[0].size, 2048)))

    def _apply(self, function: Callable[[Matrix], Floats], X: Any, least: int = 64) -> Floats:
        """function(X) on all cores, in blocks that fit the cache or have ``least`` rows.

        Each block is converted as it is used, and the function tests that it is finite.
        """
        X = self._shaped(X)
        least = min(least, 16 * BLOCK_VALUES // X.shape[1])
        spans = threads.spans(X.shape[0], max(BLOCK_VALUES // X.shape[1], least))
        if len(spans) == 1:
            return function(in_float64(X))
        first = function(in_float64(X[:1]))
        result = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
        try:
            threads.each(lambda rows: np.copyto(result[rows], function(in_float64(X[rows]))), spans)
        except ValueError:
            # Checked as a whole, X gives the same error with the right row number.
            arrays.as_matrix(X)
            raise
        return result


def in_float64(X: Matrix) -> Matrix:
    """As ``as_matrix``, but an array that needs no conversion is not read."""
    ready = isinstance(X, np.ndarray) and X.dtype == float and X.flags.c_contiguous
    return X if ready else arrays.as_matrix(X)


def padded(values: Floats, count: int) -> Floats:
    """A copy whose last axis is cut to this length, or filled up with zeros."""
    result = np.zeros((*values.shape[:-1], count))
    result[..., : values.shape[-1]] = values[..., :count]
    return result


def read_labels(y: Any, sample_weight: Any, rows: int, known: Any = None) -> Labels:
    """Validated labels and weights. If classes are ``known``, these must be the same."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.asarray(y).ndim == 2:
        y = column_or_1d(y, warn=True)
    classes, labels = arrays.as_labels(y, rows)
    # Any two values can be labels. More than two fractions are a regression target.
    if len(classes) > 2 and classes.dtype.kind == "f":
        check_classification_targets(classes[labels])
    weight = _as_counts(arrays.as_weights(sample_weight, rows))
    present = np.bincount(labels, weight) > 0
    if not present.all():
        classes, labels = classes[present], np.maximum(np.cumsum(present) - 1, 0)[labels]
    if len(classes) < 2:
        raise ValueError(
            f"The rows of positive weight have only one class, {classes.tolist()[0]!r}. "
            "Include rows of another class."
        )
    if known is not None and not np.array_equal(classes, known):
        raise ValueError(
            f"y has the classes {classes.tolist()}, but the model was fitted on {known.tolist()}. "
            "Pass the training labels."
        )
    return Labels(classes, labels, weight)


def _as_counts(weight: Floats) -> Floats:
    """The weights, scaled up if they would count fewer rows than there are.

    Means and covariances do not depend on their scale, but shrinkage and neighbours count rows.
    """
    if weight.sum() >= (rows := np.count_nonzero(weight)):
        return weight
    relative = weight / weight.max()
    return relative * (rows / relative.sum())


def class_order(index: Any, classes: NDArray[Any]) -> list[int]:
    """Where each class stands in a pandas index. An index that names no classes keeps its order."""
    keys, labels = index.tolist(), classes.tolist()
    named = len(keys) == len(labels) and set(keys) == set(labels)
    return [keys.index(label) for label in labels] if named else list(range(len(keys)))


def read_priors(priors: Any, data: Labels) -> Floats:
    """Validated probabilities of the classes; by default, their shares of the weight."""
    counts = np.bincount(data.labels, data.weight)
    if priors is None:
        return counts / counts.sum()
    if isinstance(priors, str) and priors == "uniform":
        return np.full(len(counts), 1 / len(counts))
    if hasattr(priors, "iloc"):
        # value_counts() sorts by frequency, not by class.
        priors = priors.iloc[class_order(priors.index, data.classes)]
    values = arrays.as_vector("priors", priors, len(counts), per="class")
    if values.min() <= 0 or abs(values.sum() - 1) > 1e-5:
        raise ValueError(
            f"priors must be positive and sum to 1, not {values.tolist()}. Divide them by their "
            "sum, and drop the rows of any class that cannot occur."
        )
    return values / values.sum()


def read_cost(cost: Any, classes: NDArray[Any]) -> Floats | None:
    """A validated matrix of costs, with a row and a column per class."""
    if cost is None:
        return None
    k = len(classes)
    if hasattr(cost, "iloc") and cost.ndim == 2:
        cost = cost.iloc[class_order(cost.index, classes), class_order(cost.columns, classes)]
    if np.shape(np.array(cost, dtype=object)) != (k, k):
        raise ValueError(
            f"cost must be a {k} x {k} matrix, with a row per true class and a column per "
            "predicted class, both in sorted order."
        )
    return arrays.as_vector("cost", np.ravel(cost), k * k).reshape(k, k)


class Projector:
    """The function X -> (X - origin) @ V + offset, whose values matter on the scale of ``unit``."""

    def __init__(self, origin: Floats, V: Floats, offset: Any = 0.0, unit: Any = 1.0) -> None:
        self.origin, self.V, self.offset = origin, V, offset
        # Subtracting the origin first costs a pass over X, which only a distant origin repays.
        self.distant = bool(np.any(EPS * (np.abs(origin) @ np.abs(V)) > 1e-11 * unit))
        self.shift = offset if self.distant else offset - origin @ V

    @np.errstate(all="ignore")
    def __call__(self, X: Matrix) -> Floats:
        product = (arrays.dense(X) - self.origin if self.distant else X) @ self.V
        product += self.shift
        # NaN and infinity show in the product, which saves a pass over X to look for them.
        if not np.einsum("i,i", product.ravel(), product.ravel()) < arrays.LARGEST_VALUE:
            arrays.as_matrix(X)
        return product


def require_statable(order: int, semidefinite: bool = True) -> None:
    """Refuse a program that is empty, or that no general solver could take."""
    if not order:
        raise ValueError("No feature varies, so there is no problem to state. Add features.")
    if semidefinite and order > MAX_PROGRAM_ORDER:
        raise TooLarge(
            f"The semidefinite program has {order:,} dimensions, past the limit of "
            f"{MAX_PROGRAM_ORDER}. Fit on fewer features. kkt() certifies the fit at any size."
        )
