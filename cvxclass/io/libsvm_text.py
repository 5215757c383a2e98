"""LIBSVM's data files, ``label index:value ...``, parsed by scikit-learn."""

import os
import re
from bisect import bisect_left
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from cvxclass.core.parameters import require_count
from cvxclass.io import limits
from cvxclass.io.text import decode, lines, shown

_ROW = re.compile(r"\s*\S+\s+(qid|-?\d+):[^\s,;:]*(\s|$)")
_COMMENT = re.compile(r"#.*")
_ZERO_BASED_NOTE = "# Column indices are zero-based"
#: How far K(x, z) and K(z, x) can differ once each is printed to six digits.
_PRINTED_ASYMMETRY = 1e-5


class LibsvmData(NamedTuple):
    """The content of a file. Column j of X is index j if ``zero_based``, else index j + 1."""

    X: sp.csr_array
    y: NDArray[Any]
    zero_based: bool


def read_libsvm(
    path: str | os.PathLike[str], *, n_features: int | None = None, zero_based: bool | None = None
) -> LibsvmData:
    """Read a LIBSVM data file so that its columns line up with another file or a model.

    Parameters
    ----------
    path : str or path
        The file.
    n_features : int, optional
        The least width of X. A narrower file is padded with columns of zeros.
    zero_based : bool, optional
        Whether indices count from 0. By default they do if the file uses index 0, or says so in
        the comment that scikit-learn writes.

    Returns
    -------
    LibsvmData
        ``X``, ``y`` and ``zero_based``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "points")
    >>> _ = path.write_text("+1 0:0.5\\n-1 1:2\\n")
    >>> X, y, zero_based = read_libsvm(path, n_features=3)
    >>> X.shape, zero_based
    ((2, 3), True)
    """
    if n_features is not None:
        require_count("n_features", n_features)
    return parse_libsvm(decode(limits.read_bytes(path), None), n_features or 0, zero_based)


def is_libsvm(text: str) -> bool:
    """Whether most of the first rows that hold more than a label go on with index:value."""
    rows = (line.partition("#")[0][:200] for line in islice(lines(text), 10_000))
    longer = (row for row in rows if re.search(r"\S[\s,;|]+\S", row))
    votes = [bool(_ROW.match(row)) for row in islice(longer, 20)]
    return 2 * sum(votes) > len(votes)


def parse_libsvm(text: str, n_features: int = 0, zero_based: bool | None = None) -> LibsvmData:
    """As ``read_libsvm``, from the text of a file."""
    declared = _ZERO_BASED_NOTE in text[:500]
    text = _COMMENT.sub("", text)
    if (parsed := _parse(text)) is None:
        raise _first_fault(text)
    X, y = parsed
    if not X.nnz and not (n_features and len(y)):
        raise ValueError("The file has no index:value pairs. Give it a row per sample.")
    uses_zero = bool(X.nnz and X.indices.min() == 0)
    if zero_based is None:
        _refuse_precomputed_kernel(X)
        zero_based = uses_zero or declared
    if uses_zero and not zero_based:
        raise ValueError("The file uses index 0, so it counts from 0. Pass zero_based=True.")
    first = 0 if zero_based else 1
    width = max(X.shape[1] - first, n_features)
    limits.require_within(limits.SPARSE_COLUMNS, width, "The file has {} features")
    indices, starts = X.indices.astype(np.int32) - np.int32(first), X.indptr.astype(np.int32)
    labels = y.astype(np.int64) if (y == y.round()).all() else y
    return LibsvmData(sp.csr_array((X.data, indices, starts), (len(y), width)), labels, zero_based)


def _refuse_precomputed_kernel(X: Any) -> None:
    """Such a file's row i is ``0:sᵢ 1:K(xᵢ, x₁) 2:K(xᵢ, x₂) ...``, for any distinct samples sᵢ."""
    n, width = X.shape
    if not 2 <= n < width:
        return
    serial = X[:, 0].toarray().ravel()
    if len(np.unique(serial)) < n or ((serial < 1) | (serial >= width) | (serial % 1 != 0)).any():
        return
    # A file that lists only some of the samples is known by their symmetric block of K.
    K = X[:, serial.astype(np.intp)]
    if width == n + 1 or abs(K - K.T).max() < _PRINTED_ASYMMETRY * abs(K).max():
        raise ValueError(
            "Index 0 numbers the samples, so the file holds a precomputed kernel and no features. "
            "Load the matrix yourself, sort its rows by index 0, and solve with the Precomputed "
            "kernel."
        )


def _parse(text: str) -> tuple[Any, NDArray[Any]] | None:
    """X with the file's own indices, and y; None if anything in the text is at fault."""
    from sklearn.datasets import load_svmlight_file

    # The parser would drop a query id, and read 1_0 as 10.
    if "qid" in text or "_" in text:
        return None
    try:
        X, y = load_svmlight_file(BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError):
        return None
    narrow = X.shape[1] <= limits.SPARSE_COLUMNS + 1
    sound = narrow and np.isfinite(X.data).all() and (np.abs(y) < limits.EXACT_WHOLE).all()
    return (X, y) if sound else None


def _first_fault(text: str) -> ValueError:
    """The parser names no place, so halve the text until the row is found, and then the row."""
    start, stop = 0, len(text)
    while cut := (
        text.find("\n", (start + stop) // 2, stop - 1) + 1 or text.rfind("\n", start, stop - 1) + 1
    ):
        start, stop = (start, cut) if _parse(text[start:cut]) is None else (cut, stop)
    row, items = text.count("\n", 0, start) + 1, re.findall(r"[^ \t\n]+", text[start:stop])
    good = bisect_left(range(len(items)), True, key=lambda k: not _parse(" ".join(items[: k + 1])))
    item = items[good]
    index = item.partition(":")[0]
    if not good:
        fault = "is not a label. Start each row with a number of at most 15 digits"
    elif index == "qid":
        fault = "is a query id, which belongs to ranking. Remove the ids"
    elif _parse(f"0 {item}") is not None:
        fault = "repeats an index or follows a larger one. List each index once, in rising order"
    else:
        if index.isdecimal():
            what = f"Row {row} has the index {{}}"
            limits.require_within(limits.SPARSE_COLUMNS, int(index[:30]), what)
        fault = "is not index:value. Write an index from 0 up, a colon and a finite number"
    return ValueError(f"Row {row}, item {good + 1}: {shown(item)} {fault}.")
