"""Files of named arrays: NumPy's .npz, read without pickle, and MATLAB's .mat."""

import math
import zipfile
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cvxclass.core import arrays
from cvxclass.io import limits
from cvxclass.io.text import listed, shown

_KIND = ".npz archive"
#: X, y, and words for where each is from.
Arrays = tuple[Any, NDArray[Any], str, str]


class _Member(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def read_npz(content: bytes, *, label: Any = None) -> Arrays:
    """The arrays named X and y, or the only matrix and the only vector."""
    archive = limits.open_archive(content)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    with limits.unpacking(_KIND):
        members = {name: array_header(archive, name) for name in names}
    features, labels = _features_and_labels({n: members[n].shape for n in names}, label)
    size = 0
    for name, kinds, allowed in ((features, "biuf", "numbers"), (labels, "biufUS", "plain labels")):
        shape, dtype = members[name]
        if dtype.kind not in kinds:
            found = "pickled objects, which are unsafe to load" if dtype.hasobject else dtype.name
            raise ValueError(
                f"The array {shown(name)} holds {found}, not {allowed}. "
                "Convert it with astype(float), or labels with astype(str), and save it again."
            )
        size += abs(math.prod(shape)) * max(dtype.itemsize, 8)
    limits.require_within(limits.ARRAY_BYTES, size, "The arrays would take {} bytes")
    with limits.unpacking(_KIND):
        X, y = (
            npy.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
            for name in (features, labels)
        )
    return _checked(X, y, features, labels)


def read_mat(content: bytes, *, label: Any = None) -> Arrays:
    """As ``read_npz``. X may be sparse, and y a cell array of text."""
    from scipy.io import loadmat, whosmat

    with limits.unpacking(".mat file"):
        found = {name: (shape, kind) for name, shape, kind in whosmat(BytesIO(content))}
    # MATLAB stores a vector as a matrix of one row or one column.
    shapes = {name: tuple(n for n in shape if n != 1) for name, (shape, _) in found.items()}
    names = _features_and_labels(shapes, label)
    size = sum(8 * math.prod(shapes[name]) for name in names if found[name][1] != "sparse")
    limits.require_within(limits.ARRAY_BYTES, size, "The arrays would take {} bytes")
    with limits.unpacking(".mat file"):
        X, y = map(loadmat(BytesIO(content), variable_names=names).get, names)
        y = np.array([cell.item() for cell in y.flat]) if y.dtype == object else y
    return _checked(X, (y.toarray() if hasattr(y, "toarray") else y).squeeze(), *names)


def _checked(X: Any, y: NDArray[Any], features: str, labels: str) -> Arrays:
    X = arrays.as_matrix(X)
    arrays.as_labels(y, X.shape[0])
    return X, y.reshape(X.shape[0]), f"array {shown(features)}", f"array {shown(labels)}"


def _features_and_labels(shapes: dict[str, tuple[int, ...]], label: Any) -> tuple[str, str]:
    names = list(shapes)
    vectors, matrices = ([name for name in names if len(shapes[name]) == n] for n in (1, 2))
    features = _choose(names, "X", matrices)
    labels = _choose(names, "y", vectors) if label is None else _choose(names, str(label), [])
    if features is None or labels is None:
        wanted = "X" if features is None else "y" if label is None else str(label)
        remedy = "" if features is None else ", or name the array of labels with label=NAME"
        raise ValueError(
            f"The file has no array {shown(wanted)}; it holds {listed(names) or 'none'}. "
            f"Save the features as X and the labels as y{remedy}."
        )
    return features, labels


def array_header(archive: zipfile.ZipFile, name: str) -> _Member:
    with archive.open(f"{name}.npy") as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return _Member(shape, dtype)


def _choose(names: list[str], wanted: str, candidates: list[str]) -> str | None:
    if wanted in names:
        return wanted
    found = [name for name in names if name.casefold() == wanted.casefold()] or candidates
    return found[0] if len(found) == 1 else None
