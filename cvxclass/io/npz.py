"""Files of named arrays: NumPy's .npz, read without pickle, and MATLAB's .mat."""

import math
import zipfile
from io import BytesIO
from typing import Any

import numpy as np
from numpy.lib import format as npy

from cvxclass.core import arrays
from cvxclass.io import limits
from cvxclass.io.text import listed, shown


def read_npz(content: bytes, label: Any) -> tuple[Any, Any, str, str]:
    """X and y, with their names."""
    archive = limits.open_archive(content)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    with limits.unpacking(".npz archive"):
        headers = {name: array_header(archive, name) for name in names}
    pair = _choose({name: shape for name, (shape, _) in headers.items()}, label)
    for name, kinds in zip(pair, ("biuf", "biufUS"), strict=True):
        if (dtype := headers[name][1]).kind not in kinds:
            found = "pickled objects, which are unsafe to load" if dtype.hasobject else dtype.name
            remedy = "Convert it with astype(float), or labels with astype(str), and save it again."
            raise ValueError(f"The array {shown(name)} holds {found}. {remedy}")
    size = sum(abs(math.prod(headers[n][0])) * max(headers[n][1].itemsize, 8) for n in pair)
    limits.require_within(limits.ARRAY_BYTES, size, "The arrays would take {} bytes")
    with limits.unpacking(".npz archive"):
        X, y = (npy.read_array(archive.open(f"{name}.npy"), allow_pickle=False) for name in pair)
    return _checked(X, y, pair)


def array_header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with archive.open(f"{name}.npy") as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return shape, dtype


def read_mat(content: bytes, label: Any) -> tuple[Any, Any, str, str]:
    """As ``read_npz``. X may be sparse, and y a cell array of text."""
    from scipy.io import loadmat, whosmat

    with limits.unpacking(".mat file"):
        found = whosmat(BytesIO(content))
    # MATLAB stores a vector as a matrix of one row or one column.
    pair = _choose({name: [n for n in shape if n != 1] for name, shape, _ in found}, label)
    size = sum(8 * math.prod(shape) for n, shape, kind in found if n in pair and kind != "sparse")
    limits.require_within(limits.ARRAY_BYTES, size, "The arrays would take {} bytes")
    with limits.unpacking(".mat file"):
        X, y = map(loadmat(BytesIO(content), variable_names=pair).get, pair)
        y = np.array([cell.item() for cell in y.flat]) if y.dtype == object else y
    return _checked(X, (y.toarray() if hasattr(y, "toarray") else y).squeeze(), pair)


def _checked(X: Any, y: Any, names: list[str]) -> tuple[Any, Any, str, str]:
    X = arrays.as_matrix(X)
    arrays.as_labels(y, X.shape[0])
    return X, y.reshape(X.shape[0]), f"array {shown(names[0])}", f"array {shown(names[1])}"


def _choose(shapes: dict[str, Any], label: Any) -> list[str]:
    """The arrays named X and y, or the only matrix and the only vector."""
    pair = []
    for wanted, ndim in (("X", 2), ("y", 1) if label is None else (str(label), None)):
        found = [wanted] if wanted in shapes else [n for n in shapes if n.lower() == wanted.lower()]
        pair += (found := found or [name for name in shapes if len(shapes[name]) == ndim])
        if len(found) != 1:
            raise ValueError(
                f"The file has no array {shown(wanted)}; it holds {listed(shapes) or 'none'}. "
                "Save the features as X, and the labels as y or name them with label=NAME."
            )
    return pair
