"""What the estimators built on class statistics share: reading inputs, and projecting them."""

import threading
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

TOTAL_VARIANCES = "the diagonal of the total covariance"


class Labels(NamedTuple):
    """The classes that have weight, and each row's index among them."""

    classes: NDArray[Any]
    labels: Indices
    weight: Floats


class StatisticsEstimator(BaseEstimator):
    """Base of the estimators that see their training rows only through ``Moments``.

    A fit that fails leaves the earlier one as it was.
    """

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
        self._cache: dict[str, Any] = {}
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_cache")

    def _once(self, name: str, build: Callable[[], Any]) -> Any:
        """A value that is built on first use and kept until the next fit."""
        check_is_fitted(self)
        if name not in self._cache:
            with threads.cores():
                self._cache[name] = build()
        return self._cache[name]

    def _read(self, X: Any, *, reset: bool = False, rows: int = 1) -> Matrix:
        """X as a float64 matrix with the training columns. ``Moments`` tests that it is finite."""
        return self._in_float64(self._shaped(X, reset, rows))

    @staticmethod
    def _in_float64(matrix: Matrix) -> Matrix:
        ready = (
            isinstance(matrix, np.ndarray) and matrix.dtype == float and matrix.flags.c_contiguous
        )
        return matrix if ready else arrays.as_matrix(matrix)

    def _shaped(self, X: Any, reset: bool = False, rows: int = 1) -> Matrix:
        if not reset:
            check_is_fitted(self)
        arrays.track_column_labels(self, X, reset)
        if np.ma.is_masked(X):
            return arrays.as_matrix(X)
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiu"
        if plain and len(X) >= rows and X.shape[1]:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_samples": rows}
        return validate_data(self, X, reset=reset, **options)

    def _apply(self, function: Callable[[Matrix], Floats], X: Any, least: int = 64) -> Floats:
        """function(X) on all cores, in blocks that fit the cache or have ``least`` rows.

        Each block is checked and converted as it is used, so X is read only once.
        """
        X = self._shaped(X)
        least = min(least, 16 * BLOCK_VALUES // X.shape[1])
        spans = threads.spans(X.shape[0], max(BLOCK_VALUES // X.shape[1], least))
        if len(spans) == 1:
            return function(arrays.as_matrix(X))
        results: list[Floats] = []
        lock = threading.Lock()

        def fill(rows: slice) -> None:
            values = function(arrays.as_matrix(X[rows]))
            with lock:
                if not results:
                    results.append(np.empty((X.shape[0], *values.shape[1:]), values.dtype))
            results[0][rows] = values

        try:
            threads.each(fill, spans)
        except ValueError:
            # Checked as a whole, X gives the same error with the right row number.
            arrays.as_matrix(X)
            raise
        return results[0]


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

    No estimate depends on their scale, but the shrinkage depends on the size of the sample.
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

    @property
    def block_rows(self) -> int:
        """The fewest rows that repay reading V."""
        return max(64, min(4 * self.V[0].size, 2048))

    def __call__(self, X: Matrix) -> Floats:
        product = (arrays.dense(X) - self.origin if self.distant else X) @ self.V
        product += self.shift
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
