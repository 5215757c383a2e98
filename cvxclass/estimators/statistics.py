"""What the estimators built on class statistics share: reading inputs, and projecting them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cvxclass import arrays, threads
from cvxclass.arrays import EPS, Floats, Indices, Matrix
from cvxclass.errors import TooLarge

#: The most dimensions in which a semidefinite program is stated.
MAX_PROGRAM_ORDER = 150

TOTAL_VARIANCES = "the diagonal of the total covariance"


class Labelled(NamedTuple):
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
            vars(self).clear()
            vars(self).update(before)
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
        if not reset:
            check_is_fitted(self)
        if np.ma.is_masked(X):
            return arrays.as_matrix(X)
        options = {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_samples": rows}
        return arrays.as_matrix(validate_data(self, X, reset=reset, **options))


def read_labels(y: Any, sample_weight: Any, rows: int, known: Any = None) -> Labelled:
    """Validated labels and weights. If classes are ``known``, these must be the same."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.asarray(y).ndim == 2:
        y = column_or_1d(y, warn=True)
    classes, labels = arrays.as_labels(y, rows)
    # Any two values can be labels. More than two fractions are a regression target.
    if len(classes) > 2 and classes.dtype.kind == "f":
        check_classification_targets(classes[labels])
    weight = arrays.as_weights(sample_weight, rows)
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
    return Labelled(classes, labels, weight)


def read_cost(cost: Any, k: int) -> Floats | None:
    """A validated k x k matrix of costs."""
    if cost is None:
        return None
    if np.shape(np.array(cost, dtype=object)) != (k, k):
        raise ValueError(
            f"cost must be a {k} x {k} matrix, with a row per true class and a column per "
            "predicted class, both in sorted order."
        )
    return arrays.as_vector("cost", np.ravel(cost), k * k).reshape(k, k)


def in_blocks(function: Callable[[Matrix], Floats], X: Matrix, least: int = 64) -> Floats:
    """function(X), on all cores, in blocks that fit the cache or have ``least`` rows."""
    spans = threads.spans(X.shape[0], max(131_072 // X.shape[1], least))
    if len(spans) == 1:
        return function(X)
    first = function(X[spans[0]])
    result = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
    result[spans[0]] = first

    def fill(rows: slice) -> None:
        result[rows] = function(X[rows])

    threads.each(fill, spans[1:])
    return result


def projector(origin: Floats, V: Floats, offset: Any = 0.0, unit: Any = 1.0) -> Any:
    """The function X -> (X - origin) @ V + offset, whose values matter on the scale of ``unit``."""
    # Subtracting the origin first costs a pass over X, which only a distant origin repays.
    if np.all(EPS * (np.abs(origin) @ np.abs(V)) <= 1e-12 * unit):
        shift = offset - origin @ V
        return lambda X: np.add(product := X @ V, shift, out=product)
    return lambda X: (arrays.dense(X) - origin) @ V + offset


def project(X: Matrix, origin: Floats, V: Floats, offset: Any = 0.0, unit: Any = 1.0) -> Floats:
    """(X - origin) @ V + offset."""
    return in_blocks(projector(origin, V, offset, unit), X, least=max(64, min(V.shape[1], 1024)))


def require_statable(order: int, semidefinite: bool = True) -> None:
    """Refuse a program that is empty, or that no general solver could take."""
    if not order:
        raise ValueError("No feature varies, so there is no problem to state. Add features.")
    if semidefinite and order > MAX_PROGRAM_ORDER:
        raise TooLarge(
            f"The semidefinite program has {order:,} dimensions, past the limit of "
            f"{MAX_PROGRAM_ORDER}. Fit on fewer features. kkt() certifies the fit at any size."
        )
