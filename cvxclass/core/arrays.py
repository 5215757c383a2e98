"""Users' arrays, checked and turned into the forms that the library computes with."""

from decimal import Decimal
from numbers import Integral, Rational
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cvxclass.core.errors import TooLarge

Floats = NDArray[Any]
Indices = NDArray[np.intp]
# A dense array or a CSR array.
Matrix = Any

EPS = float(np.finfo(float).eps)
# Squares and their sums must stay finite.
LARGEST_VALUE = 1e100
#: Up to this size, every whole number is a float64.
LARGEST_WHOLE = 2**53
#: The most columns of a sparse matrix, since w and a few other vectors have an entry for each.
MAX_SPARSE_COLUMNS = 50_000_000
#: The most entries of a dense matrix that the library derives from something smaller: 2 GB.
MAX_DENSE_ENTRIES = 250_000_000


def as_matrix(X: Any, *, copy: bool = False, keep_float32: bool = False) -> Matrix:
    """X as a finite, two-dimensional float64 array: C-ordered, or CSR if it was sparse."""
    require_unmasked("X", X)
    if sp.issparse(X):
        _require_real(X.dtype)
        if X.shape[-1] > MAX_SPARSE_COLUMNS:
            raise TooLarge(
                f"X has {X.shape[-1]:,} columns, past the limit of {MAX_SPARSE_COLUMNS:,}. Drop "
                "the empty ones, as X[:, np.unique(X.indices)] does, or hash the features."
            )
        matrix = sp.csr_array(X, dtype=float, copy=True)
        matrix.sum_duplicates()
    else:
        matrix = _dense(X, copy, keep_float32)
    if 0 in matrix.shape:
        raise ValueError(f"X is empty: its shape is {matrix.shape}. Pass rows and columns.")
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have a row per sample and a column per feature, but its shape is "
            f"{matrix.shape}. Reshape your data: X.reshape(-1, 1) for a single feature, "
            "X.reshape(1, -1) for a single sample."
        )
    _require_finite(matrix, feature_names(X))
    return matrix


def require_unmasked(name: str, values: Any) -> None:
    """Refuse masked entries, whose hidden values a conversion would bring back."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Fill them in or drop their rows.")


def _require_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind in "cmM":
        kind = "complex numbers" if dtype.kind == "c" else "dates or durations"
        raise ValueError(f"X holds {kind}. Convert them to real numbers first.")


def _dense(X: Any, copy: bool, keep_float32: bool) -> Floats:
    try:
        array = X.to_numpy(na_value=np.nan) if _has_missing_objects(X) else np.asarray(X)
    except ValueError as error:
        raise ValueError("The rows of X differ in length. Give each the same features.") from error
    _require_real(array.dtype)
    dtype = np.float32 if keep_float32 and array.dtype == np.float32 else np.float64
    try:
        return np.array(array, dtype=dtype, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"X holds values that are not numbers ({error}). Encode them as numbers, or pass a "
            "function k(A, B) as the kernel."
        ) from error


def _has_missing_objects(X: Any) -> bool:
    return hasattr(X, "isna") and bool(np.asarray(X.isna()).any())


def _require_finite(matrix: Matrix, names: tuple[str, ...] | None) -> None:
    values = matrix.data if sp.issparse(matrix) else matrix.reshape(-1)
    with np.errstate(all="ignore"):
        # Not BLAS: once woken, its threads spin for a tenth of a second on cores that we need.
        if float(np.einsum("i,i", values, values)) < LARGEST_VALUE**2:
            return
    bad = np.flatnonzero(~(np.abs(values) <= np.float64(LARGEST_VALUE)))
    if not len(bad):
        return
    if sp.issparse(matrix):
        row, column = np.searchsorted(matrix.indptr, bad[0], "right") - 1, matrix.indices[bad[0]]
    else:
        row, column = divmod(bad[0], matrix.shape[1])
    place = f"row {row}, column {repr(names[column]) if names else column}"
    if np.isnan(value := values[bad[0]]):
        raise ValueError(f"X contains NaN at {place}. Impute missing values or drop their rows.")
    found = "infinity" if np.isinf(value) else f"{value:.3g}, too large to compute with,"
    raise ValueError(f"X contains {found} at {place}. Replace the value or rescale the feature.")


def as_objects(X: Any, *, copy: bool = False) -> Any:
    """X for a kernel function: a checked matrix if it holds numbers, else an array of its items."""
    if sp.issparse(X):
        return as_matrix(X)
    if isinstance(X, str | bytes) or not hasattr(X, "__len__"):
        raise ValueError(f"X must be a sequence of samples, not one {type(X).__name__}.")
    if not len(X):
        raise ValueError("X is empty. Pass at least one sample.")
    try:
        regular = np.asarray(X)
    except ValueError:
        return as_items(X)
    if regular.dtype.kind not in "biuf":
        return as_items(X)
    return as_matrix(X, copy=copy) if regular.ndim == 2 else regular.copy()


def as_items(X: Any) -> NDArray[Any]:
    """The samples as they are. Those that are containers are copied, since they can change."""
    items = np.fromiter(X, object, len(X)) if isinstance(X, list | tuple) else np.array(X, object)
    for place, item in np.ndenumerate(items):
        if type(item) in (list, set, dict, bytearray, np.ndarray):
            items[place] = item.copy()
    return items


def unrounded(values: Any, floats: Matrix) -> NDArray[Any] | None:
    """The values that became ``floats``, as objects, if some are of a kind that float64 rounds."""
    if sp.issparse(floats):
        return None
    given = np.asarray(dense(values))
    kinds = set(map(type, given.flat)) if given.dtype == object else {given.dtype.type}
    exact = [kind for kind in kinds if issubclass(kind, Rational | Decimal)]
    short = not exact or max(floats.max(), -floats.min()) < LARGEST_WHOLE
    if short and all(issubclass(kind, Integral) for kind in exact):
        return None
    # One weight may stand for every row.
    return frozen(np.resize(given.astype(object), floats.shape))


def feature_names(X: Any) -> tuple[str, ...] | None:
    """The column names of a data frame, if they are text."""
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def column_labels(X: Any) -> tuple[str, ...] | None:
    """The column names of a pandas frame, written out, if some are not text: integers, say."""
    if not hasattr(X, "iloc") or feature_names(X):
        return None
    return tuple(map(str, getattr(X, "columns", ()))) or None


def require_same_columns(given: tuple[str, ...] | None, known: tuple[str, ...] | None) -> None:
    """Refuse columns that are named otherwise than in training, if both have names."""
    if given and known and given != known:
        raise ValueError(
            f"The columns of X are {list(given)}, but the training columns were {list(known)}. "
            "Select the same columns in the same order, or pass X.to_numpy() to go by position."
        )


def track_column_labels(estimator: Any, X: Any, reset: bool) -> None:
    """Record or check the ``column_labels``, which scikit-learn's validation passes over."""
    if reset:
        estimator._column_labels = column_labels(X)
    else:
        require_same_columns(column_labels(X), getattr(estimator, "_column_labels", None))


def as_vector(name: str, values: Any, length: int, per: str = "row of X") -> Floats:
    """A finite float64 copy of values, which must have one entry for each ``per``."""
    require_unmasked(name, values)
    try:
        given = np.asarray(dense(values))
        if given.dtype.kind == "c":
            raise TypeError("these are complex, not real")
        vector = given.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error}).") from error
    if vector.size != length or sum(size > 1 for size in vector.shape) > 1:
        raise ValueError(
            f"{name} must have one value per {per} ({length}), but its shape is {vector.shape}."
        )
    vector = vector.reshape(length)
    if not np.isfinite(vector).all():
        at = np.flatnonzero(~np.isfinite(vector))[0]
        raise ValueError(f"{name} contains NaN or infinity at position {at}. Replace the value.")
    return vector


def as_weights(sample_weight: Any, length: int) -> Floats:
    """A non-negative weight per row, not all zero. None means 1 each."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(length, 1.0 if sample_weight is None else sample_weight)
    weight = as_vector("sample_weight", sample_weight, length)
    if weight.min() < 0:
        raise ValueError(
            f"sample_weight is negative at row {weight.argmin()}. A weight counts repeats of a "
            "row; use 0 to leave the row out."
        )
    if not weight.any():
        raise ValueError("Every sample weight is zero. Give some rows a positive weight.")
    return weight


def as_labels(y: Any, length: int) -> tuple[NDArray[Any], Indices]:
    """The sorted classes, and each row's index among them."""
    if y is None:
        raise ValueError("y is missing. Pass a label for each row of X.")
    require_unmasked("y", y)
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (length,):
        raise ValueError(
            f"y must have one label per row of X ({length}), but its shape is {labels.shape}."
        )
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        # NumPy spells numbers among strings as text, so that a NaN would pass for a class.
        given = np.array(y, dtype=object).reshape(length)
        labels = labels if all(isinstance(label, str) for label in given) else given
    _require_labels_present(labels)
    if labels.dtype.kind in "biuf":
        # Two classes, the usual case, need no sort.
        ends = np.array([labels.min(), labels.max()], labels.dtype)
        later = labels != ends[0]
        if later.any() and np.array_equal(later, labels == ends[1]):
            return ends, later.astype(np.intp)
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError("y mixes labels that cannot be sorted. Make them one type.") from error


def _require_labels_present(labels: NDArray[Any]) -> None:
    if labels.dtype.kind == "O":
        import pandas as pd

        missing = pd.isna(labels)
    elif labels.dtype.kind in "fmM":
        missing = ~np.isfinite(labels)
    else:
        return
    if missing.any():
        raise ValueError(
            f"y contains NaN, infinity or a missing label at row {missing.argmax()}. "
            "Label the row or drop it."
        )


def dense(matrix: Matrix) -> Any:
    """The matrix as an ordinary array."""
    return matrix.toarray() if sp.issparse(matrix) else matrix


def squared_norms(matrix: Matrix) -> Floats:
    """The squared length of each row."""
    if sp.issparse(matrix):
        return np.asarray(matrix.multiply(matrix).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", matrix, matrix)


def first_equal_rows(matrix: Matrix) -> Indices:
    """For each row, the first that equals it. Rows of objects all count as distinct."""
    first = np.arange(matrix.shape[0])
    if matrix.dtype == object:
        return first
    # Only rows with equal projections are compared. Unlike BLAS, einsum rounds every row alike.
    line = np.sin(np.arange(1.0, matrix.shape[1] + 1) ** 2).astype(matrix.dtype)
    keys = matrix @ line if sp.issparse(matrix) else np.einsum("ij,j->i", matrix, line)
    order, seen = np.argsort(keys), dict[bytes, int]()
    tied = np.concatenate([[False], keys[order[1:]] == keys[order[:-1]], [False]])
    rows = np.sort(order[tied[1:] | tied[:-1]])
    if sp.issparse(matrix):
        first[rows] = [seen.setdefault(_row_bytes(matrix, row), row) for row in rows.tolist()]
    elif len(rows):
        # Adding zero turns -0.0 into 0.0.
        texts = np.ascontiguousarray(matrix[rows] + 0.0, float).view(f"V{8 * matrix.shape[1]}")
        first[rows] = list(map(seen.setdefault, texts.ravel().tolist(), rows.tolist()))
    return first


def _row_bytes(matrix: Matrix, row: int) -> bytes:
    part = slice(matrix.indptr[row], matrix.indptr[row + 1])
    filled = matrix.data[part] != 0
    return bytes(matrix.indices[part][filled].tobytes() + matrix.data[part][filled].tobytes())


def frozen(array: Any) -> Any:
    """The same array, made read-only."""
    if sp.issparse(array):
        array.sum_duplicates()  # SciPy would otherwise sort the entries in place later.
    (array.data if sp.issparse(array) else array).flags.writeable = False
    return array
